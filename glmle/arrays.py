"""Type names shared by every layer."""

from __future__ import annotations

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# One value for each row, or a single number that holds for all of them.
PerRow: TypeAlias = Any
