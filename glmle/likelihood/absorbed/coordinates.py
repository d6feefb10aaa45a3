"""Coordinates whose first predictor has the effects as well, so that a fit with them reads like any other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.likelihood.absorbed.elimination import EffectsBlock
from glmle.likelihood.absorbed.panel import by_level, in_rows
from glmle.likelihood.coordinates import Coordinates


@dataclass(kw_only=True)
class HeldEffects(Coordinates):
    """The effects are held at their values, as an offset."""

    effects: Array
    counts: tuple[int, ...]

    @classmethod
    def of(cls, plain: Coordinates, effects: Array, counts: tuple[int, ...], **more: Any) -> Self:
        return cls(plain.bases, plain.owners, effects=effects, counts=counts, **more)

    def offsets(self, rows: Rows) -> list[PerRow]:
        effects, (own, *later) = in_rows(self.effects, rows.designs[0].levels, self.counts), rows.offsets
        return [effects if own is None else effects + own, *later]

    def by_level(self, rows: Rows, values: PerRow) -> Array:
        return by_level(values, rows.designs[0].levels, self.counts)


class WithEffects(HeldEffects):
    """Those of an estimate. Products of the designs alone would ignore the effects' error, so it refuses them."""

    def joined(self, pieces: Sequence[Array]) -> Array:
        raise DataError("This is not available with absorbed effects.")

    def matrix(self, blocks: list[Block], triangle: Sequence[PerRow]) -> Array:
        return self.joined([])

    def quadratic(self, blocks: list[Block], matrix: Array, a: int, b: int) -> PerRow:
        return self.joined([])


class _SweptBlock(Block):
    """The slope of the first predictor in every coordinate, once the effects have moved with it."""

    def __init__(self, stack: Array, plain: Block) -> None:
        super().__init__(plain.size, len(stack), stack, np.arange(len(stack)), [], plain.levels)
        self.plain = plain


@dataclass(kw_only=True)
class Swept(WithEffects):
    """The effects fall by `shifts` as each coordinate rises, which makes their information orthogonal to its.

    Scores and cross-products in these coordinates give the same covariances as a fit with dummies. Any columns of
    `shifts` beyond the equations' are further coordinates, which move the effects alone.
    """

    shifts: Array
    # The information of the effects themselves, and whether it is "observed" or "expected".
    block: EffectsBlock
    kind: str
    _wide: Coordinates = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.size = self.shifts.shape[1]
        # Here the first predictor owns all of theta, and the later ones overlap it.
        self._wide = Coordinates([*Coordinates.plain([self.size]).bases, *self.bases[1:]], self.owners)
        self._wide.slices, self._wide.size = [slice(0, self.size), *self.slices[1:]], self.size
        self._wide.firsts = [0]

    def load(self, rows: Rows) -> list[Block]:
        plain, *later = super().load(rows)
        stack = np.negative(in_rows(self.shifts, plain.levels, self.counts).T, order="C")
        stack[self.slices[0]] += plain.dense().T[self.bases[0].free]
        return [_SweptBlock(stack, plain), *later]

    def etas(self, rows: Rows, blocks: list[Any], theta: Array) -> list[PerRow]:
        return super().etas(rows, [blocks[0].plain, *blocks[1:]], theta)

    def joined(self, pieces: Sequence[Array]) -> Array:
        return self._wide.joined(pieces)

    def matrix(self, blocks: list[Block], triangle: Sequence[PerRow]) -> Array:
        return self._wide.matrix(blocks, triangle)

    def quadratic(self, blocks: list[Block], matrix: Array, a: int, b: int) -> PerRow:
        return self._wide.quadratic(blocks, matrix, a, b)
