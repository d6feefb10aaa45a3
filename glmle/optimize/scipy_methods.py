"""SciPy's optimisers under statsmodels' names, in coordinates where the curvature is one."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import optimize

from glmle.arrays import Array
from glmle.likelihood import Objective, Point
from glmle.optimize.newton import Path, newton_step, whitening

# statsmodels' name -> SciPy's, and the tolerances that bring it to about 1e-6 standard errors.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "bfgs": ("BFGS", {"gtol": 1e-7}),
    "lbfgs": ("L-BFGS-B", {"gtol": 1e-7, "ftol": 1e-15}),
    "cg": ("CG", {"gtol": 1e-7}),
    "ncg": ("Newton-CG", {"xtol": 1e-8}),
    "nm": ("Nelder-Mead", {"xatol": 1e-6, "fatol": 1e-11, "adaptive": True}),
    "powell": ("Powell", {"xtol": 1e-7, "ftol": 1e-14}),
    "minimize": ("BFGS", {"gtol": 1e-7}),
    "basinhopping": ("BFGS", {"gtol": 1e-7}),
}
MOST_RESTARTS = 8


def minimize(objective: Objective, start: Point, method: str, maxiter: int | None, tol: float | None) -> Path:
    """Without `maxiter`, a run that stops short starts again, rescaled at the point that it reached."""
    path: Path = [(start.theta, start.value)]
    point = start
    for restart in range(MOST_RESTARTS if maxiter is None else 1):
        _run(objective, point, "bfgs" if restart and method == "basinhopping" else method, maxiter, path)
        point = objective.point(path[-1][0])
        if not point.is_finite:
            break
        step, concave = newton_step(point)
        if concave and point.score @ step < (tol or 1e-5) ** 2 * objective.dispersion(point):
            break
    return path


def _run(objective: Objective, start: Point, method: str, maxiter: int | None, path: Path) -> None:
    dispersion = objective.dispersion(start)
    directions = whitening(start.information)[0] * dispersion**0.5
    name, options = METHODS[method]
    size, uses_gradient = len(start.theta), method not in ("nm", "powell")
    # A finite stand-in for an impossible point, from which line searches can retreat.
    wall = 1e3 + 10 * abs(start.value) / dispersion

    def loss(position: Array) -> Any:
        theta = start.theta + directions @ position
        if not uses_gradient:
            value = objective.value(theta)
            return (start.value - value) / dispersion if np.isfinite(value) else wall
        point = objective.point(theta)
        if not point.is_finite:
            return wall, position
        return (start.value - point.value) / dispersion, -(point.score @ directions) / dispersion

    def record(position: Array, *_: Any) -> None:
        theta = start.theta + directions @ position
        if not np.array_equal(theta, path[-1][0]):
            path.append((theta, objective.value(theta)))

    options = {**options, "maxiter": 1_000 * size if maxiter is None else maxiter}
    if method == "nm":
        options["initial_simplex"] = np.eye(size + 1, size, -1)
    settings = {"method": name, "jac": uses_gradient or None, "options": options}
    with warnings.catch_warnings():
        # Our own test judges the result.
        warnings.simplefilter("ignore")
        if method == "basinhopping":
            hops = {"niter": 20, "stepsize": 3.0, "seed": 0}
            answer = optimize.basinhopping(loss, np.zeros(size), minimizer_kwargs=settings, callback=record, **hops)
        else:
            answer = optimize.minimize(loss, np.zeros(size), callback=record, **settings)
    record(answer.x)
