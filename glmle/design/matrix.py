"""A design matrix that is never built: numeric columns stay views, and factors stay codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmle.algebra import as_run, submatrix, weighted_products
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


def _sums_by(codes: Array, count: int, stack: Array, weights: Array) -> Array:
    """The weighted sum of each row of `stack` for each code, as codes by rows."""
    if stack.size < 50_000 or len(stack) < 3:
        return np.array([np.bincount(codes, column * weights, count) for column in stack]).reshape(-1, count).T
    # One pass serves every column, and unlike bincount it lets other threads run.
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(count, len(codes))) @ stack.T


def _cross_table(rows: Array, columns: Array, shape: tuple[int, int], weights: Array) -> Any:
    if shape[0] * shape[1] > MOST_DENSE_CELLS:
        return sparse.csr_array((weights, (rows, columns)), shape=shape)
    return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


class Coded(NamedTuple):
    """The columns `coding[codes] * multiplier[:, None]`, standing at `positions`."""

    codes: Array
    multiplier: Array | None
    coding: Any
    positions: Array

    def times(self, values: PerRow) -> PerRow:
        return values if self.multiplier is None else values * self.multiplier

    def cell_sums(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self.coding.shape[0])

    def products(self, stack: Array, weights: Array) -> Array:
        """X' diag(w) Z, for a Z whose columns are the rows of `stack`."""
        return self.coding.T @ _sums_by(self.codes, self.coding.shape[0], stack, self.times(weights))

    def cross(self, other: Coded, weights: Array) -> Any:
        """X' diag(w) Z, as a sparse matrix if both codings are."""
        weights = other.times(self.times(weights))
        if self.codes is other.codes:
            sums = self.cell_sums(weights)
            if isinstance(other.coding, np.ndarray):
                return self.coding.T @ (sums[:, None] * other.coding)
            table = sparse.diags_array(sums)
        else:
            table = _cross_table(self.codes, other.codes, (self.coding.shape[0], other.coding.shape[0]), weights)
        return self.coding.T @ (table @ other.coding)


@dataclass
class Design:
    """The columns of one linear predictor, for some rows. Any that it does not list are zero."""

    size: int
    width: int
    columns: list[PerRow]
    positions: Array
    coded: list[Coded]
    # Each row's level of each absorbed factor, the largest first. They have no columns.
    levels: Sequence[Array] = ()

    @classmethod
    def constant(cls, size: int, width: int = 1) -> Design:
        """An intercept alone, or with `width=0` no column at all."""
        return cls(size, width, [1.0] * width, np.arange(width), [])

    @property
    def is_constant(self) -> bool:
        is_narrow = len(self.columns) == self.width <= 1 and not self.levels
        return is_narrow and not any(isinstance(x, np.ndarray) for x in self.columns)

    def take(self, rows: slice | Array, size: int) -> Design:
        columns = [take_rows(column, rows) for column in self.columns]
        # Parts that share their codes must still do so afterwards.
        codes = {id(part.codes): part.codes for part in self.coded}
        codes = {key: take_rows(value, rows) for key, value in codes.items()}
        coded = [
            Coded(codes[id(part.codes)], take_rows(part.multiplier, rows), part.coding, part.positions)
            for part in self.coded
        ]
        levels = self.levels and [take_rows(each, rows) for each in self.levels]
        return Design(size, self.width, columns, self.positions, coded, levels)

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
        block = Block(self.size, self.width, stack[:count], self.positions, self.coded, self.levels)
        if derived is None or not extra:
            return block
        for row, combination in zip(stack[count:], derived.T):
            row[:] = block.matvec(combination)
        positions = np.concatenate([self.positions, self.width + np.arange(extra)])
        return Block(self.size, self.width + extra, stack, positions, self.coded, self.levels)


class Block:
    """A design's rows in cache, with the products that the engine needs."""

    def __init__(
        self, size: int, width: int, stack: Array, positions: Array, coded: list[Coded], levels: Sequence[Array] = ()
    ) -> None:
        self.levels = levels
        self.size, self.width, self.stack, self.positions, self.coded = size, width, stack, positions, coded
        # With nothing but numeric columns in their own order, the stack is the design.
        self.in_order = not coded and positions.tolist() == list(range(width))

    def matvec(self, coefficients: Array) -> PerRow:
        """X b."""
        product = np.dot(coefficients[self.positions], self.stack)
        for part in self.coded:
            product += part.times((part.coding @ coefficients[part.positions]).take(part.codes))
        return product

    def rmatvec(self, values: PerRow) -> Array:
        """X' v."""
        values = for_each_row(values, self.size)
        if self.in_order:
            return np.dot(self.stack, values)
        product = np.zeros(self.width)
        product[self.positions] = np.dot(self.stack, values)
        for part in self.coded:
            product[part.positions] = part.cell_sums(part.times(values)) @ part.coding
        return product

    def cross(self, other: Block, weights: PerRow) -> Array:
        """X' diag(w) Z."""
        if isinstance(other, ConstantBlock):
            return self.rmatvec(weights)[:, None][:, : other.width]
        weights = for_each_row(weights, self.size)
        if self.in_order and other.in_order:
            return weighted_products(self.stack, other.stack, weights)
        product = np.zeros((self.width, other.width))
        product[submatrix(self.positions, other.positions)] = weighted_products(self.stack, other.stack, weights)
        for part in other.coded:
            product[submatrix(self.positions, part.positions)] = part.products(self.stack, weights).T
        for index, part in enumerate(self.coded):
            if other is self:
                mirrored = product[submatrix(self.positions, part.positions)].T
                product[submatrix(part.positions, self.positions)] = mirrored
            else:
                product[submatrix(part.positions, other.positions)] = part.products(other.stack, weights)
            for second in other.coded[index:] if other is self else other.coded:
                table = part.cross(second, weights)
                _place(product, part.positions, second.positions, table)
                if other is self and second is not part:
                    _place(product, second.positions, part.positions, table.T)
        return product

    def quadratic(self, other: Block, matrix: Array) -> PerRow:
        """The diagonal of X M Z'."""
        numeric = matrix[submatrix(self.positions, other.positions)]
        total = np.einsum("ij,ij->j", self.stack, np.dot(numeric, other.stack))
        sides = [(self, self, matrix + matrix.T)] if other is self else [(self, other, matrix), (other, self, matrix.T)]
        for first, second, inner in sides:
            for part in first.coded:
                by_cell = part.coding @ inner[submatrix(part.positions, second.positions)]
                total += part.times(np.einsum("ij,ji->i", by_cell.take(part.codes, axis=0), second.stack))
        for part in self.coded:
            for paired in other.coded:
                by_cells = part.coding @ matrix[submatrix(part.positions, paired.positions)] @ paired.coding.T
                total += paired.times(part.times(by_cells[part.codes, paired.codes]))
        return total

    def group_sums(self, groups: Array, count: int, values: PerRow) -> Array:
        """The sums of v x within groups, one row for each."""
        values = for_each_row(values, self.size)
        sums = np.zeros((count, self.width))
        sums[:, as_run(self.positions)] = _sums_by(groups, count, self.stack, values)
        for part in self.coded:
            cells, weights = part.coding.shape[0], part.times(values)
            if cells * count <= 16 * self.size:
                table = _cross_table(groups, part.codes, (count, cells), weights) @ part.coding
            else:
                table = sparse.csr_array((weights, (groups, part.codes)), shape=(count, cells)) @ part.coding
            sums[:, as_run(part.positions)] = _as_array(table)
        return sums

    def products_of(self, rows: Array, vectors: Array) -> Array:
        """X[rows] V. A block of one row stands for any."""
        rows = rows * (self.size > 1)
        products = self.stack[:, rows].T @ vectors[self.positions]
        for part in self.coded:
            picked = (part.coding @ vectors[part.positions])[part.codes[rows]]
            products += picked if part.multiplier is None else picked * part.multiplier[rows, None]
        return products

    def combined(self, matrix: Any, rows: slice | Array) -> Array:
        """M X[rows], for a sparse M."""
        products = np.zeros((matrix.shape[0], self.width), dtype=matrix.dtype)
        products[:, as_run(self.positions)] = matrix @ self.stack[:, rows].T
        for part in self.coded:
            codes = part.codes[rows]
            values = for_each_row(take_rows(part.times(1.0), rows), len(codes))
            cells = sparse.csr_array((values, codes, np.arange(len(codes) + 1)), (len(codes), part.coding.shape[0]))
            products[:, as_run(part.positions)] = (matrix @ (cells @ sparse.csr_array(part.coding))).toarray()
        return products

    def dense(self) -> Array:
        """X itself."""
        matrix = np.zeros((self.width, self.size))
        matrix[self.positions] = self.stack
        for part in self.coded:
            matrix[part.positions] = part.times(_as_array(part.coding[part.codes]).T)
        return matrix.T


class ConstantBlock(Block):
    """An intercept alone, or no column: the predictor is one number for all rows."""

    levels = ()

    def __init__(self, size: int, width: int, positions: Array) -> None:
        self.size, self.width, self.positions, self.coded = size, width, positions, []
        self.in_order = True

    @property
    def stack(self) -> Array:  # type: ignore[override]
        return np.ones((self.width, self.size))

    def matvec(self, coefficients: Array) -> PerRow:
        return coefficients[0] if self.width else np.float64(0)

    def rmatvec(self, values: PerRow) -> Array:
        return np.array([for_each_row(values, self.size).sum()] * self.width, dtype=float)

    def cross(self, other: Block, weights: PerRow) -> Array:
        return other.rmatvec(weights)[None, :][: self.width]


def _place(matrix: Array, rows: Array, columns: Array, table: Any) -> None:
    if isinstance(table, np.ndarray):
        matrix[submatrix(rows, columns)] = table
    else:
        entries = table.tocoo()
        matrix[rows[entries.row], columns[entries.col]] = entries.data
