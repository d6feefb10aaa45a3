"""A discrete response whose latent variable has a scale that varies between rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Response, Setting
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.wrapper import WithSpread

LARGEST_LOG_SCALE = 100.0


class Scaled(WithSpread):
    """Another distribution, with each of its predictors divided by exp(log_scale)."""

    takes_exposure = False
    ratio_name = None

    def __init__(self, inner: Distribution) -> None:
        super().__init__(inner, "log_scale")
        # The response shows only the ratio of the predictors to the scale.
        self.divisor, self.without_intercept = self.last, (self.last,)

    @property
    def name(self) -> str:
        return f"scaled {self.inner.name}"

    def nests(self, name: str) -> str | None:
        return super().nests(name) or self.inner.nests(name)

    def _standardised(self, etas: Etas) -> list[PerRow]:
        return [eta * np.exp(-etas[-1]) for eta in etas[:-1]]

    def _chained(self, inner: Derivatives, etas: Etas) -> Derivatives:
        *locations, log_scale = Derivatives.variables(etas)
        inverse_scale = (-log_scale).exp()
        return inner.chain(*(location * inverse_scale for location in locations))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        return self.inner.frozen(self._standardised(etas), dispersion)

    def prepare(self, response: Response) -> Any:
        return self.inner.prepare(response)

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        return self._chained(self.inner.derivatives(prepared, self._standardised(etas)), etas)

    def loglike(self, prepared: Any, etas: Etas) -> Array:
        return self.inner.loglike(prepared, self._standardised(etas))

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        triangle = self.inner.information(response, self._standardised(etas))
        # The score has no expectation, which leaves the curvature's part of the chain rule.
        return self._chained(Derivatives(0.0, (0.0,) * (len(etas) - 1), triangle), etas).hessian

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        # Once every location has gone, the scale no longer matters.
        sizes = (sum(map(np.abs, form.values())) for form in self.inner.forms(setting))
        staying = sum(size * (limit == 0) for size, limit in zip(sizes, limits))
        log_scale = etas[-1] + np.where(staying == 0, 0.0, limits[-1])
        near = np.where(np.isinf(log_scale), np.sign(log_scale) * LARGEST_LOG_SCALE, log_scale)
        inner = self.inner.at_limit(setting, self._standardised([*etas[:-1], near]), limits[:-1])
        return [*(eta * np.exp(near) for eta in inner), near]

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.inner.quantity(which, self._standardised(etas), setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        inner = self.inner.quantity_derivatives(which, self._standardised(etas), setting)
        return None if inner is None else self._chained(inner, etas)

    def latent_variance(self, etas: Etas) -> PerRow | None:
        variance = self.inner.latent_variance(etas[:-1])
        return variance and variance * np.exp(2 * etas[-1])

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        return self.inner.residual(kind, response, self._standardised(etas))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return self.inner.probability_bounds(response, self._standardised(etas))
