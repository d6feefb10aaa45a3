"""How rows link the levels of different factors, and so how many of their effects can be told apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glmle.algebra import consecutive
from glmle.arrays import Array
from glmle.design.values import MOST_COLUMNS
from glmle.likelihood.absorbed.panel import Panel, rows_of
from glmle.likelihood.problem import Problem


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
    return counts[0] + len(Panel(problem).unweighted.independent[0])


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
