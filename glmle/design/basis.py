"""Coordinates in which a design is well conditioned, and the columns that it cannot tell apart.

Numeric columns are centred. A column that is still nearly a combination of earlier ones is replaced by its residual
on them, computed from the rows and not from their cross-products, so that no accuracy is lost to squaring. If that
residual is only rounding error, the column is dependent.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from glmle.algebra import as_run, inverse, submatrix
from glmle.arrays import Array
from glmle.design.matrix import Block, Design
from glmle.design.rows import Rows, Sample

# A column with less than this share of its sum of squares left by earlier columns is replaced by its residual.
SUSPECT_SHARE = 1e-5
# A residual is nothing if it is this small beside the centred column (R's tolerance) ...
RELATIVE_TOLERANCE = 1e-11
# ... or this small beside the terms that cancelled to give it.
ROUNDING = 5e-15
MOST_ROUNDS = 8


class ColumnPlan(NamedTuple):
    """What the search needs to know about a predictor's columns."""

    # Of two dependent columns, the later in this order is given up.
    order: Array
    intercept: int | None
    # The columns that may be centred: numeric, and after the intercept.
    numeric: Array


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


def find_basis(sample: Sample, predictor: int, columns: ColumnPlan, fixed: Mapping[int, float]) -> Basis:
    """The basis of one predictor, with the coefficients in `fixed` held at their values."""
    width = len(columns.order)
    origin = np.zeros(width)
    for j, value in fixed.items():
        origin[j] = value
    kept = np.array([j for j in columns.order if j not in fixed], dtype=np.intp) if fixed else columns.order
    if width == 1 and columns.intercept == 0 and not fixed:
        one, none = np.ones((1, 1)), np.zeros((1, 0))
        return Basis(origin, none, kept, kept, kept, origin, one, one, kept[:0], none, one[0])

    centers = np.zeros(width)
    if columns.intercept is not None and columns.intercept not in fixed and len(columns.numeric):
        middles = sample.gather(lambda rows: _middle_values(rows.designs[predictor]))
        middle = middles[0] if len(middles) == 1 else np.sort(middles, axis=0)[len(middles) // 2]
        centered = [j for j in columns.numeric if j not in fixed] if fixed else columns.numeric
        centers[centered] = middle[centered]

    # Each working column as a combination of the centred ones, and how often it was replaced by a residual.
    combinations = np.eye(width)
    refinements = np.zeros(width, dtype=int)
    dependent: list[int] = []
    for round_ in range(MOST_ROUNDS):
        own = np.flatnonzero(refinements[kept])
        derived, free = combinations.take(kept[own], axis=1), kept.copy()
        free[own] = range(width, width + len(own))
        whole = mean_products(sample, predictor, centers, derived)
        if not round_:
            spreads = np.sqrt(whole.diagonal())
            sizes = spreads + np.abs(centers)
        cancelled = sizes[kept]
        cancelled[own] = sizes.dot(np.abs(derived))
        # R's tolerance waits until a residual has been refined, so that its null vector is accurate.
        nothing = np.maximum(RELATIVE_TOLERANCE * spreads[kept] * (refinements[kept] > 1), ROUNDING * cancelled)
        gone, suspects = _examine(whole, free, nothing**2)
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

    # In the design's own order, theta's share of a product is usually all of it, with nothing to copy.
    by_position = kept.argsort()
    kept, free, order = kept[by_position], free[by_position], by_position.argsort()
    transform, null, gram = (
        combinations[:, as_run(kept)],
        combinations.take(np.array(dependent, dtype=np.intp), axis=1),
        whole[submatrix(free, free)],
    )
    sizes[sizes == 0] = 1
    if dependent:
        share = np.abs(null) * spreads[:, None]
        noise = share < 1e-13 * share.max(axis=0)
        noise[dependent, np.arange(len(dependent))] = False
        null[noise] = 0
        if columns.intercept is not None:
            null[columns.intercept] = cancelling_product(np.eye(1, width, columns.intercept) - centers, null, 1e-13)
        null /= sizes @ np.abs(null)
    if columns.intercept is not None:
        transform[columns.intercept] -= centers.dot(transform)
    return Basis(
        centers, derived, free, kept, order, origin, transform, gram, np.array(dependent, dtype=np.intp), null, sizes
    )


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


def mean_products(sample: Sample, predictor: int, centers: Array, derived: Array) -> Array:
    def products(rows: Rows) -> tuple[Array, float]:
        block = rows.designs[predictor].load(centers, derived)
        return block.cross(block, rows.weighted(1.0)), rows.total(1.0)

    total, weight = sample.sum(products)
    total /= weight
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
