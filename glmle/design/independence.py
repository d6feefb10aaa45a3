"""Testing, on all the rows, whether a function of unknown kind gives each row a value that needs no other row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.table import Table
from glmle.design.values import Labels, Values, take_values
from glmle.errors import DataError

# The rows are dealt into this many pieces, again and again.
PIECES = 16


def treats_rows_alone(evaluate: Callable[[Table], Values], table: Table, columns: list[Any]) -> bool:
    """Whether no row's value changes when other rows are taken away, put in another order, or added."""
    try:
        together = evaluate(table)
        if not all(_agree(take_values(together, rows), evaluate(table.take(rows))) for rows in _pieces(together)):
            return False
    except DataError:
        return False
    for name in columns:
        # The added rows may be ones that the function has good reason to refuse.
        with suppress(DataError):
            among_more = evaluate(_with_twins(table, name, columns))
            if not _agree(together, take_values(among_more, slice(table.size))):
                return False
    return True


def _with_twins(table: Table, name: Any, columns: list[Any]) -> Table:
    """Each row and then its twin, which differs in one column. So even a group of one row gains a second."""
    rows = np.arange(table.size)
    changed = table.values(name)[np.concatenate([rows, np.roll(rows, 1)])]
    return table.take(np.tile(rows, 2)).replacing({name: changed}, columns)


def _pieces(values: Values) -> Iterator[Array]:
    """Sets of rows such that any two rows are parted by some set. Some span the values, and some hold few of them."""
    keys = values.codes if isinstance(values, Labels) else values.reshape(len(values), -1)[:, 0]
    rows, size, stride = np.argsort(keys, kind="stable")[::-1], len(keys), 1
    while stride < size:
        piece = np.arange(size) // stride % PIECES
        yield from (rows[piece == k] for k in range(piece.max() + 1))
        stride *= PIECES
    yield from rows[[0, size // 2, -1], None]


def _agree(together: Values, apart: Values) -> bool:
    if isinstance(together, Labels):
        return isinstance(apart, Labels) and bool((apart.recoded(together.levels) == together.codes).all())
    if np.shape(apart) != together.shape:
        return False
    rounding = 1e-13 * np.max(np.abs(apart), where=np.isfinite(apart), initial=0)
    return np.allclose(together, apart, rtol=1e-9, atol=rounding, equal_nan=True)
