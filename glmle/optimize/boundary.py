"""Links with a restricted domain: getting inside it, and finding a maximum on its edge."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.distributions.base import Derivatives, Distribution, Etas, Response
from glmle.errors import NoEstimateError
from glmle.likelihood import Coordinates, Likelihood
from glmle.optimize.newton import Newton, Path

# A row this near the edge, relative to the typical predictor, is as near as rounding lets it come.
NEAREST = 1e-11


class _Auxiliary(Distribution):
    """A function of the first predictor that stands in for a distribution."""

    def __init__(self, real: Distribution, size: float) -> None:
        self.real, self.size = real, size
        self.edges = [(edge, side) for edge, side in zip(real.domain, (1, -1)) if np.isfinite(edge)]

    def working_response(self, response: Response) -> Array:
        return self.real.working_response(response)


class _Shortfall(_Auxiliary):
    """Minus the squared distance by which a row fails to be `size` inside the domain."""

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        value, slope, curvature = 0.0, 0.0, -1e-6 / self.size**2
        for edge, side in self.edges:
            short = np.maximum(1 - side * (etas[0] - edge) / self.size, 0)
            value, slope = value - short**2 / 2, slope + side * short / self.size
            curvature = curvature - (short > 0) / self.size**2
        return Derivatives(value, (slope,), (curvature,))


class _Barrier(_Auxiliary):
    """The log-likelihood plus `size` times the log distance to the edge, for the rows that could reach it."""

    def prepare(self, response: Response) -> Any:
        prepared = self.real.prepare(response)
        return prepared, [np.isfinite(self.real.loglike(prepared, [np.float64(edge)])) for edge, _ in self.edges]

    def slacks(self, prepared: Any, eta: PerRow) -> list[Array]:
        return [np.where(can, side * (eta - edge), np.inf) for can, (edge, side) in zip(prepared[1], self.edges)]

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        value, (slope,), (curvature,) = self.real.derivatives(prepared[0], etas)
        for slack, (_, side) in zip(self.slacks(prepared, etas[0]), self.edges):
            value = value + self.size * np.log(np.where(slack == np.inf, 1.0, slack))
            slope, curvature = slope + side * self.size / slack, curvature - self.size / slack**2
        return Derivatives(value, (slope,), (curvature,))


def _with(likelihood: Likelihood, distribution: Distribution, mean_weight: float) -> Likelihood:
    sample = replace(likelihood.problem.sample, mean_weight=mean_weight)
    return Likelihood(replace(likelihood.problem, distribution=distribution, sample=sample), likelihood.coordinates)


def move_inside(likelihood: Likelihood, theta: Array, typical: float) -> Array:
    """A theta at which every row's predictor is inside the domain, given a typical predictor that is."""
    distribution = likelihood.problem.distribution
    room = min(abs(typical - edge) for edge in distribution.domain)
    for margin in room * np.logspace(-1, -9, 5):
        shortfall = _with(likelihood, _Shortfall(distribution, margin), 1.0)
        ascent = Newton(shortfall, shortfall.point(theta))
        while ascent.iterations < 50 and ascent.run(ascent.iterations + 1) != "stalled":
            theta = ascent.point.theta
            if likelihood.point(theta).is_finite:
                return theta
            if ascent.status != "running":
                break
    raise NoEstimateError("No coefficients keep every row's mean inside the range that this family and link allow.")


def _can_move(coordinates: Coordinates, rows: Rows) -> Array:
    """A row of zeros may sit on the edge, but constrains nothing."""
    return coordinates.quadratic(coordinates.load(rows), np.eye(coordinates.size), 0, 0) > 0


def _predictor(coordinates: Coordinates, rows: Rows, theta: Array) -> Array:
    return for_each_row(coordinates.etas(rows, coordinates.load(rows), theta)[0], rows.size)


def _distances(likelihood: Likelihood, rows: Rows, eta: Array) -> Array:
    """Each row's distance to the edge; infinite if it could not reach that."""
    barrier = _Barrier(likelihood.problem.distribution, 0.0)
    distances = np.minimum.reduce(barrier.slacks(barrier.prepare(rows.response), eta))
    return np.where(_can_move(likelihood.coordinates, rows), distances, np.inf) if (distances == 0).any() else distances


def nearness(likelihood: Likelihood, theta: Array) -> float:
    """The least distance to the edge of a row that could reach it, relative to the largest predictor."""
    distribution = likelihood.problem.distribution

    def extremes(rows: Rows) -> tuple[float, float]:
        eta = _predictor(likelihood.coordinates, rows, theta)
        size = max(np.abs(eta).max(), np.abs(distribution.working_response(rows.response)).min())
        return _distances(likelihood, rows, eta).min(), size

    least, largest = zip(*likelihood.problem.sample.gather(extremes))
    return min(least) / max(largest)


def follow_barrier(likelihood: Likelihood, theta: Array) -> tuple[Path, Array | None] | None:
    """The path of maxima as a log barrier fades, and the rows that end on the edge; None if the path is lost.

    Each point satisfies the KKT conditions up to a duality gap of the barrier's weight for each row on the edge.
    """
    path: Path = [(theta, likelihood.value(theta))]
    dispersion = likelihood.dispersion(likelihood.point(theta))
    coordinates, problem = likelihood.coordinates, likelihood.problem
    movable = Likelihood(problem.on(problem.sample.where(lambda rows: _can_move(coordinates, rows))), coordinates)
    unit = dispersion / likelihood.problem.sample.mean_weight
    for weight in np.logspace(-1, -13, 13):
        barred = _with(movable, _Barrier(likelihood.problem.distribution, weight * unit), dispersion)
        start = barred.point(theta)
        if not start.is_finite:
            return None
        ascent = Newton(barred, start, drift=1e-4)
        if ascent.run(100) != "converged" and not ascent.is_near_maximum:
            if weight > 1e-7:
                return None
            break
        theta = ascent.point.theta
        path.append((theta, likelihood.value(theta)))
        if nearness(likelihood, theta) < NEAREST and weight < 1e-6:
            break
    return path, _binding_rows(likelihood, path[-2][0], theta)


def _binding_rows(likelihood: Likelihood, before: Array, after: Array) -> Array | None:
    """The distinct rows of the design that bind, which alone come nearer to the edge as the barrier fades."""

    def on_edge(rows: Rows) -> Array:
        earlier, later = (
            _distances(likelihood, rows, _predictor(likelihood.coordinates, rows, theta)) for theta in (before, after)
        )
        binding = np.flatnonzero(2 * later < earlier)
        matrix = rows.designs[0].take(binding, len(binding)).load().dense()
        return np.unique(matrix, axis=0)

    edge = np.concatenate(likelihood.problem.sample.gather(on_edge))
    return edge if len(edge) else None
