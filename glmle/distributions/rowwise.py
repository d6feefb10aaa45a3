"""Evaluate a different formula on different rows.

Arguments and results are arrays with one entry a row, single numbers, or tuples of those such as `Derivatives`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from glmle.arrays import Array, PerRow

Result = TypeVar("Result")

# A table of this many rows by a few dozen nodes stays in cache.
_CHUNK = 1024


def is_zero(entry: PerRow) -> bool:
    """Whether this is a structural zero: Python's own 0.0, which no NumPy operation returns."""
    return type(entry) is float and not entry


def entrywise(function: Callable[..., PerRow], first: Result, *others: Any) -> Result:
    """Apply a function to the matching entries of equally nested tuples."""
    if not isinstance(first, tuple):
        return function(first, *others)
    return tuple.__new__(type(first), [entrywise(function, *entries) for entries in zip(first, *others)])


def pick(values: Any, rows: Array | slice | None) -> Any:
    """The values at these rows. None means all rows, and a single number stays one."""
    if rows is None:
        return values
    if isinstance(values, np.ndarray) and values.ndim:
        return values[rows] if isinstance(rows, slice) else values.take(rows)
    if isinstance(values, list):
        return [pick(entry, rows) for entry in values]
    if isinstance(values, tuple):
        return tuple.__new__(type(values), [pick(entry, rows) for entry in values])
    return values


def assemble(size: int, rows: Sequence[Array | slice], parts: Sequence[Result]) -> Result:
    """Put each part at its own rows. Rows that belong to no part are 0."""

    def column(*pieces: PerRow) -> PerRow:
        if all(map(is_zero, pieces)):
            return 0.0
        whole = np.zeros(size)
        for where, piece in zip(rows, pieces):
            whole[where] = piece
        return whole

    return entrywise(column, *parts)


def branch(
    condition: PerRow, if_true: Callable[..., Result], if_false: Callable[..., Result], *arguments: Any
) -> Result:
    """Each function's result on its own rows. Unlike `np.where`, it evaluates neither on the other's rows."""
    count = np.count_nonzero(condition)
    if count == 0:
        return if_false(*arguments)
    if count == np.size(condition):
        return if_true(*arguments)
    rows = condition.nonzero()[0], (~condition).nonzero()[0]
    return assemble(condition.size, rows, [if_true(*pick(arguments, rows[0])), if_false(*pick(arguments, rows[1]))])


def amend(result: Result, condition: PerRow, function: Callable[..., Any], *arguments: Any) -> Result:
    """A copy of `result` in which the few rows that need it have another formula."""
    count = np.count_nonzero(condition)
    if count == 0:
        return result
    if np.ndim(condition) == 0:
        return function(*arguments)
    rows = condition.nonzero()[0]

    def column(old: PerRow, new: PerRow) -> PerRow:
        if is_zero(old) and is_zero(new):
            return 0.0
        amended = np.empty(condition.size)
        amended[:] = old
        amended[rows] = new
        return amended

    return entrywise(column, result, function(*pick(arguments, rows)))


def in_chunks(function: Callable[..., Result], first: Array, *others: Any) -> Result:
    """Apply a function that builds a nodes-by-rows table to a few rows at a time."""
    if first.size <= _CHUNK:
        return function(first, *others)
    rows = [slice(start, start + _CHUNK) for start in range(0, first.size, _CHUNK)]
    return assemble(first.size, rows, [function(*pick((first, *others), chunk)) for chunk in rows])


def gauss_legendre(count: int) -> tuple[Array, Array]:
    """Nodes on (0, 1), as a column to broadcast against rows, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes[:, None] + 1) / 2, weights / 2
