"""The meat of a sandwich, which is the variance of the total score, for independent rows and for a series."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows, add_up
from glmle.distributions.derivatives import pairs
from glmle.errors import DataError
from glmle.inference.fit import Fit
from glmle.inference.grouped import group_squares
from glmle.inference.information import leverage, unit_scores
from glmle.parallel import thread_map


class Meat(NamedTuple):
    matrix: Array
    description: str
    # The degrees of freedom of t and F tests, where they are not the residual ones.
    df: int | None = None


def row_meat(fit: Fit, kind: str) -> Array:
    """For independent rows: "opg", "HC0" to "HC3", or "robust"."""
    if fit.spec.is_grouped:
        return _group_meat(fit, kind)
    coordinates, scores, hat = fit.estimate.coordinates, unit_scores(fit), None
    if kind in ("HC2", "HC3"):
        if fit.spec.family is None:
            raise DataError(f"cov_type={kind!r} is defined only for GLM families; use 'HC0' or 'HC1' for this model.")
        hat = leverage(fit)

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        each = scores(rows, blocks, etas)
        times = 1.0 if rows.counts is None else rows.counts
        if kind == "opg" and rows.weights is not None:
            # As an estimate of the information, it has each sampling weight once.
            times = times**2 / rows.weights
        if hat is not None:
            left = 1 - hat(rows, blocks, etas)
            if np.any(left < 1e-9):
                raise DataError(f"cov_type={kind!r} is not defined here: a row has a leverage of 1. Use 'HC1'.")
            times = times / (left if kind == "HC2" else left**2)
        return [coordinates.matrix(blocks, [times * each[a] * each[b] for a, b in pairs(len(blocks))])]

    meat = fit.likelihood.sum(fit.estimate.theta, of_block)[0]
    divisor = {"HC1": fit.df_resid, "robust": fit.spec.nobs - 1}.get(kind, fit.spec.nobs)
    if divisor <= 0:
        raise DataError(f"cov_type={kind!r} is not defined with no residual degrees of freedom.")
    return meat * (fit.spec.nobs / divisor)


def _group_meat(fit: Fit, kind: str) -> Array:
    """The same kinds, with the groups that carry information in place of the rows."""
    if kind in ("HC2", "HC3"):
        fit.spec.require_independent_rows(f"cov_type={kind!r}")
    count = fit.group_counts["count"] - fit.group_counts["uninformative"]
    if count <= len(fit.estimate.theta):
        raise DataError(f"cov_type={kind!r} needs more groups than parameters, and the fit has {count}.")
    divisor = {"HC1": count - fit.estimate.rank, "robust": count - 1}.get(kind, count)
    return group_squares(fit.likelihood, fit.estimate.theta, 1 if kind == "opg" else 2) * (count / max(divisor, 1))


def newey_west_meat(fit: Fit, maxlags: Any = None) -> Meat:
    """Bartlett weights over the rows in their order, with no prewhitening or small-sample factor."""
    fit.spec.require_independent_rows("cov_type='HAC'")
    if not isinstance(maxlags, int | np.integer) or not 0 <= maxlags < fit.spec.nobs:
        raise DataError(f"cov_type='HAC' needs maxlags=, a whole number from 0 to the number of rows, not {maxlags!r}.")
    rows, estimate, scores = fit.spec.dataset.only_part("cov_type='HAC'").rows, fit.estimate, unit_scores(fit)
    coordinates, lags = estimate.coordinates, int(maxlags)
    if rows.counts is not None:
        rows = rows.take(np.repeat(np.arange(rows.size), rows.counts.astype(np.intp)))

    def of_window_ends(block: Rows) -> list[Array]:
        """Bartlett's weights are the overlaps of windows, so the meat is the sum of squares of moving totals."""
        start, stop = rows.where(block).start, rows.where(block).stop
        first = max(start - lags, 0)
        some = rows.take(slice(first, stop))
        blocks = coordinates.load(some)
        each = scores(some, blocks, estimate.etas(fit.spec.distribution, some, blocks, fitted=True))
        matrix = coordinates.joined([(block.dense().T * u).T for block, u in zip(blocks, each)]).T
        padding = (lags - (start - first), lags if stop == rows.size else 0)
        windows = _moving_totals(np.pad(matrix, ((0, 0), padding)) if any(padding) else matrix, lags + 1)
        return [windows @ windows.T]

    (meat,) = add_up(thread_map(of_window_ends, rows.blocks))
    return Meat(meat / (lags + 1), f"HAC (Newey-West, {lags} lags)")


def _moving_totals(series: Array, length: int) -> Array:
    """The sum of each run of so many columns, by doubling, which is quicker than a running sum and never cancels."""
    if length == 1:
        return series
    half = length // 2
    halves = _moving_totals(series, half)
    totals = halves[:, :-half] + halves[:, half:]
    return totals[:, :-1] + series[:, 2 * half :] if length % 2 else totals
