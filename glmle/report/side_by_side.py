"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmle.errors import DataError, suggestion
from glmle.report.margins import Margins
from glmle.report.notes import censoring_counts
from glmle.report.text_table import TextTable, number

STARS = (0.1, 0.05, 0.01)


def table(
    fits: Any,
    names: Sequence[str] | None = None,
    *,
    digits: int = 3,
    stars: bool = True,
    keep: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    title: str = "",
) -> TextTable:
    """Set several fits side by side, with standard errors in brackets.

    Parameters
    ----------
    fits : list or dict of MLEResults or Margins
        The keys of a dict head the columns.
    names : list of str, optional
        Headings for the columns, by default (1), (2) and so on.
    digits : int
        Decimals to show. A number too small for them gets an exponent.
    stars : bool
        Mark p-values below 0.1, 0.05 and 0.01.
    keep : list of str, optional
        The parameters to show, in this order.
    rename : dict, optional
        Labels for parameters. They stay text in every format.
    title : str

    Returns
    -------
    statsmodels.iolib.table.SimpleTable
        With ``as_text()``, ``as_html()``, ``as_latex()`` and ``as_csv()``. It gives each fit's observations,
        censoring counts, log-likelihood, AIC and kind of covariance. The LaTeX needs the booktabs package.
    """
    if isinstance(fits, Mapping):
        names, fits = names or list(fits), list(fits.values())
    shown = [fits] if hasattr(fits, "summary_frame") else list(fits)
    fits = [each.results if isinstance(each, Margins) else each for each in shown]
    if not fits or not all(hasattr(fit, "_fit") for fit in fits):
        raise DataError("table needs a list of glmle fits, or of their marginal effects.")
    headers = [f"({k + 1})" for k in range(len(fits))] if names is None else [str(name) for name in names]
    if len(headers) != len(fits):
        raise DataError(f"table has {len(fits)} fits, but {len(headers)} names.")
    frames = [each.summary_frame() for each in shown]
    # Scales and shapes follow all the coefficients.
    later = {
        name for fit in fits for name in fit.model.exog_names[fit._fit.estimate.coordinates.param_slices[0].stop :]
    }
    parameters = sorted(dict.fromkeys(name for frame in frames for name in frame.index), key=lambda name: name in later)
    for name in [*(keep or ()), *(rename or ())]:
        if name not in parameters:
            raise DataError(f"No fit has a parameter {name!r}.{suggestion(name, parameters)}")

    stubs, cells = [], []
    for name in keep or parameters:
        entries = [_entry(frame.loc[name], digits, stars) if name in frame.index else ("", "") for frame in frames]
        stubs += [str((rename or {}).get(name, name)), ""]
        cells += [list(line) for line in zip(*entries)]
    facts = [_facts(fit, digits) for fit in fits]
    order = ["Model", "Response", "N", "Uncensored", "Left-censored", "Right-censored", "Interval-censored"]
    for label in [*order, "Log-likelihood", "AIC", "Covariance"]:
        if any(label in each for each in facts):
            stubs.append(label)
            cells.append([each.get(label, "") for each in facts])
    notes = ["Standard errors in parentheses." + (" * p<0.1, ** p<0.05, *** p<0.01" if stars else "")]
    return TextTable(cells, headers, stubs, title, notes, aligns="c", rule_before=2 * len(keep or parameters))


def _entry(row: Any, digits: int, stars: bool) -> tuple[str, str]:
    if np.isnan(row["estimate"]):
        return "NA", ""
    marks = "*" * sum(row["pvalue"] < bound for bound in STARS) if stars else ""
    return number(row["estimate"], digits) + marks, "" if np.isnan(row["se"]) else f"({number(row['se'], digits)})"


def _facts(results: Any, digits: int) -> dict[str, str]:
    facts = {"Model": results.model.title, "Covariance": results.cov_description.removesuffix(" information")}
    if results._fit.spec.function is None:
        facts |= {"Response": results.model.endog_names, "N": str(results.nobs)}
        facts |= {kind: str(count) for kind, count in censoring_counts(results._fit).items()}
    if not np.isnan(results.llf):
        facts |= {"Log-likelihood": number(results.llf, digits), "AIC": number(results.aic, digits)}
    return facts
