"""The Poisson and negative binomial laws."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import special, stats

from glmle.arrays import Array, PerRow
from glmle.distributions.base import POSITIVE, Distribution, Etas, NaturalParameters, Response, Setting
from glmle.distributions.continuous.incomplete_gamma import log_peak
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.family import Family
from glmle.distributions.links import LINKS, Link
from glmle.distributions.options import stated_count
from glmle.distributions.records import Counterpart, DeclaredLimit
from glmle.distributions.residuals import count_bounds
from glmle.distributions.rowwise import amend, entrywise
from glmle.errors import DataError

# Sums over j < y are tabulated up to here, which is quicker than gamma functions.
LONGEST_TABLE = 10_000
# A logarithm of the mean beyond which every probability has reached its limit, though nothing overflows.
REACH = 300.0
# The probabilities fall only as mean**-theta, so with theta below 1 they need far longer.
REACH_OF_SMALL_THETA = 1e9
# Beyond this theta, SciPy's negative binomial has too few digits left, and the law is as good as Poisson.
POISSON_FROM = 1e12


def within_reach(etas: Etas) -> Etas:
    """The predictors, with a finite logarithm of the mean in place of an infinite one."""
    highest = REACH if len(etas) == 1 else np.where(etas[1] < 0, REACH_OF_SMALL_THETA, REACH)
    return [np.clip(etas[0], -REACH, highest), *etas[1:]]


def chance_of_count(log_mass: Callable[[PerRow, Etas], Derivatives], etas: Etas, setting: Setting) -> Derivatives:
    """The probability of the setting's "count", under a log link."""
    chance = log_mass(stated_count(setting), within_reach(etas)).exp()
    return chance._replace(value=np.where(np.isinf(etas[0]), np.round(chance.value), chance.value))


class Poisson(Family):
    canonical_link = "log"
    is_discrete = has_maximum_unless_separated = True

    def __init__(self, link: Link, *, free_dispersion: bool = False, quasi: bool = False) -> None:
        super().__init__(link, free_dispersion=free_dispersion, quasi=quasi)
        self.quantities = ("mean",) if quasi else ("mean", "pmf")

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

    def log_mass(self, count: PerRow, etas: Etas) -> Derivatives:
        """The log probability of a count, which may be a terms-by-rows table."""
        return self.unit_loglike(self.prepare({"y": count}), etas[0]) + self.constant({"y": count})

    def log_zero(self, etas: Etas) -> Derivatives:
        return -self.link.expand(etas[0])

    def variance_ratio(self, etas: Etas) -> Derivatives:
        """The variance over the mean."""
        return Derivatives.constant(1.0, 1)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        if which == "pmf":
            return self.quantity_derivatives(which, etas, setting).value
        return super().quantity(which, etas, setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        if which != "pmf":
            return super().quantity_derivatives(which, etas, setting)
        if self.link.name == "log":
            return chance_of_count(self.log_mass, etas, setting)
        possible = np.where(etas[0] < self.domain[0], np.nan, etas[0])
        return self.log_mass(stated_count(setting), [possible]).exp()

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return ("count",) if which == "pmf" else ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return (0.0, 1.0) if which == "pmf" else self.mean_range

    def quantity_interval(self, which: str, etas: Etas, at: Derivatives, margin: Array) -> tuple[PerRow, PerRow] | None:
        return None if which == "pmf" else super().quantity_interval(which, etas, at, margin)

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


def _rising_sums(y: Array, theta: PerRow) -> Derivatives:
    """The sum over j < y of log(1 + j / theta), with its derivatives in log theta."""
    if np.ndim(theta):
        # Theta has no covariates, but a limit may have moved it in only some rows.
        result = Derivatives.univariate(np.nan, np.nan, np.nan)
        for each in np.unique(theta):
            result = entrywise(partial(np.where, theta == each), _rising_sums(y, each), result)
        return result
    if not np.ndim(y):
        return entrywise(lambda entry: entry[0], _rising_sums(np.reshape(y, 1), theta))
    length = int(min(y.max(initial=0), LONGEST_TABLE))
    j = np.arange(length)
    share = j / (theta + j)
    tables = np.zeros((3, length + 1))
    np.cumsum([np.log1p(j / theta), -share, share * (1 - share)], axis=1, out=tables[:, 1:])
    sums = tables.take(np.minimum(y, length).astype(np.intp), axis=1)
    if (large := y > length).any():
        value, (slope,), (curvature,) = _long_rising_sums(y[large], theta)
        sums[:, large] = value, slope, curvature
    return Derivatives.univariate(*sums)


def _long_rising_sums(y: Array, theta: float) -> Derivatives:
    """The same by Stirling's form of the gamma function, whose leading terms can be subtracted exactly."""
    total, log_ratio = y + theta, np.log1p(y / theta)
    share, rest = y / total, theta / total
    gap = _gap(theta, share, log_ratio)
    slope = -gap - y * share
    log_total = Derivatives.univariate(np.log(total), rest, rest * share)
    return (
        Derivatives.univariate(y * log_ratio + slope, slope, -gap) + log_peak(theta) - log_peak(total).chain(log_total)
    )


def _gap(theta: PerRow, share: PerRow, log_ratio: PerRow) -> PerRow:
    """theta * (share - log_ratio), where log_ratio = -log(1 - share). A series takes over before that cancels."""

    def series(theta: PerRow, share: PerRow) -> PerRow:
        return -theta * share * share * (1 / 2 + share * (1 / 3 + share * (1 / 4 + share / 5)))

    return amend(theta * (share - log_ratio), share < 1e-3, series, theta, share)


class NegativeBinomial(Distribution):
    """Counts with mean exp(eta) and variance mean + mean**2 / theta. An infinite theta gives the Poisson law."""

    predictors = ("mean", "log_theta")
    quantities = ("mean", "pmf")
    poisson = Poisson(LINKS["log"])
    is_discrete = is_certain_only_at_infinity = leverage_is_expected = has_deviance = True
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
        if np.ndim(log_theta) == 0 and log_theta == np.inf:
            return self.poisson.unit_loglike(prepared, eta).placed([0], 2)
        y = prepared["y"]
        zero, log_ratio, share, rest = self._at_zero(etas)
        rising, y_share = _rising_sums(y, np.exp(log_theta)), y * share
        bend = y_share * rest
        return Derivatives(
            value=zero.value + rising.value + y * (eta - prepared["log_y"] + 1 - log_ratio),
            score=(zero.slope + y * rest, zero.score[1] + rising.slope + y_share),
            hessian=(zero.curvature - bend, zero.hessian[1] + bend, zero.hessian[2] + rising.curvature - bend),
        )

    def _at_zero(self, etas: Etas) -> tuple[Derivatives, PerRow, PerRow, PerRow]:
        """`log_zero`, the logarithm of `variance_ratio`, and the shares of the mean and of theta in their sum."""
        theta, log_odds = np.exp(etas[1]), etas[0] - etas[1]
        # With a small theta, an outlier's likelihood falls so slowly that its mean may overflow at the maximum.
        odds = np.exp(np.minimum(log_odds, 700.0))
        log_ratio, rest = np.maximum(np.log1p(odds), log_odds), 1 / (1 + odds)
        share = odds * rest
        slope, value = -theta * share, -theta * log_ratio
        gap, mixed = _gap(theta, share, log_ratio), slope * share
        return Derivatives(value, (slope, gap), (slope * rest, mixed, gap - mixed)), log_ratio, share, rest

    def log_mass(self, count: PerRow, etas: Etas) -> Derivatives:
        return self.derivatives(self.prepare({"y": count}), etas) + self.constant({"y": count})

    def log_zero(self, etas: Etas) -> Derivatives:
        if np.ndim(etas[1]) == 0 and etas[1] == np.inf:
            return self.poisson.log_zero(etas).placed([0], 2)
        return self._at_zero(etas)[0]

    def variance_ratio(self, etas: Etas) -> Derivatives:
        eta, log_theta = Derivatives.variables(etas)
        return (eta - log_theta).exp() + 1.0

    def constant(self, response: Response) -> PerRow:
        return self.poisson.constant(response)

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        # The entry for theta has no closed form, and MASS::glm.nb also takes the observed one.
        mean = np.exp(etas[0])
        observed = self.derivatives(self.prepare(response), etas).hessian[2]
        return mean / (1 + mean / np.exp(etas[1])), 0.0, -observed

    def working_response(self, response: Response) -> Array:
        return self.poisson.working_response(response)

    def escape(self, response: Response) -> Array:
        return self.poisson.escape(response)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.quantity_derivatives(which, etas, setting).value

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return self.poisson.quantity_needs(which)

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return self.poisson.quantity_range(which, setting)

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        if which == "pmf":
            return chance_of_count(self.log_mass, etas, setting)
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
        if np.all(theta > POISSON_FROM):
            return self.poisson.frozen(etas[:1], dispersion)
        return stats.nbinom(theta, theta / (theta + np.exp(etas[0])))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        return count_bounds(self.frozen(etas, 1.0), response["y"])

    def natural(self, etas: Etas) -> NaturalParameters:
        return {**self.poisson.natural(etas), "theta": (np.exp(etas[1]), (1,), POSITIVE)}


# What truncation and inflation can be applied to. The Poisson must have the log link.
CountLaw: TypeAlias = Poisson | NegativeBinomial
