"""A maximum with absorbed effects."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.matrix import Block
from glmle.design.rows import Rows
from glmle.distributions.base import Distribution
from glmle.likelihood import Problem
from glmle.likelihood.absorbed.coordinates import WithEffects
from glmle.likelihood.absorbed.panel import Panel, by_level, in_rows, unrelated_effects
from glmle.likelihood.absorbed.rank import effects_rank, linked_sets
from glmle.likelihood.problem import rows_of
from glmle.optimize.absorbed.limit import LevelLimit, moves_rows
from glmle.optimize.absorbed.separation import NOTHING, escapes
from glmle.optimize.absorbed.witnesses import Witnesses
from glmle.optimize.estimate import Estimate
from glmle.optimize.limit import Term, blend
from glmle.parallel import one_blas_thread


class Identification:
    """What the rows can tell of the effects. It is worked out on first use, since coefficients need none of it."""

    def __init__(self, problem: Problem, is_telling: Array) -> None:
        self.problem, self.is_telling = problem, is_telling

    @cached_property
    def rank(self) -> int:
        """The number of effects that are not aliased, infinite ones included."""
        with np.errstate(all="ignore"):
            return effects_rank(self.problem)

    @cached_property
    def loose(self) -> Array:
        """Effects that move every combination of levels which the informative rows leave undetermined."""
        with one_blas_thread, np.errstate(all="ignore"):
            panel = Panel(self.problem, self.is_telling)
            return panel.unseen_part(unrelated_effects(panel.size))

    @cached_property
    def sets(self) -> list[list[Array]]:
        """For each factor after the lead, the linked set of each level of the lead and of each of its own."""
        counts = self.problem.columns[0].levels
        levels = [codes[self.is_telling] for codes in rows_of(self.problem).designs[0].levels]
        return [list(linked_sets(levels, counts, 0, k)[1:]) for k in range(1, len(counts))]

    @cached_property
    def is_informed(self) -> Array:
        """Which levels have a row that is not predicted perfectly."""
        return by_level(self.is_telling, rows_of(self.problem).designs[0].levels, self.problem.columns[0].levels) > 0

    def witnesses_of(self, limit: LevelLimit) -> Witnesses:
        certain = np.flatnonzero(~self.is_telling)
        design, sides = rows_of(self.problem).take(certain).designs[0], escapes(self.problem)[certain]
        products = limit.null_products([Term(design.load(), slice(0, design.width))])
        return Witnesses.of(limit, self.loose, limit.priorities != 0, design.levels, limit.counts, products, sides)


@dataclass(kw_only=True)
class AbsorbedEstimate(Estimate):
    """Its information is what the effects leave to the coordinates, whose inverse is their covariance."""

    coordinates: WithEffects = field(kw_only=False)
    identification: Identification
    # The effects that go with each column of `alias_null`.
    alias_effects: Array

    @classmethod
    def of(cls, estimate: Estimate, identification: Identification, alias_effects: Array) -> AbsorbedEstimate:
        own = {each.name: getattr(estimate, each.name) for each in fields(estimate)}
        return cls(**own, identification=identification, alias_effects=alias_effects)

    @property
    def whole_alias_null(self) -> Array:
        return np.vstack([self.alias_null, self.alias_effects])

    @property
    def rank(self) -> int:
        return self.coordinates.param_slices[-1].stop - len(self.aliased) + self.identification.rank

    def etas(self, distribution: Distribution | None, rows: Rows, blocks: list[Block], *, fitted: bool) -> list[PerRow]:
        etas = super().etas(distribution, rows, blocks, fitted=True)
        if fitted:
            return etas
        levels, counts = rows.designs[0].levels, self.coordinates.counts
        for a, (design, part) in enumerate(zip(rows.designs, self.coordinates.param_slices)):
            if self.alias_null[part].any():
                moves = design.load().matvec(blend(self.alias_null[part]))
                moves = moves if a else moves + in_rows(blend(self.alias_effects), levels, counts)
                etas[a] = np.where(np.abs(moves) > 100 * NOTHING, np.nan, etas[a])
        if isinstance(self.limit, LevelLimit):
            etas[0] = self.limit.confirmed(etas[0], [Term(rows.designs[0].load(), self.coordinates.param_slices[0])])
        is_undetermined = np.isfinite(etas[0]) & moves_rows(self.identification.loose, levels, counts)
        return [np.where(is_undetermined, np.nan, etas[0]), *etas[1:]]
