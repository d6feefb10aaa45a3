"""The partitions of a Dask DataFrame. Nothing is kept between passes, so the data may exceed memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask

from glmle.design.partitions import Item, Partitions, Result
from glmle.design.progress import Progress
from glmle.parallel import in_worker

STREAMED_AT_ONCE = 8


def _run(steps: tuple[Callable[[Any], Any], ...], item: Any) -> Any:
    with in_worker():
        for step in steps:
            item = step(item)
    return item


@dataclass
class _Check:
    """A step that looks at a partition, and passes it on."""

    look: Callable[[Any], None]

    def __call__(self, item: Any) -> Any:
        self.look(item)
        return item


class DaskPartitions(Partitions[Item]):
    """Each function is pickled for the workers, so one that refers to a sample sends them all of its graph."""

    in_memory, check = False, None

    def __init__(self, frame: Any) -> None:
        self.frame, self.items, self.progress = frame, frame.to_delayed(), Progress()
        self.steps: tuple[Callable[[Any], Any], ...] = ()

    def map(self, function: Callable[[Item], Result]) -> Partitions[Result]:
        mapped: Any = copy(self)
        mapped.steps += (function,)
        return mapped

    def checked(self, look: Callable[[Item], None]) -> Partitions[Item]:
        return self.map(_Check(look))

    def _tasks(self, function: Callable[[Item], Any]) -> list[Any]:
        # All the steps make one task, so that a partition's rows never leave its worker.
        task = dask.delayed(partial(_run, (*self.steps, function)), pure=False)
        return [task(item) for item in self.items]

    def collect(self, function: Callable[[Item], Result]) -> list[Result]:
        with self.progress:
            return list(dask.compute(*self._tasks(function)))

    def stream(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        tasks = self._tasks(function)
        for first in range(0, len(tasks), STREAMED_AT_ONCE):
            yield from dask.compute(*tasks[first : first + STREAMED_AT_ONCE])

    def rowwise(self, function: Callable[[Item], Any]) -> Any:
        # Only a result made from the frame itself is matched with it partition by partition, whatever its index.
        # Dask may then regroup the partitions, which a check would not recognise.
        run = partial(_run, (*(step for step in self.steps if not isinstance(step, _Check)), function))
        meta = self._tasks(function)[0].compute().iloc[:0]
        return self.frame.map_partitions(_Task(run), meta=meta, enforce_metadata=False)


class _Task:
    """A function with a name of its own, so that Dask need not hash the model inside it."""

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self.run, self.token = run, uuid4().hex

    def __call__(self, partition: Any) -> Any:
        return self.run(partition)

    def __dask_tokenize__(self) -> str:
        return self.token
