"""A choice among unordered levels, by the multinomial logit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import Distribution, Etas, Form, Response, Setting
from glmle.distributions.derivatives import Derivatives, pairs

# A level this far behind has a chance that rounds to zero.
BEHIND = 800.0


class Multinomial(Distribution):
    """Each level but the reference has a predictor: its log odds against the reference.

    The response has "y", the position of each row's level.
    """

    name = "multinomial logit"
    quantities = ("mean", "prob", "linear")
    is_discrete = has_maximum_unless_separated = is_certain_only_at_infinity = True
    takes_exposure = False
    ratio_name = "relative risk ratio"

    def __init__(self, outcomes: Sequence[Any], reference: int) -> None:
        self.outcomes, self.reference = tuple(outcomes), reference
        self.others = np.delete(np.arange(len(outcomes)), reference)
        self.predictors = tuple(str(outcomes[k]) for k in self.others.tolist())

    @property
    def roles(self) -> tuple[str, ...]:
        return ("location",) * len(self.predictors)

    @property
    def equation_names(self) -> tuple[str | None, ...]:
        return self.predictors

    def ratio_of(self, predictor: int) -> str | None:
        return self.ratio_name

    def prepare(self, response: Response) -> Array:
        """Whether each row has each predictor's level."""
        return 1.0 * (self.others[:, None] == response["y"])

    def derivatives(self, prepared: Array, etas: Etas) -> Derivatives:
        log_odds = np.array(np.broadcast_arrays(*etas, prepared[0])[:-1])
        top = np.maximum(log_odds.max(axis=0), 0)
        odds, reference = np.exp(log_odds - top), np.exp(-top)
        # The likeliest level is left out of the sum, so that its rivals' total keeps its digits when it is tiny.
        is_top = odds == 1
        rivals = (odds - is_top).sum(axis=0) + (reference + (is_top.sum(axis=0) - 1.0))
        chances, share = odds / (1 + rivals), rivals / (1 + rivals)
        complements = (1 - chances) * ~is_top + share * is_top
        return Derivatives(
            value=(prepared * log_odds).sum(axis=0) - top - np.log1p(rivals),
            score=tuple(prepared * complements - (1 - prepared) * chances),
            hessian=tuple(chances[a] * (-complements[a] if a == b else chances[b]) for a, b in pairs(len(etas))),
        )

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        return tuple(-entry for entry in self.derivatives(self.prepare(response), etas).hessian)

    def working_response(self, response: Response) -> Array:
        return self.guesses(response)[0]

    def guesses(self, response: Response) -> list[PerRow]:
        y = response["y"]
        shares = (np.bincount(y, minlength=len(self.outcomes)) + 0.5) / (len(y) + len(self.outcomes) / 2)
        # One Newton step from the shares, kept short for a rare level.
        pulls = np.diag(np.minimum(1 / shares, 10.0)) - np.minimum(10 * shares, 1)[:, None] + np.log(shares)[:, None]
        return list((pulls[self.others] - pulls[self.reference]).take(y, axis=1))

    def forms(self, setting: Setting) -> list[Form]:
        # The lead of the row's own level over each level.
        own = (self.others[:, None] == setting["y"]).astype(np.int8).reshape(-1, *np.shape(setting["y"]))
        return [{a: own[a] - (other == k) for a, other in enumerate(self.others.tolist())} for k in self._levels]

    @property
    def _levels(self) -> range:
        return range(len(self.outcomes))

    def signs(self, response: Response) -> list[PerRow]:
        return [1 * (response["y"] != k) for k in self._levels]

    def at_limit(self, setting: Setting, etas: Etas, limits: Sequence[PerRow]) -> list[PerRow]:
        y, *columns = np.broadcast_arrays(np.atleast_1d(setting["y"]), *limits, *etas)
        leads = np.array(columns[: len(limits)])
        log_odds = np.insert(columns[len(limits) :], self.reference, 0.0, axis=0)
        # A level that another leaves behind has no chance, wherever the rest go.
        leads = np.where(np.isnan(leads) & (leads == -np.inf).any(axis=0), 0.0, leads)
        own = np.take_along_axis(log_odds, y[None], axis=0)
        log_odds = np.where(leads == 0, log_odds, own - np.sign(leads) * BEHIND)
        return list(log_odds[self.others] - log_odds[self.reference])

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        if which != "linear":
            return self.derivatives(self.prepare(setting), etas).exp()
        own = np.flatnonzero(self.others == setting["y"])
        return Derivatives.variables(etas)[own[0]] if len(own) else Derivatives.constant(0.0, len(etas))

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        log_odds = np.insert(np.broadcast_arrays(*map(np.atleast_1d, etas)), self.reference, 0.0, axis=0)
        own = log_odds[setting["y"]]
        return own if which == "linear" else 1 / np.exp(log_odds - own).sum(axis=0)

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return (-np.inf, np.inf) if which == "linear" else (0.0, 1.0)
