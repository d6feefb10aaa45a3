"""The gamma law's tails, with derivatives in the shape, at a cost that does not grow with it.

Here u = log(y / mean), a is the shape, theta = log(a) and x = a * exp(u). The density of u is
g(u) = exp(log_peak(a) - a * (exp(u) - 1 - u)). A tail is found as g(u) times its Mills ratio. That ratio is a sum or
an integral of positive terms, so it cannot underflow, and its derivatives are moments of those terms.
Densities and tails are differentiated in log(mean) and theta.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.derivatives import Derivatives, log_complement
from glmle.distributions.rowwise import amend, branch, gauss_legendre, in_chunks

STIRLING_FROM = 15.0
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)

# Below this x, the series reaches rounding within its terms for every shape that it is used with.
_SERIES_UP_TO = 6.0
_ORDERS = np.arange(1.0, 33.0)[:, None]

# The integral stops where the log density has fallen by this much.
_DROP = 38.0
NODES, WEIGHTS = gauss_legendre(28)


class _Mills(NamedTuple):
    """The logarithm of a Mills ratio, with the derivatives that a tail needs."""

    value: Array
    u: Array
    theta: Array
    theta_theta: Array


def log_gamma(x: Derivatives) -> Derivatives:
    at = x.value
    return Derivatives.univariate(special.gammaln(at), special.digamma(at), special.zeta(2, at)).chain(x)


def log_peak(shape: PerRow) -> Derivatives:
    """a log(a) - a - log Gamma(a), with its derivatives in log(a)."""
    if np.ndim(shape):
        return branch(shape > STIRLING_FROM, _stirling_peak, _direct_peak, shape)
    return _stirling_peak(shape) if shape > STIRLING_FROM else _direct_peak(shape)


def _direct_peak(shape: PerRow) -> Derivatives:
    log_shape = np.log(shape)
    # Functions of a + 1 stay finite as a goes to 0.
    slope = shape * (log_shape - special.digamma(shape + 1)) + 1
    return Derivatives.univariate(
        shape * (log_shape - 1) + log_shape - special.gammaln(shape + 1),
        slope,
        slope - 1 + shape - shape * shape * special.zeta(2, shape + 1),
    )


def _stirling_peak(shape: PerRow) -> Derivatives:
    value, slope, curvature = 0.5 * np.log(shape / (2 * np.pi)), 0.5, 0.0
    power = inverse = 1 / shape
    for index, coefficient in enumerate(STIRLING):
        order, term = 2 * index + 1, coefficient * power
        value, slope, curvature = value - term, slope + order * term, curvature - order * order * term
        power = power * inverse * inverse
    return Derivatives.univariate(value, slope, curvature)


def rough_median(inverse_shape: PerRow) -> PerRow:
    """The limit of the median of u at small shapes, which is within a fraction of the spread at every shape."""
    return np.log1p(np.exp(-np.euler_gamma) * inverse_shape) - np.log(2) * inverse_shape


def log_density(u: Array, shape: PerRow) -> Derivatives:
    """log g(u)."""
    peak = log_peak(shape)
    score = shape * np.expm1(u)
    fall = score - shape * u
    hessian = -shape * np.exp(u), score, peak.curvature - fall
    return Derivatives(peak.value - fall, (score, peak.slope - fall), hessian)


def log_tail(u: Array, shape: PerRow, upper: PerRow) -> Derivatives:
    """The log probability above u, or below it."""
    x = shape * np.exp(u)
    # Each row's tail is computed on the side away from the mode, except that small x always suits the series.
    above = (u > 0) & (x > 1)
    ratio = branch(above, _upper_ratio, _lower_ratio, x, shape)
    density = log_density(u, shape)
    overflows = x == np.inf
    score = amend(np.copysign(np.exp(-ratio.value), above - 0.5), overflows, lambda: np.inf)
    tail = Derivatives(
        amend(density.value + ratio.value, overflows, lambda: -np.inf),
        (score, density.score[1] + ratio.theta),
        (score * ratio.u, -score * ratio.theta, density.hessian[2] + ratio.theta_theta),
    )
    return amend(tail, above != upper, log_complement, tail)


def parabolic_reach(slope: Array, curvature: Array) -> Array:
    """How far a log density that falls as this parabola must be integrated."""
    return 2 * _DROP / (slope + np.hypot(slope, np.sqrt(2 * _DROP * curvature)))


def upper_reach(x: Array, shape: PerRow) -> Array:
    """How far in u the density must be integrated upwards from an x at or above the mode."""
    # A parabola bounds the reach from above, and each pass tightens the bound.
    reach = parabolic_reach(x - shape, x)
    for _ in range(2):
        reach = np.log1p((_DROP + shape * reach) / x)
    return reach


def _upper_ratio(x: Array, shape: PerRow) -> _Mills:
    return in_chunks(_integral, x, shape, upper_reach(x, shape))


def _lower_ratio(x: Array, shape: PerRow) -> _Mills:
    return branch(x < _SERIES_UP_TO, partial(in_chunks, _series), _lower_integral, x, shape)


def _lower_integral(x: Array, shape: PerRow) -> _Mills:
    # The bound exp(-t) - 1 + t >= t^2 / (2 + t) makes the reach the root of a quadratic.
    return in_chunks(_integral, x, shape, -parabolic_reach(shape - x - _DROP / 2, shape))


def _integral(x: Array, shape: PerRow, reach: Array) -> _Mills:
    """Integrate g(u + t) / g(u) from t = 0 to `reach`."""
    steps = NODES * reach
    growth = np.expm1(steps)
    growth *= x
    steps *= shape
    log_terms = np.subtract(steps, growth, out=steps)
    terms = np.exp(log_terms)
    total = np.dot(WEIGHTS, terms)
    growth *= terms
    terms *= log_terms
    mean = np.dot(WEIGHTS, terms) / total
    terms *= log_terms
    variance = np.dot(WEIGHTS, terms) / total - mean * mean
    return _Mills(np.log(total * np.abs(reach)), -np.dot(WEIGHTS, growth) / total, mean, mean + variance)


def _series(x: Array, shape: PerRow) -> _Mills:
    """Sum x^k / (a (a + 1) ... (a + k)) over k >= 0."""
    inverse = 1 / (shape + _ORDERS)
    # The derivatives in theta of each term's logarithm, apart from that of the common factor 1 / a.
    slopes = np.cumsum(_ORDERS * inverse, axis=0)
    curvatures = slopes * slopes - np.cumsum(_ORDERS * inverse * (shape * inverse), axis=0)
    terms = x * inverse
    for previous, term in pairwise(terms):
        term *= previous
    total = 1 + terms.sum(axis=0)

    def average(table: Array) -> Array:
        return (np.dot(table[:, 0], terms) if table.shape[1] == 1 else np.einsum("kn,kn->n", table, terms)) / total

    slope = average(slopes)
    return _Mills(np.log(total / shape), average(_ORDERS), slope - 1, average(curvatures) - slope * slope)
