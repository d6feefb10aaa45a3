"""Text that is plainly mistyped, and comparisons that no label could satisfy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmle.design.operators import is_column
from glmle.design.values import distinct_values, plain_array, sorted_levels
from glmle.errors import DataError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# A number with a comma, a currency, a footnote or the like. A bound such as <5 could also be the name of a class.
_MARKED = re.compile(
    r"(?P<bound>[<>\u2264\u2265]=?)?[-+\u2212$\u20ac\u00a3\u00a5*~(\s]*\d[\d,.'\s]*[%$\u20ac\u00a3*?\u2020)\s]*"
)
_NO_VALUE = {"", ".", "..", "-", "--", "?", "*", "na", "n/a", "n.a.", "nan", "null", "none", "missing", "#n/a", "nd"}
# With this many different numbers among its labels, a column is a measurement.
MANY_NUMBERS = 10


def _plain(label: str) -> str:
    return label.strip().casefold()


def _listed(labels: Sequence[Any]) -> str:
    return ", ".join(map(repr, labels[:8])) + (", ..." if len(labels) > 8 else "")


def refuse_mistyped(name: str, levels: Sequence[Any]) -> None:
    """Refuse text that is about to become a factor, if it looks like numbers or has two spellings of a label."""
    if not all(isinstance(level, str) for level in levels):
        return
    advice = f"Clean it, or write C({name}) if it is meant as a factor."
    spellings: dict[str, str] = {}
    for level in levels:
        if (first := spellings.setdefault(_plain(level), level)) != level:
            raise DataError(
                f"{name} has the labels {first!r} and {level!r}, which differ only by case or spaces. {advice}"
            )
    if (odd := _mistyped_number(levels)) is not None:
        raise DataError(f"{name} is text that looks like numbers, such as {odd!r}. {advice}")


def _mistyped_number(levels: Sequence[str]) -> str | None:
    numbers = [level for level in levels if _NUMBER.fullmatch(level)]
    others = [level for level in levels if not _NUMBER.fullmatch(level)]
    marks = [found for level in others if (found := _MARKED.fullmatch(level))]
    if not numbers and not marks:
        return None
    marked, blank = [found.group() for found in marks], [level for level in others if _plain(level) in _NO_VALUE]
    are_measured = len(numbers) >= MANY_NUMBERS and not all(number.isdigit() for number in numbers)
    if are_measured and len(numbers) > 4 * len(others):
        return (others or numbers)[0]
    if len(marked) + len(blank) < len(others) or not others:
        return None
    are_classes = all(found["bound"] for found in marks) and not blank and len(numbers) < MANY_NUMBERS
    return None if are_classes and all(number.isdigit() for number in numbers) else (marked or blank)[0]


class Comparison(NamedTuple):
    """What one partition shows of a column that is compared with a value."""

    value: Any
    is_there: bool
    # The labels that are the value in another case or spacing, and a few of all the labels.
    alike: list[Any]
    labels: list[Any]


def describe_comparisons(compared: Iterable[tuple[Any, Any]]) -> list[Comparison]:
    """From the two sides of each comparison, one entry for each value that a column is compared with."""
    found = []
    for left, right in compared:
        column, other = (left, right) if is_column(left) else (right, left)
        if not is_column(column) or column.ndim > 1:
            continue
        column = plain_array(column)
        if isinstance(other, pd.Series):
            # Of another column, only the kind of its values can be wrong.
            values, are_constants = other.dropna().iloc[:1].tolist(), False
        else:
            values, are_constants = list(other) if np.iterable(other) and not isinstance(other, str) else [other], True
        if column.dtype.kind in "biuf" and not any(isinstance(value, str) for value in values):
            continue
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        labels = column.categories.tolist() if is_factor else distinct_values(column)
        present, few = set(labels), sorted_levels(labels[:9])
        absent = [x for x in values if isinstance(x, str | Number) and not pd.isna(x) and x not in present]
        spellings: dict[str, list[str]] = {}
        for label in labels if absent and are_constants else ():
            if isinstance(label, str):
                spellings.setdefault(_plain(label), []).append(label)
        found += [Comparison(value, False, spellings.get(_plain(str(value)), []), few) for value in absent]
        found += [Comparison(value, True, [], []) for value in values if np.isscalar(value) and value in present]
    return found


def refuse_comparisons(text: str, comparisons: Sequence[Comparison]) -> None:
    """Refuse a comparison that is false in every row of every partition because of how its value is written."""
    there = {each.value for each in comparisons if each.is_there}
    for value, _, alike, labels in comparisons:
        # Someone who lists every spelling has met the problem already.
        if value in there or there.intersection(alike) or not labels:
            continue
        if isinstance(value, str) and all(isinstance(label, Number) for label in labels):
            raise DataError(f"{text} compares numbers ({_listed(labels)}) with the text {value!r}.")
        if not isinstance(value, str) and all(isinstance(label, str) for label in labels):
            raise DataError(f"{text} compares labels with the number {value!r}. The labels are {_listed(labels)}.")
        if alike:
            raise DataError(
                f"In {text}, no label is {value!r}, but one is {alike[0]!r}. The labels are {_listed(labels)}."
            )
