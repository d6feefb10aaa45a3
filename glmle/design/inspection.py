"""A look at the columns that a model reads, before any row is left out."""

from __future__ import annotations

from typing import Any

import pandas as pd

from glmle.design.mistakes import look_at, refuse_comparisons
from glmle.design.partitions import Partitions
from glmle.design.recipe import Recipe, require_row_wise
from glmle.design.table import Table
from glmle.errors import DataError


def inspect_columns(recipe: Recipe, tables: Partitions[Table], dask_dtypes: Any) -> None:
    """Tell each expression the categories and dates among its columns, and refuse comparisons that are mistyped."""
    expressions, subset = recipe.expressions, recipe.subset
    if all(each.bare for each in expressions):
        # Only the dtypes matter then, and they are not worth a pass.
        table = tables.items[0] if dask_dtypes is None else _without_rows(dask_dtypes)
        for expression in expressions:
            expression.times = expression.times_in(table)
        return

    def look(table: Table) -> list[tuple[Any, ...]]:
        if not table.size:
            return []
        if subset is not None and table.is_partition:
            require_row_wise(subset, table, "on Dask")
        return [(e.categories_in(table), e.times_in(table), look_at(e.comparisons(table))) for e in expressions]

    for expression, views in zip(expressions, zip(*filter(None, tables.collect(look)))):
        expression.categories, expression.times, _ = views[0]
        if any(_listed(categories) != _listed(expression.categories) for categories, _, _ in views[1:]):
            raise DataError(f"{expression.text} reads categories that differ between partitions. Use categorize().")
        if comparisons := [each for *_, found in views for each in found]:
            refuse_comparisons(expression.text, comparisons)


def _without_rows(dtypes: pd.Series) -> Table:
    return Table.of(pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()}))


def _listed(categories: dict[Any, Any]) -> dict[Any, Any]:
    """Two dtypes that are not ordered are equal in any order, but give other codes."""
    return {name: dtype and dtype.categories.tolist() for name, dtype in categories.items()}
