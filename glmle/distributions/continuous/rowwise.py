"""Evaluate a different formula on different rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from glmle.arrays import Array, PerRow

Columns: TypeAlias = Sequence[PerRow]


def pick(values: PerRow, rows: Array | None) -> PerRow:
    """The values at these rows. None means all rows, and a single number stays one."""
    return values if rows is None or not getattr(values, "ndim", 0) else values.take(rows)


def branch(
    condition: Array, if_true: Callable[..., Columns], if_false: Callable[..., Columns], *arguments: PerRow
) -> Columns:
    """Each function's columns on its own rows. Unlike `np.where`, it evaluates neither on the other's rows."""
    count = np.count_nonzero(condition)
    if count == 0:
        return if_false(*arguments)
    if count == condition.size:
        return if_true(*arguments)
    first_rows, second_rows = condition.nonzero()[0], (~condition).nonzero()[0]
    first = if_true(*(pick(each, first_rows) for each in arguments))
    second = if_false(*(pick(each, second_rows) for each in arguments))
    merged = [np.empty(condition.size) for _ in first]
    for column, one, other in zip(merged, first, second):
        column[first_rows] = one
        column[second_rows] = other
    return merged


def amend(columns: Columns, condition: Array, function: Callable[..., Columns], *arguments: PerRow) -> None:
    """Overwrite the few rows that need another formula."""
    rows = condition.nonzero()[0]
    if rows.size:
        for column, values in zip(columns, function(*(pick(each, rows) for each in arguments))):
            column[rows] = values


def in_chunks(function: Callable[..., Columns], first: Array, *others: PerRow) -> Columns:
    """Apply a function that builds a nodes-by-rows table to few enough rows at a time to stay in cache."""
    size = 1024
    if first.size <= size:
        return function(first, *others)
    chunks = [
        function(*(each[start : start + size] if np.ndim(each) else each for each in (first, *others)))
        for start in range(0, first.size, size)
    ]
    return [np.concatenate(column) for column in zip(*chunks)]


def gauss_legendre(count: int) -> tuple[Array, Array]:
    """Nodes on (0, 1), as a column to broadcast against rows, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes[:, None] + 1) / 2, weights / 2
