"""Both networks' frozen layers, and the transformer encoder that takes nearly all their time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewshot_detection_ros.core.tensors import dots

M = TypeVar("M", bound=nn.Module)
Layer = tuple[Tensor, Tensor]  # weight and bias
Encoder = Callable[[Tensor], Tensor]  # float32 (batch, tokens, width), in and out

QUICK_GELU_GAIN = 1.702  # quick GELU is x · sigmoid(kx), and this is k


@dataclass(frozen=True)
class Block:
    """x += out(attention(qkv(norm1(x)))), then x += down(gelu(up(norm2(x))))."""

    norm1: Layer
    qkv: Layer
    out: Layer
    norm2: Layer
    up: Layer
    down: Layer


@dataclass(frozen=True)
class Architecture:
    identity: str
    width: int
    hidden: int  # the width between `up` and `down`
    heads: int
    epsilon: float
    quick_gelu: bool
    read_blocks: Callable[[], Iterable[Block]]  # a runtime that has them prepared never calls it


def stacked(*layers: Layer) -> Layer:
    return torch.cat([weight for weight, _ in layers]), torch.cat([bias for _, bias in layers])


def balanced(norm: Layer, layer: Layer) -> tuple[Tensor, Layer]:
    """Folds `norm` into a gain and a layer that compute the same, and quantise better to 8 bits.

    The gain is shared out between the two, so that neither has a channel that swamps the rest.
    """
    gain, shift = norm
    weight, bias = layer
    balance = (weight.norm(dim=0).clamp(min=1e-6) / gain.abs().clamp(min=1e-3)).sqrt()
    return gain * balance, (weight / balance, bias + weight @ shift)


class TorchEncoder:
    """Matrix products run in `dtype`. The residual stream and its norms stay in float32."""

    def __init__(self, architecture: Architecture, device: torch.device, dtype: torch.dtype):
        def placed(name: str, layer: Layer) -> Layer:
            kind = torch.float32 if name.startswith("norm") else dtype
            return layer[0].to(device, kind), layer[1].to(device, kind)

        self._architecture = architecture
        self._dtype = dtype
        blocks = architecture.read_blocks()
        self._blocks = [
            Block(**{name: placed(name, layer) for name, layer in vars(block).items()})
            for block in (map(_for_silu, blocks) if architecture.quick_gelu else blocks)
        ]
        self._activation = functional.silu if architecture.quick_gelu else functional.gelu

    def __call__(self, x: Tensor) -> Tensor:
        for block in self._blocks:
            qkv = functional.linear(self._norm(x, block.norm1), *block.qkv)
            by_head = qkv.unflatten(2, (3, self._architecture.heads, -1))
            query, key, value = by_head.permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value)
            x = x + functional.linear(attended.transpose(1, 2).flatten(2), *block.out)
            hidden = functional.linear(self._norm(x, block.norm2), *block.up)
            x = x + functional.linear(self._activation(hidden), *block.down)
        return x

    def _norm(self, x: Tensor, norm: Layer) -> Tensor:
        normed = functional.layer_norm(x, x.shape[-1:], *norm, eps=self._architecture.epsilon)
        return normed.to(self._dtype)


def _for_silu(block: Block) -> Block:
    """Rescales a block to use SiLU: quick GELU is SiLU(kx) / k, and SiLU is one kernel, not 3."""
    up, up_bias = block.up
    down, down_bias = block.down
    k = QUICK_GELU_GAIN
    return replace(block, up=(k * up, k * up_bias), down=(down / k, down_bias))


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return dots(inputs, self.weight, self.bias)


def linear(layer: Layer) -> nn.Linear:
    outputs, inputs = layer[0].shape
    return _with_weights(_Linear(inputs, outputs, device="meta"), layer)


def layer_norm(layer: Layer, epsilon: float) -> nn.LayerNorm:
    return _with_weights(nn.LayerNorm(len(layer[0]), epsilon, device="meta"), layer)


def patch_convolution(layer: Layer) -> nn.Conv2d:
    outputs, inputs, side, _ = layer[0].shape
    return _with_weights(nn.Conv2d(inputs, outputs, side, stride=side, device="meta"), layer)


def _with_weights(module: M, layer: Layer) -> M:
    module.weight, module.bias = (nn.Parameter(tensor, requires_grad=False) for tensor in layer)
    return module
