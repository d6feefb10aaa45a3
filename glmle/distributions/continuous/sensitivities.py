"""Analytic derivatives of predictions from a law under censoring and truncation."""

from __future__ import annotations

import numpy as np

from glmle.arrays import PerRow
from glmle.distributions.base import Etas, Setting
from glmle.distributions.continuous.censoring import Observations
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.quantities import (
    Limits,
    as_rows,
    censored_parts,
    chance_of,
    conditional_mean,
    limits_of,
    read_limits,
    recorded_mean,
    require_mean,
    shaped,
)
from glmle.distributions.derivatives import Derivatives

# A mean within an event less likely than this is a ratio of two terms with too few digits left.
_LEAST_LOG_CHANCE = -1e4


def quantity_derivatives(law: Law, which: str, etas: Etas, setting: Setting) -> Derivatives | None:
    """A prediction with its derivatives, or None where they must be found numerically."""
    if which in ("prob", "cdf", "survival"):
        return chance_of(law, limits_of(law, which, setting), etas)
    if which not in ("latent", "conditional", "recorded", "rmst") or not np.isfinite(etas[0]).all():
        return None
    limits = read_limits(law, {}) if which == "latent" else limits_of(law, which, setting)
    if np.any(limits.left >= limits.right):
        return None
    if which == "conditional":
        limits = limits._replace(floor=limits.left, ceiling=limits.right)
    if law.positive:
        return _positive_mean(law, limits, etas)
    return None if which == "latent" else _location_scale_mean(law, limits, etas)


def _log_chance(law: Law, lower: PerRow, upper: PerRow, etas: Etas) -> Derivatives:
    shape, etas, (lower, upper) = as_rows(etas, lower, upper)
    return shaped(Observations(law, lower, upper).log_likelihood(etas), shape)


def _with_censored(law: Law, limits: Limits, etas: Etas, mean: Derivatives) -> Derivatives:
    """Add the responses that are recorded at a limit to the others' part of the mean."""
    for limit, event in censored_parts(limits):
        mean = mean + chance_of(law, event, etas) * np.where(np.isinf(limit), 0.0, limit)
    return mean


def _positive_mean(law: Law, limits: Limits, etas: Etas) -> Derivatives | None:
    require_mean(law, etas, unbounded=limits.right == np.inf)
    shape, flat_etas, (left, right) = as_rows(etas, limits.left, limits.right)
    log_moment = shaped(law.log_moment(left, right, flat_etas), shape)
    log_window = _log_chance(law, limits.floor, limits.ceiling, etas)
    mean = _with_censored(law, limits, etas, (log_moment - log_window).exp())
    is_finite = all(np.isfinite(entry).all() for entry in (mean.value, *mean.score, *mean.hessian))
    return mean if is_finite and np.all(log_window.value > _LEAST_LOG_CHANCE) else None


def _location_scale_mean(law: Law, limits: Limits, etas: Etas) -> Derivatives:
    inside, log_chance = _by_limits(law, limits, etas)
    if not censored_parts(limits):
        return inside
    if limits.truncated(law):
        return _with_censored(law, limits, etas, chance_of(law, limits, etas) * inside)
    chance, deviation = log_chance.exp(), inside.value - etas[0]
    # Only the uncensored responses move with the parameters.
    return Derivatives(
        recorded_mean(law, limits, inside.value, etas, chance.value),
        (chance.value, chance.value * deviation),
        (*chance.score, chance.score[1] * deviation + chance.value * inside.score[1]),
    )


def _by_limits(law: Law, limits: Limits, etas: Etas) -> tuple[Derivatives, Derivatives]:
    """The mean between the limits, and their log probability, for a location-scale law of y itself.

    Moving or stretching the law is the same as moving the limits the other way, so only the limits contribute.
    """
    mean = conditional_mean(law, limits.left, limits.right, etas)
    log_chance = _log_chance(law, limits.left, limits.right, etas)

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
