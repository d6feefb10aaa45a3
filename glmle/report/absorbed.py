"""What a summary says of absorbed effects."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.algebra import consecutive
from glmle.inference.absorbed.bias import BIAS_CORRECTED, why_not_corrected
from glmle.inference.fit import Fit
from glmle.likelihood.absorbed.rank import is_rank_exact


def absorbed_notes(fit: Fit) -> list[str]:
    """A line for each factor, and what qualifies the fit."""
    if not fit.spec.absorbed:
        return []
    estimate: Any = fit.estimate
    counts, lines = estimate.coordinates.counts, {}
    for factor, part in zip(fit.spec.dataset.recipe.absorbed_by_size, consecutive(counts)):
        perfect = 0 if estimate.limit is None else np.count_nonzero(estimate.limit.priorities[part])
        lines[factor.name] = f"Absorbed: {factor.name}, {factor.count} level{'s' * (factor.count > 1)}"
        lines[factor.name] += f", of which {perfect} predicted perfectly." if perfect else "."
    notes = [lines[factor.name] for factor in fit.spec.absorbed]
    if not is_rank_exact(counts):
        notes.append("The effects' degrees of freedom are counted from pairs of factors, so they may be too many.")
    if fit.spec.distribution.multimodal:
        notes.append(
            "This likelihood may have several maxima, and with absorbed effects the search for the highest is narrower."
        )
    return notes + _bias_notes(fit, max(counts))


def _bias_notes(fit: Fit, levels: int) -> list[str]:
    if fit.estimate.method == BIAS_CORRECTED:
        return [
            "The coefficients have Fernandez-Val and Weidner's correction for short panels.",
            "It assumes strictly exogenous regressors, so no lagged response.",
        ]
    is_binary = fit.spec.distribution.quantity_range("mean", {}) == (0, 1)
    if is_binary or any(count for kind, count in fit.tally.items() if kind != "exact"):
        what = "the estimates are"
    elif len(fit.spec.equations) > 1:
        what = "the scale or shape, and so the errors, are"
    else:
        return []
    remedy = "" if why_not_corrected(fit) else " See bias_corrected()."
    length = f"T averages {fit.spec.nobs / levels:.3g} here"
    return [f"With T observations for each effect, {what} biased by the order of 1/T; {length}.{remedy}"]
