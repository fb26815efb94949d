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
from fewshot_detection_ros.perception.regions import FeatureBlock, Layout

LAYOUT = Layout(
    (
        FeatureBlock(name="sort", channels=32, initial_weight=2.0),
        FeatureBlock(name="print", channels=16, weight_across_kinds=0.1, weight_within_kind=2.0),
        FeatureBlock(name="form", channels=16, weight_across_kinds=0.5, weight_within_kind=1.5),
    )
)


class World:
    """Objects as points on a sphere, and their views as noisy copies."""

    shift = torch.tensor([0.2, 0.0, 0.1, 0.0])  # from every region to its box

    def __init__(self):
        self.chance = torch.Generator().manual_seed(0)
        self.objects = self.background(10)

    def background(self, count):
        return normalize(torch.randn(count, LAYOUT.channels, generator=self.chance))

    def views(self, classes, noise=0.3):
        return normalize(self.objects[classes] + noise * self.background(len(classes)))

    def examples(self, objects, frames, negatives=600, noise=0.3):
        classes = torch.arange(objects).repeat(frames)
        count, features = len(classes), self.views(classes, noise)
        pictures, zeros = torch.arange(count), torch.zeros(count)
        around = torch.stack([self.background(count), features], dim=1)
        masks = torch.tensor([0.0, 1.0]).expand(count, 2)
        exemplars = Positives(
            features=features,
            objectness=zeros,
            classes=classes,
            weights=zeros + 1,
            frames=pictures,
            ranks=pictures,
        )
        return Examples(
            classes=objects,
            exemplars=exemplars,
            pseudo_labelled=exemplars[:0],
            negatives=Negatives(
                features=self.background(negatives),
                objectness=torch.zeros(negatives),
                against=torch.full((negatives, objects), True),
                frames=torch.arange(negatives) % count,
                ranks=torch.arange(negatives),
            ),
            refinements=Refinements(features, classes, self.shift.expand(count, 4), zeros + 1),
            supports=Supports(around, torch.zeros(count, 2), masks, classes),
            layout=LAYOUT,
            networks="made up",
        )


@pytest.fixture
def world():
    return World()
