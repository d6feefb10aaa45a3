"""The gamma law's tails, with derivatives in the shape, at a cost that does not grow with it.

Here u = log(y / mean), a is the shape, theta = log(a) and x = a * exp(u). The density of u is
g(u) = exp(log_peak(a) - a * (exp(u) - 1 - u)). A tail is found as g(u) times its Mills ratio. That ratio is a sum or
an integral of positive terms, so it cannot underflow, and its derivatives are moments of those terms.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.expansion import LOG_ONE, Expansion, log_difference
from glmle.distributions.continuous.rowwise import Columns, amend, branch, gauss_legendre, in_chunks

_STIRLING_FROM = 15.0
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)

# Below this x, the series reaches rounding within its terms for every shape that it is used with.
_SERIES_UP_TO = 6.0
_ORDERS = np.arange(1.0, 33.0)[:, None]

# The integral stops where the log density has fallen by this much.
_DROP = 38.0
_NODES, _WEIGHTS = gauss_legendre(28)


def log_peak(shape: PerRow) -> Columns:
    """a log(a) - a - log Gamma(a), with two derivatives in log(a)."""
    if np.ndim(shape):
        return branch(shape > _STIRLING_FROM, _stirling_peak, _direct_peak, shape)
    return _stirling_peak(shape) if shape > _STIRLING_FROM else _direct_peak(shape)


def _direct_peak(shape: PerRow) -> Columns:
    log_shape = np.log(shape)
    # Functions of a + 1 stay finite as a goes to 0.
    slope = shape * (log_shape - special.digamma(shape + 1)) + 1
    return (
        shape * (log_shape - 1) + log_shape - special.gammaln(shape + 1),
        slope,
        slope - 1 + shape - shape * shape * special.zeta(2, shape + 1),
    )


def _stirling_peak(shape: PerRow) -> Columns:
    value, slope, curvature = 0.5 * np.log(shape / (2 * np.pi)), 0.5, 0.0
    power = inverse = 1 / shape
    for index, coefficient in enumerate(_STIRLING):
        order, term = 2 * index + 1, coefficient * power
        value, slope, curvature = value - term, slope + order * term, curvature - order * order * term
        power = power * inverse * inverse
    return value, slope, curvature


def log_density(u: Array, shape: PerRow) -> Expansion:
    """log g(u)."""
    peak, peak_slope, peak_curvature = log_peak(shape)
    score = shape * np.expm1(u)
    fall = score - shape * u
    return Expansion(peak - fall, score, peak_slope - fall, -shape * np.exp(u), score.copy(), peak_curvature - fall)


def log_tail(u: Array, shape: PerRow, upper: bool) -> Expansion:
    """The log probability above u, or below it."""
    x = shape * np.exp(u)
    # Each row's tail is computed on the side away from the mode, except that small x always suits the series.
    above = (u > 0) & (x > 1)
    log_ratio, ratio_u, ratio_theta, ratio_theta_theta = branch(above, _upper_ratio, _lower_ratio, x, shape)
    density = log_density(u, shape)
    score = np.copysign(np.exp(-log_ratio), above - 0.5)
    tail = Expansion(
        density.value + log_ratio,
        score,
        density.theta + ratio_theta,
        score * ratio_u,
        -score * ratio_theta,
        density.theta_theta + ratio_theta_theta,
    )
    amend(tail[:2], x == np.inf, lambda: (-np.inf, np.inf))
    amend(tail, above != upper, lambda *other: log_difference(LOG_ONE, Expansion(*other)), *tail)
    return tail


def _upper_ratio(x: Array, shape: PerRow) -> Columns:
    """The log Mills ratio, then its derivatives in u, in theta, and twice in theta."""
    slope = x - shape
    # A parabola bounds the reach from above, and each pass tightens the bound.
    reach = 2 * _DROP / (slope + np.hypot(slope, np.sqrt(2 * _DROP * x)))
    for _ in range(2):
        reach = np.log1p((_DROP + shape * reach) / x)
    return in_chunks(_integral, x, shape, reach)


def _lower_ratio(x: Array, shape: PerRow) -> Columns:
    return branch(x < _SERIES_UP_TO, partial(in_chunks, _series), _lower_integral, x, shape)


def _lower_integral(x: Array, shape: PerRow) -> Columns:
    # The bound exp(-t) - 1 + t >= t^2 / (2 + t) makes the reach the root of a quadratic.
    slope = shape - x - _DROP / 2
    reach = 2 * _DROP / (slope + np.hypot(slope, np.sqrt(2 * _DROP * shape)))
    return in_chunks(_integral, x, shape, -reach)


def _integral(x: Array, shape: PerRow, reach: Array) -> Columns:
    """Integrate g(u + t) / g(u) from t = 0 to `reach`."""
    steps = _NODES * reach
    growth = np.expm1(steps)
    growth *= x
    steps *= shape
    log_terms = np.subtract(steps, growth, out=steps)
    terms = np.exp(log_terms)
    total = np.dot(_WEIGHTS, terms)
    growth *= terms
    terms *= log_terms
    mean = np.dot(_WEIGHTS, terms) / total
    terms *= log_terms
    variance = np.dot(_WEIGHTS, terms) / total - mean * mean
    return np.log(total * np.abs(reach)), -np.dot(_WEIGHTS, growth) / total, mean, mean + variance


def _series(x: Array, shape: PerRow) -> Columns:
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
    return np.log(total / shape), average(_ORDERS), slope - 1, average(curvatures) - slope * slope
