"""A row-wise value with its first two derivatives, and the rules that carry them through a formula."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.rowwise import amend, entrywise, is_zero


@cache
def pairs(count: int) -> tuple[tuple[int, int], ...]:
    """The entries of an upper triangle, row by row."""
    return tuple(combinations_with_replacement(range(count), 2))


def _plus(first: PerRow, second: PerRow) -> PerRow:
    return second if is_zero(first) else first if is_zero(second) else first + second


def _minus(first: PerRow, second: PerRow) -> PerRow:
    return first if is_zero(second) else first - second


def _times(first: PerRow, second: PerRow) -> PerRow:
    if type(first) is float and first in (0.0, 1.0):
        return second if first else 0.0
    if type(second) is float and second in (0.0, 1.0):
        return first if second else 0.0
    return first * second


def _dot(firsts: Sequence[PerRow], seconds: Sequence[PerRow]) -> PerRow:
    return reduce(_plus, map(_times, firsts, seconds), 0.0)


class Derivatives(NamedTuple):
    """A row-wise function with its first two derivatives in the linear predictors.

    `score` has an entry for each predictor, and `hessian` is the upper triangle, row by row. Each entry is an array
    or one number for all rows. A derivative written as a plain `0.0` costs no arithmetic.

    `+`, `-`, `*` and `/` carry the derivatives along, between two of these or with an array or a number. Results
    may share arrays with their operands, so never change one in place.
    """

    value: PerRow
    score: tuple[PerRow, ...]
    hessian: tuple[PerRow, ...]

    @classmethod
    def constant(cls, value: PerRow, count: int) -> Derivatives:
        """A value that depends on none of `count` predictors."""
        return cls(value, (0.0,) * count, (0.0,) * len(pairs(count)))

    @classmethod
    def univariate(cls, value: PerRow, slope: PerRow, curvature: PerRow) -> Derivatives:
        """A function of one argument."""
        return cls(value, (slope,), (curvature,))

    @classmethod
    def variables(cls, etas: Sequence[PerRow]) -> list[Derivatives]:
        """Each predictor as a function of them all, to build a formula from."""
        return [cls.univariate(eta, 1.0, 0.0).placed([a], len(etas)) for a, eta in enumerate(etas)]

    @property
    def slope(self) -> PerRow:
        """The derivative in the first predictor."""
        return self.score[0]

    @property
    def curvature(self) -> PerRow:
        """The second derivative in the first predictor."""
        return self.hessian[0]

    def second(self, a: int, b: int) -> PerRow:
        """The second derivative in predictors a and b."""
        return self.hessian[pairs(len(self.score)).index((min(a, b), max(a, b)))]

    def placed(self, positions: Sequence[int], count: int) -> Derivatives:
        """The same function in a model of `count` predictors, among which its own have these distinct positions."""
        own = {position: a for a, position in enumerate(positions)}
        score = tuple(self.score[own[a]] if a in own else 0.0 for a in range(count))
        hessian = tuple(self.second(own[a], own[b]) if a in own and b in own else 0.0 for a, b in pairs(count))
        return Derivatives(self.value, score, hessian)

    def chain(self, *arguments: Derivatives) -> Derivatives:
        """The chain rule: from derivatives in this function's arguments to derivatives in their predictors."""
        own = range(len(arguments))
        moves = list(zip(*(argument.score for argument in arguments)))
        bends = zip(*(argument.hessian for argument in arguments))
        square = [[self.second(a, b) for b in own] for a in own]
        score_moves = [[_dot(row, move) for row in square] for move in moves]
        hessian = (
            _plus(_dot(score_moves[a], moves[b]), _dot(self.score, bend))
            for (a, b), bend in zip(pairs(len(moves)), bends)
        )
        return Derivatives(self.value, tuple(_dot(self.score, move) for move in moves), tuple(hessian))

    def exp(self) -> Derivatives:
        """The exponential of the function."""
        value = np.exp(self.value)
        return Derivatives.univariate(value, value, value).chain(self)

    def log(self) -> Derivatives:
        """The logarithm of the function."""
        # Dividing first keeps the square of a tiny value from underflowing.
        relative = self / self.value
        return Derivatives.univariate(np.log(self.value), 1.0, -1.0).chain(relative)

    def __neg__(self) -> Derivatives:
        return entrywise(lambda entry: _minus(0.0, entry), self)

    def __add__(self, other: PerRow) -> Derivatives:  # type: ignore[override]
        if isinstance(other, Derivatives):
            return entrywise(_plus, self, self._matching(other))
        return Derivatives(_plus(self.value, other), self.score, self.hessian)

    def __radd__(self, other: PerRow) -> Derivatives:
        return self + other

    def __sub__(self, other: PerRow) -> Derivatives:
        if isinstance(other, Derivatives):
            return entrywise(_minus, self, self._matching(other))
        return Derivatives(_minus(self.value, other), self.score, self.hessian)

    def __rsub__(self, other: PerRow) -> Derivatives:
        return Derivatives.constant(other, len(self.score)) - self

    def __mul__(self, other: PerRow) -> Derivatives:  # type: ignore[override]
        if not isinstance(other, Derivatives):
            return entrywise(lambda entry: _times(entry, other), self)
        product = Derivatives(self.value * other.value, (other.value, self.value), (0.0, 1.0, 0.0))
        return product.chain(self, self._matching(other))

    def __rmul__(self, other: PerRow) -> Derivatives:  # type: ignore[override]
        return self * other

    def __truediv__(self, other: PerRow) -> Derivatives:
        if isinstance(other, Derivatives):
            return self * (1.0 / other)
        return entrywise(lambda entry: 0.0 if is_zero(entry) else np.divide(entry, other), self)

    def __rtruediv__(self, other: PerRow) -> Derivatives:
        value = np.divide(other, self.value)
        return Derivatives.univariate(value, -value, 2 * value).chain(self / self.value)

    def _matching(self, other: Derivatives) -> Derivatives:
        if len(other.score) != len(self.score):
            raise ValueError(
                f"Derivatives in {len(self.score)} and in {len(other.score)} predictors cannot be combined; "
                "use placed() to put them in the same ones."
            )
        return other


# An array on the left of an operator then defers to the class.
Derivatives.__array_ufunc__ = None  # type: ignore[attr-defined]


def log_one_minus_exp(x: PerRow) -> PerRow:
    """log(1 - exp(x)), accurate at both ends of x < 0."""
    return amend(np.log1p(-np.exp(x)), x > -1e-2, lambda near: np.log(-np.expm1(near)), x)


def log_sum(first: Derivatives, second: Derivatives) -> Derivatives:
    """log(exp(first) + exp(second))."""
    gap = np.subtract(second.value, first.value)
    odds = np.exp(-np.abs(gap))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    shares = np.where(gap > 0, rarer, likelier), np.where(gap > 0, likelier, rarer)
    result = _log_mixture(np.maximum(first.value, second.value) + np.log1p(odds), first, second, *shares)
    return _unless_vanished(_unless_vanished(result, shares[0], second, first), shares[1], first, second)


def log_difference(large: Derivatives, small: Derivatives) -> Derivatives:
    """log(exp(large) - exp(small))."""
    gap = np.subtract(small.value, large.value)
    odds = 1 / np.expm1(-gap)
    result = _log_mixture(_plus(large.value, log_one_minus_exp(gap)), large, small, 1 + odds, -odds)
    return _unless_vanished(result, odds, large, small)


def log_complement(log_chance: Derivatives) -> Derivatives:
    """log(1 - exp(log_chance))."""
    return log_difference(Derivatives.constant(0.0, len(log_chance.score)), log_chance)


def _log_mixture(value: PerRow, first: Derivatives, second: Derivatives, *shares: PerRow) -> Derivatives:
    """The logarithm of a sum of two exponentials, given each one's share of the sum."""
    gaps = list(map(_minus, second.score, first.score))
    # Each gap meets a share before it meets another gap, since their product alone may overflow.
    left, right = ([_times(share, gap) for gap in gaps] for share in shares)
    hessian = (
        _plus(_dot(shares, entries), _times(left[a], right[b]))
        for (a, b), entries in zip(pairs(len(gaps)), zip(first.hessian, first._matching(second).hessian))
    )
    return Derivatives(
        value, tuple(_dot(shares, entries) for entries in zip(first.score, second.score)), tuple(hessian)
    )


def _unless_vanished(result: Derivatives, share: PerRow, rest: Derivatives, term: Derivatives) -> Derivatives:
    """A term that has vanished adds nothing, even if its derivatives have overflowed."""
    return amend(result, (share == 0) | (term.value == -np.inf), lambda kept: kept, rest)


def log_weighted_sum(terms: Derivatives, weights: Array) -> Derivatives:
    """log(sum(weights * exp(terms))) down the columns of a nodes-by-rows table, with a weight for each node."""
    peak = terms.value.max(axis=0)
    shares = weights[:, None] * np.exp(terms.value - peak)
    total = shares.sum(axis=0)
    shares /= total

    def average(table: PerRow) -> PerRow:
        return (shares * table).sum(axis=0) if np.ndim(table) == 2 else table

    def centred(table: PerRow) -> tuple[PerRow, PerRow]:
        if np.ndim(table) < 2:
            return table, 0.0
        # Offsets from one node are exact where the nodes agree, however large the entries are.
        offsets = table - table[0]
        shift = average(offsets)
        return table[0] + shift, offsets - shift

    score, offsets = zip(*map(centred, terms.score)) if terms.score else ((), ())
    hessian = (
        average(_plus(entry, _times(offsets[a], offsets[b]))) for (a, b), entry in zip(pairs(len(score)), terms.hessian)
    )
    return Derivatives(peak + np.log(total), score, tuple(hessian))
