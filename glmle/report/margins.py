"""What `margins` and `get_margeff` return."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmle.adapter.hypotheses import ContrastResults, each_test, joint_test
from glmle.arrays import Array, as_list
from glmle.errors import check_choice
from glmle.inference import contrasts, wald
from glmle.inference.effects import OUTCOME, VARIABLE, Averages
from glmle.report import drawing
from glmle.report.text_table import Summary, estimates_table

MEASURES = {
    "margin": "average prediction",
    "dy/dx": "marginal effect",
    "ey/ex": "elasticity",
    "ey/dx": "semi-elasticity ey/dx",
    "dy/ex": "semi-elasticity dy/ex",
}


class Heading(NamedTuple):
    """What some margins are, in words."""

    # One of `MEASURES`.
    measure: str
    which: str
    where: str
    is_difference: bool = False

    @property
    def short(self) -> str:
        text = "difference in " * self.is_difference + MEASURES[self.measure]
        # "(mean)" would read as "at the mean".
        return text[0].upper() + text[1:] + ("" if self.which == "mean" else f" ({self.which})")

    @property
    def title(self) -> str:
        kind = "predictive margins" if self.measure == "margin" else "marginal effects"
        method = "" if self.measure in ("margin", "dy/dx") else f", {self.measure}"
        kind = "differences in " * self.is_difference + kind
        return f"{kind.capitalize()} (which={self.which!r}{method}), {self.where}"


class Margins:
    """Average predictions, marginal effects or differences between them, with a joint covariance by the delta method.

    Rows are labelled by outcome, by variable, by each list of values that was set, and by group, as far as those apply.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : Series
        The estimates and their tests against zero, under statsmodels' names.
    margeff_cov : DataFrame
        The same as `cov_params`.
    results : MLEResults
        The fit that they come from.
    """

    def __init__(self, results: Any, averages: Averages, heading: Heading, adjust: str | None = None) -> None:
        self.results, self._averages, self._heading, self._adjust = results, averages, heading, adjust
        self._uncertainty, self._gradients = results._uncertainty_of(averages.gradients)
        self._reference = results._reference
        labels = averages.labels
        if labels.shape[1] > 1:
            index = pd.MultiIndex.from_frame(labels)
        else:
            index = pd.Index(labels.iloc[:, 0].tolist() if labels.shape[1] else ["overall"])
            index.name = labels.columns[0] if labels.shape[1] > averages.subjects else None
        with np.errstate(invalid="ignore"):
            # Opposite infinities leave an effect undetermined.
            values = averages.values + self._uncertainty.estimate.departures(self._gradients)
        self.margeff = pd.Series(values, index)
        self.margeff_se = pd.Series(self._uncertainty.errors(self._gradients), index)
        if self._uncertainty.estimate.limit is not None:
            # What lies wholly at the limit is not known exactly, though no finite parameter moves it.
            self.margeff_se[~self._gradients.any(axis=1) | ~np.isfinite(values)] = np.nan

    def cov_params(self) -> pd.DataFrame:
        """The joint covariance of the estimates."""
        matrix, unknown = self._uncertainty.of(self._gradients), self.margeff_se.isna().to_numpy()
        matrix[unknown] = matrix[:, unknown] = np.nan
        return pd.DataFrame(matrix, self.margeff.index, self.margeff.index)

    @cached_property
    def margeff_cov(self) -> pd.DataFrame:
        return self.cov_params()

    @property
    def tvalues(self) -> pd.Series:
        return self.summary_frame()["statistic"]

    @property
    def pvalues(self) -> pd.Series:
        return self.summary_frame()["pvalue"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, in the columns 0 and 1."""
        return self.summary_frame(alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns ``estimate``, ``se``, ``statistic``, ``pvalue``, ``lower`` and ``upper``.

        The interval of an average prediction stays in its range, as those of `get_prediction` do.
        """
        values, errors = self.margeff.to_numpy(), self.margeff_se.to_numpy()
        wald.check_alpha(alpha)
        if self._adjust:
            alpha = contrasts.adjusted_alpha(alpha, int((errors > 0).sum()) or 1, self._adjust)
        frame = self._reference.table(values, errors, alpha, self.margeff.index)
        if self._adjust:
            frame["pvalue"] = contrasts.adjusted_pvalues(frame["pvalue"].to_numpy(), self._adjust)
        if self._averages.bounds is not None:
            margins = self._reference.critical(alpha) * errors
            frame["lower"], frame["upper"] = wald.interval_within(values, margins, *self._averages.bounds)
        return frame

    def pairwise(self, adjust: str | None = None, across: str | Sequence[str] | None = None) -> Margins:
        """The difference of each pair of rows, later less earlier.

        Parameters
        ----------
        adjust : str, optional
            Correct the p-values for their number: ``"bonferroni"``, ``"sidak"``, ``"holm"``, ``"holm-sidak"``,
            ``"hochberg"``, ``"hommel"``, ``"BH"`` or ``"BY"``. Intervals are then Bonferroni's, or Sidak's.
        across : str or list of str, optional
            Pair only rows that agree in all labels but these. By default those are the values that were set and the
            groups, so that each variable's effect on each outcome is compared with itself.

        Returns
        -------
        Margins
        """
        adjust = None if adjust == "none" else adjust
        if adjust is not None:
            check_choice("adjust", adjust, contrasts.ADJUSTMENTS)
        differences = contrasts.pairwise(self._averages, as_list(across) or None)
        return Margins(self.results, differences, self._heading._replace(is_difference=True), adjust=adjust)

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear hypotheses, as a fit does. Text names rows by label or as b1, b2 and so on: ``"b3 - b1 = 0"``."""
        matrix, values = self._hypothesis(r_matrix)
        gradients = matrix @ self._gradients
        effects = matrix @ self._averages.values + self._uncertainty.estimate.departures(gradients)
        return each_test(effects, self._uncertainty.errors(gradients), values, self._reference.df)

    def wald_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear hypotheses jointly; they are given as for `t_test`."""
        matrix, values = self._hypothesis(r_matrix)
        gradients, df = matrix @ self._gradients, self._reference.df
        # To first order, the hypothesis is one about the parameters.
        implied = values - matrix @ self._averages.values + gradients @ self._uncertainty.estimate.solution
        return joint_test(*wald.joint_statistic(self._uncertainty, gradients, implied), df)

    def _hypothesis(self, hypothesis: Any) -> tuple[Any, Array]:
        """R and q. R is sparse, so that a row which it leaves out may be NaN."""
        names = self._names
        if not isinstance(hypothesis, str):
            matrix, values = wald.constraints(hypothesis, names)
            return sparse.csr_array(matrix), values
        rows = {f"b{j + 1}": j for j in range(len(names))} | {name: j for j, name in enumerate(names)}
        matrix, values = wald.constraints(hypothesis, list(rows))
        return sparse.csr_array(matrix @ np.eye(len(names))[list(rows.values())]), values

    def _describe(self, columns: Sequence[str]) -> list[str]:
        """Some of each row's labels, as text."""
        labels = self._averages.labels
        bare = [name for name in labels.columns[: self._averages.subjects] if name == VARIABLE]
        texts = [[f"{name}=" * (name not in bare) + contrasts.value_text(x) for x in labels[name]] for name in columns]
        return [", ".join(row) for row in zip(*texts)] if texts else [""] * len(labels)

    @property
    def _names(self) -> list[str]:
        return [name or "overall" for name in self._describe(self._averages.labels.columns)]

    @property
    def _places(self) -> list[tuple[str | None, str]]:
        """In a table, each outcome heads a block."""
        labels = self._averages.labels
        if OUTCOME not in labels.columns[: self._averages.subjects] or labels.shape[1] == 1:
            return [(None, name) for name in self._names]
        return list(zip(map(contrasts.value_text, labels[OUTCOME]), self._describe(labels.columns[1:])))

    @property
    def _notes(self) -> list[str]:
        notes = list(self._averages.notes)
        if self._adjust:
            intervals = "Sidak" if self._adjust == "sidak" else "Bonferroni"
            notes.append(f"P-values are adjusted by the {self._adjust} method, and intervals by {intervals}'s.")
        return notes

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as a statsmodels summary."""
        frame, heading = self.summary_frame(alpha).set_axis(self._names), self._heading
        first = "difference" if heading.is_difference else heading.measure
        notes = [f"Covariance: {self._uncertainty.covariance.description}.", *self._notes]
        if self.margeff_se.isna().any():
            notes.append("nan marks what the fit does not determine, through aliasing, separation or a boundary.")
        return Summary([estimates_table(frame, self._reference.letter, alpha, first, heading.title)], notes)

    def plot(
        self,
        x: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
        *,
        curve: bool | None = None,
        label: Any = None,
        color: Any = None,
    ) -> Any:
        """Plot the estimates along one of their labels, with a series for each value of the others.

        Parameters
        ----------
        x : str, optional
            The label to plot along; by default the last that gives curves.
        alpha : float
        ax : matplotlib Axes, optional
        curve : bool, optional
            Draw curves in bands, as is usual for a numeric variable at over two values; or points with intervals.
        label : str, optional
            For the legend.
        color : optional
            One colour, or a list with one for each series.

        Returns
        -------
        matplotlib Axes
        """
        averages, frame = self._averages, self.summary_frame(alpha)
        labels = averages.labels if averages.labels.shape[1] else pd.DataFrame({"": ["overall"]})
        varying = [name for name in labels if labels[name].nunique() > 1]
        curves = [
            name for name in varying if name not in (*averages.factors, OUTCOME) and labels[name].dtype.kind in "iufM"
        ]
        curves = [name for name in curves if labels[name].nunique() > 2]
        if x is None:
            # With nothing else to go along, outcomes make the rows; otherwise they make series.
            x = (curves[-1:] or [name for name in varying if name != OUTCOME] or varying or list(labels))[0]
        check_choice("x", x, labels.columns)
        curve = x in curves if curve is None else curve
        others = [name for name in varying if name != x]
        codes, series = pd.factorize(np.array(self._describe(others), dtype=object))
        colors = drawing.series_colors(color, len(series), ", ".join(others))
        measure = self._heading.short
        if VARIABLE in labels.columns[: averages.subjects] and VARIABLE not in (x, *varying):
            measure += f" of {labels[VARIABLE][0]}"
        ax = drawing.axes(ax, *((x, measure) if curve else (measure, "" if x == VARIABLE else x)))
        if self._heading.measure != "margin" or self._heading.is_difference:
            (ax.axhline if curve else ax.axvline)(0, **drawing.GUIDE)
        for code, name in enumerate(series):
            places = labels[x][codes == code]
            numbers = frame[codes == code][["estimate", "lower", "upper"]].to_numpy().T
            style = {"label": drawing.series_label(label, name), "color": colors[code]}
            if curve:
                drawing.band(ax, places.to_numpy(), *numbers, **style)
            else:
                drawing.intervals(ax, [contrasts.value_text(place) for place in places], *numbers, **style)
        return drawing.finished(ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
