"""CUDA graphs for the two networks, whose many small kernels take longer to launch than to run.

Two rules keep them safe. A graph is never destroyed, because that frees a cuBLAS workspace which
the other graphs still use. And one lock covers every capture and replay, because in torch 2.4 to
2.6 a replay fails while another thread captures. On a CPU, functions run as they are.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from fewshot_detection_ros.core.errors import first_line

A = TypeVar("A")
B = TypeVar("B")

MOST_SHAPES = 8  # that are captured for one function
WARMUP_CALLS = 3  # with one shape; a folder of photographs of odd sizes is not worth capturing

log = logging.getLogger(__name__)
_lock = threading.Lock()
_every_graph: list[torch.cuda.CUDAGraph] = []  # those whose capture failed too


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class CudaGraph:
    """A function of tensors that reads no value on the host, captured for the shapes that recur."""

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self.captures: dict[Hashable, _Capture | None] = {}  # None where capturing failed
        self._function = function
        self._calls: Counter[Hashable] = Counter()

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if inputs[0].is_cuda:
            with _lock:
                if capture := self._capture_for(inputs):
                    for captured, given in zip(capture.inputs, inputs, strict=True):
                        captured.copy_(given)
                    capture.graph.replay()
                    return [each.clone() for each in capture.outputs]  # the graphs share memory
        return self._function(*inputs)

    def _capture_for(self, inputs: Sequence[Tensor]) -> _Capture | None:
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self.captures and len(self.captures) < MOST_SHAPES:
            self._calls[shapes] += 1
            if self._calls[shapes] == WARMUP_CALLS:
                try:
                    self.captures[shapes] = self._capture([each.clone() for each in inputs])
                except RuntimeError as error:  # such as no room for the graph's own memory
                    log.warning("running without a CUDA graph: %s", first_line(error))
                    self.captures[shapes] = None
        return self.captures.get(shapes)

    def _capture(self, inputs: Sequence[Tensor]) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        _every_graph.append(graph)
        earlier = next(filter(None, self.captures.values()), None)
        pool = earlier.graph.pool() if earlier else None
        stream = _stream(inputs[0].device, "capture")
        self._function(*inputs)  # libraries set themselves up for this thread, outside the graph
        with (
            torch.cuda.device(inputs[0].device),
            torch.cuda.stream(stream),  # `graph` would not leave it after a failure
            torch.cuda.graph(graph, pool, stream, "thread_local"),  # a learner may be at work
        ):
            return _Capture(graph, inputs, self._function(*inputs))


def side_by_side(
    first: Callable[[], A], second: Callable[[], B], device: torch.device
) -> tuple[A, B]:
    """Runs two functions. In a graph they run at once, since neither fills a large GPU."""
    if device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
        return first(), second()
    main = torch.cuda.current_stream()
    branch = _stream(device, "branch")
    branch.wait_stream(main)
    try:
        with torch.cuda.stream(branch):
            second_result = second()
        return first(), second_result
    finally:
        main.wait_stream(branch)  # a capture cannot end while a stream is left unjoined


def padded(rows: Tensor, count: int) -> Tensor:
    """On a GPU, adds rows of zeros up to `count`, so that one graph serves several counts."""
    if not rows.is_cuda:
        return rows
    return torch.cat([rows, rows.new_zeros(count - len(rows), *rows.shape[1:])])


@cache
def _stream(device: torch.device, purpose: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
