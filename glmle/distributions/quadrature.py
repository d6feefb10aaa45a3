"""A group's likelihood integrated over a normal intercept, by adaptive Gauss-Hermite quadrature.

The nodes are centred and scaled on each group's own posterior, and each group gets as many as it needs. Its error
shows in integrals that are known to be zero, as that of any derivative of the integrand is.

Under a large sd, a group whose rows can all be nearly certain at once has as its posterior a normal law cut off at a
cliff or two. That would take thousands of nodes, so it gets a rule whose nodes crowd at the cliffs.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Response
from glmle.distributions.derivatives import Derivatives, pairs
from glmle.distributions.grouped import peaks
from glmle.distributions.records import Coupling
from glmle.distributions.rowwise import entrywise, is_zero, pick
from glmle.runs import GROUP, REPEATS, Runs

NODE_COUNTS = (12, 20, 36, *(2**k for k in range(6, 17)))
# A group that this many nodes leave unsettled is tried at any cliffs that it has, with these numbers of nodes.
BEFORE_CLIFFS, CLIFF_COUNTS = 64, (80, 160, 320)
# More nodes than this only help a posterior with a cliff in it, which a narrow one does not have.
MANY_NODES, NARROW = 512, 1e-3
# A posterior this much narrower than the intercept's law is sensitive to rounding; at the second, lost in it.
SHARP, TOO_SHARP = 1e-2, 1e-6
# A node this many of the intercept's standard deviations from the mode adds nothing.
REMOTE = 9.0
# The error allowed in a group's score, in units of the intercept's standard deviation; and in its information.
SCORE_ERROR, INFORMATION_ERROR = 1e-6, 2e-5
# Two rules that both miss a cliff may agree, but their scores are then off by more than this.
GROSS_ERROR = 1e-2
# A group's log-likelihood that more nodes change by less than the first is settled, and at the last the second will do.
SETTLED, TOLERABLE = 1e-8, 1e-6
# A table of nodes by rows with this many entries stays in cache.
TABLE_ENTRIES = 32_768
# What stands for an infinite log_sd.
FAR = 100.0


@cache
def normal_rule(count: int) -> tuple[Array, Array]:
    """Nodes and weights for the mean of a function of a standard normal variable."""
    nodes, weights = special.roots_hermitenorm(count)
    used = weights > 1e-290
    return nodes[used], weights[used] / weights.sum()


def at_rows(response: Response, rows: Array) -> dict[str, PerRow]:
    """The response at some rows. Columns that were one array, as the two bounds of exact values are, stay one."""
    taken = {id(each): each for each in response.values()}
    taken = {key: each.take(rows, axis=0) if np.ndim(each) else each for key, each in taken.items()}
    return {name: taken[id(each)] for name, each in response.items()}


class _Rule(NamedTuple):
    """Where to evaluate some groups' integrands, in units of sd. Tables are nodes by groups."""

    z: Array
    # A node's weight is the exponential of this, times its group's scale.
    log_weights: Array
    scale: Array
    # The nodes before they were centred and scaled.
    standard: Array


def _hermite_rule(count: int, mode: Array, spread: Array) -> _Rule:
    nodes, weights = normal_rule(count)
    near = np.abs(nodes) <= REMOTE / np.nan_to_num(spread, nan=1.0).min()
    nodes, weights = nodes[near, None], weights[near, None]
    return _Rule(mode + spread * nodes, np.log(weights) + nodes**2 / 2, spread, nodes)


def _cliff_rule(count: int, lower: Array, upper: Array, width: Array) -> _Rule:
    """The trapezoid rule in the sum of asinh((z - cliff) / width) over both cliffs. A lone one counts twice."""
    first, last = np.fmin(lower, upper), np.fmax(lower, upper)
    # This far beyond a cliff, the likelihood has fallen below rounding.
    start = np.where(np.isnan(lower), np.minimum(upper, 0) - REMOTE, lower - 45 * width)
    end = np.where(np.isnan(upper), np.maximum(lower, 0) + REMOTE, upper + 45 * width)
    t_start, t_end = (np.arcsinh((z - first) / width) + np.arcsinh((z - last) / width) for z in (start, end))
    t, step = np.linspace(t_start, t_end, count, retstep=True)
    z = (first + last) / 2 + np.tanh(t / 2) * np.hypot(width * np.cosh(t / 2), (last - first) / 2)
    density = 1 / np.hypot(z - first, width) + 1 / np.hypot(z - last, width)
    return _Rule(z, -np.log(density), step / np.sqrt(2 * np.pi), t)


class _Nodes(NamedTuple):
    """Some groups' integrands at one rule's nodes. Tables are nodes by rows, or nodes by groups."""

    rows: Array
    runs: Runs
    # The rows' own log-likelihoods, and the intercept that was added to them.
    at: Derivatives
    intercepts: Array
    shares: Array
    value: Array
    is_accurate: Array
    # Whether the score is far off, as when a cliff lies between two nodes.
    is_astray: Array


# The tables of a few groups, those groups, and which of them need no more nodes.
_Batch = tuple[_Nodes, Array, Array]


class Integral:
    """The likelihood of some groups, given each row's predictors followed by log_sd. It is NaN if it cannot settle."""

    def __init__(self, law: Distribution, response: Response) -> None:
        self.law, self.runs, self.repeats = law, Runs.of(response[GROUP]), response.get(REPEATS)
        self.response = {name: each for name, each in response.items() if name not in (GROUP, REPEATS)}
        self.prepared = law.prepare(self.response)
        self.occurrences = self.runs.total(1.0 if self.repeats is None else self.repeats)

    def modes(self, etas: Etas, within: float = 0.1) -> tuple[Array, Array]:
        """The peak of each group's posterior and its spread, in units of sd. It stops `within` spreads of the peak."""
        runs, sd, repeats = self.runs, np.exp(etas[-1]), self.repeats

        def slopes(z: Array) -> tuple[Array, Array]:
            at = self.law.derivatives(self.prepared, [etas[0] + runs.spread(sd * z), *etas[1:-1]])
            slope, curvature = (runs.total(x if repeats is None else x * repeats) for x in (at.slope, at.curvature))
            return sd * slope - z, 1 + sd * (sd * np.abs(curvature))

        def is_near(slope: Array, steepness: Array) -> Array:
            return (np.abs(slope) < within * np.sqrt(steepness)) & (steepness < np.inf)

        z, slope, steepness = peaks(slopes, np.zeros(runs.count), is_near)
        return z + slope / steepness, steepness**-0.5

    def _cliffs(self, etas: Etas, groups: Array, mode: Array) -> tuple[Array, Array, Array]:
        """Where each group's log-likelihood falls to -1 below its mode and above it, or NaN; and over what width."""
        (runs, rows), sd = self.runs.select(groups), np.exp(etas[-1])
        response, (eta, *later) = at_rows(self.response, rows), pick(etas[:-1], rows)
        prepared = self.law.prepare(response)

        def log_shortfall(z: Array) -> tuple[Array, Array]:
            at = self.law.derivatives(prepared, [eta + runs.spread(sd * z), *later])
            value, slope = (self._total(runs, rows, entry) for entry in (at.value, at.slope))
            return np.log(np.abs(value)), sd * np.abs(slope / value)

        has_plateau = log_shortfall(mode)[0] < 0

        def cliff(side: int) -> tuple[Array, Array]:
            far = mode + 2 * side * REMOTE
            exists = has_plateau & ~(log_shortfall(far)[0] < 0)

            def slopes(z: Array) -> tuple[Array, Array]:
                height, steepness = log_shortfall(z)
                return np.where(exists, -side * height, 0.0), steepness

            bracket = np.minimum(mode, far), np.maximum(mode, far)
            z, _, steepness = peaks(slopes, mode, lambda gap, _: np.abs(gap) < 0.3, bracket)
            return np.where(exists, z, np.nan), np.where(exists, 1 / steepness, np.nan)

        (lower, below), (upper, above) = cliff(-1), cliff(1)
        return lower, upper, np.fmin(below, above)

    def _total(self, runs: Runs, rows: Array, table: PerRow) -> Array:
        return runs.total(table if self.repeats is None else table * self.repeats[rows])

    def _at_nodes(self, etas: Etas, groups: Array, rule: _Rule, may_be_sharp: bool = True) -> _Nodes:
        (runs, rows), z, sd = self.runs.select(groups), rule.z, np.exp(etas[-1])
        intercepts, tiled = runs.spread(sd * z), np.tile(rows, len(z))
        moved = [(pick(etas[0], rows) + intercepts).ravel(), *pick(etas[1:-1], tiled)]
        at = self.law.derivatives(self.law.prepare(at_rows(self.response, tiled)), moved)
        at = entrywise(lambda entry: entry.reshape(z.shape[0], -1) if np.ndim(entry) else entry, at)
        total = partial(self._total, runs, rows)

        heights = total(at.value) - z * z / 2 + rule.log_weights
        if not np.isfinite(heights.sum()):
            heights[np.isnan(heights) & (np.abs(rule.standard) > 3)] = -np.inf
        peak = heights.max(axis=0)
        shares = np.exp(heights - peak)
        mass = shares.sum(axis=0)
        shares /= mass
        if (vanished := shares < 1e-100).any():
            # Such a node adds nothing, even if its derivatives have overflowed.
            at = entrywise(lambda entry: np.where(runs.spread(vanished), 0.0, entry) if np.ndim(entry) else entry, at)
        slope, curvature = sd * total(at.slope) - z, sd * (sd * total(at.curvature)) - 1
        zeros = np.array([slope, z * slope + 1, slope * slope + curvature])
        if may_be_sharp and rule.scale.min() < SHARP:
            shares = _without_rounding(shares, zeros, rule.standard, rule.scale)
        first, second, third = (shares * zeros).sum(axis=1)
        score_error = np.maximum(np.abs(first), np.abs(second))
        is_astray = (score_error > GROSS_ERROR) & (rule.scale > SHARP)
        is_accurate = (score_error < SCORE_ERROR) & (np.abs(third) < INFORMATION_ERROR)
        return _Nodes(rows, runs, at, intercepts, shares, peak + np.log(mass * rule.scale), is_accurate, is_astray)

    def _settled(self, etas: Etas) -> Iterator[_Batch]:
        """Each group under longer and longer rules, until one serves."""
        mode, spread = self.modes(etas)
        previous = np.full(self.runs.count, np.nan)

        def refined(pending: Array, counts: tuple[int, ...]) -> Iterator[_Batch]:
            count, unfinished = counts[0], []
            for groups in self.runs.batches(pending, max(TABLE_ENTRIES // len(normal_rule(count)[0]), 1)):
                nodes = self._at_nodes(etas, groups, _hermite_rule(count, mode[groups], spread[groups]))
                change, previous[groups] = np.abs(nodes.value - previous[groups]), nodes.value
                change[nodes.is_astray] = np.inf
                is_accurate = nodes.is_accurate | (change < SETTLED + 1e-14 * np.abs(nodes.value))
                is_last = (len(counts) == 1) | ((count >= MANY_NODES) & (spread[groups] < NARROW))
                done = is_accurate | is_last | ~np.isfinite(nodes.value)
                if done.any():
                    is_known = (is_accurate | (change < TOLERABLE)) & (spread[groups] > TOO_SHARP)
                    value = np.where(is_known, nodes.value, np.nan)
                    yield nodes._replace(value=value), groups, done
                if count < MANY_NODES:
                    unfinished += groups[~done].tolist()
                elif not done.all():
                    # Following these to the end first shows soon if the likelihood cannot be had.
                    yield from refined(groups[~done], counts[1:])
            if unfinished and count == BEFORE_CLIFFS:
                unfinished = yield from self._settled_at_cliffs(etas, np.array(unfinished), mode)
            if unfinished:
                yield from refined(np.array(unfinished), counts[1:])

        return refined(np.arange(self.runs.count), NODE_COUNTS)

    def _settled_at_cliffs(self, etas: Etas, pending: Array, mode: Array) -> Generator[_Batch, None, list[int]]:
        """As `_settled`, for the groups that a rule at their cliffs serves. It returns the others."""
        cliffs = np.full((3, self.runs.count), np.nan)
        cliffs[:, pending] = self._cliffs(etas, pending, mode[pending])
        is_left = np.isin(np.arange(self.runs.count), pending)
        for count in CLIFF_COUNTS:
            if not len(tried := np.flatnonzero(is_left & (cliffs[2] > TOO_SHARP))):
                break
            for groups in self.runs.batches(tried, TABLE_ENTRIES // count):
                nodes = self._at_nodes(etas, groups, _cliff_rule(count, *cliffs[:, groups]), may_be_sharp=False)
                if np.isfinite(nodes.value).all():
                    is_left[groups] = ~nodes.is_accurate
                    yield nodes, groups, nodes.is_accurate
        return np.flatnonzero(is_left).tolist()

    def _unknown(self, count: int) -> Derivatives:
        return entrywise(lambda _: np.full(self.runs.size, np.nan), Derivatives.constant(0.0, count))

    def derivatives(self, etas: Etas, couple: Callable[[Coupling], None] | None) -> Derivatives:
        count = len(etas)
        if etas[-1] <= -FAR:
            return self.law.derivatives(self.prepared, etas[:-1]).placed(range(count - 1), count)
        if not etas[-1] < FAR:
            return self._unknown(count)
        value = np.empty(self.runs.count)
        entries = np.zeros((count + (0 if couple is None else len(pairs(count))), self.runs.size))
        for nodes, groups, done in self._settled(etas):
            if not np.isfinite(nodes.value[done]).all():
                return self._unknown(count)
            value[groups] = nodes.value
            shares = nodes.shares * done
            score, hessian = _with_log_sd(nodes.at, nodes.intercepts, second=couple is not None)
            by_row = nodes.runs.spread(shares)
            for entry, table in zip(entries, [*score, *hessian]):
                if not is_zero(table):
                    entry[nodes.rows] += np.einsum("ij,ij->j", by_row, np.broadcast_to(table, by_row.shape))
            if couple is not None:
                couple(Coupling(nodes.rows, nodes.runs, score, shares, 1.0))
        return Derivatives(self.runs.spread(value / self.occurrences), tuple(entries[:count]), tuple(entries[count:]))


def _without_rounding(shares: Array, zeros: Array, nodes: Array, spread: Array) -> Array:
    """The shares, tilted by a hair so that the integrals that should be zero are.

    The score and information of a group that says much about its intercept are small differences of large terms,
    which would magnify the shares' rounding errors.
    """
    for _ in range(2):
        first, _, third = shares * zeros
        # The posterior is all but normal, so each Hermite polynomial moves one integral.
        shift, stretch = first.sum(axis=0) * spread, -third.sum(axis=0) * spread**2 / 2
        skew = -((nodes * third).sum(axis=0) * spread**2 + 2 * shift) / 6
        tilt = shift * nodes + stretch * (nodes**2 - 1) + skew * nodes * (nodes**2 - 3)
        is_rounding = (spread < SHARP) & (np.abs(shift) + np.abs(stretch) + np.abs(skew) < 1e-3)
        shares = shares * (1 + np.where(is_rounding, tilt, 0.0))
        shares /= shares.sum(axis=0)
    return shares


def _with_log_sd(at: Derivatives, intercept: PerRow, second: bool) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The first derivatives and, if asked, the second, when log_sd follows the other predictors."""
    last = len(at.score)
    score = (*at.score, intercept * at.slope)
    if not second:
        return score, ()
    mixed = [intercept * at.second(a, 0) for a in range(last)]
    mixed.append(intercept * mixed[0] + score[-1])
    return score, tuple(mixed[a] if b == last else at.second(a, b) for a, b in pairs(last + 1))


def with_intercept(at: Derivatives, intercept: PerRow) -> Derivatives:
    """A function of a row's predictors, with an intercept of sd * z in the first, as a function of log_sd too."""
    return Derivatives(at.value, *_with_log_sd(at, intercept, second=True))
