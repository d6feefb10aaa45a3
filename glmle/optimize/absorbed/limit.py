"""A supremum at which effects are infinite, and perhaps coefficients with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.likelihood.absorbed.panel import in_rows
from glmle.optimize.absorbed.separation import NOTHING, Direction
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
    # If coefficients are infinite too: for each perfect level, the products with `null` of the fitted row that they
    # favour least. The level's effect need only outrun that row. NaN where no one row is the least favoured.
    anchors: Array | None = None

    def of_rows(self, terms: Sequence[Term]) -> PerRow:
        levels = terms[0].block.levels
        if not levels:
            return super().of_rows(terms)
        limits, opposed = np.zeros(len(levels[0])), np.zeros(0, dtype=np.intp)
        if self.null[terms[0].positions].any():
            products = self._null_products(terms)
            limits, opposed = self._limits_of(products), self._opposed(levels, products)
        if self.carrier is not None:
            coefficients = np.pad(self.carrier.coefficients, (0, len(self.null) - len(self.carrier.coefficients)))
            moves = in_rows(self.carrier.effects, levels, self.counts) + _products(terms, coefficients[:, None])[:, 0]
            limits = np.where(self._is_loose(levels), moves * np.inf, limits)
        highest, lowest = self._extremes(levels)
        limits = np.where((highest > 0) | (lowest < 0), (highest + lowest) * np.inf, limits)
        doubtful = np.flatnonzero(self.is_doubtful(levels))
        limits[doubtful[~np.isin(cell_keys([codes[doubtful] for codes in levels]), self.cells)]] = np.nan
        limits[opposed] = np.nan
        return limits

    def set_anchors(self, terms: Sequence[Term]) -> None:
        """Find `anchors`, given the fitted rows that are predicted perfectly."""
        levels, products = terms[0].block.levels, self._null_products(terms)
        rows, perfect = self._in_one_perfect_level(levels)
        favour = np.sign(self.priorities[perfect]) * (products[rows] @ self.mixture if len(self.cone) else 0.0)
        order = np.argsort(favour, kind="stable")
        anchored, firsts = np.unique(perfect[order], return_index=True)
        self.anchors = np.full(self.effects.shape, np.nan)
        self.anchors[anchored] = products[rows[order[firsts]]]
        self.anchors[perfect[np.isin(rows, self._opposed(levels, products))]] = np.nan

    def _null_products(self, terms: Sequence[Term]) -> Array:
        return in_rows(self.effects, terms[0].block.levels, self.counts) + _products(terms, self.null)

    def _limits_of(self, products: Array) -> Array:
        return self.values(np.where(np.abs(products) > NOTHING, products, 0.0))

    def _in_one_perfect_level(self, levels: Sequence[Array]) -> tuple[Array, Array]:
        """The rows that have just one level that is predicted perfectly, and its place among the effects."""
        places = np.column_stack([part.start + codes for codes, part in zip(levels, consecutive(self.counts))])
        is_perfect = self.priorities[places] != 0
        rows = np.flatnonzero(is_perfect.sum(axis=1) == 1)
        return rows, places[rows][is_perfect[rows]]

    def _opposed(self, levels: Sequence[Array], products: Array) -> Array:
        """The rows that infinite coefficients may pull against their level's infinite effect, beyond its anchor."""
        if self.anchors is None:
            return np.zeros(0, dtype=np.intp)
        rows, perfect = self._in_one_perfect_level(levels)
        anchors = self.anchors[perfect]
        is_helped = self._limits_of(products[rows] - anchors) * self.priorities[perfect] >= 0
        return rows[~is_helped & ~np.isnan(anchors[:, 0])]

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
    return np.abs(in_rows(loose, levels, counts)) > 1e-9


def unrelated_effects(size: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, size)


def cell_keys(levels: Sequence[Array]) -> Array:
    """One number for each combination of levels. Saved fits hold these."""
    keys = np.zeros(len(levels[0]), dtype=np.int64)
    for codes in levels:
        keys = keys * 0x1E3779B97F4A7C15 + codes
    return keys
