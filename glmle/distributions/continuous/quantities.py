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
from glmle.distributions.options import stated, stated_probability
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
        require_mean(law, etas, unbounded=True)
        return law.mean(etas)
    if which in ("median", "quantile"):
        return law.quantile(stated_probability(setting, which), etas)
    if which == "hazard":
        shape, etas, (time,) = as_rows(etas, stated(setting, "time", which))
        return shaped(law.hazard(time, etas), shape)
    if which in ("prob", "cdf", "survival"):
        return probability(law, limits_of(law, which, setting), etas)
    limits = limits_of(law, which, setting)
    inside = conditional_mean(law, limits.left, limits.right, etas)
    return inside if which == "conditional" else recorded_mean(law, limits, inside, etas)


def probability(law: Law, limits: Limits, etas: Etas) -> PerRow:
    """P(left < Y < right | floor < Y < ceiling)."""
    return chance_of(law, limits, etas, derivatives=False).value


def limits_of(law: Law, which: str, setting: Setting) -> Limits:
    """The limits that a probability or a mean refers to."""
    if which in ("prob", "recorded", "conditional"):
        return read_limits(law, setting)
    time = stated(setting, "time", which)
    if which == "rmst":
        return read_limits(law, {"right": time})
    return read_limits(law, {"right" if which == "cdf" else "left": np.minimum(time, law.horizon)})


def require_mean(law: Law, etas: Etas, unbounded: PerRow) -> None:
    if np.any((law.moment_limit(etas) <= 1) & unbounded):
        instead = "which='median'" + (", or which='rmst' with time=" if law.positive else "")
        raise DataError(f"With {law.without_mean}, the {law.name} distribution has no mean. Use {instead}.")


def as_rows(etas: Etas, *columns: PerRow) -> tuple[tuple[int, ...], Etas, list[Array]]:
    """The result's shape, then the arguments as flat arrays. A later predictor that is one number stays so."""
    shape = np.broadcast_shapes(*map(np.shape, (*etas, *columns)))

    def flat(values: PerRow) -> Array:
        return np.broadcast_to(np.asarray(values, dtype=float), shape).reshape(-1)

    return shape, (flat(etas[0]), *(flat(eta) if np.ndim(eta) else eta for eta in etas[1:])), list(map(flat, columns))


def shaped(result: Result, shape: tuple[int, ...]) -> Result:
    """The inverse of `as_rows`."""
    return entrywise(lambda entry: entry.reshape(shape)[()] if np.ndim(entry) else entry, result)


def chance_of(law: Law, limits: Limits, etas: Etas, derivatives: bool = True) -> Derivatives:
    """`probability`, with its derivatives if they are wanted."""
    shape, etas, (floor, left, right, ceiling) = as_rows(etas, *limits)
    eta, at_floor, at_ceiling = law.approach(floor, ceiling, etas)
    window = (floor, ceiling) if limits.truncated(law) else None
    log = Observations(law, left, right, window).log_likelihood((eta, *etas[1:]))
    chance = log.exp() if derivatives else Derivatives.constant(np.exp(log.value), 0)
    empty = left >= right
    certain = ~empty & ((at_floor & (left <= floor)) | (at_ceiling & (right >= ceiling)))
    settled = empty | at_floor | at_ceiling | (chance.value == 0)
    chance = amend(chance, settled, lambda value: Derivatives.constant(value, len(chance.score)), certain)
    missing = reduce(np.logical_or, map(np.isnan, etas))
    return shaped(amend(chance, missing, lambda: entrywise(lambda _: np.nan, chance)), shape)


def conditional_mean(law: Law, lower: PerRow, upper: PerRow, etas: Etas) -> PerRow:
    require_mean(law, etas, unbounded=(upper == np.inf) | (lower == -np.inf))
    shape, etas, (lower, upper) = as_rows(etas, lower, upper)
    eta, at_lower, at_upper = law.approach(lower, upper, etas)
    mean = np.clip(law.interval_mean(lower, upper, (eta, *etas[1:])), lower, upper)
    if not law.positive and np.isfinite(law.moment_limit(etas)):
        # A power tail spreads out without bound, towards whichever end is open.
        at_lower = at_lower | ((etas[0] == np.inf) & ~at_upper & (lower == -np.inf))
        at_upper = at_upper | ((etas[0] == -np.inf) & ~at_lower & (upper == np.inf))
    return shaped(np.where(at_upper, upper, np.where(at_lower, lower, mean)), shape)


def censored_parts(limits: Limits) -> list[tuple[PerRow, Limits]]:
    """Each limit at which responses pile up, with the event that they do."""
    floor, left, right, ceiling = limits
    parts = [(left, Limits(floor, floor, left, ceiling))] if np.any(left > floor) else []
    return parts + ([(right, Limits(floor, right, ceiling, ceiling))] if np.any(right < ceiling) else [])


def recorded_mean(law: Law, limits: Limits, inside: PerRow, etas: Etas, chance: PerRow = None) -> PerRow:
    parts = [(probability(law, limits, etas) if chance is None else chance, inside)]
    parts += [(probability(law, event, etas), limit) for limit, event in censored_parts(limits)]
    return sum(np.where(share == 0, 0.0, share * value) for share, value in parts)
