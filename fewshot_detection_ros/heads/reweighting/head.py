"""The trained reweighting head: a vector per class and the predictor, without the meta-model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.heads.reweighting import episodes
from fewshot_detection_ros.heads.reweighting.episodes import load_base
from fewshot_detection_ros.heads.reweighting.network import Predictor

LOGIT_SCALE = 0.25  # probabilities crowd at 0 and 1, where look-alikes could not be told apart


@dataclass(frozen=True, eq=False)
class ReweightingHead:
    vectors: Tensor  # (classes, channels)
    predictor: Predictor
    softmax: bool

    @classmethod
    def train(cls, examples: Examples, settings: HeadSettings) -> "ReweightingHead":
        network = load_base(settings.base_weights, examples)
        supports = examples.supports
        episodes.run(episodes.FINE_TUNING, network, examples)
        network.requires_grad_(False)
        if not network.variant.averaged:
            supports = episodes.draw_supports(supports, 1, torch.Generator().manual_seed(0))
        vectors = network.vectors(supports, examples.classes)
        return cls(vectors, network.predictor, network.variant.softmax)

    def scores(self, features: Tensor, objectness: Tensor) -> Tensor:
        outputs: Tensor = self.predictor(features, objectness, self.vectors)
        logits = outputs[..., 1]
        class_probabilities = logits.softmax(dim=1) if self.softmax else logits.sigmoid()
        return (LOGIT_SCALE * outputs[..., 0]).sigmoid() * class_probabilities**0.5

    def offsets(self, features: Tensor, classes: Tensor) -> Tensor:
        outputs = self.predictor(features, features.new_zeros(len(features)), self.vectors)
        return episodes.own_class(outputs, classes)[:, 2:] * episodes.OFFSET_SCALE

    def tensors(self) -> dict[str, Tensor]:
        own = {"vectors": self.vectors, "softmax": torch.tensor(self.softmax)}
        return own | self.predictor.state_dict()

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "ReweightingHead":
        vectors = tensors["vectors"]
        predictor = Predictor(channels=vectors.shape[1]).to(vectors.device)
        predictor.load_state_dict({name: tensors[name] for name in predictor.state_dict()})
        return cls(vectors, predictor.requires_grad_(False), bool(tensors["softmax"]))
