"""Information matrices at the estimate, and the leverage of each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.distributions.rowwise import is_zero
from glmle.errors import DataError
from glmle.inference.absorbed.sweep import effects_variance, swept
from glmle.inference.fit import Fit
from glmle.likelihood import Coordinates, row_derivatives
from glmle.likelihood.forms import are_certain, near_limit

RowFunction = Callable[[Rows, list[Block], list[PerRow]], PerRow]


def information_of(fit: Fit, kind: str) -> tuple[Array, str]:
    """The "observed" or "expected" information at unit dispersion, and its description."""
    estimate, family = fit.estimate, fit.spec.family
    if estimate.edge is not None and (kind == "observed" or fit.spec.distribution.perfect_correlation is None):
        # A row's expected information is infinite on the edge.
        return estimate.information, "observed information, along the edge"
    is_observed = kind == "observed" or (family is not None and family.is_canonical)
    if is_observed and estimate.penalty is not None:
        return estimate.information, "information with Firth's penalty"
    if kind == "observed" or (is_observed and estimate.weights_at is None):
        return estimate.information, f"{kind} information"
    theta = estimate.theta if estimate.weights_at is None else estimate.weights_at
    return swept(fit, "expected").likelihood.expected_information(theta), "expected information"


def at_fitted_rows(fit: Fit, function: Callable[[Rows, list[Block], list[PerRow]], list[PerRow]]) -> RowFunction:
    """`function`, made to give zeros for the rows that a limit predicts perfectly, and finite predictors elsewhere."""
    distribution = fit.spec.distribution

    def guarded(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        certain = are_certain(distribution, rows, etas)
        return [np.where(certain, 0.0, each) for each in function(rows, blocks, near_limit(etas))]

    return function if fit.estimate.limit is None else guarded


def row_quadratics(coordinates: Coordinates, blocks: list[Block], matrix: Array, triangle: Sequence[PerRow]) -> PerRow:
    """For each row, the sum over pairs of predictors of their entry times their covariance under `matrix`."""
    return sum(
        (1 if a == b else 2) * entry * coordinates.quadratic(blocks, matrix, a, b)
        for (a, b), entry in zip(pairs(len(blocks)), triangle)
        if not is_zero(entry)
    )


def leverage(fit: Fit) -> RowFunction:
    """The hat values of the locations, with any spread held fixed, for one occurrence of each row.

    The weights are the expected information for a GLM family, as in R, and otherwise the observed.
    """
    fit = swept(fit, "expected" if fit.spec.distribution.leverage_is_expected else "observed")
    distribution, estimate, coordinates = fit.spec.distribution, fit.estimate, fit.estimate.coordinates
    fit.spec.require_independent_rows("Leverage")
    if estimate.edge is not None:
        raise DataError("Leverage is not defined for a maximum on the edge of the domain.")
    if distribution.stages:
        raise DataError("Leverage is not defined for method='two_step'.")
    locations = [a for a, role in enumerate(distribution.roles) if role == "location"]
    counted = [a in locations and b in locations for a, b in pairs(len(distribution.roles))]

    def triangle(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        at = etas if estimate.weights_at is None else coordinates.etas(rows, blocks, estimate.weights_at)
        if distribution.leverage_is_expected:
            entries = distribution.information(rows.response, at)
        else:
            entries = tuple(-entry for entry in row_derivatives(distribution, rows, at).hessian)
        return [rows.weighted(entry) if counts else 0.0 for entry, counts in zip(entries, counted)]

    (products,) = fit.likelihood.sum(
        estimate.theta, lambda rows, blocks, etas: [coordinates.matrix(blocks, triangle(rows, blocks, etas))]
    )
    own = np.unique(np.concatenate([np.arange(coordinates.size)[coordinates.slices[a]] for a in locations]))
    solver, weights = np.zeros_like(products), at_fitted_rows(fit, triangle)
    solver[np.ix_(own, own)] = inverse(products[np.ix_(own, own)])

    def hat(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> PerRow:
        blocks = coordinates.load(rows) if fit.spec.absorbed else blocks
        each = [weight if counts else 0.0 for weight, counts in zip(weights(rows, blocks, etas), counted)]
        values = each[0] * effects_variance(fit, rows) + row_quadratics(coordinates, blocks, solver, each)
        return values if rows.counts is None else values / rows.counts

    return hat


def unit_scores(fit: Fit) -> RowFunction:
    """The scores in each predictor of one occurrence of each row, with its sampling weight."""
    distribution = fit.spec.distribution
    weights_at, coordinates, family = fit.estimate.weights_at, fit.estimate.coordinates, fit.spec.family

    def scores(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[PerRow]:
        if weights_at is not None and family is not None:
            (weight,) = family.information(rows.response, coordinates.etas(rows, blocks, weights_at))
            each = [weight * family.residual("working", rows.response, etas)]
        else:
            each = list(row_derivatives(distribution, rows, etas).score)
        if rows.weights is rows.counts:
            return each
        return [rows.weighted(score) if rows.counts is None else rows.weighted(score) / rows.counts for score in each]

    return at_fitted_rows(fit, scores)
