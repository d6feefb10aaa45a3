"""The options of a prediction, read from its setting and checked."""

from __future__ import annotations

import numpy as np

from glmle.arrays import PerRow
from glmle.distributions.base import Setting
from glmle.errors import DataError


def stated(setting: Setting, name: str, which: str) -> PerRow:
    if name not in setting:
        raise DataError(f"which={which!r} needs {name}=.")
    return np.asarray(setting[name], dtype=float)[()]


def stated_probability(setting: Setting, which: str) -> PerRow:
    """That of a "median" or a "quantile"."""
    p = 0.5 if which == "median" else stated(setting, "p", which)
    if np.any((p <= 0) | (p >= 1)):
        raise DataError("p must lie strictly between 0 and 1.")
    return p


def stated_count(setting: Setting) -> PerRow:
    count = stated(setting, "count", "pmf")
    is_valid = np.isfinite(count) & (count >= 0) & (count == np.rint(count))
    if not is_valid.all():
        raise DataError(f"count= must be a whole number that is not negative, not {np.extract(~is_valid, count)[0]:g}.")
    return count
