"""Threads for blocks of rows, with BLAS held to one thread meanwhile."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads than this only queue for the interpreter lock.
MOST_THREADS = 8
# BLAS keeps to one thread by itself on a smaller matrix, so there is no need to spend time on telling it to.
FEWEST_CELLS_THREADED = 9_000

_this_thread = threading.local()

# Once it has freed a large array, glibc reuses smaller ones instead of mapping each afresh, page by page.
np.empty(30 << 20, dtype=np.uint8)


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """The loaded libraries whose setting belongs to one thread, or those whose setting the process shares."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [
        x for x in libraries if per_thread == (x.internal_api == "mkl" or getattr(x, "threading_layer", "") == "openmp")
    ]


@cache
def has_small_matrix_kernels() -> bool:
    """Whether BLAS is OpenBLAS with AVX-512, where many small products are twice as fast as one large one."""
    kernels = {getattr(library, "architecture", None) for library in _blas_libraries(False) + _blas_libraries(True)}
    return not kernels.isdisjoint({"SkylakeX", "Cooperlake", "SapphireRapids"})


@cache
def _no_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api=[])


def _set_threads(libraries: list[Any], counts: Iterable[int]) -> list[int]:
    """Set each library's number of threads, and return what they were."""
    if not libraries:
        return []
    before = [library.get_num_threads() for library in libraries]
    # threadpoolctl may ignore all threads but the first to set a limit, until that one leaves a `limit` block.
    # This empty one lets go, since another thread may be the one to restore the setting.
    with _no_libraries().limit():
        for library, count in zip(libraries, counts):
            library.set_num_threads(count)
    return before


class _BlasLimit:
    """A limit that fits in several threads share: the first sets it and the last restores what it found."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.found: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.found = _set_threads(_blas_libraries(False), repeat(1))
            self.holders += 1
        vars(_this_thread).setdefault("found", []).append(_set_threads(_blas_libraries(True), repeat(1)))

    def __exit__(self, *_: object) -> None:
        _set_threads(_blas_libraries(True), _this_thread.found.pop())
        with self.lock:
            self.holders -= 1
            if not self.holders:
                _set_threads(_blas_libraries(False), self.found)


one_blas_thread = _BlasLimit()


def one_blas_thread_for(cells: float) -> AbstractContextManager[None]:
    """`one_blas_thread`, if matrices of this size need it. Once woken, BLAS's threads spin, and starve our own."""
    return nullcontext() if cells < FEWEST_CELLS_THREADED else one_blas_thread


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(cores, MOST_THREADS), thread_name_prefix="glmle")


@contextmanager
def in_worker() -> Iterator[None]:
    """Mark this thread as one of many, so that its work is not split again."""
    before = getattr(_this_thread, "is_worker", False)
    _this_thread.is_worker = True
    try:
        with one_blas_thread, np.errstate(all="ignore"):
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
        try:
            results = _pool(os.getpid()).map(work, items)
        except RuntimeError:
            # Once the main thread has ended, a pool takes no more work.
            results = map(work, items)
        return list(results)
