"""What statsmodels' Mediation and imputation ask of a model: copies of it, and draws and predictions from a design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from glmle.arrays import Array
from glmle.design.expression import Expression
from glmle.design.layout import Layout
from glmle.design.reading import Variable
from glmle.design.recipe import is_option, option_key
from glmle.design.table import Table
from glmle.errors import DataError
from glmle.inference.specification import Specification

MICE, MEDIATION = "statsmodels.imputation.mice", "statsmodels.stats.mediation"
# The option by which each of statsmodels' tools hands keywords to a model's `predict`.
PREDICT_OPTIONS = {MICE: "predict_kwds", MEDIATION: "outcome_predict_kwargs"}


@dataclass
class Template:
    """Stands for the formula among the keywords with which statsmodels rebuilds a model."""

    model: Any

    def on(self, data: pd.DataFrame) -> Any:
        """A model of other rows, of which only `exog` is read, to predict from. A frame serves every formula."""
        if self.model.formula is None and not all(isinstance(name, str) for name in data.columns):
            raise DataError("Name the exposure and the mediator, in models built from a formula or a DataFrame.")
        return SimpleNamespace(exog=data)

    def has_these_rows(self, endog: Any, exog: Any) -> bool:
        return endog is self.model.endog and exog is self.model.exog

    def options_for_resample(self) -> dict[str, Any]:
        spec = self.model._spec
        recipe = spec.dataset.recipe
        further = [each for each in spec.equations if each.layout is not spec.equations[0].layout]
        by_row = [key for key in recipe.variables if is_option(key) and key not in recipe.response]
        if by_row or not all(equation.is_constant for equation in further):
            raise DataError(
                "statsmodels resamples only the response and the design, and this model also has weights, offsets, "
                "censoring or a further formula. Use method='parametric'."
            )
        # The response is now in numbers, so what named its labels no longer applies.
        options = self.model._stated_options(lambda name: recipe.constants.get(option_key(name)))
        return {name: value for name, value in options.items() if name not in spec.dataset.outcome.decisions()}


class ParameterNames(list[str]):
    """Mediation looks among these for its exposure and its mediator."""

    def index(self, name: Any, *span: Any) -> int:
        if name not in self:
            raise DataError(
                f"No parameter is called {name!r}. statsmodels' Mediation needs one for the exposure and for the "
                "mediator, so these must be numeric terms, and the model cannot be MNLogit."
            )
        return super().index(name, *span)


def refuse_table_of_levels(caller: FrameType) -> None:
    """These tools would take a row's probabilities for one number, and fail far from the cause."""
    if option := PREDICT_OPTIONS.get(caller.f_globals.get("__name__", "")):
        raise DataError(
            "statsmodels needs one prediction for each row, and this model gives one for each level. "
            f"Pass {option}={{'outcome': level}}, or for Ordered {option}={{'which': 'linear'}}."
        )


def refuse_aliased_constant(caller: FrameType) -> None:
    """An imputer's parameters are drawn around the estimates, so none of those may be NaN."""
    if caller.f_globals.get("__name__") == MICE:
        raise DataError("This model has no intercept, so add + 0 to the formula of set_imputer.")


def is_design(exog: Any) -> bool:
    return isinstance(exog, np.ndarray) and exog.ndim == 2 and exog.dtype.names is None


def by_columns(spec: Specification, exog: Array) -> tuple[Specification, Table]:
    """The model with its formula's columns as plain variables, and a design as a table of them."""
    dataset, own = spec.dataset, spec.equations[0].layout
    names = own.names[: spec.equations[0].width]
    if exog.shape[1] != len(names):
        raise DataError(f"A design must have the formula's {len(names)} columns; or pass a frame of its variables.")
    keys = [f"column {name}" for name in names]
    plain = Layout.of_columns(names, own.intercept, keys)
    if len(names) < len(own.names):
        # The response adds its cuts.
        (plain,) = dataset.outcome.equation_layouts([plain])
    shared = {each.predictor for each in spec.equations if each.layout is own and each.role == "location"}
    recipe = replace(
        dataset.recipe,
        variables=dataset.recipe.variables | {key: Variable(Expression.column(key)) for key in keys},
        layouts=[plain if a in shared else layout for a, layout in enumerate(dataset.recipe.layouts)],
    )
    without_rows = replace(dataset, recipe=recipe, source=None, across_rows=[])
    return replace(spec, _dataset=without_rows), Table(None, pd.RangeIndex(len(exog)), dict(zip(keys, exog.T)))


@dataclass
class Draws:
    """The law of each row's response under a continuous model, which can only be drawn from."""

    model: Any
    params: Array
    exog: Any
    limits: tuple[float, float]

    def rvs(self, size: int | None = None, random_state: Any = None) -> Array:
        count = len(self.model.predict(self.params, self.exog, "linear")) if size is None else size
        chances = stats.uniform.rvs(size=count, random_state=random_state)
        latent = self.model.predict(self.params, self.exog, "quantile", p=chances)
        return np.clip(latent, *self.limits)


def law_of(model: Any, params: Array, dispersion: float, exog: Any) -> Any:
    """An object whose ``rvs`` draws one response for each row."""
    distribution, recipe = model._spec.distribution, model._spec.dataset.recipe
    if distribution.outcomes:
        raise DataError(f"The response of {model.title} is a label, and statsmodels draws only numbers.")
    etas = [model.predict(params, exog, name) for name in ("linear", *distribution.predictors[1:])]
    if (frozen := distribution.frozen(etas, dispersion)) is not None:
        return frozen
    censoring = [name for name in ("event", "left", "right", "truncate_left", "truncate_right") if recipe.has(name)]
    limits = {name: recipe.constants.get(option_key(name)) for name in censoring if name in ("left", "right")}
    if "quantile" not in distribution.quantities or len(limits) < len(censoring) or None in limits.values():
        raise DataError(f"This {model.title} model does not say how to draw a response for each row.")
    return Draws(model, params, exog, (limits.get("left", -np.inf), limits.get("right", np.inf)))
