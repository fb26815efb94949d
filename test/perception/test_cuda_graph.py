"""Replaying, with no GPU: a tape of torch's operations stands in for a CUDA graph.

Like a graph, it runs no Python again and writes to the same memory each time.
"""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from painted import cell, picture
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks, cuda_graph
from fewshot_detection_ros.perception.networks.cuda_graph import (
    MOST_SHAPES,
    WARMUP_CALLS,
    CudaGraph,
    side_by_side,
)
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame

NEEDS_THE_HOST = {torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default}


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.pool = [], lambda: None

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        is_sent = operation == torch.ops.aten.lift_fresh.default and arguments[0].dim()
        if operation in NEEDS_THE_HOST or is_sent:
            raise RuntimeError(f"{operation} is not permitted when a stream is capturing")
        results = operation(*arguments, **keywords or {})
        if not operation.is_view:
            self.steps.append((operation, arguments, keywords or {}, results))
        return results

    def replay(self):
        for operation, arguments, keywords, *results in self.steps:
            results.append(operation(*arguments, **keywords))
            old, new = ([each] if torch.is_tensor(each) else each for each in results)
            for place, values in zip(old, new, strict=True):
                place.copy_(values)


def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Tape)
    monkeypatch.setattr(torch.cuda, "graph", lambda tape, *_: tape)
    for name in ("device", "Stream", "stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_a_replayed_stream_gets_the_same_detections(
    head, tiny_settings, calibrated, tmp_path, monkeypatch
):
    def large(seed, **cells):
        return picture(seed, **cells).repeat(2, axis=0).repeat(2, axis=1)

    networks = Networks.load(replace(tiny_settings, precision="fp32"))
    learner = Learner(Memory(tmp_path), networks, head, HeadSettings(calibration=calibrated))
    box_xyxy = 2 * np.array(cell(7))
    frames = [Frame(large(0, **{x: 7}), Detections.of(box_xyxy, [x])) for x in ("mug", "ball")]
    learner.apply(Teach(frames))
    detector = Detector(networks, learner.model())
    images = [large(seed, mug=seed, ball=20) for seed in range(WARMUP_CALLS + 4)]
    plain = list(map(detector.examine, images))

    as_on_a_gpu(monkeypatch)
    for ours, exact in zip(list(map(detector.examine, images)), plain, strict=True):
        assert 0 < np.count_nonzero(exact.signals["crop"]) < len(exact.detections)
        np.testing.assert_allclose(ours.detections.scores, exact.detections.scores, atol=1e-4)
    for step in (networks.regions_graph, networks.crops_graph):
        assert step.captures
        assert all(step.captures.values())


def test_only_shapes_that_recur_are_captured_and_no_result_is_overwritten(monkeypatch):
    as_on_a_gpu(monkeypatch)
    doubled = CudaGraph(lambda x: [2 * x])
    lengths = [*range(30, 50), *list(range(2, 20)) * (WARMUP_CALLS + 1)]
    results = [doubled(torch.full((length,), n))[0] for n, length in enumerate(lengths)]
    assert [each.tolist() for each in results] == [[2 * n] * x for n, x in enumerate(lengths)]
    assert list(doubled.captures) == [((n,),) for n in range(2, 2 + MOST_SHAPES)]


@pytest.mark.parametrize("function", [lambda x: [x + 1], lambda x: [x + x.item()]])
def test_no_graph_is_ever_destroyed(monkeypatch, function):
    def make_graph():
        made.append(weakref.ref(tape := Tape()))
        return tape

    made = []
    as_on_a_gpu(monkeypatch)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", make_graph)
    monkeypatch.setattr(cuda_graph.log, "disabled", True)  # a record would hold the traceback
    graph = CudaGraph(function)
    for _ in range(WARMUP_CALLS):
        graph(torch.ones(()))
    del graph
    gc.collect()
    assert [each() is not None for each in made] == [True]


def test_no_graph_is_replayed_while_another_is_captured(monkeypatch):
    def while_capturing(x):
        if _get_current_dispatch_mode():
            replay = thread.submit(other, torch.ones(2))
            overtaken.append(bool(wait([replay], 0.5).done))
        return [x + 1]

    as_on_a_gpu(monkeypatch)
    other, overtaken = CudaGraph(lambda x: [2 * x]), []
    with ThreadPoolExecutor(1) as thread:
        for graph in (other, CudaGraph(while_capturing)):
            for _ in range(WARMUP_CALLS):
                graph(torch.ones(2))
    assert overtaken == [False]


@pytest.mark.parametrize("failing", [0, 1])
def test_the_streams_are_joined_after_a_failure(monkeypatch, failing):
    as_on_a_gpu(monkeypatch)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    functions = [int, int]
    functions[failing] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        side_by_side(*functions, torch.device("cuda"))
    torch.cuda.current_stream().wait_stream.assert_called_once()


def test_what_cannot_be_recorded_is_run_as_it_is(monkeypatch, caplog):
    as_on_a_gpu(monkeypatch)
    squared = CudaGraph(lambda x: [x * x.item()])
    assert [squared(torch.full((), n))[0].item() for n in range(6)] == [0, 1, 4, 9, 16, 25]
    assert caplog.text.count("without a CUDA graph") == 1
