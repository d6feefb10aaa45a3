"""Predictions, marginal effects and residuals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from glmle.design.table import library_of
from glmle.errors import DataError
from glmle.inference import diagnostics
from glmle.inference.effects import average
from glmle.inference.prediction import Quantity, predict, predict_with_errors
from glmle.report.estimates import MarginalEffects, Prediction
from glmle.results.core import Estimates


class RowWise(Estimates):
    def predict(self, exog: Any = None, which: str = "mean", **options: Any) -> Any:
        """Predict for new rows, or for the fitted ones.

        Parameters
        ----------
        exog : DataFrame, dict or array_like, optional
            The new rows. One with a missing value predicts NaN, and an unseen level is refused.
        which : str
            ``"mean"``, ``"linear"``, or a later predictor such as ``"log_scale"``. Models of a continuous response
            add ``"latent"`` (the mean before censoring and truncation), ``"recorded"`` (after them),
            ``"conditional"`` (given no censoring), ``"prob"`` (of no censoring), ``"median"``, ``"quantile"``,
            ``"cdf"``, ``"survival"`` and ``"hazard"``. The mean of a `Tobit` is recorded; of a `Censored`, latent.
        **options
            Row-wise values: ``p`` for a quantile; ``time`` for the last three; and ``offset``, ``exposure`` or the
            limits, to replace the model's own or where those were arrays.

        Returns
        -------
        Series
            Lazy for a Dask DataFrame, and an array where neither the model nor the new rows have labels.
        """
        predicted = predict(self._fit, self.model._new_data(exog), which, options)
        return predicted if library_of(exog) in ("pandas", "polars", "dask") else self._by_row(predicted)

    def get_prediction(self, exog: Any = None, which: str = "mean", **options: Any) -> Prediction:
        """`predict`, with standard errors and intervals in its ``summary_frame(alpha)``."""
        new, fit, matrix, reference = (
            self.model._new_data(exog),
            self._fit,
            self._uncertainty.covariance.matrix,
            self._reference,
        )
        return Prediction(
            lambda alpha: predict_with_errors(fit, matrix, reference.critical(alpha), new, which, options)
        )

    def get_margeff(
        self, which: str = "mean", at: Any = "overall", variables: Sequence[str] | None = None, **options: Any
    ) -> MarginalEffects:
        """Marginal effects by variable, through every term and predictor in which the variable appears.

        A numeric variable has a slope. A factor or a boolean has the change from its reference to each other level.

        Parameters
        ----------
        which : str
            The prediction to differentiate; see `predict`.
        at : {"overall", "mean"} or dict
            Average over the rows; or evaluate at the means of the variables, with factors at their shares; or set
            some variables to stated values and average over the rest.
        variables : list of str, optional
            Only these.
        **options
            As for `predict`.

        Returns
        -------
        MarginalEffects
        """
        quantity = Quantity.named(self._fit.spec, which, options)
        variables = [variables] if isinstance(variables, str) else variables
        if variables is not None and not len(variables):
            raise DataError("variables= is empty.")
        where = (
            f"at {dict(at)}" if isinstance(at, dict) else "at the means" if at == "mean" else "averaged over the rows"
        )
        title = f"Marginal effects (which={quantity.which!r}), {where}"
        return MarginalEffects(
            *average(self._fit, quantity, options, at, variables), self._uncertainty, self._reference, title, self
        )

    @cached_property
    def fittedvalues(self) -> Any:
        """The predicted mean of each fitted row."""
        return self.predict()

    @cached_property
    def resid_response(self) -> Any:
        """The response less its mean; for a censored model, less its location, as in ``survreg``."""
        return self._by_row(diagnostics.residuals(self._fit, "response"))

    @cached_property
    def resid_pearson(self) -> Any:
        """The response less its mean, over its standard deviation at unit dispersion."""
        return self._by_row(diagnostics.residuals(self._fit, "pearson"))

    @cached_property
    def resid_deviance(self) -> Any:
        """The signed root of twice each row's shortfall from its best log-likelihood."""
        return self._by_row(diagnostics.residuals(self._fit, "deviance"))

    @cached_property
    def resid_working(self) -> Any:
        """The residual on the scale of the linear predictor."""
        return self._by_row(diagnostics.residuals(self._fit, "working"))

    def resid_quantile(self, seed: Any = 0) -> Any:
        """Randomised quantile residuals, which are standard normal if the model is right, censored or not."""
        return self._by_row(diagnostics.quantile_residuals(self._fit, seed))

    def get_influence(self) -> diagnostics.Influence:
        """Leverage, standardised residuals and Cook's distance."""
        return diagnostics.Influence(self._fit)
