"""The rows that the effects can predict perfectly, alone or together with the regressors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, for_each_row
from glmle.design.rows import Rows
from glmle.likelihood import Likelihood, Problem
from glmle.likelihood.absorbed.columns import Columns
from glmle.likelihood.absorbed.panel import Panel, in_rows
from glmle.likelihood.absorbed.rank import unseen_effects
from glmle.likelihood.problem import rows_of
from glmle.optimize.limit import distinct_rays

# A row whose log-likelihood is this near its limit may be on its way there.
NEAR = 1e-3
# A null vector's terms sum to about 1 in size, and a product with a row below this is the error of solving for them.
NOTHING = 1e-10
# A row's sum of undetermined effects, which are of about unit size, is likewise zero below this.
UNMOVED = 1e-9


def without_rounding(products: Array) -> Array:
    return np.where(np.abs(products) <= NOTHING, 0.0, products)


class Direction(NamedTuple):
    """A way to move the first predictor."""

    coefficients: Array
    effects: Array

    def of(self, rows: Rows, counts: tuple[int, ...]) -> Array:
        def of_block(block: Rows) -> Array:
            design = block.designs[0]
            return design.load().matvec(self.coefficients) + in_rows(self.effects, design.levels, counts)

        return rows.join(of_block)

    def plus(self, other: Direction, times: float) -> Direction:
        return Direction(self.coefficients + times * other.coefficients, self.effects + times * other.effects)


def escapes(problem: Problem) -> Array:
    """For each row, the side on which its first predictor's infinity makes it certain, or 0."""
    rows = rows_of(problem)
    sides = problem.distribution.escape(rows.response)
    return for_each_row(np.int8(0) if sides is None else sides, rows.size)


def perfect_levels(problem: Problem) -> tuple[Array, Array]:
    """The levels whose rows all escape on one side, once the rows of those found earlier are gone.

    Returns for each level 0, or its side times a priority that is higher for the earlier; and which rows are left.
    """
    counts, levels, sides = problem.columns[0].levels, rows_of(problem).designs[0].levels, escapes(problem)
    priorities, is_left = np.zeros(sum(counts)), np.ones(len(sides), dtype=bool)
    if not sides.any():
        return priorities, is_left

    def tally(codes: Array, count: int, sides: Array) -> Array:
        """How many of each level's rows escape downwards, stay, and escape upwards."""
        return np.bincount(3 * codes + (sides + 1), minlength=3 * count).reshape(count, 3).T

    tallies, stage = [tally(codes, count, sides) for codes, count in zip(levels, counts)], 1
    while True:
        gone = np.zeros(len(sides), dtype=bool)
        for codes, part, (down, stay, up) in zip(levels, consecutive(counts), tallies):
            is_perfect = (stay == 0) & ((down == 0) != (up == 0))
            if is_perfect.any():
                priorities[part][is_perfect] = np.sign(up - down)[is_perfect] / stage
                gone |= is_perfect.take(codes)
        rows = np.flatnonzero(gone & is_left)
        if not len(rows):
            return priorities, is_left
        is_left[rows], stage = False, stage + 1
        tallies = [old - tally(codes[rows], count, sides[rows]) for old, codes, count in zip(tallies, levels, counts)]


def gaps_to_certainty(likelihood: Likelihood, theta: Array) -> Array:
    """How far each row's log-likelihood is below its limit; infinite for a row that has none."""
    distribution = likelihood.problem.distribution

    def gaps(rows: Rows, _: list[Block], etas: list[PerRow]) -> Array:
        if (sides := distribution.escape(rows.response)) is None:
            return np.full(rows.size, np.inf)
        return np.where(sides == 0, np.inf, -distribution.loglike(rows.prepared(distribution.prepare), etas))

    return np.concatenate(likelihood.problem.sample.gather(likelihood.on_blocks(theta, gaps)))


def separating_part(
    problem: Problem, position: Direction, may_escape: Array, fixed: Mapping[int, float]
) -> tuple[Direction, Array] | None:
    """The share of an ascent's position that carries some rows to their limits and moves no other, and those rows.

    An ascent on separated rows is a bounded point plus ever more of such a direction. What is returned is checked
    on every row, so it is proof of separation.
    """
    if not may_escape.any():
        return None
    rows, sides, counts = rows_of(problem), escapes(problem), problem.columns[0].levels
    free = np.array([j not in fixed for j in range(len(position.coefficients))], dtype=bool)
    position = position._replace(coefficients=position.coefficients * free)
    least = 1e-7 * max(np.abs(position.of(rows, counts)).max(), 1.0)
    while may_escape.any():
        direction = position if may_escape.all() else _unseen_by(Panel(problem, ~may_escape), position, fixed)
        moves = direction.of(rows, counts)
        escaping = may_escape & (sides * moves > least)
        if escaping.any() and np.abs(moves[~escaping]).max(initial=0) <= least:
            return direction, escaping
        if np.array_equal(escaping, may_escape):
            break
        may_escape = escaping
    return None


def _unseen_by(panel: Panel, position: Direction, fixed: Mapping[int, float]) -> Direction:
    columns = Columns.of(panel, fixed, careful=True)
    basis = columns.basis(fixed)
    coefficients = basis.null @ np.linalg.solve(basis.null[basis.dependent], position.coefficients[basis.dependent])
    effects = columns.effects_of(coefficients)
    return Direction(coefficients, effects + panel.unseen_part(position.effects - effects))


def cone_of(problem: Problem, escaped: Array, left: Panel, null: Direction, known: Direction) -> Array:
    """Sides of the cone of those mixtures of `null`'s columns that, with any effects, carry the escaped rows away.

    `known` is one direction that does. Rows that effects alone can move give only the sides that sign a coefficient.
    """
    counts, rows, sides = left.counts, rows_of(problem).take(np.flatnonzero(escaped)), escapes(problem)[escaped]
    count = null.coefficients.shape[1]
    if not count or not rows.size:
        return np.zeros((0, count))
    products = sides[:, None] * np.column_stack(
        [Direction(*each).of(rows, counts) for each in zip(null.coefficients.T, null.effects.T)]
    )
    products[np.abs(products) < NOTHING] = 0
    mixture = np.linalg.lstsq(null.coefficients, known.coefficients, rcond=None)[0]
    alone = left.unseen_part(known.effects - null.effects @ mixture)
    alone = in_rows(alone, rows.designs[0].levels, counts) / max(np.abs(known.effects).max(), 1.0)
    unseen, parts = unseen_effects(left), consecutive(counts)
    moves = sum(unseen[part.start + codes] for codes, part in zip(rows.designs[0].levels, parts))
    moves = sparse.hstack([moves, sparse.csr_array(np.where(np.abs(alone) > 1e-8, alone, 0)[:, None])], format="csr")
    is_free = abs(moves).sum(axis=1) > 0
    direct = products[~is_free & products.any(axis=1)]
    cone = [distinct_rays(direct)[0] if len(direct) else direct]
    if is_free.any():
        scale = np.maximum(np.abs(products).max(axis=0), NOTHING)
        demands = sparse.hstack([sparse.csr_array(products / scale), sparse.diags_array(1.0 * sides) @ moves], "csr")
        demands = demands[:, np.union1d(np.arange(count), demands.indices)]
        rays = distinct_rays(null.coefficients[null.coefficients.any(axis=1)])[0]
        cone += [ray[None] for ray in (*rays, *-rays) if _must_rise(demands, ray / scale)]
    return np.vstack(cone)


def _must_rise(demands: sparse.csr_array, ray: Array) -> bool:
    """Whether a function of the first unknowns is positive whenever every demand is."""
    against = np.pad(ray / np.abs(ray).max(), (0, demands.shape[1] - len(ray)))
    constraints = sparse.vstack([-demands, sparse.csr_array(against[None])])
    bounds = np.append(-np.ones(demands.shape[0]), 0.0)
    return linprog(np.zeros(demands.shape[1]), A_ub=constraints, b_ub=bounds, bounds=(None, None)).status == 2
