"""Iteratively reweighted least squares with R's start and stopping rule, which give R's printed digits."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Derivatives
from glmle.distributions.family import Family
from glmle.likelihood import Likelihood, Point, chain_rule, row_derivatives
from glmle.optimize.newton import Path, newton_step
from glmle.optimize.verdicts import not_converged

R_MAXITER, R_TOLERANCE = 25, 1e-8


def irls(likelihood: Likelihood, family: Family, start: Array | None, maxiter: int | None, tol: float | None) -> Path:
    """R's iterates. The first is not a theta unless `start` is given, since R starts from means."""
    coordinates = likelihood.coordinates
    maxiter, tol = R_MAXITER if maxiter is None else maxiter, tol or R_TOLERANCE

    def scoring(theta: Array, from_means: bool = False) -> Point:
        def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> tuple[float, Array, PerRow]:
            at = [family.link.eta(family.initial_mean(rows.response))] if from_means else etas
            value, (slope,), _ = row_derivatives(family, rows, at)
            (weight,) = family.information(rows.response, at)
            working = Derivatives(value, (slope + weight * (at[0] - etas[0]),), (-weight,))
            return chain_rule(rows, blocks, coordinates, working)

        return Point(theta, *likelihood.sum(theta, of_block))

    point = scoring(np.zeros(coordinates.size), from_means=True) if start is None else scoring(start)
    path: Path = [(point.theta if start is not None else point.theta * np.nan, point.value)]
    for iteration in range(maxiter):
        if not point.is_finite:
            break
        step, _ = newton_step(point)
        trial = scoring(point.theta + step)
        # R halves a step that leaves the domain, except its first, when it has no coefficients to fall back on.
        for _ in range(maxiter if iteration or start is not None else 0):
            if trial.is_finite:
                break
            step = step / 2
            trial = scoring(point.theta + step)
        path.append((trial.theta, trial.value))
        if trial.is_finite and abs(trial.value - point.value) < tol * (abs(trial.value) + 0.05):
            return path
        point = trial
    raise not_converged("R's iterations fail on these data (the default method does not need them)", coordinates, path)
