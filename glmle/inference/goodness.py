"""How well a model fits as a whole: deviances, the pseudo R-squared, and the test of all its slopes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.inference import wald
from glmle.inference.absorbed.bias import BIAS_CORRECTED
from glmle.inference.covariance import MODEL_BASED, Uncertainty
from glmle.inference.fit import Fit
from glmle.inference.terms import slopes_of
from glmle.likelihood.absorbed.panel import pooled
from glmle.optimize.methods import maximum
from glmle.optimize.request import Request


def residual_squares(fit: Fit, kind: str) -> float:
    """The weighted sum of squares of one kind of residual."""
    distribution, estimate = fit.spec.distribution, fit.estimate

    def squares(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        residuals = distribution.residual(kind, rows.response, etas)
        return [rows.total(np.where(distribution.needed(rows.response)[0], residuals**2, 0.0))]

    return float(fit.likelihood.sum(estimate.theta, squares)[0])


def deviance(fit: Fit) -> float:
    if fit.spec.family is not None:
        return max(-2 * float(fit.estimate.value), 0.0)
    return fit.figure("deviance", lambda: residual_squares(fit, "deviance"))


def null_deviance(fit: Fit) -> float:
    """As ``glm.nb`` does, this keeps a shape at the fit's estimate, so that the two deviances can be compared."""
    if fit.spec.family is not None:
        return abs(2 * float(fit.null_value))

    def with_the_same_shape() -> float:
        location, *others = fit.spec.equations
        held = dict.fromkeys(slopes_of([location]), 0.0)
        held |= {j: fit.estimate.params[j] for each in others for j in range(each.positions.start, each.positions.stop)}
        return deviance(fit) + 2 * (fit.estimate.value - maximum(pooled(fit.spec.problem), Request(held)).value)

    return fit.figure("null_deviance", with_the_same_shape)


def pseudo_r_squared(fit: Fit) -> float:
    """McFadden's, without the rows that a limit predicts perfectly, which any such model would get right."""

    def on_the_other_rows() -> float:
        held = dict.fromkeys(slopes_of(fit.spec.equations), 0.0)
        try:
            return fit.spec.loglike(maximum(pooled(fit.likelihood.problem), Request(held)).value)
        except (NoEstimateError, ConvergenceError):
            return np.nan

    null = fit.figure("llnull_uncertain", on_the_other_rows) if fit.certain_count else fit.llnull
    return float(1 - np.divide(fit.llf, null or np.nan))


def model_test(fit: Fit, uncertainty: Uncertainty, reference: wald.Reference) -> pd.Series:
    """The test that every slope is zero: by the likelihood if that is taken as true, and otherwise Wald's."""
    is_robust = uncertainty.covariance.kind not in MODEL_BASED or fit.spec.dataset.has_sampling_weights
    if is_robust or fit.spec.distribution.corrects_first or fit.estimate.method == BIAS_CORRECTED:
        name, (statistic, df) = "Wald chi2", _wald_statistic(fit, uncertainty)
        denominator = reference.df
    else:
        name, statistic, df = "LR chi2", _likelihood_ratio(fit), fit.df_model
        denominator = fit.df_resid if fit.spec.free_dispersion else None
    if df <= 0:
        statistic = np.nan
    if denominator is None:
        return pd.Series({"statistic": statistic, "df": df, "pvalue": special.chdtrc(df, statistic)}, name=name)
    statistic /= max(df, 1)
    pvalue = special.fdtrc(df, denominator, statistic)
    return pd.Series({"statistic": statistic, "df": df, "df_denom": denominator, "pvalue": pvalue}, name="F")


def _likelihood_ratio(fit: Fit) -> float:
    if fit.estimate.penalty is None:
        null = fit.null_value
    else:
        held = dict.fromkeys(slopes_of(fit.spec.equations), 0.0)
        null = fit.figure("penalised_null", lambda: fit.refit(held).height)
    return float(np.maximum(2 * (fit.estimate.height - null), 0) / (fit.dispersion or np.nan))


def _wald_statistic(fit: Fit, uncertainty: Uncertainty) -> tuple[float, int]:
    tested = fit.spec.equations[:1] if fit.spec.distribution.corrects_first else fit.spec.equations
    slopes = slopes_of([equation for equation in tested if equation.role == "location"])
    return wald.all_zero_statistic(uncertainty, np.setdiff1d(slopes, fit.estimate.aliased).astype(np.intp))
