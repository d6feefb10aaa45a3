"""Running any method, and holding its answer to the same test as Newton's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.errors import ConvergenceError, DataError
from glmle.likelihood import Likelihood, Objective, Point, Problem
from glmle.optimize import scipy_methods
from glmle.optimize.absorbed.solve import solve_absorbed
from glmle.optimize.closed_form import closed_form
from glmle.optimize.estimate import Estimate, estimate_at
from glmle.optimize.function import FunctionProblem, solve_function
from glmle.optimize.grid import search_grid
from glmle.optimize.irls import irls
from glmle.optimize.newton import FARTHEST, Path, newton_step
from glmle.optimize.refine import refine
from glmle.optimize.request import Request, objective_of, starts
from glmle.optimize.solve import solve
from glmle.optimize.verdicts import not_converged
from glmle.parallel import one_blas_thread, one_blas_thread_for

METHODS = ("newton", "irls", "closed_form", "grid", "refine", *scipy_methods.METHODS)


def maximum(
    problem: Problem | FunctionProblem, request: Request, method: str = "newton", grid: Sequence[Array] | None = None
) -> Estimate:
    """The estimate by one of `METHODS`."""
    if isinstance(problem, Problem) and problem.columns[0].levels:
        if method != "newton" or request.firth:
            raise DataError("Absorbed effects are fitted only by method='newton', and with no penalty.")
        with one_blas_thread, np.errstate(all="ignore"):
            return solve_absorbed(problem, request)
    with one_blas_thread_for(problem.cells if isinstance(problem, Problem) else np.inf), np.errstate(all="ignore"):
        if method == "newton":
            return _by_newton(problem, request)
        objective, start = _set_up(problem, request)
        coordinates = objective.coordinates
        if grid is not None:
            theta, surface = search_grid(objective, coordinates, grid)
            start = objective.point(theta)
            if method == "grid":
                step, concave = newton_step(start) if start.is_finite else (theta, False)
                near = concave and start.score @ step <= FARTHEST**2 * objective.dispersion(start)
                best = estimate_at(coordinates, start, [(theta, start.value)])
                return replace(best, method=method, converged=bool(near), surface=(list(grid), surface))
        if not start.is_finite:
            raise DataError("The log-likelihood or its derivatives are not finite at the start.")
        try:
            path = _path_of(method, objective, start, request) if len(start.theta) else [(start.theta, start.value)]
        except ConvergenceError:
            # An estimate that is infinite, on the edge or absent is the better explanation.
            verdict = _by_newton(problem, replace(request, start=None, maxiter=None, tol=None))
            if verdict.limit is None and verdict.edge is None:
                raise
            return verdict

        end = path[-1][0]
        check = replace(request, start=coordinates.params(end), maxiter=None, tol=None)
        verdict = _by_newton(problem, check)
        if verdict.limit is not None or verdict.edge is not None or _beats_a_maximum(verdict, path[-1][1], objective):
            return verdict
        point = objective.point(end)
        gap = coordinates.theta(verdict.solution) - end
        if not abs(gap @ point.information @ gap) <= FARTHEST**2 * objective.dispersion(point):
            raise not_converged(f"Method {method!r} stopped after {len(path) - 1} steps", coordinates, path)
        estimate = replace(estimate_at(coordinates, point, path), method=method, rivals=verdict.rivals)
        if verdict.penalty is not None:
            return replace(estimate, value=point.value - verdict.penalty, penalty=verdict.penalty)
        return replace(estimate, weights_at=path[-2][0]) if method == "irls" and len(path) > 2 else estimate


def _beats_a_maximum(verdict: Estimate, value: float, objective: Objective) -> bool:
    """Whether a method that ended at this value has found one of the lower maxima."""
    unit = objective.dispersion(Point(verdict.theta, verdict.height, verdict.theta, verdict.information))
    return any(abs(verdict.height - gap - value) < FARTHEST**2 * unit for gap in verdict.rivals)


def _by_newton(problem: Problem | FunctionProblem, request: Request) -> Estimate:
    return solve_function(problem, request) if isinstance(problem, FunctionProblem) else solve(problem, request)


def _set_up(problem: Problem | FunctionProblem, request: Request) -> tuple[Any, Point]:
    if isinstance(problem, FunctionProblem):
        objective = problem.objective({})
        return objective, objective.point(problem.start if request.start is None else request.start)
    likelihood = objective_of(problem, problem.coordinates(request.fixed), request)
    return likelihood, next(starts(likelihood, request))


def _path_of(method: str, objective: Any, start: Point, request: Request) -> Path:
    if method == "refine":
        return refine(objective, start, request.maxiter, request.tol)
    if method in scipy_methods.METHODS:
        return scipy_methods.minimize(objective, start, method, request.maxiter, request.tol)
    if type(objective) is not Likelihood:
        raise DataError(f"method={method!r} is not available for a penalised fit or a plain function.")
    if method == "closed_form":
        theta = closed_form(objective)
        return [(theta, objective.value(theta))]
    family = objective.problem.distribution.family
    assert family is not None
    return irls(objective, family, None if request.start is None else start.theta, request.maxiter, request.tol)
