"""Weights as the kernels read them. linear.h gives the layout, and the reason for it."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from fewshot_detection_ros.perception.networks.encoder import Block, Layer, balanced

LAYOUT_VERSION = 1
# These four have the same names and values in the C.
GROUP = 128  # channels that share a scale
PANEL = 16  # outputs whose sums fill the registers
HEAD = 64  # channels of an attention head
NORM = 177  # the greatest length of the weights that meet in one 16-bit sum
MAX_WEIGHT = 63  # AVX2 adds two products with bytes in 16 bits, which an 8th bit could saturate
GAINS = ("gain1", "gain2")
LAYERS = ("qkv", "out", "up", "down")


class Quantised(NamedTuple):
    weights: Tensor
    weight_sums: Tensor
    steps: Tensor
    bias: Tensor


def quantised(layer: Layer) -> Quantised:
    weight, bias = layer
    length = _by_sum(weight).norm(dim=3).amax(dim=(1, 2))
    steps = torch.maximum(length / NORM, weight.abs().amax(dim=1) / MAX_WEIGHT).clamp(min=1e-20)
    integers = (weight / steps[:, None]).round().to(torch.int8)
    sums = _by_sum(integers).sum(dim=3, dtype=torch.int16)
    fours = integers.unflatten(1, (-1, 4))
    return Quantised(_in_panels(fours), _in_panels(sums), steps, bias.contiguous())


def quantised_blocks(blocks: Iterable[Block]) -> dict[str, Tensor]:
    """Quantises every block. The fourth's tensors have names like "3.gain1" and "3.up.steps"."""
    tensors = {}
    for index, block in enumerate(blocks):
        tensors[f"{index}.gain1"], qkv = balanced(block.norm1, block.qkv)
        tensors[f"{index}.gain2"], up = balanced(block.norm2, block.up)
        for name, layer in zip(LAYERS, (qkv, block.out, up, block.down), strict=True):
            parts = quantised(layer)._asdict()
            tensors |= {f"{index}.{name}.{part}": tensor for part, tensor in parts.items()}
    return tensors


def _by_sum(weight: Tensor) -> Tensor:
    """(outputs, groups, 2, 64): the weights that meet in each 16-bit sum."""
    return weight.unflatten(1, (-1, GROUP // 4, 2, 2)).transpose(2, 3).flatten(3)


def _in_panels(rows: Tensor) -> Tensor:
    return rows.unflatten(0, (-1, PANEL)).transpose(1, 2).contiguous()
