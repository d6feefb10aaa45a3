"""The partitions of a Dask DataFrame. Nothing is kept between passes, so the data may exceed memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.dataframe
from tqdm.auto import tqdm

from glmle.design.partitions import Item, Partitions, Result
from glmle.parallel import in_worker

STREAMED_AT_ONCE = 8
SECONDS_BEFORE_PROGRESS = 10.0


def _run(steps: tuple[Callable[[Any], Any], ...], item: Any) -> Any:
    with in_worker():
        for step in steps:
            item = step(item)
    return item


class Progress:
    """Counts passes on standard error, once a run of them has lasted long enough to need it."""

    def __init__(self) -> None:
        self.bar: Any = None
        self.last_pass = -float("inf")

    def count(self, started: float) -> None:
        if self.bar is None or started - self.last_pass > 1:
            self.close()
            layout = "glmle: {n} passes over the data [{elapsed}]"
            self.bar = tqdm(bar_format=layout, delay=SECONDS_BEFORE_PROGRESS, leave=False)
        self.bar.update()
        self.last_pass = time.monotonic()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


class DaskPartitions(Partitions[Item]):
    in_memory = False

    def __init__(
        self, items: list[Any], steps: tuple[Callable[[Any], Any], ...] = (), progress: Progress | None = None
    ) -> None:
        self.items, self.steps, self.progress = items, steps, progress or Progress()

    def map(self, function: Callable[[Item], Result]) -> Partitions[Result]:
        return DaskPartitions(self.items, (*self.steps, function), self.progress)

    def _tasks(self, function: Callable[[Item], Any]) -> list[Any]:
        # All the steps make one task, so that a partition's rows never leave its worker.
        task = dask.delayed(partial(_run, (*self.steps, function)), pure=False)
        return [task(item) for item in self.items]

    def collect(self, function: Callable[[Item], Result]) -> list[Result]:
        started = time.monotonic()
        results = dask.compute(*self._tasks(function))
        self.progress.count(started)
        return list(results)

    def stream(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        tasks = self._tasks(function)
        for first in range(0, len(tasks), STREAMED_AT_ONCE):
            yield from dask.compute(*tasks[first : first + STREAMED_AT_ONCE])

    def rowwise(self, function: Callable[[Item], Any]) -> Any:
        tasks = self._tasks(function)
        return dask.dataframe.from_delayed(tasks, meta=tasks[0].compute().iloc[:0], verify_meta=False)
