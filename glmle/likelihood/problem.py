"""A distribution with the rows to fit it to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmle.algebra import consecutive
from glmle.arrays import Array, PerRow
from glmle.design.basis import Basis, ColumnPlan, find_basis
from glmle.design.grouped import less_reference
from glmle.design.partitions import Partitions
from glmle.design.rows import Rows, Sample
from glmle.distributions.base import Distribution
from glmle.errors import DataError
from glmle.likelihood.coordinates import Coordinates


@dataclass
class Problem:
    distribution: Distribution
    sample: Sample
    # One for each predictor. Equations that share a design share its plan.
    columns: list[ColumnPlan]

    def on(self, sample: Sample) -> Problem:
        return replace(self, sample=sample)

    @property
    def cells(self) -> int:
        """The size of the largest matrix that a fit multiplies, as rows by all the columns."""
        return self.sample.size * sum(len(plan.order) for plan in self.columns)

    def arranged(self, params: Array | None = None) -> Problem:
        """For a conditional likelihood, the groups that tell something, each measured from one of its successes.

        Aliasing is then that within groups. So is separation, if that success is the one that `params` put lowest.
        """
        if not self.distribution.is_conditional:
            return self

        def arrange(rows: Rows) -> Rows:
            if not rows.size:
                return rows
            heights = 0.0 if params is None else rows.join(lambda block: block.designs[0].load().matvec(params))
            references = rows.runs.lowest(np.where(rows.response["y"] > 0, heights, np.inf))
            return less_reference(rows, rows.runs, references)

        return self.on(self.without_silent_groups().sample.map(arrange))

    def without_silent_groups(self) -> Problem:
        distribution = self.distribution
        if not distribution.is_conditional:
            return self
        return self.on(self.sample.where(lambda rows: distribution.telling(rows.response)))

    @property
    def equations(self) -> list[tuple[list[int], slice]]:
        """For each equation, the predictors that it gives and its part of the parameters."""
        owners = self.distribution.owners
        members = [[a for a, owner in enumerate(owners) if owner == e] for e in range(owners[-1] + 1)]
        return list(zip(members, consecutive([len(self.columns[each[0]].order) for each in members])))

    def coordinates(
        self, fixed: Mapping[int, float], weigh: Callable[[Rows], Sequence[PerRow]] | None = None
    ) -> Coordinates:
        """Working coordinates for the parameters that are not in `fixed`.

        They are well conditioned on the rows that need each predictor, or under the weights that `weigh` gives.
        """
        if self.columns[0].levels:
            raise DataError("This is not available with absorbed effects.")
        distribution, bases = self.distribution, list[Basis]()
        # Equations on one design, of which every row needs every one, have the same basis.
        may_share = not fixed and weigh is None and distribution.needs_every_row
        weigh = weigh or (lambda rows: distribution.needed(rows.response))
        for predictors, part in self.equations:
            plan = self.columns[predictors[0]]
            if may_share and bases and plan is self.columns[predictors[0] - 1]:
                basis = bases[-1]
            else:
                basis = find_basis(self.sample, predictors, plan, fixed_within(fixed, part), weigh)
            bases += [basis] * len(predictors)
        return Coordinates(bases, distribution.owners)


def rows_of(problem: Problem) -> Rows:
    """All the rows of a problem that is in memory."""
    (rows,) = problem.sample.parts.collect(lambda rows: rows)
    return rows


def with_rows(problem: Problem, rows: Rows) -> Problem:
    return problem.on(Sample(Partitions([rows]), rows.size, problem.sample.mean_weight))


def fixed_within(fixed: Mapping[int, float], part: slice) -> dict[int, float]:
    """Those of one equation, by their positions in it."""
    return {j - part.start: value for j, value in fixed.items() if part.start <= j < part.stop}
