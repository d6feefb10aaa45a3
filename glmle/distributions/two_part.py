"""A response that is zero unless it passes a gate, and then follows a base law: hurdles and zero inflation."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import UNIT_INTERVAL, Distribution, Etas, Form, NaturalParameters, Response, Setting
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.links import Link
from glmle.distributions.options import stated_count
from glmle.distributions.residuals import residual_from
from glmle.distributions.rowwise import assemble, entrywise, pick

# The gate's place among the predictors. The base law's first comes before it, and any others after.
GATE = 1
ABOVE_ZERO = {"truncate_left": np.float64(0)}


class _RowsByKind(NamedTuple):
    """A block's rows by kind, and what the base law needs of the positive ones."""

    size: int
    zeros: Array
    positives: Array
    of_base: Any


class TwoPart(Distribution):
    """With a chance that the gate's predictor gives, "y" is drawn from the base law. Otherwise it is zero."""

    is_certain_only_at_infinity = True
    gate_name: str
    # +1 if the link's mean is the chance of passing the gate, and -1 if it is the chance of being stopped.
    direction: int
    # What the base law's response and setting hold besides the values.
    window: Setting = {}

    def __init__(self, base: Any, link: Link) -> None:
        self.base, self.link = base, link
        self.predictors = (base.predictors[0], self.gate_name, *base.predictors[1:])
        # The places of the base law's predictors.
        self.places = [a for a in range(len(self.predictors)) if a != GATE]
        self.is_discrete, self.takes_exposure = base.is_discrete, base.takes_exposure
        self.ratio_name = base.ratio_name and "ratio of means"
        self.quantities = ("mean", "latent", "conditional", "prob") + ("pmf",) * base.is_discrete
        # A limit's `along` can only be the first predictor, which keeps its place.
        self.limits = tuple(each._replace(predictor=self.places[each.predictor]) for each in base.limits)

    @property
    def roles(self) -> tuple[str, ...]:
        return ("location", *self.base.roles)

    def ratio_of(self, predictor: int) -> str | None:
        if predictor == GATE:
            return {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(self.link.name)
        return super().ratio_of(predictor)

    def _of_base(self, values: Sequence[PerRow]) -> list[PerRow]:
        return [values[a] for a in self.places]

    def _joined(self, of_base: Sequence[PerRow], of_gate: PerRow) -> list[PerRow]:
        return [of_base[0], of_gate, *of_base[1:]]

    def _from_base(self, function: Derivatives) -> Derivatives:
        return function.placed(self.places, len(self.predictors))

    def _from_gate(self, function: Derivatives) -> Derivatives:
        return function.placed([GATE], len(self.predictors))

    def _base_response(self, y: Array) -> Response:
        return {"y": y, "lower": y, "upper": y, **self.window}

    def _log_gate(self, gate: PerRow, passed: bool) -> Derivatives:
        side = self.link.log_mean if passed == (self.direction > 0) else self.link.log_complement
        return self._from_gate(side(gate))

    def prepare(self, response: Response) -> _RowsByKind:
        y = response["y"]
        zeros, positives = np.flatnonzero(y == 0), np.flatnonzero(y)
        of_base = self.base.prepare(self._base_response(y[positives])) if positives.size else None
        return _RowsByKind(y.size, zeros, positives, of_base)

    def derivatives(self, prepared: _RowsByKind, etas: Etas) -> Derivatives:
        etas = self._joined(self._of_base(etas), np.broadcast_to(etas[GATE], prepared.size))
        rows, parts = [prepared.zeros], [self._log_zero(pick(etas, prepared.zeros))]
        if prepared.positives.size:
            own = pick(etas, prepared.positives)
            drawn = self._from_base(self.base.derivatives(prepared.of_base, self._of_base(own)))
            rows, parts = [*rows, prepared.positives], [*parts, drawn + self._log_gate(own[GATE], passed=True)]
        return assemble(prepared.size, rows, parts)

    @abstractmethod
    def _log_zero(self, etas: Etas) -> Derivatives:
        """The log probability of a zero."""

    def _on_positives(self, response: Response, function: Any) -> PerRow:
        """A function of the base law's response in the positive rows, and zero in the others."""
        y = response["y"]
        positives = np.flatnonzero(y)
        return assemble(y.size, [positives], [function(self._base_response(y[positives])) if positives.size else 0.0])

    def constant(self, response: Response) -> PerRow:
        return self._on_positives(response, self.base.constant)

    def working_response(self, response: Response) -> Array:
        y, guess = response["y"], self._on_positives(response, self.base.working_response)
        return np.where(y > 0, guess, np.sum(guess) / max(np.count_nonzero(y), 1))

    def start(self, spread: float) -> tuple[float, ...]:
        return (0.0, *self.base.start(spread))

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        # A count law's unit is 1, since its link is the logarithm.
        return tuple(self._joined(self.base.units(self._of_base(etas)), 1.0))

    def forms(self, setting: Setting) -> list[Form]:
        own = [{self.places[a]: weight for a, weight in form.items()} for form in self.base.forms(setting)]
        return [*own, {GATE: 1.0}]

    def signs(self, response: Response) -> list[PerRow]:
        y = response["y"]
        return [*self.base.signs(self._base_response(y)), self.direction * np.where(y > 0, 1, -1)]

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        return self._joined(self.base.at_limit(setting, self._of_base(etas), limits[:-1]), etas[GATE] + limits[-1])

    def collapsed(self, response: Response, etas: Etas) -> bool:
        positives = np.flatnonzero(response["y"])
        own = self._base_response(response["y"][positives])
        return bool(positives.size) and self.base.collapsed(own, self._of_base(pick(etas, positives)))

    def _chances(self, gate: PerRow) -> tuple[Derivatives, Derivatives]:
        """The chances of passing the gate and of being stopped."""
        mean = self.link.expand(gate)
        rest = (-mean)._replace(value=np.exp(self.link.log_complement(gate).value).reshape(np.shape(gate)))
        passing, stopped = (mean, rest) if self.direction > 0 else (rest, mean)
        return self._from_gate(passing), self._from_gate(stopped)

    def _with_stand_ins(self, etas: Etas) -> Etas:
        """Where one equation makes a zero certain, finite stand-ins for what a limit has left of the other."""
        is_stopped = self._chances(etas[GATE])[0].value == 0
        is_empty = self._is_always_zero(etas[0]) & np.isnan(etas[GATE])
        if not np.any(is_stopped | is_empty):
            return etas
        later = [np.where(is_stopped & np.isnan(eta), 0.0, eta) for eta in etas[2:]]
        return [np.where(is_stopped, 0.0, etas[0]), np.where(is_empty, 0.0, etas[GATE]), *later]

    def _is_always_zero(self, eta: PerRow) -> PerRow:
        """Whether the base law gives nothing but zeros."""
        return np.False_

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return ("count",) if which == "pmf" else ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        if which in ("mean", "conditional", "latent"):
            return -np.inf if which == "latent" and not self.takes_exposure else 0.0, np.inf
        return 0.0, 1.0

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        def value_alone(name: str, own: Etas, stated: Setting) -> Derivatives:
            return Derivatives.constant(self.base.quantity(name, own, stated), len(own))

        return self._predicted(which, etas, setting, value_alone).value

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        return self._predicted(which, etas, setting, self.base.quantity_derivatives)

    def _predicted(self, which: str, etas: Etas, setting: Setting, of_base: Any) -> Any:
        """A prediction, given a function for the base law's. None if that has no answer."""
        etas = etas if which in ("latent", "conditional") else self._with_stand_ins(etas)
        own, (passing, stopped) = self._of_base(etas), self._chances(etas[GATE])
        if which == "prob":
            return passing * self._from_base(self._base_positive(own))
        base = self._base_quantity(which, own, {**setting, **self.window}, of_base)
        if base is None or which in ("latent", "conditional"):
            return base and self._from_base(base)
        drawn = passing * self._from_base(base)
        return drawn + stopped * (1.0 * (stated_count(setting) == 0)) if which == "pmf" else drawn

    @abstractmethod
    def _base_positive(self, etas: Etas) -> Derivatives:
        """The base law's chance of a positive value."""

    @abstractmethod
    def _base_quantity(self, which: str, etas: Etas, setting: Setting, of_base: Any) -> Derivatives | None:
        """The base law's share of a prediction."""

    @abstractmethod
    def _base_moments(self, etas: Etas) -> tuple[PerRow, PerRow]:
        """The base law's mean and variance."""

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind not in ("response", "pearson"):
            return super().residual(kind, response, etas)
        passing, stopped = (chance.value for chance in self._chances(etas[GATE]))
        mean, variance = self._base_moments(self._of_base(etas))
        return residual_from(kind, response["y"], passing * mean, passing * (variance + stopped * mean**2))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        y, etas = response["y"], self._with_stand_ins(etas)
        passing, stopped = (chance.value for chance in self._chances(etas[GATE]))
        drawn = self.base.probability_bounds(self._base_response(y), self._of_base(etas))
        return entrywise(lambda own, zero: passing * own + stopped * zero, drawn, (y > 0, True, y == 0, False))

    def natural(self, etas: Etas) -> NaturalParameters:
        of_base = self.base.natural(self._of_base(etas)).items()
        named = {
            "latent mean" if name == "mean" else name: (value, tuple(self.places[a] for a in uses), bounds)
            for name, (value, uses, bounds) in of_base
        }
        return named | {self.gate_name: (self.link.mean(etas[GATE]), (GATE,), UNIT_INTERVAL)}
