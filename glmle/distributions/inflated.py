"""Zero inflation of any count law."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Response, Setting
from glmle.distributions.counts import CountLaw, within_reach
from glmle.distributions.derivatives import Derivatives, log_complement, log_sum, pairs
from glmle.distributions.links import Link
from glmle.distributions.records import DeclaredLimit
from glmle.distributions.rowwise import amend
from glmle.distributions.truncated import Truncated
from glmle.distributions.two_part import ABOVE_ZERO, GATE, TwoPart


class ZeroInflated(TwoPart):
    """The gate adds structural zeros to those of a count law."""

    gate_name, direction = "zero", -1
    # A zero's observed information can be negative.
    leverage_is_expected = True
    mixing, other_levels = (GATE,), {GATE: (-3.0, 1.0)}

    def __init__(self, base: CountLaw, link: Link) -> None:
        super().__init__(base, link)
        self.quantities += ("structural",)
        none = "There are no excess zeros, so zero:Intercept is -inf and the fit is that of the plain count model."
        some = "The chance of a structural zero goes to 0 (no inflation) or to 1 (separation) in some or all rows."
        self.limits += (DeclaredLimit(GATE, -1, none, in_some_rows=some),)
        self._suffix = f" with {link.name} zero inflation"

    @property
    def name(self) -> str:
        return self.base.name + self._suffix

    def nests(self, name: str) -> str | None:
        if name.endswith(self._suffix):
            return self.base.nests(name.removesuffix(self._suffix))
        return self.base.nests(name) and "edge"

    def embed(self, name: str, etas: Etas) -> Etas:
        return etas if name.endswith(self._suffix) else self._joined(etas, 0.0)

    def _log_zero(self, etas: Etas) -> Derivatives:
        drawn = self._log_gate(etas[GATE], passed=True) + self._from_base(self.base.log_zero(self._of_base(etas)))
        either = log_sum(self._log_gate(etas[GATE], passed=False), drawn)
        return amend(either, either.value > -1e-4, self._nearly_certain_zero, etas)

    def _nearly_certain_zero(self, etas: Etas) -> Derivatives:
        """The sum of the two ways to a zero is then 1 to within rounding, but its complement is a plain product."""
        positive = log_complement(self.base.log_zero(within_reach(self._of_base(etas))))
        return log_complement(self._log_gate(etas[GATE], passed=True) + self._from_base(positive))

    def guesses(self, response: Response) -> list[PerRow]:
        gate = np.where(response["y"] > 0, self.link.eta(0.12), self.link.eta(0.7))
        return [self.working_response(response), gate] + [None] * (len(self.predictors) - 2)

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        # That of a row which is sure to pass the gate, with its zero exchanged for the zero of the mixture.
        etas = self._joined(self._of_base(etas), np.broadcast_to(etas[GATE], response["y"].shape))
        own, passed, zero = self._of_base(etas), self._log_gate(etas[GATE], passed=True), self._log_zero(etas)
        of_base = self._from_base(Derivatives(0.0, (0.0,) * len(own), self.base.information(response, own))).hessian
        drawn = passed + self._from_base(self.base.log_zero(own))

        def square(event: Derivatives, a: int, b: int) -> PerRow:
            chance = np.exp(event.value)
            return np.where(chance == 0, 0.0, chance * event.score[a] * event.score[b])

        triangle = [
            np.exp(passed.value) * entry + square(passed, a, b) - square(drawn, a, b) + square(zero, a, b)
            for entry, (a, b) in zip(of_base, pairs(len(etas)))
        ]
        if len(own) > 1:
            # As for the plain negative binomial, theta's entry has no closed form and is the observed one.
            triangle[-1] = -self.derivatives(self.prepare(response), etas).hessian[-1]
        return tuple(triangle)

    def escape(self, response: Response) -> Array:
        return self.base.escape(response)

    def _is_always_zero(self, eta: PerRow) -> PerRow:
        return np.exp(eta) == 0

    def _predicted(self, which: str, etas: Etas, setting: Setting, of_base: Any) -> Any:
        if which == "structural":
            return self._chances(etas[GATE])[1]
        return super()._predicted(which, etas, setting, of_base)

    def _base_positive(self, etas: Etas) -> Derivatives:
        chance = log_complement(self.base.log_zero(within_reach(etas))).exp()
        return chance._replace(value=np.where(etas[0] == -np.inf, 0.0, chance.value))

    def _base_quantity(self, which: str, etas: Etas, setting: Setting, of_base: Any) -> Derivatives | None:
        if which == "conditional":
            return Truncated(self.base).quantity_derivatives("mean", etas, ABOVE_ZERO)
        return of_base("mean" if which == "latent" else which, etas, setting)

    def _base_moments(self, etas: Etas) -> tuple[PerRow, PerRow]:
        mean = np.exp(etas[0])
        return mean, mean * self.base.variance_ratio(etas).value
