"""The least of a dataset that will serve: its fitted rows alone, or only what predictions need."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmle.design.dataset import Dataset, Extract
from glmle.design.expression import Expression, Unavailable
from glmle.design.probes import CHANGED, DATA_TYPES, is_code, made_up_probe, own_code
from glmle.design.recipe import is_option, option_key
from glmle.design.table import Table
from glmle.design.values import Labels, Values
from glmle.errors import DataError, suggestion

NOT_KEPT = Unavailable("what it read besides the columns was not kept, since new rows have no use for it.")


def fitted_rows(dataset: Dataset, options: Iterable[str], columns: Collection[Any]) -> Dataset:
    """Only the fitted rows, of the model's columns and these. `options` are those that predictions read."""
    reading = dataset.only_part().reading
    for name in columns:
        if name not in reading.table:
            raise DataError(f"The data have no column {name!r} to keep.{suggestion(name, reading.table.names)}")
    saved = _with_expressions(dataset, _predicting(dataset, options), reading.table)
    kept = {name: reading.table.values(name) for name in [*saved.recipe.columns, *columns]}
    with_every_category = Table(None, _index_without_unused(reading.table.index), kept)
    saved.source = with_every_category.replacing({name: _without_unused(each) for name, each in kept.items()}, ())
    saved.extract = Extract(dataset.fitted, {})
    for key, variable in saved.recipe.variables.items():
        expression, values = variable.expression, reading.values[key]
        is_reproduced = expression.bare or _gives(expression, saved.source, values)
        if not is_reproduced and (is_reproduced := _gives(expression, with_every_category, values)):
            # It needs categories that no fitted row has, as grade > "B" may.
            saved.source.columns |= {name: kept[name] for name in expression.columns}
        if own_code(expression) or not is_reproduced:
            saved.extract.values[key] = _with_used_levels(values)
    return saved


def without_rows(dataset: Dataset, options: Iterable[str]) -> Dataset:
    """Only what is needed to predict for new rows, with a probe of each function of the user's."""
    keys = [key for key in _predicting(dataset, options) if key not in dataset.terms_across_rows()]
    expressions = [dataset.recipe.variables[key].expression for key in keys]
    table = None
    if any(own_code(each) or each.summaries for each in expressions):
        # The rows may be gone, or have changed.
        with suppress(DataError):
            table = dataset.some_rows()
    bare = _with_expressions(dataset, keys, table)
    for key in keys:
        variable = bare.recipe.variables[key]
        if table is None or not own_code(variable.expression):
            continue
        try:
            dataset.confirm_functions([key])
            bare.probes[key] = made_up_probe(variable.expression, table)
        except DataError:
            variable.expression = distrusted(variable.expression)
    return bare


def settled_options(dataset: Dataset, table: Table) -> dict[str, Expression]:
    """The responses, offsets and options of a saved fit, such that its few rows teach them nothing new.

    Those that only their saved values can give become columns of `table`, which is a copy of its source.
    """
    saved, settled = dataset.extract.values if dataset.extract else {}, {}
    for key in filter(is_option, dataset.recipe.variables):
        settled[key] = expression = dataset.recipe.variables[key].expression
        if key in saved and not _gives(expression, table, saved[key]):
            table.columns[key] = _as_column(saved[key])
            settled[key] = Expression.column(key, expression.text)
    return settled


def _as_column(values: Values) -> Any:
    if not isinstance(values, Labels):
        return values
    column = pd.Categorical.from_codes(values.codes, values.levels)
    return column.astype("boolean") if values.is_boolean else column


def distrusted(expression: Expression) -> Expression:
    """The expression with each of the user's functions refusing to run."""
    changed = Unavailable(f"a function in it {CHANGED}")
    doubted = [key for key, value in expression.scope.items() if is_code(value) and not isinstance(value, Unavailable)]
    return replace(expression, scope=expression.scope | dict.fromkeys(doubted, changed))


def _predicting(dataset: Dataset, options: Iterable[str]) -> list[str]:
    """The keys of the variables that new rows can be asked for."""
    recipe = dataset.recipe
    keys = [*recipe.factors, *recipe.absorbed_keys, *recipe.offsets, *recipe.groups, *map(option_key, options)]
    return [key for key in keys if key in recipe.variables and recipe.variables[key].expression.columns]


def _with_expressions(dataset: Dataset, predicting: Collection[str], table: Table | None) -> Dataset:
    """A dataset with no rows and no subset, whose variables keep no list or lookup that predictions can do without."""
    variables = {}
    for key, variable in dataset.recipe.variables.items():
        expression = variable.expression
        if key not in predicting:
            scope = {name: value if value is np else NOT_KEPT for name, value in expression.scope.items()}
            expression = replace(expression, scope=scope, transforms={}, summaries={})
        elif key in dataset.terms_across_rows():
            # What it reads beside the columns may well have an entry for each of the user's rows.
            held = [name for name, value in expression.scope.items() if isinstance(value, DATA_TYPES)]
            expression = replace(expression, scope=expression.scope | dict.fromkeys(held, NOT_KEPT))
        elif table is not None and expression.summaries:
            expression = _without_summarised(expression, table)
        variables[key] = replace(variable, expression=expression)
    return replace(
        dataset,
        recipe=replace(dataset.recipe, variables=variables, subset=None),
        source=None,
        extract=None,
        drawn_from=None,
        lost_subset=dataset.lost_subset or dataset.recipe.subset is not None,
        probes=dict(dataset.probes),
        across_rows=dataset.terms_across_rows(),
    )


def _without_summarised(expression: Expression, table: Table) -> Expression:
    """Without the objects that it reads only for a summary, as `census` is in ``x - census.x.mean()``."""
    try:
        values = expression.evaluate(table)
    except DataError:
        return expression
    for key in [key for key, value in expression.scope.items() if not is_code(value)]:
        without = replace(expression, scope={other: each for other, each in expression.scope.items() if other != key})
        if _gives(without, table, values):
            expression = without
    return expression


def _gives(expression: Expression, table: Table, values: Values) -> bool:
    """Whether it has these values on these rows, with nothing more to learn."""
    if any(key not in expression.transforms for key in expression.stateful_calls):
        return False
    try:
        again = expression.evaluate(table)
    except DataError:
        return False
    if isinstance(values, Labels) and isinstance(again, Labels):
        return np.array_equal(again.recoded(values.levels), values.codes)
    return np.shape(again) == np.shape(values) and np.allclose(again, values, rtol=1e-13, atol=0, equal_nan=True)


def _with_used_levels(values: Values) -> Values:
    if not isinstance(values, Labels) or values.is_boolean:
        return values
    used = [values.levels[code] for code in np.unique(values.codes) if code >= 0]
    return Labels(values.recoded(used), used)


def _without_unused(values: Any) -> Any:
    """A Categorical remembers the labels of the rows that were left out."""
    return values.remove_unused_categories() if isinstance(values, pd.Categorical) else values


def _index_without_unused(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.MultiIndex):
        levels = [_without_unused(index.get_level_values(k).array) for k in range(index.nlevels)]
        return pd.MultiIndex.from_arrays(levels, names=index.names)
    return index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index
