"""Columns of any dtype as one of two things: floats, or codes with levels."""

from __future__ import annotations

from collections.abc import Sequence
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


@dataclass
class Labels:
    """A categorical column. A code of -1 is a missing value."""

    codes: Array
    levels: list[Any]
    # Whether the order of the levels is the user's, as in a pandas Categorical.
    ordered: bool = False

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


Values: TypeAlias = Any  # Floats, with one or two dimensions or none, or Labels.


def take_values(values: Values, rows: Array | slice) -> Values:
    if isinstance(values, Labels):
        return Labels(take_rows(values.codes, rows), values.levels, values.ordered)
    return take_rows(values, rows)


def sorted_levels(levels: Sequence[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=SortAnythingKey)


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
        if kind in NUMBER_KINDS:
            numbers = np.where(pd.isna(raw), np.nan, raw).astype(float)
            return pd.array(numbers, dtype="Int64") if kind == "integer" and raw.ndim == 1 else numbers
        if kind == "boolean" and raw.ndim == 1:
            return pd.array(raw, dtype="boolean")
    return raw


def as_floats(raw: Any) -> Array:
    if isinstance(raw, np.ndarray):
        return raw.astype(float, copy=False)
    return raw.to_numpy(dtype=float, na_value=np.nan)


def _addresses(objects: Array) -> Array:
    return np.frombuffer(objects.tobytes(), dtype=np.intp)


def factorize(raw: Any) -> tuple[Array, Any]:
    many_objects = isinstance(raw, np.ndarray) and raw.dtype == object and len(raw) > 2_000
    if not many_objects or len(np.unique(_addresses(raw[:1_000]))) > 900:
        return pd.factorize(raw)
    # Repeated strings are usually one object, and addresses hash five times faster than text.
    objects, distinct = pd.factorize(_addresses(raw))
    somewhere = np.empty(len(distinct), dtype=np.intp)
    somewhere[objects] = np.arange(len(raw))
    codes, levels = pd.factorize(raw[somewhere])
    return codes.take(objects), levels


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
        return Labels(raw.codes.astype(np.intp), raw.categories.tolist(), ordered=True)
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
    found = (pd.Index(uniques) if raw.dtype.kind in "mM" else uniques).tolist()
    found = [level.item() if isinstance(level, np.generic) else level for level in found]
    levels = sorted_levels(found)
    return Labels(Labels(codes, found).recoded(levels), levels)


def as_values(raw: Any, name: str, *, categorical: bool = False) -> Values:
    """Numbers become floats; booleans, text and categories become Labels, as does anything if `categorical`."""
    raw = plain_array(raw)
    kind = raw.dtype.kind
    if kind in "iuf" and not categorical:
        if raw.ndim > 2:
            raise DataError(f"{name} has {raw.ndim} dimensions; a term can have at most two.")
        return as_floats(raw[:, 0] if raw.ndim == 2 and raw.shape[1] == 1 else raw)
    if kind in "mMc" and not categorical:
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
