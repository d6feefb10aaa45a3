"""Dates and durations in an expression, however their column stores them."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
import pandas as pd

from glmle.design.values import as_days, is_duration, is_time, plain_array
from glmle.errors import DataError

DAYS_IN = {"secs": 1 / 86_400, "mins": 1 / 1_440, "hours": 1 / 24, "days": 1, "weeks": 7}
_DATE, _DURATION = datetime.date | np.datetime64, datetime.timedelta | np.timedelta64


def is_time_column(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0 and value.dtype.kind in "mMO" and is_time(plain_array(value))


def is_one_time(value: Any) -> bool:
    return isinstance(value, _DATE | _DURATION)


def duration_in_days(value: Any) -> Any:
    """One duration as its days, and anything else as it is."""
    return days_of(value) if isinstance(value, _DURATION) else value


def is_timed(value: Any) -> bool:
    return is_one_time(value) or is_time_column(value)


def _read_time(text: str, as_duration: bool) -> Any:
    try:
        return pd.Timedelta(text) if as_duration else pd.Timestamp(text)
    except ValueError as error:
        kind = "a duration such as '60 days'" if as_duration else "a date such as '2020-06-01'"
        raise DataError(f"The text {text!r} is compared with a time, but is not {kind}.") from error


def zone_of(dtype: Any) -> Any:
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)


def _zones(dates: Any) -> list[Any]:
    if dates.dtype != object:
        return [zone_of(dates.dtype)]
    zones = (getattr(each, "tzinfo", None) for each in dates[pd.notna(dates)])
    # Not every kind of zone can be hashed.
    return list({id(zone): zone for zone in zones}.values())


def _zone_name(zone: Any) -> str | None:
    if zone is None or isinstance(zone, str):
        return zone or ""
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset)).removeprefix("UTC") or "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def zone_name(dates: Any) -> str | None:
    """The time zone of an array of dates: "" if they have none, and None if no one name tells it."""
    names = set(map(_zone_name, _zones(dates)))
    return names.pop() if len(names) == 1 else None


def in_fitted_zone(values: Any, name: Any, fitted: str) -> Any:
    """Dates in the time zone that the fitted ones had. Those with no zone are read in it."""
    if not is_time(dates := plain_array(values)) or is_duration(dates) or (own := zone_name(dates)) == fitted:
        return values
    if not fitted and own != "UTC":
        raise DataError(f"{name} has a time zone, but had none in the fitted data. Remove it with tz_localize(None).")
    if own is None and None in _zones(dates):
        raise DataError(f"{name} has dates with a time zone and dates without one.")
    stamps = pd.DatetimeIndex(pd.to_datetime(np.asarray(dates), utc=own != ""))
    if own != "":
        return plain_array(stamps.tz_convert(fitted or None))
    local = stamps.tz_localize(fitted, ambiguous="NaT", nonexistent="NaT")
    if (unclear := local.isna() & stamps.notna()).any():
        raise DataError(f"{name} has {stamps[unclear][0]}, which clocks in {fitted} skip or repeat. Give it a zone.")
    return plain_array(local)


def as_timestamp(x: Any, format: str = "ISO8601") -> Any:
    return pd.to_datetime(x, format=format)


def as_date(x: Any, format: str = "ISO8601") -> Any:
    """The day alone. As in R, that of a time with a zone is the day in UTC."""
    is_arrow = isinstance(getattr(x, "dtype", None), pd.ArrowDtype)
    stamps = pd.to_datetime(x.astype(object) if is_arrow else x, format=format, utc=True)
    if isinstance(stamps, pd.Series):
        return stamps.dt.tz_localize(None).dt.normalize()
    return stamps.tz_localize(None).normalize()


def days_of(value: Any, beside: Any = None) -> Any:
    """Times as days, and numbers as they are. Text, and a date with no zone, are read as the column `beside` is."""
    if isinstance(value, pd.Series):
        if is_timed(beside) and pd.api.types.infer_dtype(value) == "string":
            return value.map({text: days_of(text, beside) for text in value.dropna().unique()}).astype(float)
        return pd.Series(as_days(plain_array(value)), index=value.index) if is_time_column(value) else value
    if np.iterable(value) and not isinstance(value, str):
        return np.array([days_of(each, beside) for each in value], dtype=float)
    dtype = beside.dtype if is_time_column(beside) else None
    if isinstance(value, str) and is_timed(beside):
        value = _read_time(value, isinstance(beside, _DURATION) if dtype is None else is_duration(plain_array(beside)))
    if not is_one_time(value):
        return value
    if isinstance(value, _DATE) and (stamp := pd.Timestamp(value)).tz is None:
        value = stamp.tz_localize(zone_of(dtype))
    return np.nan if value is pd.NaT else float(as_days(pd.Series([value]).array)[0])


def in_units(days: Any, units: str) -> Any:
    matches = [length for name, length in DAYS_IN.items() if name.startswith(units)]
    if len(matches) != 1:
        raise ValueError(f"units must be one of {', '.join(DAYS_IN)}")
    return days / matches[0]


def difftime(time1: Any, time2: Any, *, units: str = "days") -> Any:
    return in_units(days_of(time1, time2) - days_of(time2, time1), units)


def formatted(x: Any, format_: str = "") -> Any:
    """R's `format` for a column of dates, and Python's for anything else."""
    if not is_time_column(x):
        return format(x, format_)
    return pd.to_datetime(pd.Series(x).astype(object)).dt.strftime(format_ or "%Y-%m-%d")
