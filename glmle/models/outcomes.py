"""Reading and checking the responses of GLM families."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.layout import Layout
from glmle.design.matrix import for_each_row
from glmle.design.outcome import Outcome, Seen
from glmle.design.partial import AFFIRMATIVE
from glmle.design.reading import Reading
from glmle.design.recipe import WEIGHTS, Recipe, option_key, without_weightless
from glmle.design.values import Labels
from glmle.errors import DataError


def only_response(keys: Sequence[str], reading: Reading) -> str:
    if len(keys) != 1:
        listed = " + ".join(reading.labels[key] for key in keys)
        raise DataError(f"This model takes one response, not {listed}. For their sum, write I({listed}).")
    return keys[0]


def _with_prior_weights(outcome: Outcome, reading: Reading, response: dict[str, PerRow]) -> dict[str, PerRow]:
    if outcome.prior_weights and (weights := reading.numbers(WEIGHTS)) is not None:
        response["size"] = for_each_row(weights * response.get("size", 1.0), reading.table.size)
    return response


@dataclass
class NumericOutcome(Outcome):
    # "real", "positive", "non-negative" or "count".
    support: str = "real"

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        key = only_response(keys, reading)
        y = reading.numbers(key)
        if self.support == "positive":
            reading.refuse(y <= 0, key, "must be positive, but is zero or negative")
        elif self.support != "real":
            reading.refuse(y < 0, key, "is a negative count")
        if self.support == "count":
            advice = "For other non-negative responses, use GLM with family='quasipoisson'."
            fractional = y != np.rint(y)
            if fractional.any():
                reading.refuse(np.abs(y - np.rint(y)) > 1e-9 * np.maximum(y, 1), key, "is not a whole number", advice)
                y = np.rint(y)
        response = {"y": y}
        if (sigma := reading.numbers(option_key("sigma"))) is not None:
            reading.refuse(sigma <= 0, option_key("sigma"), "is a standard deviation that is not positive")
            response["size"] = for_each_row(1 / sigma**2, len(y))
        return _with_prior_weights(self, reading, response)


@dataclass
class BinomialOutcome(Outcome):
    quasi: bool = False
    # The label that counts as success; None for numbers and for two columns of counts.
    success: Any = None
    description: str = ""

    def usable(self, reading: Reading, keys: Sequence[str]) -> Reading:
        if len(keys) != 2:
            return reading
        return without_weightless(reading, (reading.numbers(keys[0]) == 0) & (reading.numbers(keys[1]) == 0))

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        values = reading.values[keys[0]]
        return [] if self.success is None or isinstance(values, Labels) else pd.unique(values.ravel())[:3].tolist()

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        names = [recipe.variables[key].expression.text for key in recipe.response]
        if len(names) > 2 or (len(names) == 2 and self.success is not None):
            raise DataError(f"{' + '.join(names)} must be one response, or successes + failures with no success=.")
        name, view = names[0], seen[recipe.response[0]]
        if len(names) == 2:
            self.description = f"{name} counts the successes, and {names[1]} the failures."
            return
        levels = view.levels if view.levels is not None else sorted({value for each in surveys for value in each})
        if view.declared is not None and len(view.declared) == 2:
            levels = view.declared
        if len(levels) > 2:
            raise DataError(f"{name} has more than two values, among them {levels[:5]}; a binary response has two.")
        if self.success is not None and self.success not in levels:
            raise DataError(f"success={self.success!r} is not a value of {name}, which has {levels}.")
        if self.success is None and view.levels is not None:
            self.success = _natural_success(name, levels)
        self.description = f"Success is {name} = {1 if self.success is None else self.success!r}."

    def decisions(self) -> dict[str, Any]:
        return {"success": self.success, "note": self.description}

    def adopt(self, decisions: dict[str, Any]) -> None:
        self.success, self.description = decisions["success"], decisions["note"]

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        if len(keys) == 2:
            successes, failures = (self._counts(reading, key) for key in keys)
            trials = successes + failures
            return _with_prior_weights(self, reading, {"y": successes / trials, "size": trials, "trials": trials})
        (key,) = keys
        values = reading.values[key]
        if isinstance(values, Labels):
            y = np.array([level == self.success for level in values.levels], dtype=float).take(values.codes)
        elif self.success is not None:
            y = (reading.numbers(key) == self.success).astype(float)
        elif self.quasi or (self.prior_weights and WEIGHTS in reading.values):
            y = reading.numbers(key)
            reading.refuse((y < 0) | (y > 1), key, "is a proportion outside 0 to 1")
        else:
            y = reading.numbers(key)
            advice = (
                "Name the success of two other codes with success=. For a proportion, write "
                "'cbind(successes, failures) ~', or give GLM the trials as weights=, or use family='quasibinomial'."
            )
            reading.refuse((y != 0) & (y != 1), key, "is neither 0 nor 1", advice)
        return _with_prior_weights(self, reading, {"y": y})

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        return [layouts[0], *(scale.without_intercept() for scale in layouts[1:])]

    def _counts(self, reading: Reading, key: str) -> Array:
        counts = reading.numbers(key)
        reading.refuse(counts < 0, key, "is a negative count")
        if not self.quasi:
            reading.refuse(
                np.abs(counts - np.rint(counts)) > 1e-7 * np.maximum(counts, 1), key, "is not a whole number"
            )
        return counts

    def notes(self, name: str) -> list[str]:
        return [self.description]


def _natural_success(name: str, levels: list[Any]) -> Any:
    """The order of the labels never decides, since it is often only the alphabet's."""
    if all(level in (0, 1) for level in levels):
        return True if isinstance(levels[0], bool) else 1
    spelt = {str(level).strip().lower(): level for level in levels}
    for no, yes in AFFIRMATIVE.items():
        if len(spelt) == len(levels) and set(spelt) <= {no, yes}:
            return spelt.get(yes, yes)
    raise DataError(f"{name} has the labels {levels}. Name the one that is success with success=.")


@dataclass
class CustomOutcome(Outcome):
    """The response as it stands, with the extra columns that a user's likelihood reads."""

    columns: list[str] = field(default_factory=list)

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        ys = [reading.numbers(key) for key in keys]
        response = {"y": ys[0] if len(ys) == 1 else np.column_stack(ys)}
        for name in self.columns:
            key = option_key(f"column {name}")
            values = reading.values[key]
            if isinstance(values, Labels):
                values = np.array(values.levels).take(values.codes)
            response[f"column {name}"] = values if np.ndim(values) else np.full(reading.table.size, values)
        return response
