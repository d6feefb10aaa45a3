"""An ordered response: a latent variable seen only between cuts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Form, Response, Setting
from glmle.distributions.derivatives import Derivatives, log_difference
from glmle.distributions.links import Link
from glmle.distributions.rowwise import amend, branch

# Stands for an infinite cut: the probability beyond it is far below rounding.
BEYOND = 100.0
# A smaller probability is taken from the logarithms of the tails, since a plain difference would cancel.
SMALL = 1e-4


class Ordered(Distribution):
    """P(y <= k) = F(cut[k] - x'b). The response has "y", the position of each row's level.

    However many levels there are, a row has two predictors over the same coefficients: "index", which is x'b less the
    cut below its level, and "gap", the distance to the cut above. The lowest level has its only cut in the index.
    """

    predictors = ("index", "gap")
    owners = (0, 0)
    roles = ("location", "location")
    quantities = ("mean", "prob", "cdf")
    is_discrete = has_maximum_unless_separated = is_certain_only_at_infinity = True
    takes_exposure = False

    def __init__(self, link: Link, outcomes: Sequence[Any]) -> None:
        self.link, self.outcomes, self.top = link, tuple(outcomes), len(outcomes) - 1
        self.ratio_name = "odds ratio" if link.name == "logit" else None

    @property
    def name(self) -> str:
        return f"ordered {self.link.name}"

    def prepare(self, response: Response) -> Any:
        y = response["y"]
        return y, 1.0 * (y > 0), 1.0 * (y < self.top)

    def _ends(self, prepared: Any, etas: Etas) -> tuple[PerRow, PerRow]:
        """The cuts below and above each row's level, less x'b."""
        (_, has_lower, has_upper), (index, gap) = prepared, etas
        return BEYOND * (has_lower - 1) - has_lower * index, BEYOND * (1 - has_upper) + has_upper * (gap - index)

    def _chance(self, lower: PerRow, upper: PerRow) -> Derivatives:
        below, above = self.link.expand(lower), self.link.expand(upper)
        return Derivatives(
            above.value - below.value,
            (below.slope - above.slope, above.slope),
            (above.curvature - below.curvature, -above.curvature, above.curvature),
        )

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        chance = self._chance(*self._ends(prepared, etas))
        return amend(chance.log(), ~(chance.value > SMALL), self._from_tails, prepared[0], *etas)

    def _from_tails(self, y: Array, *etas: PerRow) -> Derivatives:
        def below(end: Derivatives) -> Derivatives:
            return self.link.log_mean(end.value).chain(end)

        def above(end: Derivatives) -> Derivatives:
            return self.link.log_complement(end.value).chain(end)

        def between(y: Array, lower: Derivatives, upper: Derivatives) -> Derivatives:
            return branch(
                lower.value > 0,
                lambda lower, upper: log_difference(above(lower), above(upper)),
                lambda lower, upper: log_difference(below(upper), below(lower)),
                lower,
                upper,
            )

        def outermost(y: Array, lower: Derivatives, upper: Derivatives) -> Derivatives:
            return branch(y == 0, lambda _, upper: below(upper), lambda lower, _: above(lower), lower, upper)

        index, gap = Derivatives.variables([np.broadcast_to(eta, y.shape) for eta in etas])
        return branch((y > 0) & (y < self.top), between, outermost, y, -index, gap - index)

    def working_response(self, response: Response) -> Array:
        return self.guesses(response)[0]

    def guesses(self, response: Response) -> list[PerRow]:
        y = response["y"]
        counts = np.bincount(y, minlength=self.top + 1) + 0.5
        cuts = self.link.eta(counts.cumsum()[:-1] / counts.sum())
        return [-np.r_[cuts[0], cuts].take(y), np.r_[0, np.diff(cuts), 0].take(y)]

    def forms(self, setting: Setting) -> list[Form]:
        # The likelihood rises as x'b leaves the cut below behind, and as the cut above leaves x'b.
        _, has_lower, has_upper = self.prepare(setting)
        return [{0: has_lower}, {0: -has_upper, 1: has_upper}]

    def signs(self, response: Response) -> list[PerRow]:
        return [1 * (response["y"] > 0), 1 * (response["y"] < self.top)]

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        # A level that lies wholly to one side has no chance, wherever its other cut is.
        is_missed = (limits[0] == -np.inf) | (limits[1] == -np.inf)
        limits = [np.where(is_missed & np.isnan(limit), np.inf, limit) for limit in limits]
        lower, upper = (
            np.where(limit == 0, end, np.sign(side * limit) * BEYOND)
            for end, side, limit in zip((-etas[0], etas[1] - etas[0]), (-1, 1), limits)
        )
        lower = np.where(setting["y"] == 0, upper, lower)
        return [-lower, np.where(setting["y"] == self.top, 0.0, upper - lower)]

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        lower, upper = self._ends(self.prepare(setting), etas)
        if which == "cdf":
            lower = np.full(np.shape(upper), -BEYOND)
        chance = self._chance(lower, upper)
        from_above = self._above(lower) - self._above(upper)
        return chance._replace(value=np.maximum(np.where(lower > 0, from_above, chance.value), 0))

    def _above(self, end: PerRow) -> Array:
        return np.exp(self.link.log_complement(np.atleast_1d(end)).value)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.quantity_derivatives(which, etas, setting).value

    def latent_variance(self, etas: Etas) -> PerRow | None:
        return self.link.law and self.link.law.variance

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return 0.0, 1.0

    def probability_bounds(self, response: Response, etas: Etas) -> tuple[Array, Array, Array, Array]:
        lower, upper = self._ends(self.prepare(response), etas)
        return self.link.mean(lower), self.link.mean(upper), self._above(lower), self._above(upper)
