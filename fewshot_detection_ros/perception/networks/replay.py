"""A CUDA graph for a camera's frames. At batch 1, launching kernels can outlast running them."""

import logging

import torch
from torch import Tensor

from fewshot_detection_ros.errors import first_line
from fewshot_detection_ros.perception.networks.encoder import Encoder

log = logging.getLogger(__name__)

SHAPES = 8  # a camera's frames, their tiles and a lone crop are three; each keeps its own memory


class ReplayedEncoder:
    """Records a single picture's pass, and replays it for every other of that shape."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._recordings: dict[torch.Size, _Recording | None] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) == 1 and x.shape not in self._recordings and len(self._recordings) < SHAPES:
            try:
                self._recordings[x.shape] = _Recording(self._encoder, x)
            except RuntimeError as error:  # such as no room for the graph's own memory
                log.warning("running without a CUDA graph: %s", first_line(error))
                self._recordings[x.shape] = None
        recording = self._recordings.get(x.shape)
        return recording.replay(x) if recording else self._encoder(x)


class _Recording:
    def __init__(self, encoder: Encoder, example: Tensor) -> None:
        self.input = example.clone()
        with torch.cuda.device(example.device):
            self._graph, aside = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(aside):
                encoder(self.input)  # libraries set themselves up, which cannot be recorded
            # A learner may be using the GPU from another thread meanwhile.
            with torch.cuda.graph(self._graph, stream=aside, capture_error_mode="thread_local"):
                self._output = encoder(self.input)

    def replay(self, x: Tensor) -> Tensor:
        self.input.copy_(x)
        self._graph.replay()
        return self._output.clone()
