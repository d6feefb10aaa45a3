"""What to solve for, in which coordinates, and from where."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from glmle.arrays import Array
from glmle.errors import NoEstimateError, NotFiniteError
from glmle.likelihood import Coordinates, Likelihood, Point, Problem
from glmle.optimize.firth import Firth
from glmle.optimize.pilot import from_pilot
from glmle.optimize.start import own_starts


@dataclass(frozen=True)
class Request:
    """What to solve for, and how hard to try."""

    # Parameters held at a value, by position.
    fixed: Mapping[int, float] = field(default_factory=dict)
    # The first start to try. If it fails, the fit's own follow.
    start: Array | None = None
    # Whether it came from so few rows that a pilot should improve it first.
    start_is_rough: bool = False
    maxiter: int | None = None
    tol: float | None = None
    firth: bool = False
    # Whether to look for a higher maximum, where the likelihood may have several.
    search: bool = True


def objective_of(problem: Problem, coordinates: Coordinates, request: Request) -> Likelihood:
    if not request.firth:
        return Likelihood(problem, coordinates)
    return Firth(problem, coordinates, Likelihood(problem, problem.coordinates({}) if request.fixed else coordinates))


def starts(likelihood: Likelihood, request: Request, pilot: Problem | None = None) -> Iterator[Point]:
    """The points from which to climb, each safer than the last. There is at least one."""

    def tried() -> Iterator[Point | None]:
        if request.start is not None:
            given = likelihood.coordinates.theta(request.start)
            yield from_pilot(likelihood, pilot, given) if pilot and request.start_is_rough else likelihood.point(given)
        if pilot is not None:
            yield from_pilot(likelihood, pilot)
        for theta in own_starts(likelihood):
            yield likelihood.point(theta)

    found = False
    try:
        for point in tried():
            if point is not None and point.is_finite:
                found = True
                yield point
    except (NotFiniteError, NoEstimateError):
        if not found:
            raise
    if not found:
        raise NoEstimateError("The log-likelihood or its derivatives are not finite at any starting value tried.")
