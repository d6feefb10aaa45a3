"""The highest maximum along a correlation, which may be at -1 or 1.

At any one correlation the other parameters have a single maximum, so the search walks along its profile. The
correlation's hyperbolic arctangent is the last parameter.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from glmle.arrays import Array
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.estimate import Estimate
from glmle.optimize.held import Held
from glmle.optimize.infinite import Solver, held_in
from glmle.optimize.limit import Limit
from glmle.optimize.newton import Newton, newton_step
from glmle.optimize.request import Request, starts
from glmle.optimize.search import SCOUT_ROWS
from glmle.optimize.steps import steps_for

LEVELS = (0.45, 0.9, 1.4, 2.0, 2.7, 3.5, 4.5, 5.5, 7.0, 8.5, 10.0, 12.0, 14.0, 16.0)
# A walk goes at least this far, and ends once the profile is falling and lies this deep below its highest.
REACH, DEPTH = 2.0, 8.0
# A subsample that leaves any doubt gives way to one this many times as large.
GROWTH = 8
MOST_STEPS = 40


class Station(NamedTuple):
    """The maximum at one level of the correlation, and the profile there."""

    theta: Array
    height: float
    slope: float
    # How theta moves with the level.
    tangent: Array
    # The diagonal of the other parameters' information.
    sharpness: Array

    @property
    def level(self) -> float:
        return self.theta[-1]


def _station(likelihood: Likelihood, theta: Array) -> Station | None:
    held = Held(likelihood, slice(-1, None))
    if not (start := held.point(theta)).is_finite:
        return None
    ascent = Newton(held, start, steps_for(likelihood))
    # The profile nears its limit as exp(-level) does, and must be known better than that.
    ascent.run(MOST_STEPS, within=min(0.7, 2 * np.exp(-abs(theta[-1]) / 2)))
    if ascent.distance > 1:
        return None
    point, whole = ascent.point, held.whole[id(ascent.point.theta)]
    across = whole.information[-1]
    tangent = newton_step(point._replace(score=np.append(-across[:-1], 1.0)))[0]
    slope, sharpness = whole.score[-1] - across @ ascent.step, point.information.diagonal()[:-1]
    height = (point.value + ascent.gain / 2) / ascent.dispersion
    return Station(point.theta + ascent.step, height, slope, tangent, sharpness)


def _next_station(likelihood: Likelihood, last: Station, level: float) -> Station | None:
    # Far out, the parameters settle as exp(-level) does.
    step = level - last.level
    reach = step if abs(level) < 1.5 else -np.sign(step) * np.expm1(-abs(step))
    return _station(likelihood, np.append((last.theta + reach * last.tangent)[:-1], level))


def _profile(likelihood: Likelihood, depth: float) -> list[Station]:
    """Stations from left to right, as far as either way could lead to the highest."""
    first = _station(likelihood, next(starts(likelihood, Request())).theta)
    if first is None:
        return []
    stations, uphill = [first], 1 if first.slope > 0 else -1
    for side in (uphill, -uphill):
        last = first
        for level in (*LEVELS, likelihood.problem.distribution.perfect_correlation):
            if (ahead := _next_station(likelihood, last, side * level)) is None:
                break
            stations.append(last := ahead)
            if level >= REACH and side * last.slope < 0 and last.height < max(s.height for s in stations) - depth:
                break
    return sorted(stations, key=lambda station: station.level)


def _peaks(stations: list[Station]) -> Iterator[tuple[Station, Station]]:
    """The neighbours between which the profile turns down, other than by rounding."""
    for left, right in pairwise(stations):
        if left.slope >= 0 > right.slope and left.slope - right.slope > 1e-6:
            yield left, right


def _between(left: Station, right: Station) -> Array:
    share = left.slope / (left.slope - right.slope)
    return left.theta + share * (right.theta - left.theta)


def _leaves_no_doubt(stations: list[Station]) -> bool:
    """Whether the profile is one hill, so that more rows could only move its top."""
    top = max((station.height for station in stations), default=0.0)
    high = [k for k, station in enumerate(stations) if station.height > top - DEPTH]
    if not high or high[0] == 0 or high[-1] == len(stations) - 1:
        return False
    return all(left.slope > right.slope for left, right in pairwise(stations[high[0] : high[-1] + 1])) and (
        stations[high[0] - 1].slope > 0 > stations[high[-1] + 1].slope
    )


def has_free_correlation(problem: Problem, request: Request) -> bool:
    if problem.distribution.perfect_correlation is None:
        return False
    own = problem.equations[-1][1]
    return own.stop > own.start and own.start not in request.fixed


def along_correlation(problem: Problem, request: Request, solve: Solver) -> Estimate:
    request = replace(request, search=False)
    size = max(SCOUT_ROWS, 30 * problem.equations[-1][1].stop)
    while 2 * size < problem.sample.size:
        scout = problem.on(problem.sample.thin(size))
        if estimate := _from_subsample(problem, Likelihood(scout, scout.coordinates(request.fixed)), request, solve):
            return estimate
        size *= GROWTH
    return _highest(Likelihood(problem, problem.coordinates(request.fixed)), request, solve)


def _from_subsample(problem: Problem, scout: Likelihood, request: Request, solve: Solver) -> Estimate | None:
    """The maximum on the one hill that a subsample shows."""
    if scout.coordinates.slices[-1].start == scout.coordinates.size:
        return None
    try:
        if not _leaves_no_doubt(stations := _profile(scout, DEPTH)):
            return None
        left, right = max(_peaks(stations), key=lambda pair: max(pair[0].height, pair[1].height))
        if request.start is None:
            request = replace(request, start=scout.coordinates.params(_between(left, right)), start_is_rough=True)
        estimate = solve(problem, request)
    except (NoEstimateError, ConvergenceError):
        return None
    is_on_the_hill = left.level - 1 < estimate.solution[-1] < right.level + 1
    return estimate if is_on_the_hill else None


def _highest(likelihood: Likelihood, request: Request, solve: Solver) -> Estimate:
    problem, coordinates = likelihood.problem, likelihood.coordinates
    # Near a perfect correlation the profile can rise again, as each parameter comes to fit one more row exactly.
    stations = _profile(likelihood, (DEPTH + coordinates.size) * problem.sample.count / problem.sample.size)
    found, errors = list[Estimate](), list[Exception]()

    def climb(start: Array | None) -> None:
        try:
            found.append(solve(problem, replace(request, start=start)))
        except (NoEstimateError, ConvergenceError) as error:
            if request.maxiter is not None:
                raise
            errors.append(error)

    ends = _rising_ends(stations, problem.distribution.perfect_correlation)
    peaks = list(_peaks(stations))
    if request.start is not None and peaks:
        climb(request.start)
    for left, right in peaks:
        if not any(left.level <= each.solution[-1] <= right.level for each in found):
            climb(coordinates.params(_between(left, right)))
    if not peaks and not ends:
        climb(request.start)

    weight = problem.sample.mean_weight
    heights = [each.height for each in found] + [end.height * weight for end, _ in ends]
    if not heights:
        raise errors[0]
    noise = 1e-6 * weight + 1e-12 * abs(max(heights))
    if len(stations) > 2 and np.ptp([station.height for station in stations]) * weight < noise:
        raise _undetermined(coordinates.origin.size - 1)
    best = max(found, key=lambda each: each.height, default=None)
    for end, before in sorted(ends, key=lambda pair: -pair[0].height)[:1]:
        if best is None or end.height * weight > best.height - noise:
            best = _at_perfect_correlation(likelihood, end, before, request, solve)
    assert best is not None
    gaps = sorted(best.height - height for height in heights)
    return replace(best, rivals=[gap for nearer, gap in pairwise([0.0, *gaps]) if gap - nearer > 100 * noise])


def _rising_ends(stations: list[Station], perfect: float | None) -> list[tuple[Station, Station]]:
    """Each station at a perfect correlation that is no lower than the way to it, with an earlier one."""
    walks = [walk for walk in (stations, stations[::-1]) if walk and abs(walk[0].level) == perfect]
    return [(walk[0], walk[2]) for walk in walks if walk[0].height > walk[2].height - 1e-6]


def _undetermined(position: int) -> NoEstimateError:
    return NoEstimateError("The data cannot tell the correlation: the likelihood is as high at any rho.", [position])


def _at_perfect_correlation(
    likelihood: Likelihood, end: Station, before: Station, request: Request, solve: Solver
) -> Estimate:
    outer, side = likelihood.coordinates, np.sign(end.level)
    start = outer.params(end.theta)
    last = len(start) - 1
    try:
        fixed = held_in(likelihood, request) | {last: end.level}
        inner = solve(likelihood.problem, replace(request, fixed=fixed, start=start, maxiter=None))
    except (NoEstimateError, ConvergenceError) as error:
        if getattr(error, "separated", False):
            raise
        reason = f"The likelihood keeps rising as rho goes to {side:.0f}, where it has no single maximum."
        raise NoEstimateError(reason, [last]) from error
    others = inner.limit or Limit(np.zeros((len(start), 0)), np.zeros((0, 0)))
    limit = Limit(np.column_stack([others.null, np.arange(len(start)) == last]), block_diag(others.cone, side))
    # Where some rows hold the maximum in a corner, the information grows without bound, and measures no error.
    is_cornered = (end.sharpness > 5 * before.sharpness).any()
    edge = np.eye(len(start))[:last] if is_cornered else None
    return replace(inner, aliased=outer.dependent, alias_null=outer.null, limit=limit, edge=edge)
