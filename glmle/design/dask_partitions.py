"""The partitions of a Dask DataFrame. Nothing is kept between passes, so the data may exceed memory."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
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


@dataclass
class _Check:
    """A step that looks at a partition, and passes it on."""

    look: Callable[[Any], None]

    def __call__(self, item: Any) -> Any:
        self.look(item)
        return item


class DaskPartitions(Partitions[Item]):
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
