"""The meat of each sandwich: the variance of the total score."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmle.algebra import as_run
from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.expression import Expression
from glmle.design.matrix import Block
from glmle.design.rows import BLOCK_ROWS, Rows, add_up
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.groups import bind_groups, group_codes, split_groups
from glmle.inference.information import leverage, unit_scores
from glmle.likelihood import pairs
from glmle.parallel import thread_map

# The most numbers in a table of clusters by parameters that every block adds to.
MOST_SUMS = 1 << 20


def row_meat(fit: Fit, kind: str) -> Array:
    """For independent rows: "opg", or "HC0" to "HC3"."""
    coordinates, scores, hat = fit.estimate.coordinates, unit_scores(fit), None
    if kind in ("HC2", "HC3"):
        if fit.spec.family is None:
            raise DataError(f"cov_type={kind!r} is defined only for GLM families; use 'HC0' or 'HC1' for this model.")
        hat = leverage(fit)
    if kind == "HC1" and fit.df_resid <= 0:
        raise DataError("cov_type='HC1' is not defined with no residual degrees of freedom.")

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        each = scores(rows, blocks, etas)
        times = 1.0 if rows.counts is None else rows.counts
        if kind == "opg" and rows.weights is not None:
            # As an estimate of the information, it has each sampling weight once.
            times = times**2 / rows.weights
        if hat is not None:
            left = 1 - hat(rows, blocks, etas)
            if np.any(left < 1e-9):
                raise DataError(f"cov_type={kind!r} is not defined here: a row has a leverage of 1. Use 'HC1'.")
            times = times / (left if kind == "HC2" else left**2)
        return [coordinates.matrix(blocks, [times * each[a] * each[b] for a, b in pairs(len(blocks))])]

    meat = fit.likelihood.sum(fit.estimate.theta, of_block)[0]
    return meat * fit.spec.nobs / fit.df_resid if kind == "HC1" else meat


def _cluster_scores(fit: Fit) -> Callable[[Rows, Array, int, Callable[[Array], Array]], list[Array]]:
    """A function that totals the scores of each cluster, and hands them to `reduce` some clusters at a time."""
    estimate, scores = fit.estimate, unit_scores(fit)
    coordinates = estimate.coordinates

    def totals(rows: Rows, codes: Array, count: int) -> Array:
        blocks = coordinates.load(rows)
        each = scores(rows, blocks, estimate.etas(rows, blocks, fitted=True))
        tables = [
            block.group_sums(codes, count, u if rows.counts is None else u * rows.counts)[:, as_run(basis.free)]
            for block, basis, u in zip(blocks, coordinates.bases, each)
        ]
        return tables[0] if len(tables) == 1 else np.hstack(tables)

    def of_rows(rows: Rows, codes: Array, count: int, reduce: Callable[[Array], Array]) -> list[Array]:
        if count * len(estimate.theta) <= MOST_SUMS:

            def of_blocks(blocks: list[Rows]) -> list[Array]:
                return add_up([totals(block, codes[rows.where(block)], count)] for block in blocks)

            return [reduce(add_up(thread_map(of_blocks, [rows.blocks[::2], rows.blocks[1::2]][: len(rows.blocks)]))[0])]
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


def cluster_meat(fit: Fit, bread: Array, groups: Any) -> tuple[Array, str]:
    dataset, cluster_scores = fit.spec.dataset, _cluster_scores(fit)
    ways = bind_groups(dataset, split_groups(groups))
    parts = dataset.parts_with(name for way in ways if isinstance(way, Expression) for name in way.columns.values())

    def codes_of(part: Part, chosen: list[Any]) -> tuple[Array, list[Any]]:
        codes, labels = group_codes(chosen[0], part.reading.table)
        if len(chosen) == 1:
            return codes, [labels]
        others, other_labels = group_codes(chosen[1], part.reading.table)
        joint, cells = pd.factorize(codes * len(other_labels) + others)
        return joint, [labels[cells // len(other_labels)], other_labels[cells % len(other_labels)]]

    def in_memory(chosen: list[Any]) -> tuple[Any, int]:
        (part,) = parts.items
        codes, labels = codes_of(part, chosen)
        return sum(cluster_scores(part.rows, codes, len(labels[0]), lambda sums: np.dot(sums.T, sums))), len(labels[0])

    def on_partitions(chosen: list[Any]) -> tuple[Array, int]:
        def of_part(part: Part) -> pd.DataFrame | None:
            if not part.rows.size:
                return None
            codes, labels = codes_of(part, chosen)
            index = pd.Index(labels[0]) if len(labels) == 1 else pd.MultiIndex.from_arrays(labels)
            return pd.DataFrame(np.vstack(cluster_scores(part.rows, codes, len(index), np.asarray)), index=index)

        sums = None
        for table in parts.stream(of_part):
            if table is not None:
                sums = pd.concat([sums, table]).groupby(level=list(range(len(chosen))), sort=False).sum()
        assert sums is not None
        return sums.to_numpy().T @ sums.to_numpy(), len(sums)

    def one_way(chosen: list[Any]) -> tuple[Array, int]:
        meat, count = (in_memory if parts.in_memory else on_partitions)(chosen)
        if count < 2:
            raise DataError("Cluster errors need at least two clusters, but groups has one.")
        return meat * count / (count - 1), count

    meat, *counts = one_way(ways[:1])
    note = ""
    if len(ways) == 2:
        second, count = one_way(ways[1:])
        meat, counts = meat + second - one_way(ways)[0], [*counts, count]
        spread = fit.estimate.coordinates.transform @ bread
        if (((spread @ meat) * spread).sum(axis=1) < 0).any():
            meat, note = _made_positive(meat, bread), ", negative eigenvalues set to 0"
    names = [f"{way.text}, " if isinstance(way, Expression) else "" for way in ways]
    return meat, "cluster (" + "; ".join(f"{name}{count} groups" for name, count in zip(names, counts)) + note + ")"


def _made_positive(meat: Array, bread: Array) -> Array:
    """The repair of Cameron, Gelbach and Miller, in the bread's metric so that units do not matter."""
    root = np.linalg.cholesky(bread)
    strengths, directions = np.linalg.eigh(root.T @ meat @ root)
    back = np.linalg.solve(root.T, directions)
    return back * np.maximum(strengths, 0) @ back.T


def newey_west_meat(fit: Fit, maxlags: Any) -> tuple[Array, str]:
    """Bartlett weights over the rows in their order, with no prewhitening or small-sample factor."""
    if not isinstance(maxlags, int | np.integer) or not 0 <= maxlags < fit.spec.nobs:
        raise DataError(f"cov_type='HAC' needs maxlags=, a whole number from 0 to the number of rows, not {maxlags!r}.")
    rows, estimate, scores = fit.spec.dataset.only_part("cov_type='HAC'").rows, fit.estimate, unit_scores(fit)
    coordinates, lags = estimate.coordinates, int(maxlags)
    if rows.counts is not None:
        rows = rows.take(np.repeat(np.arange(rows.size), rows.counts.astype(np.intp)))

    def of_window_ends(block: Rows) -> list[Array]:
        """Bartlett's weights are the overlaps of windows, so the meat is the sum of squares of moving totals."""
        start, stop = rows.where(block).start, rows.where(block).stop
        first = max(start - lags, 0)
        some = rows.take(slice(first, stop))
        blocks = coordinates.load(some)
        each = scores(some, blocks, estimate.etas(some, blocks, fitted=True))
        matrix = np.concatenate([b.dense().T[c.free] * u for b, c, u in zip(blocks, coordinates.bases, each)])
        padding = (lags + 1 - (start - first), lags if stop == rows.size else 0)
        running = np.cumsum(np.pad(matrix, ((0, 0), padding)), axis=1)
        windows = running[:, lags + 1 :] - running[:, : -lags - 1]
        return [windows @ windows.T]

    (meat,) = add_up(thread_map(of_window_ends, rows.blocks))
    return meat / (lags + 1), f"HAC (Newey-West, {lags} lags)"
