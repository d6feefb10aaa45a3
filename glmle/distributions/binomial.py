"""The binomial family."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Response
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.family import Family
from glmle.distributions.records import NormalError
from glmle.distributions.residuals import count_bounds
from glmle.distributions.rowwise import entrywise
from glmle.errors import DataError


class Binomial(Family):
    """The response has "y", the share of successes; "size", the trials times any prior weight; and "trials"."""

    canonical_link = "logit"
    mean_name = "p"
    mean_range = (0.0, 1.0)
    is_discrete = has_maximum_unless_separated = True

    def variance(self, mean: PerRow) -> PerRow:
        return mean * (1 - mean)

    def prepare(self, response: Response) -> dict[str, Any]:
        y = response["y"]
        sign = 2 * y - 1
        if (np.abs(sign) == 1).all():
            return {**response, "sign": sign}
        return {**response, "entropy": special.entr(y) + special.entr(1 - y)}

    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        if "sign" in prepared and self.link.symmetric and self.link.law is not None:
            # A success at eta is as likely as a failure at -eta.
            sign = prepared["sign"]
            value, (slope,), hessian = self.link.law.log_lower(sign * eta)
            return Derivatives(value, (sign * slope,), hessian)
        y = prepared["y"]
        success, failure = y * self.link.log_mean(eta), (1 - y) * self.link.log_complement(eta)
        unit = success + failure
        if not np.isfinite(np.sum(unit.value) + np.sum(unit.curvature)):
            # An outcome that did not occur adds nothing, even where its probability is zero.
            unit = entrywise(lambda yes, no: np.where(y > 0, yes, 0.0) + np.where(y < 1, no, 0.0), success, failure)
        return unit + prepared.get("entropy", 0.0)

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        if "size" not in response:
            return 0.0
        y, size = response["y"], response["size"]
        trials = response.get("trials", size)
        log_choose = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return size * (log_choose / trials - special.entr(y) - special.entr(1 - y))

    def initial_mean(self, response: Response) -> Array:
        trials = response.get("trials", response.get("size", 1.0))
        return (trials * response["y"] + 0.5) / (trials + 1)

    def _complement(self, eta: PerRow) -> PerRow:
        return self.link.mean(-eta) if self.link.symmetric else np.exp(self.link.log_complement(eta).value)

    def row_variance(self, eta: PerRow) -> PerRow:
        return self.link.mean(eta) * self._complement(eta)

    def error(self, response: Response, eta: PerRow) -> Array:
        return response["y"] * self._complement(eta) - (1 - response["y"]) * self.link.mean(eta)

    def escape(self, response: Response) -> Array:
        y, (at_minus, at_plus) = response["y"], self.link.ends
        return (y == at_plus).astype(np.int8) - (y == at_minus)

    def latent_variance(self, etas: Etas) -> PerRow | None:
        return self.link.law and self.link.law.variance

    @property
    def has_normal_error(self) -> bool:
        return self.link.name == "probit" and not self.quasi

    def normal_error(self, response: Response, etas: Etas) -> NormalError:
        y, cut = response["y"], -etas[0]
        seen = [(y, cut, np.inf), (1 - y, -np.inf, cut)]
        return NormalError(seen, (-np.inf, cut, cut, np.inf), trials=response.get("size", 1.0))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        return None if self.quasi else stats.bernoulli(self.link.mean(etas[0]))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        trials = response.get("trials", response.get("size", 1.0))
        successes = trials * response["y"]
        if self.quasi or not (np.allclose(successes, np.round(successes)) and np.allclose(trials, np.round(trials))):
            raise DataError("Quantile residuals need a binomial likelihood with whole numbers of successes and trials.")
        return count_bounds(stats.binom(np.round(trials), self.link.mean(etas[0])), np.round(successes))
