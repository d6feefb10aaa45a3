"""Links: the mean as a function of the linear predictor, with derivatives that hold in the tails."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np
from scipy import special

from glmle.arrays import PerRow
from glmle.distributions.continuous import standard

# A function's value with its first and second derivatives.
Jet: TypeAlias = tuple[PerRow, PerRow, PerRow]


def _log_of(value: PerRow, slope: PerRow, curvature: PerRow) -> Jet:
    ratio = slope / value
    return np.log(value), ratio, curvature / value - ratio**2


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
    def jet(self, eta: PerRow) -> Jet:
        """The mean with its derivatives."""

    def log_mean(self, eta: PerRow) -> Jet:
        if self.law is None:
            return _log_of(*self.jet(eta))
        value, fall, curvature = self.law.log_lower(np.atleast_1d(eta))
        return value, -fall, curvature

    def log_complement(self, eta: PerRow) -> Jet:
        """log(1 - mean) with its derivatives."""
        if self.law is not None:
            value, fall, curvature = self.law.log_upper(np.atleast_1d(eta))
            return value, -fall, curvature
        if self.symmetric:
            value, slope, curvature = self.log_mean(-eta)
            return value, -slope, curvature
        mean, slope, curvature = self.jet(eta)
        return np.log1p(-mean), *_log_of(1 - mean, -slope, -curvature)[1:]


class Identity(Link):
    name, ends = "identity", (-np.inf, np.inf)

    def eta(self, mean: PerRow) -> PerRow:
        return mean

    def mean(self, eta: PerRow) -> PerRow:
        return eta

    def jet(self, eta: PerRow) -> Jet:
        return eta, 1.0, 0.0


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

    def jet(self, eta: PerRow) -> Jet:
        order = 1 / self.power
        return self.mean(eta), order * np.power(eta, order - 1), order * (order - 1) * np.power(eta, order - 2)


class Log(Link):
    name, ends = "log", (0.0, np.inf)

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(mean)

    def mean(self, eta: PerRow) -> PerRow:
        return np.exp(eta)

    def jet(self, eta: PerRow) -> Jet:
        mean = np.exp(eta)
        return mean, mean, mean

    def log_mean(self, eta: PerRow) -> Jet:
        return eta, 1.0, 0.0

    def log_complement(self, eta: PerRow) -> Jet:
        complement = -np.expm1(eta)
        odds = np.exp(eta) / complement
        return np.log(complement), -odds, -odds / complement


class Logit(Link):
    name, ends, symmetric = "logit", (0.0, 1.0), True
    law = standard.Logistic()

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(mean / (1 - mean))

    def mean(self, eta: PerRow) -> PerRow:
        return 1 / (1 + np.exp(-eta))

    def jet(self, eta: PerRow) -> Jet:
        mean, complement = self.mean(eta), self.mean(-eta)
        slope = mean * complement
        return mean, slope, slope * (complement - mean)


class Probit(Link):
    name, ends, symmetric = "probit", (0.0, 1.0), True
    law = standard.Normal()

    def eta(self, mean: PerRow) -> PerRow:
        return special.ndtri(mean)

    def mean(self, eta: PerRow) -> PerRow:
        return special.ndtr(eta)

    def jet(self, eta: PerRow) -> Jet:
        density = np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi)
        return special.ndtr(eta), density, -eta * density


class Cauchit(Link):
    name, ends, symmetric = "cauchit", (0.0, 1.0), True

    def eta(self, mean: PerRow) -> PerRow:
        return np.tan(np.pi * (mean - 0.5))

    def mean(self, eta: PerRow) -> PerRow:
        return np.arctan2(1, -eta) / np.pi

    def jet(self, eta: PerRow) -> Jet:
        density = 1 / (np.pi * (1 + eta**2))
        return self.mean(eta), density, -2 * np.pi * eta * density**2


class CLogLog(Link):
    name, ends = "cloglog", (0.0, 1.0)
    law = standard.GumbelMin()

    def eta(self, mean: PerRow) -> PerRow:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: PerRow) -> PerRow:
        return -np.expm1(-np.exp(eta))

    def jet(self, eta: PerRow) -> Jet:
        density = np.exp(eta - np.exp(eta))
        return self.mean(eta), density, np.where(density > 0, -density * np.expm1(eta), 0.0)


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
