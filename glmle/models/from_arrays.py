"""A regression that is stated by `endog` and `exog`, with no formula."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.expression import Expression
from glmle.design.layout import Layout
from glmle.design.reading import Variable
from glmle.design.recipe import Recipe, response_key
from glmle.design.rows import block_slices
from glmle.design.table import Table, library_of
from glmle.design.values import MOST_COLUMNS, as_numbers, as_values
from glmle.errors import DataError
from glmle.models.inputs import Inputs
from glmle.parallel import thread_map


def is_labelled(*values: Any) -> bool:
    return any(isinstance(value, pd.Series | pd.DataFrame) or library_of(value) == "polars" for value in values)


def named_columns(values: Any, what: str, table: Table | None = None) -> tuple[pd.Index, list[Any], list[Any]]:
    """The index, names and columns of a frame, a Series or an array. An array's names are None."""
    if library_of(values) == "dask":
        raise DataError("A Dask DataFrame needs a formula: use from_formula.")
    if library_of(values) == "polars" or isinstance(values, pd.Series | pd.DataFrame):
        unnamed = len(values.shape) == 1 and values.name in (None, "")
        frame = values.to_frame() if len(values.shape) == 1 else values
        own = Table.of(frame)
        own.detach(own.names)
        columns = [own.column(name) for name in frame.columns]
        if table is not None and isinstance(frame, pd.DataFrame) and not own.index.equals(table.index):
            columns = [table.aligned(what, column) for column in columns]
        return own.index, [None] if unnamed else list(frame.columns), columns
    if hasattr(values, "toarray"):
        raise DataError(f"{what} is sparse. Use from_formula with the factors themselves, which never builds dummies.")
    names = getattr(getattr(values, "design_info", None), "column_names", None)
    try:
        array = np.where(values.mask, np.nan, values.data) if np.ma.isMaskedArray(values) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"{what} is not a rectangular array: {error}") from error
    if array.ndim not in (1, 2):
        raise DataError(f"{what} must have one or two dimensions, not {array.ndim}.")
    columns = [array.copy()] if array.ndim == 1 else list(_columns_of(array))
    return pd.RangeIndex(len(array)), names or [None] * len(columns), columns


def from_arrays(endog: Any, exog: Any) -> tuple[Inputs, Layout]:
    """statsmodels' conventions: columns as they stand, with no intercept added, named const, x1, x2 and so on."""
    index, labels, responses = named_columns(endog, "endog")
    table = Table(None, index)
    names: list[Any] = []
    columns: list[Any] = []
    if exog is not None:
        by_index = isinstance(endog, pd.Series | pd.DataFrame)
        exog_index, names, columns = named_columns(exog, "exog", table if by_index else None)
        if any(len(column) != table.size for column in columns):
            raise DataError(f"endog has {table.size} rows, but exog has {len(exog_index)}.")
        table = table if by_index else Table(None, exog_index)
    if len(columns) > MOST_COLUMNS:
        raise DataError(f"exog has {len(columns):,} columns, past the limit of {MOST_COLUMNS:,}.")
    inputs = Inputs(Recipe(), table, {})
    for k, (label, values) in enumerate(zip(labels, responses)):
        key = response_key(k)
        table.columns[key] = values
        label = str(label) if label is not None else "y" if len(labels) == 1 else f"y{k + 1}"
        inputs.recipe.variables[key] = Variable(Expression.column(key, label))
        inputs.recipe.response.append(key)
    if exog is None:
        return inputs, Layout.of_columns(["const"], 0)

    columns = [
        _numeric_column(column, f"exog column {j if name is None else name}")
        for j, (name, column) in enumerate(zip(names, columns))
    ]
    intercept = next((j for j, x in enumerate(columns) if len(x) and x[0] == 1 == x[-1] and (x == 1).all()), None)
    numbers = iter(range(1, len(names) + 1))
    keys = [
        str(name) if name is not None else "const" if j == intercept else f"x{next(numbers)}"
        for j, name in enumerate(names)
    ]
    if len(set(keys)) < len(keys):
        raise DataError(f"exog has more than one column with the same name, among {keys}.")
    for key, values in zip(keys, columns):
        table.columns[key] = values
        inputs.recipe.variables[key] = Variable(Expression.column(key))
    return inputs, Layout.of_columns(keys, intercept, keys)


def _numeric_column(column: Any, name: str) -> Any:
    values = as_values(column, name)
    if getattr(values, "ordered", False):
        raise DataError(f"{name} is categorical. Use from_formula, which codes factors.")
    return as_numbers(values, name)


def _columns_of(matrix: Array) -> Array:
    """A copy of a matrix with each column contiguous, as the rows of the result."""
    columns = np.empty(matrix.shape[::-1], dtype=float if matrix.dtype.kind in "biuf" else object)

    def transpose(rows: slice) -> None:
        columns[:, rows] = matrix[rows].T

    thread_map(transpose, block_slices(len(matrix), 8192))
    return columns
