"""Threads for blocks of rows, with BLAS held to one thread meanwhile."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads than this only queue for the interpreter lock.
MOST_THREADS = 8

_this_thread = threading.local()


class _BlasLimit:
    """A limit that fits in several threads share: the first sets it and the last restores what it found."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.found: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.found = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                for library, threads in zip(_blas_libraries(), self.found):
                    library.set_num_threads(threads)


one_blas_thread = _BlasLimit()


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    # Once it has freed a large array, glibc reuses smaller ones instead of mapping each afresh, page by page.
    np.empty(30 << 20, dtype=np.uint8)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(cores, MOST_THREADS), thread_name_prefix="glmle")


@contextmanager
def in_worker() -> Iterator[None]:
    """Mark this thread as one of many, so that its work is not split again."""
    before = getattr(_this_thread, "is_worker", False)
    _this_thread.is_worker = True
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _this_thread.is_worker = before


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], *, split: bool = True) -> list[Result]:
    """Results in the order of the items, with floating-point warnings silenced."""
    if not split or len(items) < 2 or getattr(_this_thread, "is_worker", False):
        with np.errstate(all="ignore"):
            return [function(item) for item in items]

    def work(item: Item) -> Result:
        with in_worker():
            return function(item)

    with one_blas_thread:
        return list(_pool(os.getpid()).map(work, items))
