"""Models in whose formula a bar starts a second equation, as in R's pscl and betareg."""

from __future__ import annotations

from typing import Any

from glmle.design.formula import Formula, Term
from glmle.errors import DataError
from glmle.models.inputs import Inputs, state_options
from glmle.models.regression import Regression


class WithSecondEquation(Regression):
    # The option that the part after the bar stands for.
    _second: str

    def _read_formula(self, inputs: Inputs, formula: Formula, options: dict[str, Any]) -> tuple[Term, ...]:
        if len(formula.parts) > 1:
            raise DataError(
                f"A {type(self).__name__} formula has one '|', which starts the {self._second} equation. "
                f"Add the terms after the second ({formula.parts[1].text}) to either equation, with C() for a factor."
            )
        for part in formula.parts:
            state_options(options, {self._second: f"~ {part.text}"}, f"The part after '|' ({part.text})")
        return super()._read_formula(inputs, formula._replace(parts=()), options)
