"""Profile-likelihood intervals."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import special
from scipy.optimize import brentq

from glmle.arrays import Array
from glmle.errors import ConvergenceError, NoEstimateError, NotFiniteError
from glmle.inference.fit import Fit
from glmle.inference.magnitude import uncertain_magnitude
from glmle.inference.wald import check_alpha
from glmle.optimize.correlation_profile import LEVELS
from glmle.optimize.search import has_several_maxima

# Stands for the root of a value at which the model cannot be fitted at all.
IMPOSSIBLE = 1e3
MOST_DOUBLINGS = 60


class Profile:
    """One parameter's log-likelihood, maximised over the others."""

    def __init__(self, fit: Fit, position: int) -> None:
        self.fit, self.position = fit, position
        estimate = fit.estimate
        transform = estimate.coordinates.transform
        covariances = transform @ (estimate.inverse_information @ transform[position])
        variance = covariances[position] * fit.dispersion
        if variance > 0 and estimate.has_wald_error(np.eye(1, len(transform), position))[0]:
            self.error, self.ridge = np.sqrt(variance), covariances / covariances[position]
        else:
            size = estimate.coordinates.sizes[position]
            self.error, self.ridge = 0.1 * (abs(estimate.solution[position]) or 1 / size), None
        # Searching at every value is slow, so it begins only once an end has shown that there is more to find.
        # A correlation may run to an end at any value, and only the search can follow it there.
        has_correlation = fit.spec.function is None and fit.spec.distribution.perfect_correlation is not None
        self.searches, self.is_correlation = has_correlation, has_correlation and position == len(transform) - 1
        self.drop = cache(lambda value: self._drop(value, self.searches))
        self.failures: list[Exception] = []
        self.magnitude = None if self.ridge is None else uncertain_magnitude(fit, position, self.error)

    def _drop(self, value: float, search: bool) -> float:
        """How far the profile at this value is below the maximum."""
        starts = [self._start(value)] if self.magnitude is None else self.magnitude.starts(value)
        return min(self._drop_from(start, value, search) for start in starts)

    def _start(self, value: float) -> Array | None:
        fit, estimate, j = self.fit, self.fit.estimate, self.position
        start = None
        if self.ridge is not None and estimate.limit is None:
            start = estimate.solution + self.ridge * (value - estimate.solution[j])
        if fit.spec.function is not None:
            start = estimate.solution if start is None else start
            moved = np.where(np.arange(len(start)) == j, value, start)
            start = start if np.isfinite(fit.spec.function.value(moved)) else estimate.solution
        return start

    def _drop_from(self, start: Array | None, value: float, search: bool) -> float:
        fit, estimate, j = self.fit, self.fit.estimate, self.position
        try:
            refit = fit.refit({**dict.fromkeys(estimate.aliased.tolist(), 0.0), j: value}, start, search=search)
        except (NotFiniteError, NoEstimateError, ConvergenceError) as error:
            if isinstance(error, ConvergenceError) or getattr(error, "adrift", None):
                self.failures.append(error)
            return np.inf
        return (estimate.height - refit.height) / fit.dispersion

    def root(self, value: float) -> float:
        return float(np.fmin(np.sqrt(2 * np.maximum(self.drop(value), 0)), IMPOSSIBLE))

    def interval(self, alpha: float) -> tuple[float, float]:
        check_alpha(alpha)
        cutoff, best = -special.ndtri(alpha / 2), self.fit.estimate.params[self.position]
        if np.isnan(best) or not self.fit.dispersion > 0:
            return np.nan, np.nan
        if self.magnitude is not None:
            lower, upper = (self._end(self.magnitude.place(best), side, cutoff, 0.0) for side in (-1, 1))
            return self._value(lower), self._value(upper)
        if np.isfinite(best):
            lower, upper = (self._end(self._outermost(best, side, cutoff), side, cutoff, 0.0) for side in (-1, 1))
            return lower, upper
        # The interval is open towards the infinite estimate. Walk that way to find a value inside it.
        side, inside = int(np.sign(best)), self.fit.estimate.solution[self.position]
        for doubling in range(MOST_DOUBLINGS):
            if self.root(inside) < cutoff:
                break
            inside += side * self.error * 2**doubling
        else:
            raise self._lost(inside)
        inside = self._outermost(inside, -side, cutoff)
        end = self._end(inside, -side, cutoff, self.root(inside))
        return (end, np.inf) if side > 0 else (-np.inf, end)

    def _outermost(self, inside: float, side: int, cutoff: float) -> float:
        """A value inside the interval, past any valley that parts a correlation from another maximum within it."""
        if not (self.is_correlation and any(gap < cutoff**2 / 2 for gap in self.fit.estimate.rivals)):
            return inside
        inwards = (side * level for level in (*reversed(LEVELS), 0.0, *np.negative(LEVELS)))
        return next((value for value in inwards if side * (value - inside) > 0 and self.root(value) < cutoff), inside)

    def _value(self, place: float) -> float:
        """The parameter at a place on the axis along which the ends are sought."""
        return place if self.magnitude is None else self.magnitude.value(place)

    def _end(self, inside: float, side: int, cutoff: float, root: float) -> float:
        """The place where the root reaches the cutoff, on one side of a place where it is lower."""

        def root_at(place: float) -> float:
            return self.root(self._value(place))

        first, reach = inside, cutoff * (self.error if self.magnitude is None else self.magnitude.error)
        for doubling in range(MOST_DOUBLINGS):
            outside = first + side * reach
            if outside == inside:
                return inside
            if root_at(outside) > cutoff:
                break
            if doubling > 3 and root > 1e-3 and abs(root_at(outside) - root) < 1e-7:
                return side * np.inf
            inside, root = outside, root_at(outside)
            # The root is nearly straight, so the first correction usually lands just beyond the end.
            reach *= min(1.02 * cutoff / max(root, 1e-9), 2) if doubling == 0 else 2
        else:
            return side * np.inf
        known = {inside: root}
        end = brentq(lambda x: (known[x] if x in known else root_at(x)) - cutoff, inside, outside, xtol=1e-8 * reach)
        if self.failures and abs(root_at(end) - cutoff) > 1e-3:
            raise self._lost(self._value(end))
        # Just beyond the end, since that may be only the place where the ascent began to reach a lower maximum.
        beyond = self._value(end + side * 1e-6 * reach)
        if not self.searches and self._may_have_rivals and self._drop(beyond, True) < self.drop(beyond) - 1e-6:
            self.searches = True
            self.drop.cache_clear()
            return self._end(end, side, cutoff, root_at(end))
        return end

    @property
    def _may_have_rivals(self) -> bool:
        spec = self.fit.spec
        # The search's starts would have the wrong magnitude.
        if spec.function or spec.own or self.magnitude is not None:
            return False
        return (
            self.fit.estimate.penalty is not None or bool(spec.distribution.limits) or has_several_maxima(spec.problem)
        )

    def _lost(self, value: float) -> ConvergenceError:
        name, reason = self.fit.spec.names[self.position], f": {self.failures[-1]}" if self.failures else "."
        return ConvergenceError(f"The profile of {name} cannot be followed beyond {value:g}{reason}")
