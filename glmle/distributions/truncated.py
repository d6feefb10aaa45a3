"""A count that is seen only above a floor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Form, NaturalParameters, Response, Setting
from glmle.distributions.counts import CountLaw, chance_of_count, within_reach
from glmle.distributions.derivatives import Derivatives, log_complement, log_difference, log_sum, log_weighted_sum
from glmle.distributions.records import Counterpart, DeclaredLimit
from glmle.distributions.residuals import residual_from
from glmle.distributions.rowwise import amend, entrywise

# Stands for a log_theta of -inf. It leaves room below for a mean that goes to zero faster still.
LOWEST_LOG_THETA = -50.0
TERMS_AT_ONCE = 16
SERIES_LIMIT = (
    "The counts are so overdispersed that theta and the mean before truncation both go to zero, and the fit is the "
    "logarithmic-series limit. Its slopes and predictions are valid."
)


class Truncated(Distribution):
    """A count law, given that the count exceeds the response's "truncate_left"."""

    quantities = ("mean", "latent", "pmf")
    is_discrete = is_certain_only_at_infinity = True

    def __init__(self, law: CountLaw) -> None:
        self.law, self.predictors, self.ratio_name = law, law.predictors, law.ratio_name
        self.has_theta = len(law.predictors) > 1
        self.has_maximum_unless_separated = law.has_maximum_unless_separated
        self.limits = (*law.limits, DeclaredLimit(1, -1, SERIES_LIMIT, along=(0,))) if self.has_theta else ()

    @property
    def name(self) -> str:
        return f"truncated {self.law.name}"

    def nests(self, name: str) -> str | None:
        return self.law.nests(name.removeprefix("truncated ")) if name.startswith("truncated ") else None

    def prepare(self, response: Response) -> Any:
        return self.law.prepare(response), self.law.constant(response), response["truncate_left"]

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        own, constant, floor = prepared
        return self._given_above(self.law.derivatives(own, etas) + constant, floor, etas)

    def _given_above(self, log_mass: Derivatives, floor: PerRow, etas: Etas) -> Derivatives:
        """A count's log probability, given that it exceeds the floor."""
        shape = np.broadcast_shapes(np.shape(log_mass.value), np.shape(floor), (1,))
        etas = [np.broadcast_to(etas[0], shape), *etas[1:]]
        above = positive = log_complement(self.law.log_zero(etas))
        if np.any(floor > 0):
            above = log_difference(positive, self._log_total(1.0, floor, etas))
        is_whole = np.broadcast_to(floor < 0, shape)
        given = amend(log_mass - above, is_whole, lambda own: own, log_mass)
        # The difference cancels where little lies above the floor, or where one count has nearly all of that.
        is_plain = (above.value > positive.value - 7) & (positive.value > -600) & (given.value < -1e-3)
        return amend(given, ~(is_plain | is_whole), self._by_series, log_mass, floor, *etas)

    def _by_series(self, log_mass: Derivatives, floor: PerRow, *etas: PerRow) -> Derivatives:
        """The same, with the counts above the floor added up as multiples of the first."""
        first = self.law.log_mass(floor + 1, etas)
        rest = self._log_total(floor + 2, 64 + 40 * floor, etas) - first
        return log_mass - first - log_sum(Derivatives.constant(0.0, len(etas)), rest)

    def _log_total(self, first: PerRow, last: PerRow, etas: Etas) -> Derivatives:
        """The log probability of the counts from first to last. It stops once they add nothing."""
        length = int(np.max(last - first)) + 1
        total = None
        for start in range(0, length, TERMS_AT_ONCE):
            counts = first + np.arange(start, min(start + TERMS_AT_ONCE, length))[:, None]
            terms = self.law.log_mass(counts, etas)
            terms = terms._replace(value=np.where(counts <= last, terms.value, -1e300))
            batch = log_weighted_sum(terms, np.ones(len(counts)))
            total = batch if total is None else log_sum(total, batch)
            if not np.any(batch.value > total.value - 40):
                break
        assert total is not None
        return total

    def log_mass(self, count: PerRow, floor: PerRow, etas: Etas) -> Derivatives:
        """The log probability of a count above the floor."""
        return self._given_above(self.law.log_mass(count, etas), floor, etas)

    def working_response(self, response: Response) -> Array:
        return self.law.working_response({"y": np.maximum(response["y"] - 0.7, 0)})

    def escape(self, response: Response) -> Array:
        return -1 * (response["y"] == response["truncate_left"] + 1)

    def forms(self, setting: Setting) -> list[Form]:
        # As theta goes to zero, the law depends on the ratio of the mean to theta alone.
        return super().forms(setting) + [{0: 1.0, 1: -1.0}] * self.has_theta

    def signs(self, response: Response) -> list[PerRow]:
        return super().signs(response) + [self.escape(response)] * self.has_theta

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        if not self.has_theta:
            return super().at_limit(setting, etas, limits)
        of_mean, of_theta, of_ratio = limits
        eta, log_theta = super().at_limit(
            setting, etas, [np.where(of_theta == 0, of_mean + of_ratio, of_mean), of_theta]
        )
        is_series = of_theta == -np.inf
        return [
            np.where(is_series, etas[0] - etas[1] + of_ratio + LOWEST_LOG_THETA, eta)[()],
            np.where(is_series, LOWEST_LOG_THETA, log_theta)[()],
        ]

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        return {"mean": ("truncate_left",), "pmf": ("truncate_left", "count")}.get(which, ())

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        if which == "mean" and setting:
            return floor_of(setting) + 1, np.inf
        return 0.0, 1.0 if which == "pmf" else np.inf

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.quantity_derivatives(which, etas, setting).value

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        latent = Derivatives.variables(etas)[0].exp()
        if which == "latent":
            return latent
        floor = floor_of(setting)
        if which == "pmf":

            def log_mass(count: PerRow, near: Etas) -> Derivatives:
                return self.log_mass(np.maximum(count, floor + 1), floor, near)

            chance = chance_of_count(log_mass, etas, setting)
            return entrywise(lambda entry: np.where(setting["count"] > floor, entry, 0.0), chance)
        near = within_reach(etas)
        return latent + self.law.variance_ratio(near) * self.log_mass(floor + 1, floor, near).exp() * (floor + 1)

    def moments(self, etas: Etas, setting: Setting) -> tuple[PerRow, PerRow]:
        """The mean and the variance. Both follow from the ratio of one count's probability to the next's."""
        floor, mean, near = floor_of(setting), self.quantity("mean", etas, setting), within_reach(etas)
        first = np.exp(self.log_mass(floor + 1, floor, near).value)
        ratio = self.law.variance_ratio(near).value
        return mean, np.maximum(ratio * (mean + floor * (floor + 1) * first - mean * (floor + 1) * first), 0.0)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        if kind not in ("response", "pearson"):
            return super().residual(kind, response, etas)
        return residual_from(kind, response["y"], *self.moments(etas, response))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        law, floor = self.law.frozen(etas, 1.0), response["truncate_left"]
        unseen, seen = law.cdf(floor), law.sf(floor)

        def tails(count: Array) -> tuple[Array, Array]:
            count = np.maximum(count, floor)
            above = np.where(seen == 0, count == floor, law.sf(count) / seen)
            return np.where(unseen < 0.5, (law.cdf(count) - unseen) / seen, 1 - above), above

        (below, from_), (up_to, above) = tails(response["y"] - 1), tails(response["y"])
        return below, up_to, from_, above

    def natural(self, etas: Etas) -> NaturalParameters:
        return {"latent mean" if name == "mean" else name: each for name, each in self.law.natural(etas).items()}

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        plain = self.law.counterpart(response, constants)
        return plain._replace(notes=("The GLM ignores the truncation.", *plain.notes))


def floor_of(setting: Setting) -> PerRow:
    """The highest count that cannot be seen. Where every count can, that is -1."""
    return np.maximum(np.floor(setting["truncate_left"]), -1.0)
