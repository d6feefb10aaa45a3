"""A fit in coordinates that are orthogonal to its effects. Each function leaves a fit with no effects as it is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from glmle.arrays import PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.design.values import MOST_COLUMNS
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.likelihood import Coordinates, Likelihood
from glmle.likelihood.absorbed.coordinates import Swept
from glmle.likelihood.absorbed.joint import terms_of
from glmle.likelihood.absorbed.panel import Panel, Terms
from glmle.parallel import one_blas_thread


def swept(fit: Fit, kind: str) -> Fit:
    """The same fit, orthogonal to its effects under the "observed" or the "expected" information."""
    if not fit.spec.absorbed:
        return fit
    if fit.spec.family is not None and fit.spec.family.is_canonical:
        kind = "observed"
    if isinstance(fit.estimate.coordinates, Swept) and fit.estimate.coordinates.kind == kind:
        return fit
    # A swept fit shares its figures with the one that it came from.
    original = fit.figure("unswept", lambda: fit)
    return fit.figure(f"swept by {kind}", lambda: in_coordinates(original, _swept_coordinates(original, kind)))


def in_coordinates(fit: Fit, coordinates: Coordinates, **changes: Any) -> Fit:
    """The same fit with a changed estimate, whose informative rows need not be found again."""
    other = Fit(fit.spec, replace(fit.estimate, coordinates=coordinates, **changes), fit.figures)
    other.likelihood = Likelihood(fit.likelihood.problem, coordinates)
    return other


def _swept_coordinates(fit: Fit, kind: str) -> Swept:
    old: Any = fit.estimate.coordinates

    def terms(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> Terms:
        return terms_of(fit.spec.distribution, rows, blocks, etas, expected=kind == "expected")

    with one_blas_thread, np.errstate(all="ignore"):
        panel, plain = Panel(fit.likelihood.problem), Coordinates(old.bases, old.owners)
        *_, information = panel.evaluate(plain, fit.likelihood.on_blocks(fit.estimate.theta, terms))
        shifts = information.effects.solve(information.across)
    return Swept.of(old, old.effects, old.counts, shifts=shifts, block=information.effects, kind=kind)


def has_row_variances(fit: Fit) -> bool:
    return sum(factor.count for factor in fit.spec.dataset.recipe.absorbed_by_size[1:]) <= MOST_COLUMNS


def effects_variance(fit: Fit, rows: Rows) -> PerRow:
    """For a swept fit, what the effects add to the variance of each row's first predictor, at unit dispersion."""
    coordinates = fit.estimate.coordinates
    if not isinstance(coordinates, Swept):
        return 0.0
    if not has_row_variances(fit):
        raise DataError(
            f"Leverage is not available with over {MOST_COLUMNS:,} absorbed levels besides the largest factor's."
        )
    return coordinates.block.variances(rows.designs[0].levels)
