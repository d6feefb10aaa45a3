"""Any law of one location, with a normal intercept that the rows of a group share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import (
    POSITIVE,
    UNIT_INTERVAL,
    Distribution,
    Etas,
    NaturalParameters,
    Response,
    Setting,
)
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.grouped import Grouped
from glmle.distributions.population import Population
from glmle.distributions.quadrature import Integral
from glmle.distributions.records import Coupling, DeclaredLimit
from glmle.distributions.wrapper import WithSpread
from glmle.errors import DataError

SUFFIX = " with a random intercept"
NO_VARIANCE = "The groups differ no more than chance would have them, so log_sd is -inf and the fit is the pooled one."
TOO_WIDE = (
    "The likelihood keeps rising as the sd of the random intercept grows, past where it can be integrated. "
    "That happens when the responses within each group are all alike, or the predictors foretell how they differ."
)


class RandomIntercept(Grouped, WithSpread):
    """The predictors are the inner law's, followed by "log_sd". Predictions are for the population of groups."""

    def __init__(self, inner: Distribution) -> None:
        super().__init__(inner, "log_sd")
        self.limits = (DeclaredLimit(self.last, -1, NO_VARIANCE), *inner.limits)
        self.ratio_name = inner.ratio_name
        self.multimodal, self.other_levels, self.is_opaque = inner.multimodal, inner.other_levels, inner.is_opaque
        self.takes_exposure, self.without_intercept = inner.takes_exposure, inner.without_intercept
        self.degeneracy, self.out_of_reach = inner.degeneracy, (self.last, TOO_WIDE)
        self.population = Population(inner)
        if self.population.has_correlation and not self.outcomes:
            self.quantities += ("icc",)

    @property
    def name(self) -> str:
        return self.inner.name + SUFFIX

    def nests(self, name: str) -> str | None:
        place = self.inner.nests(name.removesuffix(SUFFIX))
        return place if name.endswith(SUFFIX) else place and "edge"

    def embed(self, name: str, etas: Etas) -> Etas:
        has_sd = name.endswith(SUFFIX)
        inner = list(self.inner.embed(name.removesuffix(SUFFIX), etas[:-1] if has_sd else etas))
        return [*inner, *[0.0] * (self.last - len(inner)), etas[-1] if has_sd else 0.0]

    def ratio_of(self, predictor: int) -> str | None:
        return None if predictor == self.last else self.inner.ratio_of(predictor)

    def hazard_factor(self, constants: Etas) -> Derivatives | None:
        factor = self.inner.hazard_factor(constants[:-1])
        return factor and factor.placed(range(self.last), self.last + 1)

    def prepare(self, response: Response) -> Integral:
        return Integral(self.inner, response)

    def coupled(self, prepared: Integral, etas: Etas, couple: Callable[[Coupling], None] | None) -> Derivatives:
        return prepared.derivatives(etas, couple)

    def group_effects(self, prepared: Integral, etas: Etas) -> tuple[Array, Array]:
        mode, spread = prepared.modes(etas, within=1e-9)
        return prepared.runs.spread(np.exp(etas[-1]) * mode), prepared.runs.spread(np.exp(etas[-1]) * spread)

    def start(self, spread: float) -> tuple[float, ...]:
        sd = 0.7 if self.is_discrete or not 0 < spread < np.inf else 0.6 * spread
        return (*self.inner.start(0.8 * spread), np.log(sd))

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        return (*self.inner.units(etas[:-1]), 1.0)

    def needed(self, response: Response) -> list[PerRow]:
        return [*self.inner.needed(response), True]

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        return [*self.inner.at_limit(setting, etas[:-1], limits[:-1]), etas[-1] + np.ravel(limits[-1])[0]]

    def collapsed(self, response: Response, etas: Etas) -> bool:
        return self.inner.collapsed(response, etas[:-1])

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.population.quantity(which, etas, setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        return self.population.quantity_derivatives(which, etas, setting)

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return () if which == "icc" else self.inner.quantity_needs(which)

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return (0.0, 1.0) if which == "icc" else super().quantity_range(which, setting)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind != "response":
            raise DataError(f"A model with a random intercept has no {kind} residuals; use resid_quantile().")
        return self.population.average(lambda at, rows: self.inner.residual(kind, rows, at), etas, response)

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return self.population.average(lambda at, rows: self.inner.probability_bounds(rows, at), etas, response)

    def natural(self, etas: Etas) -> NaturalParameters:
        found = self.inner.natural(etas[:-1])
        # The law's own "sd", or "sigma", is that within a group.
        found = {"sd_within" if name == "sd" else name: each for name, each in found.items()}
        found["sd"] = np.exp(etas[-1]), (self.last,), POSITIVE
        if self.inner.latent_variance(etas[:-1]) is not None:
            spreads = tuple(a for a, role in enumerate(self.roles) if role == "spread")
            found["icc"] = self.population.correlation(etas), spreads, UNIT_INTERVAL
        return found
