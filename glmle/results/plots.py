"""Plots. Each draws on `ax`, or on new Axes, and returns the Axes; `label` and `color` tell fits on one Axes apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmle.arrays import as_list
from glmle.errors import DataError
from glmle.inference.effects import MOST_VALUES, Predictions
from glmle.inference.terms import slopes_of
from glmle.report import likelihood_plots, plots, survival_plots
from glmle.results.inference import Inference
from glmle.results.rowwise import RowWise


class Plots(Inference, RowWise):
    def plot_coefficients(
        self,
        params: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
        *,
        ratios: bool | str = False,
        rename: Mapping[str, str] | None = None,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot estimates with their intervals: by default the slopes, without intercepts or scales. Returns the Axes.

        With ``ratios=True``, or ``"hazard"``, it is a forest plot of `ratios`. `rename` labels the parameters.
        """
        frame = self.ratios(alpha, kind=None if ratios is True else ratios) if ratios else self.summary_frame(alpha)
        if params is None:
            params = slopes_of([each for each in self._fit.spec.equations if each.role == "location"])
            names = [self._names[j] for j in params if self._names[j] in frame.index] or list(frame.index)
        else:
            names = [self._names[j] for j in self._positions(params)]
        for name in names:
            if name not in frame.index:
                raise DataError(f"{name} is not the logarithm of a ratio.")
        shown = frame.loc[names].set_axis(plots.parameter_labels(names, rename or {}))
        return plots.coefficients(shown, alpha, str(frame.columns.name) if ratios else None, ax, label, color)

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

        There is a series with `by` set to each of its levels or, if the model lacks it, for each of its groups. `at`
        and `over` are as for `margins`, and add more.
        """
        predictions = Predictions(self._fit, which, options)
        effect = predictions.settable(variable)
        in_data, most = predictions.reads(variable), 2 if predictions.is_numeric(effect) else MOST_VALUES
        levels = predictions.few_values(effect, most) if in_data or values is None else None
        if values is None:
            values = levels or predictions.evenly_spaced(effect, 40)
        if by is not None and over is None and not predictions.reads(by):
            by, over = None, by
        stated = {**(at or {}), variable: as_list(values)}
        margins = self.margins(by, at=stated, over=over, which=which, **options)
        return margins.plot(variable, alpha, ax, curve=not levels and np.size(values) > 1, label=label, color=color)

    def plot_residuals(
        self,
        kind: str = "fitted",
        seed: Any = 0,
        ax: Any = None,
        *,
        by: Any = None,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot quantile residuals against the linear predictor, or with ``"qq"`` the normal. Returns the Axes.

        A quasi family, which has none, gets its Pearson residuals over the root of the dispersion.
        """
        series, family = plots.split(self._fit, "plot_residuals", by, label, color), self._fit.spec.family
        if family is not None and family.quasi:
            name, values = "Pearson residual", np.asarray(self.resid_pearson) / self.scale**0.5
        else:
            name, values = "Quantile residual", np.asarray(self.resid_quantile(seed))
        return plots.residuals(np.asarray(self.predict(which="linear")), values, name, kind, series, ax)

    def plot_calibration(
        self,
        bins: int = 10,
        alpha: float = 0.05,
        ax: Any = None,
        *,
        by: Any = None,
        outcome: Any = None,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot the share of successes, with Wilson's interval, in bins of predicted probability. Returns the Axes.

        A response with several levels has a series for each, unless `outcome` picks one.
        """
        series = plots.split(self._fit, "plot_calibration", by, label, color)
        return plots.calibration(self._fit, series, self.predict, outcome, bins, alpha, ax)

    def plot_rootogram(
        self, highest: int | None = None, ax: Any = None, *, label: Any = None, color: Any = None
    ) -> Any:
        """Hang each count's observed frequency from the expected one, on a root scale. Returns the Axes.

        A bar that ends below zero is a count that the model expects too rarely. `highest` is the last count shown.
        """
        (series,) = plots.split(self._fit, "plot_rootogram", None, label, color)
        return plots.rootogram(self._fit, series, highest, ax)

    def plot_survival(
        self,
        by: Any = None,
        ax: Any = None,
        *,
        until: float | None = None,
        observed: bool = True,
        alpha: float = 0.05,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot the average fitted survival in its band, for each group of `by`. Returns the Axes.

        It runs to `until`, and is dashed beyond the data. With `observed`, the Kaplan-Meier curve is under it, if
        the rows are exact or censored on the right.
        """
        series = plots.split(self._fit, "plot_survival", by, label, color)
        return survival_plots.survival(self._fit, self._half_widths(alpha), series, until, observed, ax)

    def plot_hazard(
        self,
        by: Any = None,
        ax: Any = None,
        *,
        until: float | None = None,
        observed: bool = True,
        alpha: float = 0.05,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot the hazard of `plot_survival`'s curve, over the observed events per time at risk. Returns the Axes."""
        series = plots.split(self._fit, "plot_hazard", by, label, color)
        return survival_plots.hazard(self._fit, self._half_widths(alpha), series, until, observed, ax)

    def plot_loglike(
        self, param: str | int = 0, values: Any = None, ax: Any = None, *, label: Any = None, color: Any = None
    ) -> Any:
        """Plot the log-likelihood in one parameter, the others at their estimates. Returns the Axes."""
        return likelihood_plots.loglike(self._fit, self._position(param), values, ax, label, color)

    def plot_contour(self, x: str | int = 0, y: str | int = 1, ax: Any = None) -> Any:
        """Plot the log-likelihood's contours in two parameters, with the optimiser's path. Returns the Axes."""
        positions = [self._position(x), self._position(y)]
        return likelihood_plots.contour(self._fit, positions, self.trace.to_numpy()[:, positions], ax)

    def plot_profile(
        self, param: str | int = 0, alpha: float = 0.05, ax: Any = None, *, label: Any = None, color: Any = None
    ) -> Any:
        """Plot one parameter's profile log-likelihood, with its interval. Returns the Axes."""
        self._require_likelihood("A profile")
        return likelihood_plots.profile(self._fit, self._position(param), alpha, ax, label, color)
