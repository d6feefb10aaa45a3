"""A subsample of many rows, whose fit is a cheap start. It decides nothing else."""

from __future__ import annotations

from glmle.arrays import Array
from glmle.errors import NoEstimateError, NotFiniteError
from glmle.likelihood import Likelihood, Point, Problem
from glmle.optimize.newton import Newton, newton_step
from glmle.optimize.start import own_starts
from glmle.optimize.steps import steps_for


def pilot_of(problem: Problem) -> Problem | None:
    """None if the rows are too few to gain by one."""
    widest = max(len(plan.order) for plan in problem.columns)
    size = max(3_000, 60 * widest, min(problem.sample.size // 32, 100_000))
    if problem.sample.size < 5 * size:
        return None
    # Whole groups may make it larger than was asked.
    subsample = problem.sample.thin(size)
    return problem.on(subsample) if 3 * subsample.size <= problem.sample.size else None


def from_pilot(likelihood: Likelihood, subsample: Problem, theta: Array | None = None) -> Point | None:
    pilot = Likelihood(subsample, likelihood.coordinates)
    try:
        first = pilot.point(next(own_starts(pilot)) if theta is None else theta)
    except (NotFiniteError, NoEstimateError):
        return None
    if not first.is_finite:
        return None
    ascent = Newton(pilot, first, steps_for(pilot))
    # Stopping early leaves moderate values where the subsample happens to be separated.
    ascent.run(10, within=1.5)
    theta = ascent.point.theta + (ascent.step if ascent.concave and ascent.distance < 1.5 else 0)
    ratio = likelihood.problem.sample.size / subsample.sample.size
    start = likelihood.point(theta, ratio * ascent.point.information if ascent.distance < 1.5 else None)
    if start.borrowed and start.is_finite:
        # The subsample's information will do for one step, unless the score shows that it is unlike the whole.
        step, concave = newton_step(start)
        if not concave or start.score @ step > 3 * (len(theta) + 3) * ratio * likelihood.dispersion(start):
            start = likelihood.point(theta)
    # A subsample that misses some rare rows can predict them absurdly, so it must do about as well on all of them.
    each, pilot_each = start.value / likelihood.problem.sample.size, first.value / subsample.sample.size
    return start if start.is_finite and each > pilot_each - 10 * (1 + abs(pilot_each)) else None
