"""Laws that eta moves along their axis."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas
from glmle.distributions.continuous import partial_means
from glmle.distributions.continuous.law import Law
from glmle.distributions.derivatives import Derivatives, log_difference, log_weighted_sum
from glmle.distributions.rowwise import amend, branch, gauss_legendre, in_chunks

_NODES, _WEIGHTS = gauss_legendre(5)


class LocationLaw(Law):
    """A law in which the deviation u = position - eta has its mode at 0, and depends on the later predictors only.

    The "unit response" is y at eta = 0: u itself, or exp(u) if y is positive.
    """

    @abstractmethod
    def unit_quantile(self, p: PerRow, etas: Etas) -> PerRow:
        """The quantile of u."""

    @abstractmethod
    def unit_mean(self, etas: Etas) -> PerRow:
        """The mean of the unit response."""

    @abstractmethod
    def unit_variance(self, etas: Etas) -> PerRow:
        """The variance of the unit response."""

    @abstractmethod
    def centre(self, etas: Etas) -> PerRow:
        """Roughly the median of u: the tails beyond it are small enough to subtract from one another."""

    @abstractmethod
    def remote(self, etas: Etas) -> PerRow:
        """The size of u beyond which both tails have their limiting form, to within rounding."""

    @abstractmethod
    def tail_mean(self, position: Array, etas: Etas, upper: bool) -> Array:
        """The mean of the response in the tail beyond a position, on the side away from `centre`."""

    def log_tail_moment(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        """`log_moment` above a position, or below it."""
        raise NotImplementedError

    def tails_are_light(self, etas: Etas) -> tuple[PerRow, PerRow]:
        """`light_tails`, for these predictors."""
        return self.light_tails

    def negligible_below(self, end: Array, etas: Etas) -> Array:
        """For a positive law, a u below which lies none of the probability that is below `end`."""
        # The lower tail of log y is at most exponential.
        return np.minimum(end, self.centre(etas)) - 40 * self.spread(etas)

    def log_interval(self, start: Array, end: Array, width: Array, etas: Etas) -> Derivatives:
        def tail_difference(upper: bool, start: Array, end: Array, etas: Etas) -> tuple[Array, Derivatives]:
            near, far = (start, end) if upper else (end, start)
            large, small = self.log_tail(near, etas, upper), self.log_tail(far, etas, upper)
            return large.value - small.value, log_difference(large, small)

        def integral(start: Array, width: Array, etas: Etas) -> Derivatives:
            table = self.log_density(start - etas[0] + _NODES * width, (0.0, *etas[1:]))
            return log_weighted_sum(table, _WEIGHTS) + np.log(width)

        from_above, from_below = partial(tail_difference, True), partial(tail_difference, False)
        gap, result = branch(start - etas[0] > self.centre(etas), from_above, from_below, start, end, etas)
        return amend(result, gap < partial_means.NARROW, partial(in_chunks, integral), start, width, etas)

    def quantile(self, p: PerRow, etas: Etas) -> PerRow:
        return self.from_axis(etas[0] + self.unit_quantile(p, etas))

    def hazard(self, time: Array, etas: Etas) -> Array:
        u = self.to_axis(time) - etas[0]
        finite = np.where(np.isinf(u), np.sign(u) * self.remote(etas), u)
        rate = self.log_tail(finite, (0.0, *etas[1:]), upper=True).slope
        rate = np.where(u == -np.inf, 0.0, np.where((u == np.inf) & self.tails_are_light(etas)[1], np.inf, rate))
        if not self.positive:
            return rate
        return amend(np.where(time < 0, 0.0 * etas[0], rate / time), time == 0, self._initial_hazard, etas)

    def _initial_hazard(self, etas: Etas) -> Array:
        """Near 0 the density is a power of time, so the hazard starts from 0, from infinity or from a finite rate."""
        eta, u = etas[0], np.zeros_like(etas[0]) - self.remote(etas)
        density = self.log_density(u, (0.0, *etas[1:]))
        power, rate = -density.slope - 1, np.exp(density.value - u - eta)
        return np.where(eta == np.inf, 0.0, np.where(power == 0, rate, 0.0**power + 0.0 * np.sign(eta)))

    def mean(self, etas: Etas) -> PerRow:
        return np.exp(etas[0]) * self.unit_mean(etas) if self.positive else etas[0] + self.unit_mean(etas)

    def standardise(self, y: Array, etas: Etas) -> Array:
        unit_response = y * np.exp(-etas[0]) if self.positive else y - etas[0]
        return (unit_response - self.unit_mean(etas)) / np.sqrt(self.unit_variance(etas))

    def interval_mean(self, lower: Array, upper: Array, etas: Etas) -> Array:
        return partial_means.from_tails(self, lower, upper, etas)

    def log_moment(self, lower: Array, upper: Array, etas: Etas) -> Derivatives:
        def tail_difference(upper: bool, start: Array, end: Array, etas: Etas) -> Derivatives:
            near, far = (start, end) if upper else (end, start)
            tail = partial(self.log_tail_moment, upper=upper)
            large = tail(near, etas)
            if np.isinf(far).all():
                return large
            small = amend(Derivatives.constant(-np.inf, len(etas)), np.isfinite(far), tail, far, etas)
            # Tails that are nearly equal cancel.
            return log_difference(large, small) + np.where(large.value - small.value > 1e-3, 0.0, np.nan)

        start, end = self.to_axis(lower), self.to_axis(upper)
        if np.any(np.isinf(start) & np.isinf(end)):
            # The whole law's mean is quicker to differentiate numerically.
            return Derivatives.constant(np.nan, len(etas))
        from_above = (end == np.inf) | (start - etas[0] > self.centre(etas))
        return branch(from_above, partial(tail_difference, True), partial(tail_difference, False), start, end, etas)

    def approach(self, lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array, Array]:
        eta, remote = etas[0], self.remote(etas)
        lowest, highest = self.to_axis(lower) - remote, self.to_axis(upper) + remote
        at_lower, at_upper = eta <= lowest, eta >= highest
        if not (at_lower.any() or at_upper.any()):
            return eta, at_lower, at_upper
        light_below, light_above = self.tails_are_light(etas)
        at_lower &= light_above | (lowest == -np.inf)
        at_upper &= light_below | (highest == np.inf)
        return np.clip(eta, lowest, highest), at_lower, at_upper

    def typical(self, etas: Etas) -> PerRow:
        return self.from_axis(etas[0])
