"""A region's feature: a unit vector made of named blocks, and its packed form."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class FeatureBlock:
    """A run of channels that one network gives, at unit length, and what it is good for.

    The weights are relative to those of the other blocks. They are all that a head knows of it.
    """

    name: str
    channels: int
    weight_across_kinds: float = 1.0  # for telling a mug from a shoe
    weight_within_kind: float = 1.0  # for telling one mug from another
    initial_weight: float = 1.0  # in the comparison from which a learnt one starts


@dataclass(frozen=True)
class Layout:
    """The blocks of a feature, in order."""

    blocks: tuple[FeatureBlock, ...]

    @property
    def channels(self) -> int:
        return sum(block.channels for block in self.blocks)

    @property
    def most_categorical(self) -> FeatureBlock:
        """The block that best says what sort of thing a region is."""
        return max(self.blocks, key=lambda block: block.weight_across_kinds)

    def span(self, block: FeatureBlock) -> slice:
        start = sum(each.channels for each in self.blocks[: self.blocks.index(block)])
        return slice(start, start + block.channels)

    def last_block(self, features: Tensor) -> Tensor:
        """Unit vectors of the detail network's deepest block, which holds a region's form."""
        return torch.nn.functional.normalize(features[:, self.span(self.blocks[-1])])

    def per_channel(self, values: Tensor) -> Tensor:
        """Repeats each block's value for its channels: (..., blocks) to (..., channels)."""
        widths = torch.tensor([block.channels for block in self.blocks])
        return values.repeat_interleave(widths, dim=-1)


def pack(features: Tensor) -> Tensor:
    """Quantises unit vectors to int8. Square roots give the many small channels finer steps."""
    peaks = features.abs().amax(dim=-1, keepdim=True).clamp(min=1e-12)
    return (features.sign() * (features.abs() / peaks).sqrt() * 127).round().to("cpu", torch.int8)


def unpack(packed: Tensor) -> Tensor:
    squares = packed.short().mul_(packed.abs()).float()
    return torch.nn.functional.normalize(squares, dim=-1, out=squares)
