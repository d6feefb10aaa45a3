"""Reading a response together with that of a further equation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.outcome import Outcome, Seen
from glmle.design.partial import as_binary, spread_out
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe, response_key
from glmle.design.rows import Rows
from glmle.errors import DataError, warn
from glmle.models.outcomes import only_response


@dataclass
class PairedOutcome(Outcome):
    """The formula's response, as `own` reads it, and as "other" the binary response of another equation."""

    own: Outcome = field(default_factory=Outcome)
    # The other equation's predictor, counted from the end.
    predictor: int = -2
    # What the summary says of its response.
    description: str = ""

    @property
    def key(self) -> str:
        return response_key(self.predictor)

    @property
    def mean(self) -> str:
        return getattr(self.own, "mean", "mean")

    @property
    def limits_known(self) -> bool:
        return getattr(self.own, "limits_known", True)

    def other(self, reading: Reading) -> Array:
        values = as_binary(reading.values[self.key])
        if np.ndim(values) != 1:
            raise DataError(f"{reading.labels[self.key]} must be one column of 0 and 1.")
        advice = "Write a condition that says which rows are 1, as in \"status == 'employed' ~ z\"."
        reading.refuse((values != 0) & (values != 1), self.key, "is not 0 or 1, true or false, yes or no", advice)
        return values

    def own_rows(self, reading: Reading, keys: Sequence[str]) -> Reading:
        """The rows in which the formula's response is seen."""
        return reading

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        only_response(keys, reading)
        other, own = self.other(reading), self.own_rows(reading, keys)
        return self.some_values(other), [self.own.survey(own, keys)] if own.table.size else []

    def some_values(self, other: Array) -> set[float]:
        """Enough of the other response's values to tell whether it has one, two or more."""
        return {other.min(), other.max()}

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        name, values = recipe.variables[self.key].expression.text, {value for each, _ in surveys for value in each}
        if len(values) == 1:
            raise DataError(f"{name} is {values.pop():g} in every complete row, so {self.without_variety()}")
        self.description = self.describe(name, len(values))
        self.own.settle(recipe, seen, [survey for _, each in surveys for survey in each])

    def without_variety(self) -> str:
        """What follows if the other response has only one value."""
        return "its equation has no estimate."

    def describe(self, name: str, distinct: int) -> str:
        return f"The second response is {name}."

    def decisions(self) -> dict[str, Any]:
        return self.own.decisions() | {"other_note": self.description}

    def adopt(self, decisions: dict[str, Any]) -> None:
        self.own.adopt(decisions)
        self.description = decisions["other_note"]

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        return self.own.response(reading, keys) | {"other": self.other(reading)}

    def tally(self, rows: Rows) -> dict[str, PerRow]:
        return self.own.tally(rows)

    def notes(self, name: str) -> list[str]:
        return [*self.own.notes(name), self.description]


@dataclass
class SelectedOutcome(PairedOutcome):
    """The formula's response is NaN where the other is 0, whatever the data have there."""

    @property
    def mean(self) -> str:
        return "latent"

    def own_rows(self, reading: Reading, keys: Sequence[str]) -> Reading:
        return reading.only(keys).take(as_binary(reading.values[self.key]) == 1)

    def without_variety(self) -> str:
        return "there is no selection to model. A selected row is dropped if it lacks the outcome or its regressors."

    def describe(self, name: str, distinct: int) -> str:
        return f"The outcome is seen in the rows selected by {name}."

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        other, own = self.other(reading), self.own_rows(reading, keys)
        seen = self.own.response(own, keys)["y"] if own.table.size else np.zeros(0)
        return {"y": spread_out(seen, other == 1), "other": other}

    def tally(self, rows: Rows) -> dict[str, PerRow]:
        return {"Selected": rows.response["other"] == 1, "Not Selected": rows.response["other"] == 0}


@dataclass
class InstrumentedOutcome(PairedOutcome):
    """The other response is a continuous regressor of the formula."""

    predictor: int = -3

    def other(self, reading: Reading) -> Array:
        return reading.numbers(self.key)

    def some_values(self, other: Array) -> set[float]:
        lowest, highest = other.min(), other.max()
        return {lowest, highest, *other[(other > lowest) & (other < highest)][:1]}

    def describe(self, name: str, distinct: int) -> str:
        if distinct > 2:
            return f"The endogenous regressor is {name}."
        doubt = (
            f"The endogenous regressor {name} has only two values, but this model takes it to be normal, so its "
            "estimates are not consistent. For a binary response and regressor, use BivariateProbit."
        )
        warn(doubt)
        return doubt
