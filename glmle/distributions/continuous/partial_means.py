"""The mean of a law within an interval."""

from __future__ import annotations

from functools import partial

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.continuous.censoring import NARROW, Observations, axis_width
from glmle.distributions.continuous.law import Law
from glmle.distributions.continuous.rowwise import Columns, amend, gauss_legendre, in_chunks

_NODES, _WEIGHTS = gauss_legendre(96)

# Closed forms may lose this factor to cancellation before quadrature takes over.
_TOLERABLE_LOSS = 1e3

# The lower tail of log y is at most exponential, so it has no mass this many spreads further down.
_NEGLIGIBLE_BELOW = 40.0


def interval_mean(law: Law, lower: Array, upper: Array, eta: Array, theta: PerRow) -> Array:
    """E[Y | lower < Y < upper], for finite eta."""
    if law.name == "normal":
        # The normal's score is the deviation itself.
        mean = eta + np.exp(2 * theta) * Observations(law, lower, upper).log_likelihood(eta, theta).eta
    else:
        mean = _from_tails(law, lower, upper, eta, theta)
    return np.clip(mean, lower, upper)


def _from_tails(law: Law, lower: Array, upper: Array, eta: Array, theta: PerRow) -> Array:
    """Remove the outer tail from the inner one, or both from the whole law if the interval spans its centre."""
    start, end = law.to_axis(lower) - eta, law.to_axis(upper) - eta
    start_sign, start_log, start_mean = _outward_tail(law, start, eta, theta)
    end_sign, end_log, end_mean = _outward_tail(law, end, eta, theta)
    spans = start_sign != end_sign
    reference = np.where(spans, 0.0, np.maximum(start_log, end_log))
    start_mass, end_mass = start_sign * np.exp(start_log - reference), -end_sign * np.exp(end_log - reference)
    terms = [
        np.where(mass == 0, 0.0, mass * mean)
        for mass, mean in ((spans, law.locate(law.mean(theta), eta)), (start_mass, start_mean), (end_mass, end_mean))
    ]
    mass, moment = spans + start_mass + end_mass, sum(terms)
    mean = moment / mass

    size = np.abs(moment) + (0.0 if law.positive else law.spread(theta))
    bounded = (end < np.inf) & (law.positive | (start > -np.inf))
    narrow = mass < NARROW / 2
    cancelled = ~(sum(map(np.abs, terms)) / size < _TOLERABLE_LOSS) & bounded & ~narrow
    amend([mean], cancelled, partial(in_chunks, partial(_wide_mean, law)), start, end, eta, theta)
    amend([mean], narrow, partial(in_chunks, partial(_narrow_mean, law)), lower, upper, start, theta)
    return mean


def _outward_tail(law: Law, u: Array, eta: Array, theta: PerRow) -> Columns:
    """The side of the centre that u is on, and the log probability and mean of the tail beyond it."""

    def tail(upper: bool, u: Array, eta: Array, theta: PerRow) -> Columns:
        return law.log_tail(u, theta, upper).value, law.tail_mean(u, eta, theta, upper)

    above = u > law.centre(theta)
    log_mass, mean = np.full(u.size, -np.inf), np.zeros(u.size)
    amend([log_mass, mean], above & (u < np.inf), partial(tail, True), u, eta, theta)
    amend([log_mass, mean], ~above & (u != -np.inf), partial(tail, False), u, eta, theta)
    return 2.0 * above - 1, log_mass, mean


def _average(law: Law, values: Array, u: Array, weights: Array, theta: PerRow) -> Array:
    log_density = law.log_density(u, theta).value
    weights = weights * np.exp(log_density - log_density.max(axis=0))
    return (weights * values).sum(axis=0) / weights.sum(axis=0)


def _narrow_mean(law: Law, lower: Array, upper: Array, start: Array, theta: PerRow) -> Columns:
    steps = _NODES * axis_width(law, lower, upper)
    values = lower * np.exp(steps) if law.positive else lower + steps
    return [_average(law, values, start + steps, _WEIGHTS[:, None], theta)]


def _wide_mean(law: Law, start: Array, end: Array, eta: Array, theta: PerRow) -> Columns:
    """Quadrature on each side of the centre, in a variable that draws the tails in."""
    centre, spread = law.centre(theta), law.spread(theta)
    if law.positive:
        start = np.maximum(start, np.minimum(end, centre) - _NEGLIGIBLE_BELOW * spread)
    first, last = np.arcsinh((start - centre) / spread), np.arcsinh((end - centre) / spread)
    middle = np.clip(0.0, first, last)
    nodes = np.concatenate([first + _NODES * (middle - first), middle + _NODES * (last - middle)])
    weights = np.concatenate([np.outer(_WEIGHTS, middle - first), np.outer(_WEIGHTS, last - middle)])
    u = centre + spread * np.sinh(nodes)
    return [_average(law, law.from_axis(eta + u), u, weights * np.cosh(nodes), theta)]
