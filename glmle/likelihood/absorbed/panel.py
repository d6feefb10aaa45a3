"""Rows in the order of the lead factor, and their totals by level."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, Design, for_each_row
from glmle.design.partitions import Partitions
from glmle.design.progress import Progress
from glmle.design.rows import BLOCK_ROWS, BLOCK_VALUES, Rows, Sample, add_up, block_slices
from glmle.likelihood.absorbed.elimination import EffectsBlock
from glmle.likelihood.absorbed.information import JointInformation
from glmle.likelihood.absorbed.tables import Piece, table_of
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.problem import Problem, rows_of, with_rows
from glmle.parallel import MOST_THREADS, thread_map

FEWEST_ROWS_FOR_PROGRESS = 100_000
MOST_ROWS_COPIED = 2_000_000

# For a block of rows: its loaded designs, its total value, and its weighted scores and triangle of information.
Terms = tuple[list[Block], float, Sequence[PerRow], Sequence[PerRow]]


def pooled(problem: Problem) -> Problem:
    """The problem with one intercept in place of any absorbed effects."""
    plan, *later = problem.columns
    if not plan.levels:
        return problem
    rows = rows_of(problem)
    design = replace(rows.designs[0], levels=[np.zeros(rows.size, dtype=np.intp)])
    problem = with_rows(problem, replace(rows, designs=[design, *rows.designs[1:]]))
    return replace(problem, columns=[plan._replace(levels=(1,)), *later])


def in_rows(effects: Array, levels: Sequence[Array], counts: Sequence[int]) -> Array:
    """The sum of each row's effects, for one vector of them or for several columns."""
    total = effects.take(levels[0], axis=0)
    for codes, part in zip(levels[1:], consecutive(counts)[1:]):
        total += effects[part].take(codes, axis=0)
    return total


def unrelated_effects(size: int) -> Array:
    """Effects with no pattern, so that what holds of them holds of all."""
    return np.random.default_rng(0).uniform(1, 2, size)


def by_level(values: PerRow, levels: Sequence[Array], counts: Sequence[int]) -> Array:
    """The total of a row-wise value in each level."""
    values = for_each_row(values, len(levels[0]))
    return np.concatenate([np.bincount(codes, values, count) for codes, count in zip(levels, counts)])


class PickedRows(Sample):
    """Some of a model's rows in some order. Very many are gathered anew for each pass, since a copy would be large."""

    # Asking `parts` would make that copy.
    in_memory = True

    def __init__(self, whole: Rows, order: Array | None, slices: list[slice], mean_weight: float) -> None:
        self.whole, self.order, self.slices, self.mean_weight = whole, order, slices, mean_weight
        self.size = slices[-1].stop
        self.kept: dict[int, Rows] = {}

    @cached_property
    def parts(self) -> Partitions[Rows]:  # type: ignore[override]
        return Partitions([self.whole if self.order is None else self.whole.take(self.order)])

    def block(self, k: int) -> Rows:
        if k in self.kept:
            return self.kept[k]
        rows = self.whole.take(self.slices[k] if self.order is None else self.order[self.slices[k]].astype(np.intp))
        return self.kept.setdefault(k, rows) if self.size <= MOST_ROWS_COPIED or not k else rows

    def gather(self, function: Callable[[Rows], Any]) -> list[Any]:
        return thread_map(lambda k: function(self.block(k)), range(len(self.slices)))

    def sum(self, function: Callable[[Rows], Sequence[Any]]) -> list[Any]:
        return add_up(self.gather(function))


class Panel:
    """A problem's rows, or the `chosen` ones, in blocks that keep each level of the lead whole."""

    def __init__(self, problem: Problem, chosen: Array | None = None) -> None:
        self._whole, self.counts = rows_of(problem), problem.columns[0].levels
        # Where these rows stand among the problem's; None if they are the same.
        self.order = _lead_order(self._whole.designs[0].levels[0], chosen)
        levels, self.size = self.levels, sum(self.counts)
        sizes = [np.bincount(codes, minlength=count) for codes, count in zip(levels, self.counts)]
        # Where the rows of each level of the lead begin.
        self.starts = np.concatenate([[0], np.cumsum(sizes[0])])
        self.is_empty = np.concatenate(sizes) == 0
        self._tables = {
            (j, k): table_of((self.counts[j], self.counts[k]), levels[j], levels[k], None if j else self.starts)
            for j, k in combinations(range(len(levels)), 2)
        }

        # Each block returns totals for all of the rest, so many of those call for longer blocks.
        width = sum(design.width for design in self._whole.designs)
        rows_each = max(min(BLOCK_ROWS, BLOCK_VALUES // max(width, 1)), self.size - self.counts[0])
        firsts = np.unique(levels[0][[part.start for part in block_slices(len(levels[0]), rows_each)]])
        self.spans = [slice(*ends) for ends in pairwise([*firsts.tolist(), self.counts[0]])]
        slices = [slice(*self.starts[[span.start, span.stop]].tolist()) for span in self.spans]
        self.sample = PickedRows(self._whole, self.order, slices, problem.sample.mean_weight)
        self.problem = problem.on(self.sample)
        self.progress = Progress() if self.sample.size >= FEWEST_ROWS_FOR_PROGRESS else nullcontext()

    @property
    def levels(self) -> list[Array]:
        return [codes if self.order is None else codes.take(self.order) for codes in self._whole.designs[0].levels]

    def evaluate(
        self, coordinates: Coordinates, terms_of: Callable[[Rows], Terms]
    ) -> tuple[float, Array, JointInformation]:
        """The chain rule through the effects and the coordinates: the value, the score and the information."""
        lead, count = self.counts[0], len(coordinates.bases)
        score, diagonal = np.zeros(self.size + coordinates.size), np.zeros(self.size)
        across = np.zeros((self.size, coordinates.size))
        entries = {pair: table.blank() for pair, table in self._tables.items()}

        def of_block(k: int) -> list[Any]:
            rows, span = self.sample.block(k), self.spans[k]
            blocks, value, scores, triangle = terms_of(rows)
            levels, mixed = rows.designs[0].levels, triangle[:count]
            piece = Piece(self.sample.slices[k], span, levels[0] - span.start, for_each_row(triangle[0], rows.size))
            for pair, table in self._tables.items():
                table.fill(entries[pair], piece, levels[pair[1]])

            totals = _totals_by(coordinates, blocks, scores[0], mixed)
            score[span], diagonal[span], across[span] = totals(piece.local, span.stop - span.start)
            of_rest = [each for codes, size in zip(levels[1:], self.counts[1:]) for each in totals(codes, size)]
            return [value, coordinates.vector(blocks, scores), coordinates.matrix(blocks, triangle), *of_rest]

        def of_thread(first: int) -> list[Any]:
            return add_up(map(of_block, range(first, len(self.spans), MOST_THREADS)))

        with self.progress:
            totals = add_up(thread_map(of_thread, range(min(MOST_THREADS, len(self.spans)))))
        value, score[self.size :], own, *of_rest = totals
        for k, whole in enumerate((score, diagonal, across) if of_rest else ()):
            whole[lead : self.size] = np.concatenate(of_rest[k::3])
        diagonal[self.is_empty] = 1
        tables = {pair: table.matrix(entries[pair]) for pair, table in self._tables.items()}
        return value, score, JointInformation(EffectsBlock(self.counts, diagonal, tables), across, own)

    @cached_property
    def unweighted(self) -> EffectsBlock:
        """The cross-products of the levels' indicators."""

        def terms(rows: Rows) -> Terms:
            return [Design.constant(rows.size, 0).load()], 0.0, [0.0], [1.0]

        return self.evaluate(Coordinates.plain([0]), terms)[2].effects

    def unseen_part(self, effects: Array) -> Array:
        """The share of a vector of effects that moves none of these rows."""
        levels = self.levels
        for _ in range(2):
            totals = by_level(in_rows(effects, levels, self.counts), levels, self.counts)
            effects = effects - self.unweighted.solve(totals[:, None])[:, 0]
        return effects


def _totals_by(
    coordinates: Coordinates, blocks: list[Block], score: PerRow, mixed: Sequence[PerRow]
) -> Callable[[Array, int], list[Array]]:
    """A function that totals by level the first predictor's score, its information, and that with each coordinate."""
    size, parts = blocks[0].size, consecutive([2, *(len(block.positions) for block in blocks)])[1:]
    # With each row's numbers side by side, one pass for each factor totals them all.
    table, ones, each = np.empty((size, parts[-1].stop)), np.ones(size), np.arange(size + 1)
    table[:, 0], table[:, 1] = score, mixed[0]
    for block, entry, part in zip(blocks, mixed, parts):
        np.multiply(block.stack, entry, out=table[:, part].T)

    def totals(codes: Array, count: int) -> list[Array]:
        numeric = sparse.csc_array((ones, codes, each), shape=(count, size)) @ table
        sums = [numeric[:, part] for part in parts]
        for a, block in enumerate(blocks):
            if not block.in_order:
                coded = Block(size, block.width, block.stack[:0], block.positions[:0], block.coded)
                sums[a] = coded.group_sums(codes, count, mixed[a])
                sums[a][:, block.positions] = numeric[:, parts[a]]
        return [numeric[:, 0], numeric[:, 1], coordinates.joined(sums)]

    return totals


def _lead_order(codes: Array, chosen: Array | None) -> Array | None:
    positions = None if chosen is None or chosen.all() else np.flatnonzero(chosen)
    if not (codes[1:] < codes[:-1]).any():
        return None if positions is None else positions.astype(np.uint32)
    # Sorting each code together with its position is quicker than a stable argsort.
    packed = codes << 32 | np.arange(len(codes)) if positions is None else codes[positions] << 32 | positions
    packed.sort()
    return packed.astype(np.uint32)
