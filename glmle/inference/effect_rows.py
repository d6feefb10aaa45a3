"""What a prediction does, block by block, as each variable moves.

A *line* is a weighted total over the rows, followed by its gradient in the parameters and any absorbed effects.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.matrix import Block, for_each_row
from glmle.design.recipe import Recipe
from glmle.design.rows import BLOCK_ROWS, Rows, add_up, block_slices
from glmle.distributions.base import REAL
from glmle.distributions.derivatives import Derivatives, entrywise
from glmle.errors import DataError
from glmle.inference.lattice import onto_lattice
from glmle.inference.movement import MovableBlock, Moved, MovingTerms, predictor_slopes
from glmle.inference.prediction import Quantity
from glmle.optimize.estimate import Estimate
from glmle.optimize.limit import Term
from glmle.parallel import thread_map

FEWEST_LEVELS_FOR_A_LATTICE = 6
# A predictor at which an exponential tail is exact to rounding.
TAIL = 50.0


@dataclass
class Averaging:
    """What to average. It holds no rows, so that it can be sent to partitions."""

    recipe: Recipe
    estimate: Estimate
    quantity: Quantity
    # One for each effect. With none, the lines are those of the prediction itself and of the two ends of its range.
    variables: list[MovingTerms]
    at_means: bool = False
    # "dydx", with an "e" for a "d" where the change is in the logarithm.
    method: str = "dydx"

    def totals(self, part: Part) -> list[Array]:
        """The total weight of some rows, and their lines."""
        needed = {name for terms in self.variables for name in terms.factors}
        values = self.recipe.factor_values(part.reading, needed)
        for terms in self.variables:
            if terms.effect.column is not None and not terms.linear:
                self.recipe.require_row_wise(part.reading.table, "for marginal effects", terms.effect.keys)

        def of_block(rows: Rows) -> list[Array]:
            where = part.rows.where(rows)
            block = MovableBlock(self.recipe, self.estimate, part.reading, values, rows, where, self.at_means)
            return [block.weighted(1.0).sum(), np.array(_BlockTotals(self, block).lines())]

        return add_up(thread_map(of_block, self._blocks(part.rows)))

    def _blocks(self, rows: Rows) -> list[Rows]:
        if self.at_means:
            return [rows]
        # A line has an entry for each absorbed level, so many of those call for longer blocks.
        rows_each = 4 * sum(self.recipe.layouts[0].absorbed)
        if rows_each < BLOCK_ROWS:
            return rows.blocks
        return [rows.take(each) for each in block_slices(rows.size, rows_each)]


class _BlockTotals:
    """The lines of one block of rows."""

    def __init__(self, averaging: Averaging, block: MovableBlock) -> None:
        self.averaging, self.block, self.estimate = averaging, block, averaging.estimate
        self.slices = self.estimate.coordinates.param_slices
        self.width = self.slices[-1].stop + sum(averaging.recipe.layouts[0].absorbed)
        self.positions = [np.arange(part.start, part.stop) for part in self.slices]
        # For each predictor, the signed blocks that add up to its design, with their places among the parameters.
        self.summands = [[(design, at, 1)] for design, at in zip(block.designs, self.positions)]

    def lines(self) -> list[Array]:
        if not self.averaging.variables:
            ends = self.averaging.quantity.range(self.block.setting)
            return [self._total(self.here), *(self._line(self.block.weighted(end).sum(), []) for end in ends)]
        lines = []
        for terms in self.averaging.variables:
            if terms.effect.levels is not None:
                reference, *others = self._at_levels(terms)
                lines += [line - reference for line in others]
            else:
                lines.append(self._linear_slope(terms) if terms.linear else self._slope(terms))
        return lines

    def _derivatives(
        self, etas: list[PerRow], summands: list[list[tuple[Block, Array, int]]], setting: dict[str, PerRow]
    ) -> Derivatives:
        terms = [[Term(*each) for each in own] for own in summands]
        quantity, in_logs = self.averaging.quantity, self.averaging.method.startswith("ey")
        # An infinity cancels from a change in a predictor; if it does not, the change's gradient shows it.
        cancels = quantity.predictor is not None and bool(self.averaging.variables) and not in_logs
        if self.estimate.limit is None or cancels:
            limits, at = etas, quantity.derivatives(etas, setting)
        else:
            limits = self.estimate.at_limit(quantity.joint_law, setting, etas, terms)
            at = quantity.at_limit(limits, etas, setting)
        if not in_logs:
            return at
        if np.any(at.value < 0):
            raise DataError(
                f"method={self.averaging.method!r} needs positive predictions, and some are negative. "
                "Try at='mean', or another which=."
            )
        return at.log() if limits is etas else _log_at_limit(quantity, at, limits, etas, setting)

    @cached_property
    def here(self) -> Derivatives:
        return self._derivatives(self.block.etas, self.summands, self.block.setting)

    def _line(self, total: float, gradients: Iterable[Array]) -> Array:
        """From the gradient in each predictor's coefficients, which predictors may share, and then in the effects."""
        line = np.zeros(1 + self.width)
        line[0] = total
        for part, gradient in zip([*self.slices, slice(self.slices[-1].stop, None)], gradients):
            # Rounding error left by a cut that cancels would make the line seem to depend on it.
            both = line[1:][part] + gradient
            line[1:][part] = np.where(np.abs(both) < 1e-11 * np.abs(gradient), 0.0, both)
        return line

    def _through_designs(self, value: PerRow, scores: Sequence[PerRow]) -> tuple[float, list[Array]]:
        """The total of a row-wise value, and its gradient in each predictor's coefficients."""
        weighted = self.block.weighted
        gradients = [design.rmatvec(weighted(score)) for design, score in zip(self.block.designs, scores)]
        return weighted(value).sum(), [*gradients, self.block.by_level(scores[0])]

    def _total(self, at: Derivatives) -> Array:
        return self._line(*self._through_designs(at.value, at.score))

    def _along(self, slopes: dict[int, PerRow]) -> tuple[float, list[Array]]:
        """The total change in the quantity as some predictors move at these fixed rates, with its gradients."""
        here = self.here
        return self._through_designs(
            sum(here.score[a] * slope for a, slope in slopes.items()),
            [sum((here.second(a, b) * slope for a, slope in slopes.items()), 0.0) for b in range(len(self.slices))],
        )

    def _rate(self, terms: MovingTerms) -> PerRow:
        """How fast the variable moves in each row."""
        proportional = self.averaging.method.endswith("ex")
        return self.block.shown(np.nan_to_num(self.block.variable(terms))) if proportional else 1.0

    @cached_property
    def _along_each_predictor(self) -> list[Array]:
        return [self._line(*self._along({a: 1.0})) for a in range(len(self.slices))]

    def _linear_slope(self, terms: MovingTerms) -> Array:
        rate, line = self._rate(terms), self._line(0.0, [])
        for a, moving in enumerate(terms.positions):
            for j in self.positions[a][moving]:
                along = self._line(*self._along({a: rate})) if np.ndim(rate) else self._along_each_predictor[a]
                line += self.estimate.solution[j] * along
                line[1 + j] += along[0]
        return line

    def _slope(self, terms: MovingTerms) -> Array:
        differences, rate = self.block.differences(terms), self._rate(terms)
        slopes = enumerate(predictor_slopes(differences))
        total, gradients = self._along({a: slope * rate for a, slope in slopes if np.any(slope)})
        through_settings = self._line(0.0, [])
        for difference in differences:
            back, front, run = difference
            for a, moving in enumerate(terms.positions):
                if len(moving):
                    weights = self.block.weighted(self.here.score[a] * rate / run)
                    gradients[a][moving] += difference.in_design(a).rmatvec(weights)
            if terms.settings:
                before, after = (self._derivatives(self.block.etas, self.summands, at.setting) for at in (back, front))
                through_settings += self._total((after - before) * (rate / run))
        return self._line(total, gradients) + through_settings

    def _at_levels(self, terms: MovingTerms) -> list[Array]:
        own = self.block.moved(terms)
        rest = [eta - share for eta, share in zip(self.block.etas, own.etas)]
        levels = range(len(terms.effect.levels or ()))
        return self._on_lattice(terms, rest) or [
            self._at_level(terms, rest, own, self.block.at_level(terms, k)) for k in levels
        ]

    def _at_level(self, terms: MovingTerms, rest: list[PerRow], own: Moved, moved: Moved) -> Array:
        summands = [
            [*each, (before, at[moving], -1), (after, at[moving], 1)]
            for each, before, after, at, moving in zip(
                self.summands, own.designs, moved.designs, self.positions, terms.positions
            )
        ]
        there = self._derivatives([eta + share for eta, share in zip(rest, moved.etas)], summands, moved.setting)
        total, gradients = self._through_designs(there.value, there.score)
        for gradient, moving, design, score in zip(gradients, terms.positions, moved.designs, there.score):
            weights = self.block.weighted(score)
            gradient[moving] = design.rmatvec(weights if design.size > 1 else weights.sum())
        return self._line(total, gradients)

    def _on_lattice(self, terms: MovingTerms, rest: list[PerRow]) -> list[Array]:
        """`_at_levels` for many levels, when rows differ in one predictor alone; otherwise nothing."""
        block, distribution = self.block, self.averaging.quantity.distribution
        varying = [a for a, eta in enumerate(block.etas) if np.ndim(eta)]
        if len(terms.at_levels) < FEWEST_LEVELS_FOR_A_LATTICE or len(varying) != 1 or self.averaging.at_means:
            return []
        smooth = self.estimate.limit is None and not self.averaging.recipe.absorbed and distribution.domain == REAL
        if not smooth or self.averaging.method.startswith("ey") or any(map(np.ndim, block.setting.values())):
            return []
        (a,) = varying
        unit = distribution.units(block.etas)[a]
        lattice = None if np.ptp(unit) else onto_lattice(block.designs[a], rest[a], block.weighted(1.0), np.max(unit))
        if lattice is None:
            return []
        moving = terms.positions[a]
        coded = np.array([designs[a].rmatvec(1.0) for designs in terms.at_levels])
        points = np.add.outer(coded @ block.betas[a][moving], lattice.points)
        at = self._derivatives([*block.etas[:a], points.ravel(), *block.etas[a + 1 :]], [], block.setting)
        values, *scores = (for_each_row(each, points.size).reshape(points.shape) for each in (at.value, *at.score))
        # Each of the other predictors is an intercept, or has no coefficient.
        gradients = [np.outer(each @ lattice.masses, np.ones(len(b))) for each, b in zip(scores, block.betas)]
        gradients[a] = scores[a] @ lattice.moments
        gradients[a][:, moving] = coded * (scores[a] @ lattice.masses)[:, None]
        return [self._line(total, each) for total, *each in zip(values @ lattice.masses, *gradients)]


def _log_at_limit(
    quantity: Quantity, at: Derivatives, limits: list[PerRow], etas: list[PerRow], setting: dict[str, PerRow]
) -> Derivatives:
    """The logarithm of a quantity, less any infinite term that cancels from its changes.

    Where the first predictor is infinite and the quantity goes as its exponential, as a count's mean does, the
    logarithm is that predictor plus a function of the others.
    """
    rows = np.isinf(limits[0]) & ~np.isfinite(np.log(at.value))
    for limit, eta in zip(limits[1:], etas[1:]):
        rows = rows & (limit == eta)
    if not np.any(rows):
        return at.log()
    far = np.where(rows, np.sign(limits[0]) * TAIL, etas[0])
    tail = quantity.derivatives([far, *etas[1:]], setting).log()
    rows = rows & (np.abs(np.log(quantity.value([far + 1, *etas[1:]], setting)) - tail.value - 1) < 1e-9)
    straight = tail._replace(
        value=tail.value - far + etas[0],
        score=(1.0, *tail.score[1:]),
        hessian=(*[0.0] * len(etas), *tail.hessian[len(etas) :]),
    )
    return entrywise(lambda first, second: np.where(rows, first, second), straight, at.log())
