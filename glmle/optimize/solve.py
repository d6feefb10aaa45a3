"""From a problem to its estimate, or to the reason that it has none."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import REAL
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Point, Problem, row_derivatives
from glmle.optimize.assurance import needs_no_search
from glmle.optimize.boundary import NEAREST, follow_barrier, nearness
from glmle.optimize.correlation import along_correlation, must_follow_correlation
from glmle.optimize.degeneracy import looking_outwards, refuse_runaway
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.infinite import declared_limit, fading_limit, held_in, solve_limit
from glmle.optimize.newton import DRIFT, MOST_ITERATIONS, STEPS_BETWEEN_CHECKS, Newton
from glmle.optimize.pilot import pilot_of
from glmle.optimize.request import Request, objective_of, starts
from glmle.optimize.search import doubtful_limits, has_several_maxima, has_weak_mixture, highest, is_weak
from glmle.optimize.separation import Scope, candidates, escaping
from glmle.optimize.stages import in_stages
from glmle.optimize.start import initial_theta
from glmle.optimize.step_limit import step_limit
from glmle.optimize.steps import steps_for
from glmle.optimize.verdicts import (
    OutOfReachError,
    UnboundedError,
    confirm_curvature,
    confirm_descent,
    confirm_rank,
    confirm_reach,
    confirm_scale,
    failure,
    is_suspicious,
    is_unbounded,
    is_well_conditioned,
    refuse_level_approach,
)

# With this many rows times parameters, a pass only to refine the errors beyond this share is not worth its time.
# Nor are numerical derivatives much more accurate.
LARGE_SAMPLE, LOOSE_DRIFT = 5_000_000, 1e-7
FEWEST_ROWS_TO_BORROW = 20_000
# An ascent this near, in standard errors, to where it is heading has shown how high that is.
LEVELLED = 1e-3


def solve(problem: Problem, request: Request) -> Estimate:
    """The highest maximum, or its limit. Callers hold BLAS to one thread and silence floating-point warnings."""
    if problem.distribution.stages:
        return in_stages(problem, request, solve)
    if request.search and must_follow_correlation(problem, request):
        return along_correlation(problem, request, solve)
    several = has_several_maxima(problem)
    pilot = None if several else pilot_of(problem)
    found = pilot and _in_pilots_coordinates(problem, pilot, request)
    if found:
        (likelihood, estimate), failed = found, list[Array]()
    else:
        likelihood = objective_of(problem, problem.coordinates(request.fixed), request)
        confirm_scale(likelihood)
        estimate, failed = _first_maximum(likelihood, request, pilot, search=several and request.search)
    if request.search:
        estimate = _highest_anywhere(likelihood, estimate, request, several, failed)
    try:
        return _of_full_rank(likelihood, estimate, request)
    except NoEstimateError:
        if several and request.search and (lower := _beside_ridge(likelihood, estimate, request)):
            return lower
        raise


def _highest_anywhere(
    likelihood: Likelihood, estimate: Estimate, request: Request, several: bool, failed: list[Array]
) -> Estimate:
    """The estimate, or a higher one: from other starts, along a degenerating parameter, or at a limit."""
    problem, distribution = likelihood.problem, likelihood.problem.distribution
    is_mixed = has_weak_mixture(problem, estimate)
    if is_mixed or (several and not needs_no_search(likelihood, estimate)) or (request.firth and is_weak(estimate)):
        # A given start has taken the place of the fit's own, which may lead elsewhere.
        own = [] if request.start is None else [point.theta for point in islice(starts(likelihood, request), 1, 2)]
        conclude = partial(_conclude, likelihood, request=request)
        estimate = highest(likelihood, estimate, conclude, [*own, *failed]) or estimate
    if distribution.degeneracy and estimate.limit is None:
        estimate = looking_outwards(likelihood, estimate, request, partial(solve, problem))
    if distribution.limits and estimate.limit is None:
        limits = doubtful_limits(problem, estimate)
        estimate = declared_limit(likelihood, limits, estimate.theta, estimate.value, request, solve) or estimate
    return (is_mixed and step_limit(likelihood, estimate, request, solve)) or estimate


def _of_full_rank(likelihood: Likelihood, estimate: Estimate, request: Request) -> Estimate:
    """The estimate with accurate information, unless that shows it to be a point on a ridge."""
    if estimate.limit is None and estimate.edge is None and not is_well_conditioned(estimate):
        estimate = _reconditioned(likelihood, estimate, request)
        confirm_rank(likelihood, estimate)
    return estimate


def _beside_ridge(likelihood: Likelihood, ridge: Estimate, request: Request) -> Estimate | None:
    """The highest true maximum, with the ridge among its rivals."""

    def conclude(start: Point) -> Estimate:
        return _of_full_rank(likelihood, _conclude(likelihood, start, request), request)

    return highest(likelihood, None, conclude, [ridge.theta])


def _ascent(likelihood: Likelihood, start: Point, request: Request) -> Newton:
    size, distribution = likelihood.problem.sample.size, likelihood.problem.distribution
    # A row in a group costs as much as ten on their own.
    work = size * max(len(start.theta), 10) * (10 if distribution.is_grouped else 1)
    is_loose = work >= LARGE_SAMPLE or distribution.is_opaque
    drift, borrow = LOOSE_DRIFT if is_loose else DRIFT, size >= FEWEST_ROWS_TO_BORROW
    return Newton(likelihood, start, steps_for(likelihood), drift=drift, tol=request.tol, borrow=borrow)


def _in_pilots_coordinates(problem: Problem, pilot: Problem, request: Request) -> tuple[Likelihood, Estimate] | None:
    """An ordinary maximum, if the information of all the rows bears out the coordinates that a subsample suggests."""
    if request.maxiter is not None:
        return None
    coordinates = pilot.coordinates(request.fixed)
    if len(coordinates.dependent) or any(basis.derived.size for basis in coordinates.bases):
        return None
    likelihood = objective_of(problem, coordinates, request)
    try:
        start = next(starts(likelihood, request, pilot))
        ascent = _ascent(likelihood, start, request)
        if ascent.run(STEPS_BETWEEN_CHECKS) != "converged":
            return None
        estimate = estimate_at(coordinates, ascent.point, ascent.path)
        if is_suspicious(likelihood, estimate) or not is_well_conditioned(estimate):
            return None
        return likelihood, _confirmed(likelihood, ascent, estimate, request)
    except (NoEstimateError, ConvergenceError):
        return None


def _first_maximum(
    likelihood: Likelihood, request: Request, pilot: Problem | None, search: bool
) -> tuple[Estimate, list[Array]]:
    """The end of the first ascent that does not fail, and the starts that did fail, whose ascents may have gone higher.

    An error that no other start could change is final.
    """
    errors, failed = list[Exception](), list[Array]()
    for start in starts(likelihood, request, pilot):
        try:
            return _conclude(likelihood, start, request), failed
        except NoEstimateError as error:
            is_given = request.start is not None and not errors
            if error.separated or (isinstance(error, UnboundedError | OutOfReachError) and not is_given):
                raise
            errors.append(error)
        except ConvergenceError as error:
            if request.maxiter is not None:
                raise
            errors.append(error)
        failed.append(start.theta)
    if search and (estimate := highest(likelihood, None, partial(_conclude, likelihood, request=request), failed)):
        return estimate, []
    # The fit's own start says more about the likelihood than the user's.
    raise errors[request.start is not None and len(errors) > 1]


def _conclude(likelihood: Likelihood, start: Point, request: Request) -> Estimate:
    """Climb, asking now and then whether the way leads to infinity or to an edge."""
    distribution, coordinates = likelihood.problem.distribution, likelihood.coordinates
    ascent = _ascent(likelihood, start, request)
    maxiter = MOST_ITERATIONS if request.maxiter is None else request.maxiter
    confined = _is_confined(likelihood)

    has_maximum, has_reach = distribution.has_maximum_unless_separated, distribution.out_of_reach is not None
    for ended, arrived in ascent.pauses(maxiter, has_maximum=has_maximum, if_blocked=has_reach):
        status = ascent.status
        if has_reach:
            refuse_level_approach(likelihood, ascent)
        if arrived:
            estimate = estimate_at(coordinates, ascent.point, ascent.path)
            if request.firth or (status == "converged" and not is_suspicious(likelihood, estimate)):
                return _confirmed(likelihood, ascent, estimate, request)
        scope: Scope = "near" if arrived or not (ended or confined) else "all"
        if not request.firth and (limit := _limit_ahead(likelihood, ascent, scope, ended, request)):
            return limit
        confirm_reach(likelihood, ascent.point.theta)
        if not arrived and request.maxiter is None:
            refuse_runaway(likelihood, ascent.point.theta, ended)
        if confined and not arrived and (status != "running" or ascent.iterations < maxiter):
            return _solve_confined(likelihood, ascent)

    if not arrived:
        if is_unbounded(likelihood, start.theta, ascent.point.theta, arrived):
            raise UnboundedError
        raise failure(ascent, coordinates, cut_short=request.maxiter is not None and status == "running")
    estimate = _confirmed(likelihood, ascent, estimate, request)
    if estimate.edge is None and not distribution.has_maximum_unless_separated and is_suspicious(likelihood, estimate):
        return _unless_on_a_plain(likelihood, estimate, request)
    return estimate


def _unless_on_a_plain(likelihood: Likelihood, estimate: Estimate, request: Request) -> Estimate:
    """A suspicious maximum, if the likelihood does fall away from it."""
    try:
        confirm_descent(likelihood, estimate)
    except NoEstimateError:
        if request.search:
            # A plain that leads to a degenerate law can be named, and may have a maximum beyond it.
            outer = looking_outwards(likelihood, estimate, request, partial(solve, likelihood.problem))
            if outer.height > estimate.height:
                return outer
        raise
    return estimate


def _limit_ahead(
    likelihood: Likelihood, ascent: Newton, scope: Scope, ended: bool, request: Request
) -> Estimate | None:
    """The limit to which an ascent is heading, by separation or by levelling off; None if it is heading to none."""
    theta = ascent.point.theta
    likelihood = replace(likelihood, problem=likelihood.problem.arranged(likelihood.coordinates.params(theta)))
    if marked := escaping(likelihood, candidates(likelihood, theta, scope), held_in(likelihood, request)):
        return solve_limit(likelihood, marked, theta, replace(request, start=None), solve)
    if likelihood.problem.distribution.fading and (ended or ascent.distance < LEVELLED):
        return fading_limit(likelihood, theta, ascent.point.value, request, solve)
    return None


def _confirmed(likelihood: Likelihood, ascent: Newton, estimate: Estimate, request: Request) -> Estimate:
    """Where an ascent has arrived, once it is known not to be a spike, an edge or a trick of numerical derivatives."""
    distribution = likelihood.problem.distribution
    if request.firth:
        value = Likelihood(likelihood.problem, likelihood.coordinates).value(estimate.theta)
        return replace(estimate, value=value, penalty=estimate.value - value)
    if is_unbounded(likelihood, ascent.path[0][0], estimate.theta, arrived=True):
        raise UnboundedError
    if _is_confined(likelihood) and nearness(likelihood, estimate.theta) < 1e3 * NEAREST:
        return _solve_confined(likelihood, ascent)
    if distribution.is_opaque:
        confirm_curvature(likelihood, estimate)
    return estimate


def _is_confined(likelihood: Likelihood) -> bool:
    return likelihood.problem.distribution.domain != REAL and likelihood.coordinates.size > 0


def _solve_confined(likelihood: Likelihood, ascent: Newton) -> Estimate:
    """The maximum on or near the edge of a link's domain, which Newton's steps alone cannot reach."""
    coordinates, start = likelihood.coordinates, ascent.path[0][0]
    if nearness(likelihood, start) < 1e-6:
        start = initial_theta(likelihood)
    followed = follow_barrier(likelihood, start)
    if followed is None:
        raise failure(ascent, coordinates, cut_short=False)
    path, edge = followed
    estimate = replace(estimate_at(coordinates, likelihood.point(path[-1][0]), path), edge=edge)
    if edge is None and not np.isfinite(estimate.inverse_information).all():
        raise failure(ascent, coordinates, cut_short=False)
    return estimate


def _reconditioned(likelihood: Likelihood, estimate: Estimate, request: Request) -> Estimate:
    """The same maximum in coordinates that suit its information, for when a few rows hold nearly all of that."""
    problem, old = likelihood.problem, likelihood.coordinates
    distribution = problem.distribution

    def curvatures(rows: Rows, _: list[Block], etas: list[PerRow]) -> list[PerRow]:
        at = row_derivatives(distribution, rows, etas)
        return [np.abs(at.second(a, a)) for a in range(len(etas))]

    coordinates = problem.coordinates(request.fixed, likelihood.on_blocks(estimate.theta, curvatures))
    if request.firth or not np.array_equal(np.sort(coordinates.dependent), np.sort(old.dependent)):
        return estimate
    better = Likelihood(problem, coordinates)
    start = better.point(coordinates.theta(estimate.solution))
    if not start.is_finite or (ascent := _ascent(better, start, request)).run(STEPS_BETWEEN_CHECKS) != "converged":
        return estimate
    path = [(coordinates.theta(old.params(theta)), value) for theta, value in estimate.path] + ascent.path[1:]
    return replace(estimate_at(coordinates, ascent.point, path), rivals=estimate.rivals)
