"""A supremum at which effects are infinite, and perhaps coefficients with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.likelihood.absorbed.panel import in_rows
from glmle.optimize.absorbed.separation import UNMOVED, Direction, without_rounding
from glmle.optimize.absorbed.witnesses import Witnesses
from glmle.optimize.limit import Limit, Term


@dataclass
class LevelLimit(Limit):
    counts: tuple[int, ...]
    # The effects that go with each column of `null`.
    effects: Array
    # For each level that is predicted perfectly, its side times its priority.
    priorities: Array
    # If more rows than those escape: a direction that carries them, and effects that move only such rows.
    carrier: Direction | None
    loose: Array | None
    # The `cell_keys` of the fitted rows that effects carry away, though their levels alone do not say which way.
    cells: Array
    # A fit and its own rows seldom need the witnesses, so they are found on first use. An early saved fit has none.
    find_witnesses: Callable[[LevelLimit], Witnesses | None]

    @cached_property
    def witnesses(self) -> Witnesses | None:
        return self.find_witnesses(self)

    def of_rows(self, terms: Sequence[Term]) -> PerRow:
        """The limits of rows whose combinations of levels were fitted. Any others must be `confirmed`."""
        levels = terms[0].block.levels
        if not levels:
            return super().of_rows(terms)
        moves_coefficients = self.null[terms[0].positions].any()
        limits = self.values(self.null_products(terms)) if moves_coefficients else np.zeros(len(levels[0]))
        if self.carrier is not None:
            coefficients = np.pad(self.carrier.coefficients, (0, len(self.null) - len(self.carrier.coefficients)))
            moves = in_rows(self.carrier.effects, levels, self.counts) + _products(terms, coefficients[:, None])[:, 0]
            limits = np.where(self._is_loose(levels), moves * np.inf, limits)
        highest, lowest = self._extremes(levels)
        limits = np.where((highest > 0) | (lowest < 0), (highest + lowest) * np.inf, limits)
        doubtful = np.flatnonzero(self.is_doubtful(levels))
        limits[doubtful[~np.isin(cell_keys([codes[doubtful] for codes in levels]), self.cells)]] = np.nan
        return self.confirmed(limits, terms) if moves_coefficients else limits

    def confirmed(self, limits: Array, terms: Sequence[Term]) -> Array:
        """With NaN in place of each infinity that the fitted rows do not force."""
        rows = np.flatnonzero(np.isinf(limits))
        if not len(rows) or self.witnesses is None:
            return limits
        levels, products = [codes[rows] for codes in terms[0].block.levels], self.null_products(terms)[rows]
        limits = limits.copy()
        limits[rows[~self.witnesses.force(self, levels, self.counts, products, np.sign(limits[rows]))]] = np.nan
        return limits

    def null_products(self, terms: Sequence[Term]) -> Array:
        """Each row's product with each column of `null` and the effects that go with it."""
        return without_rounding(in_rows(self.effects, terms[0].block.levels, self.counts) + _products(terms, self.null))

    def _extremes(self, levels: Sequence[Array]) -> tuple[Array, Array]:
        each = [self.priorities[part].take(codes) for codes, part in zip(levels, consecutive(self.counts))]
        return np.max(each, axis=0, initial=0), np.min(each, axis=0, initial=0)

    def _is_loose(self, levels: Sequence[Array]) -> PerRow:
        return self.loose is not None and moves_rows(self.loose, levels, self.counts)

    def is_doubtful(self, levels: Sequence[Array]) -> Array:
        """Which rows have levels at both infinities, or at neither though effects alone can move them."""
        highest, lowest = self._extremes(levels)
        return np.where((highest > 0) | (lowest < 0), (highest > 0) & (lowest < 0), self._is_loose(levels))


def _products(terms: Sequence[Term], vectors: Array) -> Array:
    return sum(
        np.reshape(weight, (-1, 1)) * block.products_of(np.arange(block.size), vectors[positions])
        for block, positions, weight in terms
    )  # type: ignore[return-value]


def moves_rows(loose: Array, levels: Sequence[Array], counts: Sequence[int]) -> Array:
    """Which rows are moved by the unseen part of `unrelated_effects`."""
    return np.abs(in_rows(loose, levels, counts)) > UNMOVED


def cell_keys(levels: Sequence[Array]) -> Array:
    """One number for each combination of levels. Saved fits hold these."""
    keys = np.zeros(len(levels[0]), dtype=np.int64)
    for codes in levels:
        keys = keys * 0x1E3779B97F4A7C15 + codes
    return keys
