"""What `Networks` asks of its two networks. Any pair that keeps to this serves both heads."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BoxedPicture
from fewshot_detection_ros.perception.regions import FeatureBlock, Kinds, Regions


class Proposals(NamedTuple):
    """For each of B pictures, its N most object-like regions, the best first."""

    boxes_xyxy: Tensor  # (B, N, 4) shares of the picture
    features: Tensor  # (B, N, channels) the network's blocks, in order
    objectness: Tensor  # (B, N) logits


class RegionNetwork(nn.Module):
    """Finds whatever might be an object, of any class."""

    identity: str  # changes with its weights, so that a memory knows whose features it holds
    blocks: tuple[FeatureBlock, ...]

    def forward(self, pixels: Tensor, count: int) -> Proposals:
        """Proposes at most `count` regions in each of (B, 3, H, W) RGB pictures in [0, 1]."""
        raise NotImplementedError

    def kinds(self, features: Tensor) -> Kinds:
        """What sort of thing each region is, from (N, channels) of this network's own blocks."""
        raise NotImplementedError


class DetailNetwork(nn.Module):
    """Describes given regions finely enough to tell look-alikes apart."""

    identity: str
    blocks: tuple[FeatureBlock, ...]
    crop_channels: int

    def forward(self, pixels: Tensor) -> Tensor:
        """Computes a feature map of each picture, in whatever form `pooled` takes."""
        raise NotImplementedError

    def pooled(self, maps: Tensor, boxes_xyxy: Tensor) -> Tensor:
        """Pools (B, N, channels) features for (B, N, 4) boxes, given as shares of a picture."""
        raise NotImplementedError

    def crops(self, pixels: Tensor, boxes_xyxy: Tensor) -> Tensor:
        """(B, crop_channels) features of small squares, each blank outside its box of (B, 4)."""
        raise NotImplementedError


class Describer(Protocol):
    """The part of `Networks` that detection uses."""

    def __call__(self, image_rgb: Array) -> Regions: ...
    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor: ...
