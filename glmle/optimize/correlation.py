"""The highest maximum along a correlation, which may be at -1 or 1.

At any one correlation the other parameters have a single maximum, so the search walks along its profile.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.correlation_profile import MOST_STEPS, Station, between, is_one_hill, peaks, rising_ends, walk
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import Solver, held_in, solve_limit
from glmle.optimize.limit import Limit
from glmle.optimize.newton import FARTHEST, Newton
from glmle.optimize.request import Request, starts
from glmle.optimize.search import SCOUT_ROWS
from glmle.optimize.separation import candidates, escaping
from glmle.optimize.verdicts import SUSPICIOUS_VARIANCE

# What lies this far below the top of a subsample's profile is lower on all the rows too.
DEPTH = 8.0
# A subsample that leaves any doubt gives way to one this many times as large.
GROWTH = 8
SLACK, SCOUTS_SLACK = 0.7, 3.5


def has_free_correlation(problem: Problem, request: Request) -> bool:
    if problem.distribution.perfect_correlation is None:
        return False
    own = problem.equations[-1][1]
    return own.stop > own.start and own.start not in request.fixed


def along_correlation(problem: Problem, request: Request, solve: Solver) -> Estimate:
    request, count = replace(request, search=False), problem.equations[-1][1].stop
    size = max(SCOUT_ROWS, 30 * count)
    while 2 * size < problem.sample.size:
        scout = problem.on(problem.sample.thin(size))
        if estimate := _from_subsample(problem, Likelihood(scout, scout.coordinates(request.fixed)), request, solve):
            return estimate
        size *= GROWTH

    likelihood = Likelihood(problem, problem.coordinates(request.fixed))
    independent = solve(problem, Request({**request.fixed, count - 1: 0.0}, search=False))
    theta = likelihood.coordinates.theta(independent.solution)
    if independent.limit is not None:
        # Rows that are separated at one correlation are so at any, and the search is on what they leave.
        marked = escaping(likelihood, candidates(likelihood, theta, "all"), held_in(likelihood, request))
        if marked is not None:
            return solve_limit(likelihood, marked, theta, replace(request, start=None, search=True), solve)
    if likelihood.coordinates.slices[-1].start == likelihood.coordinates.size:
        # No row that is left needs the correlation.
        return solve(problem, request)
    # Near a perfect correlation the profile can rise again, as each parameter comes to fit one more row exactly.
    stations = walk(likelihood, theta, (DEPTH + count) * problem.sample.count / problem.sample.size, SLACK)
    # Where rho = 0 is as high as any other, down to rounding, the profile is flat.
    level = independent.height / problem.sample.mean_weight
    is_level_with_an_end = any(abs(end.height - level) < 1e-6 for end, _ in rising_ends(stations))
    if is_level_with_an_end and max(station.reached for station in stations) < level + 1e-6:
        return _undetermined(likelihood, request, solve)
    return _highest(likelihood, stations, request, solve)


def _from_subsample(problem: Problem, scout: Likelihood, request: Request, solve: Solver) -> Estimate | None:
    """The maximum on the one hill that a subsample shows."""
    if scout.coordinates.slices[-1].start == scout.coordinates.size:
        return None
    try:
        stations = walk(scout, next(starts(scout, Request())).theta, DEPTH, SCOUTS_SLACK)
        if not is_one_hill(stations, DEPTH):
            return None
        left, right = max(peaks(stations), key=lambda pair: max(pair[0].height, pair[1].height))
        if request.start is None:
            request = replace(request, start=scout.coordinates.params(between(left, right)), start_is_rough=True)
        estimate = solve(problem, request)
    except (NoEstimateError, ConvergenceError):
        return None
    is_on_the_hill = left.level - 1 < estimate.solution[-1] < right.level + 1
    return estimate if is_on_the_hill else None


def _highest(likelihood: Likelihood, stations: list[Station], request: Request, solve: Solver) -> Estimate:
    problem, found, errors = likelihood.problem, list[Estimate](), list[Exception]()

    def climb(start: Array | None) -> None:
        try:
            found.append(solve(problem, replace(request, start=start)))
        except (NoEstimateError, ConvergenceError) as error:
            if request.maxiter is not None:
                raise
            errors.append(error)

    ends, hills = rising_ends(stations), peaks(stations)
    if (request.start is not None and hills) or not (hills or ends):
        climb(request.start)
    for left, right in hills:
        if not any(left.level <= each.solution[-1] <= right.level for each in found):
            climb(likelihood.coordinates.params(between(left, right)))

    weight = problem.sample.mean_weight
    if not (heights := [each.height for each in found] + [end.height * weight for end, _ in ends]):
        raise errors[0]
    noise = 1e-6 * weight + 1e-12 * abs(max(heights))
    best = max(found, key=lambda each: each.height, default=None)
    highest_end = max(ends, key=lambda pair: pair[0].height, default=None)
    if highest_end and (best is None or highest_end[0].height * weight > best.height - noise):
        best = _at_perfect_correlation(likelihood, *highest_end, request, solve)
    assert best is not None
    if stations and (top := max(stations, key=lambda each: each.reached)).reached * weight > best.height + 100 * noise:
        reason = f"The likelihood is highest near rho = {np.tanh(top.level):.4f}, where it has no single maximum."
        raise NoEstimateError(reason, [len(best.solution) - 1])
    # An end far below is no rival. With an instrument there often is one, at the fit in which that has no effect.
    near_ends = [end.height * weight for end, _ in ends if end.height > best.height / weight - DEPTH]
    gaps = sorted(max(best.height - height, 0.0) for height in [*(each.height for each in found), *near_ends])
    return replace(best, rivals=[gap for nearer, gap in pairwise([0.0, *gaps]) if gap - nearer > 100 * noise])


def _with_loose_correlation(likelihood: Likelihood, held: Estimate, side: float) -> Estimate:
    """A fit at one correlation, as the limit in which that goes to one side, or with no side is undetermined."""
    outer, count = likelihood.coordinates, len(held.solution)
    others = held.limit or Limit(np.zeros((count, 0)), np.zeros((0, 0)))
    cone = block_diag(others.cone, side) if side else np.pad(others.cone, ((0, 0), (0, 1)))
    limit = Limit(np.column_stack([others.null, np.arange(count) == count - 1]), cone)
    return replace(held, aliased=outer.dependent, alias_null=outer.null, limit=limit)


def _undetermined(likelihood: Likelihood, request: Request, solve: Solver) -> Estimate:
    """Where separation has made one equation certain, the other stands alone."""
    problem, last = likelihood.problem, len(likelihood.coordinates.origin) - 1
    if not any(problem.sample.gather(lambda rows: rows.limits is not None)):
        raise NoEstimateError(
            "The data cannot tell the correlation: the likelihood is as high at rho = 0 as at an end.", [last]
        )
    held = solve(problem, replace(request, fixed=held_in(likelihood, request) | {last: 0.0}))
    return _with_loose_correlation(likelihood, held, 0.0)


def _at_perfect_correlation(
    likelihood: Likelihood, end: Station, before: Station, request: Request, solve: Solver
) -> Estimate:
    problem, side, start = likelihood.problem, np.sign(end.level), likelihood.coordinates.params(end.theta)
    last = len(start) - 1
    fixed = held_in(likelihood, request) | {last: side * problem.distribution.perfect_correlation}
    # Where some rows hold the maximum in a corner, the information grows without bound, and measures no error.
    is_cornered = (end.sharpness > 5 * before.sharpness).any()
    held = _in_corner(Likelihood(problem, problem.coordinates(fixed)), start) if is_cornered else None
    try:
        held = held or solve(problem, replace(request, fixed=fixed, start=start, maxiter=MOST_STEPS))
    except (NoEstimateError, ConvergenceError) as error:
        reason = f"The likelihood keeps rising as rho goes to {side:.0f}, where it has no single maximum."
        raise NoEstimateError(reason, [last]) from error
    edge = np.eye(len(start))[:last] if is_cornered else None
    return replace(_with_loose_correlation(likelihood, held, side), edge=edge)


def _in_corner(likelihood: Likelihood, start: Array) -> Estimate | None:
    """The maximum, if every direction is curved. Rounding keeps so sharp an information from ever settling."""
    coordinates, distribution = likelihood.coordinates, likelihood.problem.distribution
    if not (point := likelihood.point(coordinates.theta(start))).is_finite:
        return None
    ascent = Newton(likelihood, point)
    ascent.run(MOST_STEPS, within=1e-4)
    if not (ascent.concave and ascent.distance < FARTHEST):
        return None
    estimate = estimate_at(coordinates, ascent.point, ascent.path)

    def variances(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        units, covariance = distribution.units(etas), estimate.inverse_information
        needed = distribution.needed(rows.response)
        return [
            sum(
                rows.total(needed[a] * coordinates.quadratic(blocks, covariance, a, a) / units[a] ** 2)
                for a in coordinates.firsts
            )
        ]

    return estimate if likelihood.sum(estimate.theta, variances)[0] < SUSPICIOUS_VARIANCE else None
