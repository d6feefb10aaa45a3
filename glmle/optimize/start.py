"""Starting values that follow the units and origin of the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from glmle.algebra import solve_definite, submatrix
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, for_each_row
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.errors import NotFiniteError
from glmle.likelihood import Coordinates, Likelihood
from glmle.optimize.boundary import move_inside

MOST_GUESSES = 4


class Regressed(NamedTuple):
    theta: Array
    # The predictors that had no target.
    unaimed: list[int]
    # The root mean square of the first predictor's residuals; NaN if rounding would spoil it.
    spread: float


def regress(likelihood: Likelihood, targets: Callable[[Rows], Sequence[PerRow]], theta: Array) -> Regressed:
    """Move theta until each predictor comes nearest to its target, by least squares.

    Where predictors share their coefficients, the later has the last word.
    """
    coordinates, theta, unaimed, spread = likelihood.coordinates, theta.copy(), [], np.nan
    followers = [a for a in range(len(coordinates.bases)) if a not in coordinates.firsts]
    shared = {coordinates.owners[a] for a in followers}
    for turn in [coordinates.firsts, *([a] for a in followers)]:
        moments = partial(_moments, likelihood.problem.distribution, coordinates, targets, theta, turn, shared)
        sums = likelihood.problem.sample.sum(moments)
        for a, weight, squares, pull, own in zip(turn, *(sums[k::4] for k in range(4))):
            if np.isnan(weight):
                unaimed.append(a)
            elif weight:
                gram, pull = own / weight if np.ndim(own) else coordinates.bases[a].gram, pull / weight
                move = None if np.ndim(own) else solve_definite(gram, pull)
                move = _least_norm(gram, pull) if move is None else move
                theta[coordinates.slices[a]] += move
                if a == 0 and (left := squares / weight - pull.dot(move)) > 1e-6 * squares / weight:
                    spread = left**0.5
    return Regressed(theta, unaimed, spread)


def _moments(
    distribution: Distribution,
    coordinates: Coordinates,
    targets: Callable[[Rows], Sequence[PerRow]],
    theta: Array,
    predictors: list[int],
    shared: set[int],
    rows: Rows,
) -> list[PerRow]:
    """For each predictor: the weight, the squared gaps to its target, their products with X, and if shared, X'X."""
    wanted, needed, sums = targets(rows), distribution.needed(rows.response), list[PerRow]()
    blocks = coordinates.load(rows)
    for a in predictors:
        if wanted[a] is None:
            sums += [np.nan, 0.0, 0.0, 0.0]
            continue
        basis, block, weights = coordinates.bases[a], blocks[a], rows.weighted(1.0 * needed[a])
        gap = wanted[a] if rows.offsets[a] is None else wanted[a] - rows.offsets[a]
        if (so_far := basis.expand(theta[coordinates.slices[a]])).any():
            gap = gap - block.matvec(so_far)
        gap = for_each_row(gap, rows.size)
        pulls, is_shared = gap * weights, coordinates.owners[a] in shared
        own = block.cross(block, weights)[submatrix(basis.free, basis.free)] if is_shared else 0.0
        sums += [rows.total(needed[a]), pulls.dot(gap), block.rmatvec(pulls)[basis.free], own]
    return sums


def _least_norm(gram: Array, pull: Array) -> Array:
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    return np.linalg.pinv(gram / scale / scale[:, None], 1e-12) @ (pull / scale) / scale


def set_level(likelihood: Likelihood, theta: Array, predictor: int, level: float) -> Array:
    """Theta, with one predictor as near to a constant as it can be."""
    coordinates, theta = likelihood.coordinates, theta.copy()
    basis, part = coordinates.bases[predictor], coordinates.slices[predictor]
    if likelihood.problem.columns[predictor].intercept == 0 and len(basis.origin) == len(basis.free) == 1:
        theta[part] = level
    elif len(basis.free):
        theta[part] = 0
        targets = [level if a == predictor else None for a in range(len(coordinates.bases))]
        theta = regress(likelihood, lambda _: targets, theta).theta
    return theta


def with_spread(likelihood: Likelihood, theta: Array, spread: float, predictors: Sequence[int]) -> Array:
    """Theta, with these later predictors at the levels that suit residuals of this size."""
    levels = likelihood.problem.distribution.start(spread)
    for a in predictors:
        theta = set_level(likelihood, theta, a, levels[a - 1])
    return theta


def residual_spread(likelihood: Likelihood, theta: Array) -> float:
    """The root mean square of the working response's residuals."""
    distribution = likelihood.problem.distribution

    def sums(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        needed = distribution.needed(rows.response)[0]
        residuals = distribution.working_response(rows.response) - etas[0]
        # An exact fit is still known only to within rounding, which keeps the units of the response.
        return [rows.total(needed), rows.total(needed * (residuals**2 + (1e-16 * etas[0]) ** 2))]

    weight, squares = likelihood.sum(theta, sums)
    return np.sqrt(np.divide(squares, weight))


def _least_squares(likelihood: Likelihood) -> Regressed:
    distribution, theta = likelihood.problem.distribution, np.zeros(likelihood.coordinates.size)
    return regress(likelihood, lambda rows: distribution.guesses(rows.response), theta)


def initial_theta(likelihood: Likelihood) -> Array:
    """Least squares on the distribution's working responses, moved into its domain if need be."""
    theta, constants, spread = _least_squares(likelihood)
    if constants:
        spread = spread if spread > 0 else residual_spread(likelihood, theta)
        theta = with_spread(likelihood, theta, spread, constants)
    if bias := likelihood.problem.distribution.start_bias(spread):
        is_intercept = likelihood.coordinates.bases[0].kept == likelihood.problem.columns[0].intercept
        theta[likelihood.coordinates.slices[0]] -= bias * is_intercept
    if likelihood.problem.distribution.domain != (-np.inf, np.inf) and not np.isfinite(likelihood.value(theta)):
        level = mean_working_response(likelihood)
        theta = set_level(likelihood, theta, 0, level)
        if not np.isfinite(likelihood.value(theta)):
            theta = move_inside(likelihood, theta, level)
    return theta


def cautious_theta(likelihood: Likelihood) -> Array:
    """A start with no slopes, for when least squares extrapolates to where the likelihood overflows or is flat."""
    theta, constants, _ = _least_squares(likelihood)
    for a in likelihood.coordinates.firsts:
        if (a not in constants and likelihood.problem.columns[a].intercept is not None) or a == 0:
            theta = set_level(likelihood, theta, a, mean_working_response(likelihood, a))
    spread = residual_spread(likelihood, theta)
    for widening in (1, 10, 1e2, 1e4):
        theta = with_spread(likelihood, theta, widening * spread, constants)
        if not constants or np.isfinite(likelihood.value(theta)):
            break
    return theta


def mean_working_response(likelihood: Likelihood, predictor: int = 0) -> float:
    distribution = likelihood.problem.distribution

    def sums(rows: Rows) -> tuple[float, float]:
        needed = distribution.needed(rows.response)[predictor]
        return rows.total(needed * distribution.guesses(rows.response)[predictor]), rows.total(needed)

    return np.divide(*likelihood.problem.sample.sum(sums))


def own_starts(likelihood: Likelihood) -> Iterator[Array]:
    """The starts that need no help from the user, the most promising first."""
    if likelihood.problem.distribution.is_opaque:
        yield from _best_guesses(likelihood)
    else:
        yield initial_theta(likelihood)
        yield cautious_theta(likelihood)


def _best_guesses(likelihood: Likelihood) -> Iterator[Array]:
    """The best of the values that a location, a scale, a rate or a probability might take, plain or logged."""
    slices, mean = likelihood.coordinates.slices, np.float64(mean_working_response(likelihood))
    least_squares = _least_squares(likelihood).theta
    spread = np.float64(residual_spread(likelihood, least_squares))
    levels = [[0.0, mean, np.log(mean), -np.log(mean), 1 / mean, 0.5]]
    levels += [[0.0, np.log(spread), spread, spread**2, 2 * np.log(spread), 1.0, 0.5]] * (len(slices) - 1)
    guesses = []
    for a, each in enumerate(levels):
        zero, one = (set_level(likelihood, least_squares, a, level)[slices[a]] for level in (0.0, 1.0))
        guesses.append([zero + level * (one - zero) for level in each if np.isfinite(level)])
    guesses[0].append(least_squares[slices[0]])

    def height(pieces: tuple[Array, ...]) -> float:
        value = likelihood.value(np.concatenate(pieces))
        return value if np.isfinite(value) else -np.inf

    # The later predictors first move together, then one at a time.
    later = list(zip(*guesses[1:]))
    finalists = [max(((first, *rest) for first in guesses[0]), key=height) for rest in later]
    best, *others = sorted(finalists or [(first,) for first in guesses[0]], key=height, reverse=True)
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
    # At an extreme guess, rounding can make the function look higher than it is anywhere.
    for pieces in [best, *others][:MOST_GUESSES]:
        yield np.concatenate(pieces)
