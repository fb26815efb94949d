"""A CUDA graph for a camera's frames. At batch 1, launching kernels can outlast running them."""

import torch
from torch import Tensor

from fewshot_detection_ros.perception.networks.encoder import Encoder


class ReplayedEncoder:
    """Records the first single picture's pass, and replays it for every other of that shape."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._recording: _Recording | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self._recording is None and len(x) == 1:
            self._recording = _Recording(self._encoder, x)
        if self._recording and self._recording.input.shape == x.shape:
            return self._recording.replay(x)
        return self._encoder(x)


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
