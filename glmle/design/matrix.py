"""A design matrix that is never built: numeric columns stay views, and factors stay codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmle.arrays import Array, PerRow

# Two factors with more joint cells than this are cross-tabulated sparsely.
MOST_DENSE_CELLS = 1 << 22


def take_rows(values: PerRow, rows: slice | Array) -> PerRow:
    """Some rows of an array. A single number, or None, holds for any rows."""
    if not isinstance(values, np.ndarray) or not values.ndim:
        return values
    return values[rows] if isinstance(rows, slice) else values.take(rows, axis=0)


def for_each_row(values: PerRow, size: int) -> Array:
    return values if isinstance(values, np.ndarray) and values.shape == (size,) else np.full(size, values)


def _as_array(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class Coded(NamedTuple):
    """The columns `coding[codes] * multiplier[:, None]`, standing at `positions`."""

    codes: Array
    multiplier: Array | None
    coding: Any
    positions: Array

    def times(self, values: Array) -> Array:
        return values if self.multiplier is None else values * self.multiplier

    def cell_sums(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self.coding.shape[0])

    def cross(self, other: Coded, weights: Array) -> Array:
        weights = other.times(self.times(weights))
        if self.codes is other.codes:
            sums = self.cell_sums(weights)
            if isinstance(other.coding, np.ndarray):
                return self.coding.T @ (sums[:, None] * other.coding)
            table = sparse.diags_array(sums)
        else:
            shape = (self.coding.shape[0], other.coding.shape[0])
            if shape[0] * shape[1] <= MOST_DENSE_CELLS:
                table = np.bincount(self.codes * shape[1] + other.codes, weights, shape[0] * shape[1]).reshape(shape)
            else:
                table = sparse.csr_array((weights, (self.codes, other.codes)), shape=shape)
        return _as_array(self.coding.T @ (table @ other.coding))


@dataclass
class Design:
    """The columns of one linear predictor, for some rows."""

    size: int
    width: int
    columns: list[PerRow]
    positions: Array
    coded: list[Coded]

    @classmethod
    def constant(cls, size: int, width: int = 1) -> Design:
        """An intercept alone, or with `width=0` no column at all."""
        return cls(size, width, [1.0] * width, np.arange(width), [])

    @property
    def is_constant(self) -> bool:
        return self.width <= 1 and not self.coded and not any(isinstance(x, np.ndarray) for x in self.columns)

    def take(self, rows: slice | Array, size: int) -> Design:
        columns = [take_rows(column, rows) for column in self.columns]
        # Parts that share their codes must still do so afterwards.
        codes = {id(part.codes): part.codes for part in self.coded}
        codes = {key: take_rows(value, rows) for key, value in codes.items()}
        coded = [
            Coded(codes[id(part.codes)], take_rows(part.multiplier, rows), part.coding, part.positions)
            for part in self.coded
        ]
        return Design(size, self.width, columns, self.positions, coded)

    def load(self, centers: Array | None = None, derived: Array | None = None) -> Block:
        """Copy the numeric columns, less `centers`, into one array, and append the combinations `derived`."""
        if self.is_constant:
            return ConstantBlock(self.size, self.width, self.positions)
        count, extra = len(self.columns), 0 if derived is None else derived.shape[1]
        stack = np.empty((count + extra, self.size))
        shifts = [0.0] * count if centers is None else centers[self.positions].tolist()
        for column, shift, row in zip(self.columns, shifts, stack):
            if shift:
                np.subtract(column, shift, out=row)
            else:
                row[:] = column
        block = Block(self.size, self.width, stack[:count], self.positions, self.coded)
        if derived is None or not extra:
            return block
        for row, combination in zip(stack[count:], derived.T):
            row[:] = block.matvec(combination)
        positions = np.concatenate([self.positions, self.width + np.arange(extra)])
        return Block(self.size, self.width + extra, stack, positions, self.coded)


class Block:
    """A design's rows in cache, with the products that the engine needs."""

    def __init__(self, size: int, width: int, stack: Array, positions: Array, coded: list[Coded]) -> None:
        self.size, self.width, self.stack, self.positions, self.coded = size, width, stack, positions, coded

    def matvec(self, coefficients: Array) -> PerRow:
        """X b."""
        product = np.dot(coefficients[self.positions], self.stack)
        for part in self.coded:
            product += part.times((part.coding @ coefficients[part.positions]).take(part.codes))
        return product

    def rmatvec(self, values: PerRow) -> Array:
        """X' v."""
        values = for_each_row(values, self.size)
        product = np.empty(self.width)
        product[self.positions] = np.dot(self.stack, values)
        for part in self.coded:
            product[part.positions] = part.cell_sums(part.times(values)) @ part.coding
        return product

    def cross(self, other: Block, weights: PerRow) -> Array:
        """X' diag(w) Z."""
        if isinstance(other, ConstantBlock):
            return np.repeat(self.rmatvec(weights)[:, None], other.width, axis=1)
        weights = for_each_row(weights, self.size)
        product = np.empty((self.width, other.width))
        if other is self and len(self.stack) > 8 and not self.coded and weights.min() >= 0:
            # The symmetric product costs half as much.
            rooted = self.stack * np.sqrt(weights)
            product[self.positions[:, None], self.positions] = np.dot(rooted, rooted.T)
            return product
        weighted = self.stack * weights
        product[self.positions[:, None], other.positions] = np.dot(weighted, other.stack.T)
        for part in other.coded:
            product[self.positions[:, None], part.positions] = _cell_products(part, weighted)
        for index, part in enumerate(self.coded):
            if other is self:
                product[part.positions[:, None], self.positions] = product[self.positions[:, None], part.positions].T
            else:
                product[part.positions[:, None], other.positions] = _cell_products(part, other.stack * weights).T
            for second in other.coded[index:] if other is self else other.coded:
                table = part.cross(second, weights)
                product[_grid(part.positions, second.positions)] = table
                if other is self and second is not part:
                    product[_grid(second.positions, part.positions)] = table.T
        return product

    def quadratic(self, other: Block, matrix: Array) -> PerRow:
        """The diagonal of X M Z'."""
        total = np.einsum("ij,ij->j", self.stack, np.dot(matrix[self.positions[:, None], other.positions], other.stack))
        for first, second, inner in ((self, other, matrix), (other, self, matrix.T)):
            for part in first.coded:
                by_cell = part.coding @ inner[part.positions[:, None], second.positions]
                total += part.times(np.einsum("ij,ji->i", by_cell.take(part.codes, axis=0), second.stack))
        for part in self.coded:
            for paired in other.coded:
                by_cells = part.coding @ matrix[_grid(part.positions, paired.positions)] @ paired.coding.T
                total += paired.times(part.times(by_cells[part.codes, paired.codes]))
        return total

    def group_sums(self, groups: Array, count: int, values: PerRow) -> Array:
        """The sums of v x within groups, one row for each."""
        values = for_each_row(values, self.size)
        sums = np.empty((self.width, count))
        for position, column in zip(self.positions, self.stack):
            sums[position] = np.bincount(groups, column * values, count)
        indicators = Coded(groups, None, sparse.eye_array(count, format="csr"), np.arange(count))
        for part in self.coded:
            sums[part.positions] = part.cross(indicators, values)
        return sums.T

    def dense(self) -> Array:
        """X itself."""
        matrix = np.empty((self.width, self.size))
        matrix[self.positions] = self.stack
        for part in self.coded:
            matrix[part.positions] = part.times(_as_array(part.coding[part.codes]).T)
        return matrix.T


class ConstantBlock(Block):
    """An intercept alone, or no column: the predictor is one number for all rows."""

    def __init__(self, size: int, width: int, positions: Array) -> None:
        self.size, self.width, self.positions, self.coded = size, width, positions, []

    @property
    def stack(self) -> Array:  # type: ignore[override]
        return np.ones((self.width, self.size))

    def matvec(self, coefficients: Array) -> PerRow:
        return coefficients[0] if self.width else np.float64(0)

    def rmatvec(self, values: PerRow) -> Array:
        return np.array([for_each_row(values, self.size).sum()] * self.width)

    def cross(self, other: Block, weights: PerRow) -> Array:
        return other.rmatvec(weights)[None, :][: self.width]


def _cell_products(part: Coded, weighted: Array) -> Array:
    sums = np.array([part.cell_sums(part.times(column)) for column in weighted])
    return sums.reshape(len(weighted), part.coding.shape[0]) @ part.coding


def _grid(rows: Array, columns: Array) -> tuple[Any, Any]:
    """An index for a submatrix, as slices where it can be, since those copy far faster."""
    if all(len(x) > 64 and x[-1] - x[0] == len(x) - 1 and (np.diff(x) == 1).all() for x in (rows, columns)):
        return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return rows[:, None], columns
