"""A line on standard error that shows a long fit to be under way."""

from __future__ import annotations

import threading
import time

from tqdm.auto import tqdm

SECONDS_BEFORE_PROGRESS = 10.0


class Progress:
    """Counts passes on standard error, once a run of them has lasted long enough to need it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.running = self.finished = 0
        self.watched = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process has passes of its own to count, and a lock cannot be pickled."""
        return Progress, ()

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
                    bar = tqdm(bar_format="glmle: {n} passes over the data", initial=seen, leave=False, miniters=0)
                if seen > bar.n:
                    bar.update(seen - bar.n)
        if bar is not None:
            bar.close()
