"""Laws in which y, or log y, is eta + exp(theta) * z."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.expansion import Expansion
from glmle.distributions.continuous.law import POSITIVE, REAL, Law, NaturalParameters
from glmle.distributions.continuous.rowwise import Columns
from glmle.distributions.continuous.standard import Standard


def _chain_rule(in_z: Columns, z: Array, inverse_scale: PerRow) -> Expansion:
    value, score, curvature = in_z
    mixed = z * curvature - score
    return Expansion(
        value,
        score * inverse_scale,
        z * score,
        curvature * (inverse_scale * inverse_scale),
        mixed * inverse_scale,
        z * mixed,
    )


class LocationScale(Law):
    """y = eta + scale * z."""

    positive = False
    predictors: tuple[str, ...] = ("mean", "log_scale")

    def __init__(self, name: str, standard: Standard, location: str = "location") -> None:
        self.name = name
        self.standard = standard
        self.location = location
        self.light_tails = standard.light_tails
        self.multimodal = standard.multimodal

    def log_density(self, u: Array, theta: PerRow) -> Expansion:
        inverse_scale = np.exp(-theta)
        z = u * inverse_scale
        value, eta, log_scale, *hessian = _chain_rule(self.standard.log_density(z), z, inverse_scale)
        value -= theta
        log_scale -= 1
        return Expansion(value, eta, log_scale, *hessian)

    def log_tail(self, u: Array, theta: PerRow, upper: bool) -> Expansion:
        inverse_scale = np.exp(-theta)
        z = u * inverse_scale
        return _chain_rule(self.standard.log_upper(z) if upper else self.standard.log_lower(z), z, inverse_scale)

    def quantile(self, p: PerRow, theta: PerRow) -> PerRow:
        return np.exp(theta) * self.standard.quantile(p)

    def centre(self, theta: PerRow) -> PerRow:
        return np.exp(theta) * self.standard.median

    def spread(self, theta: PerRow) -> PerRow:
        return np.exp(theta)

    def theta_for(self, deviation: float) -> float:
        # Student's t may have no variance to match.
        variance = self.standard.variance
        return np.log(deviation) - (0.5 * np.log(variance) if np.isfinite(variance) else 0.0)

    def remote(self, theta: PerRow) -> PerRow:
        return np.exp(theta) * self.standard.remote

    def likeliest_start(self, width: Array, theta: PerRow) -> Array:
        scale = np.exp(theta)
        return scale * self.standard.likeliest_start(width / scale)

    def moment_limit(self, theta: PerRow) -> PerRow:
        return self.standard.moment_limit

    def mean(self, theta: PerRow) -> PerRow:
        return np.exp(theta) * self.standard.mean

    def variance(self, theta: PerRow) -> PerRow:
        return np.exp(2 * theta) * self.standard.variance

    def tail_mean(self, u: Array, eta: PerRow, theta: PerRow, upper: bool) -> Array:
        scale = np.exp(theta)
        return eta + scale * (self.standard.upper_mean if upper else self.standard.lower_mean)(u / scale)

    def information(self, theta: PerRow) -> tuple[PerRow, PerRow, PerRow]:
        location, mixed, log_scale = self.standard.information
        return location * np.exp(-2 * theta), mixed * np.exp(-theta), log_scale

    def natural(self, eta: PerRow, theta: PerRow) -> NaturalParameters:
        return {
            self.location: (self.from_axis(eta), (0,), POSITIVE if self.positive else REAL),
            "scale": (np.exp(theta), (1,), POSITIVE),
        }


class LogLocationScale(LocationScale):
    """log y = eta + scale * z."""

    positive = True

    def moment_limit(self, theta: PerRow) -> PerRow:
        return self.standard.exp_moment_limit / np.exp(theta)

    def mean(self, theta: PerRow) -> PerRow:
        return np.exp(self.standard.log_exp_mean(np.exp(theta)))

    def variance(self, theta: PerRow) -> PerRow:
        scale = np.exp(theta)
        log_square = 2 * self.standard.log_exp_mean(scale)
        return np.exp(log_square) * np.expm1(self.standard.log_exp_mean(2 * scale) - log_square)

    def tail_mean(self, u: Array, eta: PerRow, theta: PerRow, upper: bool) -> Array:
        scale = np.exp(theta)
        growth = self.standard.upper_growth if upper else self.standard.lower_growth
        return np.exp(eta + u) * growth(u / scale, scale)


class Weibull(LogLocationScale):
    def natural(self, eta: PerRow, theta: PerRow) -> NaturalParameters:
        return {"shape": (np.exp(-theta), (1,), POSITIVE), "scale": (np.exp(eta), (0,), POSITIVE)}


class Exponential(LogLocationScale):
    predictors = ("mean",)

    def natural(self, eta: PerRow, theta: PerRow) -> NaturalParameters:
        return {"mean": (np.exp(eta), (0,), POSITIVE), "rate": (np.exp(-eta), (0,), POSITIVE)}
