"""The table of estimates, in which each p-value comes from the same test as the interval beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.equation import Equation
from glmle.errors import DataError
from glmle.inference.covariance import Uncertainty
from glmle.inference.fit import Fit
from glmle.inference.profile import Profile
from glmle.inference.wald import Reference, check_alpha


@dataclass
class Coefficients:
    fit: Fit
    uncertainty: Uncertainty
    reference: Reference
    # "wald" or "profile".
    method: str

    def intervals(self, positions: Array, alpha: float) -> Array:
        if self.method == "wald":
            margins = self.reference.critical(alpha) * self.uncertainty.of_each[positions, None] * [-1, 1]
            return self.fit.estimate.params[positions, None] + margins
        check_alpha(alpha)
        return np.array([self._profile_interval(int(j), alpha) for j in positions]).reshape(-1, 2)

    def statistics(self, positions: Array) -> Array:
        """Each estimate over its error, or the signed root of its likelihood ratio against zero."""
        if self.method == "wald":
            with np.errstate(all="ignore"):
                return self.fit.estimate.params[positions] / self.uncertainty.of_each[positions]
        return np.array([self._signed_root(int(j)) for j in positions])

    def pvalues(self, positions: Array) -> Array:
        # A profile's cut-off is normal whatever the dispersion, as in R.
        return (self.reference if self.method == "wald" else Reference(None)).pvalues(self.statistics(positions))

    def table(self, positions: Array, alpha: float) -> pd.DataFrame:
        lower, upper = self.intervals(positions, alpha).T
        columns = {"estimate": self.fit.estimate.params[positions], "se": self.uncertainty.of_each[positions]}
        columns |= {"statistic": self.statistics(positions), "pvalue": self.pvalues(positions)}
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, [self.fit.spec.names[j] for j in positions])

    def _remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        """A profile takes many refits, and a Firth fit's summary needs it after the rows are gone."""
        known = self.fit.figure("profiles", dict)
        if name not in known:
            known[name] = compute()
        return known[name]

    def _profile_interval(self, j: int, alpha: float) -> list[float]:
        return self._remembered(
            f"interval {j} at {alpha}", lambda: list(map(float, Profile(self.fit, j).interval(alpha)))
        )

    def _signed_root(self, j: int) -> float:
        best = self.fit.estimate.params[j]
        if np.isnan(best) or not self.fit.dispersion > 0:
            return np.nan
        return self._remembered(f"statistic {j}", lambda: float(np.sign(best) * Profile(self.fit, j).root(0.0)))

    def ratios(self, alpha: float, kind: str | None) -> pd.DataFrame:
        """The exponentials of every equation's coefficients that are logarithms of ratios."""
        if kind == "hazard" and self.fit.spec.distribution.ratio_name != "hazard ratio":
            name, logarithms = "hazard ratio", self._log_hazard_ratios(alpha)
        else:
            named = _equations_of_ratios(self.fit)
            name = "; ".join(dict.fromkeys(name for _, name in named))
            logarithms = self.table(np.concatenate([_positions(equation) for equation, _ in named]), alpha)
        with np.errstate(over="ignore"):
            ratios = np.exp(logarithms[["estimate", "lower", "upper"]])
        return ratios.assign(pvalue=logarithms["pvalue"]).rename_axis(columns=name)

    def _log_hazard_ratios(self, alpha: float) -> pd.DataFrame:
        """Under proportional hazards they are the coefficients times a factor that depends on the scale alone."""
        (location, *others), estimate = self.fit.spec.equations, self.fit.estimate
        scales = [equation.positions.start for equation in others]
        constant = all(equation.is_constant for equation in others)
        factor = self.fit.spec.distribution.hazard_factor([0.0, *estimate.solution[scales]]) if constant else None
        if factor is None:
            raise DataError(
                "Hazard ratios need proportional hazards, as in a Weibull model with one scale or an exponential. "
                "For this model, compare predict(which='hazard') at chosen times."
            )
        own = _positions(location)
        if not others:
            table = self.table(own, alpha)
            ends = np.sort(factor.value * table[["lower", "upper"]].to_numpy(), axis=1)
            return table.assign(estimate=factor.value * table["estimate"], lower=ends[:, 0], upper=ends[:, 1])
        if self.method == "profile":
            raise DataError("This hazard ratio depends on the scale too, so it has only method='wald'.")
        gradients = factor.value * np.eye(len(estimate.solution))[own]
        gradients[:, scales] = np.outer(estimate.solution[own], factor.score[1:])
        values, errors = factor.value * estimate.params[own], self.uncertainty.errors(gradients)
        errors[~np.isfinite(values)] = np.nan
        return self.reference.table(values, errors, alpha, location.parameter_names)


def _positions(equation: Equation) -> Array:
    """Those of its formula's columns. Cuts are no ratios."""
    return equation.positions.start + np.arange(equation.width)


def _equations_of_ratios(fit: Fit) -> list[tuple[Equation, str]]:
    """Each with the name of its ratios. A constant scale or shape is no ratio; `natural_params` has it."""
    named = [
        (equation, name)
        for equation in fit.spec.equations
        if (name := fit.spec.distribution.ratio_of(equation.predictor))
        and not (equation.role == "spread" and equation.is_constant)
    ]
    if not any(equation.role == "location" for equation, _ in named):
        raise DataError("This model's coefficients are not logarithms of ratios. Use get_margeff() instead.")
    return named
