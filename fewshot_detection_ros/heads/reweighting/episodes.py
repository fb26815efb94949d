"""The two phases of training. Both are episodes: a few supports a class, then some queries."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.heads.interface import Examples, Supports
from fewshot_detection_ros.heads.reweighting.network import Network

POSITIVES = 64  # queries in an episode
NEGATIVES = 192
REFINEMENTS = 32
BACKGROUND_WEIGHS = 20.0  # against one class's positives
OFFSET_SCALE = 0.1


@dataclass(frozen=True)
class Phase:
    episodes: int
    shots: int
    meta_rate: float
    predictor_rate: float


BASE_TRAINING = Phase(episodes=1000, shots=2, meta_rate=1e-4, predictor_rate=3e-3)
FINE_TUNING = Phase(episodes=150, shots=5, meta_rate=2e-3, predictor_rate=3e-3)


@torch.enable_grad()
def run(phase: Phase, network: Network, examples: Examples) -> None:
    optimiser = torch.optim.Adam(
        [
            {"params": network.meta_model.parameters(), "lr": phase.meta_rate},
            {"params": network.predictor.parameters(), "lr": phase.predictor_rate},
        ],
        fused=True,
    )
    chance = torch.Generator().manual_seed(0)
    rates = [group["lr"] for group in optimiser.param_groups]
    for episode in range(phase.episodes):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * (1 - episode / phase.episodes)
        supports = draw_supports(examples.supports, phase.shots, chance)
        optimiser.zero_grad()
        _loss(network, network.vectors(supports, examples.classes), examples, chance).backward()
        optimiser.step()


def draw_supports(supports: Supports, shots: int, chance: torch.Generator) -> Supports:
    """At most `shots` of each class."""
    order = torch.randperm(len(supports), generator=chance).to(supports.classes.device)
    members = functional.one_hot(supports.classes[order])
    return supports[order[(members.cumsum(dim=0) * members).sum(dim=1) <= shots]]


def _loss(network: Network, vectors: Tensor, examples: Examples, chance: torch.Generator) -> Tensor:
    """The paper's sum: classification, objectness and boxes."""

    def some(total: int, count: int) -> Tensor:
        return torch.randperm(total, generator=chance)[:count]

    on = examples.positives[some(len(examples.positives), POSITIVES)]
    off = examples.negatives[some(len(examples.negatives), NEGATIVES)]
    near = examples.refinements[some(len(examples.refinements), REFINEMENTS)]
    features = torch.cat([on.features, off.features, near.features])
    objectness = torch.cat([on.objectness, off.objectness, on.objectness.new_zeros(len(near))])
    outputs = network.predictor(features, objectness, vectors)
    on_outputs, off_outputs, near_outputs = outputs.split([len(on), len(off), len(near)])

    if network.variant.softmax:
        classes = functional.cross_entropy(on_outputs[..., 1], on.classes, reduction="none")
    else:
        members = functional.one_hot(on.classes, examples.classes).float()
        classes = functional.binary_cross_entropy_with_logits(
            on_outputs[..., 1], members, reduction="none"
        ).sum(dim=1)
    missed = functional.softplus(-own_class(on_outputs, on.classes)[:, 0])
    imagined = (functional.softplus(off_outputs[..., 0]) * off.against).mean(dim=1)
    offsets = own_class(near_outputs, near.classes)[:, 2:]
    misplaced = functional.smooth_l1_loss(offsets, near.offsets / OFFSET_SCALE, reduction="none")
    return (
        (classes + missed) @ on.weights / on.weights.sum()
        + BACKGROUND_WEIGHS * imagined.sum() / NEGATIVES
        + 0.05 * misplaced.sum(dim=1) @ near.weights / REFINEMENTS
    )


def own_class(outputs: Tensor, classes: Tensor) -> Tensor:
    """(N, C, 6) to each region's own class's (N, 6)."""
    return outputs[torch.arange(len(classes), device=classes.device), classes]
