"""`Pairer`: matches the messages of two topics by their stamps."""

from collections import deque
from typing import Any, Generic, TypeVar

A = TypeVar("A")
B = TypeVar("B")

IMMEDIATE_MATCH_NS = 5_000_000  # under half a frame at 90 Hz, so no nearer stamp can follow
TOLERANCE_NS = 20_000_000  # over half a frame at 30 Hz, and under a whole one
WAITING = 60  # messages kept of each topic: one may run two seconds ahead at 30 Hz


class _Queue:
    """The messages of one topic that have no partner yet, oldest first."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, Any]] = deque(maxlen=WAITING)
        self.latest_ns = 0

    def add(self, stamp_ns: int, item: Any) -> None:
        if stamp_ns < self.latest_ns:  # a bag looped, or a simulation was reset
            self.waiting.clear()
        self.latest_ns = stamp_ns
        self.waiting.append((stamp_ns, item))

    def pop_through(self, index: int) -> Any:
        """Removes and returns a message. Older ones go too: their partners can no longer come."""
        for _ in range(index):
            self.waiting.popleft()
        return self.waiting.popleft()[1]


class Pairer(Generic[A, B]):
    """Pairs each message, at most once and in order, with the nearest in time on the other topic.

    A stamp of zero is unknown, so it pairs with the other topic's newest message.
    """

    def __init__(self) -> None:
        self._first = _Queue()
        self._second = _Queue()

    def add_first(self, stamp_ns: int, item: A) -> list[tuple[A, B]]:
        self._first.add(stamp_ns, item)
        return self._pop_pairs()

    def add_second(self, stamp_ns: int, item: B) -> list[tuple[A, B]]:
        self._second.add(stamp_ns, item)
        return self._pop_pairs()

    def finish(self) -> list[tuple[A, B]]:
        """Returns the pairs that were held back in case a nearer stamp followed."""
        return self._pop_pairs(ended=True)

    def _pop_pairs(self, ended: bool = False) -> list[tuple[A, B]]:
        pairs = []
        while (match := self._next_match(ended)) is not None:
            pairs.append((self._first.pop_through(match[0]), self._second.pop_through(match[1])))
        return pairs

    def _next_match(self, ended: bool) -> tuple[int, int] | None:
        """Returns the next pair's index in each queue, or None if no pair is certain yet."""
        first = self._first
        second = self._second
        if not first.waiting or not second.waiting:
            return None
        if first.latest_ns == 0 or second.latest_ns == 0:
            return len(first.waiting) - 1, len(second.waiting) - 1
        candidates = [
            (abs(first_ns - second_ns), max(first_ns, second_ns), i, j)
            for i, (first_ns, _) in enumerate(first.waiting)
            for j, (second_ns, _) in enumerate(second.waiting)
            if abs(first_ns - second_ns) <= TOLERANCE_NS
        ]
        if not candidates:
            return None
        # In a tie the newest wins, for a camera whose clock stands still.
        gap_ns, later_ns, i, j = min(candidates, key=lambda n: (n[0], n[1], -n[2], -n[3]))
        both_have_passed = ended or min(first.latest_ns, second.latest_ns) >= later_ns
        return (i, j) if gap_ns <= IMMEDIATE_MATCH_NS or both_have_passed else None
