"""Labels of clusters and strata, kept in step with the rows that a fit used."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmle.arrays import Array
from glmle.design.binding import bind
from glmle.design.dataset import ONLY_SAVED_COLUMNS, Dataset
from glmle.design.expression import Expression
from glmle.design.table import Table, library_of
from glmle.design.tokens import combined_labels, split, tokenize
from glmle.design.values import factorize
from glmle.errors import DataError

# Each further way doubles the number of passes over the rows.
MOST_WAYS = 4
# The options of a covariance that have a value for each row.
LABEL_OPTIONS = ("groups", "strata", "fpc")


@dataclass
class Given:
    """Labels that came as an array or a Series."""

    text: str
    values: Any
    # Whether there is one for each row of the user's data, and not only for the fitted rows.
    of_all_rows: bool


def _labels(key: Expression | Given, table: Table) -> Any:
    if isinstance(key, Given):
        return key.values[table.rows] if key.of_all_rows and table.rows is not None else key.values
    return table.values(*key.columns) if key.bare else key.raw(table)


@dataclass
class Grouping:
    """Groups of the rows that agree in every key. With no key, all rows are one group."""

    keys: list[Expression | Given]

    @classmethod
    def crossing(cls, *groupings: Grouping) -> Grouping:
        return cls([key for grouping in groupings for key in grouping.keys])

    @property
    def name(self) -> str:
        """As the user wrote it; empty for arrays."""
        return ":".join(key.text for key in self.keys if isinstance(key, Expression))

    @property
    def columns(self) -> list[str]:
        return [name for key in self.keys if isinstance(key, Expression) for name in key.columns]

    def labels(self, table: Table) -> list[Any]:
        """Each key's label in each row."""
        return [_labels(key, table) for key in self.keys] or [np.zeros(table.size, dtype=np.intp)]

    def codes(self, table: Table) -> tuple[Array, list[Any]]:
        """The code of each fitted row's group, and each key's label for each code."""
        coded = [factorize(labels) for labels in self.labels(table)]
        for key, (codes, _) in zip(self.keys, coded):
            if codes.min(initial=0) < 0:
                raise DataError(f"The label {key.text} is missing in {table.name_rows(codes < 0)}, which the fit used.")
        joint, labels = coded[0][0], [coded[0][1]]
        for codes, own in coded[1:]:
            joint, cells = factorize(joint * len(own) + codes)
            labels = [*(earlier[cells // len(own)] for earlier in labels), own[cells % len(own)]]
        return joint, labels


def bind_groupings(dataset: Dataset, given: Any, option: str = "groups", *, all_rows: bool = False) -> list[Grouping]:
    """One grouping for each way that an option states. With `all_rows` it must label unfitted rows too."""
    dataset.tables()
    table = dataset.source if dataset.in_memory else Table.of(pd.DataFrame(columns=dataset.source.columns))
    groupings: list[Grouping] = []
    for way in _ways(given):
        if isinstance(way, str):
            groupings += _written(way, table, dataset)
        elif not dataset.in_memory or library_of(way) == "dask":
            raise DataError(f"On a Dask DataFrame, {option}= must name a column.")
        else:
            groupings.append(Grouping([_given(dataset, way, option, all_rows)]))
    if not 0 < len(groupings) <= MOST_WAYS:
        raise DataError(f"{option}= takes from one to {MOST_WAYS} ways of grouping the rows, not {len(groupings)}.")
    return groupings


def _ways(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return [given.iloc[:, j] for j in range(given.shape[1])]
    if len(getattr(given, "shape", ())) == 2:
        return [given[:, j] for j in range(given.shape[1])]
    is_short_list = isinstance(given, list | tuple) and len(given) <= MOST_WAYS + 1
    return list(given) if is_short_list and all(isinstance(way, str) or np.ndim(way) for way in given) else [given]


def _written(text: str, table: Table, dataset: Dataset) -> list[Grouping]:
    """As on the right of a formula, "a + b" is two ways and "a:b" or "a^b" is their combination."""

    def key(piece: str) -> Expression:
        try:
            return Expression.column(piece) if piece in table else bind(piece, table, {})
        except DataError as error:
            if dataset.extract is None:
                raise
            raise DataError(f"{error} {ONLY_SAVED_COLUMNS}") from None

    if text in table:
        return [Grouping([key(text)])]
    ways = split(tokenize(text.strip().removeprefix("~")), ["+"])
    return [Grouping([key(label) for label in combined_labels(way)]) for way in ways]


def _given(dataset: Dataset, labels: Any, option: str, all_rows: bool) -> Given:
    if all_rows:
        return Given(option, dataset.source.aligned(option, labels), of_all_rows=True)
    used = dataset.only_part(option).reading.table
    by_index = isinstance(labels, pd.Series) and (labels.index.is_unique or labels.index.equals(used.index))
    if by_index or (np.ndim(labels) and len(labels) == used.size):
        return Given(option, used.aligned(option, labels), of_all_rows=False)
    return Given(option, dataset.of_fitted_rows(option, labels), of_all_rows=False)


def _given_arrays(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The labels among a covariance's options that are not read from the data, each with its option's name."""
    ways = [(name, way) for name in LABEL_OPTIONS for way in _ways(options.get(name))]
    return [(name, way) for name, way in ways if np.ndim(way)]


def require_labels_for(new: Dataset, old: Dataset, options: Mapping[str, Any], same_data: bool) -> None:
    """Refuse to carry a covariance's arrays over to rows that they do not label."""
    for name, labels in _given_arrays(options):
        if not same_data:
            raise DataError(f"{name} was given as an array, so pass cov_kwds= for the new data too.")
        by_index = isinstance(labels, pd.Series) and labels.index.is_unique
        if not by_index and len(labels) < len(old.fitted) and not np.array_equal(old.fitted, new.fitted):
            raise DataError(f"{name} labels only the rows of the earlier fit, so pass cov_kwds= for the new rows.")


def named_columns(dataset: Dataset, given: Any) -> list[str]:
    """The columns of the data that an option names."""
    texts = [way for way in _ways(given) if isinstance(way, str)]
    return Grouping.crossing(*bind_groupings(dataset, texts)).columns if texts else []
