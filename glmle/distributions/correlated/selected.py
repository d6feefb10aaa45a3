"""A normal response that is seen only in the rows that a correlated probit selects."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Derivatives, Etas, Response, Setting
from glmle.distributions.correlated.base import Correlated, bounded, probit, probit_guess
from glmle.distributions.correlated.orthant import NORMAL, log_orthant_value
from glmle.distributions.rowwise import amend


def inverse_mills(index: Derivatives) -> Derivatives:
    """The mean of a standard normal error, given that it exceeds -index."""
    z = np.atleast_1d(index.value)
    _, (ratio,), (slope,) = NORMAL.log_lower(z)
    # Far to the left the closed form cancels, and the leading term of its series serves.
    curvature = amend(-slope * (z + ratio) - ratio * (1 + slope), z < -300, lambda far: -2 / far**3, z)
    return Derivatives.univariate(ratio, slope, curvature).chain(index)


class Selection(Correlated):
    """The response has "other", which is 1 in the selected rows and 0 elsewhere, and "y", which is NaN elsewhere."""

    quantities = ("latent", "conditional", "prob")
    corrects_first = True

    def bias(self, variables: list[Derivatives]) -> Derivatives:
        """The coefficient of the inverse Mills ratio in a selected row's mean."""
        raise NotImplementedError

    def prepare(self, response: Response) -> Any:
        return self.working_response(response), response["other"]

    def working_response(self, response: Response) -> Array:
        # Branch-free, since np.where is slow on a mask with no pattern.
        return np.fmax(response["y"], 0) + np.fmin(response["y"], 0)

    def guesses(self, response: Response) -> list[PerRow]:
        return [self.working_response(response), probit_guess(response["other"])] + [None] * (len(self.predictors) - 2)

    def needed(self, response: Response) -> list[PerRow]:
        selected = response["other"] == 1
        return [selected, True] + [selected] * (len(self.predictors) - 2)

    def signs(self, response: Response) -> list[PerRow]:
        return [0, 2 * response["other"] - 1] + [0] * (len(self.predictors) - 2)

    def quantity_reads(self, which: str) -> tuple[int, ...]:
        return {"latent": (0,), "prob": (1,)}.get(which, tuple(range(len(self.predictors))))

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        mean, select, *_ = variables = Derivatives.variables(etas)
        if which == "conditional":
            return mean + self.bias(variables) * inverse_mills(select)
        return mean if which == "latent" else probit(select)

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return (0.0, 1.0) if which == "prob" else (-np.inf, np.inf)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind != "response":
            return super().residual(kind, response, etas)
        return response["y"] - self.quantity("conditional", etas, {})


class Heckman(Selection):
    predictors = ("mean", "select", "log_scale", "atanh_rho")
    advice_at_an_end = " Chance can do that in a small sample; method='two_step' then still has standard errors."

    def first_derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        return self.derivatives(prepared, etas, with_hessian=False)

    def derivatives(self, prepared: Any, etas: Etas, with_hessian: bool = True) -> Derivatives:
        # One formula serves both kinds of row, which is quicker than sorting them.
        (y, selected), (mean, select, log_scale, atanh_rho) = prepared, etas
        t, inverse_scale = bounded(atanh_rho), np.exp(-log_scale)
        cosh, sinh = np.cosh(t), np.sinh(t)
        error = (y - mean) * (selected * inverse_scale)
        # A selected row has Phi(select cosh(t) + error sinh(t)), and any other Phi(-select).
        steepness = selected * (cosh + 1) - 1
        index = steepness * select + sinh * error
        log_chance, (slope,), (curvature,) = NORMAL.log_lower(index)

        own_slope, index_by_t = selected * slope, sinh * selected * select + cosh * error
        # Minus the slope in the standardised error.
        pull = error - sinh * own_slope
        value = log_chance - 0.5 * error * error - selected * (log_scale + 0.5 * np.log(2 * np.pi))
        score = pull * inverse_scale, slope * steepness, pull * error - selected, slope * index_by_t
        if not with_hessian:
            return Derivatives(value, score, ())

        own_curvature = selected * curvature
        slope_by_t = own_curvature * index_by_t
        # Second derivatives in the standardised error, and in it and each of the others.
        by_error = sinh**2 * own_curvature - selected
        with_select, with_t = (-sinh * cosh) * own_curvature, -sinh * slope_by_t - cosh * own_slope
        with_scale = by_error * error - pull
        hessian = (
            *(each * inverse_scale for each in (by_error * inverse_scale, with_select, with_scale, with_t)),
            *(curvature * steepness**2, with_select * error, cosh * slope_by_t + sinh * own_slope),
            *(with_scale * error, with_t * error),
            slope_by_t * index_by_t + own_slope * index,
        )
        return Derivatives(value, score, hessian)

    def start(self, spread: float) -> tuple[float, ...]:
        return 0.0, np.log(spread) if 0 < spread < np.inf else 0.0, 0.0

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        return np.exp(etas[2]), 1.0, 1.0, 1.0

    def bias(self, variables: list[Derivatives]) -> Derivatives:
        *_, log_scale, t = variables
        rho, slope = np.tanh(t.value), np.cosh(bounded(t.value)) ** -2
        return log_scale.exp() * Derivatives.univariate(rho, slope, -2 * rho * slope).chain(t)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind != "pearson":
            return super().residual(kind, response, etas)
        shrinkage = np.tanh(etas[3]) ** 2 * NORMAL.log_lower(np.atleast_1d(etas[1])).curvature
        return self.residual("response", response, etas) / (np.exp(etas[2]) * np.sqrt(1 + shrinkage))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        error, select = np.broadcast_arrays((response["y"] - etas[0]) * np.exp(-etas[2]), etas[1])
        with np.errstate(all="ignore"):
            below, above = (
                np.exp(log_orthant_value(side * error, select, -side * bounded(etas[3])) - special.log_ndtr(select))
                for side in (1, -1)
            )
        return below, below, above, above
