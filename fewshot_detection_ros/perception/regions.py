"""`Regions`: everything in a picture that might be an object, and how its features are laid out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.core.tensors import Rows

SCENE_REGIONS = 50  # the most object-like, whose mean feature describes the picture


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


class Kinds(NamedTuple):
    """For each of N regions, the cosine to the best of some words for each sort of thing."""

    object: Tensor  # a tool, a toy, a container and so on
    generic: Tensor  # the same, or furniture or a person
    limb: Tensor  # a hand or an arm
    hand: Tensor  # a hand or a finger
    person: Tensor
    head: Tensor
    garment: Tensor
    furniture: Tensor


@dataclass(frozen=True, eq=False)
class Regions(Rows):
    """Parallel tensors, the most object-like region first."""

    boxes_xyxy: Tensor  # (N, 4) pixels
    objectness: Tensor  # (N,) logits
    features: Tensor  # (N, channels) unit vectors

    def scene(self) -> Tensor:
        """(channels,) a unit vector for the picture as a whole."""
        return torch.nn.functional.normalize(self.features[:SCENE_REGIONS].mean(dim=0), dim=0)

    def to_bytes(self) -> bytes:
        packed = replace(self, features=pack(self.features))
        return save({name: column.cpu().contiguous() for name, column in vars(packed).items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Regions":
        """Leaves the features packed, so that only the rows in use need be `unpacked`."""
        return cls(**load(data))

    def unpacked(self) -> "Regions":
        return replace(self, features=unpack(self.features))
