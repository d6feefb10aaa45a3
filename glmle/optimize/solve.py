"""From a problem to its estimate, or to the reason that it has none."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from glmle.arrays import Array
from glmle.distributions.binomial import Binomial
from glmle.distributions.counts import NegativeBinomial, Poisson
from glmle.errors import ConvergenceError, NoEstimateError, NotFiniteError
from glmle.likelihood import Likelihood, Problem
from glmle.optimize.boundary import NEAREST, follow_barrier, nearness
from glmle.optimize.estimate import Estimate, Limit, estimate_at
from glmle.optimize.newton import DRIFT, MOST_ITERATIONS, Newton
from glmle.optimize.request import Request, set_up
from glmle.optimize.separation import cone_sides, separating_space
from glmle.optimize.start import initial_theta
from glmle.optimize.verdicts import confirm_curvature, failure, is_suspicious, is_unbounded

# A fit that has not converged after this many steps is tested for separation.
STEPS_BETWEEN_CHECKS = 12
# With this many rows times parameters, a pass only to refine the errors beyond this share is not worth its time.
# Nor are numerical derivatives much more accurate.
LARGE_SAMPLE, LOOSE_DRIFT = 5_000_000, 1e-7
FEWEST_ROWS_TO_BORROW = 20_000


def solve(problem: Problem, request: Request) -> Estimate:
    """The maximum, or its limit. Callers hold BLAS to one thread and silence floating-point warnings."""
    if request.start is not None and request.start_is_hint:
        try:
            return solve(problem, replace(request, start_is_hint=False))
        except (ConvergenceError, NotFiniteError, NoEstimateError):
            request = replace(request, start=None)
    if isinstance(problem.distribution, NegativeBinomial):
        return _solve_negative_binomial(problem, problem.distribution, request)
    return _solve(problem, request)


def _solve(problem: Problem, request: Request) -> Estimate:
    likelihood, start = set_up(problem, request)
    coordinates, sample = likelihood.coordinates, problem.sample
    is_large = sample.size * max(len(start.theta), 10) >= LARGE_SAMPLE
    drift = LOOSE_DRIFT if is_large or problem.distribution.is_opaque else DRIFT
    ascent = Newton(likelihood, start, drift=drift, tol=request.tol, borrow=sample.size >= FEWEST_ROWS_TO_BORROW)
    maxiter = MOST_ITERATIONS if request.maxiter is None else request.maxiter
    confined = problem.distribution.domain != (-np.inf, np.inf) and len(start.theta) > 0

    while True:
        status = ascent.run(min(ascent.iterations + STEPS_BETWEEN_CHECKS, maxiter))
        ended = status != "running" or ascent.iterations >= maxiter
        arrived = status == "converged" or (ended and ascent.is_near_maximum)
        if arrived:
            estimate = estimate_at(coordinates, ascent.point, ascent.path)
            if request.firth:
                return _without_penalty(likelihood, estimate)
            if status == "converged" and not is_suspicious(estimate):
                break
        if not request.firth:
            at = ascent.point.theta if arrived or not (ended or confined) else None
            if (space := separating_space(likelihood, at, request.fixed)) is not None:
                return _solve_limit(likelihood, space, request)
        if confined and not arrived and (status != "running" or ascent.iterations < maxiter):
            return _solve_confined(likelihood, ascent, start.theta)
        if status == "flat" and not arrived and isinstance(problem.distribution, Binomial | Poisson):
            # For these families, separation is the only way to have no maximum.
            ascent.resume()
        elif ended:
            break

    if len(coordinates.bases) > 1 and is_unbounded(likelihood, start.theta, ascent.point.theta, arrived):
        raise NoEstimateError(
            "The likelihood is unbounded: the model can fit some responses exactly, so the spread shrinks to zero."
        )
    if not arrived:
        raise failure(ascent, coordinates, cut_short=request.maxiter is not None and status == "running")
    if confined and nearness(likelihood, estimate.theta) < 1e3 * NEAREST:
        return _solve_confined(likelihood, ascent, start.theta)
    if problem.distribution.is_opaque:
        confirm_curvature(likelihood, estimate)
    return estimate


def _without_penalty(penalised: Likelihood, estimate: Estimate) -> Estimate:
    value = Likelihood(penalised.problem, penalised.coordinates).value(estimate.theta)
    return replace(estimate, value=value, penalty=estimate.value - value)


def _solve_confined(likelihood: Likelihood, ascent: Newton, start: Array) -> Estimate:
    coordinates = likelihood.coordinates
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


def _solve_limit(likelihood: Likelihood, space: Array, request: Request) -> Estimate:
    """Fit the rows that separation leaves, and describe the directions that carry the others away."""
    problem, outer = likelihood.problem, likelihood.coordinates
    leaving = Limit(space, np.zeros((0, space.shape[1])))
    remaining = problem.sample.where(lambda rows: ~leaving.escaped(rows))
    if not remaining.size:
        raise NoEstimateError("No estimate exists: the predictors separate the responses completely.", separated=True)
    undecided = NoEstimateError("The responses are separated, or so nearly that rounding cannot tell.", separated=True)
    if remaining.size == problem.sample.size:
        raise undecided
    fixed = {**dict.fromkeys(outer.dependent.tolist(), 0.0), **request.fixed}
    inner = _solve(problem.on(remaining), replace(request, fixed=fixed, start=None))
    null = inner.coordinates.null
    limit = Limit(null, cone_sides(problem, null[outer.param_slices[0]]))
    estimate = replace(inner, aliased=outer.dependent, alias_null=outer.null, limit=limit)
    if informative(problem, estimate).sample.size != informative(problem.on(remaining), inner).sample.size:
        raise undecided
    return estimate


def informative(problem: Problem, estimate: Estimate) -> Problem:
    """The problem without the rows that its limit predicts perfectly."""
    limit = estimate.limit
    return problem if limit is None else problem.on(problem.sample.where(lambda rows: ~limit.escaped(rows)))


def _solve_negative_binomial(problem: Problem, distribution: NegativeBinomial, request: Request) -> Estimate:
    """The Poisson fit starts theta, and is itself the maximum when the counts show no overdispersion."""
    last = len(problem.columns[0].order)
    if last in request.fixed:
        return _solve(problem, request)
    if request.start is not None:
        try:
            return _solve(problem, request)
        except NoEstimateError:
            request = replace(request, start=None)
    poisson = _solve(problem, replace(request, fixed={**request.fixed, last: np.inf}, maxiter=None))
    excess, squares = Likelihood(informative(problem, poisson), poisson.coordinates).sum(
        poisson.theta,
        lambda rows, _, etas: [rows.total(term) for term in distribution.overdispersion(rows.response, etas[0])],
    )
    overdispersed = excess > 1e-7 * squares / max(np.sqrt(squares / problem.sample.size), 1)
    start = np.append(poisson.solution[:last], np.log(squares / excess) if overdispersed else 0.0)
    try:
        # Even where the Poisson limit is a local maximum, a higher one may lie at a small theta.
        limited = replace(request, start=start, maxiter=request.maxiter if overdispersed else STEPS_BETWEEN_CHECKS)
        finite = _solve(problem, limited)
        if overdispersed or finite.value > poisson.value + 1e-9:
            return finite
    except ConvergenceError:
        if overdispersed:
            raise
    except NoEstimateError:
        pass
    limit = poisson.limit or Limit(np.zeros((last + 1, 0)), np.zeros((0, 0)))
    cone = np.pad(limit.cone, ((0, 1), (0, 1)))
    cone[-1, -1] = 1
    return replace(poisson, limit=Limit(np.column_stack([limit.null, np.eye(last + 1)[last]]), cone))
