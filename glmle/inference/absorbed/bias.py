"""Fernandez-Val and Weidner's analytical correction for the bias of a binary model's coefficients in a short panel."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.inference.absorbed.sweep import swept
from glmle.inference.fit import Fit
from glmle.inference.information import information_of
from glmle.likelihood import Coordinates
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.likelihood.absorbed.panel import Panel, Terms
from glmle.parallel import one_blas_thread

BIAS_CORRECTED = "bias-corrected"


def why_not_corrected(fit: Fit) -> str:
    """Empty if the correction applies."""
    spec, family = fit.spec, fit.spec.family
    if not spec.absorbed or family is None or family.mean_range != (0, 1) or family.link.ends != (0, 1):
        return "is for logits, probits and other binary models with absorbed effects and no scale="
    if len(spec.absorbed) > 2:
        return "is for one or two absorbed factors"
    if spec.dataset.has_sampling_weights or spec.free_dispersion:
        return "does not hold with sampling weights or a quasi family"
    if not fit.estimate.has_finite_params:
        return "needs finite estimates"
    return "has already been applied" if fit.estimate.method == BIAS_CORRECTED else ""


def bias_corrected(fit: Fit) -> Fit:
    """The coefficients less their estimated bias, with the effects and the information that go with them."""
    if reason := why_not_corrected(fit):
        raise DataError(f"bias_corrected() {reason}.")
    estimate = fit.estimate
    with one_blas_thread, np.errstate(all="ignore"):
        theta = estimate.theta - _bias(fit)
        held: Any = fit.refit(dict(enumerate(estimate.coordinates.params(theta))))
        own = estimate.coordinates
        coordinates = WithEffects(
            own.bases, own.owners, effects=held.coordinates.effects, counts=held.coordinates.counts
        )
        path = [*estimate.path, (theta, held.value)]
        moved = replace(
            estimate, coordinates=coordinates, theta=theta, value=held.value, path=path, method=BIAS_CORRECTED
        )
        information = swept(Fit(fit.spec, moved), "observed").likelihood.point(theta).information
    return Fit(fit.spec, replace(moved, information=information))


def _redundant_levels(estimate: Any) -> PerRow:
    """The levels that the other factor's make up, as firms do an industry. They add no effect, and so no bias."""
    if len(estimate.coordinates.counts) < 2:
        return False
    ((of_lead, of_other),) = estimate.identification.sets
    leads, others = (np.bincount(sets, minlength=len(of_lead) + len(of_other)) for sets in (of_lead, of_other))
    return np.concatenate([((leads == 1) & (others > 1))[of_lead], (others == 1)[of_other]])


def _bias(fit: Fit) -> Any:
    is_redundant = _redundant_levels(fit.estimate)
    family, fit = fit.spec.family, swept(fit, "expected")
    assert family is not None

    def terms(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        (weights,), mean = family.information(rows.response, etas), family.link.expand(etas[0])
        bends = np.where(weights > 0, weights * mean.curvature / mean.slope, 0.0)
        return blocks, 0.0, [rows.weighted(weights)], [rows.weighted(bends)]

    # For each level, the chain rule totals the weights as a score, and the bends times the swept columns.
    panel, theta = Panel(fit.likelihood.problem), fit.estimate.theta
    _, weights, totals = panel.evaluate(Coordinates.plain([len(theta)]), fit.likelihood.on_blocks(theta, terms))
    weights = np.where(is_redundant, 0.0, weights[: panel.size])
    pull = np.divide(1, weights, out=np.zeros(panel.size), where=weights > 0) @ totals.across
    return -fit.estimate.invert(information_of(fit, "expected")[0]) @ pull / 2
