"""Numerical derivatives of a row-wise function in its few arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas
from glmle.distributions.derivatives import Derivatives, pairs

STENCIL = np.array([-2.0, -1.0, 1.0, 2.0])

# Second differences at steps h and 2h that agree this well leave a fourth-order error near its square.
AGREEMENT = 1e-4


def _differences(middle: PerRow, around: Sequence[PerRow] | Array) -> tuple[PerRow, PerRow, PerRow]:
    """Fourth-order first and second differences, and how far two second-order ones disagree."""
    far_back, back, ahead, far_ahead = around
    near, far = (ahead - middle) + (back - middle), ((far_ahead - middle) + (far_back - middle)) / 4
    return (8 * (ahead - back) - (far_ahead - far_back)) / 12, near + (near - far) / 3, np.abs(near - far)


def differentiate(function: Callable[[Etas], PerRow], at: Etas, steps: Etas) -> tuple[Derivatives, PerRow]:
    """The function's derivatives, and a mask of the rows for which the steps were too long."""
    middle = function(at)
    # A power of two adds to the argument with the least rounding.
    steps = [np.exp2(np.round(np.log2(step))) for step in steps]

    def along(*moved: int) -> tuple[PerRow, PerRow, PerRow]:
        points = [[x + k * steps[a] if a in moved else x for a, x in enumerate(at)] for k in STENCIL]
        return _differences(middle, [function(point) for point in points])

    first, second, doubt = zip(*(along(a) for a in range(len(at))))
    hessian = tuple(
        (second[a] if a == b else (along(a, b)[1] - second[a] - second[b]) / 2) / (steps[a] * steps[b])
        for a, b in pairs(len(at))
    )
    rough = ~np.isfinite(sum(hessian))
    for curvature, error in zip(second, doubt):
        size = np.abs(curvature)
        typical = np.median(np.ravel(size)[:: np.size(size) // 500 + 1])
        rough = rough | (error > 30 * AGREEMENT * (size + typical) + 1e-10)
    score = tuple(change / step for change, step in zip(first, steps))
    return Derivatives(middle, score, hessian), rough & np.isfinite(middle)


def choose_step(shifted: Callable[[Array], Array], middle: Array, magnitude: float) -> float:
    """A step on the log-likelihood's own scale, whatever the units of the argument.

    `shifted` maps an array of shifts to one row of values for each; `middle` holds the values with no shift.
    """
    step = 1e-2 * (magnitude or 1.0)
    shortest = 16 * np.finfo(float).eps * magnitude
    target = 1e-2 + 1e-7 * float(np.mean(np.abs(middle)))

    def measure(step: float) -> tuple[float, float]:
        first, second, doubt = (np.mean(np.abs(x)) for x in _differences(middle, shifted(step * STENCIL)))
        return second + first * (first / (1 + first)), doubt / (second + 1e-6 * first + 1e-300)

    # First find a step that moves the log-likelihood clear of its rounding error.
    change, doubt = measure(step)
    too_long = np.inf
    for _ in range(40):
        if not change < 10 * target:
            too_long = step
            proposal = step * (max(np.sqrt(target / change), 1e-3) if np.isfinite(change) else 1 / 16)
        elif change < target / 100:
            proposal = step * min(np.sqrt(target / (change + 1e-300)), 1e3)
        else:
            break
        if not shortest < proposal < too_long:
            break
        step = proposal
        change, doubt = measure(step)

    # Then shorten it for as long as that brings the function closer to a parabola.
    for _ in range(12):
        if doubt < AGREEMENT or step < 4 * shortest:
            break
        _, shorter_doubt = measure(step / 4)
        if doubt < 1e-2 and not shorter_doubt < doubt:
            break
        step, doubt = step / 4, shorter_doubt
    return step
