"""Data in pieces. In memory there is one piece; `dask_partitions` has the same methods for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Partitions(Generic[Item]):
    in_memory = True

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def map(self, function: Callable[[Item], Result]) -> Partitions[Result]:
        """Transform each piece where it lies."""
        return Partitions(self.collect(function))

    def collect(self, function: Callable[[Item], Result]) -> list[Result]:
        """Bring back something small from each piece."""
        return [function(item) for item in self.items]

    def stream(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """Bring back something large from each piece, a few at a time."""
        return (function(item) for item in self.items)

    def rowwise(self, function: Callable[[Item], Any]) -> Any:
        """Join each piece's Series or DataFrame into one."""
        (only,) = self.items
        return function(only)
