"""Fernandez-Val and Weidner's analytical correction for the bias of a binary model in a short panel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.recipe import Recipe
from glmle.design.rows import Rows
from glmle.errors import DataError
from glmle.inference.absorbed.sweep import swept
from glmle.inference.fit import Fit
from glmle.inference.information import information_of
from glmle.likelihood import Coordinates
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.likelihood.absorbed.panel import Panel, Terms, in_rows
from glmle.optimize.estimate import Estimate
from glmle.parallel import one_blas_thread

BIAS_CORRECTED = "bias-corrected"
# Of the central difference in the linear predictor.
STEP = 1e-4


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
    if lagged := _terms_from_the_response(spec.dataset.recipe):
        return f"needs strictly exogenous regressors, and {lagged[0]} is made from the response"
    return "has already been applied" if fit.estimate.method == BIAS_CORRECTED else ""


def _terms_from_the_response(recipe: Recipe) -> list[str]:
    """Those that read every column of the response, as its lag does."""
    response = {name for key in recipe.response for name in recipe.variables[key].expression.columns}
    terms = [recipe.variables[key].expression for key in recipe.factors]
    return [term.text for term in terms if response and response <= {*term.columns}]


def bias_corrected(fit: Fit) -> Fit:
    """The coefficients less their estimated bias, with the effects and the information that go with them."""
    if reason := why_not_corrected(fit):
        raise DataError(f"bias_corrected() {reason}.")
    estimate = fit.estimate
    with one_blas_thread, np.errstate(all="ignore"):
        theta = estimate.theta - _bias(fit)
        held: Any = fit.refit(dict(enumerate(estimate.coordinates.params(theta))))
        coordinates = WithEffects.of(estimate.coordinates, held.coordinates.effects, held.coordinates.counts)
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


def _bends_by_level(fit: Fit, variances: Array | None = None) -> tuple[Array, Array]:
    """For each level of a swept fit, its information and the total of the rows' bends times the swept columns.

    Given the effects' `variances`, the first is instead the total of the bends times their rows' variances.
    """
    family, counts = fit.spec.family, fit.spec.problem.columns[0].levels
    assert family is not None

    def terms(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        (weights,), mean = family.information(rows.response, etas), family.link.expand(etas[0])
        bends = np.where(weights > 0, weights * mean.curvature / mean.slope, 0.0)
        summed = weights if variances is None else bends * in_rows(variances, rows.designs[0].levels, counts)
        return blocks, 0.0, [rows.weighted(summed)], [rows.weighted(bends)]

    # The chain rule totals the first as a score, and the second as an information.
    panel, theta = Panel(fit.likelihood.problem), fit.estimate.theta
    _, score, totals = panel.evaluate(Coordinates.plain([len(theta)]), fit.likelihood.on_blocks(theta, terms))
    return score[: panel.size], totals.across


def _variances(fit: Fit, information: Array) -> Array:
    """Of each effect, to the order that the correction needs."""
    counts = (information > 0) & np.logical_not(_redundant_levels(fit.estimate))
    return np.divide(1, information, out=np.zeros(len(information)), where=counts)


def _bias(fit: Fit) -> Array:
    expected = swept(fit, "expected")
    information, bends = _bends_by_level(expected)
    pull = _variances(fit, information) @ bends
    return -expected.estimate.invert(information_of(expected, "expected")[0]) @ pull / 2


def bias_of_averages(fit: Fit, lines: Array, lines_at: Callable[[Estimate], Array] | None) -> Array:
    """What the errors of a corrected fit's effects add, on average, to some averages over its rows.

    `lines` has each average and its gradient, which ends with the effects. `lines_at` gives those under another
    estimate; it is None for figures at the mean of the effects, in which their variance vanishes.
    """
    estimate: Any = fit.estimate
    with one_blas_thread, np.errstate(all="ignore"):
        expected: Any = swept(fit, "expected")
        variances = _variances(fit, _bends_by_level(expected)[0])
        pulls = _bends_by_level(expected, variances)[0]
        of_effects = -expected.estimate.coordinates.block.solve(pulls[:, None])[:, 0] / 2
    effects = slice(-len(variances), None)
    bias = lines[..., effects] @ of_effects
    if lines_at is not None:
        # Moving one factor's effects moves every row's predictor, so it shows the curvature in each level of both.
        step = STEP * (np.arange(len(variances)) < estimate.coordinates.counts[0])
        above, below = (
            lines_at(replace(estimate, coordinates=replace(estimate.coordinates, effects=moved)))[..., effects]
            for moved in (estimate.coordinates.effects + step, estimate.coordinates.effects - step)
        )
        bias += (above - below) @ variances / (4 * STEP)
    return np.where(np.isfinite(lines[..., 0]), bias, 0.0)
