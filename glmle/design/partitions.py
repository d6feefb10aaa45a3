"""Data in pieces. In memory there is one piece; `dask_partitions` has the same methods for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Partitions(Generic[Item]):
    in_memory = True
    # Entered for each pass.
    progress: AbstractContextManager[None] = nullcontext()

    def __init__(self, items: list[Any], check: Callable[[], None] | None = None) -> None:
        """`check` runs before each pass, and raises if the data have changed."""
        self.items, self.check = items, check

    def map(self, function: Callable[[Item], Result]) -> Partitions[Result]:
        """Transform each piece where it lies."""
        mapped: Partitions[Result] = Partitions(self.collect(function), self.check)
        mapped.progress = self.progress
        return mapped

    def checked(self, look: Callable[[Item], None]) -> Partitions[Item]:
        """With a look at each piece whenever it is read again, which in memory is never."""
        return self

    def collect(self, function: Callable[[Item], Result]) -> list[Result]:
        """Bring back something small from each piece."""
        with self.progress:
            return list(self.stream(function))

    def stream(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        """Bring back something large from each piece, a few at a time."""
        if self.check is not None:
            self.check()
        return map(function, self.items)

    def rowwise(self, function: Callable[[Item], Any]) -> Any:
        """Join each piece's Series or DataFrame into one."""
        (only,) = self.collect(function)
        return only
