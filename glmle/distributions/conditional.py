"""The conditional logit: binary rows, given the number of successes in their group.

Adding a constant to a group's predictors changes nothing, so they are shifted until about that number is expected.
The likelihood is then the plain logit's over the chance of that number, which is not small, and which a sum of its
characteristic function over a few angles gives to rounding error. So the work is linear in the rows, however large a
group is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Etas, Response
from glmle.distributions.binomial import Binomial
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.grouped import Grouped, peaks
from glmle.distributions.links import LINKS
from glmle.distributions.records import Coupling
from glmle.runs import GROUP, REPEATS, Runs

# What is left out of a chance is below exp(-NEGLIGIBLE).
NEGLIGIBLE = 40.0


class _Groups(NamedTuple):
    runs: Runs
    # For the logit of a single trial.
    prepared: Any
    # Each row's trials in one occurrence of it, and in all; None if they are 1.
    size: Array | None
    times: Array | None
    # Each group's totals.
    occurrences: Array
    trials: Array
    successes: Array

    def total(self, values: Array) -> Array:
        return self.runs.total(values if self.times is None else values * self.times)


class Conditional(Grouped):
    """The response is a binomial's."""

    is_conditional = has_maximum_unless_separated = True
    takes_exposure = False
    ratio_name = "odds ratio"
    without_intercept = (0,)
    name = "conditional logit"

    def __init__(self) -> None:
        super().__init__(Binomial(LINKS["logit"]))

    def prepare(self, response: Response) -> _Groups:
        runs, y, size, repeats = Runs.of(response[GROUP]), response["y"], response.get("size"), response.get(REPEATS)
        times = size
        if repeats is not None:
            times = repeats if size is None else size * repeats
        occurrences, trials = (runs.total(1.0 if each is None else each) for each in (repeats, times))
        successes = np.rint(runs.total(y if times is None else y * times))
        return _Groups(runs, self.inner.prepare({"y": y}), size, times, occurrences, np.rint(trials), successes)

    def telling(self, response: Response) -> Array:
        runs = Runs.of(response[GROUP])
        share = runs.total(response["y"]) / runs.sizes
        return runs.spread((share > 0) & (share < 1))

    def coupled(self, prepared: _Groups, etas: Etas, couple: Callable[[Coupling], None] | None) -> Derivatives:
        groups, runs = prepared, prepared.runs
        logit, shortfall, variance = self._shifted(groups, np.broadcast_to(etas[0], runs.size))
        p, row_variance = groups.prepared["y"] - logit.slope, -logit.curvature
        angles, period = _angles(groups, shortfall, variance)
        moves = np.expm1(1j * angles)
        moves = moves if angles.shape[1] == 1 else runs.spread(moves)
        # Each row's characteristic function.
        factors = 1 + p * moves
        terms = runs.product(factors if groups.times is None else factors**groups.times)
        terms = terms * _phases(angles, period, groups.successes)
        total = terms.real.sum(axis=0)
        shares = terms * (1 / total)
        # What each angle adds to a row's chance: row_variance * moves / factors, without a complex division.
        ratios, lifts = row_variance / (1 + 2 * moves.real * row_variance), np.empty_like(factors)
        np.multiply(ratios, moves.real * (1 - 2 * p), out=lifts.real)
        np.multiply(ratios, moves.imag, out=lifts.imag)
        weighted = runs.spread(shares) * lifts
        lift = weighted.real.sum(axis=0)

        size = 1.0 if groups.size is None else groups.size
        value = size * logit.value - runs.spread(np.log(2 * total / period) / groups.occurrences)
        if couple is None:
            return Derivatives(value, (size * (logit.slope - lift),), ())
        couple(Coupling(slice(None), runs, (lifts if groups.size is None else size * lifts,), shares, -1.0))
        curvature = (weighted * lifts).real.sum(axis=0) - row_variance - (1 - 2 * p) * lift
        return Derivatives.univariate(value, size * (logit.slope - lift), size * curvature)

    def _shifted(self, groups: _Groups, eta: Array) -> tuple[Derivatives, Array, Array]:
        """The shifted logit; and by group, how far its expected successes fall short, and their variance."""
        runs, latest = groups.runs, list[Derivatives]()

        def slopes(shift: Array) -> tuple[Array, Array]:
            latest[:] = [self.inner.derivatives(groups.prepared, [eta + runs.spread(shift)])]
            return groups.total(latest[0].slope), -groups.total(latest[0].curvature)

        # Half a success more of each kind keeps a group that has only one kind finite.
        odds = np.log(np.maximum(groups.successes, 0.5) / np.maximum(groups.trials - groups.successes, 0.5))
        _, shortfall, variance = peaks(
            slopes,
            odds - groups.total(eta) / groups.trials,
            lambda shortfall, variance: np.abs(shortfall) < 0.75 + np.sqrt(variance),
            (odds - eta.max(), odds - eta.min()),
        )
        return latest[0], shortfall, variance


def _angles(groups: _Groups, shortfall: Array, variance: Array) -> tuple[Array, PerRow]:
    """The angles in (0, pi) to sum over, down one column or one for each group, and how many make a full turn.

    The sum confuses the number of successes with those a whole period away, so the period is past all that are
    possible, or past Bernstein's bound on those that are likely. The function is below exp(-variance * (1 - cos)).
    """
    likely = np.abs(shortfall) + NEGLIGIBLE / 3 + np.sqrt(NEGLIGIBLE**2 / 9 + 2 * NEGLIGIBLE * variance)
    possible = np.maximum(groups.successes, groups.trials - groups.successes) + 1
    half_period = np.ceil(np.fmin(likely, possible) / 2)
    needed = half_period
    if variance.max() > NEGLIGIBLE / 2:
        needed = np.ceil(half_period * np.arccos(np.fmax(1 - NEGLIGIBLE / variance, -1)) / np.pi)
    count = needed.max()
    period = 2 * (count if half_period.max() <= count else np.maximum(half_period, count))
    return (2 * np.arange(count)[:, None] + 1) * np.pi / period, period


def _phases(angles: Array, period: PerRow, successes: Array) -> Array:
    """exp(-i * angle * successes), from a table where the groups share their angles."""
    if np.ndim(period):
        return np.exp(-1j * angles * successes)
    return np.exp(-1j * angles * np.arange(2 * period)).take(np.intp(successes % (2 * period)), axis=1)
