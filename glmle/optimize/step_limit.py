"""The limit at which a mixture's share becomes a step, because the rows at one extreme of a covariate are all alike.

If those rows are all zeros, say, a structural zero can be certain in them and impossible in the rest. No ascent need
lead there, since on the way the likelihood falls in the rows next to the step.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import for_each_row
from glmle.design.rows import Rows, Sample
from glmle.likelihood import Likelihood
from glmle.likelihood.forms import with_limits
from glmle.optimize.estimate import Estimate
from glmle.optimize.infinite import Solver, marked_limit
from glmle.optimize.request import Request

STEPS_TRIED = 3


def step_limit(likelihood: Likelihood, estimate: Estimate, request: Request, solve: Solver) -> Estimate | None:
    """The highest step that is higher than the estimate, which becomes its rival."""
    best, theta = estimate, likelihood.coordinates.theta(estimate.solution)
    # What a step leaves is no mixture, and needs no search.
    request, noise = replace(request, search=False), 1e-6 * likelihood.problem.sample.mean_weight
    for predictor in likelihood.problem.distribution.mixing:
        for marked in _Steps(likelihood, predictor, theta).widest(likelihood.problem.sample):
            best = marked_limit(likelihood, marked, predictor, theta, best.value + noise, request, solve) or best
    if best is estimate:
        return None
    rise = best.height - estimate.height
    return replace(best, rivals=sorted({*best.rivals, rise, *(rise + gap for gap in estimate.rivals)}))


class _Steps:
    """A step up or down along each of a predictor's free columns, and along the predictor as theta has it."""

    def __init__(self, likelihood: Likelihood, predictor: int, theta: Array) -> None:
        self.distribution, self.predictor = likelihood.problem.distribution, predictor
        self.basis = likelihood.coordinates.bases[predictor]
        columns = np.eye(len(self.basis.origin))[:, self.basis.kept]
        fitted = self.basis.transform @ theta[likelihood.coordinates.slices[predictor]]
        # With one covariate, the fitted predictor is one of the others over again.
        self.directions = np.column_stack([columns, -columns, *[fitted] * (columns.shape[1] > 2)])

    def widest(self, sample: Sample) -> list[Sample]:
        """The sample marked for each of the few steps that have the most rows beyond them."""
        if not self.directions.size:
            return []
        edges = np.max(sample.gather(self._last_falling), axis=0)
        (counts,) = sample.sum(lambda rows: [np.array([rows.total(each) for each in self._heights(rows) > edges])])
        ranked = np.argsort(-counts, kind="stable")[:STEPS_TRIED]
        return [self._marked(sample, k, edges[k]) for k in ranked if counts[k] > 0 and np.isfinite(edges[k, 0])]

    def _form(self, rows: Rows) -> int:
        return self.distribution.forms(rows.response).index({self.predictor: 1.0})

    def _signs(self, rows: Rows) -> PerRow:
        return self.distribution.signs(rows.response)[self._form(rows)]

    def _heights(self, rows: Rows) -> Array:
        """Directions by rows. A row whose predictor has already escaped has none."""
        design = rows.designs[self.predictor].load()
        heights = np.array([for_each_row(design.matvec(each), rows.size) for each in self.directions.T])
        return heights if rows.limits is None else np.where(rows.limits[self._form(rows)] == 0, heights, -np.inf)

    def _last_falling(self, rows: Rows) -> Array:
        """Along each direction, the height of the last row whose likelihood falls as the predictor rises."""
        return np.where(self._signs(rows) < 0, self._heights(rows), -np.inf).max(axis=1, keepdims=True)

    def _marked(self, sample: Sample, direction: int, edge: Array) -> Sample:
        def rises_on_edge(rows: Rows) -> bool:
            return bool(np.any((self._heights(rows)[direction] == edge) & (self._signs(rows) > 0)))

        # If rows of both kinds lie on the step itself, their share is left to the fit.
        on_edge = 0.0 if any(sample.gather(rises_on_edge)) else -1.0

        def marks(rows: Rows) -> list[PerRow]:
            limits = list(rows.limits or [0.0] * len(self.distribution.forms(rows.response)))
            form = self._form(rows)
            heights = self._heights(rows)[direction]
            limits[form] = np.where(
                limits[form] == 0, np.where(heights == edge, on_edge, np.sign(heights - edge)), limits[form]
            )
            return limits

        return with_limits(sample, marks)
