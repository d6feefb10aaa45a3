"""Maximising a plain function of a parameter vector, within bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmle.arrays import Array
from glmle.distributions.derivatives import pairs
from glmle.distributions.numerical import choose_step, differentiate
from glmle.errors import NoEstimateError, NotFiniteError
from glmle.likelihood import Coordinates, Point
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.newton import MOST_ITERATIONS, Newton, Path, newton_step, whitening
from glmle.optimize.request import Request
from glmle.optimize.verdicts import confirm_curvature, failure


@dataclass
class FunctionProblem:
    loglike: Callable[[Array], float]
    score: Callable[[Array], Array] | None
    hessian: Callable[[Array], Array] | None
    lower: Array
    upper: Array
    start: Array

    def objective(self, fixed: dict[int, float]) -> FunctionObjective:
        (basis,) = Coordinates.plain([len(self.start)]).bases
        free = np.setdiff1d(basis.free, list(fixed))
        origin = np.zeros(len(self.start))
        origin[list(fixed)] = list(fixed.values())
        transform, gram = basis.transform[:, free], np.eye(len(free))
        held = replace(
            basis, free=free, kept=free, order=np.arange(len(free)), origin=origin, transform=transform, gram=gram
        )
        return FunctionObjective(self, Coordinates([held]))

    def value(self, params: Array) -> float:
        return -np.inf if (params < self.lower).any() or (params > self.upper).any() else self.loglike(params)


@dataclass
class FunctionObjective:
    problem: FunctionProblem
    coordinates: Coordinates

    def value(self, theta: Array) -> float:
        return self.problem.value(self.coordinates.params(theta))

    def point(self, theta: Array, information: Array | None = None) -> Point:
        problem, free, size = self.problem, self.coordinates.bases[0].free, len(theta)
        value, params = self.value(theta), self.coordinates.params(theta)
        if not np.isfinite(value) or not size:
            return Point(theta, value, theta, np.eye(size))
        score = None if problem.score is None else problem.score(params)[free]
        if score is not None and problem.hessian is not None:
            return Point(theta, value, score, -problem.hessian(params)[np.ix_(free, free)])
        numerical = self._numerical(theta, value, np.eye(size))
        if numerical.is_finite and np.abs((axes := whitening(numerical.information))[1]).min() < 1e-3:
            # Along strongly correlated parameters the differences cancel, so they are taken again where they do not.
            again = self._numerical(theta, value, axes[0])
            numerical = again if again.is_finite else numerical
        information = numerical.information if problem.hessian is None else -problem.hessian(params)[np.ix_(free, free)]
        return Point(theta, value, numerical.score if score is None else score, information)

    def _numerical(self, theta: Array, value: float, axes: Array) -> Point:
        """Derivatives by differences along the columns of `axes`."""
        size, back = len(theta), np.linalg.inv(axes)
        steps = [self._step(theta, value, axis, abs(float(along @ theta))) for axis, along in zip(axes.T, back)]
        found, _ = differentiate(lambda at: self.value(theta + axes @ np.array(at)), [0.0] * size, steps)
        hessian = np.empty((size, size))
        for (a, b), entry in zip(pairs(size), found.hessian):
            hessian[a, b] = hessian[b, a] = entry
        return Point(theta, value, np.array(found.score) @ back, -back.T @ hessian @ back)

    def _step(self, theta: Array, value: float, axis: Array, magnitude: float) -> float:
        def shifted(shifts: Array) -> Array:
            return np.array([self.value(theta + shift * axis) for shift in shifts])

        return choose_step(shifted, np.array(value), magnitude) / 2

    def dispersion(self, point: Point) -> float:
        return 1.0


def solve_function(problem: FunctionProblem, request: Request) -> Estimate:
    """Newton's method, holding each parameter at a bound for as long as the function rises towards that bound."""
    params = (problem.start if request.start is None else request.start).copy()
    params = np.clip(params, problem.lower, problem.upper)
    params[list(request.fixed)] = list(request.fixed.values())
    if not np.isfinite(problem.value(params)):
        raise NotFiniteError("The log-likelihood is not finite at the start.")
    maxiter = MOST_ITERATIONS if request.maxiter is None else request.maxiter
    trace = [(params, problem.value(params))]
    for _ in range(10 * len(params) + 10):
        at_bound = np.flatnonzero((params == problem.lower) | (params == problem.upper)).tolist()
        bound = {j: params[j] for j in at_bound if j not in request.fixed}
        objective = problem.objective({**bound, **request.fixed})
        coordinates = objective.coordinates
        start = objective.point(coordinates.theta(params))
        if not start.is_finite:
            raise NotFiniteError("The log-likelihood has no finite derivatives at the start.")
        ascent, landing = Newton(objective, start, tol=request.tol), None
        while ascent.status == "running" and ascent.iterations + len(trace) <= maxiter:
            if (landing := _landing(problem, coordinates, ascent)) is not None:
                break
            ascent.run(ascent.iterations + 1)
        trace += [(coordinates.params(theta), value) for theta, value in ascent.path[1:]]
        if landing is None:
            if ascent.status != "converged" and not ascent.is_near_maximum:
                raise failure(ascent, coordinates, cut_short=request.maxiter is not None and ascent.status == "running")
            landing = _release(problem, trace[-1][0], list(bound))
        if landing is None:
            path: Path = [(coordinates.theta(params), value) for params, value in trace]
            edge = np.eye(len(params))[list(bound)] if bound else None
            if bound and not request.fixed and _has_an_inner_minimum(problem):
                raise NoEstimateError("The function has a minimum inside its bounds, and rises to one of them.")
            estimate = replace(estimate_at(coordinates, ascent.point, path), edge=edge)
            confirm_curvature(objective, estimate, supplied=bool(problem.score or problem.hessian))
            return estimate
        params = landing
        trace.append((params, problem.value(params)))
    raise failure(ascent, coordinates, cut_short=True)


def _has_an_inner_minimum(problem: FunctionProblem) -> bool:
    """As a negative log-likelihood has. A true one may also curve upwards, but then it keeps falling."""
    negated = replace(problem, loglike=lambda params: -problem.loglike(params), score=None, hessian=None).objective({})
    start = negated.point(problem.start)
    return start.is_finite and newton_step(start)[1] and Newton(negated, start).run(50) == "converged"


def _landing(problem: FunctionProblem, coordinates: Coordinates, ascent: Newton) -> Array | None:
    """Where the coming step would first meet a bound, if it would and the function is no lower there."""
    params, step = coordinates.params(ascent.point.theta), coordinates.transform @ ascent.step
    ahead = np.where(step > 0, problem.upper, problem.lower)
    fractions = np.where(step != 0, (ahead - params) / step, np.inf)
    first = int(np.argmin(fractions))
    if fractions[first] > 1:
        return None
    landing = np.clip(params + fractions[first] * step, problem.lower, problem.upper)
    landing[first] = ahead[first]
    value = problem.value(landing)
    if value == np.inf:
        raise NoEstimateError("The function is infinite at a bound.")
    return landing if value >= ascent.point.value else None


def _release(problem: FunctionProblem, params: Array, bound: Sequence[int]) -> Array | None:
    """The best point found by moving one parameter off its bound, if any is higher."""
    best, highest = None, problem.value(params)
    highest += 1e-13 * (1 + abs(highest))
    for j in bound:
        inward = 1 if params[j] == problem.lower[j] else -1
        reach = min(problem.upper[j] - problem.lower[j], 1e6 * max(abs(params[j]), 1)) / 2
        for distance in reach * np.logspace(0, -18, 37):
            trial = params.copy()
            trial[j] += inward * distance
            if highest < (value := problem.value(trial)) < np.inf:
                best, highest = trial, value
    return best
