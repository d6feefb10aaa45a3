"""The profile of a correlation, whose hyperbolic arctangent is the last parameter, and is here called its level."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array
from glmle.likelihood import Likelihood, Objective, Point
from glmle.optimize.held import Held
from glmle.optimize.newton import Newton, newton_step
from glmle.optimize.steps import Steps, steps_for

# Where a walk halts, on either side of 0.
LEVELS = (0.45, 0.9, 1.4, 2.0, 2.7, 3.5, 4.5, 5.5, 7.0, 8.5, 10.0, 12.0, 14.0, 16.0)
# A walk goes at least this far, and passes over a level that is as near as this to its start.
REACH, NEAREST = 2.0, 0.25
# A profile with no more slope than this has reached its limit.
LEVELLED = 1e-6
PLAIN_STEPS, MOST_STEPS, MOST_HALVINGS = 6, 40, 2


class Station(NamedTuple):
    """The maximum at one level, and the profile there at a mean weight of 1."""

    theta: Array
    height: float
    slope: float
    # The highest log-likelihood that was actually met there.
    reached: float
    # How theta moves with the level.
    tangent: Array
    # The diagonal of the other parameters' information.
    sharpness: Array

    @property
    def level(self) -> float:
        return self.theta[-1]


def climb_ridges(objective: Objective, start: Point, steps: Steps, within: float) -> Newton:
    """Newton's method, for a likelihood that near a perfect correlation has ridges so narrow that it zigzags."""
    ascent = Newton(objective, start, steps)
    ascent.run(PLAIN_STEPS, within=within)
    for _ in range(MOST_STEPS):
        if ascent.status != "running" or (ascent.concave and ascent.distance < within):
            break
        if not (ascent.concave and ascent.distance < 1):
            ascent.run(ascent.iterations + 1)
        elif (crest := _crest(ascent)).is_finite and crest.value > ascent.point.value:
            ascent = Newton(objective, crest, steps)
        else:
            break
    return ascent


def _crest(ascent: Newton) -> Point:
    """The highest point of the coming step, by bisection on the slope."""
    rising, fraction, falling = 0.0, 1.0, 1.0
    for _ in range(MOST_STEPS):
        point = ascent.objective.point(ascent.point.theta + fraction * ascent.step)
        rise, slope = point.value - ascent.point.value, point.score @ ascent.step
        if rise > 0 and (abs(slope) < 0.1 * ascent.gain or (fraction == 1 and slope > 0)):
            break
        rising, falling = (fraction, falling) if rise > 0 and slope > 0 else (rising, fraction)
        fraction = (rising + falling) / 2
    return point


def _station(likelihood: Likelihood, theta: Array, slack: float) -> Station | None:
    """The station at the level of theta, climbing from there. None if the ascent does not come near it."""
    held, level = Held(likelihood, slice(-1, None)), theta[-1]
    if not (start := held.point(theta)).is_finite:
        return None
    # The profile nears its limit as exp(-level) does, and must be known better than that.
    ascent = climb_ridges(held, start, steps_for(likelihood), within=min(slack, 3 * slack * np.exp(-abs(level) / 2)))
    if not ascent.distance <= max(slack, 1):
        return None
    point, whole = ascent.point, held.whole.get(id(ascent.point.theta))
    # The level's row of the information, and its score.
    across, pull = (whole.information[-1], whole.score[-1]) if whole else (0 * theta, 0.0)
    tangent = newton_step(point._replace(score=np.append(-across[:-1], 1.0)))[0]
    height, slope = point.value + ascent.gain / 2, pull - across @ ascent.step
    theta, unit = np.append((point.theta + ascent.step)[:-1], level), ascent.dispersion
    return Station(theta, height / unit, slope / unit, point.value / unit, tangent, point.information.diagonal()[:-1])


def _onwards(likelihood: Likelihood, last: Station, level: float, slack: float, halvings: int = 0) -> Station | None:
    """The station at another level: from along the last one's tangent, from that one itself, or in shorter stages."""
    # Far out, the parameters settle as exp(-level) does.
    step = level - last.level
    reach = step if abs(level) < 1.5 else -np.sign(step) * np.expm1(-abs(step))
    for theta in (last.theta + reach * last.tangent, last.theta):
        if ahead := _station(likelihood, np.append(theta[:-1], level), slack):
            return ahead
    halfway = halvings < MOST_HALVINGS and _onwards(likelihood, last, level - step / 2, slack, halvings + 1)
    return _onwards(likelihood, halfway, level, slack, MOST_HALVINGS) if halfway else None


def walk(likelihood: Likelihood, start: Array, depth: float, slack: float) -> list[Station]:
    """Stations from left to right, from the level of `start` out to where the profile stays `depth` below its top.

    Each is judged by the parabola at a point within `slack` standard errors of it, or more where it is far down.
    """
    if (first := _station(likelihood, start, slack)) is None:
        return []
    outwards = (*LEVELS, likelihood.problem.distribution.perfect_correlation or 0.0)
    levels = np.array([*(-level for level in reversed(outwards)), 0.0, *outwards])
    stations, top, uphill = [first], first.height, 1 if first.slope > 0 else -1
    for side in (uphill, -uphill):
        last = first
        for level in levels[levels > side * first.level + NEAREST]:
            errors_down = np.sqrt(2 * (top - last.height))
            if (ahead := _onwards(likelihood, last, side * level, max(slack, errors_down / 3))) is None:
                break
            has_levelled = level > REACH and max(abs(last.slope), abs(ahead.slope)) < LEVELLED
            stations.append(last := ahead)
            top = max(top, last.height)
            # Since it nears its limit as exp(-level) does, it has about its slope still to rise.
            hope = last.height + 2 * max(side * last.slope, 0)
            if has_levelled or (level >= REACH and hope < top - depth):
                break
    return sorted(stations, key=lambda station: station.level)


def walk_to(likelihood: Likelihood, independent: Array, goal: float, slack: float) -> Station | None:
    """The station at one level, or the nearest to it that can be reached from level 0."""
    if (last := _station(likelihood, independent, slack)) is None:
        return None
    for level in (*(level for level in LEVELS if level < abs(goal)), abs(goal)):
        if (ahead := _onwards(likelihood, last, np.copysign(level, goal), slack)) is None:
            break
        last = ahead
    return last


def peaks(stations: list[Station]) -> list[tuple[Station, Station]]:
    """The neighbours between which the profile turns down, other than by rounding."""
    return [(left, right) for left, right in pairwise(stations) if left.slope >= 0 > right.slope < left.slope - 1e-6]


def between(left: Station, right: Station) -> Array:
    """About where the peak between two stations is."""
    share = left.slope / (left.slope - right.slope)
    return left.theta + share * (right.theta - left.theta)


def rising_ends(stations: list[Station]) -> list[tuple[Station, Station]]:
    """The outermost stations, where they are no lower than the way to them, each with an earlier one."""
    ways = [way for way in (stations, stations[::-1]) if len(way) > 2 and abs(way[0].level) > REACH]
    return [(way[0], way[2]) for way in ways if way[0].height > way[2].reached - 1e-6]


def is_one_hill(stations: list[Station], depth: float) -> bool:
    """Whether the profile is concave wherever it is within `depth` of its top."""
    top = max((station.height for station in stations), default=0.0)
    high = [k for k, station in enumerate(stations) if station.height > top - depth]
    if not high or high[0] == 0 or high[-1] == len(stations) - 1:
        return False
    slopes = [station.slope for station in stations[high[0] - 1 : high[-1] + 2]]
    return slopes[0] > 0 > slopes[-1] and all(left > right for left, right in pairwise(slopes[1:-1]))


def is_flat(stations: list[Station], height: float) -> bool:
    """Whether the profile reaches an end at this height, down to rounding, and is nowhere above it."""
    is_level_with_an_end = any(abs(end.height - height) < 1e-6 for end, _ in rising_ends(stations))
    return is_level_with_an_end and max(station.reached for station in stations) < height + 1e-6
