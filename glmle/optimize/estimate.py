"""A maximum: a finite solution, with the directions in which it is undetermined, infinite or confined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.basis import cancelling_product
from glmle.design.matrix import Block, for_each_row
from glmle.design.rows import Rows
from glmle.likelihood import Coordinates, Point
from glmle.optimize.newton import Path

# Null vectors are scaled so that their terms sum to about 1 in size; a product with a row below this is rounding.
NOTHING = 1e-12


def blend(null: Array) -> Array:
    """One combination of null vectors, to which a row is orthogonal only if it is orthogonal to each."""
    return null @ (1 + np.arange(1, null.shape[1] + 1) * np.sqrt(2) % 1 + np.sqrt(np.arange(null.shape[1]) + np.pi) % 1)


def distinct_rays(rows: Array) -> tuple[Array, Array]:
    """The distinct directions among some non-zero rows, and which one each row has."""
    rays = rows / np.abs(rows).max(axis=1, keepdims=True, initial=0)
    _, first, which = np.unique(np.round(blend(rays), 11), return_index=True, return_inverse=True)
    return rays[first], which


@dataclass
class Limit:
    """The log-likelihood reaches its supremum along `null @ d`, for any d with `cone @ d > 0`."""

    null: Array
    cone: Array

    @cached_property
    def _sides(self) -> tuple[Array, Array, Array | None]:
        """A scale for each null vector, the cone's distinct sides, and their inverse if they are independent."""
        scale = np.abs(self.cone).max(axis=0, initial=0)
        scale[scale == 0] = 1
        cone = distinct_rays(self.cone / scale)[0]
        independent = 0 < len(cone) <= cone.shape[1] and np.linalg.matrix_rank(cone) == len(cone)
        return scale, cone, np.linalg.pinv(cone) if independent else None

    def of_rows(self, terms: Sequence[tuple[Block, Array]]) -> PerRow:
        """The limit of each row's predictor. The rows are a sum of blocks, each with its part of `null`."""
        fingerprints = sum(block.matvec(blend(null)) for block, null in terms)
        distinct, first, which = np.unique(np.round(fingerprints, 15), return_index=True, return_inverse=True)
        moving, limits = np.abs(distinct) > NOTHING, np.zeros(len(distinct))
        limits[moving] = self.values(projected(terms, first[moving]))
        return limits[which].reshape(np.shape(fingerprints))[()]

    def values(self, projections: Array) -> Array:
        """The limits of linear functions, from their products with `null`: 0, +inf, -inf, or NaN if undetermined."""
        limits = np.where(np.isfinite(projections).all(axis=1), 0.0, np.nan)
        moving = np.flatnonzero(projections.any(axis=1) & (limits == 0))
        if not len(moving):
            return limits
        scale, cone, solver = self._sides
        rays, which = distinct_rays(projections[moving] / scale)
        if solver is not None:
            shares = rays @ solver
            spanned = np.abs(shares @ cone - rays).max(axis=1) < 1e-7
            up, down = spanned & (shares > -1e-7).all(axis=1), spanned & (shares < 1e-7).all(axis=1)
        else:
            # By Farkas' lemma, a function rises along the whole cone just if it is a positive mix of its sides.
            up = np.isin(np.round(blend(rays), 11), np.round(blend(cone), 11))
            down = np.isin(np.round(blend(-rays), 11), np.round(blend(cone), 11))
            for k in np.flatnonzero(~up & ~down):
                up[k], down[k] = (nnls(cone.T, sign * rays[k])[1] < 1e-7 for sign in (1, -1))
        limits[moving] = np.where(up, np.inf, np.where(down, -np.inf, np.nan))[which]
        return limits

    def escaped(self, rows: Rows) -> Array:
        """Which of the fitted rows are predicted perfectly."""
        design = rows.designs[0]
        return for_each_row(np.abs(design.load().matvec(blend(self.null[: design.width]))) > NOTHING, rows.size)


@dataclass
class Estimate:
    coordinates: Coordinates
    theta: Array
    # The log-likelihood less its constant, and the observed information at unit dispersion.
    value: float
    information: Array
    path: Path
    aliased: Array
    alias_null: Array
    limit: Limit | None = None
    # The constraints that hold with equality, as rows of coefficients.
    edge: Array | None = None
    method: str = "newton"
    converged: bool = True
    # What a penalty adds to `value`.
    penalty: float | None = None
    # Where R evaluates the working weights: one iterate before the last.
    weights_at: Array | None = None
    # For a grid search: each parameter's values, and the log-likelihood at every combination.
    surface: tuple[list[Array], Array] | None = field(default=None, repr=False)

    @cached_property
    def solution(self) -> Array:
        """Finite parameters that give the fit of every informative row."""
        return np.nan_to_num(self.coordinates.origin, posinf=0.0) + self.coordinates.transform @ self.theta

    @property
    def is_regular(self) -> bool:
        return self.limit is None and self.edge is None and not len(self.aliased)

    @cached_property
    def params(self) -> Array:
        return self.solution if self.is_regular else self.solution + self.departures(np.eye(len(self.solution)))

    @property
    def rank(self) -> int:
        return len(self.solution) - len(self.aliased)

    def departures(self, contrasts: Array) -> Array:
        """What to add to `contrasts @ solution`: 0 if it is estimable, an infinity, or NaN if it is undetermined.

        A contrast that leaves the aliased coefficients out is read, as in R, in the model without their columns.
        """
        departures = np.zeros(len(contrasts))
        if self.limit is not None:
            departures = self.limit.values(cancelling_product(contrasts, self.limit.null))
        if len(self.aliased):
            involved = contrasts[:, self.aliased].any(axis=1)
            departures[involved & cancelling_product(contrasts, self.alias_null).any(axis=1)] = np.nan
        return departures

    def has_wald_error(self, contrasts: Array) -> Array:
        """Which contrasts are estimable, and leave out the coefficients that the edge of the domain confines."""
        usable = self.departures(contrasts) == 0
        return usable if self.edge is None else usable & ~contrasts[:, self.edge.any(axis=0)].any(axis=1)

    def invert(self, information: Array) -> Array:
        """The covariance of theta that an information matrix implies, along the edge if there is one."""
        face = None
        if self.edge is not None and len(information):
            sizes = np.sqrt(np.concatenate([basis.gram.diagonal() for basis in self.coordinates.bases]))
            face = null_space(cancelling_product(self.edge, self.coordinates.transform) / sizes) / sizes[:, None]
            information = face.T @ information @ face
        covariance = inverse(information)
        if covariance is None:
            covariance = np.full_like(information, np.nan)
        return covariance if face is None else face @ covariance @ face.T

    @cached_property
    def inverse_information(self) -> Array:
        return self.invert(self.information)

    def etas(self, rows: Rows, blocks: list[Block], *, fitted: bool) -> list[PerRow]:
        """The predictors of the fitted rows or of new ones: infinite at a limit, NaN where undetermined."""
        etas = self.coordinates.etas(rows, blocks, self.theta)
        if self.limit is None and (fitted or not len(self.aliased)):
            return etas
        for a, (design, part) in enumerate(zip(rows.designs, self.coordinates.param_slices)):
            if self.limit is not None and self.limit.null[part].any():
                etas[a] = etas[a] + self.limit.of_rows([(design.load(), self.limit.null[part])])
            if not fitted and self.alias_null[part].any():
                undetermined = np.abs(design.load().matvec(blend(self.alias_null[part]))) > 1e4 * NOTHING
                etas[a] = np.where(undetermined, np.nan, etas[a])
        return etas


def estimate_at(coordinates: Coordinates, point: Point, path: Path) -> Estimate:
    return Estimate(
        coordinates, point.theta, point.value, point.information, path, coordinates.dependent, coordinates.null
    )


def projected(terms: Sequence[tuple[Block, Array]], rows: Array) -> Array:
    """Some rows' products with null vectors, summed over the terms and free of rounding error."""
    products = np.sum([block.products_of(rows, null) for block, null in terms], axis=0)
    return np.where(np.abs(products) <= NOTHING / 10, 0.0, products)
