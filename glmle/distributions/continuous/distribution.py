"""A continuous law, censored and truncated, as the engine sees it."""

from __future__ import annotations

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Counterpart, Derivatives, Distribution, Etas, Response, Setting
from glmle.distributions.continuous import quantities
from glmle.distributions.continuous.censoring import Observations, axis_width, log_interval, reaches, support_start
from glmle.distributions.continuous.expansion import Expansion
from glmle.distributions.continuous.law import Law, NaturalParameters
from glmle.distributions.continuous.quantities import Limits, probability, read_limits
from glmle.distributions.continuous.rowwise import Columns, amend
from glmle.errors import DataError, check_choice

# A perfect fit leaves residuals of a few units in the last place.
_ROUNDING = 64 * np.finfo(float).eps

# Below this spread the Hessian overflows.
_SMALLEST_SPREAD = 1e-150


class CensoredDistribution(Distribution):
    """A response known to lie between "lower" and "upper", which are equal if it is exact.

    "truncate_left" and "truncate_right", if present, bound the window in which the row could have been observed.
    Each interval lies within its window.
    """

    quantities = quantities.QUANTITIES

    def __init__(self, law: Law) -> None:
        self.law = law
        self.predictors = law.predictors
        self.multimodal = law.multimodal
        self.is_location_scale = law.predictors[-1] == "log_scale"
        self.takes_exposure = law.positive
        self.ratio_name = "time ratio" if law.positive else None

    @property
    def name(self) -> str:
        df = getattr(getattr(self.law, "standard", None), "df", None)
        return self.law.name + ("" if df is None else f"({df:g})")

    def nests(self, name: str) -> str | None:
        return "inside" if name == "exponential" and self.name in ("weibull", "gamma") else super().nests(name)

    def prepare(self, response: Response) -> Observations:
        lower = response["lower"]
        window = None
        if self._truncated(response):
            floor, _, _, ceiling = self._window(response)
            window = np.broadcast_to(floor, lower.shape), np.broadcast_to(ceiling, lower.shape)
        return Observations(self.law, lower, response["upper"], window)

    def derivatives(self, prepared: Observations, etas: Etas) -> Derivatives:
        return self._as_derivatives(prepared.log_likelihood(*_parameters(etas)))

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
        information = self.law.information(_parameters(etas)[1])
        return information if len(self.predictors) == 2 else information[:1]

    def working_response(self, response: Response) -> Array:
        guess, lower, upper = self.recorded(response), response["lower"], response["upper"]
        if lower is upper or self.multimodal:
            return guess
        # A censored row typically lies about one standard deviation beyond its limit.
        centered = guess - guess.sum() / len(guess)
        beyond = (centered.dot(centered) / len(guess)) ** 0.5
        return guess + beyond * np.subtract(upper == np.inf, lower == -np.inf, dtype=float)

    def recorded(self, response: Response) -> Array:
        """Each row's value on the scale of eta: its limit if it has one, or the middle of its interval."""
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
        theta = float(self.law.theta_for(spread)) if 0 < spread < np.inf else 0.0
        return (theta,)[: len(self.predictors) - 1]

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        spread = self.law.spread(_parameters(etas)[1])
        return (np.minimum(spread, 1.0) if self.law.positive else spread, 1.0)[: len(self.predictors)]

    def escape(self, response: Response) -> Array | None:
        lower, upper = response["lower"], response["upper"]
        if lower is upper:
            return None
        floor, _, _, ceiling = self._window(response)
        down, up = reaches(self.law, lower, upper, floor, ceiling)
        # The law piles up against the edge of a window only if the tail that it leaves there is light.
        light_below, light_above = self.law.light_tails
        rises = up & ~down & (light_below or ceiling == np.inf)
        falls = down & ~up & (light_above or floor == support_start(self.law))
        return rises.astype(np.int8) - falls.astype(np.int8)

    def collapsed(self, response: Response, etas: Etas) -> bool:
        if len(self.predictors) == 1:
            return False
        # A logarithm carries its argument's relative rounding error, however small it is itself.
        size = np.abs(self.recorded(response)).max(initial=float(self.law.positive))
        return bool(np.any(self.law.spread(etas[1]) <= max(_ROUNDING * size, _SMALLEST_SPREAD)))

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        check_choice("which", which, self.quantities)
        with np.errstate(all="ignore"):
            return quantities.quantity(self.law, which, *_parameters(etas), setting)

    def quantity_needs(self, which: str) -> tuple[str, ...]:
        if which in ("recorded", "conditional", "prob"):
            return "left", "right", "truncate_left", "truncate_right"
        return ("p",) if which == "quantile" else ("time",) if which in ("cdf", "survival", "hazard") else ()

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        if which in ("prob", "cdf", "survival"):
            return 0.0, 1.0
        if which in ("recorded", "conditional"):
            limits = read_limits(self.law, setting)
            return limits.left, limits.right
        return 0.0 if which == "hazard" else support_start(self.law), np.inf

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
        with np.errstate(all="ignore"):
            expansion = quantities.quantity_expansion(self.law, which, *_parameters(etas), setting)
        return None if expansion is None else self._as_derivatives(expansion)

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        law, (eta, theta) = self.law, _parameters(etas)
        with np.errstate(all="ignore"):
            if kind == "response":
                return self._saturated(response, theta)[0] - law.from_axis(eta)
            if kind == "pearson":
                if np.any(law.moment_limit(theta) <= 2):
                    raise DataError(f"This {law.name} distribution has no variance, and so no Pearson residuals.")
                y = self._saturated(response, theta)[0]
                unit_response = y * np.exp(-eta) if law.positive else y - eta
                return (unit_response - law.mean(theta)) / np.sqrt(law.variance(theta))
            if kind not in ("working", "deviance"):
                return super().residual(kind, response, etas)
            fit = self.prepare(response).log_likelihood(eta, theta)
            working = np.where(fit.eta == 0, 0.0, -fit.eta / fit.eta_eta)
            if kind == "working":
                return working
            if self._truncated(response):
                raise DataError(
                    "Deviance residuals are not defined under truncation, where a row may have no best fit."
                )
            return np.sign(working) * np.sqrt(2 * np.maximum(self._saturated(response, theta)[1] - fit.value, 0.0))

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        floor, _, _, ceiling = self._window(response)
        lower, upper = np.maximum(response["lower"], floor), response["upper"]

        def between(start: PerRow, end: PerRow) -> Array:
            return probability(self.law, Limits(floor, start, end, ceiling), *_parameters(etas))

        with np.errstate(all="ignore"):
            return between(floor, lower), between(floor, upper), between(lower, ceiling), between(upper, ceiling)

    def natural(self, etas: Etas) -> NaturalParameters:
        return self.law.natural(*_parameters(etas))

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        y = self.recorded(response)
        note = "The GLM estimates its dispersion from Pearson residuals on n - p degrees of freedom."
        if not self._is_complete(response):
            note = "The GLM ignores the censoring and truncation, taking each row as exact at its recorded value."
        if self.law.name in ("gamma", "exponential"):
            return Counterpart("Gamma", "log", np.exp(y), (note,))
        return Counterpart("Gaussian", "identity", y, (note, "It is least squares on log y.")[: 1 + self.law.positive])

    def is_least_squares(self, response: Response) -> bool:
        return self.law.name == "normal" and self._is_complete(response)

    def _is_complete(self, response: Response) -> bool:
        return not self._truncated(response) and np.array_equal(response["lower"], response["upper"])

    def _as_derivatives(self, expansion: Expansion) -> Derivatives:
        if len(self.predictors) == 1:
            return Derivatives(expansion.value, (expansion.eta,), (expansion.eta_eta,))
        return Derivatives(expansion.value, expansion[1:3], expansion[3:])

    def _window(self, response: Response) -> Limits:
        return read_limits(self.law, {key: response[key] for key in response if key.startswith("truncate_")})

    def _truncated(self, response: Response) -> bool:
        return self._window(response).truncated(self.law)

    def _saturated(self, response: Response, theta: PerRow) -> Columns:
        """The response that stands for each row, and the most that its log-likelihood can be at this theta.

        A row with an open end stands at its other end, and an interval at the location that suits it best.
        """
        law, lower, upper = self.law, response["lower"], response["upper"]
        open_below, open_above = reaches(law, lower, upper, -np.inf, np.inf)
        y = np.where(open_below & ~open_above, upper, np.maximum(lower, support_start(law)))
        y[np.isinf(y)] = np.nan
        best = np.where(lower == upper, law.log_density(np.zeros(y.size), theta).value, 0.0)

        def interval(lower: Array, upper: Array, theta: PerRow) -> Columns:
            width = axis_width(law, lower, upper)
            start = law.likeliest_start(width, theta)
            return law.from_axis(law.to_axis(lower) - start), log_interval(law, start, start + width, width, theta)[0]

        amend([y, best], (lower < upper) & ~open_below & ~open_above, interval, lower, upper, theta)
        return y, best


def _parameters(etas: Etas) -> tuple[PerRow, PerRow]:
    return etas[0], etas[1] if len(etas) > 1 else 0.0
