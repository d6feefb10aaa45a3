"""The search for the highest of several maxima: when it is needed, and what it makes of the ascents' ends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from glmle.arrays import Array
from glmle.design.rows import Rows
from glmle.distributions.records import DeclaredLimit
from glmle.errors import ConvergenceError, NoEstimateError
from glmle.likelihood import Likelihood, Point, Problem
from glmle.optimize.estimate import Estimate
from glmle.optimize.newton import Newton
from glmle.optimize.other_starts import OtherStarts
from glmle.optimize.steps import steps_for
from glmle.optimize.verdicts import UnboundedError, spread_predictors

# Starts are tried on about this many rows, and only the best few maxima that they find are followed on all.
SCOUT_ROWS, ENDS_FOLLOWED = 2_000, 3
MOST_STEPS = 36
# With fewer rows than this for each parameter, chance alone can give a likelihood a second maximum.
FEW_ROWS_EACH = 15
# Below this many rows, random starts are cheap enough to try in any search.
SMALL_SAMPLE = 500
# Random starts stop at this many rounds, or at this many rounds times rows.
MOST_ROUNDS, MOST_WORK = 16, 200_000
# An ascent within this many standard errors of a known maximum will end there.
SAME = 0.5
# Variances of a logarithm or a logit. At the second, the log-likelihood falls by about 50 within a step of 1.
WEAK, PINNED = 0.25, 0.01


def has_several_maxima(problem: Problem) -> bool:
    """Whether the likelihood may have more than one, as any may whose spread varies between rows."""
    distribution, sample = problem.distribution, problem.sample
    spreads = [problem.columns[a] for a in spread_predictors(distribution)]
    if distribution.multimodal or any(len(plan.order) > (plan.intercept is not None) for plan in spreads):
        return True
    # Otherwise only a few rows can give a second, and a censored row hardly counts.
    few = FEW_ROWS_EACH * sum(len(plan.order) for plan in problem.columns)
    may_be_mostly_censored = not distribution.is_discrete and sample.size < SMALL_SAMPLE
    if (sample.size >= few and not may_be_mostly_censored) or _is_unimodal(problem):
        return False

    def count_pinned(rows: Rows) -> int:
        escape = distribution.escape(rows.response)
        return rows.size if escape is None else int(np.count_nonzero(escape == 0))

    return sample.size < few or sum(sample.gather(count_pinned)) < few


def _is_unimodal(problem: Problem) -> bool:
    distribution = problem.distribution
    return all(problem.sample.gather(lambda rows: distribution.is_unimodal(rows.response)))


def mean_variance(estimate: Estimate, predictor: int) -> float:
    """The sampling variance of one predictor, averaged over the rows."""
    part = estimate.coordinates.slices[predictor]
    return np.einsum("ij,ij", estimate.inverse_information[part, part], estimate.coordinates.bases[predictor].gram)


def is_weak(estimate: Estimate) -> bool:
    """Whether the data say so little about the predictor that a penalty can shape the likelihood."""
    return not mean_variance(estimate, 0) < WEAK


def has_weak_mixture(problem: Problem, estimate: Estimate) -> bool:
    """Whether the data say so little about which rows belong to which part that other answers may do as well."""
    return any(
        not np.isfinite(estimate.params[estimate.coordinates.param_slices[a]]).all()
        or not mean_variance(estimate, a) * problem.sample.mean_weight < WEAK
        for a in problem.distribution.mixing
    )


def doubtful_limits(problem: Problem, estimate: Estimate) -> list[DeclaredLimit]:
    """The distribution's limits, less those in a predictor that a lone maximum pins down."""
    distribution, weight = problem.distribution, problem.sample.mean_weight
    return [
        limit
        for limit in distribution.limits
        if distribution.multimodal or not mean_variance(estimate, limit.predictor) * weight < PINNED
    ]


def highest(
    likelihood: Likelihood, first: Estimate | None, conclude: Callable[[Point], Estimate], also: Iterable[Array] = ()
) -> Estimate | None:
    """The highest of `first` and the maxima that other starts reach, with the gaps down to the rest as its rivals."""
    if not likelihood.coordinates.size:
        return first
    problem, summits = likelihood.problem, _Summits(first, conclude)
    size = max(SCOUT_ROWS, 30 * likelihood.coordinates.size)
    scout = Likelihood(problem.on(problem.sample.thin(size)), likelihood.coordinates)
    starts = OtherStarts(scout)
    thetas = [*starts.planned(summits.highest_finite), *also]
    if problem.sample.size > size and type(likelihood) is Likelihood:
        scouted = _highest_first(_climbs(scout, [*(each.theta for each in summits.known), *thetas], []))
        thetas = [end.point.theta for end in scouted[:ENDS_FOLLOWED]]
    summits.add(_climbs(likelihood, thetas, summits.known))

    for done in range(min(MOST_ROUNDS, MOST_WORK // problem.sample.size)):
        if done >= summits.rounds_wanted + (problem.sample.size < SMALL_SAMPLE):
            break
        ends = _climbs(likelihood, starts.random(summits.highest_finite), summits.known)
        # Following an ascent that has not arrived is slow, and the planned starts have shown where those lead.
        summits.add(end for end in ends if end.status == "converged")
    return summits.result()


class _Summits:
    """The best estimate so far, and the heights of all that the search has met."""

    def __init__(self, first: Estimate | None, conclude: Callable[[Point], Estimate]) -> None:
        self.best, self.conclude = first, conclude
        # Of the maxima, with inf for a spike; and of the ascents that lead to no estimate.
        self.heights, self.unreached = [] if first is None else [first.height], list[float]()
        is_finite = first is not None and first.limit is None and first.edge is None
        # The finite maxima, at which another ascent may stop early.
        self.known = [Point(first.theta, first.height, first.theta, first.information)] if first and is_finite else []

    @property
    def highest_finite(self) -> Point | None:
        return max(self.known, key=lambda point: point.value, default=None)

    @property
    def rounds_wanted(self) -> int:
        """Of random starts. The more finite maxima have been met, the more are likely to be left."""
        return 2 if self.best is None else 2 * max(len(self.known) - 1, 0)

    def add(self, ends: Iterable[Newton]) -> None:
        for end in _highest_first(ends):
            value, noise = end.point.value, 1e-6 * end.dispersion + 1e-12 * abs(end.point.value)
            if self.best is None or value > self.best.height + noise:
                self._follow(end.point, noise)
            elif end.status == "converged" and self._is_new(value, noise):
                self.heights.append(value)

    def _follow(self, point: Point, noise: float) -> None:
        try:
            found = self.conclude(point)
        except UnboundedError:
            self.heights.append(np.inf)
        except (NoEstimateError, ConvergenceError):
            self.unreached.append(point.value - noise)
        else:
            self.best = found if self.best is None or found.height > self.best.height else self.best
            if found is self.best or self._is_new(found.height, noise):
                self.heights.append(found.height)

    def _is_new(self, height: float, noise: float) -> bool:
        return all(abs(height - each) > noise for each in self.heights)

    def result(self) -> Estimate | None:
        if (best := self.best) is None:
            return None
        heights = [*self.heights, *(height for height in self.unreached if height > best.height)]
        gaps = {best.height - height for height in heights if height != best.height}
        return replace(best, rivals=sorted({*best.rivals, *gaps}))


def _highest_first(ends: Iterable[Newton]) -> list[Newton]:
    return sorted(ends, key=lambda end: -end.point.value)


def _climbs(likelihood: Likelihood, thetas: Iterable[Array], known: list[Point]) -> Iterator[Newton]:
    """An ascent from each start, leaving out those that come to a `known` maximum. New ones join that list."""
    steps = steps_for(likelihood)

    def is_known(ascent: Newton) -> bool:
        ahead = ascent.point.theta + (ascent.step if ascent.concave else 0)
        summit, near = ascent.point.value + ascent.gain / 2, SAME**2 * ascent.dispersion
        return any(
            abs(summit - each.value) < near and each.information.dot(ahead - each.theta).dot(ahead - each.theta) < near
            for each in known
        )

    for theta in thetas:
        start = likelihood.point(theta)
        if not start.is_finite:
            continue
        ascent, blocks = Newton(likelihood, start, steps, tol=1e-4), 0
        while not is_known(ascent):
            # Creeping along the edge of what can be computed is slow, and leads nowhere.
            blocks += ascent.blocked and likelihood.problem.distribution.out_of_reach is not None
            if ascent.iterations >= MOST_STEPS or ascent.status != "running" or blocks > 1:
                known += [ascent.point] if ascent.status == "converged" else []
                yield ascent
                break
            ascent.run(ascent.iterations + 1)
