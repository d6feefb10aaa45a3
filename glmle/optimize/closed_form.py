"""Estimates that have a formula."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array
from glmle.design.rows import Rows
from glmle.distributions.continuous import CensoredDistribution
from glmle.distributions.dispersed import Gaussian
from glmle.distributions.family import Family
from glmle.errors import DataError
from glmle.likelihood import Likelihood
from glmle.optimize.newton import newton_step
from glmle.optimize.start import initial_theta


def closed_form(likelihood: Likelihood) -> Array:
    """A weighted mean through the link, or least squares with the root mean square residual as its scale."""
    problem, distribution = likelihood.problem, likelihood.problem.distribution
    constant = [columns.intercept == 0 and len(columns.order) == 1 for columns in problem.columns]
    if isinstance(distribution, Gaussian) and distribution.link.name == "identity":
        # The log-likelihood is a parabola, so this solves the normal equations.
        return newton_step(likelihood.point(np.zeros(likelihood.coordinates.slices[0].stop)))[0]
    if isinstance(distribution, Family) and constant[0]:
        is_rate = distribution.link.name == "log" and distribution.variance(2.0) == 2.0

        def sums(rows: Rows) -> tuple[float, float]:
            size = rows.response.get("size", 1.0)
            exposure = 1.0 if rows.offset is None else np.exp(rows.offset) if is_rate else np.nan
            return rows.total(size * rows.response["y"]), rows.total(size * exposure)

        total, weight = problem.sample.sum(sums)
        if not np.isnan(weight):
            return np.array([distribution.link.eta(np.float64(total / weight))])
    if isinstance(distribution, CensoredDistribution) and distribution.law.name == "normal" and constant[1]:

        def is_plain(rows: Rows) -> bool:
            truncated = any(name.startswith("truncate") for name in rows.response)
            return not truncated and np.array_equal(rows.response["lower"], rows.response["upper"])

        if all(problem.sample.gather(is_plain)):
            return initial_theta(likelihood)
    raise DataError(
        "This model has no closed form. There is one for a single proportion, rate or mean, and for normal linear "
        "regression without censoring; use the default method otherwise."
    )
