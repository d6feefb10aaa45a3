"""Refinement: narrow a three-point bracket along each direction in turn, until the estimate is stable."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from glmle.arrays import Array
from glmle.likelihood import Objective, Point
from glmle.optimize.newton import Path, whitening

# In standard errors. Values alone cannot place a maximum much more finely.
NARROWEST = 1e-6
MOST_SWEEPS = 100


def refine(objective: Objective, start: Point, maxiter: int | None, tol: float | None) -> Path:
    """With one parameter the path has every narrowing; with several, every sweep."""
    path: Path = [(start.theta, start.value)]
    narrowest, point = tol or NARROWEST, start
    for _ in range(MOST_SWEEPS if maxiter is None else maxiter):
        # Along these directions the parameters are uncorrelated, so one sweep does not undo the last.
        directions = whitening(point.information)[0] * objective.dispersion(point) ** 0.5
        theta, value, moved = point.theta, point.value, 0.0
        for direction in directions.T:
            steps = list(_narrow(_along(objective, theta, direction), value, narrowest))
            if len(theta) == 1:
                path += [(theta + position * direction, height) for position, height in steps[:-1]]
            position, value = steps[-1]
            theta, moved = theta + position * direction, max(moved, abs(position))
        path.append((theta, value))
        point = objective.point(theta)
        if moved < 10 * narrowest or not point.is_finite:
            break
    return path


def _along(objective: Objective, theta: Array, direction: Array) -> Callable[[float], float]:
    def height(position: float) -> float:
        value = objective.value(theta + position * direction)
        return value if np.isfinite(value) else -np.inf

    return height


def _narrow(height: Callable[[float], float], best: float, narrowest: float) -> Iterator[tuple[float, float]]:
    """The middle of a bracket that first widens until its ends are lower, then is halved again and again."""
    middle, spacing, bracketed = 0.0, 1.0, False
    for _ in range(200):
        top, position = max((height(x), x) for x in (middle - spacing, middle + spacing))
        if top > best:
            best, middle = top, position
        else:
            bracketed = True
        spacing *= 0.5 if bracketed else 2.0
        yield middle, best
        if spacing < narrowest:
            return
