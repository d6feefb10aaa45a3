"""Noticing that data which were too large to copy have changed since the model read them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from glmle.arrays import Array
from glmle.design.values import Labels, Values
from glmle.errors import DataError
from glmle.parallel import thread_map

SAMPLED_ROWS = 128
FEWEST_ROWS_FOR_THREADS = 100_000
# Each run of this many rows has a checksum. The weights differ, so that it depends on which row has which value.
RUN = 1_024
_FLOAT_WEIGHTS = np.random.default_rng(0).uniform(1, 2, RUN)
_INTEGER_WEIGHTS = (_FLOAT_WEIGHTS * 2**52).astype(np.int64) | 1


def _run_sums(values: Array) -> Array:
    """The weighted sum of each run of rows. Integers wrap, which does a checksum no harm."""
    weights = _FLOAT_WEIGHTS if values.dtype == float else _INTEGER_WEIGHTS
    runs, rest = np.split(values, [len(values) // RUN * RUN])
    return np.append(runs.reshape(-1, 1, RUN) @ weights, rest @ weights[: len(rest)])


def _checksums(columns: Mapping[Any, Array]) -> dict[Any, Array]:
    split = any(len(values) > FEWEST_ROWS_FOR_THREADS for values in columns.values())
    return dict(zip(columns, thread_map(_run_sums, list(columns.values()), split=split)))


def _samples(columns: Mapping[Any, Array]) -> dict[Any, Array]:
    return {name: values[:: len(values) // SAMPLED_ROWS + 1].copy() for name, values in columns.items()}


class Watch:
    """Columns that are read in place, with what would show that they had been edited."""

    def __init__(self, columns: Mapping[Any, Array]) -> None:
        self.checksums = _checksums(columns)
        # A NaN would hide a change, so such a column is left for the caller to copy.
        self.columns = {name: values for name, values in columns.items() if np.isfinite(self.checksums[name]).all()}
        self.samples = _samples(self.columns)
        self.pauses, self.is_new = 0, True

    def check(self, every_row: bool = True) -> None:
        if self.pauses:
            return
        now, then = (_checksums(self.columns), self.checksums) if every_row else (_samples(self.columns), self.samples)
        for name in self.columns:
            if not np.array_equal(now[name], then[name]):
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
