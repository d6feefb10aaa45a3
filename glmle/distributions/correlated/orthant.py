"""The logarithm of the bivariate normal distribution function, with its derivatives, accurate in every tail.

The correlation is tanh(t). Write X = alpha U + beta V and Y = alpha U - beta V, with U and V independent. Then the
event X < h and Y < k is a wedge with its corner at some (u, v), and the line V = v cuts it into two halves whose
integrals are smooth at any correlation.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.standard import Normal
from glmle.distributions.derivatives import Derivatives, log_difference, log_sum, log_weighted_sum
from glmle.distributions.rowwise import amend, branch, gauss_legendre, in_chunks

NORMAL = Normal()
# The rule that integrates over the correlation to within 1e-15, by the largest correlation that it serves.
RULES = {0.3: gauss_legendre(6), 0.75: gauss_legendre(12), 0.925: gauss_legendre(20)}
STRONG = np.arctanh(0.92)
# Below this probability, that absolute error is too large a share of it.
SMALL = 1e-5
# Below this log-probability, the closed forms of the second derivatives cancel under a negative correlation.
REMOTE = -300.0
# Half a wedge is integrated over the stretch in which its integrand is within exp(-DEPTH) of its peak.
DEPTH, HALF_RULE = 38.0, gauss_legendre(56)
# A wedge whose corner is this far past the mode is a strip, with a little more.
WIDE = 3.0


def log_orthant(h: Array, k: Array, t: PerRow) -> Derivatives:
    """log P(X < h, Y < k) for standard normal X and Y, with its derivatives in h, k and t."""
    value = log_orthant_value(h, k, t)
    has_cancelled = (value < REMOTE) & (t < 0) & (_corner(h, k, t)[0] < WIDE)
    return amend(_with_derivatives(value, h, k, t), has_cancelled, _under_the_integral, h, k, t)


def log_orthant_value(h: Array, k: Array, t: PerRow) -> Array:
    chance = _chance(h, k, t)
    value = amend(np.log(chance), chance > 1 - SMALL, _nearly_certain, h, k, t)
    return amend(value, chance < SMALL, lambda *rows: in_chunks(_small, *rows), h, k, t)


def _with_derivatives(value: Array, h: Array, k: Array, t: PerRow) -> Derivatives:
    # Each limit in standard deviations of its variable, given that the other variable is at its own limit.
    apart, together = (k - h) * (np.exp(t) / 2), (k + h) * (np.exp(-t) / 2)
    k_given, h_given = together + apart, together - apart
    at_h, at_k = NORMAL.log_density(h).value - value, NORMAL.log_density(k).value - value
    by_h, by_k = np.exp(at_h + special.log_ndtr(k_given)), np.exp(at_k + special.log_ndtr(h_given))
    corner = np.exp(at_h + NORMAL.log_density(k_given).value)
    by_t, lean = corner / np.cosh(t), corner * np.sinh(t)
    hessian = (
        -by_h * (h + by_h) - lean,
        corner * np.cosh(t) - by_h * by_k,
        -corner * h_given - by_h * by_t,
        -by_k * (k + by_k) - lean,
        -corner * k_given - by_k * by_t,
        by_t * (h_given * k_given - np.tanh(t) - by_t),
    )
    return Derivatives(value, (by_h, by_k, by_t), hessian)


def _corner(h: Array, k: Array, t: PerRow) -> tuple[Array, Array]:
    return (h + k) * (np.sqrt(1 + np.exp(-2 * t)) / 2), (h - k) * (np.sqrt(1 + np.exp(2 * t)) / 2)


def _chance(h: Array, k: Array, t: PerRow) -> Array:
    """The probability, to within a small absolute error."""

    def strongly_positive(h: Array, k: Array, t: PerRow) -> Array:
        v, beta = _corner(h, k, t)[1], 1 / np.sqrt(1 + np.exp(2 * t))
        return _by_plackett(-v, h, -beta) + _by_plackett(v, k, -beta)

    def strongly_negative(h: Array, k: Array, t: PerRow) -> Array:
        return special.ndtr(h) - strongly_positive(h, -k, -t)

    def strong(h: Array, k: Array, t: PerRow) -> Array:
        return branch(t > 0, strongly_positive, strongly_negative, h, k, t)

    return branch(np.abs(t) > STRONG, strong, lambda h, k, t: _by_plackett(h, k, np.tanh(t)), h, k, t)


def _by_plackett(h: Array, k: Array, rho: PerRow) -> Array:
    """The slope of the probability in the correlation is the density, which is integrated from independence."""
    largest = np.fmax.reduce(np.abs(rho), axis=None)
    nodes, weights = RULES[next((bound for bound in RULES if largest <= bound), max(RULES))]
    angle, product, squares = np.arcsin(rho), h * k, (h * h + k * k) / 2
    total = np.zeros(len(h))
    for (node,), weight in zip(nodes, weights):
        sine = np.sin(angle * node)
        total += weight * np.exp((sine * product - squares) / (1 - sine * sine))
    return special.ndtr(h) * special.ndtr(k) + total * (angle / (2 * np.pi))


def _nearly_certain(h: Array, k: Array, t: PerRow) -> Array:
    return np.log1p(np.exp(in_chunks(_small, -h, -k, t)) - special.ndtr(-h) - special.ndtr(-k))


def _small(h: Array, k: Array, t: PerRow) -> Array:
    """The log-probability as a sum of positive terms."""

    def wedge(h: Array, k: Array, t: PerRow) -> Array:
        return _wedge(*(Derivatives.constant(each, 0) for each in (h, k, t))).value

    def strip(h: Array, k: Array, t: PerRow) -> Array:
        ends = (Derivatives.constant(special.log_ndtr(end), 0) for end in (np.minimum(h, k), -np.maximum(h, k)))
        return np.logaddexp(log_difference(*ends).value, wedge(-h, -k, t))

    return branch((t < 0) & (_corner(h, k, t)[0] >= WIDE), strip, wedge, h, k, t)


def _under_the_integral(h: Array, k: Array, t: PerRow) -> Derivatives:
    return in_chunks(lambda *rows: _wedge(*Derivatives.variables(rows)), h, k, t)


def _wedge(h: Derivatives, k: Derivatives, t: Derivatives) -> Derivatives:
    u = (h + k) * (((t * -2.0).exp() + 1.0).log() * 0.5).exp() * 0.5
    v = (h - k) * (((t * 2.0).exp() + 1.0).log() * 0.5).exp() * 0.5
    # Whichever of the two moves faster along the wedge's side is given the pace 1.
    log_pace = t * (1.0 * (t.value < 0))
    paces = log_pace.exp(), (log_pace - t).exp()
    return log_sum(_half(v, u, *paces), _half(-v, u, *paces)) + log_pace


def _half(v: Derivatives, u: Derivatives, v_pace: Derivatives, u_pace: Derivatives) -> Derivatives:
    """The log of the integral over w > 0 of phi(v + v_pace w) Phi(u - u_pace w)."""
    start, length = _stretch(v.value, u.value, v_pace.value, u_pace.value)
    nodes, weights = HALF_RULE
    w = start + length * nodes
    across, along = v + v_pace * w, u - u_pace * w
    terms = NORMAL.log_density(across.value).chain(across) + _log_lower(along.value).chain(along)
    return log_weighted_sum(terms, weights) + np.log(length)


def _log_lower(table: Array) -> Derivatives:
    value, (slope,), (curvature,) = NORMAL.log_lower(table.ravel())
    return Derivatives.univariate(*(each.reshape(table.shape) for each in (value, slope, curvature)))


def _stretch(v: Array, u: Array, v_pace: PerRow, u_pace: PerRow) -> tuple[Array, Array]:
    """Where that integrand matters. Its logarithm is concave, so a tangent never falls short of either end."""

    def at(w: Array) -> tuple[Array, Array, Array]:
        across, tail = v + v_pace * w, NORMAL.log_lower(u - u_pace * w)
        slope = -v_pace * across - u_pace * tail.slope
        return tail.value - across * across / 2, slope, v_pace**2 - u_pace**2 * tail.curvature

    mode = np.zeros(len(v))
    for _ in range(5):
        _, slope, bend = at(mode)
        mode = np.maximum(mode + slope / bend, 0)
    peak, slope, bend = at(mode)
    reach = 2 * DEPTH / (np.sqrt(slope**2 + 2 * DEPTH * bend) + np.abs(slope))

    def end(w: Array) -> Array:
        for _ in range(3):
            value, slope, _ = at(w)
            w = w + (peak - DEPTH - value) / slope
        return w

    start = np.where(mode > reach, np.maximum(end(mode - reach), 0), 0.0)
    # So remote a tail that rounding hides its fall is exponential.
    return start, np.where(peak < -1e12, mode + reach, end(mode + reach)) - start
