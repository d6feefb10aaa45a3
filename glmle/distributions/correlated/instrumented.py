"""A probit or a Tobit with a regressor whose own error is correlated with the response's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Derivatives, Distribution, Etas, Response, Setting
from glmle.distributions.correlated.base import Correlated, bounded
from glmle.distributions.correlated.orthant import NORMAL

# In standard deviations: a mean this far past a limit makes censoring certain.
BEYOND = 1e4


class Instrumented(Correlated):
    """A structural law, whose predictors come first, and the normal regression of the endogenous "other".

    Predictions and residuals are those of the structural law, in which that regressor is set from outside.
    """

    corrects_first = True

    def __init__(self, structural: Distribution) -> None:
        self.structural, self.count = structural, len(structural.predictors)
        self.predictors = (*structural.predictors, "first", "first:log_scale", "atanh_rho")
        self.quantities = structural.quantities
        self.first_stage = self.count

    @property
    def name(self) -> str:
        return f"instrumented {self.structural.name}"

    def prepare(self, response: Response) -> Any:
        return self.structural.prepare(response), response["other"]

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        mean, *log_scale, first, first_log_scale, t = Derivatives.variables([*etas[:-1], bounded(etas[-1])])
        error = (prepared[1] - first) * (-first_log_scale).exp()
        cosh = Derivatives.univariate(np.cosh(t.value), np.sinh(t.value), np.cosh(t.value)).chain(t)
        sinh = Derivatives.univariate(np.sinh(t.value), np.cosh(t.value), np.sinh(t.value)).chain(t)
        # Given the first stage's error, the structural one has a mean and is narrower by cosh(t).
        if log_scale:
            narrowed = log_scale[0] - cosh.log()
            given = [mean + error * (sinh * narrowed.exp()), narrowed]
        else:
            given = [mean * cosh + error * sinh]
        response = self.structural.derivatives(prepared[0], [each.value for each in given]).chain(*given)
        return response + (NORMAL.log_density(error.value).chain(error) - first_log_scale)

    def working_response(self, response: Response) -> Array:
        return self.structural.working_response(response)

    def guesses(self, response: Response) -> list[PerRow]:
        endogenous = response["other"]
        spread = endogenous.std() or abs(endogenous[0]) or 1.0
        return [*self.structural.guesses(response), endogenous, np.log(spread), None]

    def start(self, spread: float) -> tuple[float, ...]:
        return *self.structural.start(spread), 0.0, 0.0, 0.0

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        return *self.structural.units(etas[: self.count]), np.exp(etas[-2]), 1.0, 1.0

    def signs(self, response: Response) -> list[PerRow]:
        return [*self.structural.signs(response), 0, 0, 0]

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        moved = super().at_limit(setting, etas, limits)
        if "lower" in setting:
            # The row still has its first stage, so it is evaluated, at a mean that is remote in its own units.
            limit = np.where(np.isinf(setting["lower"]), setting["upper"], setting["lower"])
            moved[0] = np.where(np.isinf(moved[0]), limit + np.sign(moved[0]) * BEYOND * np.exp(etas[1]), moved[0])
        return moved

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.structural.quantity(which, etas[: self.count], setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        own = self.structural.quantity_derivatives(which, etas[: self.count], setting)
        return None if own is None else own.placed(range(self.count), len(etas))

    def quantity_reads(self, which: str) -> tuple[int, ...]:
        return tuple(range(self.count))

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return self.structural.quantity_needs(which)

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return self.structural.quantity_range(which, setting)

    def quantity_interval(self, which: str, etas: Etas, at: Derivatives, margin: Array) -> tuple[PerRow, PerRow] | None:
        return self.structural.quantity_interval(which, etas[: self.count], at, margin)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind not in ("response", "pearson"):
            return super().residual(kind, response, etas)
        return self.structural.residual(kind, response, etas[: self.count])

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return self.structural.probability_bounds(response, etas[: self.count])
