"""Heckman's two steps: a probit of selection, then least squares with its inverse Mills ratio as a regressor."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Derivatives, Etas, Response
from glmle.distributions.correlated.base import log_probit
from glmle.distributions.correlated.orthant import NORMAL
from glmle.distributions.correlated.selected import Selection
from glmle.distributions.records import Stage


class _Step(Selection):
    predictors = ("mean", "select", "inverse_mills")
    roles: tuple[str, ...] = ("location",) * 3
    limits = ()
    perfect_correlation = None


class _Probit(_Step):
    is_discrete = has_maximum_unless_separated = True

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        return log_probit(Derivatives.variables(etas)[1] * (2 * prepared[1] - 1))


class _LeastSquares(_Step):
    free_dispersion = True

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        (y, selected), (mean, _, coefficient) = prepared, Derivatives.variables(etas)
        error = (y - mean - coefficient * NORMAL.log_lower(np.atleast_1d(etas[1])).slope) * selected
        return error * error * -0.5

    def signs(self, response: Response) -> list[PerRow]:
        return [0, 0, 0]


class TwoStep(_Step):
    """Its `derivatives` are those of the two steps side by side, and so not those of a likelihood."""

    roles = ("location", "location", "spread")
    stages = (
        Stage(_Probit(), (1,), "The selection equation cannot be fitted."),
        Stage(_LeastSquares(), (0, 2), "The inverse Mills ratio adds nothing to the outcome's regressors."),
    )

    @property
    def name(self) -> str:
        return "two-step Heckman"

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        first, second = (stage.distribution.derivatives(prepared, etas) for stage in self.stages)
        return first + second

    def constant(self, response: Response) -> PerRow:
        return np.nan

    def bias(self, variables: list[Derivatives]) -> Derivatives:
        return variables[2]

    def natural(self, etas: Etas) -> dict[str, Any]:
        return {}

    def _mills(self, response: Response, etas: Etas) -> tuple[Array, Array]:
        """The ratio and its slope, in the selected rows."""
        _, (ratio,), (slope,) = NORMAL.log_lower(np.atleast_1d(etas[1]))
        return response["other"] * ratio, response["other"] * slope

    def feedback(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        ratio, slope = self._mills(response, etas)
        return 0.0, etas[2] * slope, 0.0, 0.0, etas[2] * slope * ratio, 0.0

    def error_variances(self, response: Response, etas: Etas) -> tuple[PerRow, PerRow]:
        error = np.nan_to_num(self.residual("response", response, etas))
        return error**2 - etas[2] ** 2 * self._mills(response, etas)[1], response["other"]

    def score_variances(self, response: Response, etas: Etas, variance: float) -> tuple[PerRow, ...]:
        ratio, slope = self._mills(response, etas)
        own = variance * response["other"] + etas[2] ** 2 * slope
        probit = self.stages[0].distribution.derivatives(self.prepare(response), etas)
        return own, 0.0, own * ratio, -probit.second(1, 1), 0.0, own * ratio**2
