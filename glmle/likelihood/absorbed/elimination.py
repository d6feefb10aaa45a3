"""The information of the effects, which is never built. The lead's block is diagonal, so it is eliminated exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from glmle.algebra import consecutive, weighted_products
from glmle.arrays import Array, PerRow
from glmle.errors import ConvergenceError
from glmle.parallel import thread_map

# The share of a right-hand side that an exact solution may leave.
EXACT = 1e-12
# Effects that the rows cannot tell apart would otherwise let rounding error grow without end.
RIDGE = 1e-12
# The complement of the rest is formed if that takes no more products than this many passes through a table.
CHEAP_PASSES = 30
# A level is dependent if the others leave no more than this share of its weight.
DEPENDENT = 1e-11
MOST_VALUES = 1 << 20
FEWEST_ENTRIES_FOR_THREADS = 200_000


@dataclass
class EffectsBlock:
    counts: tuple[int, ...]
    # Each level's total weight; 1 for a level with no rows, whose effect then stays at 0.
    diagonal: Array
    # For each pair of factors, the total weight in each pair of their levels, as a dense or a sparse matrix.
    tables: dict[tuple[int, int], Any]

    def __post_init__(self) -> None:
        self.lead = self.counts[0]
        # Each factor's part of a vector of the rest.
        self.parts = dict(enumerate(consecutive(self.counts[1:]), 1))
        self.shares = 1 / self.diagonal[: self.lead, None]

    @cached_property
    def transposed(self) -> dict[tuple[int, int], Any]:
        return {pair: table.T for pair, table in self.tables.items()}

    @staticmethod
    def _products(factors: list[tuple[Any, Array]]) -> list[Array]:
        are_large = all(table.size > FEWEST_ENTRIES_FOR_THREADS for table, _ in factors)
        return thread_map(lambda pair: pair[0] @ pair[1], factors, split=are_large)

    def to_lead(self, rest: Array) -> Any:
        """The block that joins the lead to the rest, times some columns."""
        products = self._products([(self.tables[0, k], rest[part]) for k, part in self.parts.items()])
        return sum(products[1:], products[0]) if products else 0.0

    def to_rest(self, lead: Array) -> Array:
        """Its transpose, times some columns."""
        return np.concatenate([lead[:0], *self._products([(self.transposed[0, k], lead) for k in self.parts])])

    def _within_rest(self, rest: Array) -> Array:
        product = self.diagonal[self.lead :, None] * rest
        for (j, k), table in self.tables.items():
            if j:
                own, other = self.parts[j], self.parts[k]
                first, second = self._products([(table, rest[other]), (self.transposed[j, k], rest[own])])
                product[own] += first
                product[other] += second
        return product

    def along(self, effects: Array) -> float:
        """The curvature along a vector of effects."""
        parts = [effects[part] for part in consecutive(self.counts)]
        products = self._products([(table, parts[k]) for (_, k), table in self.tables.items()])
        return self.diagonal @ effects**2 + 2 * sum(parts[j] @ each for (j, _), each in zip(self.tables, products))

    @cached_property
    def complement(self) -> Array:
        """The information of the rest with the lead eliminated, as a dense matrix."""
        matrix = np.diag(self.diagonal[self.lead :])
        for k, columns in self.parts.items():
            for j in range(1, k + 1):
                rows = self.parts[j]
                matrix[rows, columns] -= self._through_lead(j, k)
                if j < k:
                    matrix[rows, columns] += _dense(self.tables[j, k])
                    matrix[columns, rows] = matrix[rows, columns].T
        return matrix

    def _through_lead(self, j: int, k: int) -> Array:
        """What eliminating the lead takes from the block of two other factors."""
        first, second = self.transposed[0, j], self.transposed[0, k]
        if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
            return weighted_products(first, second, self.shares[:, 0])
        return _dense(first @ (sparse.diags_array(self.shares[:, 0]) @ self.tables[0, k]))

    @cached_property
    def _is_small(self) -> bool:
        entries, rest = sum(table.size for table in self.tables.values()), sum(self.counts[1:])
        return self.lead * rest**2 <= CHEAP_PASSES * max(entries, 100_000)

    def _complement_times(self, rest: Array) -> Array:
        if self._is_small:
            return self.complement @ rest
        return self._within_rest(rest) - self.to_rest(self.shares * self.to_lead(rest))

    @cached_property
    def _preconditioner(self) -> Array:
        """The inverse of the complement's diagonal. A level whose units never leave it has next to none."""
        own = self.diagonal[self.lead :]
        if self._is_small:
            left = self.complement.diagonal()
        else:
            left = own.copy()
            for k, part in self.parts.items():
                # With many entries for each level of the lead, none has much of a share.
                if self.tables[0, k].size < 4 * self.lead:
                    left[part] -= _squared(self.tables[0, k]).T @ self.shares[:, 0]
        return 1 / np.maximum(left, 1e-4 * own)[:, None]

    def solve_rest(
        self, targets: Array, allowed: PerRow, less: Callable[[Array], Array] | None = None
    ) -> tuple[Array | None, bool]:
        """Conjugate gradients on the complement, `less` another operator, until each squared residual is `allowed`.

        Returns the solutions, or None if the operator is not positive; and whether they came that near.
        """
        solutions = np.zeros_like(targets)
        if not targets.size:
            return solutions, True
        own, residuals = self.diagonal[self.lead :, None], targets.copy()
        directions = self._preconditioner * residuals
        squares = _inner(residuals, directions)
        is_active = squares > allowed
        for _ in range(1_000 + 10 * len(targets)):
            if not is_active.any():
                return solutions, True
            scaled = own * directions
            images = self._complement_times(directions) + RIDGE * scaled
            if less is not None:
                images -= less(directions)
            curvatures = _inner(directions, images)
            if (is_active & ~(curvatures > -1e-9 * _inner(directions, scaled))).any():
                return None, False
            is_active &= curvatures > 0
            lengths = np.where(is_active, squares / curvatures, 0.0)
            solutions += lengths * directions
            residuals -= lengths * images
            conditioned, before = self._preconditioner * residuals, squares
            squares = _inner(residuals, conditioned)
            directions = conditioned + np.where(is_active, squares / before, 0.0) * directions
            is_active &= squares > allowed
        return solutions, False

    def solve(self, targets: Array, tolerance: float = EXACT) -> Array:
        """The effects that give these columns of totals; NaN if the block is not positive."""
        lead = self.shares * targets[: self.lead]
        allowed = tolerance**2 * np.einsum("ij,ij,i->j", targets, targets, 1 / np.abs(self.diagonal))
        rest, has_arrived = self.solve_rest(targets[self.lead :] - self.to_rest(lead), allowed)
        if rest is None or self.diagonal.min() <= 0:
            return np.full_like(targets, np.nan)
        if not has_arrived:
            raise ConvergenceError("The absorbed effects cannot be solved for: their levels are too weakly linked.")
        lead -= self.shares * self.to_lead(rest)
        return np.concatenate([lead, rest])

    @cached_property
    def independent(self) -> tuple[Array, Array]:
        """A largest set of the rest that the rows tell apart, and the upper Cholesky factor of its complement."""
        scale = np.sqrt(self.diagonal[self.lead :])
        matrix = self.complement / scale / scale[:, None]
        if matrix.diagonal().max(initial=0) <= DEPENDENT:
            return np.zeros(0, dtype=np.intp), matrix[:0, :0]
        factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=DEPENDENT)
        chosen = pivots[:rank] - 1
        return chosen, np.triu(factor[:rank, :rank]) * scale[chosen]

    @cached_property
    def _whitening(self) -> tuple[Any, Array]:
        """The share of each of the rest in each level of the lead, and a root of the complement's inverse."""
        chosen, factor = self.independent
        root = np.zeros((sum(self.counts[1:]), len(chosen)))
        if len(chosen):
            root[chosen] = solve_triangular(factor, np.eye(len(chosen)))
        tables = sparse.hstack([sparse.csr_array(self.tables[0, k]) for k in self.parts], format="csr")
        return sparse.diags_array(self.shares[:, 0]) @ tables, root

    def variances(self, levels: Sequence[Array]) -> Array:
        """That of the sum of each row's effects, if nothing else were estimated. It forms the complement."""
        variances = self.shares[levels[0], 0]
        if self.parts:
            shares, root = self._whitening
            step = max(MOST_VALUES // len(root), 1)
            for rows in (slice(start, start + step) for start in range(0, len(variances), step)):
                own = sum(root[part][levels[k][rows]] for k, part in self.parts.items())
                variances[rows] += ((own - shares[levels[0][rows]] @ root) ** 2).sum(axis=1)
        return variances


def _inner(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->j", first, second)


def _dense(table: Any) -> Array:
    return table.toarray() if sparse.issparse(table) else table


def _squared(table: Any) -> Any:
    """Each stored entry squared. Entries in one cell are not first added up, which would take a sort."""
    if sparse.issparse(table):
        return sparse.csr_array((table.data**2, table.indices, table.indptr), shape=table.shape)
    return table**2
