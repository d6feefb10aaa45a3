"""The partitions of a Dask DataFrame. Nothing is kept between passes, so the data may exceed memory."""

from __future__ import annotations

import threading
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
        self.lock = threading.Lock()
        self.running = self.finished = 0
        self.watched = False

    def __enter__(self) -> None:
        with self.lock:
            self.running += 1
            if not self.watched:
                self.watched, self.finished = True, 0
                threading.Thread(target=self._watch, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.running, self.finished = self.running - 1, self.finished + 1

    def _watch(self) -> None:
        """Keep the line up to date, and clear it once the passes stop."""
        started, seen, bar = time.monotonic(), 0, None
        while True:
            time.sleep(0.2)
            with self.lock:
                if not self.running and self.finished == seen:
                    self.watched = False
                    break
                seen = self.finished
            if time.monotonic() - started > SECONDS_BEFORE_PROGRESS:
                if bar is None:
                    bar = tqdm(bar_format="glmle: {n} passes over the data", leave=False, miniters=0)
                if seen > bar.n:
                    bar.update(seen - bar.n)
        if bar is not None:
            bar.close()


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
        with self.progress:
            return list(dask.compute(*self._tasks(function)))

    def stream(self, function: Callable[[Item], Result]) -> Iterator[Result]:
        tasks = self._tasks(function)
        for first in range(0, len(tasks), STREAMED_AT_ONCE):
            yield from dask.compute(*tasks[first : first + STREAMED_AT_ONCE])

    def rowwise(self, function: Callable[[Item], Any]) -> Any:
        tasks = self._tasks(function)
        return dask.dataframe.from_delayed(tasks, meta=tasks[0].compute().iloc[:0], verify_meta=False)
