"""Residuals and influence."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmle.arrays import PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.derivatives import pairs
from glmle.errors import DataError
from glmle.inference.absorbed.sweep import effects_variance, swept
from glmle.inference.conditional import fitted_chances
from glmle.inference.fit import Fit
from glmle.inference.information import at_fitted_rows, information_of, leverage, row_quadratics, unit_scores
from glmle.likelihood.forms import near_limit


def residuals(fit: Fit, kind: str) -> Any:
    distribution = fit.spec.distribution
    if distribution.is_conditional and kind == "response":
        return fitted_chances(fit, as_residuals=True)

    # A row that a limit predicts perfectly has no residual.
    of_block = at_fitted_rows(fit, lambda rows, _, etas: [distribution.residual(kind, rows.response, etas)])
    return fit.row_wise(lambda rows, blocks, etas: of_block(rows, blocks, etas)[0])


def quantile_residuals(fit: Fit, seed: Any) -> Any:
    """Dunn and Smyth's residuals: standard normal under the model, by a uniform draw for counts and censored rows."""
    distribution, dispersion, in_memory = fit.spec.distribution, fit.dispersion, fit.spec.dataset.in_memory
    if not dispersion > 0:
        raise DataError("The model fits every row exactly, so it has no quantile residuals.")
    entropy = int(np.random.default_rng(seed).integers(2**62))

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> PerRow:
        response = rows.response
        if dispersion != 1:
            response = {**response, "size": response.get("size", 1.0) / dispersion}
        etas = [etas[0], *near_limit(etas[1:])]
        below, up_to, from_, above = distribution.probability_bounds(response, etas)
        # Blocks and partitions draw apart from one another, whatever order they run in.
        first = getattr(rows.rows, "start", None) or 0
        partition = 0 if in_memory else int(np.float64(np.nansum(np.abs(below))).view(np.uint64))
        share = np.random.default_rng([entropy, first, partition]).random(rows.size)
        lower, upper = below + share * (up_to - below), from_ + share * (above - from_)
        return np.where(lower < upper, special.ndtri(lower), -special.ndtri(upper))

    return fit.row_wise(of_block)


class Influence:
    """Leverage, standardised residuals and Cook's distance, for one occurrence of each row.

    Attributes
    ----------
    hat_matrix_diag : ndarray
        Leverage in the formula's own predictor, as R's ``hatvalues``.
    cooks_distance : tuple of ndarray
        The distances, as R's ``cooks.distance``, and their p-values against F, as in statsmodels.
    resid_studentized, resid_deviance_studentized : ndarray
        Pearson and deviance residuals over ``sqrt(dispersion * (1 - leverage))``; the second is R's ``rstandard``.
    """

    def __init__(self, fit: Fit) -> None:
        fit.spec.dataset.require_memory("get_influence()")
        self._fit, self._hat = fit, leverage(fit)

    @cached_property
    def _leverage(self) -> pd.Series:
        return self._fit.row_wise(self._hat)

    @property
    def hat_matrix_diag(self) -> Any:
        return self._leverage.to_numpy()

    def _inflated(self, values: Any, power: float) -> Any:
        """Divided by a power of 1 less the leverage."""
        room = 1 - self.hat_matrix_diag
        with np.errstate(all="ignore"):
            return np.where(room > 1e-10, values.to_numpy() / room**power, np.nan)

    @property
    def resid_studentized(self) -> Any:
        return self._inflated(residuals(self._fit, "pearson") / np.sqrt(self._fit.dispersion), 0.5)

    @property
    def resid_deviance_studentized(self) -> Any:
        return self._inflated(residuals(self._fit, "deviance") / np.sqrt(self._fit.dispersion), 0.5)

    @property
    def cooks_distance(self) -> tuple[Any, Any]:
        return self._distances, special.fdtrc(self._fit.estimate.rank, self._fit.df_resid, self._distances)

    @cached_property
    def _distances(self) -> Any:
        kind = "expected" if self._fit.spec.family else "observed"
        fit = swept(self._fit, kind)
        coordinates, scores = fit.estimate.coordinates, unit_scores(fit)
        solver = fit.estimate.invert(information_of(fit, kind)[0])

        def displacement(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> PerRow:
            u = scores(rows, blocks, etas)
            products = [u[a] * u[b] for a, b in pairs(len(u))]
            return products[0] * effects_variance(fit, rows) + row_quadratics(coordinates, blocks, solver, products)

        return self._inflated(fit.row_wise(displacement) / (fit.dispersion * fit.estimate.rank), 2)

    def summary_frame(self) -> pd.DataFrame:
        """One row for each fitted row: ``hat_diag``, ``cooks_d`` and, where it is defined, ``standard_resid``."""
        frame = pd.DataFrame({"hat_diag": self._leverage, "cooks_d": self._distances})
        try:
            return frame.assign(standard_resid=self.resid_studentized)
        except DataError:
            return frame
