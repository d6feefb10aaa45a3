"""A parameter at whose infinite ends the law degenerates, so that the likelihood may peak there with no estimate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from glmle.arrays import Array
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood
from glmle.optimize.estimate import Estimate
from glmle.optimize.request import Request

# The profile is followed outwards through these sizes. At the last, the law has all but reached its limit.
LEVELS = (2.0, 4.0, 8.0, 16.0, 40.0, 100.0)
# An ascent that passes the first size, or levels off beyond the second, is on its way to infinity.
GONE, FAR_OUT = 30.0, 5.0
# A profile that falls by this much, or whose standard error is this small, does not rise again to its maximum.
DEEPEST, WELL_DETERMINED = 10.0, 0.15


def _position(likelihood: Likelihood) -> int | None:
    """Where the parameter is, if there is one, and it is free and the same for all rows."""
    problem, coordinates = likelihood.problem, likelihood.coordinates
    if (degeneracy := problem.distribution.degeneracy) is None:
        return None
    a = degeneracy.predictor
    is_constant = problem.columns[a].intercept == 0 and len(coordinates.bases[a].origin) == 1
    return coordinates.param_slices[a].start if is_constant and len(coordinates.bases[a].free) else None


def _no_estimate(likelihood: Likelihood, position: int, value: float) -> NoEstimateError:
    degeneracy = likelihood.problem.distribution.degeneracy
    assert degeneracy is not None
    reason = f"The likelihood has no maximum: it keeps rising as {degeneracy.describe(value)}."
    return NoEstimateError(f"{reason} {degeneracy.advice}", [position])


def refuse_runaway(likelihood: Likelihood, theta: Array, ended: bool) -> None:
    """Stop an ascent that has not arrived, if it is heading for a degenerate end."""
    if (position := _position(likelihood)) is not None:
        value = likelihood.coordinates.params(theta)[position]
        if abs(value) > (FAR_OUT if ended else GONE):
            raise _no_estimate(likelihood, position, value)


def looking_outwards(
    likelihood: Likelihood, estimate: Estimate, request: Request, solve: Callable[[Request], Estimate]
) -> Estimate:
    """The highest maximum along the parameter's profile. An end that is higher still becomes its rival."""
    position = _position(likelihood)
    if position is None:
        return estimate
    weight, direction = likelihood.problem.sample.mean_weight, estimate.coordinates.transform[position]
    if direction @ estimate.inverse_information @ direction * weight < WELL_DETERMINED**2:
        return estimate
    request, noise = replace(request, search=False), 1e-6 * weight

    def profile(side: int) -> Iterator[Estimate]:
        last, origin = estimate, side * estimate.solution[position]
        for level in (0.0, *LEVELS) if origin < -LEVELS[0] else LEVELS:
            if level > 1.2 * origin and last.height > estimate.height - DEEPEST * weight:
                fixed = {**request.fixed, position: side * level}
                try:
                    last = solve(replace(request, fixed=fixed, start=last.solution, tol=1e-2))
                except (NoEstimateError, ConvergenceError):
                    return
                yield last

    best, ends, is_level = estimate, {}, False
    for side in (-1, 1):
        walk = list(profile(side))
        heights = [estimate.height, *(each.height for each in walk)]
        ends[side] = heights[-1] if walk else -np.inf
        if walk and min(heights) > estimate.height - noise:
            # With no valley beyond it, what looked like a maximum may be a point on the plain that leads to the end.
            is_level |= heights[1] < estimate.height + noise or side * estimate.solution[position] > FAR_OUT
        for each, before, after in zip(walk, heights, heights[2:]):
            if each.height > max(before, after + noise, best.height):
                best = _climbed(each, request, solve) or best
    if is_level and best is estimate:
        raise _no_estimate(likelihood, position, max(ends, key=ends.__getitem__))
    higher = [best.height - height for height in ends.values() if height > best.height + noise]
    return replace(best, rivals=sorted([*best.rivals, *higher]))


def _climbed(peak: Estimate, request: Request, solve: Callable[[Request], Estimate]) -> Estimate | None:
    try:
        found = solve(replace(request, start=peak.solution))
    except (NoEstimateError, ConvergenceError):
        return None
    return found if found.height >= peak.height else None
