"""The bootstrap covariance, resampling rows or whole clusters."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from glmle.arrays import Array
from glmle.design.partitions import Partitions
from glmle.errors import ConvergenceError, DataError, NoEstimateError, SeparationWarning, warn
from glmle.inference.clusters import clustering
from glmle.inference.fit import Fit
from glmle.inference.groupings import bind_groupings
from glmle.optimize.methods import maximum
from glmle.optimize.request import Request

SECONDS_BEFORE_PROGRESS = 2.0


def bootstrap(
    fit: Fit, reps: int = 999, seed: Any = 0, groups: Any = None, progress: bool | None = None
) -> tuple[str, Array, int | None]:
    """A description, the covariance of theta, and the clusters' degrees of freedom.

    By default the progress bar appears once the wait is noticeable.
    """
    dataset, estimate, problem = fit.spec.dataset, fit.estimate, fit.spec.problem
    part = dataset.only_part("The bootstrap")
    if not isinstance(reps, int | np.integer) or reps < 2:
        raise DataError(f"reps must be a whole number of at least 2, not {reps!r}.")
    if not estimate.has_finite_params or estimate.edge is not None:
        raise DataError("cov_type='bootstrap' does not hold when an estimate is infinite or on the edge of the domain.")
    rows, codes, units = part.rows, None, "rows"
    if groups is not None or fit.spec.is_grouped:
        ways = [None] if groups is None else bind_groupings(dataset, groups)
        if len(ways) > 1:
            raise DataError("cov_type='bootstrap' can resample only one way of clustering.")
        rows, codes, _ = clustering(fit, ways[0])(part)
        if (count := int(codes.max()) + 1) < 2:
            raise DataError("A cluster bootstrap needs at least two clusters, but groups has one.")
        units = f"{count} {'groups' if groups is None else 'clusters'}"
    generator, times = np.random.default_rng(seed), 1.0 if rows.counts is None else rows.counts
    sampling = rows.weighted(np.ones(rows.size)) / times
    # The unit to which each observation belongs, so that frequency weights act as repeated rows.
    owners = np.arange(rows.size) if rows.counts is None else np.repeat(np.arange(rows.size), np.intp(times))
    held = dict.fromkeys(estimate.aliased.tolist(), 0.0)
    request = Request(
        held, estimate.solution, tol=1e-3, firth=estimate.penalty is not None, search=bool(estimate.rivals)
    )

    def replicate() -> Array | None:
        counts: Array
        if codes is None:
            counts = np.bincount(owners[generator.integers(len(owners), size=len(owners))], minlength=rows.size)
        else:
            counts = times * np.bincount(generator.integers(count, size=count), minlength=count)[codes]
        chosen = np.flatnonzero(counts)
        drawn = rows.take(chosen)
        drawn.counts, drawn.weights = counts[chosen], counts[chosen] * sampling[chosen]
        try:
            refit = maximum(problem.on(replace(problem.sample, parts=Partitions([drawn]), size=drawn.size)), request)
        except (NoEstimateError, ConvergenceError):
            return None
        is_estimated = refit.has_finite_params and not len(refit.aliased)
        return estimate.coordinates.theta(refit.solution) if is_estimated else None

    delay = SECONDS_BEFORE_PROGRESS if progress is None else 0
    bar = tqdm(range(reps), "bootstrap", delay=delay, disable=progress is False, leave=False)
    draws = [theta for _ in bar if (theta := replicate()) is not None]
    lost = f"{reps - len(draws)} of {reps} resamples had no finite estimate of every parameter"
    if len(draws) < max(reps / 2, 2):
        raise DataError(f"cov_type='bootstrap' does not hold here: {lost}.")
    if len(draws) < 0.95 * reps:
        warn(f"{lost}, so the bootstrap errors are too small.", SeparationWarning)
    description = f"bootstrap ({reps} resamples of {units}" + (f"; {lost})" if len(draws) < reps else ")")
    return description, np.atleast_2d(np.cov(np.array(draws), rowvar=False)), None if codes is None else count - 1
