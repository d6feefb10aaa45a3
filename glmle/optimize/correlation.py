"""The highest maximum along a correlation, which may be at -1 or 1.

At any one correlation the other parameters have a single maximum, so the search walks along its profile. Many rows
are walked on a subsample. Fewer are climbed first, and walked from that maximum only if it leaves any doubt.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from glmle.arrays import Array
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.assurance import needs_no_walk
from glmle.optimize.correlation_ends import at_perfect_correlation, at_strong_correlation, undetermined_correlation
from glmle.optimize.correlation_profile import (
    Station,
    between,
    is_flat,
    is_one_hill,
    peaks,
    rising_ends,
    walk,
)
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import Solver, held_in, solve_limit
from glmle.optimize.newton import Newton
from glmle.optimize.request import Request, starts
from glmle.optimize.search import SCOUT_ROWS
from glmle.optimize.separation import candidates, escaping
from glmle.optimize.steps import steps_for
from glmle.optimize.verdicts import is_suspicious, is_unbounded, is_well_conditioned

# What lies this far below the top of a subsample's profile is lower on all the rows too.
DEPTH = 8.0
# A subsample that leaves any doubt gives way to one this many times as large.
GROWTH = 8
# How many standard errors from the maximum at each correlation a walk may stop.
SLACK, SCOUTS_SLACK = 0.7, 3.5
# A plain ascent is given up after this many steps, or at this atanh_rho.
QUICK_STEPS, STRONGEST = 16, 3.0


def must_follow_correlation(problem: Problem, request: Request) -> bool:
    """Whether there is one that is free, or held so near an end that no start would do."""
    if problem.distribution.perfect_correlation is None:
        return False
    own = problem.equations[-1][1]
    return own.stop > own.start and abs(request.fixed.get(own.start, np.inf)) > STRONGEST


def along_correlation(problem: Problem, request: Request, solve: Solver) -> Estimate:
    """The highest maximum, on the cheapest evidence that settles which it is."""
    request, count = replace(request, search=False), problem.equations[-1][1].stop
    if count - 1 in request.fixed:
        return at_strong_correlation(problem, request, solve)
    size = max(SCOUT_ROWS, 30 * count)
    while 4 * size < problem.sample.size:
        scout = problem.on(problem.sample.thin(size))
        if estimate := _from_subsample(problem, Likelihood(scout, scout.coordinates(request.fixed)), request, solve):
            return estimate
        size *= GROWTH

    likelihood = Likelihood(problem, problem.coordinates(request.fixed))
    if (nearest := _ordinary_maximum(likelihood, request)) is None:
        return _from_independence(likelihood, request, solve)
    if needs_no_walk(likelihood, nearest):
        return nearest
    return _highest(likelihood, _walk_all_rows(likelihood, nearest.theta), [nearest], request, solve)


def _margin(problem: Problem) -> float:
    """How far below its top a profile must lie not to count.

    With instruments, it only levels off towards either end, at the fit in which they have no effect.
    """
    return DEPTH if problem.distribution.first_stage is None else 0.0


def _walk_all_rows(likelihood: Likelihood, start: Array) -> list[Station]:
    sample, depth = likelihood.problem.sample, _margin(likelihood.problem)
    if depth:
        # Near an end the profile can rise again, as each parameter comes to fit one more row exactly.
        depth = (depth + len(likelihood.coordinates.origin)) * sample.count / sample.size
    return walk(likelihood, start, depth, SLACK)


def _ordinary_maximum(likelihood: Likelihood, request: Request) -> Estimate | None:
    """Where a plain ascent ends, if it soon comes to a maximum that raises no suspicion."""
    if not _needs_correlation(likelihood):
        return None
    start = next(starts(likelihood, request))
    ascent = Newton(likelihood, start, steps_for(likelihood), tol=request.tol)
    most_steps = QUICK_STEPS if request.maxiter is None else min(request.maxiter, QUICK_STEPS)
    while ascent.status == "running" and ascent.iterations < most_steps and abs(ascent.point.theta[-1]) < STRONGEST:
        ascent.run(ascent.iterations + 1)
    if ascent.status != "converged":
        return None
    estimate = estimate_at(likelihood.coordinates, ascent.point, ascent.path)
    if is_suspicious(likelihood, estimate) or is_unbounded(likelihood, start.theta, estimate.theta, arrived=True):
        return None
    return estimate if is_well_conditioned(estimate) else None


def _needs_correlation(likelihood: Likelihood) -> bool:
    """Whether any row does. None may, in a subsample or among those that separation leaves."""
    return likelihood.coordinates.slices[-1].start < likelihood.coordinates.size


def _from_independence(likelihood: Likelihood, request: Request, solve: Solver) -> Estimate:
    """The search from rho = 0, where the equations come apart and show whether either is separated."""
    problem, last = likelihood.problem, len(likelihood.coordinates.origin) - 1
    independent = solve(problem, Request({**request.fixed, last: 0.0}, search=False))
    theta = likelihood.coordinates.theta(independent.solution)
    if independent.limit is not None:
        # Rows that are separated at one correlation are so at any, and the search is on what they leave.
        marked = escaping(likelihood, candidates(likelihood, theta, "all"), held_in(likelihood, request))
        if marked is not None:
            return solve_limit(likelihood, marked, theta, replace(request, start=None, search=True), solve)
    if not _needs_correlation(likelihood):
        return solve(problem, request)
    stations = _walk_all_rows(likelihood, theta)
    if is_flat(stations, independent.height / problem.sample.mean_weight):
        return undetermined_correlation(likelihood, request, solve)
    return _highest(likelihood, stations, [], request, solve)


def _from_subsample(problem: Problem, scout: Likelihood, request: Request, solve: Solver) -> Estimate | None:
    """The maximum on the one hill that a subsample shows."""
    if not _needs_correlation(scout):
        return None
    try:
        stations = walk(scout, next(starts(scout, Request())).theta, _margin(problem), SCOUTS_SLACK)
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


def _maxima_between(
    likelihood: Likelihood, stations: list[Station], known: list[Estimate], request: Request, solve: Solver
) -> list[Estimate]:
    """The maxima already known, and those on the profile's other peaks. It is empty only if an end rises."""
    found, errors = list(known), list[Exception]()

    def climb(start: Array | None) -> None:
        try:
            found.append(solve(likelihood.problem, replace(request, start=start)))
        except (NoEstimateError, ConvergenceError) as error:
            if request.maxiter is not None:
                raise
            errors.append(error)

    ends, hills = rising_ends(stations), peaks(stations)
    # A given start comes first. Where the walk has shown nothing, the fit's own start will say why.
    if not found and (request.start is not None if hills else not ends):
        climb(request.start)
    for left, right in hills:
        if not any(left.level <= each.solution[-1] <= right.level for each in found):
            climb(likelihood.coordinates.params(between(left, right)))
    if not (found or ends):
        raise errors[0]
    return found


def _highest(
    likelihood: Likelihood, stations: list[Station], known: list[Estimate], request: Request, solve: Solver
) -> Estimate:
    """The highest of the profile's peaks and ends, with the gaps down to the rest as its rivals."""
    found, ends = _maxima_between(likelihood, stations, known, request, solve), rising_ends(stations)
    weight = likelihood.problem.sample.mean_weight
    heights, end_heights = [each.height for each in found], [end.height * weight for end, _ in ends]
    noise = 1e-6 * weight + 1e-12 * abs(max(heights + end_heights))
    if max(end_heights, default=-np.inf) > max(heights, default=-np.inf) - noise:
        best = at_perfect_correlation(likelihood, *ends[np.argmax(end_heights)], request, solve)
        if inner := [each for each in found if each.height < best.height - 100 * noise]:
            best = replace(best, inner_maximum=max(inner, key=lambda each: each.height).params)
    else:
        best = found[np.argmax(heights)]

    top = max(stations, key=lambda each: each.reached, default=None)
    if top and top.reached * weight > best.height + 100 * noise:
        reason = f"The likelihood is highest near rho = {np.tanh(top.level):.4f}, where it has no single maximum."
        raise NoEstimateError(reason, [len(best.solution) - 1])
    # An end far below is no rival, and the walk may not have reached it.
    heights += [height for height in end_heights if height > best.height - _margin(likelihood.problem) * weight]
    gaps = sorted(max(best.height - height, 0.0) for height in heights)
    return replace(best, rivals=[gap for nearer, gap in pairwise([0.0, *gaps]) if gap - nearer > 100 * noise])
