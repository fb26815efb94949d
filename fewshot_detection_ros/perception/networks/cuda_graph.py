"""CUDA graphs. A picture takes many small kernels, and launching them can outlast running them.

On any other device, each thing here does nothing.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from fewshot_detection_ros.core.errors import first_line

A = TypeVar("A")
B = TypeVar("B")

SHAPES = 8  # the most that are recorded for one function
WARMUP_CALLS = 3  # calls with one shape; a folder of odd photographs is not worth recording

log = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()


class CudaGraph(Generic[A]):
    """A function that reads no value on the host, recorded for the shapes that keep coming.

    It takes and gives tensors, or dataclasses and lists of them. Anything else is a constant.
    """

    def __init__(self, function: Callable[..., A]) -> None:
        self.recordings: dict[Hashable, _Recording[A] | None] = {}  # None where that failed
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._replaying = threading.Lock()

    def __call__(self, *arguments: Any) -> A:
        leaves = _leaves(arguments)
        if leaves[0].is_cuda:
            shapes = tuple(getattr(leaf, "shape", leaf) for leaf in leaves)
            with self._replaying:
                if recording := self._recording_for(shapes, arguments):
                    return recording.replay(leaves)
        return self._function(*arguments)

    def _recording_for(self, shapes: Hashable, arguments: Any) -> "_Recording[A] | None":
        if shapes not in self.recordings and len(self.recordings) < SHAPES:
            self._calls[shapes] += 1
            if self._calls[shapes] == WARMUP_CALLS:
                sibling = next(filter(None, self.recordings.values()), None)
                try:
                    self.recordings[shapes] = _Recording(self._function, arguments, sibling)
                except RuntimeError as error:  # such as no room for the graph's own memory
                    log.warning("running without a CUDA graph: %s", first_line(error))
                    self.recordings[shapes] = None
        return self.recordings.get(shapes)


class _Recording(Generic[A]):
    """It shares its `sibling`'s working memory, so its results are copied out at once."""

    def __init__(
        self, function: Callable[..., A], arguments: Any, sibling: "_Recording[A] | None"
    ) -> None:
        arguments = _cloned(arguments)
        self._inputs = _leaves(arguments)
        self._graph: torch.cuda.CUDAGraph = torch.cuda.CUDAGraph()
        device = self._inputs[0].device
        pool = sibling._graph.pool() if sibling else None
        function(*arguments)  # libraries set themselves up for this thread, which is not recorded
        aside = _stream(device, "recording")
        with (
            _one_at_a_time,
            torch.cuda.device(device),
            torch.cuda.stream(aside),  # `graph` would not leave it after a failure
            torch.cuda.graph(self._graph, pool, aside, "thread_local"),  # a learner may be at work
        ):
            self._results = function(*arguments)

    def replay(self, leaves: list[Any]) -> A:
        for recorded, given in zip(self._inputs, leaves, strict=True):
            if isinstance(given, Tensor):
                recorded.copy_(given)
        self._graph.replay()
        results: A = _cloned(self._results)
        return results


def side_by_side(
    first: Callable[[], A], second: Callable[[], B], device: torch.device
) -> tuple[A, B]:
    """In a graph the two run at once, as neither fills a large GPU."""
    if device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
        return first(), second()
    main = torch.cuda.current_stream()
    branch = _stream(device, "branch")
    branch.wait_stream(main)
    with torch.cuda.stream(branch):
        on_the_branch = second()
    on_the_main = first()
    main.wait_stream(branch)
    return on_the_main, on_the_branch


def filled_up(rows: Tensor, count: int) -> Tensor:
    """With rows of zeros up to `count`, so that one graph serves for any number."""
    if not rows.is_cuda or len(rows) >= count:
        return rows
    return torch.cat([rows, rows.new_zeros(count - len(rows), *rows.shape[1:])])


@cache
def _stream(device: torch.device, purpose: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _leaves(value: Any) -> list[Any]:
    if is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _cloned(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, list | tuple):
        return [_cloned(part) for part in value]
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: _cloned(part) for name, part in vars(value).items()})
    return value
