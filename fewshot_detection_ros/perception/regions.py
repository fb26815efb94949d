"""`Regions`: everything in a picture that might be an object, whatever its class."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.core.tensors import Rows
from fewshot_detection_ros.perception.features import pack, unpack

SCENE_REGIONS = 50  # the most object-like, whose mean feature describes the picture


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
