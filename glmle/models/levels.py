"""Reading a response that has several levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from glmle.arrays import PerRow
from glmle.design.layout import LEVEL, Layout, Subterm
from glmle.design.outcome import Outcome, Seen
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.values import MOST_COLUMNS, Labels, factorize, position_among, short_float, sorted_levels
from glmle.errors import DataError, suggestion
from glmle.models.outcomes import only_response

# A row's information has an entry for each pair of alternatives.
MOST_ALTERNATIVES = 100


@dataclass
class LevelsOutcome(Outcome):
    # The levels that some fitted row has, in order.
    levels: Sequence[Any] = ()
    most_levels = MOST_COLUMNS

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        return _as_labels(reading, only_response(keys, reading)).used()[: MOST_COLUMNS + 1]

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        name, view = recipe.variables[recipe.response[0]].expression.text, seen[recipe.response[0]]
        used = {level for each in surveys for level in each}
        if len(used) > self.most_levels:
            raise DataError(f"{name} has over {self.most_levels:,} levels, the limit of this model. Is it continuous?")
        levels = sorted_levels(list(used)) if view.declared is None else [x for x in view.declared if x in used]
        self.levels = list(map(_as_named, levels))
        if len(used) < 2:
            raise DataError(f"{name} is {self.levels[0]!r} in every fitted row; a response needs two levels or more.")

    def decisions(self) -> dict[str, Any]:
        return {"levels": list(self.levels)}

    def adopt(self, decisions: dict[str, Any]) -> None:
        self.levels = decisions["levels"]

    def response(self, reading: Reading, keys: Sequence[str]) -> dict[str, PerRow]:
        return {"y": _as_labels(reading, keys[0]).matched(self.levels)}


def _as_named(level: Any) -> Any:
    """A level as parameters and predictions are named by it: 2 for 2.0, and 0.1 for a float32's 0.1."""
    return int(level) if isinstance(level, float) and level.is_integer() else short_float(level)


def _as_labels(reading: Reading, key: str) -> Labels:
    if isinstance(reading.values[key], Labels):
        return reading.values[key]
    numbers = reading.numbers(key)
    lowest, highest = numbers.min(), numbers.max()
    # Small whole numbers are their own codes, which is much quicker than hashing them.
    if highest - lowest < MOST_ALTERNATIVES:
        codes = (numbers - lowest).astype(np.intp)
        if (codes + lowest == numbers).all():
            return Labels(codes, (lowest + np.arange(highest - lowest + 1)).tolist())
    codes, found = factorize(numbers)
    return Labels(codes, found.tolist())


@dataclass
class OrderedOutcome(LevelsOutcome):
    # The order that the user stated, if any.
    stated: Sequence[Any] | None = None

    def survey(self, reading: Reading, keys: Sequence[str]) -> Any:
        values = reading.values[keys[0]]
        if self.stated is None and isinstance(values, Labels) and not _has_order(values, reading, keys[0]):
            raise DataError(
                f"{reading.labels[keys[0]]} has the labels {values.used()[:10]}, whose order is not known. "
                "Give them from lowest to highest as levels=[...], or make the column an ordered Categorical."
            )
        return super().survey(reading, keys)

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        super().settle(recipe, seen, surveys)
        if self.stated is not None:
            stated = [level if level in self.levels else _as_named(level) for level in self.stated]
            if others := [level for level in self.levels if level not in stated]:
                name = recipe.variables[recipe.response[0]].expression.text
                hint = suggestion(others[0], self.stated)
                raise DataError(f"{name} has the value {others[0]!r}, which is not in levels={self.stated}.{hint}")
            self.levels = [level for level in stated if level in self.levels]

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        slopes, count = layouts[0].without_intercept(), len(self.levels) - 1
        names = [f"cut[{lower}|{upper}]" for lower, upper in zip(self.levels, self.levels[1:])]
        # Each level has the cut below it, and the lowest the one above.
        coding = _coding(count, [(level, max(level - 1, 0), -1.0) for level in range(count + 1)])
        cuts = Subterm((), (LEVEL,), (count,), {LEVEL: coding}, len(slopes.names))
        levels = slopes.levels | {LEVEL: tuple(range(count + 2))}
        index = Layout(slopes.names + names, [(), *slopes.terms], [*slopes.subterms, cuts], levels, None)
        return [index, *(scale.without_intercept() for scale in layouts[1:])]

    def predictor_layouts(self, layouts: list[Layout]) -> list[Layout]:
        index, cuts, count = layouts[0], layouts[0].subterms[-1], len(self.levels) - 1
        entries = [(level, level - below, 1.0 - 2 * below) for level in range(1, count) for below in (0, 1)]
        coding = _coding(count, entries)
        gaps = Subterm((), (LEVEL,), (count,), {LEVEL: coding}, cuts.start)
        return [index, Layout(index.names, [()], [gaps], {LEVEL: index.levels[LEVEL]}, None), *layouts[1:]]

    def notes(self, name: str) -> list[str]:
        shown = [*self.levels[:9], "...", self.levels[-1]] if len(self.levels) > 10 else self.levels
        return [f"The levels of {name} are {' < '.join(map(str, shown))}. A positive coefficient favours the higher."]


def _coding(cuts: int, entries: list[tuple[int, int, float]]) -> Any:
    """A matrix of levels by cuts, from its entries. A last row stands for no level at all, which leaves x'b."""
    levels, positions, values = np.reshape(entries, (-1, 3)).T
    return sparse.csr_array((values, (levels.astype(np.intp), positions.astype(np.intp))), (cuts + 2, cuts))


def _has_order(values: Labels, reading: Reading, key: str) -> bool:
    """Whether the order of some labels was chosen, and is not just that of the alphabet."""
    is_sorted = values.levels == sorted_levels(values.levels)
    if all(isinstance(level, int | float) for level in values.levels) and (is_sorted or not values.ordered):
        return True
    text = reading.labels[key]
    if columns := [name for name in (key, text) if name in reading.table]:
        return values.ordered and bool(getattr(reading.table.values(columns[0]).dtype, "ordered", True))
    return values.ordered and (not is_sorted or values.ranked or "levels" in text)


@dataclass
class ChoiceOutcome(LevelsOutcome):
    reference: Any = None
    most_levels = MOST_ALTERNATIVES

    def settle(self, recipe: Recipe, seen: dict[str, Seen], surveys: list[Any]) -> None:
        super().settle(recipe, seen, surveys)
        if self.reference is not None and position_among(self.levels, self.reference) is None:
            name = recipe.variables[recipe.response[0]].expression.text
            raise DataError(f"reference={self.reference!r} is not among the fitted levels of {name}, {self.levels}.")
        if recipe.offsets or recipe.has("offset"):
            raise DataError("A multinomial model takes no offset, since each level has a predictor of its own.")

    @property
    def reference_position(self) -> int:
        return 0 if self.reference is None else position_among(self.levels, self.reference) or 0

    def equation_layouts(self, layouts: list[Layout]) -> list[Layout]:
        count, width = len(self.levels) - 1, len(layouts[0].names)
        if count * width > MOST_COLUMNS:
            raise DataError(
                f"{count} equations of {width:,} columns are past the limit of {MOST_COLUMNS:,} parameters."
            )
        return layouts * count

    def predictor_layouts(self, layouts: list[Layout]) -> list[Layout]:
        return layouts[:1] * len(layouts)

    def notes(self, name: str) -> list[str]:
        return [
            f"Each equation is the log odds of its level against {name} = {self.levels[self.reference_position]!r}."
        ]
