"""Functions of exp(x) whose closed forms cancel near x = 0, with their derivatives."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.rowwise import entrywise

# Within this distance of 0 the series below reach rounding, and beyond it the closed forms keep twelve digits.
_NEAR = 0.25
_LOG_EXPREL = np.array([0, 1 / 2, 1 / 24, 0, -1 / 2880, 0, 1 / 181440, 0, -1 / 9676800, 0, 1 / 479001600])
_REMAINDER_CURVATURE = polynomial.polyder(1 / special.factorial(np.arange(2, 15)), 2)


def off_zero(x: PerRow) -> PerRow:
    """A stand-in for 0 with which ratios such as expm1(x t) / x take their limits."""
    return np.where(np.abs(x) < 1e-100, 1e-100, x)[()]


def _horner(coefficients: Array, x: PerRow) -> PerRow:
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        if coefficient:
            total += coefficient
        total *= x
    return total + coefficients[0]


def power_series(coefficients: Array, x: PerRow) -> Derivatives:
    """The polynomial with these coefficients, lowest order first."""
    slopes = coefficients[1:] * np.arange(1, len(coefficients))
    curvatures = slopes[1:] * np.arange(1, len(slopes))
    return Derivatives.univariate(*(_horner(each, x) for each in (coefficients, slopes, curvatures)))


def _spliced(x: Array, near: Derivatives, far: Derivatives) -> Derivatives:
    is_near = np.abs(x) < _NEAR
    return entrywise(lambda one, other: np.where(is_near, one, other), near, far)


def log_exprel(x: Array) -> Derivatives:
    """log((exp(x) - 1) / x)."""
    size = np.maximum(np.abs(x), _NEAR)
    rest = np.exp(-size)
    odds = rest / (1 - rest)
    slope_below = 1 / size - odds
    far = Derivatives.univariate(
        np.maximum(x, 0.0) + np.log((1 - rest) / size),
        np.where(x < 0, slope_below, 1 - slope_below),
        1 / (size * size) - odds * (1 + odds),
    )
    return _spliced(x, power_series(_LOG_EXPREL, x), far)


def exp_remainder(x: Array, growth: Array) -> Derivatives:
    """(exp(x) - 1 - x) / x^2, given growth = exp(x) - 1."""
    # Differentiating x^2 f = exp(x) - 1 - x ties the three together, so one series gives them all.
    curvature = _horner(_REMAINDER_CURVATURE, x)
    bend = x * curvature
    slope = (1 - (2 - x) * bend) / (6 + x * (x - 4))
    near = Derivatives.univariate((3 - x) * slope + bend, slope, curvature)

    inverse = 1 / x
    ratio = growth * inverse
    value = (ratio - 1) * inverse
    slope = (ratio - 2 * value) * inverse
    return _spliced(
        x, near, Derivatives.univariate(value, slope, ((growth + 1 - 2 * value) * inverse - 4 * slope) * inverse)
    )
