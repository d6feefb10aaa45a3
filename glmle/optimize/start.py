"""Starting values that follow the units and origin of the data."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

import numpy as np

from glmle.algebra import solve_definite
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import NotFiniteError
from glmle.likelihood import Likelihood
from glmle.optimize.boundary import move_inside


def regress(likelihood: Likelihood, predictor: int, target: Callable[[Rows], PerRow]) -> Array:
    """The theta of one predictor that comes nearest to a target, by least squares."""
    basis = likelihood.coordinates.bases[predictor]
    if not len(basis.free):
        return np.zeros(0)

    def products(rows: Rows) -> tuple[Array, float]:
        block, wanted = basis.load(rows.designs[predictor]), target(rows)
        if basis.origin.any():
            wanted = wanted - block.matvec(basis.expand(np.zeros(len(basis.free))))
        if rows.offsets[predictor] is not None:
            wanted = wanted - rows.offsets[predictor]
        return block.rmatvec(rows.weighted(wanted))[basis.free], rows.total(1.0)

    total, weight = likelihood.problem.sample.sum(products)
    theta = solve_definite(basis.gram, total / weight)
    return np.linalg.pinv(basis.gram) @ (total / weight) if theta is None else theta


def _constant(likelihood: Likelihood, predictor: int, level: float) -> Array:
    basis, columns = likelihood.coordinates.bases[predictor], likelihood.problem.columns[predictor]
    if columns.intercept == 0 and len(basis.origin) == len(basis.free) == 1:
        return np.array([level])
    return regress(likelihood, predictor, lambda rows: level)


def _spread(likelihood: Likelihood, theta: Array) -> float:
    """The root mean square of the working response's residuals."""
    distribution = likelihood.problem.distribution

    def sums(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        residuals = distribution.working_response(rows.response) - etas[0]
        return [rows.total(1.0), rows.total(residuals**2)]

    weight, squares = likelihood.sum(theta, sums)
    return np.sqrt(squares / weight)


def initial_theta(likelihood: Likelihood) -> Array:
    """Least squares on the distribution's working response, moved into its domain if need be."""
    distribution, slices = likelihood.problem.distribution, likelihood.coordinates.slices
    theta = np.zeros(slices[-1].stop)
    theta[slices[0]] = regress(likelihood, 0, lambda rows: distribution.working_response(rows.response))
    if len(slices) > 1 or distribution.is_opaque:
        spread = _spread(likelihood, theta)
        if distribution.is_opaque:
            return _best_guess(likelihood, theta, spread)
        for predictor, level in enumerate(distribution.start(spread), start=1):
            theta[slices[predictor]] = _constant(likelihood, predictor, level)
    if distribution.domain != (-np.inf, np.inf) and not np.isfinite(likelihood.value(theta)):
        level = mean_working_response(likelihood)
        theta[slices[0]] = _constant(likelihood, 0, level)
        if not np.isfinite(likelihood.value(theta)):
            theta = move_inside(likelihood, theta, level)
    return theta


def cautious_theta(likelihood: Likelihood) -> Array:
    """A start with no slopes, for when least squares extrapolates to where the likelihood overflows."""
    distribution, slices = likelihood.problem.distribution, likelihood.coordinates.slices
    theta = np.zeros(slices[-1].stop)
    theta[slices[0]] = _constant(likelihood, 0, mean_working_response(likelihood))
    spread = _spread(likelihood, theta)
    for widening in (1, 10, 1e2, 1e4):
        for predictor, level in enumerate(distribution.start(widening * spread), start=1):
            theta[slices[predictor]] = _constant(likelihood, predictor, level)
        if np.isfinite(likelihood.value(theta)):
            break
    return theta


def mean_working_response(likelihood: Likelihood) -> float:
    distribution = likelihood.problem.distribution
    total, weight = likelihood.problem.sample.sum(
        lambda rows: (rows.total(distribution.working_response(rows.response)), rows.total(1.0))
    )
    return total / weight


def _best_guess(likelihood: Likelihood, least_squares: Array, spread: float) -> Array:
    """The best of the values that a location, a scale, a rate or a probability might take, plain or logged."""
    slices, mean = likelihood.coordinates.slices, np.float64(mean_working_response(likelihood))
    spread = np.float64(spread)
    levels = [[0.0, mean, np.log(mean), -np.log(mean), 1 / mean, 0.5]]
    levels += [[0.0, np.log(spread), spread, spread**2, 2 * np.log(spread), 1.0, 0.5]] * (len(slices) - 1)
    guesses = []
    for predictor, each in enumerate(levels):
        zero, one = (_constant(likelihood, predictor, level) for level in (0.0, 1.0))
        guesses.append([zero + level * (one - zero) for level in each if np.isfinite(level)])
    guesses[0].append(least_squares[slices[0]])

    def height(pieces: tuple[Array, ...]) -> float:
        value = likelihood.value(np.concatenate(pieces))
        return value if np.isfinite(value) else -np.inf

    # The later predictors first move together, then one at a time.
    later = list(zip(*guesses[1:])) or [()]
    best = max(((first, *rest) for first, rest in product(guesses[0], later)), key=height)
    if len(slices) > 2:
        if height(best) == -np.inf and len(slices) < 5:
            best = max(product(*guesses), key=height)
        for a, choices in enumerate(guesses):
            best = max([(*best[:a], choice, *best[a + 1 :]) for choice in [best[a], *choices]], key=height)
    if height(best) == -np.inf:
        raise NotFiniteError(
            "loglike is not finite at any of the starting values tried. Check it for logs of zero or of negative "
            "numbers, or pass start_params."
        )
    return np.concatenate(best)
