"""The rows that a margin averages over: with some variables set by `at=`, and split into the groups of `over=`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.dataset import Dataset, Part
from glmle.design.reading import Reading
from glmle.design.recipe import Recipe
from glmle.design.table import Table
from glmle.design.values import plain_array, sorted_levels, take_values
from glmle.errors import DataError
from glmle.inference.effect_plan import Effect, filled
from glmle.inference.groupings import Grouping, bind_groupings

MOST_GROUPS = 1_000


def values_to_set(name: str, values: Any) -> list[Any]:
    """One of `at=`'s entries as a list of plain values."""
    if isinstance(values, set | frozenset):
        values = sorted_levels(list(values))
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    if not listed or any(np.ndim(value) or pd.isna(value) for value in listed):
        raise DataError(f"at= needs a value, or a list of values, for {name}, with none missing.")
    # NumPy counts a duration among its numbers, in whatever unit it has.
    listed = [pd.Timedelta(value) if isinstance(value, np.timedelta64) else value for value in listed]
    return list(dict.fromkeys(value.item() if isinstance(value, np.number | np.bool_) else value for value in listed))


def with_values(
    recipe: Recipe, part: Part, keys: Sequence[str], stated: Mapping[str, Any], terms: Mapping[str, Effect]
) -> Part:
    """The rows as they would be if some columns, or some `terms` and options, held one value each.

    Of `keys`, those that read such a column are evaluated again.
    """
    reading, table = part.reading, part.reading.table
    columns = {
        name: filled(table.values(name), value, table.size) for name, value in stated.items() if name not in terms
    }
    reads = {key: recipe.variables[key].expression.columns for key in keys}
    changing = [key for key in keys if columns.keys() & reads[key]]
    recipe.require_row_wise(table, "for marginal effects", changing)
    changed = recipe.read_new(table.replacing(columns, [name for key in keys for name in reads[key]]), changing, {})
    if changed.kept is not None:
        raise DataError(f"The formula is not defined at {dict(stated)}.")
    values = {name: terms[name].term_at(value, table.size) for name, value in stated.items() if name in terms}
    labels = {name: name for name in values} | reading.labels
    reading = replace(reading, table=changed.table, values=reading.values | changed.values | values, labels=labels)
    try:
        rows = recipe.rows(reading, {})
    except DataError:
        _require_known_levels(recipe, reading, [*changing, *values], stated)
        raise
    return Part(reading, replace(rows, weights=part.rows.weights, counts=part.rows.counts))


def _require_known_levels(recipe: Recipe, reading: Reading, keys: Sequence[str], stated: Mapping[str, Any]) -> None:
    """Blame the values that were set, and not the rows that were given them."""
    levels = {key: list(layout.levels[key]) for layout in recipe.layouts for key in keys if key in layout.levels}
    for key, known in levels.items():
        try:
            recipe.factor_values(reading, {key})
        except DataError:
            listed = ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)
            message = f"at={dict(stated)} gives {key} a level that the model does not know. Its levels are {listed}."
            raise DataError(message) from None


def bind_over(dataset: Dataset, over: Any, option: str) -> Grouping:
    """The groups that some columns, expressions or arrays make together."""
    return Grouping.crossing(*([] if over is None else bind_groupings(dataset, over, option)))


def group_labels(table: Table, over: Grouping) -> pd.DataFrame:
    """A column of labels for each key."""
    return pd.DataFrame(dict(enumerate(map(_as_written, over.labels(table) if over.keys else []))))


def _as_written(labels: Any) -> Any:
    """An array in which the 0.1 of a float32 column is 0.1."""
    labels = plain_array(labels)
    if labels.dtype not in (np.float32, np.float16):
        return labels
    distinct, codes = np.unique(labels, return_inverse=True)
    return distinct.astype(str).astype(float)[codes]


def group_rows(labels: pd.DataFrame) -> dict[tuple[Any, ...], Array]:
    """The positions of each group's rows. A row with a missing label is in none."""
    groups = labels.groupby(list(labels.columns), observed=True, sort=False).indices
    as_tuples = groups.items() if labels.shape[1] > 1 else (((label,), rows) for label, rows in groups.items())
    return {label: rows for label, rows in as_tuples if not any(map(pd.isna, label))}


def some_rows(part: Part, rows: Array) -> Part:
    values = {key: take_values(each, rows) for key, each in part.reading.values.items()}
    return Part(replace(part.reading, table=part.reading.table.take(rows), values=values), part.rows.take(rows))


def groups_in(part: Part, over: Grouping) -> Iterable[tuple[tuple[Any, ...], Part]]:
    """Each group's labels with its rows."""
    if not over.keys:
        return [((), part)]
    groups = group_rows(group_labels(part.reading.table, over))
    check_group_count(len(groups), over)
    return ((label, some_rows(part, rows)) for label, rows in groups.items())


def check_group_count(count: int, over: Grouping) -> None:
    if count > MOST_GROUPS:
        raise DataError(f"over={over.name} makes over {MOST_GROUPS:,} groups. For a numeric variable, use at= instead.")


def in_order(groups: Sequence[tuple[Any, ...]], sample: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Groups sorted by their labels, or by their categories where `sample`, a row of labels, has some."""
    ranks = []
    for (_, column), labels in zip(sample.items(), zip(*groups)):
        declared = list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else []
        ordered = declared if {*labels} <= {*declared} else sorted_levels(list({*labels}))
        ranks.append({label: rank for rank, label in enumerate(ordered)})
    return sorted(groups, key=lambda group: [rank[label] for rank, label in zip(ranks, group)])
