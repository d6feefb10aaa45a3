"""The log-likelihood of points and intervals, within a truncation window, for any law."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas
from glmle.distributions.continuous.law import Law
from glmle.distributions.derivatives import Derivatives, pairs
from glmle.distributions.rowwise import pick


class _Kind(NamedTuple):
    """Rows of one kind: the law's formula for them, and its arguments before the predictors."""

    formula: Callable[..., Derivatives]
    # None for all rows.
    rows: Array | None
    bounds: tuple[Array, ...]

    def evaluate(self, etas: Etas) -> Derivatives:
        return self.formula(*self.bounds, pick(etas, self.rows))


class Observations:
    """Rows sorted by kind, once, so that each formula runs on its own rows only.

    Equal bounds are an exact value. A row whose interval fills its window has log-likelihood 0.
    """

    def __init__(self, law: Law, lower: Array, upper: Array, window: tuple[Array, Array] | None = None) -> None:
        self.size = lower.size
        if window is None:
            self.kinds, self.windows = _by_kind(law, lower, upper, np.True_), []
        else:
            reaches_down, reaches_up = reaches(law, lower, upper, *window)
            informative = ~(reaches_down & reaches_up)
            self.kinds, self.windows = _by_kind(law, lower, upper, informative), _by_kind(law, *window, informative)

    def log_likelihood(self, etas: Etas) -> Derivatives:
        """An exact row has the density of y, or of log y if the law is positive."""
        seen = self._merged(self.kinds, etas)
        return seen - self._merged(self.windows, etas) if self.windows else seen

    def _merged(self, kinds: list[_Kind], etas: Etas) -> Derivatives:
        if kinds and kinds[0].rows is None:
            return kinds[0].evaluate(etas)
        # This is a Tobit's inner loop, where one table is quicker to allocate and fill than a column for each entry.
        hessian_from = 1 + len(etas)
        columns = tuple(np.zeros((hessian_from + len(pairs(len(etas))), self.size)))
        for kind in kinds:
            value, score, hessian = kind.evaluate(etas)
            for column, entry in zip(columns, (value, *score, *hessian)):
                column[kind.rows] = entry
        return Derivatives(columns[0], columns[1:hessian_from], columns[hessian_from:])


def reaches(law: Law, lower: Array, upper: Array, floor: PerRow, ceiling: PerRow) -> tuple[Array, Array]:
    """Which intervals extend to the bottom of their window, and which to the top. An exact value does neither."""
    censored = lower < upper
    return censored & (lower <= np.maximum(floor, law.lowest)), censored & (upper >= ceiling)


def _by_kind(law: Law, lower: Array, upper: Array, wanted: PerRow) -> list[_Kind]:
    if lower is upper:
        return [_Kind(law.log_density, None, (law.to_axis(lower),))]
    exact = lower == upper
    open_below, open_above = reaches(law, lower, upper, -np.inf, np.inf)
    cases: list[tuple[Callable[..., Derivatives], Array, tuple[Array, ...]]] = [
        (law.log_density, exact, (lower,)),
        (partial(law.log_tail, upper=True), open_above & ~open_below, (lower,)),
        (partial(law.log_tail, upper=False), open_below & ~open_above, (upper,)),
        (law.log_interval, ~(exact | open_below | open_above), (lower, upper)),
    ]
    kinds = []
    for formula, members, ends in cases:
        found = (members if wanted is np.True_ else members & wanted).nonzero()[0]
        if found.size:
            rows = None if found.size == lower.size else found
            ends = tuple(pick(end, rows) for end in ends)
            width = (law.axis_width(*ends),) if len(ends) == 2 else ()
            kinds.append(_Kind(formula, rows, (*map(law.to_axis, ends), *width)))
    return kinds
