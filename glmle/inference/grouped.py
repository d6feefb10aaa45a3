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
from glmle.inference.fit import Fit
from glmle.inference.specification import Specification
from glmle.likelihood import Likelihood, Problem, row_derivatives
from glmle.likelihood.problem import rows_of
from glmle.optimize.estimate import Estimate
from glmle.optimize.infinite import informative
from glmle.runs import GROUP, REPEATS

POSITION = "(position)"


class Groups:
    """Brings a part's rows, which are in the user's order, to the likelihood. It holds no data, so it can travel."""

    def __init__(self, spec: Specification) -> None:
        recipe = spec.dataset.recipe
        self.distribution, self.keys, self.name = spec.distribution, recipe.groups, spec.dataset.groups_name
        self.columns = [layout.columns for layout in recipe.layouts]

    def _problem(self, part: Part) -> Problem:
        """The problem of one part alone. Each of its rows remembers its `POSITION` in the part."""
        rows = replace(part.rows, response=part.rows.response | {POSITION: np.arange(part.rows.size)})
        sample = Sample(Partitions([in_groups(part.reading, rows, self.keys)]), rows.size)
        return Problem(self.distribution, sample, self.columns).arranged()

    def in_clusters(self, estimate: Estimate, part: Part, clusters: Array | None) -> tuple[Rows, Array]:
        """The rows as the likelihood has them, and the cluster of each, which by default is its group."""
        groups, firsts = group_codes(part.reading, self.keys)
        if clusters is not None and (split := clusters != clusters[firsts][groups]).any():
            raise DataError(
                f"The rows of a group are not independent, so each group of {self.name} must lie in one cluster "
                f"and stratum. That fails in {part.reading.table.name_rows(split)}."
            )
        problem = self._problem(part)
        rows = rows_of(informative(problem, estimate) if self.distribution.is_conditional else problem)
        return rows, (groups if clusters is None else clusters)[rows.response[POSITION]]

    def totals(self, part: Part, function: Callable[[Rows], PerRow]) -> Array:
        """The sums of a row-wise result, for each group in the order of their first rows."""
        rows = rows_of(self._problem(part))
        values = rows.join(function)
        totals = np.zeros((len(group_codes(part.reading, self.keys)[1]), *values.shape[1:]))
        totals[rows.response[GROUP][rows.runs.starts]] = np.add.reduceat(values, rows.runs.starts)
        return totals

    def at_estimate(self, estimate: Estimate, part: Part, function: Callable[..., Any], blank: Any) -> Array:
        """`function(prepared, etas)` for each row; `blank` for one that the likelihood leaves out."""
        found = np.full((part.rows.size, *np.shape(blank)), blank)
        likelihood = Likelihood(informative(self._problem(part), estimate), estimate.coordinates)
        if (rows := rows_of(likelihood.problem)).size:
            prepare = self.distribution.prepare
            of_block = likelihood.on_blocks(
                estimate.theta, lambda rows, _, etas: function(rows.prepared(prepare), etas)
            )
            found[rows.response[POSITION]] = rows.join(of_block)
        return found


def group_squares(likelihood: Likelihood, theta: Array, weight_power: int) -> Array:
    """The sum of squares of the groups' scores, each times a power of its sampling weight."""
    distribution, coordinates = likelihood.problem.distribution, likelihood.coordinates

    def of_block(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[Array]:
        runs, repeats = rows.runs, rows.response.get(REPEATS, 1.0)
        times = repeats * (rows.weighted(1.0) / repeats) ** (weight_power / 2)
        codes, scores = runs.spread(np.arange(runs.count)), row_derivatives(distribution, rows, etas).score
        sums = coordinates.joined([block.group_sums(codes, runs.count, u * times) for block, u in zip(blocks, scores)])
        return [np.dot(sums.T, sums)]

    return likelihood.sum(theta, of_block)[0]


def random_effects(fit: Fit) -> pd.DataFrame:
    """The mode of each group's intercept given its rows, and the spread that the curvature there implies."""
    groups, estimate, distribution = Groups(fit.spec), fit.estimate, fit.spec.distribution
    sd = np.exp(estimate.params[-1])

    def effects(prepared: Any, etas: list[PerRow]) -> Array:
        return np.column_stack(distribution.group_effects(prepared, etas)) * (sd > 0)

    def of_part(part: Part) -> pd.DataFrame | None:
        if not part.rows.size:
            return None
        codes, firsts = group_codes(part.reading, groups.keys)
        by_row = groups.at_estimate(estimate, part, effects, [np.nan, np.nan])
        # A group whose rows are all predicted perfectly says nothing of its intercept.
        table, known = np.tile([0.0, sd], (len(firsts), 1)), ~np.isnan(by_row[:, 0])
        table[codes[known]] = by_row[known]
        return pd.DataFrame(table, group_labels(part.reading, groups.keys, firsts), ["mode", "sd"])

    frame = pd.concat(fit.spec.dataset.parts.collect(of_part))
    try:
        return frame.sort_index()
    except TypeError:
        return frame


def average_correlation(fit: Fit) -> float:
    """The intraclass correlation, averaged over the rows that no limit makes certain."""
    distribution = fit.spec.distribution

    def sums(rows: Rows, blocks: list[Block], etas: list[PerRow]) -> list[float]:
        return [rows.total(distribution.quantity("icc", etas, {})), rows.total(1.0)]

    return float(np.divide(*fit.likelihood.sum(fit.estimate.theta, sums)))
