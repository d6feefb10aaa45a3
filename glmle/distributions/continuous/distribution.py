"""A continuous law, censored and truncated, as the engine sees it."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, NaturalParameters, Response, Setting
from glmle.distributions.continuous import quantities, sensitivities
from glmle.distributions.continuous.censoring import Observations, reaches
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.quantities import Limits, probability, read_limits
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.records import Counterpart, NormalError
from glmle.distributions.rowwise import amend
from glmle.errors import DataError, check_choice


class CensoredDistribution(Distribution):
    """A response known to lie between "lower" and "upper", which are equal if it is exact.

    "truncate_left" and "truncate_right", if present, bound the window in which the row could have been observed.
    Each interval lies within its window.
    """

    def __init__(self, law: Law) -> None:
        self.law = law
        self.predictors = law.predictors
        self.multimodal = law.multimodal
        self.is_location_scale = law.predictors[-1] == "log_scale"
        self.degeneracy = law.degeneracy
        self.takes_exposure = law.positive
        self.ratio_name = "hazard ratio" if law.direction < 0 else "time ratio" if law.positive else None
        self.quantities = quantities.QUANTITIES + ("rmst",) * law.positive

    @property
    def name(self) -> str:
        return self.law.name

    @property
    def fading(self) -> list[int]:
        return [a for a, name in enumerate(self.predictors) if name.startswith("log_")]

    @property
    def restrained(self) -> list[int]:
        return [a for a in range(1, len(self.predictors)) if a not in self.law.dimensional]

    def embed(self, name: str, etas: Etas) -> Etas:
        return self.law.embed(name, etas)

    def nests(self, name: str) -> str | None:
        return "inside" if name in self.law.special_cases else super().nests(name)

    def hazard_factor(self, constants: Etas) -> Derivatives | None:
        return self.law.hazard_factor(constants)

    def prepare(self, response: Response) -> Observations:
        lower = response["lower"]
        window = None
        if self._truncated(response):
            floor, _, _, ceiling = self._window(response)
            window = np.broadcast_to(floor, lower.shape), np.broadcast_to(ceiling, lower.shape)
        return Observations(self.law, lower, response["upper"], window)

    def derivatives(self, prepared: Observations, etas: Etas) -> Derivatives:
        return prepared.log_likelihood(etas)

    def constant(self, response: Response) -> PerRow:
        if not self.law.positive:
            return 0.0
        lower, upper = response["lower"], response["upper"]
        return -np.log(lower if lower is upper else np.where(lower == upper, lower, 1.0))

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        if not self._is_complete(response):
            raise DataError(
                "cov_type='expected' is not defined with censored or truncated rows; use cov_type='observed'."
            )
        return self.law.information(etas)

    def working_response(self, response: Response) -> Array:
        guess, lower, upper = self.recorded(response), response["lower"], response["upper"]
        if lower is upper or self.multimodal:
            return self.law.direction * guess
        # A censored row typically lies about one standard deviation beyond its limit.
        centred = guess - guess.sum() / len(guess)
        beyond = (centred.dot(centred) / len(guess)) ** 0.5
        return self.law.direction * (guess + beyond * np.subtract(upper == np.inf, lower == -np.inf, dtype=float))

    def recorded(self, response: Response) -> Array:
        """Each row's position: its limit if it has one, or the middle of its interval."""
        lower, upper = response["lower"], response["upper"]
        if lower is upper:
            return self.law.to_axis(lower)
        lower, upper = self.law.to_axis(lower), self.law.to_axis(upper)
        with np.errstate(invalid="ignore"):
            guess = lower / 2 + upper / 2
        guess = np.where(lower == -np.inf, upper, np.where(upper == np.inf, lower, guess))
        known = np.isfinite(guess)
        if not known.all():
            guess[~known] = guess[known].mean() if known.any() else 0.0
        return guess

    def start(self, spread: float) -> tuple[float, ...]:
        usable = 0 < spread < np.inf
        return self.law.start(spread) if usable else super().start(spread)

    def start_bias(self, spread: float) -> float:
        return self.law.axis_mean((0.0, *self.start(spread)))

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        return self.law.units(etas)

    def escape(self, response: Response) -> Array | None:
        lower, upper = response["lower"], response["upper"]
        if lower is upper:
            return None
        floor, _, _, ceiling = self._window(response)
        down, up = reaches(self.law, lower, upper, floor, ceiling)
        # The law piles up against the edge of a window only if the tail that it leaves there is light.
        light_below, light_above = self.law.light_tails
        rises = up & ~down & (light_below or ceiling == np.inf)
        falls = down & ~up & (light_above or floor == self.law.lowest)
        return self.law.direction * (rises.astype(np.int8) - falls.astype(np.int8))

    def is_unimodal(self, response: Response) -> bool:
        return self._is_complete(response) or (self.is_location_scale and not self._truncated(response))

    def collapsed(self, response: Response, etas: Etas) -> bool:
        return len(self.predictors) > 1 and self.law.collapsed(self.recorded(response), etas)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        check_choice("which", which, self.quantities)
        with np.errstate(all="ignore"):
            return quantities.quantity(self.law, which, etas, setting)

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        if which in ("recorded", "conditional", "prob"):
            return "left", "right", "truncate_left", "truncate_right"
        if which in ("cdf", "survival", "hazard", "rmst"):
            return ("time",)
        return ("p",) if which == "quantile" else ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        if which in ("prob", "cdf", "survival"):
            return 0.0, 1.0
        if which in ("recorded", "conditional", "rmst"):
            limits = quantities.limits_of(self.law, which, setting)
            return limits.left, limits.right
        return 0.0 if which == "hazard" else self.law.lowest, np.inf

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        with np.errstate(all="ignore"):
            return sensitivities.quantity_derivatives(self.law, which, etas, setting)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        law = self.law
        with np.errstate(all="ignore"):
            if kind == "response":
                return self._saturated(response, etas)[0] - law.typical(etas)
            if kind == "pearson":
                if np.any(law.moment_limit(etas) <= 2):
                    raise DataError(f"This {law.name} distribution has no variance, and so no Pearson residuals.")
                return law.standardise(self._saturated(response, etas)[0], etas)
            if kind not in ("working", "deviance"):
                return super().residual(kind, response, etas)
            fit = self.prepare(response).log_likelihood(etas)
            working = np.where(fit.slope == 0, 0.0, np.divide(-fit.slope, fit.curvature))
            if kind == "working":
                return working
            if self._truncated(response):
                raise DataError(
                    "Deviance residuals are not defined under truncation, where a row may have no best fit."
                )
            shortfall = np.maximum(self._saturated(response, etas)[1] - fit.value, 0.0)
            return law.direction * np.sign(working) * np.sqrt(2 * shortfall)

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        floor, _, _, ceiling = self._window(response)
        lower, upper = np.maximum(response["lower"], floor), response["upper"]

        def between(start: PerRow, end: PerRow) -> Array:
            return probability(self.law, Limits(floor, start, end, ceiling), etas)

        with np.errstate(all="ignore"):
            return between(floor, lower), between(floor, upper), between(lower, ceiling), between(upper, ceiling)

    def latent_variance(self, etas: Etas) -> PerRow | None:
        return self.law.axis_variance(etas)

    @property
    def has_normal_error(self) -> bool:
        return self.law.is_normal

    def normal_error(self, response: Response, etas: Etas) -> NormalError:
        sd, ends = np.exp(etas[1]), (response["lower"], response["upper"], *read_limits(self.law, response))
        lower, upper, floor, left, right, ceiling = ((self.law.to_axis(end) - etas[0]) / sd for end in ends)
        return NormalError([(1.0, lower, upper)], (floor, left, right, ceiling), sd)

    def natural(self, etas: Etas) -> NaturalParameters:
        return self.law.natural(etas)

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        y = self.recorded(response)
        note = "The GLM estimates its dispersion from Pearson residuals on n - p degrees of freedom."
        if not self._is_complete(response):
            note = "The GLM ignores the censoring and truncation, taking each row as exact at its recorded value."
        if self.law.is_gamma:
            return Counterpart("Gamma", "log", np.exp(y), (note,))
        if self.law.direction < 0:
            return Counterpart("Gaussian", "identity", -y, (note, "It is least squares on minus log y."))
        notes = (note, "It is least squares on log y.") if self.law.positive else (note,)
        return Counterpart("Gaussian", "identity", y, notes)

    def is_least_squares(self, response: Response) -> bool:
        return self.law.is_normal and not self.law.positive and self._is_complete(response)

    def _is_complete(self, response: Response) -> bool:
        return not self._truncated(response) and np.array_equal(response["lower"], response["upper"])

    def _window(self, response: Response) -> Limits:
        return read_limits(self.law, {key: response[key] for key in response if key.startswith("truncate_")})

    def _truncated(self, response: Response) -> bool:
        is_stated = "truncate_left" in response or "truncate_right" in response
        return is_stated and self._window(response).truncated(self.law)

    def _saturated(self, response: Response, etas: Etas) -> tuple[Array, Array]:
        """The response that stands for each row, and the most that any eta can make its log-likelihood.

        A row with an open end stands at its other end, and an interval at the location that suits it best.
        """
        law, lower, upper = self.law, response["lower"], response["upper"]
        open_below, open_above = reaches(law, lower, upper, -np.inf, np.inf)
        y = np.where(open_below & ~open_above, upper, np.maximum(lower, law.lowest))
        y[np.isinf(y)] = np.nan

        def point(y: Array, etas: Etas) -> Array:
            position = law.to_axis(y)
            return law.log_density(position, (law.likeliest_eta(position, 0.0, etas), *etas[1:])).value

        def interval(lower: Array, upper: Array, etas: Etas) -> tuple[Array, Array]:
            start, width = law.to_axis(lower), law.axis_width(lower, upper)
            etas = law.likeliest_eta(start, width, etas), *etas[1:]
            return law.typical(etas), law.log_interval(start, law.to_axis(upper), width, etas).value

        best = amend(np.zeros(y.size), lower == upper, point, y, etas)
        return amend((y, best), (lower < upper) & ~open_below & ~open_above, interval, lower, upper, etas)
