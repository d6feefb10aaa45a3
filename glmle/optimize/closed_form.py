"""Estimates that have a formula."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.likelihood import Likelihood
from glmle.optimize.newton import newton_step
from glmle.optimize.start import initial_theta


def closed_form(likelihood: Likelihood) -> Array:
    """A weighted mean through the link, or least squares with the root mean square residual as its scale."""
    problem, distribution = likelihood.problem, likelihood.problem.distribution
    constant = [columns.intercept == 0 and len(columns.order) == 1 for columns in problem.columns]
    if all(constant[1:]) and all(problem.sample.gather(lambda rows: distribution.is_least_squares(rows.response))):
        if len(constant) > 1:
            return initial_theta(likelihood)
        # The log-likelihood is a parabola, so this solves the normal equations.
        return newton_step(likelihood.point(np.zeros(likelihood.coordinates.size)))[0]
    if distribution.family is not None and constant[0]:

        def sums(rows: Rows) -> list[float]:
            terms = distribution.pooled(rows.response, rows.offsets[0]) or (np.nan, np.nan)
            return [rows.total(term) for term in terms]

        total, weight = problem.sample.sum(sums)
        if not np.isnan(weight):
            return np.array([distribution.family.link.eta(np.float64(total / weight))])
    raise DataError(
        "This model has no closed form. There is one for a single proportion, rate or mean, and for normal linear "
        "regression without censoring; use the default method otherwise."
    )
