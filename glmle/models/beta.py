"""Plain maximum likelihood for shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from glmle.arrays import PerRow
from glmle.design.outcome import Outcome
from glmle.design.reading import Reading
from glmle.distributions import beta
from glmle.distributions.base import Distribution
from glmle.distributions.links import LINKS
from glmle.errors import check_choice
from glmle.models.outcomes import only_response
from glmle.models.regression import CHANCE_LINKS
from glmle.models.second_equation import WithSecondEquation


@dataclass
class ShareOutcome(Outcome):
    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        key = only_response(keys, reading)
        y = reading.numbers(key)
        reading.refuse((y < 0) | (y > 1), key, "is a share outside 0 to 1", "Divide a percentage by 100.")
        advice = "For shares that reach 0 or 1, use GLM with family='quasibinomial'."
        reading.refuse((y == 0) | (y == 1), key, "is exactly 0 or 1, which a beta law cannot be,", advice)
        return {"y": y}


class Beta(WithSecondEquation):
    """Regression of a share strictly between 0 and 1, as in R's betareg.

    The variance is ``mean * (1 - mean) / (1 + precision)``, and the last parameter is ``log_precision``. In
    ``"y ~ x | z"``, the part after the bar stands for `precision`.

    Parameters
    ----------
    endog, exog : array_like
        The shares, and the design with any column of ones. Without `exog`, an intercept alone.
    precision : str, optional
        A formula for ``log_precision``, such as ``"~ z"``.
    link : {"logit", "probit", "cloglog"}
        The link of the mean.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"precision": None, "link": "logit"}
    _second = "precision"

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        check_choice("link", settings["link"], CHANCE_LINKS)

    def _formulas(self) -> dict[str, str | None]:
        return {"precision": self.settings["precision"]}

    def _outcome(self) -> Outcome:
        return ShareOutcome()

    def _distribution(self, outcome: Outcome) -> Distribution:
        return beta.Beta(LINKS[self.settings["link"]])
