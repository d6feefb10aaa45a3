"""The generalised gamma law in Prentice's form: log y = eta + scale * w, where the law of w has a shape q.

With k = 1 / q^2, exp(q w) is gamma with shape k and mean 1. At q = 0, w is normal. Its log density is
log_peak(q) - (exp(q w) - 1 - q w) / q^2, and both terms are smooth through q = 0.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, REAL, Etas, NaturalParameters
from glmle.distributions.continuous import incomplete_gamma
from glmle.distributions.continuous.location import LocationLaw
from glmle.distributions.continuous.series import exp_remainder, log_exprel, off_zero, power_series
from glmle.distributions.continuous.standard import GumbelMin, Normal
from glmle.distributions.derivatives import Derivatives, log_complement, log_weighted_sum
from glmle.distributions.records import Degeneracy
from glmle.distributions.rowwise import amend, branch, in_chunks

# Below this size of q, derivatives taken through the gamma law's shape would cancel.
_NEARLY_NORMAL = 0.05

# Stirling's series for `_log_peak`, which runs in q^2, q^6, q^10 and so on.
_PEAK_SERIES = np.zeros(4 * len(incomplete_gamma.STIRLING) - 1)
_PEAK_SERIES[0] = -0.5 * np.log(2 * np.pi)
_PEAK_SERIES[2::4] = np.negative(incomplete_gamma.STIRLING)


def _log_shape(q: PerRow) -> Derivatives:
    return Derivatives.univariate(-np.log(q * q), -2 / q, 2 / (q * q))


def _log_peak(q: PerRow) -> Derivatives:
    """The log density of w at its mode, 0."""

    def through_gamma(q: PerRow) -> Derivatives:
        log_shape = _log_shape(q)
        return incomplete_gamma.log_peak(1 / (q * q)).chain(log_shape) - 0.5 * log_shape

    return branch(q * q * incomplete_gamma.STIRLING_FROM < 1, partial(power_series, _PEAK_SERIES), through_gamma, q)


def _log_density(w: Array, q: PerRow) -> Derivatives:
    """The log density of w, with derivatives in w and q."""
    x, square = q * w, w * w
    growth = np.expm1(x)
    peak, fall = _log_peak(q), exp_remainder(x, growth) * square
    return Derivatives(
        peak.value - fall.value,
        (growth / -q, peak.slope - w * fall.slope),
        (-np.exp(x), -fall.value - x * fall.slope, peak.curvature - square * fall.curvature),
    )


def _log_tail(w: Array, q: PerRow, upper: PerRow) -> Derivatives:
    """The log probability above w, or below it, with derivatives in w and q."""
    return branch(np.abs(q) < _NEARLY_NORMAL, _nearly_normal_tail, _gamma_tail, w, q, upper)


def _gamma_tail(w: Array, q: PerRow, upper: PerRow) -> Derivatives:
    x = q * w
    log_mean = Derivatives(-x, (-q, -w), (0.0, -1.0, 0.0))
    return incomplete_gamma.log_tail(x, 1 / (q * q), (q > 0) == upper).chain(log_mean, _log_shape(q).placed([1], 2))


def _nearly_normal_tail(w: Array, q: PerRow, upper: PerRow) -> Derivatives:
    def outward(w: Array, q: PerRow) -> Derivatives:
        # The log density is close to a parabola for as far as the integral reaches.
        reach = incomplete_gamma.parabolic_reach(np.abs(np.expm1(q * w) / q), np.exp(q * w))
        table = _log_density(w + incomplete_gamma.NODES * np.where(w > 0, reach, -reach), q)
        return log_weighted_sum(table, incomplete_gamma.WEIGHTS) + np.log(reach)

    tail = in_chunks(outward, w, q)
    tail = amend(tail, q * w > 700, lambda w, q: Derivatives(-np.inf, (-np.inf / q, 0.0), (0.0,) * 3), w, q)
    return amend(tail, (w > 0) != upper, log_complement, tail)


def _gamma_quantile(p: Array, q: Array) -> Array:
    shape = 1 / (q * q)
    x = np.where(q > 0, special.gammaincinv(shape, p), special.gammainccinv(shape, p))
    # Where x would underflow, the gamma law's distribution function is a power of it.
    log_tiny = (np.where(q > 0, np.log(p), np.log1p(-p)) + special.gammaln(shape + 1)) / shape
    return np.where(x > 1e-30, np.log(x / shape), log_tiny - np.log(shape)) / q


def _nearly_normal_quantile(p: Array, q: Array) -> Array:
    """Cornish and Fisher's correction to the normal quantile, then Newton's method on the smaller tail."""
    z, target = special.ndtri(p), np.log(np.minimum(p, 1 - p))
    w = z - q * (z * z + 2) / 6
    for _ in range(6):
        tail = _nearly_normal_tail(w, q, p > 0.5)
        w = w - (tail.value - target) / tail.slope
    return w


class _Tilted(NamedTuple):
    """Weighted by exp(power * w), the variable (w - mode) * sharpness has the law of w at another q."""

    mode: Derivatives
    sharpness: Derivatives
    q: Derivatives
    # log E[exp(power * w)].
    log_mean: Derivatives


def _tilted(etas: Etas, order: float = 1.0) -> _Tilted:
    """The law weighted by y^order, as a function of the predictors. It is NaN if that moment is infinite."""
    _, log_scale, q = Derivatives.variables((0.0, etas[1], off_zero(etas[2])))
    power = order * log_scale.exp()
    log_growth = (1 + power * q).log()
    mode = power * (-log_exprel(log_growth.value).chain(log_growth)).exp()
    sharpness = (0.5 * log_growth).exp()
    tilted_q = q / sharpness
    # The mean is the ratio of the weighted density to that of the tilted law, here taken at its mode.
    weighted = power * mode + _log_density(mode.value, q.value).chain(mode, q)
    return _Tilted(mode, sharpness, tilted_q, weighted - _log_peak(tilted_q.value).chain(tilted_q) - 0.5 * log_growth)


def _scale_and_q(etas: Etas) -> tuple[PerRow, PerRow]:
    return np.exp(etas[1]), off_zero(etas[2])


def _arguments(position: Array, etas: Etas) -> tuple[Derivatives, Derivatives]:
    """w and q, as functions of the three predictors."""
    inverse_scale = np.exp(-etas[1])
    w = (position - etas[0]) * inverse_scale
    return (
        Derivatives(w, (-inverse_scale, -w, 0.0), (0.0, inverse_scale, 0.0, w, 0.0, 0.0)),
        Derivatives(off_zero(etas[2]), (0.0, 0.0, 1.0), (0.0,) * 6),
    )


class GeneralisedGamma(LocationLaw):
    name = "gengamma"
    positive = True
    predictors = ("mean", "log_scale", "q")
    light_tails = (False, False)
    special_cases = ("weibull", "lognormal", "gamma", "exponential")
    without_mean = "q * scale of -1 or less"
    degeneracy = Degeneracy(
        2,
        "q",
        ("responses start abruptly at a threshold", "responses end abruptly at a threshold"),
        "These data cannot support a third parameter; compare dist='weibull', 'lognormal' and 'gamma'.",
    )

    def embed(self, name: str, etas: Etas) -> Etas:
        if name == "gamma":
            return etas[0], -etas[1] / 2, np.exp(-etas[1] / 2)
        if name == "exponential":
            return etas[0], 0.0, 1.0
        return (*etas, 1.0) if name == "weibull" else etas

    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        w, q = _arguments(position, etas)
        log_scale = Derivatives(etas[1], (0.0, 1.0, 0.0), (0.0,) * 6)
        return _log_density(w.value, q.value).chain(w, q) - log_scale

    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        w, q = _arguments(position, etas)
        return _log_tail(w.value, q.value, upper).chain(w, q)

    def start(self, spread: float) -> tuple[float, ...]:
        return np.log(spread), 0.1

    def axis_variance(self, etas: Etas) -> PerRow:
        shape = 1 / np.maximum(etas[2] ** 2, 1e-20)
        return np.exp(2 * etas[1]) * shape * special.polygamma(1, shape)

    def spread(self, etas: Etas) -> PerRow:
        return np.exp(etas[1]) * np.hypot(1.0, etas[2])

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        return super().information((0.0, *etas[1:]))

    def natural(self, etas: Etas) -> NaturalParameters:
        return {"mu": (etas[0], (0,), REAL), "scale": (np.exp(etas[1]), (1,), POSITIVE), "q": (etas[2], (2,), REAL)}

    def unit_quantile(self, p: PerRow, etas: Etas) -> PerRow:
        scale, q = _scale_and_q(etas)
        shape = np.broadcast_shapes(np.shape(p), np.shape(q))
        p, q = (np.broadcast_to(each, shape).ravel() for each in (p, q))
        return scale * branch(np.abs(q) < _NEARLY_NORMAL, _nearly_normal_quantile, _gamma_quantile, p, q).reshape(shape)

    def moment_limit(self, etas: Etas) -> PerRow:
        scale, q = _scale_and_q(etas)
        return np.where(q < 0, -1 / (scale * q), np.inf)

    def unit_mean(self, etas: Etas) -> PerRow:
        return np.where(self.moment_limit(etas) > 1, np.exp(_tilted(etas).log_mean.value), np.inf)[()]

    def unit_variance(self, etas: Etas) -> PerRow:
        log_square = 2 * _tilted(etas).log_mean.value
        return np.exp(log_square) * np.expm1(_tilted(etas, 2.0).log_mean.value - log_square)

    def centre(self, etas: Etas) -> PerRow:
        scale, q = _scale_and_q(etas)
        return scale * incomplete_gamma.rough_median(q * q) / q

    def remote(self, etas: Etas) -> PerRow:
        scale, q = _scale_and_q(etas)
        return scale * np.minimum((GumbelMin.remote + np.abs(np.log(q * q))) / np.abs(q), Normal.remote)

    def tails_are_light(self, etas: Etas) -> tuple[PerRow, PerRow]:
        return etas[2] <= 0, etas[2] >= 0

    def negligible_below(self, end: Array, etas: Etas) -> Array:
        # Under a negative q, the lower tail is a gamma law's upper one, which falls far more steeply.
        scale, q = _scale_and_q(etas)
        shape, top = 1 / (q * q), np.minimum(end, 0.0)
        steep = top + scale * incomplete_gamma.upper_reach(shape * np.exp(q * top / scale), shape) / q
        return np.where(q < -_NEARLY_NORMAL, steep, super().negligible_below(end, etas))

    def tail_mean(self, position: Array, etas: Etas, upper: bool) -> Array:
        scale, q = _scale_and_q(etas)
        mode, sharpness, tilted_q, _ = (each.value for each in _tilted(etas))
        w = (position - etas[0]) / scale
        tilted_slope = sharpness * _log_tail((w - mode) * sharpness, tilted_q, upper).slope
        return np.exp(position) * _log_tail(w, q, upper).slope / tilted_slope

    def log_tail_moment(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        mode, sharpness, q, log_mean = _tilted(etas)
        w = (_arguments(position, etas)[0] - mode) * sharpness
        return Derivatives.variables(etas)[0] + log_mean + _log_tail(w.value, q.value, upper).chain(w, q)

    def likeliest_eta(self, start: Array, width: PerRow, etas: Etas) -> Array:
        # The density is the same at both ends.
        scale, q = _scale_and_q(etas)
        return start + scale * log_exprel(q * width / scale).value / q
