"""The gamma law, with mean exp(eta) and shape exp(theta)."""

from __future__ import annotations

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous import incomplete_gamma
from glmle.distributions.continuous.expansion import Expansion
from glmle.distributions.continuous.law import POSITIVE, Law, NaturalParameters
from glmle.distributions.continuous.standard import GumbelMin


class GammaLaw(Law):
    name = "gamma"
    positive = True
    predictors = ("mean", "log_shape")
    light_tails = (False, True)

    def log_density(self, u: Array, theta: PerRow) -> Expansion:
        return incomplete_gamma.log_density(u, np.exp(theta))

    def log_tail(self, u: Array, theta: PerRow, upper: bool) -> Expansion:
        return incomplete_gamma.log_tail(u, np.exp(theta), upper)

    def quantile(self, p: PerRow, theta: PerRow) -> PerRow:
        return np.log(special.gammaincinv(np.exp(theta), p)) - theta

    def centre(self, theta: PerRow) -> PerRow:
        # The median's limit at small shapes, which is within a fraction of the spread at every shape.
        inverse_shape = np.exp(-theta)
        return np.log1p(np.exp(-np.euler_gamma) * inverse_shape) - np.log(2) * inverse_shape

    def spread(self, theta: PerRow) -> PerRow:
        return np.hypot(np.exp(-theta / 2), np.exp(-theta))

    def theta_for(self, deviation: float) -> float:
        return np.log(0.5 + np.hypot(0.5, deviation)) - 2 * np.log(deviation)

    def remote(self, theta: PerRow) -> PerRow:
        return GumbelMin.remote + np.abs(theta)

    def likeliest_start(self, width: Array, theta: PerRow) -> Array:
        # The shape only multiplies the log density, so the answer is that of shape 1.
        return GumbelMin().likeliest_start(width)

    def mean(self, theta: PerRow) -> PerRow:
        return 1.0 + 0.0 * theta

    def variance(self, theta: PerRow) -> PerRow:
        return np.exp(-theta)

    def tail_mean(self, u: Array, eta: PerRow, theta: PerRow, upper: bool) -> Array:
        # Equal to exp(eta) * (1 + tail.eta / shape), which cancels in the lower tail.
        tail = self.log_tail(u, theta, upper)
        return np.exp(eta + u) - tail.eta_eta / tail.eta * np.exp(eta - theta)

    def information(self, theta: PerRow) -> tuple[PerRow, PerRow, PerRow]:
        shape = np.exp(theta)
        _, slope, curvature = incomplete_gamma.log_peak(shape)
        return shape, 0.0, slope - curvature

    def natural(self, eta: PerRow, theta: PerRow) -> NaturalParameters:
        return {
            "mean": (np.exp(eta), (0,), POSITIVE),
            "shape": (np.exp(theta), (1,), POSITIVE),
            "rate": (np.exp(theta - eta), (0, 1), POSITIVE),
        }
