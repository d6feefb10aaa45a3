"""Firth's penalty: half the log determinant of the expected information, which is Jeffreys' prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmle.algebra import inverse
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Derivatives
from glmle.distributions.numerical import differentiate
from glmle.likelihood import Likelihood, Point, chain_rule, row_derivatives


@dataclass
class Firth(Likelihood):
    # The model with every coefficient free. A profile or a test keeps its penalty while holding some of them.
    whole: Likelihood

    def _information(self, theta: Array) -> Array:
        if self.whole.coordinates is not self.coordinates:
            theta = self.whole.coordinates.theta(self.coordinates.params(theta))
        return self.whole.expected_information(theta)

    def value(self, theta: Array) -> float:
        return super().value(theta) + np.linalg.slogdet(self._information(theta))[1] / 2

    def point(self, theta: Array, information: Array | None = None) -> Point:
        expected = self._information(theta)
        covariance = inverse(expected)
        if covariance is None:
            return Point(theta, -np.inf, theta, np.eye(len(theta)))
        distribution, coordinates, whole = self.problem.distribution, self.coordinates, self.whole.coordinates

        def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> tuple[float, Array, PerRow]:
            value, (slope,), (curvature,) = row_derivatives(distribution, rows, etas)
            log_weight, _ = differentiate(
                lambda at: np.log(distribution.information(rows.response, at)[0]),
                etas,
                [1e-3 * distribution.units(etas)[0]],
            )
            half_leverage = np.exp(log_weight.value) * whole.quadratic(whole.load(rows), covariance, 0, 0) / 2
            # The curvature holds the leverages fixed, which is exact for a saturated design and close otherwise.
            pull, bend = (np.nan_to_num(half_leverage * x[0], posinf=0, neginf=0) for x in log_weight[1:])
            penalised = Derivatives(value, (slope + pull,), (curvature + np.minimum(bend, 0),))
            return chain_rule(rows, blocks, coordinates, penalised)

        value, score, curvature = self.sum(theta, of_block)
        return Point(theta, value + np.linalg.slogdet(expected)[1] / 2, score, curvature)
