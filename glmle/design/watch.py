"""Noticing that data which were too large to copy have changed since the model read them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.values import Labels, Values
from glmle.errors import DataError
from glmle.parallel import one_blas_thread, thread_map

SAMPLED_ROWS = 128
FEWEST_ROWS_FOR_THREADS = 100_000


def _squares(columns: Mapping[Any, Array]) -> dict[Any, Any]:
    """Each column's sum of squares. Integers wrap, which does a checksum no harm."""
    split = any(len(values) > FEWEST_ROWS_FOR_THREADS for values in columns.values())
    with one_blas_thread:
        return dict(zip(columns, thread_map(lambda x: np.dot(x, x), list(columns.values()), split=split)))


class Watch:
    """Columns that are read in place. The sum of squares shows an edit, and a sample shows a new order or sign."""

    def __init__(self, columns: Mapping[Any, Array]) -> None:
        self.squares = _squares(columns)
        # A NaN would hide every change, so such a column is left for the caller to copy.
        self.columns = {name: values for name, values in columns.items() if np.isfinite(self.squares[name])}
        self.samples = {name: self._sample(values).copy() for name, values in self.columns.items()}
        self.pauses, self.is_new = 0, True

    @staticmethod
    def _sample(values: Array) -> Array:
        return values[:: len(values) // SAMPLED_ROWS + 1]

    def check(self, every_row: bool = True) -> None:
        if self.pauses:
            return
        now = _squares(self.columns) if every_row else self.squares
        for name, values in self.columns.items():
            changed = not np.array_equal(self._sample(values), self.samples[name])
            if not changed:
                squares, was = now[name], self.squares[name]
                changed = squares != was and not (values.dtype == float and abs(squares - was) <= 1e-13 * was)
            if changed:
                raise DataError(
                    f"The array behind {name} has been changed since the model read it. Large columns are read in "
                    "place, so restore it, or build the model from a copy."
                )

    @contextmanager
    def one_check(self) -> Iterator[None]:
        """For the many passes of a fit. The first follows the reading, so the sample will do for it."""
        self.check(every_row=not self.is_new)
        self.pauses, self.is_new = self.pauses + 1, False
        try:
            yield
        finally:
            self.pauses -= 1


def fingerprint(size: int, variables: Iterable[Values]) -> Array:
    """Sums of squares that describe a partition's rows in any order: of each variable x, of x + 1 and of x + y."""
    sums, response = [float(size)], None
    for values in variables if size else ():
        x = values.codes.astype(float) if isinstance(values, Labels) else values
        x = x.sum(axis=1) if np.ndim(x) == 2 else np.broadcast_to(x, size)
        if not np.isfinite(squares := np.dot(x, x)):
            x = np.nan_to_num(x, nan=0.0, posinf=0.0, neginf=0.0)
            squares = np.dot(x, x)
        response = response or (x, squares)
        sums += [squares, squares + 2 * x.sum() + size, squares + 2 * np.dot(x, response[0]) + response[1]]
    return np.array(sums)


def require_known(found: Array, known: Array) -> None:
    """Refuse a partition whose fingerprint is none of those in the rows of `known`."""
    if found[0] and not np.isclose(known, found, rtol=1e-10, atol=0).all(axis=1).any():
        raise DataError(
            "The Dask DataFrame no longer gives the rows that the model was built from: its files, or a function "
            "that it uses, have changed. Build the model again, or persist() the frame first."
        )
