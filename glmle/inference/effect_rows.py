"""What a prediction does, block by block, as each variable moves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.layout import Layout
from glmle.design.matrix import Block, Design, for_each_row, take_rows
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.rows import Rows, add_up
from glmle.design.table import Table
from glmle.design.values import as_floats, plain_array, take_values
from glmle.distributions.base import Derivatives
from glmle.errors import DataError
from glmle.inference.effect_plan import Effect, filled
from glmle.inference.gridding import spread
from glmle.inference.prediction import Quantity
from glmle.likelihood import pairs
from glmle.optimize.estimate import Estimate
from glmle.parallel import thread_map

RELATIVE_STEP = 3e-5
FEWEST_LEVELS_TO_GRID = 6


class Extent(NamedTuple):
    mean: float
    lowest: float
    highest: float


@dataclass
class Mover:
    """An effect with the parts of each design that it moves."""

    effect: Effect
    layouts: list[Layout]
    positions: list[Array]
    offsets: list[str]
    # Whether those parts depend on nothing else, so that one row stands for all.
    alone: bool
    # Whether they are the variable itself.
    linear: bool
    extent: Extent | None
    # When alone, the parts at each level.
    at_levels: list[list[Block]] | None = None


@dataclass
class Job:
    """What every block needs. It holds no rows, so that it can be sent to partitions."""

    recipe: Recipe
    estimate: Estimate
    quantity: Quantity
    movers: list[Mover]
    averaged: bool

    def of_part(self, part: Part) -> list[Array]:
        if not part.rows.size:
            return []
        needed = {name for m in self.movers for layout in m.layouts for s in layout.subterms for name in s.factors}
        values = self.recipe.factor_values(part.reading, needed)
        for mover in self.movers:
            if mover.effect.column is not None and not mover.linear:
                self.recipe.require_row_wise(part.reading.table, "for marginal effects", mover.effect.keys)
        blocks = [part.rows] if self.averaged else part.rows.blocks

        def of_block(rows: Rows) -> list[Array]:
            return _Scene(self, part.reading, values, rows, part.rows.where(rows)).sums()

        return add_up(thread_map(of_block, blocks))


class _Scene:
    """One block of rows, and what the quantity does as each variable moves."""

    def __init__(self, job: Job, reading: Reading, values: dict[str, Array], rows: Rows, where: slice) -> None:
        self.job, self.reading, self.rows, self.where = job, reading, rows, where
        self.values = {name: take_rows(each, where) for name, each in values.items()}
        estimate = job.estimate
        self.shares = for_each_row(rows.weighted(1.0), rows.size) / rows.total(1.0) if job.averaged else None
        self.blocks = [self._load(design) for design in rows.designs]
        self.betas = [estimate.solution[part] for part in estimate.coordinates.param_slices]
        self.setting = {name: self._squash(each) for name, each in rows.response.items()}
        self.etas = [block.matvec(beta) for block, beta in zip(self.blocks, self.betas)]
        if rows.offsets[0] is not None:
            self.etas[0] = self.etas[0] + self._squash(rows.offsets[0])
        self.nulls = (
            [] if estimate.limit is None else [estimate.limit.null[p] for p in estimate.coordinates.param_slices]
        )
        self.limit_terms = [[term] for term in zip(self.blocks, self.nulls)]

    def _load(self, design: Design) -> Block:
        if self.shares is None:
            return design.load()
        return Block(1, design.width, design.load().rmatvec(self.shares)[:, None], np.arange(design.width), [])

    def _squash(self, values: PerRow) -> PerRow:
        return values if self.shares is None or not np.ndim(values) else np.array([self.shares @ values])

    def _weighted(self, values: PerRow) -> Array:
        return (
            for_each_row(self.rows.weighted(values), self.rows.size) if self.shares is None else for_each_row(values, 1)
        )

    def _derivatives(self, etas: list[PerRow], limit_terms: list[list[tuple[Block, Array]]]) -> Derivatives:
        limit = self.job.estimate.limit
        if limit is not None:
            etas = [eta + limit.of_rows(terms) for eta, terms in zip(etas, limit_terms)]
        return self.job.quantity.derivatives(etas, self.setting)

    @cached_property
    def here(self) -> Derivatives:
        return self._derivatives(self.etas, self.limit_terms)

    def _curvature(self, a: int, b: int) -> PerRow:
        return self.here.hessian[pairs(len(self.blocks)).index((min(a, b), max(a, b)))]

    @cached_property
    def _linear_parts(self) -> list[tuple[float, Array]]:
        """For each predictor, the total slope of the quantity in it, and that total's gradient."""
        return [
            (
                self._weighted(self.here.score[a]).sum(),
                np.concatenate(
                    [block.rmatvec(self._weighted(self._curvature(a, b))) for b, block in enumerate(self.blocks)]
                ),
            )
            for a in range(len(self.blocks))
        ]

    def sums(self) -> list[Array]:
        """The total weight, and a row for each effect: its total, then its gradient."""
        lines = [] if self.job.movers else [self._total(self.here, [None] * len(self.blocks), None)]
        for mover in self.job.movers:
            if mover.effect.levels is not None:
                base, *others = self._at_levels(mover)
                lines += [line - base for line in others]
            else:
                lines.append(self._linear_slope(mover) if mover.linear else self._slope(mover))
        return [self._weighted(1.0).sum(), np.array(lines)]

    def _linear_slope(self, mover: Mover) -> Array:
        line = np.zeros(1 + len(self.job.estimate.solution))
        for a, part in enumerate(self.job.estimate.coordinates.param_slices):
            for j in mover.positions[a]:
                total, gradient = self._linear_parts[a]
                line += self.betas[a][j] * np.concatenate([[total], gradient])
                line[1 + part.start + j] += total
        return line

    @cached_property
    def table(self) -> Table:
        return self.reading.table.take(np.arange(self.where.start, self.where.stop))

    def _parts(self, mover: Mover, value: Any = None) -> tuple[list[Any], PerRow]:
        """The moving parts of each design and the change in the offset, with the variable at a value or as it is."""
        values, shift = self.values, 0.0
        if value is not None:
            values, shift = moved_values(self.job.recipe, mover, self.table, value, values)
            if mover.offsets:
                now = {key: take_values(self.reading.values[key], self.where) for key in mover.offsets}
                shift = self._squash(
                    shift - self.job.recipe.offset(replace(self.reading, table=self.table, values=now))
                )
        return [self._load(layout.design(values, self.rows.size)) for layout in mover.layouts], shift

    def _slope(self, mover: Mover) -> Array:
        (line, slopes), (_, coarser) = (self._difference(mover, step) for step in (RELATIVE_STEP, 3 * RELATIVE_STEP))
        for fine, coarse in zip(slopes, coarser):
            # A kink moves the few rows beside it by a bounded amount; a jump or an infinite slope does not.
            if np.abs(fine - coarse).sum() > 5e-3 * np.abs(fine).sum() + 1e-300:
                raise DataError(
                    f"The formula jumps, or is infinitely steep, at some values of {mover.effect.name}, so it has no "
                    "slope. Make that term a column, or leave it out with variables=."
                )
        return line

    def _difference(self, mover: Mover, relative_step: float) -> tuple[Array, list[PerRow]]:
        """An effect's line by central differences, and each predictor's slope in the variable."""
        effect, extent = mover.effect, mover.extent
        assert extent is not None
        x = (
            self.values[effect.name]
            if effect.column is None
            else as_floats(plain_array(self.table.values(effect.column)))
        )
        width = (extent.highest - extent.lowest) / 4 or abs(extent.mean) or 1.0
        # A variable that is never negative may be under a log or a root.
        step = relative_step * (np.where(x > 0, np.minimum(x, width), width) if extent.lowest >= 0 else width)
        try:
            behind, ahead = x - step, x + step
            (back, back_shift), (front, front_shift) = self._parts(mover, behind), self._parts(mover, ahead)
        except DataError:
            # Splines, and roots at zero, are not defined beyond the data.
            behind, ahead = x - step / 100, x + step / 100
            behind, ahead = np.where(behind < extent.lowest, x, behind), np.where(ahead > extent.highest, x, ahead)
            (back, back_shift), (front, front_shift) = self._parts(mover, behind), self._parts(mover, ahead)
        run = self._squash(ahead - behind)
        slopes = [
            (f.matvec(beta[at]) - b.matvec(beta[at])) / run
            for f, b, beta, at in zip(front, back, self.betas, mover.positions)
        ]
        slopes[0] = slopes[0] + (front_shift - back_shift) / run
        moving = [a for a, at in enumerate(mover.positions) if len(at) or (a == 0 and mover.offsets)]
        line = [np.array([self._weighted(sum(self.here.score[a] * slopes[a] for a in moving)).sum()])]
        for b, block in enumerate(self.blocks):
            gradient = block.rmatvec(self._weighted(sum(self._curvature(a, b) * slopes[a] for a in moving)))
            weights = self._weighted(self.here.score[b] / run)
            gradient[mover.positions[b]] += front[b].rmatvec(weights) - back[b].rmatvec(weights)
            line.append(gradient)
        return np.concatenate(line), slopes

    def _at_levels(self, mover: Mover) -> list[Array]:
        own, _ = self._parts(mover)
        rest = [eta - part.matvec(beta[at]) for eta, part, beta, at in zip(self.etas, own, self.betas, mover.positions)]
        if mover.at_levels and len(mover.at_levels) >= FEWEST_LEVELS_TO_GRID and (lines := self._gridded(mover, rest)):
            return lines
        lines = []
        for k, level in enumerate(mover.effect.levels or ()):
            parts, shift = (mover.at_levels[k], 0.0) if mover.at_levels else self._parts(mover, [level])
            etas = [
                eta + part.matvec(beta[at]) for eta, part, beta, at in zip(rest, parts, self.betas, mover.positions)
            ]
            if mover.offsets:
                etas[0] = etas[0] + shift
            moved = [
                [*terms, (before, -null[at]), (after, null[at])]
                for terms, before, after, null, at in zip(self.limit_terms, own, parts, self.nulls, mover.positions)
            ]
            lines.append(self._total(self._derivatives(etas, moved), parts, mover))
        return lines

    def _gridded(self, mover: Mover, rest: list[PerRow]) -> list[Array]:
        """`_at_levels` when rows differ in their first predictor alone; otherwise nothing."""
        quantity, later = self.job.quantity, self.etas[1:]
        unit = quantity.distribution.units(self.etas)[0] if quantity.distribution.domain == (-np.inf, np.inf) else None
        varying = any(np.ndim(each) for each in (*later, *self.setting.values()))
        if varying or self.nulls or self.shares is not None or unit is None or np.ptp(unit):
            return []
        grid = spread(self.blocks[0], rest[0], self._weighted(1.0), np.max(unit))
        if grid is None:
            return []
        own = mover.positions[0]
        coded = np.array([parts[0].rmatvec(1.0) for parts in mover.at_levels or ()])
        etas = np.add.outer(coded @ self.betas[0][own], grid.points)
        at = quantity.derivatives([etas.ravel(), *later], self.setting)
        values, first, *others = (for_each_row(each, etas.size).reshape(etas.shape) for each in (at.value, *at.score))
        gradients = first @ grid.moments
        gradients[:, own] = coded * (first @ grid.masses)[:, None]
        return list(np.column_stack([values @ grid.masses, gradients, *(each @ grid.masses for each in others)]))

    def _total(self, at: Derivatives, parts: Sequence[Any], mover: Mover | None) -> Array:
        """The total of the quantity and its gradient, with some columns of each design replaced by `parts`."""
        line = [np.array([self._weighted(at.value).sum()])]
        for a, (block, part) in enumerate(zip(self.blocks, parts)):
            weights = self._weighted(at.score[a])
            line.append(block.rmatvec(weights))
            if mover is not None:
                line[-1][mover.positions[a]] = part.rmatvec(weights if part.size > 1 else weights.sum())
        return np.concatenate(line)


def moved_values(
    recipe: Recipe, mover: Mover, table: Table, value: Any, values: Mapping[str, Array]
) -> tuple[dict[str, Array], PerRow]:
    """The factors' values and the moving offsets, with the variable at an array of values or at `[level]`."""
    effect = mover.effect
    if effect.column is None:
        if effect.levels is not None:
            levels = next(layout.levels[effect.name] for layout in recipe.layouts if effect.name in layout.levels)
            value = np.full(table.size, levels.index(value[0]))
        return {**values, effect.name: value}, 0.0
    if effect.levels is not None:
        value = filled(table.values(effect.column), value[0], table.size)
    read = [name for key in effect.keys for name in recipe.variables[key].expression.columns.values()]
    reading = recipe.read_new(table.replacing({effect.column: value}, read), effect.keys, {})
    if reading.kept is not None:
        raise DataError(f"The formula is not defined at every value of {effect.column}, so it has no marginal effect.")
    changed = recipe.factor_values(reading, [key for key in effect.keys if key not in mover.offsets])
    return {**values, **changed}, recipe.offset(reading) if mover.offsets else 0.0
