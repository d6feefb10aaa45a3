"""Columns of any dtype as one of two things: floats, or codes with levels."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from patsy.util import SortAnythingKey

from glmle.arrays import Array, PerRow
from glmle.design.matrix import take_rows
from glmle.errors import DataError

# The information matrix is dense, so its memory grows with the square of this and its solution with the cube.
MOST_COLUMNS = 5_000

NUMBER_KINDS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
TIME_KINDS = ("date", "datetime", "datetime64", "timedelta", "timedelta64")
# Floats hold every integer up to here.
LARGEST_EXACT = 2**53


@dataclass
class Labels:
    """A categorical column. A code of -1 is a missing value."""

    codes: Array
    levels: list[Any]
    # Whether the order of the levels is the user's, as in a pandas Categorical.
    ordered: bool = False
    # Whether that order also ranks them, as in an ordered Categorical.
    ranked: bool = False

    @property
    def is_boolean(self) -> bool:
        return bool(self.levels) and all(isinstance(level, bool) for level in self.levels)

    def used(self) -> list[Any]:
        counts = np.bincount(self.codes, minlength=len(self.levels))
        return [level for level, count in zip(self.levels, counts) if count]

    def recoded(self, levels: Sequence[Any]) -> Array:
        """The codes among other levels; -1 for a value that is not one of them."""
        if list(levels) == self.levels:
            return self.codes
        position = {level: code for code, level in enumerate(levels)}
        return np.array([position.get(level, -1) for level in self.levels] + [-1], dtype=np.intp).take(self.codes)

    def matched(self, levels: Sequence[Any]) -> Array:
        """As `recoded`, but a label also matches the same float32 number or date, stored in another way."""
        codes = self.recoded(levels)
        if codes.min(initial=0) >= 0:
            return codes
        return Labels(self.codes, list(map(_comparable, self.levels))).recoded(list(map(_comparable, levels)))


def short_float(level: Any) -> Any:
    """A number that may have been a float32, as the shortest decimal that stands for it: 0.1, and not 0.100000001."""
    is_single = isinstance(level, float) and abs(level) < 1e38 and float(np.float32(level)) == level
    return float(str(np.float32(level))) if is_single else level


def position_among(levels: Sequence[Any], label: Any) -> int | None:
    """Which level a user's label means, if any."""
    if label not in levels:
        levels = list(map(_comparable, levels))
        label = _comparable(float(label) if isinstance(label, np.floating) else label)
    return levels.index(label) if label in levels else None


def _comparable(level: Any) -> Any:
    return pd.Timestamp(level) if isinstance(level, datetime.date) else short_float(level)


Values: TypeAlias = Any  # Floats, with one or two dimensions or none, or Labels.


def take_values(values: Values, rows: Array | slice) -> Values:
    if isinstance(values, Labels):
        return Labels(take_rows(values.codes, rows), values.levels, values.ordered, values.ranked)
    return take_rows(values, rows)


def sorted_levels(levels: Collection[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=SortAnythingKey)


def as_r_prints(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def as_r_reads(label: Any) -> Any:
    """The number or boolean that R prints as this text, if there is one; otherwise the label itself."""
    if not isinstance(label, str):
        return label
    for read in ({"TRUE": True, "FALSE": False}.__getitem__, int, float):
        with suppress(KeyError, ValueError):
            return read(label)
    return label


def has_large_integers(values: Any) -> bool:
    """Whether a NumPy or pandas array holds integers that floats would round."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return False
    return bool(np.fmax.reduce(np.abs(as_floats(values)), axis=None, initial=0) >= LARGEST_EXACT)


def plain_array(raw: Any) -> Any:
    """A NumPy or pandas array, with objects that are really numbers or booleans converted."""
    if isinstance(raw, pd.Series | pd.Index):
        raw = raw.to_numpy() if isinstance(raw.dtype, np.dtype) else raw.array
    elif not isinstance(raw, np.ndarray | pd.api.extensions.ExtensionArray):
        raw = np.asarray(raw)
    if isinstance(raw.dtype, pd.SparseDtype):
        raw = raw.to_dense()
    elif isinstance(raw.dtype, pd.ArrowDtype) and raw.dtype.kind == "O":
        raw = np.array(raw.tolist(), dtype=object)
    if isinstance(raw, np.ndarray) and raw.dtype == object and raw.size and not isinstance(raw.flat[0], str):
        kind = pd.api.types.infer_dtype(raw.ravel(), skipna=True)
        if kind == "integer" and raw.ndim == 1 and (integers := _exact_integers(raw)) is not None:
            return integers
        if kind in NUMBER_KINDS:
            return np.where(pd.isna(raw), np.nan, raw).astype(float)
        if kind == "boolean" and raw.ndim == 1:
            return pd.array(raw, dtype="boolean")
    return raw


def _exact_integers(objects: Array) -> Any:
    missing = pd.isna(objects)
    present = np.where(missing, 0, objects)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= present.min() and present.max() <= np.iinfo(dtype).max:
            return pd.arrays.IntegerArray(present.astype(dtype), missing)
    return None


def with_usual_dtype(values: Any) -> Any:
    """A pandas array in which NaN is missing, and an Arrow dictionary is a Categorical."""
    if values.dtype.kind == "f" and hasattr(values.dtype, "numpy_dtype"):
        return values.to_numpy(dtype=values.dtype.numpy_dtype, na_value=np.nan)
    if not hasattr(getattr(values.dtype, "pyarrow_dtype", None), "index_type"):
        return values
    import pyarrow

    coded = pyarrow.chunked_array(pyarrow.table({"": values})[0]).unify_dictionaries().combine_chunks()
    labels, ordered = pd.Series(coded.dictionary.to_pylist(), dtype=object), coded.type.ordered
    # Only an ordered dictionary's order is the user's. Any other lists its labels as they happened to occur.
    found = labels.dropna().unique().tolist()
    dictionary = pd.Categorical(labels, found if ordered else sorted_levels(found), ordered=ordered)
    return dictionary.take(coded.indices.cast("int64").fill_null(-1).to_numpy(), allow_fill=True)


def is_time(raw: Any) -> bool:
    """Whether a NumPy or pandas array holds dates or durations."""
    if raw.dtype != object:
        return raw.dtype.kind in "mM"
    return bool(raw.size) and not isinstance(raw.flat[0], str) and pd.api.types.infer_dtype(raw.ravel()) in TIME_KINDS


def is_duration(raw: Any) -> bool:
    """Which of the two it holds."""
    if raw.dtype != object:
        return raw.dtype.kind == "m"
    return any(isinstance(value, datetime.timedelta | np.timedelta64) for value in raw.flat[:1000])


def as_days(raw: Any) -> Array:
    """Durations in days, and dates as days since the start of 1970, as in R."""
    flat, durations = raw.ravel() if isinstance(raw, np.ndarray) else raw, is_duration(raw)
    if raw.dtype == object:
        flat = pd.to_timedelta(flat) if durations else pd.to_datetime(flat, utc=True)
    elif isinstance(raw.dtype, pd.ArrowDtype) and str(raw.dtype).startswith("date"):
        flat = raw.astype("timestamp[s][pyarrow]")
    zero = np.timedelta64(0, "us") if durations else np.datetime64(0, "us")
    since = pd.Series(flat).to_numpy(dtype=zero.dtype, na_value=zero.dtype.type("NaT", "us")) - zero
    return (since / np.timedelta64(1, "D")).reshape(raw.shape)


def real_numbers(raw: Any) -> Array:
    """The floats that a function of numbers works on. True is 1, and dates are days."""
    raw = plain_array(raw)
    if is_time(raw):
        return as_days(raw)
    if isinstance(raw.dtype, pd.CategoricalDtype):
        raw = plain_array(np.asarray(raw))
    if raw.dtype.kind not in "biuf":
        raise TypeError("it needs numbers, and is given labels")
    return as_floats(raw)


def distinct_values(raw: Any) -> list[Any]:
    """Those that are not missing, as Python's own objects."""
    return _as_objects(factorize(raw)[1])


def factorize(raw: Any) -> tuple[Array, Any]:
    # By default pandas makes room for as many labels as rows, and its table then misses the cache.
    return pd.factorize(raw, size_hint=min(len(raw), 1024))


def _as_objects(uniques: Any) -> list[Any]:
    found = (pd.Index(uniques) if uniques.dtype.kind in "mM" else uniques).tolist()
    return [level.item() if isinstance(level, np.generic) else level for level in found]


def as_floats(raw: Any) -> Array:
    if isinstance(raw, np.ndarray):
        return raw.astype(float, copy=False)
    return raw.to_numpy(dtype=float, na_value=np.nan)


def _refuse_identifier(name: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise DataError(
            f"The term {name} is a factor with at least {count:,} levels, past the limit of {MOST_COLUMNS:,} columns. "
            "Is it an identifier, or a number stored as text?"
        )


def as_labels(raw: Any, name: str) -> Labels:
    if raw.ndim != 1:
        raise DataError(f"{name} is categorical, so it must be a single column.")
    if isinstance(raw.dtype, pd.CategoricalDtype):
        if len(raw.categories) > MOST_COLUMNS:
            raw = raw.remove_unused_categories()
            _refuse_identifier(name, len(raw.categories))
        return Labels(raw.codes.astype(np.intp), raw.categories.tolist(), ordered=True, ranked=bool(raw.ordered))
    if raw.dtype.kind == "b":
        codes = raw.astype(np.intp) if isinstance(raw, np.ndarray) else np.nan_to_num(as_floats(raw), nan=-1)
        return Labels(codes.astype(np.intp, copy=False), [False, True])
    try:
        if len(raw) > 100 * MOST_COLUMNS:
            _refuse_identifier(name, len(pd.unique(raw[:: len(raw) // (2 * MOST_COLUMNS)])) - 1)
        codes, uniques = factorize(raw)
    except TypeError as error:
        raise DataError(f"{name} holds values that cannot be levels of a factor: {error}.") from error
    _refuse_identifier(name, len(uniques))
    found = _as_objects(uniques)
    levels = sorted_levels(found)
    return Labels(Labels(codes, found).recoded(levels), levels)


def as_identifiers(raw: Any, name: str) -> Labels:
    """Labels in the order of their first appearance, however many there are."""
    if raw.ndim != 1:
        raise DataError(f"{name} labels groups, so it must be a single column.")
    try:
        codes, uniques = factorize(raw)
    except TypeError as error:
        raise DataError(f"{name} holds values that cannot label groups: {error}.") from error
    return Labels(codes, (pd.Index(uniques) if uniques.dtype.kind in "mM" else uniques).tolist())


def joint_codes(labels: Sequence[Labels]) -> tuple[Array, Array]:
    """Each row's combination of some labels, numbered as they first appear; and the first row of each."""
    codes = labels[0].codes
    for other in labels[1:]:
        codes = factorize(codes * len(other.levels) + other.codes)[0]
    if (firsts := _first_rows(codes)) is None:
        codes = factorize(codes)[0]
        firsts = _first_rows(codes)
    assert firsts is not None
    return codes, firsts


def _first_rows(codes: Array) -> Array | None:
    """Where each code first appears; None unless they do so in order from 0."""
    highest = np.maximum.accumulate(codes)
    expected = np.arange(highest[-1] + 1 if len(codes) else 0)
    firsts = np.searchsorted(highest, expected)
    return firsts if np.array_equal(codes[firsts], expected) else None


def as_values(raw: Any, name: str, *, categorical: bool = False) -> Values:
    """Numbers and dates become floats. The rest become Labels, as does anything if `categorical`."""
    raw = plain_array(raw)
    kind = raw.dtype.kind
    if kind in "iuf" and not categorical:
        if raw.ndim > 2:
            raise DataError(f"{name} has {raw.ndim} dimensions; a term can have at most two.")
        return as_floats(raw[:, 0] if raw.ndim == 2 and raw.shape[1] == 1 else raw)
    if not categorical and is_time(raw):
        return as_days(raw)
    if kind == "c" and not categorical:
        raise DataError(f"{name} has dtype {raw.dtype}. Convert it to real numbers, or write C(...) for a factor.")
    labels = as_labels(raw, name)
    if not (categorical or labels.ordered) and len({isinstance(level, str) for level in labels.levels}) > 1:
        text = next(level for level in labels.levels if isinstance(level, str))
        raise DataError(f"{name} mixes numbers with text such as {text!r}. Clean it, or write C(...) for a factor.")
    return labels


def as_numbers(values: Values, name: str) -> PerRow:
    """One number for each row; true is 1."""
    if isinstance(values, Labels):
        text = [level for level in values.levels if not isinstance(level, int | float)]
        if text:
            raise DataError(f"{name} must be numeric, but holds {text[0]!r}.")
        return np.array([*values.levels, np.nan], dtype=float).take(values.codes)
    if np.ndim(values) > 1:
        raise DataError(f"{name} must be one column, but has {values.shape[1]}.")
    return values


def missing_in(values: Values) -> Array | None:
    """A mask of the rows with a missing value, or None if there are none."""
    if isinstance(values, Labels):
        return values.codes < 0 if values.codes.min(initial=0) < 0 else None
    if not np.ndim(values):
        return None
    missing = np.isnan(values)
    return (missing if missing.ndim == 1 else missing.any(axis=1)) if missing.any() else None
