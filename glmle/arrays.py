"""Type names, and a reader of arguments, shared by every layer."""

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
