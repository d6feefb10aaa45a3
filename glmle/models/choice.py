"""Plain maximum likelihood for a response with several levels, ordered or not."""

from __future__ import annotations

from typing import Any

from glmle.design.outcome import Outcome
from glmle.distributions import multinomial, ordered
from glmle.distributions.base import Distribution
from glmle.distributions.links import LINKS
from glmle.distributions.scaled import Scaled
from glmle.errors import DataError, check_choice
from glmle.models.levels import ChoiceOutcome, OrderedOutcome
from glmle.models.regression import CHANCE_LINKS, Regression


class LevelsModel(Regression):
    def _advice(self, separated: bool) -> str:
        return f"The predictors foretell the level of {self.endog_names} in every row." if separated else ""


class Ordered(LevelsModel):
    """Regression of an ordered response, with ``P(y <= k) = F((cut[k] - x'b) / sigma)``, as in R's polr and clm.

    The cuts follow the coefficients and take the place of an intercept.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with no column of ones. Without `exog`, the cuts alone.
    link : {"logit", "probit", "cloglog"}
        The distribution function F.
    levels : list, optional
        The response's labels from lowest to highest. Numbers and ordered Categoricals need none.
    scale : str, optional
        A formula for ``log(sigma)``, such as ``"~ z"``. It has no intercept.
    **options
        Those of every model; see `from_formula`.
    """

    _settings = {"link": "logit", "levels": None, "scale": None}
    _implied_intercepts = ("formula", "scale")

    @property
    def title(self) -> str:
        return f"Ordered ({self.settings['link']})"

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        settings["link"] = "logit" if settings["link"] == "logistic" else settings["link"]
        check_choice("link", settings["link"], CHANCE_LINKS)
        if (levels := settings["levels"]) is not None:
            levels = levels.tolist() if hasattr(levels, "tolist") else levels
            if not isinstance(levels, list | tuple | range) or len(set(levels)) < len(levels):
                raise DataError(f"levels= must list each label once, from lowest to highest, not {levels!r}.")
            settings["levels"] = list(levels)

    def _formulas(self) -> dict[str, str | None]:
        return {} if self.settings["scale"] is None else {"scale": self.settings["scale"]}

    def _outcome(self) -> Outcome:
        return OrderedOutcome(stated=self.settings["levels"])

    def _distribution(self, outcome: Any) -> Distribution:
        law = ordered.Ordered(LINKS[self.settings["link"]], outcome.levels)
        return law if self.settings["scale"] is None else Scaled(law)


class MNLogit(LevelsModel):
    """The multinomial logit. Each level but the reference has its own coefficients, named as in ``level:x``.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    reference : optional
        The level against which the others' odds are taken. By default the first, in sorted order or a Categorical's.
    **options
        Those of every model but ``offset`` and ``exposure``; see `from_formula`.
    """

    _settings = {"reference": None}

    def _outcome(self) -> Outcome:
        return ChoiceOutcome(reference=self.settings["reference"])

    def _distribution(self, outcome: Any) -> Distribution:
        return multinomial.Multinomial(outcome.levels, outcome.reference_position)
