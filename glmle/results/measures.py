"""Measures of the fit as a whole."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmle.inference import first_stage, goodness, grouped, two_step
from glmle.inference.prediction import predict
from glmle.results.core import Estimates


class Measures(Estimates):
    @property
    def df_modelwc(self) -> int:
        """The number of parameters that `aic` and `bic` count, including a GLM's dispersion."""
        return self._fit.parameter_count

    @property
    def k_constant(self) -> int:
        """1 if the model has an intercept, otherwise 0."""
        return int(self._fit.has_intercept)

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self._fit.llf

    @property
    def llnull(self) -> float:
        """The log-likelihood with the offset, an intercept if the model has one, and a constant scale or shape."""
        return self._fit.llnull

    @property
    def llr(self) -> float:
        """Twice the log-likelihood ratio against the null model."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The chi-square p-value of `llr`; NaN with sampling weights or a penalty, where it does not hold."""
        holds = not self._fit.spec.dataset.has_sampling_weights and self._fit.estimate.penalty is None
        return float(special.chdtrc(self.df_model, self.llr)) if holds and self.df_model > 0 else np.nan

    @property
    def model_test(self) -> pd.Series:
        """The test that every slope is zero: ``statistic``, ``df``, for an F test ``df_denom``, and ``pvalue``.

        Its name is "LR chi2"; "Wald chi2" under a robust covariance or sampling weights; or "F" for the same tests
        with an estimated dispersion or `use_t`.
        """
        return goodness.model_test(self._fit, self._uncertainty, self._reference)

    @property
    def first_stage_test(self) -> pd.Series:
        """The F test of a model's instruments, with the entries of `model_test`.

        It is that of least squares; under a robust covariance, the fit's own Wald statistic over its ``df``.
        """
        return first_stage.first_stage_test(self._fit, self._uncertainty)

    @property
    def exogeneity_test(self) -> pd.Series:
        """Wald's test that an instrumented regressor is exogenous, so that ``atanh_rho`` is zero."""
        return first_stage.exogeneity_test(self._fit, self._uncertainty)

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, for discrete responses. It leaves out the rows in `nobs_certain`."""
        spec = self._fit.spec
        if spec.function is not None or spec.free_dispersion or not spec.distribution.is_discrete:
            raise AttributeError("Only a model of a discrete response has a prsquared.")
        return goodness.pseudo_r_squared(self._fit)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * self.df_modelwc

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, from the log-likelihood as in R."""
        return -2 * self.llf + float(np.log(self.nobs)) * self.df_modelwc

    @property
    def ngroups(self) -> int:
        """The number of groups of a conditional logit or a random intercept."""
        return self._group_count("count")

    @property
    def ngroups_uninformative(self) -> int:
        """How many of `ngroups` a conditional logit learns nothing from, since their responses are all alike."""
        return self._group_count("uninformative")

    def _group_count(self, name: str) -> int:
        if not self._fit.spec.is_grouped:
            raise AttributeError("Only a conditional logit or a fit with a random intercept has groups.")
        return self._fit.group_counts[name]

    def _require_random_intercept(self, name: str) -> None:
        if not (self._fit.spec.is_grouped and self._fit.spec.dataset.has_random_intercept):
            raise AttributeError(f"Only a fit with a random intercept, such as (1 | id), has {name}.")

    @property
    def random_effects(self) -> pd.DataFrame:
        """By group: the ``mode`` of its random intercept given its rows, and the ``sd`` about it, as lme4's ranef."""
        self._require_random_intercept("random_effects")
        return grouped.random_effects(self._fit)

    @property
    def icc(self) -> float:
        """The intraclass correlation: the random intercept's share of the variance of the latent response.

        Counts and proportions have none, and get its share of their own variance. Where it differs between rows
        this is the average, whose error ``margins(which="icc")`` has; otherwise `natural_params` has it.
        """
        self._require_random_intercept("an icc")
        if "icc" in (natural := self.natural_params).index:
            return float(natural.loc["icc", "estimate"])
        if "icc" not in self._fit.spec.distribution.quantities:
            raise AttributeError("Only a response whose variance within a group is finite and known has an icc.")
        return self._fit.figure("icc", lambda: grouped.average_correlation(self._fit))

    def _require_deviance(self, name: str) -> None:
        if self._fit.spec.function or self._fit.spec.own or not self._fit.spec.distribution.has_deviance:
            raise AttributeError(f"Only a GLM family or a negative binomial has a {name}; use llf and llnull.")

    @property
    def deviance(self) -> float:
        """The deviance of a GLM family, or of a negative binomial at its estimate of theta."""
        self._require_deviance("deviance")
        return goodness.deviance(self._fit)

    @property
    def null_deviance(self) -> float:
        """The deviance of the null model; for a negative binomial, at the same theta."""
        self._require_deviance("null_deviance")
        return goodness.null_deviance(self._fit)

    @property
    def pearson_chi2(self) -> float:
        """The sum of squares of the Pearson residuals."""
        return goodness.residual_squares(self._fit, "pearson")

    @property
    def scale(self) -> Any:
        """A GLM family's dispersion; sigma where there is a ``log_scale``; 1 / shape where there is a ``log_shape``.

        With covariates on the scale or shape it has a value for each row. For any other model it is 1.
        """
        spec = self._fit.spec
        if spec.function is not None:
            return np.nan
        if self.method == "two_step":
            return two_step.implied(self._fit)["sd"]
        for equation in spec.equations:
            if sign := {"log_scale": 1, "log_shape": -1}.get(name := spec.distribution.predictors[equation.predictor]):
                if equation.is_constant:
                    return float(np.exp(sign * self._fit.estimate.params[equation.positions.start]))
                return self._by_row(np.exp(sign * predict(self._fit, None, name, {})))
        return self._fit.dispersion
