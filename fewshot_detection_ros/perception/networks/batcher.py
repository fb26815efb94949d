"""`Batcher`: one copy of the networks, shared fairly between cameras, lessons and requests."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")


@dataclass(eq=False)
class _Request:
    kind: Hashable
    items: Sequence[Any]
    results: "Future[Sequence[Any]]" = field(default_factory=Future)


class Batcher:
    """Serves requests in the order of arrival, with later ones that fit in the same batch.

    Two passes at once are no faster, and double the memory. A plain lock would not be fair.
    """

    def __init__(self, batch: int) -> None:
        self._batch = batch
        self._queue: list[_Request] = []
        self._changed = threading.Condition()

    def run(
        self, kind: Hashable, work: Callable[[list[A]], Sequence[B]], items: Sequence[A]
    ) -> Sequence[B]:
        """A result for each item. Requests of one `kind` may be given to one call of `work`."""
        own = _Request(kind, items)
        served = []
        try:
            with self._changed:
                self._queue.append(own)
                self._changed.wait_for(lambda: own.results.done() or self._queue[0] is own)
                served = [] if own.results.done() else self._batch_with(own)
            if served:
                _serve(served, work)
        finally:
            with self._changed:
                self._queue = [each for each in self._queue if each not in (own, *served)]
                self._changed.notify_all()
        return own.results.result()

    def _batch_with(self, first: _Request) -> list[_Request]:
        served = [first]
        for each in self._queue[1:]:
            fits = sum(len(one.items) for one in (*served, each)) <= self._batch
            if fits and each.kind == first.kind:
                served.append(each)
        return served


def _serve(requests: list[_Request], work: Callable[[list[Any]], Sequence[Any]]) -> None:
    try:
        results = work([item for request in requests for item in request.items])
    except BaseException as error:
        for request in requests:
            request.results.set_exception(error)
        return
    for request in requests:
        request.results.set_result(results[: len(request.items)])
        results = results[len(request.items) :]
