"""What to solve for, in which coordinates, and from where."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from glmle.arrays import Array
from glmle.errors import NoEstimateError, NotFiniteError
from glmle.likelihood import Likelihood, Point, Problem
from glmle.optimize.firth import Firth
from glmle.optimize.newton import Newton, newton_step
from glmle.optimize.start import cautious_theta, initial_theta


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
    if not start.is_finite and not problem.distribution.is_opaque:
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
