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

    Theta must begin with the coefficients of a location, then have at `scale` the logarithm of one scale for all rows.
    """

    def __init__(self, restrained: list[tuple[Array, slice]], scale: int = -1) -> None:
        super().__init__(restrained)
        self.scale = scale

    def curvature(self, point: Point) -> Array:
        # The second derivatives of the change of coordinates, which vanish with the score.
        information, scale = point.information.copy(), self.scale
        information[scale, :scale] -= point.score[:scale]
        information[:scale, scale] -= point.score[:scale]
        information[scale, scale] -= point.score[scale]
        return information

    def moved(self, theta: Array, step: Array) -> Array:
        moved, scale = theta + step, self.scale
        moved[:scale] = theta[:scale] + step[:scale] / (1 - step[scale])
        moved[scale] = theta[scale] - np.log1p(-step[scale])
        return moved

    def longest_fraction(self, theta: Array, step: Array) -> float:
        fraction, widening = super().longest_fraction(theta, step), step[self.scale]
        return 0.75 / widening if fraction * widening > 0.75 else fraction


class RescalingSteps(ShortSteps):
    """Straight in the coefficients over the scale of the average row, for a scale that has no intercept.

    A covariate far from 0, such as a year, makes the coefficients grow exponentially with its own.
    """

    def __init__(self, restrained: list[tuple[Array, slice]], scale: slice, means: Array) -> None:
        super().__init__(restrained)
        # The coefficients come before the scale's. `means @ theta` is the average log scale.
        self.is_divided, self.means = np.arange(len(means)) < scale.start, means

    def curvature(self, point: Point) -> Array:
        score = point.score * self.is_divided
        bend = np.outer(score - score.dot(point.theta) * self.means / 2, self.means)
        return point.information - bend - bend.T

    def moved(self, theta: Array, step: Array) -> Array:
        growth = self.is_divided * self.means.dot(step)
        return (theta + step - theta * growth) * np.exp(growth)


def free_scale(likelihood: Likelihood) -> int | None:
    """The predictor of a scale that has no intercept, unless a held coefficient does an intercept's work."""
    scale, bases = likelihood.problem.distribution.divisor, likelihood.coordinates.bases
    return scale if scale is not None and len(bases[scale].free) and not bases[0].origin.any() else None


def column_means(likelihood: Likelihood, predictor: int) -> Array:
    """The mean of each of a predictor's working columns."""
    basis = likelihood.coordinates.bases[predictor]
    totals, weight = likelihood.problem.sample.sum(
        lambda rows: [basis.load(rows.designs[predictor]).rmatvec(rows.weighted(np.ones(rows.size))), rows.total(1.0)]
    )
    return totals[basis.free] / weight


def mean_log_scale(likelihood: Likelihood, scale: int) -> Array:
    """The vector whose product with theta is the average of the scale's predictor."""
    means = np.zeros(likelihood.coordinates.size)
    means[likelihood.coordinates.slices[scale]] = column_means(likelihood, scale)
    return means


def steps_for(likelihood: Likelihood) -> Steps:
    problem, coordinates = likelihood.problem, likelihood.coordinates
    distribution, last = problem.distribution, coordinates.bases[-1]
    if len(coordinates.bases) == 1:
        return Steps()
    wary = distribution.restrained
    restrained = [(coordinates.bases[a].gram, coordinates.slices[a]) for a in coordinates.firsts if a in wary]
    if (scale := distribution.divisor) is not None and len(coordinates.bases[scale].free):
        return RescalingSteps(restrained, coordinates.slices[scale], mean_log_scale(likelihood, scale))
    is_instrumented_tobit = distribution.first_stage is not None and distribution.roles[1] == "spread"
    if is_instrumented_tobit and len(coordinates.bases[1].free):
        return OlsenSteps(restrained, coordinates.slices[1].start)
    has_one_scale = len(last.free) == len(last.origin) == 1 and problem.columns[-1].intercept == 0
    return (OlsenSteps if has_one_scale and distribution.is_location_scale else ShortSteps)(restrained)
