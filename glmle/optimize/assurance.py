"""Evidence that a maximum is the highest, which spares the search for others.

Where a model describes many rows, one maximum lies near the truth and stands above all the rest. There the outer
product of the scores equals the information. At any other maximum it does not, since some rows are fitted badly.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag, eigh

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.likelihood import Likelihood
from glmle.optimize.estimate import Estimate
from glmle.optimize.search import PINNED, mean_variance
from glmle.optimize.verdicts import spread_predictors

FEWEST_ROWS_EACH = 100
MOST_LEVERAGE = 0.03
MOST_MISFIT = np.log(1.5)
# A spread's looseness is the standard error that one row would give it. The looser it is, the less misfit it takes to
# favour a distant value. The scale of a binary response, which is over the first bound, needs hardly any.
LOOSEST_SCALE, LOOSEST_CORRELATION = 1.5, 6.0
MOST_MISFIT_TIMES_LOOSENESS = 2.0


def needs_no_search(likelihood: Likelihood, estimate: Estimate) -> bool:
    """Whether to do without other starts."""
    return _is_described(likelihood, estimate, LOOSEST_SCALE) and not _has_lone_rows(likelihood)


def needs_no_walk(likelihood: Likelihood, estimate: Estimate) -> bool:
    """Whether to do without a correlation's profile. At any one correlation, lone rows make no second maximum."""
    return _is_described(likelihood, estimate, LOOSEST_CORRELATION)


def _is_described(likelihood: Likelihood, estimate: Estimate, loosest: float) -> bool:
    """Whether the rows are many, pin down every spread, and are as the model says that they should be."""
    distribution, sample = likelihood.problem.distribution, likelihood.problem.sample
    if estimate.limit is not None or estimate.edge is not None or estimate.penalty is not None:
        return False
    if distribution.is_grouped or not 0 < FEWEST_ROWS_EACH * len(estimate.theta) <= sample.size:
        return False
    widths = {a: len(estimate.coordinates.bases[a].free) for a in spread_predictors(distribution)}
    variances = [mean_variance(estimate, a) / width for a, width in widths.items() if width]
    variance = np.max(variances, initial=0.0) * sample.mean_weight
    if not (variance < PINNED and (looseness := np.sqrt(variance * sample.count)) < loosest):
        return False
    misfit = _misfit(likelihood, estimate)
    return bool(misfit < MOST_MISFIT and misfit * looseness < MOST_MISFIT_TIMES_LOOSENESS)


def _misfit(likelihood: Likelihood, estimate: Estimate) -> float:
    """The range, over all directions, of the log ratio of the scores' variance to the information."""
    distribution, coordinates = likelihood.problem.distribution, likelihood.coordinates

    def outer_product(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        score = distribution.first_derivatives(rows.prepared(distribution.prepare), etas).score
        return [coordinates.matrix(blocks, [rows.weighted(score[a] * score[b]) for a, b in pairs(len(score))])]

    try:
        ratios = eigh(likelihood.sum(estimate.theta, outer_product)[0], estimate.information, eigvals_only=True)
    except ValueError:  # Either is not finite, or the information is not definite.
        return np.inf
    return np.log(ratios[-1] / ratios[0]) if ratios[0] > 0 else np.inf


def _has_lone_rows(likelihood: Likelihood) -> bool:
    """Whether a few rows decide some coefficient, as a rare level's or an outlier's do. They are a small sample."""
    coordinates, sample = likelihood.coordinates, likelihood.problem.sample
    inverses = {a: np.linalg.inv(coordinates.bases[a].gram * sample.size) for a in coordinates.firsts}
    metric = block_diag(*inverses.values())

    def has_any(rows: Rows, blocks: list[Block], _: list[PerRow]) -> list[bool]:
        return [any(np.any(coordinates.quadratic(blocks, metric, a, a) > MOST_LEVERAGE) for a in inverses)]

    return bool(likelihood.sum(np.zeros(coordinates.size), has_any)[0])
