"""Plain maximum likelihood for responses with more zeros, or fewer, than one law would give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmle.arrays import PerRow
from glmle.design.formula import Side, parse_formula
from glmle.design.layout import Layout
from glmle.design.outcome import Outcome
from glmle.design.reading import Reading
from glmle.distributions import counts, hurdle, inflated
from glmle.distributions.base import Distribution
from glmle.distributions.continuous import make_law
from glmle.distributions.links import LINKS
from glmle.distributions.truncated import Truncated
from glmle.errors import check_choice
from glmle.models.outcomes import NumericOutcome
from glmle.models.regression import CHANCE_LINKS
from glmle.models.second_equation import WithSecondEquation

COUNT_LAWS = ("poisson", "negative_binomial")
R_NAMES = {"negbin": "negative_binomial", "gaussian": "normal", "Gamma": "gamma"}


@dataclass
class TwoPartOutcome(NumericOutcome):
    # Whether the gate takes the first equation's columns, for want of a formula to take its terms from.
    repeats_columns: bool = False

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        first, gate, *later = layouts
        # Two equations with one layout build their design once.
        return [first, first if self.repeats_columns or gate.terms == first.terms else gate, *later]

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        response = super().response(reading, keys)
        if self.support == "count":
            return response
        y = response["y"]
        reading.refuse(y < 0, keys[0], "must be zero or positive, but is negative")
        # A zero has a probability and no density, like a Tobit's. The bounds tell tests between models so.
        return response | {"lower": np.where(y > 0, y, -np.inf), "upper": y}


class TwoPartModel(WithSecondEquation):
    _laws: tuple[str, ...] = COUNT_LAWS

    @property
    def title(self) -> str:
        return f"{type(self).__name__} ({self.settings['dist']}, {self.settings['link']})"

    def _settle(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        if isinstance(settings["dist"], str):
            settings["dist"] = R_NAMES.get(settings["dist"], settings["dist"])
        check_choice("dist", settings["dist"], self._laws)
        check_choice("link", settings["link"], CHANCE_LINKS)

    def _implied_options(self) -> dict[str, Any]:
        if self.settings[self._second] is not None or self.formula is None:
            return {}
        return {self._second: f"~ {Side(parse_formula(self.formula).right.terms).text}"}

    def _implied_part(self) -> str:
        return self._implied_options().get(self._second, "~ 1").removeprefix("~ ")

    def _formulas(self) -> dict[str, str | None]:
        gate = (self.settings | self._implied_options())[self._second]
        return {self._second: gate} | ({} if self.settings["dist"] == "poisson" else {"spread": None})

    def _outcome(self) -> Outcome:
        return TwoPartOutcome(
            support="count" if self.settings["dist"] in COUNT_LAWS else "real",
            repeats_columns=self.formula is None and self.settings[self._second] is None,
        )

    def _count_law(self) -> counts.CountLaw:
        return counts.Poisson(LINKS["log"]) if self.settings["dist"] == "poisson" else counts.NegativeBinomial()

    def _advice(self, separated: bool) -> str:
        if separated:
            return f"{self.endog_names} is the same in every row, or the predictors foretell it exactly."
        if self.settings["dist"] == "normal":
            return "Positive values may be too skewed for a truncated normal; try dist='gamma' or 'lognormal'."
        return ""


class ZeroInflated(TwoPartModel):
    """Regression of counts of which some are structural zeros, as in pscl's ``zeroinfl``.

    The formula's coefficients are those of the count's log mean. Those named ``zero:x`` follow, for the chance of a
    structural zero, and then any ``log_theta``. In ``"y ~ x | z"``, the part after the bar stands for `zero`.

    Parameters
    ----------
    endog, exog : array_like
        The counts, and the design with any column of ones. Without `exog`, an intercept alone.
    dist : {"poisson", "negative_binomial"}
    zero : str, optional
        A formula such as ``"~ z"`` for the chance of a structural zero. By default it has the count's terms.
    link : {"logit", "probit", "cloglog"}
        The link of that chance.
    **options
        Those of every model; see `from_formula`. ``offset`` and ``exposure`` enter the count's equation.
    """

    _settings = {"dist": "poisson", "zero": None, "link": "logit"}
    _second = "zero"

    def _distribution(self, outcome: Outcome) -> Distribution:
        return inflated.ZeroInflated(self._count_law(), LINKS[self.settings["link"]])


class Hurdle(TwoPartModel):
    """A binary model of whether the response is positive, and a law for it when it is.

    The formula's coefficients are those of that law. Those named ``positive:x`` follow, for P(y > 0), and then any
    ``log_theta``, ``log_scale`` or ``log_shape``. In ``"y ~ x | z"``, the part after the bar stands for `positive`.

    Parameters
    ----------
    endog, exog : array_like
        The response, and the design with any column of ones. Without `exog`, an intercept alone.
    dist : {"poisson", "negative_binomial", "normal", "lognormal", "gamma"}
        The first three are truncated at zero. The counts are pscl's ``hurdle``, and ``"normal"`` with the probit
        link is Cragg's model.
    positive : str, optional
        A formula such as ``"~ z"`` for P(y > 0). By default it has the terms of the model's formula.
    link : {"logit", "probit", "cloglog"}
        The link of that chance.
    **options
        Those of every model; see `from_formula`. ``offset`` and ``exposure`` enter the formula's own equation.
    """

    _settings = {"dist": "poisson", "positive": None, "link": "logit"}
    _second = "positive"
    _laws = (*COUNT_LAWS, "normal", "lognormal", "gamma")

    def _distribution(self, outcome: Outcome) -> Distribution:
        dist = self.settings["dist"]
        base = Truncated(self._count_law()) if dist in COUNT_LAWS else hurdle.Amount(make_law(dist))
        return hurdle.Hurdle(base, LINKS[self.settings["link"]])
