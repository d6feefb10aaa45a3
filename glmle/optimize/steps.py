"""How a step is shaped: how far it may go, and along what curve."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array
from glmle.likelihood import Likelihood, Point


class Steps:
    """Straight steps of any length."""

    def curvature(self, point: Point) -> Array:
        """The information in the coordinates in which steps are straight."""
        return point.information

    def moved(self, theta: Array, step: Array) -> Array:
        return theta + step

    def longest_fraction(self, theta: Array, step: Array) -> float:
        """How much of a step is worth trying."""
        return 1.0

    def damping(self, point: Point) -> Array:
        """What to add to the information when very little of a step is."""
        return np.zeros_like(point.information)


class ShortSteps(Steps):
    """Far from the maximum, a scale or shape could leap to where the likelihood is flat."""

    def __init__(self, restrained: list[tuple[Array, slice]]) -> None:
        # The mean cross-products of each such equation, and its part of theta.
        self.restrained = restrained

    def longest_fraction(self, theta: Array, step: Array) -> float:
        fraction = 1.0
        for gram, part in self.restrained:
            move = abs(gram.dot(step[part]).dot(step[part])) ** 0.5
            if move > 2:
                fraction = min(fraction, (2 + np.sqrt(abs(theta[part] @ gram @ theta[part])) / 2) / move)
        return fraction

    def damping(self, point: Point) -> Array:
        damping = np.zeros_like(point.information)
        for gram, part in self.restrained:
            pull = point.score[part] @ np.linalg.solve(gram, point.score[part])
            damping[part, part] = gram * np.sqrt(abs(pull)) / 2
        return damping


class OlsenSteps(ShortSteps):
    """Straight in coefficients over scale and inverse scale, where Olsen showed a Tobit to be concave.

    Theta must be the coefficients of a location, then the logarithm of one scale for all rows.
    """

    def curvature(self, point: Point) -> Array:
        # The second derivatives of the change of coordinates, which vanish with the score.
        information = point.information.copy()
        information[-1] -= point.score
        information[:-1, -1] -= point.score[:-1]
        return information

    def moved(self, theta: Array, step: Array) -> Array:
        moved = theta + step / (1 - step[-1])
        moved[-1] = theta[-1] - np.log1p(-step[-1])
        return moved

    def longest_fraction(self, theta: Array, step: Array) -> float:
        fraction = super().longest_fraction(theta, step)
        return 0.75 / step[-1] if fraction * step[-1] > 0.75 else fraction


def steps_for(likelihood: Likelihood) -> Steps:
    problem, coordinates = likelihood.problem, likelihood.coordinates
    distribution, last = problem.distribution, coordinates.bases[-1]
    if len(coordinates.bases) == 1:
        return Steps()
    wary = distribution.restrained
    restrained = [(coordinates.bases[a].gram, coordinates.slices[a]) for a in coordinates.firsts if a in wary]
    has_one_scale = len(last.free) == len(last.origin) == 1 and problem.columns[-1].intercept == 0
    return (OlsenSteps if has_one_scale and distribution.is_location_scale else ShortSteps)(restrained)
