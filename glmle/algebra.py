"""Dense linear algebra, arranged for the shapes that regression gives it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from glmle.arrays import Array
from glmle.parallel import has_small_matrix_kernels

# From this many columns on, the symmetric product is worth a square root of the weights.
FEWEST_COLUMNS_FOR_SYMMETRY = 10
# From this size on, it pays to look for the diagonal block of a large factor.
LARGE = 300
# A tile is this many columns by this many rows. Tiles pay for designs between these sizes.
TILE_COLUMNS, TILE_ROWS = 8, 512
FEWEST_TILED_CELLS, MOST_TILED_COLUMNS = 50_000, 60


def weighted_products(left: Array, right: Array, weights: Array) -> Array:
    """`left * weights @ right.T`, for arrays that hold one column of a design in each row."""
    if left.size >= FEWEST_TILED_CELLS and 3 < len(right) <= MOST_TILED_COLUMNS and has_small_matrix_kernels():
        return tiled_products(left, right, weights)
    if left is right and len(left) >= FEWEST_COLUMNS_FOR_SYMMETRY and len(weights):
        sign = 1 if weights.min() >= 0 else -1 if weights.max() <= 0 else 0
        if sign:
            rooted = left * np.sqrt(np.abs(weights))
            return sign * np.dot(rooted, rooted.T)
    return np.dot(left * weights, right.T)


def tiled_products(left: Array, right: Array, weights: Array) -> Array:
    """`weighted_products` as a sum over tiles, each so small that BLAS multiplies it without first copying it."""
    whole = len(weights) - len(weights) % TILE_ROWS

    def tiles(columns: Array) -> Array:
        return columns[:, :whole].reshape(len(columns), -1, TILE_ROWS).transpose(1, 0, 2)

    products = np.dot(left[:, whole:] * weights[whole:], right[:, whole:].T)
    for first in range(0, len(left), TILE_COLUMNS):
        strip = slice(first, first + TILE_COLUMNS)
        others = slice(first if left is right else 0, None)
        products[strip, others] += (tiles(left[strip] * weights) @ tiles(right[others]).transpose(0, 2, 1)).sum(axis=0)
        if left is right:
            products[strip.stop :, strip] = products[strip, strip.stop :].T
    return products


def consecutive(lengths: Sequence[int]) -> list[slice]:
    """Slices of these lengths, end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def as_run(positions: Array) -> slice | Array:
    """Consecutive positions as a slice, which indexes far faster."""
    count = len(positions)
    if count and positions[-1] - positions[0] == count - 1 and (count < 3 or (positions[1:] > positions[:-1]).all()):
        return slice(positions[0], positions[-1] + 1)
    return positions


def submatrix(rows: Array, columns: Array) -> tuple[Any, Any]:
    """An index for a submatrix."""
    if len(rows) * len(columns) > 2_000:
        runs = as_run(rows), as_run(columns)
        if isinstance(runs[0], slice) or isinstance(runs[1], slice):
            return runs
    return rows[:, None], columns


def orthonormal_combinations(products: Array) -> Array:
    """Combinations of some vectors that are orthonormal and span them all, as columns, given their inner products."""
    scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    strengths, axes = np.linalg.eigh((products + products.T) / 2 / scale / scale[:, None])
    kept = strengths > 1e-12 * strengths.max(initial=0)
    return axes[:, kept] / np.sqrt(strengths[kept]) / scale[:, None]


class _Arrow:
    """A symmetric matrix with a large diagonal block, which is eliminated first."""

    def __init__(self, matrix: Array, block: slice) -> None:
        self.block, self.rest = block, np.delete(np.arange(len(matrix)), block)
        self.diagonal = matrix.diagonal()[block]
        self.shares = matrix[self.rest, block] / self.diagonal
        self.complement = matrix[submatrix(self.rest, self.rest)] - self.shares @ matrix[self.rest, block].T

    @classmethod
    def of(cls, matrix: Array) -> _Arrow | None:
        if len(matrix) < LARGE:
            return None
        # The candidate is the longest run of positive diagonal entries with zeros beside them.
        breaks = np.flatnonzero(np.r_[True, (matrix.diagonal(1) != 0) | ~(matrix.diagonal()[1:] > 0), True])
        longest = np.argmax(np.diff(breaks))
        block = slice(breaks[longest] + 1, breaks[longest + 1])
        count = block.stop - block.start
        return (
            cls(matrix, block) if count > LARGE / 2 and np.count_nonzero(matrix[block, block] != 0) == count else None
        )

    def solve(self, vector: Array) -> Array | None:
        part = solve_definite(self.complement, vector[self.rest] - self.shares @ vector[self.block])
        if part is None:
            return None
        solution = np.empty_like(vector)
        solution[self.rest], solution[self.block] = part, vector[self.block] / self.diagonal - part @ self.shares
        return solution

    def inverse(self) -> Array | None:
        inner = inverse(self.complement)
        if inner is None:
            return None
        basis = np.zeros((len(self.rest), len(self.rest) + len(self.diagonal)))
        basis[:, self.rest], basis[:, self.block] = np.eye(len(self.rest)), -self.shares
        whole = basis.T @ (inner @ basis)
        along = np.arange(self.block.start, self.block.stop)
        whole[along, along] += 1 / self.diagonal
        return whole


def solve_definite(matrix: Array, vector: Array) -> Array | None:
    """The solution for a positive definite matrix; None for any other."""
    if not len(vector):
        return vector
    if arrow := _Arrow.of(matrix):
        return arrow.solve(vector)
    _, solution, failed = lapack.dposv(matrix, vector)
    return None if failed or not math.isfinite(solution.sum()) else solution


def inverse(matrix: Array) -> Array | None:
    """The inverse of a positive definite matrix; None for any other."""
    if not len(matrix):
        return matrix
    if arrow := _Arrow.of(matrix):
        return arrow.inverse()
    factor, failed = lapack.dpotrf(matrix)
    if failed or not np.isfinite(factor.diagonal()).all():
        return None
    upper = lapack.dpotri(factor, overwrite_c=1)[0]
    whole = upper + upper.T
    whole.flat[:: len(whole) + 1] /= 2
    return whole
