"""A summary's text as R lays it out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.inference.fit import Fit

STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}


def _stars(pvalue: float) -> str:
    return next((stars for bound, stars in STARS.items() if pvalue < bound), "")


def _common_format(values: Any, digits: int) -> list[str]:
    """As R formats a vector: decimals enough for each number's digits, or exponents if those are shorter."""
    finite = [f"{value:.{digits - 1}e}".split("e") for value in values if np.isfinite(value)]
    needed = [(len(mantissa.strip("-").replace(".", "").rstrip("0")) or 1, int(power)) for mantissa, power in finite]
    decimals = max((max(count - 1 - power, 0) for count, power in needed), default=0)
    significant = max((count for count, _ in needed), default=1)
    fixed, scientific = (
        [_r_number(value, form) for value in values] for form in (f".{decimals}f", f".{significant - 1}e")
    )
    return fixed if max(map(len, fixed), default=0) <= max(map(len, scientific), default=0) else scientific


def _r_number(value: float, form: str) -> str:
    return "NA" if np.isnan(value) else ("Inf" if value > 0 else "-Inf") if np.isinf(value) else format(value, form)


def _r_columns(estimates: pd.DataFrame) -> list[list[str]]:
    """R's printCoefmat at its default of four digits."""
    pair = estimates[["estimate", "se"]].to_numpy().T.ravel()
    sizes = np.abs(pair[np.isfinite(pair) & (pair != 0)])
    decimals = max(1, 4 - int(np.floor(np.log10(sizes.min())) + 1)) if len(sizes) else 1
    both = _common_format(np.round(pair, decimals), 4)
    pvalues = estimates["pvalue"].to_numpy()
    shown = np.full(len(pvalues), "NA", dtype=object)
    tiny, small = pvalues < np.finfo(float).eps, pvalues < 1e-4
    for group in (small & ~tiny, pvalues >= 1e-4):
        shown[group] = _common_format(pvalues[group], 3)
    shown[tiny] = "< 2e-16" if max(map(len, shown), default=0) >= 7 else "<2e-16"
    statistics = _common_format(estimates["statistic"].round(3), 4)
    return [both[: len(estimates)], both[len(estimates) :], statistics, list(shown)]


def _in_order_of_r(fit: Fit) -> list[int]:
    """Equation by equation, the terms by degree and then as written."""
    by_term = (each.positions.start + at for each in fit.spec.equations for at in each.layout.term_positions.values())
    return [j for positions in by_term for j in positions]


def as_r(results: Any, fit: Fit, estimates: pd.DataFrame, letter: str) -> str:
    model = results.model
    if fit.spec.function is None:
        estimates = estimates.iloc[_in_order_of_r(fit)]
    names = ["", *("(Intercept)" if name == "Intercept" else str(name) for name in estimates.index)]
    headers = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for header, cells in zip(headers, _r_columns(estimates)):
        columns.append([cell.rjust(max(map(len, [header, *cells]))) for cell in [header, *cells]])
    columns.append(["", *(_stars(pvalue) for pvalue in estimates["pvalue"])])
    singular = f" ({len(results.aliased)} not defined because of singularities)" if results.aliased else ""
    lines = ["Call:", f"{model.title}: {model.formula or model.endog_names}", "", f"Coefficients:{singular}"]
    lines += [" ".join(row).rstrip() for row in zip(*columns)]
    lines += ["---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1", ""]
    if fit.spec.family is None:
        lines += [f"Log-likelihood: {results.llf:.7g} on {fit.estimate.rank} parameters"]
    else:
        null, residual = _common_format([results.null_deviance, results.deviance], 5)
        width, df_null = max(len(null), len(residual)), str(results.nobs - fit.has_intercept)
        family = getattr(model, "family", "gaussian")
        lines += [
            f"(Dispersion parameter for {family} family taken to be {_common_format([fit.dispersion], 7)[0]})",
            "",
            f"    Null deviance: {null:>{width}}  on {df_null}  degrees of freedom",
            f"Residual deviance: {residual:>{width}}  on {results.df_resid:>{len(df_null)}}  degrees of freedom",
        ]
    steps = "Fisher Scoring" if results.method == "irls" else results.method.title()
    lines += [
        f"AIC: {_common_format([results.aic], 5)[0]}",
        "",
        f"Number of {steps} iterations: {results.iterations}",
        "",
    ]
    return "\n".join(lines)
