"""What the laws with a correlation share."""

from __future__ import annotations

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Derivatives, Distribution, Etas, Setting
from glmle.distributions.correlated.orthant import NORMAL
from glmle.distributions.records import DeclaredLimit

# This atanh_rho stands for an infinite one: rho is 1 to within rounding, and the information can still be inverted.
PERFECT = 18.0

Natural = dict[str, tuple[PerRow, tuple[int, ...], tuple[float, float]]]


def bounded(atanh_rho: PerRow) -> PerRow:
    return np.minimum(np.maximum(atanh_rho, -PERFECT), PERFECT)


def log_probit(index: Derivatives) -> Derivatives:
    """log Phi(index)."""
    return NORMAL.log_lower(np.atleast_1d(index.value)).chain(index)


def probit(index: Derivatives) -> Derivatives:
    """Phi(index)."""
    density = np.exp(NORMAL.log_density(index.value).value)
    return Derivatives.univariate(special.ndtr(index.value), density, -index.value * density).chain(index)


def probit_guess(y: Array) -> Array:
    """Least squares on this has about a probit's slopes."""
    return 2.6 * y - 1.3


class Correlated(Distribution):
    """Its last predictor is "atanh_rho". The response of the other equation is "other"."""

    takes_exposure = False
    ratio_name = None
    perfect_correlation: float | None = PERFECT
    # What to add to the note of a fit at a perfect correlation.
    advice_at_an_end = ""

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple("spread" if name.endswith(("log_scale", "rho")) else "location" for name in self.predictors)

    @property
    def limits(self) -> tuple[DeclaredLimit, ...]:  # type: ignore[override]
        note = "The likelihood is highest where the two errors are perfectly correlated, at rho = {}."
        note += self.advice_at_an_end
        return tuple(DeclaredLimit(len(self.predictors) - 1, side, note.format(side)) for side in (-1, 1))

    @property
    def without_intercept(self) -> tuple[int, ...]:  # type: ignore[override]
        # With no regressors, little or nothing tells a correction from the first equation's own intercept.
        return (len(self.predictors) - 1,) if self.corrects_first else ()

    @property
    def fading(self) -> list[int]:
        # The likelihood grows corners on the way to a perfect correlation, which is followed step by step instead.
        return []

    def ratio_of(self, predictor: int) -> str | None:
        return None

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        at = self.quantity_derivatives(which, [np.clip(eta, -1e100, 1e100) for eta in etas], setting)
        assert at is not None
        return np.where(np.abs(at.value) > 1e99, at.value * np.inf, at.value)

    def natural(self, etas: Etas) -> Natural:
        natural: Natural = {}
        for a, name in enumerate(self.predictors):
            if name.endswith("log_scale"):
                natural[name.replace("log_scale", "sd")] = np.exp(etas[a]), (a,), (0.0, np.inf)
        rho: PerRow = np.where(np.abs(etas[-1]) >= PERFECT, np.sign(etas[-1]), np.tanh(etas[-1]))
        return natural | {"rho": (rho[()], (len(etas) - 1,), (-1.0, 1.0))}
