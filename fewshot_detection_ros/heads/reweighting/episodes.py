"""The two phases of training, and the file of base weights that the first one makes."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.tensors import R
from fewshot_detection_ros.heads.interface import Examples, Supports
from fewshot_detection_ros.heads.reweighting.network import Network, Variant

POSITIVE_QUERIES = 64  # per episode
NEGATIVE_QUERIES = 192
REFINEMENT_QUERIES = 32
BACKGROUND_WEIGHT = 20.0  # relative to one class's positives
BOX_LOSS_WEIGHT = 0.05
OFFSET_SCALE = 0.1  # the predictor gives box offsets in these units

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("base.safetensors")


@dataclass(frozen=True)
class Phase:
    episodes: int
    shots: int
    meta_model_lr: float
    predictor_lr: float


BASE_TRAINING = Phase(episodes=1000, shots=2, meta_model_lr=1e-4, predictor_lr=3e-3)
FINE_TUNING = Phase(episodes=150, shots=5, meta_model_lr=2e-3, predictor_lr=3e-3)


@torch.enable_grad()
def run(phase: Phase, network: Network, examples: Examples) -> None:
    groups = [
        {"params": network.meta_model.parameters(), "lr": phase.meta_model_lr},
        {"params": network.predictor.parameters(), "lr": phase.predictor_lr},
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: 1 - done / phase.episodes)
    generator = torch.Generator().manual_seed(0)
    for _ in range(phase.episodes):
        supports = draw_supports(examples.supports, phase.shots, generator)
        vectors = network.vectors(supports, examples.classes)
        optimiser.zero_grad()
        _loss(network, vectors, examples, generator).backward()
        optimiser.step()
        schedule.step()


def draw_supports(supports: Supports, shots: int, generator: torch.Generator) -> Supports:
    """Draws at most `shots` random supports of each class."""
    order = torch.randperm(len(supports), generator=generator).to(supports.classes.device)
    members = functional.one_hot(supports.classes[order])
    return supports[order[(members.cumsum(dim=0) * members).sum(dim=1) <= shots]]


def _loss(
    network: Network, vectors: Tensor, examples: Examples, generator: torch.Generator
) -> Tensor:
    """The paper's loss on random queries: classification, objectness and box regression."""

    def sample(rows: R, count: int) -> R:
        return rows[torch.randperm(len(rows), generator=generator)[:count]]

    positives = sample(examples.positives, POSITIVE_QUERIES)
    negatives = sample(examples.negatives, NEGATIVE_QUERIES)
    near = sample(examples.refinements, REFINEMENT_QUERIES)
    features = torch.cat([positives.features, negatives.features, near.features])
    unused = positives.objectness.new_zeros(len(near))
    objectness = torch.cat([positives.objectness, negatives.objectness, unused])
    outputs = network.predictor(features, objectness, vectors)
    on_positives, on_negatives, on_near = outputs.split([len(positives), len(negatives), len(near)])

    logits = on_positives[..., 1]
    if network.variant.softmax:
        class_loss = functional.cross_entropy(logits, positives.classes, reduction="none")
    else:
        one_hot = functional.one_hot(positives.classes, examples.classes).float()
        per_class = functional.binary_cross_entropy_with_logits(logits, one_hot, reduction="none")
        class_loss = per_class.sum(dim=1)
    object_loss = functional.softplus(-own_class(on_positives, positives.classes)[:, 0])
    background_loss = (functional.softplus(on_negatives[..., 0]) * negatives.against).mean(dim=1)
    offsets = own_class(on_near, near.classes)[:, 2:]
    box_loss = functional.smooth_l1_loss(offsets, near.offsets / OFFSET_SCALE, reduction="none")
    return (
        (class_loss + object_loss) @ positives.weights / positives.weights.sum()
        + BACKGROUND_WEIGHT * background_loss.sum() / NEGATIVE_QUERIES
        + BOX_LOSS_WEIGHT * box_loss.sum(dim=1) @ near.weights / REFINEMENT_QUERIES
    )


def own_class(outputs: Tensor, classes: Tensor) -> Tensor:
    """Picks each region's own class from (N, classes, 6) outputs, which gives (N, 6)."""
    return outputs[torch.arange(len(classes), device=classes.device), classes]


def train_base(examples: Examples, labels: tuple[str, ...], variant: Variant) -> bytes:
    network = _untrained(examples, variant)
    run(BASE_TRAINING, network, examples)
    about = {"networks": examples.networks, "classes": labels, "variant": asdict(variant)}
    return save(network.cpu().state_dict(), {"about": json.dumps(about)})


def load_base(name: str, examples: Examples) -> Network:
    """Loads the base weights from the file `name`, or the shipped ones if it is empty."""
    path = Path(name) if name else SHIPPED
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["about"])
        network = _untrained(examples, Variant(**about["variant"]))
        if about["networks"] == examples.networks:
            network.load_state_dict(load_file(path))
        elif name:
            raise FewshotError(f"the base weights {path} were trained on other networks")
        else:
            log.info("The shipped base weights are for other networks: fine-tuning without them")
    except (OSError, SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise FewshotError(f"{path} is not a file of base weights: {error}") from error
    return network


def _untrained(examples: Examples, variant: Variant) -> Network:
    network = Network(examples.layout, variant).to(examples.positives.features.device)
    network.centre_on((examples.negatives or examples.positives).features)
    return network
