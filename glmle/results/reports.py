"""Summaries and comparisons."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from glmle.errors import check_choice
from glmle.report.compare import compare
from glmle.report.summary import summarise
from glmle.report.text_table import Summary
from glmle.results.plots import Plots


class Reports(Plots):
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
