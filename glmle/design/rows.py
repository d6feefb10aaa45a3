"""The rows of a model as numbers, and reductions over blocks of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from glmle.arrays import Array, PerRow, scattered
from glmle.design.matrix import Design, for_each_row, take_rows
from glmle.design.partitions import Partitions
from glmle.design.progress import Progress
from glmle.parallel import thread_map
from glmle.runs import GROUP, Runs

Result = TypeVar("Result")

# A block is small enough to stay in cache, and large enough to hide the interpreter's overhead.
BLOCK_ROWS = 32_768
# Rows in groups have a number for each node of a quadrature.
BLOCK_GROUPED_ROWS = 16_384
BLOCK_VALUES = 1 << 21
FEWEST_ROWS_TO_SPLIT = 12_000
# A subsample has at least this many groups, however large they are.
FEWEST_GROUPS = 30


def block_slices(size: int, rows_each: int = BLOCK_ROWS) -> list[slice]:
    """Equal blocks. They depend on the data alone, so that sums do not depend on the number of threads."""
    # An even number of them keeps two threads equally busy.
    count = min(size, 1) if size < min(rows_each, FEWEST_ROWS_TO_SPLIT) else 2 * -(-size // (2 * rows_each))
    return [slice(*ends) for ends in pairwise(size * k // max(count, 1) for k in range(count + 1))]


def _plus(total: Any, term: Any) -> Any:
    # A large matrix was made for this sum alone, and another of its size would cost more than the addition.
    return np.add(total, term, out=total) if np.size(total) > 100_000 else total + term


def add_up(parts: Iterable[Sequence[Any]]) -> list[Any]:
    """The element-wise sum of tuples, in order. Empty tuples are passed over."""
    total: list[Any] = []
    for part in parts:
        if len(part):
            total = [_plus(a, b) for a, b in zip(total, part)] if total else list(part)
    return total


@dataclass
class Rows:
    """Some rows: a design for each predictor, and what the distribution reads."""

    size: int
    designs: list[Design]
    response: dict[str, PerRow]
    # What is added to each predictor; None where nothing is.
    offsets: list[PerRow]
    # What multiplies each row's log-likelihood: its sampling weight times its count.
    weights: Array | None = None
    # How many times each row occurs.
    counts: Array | None = None
    # Which rows of the whole these are.
    rows: Any = field(default_factory=lambda: slice(None))
    # In a fit at a limit, where each of the distribution's forms goes: +inf, -inf, or 0 if it stays.
    limits: list[PerRow] | None = None

    def take(self, rows: slice | Array) -> Rows:
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        taken = {id(values): take_rows(values, rows) for values in self.response.values()}
        # Predictors that share a design must still do so afterwards.
        designs = {id(design): design for design in self.designs}
        designs = {key: design.take(rows, size) for key, design in designs.items()}
        return Rows(
            size,
            [designs[id(design)] for design in self.designs],
            {name: taken[id(values)] for name, values in self.response.items()},
            [take_rows(offset, rows) for offset in self.offsets],
            take_rows(self.weights, rows),
            take_rows(self.counts, rows),
            rows,
            self.limits and [take_rows(limit, rows) for limit in self.limits],
        )

    @cached_property
    def runs(self) -> Runs:
        """The groups, if the rows are in groups."""
        return Runs.of(self.response[GROUP])

    @cached_property
    def _pieces(self) -> list[Rows] | None:
        designs = {id(design): design for design in self.designs}.values()
        numeric = sum(len(design.columns) for design in designs)
        width = sum(design.width for design in designs)
        # A row has a second derivative for each pair of predictors, and the working that leads to it.
        held = numeric + 6 * len(self.designs) ** 2
        # Each block returns a width-by-width matrix, so wide factors call for longer blocks.
        longest = BLOCK_GROUPED_ROWS if GROUP in self.response else BLOCK_ROWS
        slices = block_slices(self.size, max(min(longest, BLOCK_VALUES // held), (width - numeric) ** 2 // 8, 1024))
        if GROUP in self.response and len(slices) > 1:
            slices = self.runs.slices(slices)
        return None if len(slices) == 1 else [self.take(rows) for rows in slices]

    @property
    def blocks(self) -> list[Rows]:
        return [self] if self._pieces is None else self._pieces

    def where(self, block: Rows) -> slice:
        """Which of these rows one of their blocks holds."""
        return slice(0, self.size) if block is self else block.rows

    def prepared(self, prepare: Callable[[Any], Any]) -> Any:
        """`prepare(self.response)`, computed once."""
        owner, value = self.__dict__.get("_prepared", (None, None))
        if owner != prepare:
            value = prepare(self.response)
            self.__dict__["_prepared"] = (prepare, value)
        return value

    def weighted(self, values: PerRow) -> PerRow:
        return values if self.weights is None else values * self.weights

    def total(self, values: PerRow) -> float:
        """The weighted sum over the rows."""
        values = self.weighted(values)
        if isinstance(values, np.ndarray) and values.shape == (self.size,):
            return float(values.sum())
        return np.asarray(values, dtype=float).item() * self.size if self.size else 0.0

    def join(self, function: Callable[[Rows], PerRow]) -> Array:
        """A row-wise result, or with two dimensions several, computed block by block."""

        def of_block(block: Rows) -> Array:
            values = function(block)
            return values if np.ndim(values) == 2 else for_each_row(values, block.size)

        pieces = thread_map(of_block, self.blocks or [self])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


@dataclass
class Sample:
    """All the rows, wherever they lie. The engine sees them only through these methods."""

    parts: Partitions[Rows]
    size: int
    # The mean sampling weight, by which the log-likelihood is inflated.
    mean_weight: float = 1.0

    @property
    def in_memory(self) -> bool:
        return self.parts.in_memory

    @property
    def count(self) -> float:
        """The number of observations, counting frequency weights."""
        return sum(self.parts.collect(lambda rows: rows.size if rows.counts is None else rows.counts.sum()))

    def gather(self, function: Callable[[Rows], Result]) -> list[Result]:
        """One result for each block."""
        return [each for part in self.parts.collect(lambda rows: thread_map(function, rows.blocks)) for each in part]

    def sum(self, function: Callable[[Rows], Sequence[Any]]) -> list[Any]:
        """The sums over the blocks of a tuple of numbers and arrays."""
        return add_up(self.parts.collect(lambda rows: add_up(thread_map(function, rows.blocks))))

    def map(self, function: Callable[[Rows], Rows]) -> Sample:
        return Sample(self.parts.map(function), self.size, self.mean_weight)

    def with_progress(self) -> Sample:
        """The same rows, whose passes are counted on standard error once they have lasted long."""
        parts = copy(self.parts)
        parts.progress = Progress()
        return replace(self, parts=parts)

    def where(self, keep: Callable[[Rows], Array]) -> Sample:
        parts = self.parts.map(lambda rows: rows.take(np.flatnonzero(rows.join(keep))) if rows.size else rows)
        return Sample(parts, sum(parts.collect(lambda rows: rows.size)), self.mean_weight)

    def thin(self, size: int) -> Sample:
        """About `size` rows from all over the sample, or all of a smaller one, held in memory."""
        if self.size <= size:
            return Sample(Partitions(self.parts.collect(lambda rows: rows)), self.size, self.mean_weight)
        pieces = self.parts.collect(partial(_thinned, size, self.size))
        return Sample(Partitions(pieces), sum(piece.size for piece in pieces), self.mean_weight)


def _thinned(wanted: int, total: int, rows: Rows) -> Rows:
    """One partition's share of `wanted` rows out of `total`: whole groups, or short runs of rows."""
    if GROUP in rows.response and rows.size:
        count = min(max(rows.runs.count * wanted // total, FEWEST_GROUPS), rows.runs.count)
        jittered = (np.arange(count) + scattered(count)) * rows.runs.count / count
        return rows.take(rows.runs.select(np.unique(jittered.astype(np.intp)))[1])
    run = 8  # One cache line of each column.
    stride = total * run / wanted
    starts = np.arange(0, rows.size, stride)
    starts = (starts + scattered(len(starts)) * (stride - run)).astype(np.intp)
    chosen = (starts[:, None] + np.arange(run)).ravel()
    return rows.take(chosen[chosen < rows.size])
