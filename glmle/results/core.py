"""Estimates and measures of fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import Array
from glmle.errors import DataError, suggestion
from glmle.inference import wald
from glmle.inference.covariance import Covariance, Uncertainty
from glmle.inference.fit import Fit
from glmle.inference.prediction import predict
from glmle.report.notes import undetermined


@lru_cache(maxsize=64)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def trace_frame(names: list[str], params: Sequence[Array], loglikes: Sequence[float]) -> pd.DataFrame:
    """A row for the start and for each step."""
    return pd.DataFrame(np.column_stack([params, loglikes]), columns=[*names, "loglike"]).rename_axis("step")


class Estimates:
    model: Any

    def __init__(self, model: Any, fit: Fit, covariance: Covariance, use_t: bool | None = None) -> None:
        self.model, self._fit, self._uncertainty = model, fit, Uncertainty(fit.estimate, covariance)
        self._use_t = fit.spec.free_dispersion if use_t is None else bool(use_t)
        if self._use_t and fit.spec.function is not None:
            raise DataError("use_t needs degrees of freedom, and a plain function has none.")

    @property
    def _names(self) -> list[str]:
        return self._fit.spec.names

    @property
    def _index(self) -> pd.Index:
        return _index_of(tuple(self._names)).view()

    @property
    def _reference(self) -> wald.Reference:
        return wald.Reference(self.df_resid if self.use_t else None)

    def _by_parameter(self, values: Array) -> Any:
        return pd.Series(values.copy(), index=self._index, copy=False) if self.model._labelled else values.copy()

    def _by_row(self, values: Any) -> Any:
        return values if self.model._labelled else values.to_numpy(copy=True)

    def _position(self, parameter: str | int) -> int:
        if isinstance(parameter, int | np.integer) and 0 <= parameter < len(self._names):
            return int(parameter)
        if parameter not in self._names:
            raise DataError(f"The fit has no parameter {parameter!r}.{suggestion(parameter, self._names)}")
        return self._names.index(parameter)  # type: ignore[arg-type]

    def _positions(self, parameters: Any) -> Array:
        if parameters is None:
            return np.arange(len(self._names))
        return np.array([self._position(each) for each in (parameters if np.ndim(parameters) else [parameters])], int)

    @cached_property
    def _errors(self) -> Array:
        return self._uncertainty.errors()

    @property
    def _statistics(self) -> Array:
        with np.errstate(all="ignore"):
            return self._fit.estimate.params / self._errors

    @cached_property
    def params(self) -> Any:
        """The estimates: NaN where aliased or undetermined, and infinite at a limit."""
        return self._by_parameter(self._fit.estimate.params)

    @cached_property
    def bse(self) -> Any:
        """The standard errors."""
        return self._by_parameter(self._errors)

    @cached_property
    def tvalues(self) -> Any:
        """Each estimate over its standard error."""
        return self._by_parameter(self._statistics)

    @cached_property
    def pvalues(self) -> Any:
        """Two-sided Wald p-values, from t if `use_t` and otherwise from z."""
        return self._by_parameter(self._reference.pvalues(self._statistics))

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use t and F instead of z and chi-square."""
        return self._use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self._use_t = bool(value)
        self.__dict__.pop("pvalues", None)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns ``estimate``, ``se``, ``statistic``, ``pvalue``, ``lower`` and ``upper``, by parameter."""
        return self._reference.table(self._fit.estimate.params, self._errors, alpha, self._index)

    @property
    def natural_params(self) -> pd.DataFrame:
        """Each parameter that has no covariates, on its own scale, with ``se`` and a 95% ``lower`` and ``upper``."""
        spec, slices = self._fit.spec, self._fit.estimate.coordinates.param_slices
        columns = ["estimate", "se", "lower", "upper"]
        if spec.function is not None:
            return self.summary_frame()[columns]
        recipe, distribution = spec.dataset.recipe, spec.distribution
        constant = [layout.intercept == 0 and len(layout.names) == 1 for layout in recipe.layouts]
        constant[0] &= not recipe.offsets and not recipe.has("offset")

        def natural(params: Array) -> dict[str, Any]:
            etas = [params[part][0] if known else np.float64(np.nan) for part, known in zip(slices, constant)]
            with np.errstate(all="ignore"):
                every = distribution.natural(etas)
            return {name: each for name, each in every.items() if all(constant[a] for a in each[1])}

        found = natural(self._fit.estimate.solution)
        values, errors = wald.delta_method(
            self._uncertainty, lambda p: np.array([x[0] for x in natural(p).values()], float)
        )
        lowest, highest = np.array([each[2] for each in found.values()]).reshape(-1, 2).T
        ends = wald.interval_within(values, self._reference.critical(0.05) * errors, lowest, highest)
        return pd.DataFrame(dict(zip(columns, [values, errors, *ends])), index=list(found))

    @property
    def aliased(self) -> list[str]:
        """The columns that earlier ones determine, whose coefficients are NaN."""
        return [self._names[j] for j in sorted(self._fit.estimate.aliased)]

    @property
    def infinite(self) -> list[str]:
        """The parameters whose estimates are infinite."""
        return [self._names[j] for j in np.flatnonzero(np.isinf(self._fit.estimate.params))]

    @property
    def undetermined(self) -> list[str]:
        """The parameters that separation leaves free to take any value, which are NaN."""
        return [self._names[j] for j in undetermined(self._fit.estimate)]

    @property
    def on_boundary(self) -> bool:
        """Whether the maximum is on the edge of the link's domain, or at a bound."""
        return self._fit.estimate.edge is not None

    @property
    def method(self) -> str:
        """The method that gave the estimates."""
        return self._fit.estimate.method

    @property
    def converged(self) -> bool:
        """True, except for a grid's best point that is more than 0.01 standard errors from the maximum."""
        return self._fit.estimate.converged

    @property
    def iterations(self) -> int:
        """The number of steps over all the rows."""
        return len(self._fit.estimate.path) - 1

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """`converged` and `iterations`, where statsmodels keeps them."""
        return {"converged": self.converged, "iterations": self.iterations}

    @property
    def trace(self) -> pd.DataFrame:
        """The parameters and ``loglike`` at the start and after each step."""
        estimate = self._fit.estimate
        params = [estimate.coordinates.params(theta) for theta, _ in estimate.path]
        return trace_frame(self._names, params, self._fit.path_loglikes)

    @property
    def surface(self) -> pd.DataFrame:
        """After a grid search, the parameters and ``loglike`` at every point."""
        if self._fit.estimate.surface is None:
            raise AttributeError("Only a fit with method='grid' has a surface.")
        axes, values = self._fit.estimate.surface
        frame = pd.MultiIndex.from_product(axes, names=self._names).to_frame(index=False)
        gaps = (values.ravel() - self._fit.estimate.value) / self._fit.dispersion
        return frame.assign(loglike=self.llf + gaps)

    @property
    def nobs(self) -> Any:
        """The number of observations: rows used, counting frequency weights."""
        return self._fit.spec.nobs

    @property
    def df_resid(self) -> Any:
        """Observations less parameters, counting scales and shapes but not aliased columns."""
        return self._fit.df_resid

    @property
    def df_model(self) -> int:
        """Parameters beyond those of the null model."""
        return self._fit.estimate.rank - sum(equation.null_size for equation in self._fit.spec.equations)

    @property
    def df_modelwc(self) -> int:
        """The number of parameters that `aic` and `bic` count, including a GLM's dispersion."""
        return self._fit.estimate.rank + self._fit.spec.free_dispersion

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
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, for models of binary responses and counts."""
        spec = self._fit.spec
        if spec.function is not None or spec.free_dispersion or not spec.distribution.is_discrete:
            raise AttributeError("Only a model of binary responses or counts has a prsquared.")
        return float(1 - np.divide(self.llf, self.llnull or np.nan))

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * self.df_modelwc

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, from the log-likelihood as in R."""
        return -2 * self.llf + float(np.log(self.nobs)) * self.df_modelwc

    def _require_family(self, name: str) -> None:
        if self._fit.spec.family is None:
            raise AttributeError(f"Only a GLM family has a {name}; use llf and llnull.")

    @property
    def deviance(self) -> float:
        """The deviance of a GLM family."""
        self._require_family("deviance")
        return max(-2 * float(self._fit.estimate.value), 0.0)

    @property
    def null_deviance(self) -> float:
        """The deviance of the null model."""
        self._require_family("null_deviance")
        return abs(2 * float(self._fit.null_value))

    @property
    def scale(self) -> Any:
        """A GLM family's dispersion; sigma where there is a ``log_scale``; 1 / shape where there is a ``log_shape``.

        With covariates on the scale or shape it has a value for each row. For your own likelihood it is NaN.
        """
        spec = self._fit.spec
        if spec.function is not None:
            return np.nan
        for a, predictor in enumerate(spec.distribution.predictors):
            if predictor in ("log_scale", "log_shape"):
                sign, layout = 1 if predictor == "log_scale" else -1, spec.dataset.recipe.layouts[a]
                if layout.intercept == 0 and len(layout.names) == 1:
                    return float(np.exp(sign * self._fit.estimate.params[self._position(predictor)]))
                return self._by_row(np.exp(sign * predict(self._fit, None, predictor, {})))
        return self._fit.dispersion if spec.free_dispersion else self.model._fixed_scale
