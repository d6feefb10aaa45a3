"""Values as plain data: numbers, text, bytes, lists, and dicts that name their kind under the key "$"."""

from __future__ import annotations

import datetime
import decimal
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmle.design.expression import Unavailable
from glmle.distributions.base import Distribution
from glmle.storage.references import import_name, imported, instance_of

TAG = "$"
PLAIN = {type(None), bool, int, float, complex, str, bytes, decimal.Decimal, uuid.UUID}
PLAIN |= {datetime.date, datetime.time, datetime.datetime, datetime.timedelta}


def pack(value: Any) -> Any:
    if type(value) in PLAIN:
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return {TAG: "number", "value": float(value)} if value.dtype.kind == "f" else value.item()
    if isinstance(value, np.ndarray):
        return _pack_array(value)
    if isinstance(value, list):
        return [pack(item) for item in value]
    if isinstance(value, tuple | set | frozenset | range):
        return {TAG: "set" if isinstance(value, set | frozenset) else "tuple", "items": pack(list(value))}
    if isinstance(value, dict):
        if TAG not in value and all(type(key) is str for key in value):
            return {key: pack(item) for key, item in value.items()}
        return {TAG: "dict", "items": [[pack(key), pack(item)] for key, item in value.items()]}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return {TAG: "sparse", "parts": pack([rows.data, rows.indices, rows.indptr]), "shape": list(rows.shape)}
    if isinstance(value, Unavailable):
        return {TAG: "lost", "reason": value.reason}
    if value is pd.NA or value is pd.NaT:
        return None
    return _pack_pandas(value) or _pack_by_name(value)


def _pack_array(array: np.ndarray) -> dict[str, Any]:
    if array.dtype != object:
        # NumPy's own pickles name its internals, which differ between versions.
        return {TAG: "array", "dtype": array.dtype.str, "shape": list(array.shape), "bytes": array.tobytes()}
    if array.ndim == 1 and pd.api.types.infer_dtype(array) == "string":
        return _pack_labels(array)
    return {TAG: "items", "shape": list(array.shape), "items": pack(array.ravel().tolist())}


def _pack_labels(values: Any) -> dict[str, Any]:
    codes, levels = pd.factorize(values)
    return {TAG: "labels", "codes": pack(codes.astype(np.int32)), "levels": pack(levels.tolist())}


def _pack_by_name(value: Any) -> dict[str, Any]:
    if (name := import_name(value)) is not None:
        return {TAG: "import", "name": name}
    if isinstance(value, str):
        return {TAG: "text", "value": str(value)}
    if isinstance(value, Distribution) and (name := import_name(type(value))) is not None:
        return {TAG: "instance", "class": name, "state": pack(vars(value))}
    label = getattr(value, "__qualname__", None) or f"a {type(value).__name__}"
    return pack(Unavailable(f"{label} has no importable name, so it was not saved. Define it in a module."))


def _pack_pandas(value: Any) -> dict[str, Any] | None:
    if isinstance(value, pd.Timestamp | np.datetime64):
        stamp = pd.Timestamp(value)
        return {TAG: "timestamp", "text": stamp.isoformat(), "zone": _zone_name(stamp.tz)}
    if isinstance(value, pd.Timedelta | np.timedelta64):
        return {TAG: "timedelta", "text": str(pd.Timedelta(value))}
    if isinstance(value, pd.Period):
        return {TAG: "period", "ordinal": value.ordinal, "freq": value.freqstr}
    if isinstance(value, pd.Interval):
        return {TAG: "interval", "ends": pack([value.left, value.right]), "closed": value.closed}
    if isinstance(value, pd.RangeIndex):
        return {TAG: "range", "ends": [value.start, value.stop, value.step], "name": pack(value.name)}
    if isinstance(value, pd.Index):
        levels = [_pack_column(value.get_level_values(k).array) for k in range(value.nlevels)]
        return {TAG: "index", "levels": levels, "names": pack(list(value.names))}
    if isinstance(value, pd.Series):
        return {TAG: "series", "values": _pack_column(value.array), "index": pack(value.index)}
    return _pack_column(value) if isinstance(value, pd.api.extensions.ExtensionArray) else None


def _zone_name(zone: Any) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _pack_column(values: Any) -> dict[str, Any]:
    dtype = values.dtype
    if isinstance(pd.Series(values[:0]).dtype, np.dtype):
        return _pack_array(np.asarray(values))
    if isinstance(dtype, pd.SparseDtype):
        return _pack_array(values.to_dense())
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pack(values.categories)
        return {
            TAG: "categorical",
            "codes": pack(values.codes),
            "categories": categories,
            "ordered": bool(dtype.ordered),
        }
    if dtype.kind in "iufb":
        name = {"f": f"Float{max(8 * dtype.itemsize, 32)}", "b": "boolean", "u": "UInt64", "i": "Int64"}[dtype.kind]
        data = values.to_numpy(bool, na_value=False) if name == "boolean" else values.to_numpy(name.lower(), na_value=0)
        return {TAG: "masked", "data": pack(data), "missing": pack(np.asarray(pd.isna(values))), "dtype": name}
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = _zone_name(values.tz) or str(values.tz).removeprefix("UTC") or "UTC"
        return {TAG: "zoned", "utc": pack(np.asarray(values.tz_convert(None))), "zone": zone}
    try:
        return _pack_labels(values)
    except NotImplementedError:
        # Arrow cannot hash a column of lists.
        return _pack_array(np.fromiter(values, dtype=object))


def _labels(state: dict[str, Any]) -> Any:
    levels = pd.Series(state["levels"] or [None])
    return pd.api.extensions.take(
        levels.to_numpy() if isinstance(levels.dtype, np.dtype) else levels.array, state["codes"], allow_fill=True
    )


def _masked(state: dict[str, Any]) -> Any:
    values = pd.array(state["data"], dtype=state["dtype"])
    values[state["missing"]] = pd.NA
    return values


def _index(state: dict[str, Any]) -> pd.Index:
    if len(state["levels"]) > 1:
        return pd.MultiIndex.from_arrays(state["levels"], names=state["names"])
    return pd.Index(state["levels"][0], name=state["names"][0], tupleize_cols=False)


Reader = Callable[[dict[str, Any]], Any]

READERS: dict[str, Reader] = {
    "number": lambda s: np.float64(s["value"]),
    "text": lambda s: s["value"],
    "array": lambda s: np.frombuffer(s["bytes"], s["dtype"]).reshape(s["shape"]).copy(),
    "items": lambda s: np.fromiter(s["items"], dtype=object).reshape(s["shape"]),
    "tuple": lambda s: tuple(s["items"]),
    "set": lambda s: set(s["items"]),
    "dict": lambda s: dict(s["items"]),
    "sparse": lambda s: sparse.csr_array(tuple(s["parts"]), shape=tuple(s["shape"])),
    "import": lambda s: imported(s["name"]),
    "instance": lambda s: instance_of(s["class"], s["state"]),
    "lost": lambda s: Unavailable(s["reason"]),
    "timestamp": lambda s: pd.Timestamp(s["text"]).tz_convert(s["zone"]) if s["zone"] else pd.Timestamp(s["text"]),
    "timedelta": lambda s: pd.Timedelta(s["text"]),
    "period": lambda s: pd.Period(ordinal=s["ordinal"], freq=s["freq"]),
    "interval": lambda s: pd.Interval(*s["ends"], closed=s["closed"]),
    "range": lambda s: pd.RangeIndex(*s["ends"], name=s["name"]),
    "index": _index,
    "series": lambda s: pd.Series(s["values"], index=s["index"]),
    "categorical": lambda s: pd.Categorical.from_codes(s["codes"], s["categories"], ordered=s["ordered"]),
    "masked": _masked,
    "zoned": lambda s: pd.DatetimeIndex(s["utc"], tz="UTC").tz_convert(s["zone"]).array,
    "labels": _labels,
}


def unpack(state: Any, readers: Mapping[str, Reader] = READERS) -> Any:
    if isinstance(state, list):
        return [unpack(item, readers) for item in state]
    if not isinstance(state, dict):
        return state
    fields = {key: unpack(item, readers) for key, item in state.items() if key != TAG}
    return readers[state[TAG]](fields) if TAG in state else fields


def triangle(matrix: np.ndarray) -> np.ndarray:
    """A symmetric matrix's lower triangle, row by row."""
    return matrix[np.tri(len(matrix), dtype=bool)]


def symmetric(entries: np.ndarray) -> np.ndarray:
    """The inverse of `triangle`."""
    lower = np.tri(int((2 * len(entries)) ** 0.5), dtype=bool)
    matrix = np.empty(lower.shape)
    matrix[lower] = matrix.T[lower] = entries
    return matrix
