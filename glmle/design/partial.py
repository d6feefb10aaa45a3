"""Values that only some rows need, and that may be missing or invalid in the others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from glmle.arrays import Array
from glmle.design.values import Labels, Values, take_values

AFFIRMATIVE = {"no": "yes", "false": "true", "0": "1"}


def _spelt(level: object) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level).strip().lower()


def as_binary(values: Values) -> Array:
    """1 for 1, true or yes; 0 for 0, false or no; and NaN for any other label. Numbers stay as they are."""
    if not isinstance(values, Labels):
        return values
    known = dict.fromkeys(AFFIRMATIVE, 0.0) | dict.fromkeys(AFFIRMATIVE.values(), 1.0)
    return np.array([*(known.get(_spelt(level), np.nan) for level in values.levels), np.nan]).take(values.codes)


def unusable(values: Values) -> Array:
    """The rows that are missing or not finite."""
    if isinstance(values, Labels):
        return values.codes < 0
    return ~(np.isfinite(values) if values.ndim == 1 else np.isfinite(values).all(axis=1))


def spread_out(values: Values, present: Array) -> Values:
    """The values of some rows, among all the rows. The others are missing."""
    if isinstance(values, Labels):
        codes = np.full(len(present), -1)
        codes[present] = values.codes
        return replace(values, codes=codes)
    whole = np.full((len(present), *np.shape(values)[1:]), np.nan)
    whole[present] = values
    return whole


def with_stand_ins(values: Values, unknown: Array) -> Values:
    """A known row's value in place of each unknown one, which keeps a column's origin and size."""
    return take_values(values, np.where(unknown, unknown.argmin(), np.arange(len(unknown))))
