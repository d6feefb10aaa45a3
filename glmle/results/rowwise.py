"""Predictions, marginal effects and residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from numbers import Number
from typing import Any

import numpy as np

from glmle.arrays import as_list
from glmle.design.table import library_of
from glmle.inference import diagnostics
from glmle.inference.covariance import MODEL_BASED
from glmle.inference.effects import Predictions
from glmle.inference.limit_intervals import fill_intervals
from glmle.inference.prediction import predict, predict_with_errors
from glmle.inference.variances import row_variances
from glmle.report.margins import Heading, Margins
from glmle.report.prediction import Prediction
from glmle.results.core import Estimates


def _where(at: Any, options: Mapping[str, Any]) -> str:
    """Where margins are taken, leaving out the lists of values, which label their rows."""
    stated = {**at, **options} if isinstance(at, Mapping) else options
    single = ", ".join(f"{name}={value}" for name, value in stated.items() if isinstance(value, str | Number))
    return ("at the means" if at == "mean" else "averaged over the rows") + (single and f", with {single}")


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
            ``"cdf"``, ``"survival"``, ``"hazard"`` and, if it is positive, ``"rmst"`` (the mean restricted to a time).
            The mean of a `Tobit` is recorded; of a `Censored`, latent. Count models add ``"pmf"``. `Hurdle` and
            `ZeroInflated` have ``"prob"`` and ``"conditional"`` of a positive response, and the latter has
            ``"structural"``, the chance of such a zero. `Beta` has ``"variance"`` and quantiles.
        **options
            Row-wise values: ``p`` for a quantile; ``time`` for a function of it; ``count`` for its probability; and
            ``offset``, ``exposure`` or the limits, to replace the model's own or where those were arrays.
            As in statsmodels, ``transform=False`` says that `exog` is a design matrix.

        Returns
        -------
        Series
            Lazy for a Dask DataFrame, and an array where neither the model nor the new rows have labels.
        """
        if not options.pop("transform", True):
            return self.model.predict(self._fit.estimate.params, np.atleast_2d(exog), which, **options)
        predicted = predict(self._fit, self.model._new_data(exog), which, options)
        return predicted if library_of(exog) in ("pandas", "polars", "dask") else self._by_row(predicted)

    def get_prediction(self, exog: Any = None, which: str = "mean", **options: Any) -> Prediction:
        """`predict`, with standard errors and intervals in its ``summary_frame(alpha)``.

        A prediction that a limit takes to the end of its range has no error, and a likelihood-ratio interval.
        """
        new, covariance, reference = self.model._new_data(exog), self._uncertainty.covariance, self._reference
        fit, dataset = self._fit, self._fit.spec.dataset
        with_errors = partial(predict_with_errors, fit, row_variances(fit, self.model._information, covariance))
        is_lazy = library_of(new) == "dask" or (new is None and not dataset.in_memory)
        trusts_likelihood = covariance.kind in MODEL_BASED and not dataset.has_sampling_weights
        can_profile = trusts_likelihood and dataset.source is not None and not (is_lazy or fit.spec.absorbed)

        def frame_at(alpha: float) -> Any:
            at_limits = partial(fill_intervals, fit, alpha) if fit.estimate.limit and can_profile else None
            return with_errors(reference.critical(alpha), new, which, options, at_limits)

        return Prediction(frame_at)

    def margins(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        at: Any = "overall",
        over: Any = None,
        which: str = "mean",
        **options: Any,
    ) -> Margins:
        """Predictive margins: the prediction averaged over the fitted rows, with some variables set.

        Parameters
        ----------
        variables : str or list of str, optional
            Set each of these to each of its levels, in every row. A numeric one may have up to 20 values.
        at : {"overall", "mean"} or dict
            Leave the other variables as they are; or put them at their means, with factors at their shares; or set
            some to a value or to each of a list, the last varying fastest. A prediction's option, such as
            ``time``, may be among them.
        over : optional
            Average within the groups of a column, an expression or an array, or of a list of them together.
        which : str
            The prediction; see `predict`.
        **options
            As for `predict`.

        Returns
        -------
        Margins
        """
        predictions = Predictions(self._fit, which, options, over)
        averages = predictions.margins(as_list(variables), at)
        return Margins(self, averages, Heading("margin", predictions.quantities[0].which, _where(at, options)))

    def get_margeff(
        self,
        at: Any = "overall",
        method: str = "dydx",
        *,
        variables: str | Sequence[str] | None = None,
        over: Any = None,
        which: str = "mean",
        dummy: bool = False,
        **options: Any,
    ) -> Margins:
        """Marginal effects by variable, through every term and equation in which the variable appears.

        A numeric variable has a slope. A factor or a boolean has the change from its reference to each other level.

        Parameters
        ----------
        at, over, which
            As for `margins`.
        method : {"dydx", "eyex", "eydx", "dyex"}
            An ``e`` puts a proportional change in place of an absolute one, in each row before the average is taken.
        variables : str or list of str, optional
            Only these.
        dummy : bool
            Give a numeric variable of 0 and 1 the change between the two, instead of a slope.
        **options
            As for `predict`.

        Returns
        -------
        Margins
        """
        predictions = Predictions(self._fit, which, options, over)
        averages = predictions.marginal_effects(None if variables is None else as_list(variables), at, method, dummy)
        heading = Heading(f"{method[:2]}/{method[2:]}", predictions.quantities[0].which, _where(at, options))
        return Margins(self, averages, heading)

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
