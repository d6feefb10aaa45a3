"""From a problem to its estimate, or to the reason that it has none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.counts import NegativeBinomial
from glmle.errors import ConvergenceError, NoEstimateError, NotFiniteError
from glmle.likelihood import Coordinates, Likelihood, Objective, Point, Problem
from glmle.optimize.boundary import NEAREST, follow_barrier, nearness
from glmle.optimize.estimate import Estimate, Limit
from glmle.optimize.firth import Firth
from glmle.optimize.newton import DRIFT, FARTHEST, MOST_ITERATIONS, Newton, Path, newton_step, whitening
from glmle.optimize.separation import cone_sides, separating_space
from glmle.optimize.start import cautious_theta, initial_theta

# A fit that has not converged after this many steps is tested for separation.
STEPS_BETWEEN_CHECKS = 12
# So is one that leaves some direction this much less determined than the design alone would.
SUSPICIOUS_VARIANCE = 1e6
# With this many rows times parameters, a pass only to refine the errors beyond this share is not worth its time.
LARGE_SAMPLE, LARGE_SAMPLE_DRIFT = 5_000_000, 1e-7
FEWEST_ROWS_TO_BORROW = 20_000


@dataclass(frozen=True)
class Request:
    """What to solve for, and how hard to try."""

    # Parameters held at a value, by position.
    fixed: Mapping[int, float] = field(default_factory=dict)
    start: Array | None = None
    # Whether the start is only a hint, to be dropped if it does not work.
    start_is_hint: bool = False
    maxiter: int | None = None
    tol: float | None = None
    firth: bool = False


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


def set_up(problem: Problem, request: Request) -> tuple[Likelihood, Point]:
    """Working coordinates, and the point from which to climb."""
    width = sum(len(columns.order) for columns in problem.columns)
    pilot_size = max(3_000, 60 * width, min(problem.sample.size // 32, 100_000))
    pilot = None
    if problem.sample.size >= 5 * pilot_size:
        pilot = problem.on(problem.sample.thin(pilot_size))
    coordinates = (pilot or problem).coordinates(request.fixed)
    # Columns that a subsample tells apart, all the rows do too; for anything else, all the rows must decide.
    if pilot and any(len(basis.dependent) or basis.derived.size for basis in coordinates.bases):
        coordinates = problem.coordinates(request.fixed)
    likelihood = Likelihood(problem, coordinates)
    if request.firth:
        whole = problem.coordinates({}) if request.fixed else coordinates
        likelihood = Firth(problem, coordinates, Likelihood(problem, whole))

    if request.start is not None:
        start = likelihood.point(coordinates.theta(request.start))
        if not start.is_finite:
            raise NotFiniteError("The log-likelihood is not finite at start_params.")
        return likelihood, start
    warm = pilot and not problem.distribution.multimodal and _from_pilot(likelihood, Likelihood(pilot, coordinates))
    if warm:
        return likelihood, warm
    start = likelihood.point(initial_theta(likelihood))
    if not start.is_finite and not problem.distribution.searches_for_start:
        start = likelihood.point(cautious_theta(likelihood))
    if not start.is_finite:
        raise NoEstimateError("The log-likelihood or its derivatives are not finite at any starting value tried.")
    return likelihood, start


def _from_pilot(likelihood: Likelihood, pilot: Likelihood) -> Point | None:
    try:
        first = pilot.point(initial_theta(pilot))
    except (NotFiniteError, NoEstimateError):
        return None
    if not first.is_finite:
        return None
    ascent = Newton(pilot, first)
    # Stopping early leaves moderate values where the subsample happens to be separated.
    ascent.run(10, within=1.5)
    theta = ascent.point.theta + (ascent.step if ascent.concave and ascent.distance < 1.5 else 0)
    ratio = likelihood.problem.sample.size / pilot.problem.sample.size
    start = likelihood.point(theta, ratio * ascent.point.information if ascent.distance < 1.5 else None)
    if start.borrowed and start.is_finite:
        # The subsample's information will do for one step, unless the score shows that it is unlike the whole.
        step, concave = newton_step(start)
        if not concave or start.score @ step > 3 * (len(theta) + 3) * ratio * likelihood.dispersion(start):
            start = likelihood.point(theta)
    # A subsample that misses some rare rows can predict them absurdly, so it must do about as well on all of them.
    each, pilot_each = start.value / likelihood.problem.sample.size, first.value / pilot.problem.sample.size
    return start if start.is_finite and each > pilot_each - 10 * (1 + abs(pilot_each)) else None


def _solve(problem: Problem, request: Request) -> Estimate:
    likelihood, start = set_up(problem, request)
    coordinates, sample = likelihood.coordinates, problem.sample
    drift = LARGE_SAMPLE_DRIFT if sample.size * max(len(start.theta), 10) >= LARGE_SAMPLE else DRIFT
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
            if status == "converged" and not _is_suspicious(estimate):
                break
        if not request.firth:
            at = ascent.point.theta if arrived or not (ended or confined) else None
            if (space := separating_space(likelihood, at, request.fixed)) is not None:
                return _solve_limit(likelihood, space, request)
        if confined and not arrived and (status != "running" or ascent.iterations < maxiter):
            return _solve_confined(likelihood, ascent, start.theta)
        if ended:
            break

    if len(coordinates.bases) > 1 and _is_unbounded(likelihood, start.theta, ascent.point.theta, arrived):
        raise NoEstimateError(
            "The likelihood is unbounded: the model can fit some responses exactly, so the spread shrinks to zero."
        )
    if not arrived:
        raise failure(ascent, coordinates, cut_short=request.maxiter is not None and status == "running")
    if confined and nearness(likelihood, estimate.theta) < 1e3 * NEAREST:
        return _solve_confined(likelihood, ascent, start.theta)
    if problem.distribution.searches_for_start:
        confirm_curvature(likelihood, estimate)
    return estimate


def confirm_curvature(objective: Objective, estimate: Estimate) -> None:
    """At a kink, numerical derivatives find a steep curvature that the function lacks a short way off."""
    point = Point(estimate.theta, estimate.value, estimate.theta, estimate.information)
    for part in estimate.coordinates.slices:
        if part.stop > part.start:
            move = np.zeros(len(estimate.theta))
            move[part] = whitening(estimate.information[part, part])[0].sum(axis=1)
            move *= 0.1 * np.sqrt(objective.dispersion(point) / (part.stop - part.start))
            fall = 2 * estimate.value - objective.value(estimate.theta + move) - objective.value(estimate.theta - move)
            if fall < 0.5 * move @ estimate.information @ move - 1e-12 * abs(estimate.value):
                raise NoEstimateError("The likelihood has a kink at its maximum, so it gives no standard errors.")


def estimate_at(coordinates: Coordinates, point: Point, path: Path) -> Estimate:
    return Estimate(
        coordinates, point.theta, point.value, point.information, path, coordinates.dependent, coordinates.null
    )


def failure(ascent: Newton, coordinates: Coordinates, *, cut_short: bool) -> Exception:
    """Why an ascent did not arrive."""
    curves_up = ascent.iterations > 5 and whitening(ascent.point.information)[1][-1] < -1e-6
    if not cut_short and (curves_up or ascent.point.value > 1e6 * (1 + abs(ascent.path[0][1]))):
        return NoEstimateError("The likelihood has no maximum: it curves upwards, or rises without end.")
    if cut_short or (ascent.distance > FARTHEST and not _is_levelling_off(ascent.path)):
        return not_converged(f"Newton's method stopped after {ascent.iterations} steps", coordinates, ascent.path)
    directions, curvatures = whitening(ascent.point.information)
    latest = ascent.path[-1][0] - ascent.path[max(ascent.iterations - 5, 0)][0]
    adrift = directions[:, 0] if curvatures[0] < 1e-9 or not latest.any() else latest
    sizes = np.concatenate([basis.sizes for basis in coordinates.bases])
    movement = np.abs(coordinates.transform @ adrift) * sizes
    return NoEstimateError(
        "The likelihood has no maximum: it is flat, or keeps rising ever more slowly as parameters run to infinity.",
        np.flatnonzero(movement > 0.01 * movement.max()),
    )


def _is_levelling_off(path: Path) -> bool:
    """Whether the parameters keep moving while the log-likelihood hardly does."""
    if len(path) < 50:
        return False
    (earlier, lower), (latest, higher) = path[-25], path[-1]
    return higher - lower < 1e-2 and np.abs(latest - earlier).max() > 1e-3 * np.abs(latest).max()


def not_converged(what: str, coordinates: Coordinates, path: Path) -> ConvergenceError:
    trace = [(coordinates.params(theta), value) for theta, value in path]
    return ConvergenceError(f"{what}, short of a maximum. The error's .trace has the path.", trace)


def _is_suspicious(estimate: Estimate) -> bool:
    """Under separation the information vanishes along some direction, while the design's cross-products do not."""
    part, gram = estimate.coordinates.slices[0], estimate.coordinates.bases[0].gram
    if not len(gram):
        return False
    typical_weight = (estimate.information.diagonal()[part] / gram.diagonal()).max()
    variance = np.einsum("ij,ij", estimate.inverse_information[part, part], gram) * typical_weight
    return not variance < SUSPICIOUS_VARIANCE


def _is_unbounded(likelihood: Likelihood, start: Array, end: Array, arrived: bool) -> bool:
    distribution, coordinates = likelihood.problem.distribution, likelihood.coordinates
    (first, later, *_), (basis, second, *_) = coordinates.slices, coordinates.bases
    # The rounding error of the predictor, which the spread can shrink to but not past.
    rounding = 1e-14 * basis.sizes @ np.abs(basis.origin + basis.transform @ end[first])
    if arrived and np.abs(end[later]) @ np.sqrt(second.gram.diagonal()) < 3 and rounding < 1e-5:
        return False

    def shrunk(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[bool]:
        least = rounding + (0 if rows.offset is None else 1e-14 * np.abs(rows.offset))
        if not arrived:
            least = least + 1e-6 * distribution.units(coordinates.etas(rows, blocks, start))[0]
        too_small = not distribution.searches_for_start and np.any(distribution.units(etas)[0] < least)
        return [bool(too_small or distribution.collapsed(rows.response, etas))]

    return bool(likelihood.sum(end, shrunk)[0])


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
