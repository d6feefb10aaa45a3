"""The beta law of a share strictly between 0 and 1."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, UNIT_INTERVAL, Distribution, Etas, NaturalParameters, Response, Setting
from glmle.distributions.continuous.incomplete_gamma import log_peak
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.links import Link
from glmle.distributions.options import stated_probability
from glmle.distributions.residuals import continuous_bounds

# Beyond this log precision, a share's spread is within a few hundred roundings of its mean.
HIGHEST_LOG_PRECISION = 60.0


class Beta(Distribution):
    """The response "y" has the link's mean, and variance mean * (1 - mean) / (1 + precision)."""

    predictors = ("mean", "log_precision")
    quantities = ("mean", "variance", "median", "quantile")
    takes_exposure = False

    def __init__(self, link: Link) -> None:
        self.link, self.ratio_name = link, "odds ratio" if link.name == "logit" else None

    @property
    def name(self) -> str:
        return f"beta with link {self.link.name}"

    def prepare(self, response: Response) -> tuple[Array, Array]:
        return np.log(response["y"]), np.log1p(-response["y"])

    def _log_shares(self, eta: PerRow) -> tuple[Derivatives, Derivatives]:
        return self.link.log_mean(eta), self.link.log_complement(eta)

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        # The densities of two gamma variables over that of their sum, which do not cancel at a high precision.
        log_precision = Derivatives.variables(etas)[1]
        total = -log_peak(np.exp(etas[1])).placed([1], 2)
        for log_share, log_mean in zip(prepared, self._log_shares(etas[0])):
            gamma = _log_gamma_density(log_share, log_mean.value, etas[1])
            total = total + gamma.chain(log_mean.placed([0], 2), log_precision)
        return total

    def constant(self, response: Response) -> PerRow:
        return -sum(self.prepare(response))

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        log_precision, precision = Derivatives.variables(etas)[1], np.exp(etas[1])
        total = Derivatives(0.0, (0.0, 0.0), (0.0, 0.0, -_trigamma_in_log(precision)))
        for log_mean in self._log_shares(etas[0]):
            log_shape = log_mean.placed([0], 2) + log_precision
            total = total + Derivatives.univariate(0.0, 0.0, _trigamma_in_log(np.exp(log_shape.value))).chain(log_shape)
        return total.hessian

    def working_response(self, response: Response) -> Array:
        # A share of 1e-300 would otherwise drag the start far from the mean.
        return self.link.eta(np.clip(response["y"], min(1e-3, response["y"].mean() / 10), 1 - 1e-9))

    def start(self, spread: float) -> tuple[float, ...]:
        return (np.log(4 / spread**2 + 2 / spread) if 0 < spread < np.inf else 0.0,)

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        return np.minimum(np.exp(-etas[1] / 2), 1.0), 1.0

    def collapsed(self, response: Response, etas: Etas) -> bool:
        return bool(np.any(etas[1] + sum(each.value for each in self._log_shares(etas[0])) > HIGHEST_LOG_PRECISION))

    def _shapes(self, etas: Etas) -> list[PerRow]:
        return [np.exp(log_mean.value + etas[1]) for log_mean in self._log_shares(etas[0])]

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        if which in ("mean", "variance"):
            return self.quantity_derivatives(which, etas, setting).value  # type: ignore[union-attr]
        return special.betaincinv(*self._shapes(etas), stated_probability(setting, which))

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        if which == "variance":
            product = sum(self._log_shares(etas[0])).exp().placed([0], 2)  # type: ignore[union-attr]
            return product / (Derivatives.variables(etas)[1].exp() + 1.0)
        return self.link.expand(etas[0]).placed([0], 2) if which == "mean" else None

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return ("p",) if which == "quantile" else ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return 0.0, 0.25 if which == "variance" else 1.0

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        y = response["y"]
        error = y - self.link.mean(etas[0])
        if kind == "response":
            return error
        if kind == "working":
            return error / self.link.expand(etas[0]).slope
        if kind == "pearson":
            return error / np.sqrt(self.quantity("variance", etas, {}))
        # As in betareg, against a mean equal to the response, which is close to the best one but not quite it.
        prepared = self.prepare(response)
        shortfall = self.loglike(prepared, [self.link.eta(y), etas[1]]) - self.loglike(prepared, etas)
        return np.sign(error) * np.sqrt(2 * np.abs(shortfall))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        return stats.beta(*self._shapes(etas))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return continuous_bounds(self.frozen(etas, 1.0), response["y"])

    def natural(self, etas: Etas) -> NaturalParameters:
        return {
            "mean": (self.link.mean(etas[0]), (0,), UNIT_INTERVAL),
            "precision": (np.exp(etas[1]), (1,), POSITIVE),
        }


def _log_gamma_density(log_share: Array, log_mean: PerRow, log_precision: PerRow) -> Derivatives:
    """That of a share's logarithm, if the share were gamma with this mean and the precision as its rate."""
    shape, gap = np.exp(log_mean + log_precision), log_share - log_mean
    peak, pull = log_peak(shape), shape * gap
    fall = shape * np.expm1(gap) - pull
    mixed = peak.curvature + pull
    return Derivatives(
        peak.value - fall, (peak.slope + pull, peak.slope - fall), (mixed - shape, mixed, peak.curvature - fall)
    )


def _trigamma_in_log(shape: PerRow) -> PerRow:
    """A gamma variable's information about the logarithm of its shape."""
    return 1 + shape**2 * special.zeta(2, shape + 1)
