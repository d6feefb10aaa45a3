"""Predictions from a law under censoring and truncation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Setting
from glmle.distributions.continuous.censoring import Observations, support_start
from glmle.distributions.continuous.expansion import Expansion, exponential
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.partial_means import interval_mean
from glmle.distributions.continuous.rowwise import Columns, amend, pick
from glmle.errors import DataError

QUANTITIES = ("latent", "recorded", "conditional", "prob", "median", "quantile", "cdf", "survival", "hazard")


class Limits(NamedTuple):
    """The truncation window, and the part of it in which a response is not censored."""

    floor: PerRow
    left: PerRow
    right: PerRow
    ceiling: PerRow

    def truncated(self, law: Law) -> bool:
        return bool(np.any(self.floor > support_start(law)) or np.any(self.ceiling < np.inf))


def read_limits(law: Law, setting: Setting) -> Limits:
    floor = np.maximum(setting.get("truncate_left", -np.inf), support_start(law))
    ceiling = setting.get("truncate_right", np.inf)
    left, right = setting.get("left", -np.inf), setting.get("right", np.inf)
    return Limits(floor, np.clip(left, floor, ceiling), np.clip(right, floor, ceiling), ceiling)


def quantity(law: Law, which: str, eta: PerRow, theta: PerRow, setting: Setting) -> PerRow:
    if which == "latent":
        _require_mean(law, theta, unbounded=True)
        return law.locate(law.mean(theta), eta)
    if which in ("median", "quantile"):
        p = 0.5 if which == "median" else _required(setting, "p", which)
        if np.any((p <= 0) | (p >= 1)):
            raise DataError("p must lie strictly between 0 and 1.")
        return law.from_axis(eta + law.quantile(p, theta))
    if which == "hazard":
        return _hazard(law, _required(setting, "time", which), eta, theta)
    if which in ("prob", "cdf", "survival"):
        return probability(law, _event(law, which, setting), eta, theta)
    limits = read_limits(law, setting)
    inside = _conditional(law, limits.left, limits.right, eta, theta)
    return inside if which == "conditional" else _recorded(law, limits, inside, eta, theta)


def quantity_expansion(law: Law, which: str, eta: PerRow, theta: PerRow, setting: Setting) -> Expansion | None:
    """A prediction with its derivatives, where they follow from those of a log probability."""
    if which in ("prob", "cdf", "survival"):
        return Expansion(*_probability(law, _event(law, which, setting), eta, theta, derivatives=True))
    if which not in ("conditional", "recorded") or law.positive or not np.isfinite(eta).all():
        return None
    limits = read_limits(law, setting)
    if np.any(limits.left >= limits.right):
        return None
    if which == "conditional" or (np.all(limits.left == limits.floor) and np.all(limits.right == limits.ceiling)):
        return _conditional_expansion(law, limits, eta, theta)[0]
    if limits.truncated(law):
        return None
    inside, log_chance = _conditional_expansion(law, limits, eta, theta)
    chance, deviation = exponential(log_chance), inside.value - eta
    # Only the uncensored responses move with the parameters.
    return Expansion(
        _recorded(law, limits, inside.value, eta, theta, chance.value),
        chance.value,
        chance.value * deviation,
        chance.eta,
        chance.theta,
        chance.theta * deviation + chance.value * inside.theta,
    )


def probability(law: Law, limits: Limits, eta: PerRow, theta: PerRow) -> PerRow:
    """P(left < Y < right | floor < Y < ceiling)."""
    return _probability(law, limits, eta, theta, derivatives=False)[0]


def _required(setting: Setting, name: str, which: str) -> PerRow:
    if name not in setting:
        raise DataError(f"which={which!r} needs {name}=.")
    return np.asarray(setting[name], dtype=float)[()]


def _event(law: Law, which: str, setting: Setting) -> Limits:
    if which == "prob":
        return read_limits(law, setting)
    return read_limits(law, {"right" if which == "cdf" else "left": _required(setting, "time", which)})


def _require_mean(law: Law, theta: PerRow, unbounded: PerRow) -> None:
    if np.any((law.moment_limit(theta) <= 1) & unbounded):
        reason = "a scale of 1 or more" if law.positive else "df of 1 or less"
        raise DataError(f"With {reason}, the {law.name} distribution has no mean. Use which='median'.")


def _as_rows(theta: PerRow, *columns: PerRow) -> tuple[tuple[int, ...], PerRow, list[Array]]:
    """The result's shape, then the arguments as flat arrays. A single theta stays one number."""
    shape = np.broadcast_shapes(*map(np.shape, (theta, *columns)))
    rows = [np.broadcast_to(np.asarray(each, dtype=float), shape).reshape(-1) for each in (theta, *columns)]
    return shape, rows[0] if np.ndim(theta) else theta, rows[1:]


def _approach(law: Law, lower: Array, upper: Array, eta: Array, theta: PerRow) -> tuple[Array, Array, Array]:
    """How the law within an interval behaves as eta leaves it.

    It either piles up at the lower or the upper end, which the two masks mark, or settles to a shape that the
    returned finite eta reproduces.
    """
    remote = law.remote(theta)
    lowest, highest = law.to_axis(lower) - remote, law.to_axis(upper) + remote
    at_lower, at_upper = eta <= lowest, eta >= highest
    if not (at_lower.any() or at_upper.any()):
        return eta, at_lower, at_upper
    light_below, light_above = law.light_tails
    at_lower &= light_above | (lowest == -np.inf)
    at_upper &= light_below | (highest == np.inf)
    return np.clip(eta, lowest, highest), at_lower, at_upper


def _probability(law: Law, limits: Limits, eta: PerRow, theta: PerRow, derivatives: bool) -> Columns:
    shape, theta, (eta, floor, left, right, ceiling) = _as_rows(theta, eta, *limits)
    eta, at_floor, at_ceiling = _approach(law, floor, ceiling, eta, theta)
    window = (floor, ceiling) if limits.truncated(law) else None
    log = Observations(law, left, right, window).log_likelihood(eta, theta)
    columns: Columns = exponential(log) if derivatives else [np.exp(log.value)]
    empty = left >= right
    certain = ~empty & ((at_floor & (left <= floor)) | (at_ceiling & (right >= ceiling)))
    settled = empty | at_floor | at_ceiling | (columns[0] == 0)
    amend(columns, settled, lambda value: (value, 0.0, 0.0, 0.0, 0.0, 0.0), certain)
    amend(columns, np.isnan(eta) | np.isnan(theta), lambda: [np.nan] * len(columns))
    return [column.reshape(shape)[()] for column in columns]


def _conditional(law: Law, lower: PerRow, upper: PerRow, eta: PerRow, theta: PerRow) -> PerRow:
    _require_mean(law, theta, unbounded=(upper == np.inf) | (lower == -np.inf))
    shape, theta, (eta, lower, upper) = _as_rows(theta, eta, lower, upper)
    finite_eta, at_lower, at_upper = _approach(law, lower, upper, eta, theta)
    mean = interval_mean(law, lower, upper, finite_eta, theta)
    if not law.positive and np.isfinite(law.moment_limit(theta)):
        # A power tail spreads out without bound, towards whichever end is open.
        at_lower = at_lower | ((eta == np.inf) & ~at_upper & (lower == -np.inf))
        at_upper = at_upper | ((eta == -np.inf) & ~at_lower & (upper == np.inf))
    for end, piled in ((lower, at_lower), (upper, at_upper)):
        rows = piled.nonzero()[0]
        mean[rows] = pick(end, rows)
    return mean.reshape(shape)[()]


def _recorded(law: Law, limits: Limits, inside: PerRow, eta: PerRow, theta: PerRow, chance: PerRow = None) -> PerRow:
    floor, left, right, ceiling = limits
    parts = [(probability(law, limits, eta, theta) if chance is None else chance, inside)]
    if np.any(left > floor):
        parts.append((probability(law, Limits(floor, floor, left, ceiling), eta, theta), left))
    if np.any(right < ceiling):
        parts.append((probability(law, Limits(floor, right, ceiling, ceiling), eta, theta), right))
    return sum(np.where(share == 0, 0.0, share * value) for share, value in parts)


def _conditional_expansion(law: Law, limits: Limits, eta: PerRow, theta: PerRow) -> tuple[Expansion, Expansion]:
    """The mean between the limits, and their log probability, for a location-scale law of y itself.

    Moving or stretching the law is the same as moving the limits the other way, so only the limits contribute.
    """
    mean = _conditional(law, limits.left, limits.right, eta, theta)
    shape, flat_theta, (flat_eta, left, right) = _as_rows(theta, eta, limits.left, limits.right)
    flat = Observations(law, left, right).log_likelihood(flat_eta, flat_theta)
    log_chance = Expansion(*(column.reshape(shape)[()] for column in flat))

    edges = []
    for sign, limit in ((1.0, limits.left), (-1.0, limits.right)):
        is_open = np.isinf(limit)
        if not np.all(is_open):
            limit = np.where(is_open, mean, limit) if np.any(is_open) else limit
            density = law.log_density(limit - eta, theta)
            rate = sign * ~is_open * np.exp(density.value - log_chance.value)
            edges.append((limit - eta, density, rate, rate * (mean - limit)))
    by_eta = 1 - sum(pull for *_, pull in edges)
    by_theta = mean - eta - sum(u * pull for u, *_, pull in edges)
    eta_eta, eta_theta, theta_theta = 0.0, 0.0, by_theta
    for u, density, rate, pull in edges:
        pull_theta = pull * (density.theta - log_chance.theta) + rate * by_theta
        eta_eta = eta_eta - pull * (density.eta - log_chance.eta) - rate * by_eta
        eta_theta, theta_theta = eta_theta - pull_theta, theta_theta - u * pull_theta
    return Expansion(mean, by_eta, by_theta, eta_eta, eta_theta, theta_theta), log_chance


def _hazard(law: Law, time: PerRow, eta: PerRow, theta: PerRow) -> PerRow:
    shape, theta, (eta, time) = _as_rows(theta, eta, time)
    u, remote = law.to_axis(time) - eta, law.remote(theta)
    rate = law.log_tail(np.where(np.isinf(u), np.sign(u) * remote, u), theta, upper=True).eta
    rate = np.where(u == -np.inf, 0.0, np.where((u == np.inf) & law.light_tails[1], np.inf, rate))
    if law.positive:
        rate = np.where(time < 0, 0.0 * eta, rate / time)
        amend([rate], time == 0, lambda eta, theta: [_initial_hazard(law, eta, theta)], eta, theta)
    return rate.reshape(shape)[()]


def _initial_hazard(law: Law, eta: Array, theta: PerRow) -> Array:
    """Near 0 the density is a power of time, so the hazard starts from 0, from infinity or from the rate."""
    power = -law.log_density(np.zeros_like(eta) - law.remote(theta), theta).eta - 1
    return np.where(eta == np.inf, 0.0, np.where(power == 0, np.exp(-eta), 0.0**power + 0.0 * np.sign(eta)))
