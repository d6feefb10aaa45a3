"""GLM families with a constant in their variance: Tweedie's power, and a negative binomial's known theta."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special, stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Response
from glmle.distributions.counts import Poisson
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.links import Link
from glmle.distributions.records import Counterpart


class _CountLike(Poisson):
    """It starts and separates as a Poisson does, under any of its links, none of which is canonical."""

    is_canonical = False

    @abstractmethod
    def in_log_mean(self, prepared: Any, log_mean: PerRow) -> Derivatives:
        """Minus half the unit deviance, with its derivatives in the logarithm of the mean."""

    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        if self.link.name == "log":
            return self.in_log_mean(prepared, eta)
        log_mean = self.link.expand(eta).log()
        return self.in_log_mean(prepared, log_mean.value).chain(log_mean)

    def pooled(self, response: Response, offset: PerRow) -> tuple[PerRow, PerRow] | None:
        return super().pooled(response, None) if offset is None else None


class Tweedie(_CountLike):
    """The variance is the dispersion times mean**power. As in R it has no log-likelihood, being a quasi family."""

    is_discrete = False

    def __init__(self, link: Link, power: float) -> None:
        super().__init__(link, quasi=True)
        self.power = power
        # Beyond a power of 2, a row's deviance levels off as its mean grows.
        self.has_maximum_unless_separated = power <= 2

    @property
    def name(self) -> str:
        return f"Tweedie({self.power:g}) with link {self.link.name}"

    def variance(self, mean: PerRow) -> PerRow:
        return mean**self.power

    def in_log_mean(self, prepared: Any, log_mean: PerRow) -> Derivatives:
        y, log_y, p = prepared["y"], prepared["log_y"], self.power
        of_mean = np.exp((2 - p) * log_mean)
        of_y = np.where(y > 0, np.exp(log_y + (1 - p) * log_mean), 0.0)
        # Written with (exp(x) - 1) / x, the deviance holds at the powers 1 and 2, and does not cancel near them.
        gap = log_mean - log_y
        value = np.exp((2 - p) * log_y) * gap * (special.exprel((1 - p) * gap) - special.exprel((2 - p) * gap))
        value = np.where(y > 0, value, -of_mean / (2 - p)) if p < 2 else value
        return Derivatives.univariate(value, of_y - of_mean, (1 - p) * of_y - (2 - p) * of_mean)

    def initial_mean(self, response: Response) -> Array:
        return response["y"] + 0.1 * (response["y"] == 0)

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        return Counterpart("Tweedie", self.link.name, response["y"], options={"var_power": self.power})


class KnownTheta(_CountLike):
    """The negative binomial with variance mean + mean**2 / theta. R scales its errors by Pearson's dispersion."""

    def __init__(self, link: Link, theta: float) -> None:
        super().__init__(link, free_dispersion=True)
        self.theta, self.counts_dispersion = theta, False

    @property
    def name(self) -> str:
        return f"negative binomial({self.theta:g}) with link {self.link.name}"

    def variance(self, mean: PerRow) -> PerRow:
        return mean + mean**2 / self.theta

    def in_log_mean(self, prepared: Any, log_mean: PerRow) -> Derivatives:
        y, mean, theta = prepared["y"], np.exp(log_mean), self.theta
        rest = theta / (mean + theta)
        value = y * (log_mean - prepared["log_y"]) - (y + theta) * (np.log1p(mean / theta) - np.log1p(y / theta))
        return Derivatives.univariate(value, (y - mean) * rest, -(y + theta) * rest * mean / (mean + theta))

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        y, theta = response["y"], self.theta
        ways = -np.log(y + theta) - special.betaln(y + 1, theta)
        return response.get("size", 1.0) * (ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        return stats.nbinom(self.theta, self.theta / (self.theta + self.link.mean(etas[0])))

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        return Counterpart("NegativeBinomial", self.link.name, response["y"], options={"alpha": 1 / self.theta})
