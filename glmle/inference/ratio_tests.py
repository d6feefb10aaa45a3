"""Tests between nested models, by their likelihood ratio or Rao's score, as R's tables have them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from glmle.errors import DataError, check_choice, warn
from glmle.inference import nesting
from glmle.inference.fit import Fit, warn_if_outdone
from glmle.inference.submodels import Submodel, score_statistic
from glmle.parallel import one_blas_thread

# Each test, by its names here and in R.
TESTS = {"chi2": "chi2", "chisq": "chi2", "lrt": "chi2", "lr": "chi2", "f": "F", "rao": "rao", "score": "rao"}
COLUMNS = ["df", "deviance", "statistic", "pvalue"]


def chosen_test(fit: Fit, test: str | None) -> str:
    """F by default where the dispersion is estimated, and otherwise chi-square."""
    if test is None:
        return "F" if fit.spec.free_dispersion else "chi2"
    test = TESTS.get(str(test).lower(), test)
    check_choice("test", test, ("chi2", "F", "rao") if fit.spec.free_dispersion else ("chi2", "rao"))
    return test


def _row(small: Submodel, large: Submodel, test: str, dispersion: float, df_resid: float) -> list[float]:
    """The values of `COLUMNS`."""
    df = large.rank - small.rank
    if df <= 0:
        return [df, 0.0, np.nan if test == "F" else 0.0, np.nan]
    _warn_of_lower_maxima(small, large)
    drop = max(_drop(small, large), 0.0)
    with np.errstate(all="ignore"):
        statistic = np.divide(score_statistic(small, large) if test == "rao" else drop, dispersion)
    if test == "F":
        return [df, drop, statistic / df, special.fdtrc(df, df_resid, statistic / df)]
    return [df, drop, statistic, special.chdtrc(df, statistic)]


def _warn_of_lower_maxima(small: Submodel, large: Submodel) -> None:
    warn_if_outdone(small.estimate, "The smaller model of a test")
    warn_if_outdone(large.estimate, "The larger model of a test")
    if _is_better(small, large):
        warn(
            "A smaller model fits better than one that contains it, so the larger is not at the highest of its "
            "likelihood. Their test is in doubt."
        )


def _is_better(small: Submodel, large: Submodel) -> bool:
    return _drop(small, large) < -1e-6 * max(large.fit.dispersion, 1e-3 * abs(large.estimate.value))


def _table(
    rows: Sequence[Sequence[float]], names: Sequence[str | int], columns: Sequence[str] = COLUMNS
) -> pd.DataFrame:
    return pd.DataFrame(np.reshape(rows, (len(rows), len(columns))), list(names), list(columns)).astype({"df": int})


def sequential(models: Sequence[Submodel], names: Sequence[str], test: str) -> pd.DataFrame:
    """Each model against the one before it, with the dispersion of the last."""
    last = models[-1].fit
    return _table([_row(*pair, test, last.dispersion, last.df_resid) for pair in pairwise(models)], names)


def single_terms(fit: Fit, changes: dict[str, tuple[Submodel, Submodel]], test: str, k: float) -> pd.DataFrame:
    """R's drop1 and add1. Each change is a smaller and a larger model, of which one is the fit's."""
    rows = []
    for small, large in changes.values():
        df_resid, deviance = fit.spec.nobs - large.rank, -2 * large.estimate.value
        # R's F divides by the larger model's mean deviance here, though by Pearson's dispersion in anova.
        mean_deviance = deviance / df_resid if df_resid > 0 else np.nan
        dispersion = mean_deviance if test == "F" else fit.dispersion
        row = _row(small, large, test, dispersion, df_resid)
        gain = _gain(fit, small, large)
        if test == "chi2" and row[0] > 0 and _is_profiled(fit):
            row[2:] = gain, special.chdtrc(row[0], gain)
        change = gain - k * row[0]
        rows.append([*row, criterion(fit, k) + (change if large.estimate is fit.estimate else -change)])
    return _table(rows, list(changes), [*COLUMNS, "aic"])


def _is_profiled(fit: Fit) -> bool:
    return fit.spec.family is not None and fit.spec.free_dispersion and fit.spec.family.profiles_dispersion


def _gain(fit: Fit, small: Submodel, large: Submodel) -> float:
    """Twice the rise in log-likelihood. R holds the dispersion at the fit's, except for a Gaussian."""
    with np.errstate(all="ignore"):
        if _is_profiled(fit):
            return max(fit.spec.nobs * np.log(np.divide(small.estimate.value, large.estimate.value)), 0.0)
        return max(np.divide(_drop(small, large), fit.dispersion), 0.0)


def criterion(fit: Fit, k: float) -> float:
    """AIC with a charge of k for each parameter; NaN under a penalty, which differs from model to model."""
    return -2 * fit.llf + k * fit.parameter_count if fit.estimate.penalty is None else np.nan


def lr_test(fits: Sequence[Fit], test: str | None) -> pd.DataFrame:
    """Each fit against the one before it, with the dispersion of the last."""
    if any(fit.estimate.penalty is not None for fit in fits):
        raise DataError("Two penalised fits have different penalties. Use drop1() or anova() on the larger one.")
    last, rows = fits[-1], []
    test = chosen_test(last, test)
    for position, (small, large) in enumerate(pairwise(fits), 1):
        which = ("The first fit", "the second") if len(fits) == 2 else (f"Fit {position}", f"fit {position + 1}")
        with one_blas_thread:
            on_edge = check_nested(small, large, *which)
        if test == "rao" and (small.spec.function or small.spec.distribution.name != large.spec.distribution.name):
            raise DataError("test='rao' compares two formulas under one law. Use the likelihood ratio here.")
        rows.append(_row(Submodel.of(small), Submodel.of(large), test, last.dispersion, last.df_resid))
        if on_edge:
            # As when a Poisson law is tested against a negative binomial, the ratio is a mixture of two chi-squares.
            # With two parameters on their edges, that mixture gives Kodde and Palm's upper bound on the p-value.
            df, _, statistic, pvalue = rows[-1]
            rows[-1][-1] = (pvalue + (special.chdtrc(df - 1, statistic) if df > 1 else float(statistic < 1e-9))) / 2
    return _table(rows, range(2, len(fits) + 1)).rename_axis("fit")


def _drop(small: Submodel, large: Submodel) -> float:
    """Twice the rise in the maximum, at unit dispersion. Two laws may leave different constants out of it."""
    first, second = small.fit.spec, large.fit.spec
    constants = 0.0 if first is second or second.free_dispersion else second.constant - first.constant
    return 2 * (large.height - small.height + constants)


def check_nested(small: Fit, large: Fit, first: str, second: str) -> bool:
    """Refuse a pair whose ratio is not chi-square, and say whether the smaller law is on the edge of the larger."""
    has_rows, on_edge = small.spec.function is None or large.spec.function is None, False
    if has_rows:
        nesting.require_same_rows(small.spec, large.spec)
        nesting.require_same_groups(small.spec, large.spec)
        on_edge = nesting.law_is_on_edge(small.spec, large.spec)
    if large.estimate.rank <= small.estimate.rank:
        raise DataError(f"{first} must be nested in {second}, but it does not have fewer parameters.")
    is_better = _is_better(Submodel.of(small), Submodel.of(large))
    if is_better or (has_rows and not nesting.designs_are_nested(small, large)):
        raise DataError(f"{first} is not nested in {second}, so their likelihood ratio is not chi-square.")
    return on_edge
