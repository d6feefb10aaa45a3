"""Type names and small helpers that every layer shares."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# One value for each row, or a single number that holds for all of them.
PerRow: TypeAlias = Any


def as_list(values: Any) -> list[Any]:
    """An argument that may be left out, be one name or number, or be several."""
    return [] if values is None else [values] if isinstance(values, str) or not np.iterable(values) else list(values)


def scattered(count: int) -> Array:
    """Fixed fractions, by steps of the golden ratio, that keep out of step with any period in the rows."""
    return np.arange(count) * 0.6180339887 % 1
