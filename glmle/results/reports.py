"""Summaries, comparisons and plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmle.errors import check_choice
from glmle.inference.effects import Predictions
from glmle.report import plots
from glmle.report.compare import compare
from glmle.report.summary import summarise
from glmle.report.text_table import Summary
from glmle.results.inference import Inference
from glmle.results.rowwise import RowWise


class Reports(Inference, RowWise):
    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        *,
        style: str = "statsmodels",
        method: str | None = None,
    ) -> Summary:
        """The estimates, with all that a reader must know about the fit.

        Parameters
        ----------
        yname, xname, title : optional
            Other names for the response, the parameters and the table.
        alpha : float
            One minus the level of the intervals.
        style : {"statsmodels", "r"}
            ``"r"`` lays the table out as R's ``summary`` does, in R's order of terms.
        method : {"wald", "profile"}, optional
            The kind of interval and test, as for `conf_int`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        check_choice("style", style.lower() if isinstance(style, str) else style, ["statsmodels", "r"])
        response = yname or self.model.endog_names
        return summarise(self, self._coefficients(method), xname, alpha, response, title, style.lower())

    def compare_glm(self, other: Any = None) -> pd.DataFrame:
        """Set the estimates beside those of statsmodels' GLM, fitted independently.

        For a censored model that is the GLM which ignores the censoring.

        Parameters
        ----------
        other : optional
            Compare with this instead: a fitted statsmodels result, or a table of published coefficients and
            standard errors by name. R's and patsy's spellings of the names both work.

        Returns
        -------
        DataFrame
            The columns ``coef``, ``glm_coef``, ``coef_diff``, ``se``, ``glm_se`` and ``se_diff``. It prints with a
            note on why they differ, which is also in ``attrs["note"]``.
        """
        return compare(self, self._fit, other)

    def __repr__(self) -> str:
        what = f"{self.model.title}: {self.model.formula}" if self.model.formula else self.model.title
        return f"<MLEResults {what}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def plot_coefficients(self, params: Any = None, alpha: float = 0.05, ax: Any = None) -> Any:
        """Plot estimates with their intervals, by default the formula's own without the intercept. Returns the Axes."""
        if params is None and self._fit.spec.function is None:
            layout = self._fit.spec.dataset.recipe.layouts[0]
            params = [j for j in range(len(layout.names)) if j != layout.intercept] or None
        return plots.coefficients(self.summary_frame(alpha).iloc[self._positions(params)], alpha, ax)

    def plot_effect(
        self,
        variable: str,
        which: str = "mean",
        values: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        over: Any = None,
        label: Any = None,
        color: Any = None,
        **options: Any,
    ) -> Any:
        """Plot the average prediction as one variable takes `values`, with its intervals. Returns the Axes.

        There is a series with the variable `by` set to each of its levels, and for each value in `at` and group of
        `over`, which are as for `margins`.
        """
        predictions = Predictions(self._fit, which, options)
        effect = predictions.settable(variable)
        levels = predictions.few_values(effect, 2)
        if values is None:
            values = levels or np.linspace(*predictions.extents([effect])[0], 40)
        stated = {**(at or {}), variable: values if np.ndim(values) else [values]}
        margins = self.margins(by, at=stated, over=over, which=which, **options)
        return margins.plot(variable, alpha, ax, curve=not levels and np.size(values) > 1, label=label, color=color)

    def plot_residuals(self, kind: str = "fitted", seed: Any = 0, ax: Any = None) -> Any:
        """Plot quantile residuals against the linear predictor, or with ``"qq"`` the normal. Returns the Axes.

        A quasi family, which has none, gets its Pearson residuals over the root of the dispersion.
        """
        self._fit.spec.dataset.require_memory("plot_residuals")
        family, linear = self._fit.spec.family, np.asarray(self.predict(which="linear"))
        if family is not None and family.quasi:
            return plots.residuals(
                linear, np.asarray(self.resid_pearson) / self.scale**0.5, "Pearson residual", kind, ax
            )
        return plots.residuals(linear, np.asarray(self.resid_quantile(seed)), "Quantile residual", kind, ax)

    def plot_survival(self, by: str | None = None, ax: Any = None) -> Any:
        """Plot average fitted survival over the Kaplan-Meier curve, for each value of `by`. Returns the Axes."""
        return plots.survival(self._fit, by, ax)

    def plot_loglike(self, param: str | int = 0, values: Any = None, ax: Any = None) -> Any:
        """Plot the log-likelihood in one parameter, the others at their estimates. Returns the Axes."""
        return plots.loglike(self._fit, self._position(param), values, ax)

    def plot_contour(self, x: str | int = 0, y: str | int = 1, ax: Any = None) -> Any:
        """Plot the log-likelihood's contours in two parameters, with the optimiser's path. Returns the Axes."""
        positions = [self._position(x), self._position(y)]
        return plots.contour(self._fit, positions, self.trace.to_numpy()[:, positions], ax)

    def plot_profile(self, param: str | int = 0, alpha: float = 0.05, ax: Any = None) -> Any:
        """Plot one parameter's profile log-likelihood, with its interval. Returns the Axes."""
        self._require_likelihood("A profile")
        return plots.profile(self._fit, self._position(param), alpha, ax)
