"""Doubts about where an ascent ended, and the errors that state them."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.errors import ConvergenceError, DataError, NoEstimateError
from glmle.likelihood import Coordinates, Likelihood, Objective, Point
from glmle.optimize.estimate import Estimate
from glmle.optimize.held import Held
from glmle.optimize.newton import FARTHEST, Newton, Path, whitening
from glmle.optimize.steps import column_means, free_scale

# A fit that leaves some direction this much less determined than the design alone would is tested for separation.
SUSPICIOUS_VARIANCE = 1e6
# Standard errors lose about this factor of their accuracy when coordinates are this strongly correlated.
WORST_INFLATION = 1e7
# With this much, the curvature along some direction is only rounding error.
SINGULAR = 1e12
STEPS_TO_FOLLOW = 30
# The data say nothing of a logarithm that has this variance.
UNDETERMINED_VARIANCE = 1e3
# Coefficients are in proportion to a latent scale. Beyond this logarithm of it, their variances overflow.
LARGEST_LOG_SCALE = 300


class UnboundedError(NoEstimateError):
    def __init__(self) -> None:
        super().__init__(
            "The likelihood is unbounded: the model can fit some responses exactly, so the spread shrinks to zero."
        )


class OutOfReachError(NoEstimateError):
    """An ascent heads for where the likelihood cannot be computed."""


def confirm_curvature(objective: Objective, estimate: Estimate, supplied: bool = False) -> None:
    """Check numerical or `supplied` derivatives against the function itself, a tenth of a standard error away."""
    theta, information = estimate.theta, estimate.information
    if not len(theta):
        return
    unit = objective.dispersion(Point(theta, estimate.value, theta, information))

    def probe(direction: Array) -> tuple[float, float]:
        """The slope in standard errors, and the curvature as a share of what the information says."""
        move = 0.1 * direction * np.sqrt(unit / (direction @ information @ direction))
        ahead, behind = objective.value(theta + move), objective.value(theta - move)
        return (ahead - behind) / (0.2 * unit), (2 * estimate.value - ahead - behind) / (0.01 * unit)

    directions, curvatures = whitening(information)
    if curvatures[0] < 1e-5 and not 0.5 < probe(directions[:, 0])[1] < 2:
        raise _flat(estimate.coordinates, directions[:, 0])
    for _, part, _ in estimate.coordinates.equations:
        if part.stop > part.start and 1e-13 * abs(estimate.value) < 0.01 * unit:
            direction = np.zeros(len(theta))
            direction[part] = whitening(information[part, part])[0] @ np.linspace(1, 2, part.stop - part.start)
            slope, share = probe(direction)
            if supplied and np.isfinite(share) and (abs(slope) > 0.02 or abs(share - 1) > 0.1):
                raise DataError("score= or hessian= is not the derivative of loglike. Check it, or leave it out.")
            if share < 0.5:
                raise NoEstimateError("The likelihood has a kink at its maximum, so it gives no standard errors.")


def confirm_reach(likelihood: Likelihood, theta: Array) -> None:
    """Stop an ascent that has come to where the likelihood can no longer be computed."""
    if (scale := free_scale(likelihood)) is not None:
        own = theta[likelihood.coordinates.slices[scale]]
        size = np.sqrt(own @ likelihood.coordinates.bases[scale].gram @ own)
        if size > LARGEST_LOG_SCALE and abs(column_means(likelihood, scale) @ own) > 0.99 * size:
            raise NoEstimateError(
                "The coefficients refer to a row where the variables of scale= are 0, which is so far from the data "
                "that they overflow. Centre those variables, as in scale='~ I(year - 2000)'."
            )
    if likelihood.problem.distribution.out_of_reach is None:
        return
    predictor, reason = likelihood.problem.distribution.out_of_reach
    beyond = theta.copy()
    beyond[likelihood.coordinates.slices[predictor]] += 0.3
    if np.isnan(likelihood.value(beyond)):
        raise OutOfReachError(reason, [likelihood.coordinates.param_slices[predictor].start])


def refuse_level_approach(likelihood: Likelihood, ascent: Newton) -> None:
    """Stop an ascent where a group's spread dwarfs the latent error of its rows, and their ratio no longer matters.

    The likelihood is then level to within the error of integrating it, in which any point could pass for a maximum.
    """
    distribution, coordinates, point = likelihood.problem.distribution, likelihood.coordinates, ascent.point
    if distribution.out_of_reach is None or ascent.distance > FARTHEST or not len(point.theta):
        return
    predictor, reason = distribution.out_of_reach
    variances = ascent.dispersion * (whitening(point.information)[0] ** 2).sum(axis=1)
    # Their ratio also grows as a constant scale shrinks.
    constants = [a for a in spread_predictors(distribution) if likelihood.problem.columns[a].intercept == 0]
    parts = [variances[coordinates.slices[a]] for a in constants if len(coordinates.bases[a].origin) == 1]
    if not any(part.sum() > UNDETERMINED_VARIANCE for part in parts):
        return

    def log_ratio(rows: Rows, _: list[Block], etas: list[PerRow]) -> list[float]:
        within = distribution.row_law.latent_variance(etas[:predictor])
        return [0.0 if within is None else rows.total(etas[predictor] - np.log(within) / 2), rows.total(1.0)]

    if np.divide(*likelihood.sum(point.theta, log_ratio)) > 1:
        raise OutOfReachError(reason, [coordinates.param_slices[predictor].start])


def confirm_scale(likelihood: Likelihood) -> None:
    """Refuse a scale whose columns add up to the intercept that it must do without."""
    coordinates, scale = likelihood.coordinates, free_scale(likelihood)
    if scale is None or any(likelihood.problem.sample.gather(lambda rows: rows.offsets[0] is not None)):
        return
    means, direction = column_means(likelihood, scale), np.zeros(coordinates.size)
    direction[coordinates.slices[scale]] = constant = np.linalg.solve(coordinates.bases[scale].gram, means)
    if means @ constant > 1 - 1 / SINGULAR:
        raise NoEstimateError(
            "Some columns of scale= add up to a constant in the informative rows, and the response cannot tell a "
            "constant scale from the size of the other coefficients. Leave one out.",
            _moved_along(coordinates, direction),
        )


def confirm_rank(likelihood: Likelihood, estimate: Estimate) -> None:
    """Refuse a point on a ridge between equations. If it curves, the likelihood falls along every straight line."""
    if likelihood.problem.distribution.has_maximum_unless_separated or len(estimate.coordinates.firsts) == 1:
        return
    directions, curvatures = whitening(estimate.information)
    if curvatures[0] < 1 / SINGULAR:
        raise _flat(estimate.coordinates, directions[:, 0])


def failure(ascent: Newton, coordinates: Coordinates, *, cut_short: bool) -> Exception:
    """Why an ascent did not arrive."""
    curves_up = ascent.iterations > 5 and whitening(ascent.point.information)[1][-1] < -1e-6
    if not cut_short and (curves_up or ascent.point.value > 1e6 * (1 + abs(ascent.path[0][1]))):
        return NoEstimateError("The likelihood has no maximum: it curves upwards, or rises without end.")
    if cut_short or (ascent.distance > FARTHEST and not _is_levelling_off(ascent.path)):
        return not_converged(f"Newton's method stopped after {ascent.iterations} steps", coordinates, ascent.path)
    directions, curvatures = whitening(ascent.point.information)
    latest = ascent.path[-1][0] - ascent.path[max(ascent.iterations - 5, 0)][0]
    return _flat(coordinates, directions[:, 0] if curvatures[0] < 1e-9 or not latest.any() else latest)


def _moved_along(coordinates: Coordinates, direction: Array) -> Array:
    """The positions of the parameters that a direction of theta moves."""
    movement = np.abs(coordinates.transform @ direction) * coordinates.sizes
    return np.flatnonzero(movement > 0.01 * movement.max())


def _flat(coordinates: Coordinates, direction: Array) -> NoEstimateError:
    return NoEstimateError(
        "The likelihood has no maximum: it is flat, or keeps rising ever more slowly as parameters run to infinity.",
        _moved_along(coordinates, direction),
    )


def _is_levelling_off(path: Path) -> bool:
    """Whether the parameters keep moving while the log-likelihood hardly does."""
    if len(path) < 50:
        return False
    (earlier, lower), (latest, higher) = path[-25], path[-1]
    return higher - lower < 1e-2 and np.abs(latest - earlier).max() > 1e-3 * np.abs(latest).max()


def not_converged(what: str, coordinates: Coordinates, path: Path) -> ConvergenceError:
    trace = [(coordinates.params(theta), value) for theta, value in path]
    return ConvergenceError(f"{what}, short of a maximum. The error's .trace has the path.", trace)


def _natural_information(likelihood: Likelihood, estimate: Estimate) -> list[tuple[slice, float, Array]]:
    """For each equation, its part of theta, and as a weight and a matrix the information of equally telling rows."""
    problem, coordinates, found = likelihood.problem, likelihood.coordinates, []
    for a in coordinates.firsts:
        part, gram = coordinates.slices[a], coordinates.bases[a].gram
        if len(gram):
            weight = (estimate.information.diagonal()[part] / gram.diagonal()).max()
            # A logarithm has a unit of its own, by which the information may have faded in every row.
            least = problem.sample.mean_weight if a and a in problem.distribution.fading else 0.0
            found.append((part, max(weight, least), gram))
    return found


def is_suspicious(likelihood: Likelihood, estimate: Estimate) -> bool:
    """On the way to a limit the information vanishes along some direction, while the design's cross-products do not."""
    covariance = estimate.inverse_information
    return not all(
        weight * np.vdot(covariance[part, part], gram) < SUSPICIOUS_VARIANCE
        for part, weight, gram in _natural_information(likelihood, estimate)
    )


def is_well_conditioned(estimate: Estimate) -> bool:
    """Whether the coordinates suit the information of all the rows, so that inverting it lost little."""
    return bool((estimate.inverse_information.diagonal() * estimate.information.diagonal() < WORST_INFLATION).all())


def confirm_descent(likelihood: Likelihood, estimate: Estimate) -> None:
    """Refuse a suspicious maximum unless the likelihood falls on both sides, along its least determined directions."""
    information, theta = estimate.information, estimate.theta
    natural = np.zeros_like(information)
    for part, weight, gram in _natural_information(likelihood, estimate):
        natural[part, part] = weight * gram
    axes = whitening(natural)[0]
    curvatures, directions = np.linalg.eigh(axes.T @ information @ axes)
    direction, problem = axes @ directions[:, 0], likelihood.problem
    unit = likelihood.dispersion(Point(theta, estimate.value, theta, information))
    # One standard error, unless that is so far that rounding in the direction itself would make the fall.
    reach = np.sqrt(unit) * min(1e6 * problem.sample.size**0.5, 1 / np.sqrt(max(curvatures[0], 1e-300)))
    level = estimate.value - 1e-13 * (abs(estimate.value) + unit)
    if any(likelihood.value(theta + side * reach * direction) >= level for side in (-1, 1)):
        raise _flat(estimate.coordinates, direction)
    for a in spread_predictors(problem.distribution):
        _confirm_spread(likelihood, estimate, a, unit, level)


def _confirm_spread(likelihood: Likelihood, estimate: Estimate, predictor: int, unit: float, level: float) -> None:
    """As a spread runs away the other parameters follow a curve, which every straight line soon leaves."""
    part, gram = likelihood.coordinates.slices[predictor], likelihood.coordinates.bases[predictor].gram
    if not len(gram) or not np.isfinite(estimate.inverse_information).all():
        return
    variances, directions = eigh(gram @ estimate.inverse_information[part, part] @ gram, gram)
    if unit * variances[-1] < 1:
        return
    held, direction = Held(likelihood, part), np.zeros(len(estimate.theta))
    direction[part] = directions[:, -1]
    for side in (-1, 1):
        if (start := held.point(estimate.theta + side * direction / 2)).is_finite:
            ascent = Newton(held, start)
            ascent.run(STEPS_TO_FOLLOW)
            if ascent.point.value >= level:
                raise _flat(estimate.coordinates, direction)


def is_unbounded(likelihood: Likelihood, start: Array, end: Array, arrived: bool) -> bool:
    """Whether a spread has shrunk to the rounding error of the predictor, or is well on its way there."""
    distribution, coordinates = likelihood.problem.distribution, likelihood.coordinates
    spreads = [(coordinates.bases[a], end[coordinates.slices[a]]) for a in spread_predictors(distribution)]
    if not spreads:
        return False
    basis = coordinates.bases[0]
    rounding = 1e-14 * basis.sizes @ np.abs(basis.origin + basis.transform @ end[coordinates.slices[0]])
    if arrived and rounding < 1e-5 and all(np.abs(part) @ np.sqrt(own.gram.diagonal()) < 3 for own, part in spreads):
        return False

    def shrunk(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[bool]:
        least = rounding + (0 if rows.offsets[0] is None else 1e-14 * np.abs(rows.offsets[0]))
        if not arrived:
            least = least + 1e-6 * distribution.units(coordinates.etas(rows, blocks, start))[0]
        escape = None if distribution.is_grouped else distribution.escape(rows.response)
        if escape is not None:
            # A row that is censored on one side has a likelihood of at most 1, however small its spread.
            first = coordinates.etas(rows, blocks, start)
            etas = [np.where(escape == 0, eta, at_first) for eta, at_first in zip(etas, first)]
        too_small = not distribution.is_opaque and np.any(distribution.units(etas)[0] < least)
        return [bool(too_small or distribution.collapsed(rows.response, etas))]

    return not distribution.is_discrete and bool(likelihood.sum(end, shrunk)[0])


def spread_predictors(distribution: Distribution) -> list[int]:
    return [a for a, role in enumerate(distribution.roles) if role == "spread"]
