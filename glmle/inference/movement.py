"""What changes in a block of rows when one variable takes other values."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.layout import Layout
from glmle.design.matrix import Block, Design, for_each_row, take_rows
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.rows import Rows
from glmle.design.table import Table
from glmle.design.values import take_values
from glmle.errors import DataError
from glmle.inference.effect_plan import Effect, filled, like_column, offset_keys
from glmle.optimize.estimate import Estimate

RELATIVE_STEP = 3e-5
# How far slopes at a step and at three times that step differ, as a share of their size.
SETTLED, USABLE = 1e-6, 5e-3
SHORTENING, MOST_SHORTENINGS = 30, 8
# The changes over one to four equal steps, each divided by so many steps, add up to the exact slope of a quartic.
QUARTIC_RUNS = {1: 1 / 4, 2: -1 / 3, 3: 3 / 4, 4: -4}
# So do those over two steps to each side, with far less rounding error.
CENTRED_RUNS = {1: 3 / 2, -1: -3 / 2, 2: -12, -2: 12}


@dataclass
class MovingTerms:
    """An effect with all that its variable moves."""

    effect: Effect
    # For each predictor, the columns that move and their places in its design.
    layouts: list[Layout]
    positions: list[Array]
    # The keys of the offsets that move, and of the options such as a censoring limit.
    offsets: list[str]
    settings: list[str]
    # Whether only the variable's own column moves.
    linear: bool
    # Where the moving columns depend on nothing else: one row of them at each level.
    at_levels: list[list[Block]] = field(default_factory=list)
    # The variable's lowest and highest values, where steps must be taken in it.
    extent: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, recipe: Recipe, effect: Effect, sample: Table) -> MovingTerms:
        """`sample` is any one row of the data."""
        layouts, positions = zip(*(layout.part(effect.keys) for layout in recipe.layouts))
        subterms = [subterm for layout in layouts for subterm in layout.subterms]
        expressions = [recipe.variables[key].expression for key in effect.keys]
        offsets = [key for key in effect.keys if key in offset_keys(recipe)]
        settings = [key for key in effect.keys if key not in offsets + recipe.factors]
        alone = (
            not (offsets or settings)
            and all(set(subterm.factors) <= set(effect.keys) for subterm in subterms)
            and (effect.column is None or all(len(expression.columns) == 1 for expression in expressions))
        )
        bare = effect.column is None or all(expression.bare for expression in expressions)
        linear = alone and bare and effect.levels is None and all(len(each.factors) == 1 for each in subterms)
        terms = cls(effect, list(layouts), list(positions), offsets, settings, linear)
        for level in (alone and effect.levels) or ():
            values = terms.factor_values(recipe, terms.read_at(recipe, sample, level))
            terms.at_levels.append([layout.design(values, 1).load() for layout in layouts])
        return terms

    @property
    def factors(self) -> set[str]:
        """The factors of the moving columns, whether they move themselves or not."""
        return {name for layout in self.layouts for subterm in layout.subterms for name in subterm.factors}

    def read_at(self, recipe: Recipe, table: Table, value: Any) -> Reading:
        """What moves, with the variable at one of its levels or at a number for each row."""
        effect = self.effect
        if effect.column is None:
            return Reading(table, {effect.name: effect.term_at(value, table.size)}, {effect.name: effect.name})
        if effect.levels is not None:
            value = filled(table.values(effect.column), value, table.size)
        else:
            value = like_column(table.values(effect.column), value)
        read = [name for key in effect.keys for name in recipe.variables[key].expression.columns]
        reading = recipe.read_new(table.replacing({effect.column: value}, read), effect.keys, {})
        if reading.kept is not None:
            raise DataError(
                f"The formula is not defined in every row as {effect.column} changes. Leave it out with variables=."
            )
        return reading

    def factor_values(self, recipe: Recipe, reading: Reading) -> dict[str, Array]:
        return recipe.factor_values(reading, self.factors.intersection(self.effect.keys))


class Moved(NamedTuple):
    """For each predictor, its moving columns and what they and the moving offsets add to it; and the whole setting."""

    designs: list[Block]
    etas: list[PerRow]
    setting: dict[str, PerRow]


class Difference(NamedTuple):
    """The rows at two values of a variable. A slope is the sum of some of these changes, each over its `run`."""

    back: Moved
    front: Moved
    run: PerRow

    def in_design(self, predictor: int) -> Block:
        """How the moving columns change. Taken row by row, it keeps digits that the columns' totals would lose."""
        back, front = self.back.designs[predictor], self.front.designs[predictor]
        coded = [to._replace(multiplier=to.times(1.0) - of.times(1.0)) for of, to in zip(back.coded, front.coded)]
        return Block(front.size, front.width, front.stack - back.stack, front.positions, coded)


class MovableBlock:
    """A block of rows at the estimate. With `at_means`, it is shown as the one row of its weighted means."""

    def __init__(
        self,
        recipe: Recipe,
        estimate: Estimate,
        reading: Reading,
        values: Mapping[str, Array],
        rows: Rows,
        where: slice,
        at_means: bool,
    ) -> None:
        self.recipe, self.reading, self.rows, self.where = recipe, reading, rows, where
        self.values = {name: take_rows(each, where) for name, each in values.items()}
        self.shares = for_each_row(rows.weighted(1.0), rows.size) / rows.total(1.0) if at_means else None
        self.betas = [estimate.solution[part] for part in estimate.coordinates.param_slices]
        self.designs = [self._load(design) for design in rows.designs]
        self.coordinates = estimate.coordinates
        self.etas = self._predictors(self.designs, self.betas, self.coordinates.offsets(rows))
        self.setting = {name: self.shown(each) for name, each in rows.response.items()}

    def shown(self, values: PerRow) -> PerRow:
        return values if self.shares is None or not np.ndim(values) else np.array([self.shares @ values])

    def weighted(self, values: PerRow) -> Array:
        if self.shares is None:
            return for_each_row(self.rows.weighted(values), self.rows.size)
        return for_each_row(values, 1)

    def by_level(self, values: PerRow) -> Array:
        """The weighted total of a row-wise value in each level of any absorbed factors."""
        weighted = self.weighted(values)
        return self.coordinates.by_level(self.rows, weighted if self.shares is None else weighted * self.shares)

    def _load(self, design: Design) -> Block:
        if self.shares is None:
            return design.load()
        means = replace(design, columns=[], positions=design.positions[:0]).load().rmatvec(self.shares)
        means[design.positions] = [_mean(column, self.shares) for column in design.columns]
        return Block(1, design.width, means[:, None], np.arange(design.width), [])

    def _predictors(self, designs: list[Block], betas: list[Array], offsets: list[PerRow]) -> list[PerRow]:
        etas = (design.matvec(beta) for design, beta in zip(designs, betas))
        return [eta if offset is None else eta + self.shown(offset) for eta, offset in zip(etas, offsets)]

    @cached_property
    def table(self) -> Table:
        return self.reading.table.take(np.arange(self.where.start, self.where.stop))

    def variable(self, terms: MovingTerms) -> Array:
        """A numeric variable's value in each row."""
        effect = terms.effect
        return self.values[effect.name] if effect.column is None else effect.numbers_in(self.table)

    def moved(self, terms: MovingTerms, value: Any = None) -> Moved:
        """With the variable at a level, at a number for each row, or as it is."""
        values, setting, offsets = self.values, self.setting, [None] * len(self.designs)
        if value is not None:
            reading = terms.read_at(self.recipe, self.table, value)
            values = values | terms.factor_values(self.recipe, reading)
            setting = setting | {key.removesuffix("="): self.shown(reading.numbers(key)) for key in terms.settings}
            offsets = self.recipe.all_offsets(reading)
        elif terms.offsets:
            own = {key: take_values(self.reading.values[key], self.where) for key in terms.offsets}
            offsets = self.recipe.all_offsets(replace(self.reading, table=self.table, values=own))
        designs = [self._load(layout.design(values, self.rows.size)) for layout in terms.layouts]
        return Moved(designs, self._predictors(designs, self._moving_betas(terms), offsets), setting)

    def at_level(self, terms: MovingTerms, k: int) -> Moved:
        if not terms.at_levels:
            return self.moved(terms, (terms.effect.levels or [])[k])
        designs = terms.at_levels[k]
        return Moved(designs, [each.matvec(b) for each, b in zip(designs, self._moving_betas(terms))], self.setting)

    def _moving_betas(self, terms: MovingTerms) -> list[Array]:
        return [beta[moving] for beta, moving in zip(self.betas, terms.positions)]

    def differences(self, terms: MovingTerms) -> list[Difference]:
        """What gives the slope in a numeric variable: as a rule, the rows just below and just above its values."""
        x = self.variable(terms)
        lowest, highest = np.fmin.reduce(x, initial=terms.extent[0]), np.fmax.reduce(x, initial=terms.extent[1])
        width = (highest - lowest) / 4 or abs(highest) or 1.0
        if lowest == highest:
            lowest, highest = -np.inf, np.inf
        # A variable that is never negative may be under a log or a root.
        steps = RELATIVE_STEP * (np.where(x > 0, np.minimum(x, width), width) if lowest >= 0 else width)

        def sides(steps: PerRow) -> list[Difference]:
            # A formula need not hold beyond the data. A step to one side is less exact, so it is shorter.
            steps = np.where((x - steps < lowest) | (x + steps > highest), steps / 100, steps)
            behind, ahead = np.maximum(x - steps, lowest), np.minimum(x + steps, highest)
            # A row that was fitted without the variable does not depend on it, over any distance.
            run = np.where(np.isnan(x), np.nanmean(steps), ahead - behind)
            return [Difference(self.moved(terms, behind), self.moved(terms, ahead), self.shown(run))]

        best, least_doubt = None, np.inf
        for shortenings in range(MOST_SHORTENINGS):
            near = sides(steps)
            doubts = _disagreement(near, sides(3 * steps))
            doubt = float(np.mean(doubts))
            if not shortenings and (rounding := _rounding(*near)) > max(doubt / 1e3, SETTLED / 100):
                # The powers of a year all but cancel. Their slope needs longer steps, even if two short ones agree.
                inward = np.where(x - lowest > highest - x, -width, width)
                # One row at the means has no others to average its error away, but it has room on both sides.
                centred = self.shares is not None and np.all(np.minimum(x - lowest, highest - x) > 0.8 * width)
                runs = CENTRED_RUNS if centred else QUARTIC_RUNS
                with suppress(DataError):
                    long, shorter = (self._long_steps(terms, x, inward / parts, runs) for parts in (2.5, 6))
                    # There the slope may also be nil, as at a peak, so it is judged beside that of a whole step.
                    sizes = predictor_slopes(long[:1]) if centred else None
                    if np.mean(_disagreement(long, shorter, sizes)) < min(max(doubt, rounding), USABLE):
                        return long
            if shortenings and any(map(np.any, predictor_slopes(near))) and _rounding(*near) > USABLE:
                # Two slopes that are mere rounding error may agree by chance.
                break
            if least_doubt < USABLE and not doubt < least_doubt / 3:
                break
            best, least_doubt = near, doubt
            if doubt < SETTLED:
                break
            # Some rows bend on a scale far below the variable's range, as log1p(income) does at zero.
            steps = np.where((doubts > SETTLED) & (steps > 1e-11 * np.abs(x)), steps / SHORTENING, steps)
        if best is None or least_doubt > USABLE:
            raise DataError(
                f"The formula jumps, or is infinitely steep, at some values of {terms.effect.name}, so it has no "
                "slope. Make that term a column, or leave it out with variables=."
            )
        return best

    def _long_steps(self, terms: MovingTerms, x: Array, steps: Array, runs: Mapping[int, float]) -> list[Difference]:
        here = self.moved(terms, x)
        return [
            Difference(here, self.moved(terms, x + count * steps), self.shown(run * steps))
            for count, run in runs.items()
        ]


def predictor_slopes(differences: list[Difference]) -> list[PerRow]:
    """Each predictor's slope."""
    each = (
        [(ahead - behind) / run for behind, ahead in zip(back.etas, front.etas)] for back, front, run in differences
    )
    return [sum(shares) for shares in zip(*each)]


def _rounding(difference: Difference) -> float:
    """About how much of the mean slope is rounding error."""
    errors = [np.mean(np.spacing(np.abs(eta)) / difference.run) for eta in difference.front.etas]
    slopes = [np.mean(np.abs(slope)) for slope in predictor_slopes([difference])]
    return sum(error / (slope + 1e-300) for error, slope in zip(errors, slopes))


def _disagreement(near: list[Difference], far: list[Difference], sizes: list[PerRow] | None = None) -> PerRow:
    """How far each row's slopes differ between two steps, as a share of the mean slope, or of `sizes` if greater."""
    slopes = predictor_slopes(near)
    scales = [np.mean(np.maximum(np.abs(a), np.abs(size))) + 1e-300 for a, size in zip(slopes, sizes or slopes)]
    return sum(np.abs(a - b) / scale for a, b, scale in zip(slopes, predictor_slopes(far), scales))


def _mean(column: PerRow, shares: Array) -> PerRow:
    if not np.ndim(column):
        return column
    # A variable at its mean makes constant columns, whose last digits a long sum would lose.
    is_constant = column[0] == column[-1] and np.ptp(column) == 0
    return column[0] if is_constant else shares.dot(column)
