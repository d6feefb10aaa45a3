"""Coordinates in which a design is well conditioned, and the columns that it cannot tell apart.

Numeric columns are centred. A column that is still nearly a combination of earlier ones is replaced by its residual
on them, computed from the rows and not from their cross-products, so that no accuracy is lost to squaring. If that
residual is only rounding error, the column is dependent.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from glmle.algebra import as_run, inverse, submatrix
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block, Design
from glmle.design.rows import Rows, Sample, add_up

# A column with less than this share of its sum of squares left by earlier columns is replaced by its residual.
SUSPECT_SHARE = 1e-5
# A residual is nothing if it is this small beside the centred column (R's tolerance) ...
RELATIVE_TOLERANCE = 1e-11
# ... or this small beside the terms that cancelled to give it.
ROUNDING = 5e-15
MOST_ROUNDS = 8

# How much each row counts in each of a model's predictors.
Weigh = Callable[[Rows], Sequence[PerRow]]


class ColumnPlan(NamedTuple):
    """What the search needs to know about an equation's columns."""

    # Of two dependent columns, the later in this order is given up.
    order: Array
    intercept: int | None
    # The columns that may be centred: numeric, and after the intercept.
    numeric: Array
    # The number of levels of each absorbed factor, the largest first.
    levels: tuple[int, ...] = ()


@dataclass
class Basis:
    """Working coordinates theta, in which the coefficients are `origin + transform @ theta`."""

    centers: Array
    derived: Array
    # Which of the centred columns, followed by the derived ones, theta multiplies.
    free: Array
    # The design's column for which each of those stands.
    kept: Array
    # An order of them in which each involves only earlier ones.
    order: Array
    origin: Array
    transform: Array
    # The mean cross-products of the working columns.
    gram: Array
    dependent: Array
    # Coefficient vectors that leave the predictor unchanged, one for each dependent column.
    null: Array
    # The root mean square of each of the design's columns.
    sizes: Array

    @cached_property
    def is_whole(self) -> bool:
        """Whether theta multiplies every column of a loaded block, in order."""
        return len(self.free) == len(self.origin) and not self.derived.size

    def load(self, design: Design) -> Block:
        return design.load(self.centers, self.derived)

    def expand(self, theta: Array) -> Array:
        """The coefficients of a loaded block."""
        if self.is_whole:
            return theta
        coefficients = np.zeros(len(self.origin) + self.derived.shape[1])
        coefficients[: len(self.origin)] = self.origin
        coefficients[self.free] = theta
        return coefficients


class Conditioned(NamedTuple):
    """Some centred columns, sorted into those that stand for themselves, for their residuals, or for nothing."""

    # Each working column as a combination of the centred ones.
    combinations: Array
    # The columns that are not dependent, in the order given, and their places in `products`.
    kept: Array
    free: Array
    derived: Array
    dependent: Array
    # The mean cross-products of the centred columns, followed by the derived ones.
    products: Array
    # The root mean square of each centred column.
    deviations: Array

    def null(self, centers: Array, intercepts: Sequence[tuple[int, slice]]) -> Array:
        """The dependencies among the uncentred columns. Each intercept absorbs the centres of its own slice."""
        null = self.combinations.take(self.dependent, axis=1)
        if not len(self.dependent):
            return null
        share = np.abs(null) * self.deviations[:, None]
        noise = share < 1e-13 * share.max(axis=0)
        noise[self.dependent, np.arange(len(self.dependent))] = False
        null[noise] = 0
        for intercept, part in intercepts:
            constant = np.eye(1, len(centers), intercept)[:, part] - centers[part]
            null[intercept] = cancelling_product(constant, null[part], 1e-13)
        return null

    def basis(self, origin: Array, centers: Array, null: Array, sizes: Array) -> Basis:
        # In the design's own order, theta's share of a product is usually all of it, with nothing to copy.
        by_position = self.kept.argsort()
        kept, free, order = self.kept[by_position], self.free[by_position], by_position.argsort()
        transform, gram = self.combinations[:, as_run(kept)], self.products[submatrix(free, free)]
        return Basis(centers, self.derived, free, kept, order, origin, transform, gram, self.dependent, null, sizes)


def condition(products_with: Callable[[Array], Array], kept: Array, centers: Array) -> Conditioned:
    """Examine the columns `kept` in order. `products_with(derived)` is one pass over the rows."""
    width = len(centers)
    combinations = np.eye(width)
    # How often each column was replaced by a residual.
    refinements = np.zeros(width, dtype=int)
    dependent: list[int] = []
    for round_ in range(MOST_ROUNDS):
        own = np.flatnonzero(refinements[kept])
        derived, free = combinations.take(kept[own], axis=1), kept.copy()
        free[own] = range(width, width + len(own))
        products = products_with(derived)
        if not round_:
            deviations = np.sqrt(products.diagonal())
            sizes = deviations + np.abs(centers)
        cancelled = sizes[kept]
        cancelled[own] = sizes.dot(np.abs(derived))
        # R's tolerance waits until a residual has been refined, so that its null vector is accurate.
        nothing = np.maximum(RELATIVE_TOLERANCE * deviations[kept] * (refinements[kept] > 1), ROUNDING * cancelled)
        gone, suspects = _examine(products, free, nothing**2)
        if round_ == MOST_ROUNDS - 1:
            gone, suspects = gone + list(suspects), {}
        for index, coefficients in suspects.items():
            combinations[:, kept[index]] -= combinations[:, kept[:index]] @ coefficients
            refinements[kept[index]] += 1
        if gone:
            dependent += kept[gone].tolist()
            stay = np.delete(np.arange(len(kept)), gone)
            kept, free = kept[stay], free[stay]
        if not suspects:
            break
    return Conditioned(combinations, kept, free, derived, np.array(dependent, dtype=np.intp), products, deviations)


def find_centers(sample: Sample, predictor: int, plan: ColumnPlan, fixed: Mapping[int, float]) -> Array:
    """A typical value of each column that may be centred, and 0 for the others."""
    centers = np.zeros(len(plan.order))
    if plan.intercept is not None and plan.intercept not in fixed and len(plan.numeric):
        middles = sample.gather(lambda rows: _middle_values(rows.designs[predictor]))
        middle = middles[0] if len(middles) == 1 else np.sort(middles, axis=0)[len(middles) // 2]
        centered = [j for j in plan.numeric if j not in fixed] if fixed else plan.numeric
        centers[centered] = middle[centered]
    return centers


def find_basis(
    sample: Sample,
    predictors: Sequence[int],
    plan: ColumnPlan,
    fixed: Mapping[int, float],
    weigh: Weigh,
) -> Basis:
    """The basis of the equation that gives these predictors, with the coefficients in `fixed` held at their values."""
    width = len(plan.order)
    origin = np.zeros(width)
    for j, value in fixed.items():
        origin[j] = value
    kept = np.array([j for j in plan.order if j not in fixed], dtype=np.intp) if fixed else plan.order
    if width == 1 and plan.intercept == 0 and not fixed:
        one, none = np.ones((1, 1)), np.zeros((1, 0))
        return Basis(origin, none, kept, kept, kept, origin, one, one, kept[:0], none, one[0])
    centers = find_centers(sample, predictors[0], plan, fixed)
    found = condition(partial(mean_products, sample, predictors, weigh, centers), kept, centers)
    sizes = found.deviations + np.abs(centers)
    sizes[sizes == 0] = 1
    null = found.null(centers, [] if plan.intercept is None else [(plan.intercept, slice(None))])
    if null.size:
        null /= sizes @ np.abs(null)
    basis = found.basis(origin, centers, null, sizes)
    if plan.intercept is not None:
        basis.transform[plan.intercept] -= centers.dot(basis.transform)
    return basis


def cancelling_product(left: Array, right: Array, rounding: float = 1e-10) -> Array:
    """A matrix product with exact zeros where the terms cancel to within rounding."""
    with np.errstate(all="ignore"):
        product = left @ right
        return np.where(np.abs(product) < rounding * (np.abs(left) @ np.abs(right)), 0.0, product)


def _middle_values(design: Design) -> Array:
    """The medians of a few rows. Unlike a mean, a median stays among the bulk of a column that has outliers.

    They are saved with a fit, so each is rounded until it is no one row's value.
    """
    step = design.size // 32 + 1
    middles = np.zeros(design.width)
    for position, column in zip(design.positions, design.columns):
        if isinstance(column, np.ndarray):
            few = np.sort(column[::step])
            middle, spread = few.item(len(few) // 2), few.item(3 * len(few) // 4) - few.item(len(few) // 4)
            # With no spread, half of the rows share the value. A power of two keeps the subtraction exact.
            unit = math.ldexp(0.5, math.frexp(spread)[1])
            middles[position] = middle - math.remainder(middle, unit) if spread else middle
    return middles


def mean_products(sample: Sample, predictors: Sequence[int], weigh: Weigh, centers: Array, derived: Array) -> Array:
    """The mean cross-products of an equation's centred columns, followed by their combinations `derived`."""

    def of_block(rows: Rows) -> list[PerRow]:
        blocks, weights = [rows.designs[a].load(centers, derived) for a in predictors], weigh(rows)
        products = add_up([block.cross(block, rows.weighted(1.0 * weights[a]))] for a, block in zip(predictors, blocks))
        return [*products, rows.total(weights[predictors[0]])]

    total, weight = sample.sum(of_block)
    total /= weight or 1.0
    return total


def _examine(products: Array, chosen: Array, nothing: Array) -> tuple[list[int], dict[int, Array]]:
    """The chosen columns that are nothing, and for each suspect its regression on the sound ones before it."""
    count, diagonal, by_position = len(chosen), products.diagonal()[chosen], chosen.argsort()
    least = np.maximum(SUSPECT_SHARE * diagonal, nothing)
    # If all the other columns leave enough of each one, so do the earlier ones.
    solver = inverse(products[submatrix(chosen[by_position], chosen[by_position])])
    if solver is not None and (solver.diagonal() * least[by_position] < 1).all():
        return [], {}

    gram = products[submatrix(chosen, chosen)]
    lower = np.zeros((count, count))
    gone, doubtful = [], []
    for j in range(count):
        column = gram[j:, j] - lower[j:, :j] @ lower[j, :j]
        if diagonal[j] <= nothing[j]:
            gone.append(j)
        elif column[0] <= least[j]:
            doubtful.append(j)
        else:
            lower[j:, j] = column / np.sqrt(column[0])
    sound = np.flatnonzero(lower.diagonal())
    coefficients = np.zeros((count, len(doubtful)))
    if len(sound) and doubtful:
        targets = lower[np.array(doubtful)[:, None], sound].T
        coefficients[sound] = solve_triangular(lower[sound[:, None], sound], targets, lower=True, trans="T")
    return gone, {j: coefficients[:j, k] for k, j in enumerate(doubtful)}
