"""Tools for a process that answers a camera: skipping to the newest frame, and sharing cores."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, NoReturn, TypeVar

NICENESS = 5
SPINS = 1000  # enough to bridge two small operations; at 5,000 a taken core costs a fifth more

T = TypeVar("T")


def limit_openmp_spinning() -> None:
    """OpenMP's threads would spin, which starves their partner when another program has a core.

    It must be called before torch is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))


def lower_priority() -> None:
    """Lets answers and other programs go before this thread, and before those that it starts."""
    if sys.platform == "linux":  # elsewhere it would lower the whole process
        os.nice(NICENESS)


def freeze_garbage_collection() -> None:
    """Once all is loaded. Searching torch's objects for garbage stops every thread for frames."""
    gc.collect()
    gc.freeze()


def wait_for_a_signal() -> NoReturn:
    """For the main thread, while others work. Python handles a signal only when that one wakes."""
    while True:
        time.sleep(0.5)


class NewestWorker(Generic[T]):
    def __init__(
        self,
        work: Callable[[T], None],
        on_error: Callable[[Exception], None],
        low_priority: bool = False,
    ) -> None:
        self.finished = 0
        self.skipped = 0
        self._work = work
        self._on_error = on_error
        self._waiting: T | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, args=(low_priority,), daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        with self._changed:
            self.skipped += self._waiting is not None
            self._waiting = item
            self._changed.notify()

    def close(self) -> None:
        """Waits for the item in hand, and drops any that waits."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self, low_priority: bool) -> None:
        if low_priority:
            lower_priority()
        while (item := self._take()) is not None:
            try:
                self._work(item)
            except Exception as error:
                self._on_error(error)
            self.finished += 1

    def _take(self) -> T | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting is not None)
            item = self._waiting
            self._waiting = None
            return None if self._closed else item


class Rates:
    def __init__(self) -> None:
        self._counts: Mapping[str, int] = {}
        self._counted_at = time.monotonic()

    def since_last(self, counts: Mapping[str, int]) -> dict[str, str]:
        now = time.monotonic()
        elapsed_s = now - self._counted_at
        rates = {
            f"{name} (Hz)": f"{max(count - self._counts.get(name, 0), 0) / elapsed_s:.1f}"
            for name, count in counts.items()
        }
        self._counts = counts
        self._counted_at = now
        return rates
