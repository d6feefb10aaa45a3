"""The log-likelihood of points and intervals, within a truncation window, for any law."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.expansion import Expansion, log_difference, log_weighted_sum
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.rowwise import Columns, amend, branch, gauss_legendre, in_chunks, pick

# Tails whose logarithms are closer than this would cancel, and the density between them is nearly flat.
NARROW = 0.1
_NODES, _WEIGHTS = gauss_legendre(5)


class Group(NamedTuple):
    """Rows of one kind, with their bounds on the scale of eta."""

    formula: Callable[..., Expansion]
    # None for all rows.
    rows: Array | None
    bounds: tuple[Array, ...]

    def evaluate(self, law: Law, eta: PerRow, theta: PerRow) -> Expansion:
        return self.formula(law, pick(eta, self.rows), pick(theta, self.rows), *self.bounds)


class Observations:
    """Rows sorted by kind, once, so that each formula runs on its own rows only.

    Equal bounds are an exact value. A row whose interval fills its window has log-likelihood 0.
    """

    def __init__(self, law: Law, lower: Array, upper: Array, window: tuple[Array, Array] | None = None) -> None:
        self.law = law
        self.size = lower.size
        if window is None:
            self.groups, self.windows = _group(law, lower, upper, np.True_), []
        else:
            reaches_down, reaches_up = reaches(law, lower, upper, *window)
            informative = ~(reaches_down & reaches_up)
            self.groups, self.windows = _group(law, lower, upper, informative), _group(law, *window, informative)

    def log_likelihood(self, eta: PerRow, theta: PerRow) -> Expansion:
        """An exact row has the density of y, or of log y if the law is positive."""
        if not self.windows and self.groups and self.groups[0].rows is None:
            return self.groups[0].evaluate(self.law, eta, theta)
        total = np.zeros((len(Expansion._fields), self.size))
        for group in self.groups:
            rows = slice(None) if group.rows is None else group.rows
            for column, values in zip(total, group.evaluate(self.law, eta, theta)):
                column[rows] = values
        for group in self.windows:
            rows = slice(None) if group.rows is None else group.rows
            for column, values in zip(total, group.evaluate(self.law, eta, theta)):
                column[rows] -= values
        return Expansion(*total)


def support_start(law: Law) -> float:
    return 0.0 if law.positive else -np.inf


def reaches(law: Law, lower: Array, upper: Array, floor: PerRow, ceiling: PerRow) -> tuple[Array, Array]:
    """Which intervals extend to the bottom of their window, and which to the top. An exact value does neither."""
    censored = lower < upper
    return censored & (lower <= np.maximum(floor, support_start(law))), censored & (upper >= ceiling)


def axis_width(law: Law, lower: Array, upper: Array) -> Array:
    """The width on the scale of eta, which a difference of logarithms would lose for close bounds."""
    if not law.positive:
        return upper - lower
    return np.log1p((upper - lower) / lower)


def _group(law: Law, lower: Array, upper: Array, wanted: PerRow) -> list[Group]:
    if lower is upper:
        return [Group(_exact, None, (law.to_axis(lower),))]
    exact = lower == upper
    open_below, open_above = reaches(law, lower, upper, -np.inf, np.inf)
    kinds: list[tuple[Callable[..., Expansion], Array, tuple[Array, ...]]] = [
        (_exact, exact, (lower,)),
        (_above, open_above & ~open_below, (lower,)),
        (_below, open_below & ~open_above, (upper,)),
        (_between, ~(exact | open_below | open_above), (lower, upper)),
    ]
    groups = []
    for formula, members, ends in kinds:
        found = (members if wanted is np.True_ else members & wanted).nonzero()[0]
        if found.size:
            rows = None if found.size == lower.size else found
            ends = tuple(pick(end, rows) for end in ends)
            width = (axis_width(law, *ends),) if formula is _between else ()
            groups.append(Group(formula, rows, (*map(law.to_axis, ends), *width)))
    return groups


def _exact(law: Law, eta: PerRow, theta: PerRow, position: Array) -> Expansion:
    return law.log_density(position - eta, theta)


def _above(law: Law, eta: PerRow, theta: PerRow, lower: Array) -> Expansion:
    return law.log_tail(lower - eta, theta, upper=True)


def _below(law: Law, eta: PerRow, theta: PerRow, upper: Array) -> Expansion:
    return law.log_tail(upper - eta, theta, upper=False)


def _between(law: Law, eta: PerRow, theta: PerRow, lower: Array, upper: Array, width: Array) -> Expansion:
    return log_interval(law, lower - eta, upper - eta, width, theta)


def log_interval(law: Law, start: Array, end: Array, width: Array, theta: PerRow) -> Expansion:
    """The log probability of start < u < end. The width is given apart, since end - start may have lost it."""

    def tail_difference(upper: bool, start: Array, end: Array, theta: PerRow) -> Columns:
        near, far = (start, end) if upper else (end, start)
        large, small = law.log_tail(near, theta, upper), law.log_tail(far, theta, upper)
        return large.value - small.value, *log_difference(large, small)

    def integral(start: Array, width: Array, theta: PerRow) -> Columns:
        value, *derivatives = log_weighted_sum(law.log_density(start + _NODES * width, theta), _WEIGHTS)
        return value + np.log(width), *derivatives

    from_above, from_below = partial(tail_difference, True), partial(tail_difference, False)
    gap, *result = branch(start > law.centre(theta), from_above, from_below, start, end, theta)
    amend(result, gap < NARROW, partial(in_chunks, integral), start, width, theta)
    return Expansion(*result)
