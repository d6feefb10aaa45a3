"""The part of a group's information that ties its rows together."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, ConstantBlock, take_rows
from glmle.design.rows import Rows
from glmle.distributions.records import Coupling
from glmle.distributions.rowwise import is_zero
from glmle.likelihood.coordinates import Coordinates
from glmle.runs import REPEATS, Runs

# The most numbers in a table of groups by nodes by parameters.
MOST_SUMS = 1 << 21


class Couplings:
    """Adds up what some groups' couplings take from the information of a block."""

    def __init__(self, rows: Rows, blocks: list[Block], coordinates: Coordinates) -> None:
        self.blocks, self.coordinates, self.repeats = blocks, coordinates, rows.response.get(REPEATS)
        # What multiplies each group's log-likelihood, in each of its rows.
        self.weights = rows.weighted(1.0 if self.repeats is None else 1 / self.repeats)
        self.total = np.zeros((coordinates.size, coordinates.size))

    def add(self, coupling: Coupling) -> None:
        rows, runs, scores, shares, sign = coupling
        if not self.total.size:
            return
        if shares.size * len(self.total) > MOST_SUMS and runs.count > 1:
            for groups in np.array_split(np.arange(runs.count), 2):
                some, within = runs.select(groups)
                tables = tuple(table[..., within] if np.ndim(table) else table for table in scores)
                chosen = within if isinstance(rows, slice) else rows[within]
                self.add(Coupling(chosen, some, tables, shares[:, groups], sign))
            return
        if self.repeats is not None:
            scores = tuple(table if is_zero(table) else table * self.repeats[rows] for table in scores)
        sums = self.coordinates.joined(
            [_group_sums(block, rows, runs, table, len(shares)) for block, table in zip(self.blocks, scores)]
        )
        sums -= np.matmul(shares.T[:, None, :], sums).real
        weights = sign * take_rows(take_rows(self.weights, rows), runs.starts)
        sums = sums.reshape(-1, len(self.total))
        self.total += np.dot(sums.T * (shares * weights).T.ravel(), sums).real


def _group_sums(block: Block, rows: Array | slice, runs: Runs, table: PerRow, nodes: int) -> Array:
    """The sums of t x, as groups by nodes by columns."""
    if is_zero(table):
        return np.zeros((runs.count, nodes, block.width))
    table = np.broadcast_to(table, (nodes, runs.size))
    if isinstance(block, ConstantBlock):
        return runs.total(table).T[..., None][..., : block.width]
    if runs.common_size and block.in_order:
        shape = (-1, runs.count, runs.common_size)
        return table.reshape(shape).transpose(1, 0, 2) @ block.stack[:, rows].reshape(shape).transpose(1, 2, 0)
    ends = (runs.ends + runs.size * np.arange(nodes)[:, None]).ravel()
    summing = sparse.csr_array(
        (table.ravel(), np.tile(np.arange(runs.size), nodes), np.r_[0, ends]), shape=(len(ends), runs.size)
    )
    return block.combined(summing, rows).reshape(nodes, runs.count, block.width).transpose(1, 0, 2)
