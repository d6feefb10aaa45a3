"""The variance of a function of each row's predictors, by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from glmle.arrays import PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.rowwise import is_zero
from glmle.inference.absorbed.functions import spanning, swept_for, with_functions
from glmle.inference.absorbed.sweep import effects_variance, has_row_variances
from glmle.inference.covariance import MODEL_BASED, Covariance
from glmle.inference.fit import Fit
from glmle.inference.information import row_quadratics
from glmle.likelihood import Coordinates
from glmle.optimize.absorbed.limit import moves_rows

# From some rows, their loaded designs and the function's slope in each predictor.
RowVariances = Callable[[Rows, list[Block], Sequence[PerRow]], PerRow]


def row_variances(fit: Fit, own_kind: str, covariance: Covariance) -> RowVariances:
    """`own_kind` is the model's own kind of information."""
    if fit.spec.absorbed:
        return partial(_with_effects, swept_for(fit, own_kind, covariance), own_kind, covariance)
    coordinates = fit.estimate.coordinates
    return lambda _, blocks, slopes: _through_coordinates(coordinates, covariance, blocks, slopes)


def _through_coordinates(
    coordinates: Coordinates, covariance: Covariance, blocks: list[Block], slopes: Sequence[PerRow]
) -> PerRow:
    products = [0.0 if is_zero(a) or is_zero(b) else a * b for a, b in combinations_with_replacement(slopes, 2)]
    variance = row_quadratics(coordinates, blocks, covariance.matrix, products)
    if covariance.noise is None:
        return variance
    noise = row_quadratics(coordinates, blocks, np.diag(covariance.noise), products)
    return np.where(variance < noise, np.nan, variance)


def _with_effects(
    fit: Fit, own_kind: str, covariance: Covariance, rows: Rows, _: list[Block], slopes: Sequence[PerRow]
) -> PerRow:
    estimate: Any = fit.estimate
    coordinates, levels = estimate.coordinates, rows.designs[0].levels
    if covariance.kind in MODEL_BASED and has_row_variances(fit):
        variance = _through_coordinates(coordinates, covariance, coordinates.load(rows), slopes)
        return variance + fit.dispersion * slopes[0] ** 2 * effects_variance(fit, rows)
    is_determined = ~moves_rows(estimate.identification.loose, levels, coordinates.counts)
    functions = spanning([codes[is_determined] for codes in levels], coordinates.counts)
    wider = with_functions(fit, own_kind, covariance, functions)
    coordinates = wider.estimate.coordinates
    return _through_coordinates(coordinates, wider.covariance, coordinates.load(rows), slopes)
