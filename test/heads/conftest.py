import pytest
import torch
from torch.nn.functional import normalize

from fewshot_detection_ros.heads.interface import (
    Examples,
    Negatives,
    Positives,
    Refinements,
    Supports,
)
from fewshot_detection_ros.perception.regions import Layout

LAYOUT = Layout(32, 16, 16)


class World:
    """Objects as points on a sphere, and their views as noisy copies."""

    shift = torch.tensor([0.2, 0.0, 0.1, 0.0])  # from every region to its box

    def __init__(self):
        self.chance = torch.Generator().manual_seed(0)
        self.objects = self.background(10)

    def background(self, count):
        return normalize(torch.randn(count, sum(LAYOUT), generator=self.chance))

    def views(self, classes, noise=0.3):
        return normalize(self.objects[classes] + noise * self.background(len(classes)))

    def examples(self, objects, frames, negatives=600, noise=0.3):
        classes = torch.arange(objects).repeat(frames)
        count, features = len(classes), self.views(classes, noise)
        pictures, zeros = torch.arange(count), torch.zeros(count)
        around = torch.stack([self.background(count), features], dim=1)
        masks = torch.tensor([0.0, 1.0]).expand(count, 2)
        return Examples(
            objects,
            Positives(features, zeros, classes, zeros + 1, pictures),
            Negatives(
                self.background(negatives),
                torch.zeros(negatives),
                torch.ones(negatives, objects),
                torch.arange(negatives) % count,
            ),
            Refinements(features, classes, self.shift.expand(count, 4)),
            Supports(around, torch.zeros(count, 2), masks, classes),
            LAYOUT,
            "made up",
        )


@pytest.fixture
def world():
    return World()
