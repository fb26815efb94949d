"""Tools for a process that answers a camera: skipping to the newest frame, and sharing cores."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, NoReturn, TypeVar

NICENESS = 5
OPENMP_SPIN_COUNT = 1000  # bridges two small operations; 5,000 is a fifth slower if a core is busy

T = TypeVar("T")


def limit_openmp_spinning() -> None:
    """Makes idle OpenMP threads sleep: spinning starves the others if a core is busy.

    It must be called before torch is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", str(OPENMP_SPIN_COUNT))


def lower_priority() -> None:
    """Lowers the priority of this thread, and of those it starts, so that answers go first."""
    if sys.platform == "linux":  # elsewhere it would lower the whole process
        os.nice(NICENESS)


def freeze_garbage_collection() -> None:
    """Exempts all that is loaded from collection: scanning torch's objects stalls for frames."""
    gc.collect()
    gc.freeze()


def wait_for_a_signal() -> NoReturn:
    """Idles the main thread in short sleeps, since Python handles signals only when it wakes."""
    while True:
        time.sleep(0.5)


class NewestWorker(Generic[T]):
    """A thread that works on the newest item offered, and skips those it has no time for."""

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
        self._pending: T | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, args=(low_priority,), daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        with self._changed:
            self.skipped += self._pending is not None
            self._pending = item
            self._changed.notify()

    def close(self) -> None:
        """Waits for the item in progress, and drops any pending one."""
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
            self._changed.wait_for(lambda: self._closed or self._pending is not None)
            item = self._pending
            self._pending = None
            return None if self._closed else item


class Rates:
    """Turns running counts into rates in Hz, formatted for diagnostics."""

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
