"""What `get_prediction` and `get_margeff` return."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from glmle.arrays import Array
from glmle.inference.covariance import Uncertainty
from glmle.inference.wald import Reference
from glmle.report.text_table import Summary, estimates_table


class Prediction:
    """Predictions with their standard errors.

    Attributes
    ----------
    predicted, se : Series
        Also under statsmodels' GLM names, ``predicted_mean`` and ``se_mean``.
    """

    def __init__(self, frame_at: Callable[[float], Any]) -> None:
        self._frame_at, self._usual = frame_at, frame_at(0.05)

    def summary_frame(self, alpha: float = 0.05) -> Any:
        """The columns ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``. Intervals stay in the quantity's range."""
        return self._usual.copy() if alpha == 0.05 else self._frame_at(alpha)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The intervals, as two columns."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].values

    @property
    def predicted(self) -> Any:
        return self._usual["predicted"]

    @property
    def se(self) -> Any:
        return self._usual["se"]

    predicted_mean, se_mean = predicted, se

    def __repr__(self) -> str:
        return repr(self._usual)

    def _repr_html_(self) -> str:
        return self._usual._repr_html_()


class MarginalEffects:
    """The effect of each variable, with standard errors by the delta method.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues : Series
        By variable; for a factor, by level against its reference.
    margeff_cov : DataFrame
    results : MLEResults
        The fit that they come from.
    """

    def __init__(
        self,
        labels: list[str],
        values: Array,
        gradients: Array,
        uncertainty: Uncertainty,
        reference: Reference,
        title: str,
        results: Any,
    ) -> None:
        self._gradients, self._uncertainty, self._reference, self._title = gradients, uncertainty, reference, title
        self.results = results
        self.margeff = pd.Series(values, index=labels) + uncertainty.estimate.departures(gradients)
        self.margeff_se = pd.Series(uncertainty.errors(gradients), index=labels)

    @cached_property
    def margeff_cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._uncertainty.of(self._gradients), index=self.margeff.index, columns=self.margeff.index)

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
        """The columns ``estimate``, ``se``, ``statistic``, ``pvalue``, ``lower`` and ``upper``."""
        return self._reference.table(self.margeff.to_numpy(), self.margeff_se.to_numpy(), alpha, self.margeff.index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as a statsmodels summary."""
        table = estimates_table(self.summary_frame(alpha), self._reference.letter, alpha, "dy/dx", self._title)
        notes = [f"Covariance: {self._uncertainty.covariance.description}."]
        if self.margeff_se.isna().any():
            notes.append("nan marks what the fit does not determine, through aliasing, separation or a boundary.")
        return Summary([table], notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
