"""The GLM families whose dispersion is estimated: Gaussian, gamma and inverse Gaussian."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Response
from glmle.distributions.continuous.incomplete_gamma import log_peak
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.family import Family
from glmle.distributions.links import LINKS
from glmle.distributions.residuals import continuous_bounds


class Dispersed(Family):
    @abstractmethod
    def in_mean(self, y: Array, mean: PerRow) -> Derivatives:
        """Minus half the unit deviance, with its derivatives in the mean."""

    @abstractmethod
    def law(self, mean: PerRow, dispersion: PerRow) -> Any:
        """The frozen SciPy law."""

    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        if self.link.name == "identity":
            return self.in_mean(prepared["y"], eta)
        mean = self.link.expand(eta)
        return self.in_mean(prepared["y"], mean.value).chain(mean)

    def frozen(self, etas: Etas, dispersion: PerRow) -> Any:
        return self.law(self.link.mean(etas[0]), dispersion)

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return continuous_bounds(self.frozen(etas, 1 / response.get("size", 1.0)), response["y"])


class Gaussian(Dispersed):
    canonical_link = "identity"
    nonconcave_links = tuple(name for name in LINKS if name != "identity")
    mean_range = (-np.inf, np.inf)
    sizes_are_counts = False
    profiles_dispersion = True

    def variance(self, mean: PerRow) -> PerRow:
        return 1.0

    def is_least_squares(self, response: Response) -> bool:
        return self.link.name == "identity"

    def in_mean(self, y: Array, mean: PerRow) -> Derivatives:
        error = y - mean
        return Derivatives.univariate(-0.5 * error**2, error, -1.0)

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        return -0.5 * np.log(2 * np.pi * dispersion / response.get("size", 1.0))

    def law(self, mean: PerRow, dispersion: PerRow) -> Any:
        return stats.norm(mean, np.sqrt(dispersion))


class Gamma(Dispersed):
    canonical_link = "inverse"
    nonconcave_links = ("identity", "sqrt")

    def variance(self, mean: PerRow) -> PerRow:
        return mean**2

    def in_mean(self, y: Array, mean: PerRow) -> Derivatives:
        ratio = y / mean
        return Derivatives.univariate(np.log(ratio) - (ratio - 1), (ratio - 1) / mean, (1 - 2 * ratio) / mean**2)

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        at_mean = log_peak(np.divide(1, dispersion)).value
        return response.get("size", 1.0) * (at_mean - np.log(response["y"]))

    def law(self, mean: PerRow, dispersion: PerRow) -> Any:
        return stats.gamma(1 / dispersion, scale=mean * dispersion)


class InverseGaussian(Dispersed):
    canonical_link = "inverse_squared"
    nonconcave_links = ("identity", "sqrt", "log")

    def variance(self, mean: PerRow) -> PerRow:
        return mean**3

    def in_mean(self, y: Array, mean: PerRow) -> Derivatives:
        excess = (y - mean) / mean
        return Derivatives.univariate(-0.5 * excess**2 / y, excess / mean**2, -(1 + 3 * excess) / mean**3)

    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        if self.link.name != "inverse":
            return super().unit_loglike(prepared, eta)
        # Quadratic in this predictor, and finite at the infinite mean where its domain ends.
        y = prepared["y"]
        return Derivatives.univariate(-0.5 * (y * eta - 1) ** 2 / y, 1 - y * eta, -y)

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        return -0.5 * response.get("size", 1.0) * (np.log(2 * np.pi * dispersion) + 3 * np.log(response["y"]))

    def law(self, mean: PerRow, dispersion: PerRow) -> Any:
        return stats.invgauss(mean * dispersion, scale=1 / dispersion)
