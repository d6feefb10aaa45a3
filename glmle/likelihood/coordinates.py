"""Working coordinates for all of a model's equations, and the products of its designs in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from glmle.algebra import consecutive, submatrix
from glmle.arrays import Array, PerRow
from glmle.design.basis import Basis
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.distributions.rowwise import is_zero


@dataclass
class Coordinates:
    """The bases of the equations, side by side. Lists have an entry for each predictor unless they say otherwise."""

    bases: list[Basis]
    # The equation of each predictor, if some share one. They then share its basis and its slices too.
    owners: Sequence[int] = ()

    def __post_init__(self) -> None:
        owners = self.owners = self.owners or range(len(self.bases))
        # The first predictor of each equation.
        self.firsts = [a for a, owner in enumerate(owners) if not a or owner != owners[a - 1]]
        working = consecutive([len(self.bases[a].free) for a in self.firsts])
        stated = consecutive([len(self.bases[a].origin) for a in self.firsts])
        # Each predictor's part of theta, and of the parameters.
        self.slices, self.param_slices = [working[e] for e in owners], [stated[e] for e in owners]
        self.size = working[-1].stop

    @classmethod
    def plain(cls, widths: Sequence[int], owners: Sequence[int] = ()) -> Coordinates:
        """The coefficients themselves."""

        def identity(width: int) -> Basis:
            zeros, none, every, eye = np.zeros(width), np.zeros((width, 0)), np.arange(width), np.eye(width)
            return Basis(zeros, none, every, every, every, zeros, eye, eye, every[:0], none, zeros + 1)

        return cls([identity(width) for width in widths], owners)

    @property
    def equations(self) -> list[tuple[Basis, slice, slice]]:
        """For each equation, its basis, its part of theta and its part of the parameters."""
        return [(self.bases[a], self.slices[a], self.param_slices[a]) for a in self.firsts]

    @cached_property
    def transform(self) -> Array:
        if len(self.firsts) == 1:
            return self.bases[0].transform
        transform = np.zeros((self.param_slices[-1].stop, self.size))
        for basis, working, stated in self.equations:
            transform[stated, working] = basis.transform
        return transform

    @cached_property
    def origin(self) -> Array:
        return np.concatenate([self.bases[a].origin for a in self.firsts])

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each parameter's column."""
        return np.concatenate([self.bases[a].sizes for a in self.firsts])

    @cached_property
    def dependent(self) -> Array:
        return np.concatenate([basis.dependent + stated.start for basis, _, stated in self.equations])

    @cached_property
    def null(self) -> Array:
        null = np.zeros((self.param_slices[-1].stop, len(self.dependent)))
        if null.size:
            columns = consecutive([len(self.bases[a].dependent) for a in self.firsts])
            for (basis, _, stated), part in zip(self.equations, columns):
                null[stated, part] = basis.null
        return null

    def params(self, theta: Array) -> Array:
        return self.origin + self.transform @ theta

    def theta(self, params: Array) -> Array:
        """The inverse of `params`. Dependent columns hand their share to the columns that they depend on."""
        theta = np.empty(self.size)
        for basis, working, stated in self.equations:
            beta, order = params[stated], basis.order
            if len(basis.dependent):
                beta = beta - basis.null @ np.linalg.solve(basis.null[basis.dependent], beta[basis.dependent])
            if len(order):
                square = basis.transform[submatrix(basis.kept[order], order)]
                theta[working][order] = solve_triangular(square, beta[basis.kept[order]], check_finite=False)
        return theta

    def load(self, rows: Rows) -> list[Block]:
        blocks = [self.bases[0].load(rows.designs[0])]
        for a in range(1, len(self.bases)):
            is_same = self.bases[a] is self.bases[a - 1] and rows.designs[a] is rows.designs[a - 1]
            blocks.append(blocks[-1] if is_same else self.bases[a].load(rows.designs[a]))
        return blocks

    def offsets(self, rows: Rows) -> list[PerRow]:
        """What each predictor has besides its columns; None if nothing."""
        return rows.offsets

    def by_level(self, rows: Rows, values: PerRow) -> Array:
        """The total of a row-wise value in each absorbed level, of which these coordinates have none."""
        return np.zeros(0)

    def etas(self, rows: Rows, blocks: list[Block], theta: Array) -> list[PerRow]:
        etas = []
        for basis, block, part, offset in zip(self.bases, blocks, self.slices, self.offsets(rows)):
            eta = block.matvec(basis.expand(theta[part]))
            etas.append(eta if offset is None else eta + offset)
        return etas

    def joined(self, pieces: Sequence[Array]) -> Array:
        """Arrays whose last axes run over each predictor's block, as one whose last axis runs over theta."""
        kept = [piece if basis.is_whole else piece[..., basis.free] for basis, piece in zip(self.bases, pieces)]
        if len(self.firsts) == len(kept):
            return kept[0] if len(kept) == 1 else np.concatenate(kept, axis=-1)
        whole = np.zeros((*kept[0].shape[:-1], self.size))
        for part, piece in zip(self.slices, kept):
            whole[..., part] += piece
        return whole

    def vector(self, blocks: list[Block], values: Sequence[PerRow]) -> Array:
        """The sum over rows of each predictor's v x."""
        return self.joined([block.rmatvec(v) for block, v in zip(blocks, values)])

    def matrix(self, blocks: list[Block], triangle: Sequence[PerRow]) -> Array:
        """The sum over rows of w x x', given w for each pair of predictors."""
        if len(blocks) == 1:
            return self._kept(blocks[0].cross(blocks[0], triangle[0]), 0, 0)
        matrix = np.zeros((self.size, self.size))
        for (a, b), weights in zip(pairs(len(blocks)), triangle):
            if not is_zero(weights):
                product = self._kept(blocks[a].cross(blocks[b], weights), a, b)
                matrix[self.slices[a], self.slices[b]] += product
                if a != b:
                    matrix[self.slices[b], self.slices[a]] += product.T
        return matrix

    def _kept(self, product: Array, a: int, b: int) -> Array:
        first, second = self.bases[a], self.bases[b]
        return product if first.is_whole and second.is_whole else product[submatrix(first.free, second.free)]

    def quadratic(self, blocks: list[Block], matrix: Array, a: int, b: int) -> PerRow:
        """Each row's x' M x between two predictors, for a matrix in theta."""
        padded = np.zeros((blocks[a].width, blocks[b].width))
        padded[submatrix(self.bases[a].free, self.bases[b].free)] = matrix[self.slices[a], self.slices[b]]
        return blocks[a].quadratic(blocks[b], padded)
