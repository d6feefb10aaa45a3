"""Information matrices at the estimate, and the leverage of each row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.likelihood import row_derivatives

RowFunction = Callable[[Rows, list[Block], list[PerRow]], PerRow]


def information_of(fit: Fit, kind: str) -> tuple[Array, str]:
    """The "observed" or "expected" information at unit dispersion, and its description."""
    estimate, family = fit.estimate, fit.spec.family
    if estimate.edge is not None:
        # A row's expected information is infinite on the edge.
        return estimate.information, "observed information, along the edge"
    if kind == "observed" and estimate.penalty is not None:
        return estimate.information, "information with Firth's penalty"
    if kind == "observed":
        return estimate.information, "observed information"
    if estimate.penalty is not None and family is not None and family.is_canonical:
        return estimate.information, "information with Firth's penalty"
    if family is not None and family.is_canonical and estimate.weights_at is None:
        return estimate.information, "expected information"
    theta = estimate.theta if estimate.weights_at is None else estimate.weights_at
    return fit.likelihood.expected_information(theta), "expected information"


def leverage(fit: Fit) -> RowFunction:
    """The hat values of the first predictor, for one occurrence of each row.

    The weights are the expected information for a GLM family, as in R, and otherwise the observed.
    """
    distribution, estimate = fit.spec.distribution, fit.estimate
    coordinates, expected = estimate.coordinates, distribution.leverage_is_expected
    if estimate.edge is not None:
        raise DataError("Leverage is not defined for a maximum on the edge of the domain.")

    def weight(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> PerRow:
        at = etas if estimate.weights_at is None else coordinates.etas(rows, blocks, estimate.weights_at)
        own = (
            distribution.information(rows.response, at)[0]
            if expected
            else -row_derivatives(distribution, rows, at)[2][0]
        )
        return rows.weighted(np.where(np.isfinite(etas[0]), own, 0.0))

    def products(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        return [blocks[0].cross(blocks[0], weight(rows, blocks, etas))]

    free, first = coordinates.bases[0].free, coordinates.slices[0]
    solver = np.zeros_like(estimate.information)
    solver[first, first] = inverse(fit.likelihood.sum(estimate.theta, products)[0][np.ix_(free, free)])

    def hat(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> PerRow:
        values = weight(rows, blocks, etas) * coordinates.quadratic(blocks, solver, 0, 0)
        return values if rows.counts is None else values / rows.counts

    return hat


def unit_scores(fit: Fit) -> RowFunction:
    """The scores in each predictor of one occurrence of each row, with its sampling weight."""
    distribution, at_limit = fit.spec.distribution, fit.estimate.limit is not None
    stale, coordinates, family = fit.estimate.weights_at, fit.estimate.coordinates, fit.spec.family

    def scores(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        if stale is not None and family is not None:
            (weight,) = family.information(rows.response, coordinates.etas(rows, blocks, stale))
            each = [weight * family.residual("working", rows.response, etas)]
        else:
            each = list(row_derivatives(distribution, rows, etas).score)
        if at_limit:
            each = [np.where(np.isfinite(etas[0]), score, 0.0) for score in each]
        if rows.weights is rows.counts:
            return each
        return [rows.weighted(score) if rows.counts is None else rows.weighted(score) / rows.counts for score in each]

    return scores
