"""Safeguarded Newton-Raphson, and the one test of convergence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from glmle.algebra import LARGE, solve_definite
from glmle.arrays import Array
from glmle.likelihood import Objective, Point
from glmle.optimize.steps import Steps

# Each iterate with its log-likelihood.
Path: TypeAlias = list[tuple[Array, float]]

# "flat": the log-likelihood has stopped rising but its curvature has not settled, as on the way to infinity.
Status: TypeAlias = Literal["running", "converged", "flat", "stalled"]

# A method that ends farther than this from the maximum, in standard errors, has failed.
FARTHEST = 0.01
MOST_ITERATIONS = 200
# A fit that has not converged after this many steps is tested for separation.
STEPS_BETWEEN_CHECKS = 12

# The last step is not followed by a pass if it would change the information by less than this share.
DRIFT = 1e-10


def whitening(information: Array) -> tuple[Array, Array]:
    """Directions of unit curvature whatever its sign, as columns, and the scaled curvatures, lowest first."""
    scale = np.sqrt(np.abs(information.diagonal()))
    scale = np.where(scale > 1e-140, scale, max(scale.max(initial=0), 1e-140) if scale.any() else 1.0)
    curvatures, directions = np.linalg.eigh(np.clip(information / scale / scale[:, None], -1e100, 1e100))
    floor = 1e-10 * max(np.abs(curvatures).max(initial=0), 1.0)
    return directions / scale[:, None] / np.sqrt(np.maximum(np.abs(curvatures), floor)), curvatures


def newton_step(point: Point) -> tuple[Array, bool]:
    """The Newton step and True; or where the log-likelihood is not concave, an uphill step and False."""
    if not isinstance(point.information, np.ndarray):
        # Absorbed effects have an operator in place of a matrix.
        return point.information.step(point.score)
    if (step := solve_definite(point.information, point.score)) is not None:
        return step, True
    directions, _ = whitening(point.information)
    return directions @ (point.score @ directions), False


class Newton:
    """An ascent that can be paused, so that the caller may ask meanwhile whether a maximum exists."""

    def __init__(
        self,
        objective: Objective,
        start: Point,
        steps: Steps | None = None,
        *,
        drift: float = DRIFT,
        tol: float | None = None,
        borrow: bool = False,
    ) -> None:
        self.objective, self.most_drift, self.tol, self.may_borrow = objective, drift, tol, borrow
        self.steps = steps or Steps()
        self.status: Status = "running"
        self.maximum_exists = False
        # Whether the last step was shortened because the log-likelihood was not finite ahead.
        self.blocked = False
        self.path: Path = []
        # The standard errors travelled since the information was last computed, and how much it changed over them.
        self.taken, self.drift = np.inf, np.inf
        self.distance = np.inf
        self.point = start
        # The matrix from which the coming step was found.
        self.curvature: Array = start.information
        self._arrive(start)

    @property
    def iterations(self) -> int:
        return len(self.path) - 1

    def _arrive(self, point: Point) -> None:
        # A large information may have a diagonal block, which a correction would fill in.
        if point.borrowed and self.path and len(point.theta) < LARGE:
            self.curvature = _corrected(self.curvature, point.theta - self.point.theta, self.point.score - point.score)
        else:
            self.curvature = self.steps.curvature(point)
        self.point = point
        self.path.append((point.theta, point.value))
        self.step, self.concave = newton_step(Point(point.theta, point.value, point.score, self.curvature))
        self.dispersion = self.objective.dispersion(point)
        self.gain = max(float(point.score.dot(self.step)), 0.0)
        self.previous_distance = self.distance
        # How far away the maximum appears to be, in standard errors.
        self.distance = (self.gain / self.dispersion) ** 0.5

    def run(self, until: int, *, within: float = 0.0, pause_if_blocked: bool = False) -> Status:
        """Step until the ascent ends, has taken `until` steps in all, or is `within` some standard errors."""
        while self.status == "running" and self.iterations < until and not (self.distance < within and self.concave):
            before = self.point
            length = self._advance()
            if self.status == "running":
                self._judge(before, length + (self.taken if before.borrowed else 0))
            if pause_if_blocked and self.blocked:
                break
        return self.status

    def pauses(self, maxiter: int, *, has_maximum: bool, if_blocked: bool = False) -> Iterator[tuple[bool, bool]]:
        """Run to the end, saying now and then whether the ascent has ended, and whether it has arrived at a maximum.

        If the likelihood `has_maximum` once the caller's checks have passed, the ascent goes on across a flat stretch.
        """
        while True:
            status = self.run(min(self.iterations + STEPS_BETWEEN_CHECKS, maxiter), pause_if_blocked=if_blocked)
            ended = status != "running" or self.iterations >= maxiter
            arrived = status == "converged" or (ended and self.is_near_maximum)
            yield ended, arrived
            if status == "flat" and not arrived and has_maximum:
                self.status, self.maximum_exists = "running", True
            elif ended:
                return

    def _advance(self) -> float:
        """Take as much of the step as raises the log-likelihood, and return its length in standard errors."""
        point, step, gain, distance = self.point, self.step, self.gain, self.distance
        if not self.concave and distance < FARTHEST and isinstance(point.information, np.ndarray):
            directions, curvatures = whitening(point.information)
            if curvatures[0] < -1e-6:
                # A saddle or a minimum: leave it along the direction that curves upwards most.
                downhill = directions[:, 0] @ point.score < 0
                step, gain = directions[:, 0] * (-1 if downhill else 1) * self.dispersion**0.5, 0.0
                distance = 1.0
        fraction = self.steps.longest_fraction(point.theta, step)
        if fraction < 0.1 and gain:
            # Shortening the whole step for the sake of one flat direction would stall the others.
            step, _ = newton_step(point._replace(information=point.information + self.steps.damping(point)))
            gain, fraction = float(point.score @ step), self.steps.longest_fraction(point.theta, step)
        borrow, self.blocked = self._should_borrow(), False
        for _ in range(150):
            theta = self.steps.moved(point.theta, fraction * step)
            trial = self.objective.point(theta, point.information if borrow and fraction == 1 else None)
            rise = trial.value - point.value
            if trial.is_finite and (rise >= 1e-3 * fraction * gain or -rise <= self._noise(trial, step)):
                # Down the steep side of an exponential, Newton's steps are far too short.
                crawling = self.iterations >= 5 and distance > 1 and 0.3 * gain < trial.score @ step < gain
                if crawling and fraction == 1:
                    trial, fraction = self._extend(trial, step)
                self._arrive(trial)
                return fraction * distance
            self.blocked |= not trial.is_finite
            parabola = fraction * gain / (2 * (fraction * gain - rise)) if trial.is_finite else 0.25
            fraction *= min(max(parabola, 0.1), 0.5)
            # Where an outlier's curvature has underflowed, a wall may stand very near with no sign of it.
            shortest = 1e-9 if -rise < self.dispersion else 1e-20
            if (fraction * distance < shortest and fraction < shortest) or (theta == point.theta).all():
                break
        self.status = "stalled"
        return 0.0

    def _noise(self, trial: Point, step: Array) -> float:
        """Near the maximum, or where the slope vanishes as predicted, a small fall can only be rounding error."""
        point, near = self.point, self.distance < FARTHEST
        noise = 1e-14 * abs(point.value)
        if self.concave and (near or abs(trial.score @ step) < 0.1 * self.gain):
            rounding = 1e-14 * np.abs(point.information.diagonal()) @ (point.theta**2 + 1)
            noise += min(rounding + near * 1e-3 * self.dispersion, 1 + self.gain)
        return noise

    def _should_borrow(self) -> bool:
        """On many rows the information is half the cost of a pass, and barely changes near the maximum."""
        if not (self.may_borrow and self.concave):
            return False
        if not self.point.borrowed:
            return 1e-2 < self.distance < max(5, len(self.step) ** 0.5) and self.iterations < 3
        # Go on while that converges quickly, until a fresh pass is likely to be the last.
        rate = self.distance / self.previous_distance
        return rate < 0.05 and rate**2 * self.distance > self.most_drift * self.taken

    def _extend(self, best: Point, step: Array) -> tuple[Point, float]:
        start, fraction = self.point.theta, 1.0
        while fraction < 1e6 and self.steps.longest_fraction(start, 2 * fraction * step) == 1:
            trial = self.objective.point(self.steps.moved(start, 2 * fraction * step))
            if not (trial.is_finite and trial.value > best.value and trial.score @ step > 0):
                break
            best, fraction = trial, 2 * fraction
        return best, fraction

    def _judge(self, before: Point, taken: float) -> None:
        self.taken, self.drift = taken, np.inf
        if self.point.value > 1e12 * (1 + abs(self.path[0][1])):
            self.status = "stalled"
        if self.distance > FARTHEST or self.point.borrowed or taken == np.inf:
            return
        if self.concave:
            self.drift = _drift(before.information, self.point.information, self.step)
            settled = self.distance < 1e-3 and self.drift * self.distance <= self.most_drift * taken
            at_rounding = self.drift < 1e-3 and self.distance >= 0.9 * taken
            asked = self.tol is not None and self.distance < self.tol and self.is_near_maximum
            if settled or at_rounding or asked:
                self.status = "converged"
                if not at_rounding:
                    self.point = self.point._replace(
                        theta=self.point.theta + self.step, value=self.point.value + self.gain / 2
                    )
                    self.path.append((self.point.theta, self.point.value))
                return
        if self.distance < 1e-9 and taken < 1e-8 and not self.maximum_exists:
            self.status = "flat"

    @property
    def is_near_maximum(self) -> bool:
        """Whether an ascent that was cut short is close enough to a maximum all the same."""
        return self.concave and self.distance <= FARTHEST and self.drift * self.distance <= 0.05 * self.taken


def _corrected(information: Array, move: Array, fall: Array) -> Array:
    """The BFGS update, after which the information accounts for the fall in the score over the last move."""
    expected = information @ move
    if not (move @ fall > 0 and move @ expected > 0):
        return information
    return information + np.outer(fall, fall / (move @ fall)) - np.outer(expected, expected / (move @ expected))


def _drift(before: Array, after: Array, step: Array) -> float:
    """The relative change in curvature, along each axis and along the coming step."""
    axes = abs(before.diagonal() / after.diagonal() - 1).max(initial=0)
    curvature = _along(after, step)
    return float(max(axes, abs(_along(before, step) / curvature - 1)) if curvature > 0 else axes)


def _along(information: Any, step: Array) -> float:
    return information.dot(step).dot(step) if isinstance(information, np.ndarray) else information.along(step)
