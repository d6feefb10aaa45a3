"""The mean of a location law within an interval."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from glmle.arrays import Array
from glmle.distributions.base import Etas
from glmle.distributions.rowwise import amend, gauss_legendre, in_chunks

if TYPE_CHECKING:
    from glmle.distributions.continuous.location import LocationLaw

# Tails whose logarithms are closer than this would cancel, and the density between them is nearly flat.
NARROW = 0.1

_NODES, _WEIGHTS = gauss_legendre(112)

# Closed forms may lose this factor to cancellation before quadrature takes over.
_TOLERABLE_LOSS = 1e3


def from_tails(law: LocationLaw, lower: Array, upper: Array, etas: Etas) -> Array:
    """Remove the outer tail from the inner one, or both from the whole law if the interval spans its centre."""
    start, end = law.to_axis(lower), law.to_axis(upper)
    start_sign, start_log, start_mean = _outward_tail(law, start, etas)
    end_sign, end_log, end_mean = _outward_tail(law, end, etas)
    spans = start_sign != end_sign
    reference = np.where(spans, 0.0, np.maximum(start_log, end_log))
    start_mass, end_mass = start_sign * np.exp(start_log - reference), -end_sign * np.exp(end_log - reference)
    terms = [
        np.where(mass == 0, 0.0, mass * mean)
        for mass, mean in ((spans, law.mean(etas)), (start_mass, start_mean), (end_mass, end_mean))
    ]
    mass, moment = spans + start_mass + end_mass, sum(terms)
    mean = moment / mass

    size = np.abs(moment) + (0.0 if law.positive else law.spread(etas))
    bounded = (end < np.inf) & (law.positive | (start > -np.inf))
    narrow = mass < NARROW / 2
    cancelled = ~(sum(map(np.abs, terms)) / size < _TOLERABLE_LOSS) & bounded & ~narrow
    mean = amend(mean, cancelled, partial(in_chunks, partial(_wide_mean, law)), start, end, etas)
    return amend(mean, narrow, partial(in_chunks, partial(_narrow_mean, law)), lower, upper, etas)


def _outward_tail(law: LocationLaw, position: Array, etas: Etas) -> tuple[Array, Array, Array]:
    """The side of the centre that a position is on, and the log probability and mean of the tail beyond it."""

    def tail(upper: bool, position: Array, etas: Etas) -> tuple[Array, Array]:
        return law.log_tail(position, etas, upper).value, law.tail_mean(position, etas, upper)

    above = position - etas[0] > law.centre(etas)
    beyond = np.full(position.size, -np.inf), np.zeros(position.size)
    beyond = amend(beyond, above & (position < np.inf), partial(tail, True), position, etas)
    beyond = amend(beyond, ~above & (position != -np.inf), partial(tail, False), position, etas)
    return 2.0 * above - 1, *beyond


def _average(law: LocationLaw, values: Array, u: Array, weights: Array, etas: Etas) -> Array:
    log_density = law.log_density(u, (0.0, *etas[1:])).value
    weights = weights * np.exp(log_density - log_density.max(axis=0))
    return (weights * values).sum(axis=0) / weights.sum(axis=0)


def _narrow_mean(law: LocationLaw, lower: Array, upper: Array, etas: Etas) -> Array:
    steps = _NODES * law.axis_width(lower, upper)
    values = lower * np.exp(steps) if law.positive else lower + steps
    return _average(law, values, law.to_axis(lower) - etas[0] + steps, _WEIGHTS[:, None], etas)


def _wide_mean(law: LocationLaw, start: Array, end: Array, etas: Etas) -> Array:
    """Quadrature on each side of the centre, in a variable that draws the tails in."""
    start, end = start - etas[0], end - etas[0]
    centre, spread = law.centre(etas), law.spread(etas)
    if law.positive:
        start = np.maximum(start, law.negligible_below(end, etas))
    first, last = np.arcsinh((start - centre) / spread), np.arcsinh((end - centre) / spread)
    middle = np.clip(0.0, first, last)
    nodes = np.concatenate([first + _NODES * (middle - first), middle + _NODES * (last - middle)])
    weights = np.concatenate([np.outer(_WEIGHTS, middle - first), np.outer(_WEIGHTS, last - middle)])
    u = centre + spread * np.sinh(nodes)
    return _average(law, law.from_axis(etas[0] + u), u, weights * np.cosh(nodes), etas)
