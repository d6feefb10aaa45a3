"""The chain rule, once: from rows' derivatives in the predictors to sums in the coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from glmle.algebra import submatrix
from glmle.arrays import Array, PerRow
from glmle.design.basis import Basis, ColumnPlan, find_basis
from glmle.design.matrix import Block
from glmle.design.rows import Rows, Sample
from glmle.distributions.base import Derivatives, Distribution


def consecutive(lengths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def pairs(count: int) -> list[tuple[int, int]]:
    """The entries of an upper triangle, row by row."""
    return list(combinations_with_replacement(range(count), 2))


class Point(NamedTuple):
    """A log-likelihood at theta, with its score and observed information."""

    theta: Array
    value: float
    score: Array
    information: Array
    # Whether the information comes from a nearby point, which is good enough for a step but not for a verdict.
    borrowed: bool = False

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.score.sum() + self.information.sum())


class Objective(Protocol):
    """What an optimiser needs."""

    @property
    def ends_in_log_scale(self) -> bool:
        """Whether theta is the coefficients of a location, then the logarithm of one scale for all rows."""

    def point(self, theta: Array, information: Array | None = None) -> Point:
        """The derivatives at theta. It may borrow `information` instead of computing its own."""

    def value(self, theta: Array) -> float: ...

    def dispersion(self, point: Point) -> float:
        """What the log-likelihood must be divided by before its curvature gives standard errors."""

    def longest_fraction(self, theta: Array, step: Array) -> float:
        """How much of a step is worth trying."""

    def damping(self, point: Point) -> Array:
        """What to add to the information when very little of a step is."""


@dataclass
class Coordinates:
    """The bases of all the predictors, side by side."""

    bases: list[Basis]

    @classmethod
    def plain(cls, widths: Sequence[int]) -> Coordinates:
        """The coefficients themselves."""

        def identity(width: int) -> Basis:
            zeros, none, every, eye = np.zeros(width), np.zeros((width, 0)), np.arange(width), np.eye(width)
            return Basis(zeros, none, every, every, every, zeros, eye, eye, every[:0], none, zeros + 1)

        return cls([identity(width) for width in widths])

    @cached_property
    def slices(self) -> list[slice]:
        """Each predictor's part of theta."""
        return consecutive([len(basis.free) for basis in self.bases])

    @cached_property
    def param_slices(self) -> list[slice]:
        """Each predictor's part of the parameters."""
        return consecutive([len(basis.origin) for basis in self.bases])

    @cached_property
    def transform(self) -> Array:
        if len(self.bases) == 1:
            return self.bases[0].transform
        transform = np.zeros((self.param_slices[-1].stop, self.slices[-1].stop))
        for basis, rows, columns in zip(self.bases, self.param_slices, self.slices):
            transform[rows, columns] = basis.transform
        return transform

    @cached_property
    def origin(self) -> Array:
        return np.concatenate([basis.origin for basis in self.bases])

    @cached_property
    def dependent(self) -> Array:
        return np.concatenate([basis.dependent + part.start for basis, part in zip(self.bases, self.param_slices)])

    @cached_property
    def null(self) -> Array:
        null = np.zeros((len(self.origin), len(self.dependent)))
        columns = consecutive([len(basis.dependent) for basis in self.bases])
        for basis, rows, part in zip(self.bases, self.param_slices, columns):
            null[rows, part] = basis.null
        return null

    def params(self, theta: Array) -> Array:
        return self.origin + self.transform @ theta

    def theta(self, params: Array) -> Array:
        """The inverse of `params`. Dependent columns hand their share to the columns that they depend on."""
        pieces = []
        for basis, part in zip(self.bases, self.param_slices):
            beta = params[part]
            if len(basis.dependent):
                beta = beta - basis.null @ np.linalg.solve(basis.null[basis.dependent], beta[basis.dependent])
            theta, order = np.empty(len(basis.kept)), basis.order
            if len(order):
                square = basis.transform[submatrix(basis.kept[order], order)]
                theta[order] = solve_triangular(square, beta[basis.kept[order]], check_finite=False)
            pieces.append(theta)
        return np.concatenate(pieces)

    def load(self, rows: Rows) -> list[Block]:
        return [basis.load(design) for basis, design in zip(self.bases, rows.designs)]

    def etas(self, rows: Rows, blocks: list[Block], theta: Array) -> list[PerRow]:
        etas = [block.matvec(basis.expand(theta[part])) for basis, block, part in zip(self.bases, blocks, self.slices)]
        return [eta if offset is None else eta + offset for eta, offset in zip(etas, rows.offsets)]

    def vector(self, blocks: list[Block], values: Sequence[PerRow]) -> Array:
        """The sum over rows of each predictor's v x."""
        return np.concatenate([block.rmatvec(v)[basis.free] for basis, block, v in zip(self.bases, blocks, values)])

    def matrix(self, blocks: list[Block], triangle: Sequence[PerRow]) -> Array:
        """The sum over rows of w x x', given w for each pair of predictors."""
        if len(blocks) == 1:
            return self._kept(blocks[0].cross(blocks[0], triangle[0]), 0, 0)
        matrix = np.empty((self.slices[-1].stop, self.slices[-1].stop))
        for (a, b), weights in zip(pairs(len(blocks)), triangle):
            product = matrix[self.slices[a], self.slices[b]] = self._kept(blocks[a].cross(blocks[b], weights), a, b)
            if a != b:
                matrix[self.slices[b], self.slices[a]] = product.T
        return matrix

    def _kept(self, product: Array, a: int, b: int) -> Array:
        first, second = self.bases[a], self.bases[b]
        return product if first.is_whole and second.is_whole else product[submatrix(first.free, second.free)]

    def quadratic(self, blocks: list[Block], matrix: Array, a: int, b: int) -> PerRow:
        """Each row's x' M x between two predictors, for a matrix in theta."""
        padded = np.zeros((blocks[a].width, blocks[b].width))
        padded[submatrix(self.bases[a].free, self.bases[b].free)] = matrix[self.slices[a], self.slices[b]]
        return blocks[a].quadratic(blocks[b], padded)


@dataclass
class Problem:
    """A distribution with the rows to fit it to."""

    distribution: Distribution
    sample: Sample
    columns: list[ColumnPlan]

    def on(self, sample: Sample) -> Problem:
        return replace(self, sample=sample)

    def coordinates(self, fixed: Mapping[int, float]) -> Coordinates:
        """Working coordinates for the parameters that are not in `fixed`."""
        bases = []
        for predictor, part in enumerate(consecutive([len(columns.order) for columns in self.columns])):
            held = {j - part.start: value for j, value in fixed.items() if part.start <= j < part.stop}
            bases.append(find_basis(self.sample, predictor, self.columns[predictor], held))
        return Coordinates(bases)


@dataclass
class Likelihood:
    """A problem's log-likelihood in working coordinates."""

    problem: Problem
    coordinates: Coordinates

    @property
    def ends_in_log_scale(self) -> bool:
        distribution, last = self.problem.distribution, self.coordinates.bases[-1]
        constant = len(last.free) == len(last.origin) == 1 and self.problem.columns[-1].intercept == 0
        return constant and distribution.is_location_scale

    def sum(self, theta: Array, function: Callable[[Rows, list[Block], list[PerRow]], Sequence[PerRow]]) -> list:
        """Add up `function(rows, blocks, etas)` over the blocks."""
        coordinates = self.coordinates

        def of_block(rows: Rows) -> Sequence[PerRow]:
            blocks = coordinates.load(rows)
            return function(rows, blocks, coordinates.etas(rows, blocks, theta))

        return self.problem.sample.sum(of_block)

    def point(self, theta: Array, information: Array | None = None) -> Point:
        distribution, coordinates, needed = self.problem.distribution, self.coordinates, information is None

        def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> tuple[float, Array, PerRow]:
            derivatives = distribution.derivatives if needed else distribution.first_derivatives
            return chain_rule(rows, blocks, coordinates, derivatives(rows.prepared(distribution.prepare), etas), needed)

        value, score, computed = self.sum(theta, of_block)
        return Point(theta, value, score, computed if information is None else information, not needed)

    def value(self, theta: Array) -> float:
        distribution = self.problem.distribution
        return self.sum(
            theta, lambda rows, _, etas: [rows.total(distribution.loglike(rows.prepared(distribution.prepare), etas))]
        )[0]

    def expected_information(self, theta: Array) -> Array:
        distribution, coordinates = self.problem.distribution, self.coordinates

        def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
            triangle = distribution.information(rows.response, etas)
            return [coordinates.matrix(blocks, [rows.weighted(entry) for entry in triangle])]

        return self.sum(theta, of_block)[0]

    def dispersion(self, point: Point) -> float:
        sample = self.problem.sample
        if not self.problem.distribution.free_dispersion:
            return sample.mass
        # The floor stands in for a deviance that is only rounding error.
        floor = 1e-18 * (np.abs(point.information.diagonal()) @ point.theta**2) + 1e-300
        return max(-2 * point.value, floor) / sample.size

    def longest_fraction(self, theta: Array, step: Array) -> float:
        # Far from the maximum, a scale or shape can leap to where the likelihood is flat.
        fraction = 1.0
        for basis, part in zip(self.coordinates.bases[1:], self.coordinates.slices[1:]):
            move = abs(basis.gram.dot(step[part]).dot(step[part])) ** 0.5
            if move > 2:
                fraction = min(fraction, (2 + np.sqrt(abs(theta[part] @ basis.gram @ theta[part])) / 2) / move)
        return fraction

    def damping(self, point: Point) -> Array:
        damping = np.zeros_like(point.information)
        for basis, part in zip(self.coordinates.bases[1:], self.coordinates.slices[1:]):
            pull = point.score[part] @ np.linalg.solve(basis.gram, point.score[part])
            damping[part, part] = basis.gram * np.sqrt(abs(pull)) / 2
        return damping


def row_derivatives(distribution: Distribution, rows: Rows, etas: list[PerRow]) -> Derivatives:
    return distribution.derivatives(rows.prepared(distribution.prepare), etas)


def chain_rule(
    rows: Rows, blocks: list[Block], coordinates: Coordinates, derivatives: Derivatives, information: bool = True
) -> tuple[float, Array, PerRow]:
    """A block's weighted log-likelihood, score and information."""
    value = rows.total(derivatives.value)
    score = coordinates.vector(blocks, [rows.weighted(entry) for entry in derivatives.score])
    if not information:
        return value, score, 0.0
    return value, score, coordinates.matrix(blocks, [rows.weighted(-entry) for entry in derivatives.hessian])
