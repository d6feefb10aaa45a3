"""The Gompertz law, whose hazard at time t is exp(eta + shape * t).

The cumulative hazard is exp(eta) times an "exposure", (exp(shape * t) - 1) / shape. Under a negative shape that is
bounded, so a share of the rows never has the event. The upper tail always includes that share.
"""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, REAL, Etas, NaturalParameters
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.series import log_exprel, off_zero
from glmle.distributions.continuous.standard import GumbelMin
from glmle.distributions.derivatives import Derivatives, log_weighted_sum
from glmle.distributions.rowwise import gauss_legendre, in_chunks
from glmle.errors import DataError

_NODES, _WEIGHTS = gauss_legendre(64)

# exp(-40) is below rounding.
_NEGLIGIBLE = 40.0


def _log_cumulative_hazard(time: Array, etas: Etas) -> Derivatives:
    eta, shape = etas
    ratio = log_exprel(shape * time)
    value = eta + np.log(time) + ratio.value
    return Derivatives(value, (1.0, time * ratio.slope), (0.0, 0.0, time * (time * ratio.curvature)))


def _log_hazard(time: Array, etas: Etas) -> Derivatives:
    return Derivatives(etas[0] + etas[1] * time, (1.0, time), (0.0, 0.0, 0.0))


def _log_hazard_between(start: Array, width: PerRow, etas: Etas) -> Derivatives:
    """The logarithm of the hazard that accumulates over an interval of log times."""
    time = np.exp(start)
    at_start = _log_hazard(time, etas)
    later = _log_cumulative_hazard(time * np.expm1(width), (at_start.value, etas[1]))
    return later.chain(at_start, Derivatives(etas[1], (0.0, 1.0), (0.0, 0.0, 0.0)))


def _log_event(log_cumulative_hazard: Derivatives) -> Derivatives:
    return GumbelMin().log_lower(log_cumulative_hazard.value).chain(log_cumulative_hazard)


def _time_to(cumulative_hazard: PerRow, etas: Etas) -> PerRow:
    """When the cumulative hazard reaches this level; infinite if it never does."""
    shape = off_zero(etas[1])
    log_ratio = np.log(cumulative_hazard * np.abs(shape)) - etas[0]
    return np.where(shape > 0, np.logaddexp(0.0, log_ratio), np.log1p(-np.exp(np.minimum(log_ratio, 0.0)))) / shape


def _coverage(lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array]:
    """Nodes that cover an interval's probability, as times since its start, and the length that they span."""
    shape = etas[1]
    # Over this time the hazard changes by more than rounding can see.
    span = _NEGLIGIBLE / np.abs(off_zero(shape))
    last = np.minimum(upper - lower, _time_to(_NEGLIGIBLE, (etas[0] + shape * lower, shape)))
    last = np.where(shape < 0, np.minimum(last, span), last)
    length = np.minimum(last, span)
    return last - length + _NODES * length, length


def _quadrature(lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array]:
    """Those nodes, and each one's share of the probability."""
    times, _ = _coverage(lower, upper, etas)
    eta, shape = etas[0] + etas[1] * lower, off_zero(etas[1])
    growth = shape * times
    log_exposure = np.maximum(growth, 0.0) + np.log(-np.expm1(-np.abs(growth)) / np.abs(shape))
    log_density = growth - np.exp(eta + log_exposure)
    shares = _WEIGHTS[:, None] * np.exp(log_density - log_density.max(axis=0))
    return times, shares / shares.sum(axis=0)


class Gompertz(Law):
    name = "gompertz"
    positive = True
    predictors = ("mean", "shape")
    light_tails = (False, True)
    direction = -1
    special_cases = ("exponential",)
    without_mean = "a negative shape, under which some rows never have the event"
    horizon = 1e150
    dimensional = (1,)

    def embed(self, name: str, etas: Etas) -> Etas:
        return [-etas[0]] if name == "exponential" else etas

    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        time = np.exp(position)
        return _log_hazard(time, etas) + position - _log_cumulative_hazard(time, etas).exp()

    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        accumulated = _log_cumulative_hazard(np.exp(position), etas)
        return -accumulated.exp() if upper else _log_event(accumulated)

    def log_interval(self, start: Array, end: Array, width: Array, etas: Etas) -> Derivatives:
        return self.log_tail(start, etas, upper=True) + _log_event(_log_hazard_between(start, width, etas))

    def start(self, spread: float) -> tuple[float, ...]:
        return (0.0,)

    def axis_variance(self, etas: Etas) -> PerRow:
        # That of the log cumulative hazard.
        return np.pi**2 / 6

    def spread(self, etas: Etas) -> PerRow:
        return 1.0

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        # The shape is a rate, on the scale of the time by which most of the events have happened.
        eta, shape = np.clip(etas[0], -300.0, 300.0), etas[1]
        rate = np.where(shape < 0, np.maximum(-shape, np.exp(eta)), 1 / _time_to(1.0, (eta, shape)))
        # Numerical steps must not carry a positive shape below 0, where the mean is gone.
        return 1.0, np.where(shape > 0, np.minimum(rate, 100 * shape), rate)

    def collapsed(self, positions: Array, etas: Etas) -> bool:
        # The log hazard is then a difference of terms so large that half its digits are lost.
        return bool(np.any(etas[1] * np.exp(positions) > 1e8))

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        if np.any(etas[1] < 0):
            raise DataError(f"cov_type='expected' is not defined with {self.without_mean}; use cov_type='observed'.")
        return super().information(etas)

    def natural(self, etas: Etas) -> NaturalParameters:
        return {"shape": (etas[1], (1,), REAL), "rate": (np.exp(etas[0]), (0,), POSITIVE)}

    def quantile(self, p: PerRow, etas: Etas) -> PerRow:
        return _time_to(-np.log1p(-p), etas)

    def hazard(self, time: Array, etas: Etas) -> Array:
        return np.exp(np.where(time < 0, -np.inf, etas[1] * np.minimum(time, self.horizon)) + etas[0])

    def moment_limit(self, etas: Etas) -> PerRow:
        return np.where(etas[1] < 0, 0.0, np.inf)

    def mean(self, etas: Etas) -> PerRow:
        return self._moments(etas)[0]

    def standardise(self, y: Array, etas: Etas) -> Array:
        mean, variance = self._moments(etas)
        return (y - mean) / np.sqrt(variance)

    def _moments(self, etas: Etas) -> tuple[PerRow, PerRow]:
        def of_rows(eta: Array, shape: Array) -> tuple[Array, Array]:
            times, shares = _quadrature(np.zeros(eta.size), np.full(eta.size, np.inf), (eta, shape))
            mean = np.where(np.isinf(eta), np.exp(-eta), (shares * times).sum(axis=0))
            return mean, (shares * (times - mean) ** 2).sum(axis=0)

        eta, shape = np.broadcast_arrays(*etas)
        mean, variance = in_chunks(of_rows, eta.ravel(), shape.ravel())
        return mean.reshape(eta.shape)[()], variance.reshape(eta.shape)[()]

    def interval_mean(self, lower: Array, upper: Array, etas: Etas) -> Array:
        def of_rows(lower: Array, upper: Array, etas: Etas) -> Array:
            times, shares = _quadrature(lower, upper, etas)
            return lower + (shares * times).sum(axis=0)

        return in_chunks(of_rows, lower, upper, etas)

    def log_moment(self, lower: Array, upper: Array, etas: Etas) -> Derivatives:
        def of_rows(lower: Array, upper: Array, etas: Etas) -> Derivatives:
            # The density of log y is y times that of y.
            times, length = _coverage(lower, upper, etas)
            return log_weighted_sum(self.log_density(np.log(lower + times), etas), _WEIGHTS) + np.log(length)

        return in_chunks(of_rows, lower, upper, etas)

    def approach(self, lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array, Array]:
        eta, shape = etas
        at_lower = (eta == np.inf) | (eta + shape * lower + np.log(lower) > _NEGLIGIBLE)
        at_upper = (eta == -np.inf) & (upper == np.inf)
        # As events become rare, their density within a bounded interval settles to the shape of the hazard.
        rare = np.where(upper < np.inf, -_NEGLIGIBLE - _log_cumulative_hazard(upper, (0.0, shape)).value, -np.inf)
        return np.where(at_lower | at_upper, 0.0, np.maximum(eta, rare)), at_lower, at_upper

    def likeliest_eta(self, start: Array, width: PerRow, etas: Etas) -> Array:
        at_unit_rate = 0.0, etas[1]
        before = _log_cumulative_hazard(np.exp(start), at_unit_rate).value
        within = _log_hazard_between(start, width, at_unit_rate).value
        # In the logarithm of the cumulative hazard, the law is Gumbel's.
        return GumbelMin().likeliest_start(np.logaddexp(0.0, within - before)) - before

    def typical(self, etas: Etas) -> PerRow:
        return _time_to(1.0, etas)
