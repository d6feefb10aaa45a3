"""Vuong's test between two models of which neither contains the other."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import Array
from glmle.design.rows import Rows, add_up
from glmle.errors import DataError, check_choice
from glmle.inference import nesting
from glmle.inference.fit import Fit
from glmle.inference.ratio_tests import check_nested
from glmle.likelihood.forms import are_certain, near_limit
from glmle.parallel import one_blas_thread

NOT_BY_ROW = "Vuong's test needs each row's own log-likelihood, which one of these fits does not have."


def vuong(first: Fit, second: Fit, correction: str | None) -> pd.Series:
    if correction is not None:
        check_choice("correction", correction, ["aic", "bic"])
    with one_blas_thread, np.errstate(all="ignore"):
        _require_rivals(first, second)
        deviation = _deviation_of_differences(first, second)
    nobs = first.spec.nobs
    charge = {None: 0.0, "aic": 1.0, "bic": np.log(nobs) / 2}[correction]
    lead = first.llf - second.llf - charge * (first.parameter_count - second.parameter_count)
    statistic = lead / (deviation * np.sqrt(nobs))
    return pd.Series({"statistic": statistic, "pvalue": 2 * special.ndtr(-abs(statistic))})


def _require_rivals(*fits: Fit) -> None:
    for fit in fits:
        fit.spec.require_independent_rows("Vuong's test")
    if any(fit.estimate.penalty is not None for fit in fits):
        raise DataError("Vuong's test compares maxima of likelihoods, and a penalised fit is not one.")
    if not np.isfinite([fit.llf for fit in fits]).all():
        raise DataError(NOT_BY_ROW)
    nesting.require_same_rows(*(fit.spec for fit in fits))
    first, second = (fit.spec.distribution for fit in fits)
    if first.is_opaque or second.is_opaque:
        return
    if first.is_discrete != second.is_discrete:
        raise DataError(f"Of {first.name} and {second.name}, one gives probabilities and the other densities.")
    if _is_nested(*sorted(fits, key=lambda fit: fit.estimate.rank)):
        raise DataError("One of these fits is nested in the other, where Vuong's statistic is not normal. Use lr_test.")


def _is_nested(small: Fit, large: Fit) -> bool:
    try:
        check_nested(small, large, "", "")
    except DataError:
        return False
    return True


def _deviation_of_differences(first: Fit, second: Fit) -> float:
    """The standard deviation of one fit's log-likelihood less the other's, over the rows."""
    nobs, own = first.spec.nobs, [_RowLikelihood(fit) for fit in (first, second)]
    mean = (first.llf - second.llf) / nobs

    def sums(pair: tuple[Rows, Rows]) -> list[float]:
        if not pair[1].size:
            return []
        one, other = (rows.join(function) for rows, function in zip(pair, own))
        return [pair[1].total(each) for each in (one, other, (one - other - mean) ** 2)]

    *totals, squares = add_up(nesting.paired_rows(first.spec, second.spec, own_responses=True).collect(sums))
    if not np.allclose(totals, [first.llf, second.llf], rtol=1e-8):
        raise DataError(NOT_BY_ROW)
    if not squares > 1e-12 * nobs:
        raise DataError("The two fits give every row the same likelihood, so there is nothing to choose between.")
    return float(np.sqrt(squares / (nobs - 1)))


class _RowLikelihood:
    """The log-likelihood of one occurrence of each row. It holds no rows, so that it can be sent to partitions."""

    def __init__(self, fit: Fit) -> None:
        self.distribution, self.estimate = fit.spec.distribution, fit.estimate
        self.dispersion = fit.spec.plug_in_dispersion(fit.estimate.value)

    def __call__(self, rows: Rows) -> Array:
        distribution, family = self.distribution, self.distribution.family
        etas = self.estimate.etas(distribution, rows, self.estimate.coordinates.load(rows), fitted=True)
        kernel = distribution.loglike(rows.prepared(distribution.prepare), near_limit(etas))
        if self.estimate.limit is not None:
            kernel = np.where(are_certain(distribution, rows, etas), 0.0, kernel)
        if family is None:
            return kernel + distribution.constant(rows.response)
        return kernel / self.dispersion + family.saturated(rows.response, self.dispersion)
