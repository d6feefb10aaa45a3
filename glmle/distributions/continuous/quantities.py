"""Predictions from a law under censoring and truncation."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Setting
from glmle.distributions.continuous.censoring import Observations
from glmle.distributions.continuous.law import Law
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.rowwise import Result, amend, entrywise
from glmle.errors import DataError

QUANTITIES = ("latent", "recorded", "conditional", "prob", "median", "quantile", "cdf", "survival", "hazard")


class Limits(NamedTuple):
    """The truncation window, and the part of it in which a response is not censored."""

    floor: PerRow
    left: PerRow
    right: PerRow
    ceiling: PerRow

    def truncated(self, law: Law) -> bool:
        return bool(np.any(self.floor > law.lowest) or np.any(self.ceiling < np.inf))


def read_limits(law: Law, setting: Setting) -> Limits:
    floor = np.maximum(setting.get("truncate_left", -np.inf), law.lowest)
    ceiling = setting.get("truncate_right", np.inf)
    left, right = setting.get("left", -np.inf), setting.get("right", np.inf)
    return Limits(floor, np.clip(left, floor, ceiling), np.clip(right, floor, ceiling), ceiling)


def quantity(law: Law, which: str, etas: Etas, setting: Setting) -> PerRow:
    if which == "latent":
        _require_mean(law, etas, unbounded=True)
        return law.mean(etas)
    if which in ("median", "quantile"):
        p = 0.5 if which == "median" else _required(setting, "p", which)
        if np.any((p <= 0) | (p >= 1)):
            raise DataError("p must lie strictly between 0 and 1.")
        return law.quantile(p, etas)
    if which == "hazard":
        shape, etas, (time,) = _as_rows(etas, _required(setting, "time", which))
        return _shaped(law.hazard(time, etas), shape)
    if which in ("prob", "cdf", "survival"):
        return probability(law, _event(law, which, setting), etas)
    limits = read_limits(law, setting)
    inside = _conditional(law, limits.left, limits.right, etas)
    return inside if which == "conditional" else _recorded(law, limits, inside, etas)


def quantity_derivatives(law: Law, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
    """A prediction with its derivatives, where they follow from those of a log probability."""
    if which in ("prob", "cdf", "survival"):
        return _probability(law, _event(law, which, setting), etas, derivatives=True)
    if which not in ("conditional", "recorded") or law.positive or not np.isfinite(etas[0]).all():
        return None
    limits = read_limits(law, setting)
    if np.any(limits.left >= limits.right):
        return None
    if which == "conditional" or (np.all(limits.left == limits.floor) and np.all(limits.right == limits.ceiling)):
        return _conditional_derivatives(law, limits, etas)[0]
    if limits.truncated(law):
        return None
    inside, log_chance = _conditional_derivatives(law, limits, etas)
    chance, deviation = log_chance.exp(), inside.value - etas[0]
    # Only the uncensored responses move with the parameters.
    return Derivatives(
        _recorded(law, limits, inside.value, etas, chance.value),
        (chance.value, chance.value * deviation),
        (*chance.score, chance.score[1] * deviation + chance.value * inside.score[1]),
    )


def probability(law: Law, limits: Limits, etas: Etas) -> PerRow:
    """P(left < Y < right | floor < Y < ceiling)."""
    return _probability(law, limits, etas, derivatives=False).value


def _required(setting: Setting, name: str, which: str) -> PerRow:
    if name not in setting:
        raise DataError(f"which={which!r} needs {name}=.")
    return np.asarray(setting[name], dtype=float)[()]


def _event(law: Law, which: str, setting: Setting) -> Limits:
    if which == "prob":
        return read_limits(law, setting)
    return read_limits(law, {"right" if which == "cdf" else "left": _required(setting, "time", which)})


def _require_mean(law: Law, etas: Etas, unbounded: PerRow) -> None:
    if np.any((law.moment_limit(etas) <= 1) & unbounded):
        raise DataError(f"With {law.without_mean}, the {law.name} distribution has no mean. Use which='median'.")


def _as_rows(etas: Etas, *columns: PerRow) -> tuple[tuple[int, ...], Etas, list[Array]]:
    """The result's shape, then the arguments as flat arrays. A later predictor that is one number stays so."""
    shape = np.broadcast_shapes(*map(np.shape, (*etas, *columns)))

    def flat(values: PerRow) -> Array:
        return np.broadcast_to(np.asarray(values, dtype=float), shape).reshape(-1)

    return shape, (flat(etas[0]), *(flat(eta) if np.ndim(eta) else eta for eta in etas[1:])), list(map(flat, columns))


def _shaped(result: Result, shape: tuple[int, ...]) -> Result:
    """The inverse of `_as_rows`."""
    return entrywise(lambda entry: entry.reshape(shape)[()] if np.ndim(entry) else entry, result)


def _probability(law: Law, limits: Limits, etas: Etas, derivatives: bool) -> Derivatives:
    shape, etas, (floor, left, right, ceiling) = _as_rows(etas, *limits)
    eta, at_floor, at_ceiling = law.approach(floor, ceiling, etas)
    window = (floor, ceiling) if limits.truncated(law) else None
    log = Observations(law, left, right, window).log_likelihood((eta, *etas[1:]))
    chance = log.exp() if derivatives else Derivatives.constant(np.exp(log.value), 0)
    empty = left >= right
    certain = ~empty & ((at_floor & (left <= floor)) | (at_ceiling & (right >= ceiling)))
    settled = empty | at_floor | at_ceiling | (chance.value == 0)
    chance = amend(chance, settled, lambda value: Derivatives.constant(value, len(chance.score)), certain)
    missing = reduce(np.logical_or, map(np.isnan, etas))
    return _shaped(amend(chance, missing, lambda: entrywise(lambda _: np.nan, chance)), shape)


def _conditional(law: Law, lower: PerRow, upper: PerRow, etas: Etas) -> PerRow:
    _require_mean(law, etas, unbounded=(upper == np.inf) | (lower == -np.inf))
    shape, etas, (lower, upper) = _as_rows(etas, lower, upper)
    eta, at_lower, at_upper = law.approach(lower, upper, etas)
    mean = np.clip(law.interval_mean(lower, upper, (eta, *etas[1:])), lower, upper)
    if not law.positive and np.isfinite(law.moment_limit(etas)):
        # A power tail spreads out without bound, towards whichever end is open.
        at_lower = at_lower | ((etas[0] == np.inf) & ~at_upper & (lower == -np.inf))
        at_upper = at_upper | ((etas[0] == -np.inf) & ~at_lower & (upper == np.inf))
    return _shaped(np.where(at_upper, upper, np.where(at_lower, lower, mean)), shape)


def _recorded(law: Law, limits: Limits, inside: PerRow, etas: Etas, chance: PerRow = None) -> PerRow:
    floor, left, right, ceiling = limits
    parts = [(probability(law, limits, etas) if chance is None else chance, inside)]
    if np.any(left > floor):
        parts.append((probability(law, Limits(floor, floor, left, ceiling), etas), left))
    if np.any(right < ceiling):
        parts.append((probability(law, Limits(floor, right, ceiling, ceiling), etas), right))
    return sum(np.where(share == 0, 0.0, share * value) for share, value in parts)


def _conditional_derivatives(law: Law, limits: Limits, etas: Etas) -> tuple[Derivatives, Derivatives]:
    """The mean between the limits, and their log probability, for a location-scale law of y itself.

    Moving or stretching the law is the same as moving the limits the other way, so only the limits contribute.
    """
    mean = _conditional(law, limits.left, limits.right, etas)
    shape, flat_etas, (left, right) = _as_rows(etas, limits.left, limits.right)
    log_chance = _shaped(Observations(law, left, right).log_likelihood(flat_etas), shape)

    edges = []
    limit: PerRow
    for sign, limit in ((1.0, limits.left), (-1.0, limits.right)):
        is_open = np.isinf(limit)
        if not np.all(is_open):
            limit = np.where(is_open, mean, limit) if np.any(is_open) else limit
            density = law.log_density(limit, etas)
            rate = sign * ~is_open * np.exp(density.value - log_chance.value)
            edges.append((limit - etas[0], density - log_chance, rate, rate * (mean - limit)))
    by_eta = 1 - sum(pull for *_, pull in edges)
    by_theta = mean - etas[0] - sum(u * pull for u, *_, pull in edges)
    eta_eta, eta_theta, theta_theta = 0.0, 0.0, by_theta
    for u, log_rate, rate, pull in edges:
        pull_theta = pull * log_rate.score[1] + rate * by_theta
        eta_eta = eta_eta - pull * log_rate.slope - rate * by_eta
        eta_theta, theta_theta = eta_theta - pull_theta, theta_theta - u * pull_theta
    return Derivatives(mean, (by_eta, by_theta), (eta_eta, eta_theta, theta_theta)), log_chance
