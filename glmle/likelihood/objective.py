"""The chain rule, once: a log-likelihood with its score and information in working coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Derivatives, Distribution
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.coupling import Couplings
from glmle.likelihood.forms import near_limit
from glmle.likelihood.problem import Problem

Result = TypeVar("Result")
OfBlock: TypeAlias = Callable[[Rows, list[Block], list[PerRow]], Result]

# A design of up to 16 MB is kept from one pass to the next.
MOST_CELLS_KEPT = 1 << 21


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

    def point(self, theta: Array, information: Array | None = None) -> Point:
        """The derivatives at theta. It may borrow `information` instead of computing its own."""

    def value(self, theta: Array) -> float: ...

    def dispersion(self, point: Point) -> float:
        """What the log-likelihood must be divided by before its curvature gives standard errors."""


@dataclass
class Likelihood:
    """A problem's log-likelihood in working coordinates."""

    problem: Problem
    coordinates: Coordinates

    @cached_property
    def _load(self) -> Callable[[Rows], list[Block]]:
        """How the sample's blocks are loaded: afresh in each pass, or if they take little memory, once."""
        load, loaded = self.coordinates.load, dict[int, tuple[Rows, list[Block]]]()

        def load_once(rows: Rows) -> list[Block]:
            if id(rows) not in loaded:
                # Holding the rows keeps their id from being used again.
                loaded[id(rows)] = rows, load(rows)
            return loaded[id(rows)][1]

        return load_once if self.problem.sample.in_memory and self.problem.cells <= MOST_CELLS_KEPT else load

    def on_blocks(
        self, theta: Array, function: OfBlock[PerRow], load: Callable[[Rows], list[Block]] | None = None
    ) -> Callable[[Rows], PerRow]:
        """`function(rows, blocks, etas)` at theta, as a function of the rows alone."""
        distribution, coordinates = self.problem.distribution, self.coordinates

        def of_block(rows: Rows) -> PerRow:
            blocks = (load or coordinates.load)(rows)
            etas = coordinates.etas(rows, blocks, theta)
            if rows.limits is not None:
                etas = near_limit(distribution.at_limit(rows.response, etas, rows.limits))
            return function(rows, blocks, etas)

        return of_block

    def sum(self, theta: Array, function: OfBlock[Sequence[PerRow]]) -> list:
        """Add up `function(rows, blocks, etas)` over the blocks."""
        return self.problem.sample.sum(self.on_blocks(theta, function, self._load))

    def point(self, theta: Array, information: Array | None = None) -> Point:
        distribution, coordinates, needed = self.problem.distribution, self.coordinates, information is None

        def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> tuple[float, Array, PerRow]:
            if needed and distribution.is_grouped:
                couplings = Couplings(rows, blocks, coordinates)
                at = distribution.coupled(rows.prepared(distribution.prepare), etas, couplings.add)
                value, score, of_rows = chain_rule(rows, blocks, coordinates, at)
                return value, score, of_rows - couplings.total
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
            return sample.mean_weight
        # The floor stands in for a deviance that is only rounding error.
        floor = 1e-18 * (np.abs(point.information.diagonal()) @ point.theta**2) + 1e-300
        return max(-2 * point.value, floor) / sample.size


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
    return value, score, -coordinates.matrix(blocks, [rows.weighted(entry) for entry in derivatives.hessian])
