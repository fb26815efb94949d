"""The encoder in 8-bit integers, on kernels of our own for x86 processors.

General runtimes spend half of AVX2's multiplications on widening products, keep attention in
floats, and pass every layer's result through memory. These kernels do none of that.
"""

from ctypes import CDLL

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fewshot_detection_ros.perception.networks.checkpoint import prepared
from fewshot_detection_ros.perception.networks.encoder import QUICK_GELU_GAIN, Architecture
from fewshot_detection_ros.perception.networks.x86 import weights
from fewshot_detection_ros.perception.networks.x86.library import CBlock, CLinear
from fewshot_detection_ros.perception.networks.x86.weights import GAINS, GROUP, HEAD, LAYERS, PANEL

# (a, b) in x · sigmoid(ax + bx³)
QUICK_GELU = (QUICK_GELU_GAIN, 0.0)
GELU = (1.5958, 0.07135)  # within 0.0005 of the exact one


class X86Encoder:
    @staticmethod
    def fits(architecture: Architecture) -> bool:
        """Whether the kernels can run it, as they can every published OWL-ViT and DINOv2."""
        grouped = architecture.width % GROUP == architecture.hidden % GROUP == 0
        return grouped and architecture.width == architecture.heads * HEAD

    def __init__(self, architecture: Architecture, library: CDLL) -> None:
        name = f"{architecture.identity}-x86-v{weights.LAYOUT_VERSION}.safetensors"
        path = prepared(name, lambda: save(weights.quantised_blocks(architecture.read_blocks())))
        self._library = library
        self._architecture = architecture
        self._tensors = load_file(path)
        depth = sum(key.endswith(GAINS[0]) for key in self._tensors)
        self._blocks = (CBlock * depth)(*map(self._block, range(depth)))

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        count = x.shape[1]
        width = self._architecture.width
        qkv = x.new_empty(3, count, width)
        panels = x.new_empty(2, count + PANEL, width, dtype=torch.int16)
        for tokens in x.view(len(x), count, width):
            pointers = tokens.data_ptr(), qkv.data_ptr(), panels.data_ptr()
            self._library.run_blocks(
                self._blocks, len(self._blocks), *pointers, count, torch.get_num_threads()
            )
        return x

    def _block(self, index: int) -> CBlock:
        def linear(name: str) -> CLinear:
            parts = (self._tensors[f"{index}.{name}.{part}"] for part in weights.Quantised._fields)
            return CLinear.of(weights.Quantised(*parts))

        gains = (self._tensors[f"{index}.{gain}"].data_ptr() for gain in GAINS)
        gelu = QUICK_GELU if self._architecture.quick_gelu else GELU
        return CBlock(*gains, *map(linear, LAYERS), self._architecture.epsilon, gelu)
