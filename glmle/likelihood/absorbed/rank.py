"""How rows link the levels of different factors, and so how many of their effects can be told apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glmle.algebra import consecutive, orthonormal_combinations
from glmle.arrays import Array
from glmle.design.values import MOST_COLUMNS
from glmle.likelihood.absorbed.panel import Panel, unrelated_effects
from glmle.likelihood.problem import Problem, rows_of

# With fewer levels than this besides the lead's, their complement is quick to factorise.
MANY_LEVELS = 500


def linked_sets(levels: Sequence[Array], counts: Sequence[int], j: int, k: int) -> tuple[int, Array, Array]:
    """The number of sets into which rows link the levels of two factors, and the set of each level of each."""
    size, is_link = counts[j] + counts[k], np.ones(len(levels[j]), dtype=bool)
    graph = sparse.coo_array((is_link, (levels[j], counts[j] + levels[k])), shape=(size, size))
    count, sets = connected_components(graph, directed=False)
    return count, sets[: counts[j]], sets[counts[j] :]


def is_rank_exact(counts: Sequence[int]) -> bool:
    return len(counts) < 3 or sum(counts[1:]) <= MOST_COLUMNS


def effects_rank(problem: Problem) -> int:
    """The number of effects that are not aliased. Unless `is_rank_exact`, a bound from above."""
    counts, levels = problem.columns[0].levels, rows_of(problem).designs[0].levels
    if len(counts) < 3 or not is_rank_exact(counts):
        # Each factor loses one effect for each set that it forms with whichever larger factor gives the most.
        lost = (max(linked_sets(levels, counts, j, k)[0] for j in range(k)) for k in range(1, len(counts)))
        return sum(counts) - sum(lost)
    panel = Panel(problem)
    if sum(counts[1:]) >= MANY_LEVELS and (aliased := _aliased_by_pairs(panel)) is not None:
        return sum(counts) - aliased
    return counts[0] + len(panel.unweighted.independent[0])


def _aliased_by_pairs(panel: Panel) -> int | None:
    """The number of aliased effects, if a few linked sets of pairs of factors account for them all; otherwise None."""
    # Effects that move no row are determined by their part in the rest.
    rest = slice(panel.counts[0], None)
    known = unseen_effects(panel)[rest]
    if known.shape[1] > known.shape[0] / 3:
        return None
    basis = orthonormal_combinations((known.T @ known).toarray())
    # This has a share of every direction that moves no row.
    unseen = panel.unseen_part(unrelated_effects(panel.size))[rest]
    unexplained = unseen - known @ (basis @ (known.T @ unseen @ basis))
    return basis.shape[1] if np.abs(unexplained).max() < 1e-9 else None


def unseen_effects(panel: Panel) -> Any:
    """Sparse columns of effects that move none of the rows. With one or two factors they span all that do not."""
    parts, empty = consecutive(panel.counts), np.flatnonzero(panel.is_empty)
    positions = np.arange(panel.size)
    columns = [sparse.csr_array((np.ones(len(empty)), (empty, np.arange(len(empty)))), (panel.size, len(empty)))]
    for j, k in combinations(range(len(parts)), 2):
        count, first, second = linked_sets(panel.levels, panel.counts, j, k)
        signs = np.repeat([1.0, -1.0], [len(first), len(second)])
        places = np.concatenate([positions[parts[j]], positions[parts[k]]]), np.concatenate([first, second])
        columns.append(sparse.csr_array((signs, places), (panel.size, count)))
    return sparse.hstack(columns, format="csr")
