"""A column as an expression sees it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from glmle.design.values import as_days, as_floats, distinct_values, has_large_integers, is_time, plain_array
from glmle.errors import DataError

# How an expression sees its columns. Each way is tried if the one before it does not serve.
# Floats cannot wrap; labels and bits need the integers themselves; and log(day) needs numbers where there were none.
FLOATS, INTEGERS, NUMBERS = "floats", "integers", "numbers"


def operand(values: Any, name: Any, index: pd.Index, way: str) -> Any:
    """A Series, with numbers widened to 64 bits."""
    values = plain_array(values)
    dtype = values.dtype
    if dtype.kind == "f" or (way == NUMBERS and dtype.kind in "iub"):
        values = as_floats(values)
    elif dtype.kind in "iu":
        values = _integers(values, way)
    elif dtype.kind == "b":
        values = values.astype("boolean") if _has_missing(values) else np.asarray(values, dtype=bool)
    elif way == NUMBERS and is_time(values):
        values = as_days(values)
    if values.ndim > 1:
        return values.copy()
    # A copy, since a user's function may work in place.
    series = pd.Series(values, index=index, name=name, dtype=object if values.dtype == object else None, copy=True)
    if dtype.kind == "f" and dtype.itemsize < 8:
        vars(series)["stored_as"] = getattr(dtype, "numpy_dtype", dtype)
    return series


def _has_missing(values: Any) -> bool:
    return not isinstance(values, np.ndarray) and bool(values.isna().any())


def _integers(values: Any, way: str) -> Any:
    if has_large_integers(values):
        # Python's own integers neither round nor wrap.
        return values.astype(object) if isinstance(values, np.ndarray) else values.to_numpy(object, na_value=np.nan)
    if way == FLOATS:
        return as_floats(values)
    return values.astype("Int64") if _has_missing(values) else np.asarray(values, dtype=np.int64)


def as_fitted(values: Any, name: Any, fitted: pd.CategoricalDtype | None) -> Any:
    """A column with the categories that it had in the fitted data, or with none if it had none."""
    own = values.dtype if isinstance(values.dtype, pd.CategoricalDtype) else None
    if fitted is None:
        return values if own is None else np.asarray(values)
    if own is not None and own.ordered == fitted.ordered and own.categories.equals(fitted.categories):
        return values
    known = set(fitted.categories)
    if unseen := [label for label in distinct_values(values) if label not in known]:
        raise DataError(f"{name} has the label {unseen[0]!r}, which has no place among its fitted categories.")
    return pd.Categorical.from_codes(fitted.categories.get_indexer(np.asarray(values, dtype=object)), dtype=fitted)
