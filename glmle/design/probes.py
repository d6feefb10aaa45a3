"""Noticing that a user's function in a formula no longer gives what it gave at the fit."""

from __future__ import annotations

import inspect
import zlib
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.arrays import Array, scattered
from glmle.design.expression import Expression, Unavailable
from glmle.design.table import Table
from glmle.design.values import Labels, Values, as_floats, plain_array, take_values
from glmle.errors import DataError

CHANGED = "gives other values than it did at the fit. Restore it, or fit the model again."
DATA_TYPES = (list, tuple, set, frozenset, range, dict, np.ndarray, pd.Series, pd.Index, pd.DataFrame)
FITTED_ROWS, MADE_UP_ROWS = 200, 24
# A value that this share of the rows have, and at least this many, says nothing about any one of them.
COMMON_SHARE, COMMON_COUNT = 0.05, 10


def is_code(value: Any) -> bool:
    """Whether a value from the user's scope has behaviour that could change."""
    if isinstance(value, ModuleType):
        return value is not np
    return not (value is None or isinstance(value, DATA_TYPES) or pd.api.types.is_scalar(value))


def own_code(expression: Expression) -> list[Any]:
    return [value for value in expression.scope.values() if is_code(value)]


def checksum(values: Values) -> Array:
    """A weighted sum of some values, and that of their sizes. Unlike a hash, it can allow for rounding."""
    if isinstance(values, Labels):
        values = np.array([zlib.crc32(str(level).encode()) for level in [*values.levels, None]]).take(values.codes)
    flat = np.nan_to_num(np.ravel(values).astype(float), nan=0.0, posinf=1.0, neginf=-1.0)
    weights = 1 + scattered(len(flat))
    return np.array([weights @ flat, weights @ np.abs(flat)])


def agree(first: Array, second: Array) -> bool:
    """Whether two checksums are the same but for rounding."""
    return bool((np.abs(first - second) <= 1e-8 * second[1]).all())


class Probe(NamedTuple):
    """Some rows, with the checksum of an expression's values on them; without rows, of its functions' source."""

    table: Table | None
    checksum: Array

    def passes(self, expression: Expression) -> bool:
        if any(isinstance(value, Unavailable) for value in expression.scope.values()):
            # It will give a better reason of its own.
            return True
        try:
            return agree(_observe(expression, self.table), self.checksum)
        except DataError:
            return False


def _observe(expression: Expression, table: Table | None) -> Array:
    if table is not None:
        return checksum(expression.evaluate(table))
    sources = []
    for function in own_code(expression):
        with suppress(TypeError, OSError):
            sources.append(inspect.getsource(function))
    return checksum(Labels(np.arange(len(sources)), sources))


def _numbers(table: Table, name: str) -> Array | None:
    values = plain_array(table.values(name))
    return as_floats(values) if values.dtype.kind in "iuf" and values.ndim == 1 else None


def fitted_probe(expression: Expression, table: Table, values: Values) -> Probe:
    """A spread of the fitted rows, with each column's extremes."""
    rows = [np.arange(0, table.size, table.size // FITTED_ROWS + 1)]
    for name in expression.columns:
        if (numbers := _numbers(table, name)) is not None and not np.isnan(numbers).all():
            rows.append(np.array([np.nanargmin(numbers), np.nanargmax(numbers)]))
    chosen = np.unique(np.concatenate(rows))
    return Probe(table.take(chosen), checksum(take_values(values, chosen)))


def _impersonal_values(table: Table, name: str) -> Any:
    """Values like those of a column that belong to no one row: common ones, or round numbers across its range."""
    values, numbers = plain_array(table.values(name)), _numbers(table, name)
    if numbers is not None and len(finite := numbers[np.isfinite(numbers)]) and (spread := finite.std()) > 0:
        decimals = 1 - int(np.floor(np.log10(spread)))
        grid = finite.mean() + spread * np.linspace(-3, 3, MADE_UP_ROWS)
        grid = np.round(grid, decimals if values.dtype.kind == "f" else min(decimals, 0))
        inside = np.unique(grid[(finite.min() <= grid) & (grid <= finite.max())])
        return inside if values.dtype.kind == "f" else inside.astype(np.int64)
    try:
        codes = pd.factorize(values)[0]
    except (TypeError, ValueError):
        return values[:0]
    found, first, counts = np.unique(codes, return_index=True, return_counts=True)
    # Ordered by count, since the order of first appearance would tell of the first row.
    common = np.flatnonzero((found >= 0) & (counts >= max(COMMON_COUNT, COMMON_SHARE * len(codes))))
    chosen = values[first[common[np.argsort(counts[common], kind="stable")]]]
    return chosen.remove_unused_categories() if isinstance(chosen, pd.Categorical) else chosen


def made_up_probe(expression: Expression, table: Table) -> Probe:
    """A probe that can outlive the rows. If no such rows suit the expression, it is one of the source."""
    choices = {name: _impersonal_values(table, name) for name in expression.columns}
    if all(len(values) for values in choices.values()):
        steps = np.arange(MADE_UP_ROWS)
        columns = {name: values[(steps + 5 * k) % len(values)] for k, (name, values) in enumerate(choices.items())}
        made_up, suitable = Table(None, pd.RangeIndex(MADE_UP_ROWS), columns), []
        for row in steps:
            with suppress(DataError):
                expression.evaluate(made_up.take(steps[row : row + 1]))
                suitable.append(row)
        with suppress(DataError):
            rows = made_up.take(np.array(suitable, dtype=np.intp)).replacing({}, columns)
            if (observed := _observe(expression, rows))[1] > 0:
                return Probe(rows, observed)
    return Probe(None, _observe(expression, None))
