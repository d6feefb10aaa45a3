"""Saved state as plain data: numbers, text, bytes, lists and dicts."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import importlib
import sys
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmle.design.expression import Unavailable
from glmle.design.table import Table
from glmle.design.values import factorize
from glmle.distributions.base import Distribution
from glmle.errors import DataError

FORMAT = 1
TAG = "$"
PLAIN = (type(None), bool, int, float, complex, str, bytes, decimal.Decimal)
PLAIN_TIMES = (datetime.date, datetime.time, datetime.datetime, datetime.timedelta)

# The names under which the library's own records are saved, so that their classes are free to move.
RECORDS: dict[str, type] = {}


def register(*classes: type) -> None:
    RECORDS.update({each.__name__: each for each in classes})


def import_name(value: Any) -> str | None:
    """The name by which a module, class or function can be imported again."""
    if isinstance(value, ModuleType):
        return value.__name__
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    homes = [getattr(value, "__module__", None), "numpy", "scipy.special", "scipy.stats", "patsy.builtins"]
    for home in homes:
        module = sys.modules.get(home or "")
        # Distributions and patsy's transforms go by other names than their own.
        for candidate in [name, *(key for key, each in vars(module).items() if each is value)] if module else ():
            if reduce(lambda owner, part: getattr(owner, part, None), candidate.split("."), module) is value:
                return f"{home}:{candidate}"
    if (owner := getattr(value, "__self__", None)) is not None and (owned := import_name(owner)) and ":" in owned:
        return f"{owned}.{value.__name__}"
    return None


def imported(name: str) -> Any:
    module, _, path = name.partition(":")
    try:
        return reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))
    except (ImportError, AttributeError):
        return Unavailable(f"{name.replace(':', '.')} could not be imported when this fit was loaded.")


def encode(value: Any) -> Any:
    kind = type(value)
    if kind in PLAIN or kind in PLAIN_TIMES:
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return {TAG: "number", "value": float(value)} if value.dtype.kind == "f" else value.item()
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {TAG: "objects", "items": encode(value.tolist())}
        # NumPy's own pickles name its internals, which differ between versions.
        return {TAG: "array", "dtype": value.dtype.str, "shape": list(value.shape), "bytes": value.tobytes()}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple | set | frozenset | range):
        return {TAG: "set" if isinstance(value, set | frozenset) else "tuple", "items": encode(list(value))}
    if isinstance(value, dict):
        return {TAG: "dict", "items": [[encode(key), encode(item)] for key, item in value.items()]}
    if RECORDS.get(kind.__name__) is kind:
        return {TAG: kind.__name__} | {
            each.name: encode(getattr(value, each.name)) for each in dataclasses.fields(kind)
        }
    if sparse.issparse(value):
        return {TAG: "sparse", "parts": encode([value.data, value.indices, value.indptr]), "shape": list(value.shape)}
    if isinstance(value, Table):
        return _encode_table(value)
    return _encode_pandas(value) or _encode_by_name(value)


def _encode_by_name(value: Any) -> dict[str, Any]:
    if (name := import_name(value)) is not None:
        return {TAG: "import", "name": name}
    if isinstance(value, Distribution) and (name := import_name(type(value))) is not None:
        return {TAG: "instance", "class": name, "state": encode(vars(value))}
    label = getattr(value, "__qualname__", None) or f"a {type(value).__name__}"
    return encode(Unavailable(f"{label} has no importable name, so it was not saved. Define it in a module."))


def _encode_pandas(value: Any) -> dict[str, Any] | None:
    if isinstance(value, pd.Timestamp | np.datetime64):
        stamp = pd.Timestamp(value)
        return {TAG: "timestamp", "text": stamp.isoformat(), "zone": _zone_name(stamp.tz)}
    if isinstance(value, pd.Timedelta | np.timedelta64):
        return {TAG: "timedelta", "text": str(pd.Timedelta(value))}
    if isinstance(value, pd.Period):
        return {TAG: "period", "ordinal": value.ordinal, "freq": value.freqstr}
    if isinstance(value, pd.Interval):
        return {TAG: "interval", "ends": encode([value.left, value.right]), "closed": value.closed}
    if isinstance(value, pd.RangeIndex):
        return {TAG: "range", "ends": [value.start, value.stop, value.step], "name": encode(value.name)}
    if isinstance(value, pd.Index):
        levels = [_encode_column(value.get_level_values(k).array) for k in range(value.nlevels)]
        return {TAG: "index", "levels": levels, "names": encode(list(value.names))}
    if isinstance(value, pd.Series):
        return {TAG: "series", "values": _encode_column(value.array), "index": encode(value.index)}
    if isinstance(value, str):
        return {TAG: "text", "value": str(value)}
    return None


def _zone_name(zone: Any) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _encode_column(values: Any) -> Any:
    if not isinstance(values, np.ndarray) and isinstance(pd.Series(values[:0]).dtype, np.dtype):
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and (values.dtype != object or values.ndim > 1):
        return encode(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = encode(values.categories)
        return {
            TAG: "categorical",
            "codes": encode(values.codes),
            "categories": categories,
            "ordered": bool(values.ordered),
        }
    if values.dtype.kind in "iufb":
        dtype = {"f": "Float64", "b": "boolean"}.get(values.dtype.kind, "Int64")
        data = values.to_numpy(dtype=dtype.lower().removesuffix("ean"), na_value=False if dtype == "boolean" else 0)
        return {TAG: "masked", "data": encode(data), "missing": encode(np.asarray(pd.isna(values))), "dtype": dtype}
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        zone = _zone_name(values.tz) or str(values.tz).removeprefix("UTC") or "UTC"
        return {TAG: "zoned", "utc": encode(np.asarray(values.tz_convert(None))), "zone": zone}
    codes, levels = factorize(values)
    return {TAG: "labels", "codes": encode(codes.astype(np.int32)), "levels": encode(levels.tolist())}


def _encode_table(table: Table) -> dict[str, Any]:
    columns = []
    for name in table.names:
        try:
            columns.append([encode(name), _encode_column(table.values(name))])
        except (TypeError, NotImplementedError, ImportError, DataError):
            # No model can use a column of lists, or one of two with the same name.
            continue
    return {TAG: "table", "index": encode(table.index), "columns": columns}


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


def _instance(state: dict[str, Any]) -> Any:
    cls = imported(state["class"])
    if isinstance(cls, Unavailable):
        return cls
    instance = cls.__new__(cls)
    vars(instance).update(state["state"])
    return instance


DECODERS: dict[str, Any] = {
    "number": lambda s: np.float64(s["value"]),
    "text": lambda s: s["value"],
    "array": lambda s: np.frombuffer(s["bytes"], s["dtype"]).reshape(s["shape"]).copy(),
    "objects": lambda s: np.array(s["items"], dtype=object),
    "tuple": lambda s: tuple(s["items"]),
    "set": lambda s: set(s["items"]),
    "dict": lambda s: dict(s["items"]),
    "sparse": lambda s: sparse.csr_array(tuple(s["parts"]), shape=tuple(s["shape"])),
    "import": lambda s: imported(s["name"]),
    "instance": _instance,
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
    "table": lambda s: Table(None, s["index"], dict(s["columns"])),
}


def decode(state: Any) -> Any:
    if isinstance(state, list):
        return [decode(item) for item in state]
    if not isinstance(state, dict):
        return state
    fields = {key: decode(item) for key, item in state.items() if key != TAG}
    return RECORDS[state[TAG]](**fields) if state[TAG] in RECORDS else DECODERS[state[TAG]](fields)


def stamped(**contents: Any) -> dict[str, Any]:
    return {"format": FORMAT} | {name: encode(value) for name, value in contents.items()}


def unstamped(state: dict[str, Any]) -> dict[str, Any]:
    if state.get("format") != FORMAT:
        raise DataError(
            f"This was saved in format {state.get('format')}, and this glmle reads {FORMAT}. Upgrade glmle."
        )
    return {name: decode(value) for name, value in state.items() if name != "format"}
