"""What the effects leave of the first equation's columns: which are aliased, and a well-conditioned basis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmle.algebra import inverse, submatrix
from glmle.arrays import Array
from glmle.design.basis import RELATIVE_TOLERANCE, ROUNDING, Basis, condition, find_basis, mean_products
from glmle.design.matrix import Design
from glmle.design.rows import Rows
from glmle.likelihood.absorbed.panel import Panel, Terms, by_level, in_rows
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.problem import fixed_within, rows_of, with_rows

# Columns serve as they stand if the effects and the other columns leave this share of each one's squares.
AMPLE_SHARE = 1e-4
# Enough to judge that share, and for a start.
ROUGHLY = 1e-3


def is_ample(left: Array, squares: Array) -> bool:
    """Whether what is `left` of some cross-products can be found by subtraction, with no loss that matters."""
    solver = inverse(left)
    return solver is not None and bool((solver.diagonal() * squares * AMPLE_SHARE < 1).all())


class Columns(NamedTuple):
    """A panel to fit, with least squares on its columns."""

    # Its first design is the model's less the effects `taken`, unless that is None.
    panel: Panel
    taken: Array | None
    # The mean cross-products of the columns and the working response, and the effects in each of those.
    products: Array
    shifts: Array
    # The mean square of each of the panel's columns.
    squares: Array
    # The root mean square of each of the model's columns, and the size below which what is left of it is nothing.
    sizes: Array
    floors: Array
    # Whether the effects were taken out of every column exactly. If not, only a rough look says that none needs it.
    is_exact: bool

    @classmethod
    def of(
        cls, panel: Panel, fixed: Mapping[int, float], *, careful: bool = False, doubted: Sequence[int] = ()
    ) -> Columns:
        """The effects are taken out of the `doubted` columns and those that need it; or if `careful`, out of all."""
        products, shifts, squares = _least_squares(panel)
        sizes, every = np.sqrt(squares), np.arange(len(squares))
        kept = np.setdiff1d(every, list(fixed))
        if not (careful or doubted) and is_ample(products[submatrix(kept, kept)], squares[kept]):
            return cls(panel, None, products, shifts, squares, sizes, 0 * sizes, False)
        weak = every[np.isin(every, doubted) | (products.diagonal() <= AMPLE_SHARE * squares)]
        for chosen in [every] if careful or not 0 < len(weak) < len(every) else [weak, every]:
            swept, taken, deviations = _without_effects(panel, chosen)
            products, shifts, squares = _least_squares(swept)
            floors = RELATIVE_TOLERANCE * deviations + 4 * ROUNDING * sizes
            is_nothing = squares <= floors**2
            products[is_nothing] = products[:, every[is_nothing]] = 0
            left = kept[~is_nothing[kept]]
            if is_ample(products[submatrix(left, left)], squares[left]):
                break
        return cls(swept, taken, products, shifts, squares, sizes, floors, chosen is every)

    def basis(self, fixed: Mapping[int, float]) -> Basis:
        """That of the first equation, whose null vectors leave the predictor unchanged with `effects_of` them."""
        problem, width = self.panel.problem, len(self.sizes)
        fixed, zeros = fixed_within(fixed, slice(0, width)), np.zeros(width)
        origin = np.array([fixed.get(j, 0.0) for j in range(width)])
        from_rows = partial(mean_products, problem.sample, [0], lambda _: [True], zeros)
        found = condition(
            lambda derived: from_rows(derived) if derived.size else self.products[:width, :width],
            np.array([j for j in problem.columns[0].order if j not in fixed], dtype=np.intp),
            self.floors / ROUNDING,
        )
        sizes, null = np.where(self.sizes > 0, self.sizes, 1.0), found.combinations[:, found.dependent]
        shares = np.abs(null) * found.deviations[:, None]
        null[(shares < 1e-9 * shares.max(axis=0, initial=0)) & (np.arange(width)[:, None] != found.dependent)] = 0
        return found.basis(origin, zeros, null / (sizes @ np.abs(null)), sizes)

    def coordinates(self, fixed: Mapping[int, float]) -> Coordinates:
        problem = self.panel.problem
        distribution = problem.distribution
        later = [
            find_basis(
                problem.sample,
                predictors,
                problem.columns[predictors[0]],
                fixed_within(fixed, part),
                lambda rows: distribution.needed(rows.response),
            )
            for predictors, part in problem.equations[1:]
        ]
        return Coordinates([self.basis(fixed), *later], distribution.owners)

    def effects_of(self, coefficients: Array) -> Array:
        """What must be added to the effects when the model's own columns stand in for those of the panel."""
        first = coefficients[: len(self.sizes)]
        return np.zeros((self.panel.size, *first.shape[1:])) if self.taken is None else -self.taken @ first


def _least_squares(panel: Panel) -> tuple[Array, Array, Array]:
    """The products and shifts of `Columns`, and each column's mean square before the effects are taken out."""
    distribution, width = panel.problem.distribution, len(panel.problem.columns[0].order)

    def terms(rows: Rows) -> Terms:
        target = distribution.working_response(rows.response)
        target = target if rows.offsets[0] is None else target - rows.offsets[0]
        return [rows.designs[0].load()], rows.total(1.0), [rows.weighted(target)], [rows.weighted(1.0)]

    weight, score, information = panel.evaluate(Coordinates.plain([width]), terms)
    totals = np.column_stack([information.across, score[: panel.size]])
    shifts = information.effects.solve(totals, ROUGHLY)
    products = np.column_stack([information.own, score[panel.size :]]) - information.across.T @ shifts
    return products / weight, shifts, information.own.diagonal() / weight


def _without_effects(panel: Panel, chosen: Array) -> tuple[Panel, Array, Array]:
    """The panel with some columns' residuals on the effects; those effects; and the columns' standard deviations."""
    rows, counts = rows_of(panel.problem), panel.counts
    levels = rows.designs[0].levels
    stack = rows.designs[0].load().dense().T
    means = stack.mean(axis=1)
    stack -= means[:, None]
    deviations, taken = np.sqrt(np.einsum("ij,ij->i", stack, stack) / rows.size), np.zeros((panel.size, len(stack)))
    taken[: counts[0]] = means
    # The second round takes out what the first could not resolve, so that an aliased column is left as rounding.
    for _ in range(2 if len(chosen) else 0):
        effects = panel.unweighted.solve(np.column_stack([by_level(stack[j], levels, counts) for j in chosen]))
        for j, own in zip(chosen, effects.T):
            stack[j] -= in_rows(own, levels, counts)
        taken[:, chosen] += effects
    design = Design(rows.size, len(stack), list(stack), np.arange(len(stack)), [], levels)
    swept = Panel(with_rows(panel.problem, replace(rows, designs=[design, *rows.designs[1:]])))
    return swept, taken, deviations
