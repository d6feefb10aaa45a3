"""Newton's method in the effects and the coefficients together: its starts, its steps, and where it ends."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from glmle.algebra import solve_definite
from glmle.arrays import Array
from glmle.distributions.base import REAL
from glmle.errors import ConvergenceError, DataError, NoEstimateError
from glmle.likelihood import Coordinates, Likelihood, Point, Problem
from glmle.likelihood.absorbed.columns import Columns, is_ample
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.likelihood.absorbed.joint import JointLikelihood
from glmle.likelihood.absorbed.panel import Panel
from glmle.optimize.absorbed.dummies import start_from_dummies
from glmle.optimize.absorbed.search import highest
from glmle.optimize.absorbed.separation import NEAR, Direction, gaps_to_certainty, separating_part
from glmle.optimize.boundary import NEAREST, nearness
from glmle.optimize.degeneracy import refuse_runaway
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import declared_limit, fading_limit
from glmle.optimize.newton import DRIFT, FARTHEST, MOST_ITERATIONS, Newton
from glmle.optimize.request import Request
from glmle.optimize.search import doubtful_limits, has_several_maxima
from glmle.optimize.solve import FEWEST_ROWS_TO_BORROW, LEVELLED
from glmle.optimize.start import mean_working_response, regress, residual_spread, with_spread
from glmle.optimize.steps import OlsenSteps, RescalingSteps, ShortSteps, Steps, steps_for
from glmle.optimize.verdicts import (
    UnboundedError,
    confirm_rank,
    confirm_scale,
    is_suspicious,
    is_unbounded,
    not_converged,
)

# The drift is that of the worst of many levels. The information that they leave has settled far better.
LOOSE_DRIFT = 1e-5
# The error in that information is the square of the error in the effects that sweep it.
SETTLED = 1e-7


class Separated(Exception):
    """An ascent has met a direction that carries some of its rows to their limits."""

    def __init__(self, direction: Direction, rows: Array) -> None:
        self.direction, self.rows = direction, rows


class JointSteps(Steps):
    """The coordinates' own kind of step, with the effects as more coefficients of the location."""

    def __init__(self, own: Steps, count: int) -> None:
        # Rescaling would join every effect to the scale's coefficients.
        self.own, self.count = ShortSteps(own.restrained) if isinstance(own, RescalingSteps) else own, count

    def _own_part(self, point: Any) -> Point:
        return Point(point.theta[self.count :], point.value, point.score[self.count :], point.information.own)

    def curvature(self, point: Any) -> Any:
        if not isinstance(self.own, OlsenSteps):
            return point.information
        across = point.information.across.copy()
        across[:, -1] -= point.score[: self.count]
        return replace(point.information, across=across, own=self.own.curvature(self._own_part(point)))

    def moved(self, theta: Array, step: Array) -> Array:
        return self.own.moved(theta, step)

    def longest_fraction(self, theta: Array, step: Array) -> float:
        return self.own.longest_fraction(theta[self.count :], step[self.count :])

    def damping(self, point: Point) -> Array:
        return self.own.damping(self._own_part(point))


def climb(columns: Columns, coordinates: Coordinates, request: Request) -> Estimate:
    """The maximum for a panel's columns, or its limit in a later equation. It raises `Separated` for any other."""
    joint = JointLikelihood(columns.panel, coordinates)
    errors: list[Exception] = []
    confirm_scale(Likelihood(columns.panel.problem, coordinates))
    starts = _starts(joint, columns, request)
    for theta in starts:
        try:
            estimate = _conclude(joint, theta, request)
        except (ConvergenceError, NoEstimateError) as error:
            if request.maxiter is not None or isinstance(error, UnboundedError):
                raise
            errors.append(error)
            continue
        if estimate and request.search and estimate.limit is None and has_several_maxima(columns.panel.problem):
            others = chain(start_from_dummies(joint, request.fixed), starts)
            return highest(joint, estimate, others, lambda start: _conclude(joint, start, request))
        if estimate:
            return estimate
    raise errors[0] if errors else NoEstimateError("The log-likelihood is not finite at any starting value tried.")


def is_well_conditioned(columns: Columns, estimate: Estimate) -> bool:
    """Whether the exact information bears out the rough look at the columns."""
    if columns.is_exact or not estimate.coordinates.slices[0].stop:
        return True
    basis, part = estimate.coordinates.bases[0], estimate.coordinates.slices[0]
    left, squares = estimate.information[part, part], columns.squares[basis.kept]
    return is_ample(left, (left.diagonal() / basis.gram.diagonal()).max() * squares / 100)


def _starts(joint: JointLikelihood, columns: Columns, request: Request) -> Iterator[Array]:
    """The user's coefficients; least squares; no slopes; and one value for all the rows."""
    coordinates, panel = joint.coordinates, joint.panel
    basis, first, distribution = coordinates.bases[0], coordinates.slices[0], panel.problem.distribution

    def best_effects(slopes: Array) -> Array:
        return columns.shifts @ np.append(-basis.origin - basis.transform @ slopes, 1.0)

    def completed(effects: Array, slopes: Array | float) -> Array:
        theta, likelihood = np.zeros(coordinates.size), joint.given(effects)
        theta[first] = slopes
        if len(coordinates.bases) > 1:
            theta, constants, _ = regress(
                likelihood, lambda rows: [None, *distribution.guesses(rows.response)[1:]], theta
            )
            theta = with_spread(likelihood, theta, residual_spread(likelihood, theta), [a for a in constants if a])
        return np.concatenate([effects, theta])

    if request.start is not None:
        theta = coordinates.theta(request.start)
        yield np.concatenate([best_effects(theta[first]), theta])
    slopes = solve_definite(basis.gram, basis.transform.T @ columns.products @ np.append(-basis.origin, 1.0))
    if slopes is not None:
        yield completed(best_effects(slopes), slopes)
    yield completed(best_effects(np.zeros(first.stop)), 0.0)
    level = np.zeros(panel.size)
    level[: panel.counts[0]] = mean_working_response(joint.given(level))
    yield completed(level, 0.0)


def _conclude(joint: JointLikelihood, start: Array, request: Request) -> Estimate | None:
    """Climb, asking now and then whether the way leads to infinity. None if the start is of no use."""
    panel, distribution = joint.panel, joint.panel.problem.distribution
    steps = JointSteps(steps_for(joint.given(start[:0])), panel.size)
    drift = DRIFT if panel.sample.size < FEWEST_ROWS_TO_BORROW else LOOSE_DRIFT
    if not (point := joint.point(start)).is_finite:
        return None
    ascent = Newton(joint, point, steps, drift=drift, tol=request.tol)
    # Its information has a number for each row, and is not to outlive the first step.
    del point
    maxiter = MOST_ITERATIONS if request.maxiter is None else request.maxiter

    for ended, arrived in ascent.pauses(maxiter, has_maximum=distribution.has_maximum_unless_separated):
        effects, theta = joint.split(ascent.point.theta)
        likelihood, information = joint.given(effects), ascent.point.information
        _require_no_separation(joint, ascent, ascent.status == "converged", request)
        path = [(joint.split(each)[1].copy(), value) for each, value in ascent.path]
        if arrived:
            point = Point(theta.copy(), ascent.point.value, theta, information.swept(SETTLED)[1])  # type: ignore[attr-defined]
            estimate = estimate_at(likelihood.coordinates, point, path)
        elif request.maxiter is None:
            refuse_runaway(likelihood, theta, ended)
        is_in_doubt = is_suspicious(likelihood, estimate) if arrived else ended or ascent.distance < LEVELLED
        may_fade = is_in_doubt and distribution.fading
        if may_fade and (limit := fading_limit(likelihood, theta, ascent.point.value, request, _solve_again)):
            return limit

    if is_unbounded(likelihood, path[0][0], theta, arrived):
        raise UnboundedError
    if distribution.domain != REAL and (ascent.status == "stalled" or nearness(likelihood, theta) < 1e3 * NEAREST):
        raise DataError(
            "The maximum is on the edge of the link's domain, which is not available with absorbed effects. "
            "Use another link, or write the factors as C(g)."
        )
    if arrived:
        limits = doubtful_limits(panel.problem, estimate) if request.search else []
        if higher := declared_limit(likelihood, limits, theta, estimate.value, request, _solve_again):
            return higher
        if not np.isfinite(estimate.inverse_information).all():
            raise NoEstimateError("The likelihood has no maximum here: it is flat, or curves upwards.")
        if len(theta):
            confirm_rank(likelihood, estimate)
        return estimate
    if request.maxiter is not None or ascent.distance > FARTHEST:
        raise not_converged(f"Newton's method stopped after {ascent.iterations} steps", joint.coordinates, path)
    raise NoEstimateError("The likelihood has no maximum: it keeps rising ever more slowly as effects run to infinity.")


def _require_no_separation(joint: JointLikelihood, ascent: Newton, has_converged: bool, request: Request) -> None:
    effects, theta = joint.split(ascent.point.theta)
    gaps, problem = gaps_to_certainty(joint.given(effects), theta), joint.panel.problem
    # An ascent can only take separation for a maximum once its rows are lost in the rounding of some level's total.
    lost = 1e-10 * max(ascent.point.information.diagonal()[: len(effects)].max() / problem.sample.mean_weight, 10)
    if has_converged and gaps.min() > lost:
        return
    position = Direction(joint.coordinates.params(theta)[joint.coordinates.param_slices[0]], effects)
    if found := separating_part(problem, position, gaps < NEAR, request.fixed):
        raise Separated(*found)


def _solve_again(problem: Problem, request: Request) -> Estimate:
    columns = Columns.of(Panel(problem), request.fixed)
    return in_own_columns(columns, climb(columns, columns.coordinates(request.fixed), request))


def in_own_columns(columns: Columns, estimate: Estimate) -> Estimate:
    """With the effects that suit the model's columns, in place of the panel's."""
    old: Any = estimate.coordinates
    effects = old.effects + columns.effects_of(estimate.solution)
    return replace(estimate, coordinates=WithEffects.of(old, effects, old.counts))
