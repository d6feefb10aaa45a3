"""Laws in which y, or log y, is eta + scale * z. The second predictor is the log scale."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, REAL, Etas, NaturalParameters
from glmle.distributions.continuous.censoring import Observations
from glmle.distributions.continuous.location import LocationLaw
from glmle.distributions.continuous.standard import Normal, Standard, mirrored
from glmle.distributions.derivatives import Derivatives


def _through_z(in_z: Derivatives, z: Array, inverse_scale: PerRow, log_scale: PerRow = None) -> Derivatives:
    """The chain rule, less any `log_scale`. It is written out because it is the inner loop of a Tobit."""
    value, (slope,), (curvature,) = in_z
    mixed = z * curvature + slope
    hessian = curvature * (inverse_scale * inverse_scale), mixed * inverse_scale, z * mixed
    if log_scale is None:
        return Derivatives(value, (slope * -inverse_scale, -z * slope), hessian)
    return Derivatives(value - log_scale, (slope * -inverse_scale, -1 - z * slope), hessian)


class LocationScale(LocationLaw):
    """y = eta + scale * z."""

    positive = False
    predictors: tuple[str, ...] = ("mean", "log_scale")
    without_mean = "df of 1 or less"

    def __init__(self, name: str, standard: Standard, location: str = "location") -> None:
        self.name = name
        self.standard = standard
        self.location = location
        self.light_tails = standard.light_tails
        self.multimodal = standard.multimodal
        self.is_normal = isinstance(standard, Normal)

    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        inverse_scale = np.exp(-etas[1])
        z = (position - etas[0]) * inverse_scale
        return _through_z(self.standard.log_density(z), z, inverse_scale, etas[1])

    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        inverse_scale = np.exp(-etas[1])
        z = (position - etas[0]) * inverse_scale
        return _through_z(self.standard.log_upper(z) if upper else self.standard.log_lower(z), z, inverse_scale)

    def start(self, spread: float) -> tuple[float, ...]:
        # Student's t may have no variance to match.
        variance = self.standard.variance
        return (np.log(spread) - (0.5 * np.log(variance) if np.isfinite(variance) else 0.0),)

    def spread(self, etas: Etas) -> PerRow:
        return np.exp(etas[1])

    def axis_mean(self, etas: Etas) -> PerRow:
        return self.standard.mean * self.spread(etas) if np.isfinite(self.standard.mean) else 0.0

    def axis_variance(self, etas: Etas) -> PerRow | None:
        return self.standard.variance * self.spread(etas) ** 2 if np.isfinite(self.standard.variance) else None

    def unit_quantile(self, p: PerRow, etas: Etas) -> PerRow:
        return self.spread(etas) * self.standard.quantile(p)

    def centre(self, etas: Etas) -> PerRow:
        return self.spread(etas) * self.standard.median

    def remote(self, etas: Etas) -> PerRow:
        return self.spread(etas) * self.standard.remote

    def likeliest_eta(self, start: Array, width: PerRow, etas: Etas) -> Array:
        scale = self.spread(etas)
        return start - scale * self.standard.likeliest_start(width / scale)

    def moment_limit(self, etas: Etas) -> PerRow:
        return self.standard.moment_limit

    def unit_mean(self, etas: Etas) -> PerRow:
        return self.spread(etas) * self.standard.mean

    def unit_variance(self, etas: Etas) -> PerRow:
        return self.spread(etas) ** 2 * self.standard.variance

    def tail_mean(self, position: Array, etas: Etas, upper: bool) -> Array:
        scale, beyond = self.spread(etas), self.standard.upper_mean if upper else self.standard.lower_mean
        return etas[0] + scale * beyond((position - etas[0]) / scale)

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        location, mixed, log_scale = self.standard.information
        return location * np.exp(-2 * etas[1]), mixed * np.exp(-etas[1]), log_scale

    def natural(self, etas: Etas) -> NaturalParameters:
        return {
            self.location: (self.from_axis(etas[0]), (0,), POSITIVE if self.positive else REAL),
            "scale": (np.exp(etas[1]), (1,), POSITIVE),
        }


class NormalLaw(LocationScale):
    def interval_mean(self, lower: Array, upper: Array, etas: Etas) -> Array:
        # The normal's score is the deviation itself.
        return etas[0] + np.exp(2 * etas[1]) * Observations(self, lower, upper).log_likelihood(etas).slope


class LogLocationScale(LocationScale):
    """log y = eta + scale * z."""

    positive = True
    without_mean = "a scale of 1 or more"

    def moment_limit(self, etas: Etas) -> PerRow:
        return self.standard.exp_moment_limit / self.spread(etas)

    def unit_mean(self, etas: Etas) -> PerRow:
        return np.exp(self.standard.log_exp_mean(self.spread(etas)))

    def unit_variance(self, etas: Etas) -> PerRow:
        scale = self.spread(etas)
        log_square = 2 * self.standard.log_exp_mean(scale)
        return np.exp(log_square) * np.expm1(self.standard.log_exp_mean(2 * scale) - log_square)

    def tail_mean(self, position: Array, etas: Etas, upper: bool) -> Array:
        scale, growth = self.spread(etas), self.standard.upper_growth if upper else self.standard.lower_growth
        return np.exp(position) * growth((position - etas[0]) / scale, scale)

    def log_tail_moment(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        eta, *later = Derivatives.variables(etas)
        scale = later[0].exp() if later else Derivatives.constant(1.0, 1)
        return eta + self.standard.log_exp_tail((position - eta) / scale, scale, upper)


class Weibull(LogLocationScale):
    special_cases = ("exponential",)

    def hazard_factor(self, constants: Etas) -> Derivatives:
        log_scale = Derivatives.variables(constants)[1]
        return -(-log_scale).exp()

    def natural(self, etas: Etas) -> NaturalParameters:
        return {"shape": (np.exp(-etas[1]), (1,), POSITIVE), "scale": (np.exp(etas[0]), (0,), POSITIVE)}


class Exponential(LogLocationScale):
    """The scale is 1."""

    predictors = ("mean",)
    is_gamma = True

    def hazard_factor(self, constants: Etas) -> Derivatives:
        return Derivatives.constant(-1.0, 1)

    def log_density(self, position: Array, etas: Etas) -> Derivatives:
        return mirrored(self.standard.log_density(position - etas[0]))

    def log_tail(self, position: Array, etas: Etas, upper: bool) -> Derivatives:
        return mirrored((self.standard.log_upper if upper else self.standard.log_lower)(position - etas[0]))

    def start(self, spread: float) -> tuple[float, ...]:
        return ()

    def spread(self, etas: Etas) -> PerRow:
        return 1.0

    def information(self, etas: Etas) -> tuple[PerRow, ...]:
        return self.standard.information[:1]

    def natural(self, etas: Etas) -> NaturalParameters:
        return {"mean": (np.exp(etas[0]), (0,), POSITIVE), "rate": (np.exp(-etas[0]), (0,), POSITIVE)}
