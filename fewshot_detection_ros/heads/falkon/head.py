"""The FALKON head: a kernel classifier for the scores, and ridge regression for the boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.core.tensors import named_under
from fewshot_detection_ros.heads.falkon.bootstrap import STRATEGIES
from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.hold_out import tuned
from fewshot_detection_ros.heads.falkon.metric import Metric, class_similarities, log_interpolate
from fewshot_detection_ros.heads.falkon.solver import KernelModel
from fewshot_detection_ros.heads.interface import Examples, Negatives, Positives

Strategy = Callable[[Classifier, Positives, Negatives], KernelModel]

MIN_CENTRES_PER_CLASS = 15  # with very many objects, M grows to keep this many for each
MAX_EXTRA_CENTRES = 500  # how far M may grow past the number of exemplars: a solve costs M³

PENALTIES = (30.0, 0.7)  # λ, at similarities of 0 and 1


@dataclass(frozen=True, eq=False)
class Expert:
    """A classifier of all objects under one metric, and its share of each object's score."""

    metric: Metric
    classifier: KernelModel
    shares: Tensor  # (classes,)

    def tensors(self) -> dict[str, Tensor]:
        return {**vars(self.metric), **self.classifier.tensors(), "shares": self.shares}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Expert":
        metric = Metric.from_tensors(tensors)
        return cls(metric, KernelModel.from_tensors(tensors), tensors["shares"])


@dataclass(frozen=True, eq=False)
class FalkonHead:
    """Mixes a coarse expert, which holds in any room, and a fine-grained one for look-alikes.

    The more an object resembles another taught one, the more weight the fine-grained expert gets,
    so teaching two look-alikes takes nothing from the rest.
    """

    experts: list[Expert]
    refinement: Tensor  # (classes, channels, 4) from features to box offsets

    @classmethod
    def train(cls, examples: Examples, settings: HeadSettings) -> "FalkonHead":
        affordable = len(examples.exemplars) + MAX_EXTRA_CENTRES
        centres = max(settings.centres, min(MIN_CENTRES_PER_CLASS * examples.classes, affordable))

        def classifier(similarity: float) -> Classifier:
            suited = Classifier.suited_to(similarity, centres)
            return tuned(suited, examples, similarity) if settings.hold_out else suited

        return cls.fit(examples, classifier, STRATEGIES[settings.negatives])

    @classmethod
    def fit(
        cls, examples: Examples, classifier: Callable[[float], Classifier], strategy: Strategy
    ) -> "FalkonHead":
        positives = examples.positives
        negatives = examples.negatives
        similarities = class_similarities(positives, examples.layout)
        experts = []
        for similarity, shares in ((0.0, 1 - similarities), (1.0, similarities)):
            if shares.any():
                metric = Metric.fit(positives, negatives, examples.layout, similarity)
                model = strategy(classifier(similarity), *metric.on(positives, negatives))
                experts.append(Expert(metric, model, shares))
        return cls(experts, fit_refinement(examples, similarities))

    def scores(self, features: Tensor, objectness: Tensor) -> Tensor:
        scores = [each.shares * each.classifier(each.metric(features)) for each in self.experts]
        return torch.stack(scores).sum(dim=0).clamp(min=0).tanh()

    def offsets(self, features: Tensor, classes: Tensor) -> Tensor:
        return (features[:, None] @ self.refinement[classes])[:, 0]

    def tensors(self) -> dict[str, Tensor]:
        stored = {"refinement": self.refinement}
        for number, expert in enumerate(self.experts):
            stored |= {f"{number}.{name}": each for name, each in expert.tensors().items()}
        return stored

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "FalkonHead":
        count = sum(name.endswith(".shares") for name in tensors)
        experts = [Expert.from_tensors(named_under(str(index), tensors)) for index in range(count)]
        return cls(experts, tensors["refinement"])


def fit_refinement(examples: Examples, similarities: Tensor) -> Tensor:
    """(classes, channels, 4): W = Xᵀ (X Xᵀ + λI)⁻¹ Y, the form for fewer rows than channels."""
    refinements = examples.refinements
    weights = refinements.features.new_zeros(examples.classes, refinements.features.shape[1], 4)
    for label in refinements.classes.unique().tolist():
        rows = refinements.classes == label
        scales = refinements.weights[rows, None].sqrt()
        x = scales * refinements.features[rows]
        y = scales * refinements.offsets[rows]
        penalty = log_interpolate(PENALTIES, float(similarities[label]))
        ridge = penalty * torch.eye(len(x), device=x.device)
        weights[label] = x.T @ torch.linalg.solve(x @ x.T + ridge, y)
    return weights
