"""Two binary responses with correlated probits: both always seen, or the first only where the second is 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Derivatives, Etas, Response, Setting
from glmle.distributions.correlated.base import Correlated, bounded, log_probit, probit, probit_guess
from glmle.distributions.correlated.orthant import log_orthant
from glmle.distributions.rowwise import assemble, pick

# Stands for an infinite index: the probability beyond it is far below the smallest float.
BEYOND = 100.0


def log_cell(first: PerRow, second: PerRow, etas: Etas) -> Derivatives:
    """The log-probability that the responses have these signs, each +1 or -1."""
    h, k = np.broadcast_arrays(np.atleast_1d(first * etas[0]), second * etas[1])
    # Whether the two agree is one number, as the correlation is then.
    agreement = float(np.ravel(first * second)[0])
    value, (by_h, by_k, by_t), (hh, hk, ht, kk, kt, tt) = log_orthant(h, k, agreement * bounded(etas[2]))
    score = (first * by_h, second * by_k, agreement * by_t)
    return Derivatives(value, score, (hh, agreement * hk, second * ht, kk, first * kt, tt))


class BivariateProbit(Correlated):
    """The response has "y" and "other", each 0 or 1. Where "y" is NaN, only "other" was seen."""

    predictors = ("mean", "second", "atanh_rho")
    quantities: tuple[str, ...] = ("mean", "second_mean", "p11", "p10", "p01", "p00", "conditional")
    is_discrete = True

    @property
    def name(self) -> str:
        return "bivariate probit"

    def prepare(self, response: Response) -> Any:
        first, second = 2 * response["y"] - 1, 2 * response["other"] - 1
        kinds = map(np.flatnonzero, (first == second, first == -second, np.isnan(first)))
        return len(first), [(rows, first[rows], second[rows]) for rows in kinds if len(rows)]

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        def of_kind(first: Array, second: Array, etas: Etas) -> Derivatives:
            if np.isnan(first[0]):
                return log_probit(Derivatives.variables(etas)[1] * second)
            return log_cell(first, second, etas)

        size, kinds = prepared
        parts = [of_kind(first, second, pick(list(etas), rows)) for rows, first, second in kinds]
        return assemble(size, [rows for rows, *_ in kinds], parts)

    def working_response(self, response: Response) -> Array:
        return np.nan_to_num(probit_guess(response["y"]))

    def guesses(self, response: Response) -> list[PerRow]:
        return [self.working_response(response), probit_guess(response["other"]), None]

    def signs(self, response: Response) -> list[PerRow]:
        return [np.nan_to_num(2 * response["y"] - 1), 2 * response["other"] - 1, 0]

    def quantity_reads(self, which: str) -> tuple[int, ...]:
        return {"mean": (0,), "latent": (0,), "second_mean": (1,), "prob": (1,)}.get(which, (0, 1, 2))

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        etas = [np.clip(eta, -BEYOND, BEYOND) for eta in etas]
        indices, read = Derivatives.variables(etas), self.quantity_reads(which)
        if len(read) == 1:
            return probit(indices[read[0]])
        if which == "conditional":
            return (log_cell(1.0, 1.0, etas) - log_probit(indices[1])).exp()
        return log_cell(2.0 * int(which[1]) - 1, 2.0 * int(which[2]) - 1, etas).exp()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return 0.0, 1.0

    def _chances(self, response: Response, etas: Etas) -> tuple[Array, Array]:
        """Those of 0 and of 1, by which residuals judge the first response."""
        first = Derivatives.constant(etas[0], 0)
        return probit(-first).value, probit(first).value

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind not in ("response", "pearson"):
            return super().residual(kind, response, etas)
        y, (no, yes) = response["y"], self._chances(response, etas)
        error = y * no - (1 - y) * yes
        return error if kind == "response" else error / np.sqrt(np.where(error == 0, 1.0, no * yes))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        y, (no, yes) = response["y"], self._chances(response, etas)
        return y * no, y + (1 - y) * no, 1 - y + y * yes, (1 - y) * yes


class SelectedProbit(BivariateProbit):
    """A probit that is seen only in the selected rows."""

    predictors = ("mean", "select", "atanh_rho")
    quantities = ("latent", "conditional", "prob")
    corrects_first = True

    @property
    def name(self) -> str:
        return "selected probit"

    def needed(self, response: Response) -> list[PerRow]:
        selected = response["other"] == 1
        return [selected, True, selected]

    def _chances(self, response: Response, etas: Etas) -> tuple[Array, Array]:
        yes, no = (self.quantity("conditional", [s * etas[0], etas[1], s * etas[2]], {}) for s in (1, -1))
        return no, yes
