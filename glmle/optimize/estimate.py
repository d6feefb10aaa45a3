"""A maximum: a finite solution, with the directions in which it is undetermined, infinite or confined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.basis import cancelling_product
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution, Setting
from glmle.likelihood import Coordinates, Point
from glmle.optimize.limit import NOTHING, Limit, Term, blend, form_terms, predictor_terms
from glmle.optimize.newton import Path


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
    # How far below this one lie the other maxima that a search met; -inf if the likelihood is unbounded elsewhere.
    rivals: list[float] = field(default_factory=list)
    # If this is at a perfect correlation, the parameters at the highest maximum short of one.
    inner_maximum: Array | None = None

    @cached_property
    def solution(self) -> Array:
        """Finite parameters that give the fit of every informative row."""
        origin = self.coordinates.origin
        return np.where(np.isfinite(origin), origin, 0.0) + self.coordinates.transform @ self.theta

    @property
    def height(self) -> float:
        """What the fit maximised."""
        return self.value + (self.penalty or 0.0)

    @property
    def is_regular(self) -> bool:
        return self.limit is None and self.edge is None and not len(self.aliased)

    @property
    def has_finite_params(self) -> bool:
        """Whether any limit is one of absorbed effects alone."""
        return self.limit is None or not self.limit.null.size

    @cached_property
    def params(self) -> Array:
        return self.solution if self.is_regular else self.solution + self.departures(np.eye(len(self.solution)))

    @property
    def rank(self) -> int:
        return len(self.solution) - len(self.aliased)

    @property
    def whole_alias_null(self) -> Array:
        """`alias_null`, with a row for each absorbed effect as well."""
        return self.alias_null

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
            sizes = np.sqrt(np.concatenate([basis.gram.diagonal() for basis, *_ in self.coordinates.equations]))
            face = null_space(cancelling_product(self.edge, self.coordinates.transform) / sizes) / sizes[:, None]
            information = face.T @ information @ face
        covariance = inverse(information)
        if covariance is None:
            covariance = np.full_like(information, np.nan)
        return covariance if face is None else face @ covariance @ face.T

    @cached_property
    def inverse_information(self) -> Array:
        return self.invert(self.information)

    def at_limit(
        self, distribution: Distribution | None, setting: Setting, etas: list[PerRow], terms: Sequence[Sequence[Term]]
    ) -> list[PerRow]:
        """What finite predictors, each a sum of `terms`, become at the limit: jointly, or each on its own."""
        if self.limit is None:
            return etas
        if distribution is None:
            return [eta + self.limit.of_rows(own) for eta, own in zip(etas, terms)]
        limits = [self.limit.of_rows(form_terms(form, terms)) for form in distribution.forms(setting)]
        return distribution.at_limit(setting, etas, limits)

    def etas(self, distribution: Distribution | None, rows: Rows, blocks: list[Block], *, fitted: bool) -> list[PerRow]:
        """The predictors of the fitted rows or of new ones: infinite at a limit, NaN where undetermined."""
        etas, parts = self.coordinates.etas(rows, blocks, self.theta), self.coordinates.param_slices
        if self.limit is not None:
            etas = self.at_limit(distribution, rows.response, etas, predictor_terms(rows, parts))
        for a, (design, part) in enumerate(zip(rows.designs, parts)):
            if not fitted and self.alias_null[part].any():
                undetermined = np.abs(design.load().matvec(blend(self.alias_null[part]))) > 1e4 * NOTHING
                etas[a] = np.where(undetermined, np.nan, etas[a])
        return etas


def estimate_at(coordinates: Coordinates, point: Point, path: Path) -> Estimate:
    return Estimate(
        coordinates, point.theta, point.value, point.information, path, coordinates.dependent, coordinates.null
    )
