"""Fits whose independent unit is a group: what they say of each group, and the groups' scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Part
from glmle.design.grouped import group_codes, group_labels, in_groups
from glmle.design.matrix import Block
from glmle.design.partitions import Partitions
from glmle.design.rows import Rows, Sample
from glmle.errors import DataError
from glmle.inference.fit import Fit, Specification
from glmle.likelihood import Likelihood, Problem, row_derivatives
from glmle.optimize.infinite import informative
from glmle.runs import GROUP, REPEATS

POSITION = "(position)"


def problem_of(spec: Specification, part: Part) -> Problem:
    """The problem of one part alone. Each of its rows remembers its `POSITION` in the part."""
    rows = replace(part.rows, response=part.rows.response | {POSITION: np.arange(part.rows.size)})
    recipe = spec.dataset.recipe
    sample = Sample(Partitions([in_groups(part.reading, rows, recipe.groups)]), rows.size)
    return Problem(spec.distribution, sample, [layout.columns for layout in recipe.layouts]).arranged()


def only_rows(problem: Problem) -> Rows:
    return problem.sample.parts.collect(lambda rows: rows)[0]


def in_clusters(fit: Fit, part: Part, clusters: Array | None) -> tuple[Rows, Array]:
    """A part's rows as the likelihood has them, and the cluster of each, which by default is its group."""
    groups, firsts = group_codes(part.reading, fit.spec.dataset.recipe.groups)
    if clusters is not None and (split := clusters != clusters[firsts][groups]).any():
        raise DataError(
            f"The rows of a group are not independent, so each group of {fit.spec.dataset.groups_name} must lie in one "
            f"cluster and stratum. That fails in {part.reading.table.name_rows(split)}."
        )
    problem = problem_of(fit.spec, part)
    rows = only_rows(informative(problem, fit.estimate) if problem.distribution.is_conditional else problem)
    return rows, (groups if clusters is None else clusters)[rows.response[POSITION]]


def by_group(spec: Specification, part: Part, function: Callable[[Rows], PerRow]) -> Array:
    """The totals of a row-wise result, for each group in the order of their first rows."""
    rows = only_rows(problem_of(spec, part))
    values = rows.join(function)
    totals = np.zeros((len(group_codes(part.reading, spec.dataset.recipe.groups)[1]), *values.shape[1:]))
    totals[rows.response[GROUP][rows.runs.starts]] = np.add.reduceat(values, rows.runs.starts)
    return totals


def group_squares(likelihood: Likelihood, theta: Array, weight_power: int) -> Array:
    """The sum of squares of the groups' scores, each times a power of its sampling weight."""

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        runs, repeats = rows.runs, rows.response.get(REPEATS, 1.0)
        times = repeats * (rows.weighted(1.0) / repeats) ** (weight_power / 2)
        codes, scores = runs.spread(np.arange(runs.count)), row_derivatives(distribution, rows, etas).score
        sums = likelihood.coordinates.joined(
            [x.group_sums(codes, runs.count, u * times) for x, u in zip(blocks, scores)]
        )
        return [np.dot(sums.T, sums)]

    distribution = likelihood.problem.distribution
    return likelihood.sum(theta, of_block)[0]


def _at_estimate(fit: Fit, part: Part, function: Any) -> tuple[Array, Array]:
    """`function(prepared, etas)` for the rows of a part that still tell something, and their positions."""
    likelihood = Likelihood(informative(problem_of(fit.spec, part), fit.estimate), fit.estimate.coordinates)
    rows, prepare = only_rows(likelihood.problem), fit.spec.distribution.prepare
    of_block = likelihood.on_blocks(fit.estimate.theta, lambda block, _, etas: function(block.prepared(prepare), etas))
    return rows.join(of_block) if rows.size else np.zeros(0), rows.response[POSITION]


def random_effects(fit: Fit) -> pd.DataFrame:
    """The mode of each group's intercept given its rows, and the spread that the curvature there implies."""
    spec, keys = fit.spec, fit.spec.dataset.recipe.groups
    sd = np.exp(fit.estimate.params[-1])

    def effects(prepared: Any, etas: list[PerRow]) -> Array:
        return np.column_stack(spec.distribution.group_effects(prepared, etas))

    def of_part(part: Part) -> pd.DataFrame | None:
        if not part.rows.size:
            return None
        codes, firsts = group_codes(part.reading, keys)
        # A group whose rows are all predicted perfectly says nothing of its intercept.
        table = np.tile([0.0, sd], (len(firsts), 1))
        if sd > 0:
            values, positions = _at_estimate(fit, part, effects)
            table[codes[positions]] = values.reshape(-1, 2)
        return pd.DataFrame(table, group_labels(part.reading, keys, firsts), ["mode", "sd"])

    frame = pd.concat(spec.dataset.parts.collect(of_part))
    try:
        return frame.sort_index()
    except TypeError:
        return frame


def conditional_residuals(fit: Fit, part: Part) -> Array:
    """Each row's response less its chance of success, given the number of successes in its group."""
    residuals = np.zeros(part.rows.size)
    if part.rows.size:
        scores, positions = _at_estimate(fit, part, lambda *at: fit.spec.distribution.first_derivatives(*at).slope)
        residuals[positions] = scores
    return residuals / part.rows.response.get("size", 1.0)
