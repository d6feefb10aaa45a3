"""The fits in which a correlation is at -1 or 1, is held near there, or is undetermined."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.correlation_profile import (
    MOST_STEPS,
    Station,
    climb_ridges,
    walk_to,
)
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import Solver, held_in
from glmle.optimize.limit import Limit
from glmle.optimize.newton import FARTHEST
from glmle.optimize.request import Request, starts
from glmle.optimize.steps import Steps
from glmle.optimize.verdicts import SUSPICIOUS_VARIANCE


def _with_loose_correlation(likelihood: Likelihood, held: Estimate, side: float) -> Estimate:
    """A fit at one correlation, as the limit in which that goes to one side, or with no side is undetermined."""
    outer, count = likelihood.coordinates, len(held.solution)
    others = held.limit or Limit(np.zeros((count, 0)), np.zeros((0, 0)))
    cone = block_diag(others.cone, side) if side else np.pad(others.cone, ((0, 0), (0, 1)))
    limit = Limit(np.column_stack([others.null, np.arange(count) == count - 1]), cone)
    return replace(held, aliased=outer.dependent, alias_null=outer.null, limit=limit)


def undetermined_correlation(likelihood: Likelihood, request: Request, solve: Solver) -> Estimate:
    """Where separation has made one equation certain, the other stands alone."""
    problem, last = likelihood.problem, len(likelihood.coordinates.origin) - 1
    if not any(problem.sample.gather(lambda rows: rows.limits is not None)):
        raise NoEstimateError(
            "The data cannot tell the correlation: the likelihood is as high at rho = 0 as at an end.", [last]
        )
    held = solve(problem, replace(request, fixed=held_in(likelihood, request) | {last: 0.0}))
    return _with_loose_correlation(likelihood, held, 0.0)


def at_perfect_correlation(
    likelihood: Likelihood, end: Station, before: Station, request: Request, solve: Solver
) -> Estimate:
    """The limit to which the profile rises, given its last station and an earlier one."""
    problem, side, start = likelihood.problem, np.sign(end.level), likelihood.coordinates.params(end.theta)
    last = len(start) - 1
    fixed = held_in(likelihood, request) | {last: side * problem.distribution.perfect_correlation}
    there = Likelihood(problem, problem.coordinates(fixed))
    # Where some rows hold the maximum in a corner, the information grows without bound, and measures no error.
    is_cornered = bool((end.sharpness > 5 * before.sharpness).any())
    held = _in_corner(there, start) if is_cornered else None
    try:
        held = held or solve(problem, replace(request, fixed=fixed, start=start, maxiter=MOST_STEPS))
    except (NoEstimateError, ConvergenceError) as error:
        # A corner can be too slight for the stations to show.
        if is_cornered or (held := _in_corner(there, start)) is None:
            reason = f"The likelihood keeps rising as rho goes to {side:.0f}, where it has no single maximum."
            raise NoEstimateError(reason, [last]) from error
        is_cornered = True
    edge = np.eye(len(start))[:last] if is_cornered else None
    return replace(_with_loose_correlation(likelihood, held, side), edge=edge)


def at_strong_correlation(problem: Problem, request: Request, solve: Solver) -> Estimate:
    """The maximum at a correlation that is held near an end, as a profile's may be."""
    last, perfect = problem.equations[-1][1].start, problem.distribution.perfect_correlation or 0.0
    free = Likelihood(problem, problem.coordinates({j: value for j, value in request.fixed.items() if j != last}))
    goal = float(np.clip(request.fixed[last], -perfect, perfect))
    if (station := walk_to(free, next(starts(free, Request())).theta, goal, slack=1.0)) is None:
        return solve(problem, request)
    start = free.coordinates.params(station.theta)
    held = Likelihood(problem, problem.coordinates(request.fixed))
    return _in_corner(held, start) or solve(problem, replace(request, start=start))


def _in_corner(likelihood: Likelihood, start: Array) -> Estimate | None:
    """The maximum, if every direction is curved. Rounding keeps so sharp an information from ever settling."""
    coordinates, distribution = likelihood.coordinates, likelihood.problem.distribution
    if not (point := likelihood.point(coordinates.theta(start))).is_finite:
        return None
    ascent = climb_ridges(likelihood, point, Steps(), within=1e-4)
    if not (ascent.concave and ascent.distance < FARTHEST):
        return None
    estimate = estimate_at(coordinates, ascent.point, ascent.path)
    covariance = estimate.inverse_information

    def variances(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        units, needed = distribution.units(etas), distribution.needed(rows.response)
        return [
            rows.total(needed[a] * coordinates.quadratic(blocks, covariance, a, a) / units[a] ** 2)
            for a in coordinates.firsts
        ]

    return estimate if sum(likelihood.sum(estimate.theta, variances)) < SUSPICIOUS_VARIANCE else None
