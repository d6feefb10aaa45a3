"""A supremum at infinity: the directions that lead to it, and where they take any linear function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, nnls

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, take_rows
from glmle.design.rows import Rows
from glmle.distributions.base import Form

# Null vectors are scaled so that their terms sum to about 1 in size; a product with a row below this is rounding.
NOTHING = 1e-12
MARGIN = 1e-8


class Term(NamedTuple):
    """Some columns of a linear function of the parameters, for each of some rows."""

    block: Block
    positions: slice | Array
    weight: PerRow = 1.0


def predictor_terms(rows: Rows, param_slices: Sequence[slice]) -> list[list[Term]]:
    """Each predictor as a sum of terms."""
    return [[Term(design.load(), part)] for design, part in zip(rows.designs, param_slices)]


def form_terms(form: Form, predictors: Sequence[Sequence[Term]]) -> list[Term]:
    return [Term(term.block, term.positions, term.weight * form[a]) for a in form for term in predictors[a]]


@lru_cache(maxsize=16)
def _unrelated_numbers(count: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, (2, count))


def blend(vectors: Array, which: int = 0) -> Array:
    """One combination of some columns, to which a row is orthogonal only if it is orthogonal to each."""
    return vectors @ _unrelated_numbers(vectors.shape[1])[which]


def _fingerprints(rays: Array) -> Array:
    return np.round(blend(rays, 0), 11) + 1j * np.round(blend(rays, 1), 11)


def as_rays(rows: Array) -> Array:
    """Non-zero rows, scaled to a largest entry of 1."""
    return rows / np.abs(rows).max(axis=1, keepdims=True, initial=0)


def distinct_rays(rows: Array) -> tuple[Array, Array]:
    """The distinct directions among some non-zero rows, and which one each row has."""
    rays = as_rays(rows)
    _, first, which = np.unique(_fingerprints(rays), return_index=True, return_inverse=True)
    return rays[first], which


def projections(terms: Sequence[Term], null: Array) -> tuple[Array, Array]:
    """The distinct products of some rows with null vectors, free of rounding error, and which each row has."""
    fingerprints = sum(term.weight * term.block.matvec(blend(null[term.positions])) for term in terms)
    fingerprints = np.where(np.abs(fingerprints) > NOTHING, np.round(fingerprints, 15), 0.0)
    distinct, first, which = np.unique(fingerprints, return_index=True, return_inverse=True)
    products = np.zeros((len(first), null.shape[1]))
    for block, positions, weight in terms:
        products += np.reshape(take_rows(weight, first), (-1, 1)) * block.products_of(first, null[positions])
    products[(np.abs(products) <= NOTHING / 10) | (distinct == 0)[:, None]] = 0
    return products, which.reshape(fingerprints.shape)


def by_projection(terms: Sequence[Term], null: Array, function: Callable[[Array], Array]) -> PerRow:
    """For each row, `function` of its products with the null vectors; 0 where those are all 0."""
    if not any(null[term.positions].any() for term in terms):
        return 0.0
    products, which = projections(terms, null)
    moving, values = products.any(axis=1), np.zeros(len(products))
    if moving.any():
        values[moving] = function(products[moving])
    return values[which][()]


def column_scale(rows: Array) -> Array:
    scale = np.abs(rows).max(axis=0, initial=0)
    return np.where(scale > 0, scale, 1.0)


def widest_direction(rays: Array) -> Array:
    """A direction that makes as many rays positive as any can, and none negative."""
    separable, total = np.zeros(len(rays), dtype=bool), np.zeros(rays.shape[1])
    batch = max(200, 5 * rays.shape[1])
    # Few of the constraints bind, so they are added as they are violated.
    active = np.arange(0, len(rays), len(rays) // batch + 1)
    while not separable.all():
        answer = linprog(
            -rays[~separable].mean(axis=0),
            A_ub=-rays[active],
            b_ub=np.zeros(len(active)),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if answer.x is None:
            break
        margins = rays @ answer.x
        violated = np.setdiff1d(np.flatnonzero(margins < -MARGIN / 100), active)
        if len(violated):
            active = np.concatenate([active, violated[np.argsort(margins[violated])[:batch]]])
        elif (margins[~separable] > MARGIN).any():
            separable |= margins > MARGIN
            total += answer.x
        else:
            break
    return total


@dataclass
class Limit:
    """The log-likelihood reaches its supremum along `null @ d`, for any d with `cone @ d > 0`."""

    null: Array
    cone: Array

    @cached_property
    def _sides(self) -> tuple[Array, Array, Array | None]:
        """A scale for each null vector, the cone's distinct sides, and their inverse if they are independent."""
        scale = column_scale(self.cone)
        cone = distinct_rays(self.cone / scale)[0]
        independent = 0 < len(cone) <= cone.shape[1] and np.linalg.matrix_rank(cone, tol=1e-7) == len(cone)
        return scale, cone, np.linalg.pinv(cone) if independent else None

    @cached_property
    def mixture(self) -> Array:
        """One d inside the cone."""
        scale, cone, _ = self._sides
        return widest_direction(cone) / scale

    @cached_property
    def direction(self) -> Array:
        """One direction of the parameters along which the supremum is reached."""
        return self.null @ self.mixture

    def of_rows(self, terms: Sequence[Term]) -> PerRow:
        """The limit of each row's sum of these terms."""
        return by_projection(terms, self.null, self.values)

    def values(self, products: Array) -> Array:
        """The limits of linear functions, from their products with `null`: 0, +inf, -inf, or NaN if undetermined."""
        limits = np.where(np.isfinite(products).all(axis=1), 0.0, np.nan)
        moving = np.flatnonzero(products.any(axis=1) & (limits == 0))
        if not len(moving):
            return limits
        if not len(self.cone):
            limits[moving] = np.nan
            return limits
        scale, cone, solver = self._sides
        rays, which = distinct_rays(products[moving] / scale)
        known = _fingerprints(cone)
        up, down = np.isin(_fingerprints(rays), known), np.isin(_fingerprints(-rays), known)
        others = np.flatnonzero(~up & ~down)
        if solver is not None:
            shares = rays[others] @ solver
            spanned = np.abs(shares @ cone - rays[others]).max(axis=1) < 1e-7
            up[others], down[others] = spanned & (shares > -1e-7).all(axis=1), spanned & (shares < 1e-7).all(axis=1)
        elif len(cone):
            # By Farkas' lemma, a function rises along the whole cone just if it is a positive mix of its sides.
            for k in others:
                up[k], down[k] = (nnls(cone.T, sign * rays[k])[1] < 1e-7 for sign in (1, -1))
        limits[moving] = np.where(up == down, np.nan, np.where(up, np.inf, -np.inf))[which]
        return limits
