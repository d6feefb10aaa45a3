"""Evaluating a model's expressions on a table, and setting aside the rows that cannot be used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array, PerRow
from glmle.design.expression import Expression
from glmle.design.partial import as_binary, spread_out, unusable
from glmle.design.table import Table
from glmle.design.values import Labels, Values, as_numbers, missing_in, take_values
from glmle.design.watch import FEWEST_ROWS_FOR_THREADS
from glmle.errors import DataError
from glmle.parallel import one_blas_thread_for, thread_map

# Beyond these magnitudes a column's squares, and its coefficient's variance, leave the range of a float.
LARGEST, SMALLEST = 1e140, 1e-140


@dataclass
class Variable:
    """An expression with its part in the model."""

    expression: Expression
    # "needed": missing drops the row. "open": missing and infinite have a meaning. "limit": missing is refused.
    # "censored": as "needed", but an infinite value may lie beyond a limit.
    role: str = "needed"
    # The key of a binary variable, if only the rows in which that is 1 need this one.
    needed_if: str | None = None

    @property
    def drops_missing(self) -> bool:
        return self.role in ("needed", "censored")


@dataclass
class Reading:
    """The usable rows of a table, with the values of the variables evaluated so far."""

    table: Table
    values: dict[str, Values]
    labels: dict[str, str]
    # Where these rows stand in the table that was read; None if they are all of it.
    kept: Array | None = None
    incomplete: int = 0
    weightless: int = 0
    # The variables that failed a quick look for missing and infinite values.
    unusual: list[str] = field(default_factory=list)
    # How many rows each column left incomplete.
    gaps: dict[str, int] = field(default_factory=dict)
    expressions: dict[str, Expression] = field(default_factory=dict)

    def take(self, keep: Array) -> Reading:
        rows = np.flatnonzero(keep)
        split = len(rows) > FEWEST_ROWS_FOR_THREADS
        taken = thread_map(lambda values: take_values(values, rows), list(self.values.values()), split=split)
        kept = rows if self.kept is None else self.kept[rows]
        return replace(self, table=self.table.take(rows), values=dict(zip(self.values, taken)), kept=kept)

    def only(self, keys: Iterable[str]) -> Reading:
        """The same rows, without the values of any other variable."""
        return replace(self, values={key: self.values[key] for key in keys if key in self.values})

    def needing(self, variable: Variable) -> Array | None:
        """Which rows need a variable; None if all do, as all new rows do."""
        return as_binary(self.values[variable.needed_if]) == 1 if variable.needed_if in self.values else None

    def numbers(self, key: str) -> PerRow:
        """A variable as floats, or None if the model does not have it."""
        return as_numbers(self.values[key], self.labels[key]) if key in self.values else None

    def rounding(self, key: str) -> PerRow:
        """How far each value may lie from what it stands for, if its column is float32 or narrower; or None."""
        expression = self.expressions.get(key)
        dtypes = {name: self.table.column(name).dtype for name in (expression.columns if expression else ())}
        narrow = [name for name, dtype in dtypes.items() if dtype.kind == "f" and dtype.itemsize < 8]
        if expression is None or not narrow:
            return None
        columns = {name: np.asarray(self.table.values(name)) for name in narrow}
        with np.errstate(all="ignore"):
            nudged = {name: x + np.spacing(x).astype(float) / 2 for name, x in columns.items()}
            moved = as_numbers(expression.evaluate(self.table.replacing(nudged, expression.columns)), key)
            return np.nan_to_num(np.abs(moved - self.numbers(key)), nan=0.0, posinf=0.0)

    def refuse(self, bad: PerRow, key: str, cause: str, advice: str = "") -> None:
        """Raise if any row is bad, naming the variable, the cause and the first rows."""
        if np.count_nonzero(bad) and self.table.size:
            raise DataError(f"{self.labels[key]} {cause} in {self.table.name_rows(bad)}. {advice}".rstrip())


def _is_ordinary(values: Values) -> bool:
    """One quick look: numbers that are all finite and of a safe size, or labels with none missing."""
    if isinstance(values, Labels):
        return missing_in(values) is None
    flat = np.ravel(values, order="K") if np.ndim(values) != 1 else values
    return bool(SMALLEST**2 < np.dot(flat, flat) < LARGEST**2)


def _or_checksums(table: Table, expression: Expression, values: Values) -> Values:
    """The checksums of a watched column are of about its size, and save that look a pass over the rows."""
    if table.watch is None or not expression.bare:
        return values
    (name,) = expression.columns
    return table.watch.checksums[name] if table.watch.columns.get(name) is values else values


def column_gaps(table: Table, names: Iterable[Any]) -> dict[Any, Array]:
    """Where each of these columns is missing, if it is anywhere."""
    masks: dict[Any, Any] = {name: np.asarray(pd.isna(table.values(name))) for name in names}
    return {name: mask if mask.ndim == 1 else mask.any(axis=1) for name, mask in masks.items() if mask.any()}


def _gaps_of(expression: Expression, table: Table, values: Values) -> dict[Any, Array]:
    """The rows in which an expression depends on a missing value, by column. `values` is None if it must wait."""
    gaps = column_gaps(table, expression.columns)
    if gaps.keys() <= set(expression.needs):
        return gaps
    if values is None:
        try:
            values = expression.before_learning(table)
        except DataError:
            return {name: gaps[name] for name in expression.unguarded_columns if name in gaps}
    unknown = missing_in(values)
    gaps = {
        name: gap if name in expression.needs else gap & (unknown is not None and unknown) for name, gap in gaps.items()
    }
    return {name: gap for name, gap in gaps.items() if gap.any()}


def chosen_rows(subset: Expression, table: Table, learn: bool) -> Table:
    """The rows in which a condition is true, which it is not where it depends on a missing value."""
    if not table.size:
        return table
    try:
        chosen, needs = subset.evaluate(table, learn=learn), subset.needs
    except DataError:
        if subset.bare or not (gaps := column_gaps(table, subset.unguarded_columns)):
            raise
        return chosen_rows(subset, table.take(np.flatnonzero(~np.any(list(gaps.values()), axis=0))), learn)
    if not (isinstance(chosen, Labels) and chosen.is_boolean):
        if (unknown := missing_in(chosen)) is not None and unknown.all():
            return table.take(np.arange(0))
        raise DataError(f"subset must be true or false for each row, which {subset.text} is not.")
    left_out = np.any([chosen.recoded([False, True]) != 1, *column_gaps(table, needs).values()], axis=0)
    return table.take(np.flatnonzero(~left_out))


def _check_range(reading: Reading, key: str, may_be_infinite: bool) -> None:
    values = reading.values[key]
    if isinstance(values, Labels) or not np.size(values):
        return
    sizes = np.abs(values) if np.ndim(values) < 2 else np.abs(values).max(axis=1)
    if may_be_infinite:
        sizes = np.where(np.isinf(sizes), 0.0, sizes)
    reading.refuse(np.isinf(sizes), key, "is infinite")
    reading.refuse(sizes > LARGEST, key, f"exceeds {LARGEST:g}", "Change its units.")
    if 0 < np.max(sizes) < SMALLEST:
        raise DataError(f"{reading.labels[key]} is everywhere below {SMALLEST:g}. Change its units.")


def read(
    table: Table,
    variables: Mapping[str, Variable],
    constants: Mapping[str, Any],
    *,
    learn: bool = False,
    refuse_missing: bool = False,
) -> Reading:
    """Evaluate what can be on all the rows, as R and patsy do, then drop the incomplete ones.

    patsy's transforms, and functions that cannot take a missing value, are left for `finish`.
    """
    reading = _evaluate_all(table, variables, constants, learn)
    if not (gaps := _find_gaps(reading, variables)):
        return reading
    if refuse_missing:
        name, missing = next(iter(gaps.items()))
        raise DataError(f"{name} is missing in {table.name_rows(missing)}, and missing='raise' was asked for.")
    reading = reading.take(~np.logical_or.reduce(list(gaps.values())))
    reading.incomplete = table.size - reading.table.size
    reading.gaps = {name: int(gap.sum()) for name, gap in gaps.items()}
    return reading


def _evaluate_all(
    table: Table, variables: Mapping[str, Variable], constants: Mapping[str, Any], learn: bool
) -> Reading:
    def evaluate(variable: Variable) -> tuple[Values, bool]:
        """Its values, or None if they must wait; and whether they are ordinary."""
        expression = variable.expression
        if expression.waits_for_complete_rows:
            return None, False
        try:
            values = expression.evaluate(table, learn=learn)
        except DataError:
            if expression.bare or not all(name in table for name in expression.columns):
                raise
            return None, False
        return values, _is_ordinary(_or_checksums(table, expression, values))

    if split := table.size > FEWEST_ROWS_FOR_THREADS:
        # Frames are not safe to index from several threads.
        for name in {name for each in variables.values() for name in each.expression.columns if name in table}:
            table.column(name)
    with one_blas_thread_for(table.size):
        evaluated = thread_map(evaluate, list(variables.values()), split=split)

    labels = {key: variable.expression.text for key, variable in variables.items()} | {key: key for key in constants}
    reading = Reading(table, {}, labels)
    for key, (values, is_ordinary) in zip(variables, evaluated):
        if values is not None:
            reading.values[key] = values
            if not is_ordinary:
                reading.unusual.append(key)
    reading.values.update(constants)
    # A variable that says which rows need the others cannot wait.
    conditions = {variable.needed_if for variable in variables.values() if variable.needed_if}
    for key in conditions.intersection(variables).difference(reading.values):
        reading.values[key] = _where_complete(variables[key].expression, table, learn=learn)
        reading.unusual.append(key)
    return reading


def _find_gaps(reading: Reading, variables: Mapping[str, Variable]) -> dict[str, Array]:
    """The rows that are incomplete, by the column or the expression that makes them so."""
    table, values, unusual = reading.table, reading.values, reading.unusual
    gaps: dict[str, Array] = {}

    def add_gap(variable: Variable, name: str, gap: Array) -> None:
        needing = reading.needing(variable)
        if (gap := gap if needing is None else gap & needing).any():
            gaps[name] = gap | gaps.get(name, False)

    for key, variable in variables.items():
        expression = variable.expression
        if not variable.drops_missing:
            continue
        if not expression.bare:
            for name, gap in _gaps_of(expression, table, values.get(key)).items():
                add_gap(variable, name, gap)
        elif key in unusual and (found := missing_in(values[key])) is not None:
            add_gap(variable, expression.text, found)
        if variable.needed_if and variable.needed_if not in variables and key in unusual:
            # A new row may be one that would not have needed it.
            add_gap(variable, expression.text, unusable(values[key]))

    # An expression may give missing values of its own, as x.shift() does. Those of log(-1) are left to be refused.
    explained = np.logical_or.reduce(list(gaps.values())) if gaps else np.False_
    for key in unusual:
        variable, expression = variables[key], variables[key].expression
        if not expression.bare and variable.drops_missing and (found := missing_in(values[key])) is not None:
            own = found & ~explained
            if own.any() and (isinstance(values[key], Labels) or not expression.made_invalid(table)):
                add_gap(variable, expression.text, own)

    # One of two bounds may be missing, but not both.
    bounds = [key for key, variable in variables.items() if variable.role == "open"]
    open_ends = [found for key in bounds if (found := missing_in(values.get(key, 0.0))) is not None]
    if bounds and len(open_ends) == len(bounds) and (unbounded := np.logical_and.reduce(open_ends)).any():
        gaps[" + ".join(reading.labels[key] for key in bounds)] = unbounded
    return gaps


def _where_complete(expression: Expression, table: Table, *, learn: bool = False) -> Values:
    """Its values in the rows that have all its columns, and missing values in the others."""
    complete = ~np.any([np.zeros(table.size, dtype=bool), *column_gaps(table, expression.columns).values()], axis=0)
    return spread_out(expression.evaluate(table.take(np.flatnonzero(complete)), learn=learn), complete)


def _finish_conditional(reading: Reading, key: str, variable: Variable, learn: bool) -> None:
    """A variable that only some rows need learns from those, and is checked in those alone."""
    needing = reading.needing(variable)
    if needing is None or (key in reading.values and key not in reading.unusual):
        return
    own = finish(reading.only([key]).take(needing), {key: variable}, learn=learn)
    if key not in reading.values:
        reading.values[key] = spread_out(own.values.get(key, np.zeros(0)), needing)
        with suppress(DataError):
            everywhere = _where_complete(variable.expression, reading.table)
            reading.values[key] = reading.values[key] if unusable(everywhere)[needing].any() else everywhere


def finish(reading: Reading, variables: Mapping[str, Variable], *, learn: bool = False) -> Reading:
    """Evaluate the rest on the usable rows, and refuse numbers that no model can take."""
    unusual, conditional = set(reading.unusual), []
    for key, variable in variables.items():
        reading.expressions[key] = variable.expression
        if variable.needed_if in variables or variable.needed_if in reading.values:
            conditional += [key] if reading.table.size else []
            continue
        if key not in reading.values and reading.table.size:
            reading.values[key] = variable.expression.evaluate(reading.table, learn=learn)
            unusual.add(key)
        if key not in unusual:
            continue
        with one_blas_thread_for(reading.table.size), np.errstate(all="ignore"):
            if _is_ordinary(reading.values[key]):
                continue
        missing = missing_in(reading.values[key])
        if variable.role == "limit":
            advice = "Write np.inf or -np.inf for a row with no limit."
            reading.refuse(missing is not None and missing, key, "is missing", advice)
        elif variable.drops_missing:
            reading.refuse(missing is not None and missing, key, "is not a number")
            _check_range(reading, key, may_be_infinite=variable.role == "censored")
    for key in conditional:
        _finish_conditional(reading, key, variables[key], learn)
    return reading
