"""The part of a group's information that ties its rows together."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, ConstantBlock
from glmle.design.rows import Rows
from glmle.distributions.base import Coupling
from glmle.distributions.rowwise import is_zero
from glmle.likelihood.coordinates import Coordinates
from glmle.runs import REPEATS, Runs

# The most numbers in a table of nodes by groups by parameters.
MOST_SUMS = 1 << 21


class Couplings:
    """Adds up what some groups' couplings take from the information of a block."""

    def __init__(self, rows: Rows, blocks: list[Block], coordinates: Coordinates) -> None:
        self.rows, self.blocks, self.coordinates = rows, blocks, coordinates
        self.total = np.zeros((coordinates.size, coordinates.size))

    def add(self, coupling: Coupling) -> None:
        runs, shares, repeats, size = coupling.runs, coupling.shares, self.rows.response.get(REPEATS), len(self.total)
        if not size:
            return
        weights: PerRow = coupling.sign
        if self.rows.weights is not None:
            each = self.rows.weights if repeats is None else self.rows.weights / repeats
            weights = weights * each[coupling.rows][runs.starts]
        tables = [
            table if repeats is None or is_zero(table) else table * repeats[coupling.rows] for table in coupling.scores
        ]
        sums = self.coordinates.joined(
            [_group_sums(block, coupling.rows, runs, table, len(shares)) for block, table in zip(self.blocks, tables)]
        )
        sums = (sums - np.einsum("jg,jgp->gp", shares, sums).real).reshape(-1, size)
        self.total += np.dot(sums.T * (shares * weights).ravel(), sums).real


def _group_sums(block: Block, rows: Array | slice, runs: Runs, table: PerRow, nodes: int) -> Array:
    """The sums of t x, as nodes by groups by columns."""
    if is_zero(table):
        return np.zeros((nodes, runs.count, block.width))
    table = np.broadcast_to(table, (nodes, runs.size))
    if isinstance(block, ConstantBlock):
        return runs.total(table)[..., None][..., : block.width]
    ends = (runs.ends + runs.size * np.arange(nodes)[:, None]).ravel()
    summing = sparse.csr_array(
        (table.ravel(), np.tile(np.arange(runs.size), nodes), np.r_[0, ends]), shape=(len(ends), runs.size)
    )
    return (summing @ block.dense(rows)).reshape(nodes, runs.count, block.width)
