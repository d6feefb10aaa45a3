"""Reading the statements of censoring and truncation, and refusing those that contradict one another."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.design.dataset import Dataset
from glmle.design.learning import learn_dataset
from glmle.design.matrix import for_each_row
from glmle.design.outcome import Outcome, Seen
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe, option_key
from glmle.design.rows import Rows
from glmle.errors import DataError, warn
from glmle.models.outcomes import only_response

LEFT, RIGHT, EVENT = option_key("left"), option_key("right"), option_key("event")
FLOOR, CEILING = option_key("truncate_left"), option_key("truncate_right")


@dataclass
class CensoredOutcome(Outcome):
    positive: bool = False
    # False for plain normal and gamma regression, which have no censoring to count.
    censorable: bool = True
    side: str = "right"
    # What which="mean" stands for.
    mean: str = "latent"
    # Whether an unstated left limit is 0, as for Tobit.
    assumes_zero: bool = False
    # Whether the limits say where any row would have been censored.
    limits_known: bool = True
    description: str = ""
    # Set if the censored rows were all dropped as incomplete.
    remark: str = ""

    def usable(self, reading: Reading, keys: Sequence[str]) -> Reading:
        if len(keys) != 2:
            return reading
        lower, upper = (reading.numbers(key) for key in keys)
        unknown = ~(lower > -np.inf) & ~(upper < np.inf)
        if not unknown.any():
            return reading
        return replace(reading.take(~unknown), incomplete=reading.incomplete + int(unknown.sum()))

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        if not self.assumes_zero or LEFT in reading.values:
            return None
        y = reading.numbers(keys[0])
        return y.min(), np.count_nonzero(y == 0)

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        name, stated = recipe.variables[recipe.response[0]].expression.text, {*recipe.variables, *recipe.constants}
        if len(recipe.response) == 2 and (extra := stated & {LEFT, RIGHT, EVENT}):
            raise DataError(
                f"Two bounds already state the censoring, so {' and '.join(sorted(extra))} contradicts them."
            )
        self.limits_known = len(recipe.response) == 1 and (EVENT not in stated or option_key(self.side) in stated)
        if self.assumes_zero and len(recipe.response) == 1 and not stated & {LEFT, EVENT}:
            lowest, zeros = min(each[0] for each in surveys), sum(each[1] for each in surveys)
            if RIGHT not in stated and lowest < 0:
                raise DataError(
                    f"{name} has negative values, so the usual limit of 0 cannot be assumed. "
                    "State left= (or left=-np.inf for none), right= or event=."
                )
            if RIGHT in stated and lowest == 0 and zeros > 1:
                raise DataError(
                    f"{name} has {zeros} responses at its minimum of 0, and only right= is given. "
                    "Add left=0 if they are censored, as R would assume, or left=-np.inf if not."
                )
            if RIGHT not in stated:
                recipe.constants[LEFT] = np.float64(0)
        options = filter(recipe.has, ("left", "right", "event", "truncate_left", "truncate_right"))
        self.description = ", ".join(map(recipe.statement, options))

    def review_dropped(self, dataset: Dataset) -> None:
        recipe = dataset.recipe
        if not self.censorable or not recipe.factors or _count_censored(dataset):
            return
        stated = {key: each for key, each in recipe.variables.items() if key in (*recipe.response, LEFT, RIGHT, EVENT)}
        alone, lost = replace(recipe, variables=stated, offsets=[], layouts=[]), 0
        with suppress(DataError):
            lost = _count_censored(learn_dataset(alone, copy(self), dataset.source, [], {}))
        if lost:
            self.remark = f"No censored row is left: all {lost} were dropped for missing values ({dataset.worst_gap})."
            warn(self.remark)

    def decisions(self) -> dict[str, Any]:
        return {"limits_known": self.limits_known, "note": self.description, "remark": self.remark}

    def adopt(self, decisions: dict[str, Any]) -> None:
        self.limits_known, self.description = decisions["limits_known"], decisions["note"]
        self.remark = decisions.get("remark", "")

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        key = keys[0]
        if len(keys) == 2:
            lower, upper = self._from_bounds(reading, keys)
        else:
            lower, upper = self._from_limits(reading, only_response(keys, reading))
        if self.positive:
            if not lower.min() > 0:
                reading.refuse((lower < 0) & (lower > -np.inf), key, "is negative, which this distribution cannot be,")
            advice = "Only a row censored on the right can be at zero; a value below a limit needs a positive left=."
            reading.refuse(upper <= 0, keys[-1], "must be positive, but is zero or negative", advice)
        return self._truncated(reading, key, lower, upper)

    def _from_bounds(self, reading: Reading, keys: Sequence[str]) -> tuple[Array, Array]:
        lower, upper = (reading.numbers(key) for key in keys)
        lower = _snapped(lower, upper, reading, *keys)
        lower, upper = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
        reading.refuse(lower > upper, keys[0], f"is above its upper bound {reading.labels[keys[1]]}")
        reading.refuse(lower == np.inf, keys[0], "is a lower bound of +inf")
        reading.refuse(upper == -np.inf, keys[1], "is an upper bound of -inf")
        return lower, upper

    def _from_limits(self, reading: Reading, key: str) -> tuple[Array, Array]:
        y = reading.numbers(key)
        left, right, event = (reading.numbers(option) for option in (LEFT, RIGHT, EVENT))
        if left is not None and right is not None:
            reading.refuse(
                left >= right, LEFT, f"is a left limit that is not below the right limit {reading.labels[RIGHT]}"
            )
        below: PerRow = np.False_
        above: PerRow = np.False_
        if left is not None:
            reading.refuse(left == np.inf, LEFT, "is a left limit of +inf")
            y = _snapped(y, left, reading, key, LEFT)
            below, y = y <= left, np.maximum(y, left)
        if right is not None:
            reading.refuse(right == -np.inf, RIGHT, "is a right limit of -inf")
            y = _snapped(y, right, reading, key, RIGHT)
            above, y = y >= right, np.minimum(y, right)
        if left is not None or right is not None:
            reading.refuse(np.isinf(y), key, "is infinite, with no limit on that side,")
        if event is not None:
            advice = "Say which code is the event, as in event='status == 2'."
            reading.refuse((event != 0) & (event != 1), EVENT, "is neither 0 nor 1", advice)
            flagged = for_each_row(event == 0, len(y))
            if left is not None or right is not None:
                reading.refuse(~flagged & (below | above), EVENT, "says exact, but a limit says censored,")
            below, above = (below | flagged, above) if self.side == "left" else (below, above | flagged)
            reading.refuse(below & above, EVENT, f"says censored on the {self.side}, but a limit says the other side,")
        return _opened(y, below, -np.inf), _opened(y, above, np.inf)

    def _truncated(self, reading: Reading, key: str, lower: Array, upper: Array) -> dict[str, PerRow]:
        floor, ceiling = reading.numbers(FLOOR), reading.numbers(CEILING)
        for bound, option in ((floor, FLOOR), (ceiling, CEILING)):
            if bound is not None:
                lower, upper = (_snapped(end, bound, reading, key, option) for end in (lower, upper))
        response = {"lower": lower, "upper": upper}
        if floor is not None and ceiling is not None:
            reading.refuse(
                floor >= ceiling, FLOOR, f"is a truncation bound that is not below {reading.labels[CEILING]}"
            )
        if floor is not None:
            outside = (upper <= floor) | ((upper == np.inf) & (lower < floor))
            reading.refuse(
                outside, key, f"is at or below its truncation bound {reading.labels[FLOOR]}, so could not be seen,"
            )
            response |= {"lower": np.maximum(lower, floor), "truncate_left": floor}
        if ceiling is not None:
            starts_above = (lower > ceiling) | ((lower == ceiling) & (lower < upper))
            outside = starts_above | ((lower == -np.inf) & (upper > ceiling))
            reading.refuse(
                outside, key, f"lies above its truncation bound {reading.labels[CEILING]}, so could not be seen,"
            )
            response |= {"upper": np.minimum(upper, ceiling), "truncate_right": ceiling}
        return response

    def tally(self, rows: Rows) -> dict[str, PerRow]:
        if not self.censorable:
            return {}
        response = rows.response
        exact = response["lower"] == response["upper"]
        right = ~exact & (response["upper"] >= response.get("truncate_right", np.inf))
        floor = np.maximum(response.get("truncate_left", -np.inf), 0 if self.positive else -np.inf)
        left = ~exact & ~right & (response["lower"] <= floor)
        return {"exact": exact, "left": left, "right": right, "interval": ~(exact | left | right)}

    def notes(self, name: str) -> list[str]:
        return list(filter(None, [self.description and f"Censoring and truncation: {self.description}.", self.remark]))


def _count_censored(dataset: Dataset) -> int:
    return sum(count for kind, count in dataset.tally().items() if kind != "exact")


def _snapped(values: Array, limit: PerRow, reading: Reading, *keys: str) -> Array:
    """The values, put on the limit where only the rounding of a float32 column parts them from it."""
    slack = [rounding for key in keys if (rounding := reading.rounding(key)) is not None]
    return np.where(np.abs(values - limit) <= sum(slack), limit, values) if slack else values


def _opened(y: Array, mask: PerRow, end: float) -> Array:
    """A bound that is the response, but for the infinite `end` in the masked rows."""
    if not mask.any():
        return y
    # Branch-free, since np.where is slow on a mask with no pattern.
    return y + np.array([0.0, end]).take(mask.view(np.int8))
