"""The maxima of nested models, and the statistics that compare two of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, take_rows
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.errors import DataError
from glmle.inference.absorbed.nested import score_at
from glmle.inference.fit import Fit
from glmle.inference.grouped import group_squares
from glmle.inference.nesting import embedded, smaller_rows
from glmle.inference.specification import Specification
from glmle.likelihood import Likelihood, row_derivatives
from glmle.likelihood.forms import are_certain, near_limit
from glmle.likelihood.problem import rows_of, with_rows
from glmle.optimize.estimate import Estimate
from glmle.optimize.infinite import informative
from glmle.parallel import one_blas_thread


@dataclass
class Submodel:
    """The maximum of a fit's model with some of its coefficients, or none, held at zero."""

    fit: Fit
    held: dict[int, float]
    estimate: Estimate

    @classmethod
    def of(cls, fit: Fit, zero: Array | None = None) -> Submodel:
        if zero is None or not len(zero):
            return cls(fit, {}, fit.estimate)
        held = dict.fromkeys(zero.tolist(), 0.0)
        return cls(fit, held, fit.refit(held, _start_without(fit, zero)))

    @property
    def height(self) -> float:
        return self.estimate.height

    @property
    def rank(self) -> int:
        return self.estimate.rank - len(self.held)


def _start_without(fit: Fit, zero: Array) -> Array | None:
    """Dropping coefficients that matter little moves the others roughly as their covariance says."""
    estimate = fit.estimate
    if not estimate.is_regular:
        return None
    rows = estimate.coordinates.transform[zero]
    pull = estimate.inverse_information @ rows.T
    if (solver := inverse(rows @ pull)) is None:
        return None
    weights = solver @ estimate.solution[zero]
    near = weights @ estimate.solution[zero] < 0.05 * fit.spec.nobs * fit.dispersion
    return estimate.coordinates.params(estimate.theta - pull @ weights) if near else None


def score_statistic(small: Submodel, large: Submodel) -> float:
    """Rao's statistic at unit dispersion: the larger model's score at the smaller's maximum, over its information."""
    restricted, spec = small.estimate, large.fit.spec
    if restricted.penalty is not None:
        raise DataError("A penalised fit has no score test. Use its likelihood-ratio tests.")
    apart = small.fit.spec is not spec
    if restricted.edge is not None or (apart and not restricted.has_finite_params):
        return np.nan
    with one_blas_thread, np.errstate(all="ignore"):
        # A parameter whose infinity makes a simpler law stays there.
        fading = [each.positions for each in small.fit.spec.equations if each.predictor in spec.distribution.fading]
        gone = [j for part in fading for j in range(part.start, part.stop) if not np.isfinite(restricted.params[j])]
        if spec.absorbed:
            return _score_with_effects(small, large.fit.spec, [*large.held, *gone])
        if apart and restricted.limit is not None:
            return np.nan
        problem = informative(spec.problem, restricted)
        coordinates = problem.coordinates(large.held | {j: restricted.solution[j] for j in gone})
        if apart:
            theta = embedded(small.fit.spec, restricted.coordinates, restricted.theta, spec, coordinates)
        else:
            theta = coordinates.theta(restricted.solution)
        return np.nan if theta is None else _score_at(Likelihood(problem, coordinates), theta)


def _score_with_effects(small: Submodel, spec: Specification, held: list[int]) -> float:
    restricted, rows = small.estimate, smaller_rows(small.fit.spec, spec)
    etas = restricted.etas(spec.distribution, rows, restricted.coordinates.load(rows), fitted=True)
    telling = np.flatnonzero(~are_certain(spec.distribution, rows, etas))
    problem = with_rows(spec.problem, rows_of(spec.problem).take(telling))
    return score_at(problem, [take_rows(eta[()], telling) for eta in near_limit(etas)], held)


def _score_at(likelihood: Likelihood, theta: Array) -> float:
    """With the expected information, as in R, for the models that have it."""
    point = likelihood.point(theta)
    try:
        information = likelihood.expected_information(theta)
    except DataError:
        information = point.information
    # Far from the larger model's maximum its curvature may have either sign, but the scores' variance has one.
    solver = inverse(information)
    solver = inverse(_score_products(likelihood, theta)) if solver is None else solver
    return np.nan if solver is None else float(point.score @ solver @ point.score)


def _score_products(likelihood: Likelihood, theta: Array) -> Array:
    if likelihood.problem.distribution.is_grouped:
        return group_squares(likelihood, theta, 1)

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        u = row_derivatives(likelihood.problem.distribution, rows, etas).score
        return [likelihood.coordinates.matrix(blocks, [rows.weighted(u[a] * u[b]) for a, b in pairs(len(u))])]

    return likelihood.sum(theta, of_block)[0]
