"""`NewestWorker`: a thread that skips to the newest item, so that results never lag behind."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from fewshot_detection_ros.realtime import give_way

T = TypeVar("T")


class NewestWorker(Generic[T]):
    def __init__(
        self,
        work: Callable[[T], None],
        on_error: Callable[[Exception], None],
        gives_way: bool = False,
    ) -> None:
        self.finished = 0
        self.skipped = 0
        self._work, self._on_error = work, on_error
        self._waiting: T | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, args=(gives_way,), daemon=True)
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

    def _run(self, gives_way: bool) -> None:
        if gives_way:
            give_way()
        while (item := self._take()) is not None:
            try:
                self._work(item)
            except Exception as error:
                self._on_error(error)
            self.finished += 1

    def _take(self) -> T | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting is not None)
            item, self._waiting = self._waiting, None
            return None if self._closed else item
