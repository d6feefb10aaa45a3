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
from glmle.design.matrix import Block, for_each_row
from glmle.design.partitions import Partitions
from glmle.design.progress import Progress
from glmle.design.rows import BLOCK_ROWS, BLOCK_VALUES, Rows, Sample, add_up, block_slices
from glmle.distributions.derivatives import pairs
from glmle.likelihood.absorbed.elimination import EffectsBlock
from glmle.likelihood.absorbed.information import JointInformation
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.problem import Problem
from glmle.parallel import MOST_THREADS, thread_map

FEWEST_ROWS_FOR_PROGRESS = 100_000
MOST_ROWS_COPIED = 1_200_000

# For a block of rows: its loaded designs, its total value, and its weighted scores and triangle of information.
Terms = tuple[list[Block], float, Sequence[PerRow], Sequence[PerRow]]


def rows_of(problem: Problem) -> Rows:
    (rows,) = problem.sample.parts.collect(lambda rows: rows)
    return rows


def with_rows(problem: Problem, rows: Rows) -> Problem:
    return problem.on(Sample(Partitions([rows]), rows.size, problem.sample.mean_weight))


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


def by_level(values: PerRow, levels: Sequence[Array], counts: Sequence[int]) -> Array:
    """The total of a row-wise value in each level."""
    values = for_each_row(values, len(levels[0]))
    return np.concatenate([np.bincount(codes, values, count) for codes, count in zip(levels, counts)])


class Picked(Sample):
    """Some of a model's rows in some order. Very many are gathered anew for each pass, since a copy would be large."""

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
        return self.kept.setdefault(k, rows) if self.slices[k].start < MOST_ROWS_COPIED else rows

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
        self._tabulators = {
            (j, k): _tabulator(levels[j], levels[k], (self.counts[j], self.counts[k]), None if j else self.starts)
            for j, k in combinations(range(len(levels)), 2)
        }

        # Each block returns totals for all of the rest, so many of those call for longer blocks.
        width = sum(design.width for design in self._whole.designs)
        rows_each = max(min(BLOCK_ROWS, BLOCK_VALUES // max(width, 1)), self.size - self.counts[0])
        firsts = np.unique(levels[0][[part.start for part in block_slices(len(levels[0]), rows_each)]])
        self.spans = [slice(*ends) for ends in pairwise([*firsts.tolist(), self.counts[0]])]
        slices = [slice(*self.starts[[span.start, span.stop]].tolist()) for span in self.spans]
        self.sample = Picked(self._whole, self.order, slices, problem.sample.mean_weight)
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
        score, diagonal, across = np.zeros(self.size), np.zeros(self.size), np.zeros((self.size, coordinates.size))
        weights = np.empty(self.sample.size)

        def of_block(k: int) -> list[Any]:
            rows, span, own_weights = self.sample.block(k), self.spans[k], weights[self.sample.slices[k]]
            blocks, value, scores, triangle = terms_of(rows)
            first, own_weights[:] = for_each_row(scores[0], rows.size), triangle[0]
            mixed = [entry for (a, _), entry in zip(pairs(count), triangle) if not a]

            def totals(codes: Array, levels: int) -> list[Array]:
                sums = [block.group_sums(codes, levels, entry) for block, entry in zip(blocks, mixed)]
                own = [np.bincount(codes, values, levels) for values in (first, own_weights)]
                return [*own, coordinates.joined(sums)]

            codes, *others = rows.designs[0].levels
            score[span], diagonal[span], across[span] = totals(codes - span.start, span.stop - span.start)
            of_rest = [each for codes, levels in zip(others, self.counts[1:]) for each in totals(codes, levels)]
            return [value, coordinates.vector(blocks, scores), coordinates.matrix(blocks, triangle), *of_rest]

        def of_strand(strand: int) -> list[Any]:
            return add_up(map(of_block, range(strand, len(self.spans), MOST_THREADS)))

        with self.progress:
            value, own_score, own, *of_rest = add_up(thread_map(of_strand, range(min(MOST_THREADS, len(self.spans)))))
        for k, whole in enumerate((score, diagonal, across) if of_rest else ()):
            whole[lead:] = np.concatenate(of_rest[k::3])
        information = JointInformation(self.effects_block(weights, diagonal), across, own)
        return value, np.concatenate([score, own_score]), information

    def effects_block(self, weights: Array, diagonal: Array | None = None) -> EffectsBlock:
        """The cross-products of the levels' indicators under some weights."""
        diagonal = by_level(weights, self.levels, self.counts) if diagonal is None else diagonal
        diagonal[self.is_empty] = 1
        tables = thread_map(lambda tabulate: tabulate(weights), list(self._tabulators.values()), split=self._is_large)
        return EffectsBlock(self.counts, diagonal, dict(zip(self._tabulators, tables)))

    @property
    def _is_large(self) -> bool:
        return len(self.spans) > 2

    @cached_property
    def unweighted(self) -> EffectsBlock:
        return self.effects_block(np.ones(self.sample.size))

    def unseen_part(self, effects: Array) -> Array:
        """The share of a vector of effects that moves none of these rows."""
        levels = self.levels
        for _ in range(2):
            totals = by_level(in_rows(effects, levels, self.counts), levels, self.counts)
            effects = effects - self.unweighted.solve(totals[:, None])[:, 0]
        return effects


def _tabulator(first: Array, second: Array, shape: tuple[int, int], starts: Array | None) -> Callable[[Array], Any]:
    """A function from the rows' weights to the table of two factors. If the first is sorted, it has `starts`."""
    size = len(first)
    if shape[0] * shape[1] <= max(2 * size, 10_000):
        cells = second * shape[0] + first
        return lambda weights: np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape[::-1]).T
    narrow = np.int32 if size < 2**31 else np.intp
    if starts is None:
        places = first.astype(narrow), second.astype(narrow)
        return lambda weights: sparse.coo_array((weights, places), shape=shape)
    is_new = np.concatenate([[True], (first[1:] != first[:-1]) | (second[1:] != second[:-1])])
    if np.count_nonzero(is_new) > size / 2:
        places = second.astype(narrow), starts.astype(narrow)
        return lambda weights: sparse.csr_array((weights, *places), shape=shape)
    # Most units stay in one level for a run of rows, which then needs one entry.
    runs = np.flatnonzero(is_new)
    places = second[runs].astype(narrow), np.searchsorted(runs, starts).astype(narrow)
    return lambda weights: sparse.csr_array((np.add.reduceat(weights, runs), *places), shape=shape)


def _lead_order(codes: Array, chosen: Array | None) -> Array | None:
    positions = None if chosen is None or chosen.all() else np.flatnonzero(chosen)
    if not (codes[1:] < codes[:-1]).any():
        return None if positions is None else positions.astype(np.uint32)
    packed = codes << 32 | np.arange(len(codes)) if positions is None else codes[positions] << 32 | positions
    packed.sort()
    return packed.astype(np.uint32)
