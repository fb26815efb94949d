"""The meta-model, which makes a class's channel weights, and the predictor that all classes share.

Both start out as something that already works, a comparison with the masked support, so that
fifteen base classes are enough to improve on it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewshot_detection_ros.heads.interface import Supports
from fewshot_detection_ros.perception.regions import Layout

META_WIDTH = 64
READINGS = 8  # outputs of the predictor's first layer, on the reweighted features
PREDICTOR_WIDTH = 32


@dataclass(frozen=True)
class Variant:
    """The method, or one of the paper's ablations of it."""

    softmax: bool = True  # across the classes; otherwise a binary loss for each
    masked: bool = True  # the meta-model sees the object's mask
    averaged: bool = True  # a class's vector is its supports' mean; otherwise one support's


class MetaModel(nn.Module):
    """Maps a support picture and its object's mask to w, a weight for each channel."""

    def __init__(self, channels: int, masked: bool) -> None:
        super().__init__()
        self.masked = masked
        self.attention = nn.Parameter(torch.tensor([12.0, 1.0]))  # to the mask, and to objectness
        self.centre = nn.Parameter(torch.zeros(channels))
        self.down = nn.Linear(channels, META_WIDTH)
        self.up = nn.Linear(META_WIDTH, channels, bias=False)
        nn.init.normal_(self.down.weight)
        nn.init.zeros_(self.up.weight)

    def forward(self, supports: Supports) -> Tensor:
        cues = torch.stack([supports.masks * self.masked, supports.objectness], dim=2)
        pooled = ((cues @ self.attention).softmax(dim=1)[:, None] @ supports.features)[:, 0]
        pooled = pooled - self.centre
        return functional.normalize(pooled + self.up(self.down(pooled).relu()) / META_WIDTH**0.5)


class Predictor(nn.Module):
    """Maps F ⊗ w to objectness, a class score and four box offsets, alike for all classes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.readings = nn.Parameter(torch.randn(READINGS, channels))
        self.centre = nn.Parameter(torch.zeros(channels))
        self.direct = nn.Linear(READINGS + 1, 6)
        self.hidden = nn.Linear(READINGS + 1, PREDICTOR_WIDTH)
        self.output = nn.Linear(PREDICTOR_WIDTH, 6, bias=False)

    @torch.no_grad()
    def start_as_comparison(self, layout: Layout) -> None:
        """Initialises objectness and the class score as a weighted sum of blocks' cosines to w."""
        blocks = layout.blocks[:READINGS]
        one_block_each = torch.eye(len(blocks), len(layout.blocks))
        self.readings[: len(blocks)] = layout.per_channel(one_block_each)
        for weights in (self.direct.weight, self.direct.bias, self.output.weight):
            weights.zero_()
        block_weights = [block.initial_weight for block in blocks]
        self.direct.weight[:2, : len(blocks)] = torch.tensor(block_weights)
        self.direct.bias[0] = -4.0

    def forward(self, features: Tensor, objectness: Tensor, vectors: Tensor) -> Tensor:
        """Returns (N, C, 6) outputs for N regions and C class vectors."""
        # A linear layer on F ⊗ w is the layer ⊗ w on F, which spares us an N × C × channels array.
        readings = (features - self.centre) @ (vectors[:, None] * self.readings).flatten(0, 1).T
        readings = 10 * readings.unflatten(1, (len(vectors), READINGS))
        cues = torch.cat([readings, objectness[:, None, None].expand(-1, len(vectors), 1)], dim=2)
        outputs: Tensor = self.direct(cues) + self.output(self.hidden(cues).relu())
        return outputs


class Network(nn.Module):
    def __init__(self, layout: Layout, variant: Variant) -> None:
        super().__init__()
        self.variant = variant
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.meta_model = MetaModel(layout.channels, variant.masked)
            self.predictor = Predictor(layout.channels)
        self.predictor.start_as_comparison(layout)

    @torch.no_grad()
    def centre_on(self, features: Tensor) -> None:
        self.meta_model.centre.copy_(features.mean(dim=0))
        self.predictor.centre.copy_(features.mean(dim=0))

    def vectors(self, supports: Supports, classes: int) -> Tensor:
        """(classes, channels): the mean over each class's supports, at unit length."""
        members = functional.one_hot(supports.classes, classes).float()
        return functional.normalize(members.T @ self.meta_model(supports))
