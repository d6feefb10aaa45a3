"""Links: the mean as a function of the linear predictor, with derivatives that hold in the tails."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from glmle.arrays import PerRow
from glmle.distributions.continuous import standard
from glmle.distributions.derivatives import Derivatives


class Link(ABC):
    name: str
    # The means at predictors of -inf and +inf; NaN where the predictor cannot go that way.
    ends: tuple[float, float]
    # Whether 1 - mean(eta) equals mean(-eta).
    symmetric = False
    # The law whose distribution function the mean is, if its tails are known.
    law: standard.Standard | None = None
    lowest_eta = -np.inf

    @abstractmethod
    def eta(self, mean: PerRow) -> PerRow: ...

    @abstractmethod
    def mean(self, eta: PerRow) -> PerRow: ...

    @abstractmethod
    def expand(self, eta: PerRow) -> Derivatives:
        """The mean with its derivatives."""

    def log_mean(self, eta: PerRow) -> Derivatives:
        return self.expand(eta).log() if self.law is None else self.law.log_lower(np.atleast_1d(eta))

    def log_complement(self, eta: PerRow) -> Derivatives:
        """log(1 - mean) with its derivatives."""
        if self.law is not None:
            return self.law.log_upper(np.atleast_1d(eta))
        if self.symmetric:
            return standard.mirrored(self.log_mean(-eta))
        mean = self.expand(eta)
        return (1 - mean).log()._replace(value=np.log1p(-mean.value))


class Identity(Link):
    name, ends = "identity", (-np.inf, np.inf)

    def eta(self, mean: PerRow) -> PerRow:
        return mean

    def mean(self, eta: PerRow) -> PerRow:
        return eta

    def expand(self, eta: PerRow) -> Derivatives:
        return Derivatives.univariate(eta, 1.0, 0.0)


class Power(Link):
    """eta = mean ** power, for a positive mean."""

    lowest_eta = 0.0

    def __init__(self, name: str, power: float) -> None:
        self.name, self.power = name, power
        self.ends = (np.nan, np.inf if power > 0 else 0.0)

    def eta(self, mean: PerRow) -> PerRow:
        return np.power(mean, self.power)

    def mean(self, eta: PerRow) -> PerRow:
        return np.power(eta, 1 / self.power)

    def expand(self, eta: PerRow) -> Derivatives:
        order = 1 / self.power
        slope, curvature = order * np.power(eta, order - 1), order * (order - 1) * np.power(eta, order - 2)
        return Derivatives.univariate(self.mean(eta), slope, curvature)


class Log(Link):
    name, ends = "log", (0.0, np.inf)

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(mean)

    def mean(self, eta: PerRow) -> PerRow:
        return np.exp(eta)

    def expand(self, eta: PerRow) -> Derivatives:
        mean = np.exp(eta)
        return Derivatives.univariate(mean, mean, mean)

    def log_mean(self, eta: PerRow) -> Derivatives:
        return Derivatives.univariate(eta, 1.0, 0.0)

    def log_complement(self, eta: PerRow) -> Derivatives:
        complement = -np.expm1(eta)
        odds = np.exp(eta) / complement
        return Derivatives.univariate(np.log(complement), -odds, -odds / complement)


class Logit(Link):
    name, ends, symmetric = "logit", (0.0, 1.0), True
    law = standard.Logistic()

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(mean / (1 - mean))

    def mean(self, eta: PerRow) -> PerRow:
        return 1 / (1 + np.exp(-eta))

    def expand(self, eta: PerRow) -> Derivatives:
        mean, complement = self.mean(eta), self.mean(-eta)
        slope = mean * complement
        return Derivatives.univariate(mean, slope, slope * (complement - mean))


class Probit(Link):
    name, ends, symmetric = "probit", (0.0, 1.0), True
    law = standard.Normal()

    def eta(self, mean: PerRow) -> PerRow:
        return special.ndtri(mean)

    def mean(self, eta: PerRow) -> PerRow:
        return special.ndtr(eta)

    def expand(self, eta: PerRow) -> Derivatives:
        density = np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi)
        return Derivatives.univariate(special.ndtr(eta), density, -eta * density)


class Cauchit(Link):
    name, ends, symmetric = "cauchit", (0.0, 1.0), True

    def eta(self, mean: PerRow) -> PerRow:
        return np.tan(np.pi * (mean - 0.5))

    def mean(self, eta: PerRow) -> PerRow:
        return np.arctan2(1, -eta) / np.pi

    def expand(self, eta: PerRow) -> Derivatives:
        density = 1 / (np.pi * (1 + eta**2))
        return Derivatives.univariate(self.mean(eta), density, -2 * np.pi * eta * density**2)


class CLogLog(Link):
    name, ends = "cloglog", (0.0, 1.0)
    law = standard.GumbelMin()

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: PerRow) -> PerRow:
        return -np.expm1(-np.exp(eta))

    def expand(self, eta: PerRow) -> Derivatives:
        density = np.exp(eta - np.exp(eta))
        return Derivatives.univariate(self.mean(eta), density, np.where(density > 0, -density * np.expm1(eta), 0.0))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Identity(),
        Log(),
        Logit(),
        Probit(),
        CLogLog(),
        Cauchit(),
        Power("inverse", -1),
        Power("inverse_squared", -2),
        Power("sqrt", 0.5),
    )
}
