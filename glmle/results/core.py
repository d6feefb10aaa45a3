"""The estimates, and how they were found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.errors import DataError, check_choice, suggestion
from glmle.inference import two_step, wald
from glmle.inference.absorbed.functions import for_gradients
from glmle.inference.coefficients import Coefficients
from glmle.inference.covariance import Covariance, Uncertainty, default_use_t, require_likelihood
from glmle.inference.fit import Fit
from glmle.report.notes import alias_dependent, undetermined


@lru_cache(maxsize=64)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def trace_frame(names: list[str], params: Sequence[Array], loglikes: Sequence[float]) -> pd.DataFrame:
    """A row for the start and for each step."""
    return pd.DataFrame(np.column_stack([params, loglikes]), columns=[*names, "loglike"]).rename_axis("step")


class Estimates:
    model: Any
    use_t: bool
    """Whether tests and intervals use t and F instead of z and chi-square."""

    def __init__(self, model: Any, fit: Fit, covariance: Covariance, use_t: bool | None = None) -> None:
        self.model, self._fit, self._uncertainty = model, fit, Uncertainty(fit.estimate, covariance)
        self.use_t = default_use_t(fit, covariance) if use_t is None else bool(use_t)
        if self.use_t and fit.spec.function is not None:
            raise DataError("use_t needs degrees of freedom, and a plain function has none.")

    @property
    def _names(self) -> list[str]:
        return self._fit.spec.names

    @property
    def _index(self) -> pd.Index:
        return _index_of(tuple(self._names)).view()

    @property
    def _reference(self) -> wald.Reference:
        return wald.Reference(self.df_resid_inference if self.use_t else None)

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

    def _coefficients(self, method: str | None = None) -> Coefficients:
        method = self._uncertainty.covariance.method if method is None else method
        check_choice("method", method, ["wald", "profile"])
        if method == "profile":
            self._require_likelihood("A profile interval")
        return Coefficients(self._fit, self._uncertainty, self._reference, method)

    def _uncertainty_of(self, gradients: Array) -> tuple[Uncertainty, Array]:
        """Gradients in the parameters and any absorbed effects, as the contrasts of an uncertainty."""
        return for_gradients(self._fit, self.model._information, self._uncertainty, gradients)

    def _half_widths(self, alpha: float) -> Callable[[Array], Array]:
        """A function from such gradients to half the widths of their Wald intervals."""
        critical = self._reference.critical(alpha)
        return lambda gradients: critical * Uncertainty.errors(*self._uncertainty_of(gradients))

    def _require_likelihood(self, what: str) -> None:
        require_likelihood(self._fit, self._uncertainty.covariance, what)

    @cached_property
    def params(self) -> Any:
        """The estimates: NaN where aliased or undetermined, and infinite at a limit."""
        return self._by_parameter(self._fit.estimate.params)

    @cached_property
    def bse(self) -> Any:
        """The standard errors."""
        return self._by_parameter(self._uncertainty.of_each)

    @cached_property
    def tvalues(self) -> Any:
        """Each estimate over its standard error; under Firth's penalty, the signed root of its likelihood ratio."""
        return self._by_parameter(self._coefficients().statistics(self._positions(None)))

    @property
    def pvalues(self) -> Any:
        """The two-sided p-values of `tvalues`, from t if `use_t` and otherwise from z."""
        return self._by_parameter(self._coefficients().pvalues(self._positions(None)))

    def summary_frame(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """The columns ``estimate``, ``se``, ``statistic``, ``pvalue``, ``lower`` and ``upper``, by parameter.

        `method` is that of `conf_int`, and chooses the test as well as the interval.
        """
        return self._coefficients(method).table(self._positions(None), alpha)

    @property
    def natural_params(self) -> pd.DataFrame:
        """Each parameter that has no covariates, on its own scale, with ``se`` and a 95% ``lower`` and ``upper``."""
        spec, slices = self._fit.spec, self._fit.estimate.coordinates.param_slices
        columns = ["estimate", "se", "lower", "upper"]
        if spec.function is not None:
            return self.summary_frame()[columns]
        if self.method == "two_step":
            return pd.DataFrame({"estimate": two_step.implied(self._fit)}).reindex(columns=columns)
        recipe, distribution = spec.dataset.recipe, spec.distribution
        constant = [spec.equations[owner].is_constant for owner in distribution.owners]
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
    def alias_dependent(self) -> list[str]:
        """The coefficients that would change if another of the collinear columns had been given up."""
        return [self._names[j] for j in alias_dependent(self._fit.estimate)]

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
        return frame.assign(loglike=self._fit.llf + gaps)

    @property
    def nobs(self) -> Any:
        """The number of observations: rows used, counting frequency weights."""
        return self._fit.spec.nobs

    @property
    def nobs_certain(self) -> int:
        """How many of `nobs` a limit predicts perfectly. They tell nothing about the finite estimates."""
        return self._fit.certain_count

    @property
    def df_resid_inference(self) -> Any:
        """The degrees of freedom of t and F tests: `df_resid`, the clusters less one, or a survey design's."""
        own = self._uncertainty.covariance.df
        return self.df_resid if own is None else own

    @property
    def df_resid(self) -> Any:
        """Observations less parameters, counting scales and shapes but not aliased columns."""
        return self._fit.df_resid

    @property
    def df_model(self) -> int:
        """Parameters beyond those of the null model."""
        return self._fit.df_model
