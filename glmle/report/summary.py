"""The summary of one fit, with the notes that qualify it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np

from glmle.errors import DataError
from glmle.inference.coefficients import Coefficients
from glmle.inference.covariance import Uncertainty
from glmle.inference.fit import Fit
from glmle.report.notes import censoring_counts, fit_notes
from glmle.report.r_summary import as_r
from glmle.report.text_table import Summary, TextTable, estimates_table, number


def summarise(
    results: Any, table: Coefficients, names: Any, alpha: float, response: str, title: str | None, style: str
) -> Summary:
    fit, by_profile = table.fit, table.method == "profile"
    estimates = table.table(np.arange(len(fit.spec.names)), alpha)
    if names is not None:
        if len(names) != len(estimates):
            raise DataError(f"xname has {len(names)} names for {len(estimates)} parameters.")
        estimates.index = list(names)
    notes = [f"Covariance: {results.cov_description}.", *fit_notes(fit, response), *_correction_notes(results)]
    letter = "z" if by_profile else table.reference.letter
    if by_profile:
        notes.append("Intervals and p-values are from the profile likelihood; z is the signed root of its ratio.")
    elif letter == "t" and table.reference.df != results.df_resid:
        notes.append(f"Tests and intervals have {table.reference.df} degrees of freedom.")
    if estimates["se"].isna().any() and _has_unmeasured_error(table.uncertainty):
        notes.append("An error is nan where the data cannot measure it, as when a term singles out one cluster or row.")
    if style == "r" and (certain := _if_known(lambda: fit.certain_count)):
        notes.append(f"Observations predicted perfectly: {certain}.")
    tables = [_header(results, fit, response, title), estimates_table(estimates, letter, alpha)]
    return Summary(tables, notes, as_r(results, fit, estimates, letter) if style == "r" else None)


def _correction_notes(results: Any) -> list[str]:
    """The tests of a model with instruments, and what Heckman's two steps imply."""
    if results.method == "two_step":
        sd, rho = results.natural_params["estimate"]
        beyond = " The errors take rho to be at the end of its range." if abs(rho) > 1 else ""
        return [f"The two steps imply sd = {sd:.6g} and rho = {rho:.4f}, and have no log-likelihood.{beyond}"]
    if (first := _if_known(lambda: results.first_stage_test)) is None:
        return []
    exogeneity, weak = results.exogeneity_test, " Under 10, they are weak, and Wald tests mislead."
    return [
        f"Wald test of exogeneity (rho = 0): chi2(1) = {exogeneity['statistic']:.2f}, p = {exogeneity['pvalue']:.4f}.",
        f"The instruments' first-stage {first.name}({first['df']:.0f}, {first['df_denom']:.0f}) = "
        f"{first['statistic']:.2f}, p = {first['pvalue']:.4f}.{weak * bool(first['statistic'] < 10)}",
    ]


def _has_unmeasured_error(uncertainty: Uncertainty) -> bool:
    if uncertainty.covariance.noise is None:
        return False
    estimable = uncertainty.estimate.has_wald_error(np.eye(len(uncertainty.of_each)))
    return bool(np.isnan(uncertainty.of_each[estimable]).any())


def _if_known(figure: Callable[[], Any]) -> Any:
    """None if the model has no such figure, or if it was saved with neither the figure nor its data."""
    try:
        return figure()
    except (AttributeError, DataError):
        return None


def _model_test(results: Any) -> dict[str, str]:
    test = _if_known(lambda: results.model_test)
    if test is None or not test["df"]:
        return {}
    degrees = ", ".join(f"{df:.0f}" for df in test.filter(like="df"))
    return {
        f"{test.name}({degrees})": number(test["statistic"], 2),
        f"Prob > {test.name.split()[-1]}": f"{test['pvalue']:.4f}",
    }


def _header(results: Any, fit: Fit, response: str, title: str | None) -> TextTable:
    left = {"Dep. Variable": response, "Model": results.model.title, "Method": results.method}
    left |= {"Converged": str(results.converged), "Iterations": str(results.iterations)}
    left["Covariance Type"] = results.cov_type
    right = {"Log-Likelihood": number(results.llf, 3)}
    if fit.spec.function is None:
        right = {"No. Observations": str(results.nobs), "Df Residuals": str(results.df_resid)} | right
        right |= {"LL-Null": number(results.llnull, 3), "AIC": number(results.aic, 3), "BIC": number(results.bic, 3)}
        left |= {kind: str(count) for kind, count in censoring_counts(fit).items()}
        if fit.spec.is_grouped:
            left["No. Groups"] = str(results.ngroups)
        if (icc := _if_known(lambda: results.icc)) is not None:
            left["Intraclass Corr."] = f"{icc:.4f}"
        if certain := _if_known(lambda: fit.certain_count):
            left["Predicted Perfectly"] = str(certain)
        right |= _model_test(results)
        if (explained := _if_known(lambda: results.prsquared)) is not None:
            left["Pseudo R-squ."] = f"{explained:.4f}"
        if (deviance := _if_known(lambda: results.deviance)) is not None:
            left["Deviance"] = number(deviance, 3)
            right["Null Deviance"] = number(results.null_deviance, 3)
        if fit.spec.free_dispersion:
            left["Dispersion"] = f"{results.scale:.6g}"
        elif results.model.exog_names[-1:] == ["log_scale"]:
            right["Scale"] = f"{results.scale:.6g}"
    else:
        del left["Dep. Variable"]
        right["AIC"] = number(results.aic, 3)
    cells = [
        [f"{a}:" if a else "", b, f"  {c}:" if c else "", d]
        for (a, b), (c, d) in zip_longest(left.items(), right.items(), fillvalue=("", ""))
    ]
    return TextTable(cells, title=title or f"{results.model.title} Results", aligns="lrlr")
