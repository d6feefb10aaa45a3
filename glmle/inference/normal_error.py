"""Score tests that the latent error of a Tobit or a probit is normal, and has one variance.

Its mean, log scale, skewness and kurtosis have as their scores the first four Hermite polynomials of the standardised
error, averaged over whatever is known of it. The information is the expected one: with the scores' outer product
these tests reject far too often.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.polynomial import hermite_e
from scipy import special

from glmle.algebra import orthonormal_combinations
from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.matrix import Block, Design
from glmle.design.recipe import option_key
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.distributions.records import NormalError
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.likelihood import Coordinates, Likelihood
from glmle.optimize.estimate import Estimate
from glmle.optimize.infinite import informative
from glmle.parallel import one_blas_thread

MEAN, SCALE, SKEWNESS, KURTOSIS = ORDERS = (1, 2, 3, 4)
POLYNOMIALS = np.eye(5)
# Beyond this many standard deviations, the density is zero.
FAR = 1e4


def _log_chance(lower: PerRow, upper: PerRow) -> PerRow:
    near, far = special.log_ndtr(np.minimum(upper, -lower)), special.log_ndtr(np.minimum(lower, -upper))
    return near + np.log(-np.expm1(far - near))


def _average(polynomial: Array, lower: PerRow, upper: PerRow) -> PerRow:
    """The mean of a Hermite series of a standard normal variable between two bounds, which may be equal."""
    log_chance = _log_chance(lower, upper)

    def at_end(z: PerRow) -> PerRow:
        return hermite_e.hermeval(z, polynomial[1:]) * np.exp(-z * z / 2 - log_chance) / np.sqrt(2 * np.pi)

    between = polynomial[0] + at_end(lower) - at_end(upper)
    return np.where(log_chance > -np.inf, between, hermite_e.hermeval(lower, polynomial))


def _moments(error: NormalError) -> tuple[dict[int, PerRow], dict[tuple[int, int], PerRow]]:
    """Each row's scores by order, and their covariances."""
    floor, left, right, ceiling = (np.clip(cut, -FAR, FAR) for cut in error.cuts)
    below, exact, above = (
        np.exp(_log_chance(*ends) - _log_chance(floor, ceiling))
        for ends in ((floor, left), (left, right), (right, ceiling))
    )
    means, lows, highs = (
        {k: _average(POLYNOMIALS[k], *ends) for k in ORDERS}
        for ends in ((floor, ceiling), (floor, left), (right, ceiling))
    )
    seen = [(share, np.clip(lower, -FAR, FAR), np.clip(upper, -FAR, FAR)) for share, lower, upper in error.seen]
    scores = {k: sum(share * _average(POLYNOMIALS[k], *ends) for share, *ends in seen) - means[k] for k in ORDERS}

    def covariance(j: int, k: int) -> PerRow:
        product = _average(hermite_e.hermemul(POLYNOMIALS[j], POLYNOMIALS[k]), left, right)
        return below * lows[j] * lows[k] + exact * product + above * highs[j] * highs[k] - means[j] * means[k]

    covariances = {(j + 1, k + 1): error.trials * covariance(j + 1, k + 1) for j, k in pairs(len(ORDERS))}
    return {k: error.trials * score for k, score in scores.items()}, covariances


def _with_limits(spec: Specification, estimate: Estimate, wider: Specification | None = None) -> Likelihood:
    """The likelihood of the informative rows, each of which has its censoring limits beside its response.

    With `wider`, a model of the same rows that has a formula for its scale, that design follows the fit's own.
    """

    further, is_widened = len(spec.equations) - 1, wider is not None

    def rows_of(part: Part) -> Rows:
        limits = {side: part.reading.numbers(option_key(side)) for side in ("left", "right") if part.rows.size}
        rows = replace(
            part.rows, response=part.rows.response | {side: x for side, x in limits.items() if x is not None}
        )
        if not is_widened:
            return rows
        constants = [Design.constant(rows.size)] * further
        offsets = [rows.offsets[0]] + [None] * (len(constants) + 1)
        return replace(rows, designs=[rows.designs[0], *constants, rows.designs[-1]], offsets=offsets)

    problem = spec.problem.on(replace(spec.dataset.sample, parts=(wider or spec).dataset.parts.map(rows_of)))
    return Likelihood(informative(problem, estimate), estimate.coordinates)


def _quadratic_form(score: Array, information: Array) -> tuple[float, int]:
    """The score's square in the information's metric, and the information's rank."""
    standardised = score @ orthonormal_combinations(information)
    return float(standardised @ standardised), len(standardised)


def _test(
    likelihood: Likelihood, theta: Array, added: Coordinates, orders: list[int], variables: int | None
) -> pd.Series:
    """The test of some added scores: of these orders, times a constant or the design of the predictor `variables`."""
    distribution, own = likelihood.problem.distribution, likelihood.coordinates
    coordinates, orders = Coordinates([*own.bases, *added.bases]), [*ORDERS[: len(own.bases)], *orders]

    def sums(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        error = distribution.normal_error(rows.response, etas)
        scores, covariances = _moments(error)
        designs = [
            Design.constant(rows.size),
            Design.constant(rows.size) if variables is None else rows.designs[variables],
        ]
        blocks = [*blocks, *(basis.load(design) for basis, design in zip(added.bases, designs))]
        units = [1 / error.sd if order == MEAN else 1.0 for order in orders]
        triangle = [
            rows.weighted(units[a] * units[b] * covariances[min(orders[a], orders[b]), max(orders[a], orders[b])])
            for a, b in pairs(len(orders))
        ]
        pulls = [rows.weighted(unit * scores[order]) for unit, order in zip(units, orders)]
        return [coordinates.vector(blocks, pulls), coordinates.matrix(blocks, triangle)]

    with one_blas_thread, np.errstate(all="ignore"):
        score, information = likelihood.sum(theta, sums)
    # One variance for all rows is no departure from the model.
    known = slice(own.size + (variables is not None))
    statistic, df = np.subtract(
        _quadratic_form(score, information), _quadratic_form(score[known], information[known, known])
    )
    if not df:
        raise DataError("The model has too few distinct rows of regressors for this test, so it has nothing to test.")
    return pd.Series(
        {"statistic": max(statistic, 0), "df": df, "pvalue": special.chdtrc(df, max(statistic, 0))}, name="Score chi2"
    )


def require_normal_error(fit: Fit, what: str) -> None:
    spec = fit.spec
    if spec.function is not None or spec.own is not None or not spec.distribution.has_normal_error:
        raise DataError(f"{what} is for a probit with one scale, a Tobit, or another normal or log-normal regression.")
    spec.refuse_absorbed(what)
    if not getattr(spec.dataset.outcome, "limits_known", True):
        raise DataError(f"{what} needs every row's censoring limits, which an event flag or bounds do not give.")


def normality_test(fit: Fit) -> pd.Series:
    likelihood = _with_limits(fit.spec, fit.estimate)
    return _test(likelihood, fit.estimate.theta, Coordinates.plain([1, 1]), [SKEWNESS, KURTOSIS], None)


def variance_test(fit: Fit, wider: Specification | None) -> pd.Series:
    """Against a log scale that is linear in the fit's regressors, or in those of a wider model's last equation."""
    spec, estimate = fit.spec, fit.estimate
    if not all(equation.is_constant for equation in spec.equations[1:]):
        raise DataError("This fit's scale already has covariates. Test them with drop1() or wald_test().")
    likelihood, basis = _with_limits(spec, estimate), estimate.coordinates.bases[0]
    if wider is not None:
        if wider.nobs != spec.nobs:
            raise DataError(
                f"A variable of the test is missing in some of the fitted rows ({wider.dataset.worst_gap}). "
                "Fit the model to the others first."
            )
        likelihood, basis = _with_limits(spec, estimate, wider), wider.problem.coordinates({}).bases[-1]
    added = Coordinates([*Coordinates.plain([1]).bases, basis])
    return _test(likelihood, estimate.theta, added, [SCALE, SCALE], 0 if wider is None else -1)
