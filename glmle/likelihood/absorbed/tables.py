"""The total weight in each pair of two factors' levels, for rows in the order of the lead, filled block by block."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmle.arrays import Array


class Piece(NamedTuple):
    """A block of rows."""

    rows: slice
    # The levels of the lead that it holds, and each row's among them.
    span: slice
    local: Array
    weights: Array


class ByRows:
    """An entry for each row. A product with a sparse matrix adds up those that share a cell."""

    def __init__(self, shape: tuple[int, int], first: Array, second: Array, starts: Array | None) -> None:
        self.shape, self.second = shape, second.astype(np.int32)
        self.first: Any = first.astype(np.int32) if starts is None else None
        self.starts: Any = None if starts is None else starts.astype(np.int32)

    def blank(self) -> Array:
        return np.empty(len(self.second))

    def fill(self, entries: Array, piece: Piece, second: Array) -> None:
        entries[piece.rows] = piece.weights

    def matrix(self, entries: Array) -> Any:
        if self.first is None:
            return sparse.csr_array((entries, self.second, self.starts), shape=self.shape)
        table = sparse.coo_array((entries, (self.first, self.second)), shape=self.shape)
        return table.toarray() if _is_small(self.shape, len(entries)) else table


class ByRuns(ByRows):
    """An entry for each run of rows in which a level of the lead stays in one of the other factor's."""

    def __init__(self, shape: tuple[int, int], runs: Array, second: Array, starts: Array) -> None:
        super().__init__(shape, runs, second[runs], np.searchsorted(runs, starts))
        self.runs = runs.astype(np.int32)

    def fill(self, entries: Array, piece: Piece, second: Array) -> None:
        assert self.starts is not None
        own = slice(self.starts[piece.span.start], self.starts[piece.span.stop])
        entries[own] = np.add.reduceat(piece.weights, self.runs[own] - piece.rows.start)


class ByCells:
    """A dense table of the lead by a small factor."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    def blank(self) -> Array:
        return np.zeros(self.shape[::-1])

    def fill(self, entries: Array, piece: Piece, second: Array) -> None:
        own = entries[:, piece.span]
        own[:] = np.bincount(second * own.shape[1] + piece.local, piece.weights, own.size).reshape(own.shape)

    def matrix(self, entries: Array) -> Array:
        return entries.T


def _is_small(shape: tuple[int, int], rows: int) -> bool:
    return shape[0] * shape[1] <= max(2 * rows, 10_000)


def table_of(shape: tuple[int, int], first: Array, second: Array, starts: Array | None) -> ByRows | ByCells:
    """The kind that suits two factors. If the first is the lead, `starts` says where each of its levels begins."""
    if starts is None:
        return ByRows(shape, first, second, None)
    if _is_small(shape, len(first)):
        return ByCells(shape)
    is_new = np.concatenate([[True], (first[1:] != first[:-1]) | (second[1:] != second[:-1])])
    if np.count_nonzero(is_new) > len(first) / 2:
        return ByRows(shape, first, second, starts)
    return ByRuns(shape, np.flatnonzero(is_new), second, starts)
