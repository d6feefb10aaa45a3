"""The gamma law, whose predictors are the logarithms of its mean and its shape."""

from __future__ import annotations

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, Etas, NaturalParameters
from glmle.distributions.continuous import incomplete_gamma
from glmle.distributions.continuous.location import LocationLaw
from glmle.distributions.continuous.standard import GumbelMin
from glmle.distributions.derivatives import Derivatives


class GammaLaw(LocationLaw):
    name = "gamma"
    positive = is_gamma = True
    predictors = ("mean", "log_shape")
    light_tails = (False, True)
    special_cases = ("exponential",)

    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        return incomplete_gamma.log_density(position - etas[0], np.exp(etas[1]))

    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        return incomplete_gamma.log_tail(position - etas[0], np.exp(etas[1]), upper)

    def start(self, spread: float) -> tuple[float, ...]:
        return (np.log(0.5 + np.hypot(0.5, spread)) - 2 * np.log(spread),)

    def spread(self, etas: Etas) -> PerRow:
        return np.hypot(np.exp(-etas[1] / 2), np.exp(-etas[1]))

    def axis_mean(self, etas: Etas) -> PerRow:
        return special.digamma(np.exp(etas[1])) - etas[1]

    def axis_variance(self, etas: Etas) -> PerRow:
        return special.polygamma(1, np.exp(etas[1]))

    def unit_quantile(self, p: PerRow, etas: Etas) -> PerRow:
        return np.log(special.gammaincinv(np.exp(etas[1]), p)) - etas[1]

    def centre(self, etas: Etas) -> PerRow:
        return incomplete_gamma.rough_median(np.exp(-etas[1]))

    def remote(self, etas: Etas) -> PerRow:
        return GumbelMin.remote + np.abs(etas[1])

    def likeliest_eta(self, start: Array, width: PerRow, etas: Etas) -> Array:
        # The shape only multiplies the log density, so the answer is that of shape 1.
        return start - GumbelMin().likeliest_start(width)

    def unit_mean(self, etas: Etas) -> PerRow:
        return 1.0 + 0.0 * etas[1]

    def unit_variance(self, etas: Etas) -> PerRow:
        return np.exp(-etas[1])

    def tail_mean(self, position: Array, etas: Etas, upper: bool) -> Array:
        # Equal to exp(eta) * (1 + tail.slope / shape), which cancels in the lower tail.
        tail = self.log_tail(position, etas, upper)
        return np.exp(position) - tail.curvature / tail.slope * np.exp(etas[0] - etas[1])

    def log_tail_moment(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        # Weighted by y, the law has the same rate and a shape greater by 1.
        eta, log_shape = Derivatives.variables(etas)
        log_greater = (log_shape.exp() + 1).log()
        moved = eta + (log_greater - log_shape), log_greater
        return eta + self.log_tail(position, [each.value for each in moved], upper).chain(*moved)

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        shape = np.exp(etas[1])
        peak = incomplete_gamma.log_peak(shape)
        return shape, 0.0, peak.slope - peak.curvature

    def natural(self, etas: Etas) -> NaturalParameters:
        return {
            "mean": (np.exp(etas[0]), (0,), POSITIVE),
            "shape": (np.exp(etas[1]), (1,), POSITIVE),
            "rate": (np.exp(etas[1] - etas[0]), (0, 1), POSITIVE),
        }
