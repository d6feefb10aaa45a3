"""What fitted curves are checked against, and the curves themselves: survival, hazard, calibration and counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows
from glmle.inference.effect_rows import Averaging
from glmle.inference.fit import Fit
from glmle.inference.prediction import fitted_part, quantities
from glmle.inference.scenarios import some_rows

MOST_ROWS_AVERAGED = 5_000


def weights_of(rows: Rows) -> Array:
    return for_each_row(rows.weighted(1.0), rows.size)


def counts_of(rows: Rows) -> Array:
    return for_each_row(1.0 if rows.counts is None else rows.counts, rows.size)


def etas_of(fit: Fit, rows: Rows) -> list[PerRow]:
    return fit.estimate.etas(fit.spec.distribution, rows, fit.estimate.coordinates.load(rows), fitted=True)


def quantile_bins(x: Array, count: int, occurrences: Array | None = None) -> Array:
    """Number the rows by up to `count` bins of about equal size. Equal values share a bin."""
    values, which = np.unique(x, return_inverse=True)
    sizes = np.bincount(which, occurrences)
    if len(values) <= count:
        return which
    middles = np.cumsum(sizes) - sizes / 2
    return np.unique((middles * count / sizes.sum()).astype(int), return_inverse=True)[1][which]


def representative(fit: Fit, part: Part) -> Part:
    """Of many rows, a few thousand with the same weighted distribution of predictors."""
    if part.rows.size <= MOST_ROWS_AVERAGED:
        return part
    order = np.lexsort([for_each_row(eta, part.rows.size) for eta in etas_of(fit, part.rows)])
    reached = np.cumsum(weights_of(part.rows)[order])
    share = reached[-1] / MOST_ROWS_AVERAGED
    few = some_rows(part, order[np.searchsorted(reached, share * (np.arange(MOST_ROWS_AVERAGED) + 0.5))])
    few.rows.weights = np.full(MOST_ROWS_AVERAGED, share)
    return few


def log_survival(fit: Fit, part: Part, times: Array) -> Array:
    """At each time, the logarithm of some rows' average survival, followed by its gradient."""
    recipe, quantity = fit.spec.dataset.recipe, quantities(fit.spec, "survival", {})[0]
    averaging = Averaging(recipe, fit.estimate, quantity, [])
    with np.errstate(all="ignore"):
        totals = [averaging.totals(fitted_part(recipe, part, quantity, {"time": time})) for time in times]
        lines = np.array([line[0] / weight for weight, line in totals])
        return np.column_stack([np.log(lines[:, 0]), lines[:, 1:] / lines[:, :1]])


def hazard(fit: Fit, part: Part, times: Array) -> Array:
    """The hazard of the average survival curve, which is that of the rows still at risk, with its gradient."""
    step = 1e-5 * np.ptp(times)
    with np.errstate(invalid="ignore"):
        return (log_survival(fit, part, times - step) - log_survival(fit, part, times + step)) / (2 * step)


def _quantiles_of_repeated(values: Array, counts: Array, shares: Array) -> Array:
    """The quantiles of `np.repeat(values, counts)`, which may be too long to build."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    first_and_last_ranks = np.column_stack([ends - counts[order], ends - 1]).ravel()
    return np.interp(shares * (ends[-1] - 1), first_and_last_ranks, np.repeat(values[order], 2))


class FollowUp(NamedTuple):
    """Rows that are exact or censored on the right."""

    entries: Array
    times: Array
    died: Array
    weights: Array
    counts: Array

    @classmethod
    def of(cls, rows: Rows) -> FollowUp | None:
        """None if some row is censored or truncated in another way."""
        lower, upper = rows.response["lower"], rows.response["upper"]
        if "truncate_right" in rows.response or np.any((lower < upper) & (upper < np.inf)):
            return None
        entries = for_each_row(rows.response.get("truncate_left", -np.inf), rows.size)
        return cls(entries, lower, lower == upper, weights_of(rows), counts_of(rows))

    def kaplan_meier(self) -> tuple[Array, Array]:
        """statsmodels' estimator cannot take weights together with delayed entry."""
        at, which = np.unique(self.times[self.died], return_inverse=True)

        def weight_before(values: Array) -> Array:
            order = np.argsort(values)
            return np.concatenate([[0], np.cumsum(self.weights[order])])[np.searchsorted(values[order], at)]

        deaths = np.bincount(which, self.weights[self.died], len(at))
        at_risk = np.maximum(weight_before(self.entries) - weight_before(self.times), deaths)
        return at, np.cumprod(1 - deaths / at_risk)

    def rates(self, start: float) -> tuple[Array, Array]:
        """The edges of periods with about as many events each, and each period's events per unit of time at risk."""
        events, counts = self.times[self.died], self.counts[self.died]
        shares = np.linspace(0, 1, min(int(counts.sum()) // 40, 10) + 1)[1:-1]
        inner = _quantiles_of_repeated(events, counts, shares) if len(shares) else shares
        edges = np.unique([start, *inner, self.times.max()])
        periods = np.clip(np.searchsorted(edges, events) - 1, 0, None)
        exposure = np.diff(
            [self.weights @ (np.minimum(self.times, t) - np.clip(self.entries, start, t)) for t in edges]
        )
        return edges, np.bincount(periods, self.weights[self.died], len(edges) - 1) / exposure


def calibration(rows: Rows, predicted: Array, observed: Array, bins: int) -> tuple[Array, Array, Array]:
    """For each bin of predicted probabilities: their mean, the observed share, and the effective sample size."""
    codes, trials = quantile_bins(predicted, bins, counts_of(rows)), rows.response.get("size", 1.0)
    weights = weights_of(rows) * trials
    totals = np.bincount(codes, weights)
    squares = np.bincount(codes, weights**2 / trials / (1 if rows.counts is None else rows.counts))
    mean, share = (np.bincount(codes, weights * each) / totals for each in (predicted, observed))
    return mean, share, totals**2 / squares


def count_frequencies(fit: Fit, part: Part, edges: Array) -> tuple[Array, Array]:
    """How many rows have a count from each edge up to the next, and how many the fit expects."""
    observed = np.histogram(part.rows.response["y"], edges - 0.5, weights=weights_of(part.rows))[0]
    rows = representative(fit, part).rows
    with np.errstate(all="ignore"):
        etas, bounds = etas_of(fit, rows), fit.spec.distribution.probability_bounds
        below = [rows.total(bounds(rows.response | {"y": np.full(rows.size, edge)}, etas)[0]) for edge in edges]
    return observed, np.diff(below).clip(0)
