"""The Poisson and negative binomial laws."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Counterpart, DeclaredLimit, Derivatives, Distribution, Etas, Response, Setting
from glmle.distributions.binomial import count_bounds
from glmle.distributions.family import Family
from glmle.distributions.links import LINKS
from glmle.errors import DataError

# Sums over j < y are tabulated up to here, since differences of gamma functions cancel when theta is large.
LONGEST_TABLE = 10_000


class Poisson(Family):
    canonical_link = "log"
    is_discrete = has_maximum_unless_separated = True

    def variance(self, mean: PerRow) -> PerRow:
        return mean

    def prepare(self, response: Response) -> dict[str, Any]:
        y = response["y"]
        return {**response, "log_y": np.log(y + (y == 0))}

    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        y, log_y = prepared["y"], prepared["log_y"]
        if self.link.name == "log":
            mean = np.exp(eta)
            error = y - mean
            return Derivatives(y * (eta - log_y) + error, (error,), (-mean,))
        mean = self.link.expand(eta)
        # A zero count has a finite likelihood at a mean of zero.
        divisor = np.where(y > 0, mean.value, 1.0)
        ratio = y / divisor
        value = y * (np.log(divisor) - log_y) + y - mean.value
        return Derivatives.univariate(value, ratio - 1, -ratio / divisor).chain(mean)

    def saturated(self, response: Response, dispersion: float) -> PerRow:
        y = response["y"]
        return response.get("size", 1.0) * (special.xlogy(y, y) - y - special.gammaln(y + 1))

    def initial_mean(self, response: Response) -> Array:
        return response["y"] + 0.1

    def working_response(self, response: Response) -> Array:
        # Halfway to the mean keeps a zero from dragging the start down, whatever the size of the counts.
        y = response["y"]
        return self.guess_from((y + y.mean()) / 2 if y.any() else y + 0.1)

    def pooled(self, response: Response, offset: PerRow) -> tuple[PerRow, PerRow] | None:
        if offset is None or self.link.name != "log":
            return super().pooled(response, offset)
        size = response.get("size", 1.0)
        return size * response["y"], size * np.exp(offset)

    def escape(self, response: Response) -> Array:
        at_minus, at_plus = self.link.ends
        return (response["y"] == 0) * np.int8((at_plus == 0) - (at_minus == 0))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        return None if self.quasi else stats.poisson(self.link.mean(etas[0]))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        if self.quasi:
            raise DataError("A quasi family has no distribution, so it has no quantile residuals.")
        return count_bounds(self.frozen(etas, 1.0), response["y"])


def _rising_sums(y: Array, theta: float) -> Derivatives:
    """The sum over j < y of log(1 + j / theta), with its derivatives in log theta."""
    length = int(min(y.max(), LONGEST_TABLE))
    j = np.arange(length)
    share = j / (theta + j)
    tables = np.zeros((3, length + 1))
    np.cumsum([np.log1p(j / theta), -share, share * (1 - share)], axis=1, out=tables[:, 1:])
    sums = tables.take(np.minimum(y, length).astype(np.intp), axis=1)
    large = np.flatnonzero(y > length)
    if large.size:
        count = y[large]
        first = theta * (special.digamma(count + theta) - special.digamma(theta))
        second = theta**2 * (special.polygamma(1, count + theta) - special.polygamma(1, theta))
        value = special.gammaln(count) - special.betaln(count, theta) - count * np.log(theta)
        sums[:, large] = value, first - count, first + second
    return Derivatives.univariate(*sums)


class NegativeBinomial(Distribution):
    """Counts with mean exp(eta) and variance mean + mean**2 / theta. An infinite theta gives the Poisson law."""

    predictors = ("mean", "log_theta")
    quantities = ("mean",)
    poisson = Poisson(LINKS["log"])
    is_discrete = leverage_is_expected = has_deviance = True
    ratio_name = poisson.ratio_name
    limits = (
        DeclaredLimit(
            1, 1, "The counts show no overdispersion, so log_theta is infinite and the fit is the Poisson limit."
        ),
    )

    def nests(self, name: str) -> str | None:
        return "edge" if name == self.poisson.name else super().nests(name)

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        alpha = float(np.exp(-constants[1]))
        note = "The GLM holds theta at our estimate and uses expected information, so its errors differ."
        family, options = ("NegativeBinomial", {"alpha": alpha}) if alpha else ("Poisson", {})
        return Counterpart(family, "log", response["y"], (note,), options)

    def prepare(self, response: Response) -> Any:
        return self.poisson.prepare(response)

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        eta, log_theta = etas
        if log_theta == np.inf:
            return self.poisson.unit_loglike(prepared, eta).placed([0], 2)
        y, mean, theta = prepared["y"], np.exp(eta), np.exp(log_theta)
        rising = _rising_sums(y, theta)
        log_inflation = np.log1p(mean / theta)
        share, rest, total = mean / (mean + theta), theta / (mean + theta), y + theta
        slope, curvature = (y - mean) * rest, -total * share * rest
        gap = theta * (share - log_inflation)
        return Derivatives(
            value=rising.value + y * (eta - prepared["log_y"] + 1) - total * log_inflation,
            score=(slope, rising.slope + gap + y * share),
            hessian=(curvature, slope * share, rising.curvature + gap + theta * share + curvature),
        )

    def constant(self, response: Response) -> PerRow:
        return self.poisson.constant(response)

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        # The entry for theta has no closed form, and MASS::glm.nb also takes the observed one.
        mean = np.exp(etas[0])
        observed = self.derivatives(self.prepare(response), etas).hessian[2]
        return mean / (1 + mean / np.exp(etas[1])), 0.0, -observed

    def working_response(self, response: Response) -> Array:
        return self.poisson.working_response(response)

    def overdispersion(self, response: Response, eta: PerRow) -> tuple[PerRow, PerRow]:
        """Terms whose sums have the ratio 1 / theta. The first is twice the score of 1 / theta at zero."""
        mean = np.exp(eta)
        return (response["y"] - mean) ** 2 - response["y"], mean**2

    def escape(self, response: Response) -> Array:
        return self.poisson.escape(response)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return np.exp(etas[0])

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return 0.0, np.inf

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        return self.poisson.link.expand(etas[0]).placed([0], 2)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        y, mean, theta = response["y"], np.exp(etas[0]), np.exp(etas[1])
        if kind in ("response", "working") or theta == np.inf:
            return self.poisson.residual(kind, response, etas[:1])
        if kind == "pearson":
            return (y - mean) / np.sqrt(mean + mean**2 / theta)
        half_deviance = special.xlogy(y, y / mean) - (y + theta) * np.log1p((y - mean) / (mean + theta))
        return np.sign(y - mean) * np.sqrt(2 * np.maximum(half_deviance, 0))

    def frozen(self, etas: Etas, dispersion: float) -> Any:
        theta = np.exp(etas[1])
        if np.all(theta == np.inf):
            return self.poisson.frozen(etas[:1], dispersion)
        return stats.nbinom(theta, theta / (theta + np.exp(etas[0])))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return count_bounds(self.frozen(etas, 1.0), response["y"])

    def natural(self, etas: Etas) -> dict[str, tuple[PerRow, tuple[int, ...], tuple[float, float]]]:
        return {**self.poisson.natural(etas), "theta": (np.exp(etas[1]), (1,), (0.0, np.inf))}
