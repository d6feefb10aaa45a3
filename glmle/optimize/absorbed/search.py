"""The highest of several maxima: from scattered starts, and by hops of single levels to their own other maxima."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.errors import ConvergenceError, DataError, NoEstimateError
from glmle.likelihood.absorbed.joint import JointLikelihood
from glmle.likelihood.absorbed.panel import by_level
from glmle.optimize.estimate import Estimate

# Other starts stop at this many, or once they have climbed so many rows in all.
MOST_STARTS, ROWS_CLIMBED = 20, 500_000
# In the first predictor's units.
HOPS = np.outer([-1, 1], np.geomspace(0.25, 16, 19)).ravel()


def highest(
    joint: JointLikelihood, first: Any, starts: Iterable[Array], conclude: Callable[[Array], Estimate | None]
) -> Estimate:
    """The highest of `first` and the maxima that other starts reach, with the gaps down to the rest as its rivals."""
    found = [first]

    def climbed(start: Array) -> Any:
        with suppress(ConvergenceError, NoEstimateError, DataError):
            estimate = conclude(start)
            if estimate and not any(np.isclose(estimate.value, each.value, rtol=1e-9, atol=0) for each in found):
                found.append(estimate)
        return max(found, key=lambda each: each.value)

    best = first
    count = min(MOST_STARTS, ROWS_CLIMBED // joint.panel.sample.size)
    for start in islice(chain(starts, _scattered(joint, first.coordinates.effects, first.theta)), count):
        best = climbed(start)
    while best.limit is None and joint.panel.problem.distribution.multimodal:
        effects = _hopped(joint, best.coordinates.effects, best.theta)
        if effects is None or (higher := climbed(np.concatenate([effects, best.theta]))) is best:
            break
        best = higher
    return replace(best, rivals=sorted(best.value - each.value for each in found if each is not best))


def _scattered(joint: JointLikelihood, effects: Array, theta: Array) -> Iterator[Array]:
    """Starts around a maximum, with the first predictor stretched or shrunk and each effect shaken."""
    generator, unit, first = np.random.default_rng(0), _unit(joint, effects, theta), joint.coordinates.slices[0]
    for k in range(MOST_STARTS):
        moved = theta.copy()
        moved[first] *= generator.lognormal(0, 0.5, first.stop)
        yield np.concatenate([effects + generator.normal(0, unit * (0.5 + k % 3 / 2), len(effects)), moved])


def _unit(joint: JointLikelihood, effects: Array, theta: Array) -> float:
    distribution, sample = joint.panel.problem.distribution, joint.panel.sample
    (total,) = joint.given(effects).sum(theta, lambda rows, _, etas: [rows.total(distribution.units(etas)[0])])
    return total / (sample.size * sample.mean_weight)


def _hopped(joint: JointLikelihood, effects: Array, theta: Array) -> Array | None:
    """The effects with some levels of one factor moved to where their rows are likelier; None if no hop gains."""
    likelihood, panel = joint.given(effects), joint.panel
    distribution, unit = panel.problem.distribution, _unit(joint, effects, theta)

    def gains(hop: float) -> Array:
        def of_block(rows: Rows, _: list[Block], etas: list[PerRow]) -> Array:
            prepared = rows.prepared(distribution.prepare)
            return rows.weighted(
                distribution.loglike(prepared, [etas[0] + hop, *etas[1:]]) - distribution.loglike(prepared, etas)
            )

        by_row = np.concatenate(panel.sample.gather(likelihood.on_blocks(theta, of_block)))
        return by_level(by_row, levels, panel.counts)

    levels, best, hops = panel.levels, np.zeros(panel.size), np.zeros(panel.size)
    for hop in unit * HOPS:
        is_better = (found := gains(hop)) > best
        best[is_better], hops[is_better] = found[is_better], hop
    # The levels of one factor share no row, so their gains add up.
    part = max(consecutive(panel.counts), key=lambda part: best[part].sum())
    if not best[part].any():
        return None
    moved = effects.copy()
    moved[part] += hops[part]
    return moved
