"""The conditional logit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmle.design.formula import Formula, Term
from glmle.design.layout import Layout
from glmle.design.outcome import Outcome
from glmle.design.rows import Rows
from glmle.design.tokens import combined_labels, split, tokenize
from glmle.distributions.base import Distribution
from glmle.distributions.conditional import Conditional
from glmle.errors import DataError, warn
from glmle.models.grouping import add_groups
from glmle.models.inputs import Inputs
from glmle.models.outcomes import BinomialOutcome
from glmle.models.regression import Regression
from glmle.runs import REPEATS


@dataclass
class ConditionalOutcome(BinomialOutcome):
    is_conditional = True

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        return [layouts[0].without_intercept()]


class ConditionalLogit(Regression):
    """Logistic regression given the number of successes in each group, as in R's ``clogit`` with its exact method.

    It serves matched case-control studies, the fixed-effects logit, and choice among alternatives. There is no
    intercept, and a regressor that is constant within groups is aliased.

    Parameters
    ----------
    endog, exog : array_like
        The response, as for `Logit`, and the design with no column of ones.
    groups : row-wise
        Each row's group, by a label of any type. ``strata(id)`` or ``strata(a, b)`` in the formula says the same.
    success : optional
        The label that counts as success.
    **options
        Those of every model; see `from_formula`. ``freq_weights`` repeat a row within its group, and sampling
        weights must be the same throughout a group.
    """

    _settings = {"success": None}
    _row_wise = {"groups": "needed"}
    _implied_intercepts = ("formula",)

    def _from_inputs(self, inputs: Inputs, formula: str, subset: Any, options: dict[str, Any]) -> None:
        groups: Any = options.get("groups")
        is_text = isinstance(groups, str) and groups not in inputs.table
        labels = [label for way in split(tokenize(groups), ["+"]) for label in combined_labels(way)] if is_text else []
        if len(labels) > 1 or _names_columns(groups, inputs):
            raise DataError(f"groups={groups!r} is not one label. To combine labels, add strata(a, b) to the formula.")
        inputs.set_aside([groups])
        super()._from_inputs(inputs, formula, subset, options)

    def _read_formula(self, inputs: Inputs, formula: Formula, options: dict[str, Any]) -> tuple[Term, ...]:
        side = formula.right
        if side.random or formula.parts:
            stated = side.random[0].text if side.random else f"| {formula.parts[0].text}"
            raise DataError(f"ConditionalLogit takes its groups from groups= or strata(), and not from {stated}.")
        if side.strata and options.get("groups") is not None:
            raise DataError(f"strata({', '.join(side.strata)}) already says what groups= would. Give one or the other.")
        add_groups(inputs, side.strata)
        return super()._read_formula(inputs, formula._replace(right=side._replace(strata=())), options)

    def _add_variables(self, inputs: Inputs) -> None:
        if not inputs.recipe.groups:
            raise DataError("ConditionalLogit needs each row's group: pass groups=, or add strata(id) to the formula.")
        for key in inputs.recipe.groups:
            inputs.recipe.variables[key].expression.is_label = True

    def _build(self, *arguments: Any) -> None:
        super()._build(*arguments)
        dataset = self._spec.dataset
        if dataset.nobs > dataset.size and all(dataset.sample.gather(_repeats_whole_groups)):
            warn(
                "freq_weights= repeats each row within its group, yet it is the same throughout every group. If it "
                "counts groups, as in Stata, pass it as weights= and fit with cov_type='observed'."
            )

    def _outcome(self) -> Outcome:
        return ConditionalOutcome(success=self.settings["success"])

    def _distribution(self, outcome: Outcome) -> Distribution:
        return Conditional()

    def _advice(self, separated: bool) -> str:
        return "Within every group, the predictors tell the successes from the failures." if separated else ""


def _repeats_whole_groups(rows: Rows) -> bool:
    repeats = rows.response[REPEATS]
    return np.array_equal(repeats, rows.runs.spread(repeats[rows.runs.starts]))


def _names_columns(groups: Any, inputs: Inputs) -> bool:
    is_short = isinstance(groups, list | tuple) and len(groups) != inputs.table.size
    return is_short and all(isinstance(name, str) and name in inputs.table for name in groups)
