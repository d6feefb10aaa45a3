"""Sums and differences of probabilities, held as logarithms with their derivatives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.rowwise import amend


class Expansion(NamedTuple):
    """A value with its derivatives in the location `eta` and in the log scale or log shape `theta`."""

    value: PerRow
    eta: PerRow
    theta: PerRow
    eta_eta: PerRow
    eta_theta: PerRow
    theta_theta: PerRow


LOG_ONE = Expansion(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


def log_one_minus_exp(x: Array) -> Array:
    """log(1 - exp(x)), accurate at both ends of x < 0."""
    result = np.log1p(-np.exp(x))
    amend([result], x > -1e-2, lambda near: [np.log(-np.expm1(near))], x)
    return result


def log_difference(large: Expansion, small: Expansion) -> Expansion:
    """log(exp(large) - exp(small))."""
    gap = small.value - large.value
    odds = 1 / np.expm1(-gap)
    eta, theta = large.eta - small.eta, large.theta - small.theta
    eta_shift, theta_shift = odds * eta, odds * theta
    eta_total, theta_total = eta + eta_shift, theta + theta_shift
    result = Expansion(
        large.value + log_one_minus_exp(gap),
        large.eta + eta_shift,
        large.theta + theta_shift,
        large.eta_eta + odds * (large.eta_eta - small.eta_eta) - eta_shift * eta_total,
        large.eta_theta + odds * (large.eta_theta - small.eta_theta) - eta_shift * theta_total,
        large.theta_theta + odds * (large.theta_theta - small.theta_theta) - theta_shift * theta_total,
    )
    # A term that has vanished adds nothing, even if its derivatives have overflowed.
    amend(result, (odds == 0) | (small.value == -np.inf), Expansion, *large)
    return result


def log_weighted_sum(terms: Expansion, weights: Array) -> Expansion:
    """log(sum(weights * exp(terms))) down the columns of a nodes-by-rows table."""
    peak = terms.value.max(axis=0)
    shares = weights[:, None] * np.exp(terms.value - peak)
    total = shares.sum(axis=0)
    shares /= total

    def average(table: PerRow) -> Array:
        return (shares * table).sum(axis=0)

    def centred(table: Array) -> tuple[Array, Array]:
        # Offsets from one node are exact where the nodes agree, however large the entries are.
        offsets = table - table[0]
        shift = average(offsets)
        return table[0] + shift, offsets - shift

    eta, eta_offsets = centred(terms.eta)
    theta, theta_offsets = centred(terms.theta)
    return Expansion(
        peak + np.log(total),
        eta,
        theta,
        average(terms.eta_eta + eta_offsets * eta_offsets),
        average(terms.eta_theta + eta_offsets * theta_offsets),
        average(terms.theta_theta + theta_offsets * theta_offsets),
    )


def exponential(log: Expansion) -> Expansion:
    """exp(log), with its derivatives."""
    value = np.exp(log.value)
    eta, theta = value * log.eta, value * log.theta
    return Expansion(
        value,
        eta,
        theta,
        value * log.eta_eta + eta * log.eta,
        value * log.eta_theta + eta * log.theta,
        value * log.theta_theta + theta * log.theta,
    )
