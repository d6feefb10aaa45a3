"""The log-likelihood in the effects and the working coordinates together."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.likelihood.absorbed.coordinates import HeldEffects
from glmle.likelihood.absorbed.panel import Panel, Terms
from glmle.likelihood.coordinates import Coordinates
from glmle.likelihood.objective import Likelihood, Point, row_derivatives

# How many of the first predictor's units one level may move on its own account in a step.
REACH = 3.0


def terms_of(
    distribution: Distribution, rows: Rows, blocks: list[Block], etas: list[PerRow], *, expected: bool = False
) -> Terms:
    at = row_derivatives(distribution, rows, etas)
    triangle = distribution.information(rows.response, etas) if expected else [-entry for entry in at.hessian]
    return blocks, rows.total(at.value), list(map(rows.weighted, at.score)), list(map(rows.weighted, triangle))


@dataclass
class JointLikelihood:
    panel: Panel
    coordinates: Coordinates

    def split(self, vector: Array) -> tuple[Array, Array]:
        """The effects, and the coordinates."""
        return vector[: self.panel.size], vector[self.panel.size :]

    def given(self, effects: Array) -> Likelihood:
        """The likelihood of the coordinates alone."""
        return Likelihood(self.panel.problem, HeldEffects.of(self.coordinates, effects, self.panel.counts))

    def point(self, theta: Array, information: Any = None) -> Point:
        distribution, (effects, own) = self.panel.problem.distribution, self.split(theta)
        units = [0.0]

        def terms(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
            if rows is self.panel.sample.block(0):
                units[0] = float(np.mean(distribution.units(etas)[0]))
            return terms_of(distribution, rows, blocks, etas)

        value, score, joint = self.panel.evaluate(self.coordinates, self.given(effects).on_blocks(own, terms))
        point = Point(theta, value, score, joint)  # type: ignore[arg-type]
        joint.reach, joint.unit = REACH * units[0], self.dispersion(point)
        return point

    def value(self, theta: Array) -> float:
        effects, own = self.split(theta)
        return self.given(effects).value(own)

    def dispersion(self, point: Point) -> float:
        return Likelihood(self.panel.problem, self.coordinates).dispersion(point)
