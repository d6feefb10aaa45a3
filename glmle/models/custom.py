"""Regression by a likelihood of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from glmle.design.expression import Unavailable
from glmle.design.outcome import Outcome
from glmle.distributions.base import Distribution
from glmle.distributions.custom import Custom
from glmle.errors import DataError, check_keywords
from glmle.models.inputs import Inputs
from glmle.models.outcomes import CustomOutcome
from glmle.models.regression import Regression

ADVICE = (
    "The function must be a log-likelihood that is smooth in its parameters. "
    "If it is a negative log-likelihood, as minimisers want, negate it."
)


def or_refusal(function: Any) -> Callable[..., Any]:
    """The function, or if a saved fit could not bring it back, one that says why."""
    if not isinstance(function, Unavailable):
        return function

    def refuse(*args: Any) -> None:
        raise DataError(f"This needs the model's own function, but {function.reason}")

    return refuse


def _check_order(function: Callable[..., Any], given: list[str]) -> None:
    """Arguments go by position, so the same names in another order would swap the estimates."""
    code = getattr(function, "__code__", None)
    own = list(code.co_varnames[2 : code.co_argcount]) if code else []
    if any(name in own and own.index(name) != position for position, name in enumerate(given)):
        raise DataError(f"loglike takes {own} after y and eta, but parameters and columns give {given}, in that order.")


class MLE(Regression):
    """Regression by any likelihood, given one row's log-likelihood in terms of linear predictors.

    Derivatives are taken numerically in those few predictors, so the number of calls does not grow with the number
    of coefficients. No starting values are needed.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    loglike : callable
        ``loglike(y, eta, *parameters, *columns)`` returns each row's log-likelihood. Every argument is an array
        with one entry a row, and ``y`` has a column for each response if there are several. It is called on any
        subset of the rows, from several threads, so it must depend on its arguments alone. NaN rejects a step.
    parameters : dict, optional
        A formula for each further predictor, by name, such as ``{"log_sigma": "~ 1"}``.
    columns : list or dict, optional
        More row-wise values to pass: column names or expressions, or a dict of any row-wise values.
    mean : callable, optional
        ``mean(eta, *parameters)`` gives the response's mean, for predictions and marginal effects.
    distribution : Distribution, optional
        In place of `loglike`, a `Distribution` with analytic derivatives.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"loglike": None, "parameters": {}, "columns": (), "mean": None, "distribution": None}

    _likelihood_settings = ("loglike", "distribution")

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        own, parameters, columns = settings["distribution"], settings["parameters"], settings["columns"]
        if not (callable(settings["loglike"]) if own is None else isinstance(own, Distribution)):
            raise DataError("MLE needs loglike=, a function for each row's log-likelihood, or a distribution=.")
        if own is not None and ("loglike" in options or "mean" in options):
            raise DataError("distribution= takes the place of loglike= and mean=; give one or the other.")
        if not isinstance(parameters, Mapping) or not all(isinstance(name, str) for name in parameters):
            raise DataError("parameters= must map each name to a formula, as in {'log_sigma': '~ 1'}.")
        if {"mean", "linear"} & set(parameters):
            raise DataError("A further parameter cannot be called 'mean' or 'linear', which name the first.")
        if own is not None:
            check_keywords("parameters", parameters, own.predictors[1:])
            parameters = {name: parameters.get(name, "~ 1") for name in own.predictors[1:]}
        columns = [columns] if isinstance(columns, str) else columns
        if not isinstance(columns, Mapping) and not all(isinstance(name, str) for name in columns):
            raise DataError("columns= must list column names, or map names to row-wise values.")
        self._columns = dict(columns) if isinstance(columns, Mapping) else {name: name for name in columns}
        if own is None:
            _check_order(settings["loglike"], [*parameters, *self._columns])
        settings.update(parameters=dict(parameters), columns=list(self._columns))

    def _stated_options(self, row_wise: Callable[[str], Any]) -> dict[str, Any]:
        columns = {name: row_wise(f"column {name}") for name in self.settings["columns"]}
        return super()._stated_options(row_wise) | {"columns": columns}

    def _add_variables(self, inputs: Inputs) -> None:
        for name, value in self.__dict__.pop("_columns").items():
            inputs.add_option(f"column {name}", value)

    def _distribution(self, outcome: Outcome) -> Distribution:
        settings = self.settings
        if isinstance(settings["distribution"], Distribution):
            return settings["distribution"]
        function = or_refusal(settings["loglike"] or settings["distribution"])
        mean = or_refusal(settings["mean"] or settings["distribution"])
        return Custom(function, list(settings["parameters"]), settings["columns"], mean)

    def _trial_calls(self) -> dict[str, Callable[[], Any]]:
        distribution = self._spec.distribution
        etas = [np.linspace(-2, 3, 11) + a / 7 for a in range(len(distribution.predictors))]
        setting = "mean" if self.settings["distribution"] is None else "distribution"
        return {setting: lambda: distribution.quantity("mean", etas, {})} if "mean" in distribution.quantities else {}

    def _advice(self, separated: bool) -> str:
        return ADVICE

    def _formulas(self) -> dict[str, str | None]:
        return self.settings["parameters"]

    def _outcome(self) -> Outcome:
        return CustomOutcome(columns=self.settings["columns"])
