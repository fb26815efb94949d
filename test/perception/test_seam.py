"""Networks that are not OWL-ViT and DINOv2, with other blocks, serve the whole package."""

import numpy as np
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d, normalize

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.interface import (
    DetailNetwork,
    Proposals,
    RegionNetwork,
)
from fewshot_detection_ros.perception.regions import FeatureBlock, Kinds
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame

CORNERS = torch.cartesian_prod(torch.arange(4), torch.arange(4)).flip(1)
CELLS = torch.cat([CORNERS, CORNERS + 1], dim=1) / 4


def waves(pixels, channels):
    """A unit vector for each of the 16 cells, which follows its mean colour."""
    frequencies = 8 * torch.randn(3, channels, generator=torch.Generator().manual_seed(channels))
    means = adaptive_avg_pool2d(pixels, 4).flatten(2).mT
    return normalize((means @ frequencies + torch.arange(channels)).cos(), dim=2)


class Grid(RegionNetwork):
    identity, blocks = "grid", (FeatureBlock(name="hue", channels=48),)

    def forward(self, pixels, count):
        batch = len(pixels)
        return Proposals(CELLS.expand(batch, -1, -1), waves(pixels, 48), torch.zeros(batch, 16))

    def kinds(self, features):
        return Kinds(*torch.zeros(len(Kinds._fields), len(features)))


class Tints(DetailNetwork):
    identity = "tints"
    blocks = tuple(FeatureBlock(name=f"tint {n}", channels=n) for n in (20, 30, 40))
    crop_channels = 25

    def forward(self, pixels):
        return pixels

    def pooled(self, pixels, boxes_xyxy):
        return torch.cat([waves(pixels, block.channels) for block in self.blocks], dim=2)

    def crops(self, pixels, boxes_xyxy):
        return waves(pixels, self.crop_channels)[:, 5]


def picture(**cells):
    colours = {"red": (220, 40, 40), "blue": (40, 40, 220), "yellow": (220, 220, 40)}
    pixels = np.linspace(20, 160, 16, dtype=np.uint8)[:, None].repeat(3, axis=1)
    for name, cell in cells.items():
        pixels[cell] = colours[name]
    return pixels.reshape(4, 4, 3).repeat(20, axis=0).repeat(20, axis=1)


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_other_networks_learn_and_detect(tmp_path, head):
    networks = Networks(Grid(), Tints(), torch.device("cpu"), "a grid")
    learner = Learner(Memory(tmp_path), networks, head)
    lesson = [
        Frame(picture(**{name: 0}), Detections.of([0, 0, 20, 20], [name]))
        for name in ("red", "blue")
    ]
    learner.apply(Teach(lesson))
    model = learner.model()
    found = Detector(networks, model).detect(picture(red=5, blue=15, yellow=2))
    boxes = dict(zip(found.labels, found.boxes_xyxy.round().tolist(), strict=True))
    assert len(found) == 2
    assert boxes["red"] == pytest.approx([20, 20, 40, 40], abs=2)
    assert boxes["blue"] == pytest.approx([60, 60, 80, 80], abs=2)
