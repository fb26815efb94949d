"""The frozen networks: picture in, regions and their features out."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import chain
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.limits import check_picture_size
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.perception.crops import SIDE, BoxedPicture, crop
from fewshot_detection_ros.perception.networks.batcher import Batcher
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.cuda_graph import CudaGraph, padded, side_by_side
from fewshot_detection_ros.perception.networks.dinov2 import DinoV2
from fewshot_detection_ros.perception.networks.hardware import gpu_fault
from fewshot_detection_ros.perception.networks.interface import DetailNetwork, RegionNetwork
from fewshot_detection_ros.perception.networks.owlvit import OwlVit
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.regions import Kinds, Layout, Regions

log = logging.getLogger(__name__)

REGIONS = 200
CROPS_AT_ONCE = 64
CROPS_IN_STEPS_OF = 8
LARGEST_GRAPH_BATCH = 4  # a larger batch keeps a GPU busy without a graph
FEATURES_VERSION = 1  # raise it when features change meaning: memories then extract theirs again


class Networks:
    """One network finds regions and says what kind of thing each is. The other adds the detail."""

    def __init__(
        self, region: RegionNetwork, detail: DetailNetwork, device: torch.device, description: str
    ) -> None:
        self._region = region
        self._detail = detail
        self.device = device
        self.description = description
        # The runtime is no part of this: what is taught on one device works on another.
        self.identity = f"{region.identity}-{detail.identity}-{FEATURES_VERSION}"
        self.layout = Layout(region.blocks + detail.blocks)
        self.warnings: list[str] = []  # for as long as they are in use
        self.batch = 16 if device.type == "cuda" else 1
        self._batcher = Batcher(self.batch)
        self.regions_graph = CudaGraph(partial(regions_in, region, detail))
        self.crops_graph = CudaGraph(partial(features_in, detail))

    @classmethod
    def load(cls, settings: NetworkSettings) -> "Networks":
        """OWL-ViT and DINOv2, from their checkpoints."""
        runtime = Runtime.choose(settings)
        description = f"{settings.region_network} and {settings.detail_network} on {runtime}"
        log.info("Loading %s", description)
        owlvit = Checkpoint(settings.region_network, "owlvit")
        dinov2 = Checkpoint(settings.detail_network, "dinov2")
        loaded = cls(OwlVit(owlvit, runtime), DinoV2(dinov2, runtime), runtime.device, description)
        if settings.device == "auto" and runtime.device.type == "cpu" and (fault := gpu_fault()):
            log.warning("%s", fault)
            loaded.warnings.append(fault)
        return loaded

    def __call__(self, image_rgb: Array) -> Regions:
        return self.describe([image_rgb])[0]

    def describe(self, images_rgb: Sequence[Array]) -> list[Regions]:
        """Pictures of one size. `batch` of them go in one pass, be they one caller's or several."""
        height, width = images_rgb[0].shape[:2]
        check_picture_size(width, height)
        return list(self._batcher.run((height, width), self._describe, images_rgb))

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        """(N, channels) unit vectors, each of what lies in one box and of nothing round it."""
        described = [torch.zeros(0, self._detail.crop_channels, device=self.device)]
        for start in range(0, len(boxed), CROPS_AT_ONCE):
            crops = [crop(*each) for each in boxed[start : start + CROPS_AT_ONCE]]
            described += self._batcher.run("crops", self._describe_crops, [crops])
        return torch.cat(described)

    def _describe(self, images_rgb: list[Array]) -> list[Regions]:
        pictures = torch.from_numpy(np.stack(images_rgb)).to(self.device, non_blocking=True)
        if len(pictures) > LARGEST_GRAPH_BATCH:
            return list(map(Regions, *regions_in(self._region, self._detail, pictures)))
        return list(map(Regions, *self.regions_graph(pictures)))

    def _describe_crops(self, groups: list[list[BoxedPicture]]) -> tuple[Tensor, ...]:
        counts = [len(group) for group in groups]
        rows = CROPS_IN_STEPS_OF * ceil(sum(counts) / CROPS_IN_STEPS_OF)
        squares, boxes_xyxy = (
            padded(torch.from_numpy(np.stack(each)).to(self.device, non_blocking=True), rows)
            for each in zip(*chain.from_iterable(groups), strict=True)
        )
        (features,) = self.crops_graph(squares, boxes_xyxy)
        return features[: sum(counts)].split(counts)

    def kinds(self, regions: Regions) -> Kinds:
        """What sort of thing each region is."""
        channels = Layout(self._region.blocks).channels
        return self._region.kinds(regions.features[:, :channels])

    def hand_scores(self, regions: Regions) -> Tensor:
        """(N,) above zero for the regions that show a hand or an arm."""
        kinds = self.kinds(regions)
        return kinds.limb - kinds.generic


@torch.no_grad()
def regions_in(region: RegionNetwork, detail: DetailNetwork, pictures: Tensor) -> list[Tensor]:
    """The columns of `Regions`, for each of (B, height, width, 3) pictures on the device."""
    height, width = pictures.shape[1:3]
    pixels = pictures.permute(0, 3, 1, 2) / 255
    proposals, maps = side_by_side(
        lambda: region(pixels, REGIONS), lambda: detail(pixels), pixels.device
    )
    details = detail.pooled(maps, proposals.boxes_xyxy)
    features = functional.normalize(torch.cat([proposals.features, details], dim=2), dim=2)
    boxes_xyxy = proposals.boxes_xyxy.clone()
    boxes_xyxy[..., 0::2] *= width
    boxes_xyxy[..., 1::2] *= height
    return [boxes_xyxy, proposals.objectness, features]


@torch.no_grad()
def features_in(detail: DetailNetwork, squares: Tensor, boxes_xyxy: Tensor) -> list[Tensor]:
    """The features of square crops, each given with its object's box."""
    pixels = squares.permute(0, 3, 1, 2) / 255
    return [functional.normalize(detail.crops(pixels, boxes_xyxy / SIDE))]
