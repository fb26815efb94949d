"""Frozen torch layers round a checkpoint's own tensors."""

from typing import TypeVar

from torch import Tensor, nn

from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.perception.networks.encoder import Layer

M = TypeVar("M", bound=nn.Module)


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return dots(inputs, self.weight, self.bias)


def linear(layer: Layer) -> nn.Linear:
    outputs, inputs = layer[0].shape
    return _holding(_Linear(inputs, outputs, device="meta"), layer)


def norm(layer: Layer, epsilon: float) -> nn.LayerNorm:
    return _holding(nn.LayerNorm(len(layer[0]), epsilon, device="meta"), layer)


def patch_convolution(layer: Layer) -> nn.Conv2d:
    outputs, inputs, side, _ = layer[0].shape
    return _holding(nn.Conv2d(inputs, outputs, side, stride=side, device="meta"), layer)


def _holding(module: M, layer: Layer) -> M:
    module.weight, module.bias = (nn.Parameter(tensor, requires_grad=False) for tensor in layer)
    return module
