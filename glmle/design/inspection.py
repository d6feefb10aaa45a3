"""A look at the columns that a model reads, before any row is left out."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import pandas as pd

from glmle.design.dates import zone_name
from glmle.design.expression import Expression
from glmle.design.mistakes import describe_comparisons, refuse_comparisons
from glmle.design.operators import noting_comparisons
from glmle.design.partitions import Partitions
from glmle.design.recipe import Recipe
from glmle.design.table import Table
from glmle.design.values import is_duration, is_time, plain_array
from glmle.design.vocabulary import BY_CODE
from glmle.errors import DataError


def inspect_columns(recipe: Recipe, tables: Partitions[Table], dask_dtypes: Any) -> None:
    """Tell each expression the categories and dates among its columns, and refuse comparisons that are mistyped."""
    expressions, subset = recipe.expressions, recipe.subset
    if all(each.bare for each in expressions):
        # Only the dtypes matter then, and they are not worth a pass.
        table = tables.items[0] if dask_dtypes is None else _without_rows(dask_dtypes)
        for expression in expressions:
            expression.times, expression.zones = _times(expression, table)
        return

    def look(table: Table) -> list[tuple[Any, ...]]:
        if not table.size:
            return []
        if subset is not None and table.is_partition:
            subset.require_row_wise(table, "on Dask")
        return [
            (_categories(each, table), _times(each, table), describe_comparisons(_compared(each, table)))
            for each in expressions
        ]

    for expression, views in zip(expressions, zip(*filter(None, tables.collect(look)))):
        expression.categories, (expression.times, expression.zones), _ = views[0]
        if any(_listed(categories) != _listed(expression.categories) for categories, _, _ in views[1:]):
            raise DataError(f"{expression.text} reads categories that differ between partitions. Use categorize().")
        if comparisons := [each for *_, found in views for each in found]:
            refuse_comparisons(expression.text, comparisons)


def _categories(expression: Expression, table: Table) -> dict[Any, Any]:
    """Its `categories`, as these rows show them."""
    categories: dict[Any, Any] = {}
    for name in () if expression.bare else expression.columns:
        dtype = table.column(name).dtype
        if not isinstance(dtype, pd.CategoricalDtype):
            categories[name] = None
        elif dtype.ordered or any(step.name in BY_CODE for step in expression.syntax.steps):
            categories[name] = dtype
    return categories


def _times(expression: Expression, table: Table) -> tuple[dict[Any, str], dict[Any, str]]:
    """Its `times` and `zones`, as these rows show them."""
    times, zones = {}, {}
    for name in () if expression.bare and expression.is_factor else expression.columns:
        if table.column(name).dtype.kind in "mMO" and is_time(values := plain_array(table.column(name))):
            times[name] = "duration" if is_duration(values) else "date"
            if times[name] == "date" and (zone := zone_name(values)) is not None:
                zones[name] = zone
    return times, zones


def _compared(expression: Expression, table: Table) -> list[tuple[Any, Any]]:
    """The two sides of each comparison that it makes, if any could involve labels."""
    if expression.bare or not expression.syntax.compares:
        return []
    has_text = expression.scope or {"'", '"'} & {*(expression.code or expression.text)}
    if not has_text and all(table.column(name).dtype.kind in "biuf" for name in expression.columns):
        return []
    with noting_comparisons() as compared, suppress(DataError):
        expression.before_learning(table)
    return compared


def _without_rows(dtypes: pd.Series) -> Table:
    return Table.of(pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()}))


def _listed(categories: dict[Any, Any]) -> dict[Any, Any]:
    """Two dtypes that are not ordered are equal in any order, but give other codes."""
    return {name: dtype and dtype.categories.tolist() for name, dtype in categories.items()}
