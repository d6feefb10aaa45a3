"""Cluster labels, kept in step with the rows that a fit used."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dataset import Dataset
from glmle.design.expression import Expression
from glmle.design.table import Table, library_of
from glmle.design.values import factorize
from glmle.errors import DataError


def split_groups(groups: Any) -> list[Any]:
    """One or two row-wise values."""
    if groups is None:
        raise DataError("Cluster errors need groups=, a column name or one label for each row.")
    if isinstance(groups, list | tuple) and len(groups) <= 3 and all(isinstance(g, str) or np.ndim(g) for g in groups):
        ways = list(groups)
    elif isinstance(groups, pd.DataFrame):
        ways = [groups.iloc[:, j] for j in range(groups.shape[1])]
    elif len(getattr(groups, "shape", ())) == 2:
        ways = [groups[:, j] for j in range(groups.shape[1])]
    else:
        ways = [groups]
    if len(ways) not in (1, 2):
        raise DataError(f"groups= takes one or two clusterings, not {len(ways)}.")
    return ways


def _bind(way: str, table: Table, dataset: Dataset) -> Expression:
    try:
        return Expression.column(way) if way in table else Expression.bind(way, table, {})
    except DataError as error:
        if dataset.extract is None:
            raise
        raise DataError(f"{error} A saved fit has only the columns that it read, and those of save(keep=).") from None


def group_columns(dataset: Dataset, groups: Any) -> list[str]:
    """The columns of the data that some clusterings name."""
    named = bind_groups(dataset, [way for way in split_groups(groups) if isinstance(way, str)])
    return [name for way in named for name in way.columns.values()]


def bind_groups(dataset: Dataset, ways: list[Any]) -> list[Expression | Any]:
    """For each clustering, an expression; or its labels, one for each row of the user's data or of the fit."""
    source = dataset.source
    dataset.tables()
    table = source if dataset.in_memory else Table.of(pd.DataFrame(columns=source.columns))
    bound = []
    for way in ways:
        if isinstance(way, str):
            bound.append(_bind(way, table, dataset))
        elif not dataset.in_memory or library_of(way) == "dask":
            raise DataError("On a Dask DataFrame, groups= must name a column.")
        else:
            used = dataset.only_part("groups").reading.table
            by_index = isinstance(way, pd.Series) and (way.index.is_unique or way.index.equals(used.index))
            if by_index or (np.ndim(way) and len(way) == used.size):
                bound.append(used.aligned("groups", way))
            else:
                bound.append(dataset.of_fitted_rows("groups", way))
    return bound


def group_codes(way: Expression | Any, table: Table) -> tuple[Array, Any]:
    """The code of each row's cluster, and the labels of the codes."""
    name = way.text if isinstance(way, Expression) else "groups"
    if isinstance(way, Expression):
        way = table.values(*way.columns.values()) if way.bare else way.raw(table)
    codes, labels = factorize(way)
    if codes.min(initial=0) < 0:
        raise DataError(f"The cluster label {name} is missing in {table.name_rows(codes < 0)}, which the fit used.")
    return codes, labels
