"""The errors of Heckman's two steps, which allow for the first step's estimates in the second."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.inference.fit import Fit
from glmle.parallel import one_blas_thread

# The kinds of covariance that need no likelihood and no leverage.
KINDS = ("corrected", "HC0", "HC1", "robust", "cluster", "survey", "HAC", "bootstrap")


def _products(fit: Fit, triangle: Callable[[Any, Any], Sequence[PerRow]]) -> Array:
    coordinates = fit.estimate.coordinates

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        return [coordinates.matrix(blocks, [rows.weighted(w) for w in triangle(rows.response, etas)])]

    return fit.likelihood.sum(fit.estimate.theta, of_block)[0]


def bread(fit: Fit) -> Array:
    """How the estimates move with each step's scores. It is not symmetric, since the first ignores the second."""
    steps: Any = fit.spec.distribution
    feedback, apart = _products(fit, steps.feedback), fit.estimate.inverse_information
    for a in steps.stages[0].predictors:
        feedback[fit.estimate.coordinates.slices[a]] = 0
    return apart - apart @ feedback @ apart


def implied(fit: Fit) -> dict[str, float]:
    """The outcome's standard deviation and its correlation with selection, which chance can take past 1."""
    steps: Any = fit.spec.distribution

    def totals(rows: Rows, _: list[Block], etas: list[PerRow]) -> list[float]:
        return list(map(rows.total, steps.error_variances(rows.response, etas)))

    def deviation() -> float:
        with one_blas_thread, np.errstate(all="ignore"):
            return float(np.sqrt(np.divide(*fit.likelihood.sum(fit.estimate.theta, totals))))

    sd = fit.figure("two_step_sd", deviation)
    return {"sd": sd, "rho": fit.estimate.solution[-1] / sd}


def corrected(fit: Fit) -> Array:
    """Heckman's covariance. As in Stata, a correlation past 1 is taken as 1, which keeps every variance positive."""
    steps: Any = fit.spec.distribution
    sd, moves = max(implied(fit)["sd"], abs(fit.estimate.solution[-1])), bread(fit)
    return moves @ _products(fit, lambda response, etas: steps.score_variances(response, etas, sd**2)) @ moves.T
