"""Likelihood-ratio intervals for the predictions that a limit takes to the end of their range."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special
from scipy.optimize import brentq

from glmle.arrays import Array
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.distributions.derivatives import Derivatives
from glmle.inference.fit import Fit
from glmle.inference.prediction import Quantity
from glmle.likelihood import Likelihood, Point, chain_rule
from glmle.optimize.newton import Newton
from glmle.optimize.request import Request, starts
from glmle.optimize.steps import steps_for
from glmle.parallel import one_blas_thread

# Each distinct row takes about a hundred passes over the data.
MOST_ROWS = 50
# On the log or logit scale, a prediction this far out has rounded to the end of its range.
FARTHEST = 36.0


@dataclass
class _Pulled(Likelihood):
    """The likelihood, less a penalty that draws one row's prediction towards a target.

    Whatever the target, the maximum is a point of that prediction's profile.
    """

    quantity: Quantity
    row: Rows
    target: float = 0.0
    # The distance from the target that costs one unit of log-likelihood.
    unit: float = 1.0

    def prediction(self, theta: Array) -> Derivatives:
        etas = self.coordinates.etas(self.row, self.coordinates.load(self.row), theta)
        return self.quantity.derivatives([for_each_row(eta, 1) for eta in etas], self.row.response)

    def stretched(self, theta: Array) -> Derivatives:
        """The prediction on a scale where its range has no ends."""
        at, (lowest, highest) = self.prediction(theta), self.quantity.range(self.row.response)
        if np.isfinite(lowest):
            return (at - lowest).log() - (highest - at).log() if np.isfinite(highest) else (at - lowest).log()
        return -(highest - at).log() if np.isfinite(highest) else at

    def point(self, theta: Array, information: Array | None = None) -> Point:
        free, gap = super().point(theta), self.stretched(theta) - self.target
        penalty = gap * gap * (-self.dispersion(free) / self.unit**2)
        value, score, curvature = chain_rule(self.row, self.coordinates.load(self.row), self.coordinates, penalty)
        return Point(theta, free.value + value, free.score + score, free.information + curvature)


def _inner_end(fit: Fit, pulled: _Pulled, start: Array, limit: float, cutoff: float) -> float:
    """The prediction farthest from its limit at which the profile is within the cut-off."""
    lowest, highest = (np.ravel(end)[0] for end in pulled.quantity.range(pulled.row.response))
    outward, thetas = 1 if limit == highest else -1, [start]
    if np.isinf(lowest) and np.isinf(highest):
        etas = pulled.coordinates.etas(pulled.row, pulled.coordinates.load(pulled.row), start)
        pulled.unit = float(np.ravel(fit.spec.distribution.units(etas)[pulled.quantity.predictor or 0])[0])

    @cache
    def solved(target: float) -> tuple[float, float]:
        """By how much the root of the deviance exceeds the cut-off, and the prediction there."""
        pulled.target = target
        ascent = Newton(pulled, pulled.point(thetas[-1]), steps_for(pulled))
        while ascent.status == "running" and ascent.distance > 1e-5 and ascent.iterations < 100:
            ascent.run(ascent.iterations + 1)
        if not ascent.distance < 1e-2:
            raise FloatingPointError
        thetas.append(ascent.point.theta)
        drop = (fit.estimate.value - pulled.value(thetas[-1])) / fit.dispersion
        return np.sqrt(2 * max(drop, 0)) - cutoff, float(np.ravel(pulled.prediction(thetas[-1]).value)[0])

    here = float(np.ravel(pulled.stretched(start).value)[0])
    here = here if np.isfinite(here) else 0.0
    is_inside = solved(here)[0] < 0
    for doubling in range(40):
        there = here + (-outward if is_inside else outward) * pulled.unit * 2**doubling
        if np.isfinite([lowest, highest]).all() and abs(there) > FARTHEST:
            if abs(here) >= FARTHEST:
                return highest if there > 0 else lowest
            there = np.sign(there) * FARTHEST
        if (solved(there)[0] < 0) != is_inside:
            return solved(brentq(lambda target: solved(target)[0], here, there, xtol=1e-8 * pulled.unit))[1]
        here = there
    return np.nan


def fill_intervals(fit: Fit, alpha: float, quantity: Quantity, rows: Rows, values: Array) -> None:
    """Give an interval to each prediction at a limit. `values` has the columns predicted, se, lower and upper."""
    lowest, highest = quantity.range(rows.response)
    wanting = np.flatnonzero(np.isnan(values[:, 1]) & ((values[:, 0] == lowest) | (values[:, 0] == highest)))
    if not len(wanting) or fit.estimate.edge is not None:
        return
    some = replace(rows.take(wanting), weights=None, counts=None)
    columns = [for_each_row(each, some.size) for each in (*some.response.values(), *some.offsets) if each is not None]
    table = np.column_stack([*columns, *(design.load().dense() for design in some.designs)])
    _, first, which = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if len(first) > MOST_ROWS:
        return

    problem, ends = fit.spec.problem, np.full(len(first), np.nan)
    with one_blas_thread, np.errstate(all="ignore"), fit.spec.dataset.one_check():
        coordinates = problem.coordinates({})
        start = next(starts(Likelihood(problem, coordinates), Request())).theta
        for k, position in enumerate(first):
            pulled = _Pulled(problem, coordinates, quantity, some.take(position[None]))
            try:
                ends[k] = _inner_end(fit, pulled, start, values[wanting[position], 0], -special.ndtri(alpha / 2))
            except (FloatingPointError, np.linalg.LinAlgError):
                continue
    both = np.column_stack([values[wanting, 0], ends[which.ravel()]])
    values[wanting, 2:] = np.column_stack([both.min(axis=1), both.max(axis=1)])
