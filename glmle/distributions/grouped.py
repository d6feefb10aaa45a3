"""What the likelihoods share whose independent unit is a group of rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.records import Coupling
from glmle.distributions.wrapper import Wrapper

MOST_STEPS = 200


class Grouped(Wrapper):
    """A likelihood of groups, built on the law of one row.

    It sees whole groups, each with its rows side by side. A row's score is the slope of its group's log-likelihood in
    that row's predictors, and the rows' values add up to their group's.
    """

    is_grouped = True

    @property
    def row_law(self) -> Distribution:
        return self.inner

    @abstractmethod
    def coupled(self, prepared: Any, etas: Etas, couple: Callable[[Coupling], None] | None) -> Derivatives: ...

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        return self.coupled(prepared, etas, lambda coupling: None)

    def first_derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        return self.coupled(prepared, etas, None)

    def loglike(self, prepared: Any, etas: Etas) -> Array:
        return self.first_derivatives(prepared, etas).value


def peaks(
    slopes: Callable[[Array], tuple[Array, Array]],
    start: Array,
    is_near: Callable[[Array, Array], Array],
    bracket: tuple[PerRow, PerRow] = (-np.inf, np.inf),
) -> tuple[Array, Array, Array]:
    """For each group, a shift of its rows near the peak of some function, with the slope and steepness there.

    `slopes(shifts)` gives each group's slope and its steepness, which is positive. Its last call is at the result.
    """
    (lower, upper), shift, last_move = bracket, start, np.full(start.shape, np.inf)
    for step in range(MOST_STEPS):
        slope, steepness = slopes(shift)
        done = is_near(slope, steepness) | (np.isnan(slope) & (shift == start))
        if done.all() or step == MOST_STEPS - 1:
            break
        # Where the function has overflowed, the peak lies back towards the start.
        rising = np.where(np.isnan(slope), shift < start, slope > 0)
        lower, upper = np.where(rising, shift, lower), np.where(rising, upper, shift)
        ahead, middle = shift + slope / steepness, (lower + upper) / 2
        is_sound = (lower < ahead) & (ahead < upper) & (np.abs(ahead - shift) < 0.7 * last_move)
        ahead = np.where(done, shift, np.where(is_sound | ~np.isfinite(middle), ahead, middle))
        if not (np.abs(ahead - shift) > 1e-15 * np.abs(shift)).any():
            break
        shift, last_move = ahead, np.abs(ahead - shift)
    return shift, slope, steepness
