"""A hurdle: one equation for whether the response is positive, and any law for it when it is."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from glmle.arrays import PerRow
from glmle.distributions.base import Etas, Response, Setting
from glmle.distributions.continuous import CensoredDistribution
from glmle.distributions.derivatives import Derivatives, log_one_minus_exp
from glmle.distributions.links import Link
from glmle.distributions.truncated import Truncated
from glmle.distributions.two_part import ABOVE_ZERO, GATE, TwoPart

# For each link, the predictor at which log(1 - mean) takes a given value.
INVERSES = {
    "logit": lambda log_rest: log_one_minus_exp(log_rest) - log_rest,
    "probit": lambda log_rest: -special.ndtri_exp(log_rest),
    "cloglog": lambda log_rest: np.log(-log_rest),
}


class Amount(CensoredDistribution):
    """A continuous law for the positive responses of a hurdle. Its "mean" is that above zero."""

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return super().quantity(self._own_name(which), etas, setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        if which == "latent" and not self.law.positive:
            return Derivatives.variables(etas)[0]
        return super().quantity_derivatives(self._own_name(which), etas, setting)

    def _own_name(self, which: str) -> str:
        return "conditional" if which == "mean" and not self.law.positive else "latent"

    def moments(self, etas: Etas, setting: Setting) -> tuple[PerRow, PerRow]:
        mean = self.quantity("mean", etas, setting)
        if self.law.positive:
            return mean, (mean / self.law.standardise(2 * mean, etas)) ** 2
        # The variance of a normal law above zero.
        return mean, np.exp(2 * etas[1]) - mean * (mean - etas[0])


class Hurdle(TwoPart):
    """The gate alone decides whether the response is positive. The base law is a `Truncated` count or an `Amount`."""

    gate_name, direction, window = "positive", 1, ABOVE_ZERO

    def __init__(self, base: Truncated | Amount, link: Link) -> None:
        super().__init__(base, link)
        self.has_maximum_unless_separated = base.has_maximum_unless_separated
        self._suffix = f" with a {link.name} hurdle"

    @property
    def name(self) -> str:
        return self.base.law.name + self._suffix

    def nests(self, name: str) -> str | None:
        # The base law itself, as a plain count or a Tobit, has a gate that its own predictors decide.
        if self.is_discrete:
            return self.base.law.nests(name.removesuffix(self._suffix))
        return "inside" if name == self.base.name and not self.base.law.positive else super().nests(name)

    def embed(self, name: str, etas: Etas) -> Etas:
        if name.endswith(self._suffix):
            return etas
        if self.is_discrete:
            # A Poisson has no log_theta, or an infinite one.
            log_zero = self.base.law.log_zero([*etas, np.inf])
        else:
            log_zero = self.base.law.log_tail(np.zeros(1), etas, upper=False)
        return self._joined(etas, INVERSES[self.link.name](log_zero.value))

    def _log_zero(self, etas: Etas) -> Derivatives:
        return self._log_gate(etas[GATE], passed=False)

    def guesses(self, response: Response) -> list[PerRow]:
        gate = np.where(response["y"] > 0, self.link.eta(0.85), self.link.eta(0.15))
        return [self.working_response(response), gate] + [None] * (len(self.predictors) - 2)

    def needed(self, response: Response) -> list[PerRow]:
        return self._joined([response["y"] > 0] * len(self.places), True)

    def _base_positive(self, etas: Etas) -> Derivatives:
        return Derivatives.constant(1.0, len(etas))

    def _base_quantity(self, which: str, etas: Etas, setting: Setting, of_base: Any) -> Derivatives | None:
        return of_base("mean" if which == "conditional" else which, etas, setting)

    def _base_moments(self, etas: Etas) -> tuple[PerRow, PerRow]:
        return self.base.moments(etas, self.window)
