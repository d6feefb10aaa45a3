"""Groups of rows that lie side by side, and the sums over them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from glmle.arrays import Array, PerRow

# Where rows come in groups, their response has each one's group, and may have how often it occurs within it.
GROUP, REPEATS = "(group)", "(repeats)"


class Runs:
    """Methods work along the last axis, which runs over the rows or over the groups."""

    def __init__(self, sizes: Array) -> None:
        self.sizes, self.count, self.ends = sizes, len(sizes), np.cumsum(sizes)
        self.starts, self.size = self.ends - sizes, int(self.ends[-1]) if len(sizes) else 0

    @classmethod
    def of(cls, codes: Array) -> Runs:
        changes = np.flatnonzero(codes[1:] != codes[:-1]) + 1
        return cls(np.diff(changes, prepend=0, append=len(codes)) if len(codes) else changes)

    @cached_property
    def common_size(self) -> int:
        """The size of every group; 0 if they differ."""
        return int(self.sizes[0]) if self.count and (self.sizes == self.sizes[0]).all() else 0

    def total(self, values: PerRow) -> Array:
        if not np.ndim(values):
            return values * self.sizes
        if self.common_size:
            sums = np.dot(values.reshape(-1, self.common_size), np.ones(self.common_size))
            return sums.reshape(*values.shape[:-1], self.count)
        return np.add.reduceat(values, self.starts, axis=-1)

    def product(self, table: Array) -> Array:
        if not 1 < self.common_size <= 32:
            return np.multiply.reduceat(table, self.starts, axis=-1)
        return reduce(np.multiply, table.reshape(-1, self.common_size).T).reshape(*table.shape[:-1], self.count)

    def spread(self, values: Array) -> Array:
        """Each group's value in each of its rows."""
        return np.repeat(values, self.common_size or self.sizes, axis=-1)

    def lowest(self, values: Array) -> Array:
        """The first row of each group to have its least value."""
        rows = np.flatnonzero(~(values > self.spread(np.minimum.reduceat(values, self.starts))))
        return rows[np.searchsorted(rows, self.starts)]

    def select(self, groups: Array) -> tuple[Runs, Array]:
        """Some of the groups, and their rows."""
        chosen = Runs(self.sizes[groups])
        return chosen, np.arange(chosen.size) + chosen.spread(self.starts[groups] - chosen.starts)

    def slices(self, slices: list[slice]) -> list[slice]:
        """Consecutive slices of the rows, moved so as to cut no group."""
        ends = np.unique(self.ends[np.searchsorted(self.ends, [rows.stop for rows in slices])])
        return [slice(*each) for each in pairwise([0, *ends.tolist()])]

    def batches(self, groups: Array, rows_each: int) -> Iterator[Array]:
        """Some of the groups, in batches of about this many rows."""
        ends = np.cumsum(self.sizes[groups])
        count = -(-int(ends[-1]) // rows_each)
        yield from np.split(groups, np.flatnonzero(np.diff((ends - 1) * count // ends[-1])) + 1)
