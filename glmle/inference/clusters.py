"""The meat of a sandwich whose independent units are clusters of rows."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dataset import Part
from glmle.design.partitions import Partitions
from glmle.design.rows import BLOCK_ROWS, Rows, add_up
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.grouped import Groups
from glmle.inference.groupings import Grouping, bind_groupings
from glmle.inference.information import unit_scores
from glmle.inference.sandwich import Meat
from glmle.parallel import thread_map

# The most numbers in a table of clusters by parameters that every block adds to.
MOST_SUMS = 1 << 20


def _cluster_scores(fit: Fit) -> Callable[[Rows, Array, int, Callable[[Array], Array]], list[Array]]:
    """A function that totals the scores of each cluster, and hands them to `reduce` some clusters at a time."""
    estimate, scores, distribution = fit.estimate, unit_scores(fit), fit.spec.distribution
    coordinates = estimate.coordinates

    def totals(rows: Rows, codes: Array, count: int) -> Array:
        blocks = coordinates.load(rows)
        each = scores(rows, blocks, estimate.etas(distribution, rows, blocks, fitted=True))
        times = 1.0 if rows.counts is None else rows.counts
        return coordinates.joined([block.group_sums(codes, count, u * times) for block, u in zip(blocks, each)])

    def of_rows(rows: Rows, codes: Array, count: int, reduce: Callable[[Array], Array]) -> list[Array]:
        if count * len(estimate.theta) <= MOST_SUMS:

            def of_blocks(blocks: list[Rows]) -> list[Array]:
                return add_up([totals(block, codes[rows.where(block)], count)] for block in blocks)

            halves = [half for half in (rows.blocks[::2], rows.blocks[1::2]) if half]
            (sums,) = add_up(thread_map(of_blocks, halves))
            return [reduce(sums)]
        # A table of all the clusters would not stay in cache, so the rows are brought together cluster by cluster.
        order = None
        if (codes[1:] < codes[:-1]).any():
            packed = np.sort(codes.astype(np.int64) << 32 | np.arange(rows.size))
            codes, order = packed >> 32, packed & 0xFFFFFFFF
        firsts = np.union1d(codes[::BLOCK_ROWS], np.arange(0, count, max(MOST_SUMS // len(estimate.theta), 1)))

        def of_clusters(ends: tuple[int, int]) -> Array:
            where = slice(*np.searchsorted(codes, ends).tolist())
            some = rows.take(where if order is None else order[where])
            return reduce(totals(some, codes[where] - ends[0], ends[1] - ends[0]))

        return thread_map(of_clusters, list(pairwise([*firsts.tolist(), count])))

    return of_rows


def clustering(fit: Fit, grouping: Grouping | None) -> Callable[[Part], tuple[Rows, Array, list[Any]]]:
    """A function that gives a part's rows as the likelihood has them, their clusters, and any labels of those."""
    groups, estimate = Groups(fit.spec) if fit.spec.is_grouped else None, fit.estimate

    def clustered(part: Part) -> tuple[Rows, Array, list[Any]]:
        if not part.rows.size:
            return part.rows, np.zeros(0, dtype=np.intp), []
        codes, labels = (None, []) if grouping is None else grouping.codes(part.reading.table)
        if groups is None:
            return part.rows, np.arange(part.rows.size) if codes is None else codes, labels
        rows, codes = groups.in_clusters(estimate, part, codes)
        used, codes = np.unique(codes, return_inverse=True)
        return rows, codes, [each[used] for each in labels]

    return clustered


def cluster_squares(fit: Fit, parts: Partitions[Part], grouping: Grouping | None) -> tuple[Array, int]:
    """The sum of squares of the clusters' total scores, and their number. With no grouping, each unit is one."""
    cluster_scores, clustered = _cluster_scores(fit), clustering(fit, grouping)

    def squares(part: Part) -> tuple[Any, ...]:
        rows, codes, _ = clustered(part)
        if not rows.size:
            return ()
        count = int(codes.max()) + 1
        return sum(cluster_scores(rows, codes, count, lambda sums: np.dot(sums.T, sums))), count

    if parts.in_memory or grouping is None:
        total, count = add_up(parts.collect(squares))
        return total, count

    def totals(part: Part) -> pd.DataFrame | None:
        rows, codes, labels = clustered(part)
        if not rows.size:
            return None
        index = pd.Index(labels[0]) if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)
        return pd.DataFrame(np.vstack(cluster_scores(rows, codes, len(index), np.asarray)), index=index)

    # A cluster may span partitions, so its totals are joined before they are squared.
    sums = None
    for table in parts.stream(totals):
        if table is not None:
            levels = list(range(table.index.nlevels))
            sums = pd.concat([sums, table]).groupby(level=levels, sort=False, observed=True).sum()
    assert sums is not None
    return sums.to_numpy().T @ sums.to_numpy(), len(sums)


def cluster_meat(fit: Fit, bread: Array, groups: Any = None, fix: bool = True, use_correction: bool = True) -> Meat:
    """For several ways, the meat of each, less those of their pairs, plus those of their triples, and so on."""
    if groups is None:
        raise DataError("Cluster errors need groups=, a column name or one label for each row.")
    ways = bind_groupings(fit.spec.dataset, groups)
    parts = fit.spec.dataset.parts_with(Grouping.crossing(*ways).columns)
    meat, counts = np.zeros_like(bread), []
    for size in range(1, len(ways) + 1):
        for chosen in combinations(ways, size):
            squares, count = cluster_squares(fit, parts, Grouping.crossing(*chosen))
            if count < 2:
                raise DataError(f"Cluster errors need at least two clusters, but {chosen[0].name or 'groups'} has one.")
            meat += (-1) ** (size + 1) * (count / (count - 1) if use_correction else 1) * squares
            counts.append(count)
    description = "; ".join(f"{way.name}, " * bool(way.name) + f"{count} groups" for way, count in zip(ways, counts))
    description += "" if use_correction else ", without G / (G - 1)"
    if len(ways) > 1 and fix:
        influence = fit.estimate.coordinates.transform @ bread
        if (((influence @ meat) * influence).sum(axis=1) < 0).any():
            meat, description = _made_positive(meat, bread), description + ", negative eigenvalues set to 0"
    return Meat(meat, f"cluster ({description})", min(counts) - 1)


def _made_positive(meat: Array, bread: Array) -> Array:
    """The repair of Cameron, Gelbach and Miller, in the bread's metric so that units do not matter."""
    root = np.linalg.cholesky(bread)
    strengths, directions = np.linalg.eigh(root.T @ meat @ root)
    back = np.linalg.solve(root.T, directions)
    return back * np.maximum(strengths, 0) @ back.T
