"""Which marginal effects a formula has: a slope for each numeric variable, and changes of level for each factor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dates import days_of, duration_in_days, is_one_time, is_time_column, zone_name, zone_of
from glmle.design.matrix import for_each_row
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe, option_key
from glmle.design.table import Table
from glmle.design.values import Labels, Values, distinct_values, is_duration, is_time, plain_array, real_numbers
from glmle.errors import DataError

Kind = Literal["number", "boolean", "other"]


@dataclass
class Effect:
    """A variable to move: a column of the data or, where no column will do, a factor of the formula itself."""

    name: str
    column: str | None
    # The factors, offsets and limits that move with it.
    keys: list[str]
    # For a discrete change: the levels, the reference first. None for a slope.
    levels: list[Any] | None = None

    @property
    def labels(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}[T.{level}]" for level in self.levels[1:]]

    def numbers(self, reading: Reading) -> Array:
        """A numeric variable's value in each row."""
        if self.column is None and self.name not in reading.values:
            raise DataError(f"Give the values of {self.name.removesuffix('=')}, which the data do not have.")
        return reading.numbers(self.name) if self.column is None else self.numbers_in(reading.table)

    def numbers_in(self, table: Table) -> Array:
        assert self.column is not None
        values = plain_array(table.values(self.column))
        if kind_of(values) == "other":
            raise DataError(f"{self.column} is not numeric. Give its values with at={{{self.column!r}: [...]}}.")
        return real_numbers(values)

    def distinct(self, reading: Reading, most: int) -> list[Any]:
        """Up to so many of its values."""
        raw = self.numbers(reading) if self.column is None else plain_array(reading.table.values(self.column))
        values = distinct_values(pd.factorize(raw)[1][:most])
        return [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]

    def term_at(self, value: Any, size: int) -> Values:
        """A factor of the formula itself, at one level, one number, or a number for each row."""
        if self.levels is None and isinstance(value, str):
            raise DataError(f"{self.name.removesuffix('=')} is numeric, so it cannot be set to {value!r}.")
        if self.levels is None:
            return for_each_row(duration_in_days(value), size).astype(float)
        return Labels(np.zeros(size, dtype=np.intp), [value])


def offset_keys(recipe: Recipe) -> list[str]:
    options = [option_key("offset"), option_key("exposure")]
    return [key for key in [*recipe.offsets, *options] if key in recipe.variables]


def kind_of(column: Any) -> Kind:
    """Dates and durations count as numbers."""
    values = plain_array(column)
    if values.ndim == 1 and (values.dtype.kind in "iuf" or is_time(values)):
        return "number"
    return "boolean" if values.ndim == 1 and values.dtype.kind == "b" else "other"


def column_kinds(recipe: Recipe, table: Table) -> dict[str, Kind]:
    names = {name for key in recipe.factors for name in recipe.variables[key].expression.columns}
    return {name: kind_of(table.values(name)) for name in names}


def plan_effects(recipe: Recipe, kinds: dict[str, Kind], options: list[str]) -> list[Effect]:
    """`options` are the keys of what else a prediction reads: offsets, and settings such as a censoring limit."""
    levels = {name: each for layout in recipe.layouts for name, each in layout.levels.items()}
    constants = {
        name
        for layout in recipe.layouts
        for name, at in layout.term_positions.items()
        if list(at) == [layout.intercept]
    }
    factors = [key for key in recipe.factors if (key,) not in constants]
    reads = {key: recipe.variables[key].expression.columns for key in factors + options}
    named = {reads[key][0]: key for key in reversed(factors) if key in levels and recipe.variables[key].expression.bare}

    def has_slope(key: str, column: str) -> bool:
        expression = recipe.variables[key].expression
        # The parts of a date, as in when.dt.month, are steps.
        smooth = expression.bare or not (column in expression.syntax.stepwise or ".dt." in expression.text)
        return key not in levels and smooth

    effects: dict[str, Effect] = {}
    for key in factors:
        for column in reads[key]:
            readers = [each for each in reads if column in reads[each]]
            if column in named:
                effects.setdefault(
                    column, Effect(named[column], column, readers, _reference_first(recipe, named[column]))
                )
            elif kinds[column] == "boolean":
                effects.setdefault(column, Effect(column, column, readers, [False, True]))
            elif kinds[column] == "number" and has_slope(key, column):
                effects.setdefault(
                    column, Effect(column, column, [each for each in readers if has_slope(each, column)])
                )
        moved = [column for column in reads[key] if column in effects and key in effects[column].keys]
        if key in levels and len(moved) < len(reads[key]):
            effects[option_key(key)] = Effect(key, None, [key], _reference_first(recipe, key))
        elif not moved and _width(recipe, key) == 1:
            effects[option_key(key)] = Effect(key, None, [key])
    return [effect for effect in effects.values() if effect.labels]


def _width(recipe: Recipe, key: str) -> int:
    subterm = next(each for layout in recipe.layouts for each in layout.subterms if key in each.factors)
    return subterm.widths[subterm.factors.index(key)]


def _reference_first(recipe: Recipe, key: str) -> list[Any]:
    """The factor's levels, starting with the one that its treatment contrast leaves out."""
    layout = next(layout for layout in recipe.layouts if key in layout.levels)
    levels, reference = list(layout.levels[key]), 0
    for subterm in layout.subterms:
        if key in subterm.codings and len(empty := np.flatnonzero(abs(subterm.codings[key]).sum(axis=1) == 0)):
            reference = int(empty[0])
            break
    return [levels.pop(reference), *levels]


def like_column(column: Any, numbers: Array) -> Any:
    """Numbers as the column has them: days become dates or durations, if it holds those."""
    if not is_time(column := plain_array(column)):
        return numbers
    spans = pd.to_timedelta(np.rint(numbers * 86_400e6), unit="us")
    if is_duration(column):
        return plain_array(spans)
    zone = zone_name(column) or zone_of(column.dtype)
    dates = pd.Timestamp(0, tz="UTC").as_unit("us") + spans.as_unit("us")
    return plain_array(dates.tz_convert(zone))


def filled(like: Any, value: Any, size: int) -> Any:
    """A column that holds one value, with the dtype of the column that it replaces where that can hold it."""
    if isinstance(like.dtype, pd.CategoricalDtype) and value in like.categories:
        return pd.Categorical.from_codes(np.full(size, like.categories.get_loc(value)), dtype=like.dtype)
    if isinstance(value, float) and isinstance(like, np.ndarray) and like.dtype.kind in "fi":
        return np.full(size, value)
    lacks_zone = isinstance(like.dtype, pd.DatetimeTZDtype) and is_one_time(value) and pd.Timestamp(value).tz is None
    if lacks_zone or (isinstance(value, str) and is_time_column(like)):
        value = days_of(value, beside=like_column(like, np.zeros(1)))
    is_days = isinstance(value, int | float) and is_time(plain_array(like))
    one = like_column(like, np.array([value])) if is_days else plain_array(pd.Series([value]))
    return one[np.zeros(size, dtype=np.intp)]
