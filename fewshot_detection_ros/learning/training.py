"""Lessons → examples → head."""

import torch

from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.learning import examples
from fewshot_detection_ros.learning.bystanders import sort_out
from fewshot_detection_ros.learning.familiarity import Familiarity
from fewshot_detection_ros.learning.model import Model
from fewshot_detection_ros.learning.recall import Recall
from fewshot_detection_ros.settings import HeadSettings


def gather(recall: Recall) -> Examples:
    device = recall.networks.device
    positives, supports = examples.shown_objects(recall)
    background = examples.background(recall).to(device)
    denied = [negatives.to(device) for negatives in examples.denied_objects(recall)]
    positives, negatives = sort_out(positives.to(device), background, denied)
    identity = recall.networks.identity
    return Examples(len(recall.labels), positives, negatives, supports.to(device), identity)


def train(recall: Recall, head_name: str, settings: HeadSettings, version: int) -> Model:
    if not recall.labels:
        return Model((), version, head_name, recall.networks.identity, {})
    taught = gather(recall)
    head = HEADS[head_name].train(taught, settings)
    views = taught.positives[: len(recall.shown)]
    colours = torch.stack([sight.colour for sight in recall.shown])
    familiarity = Familiarity(views.features, colours, views.classes)
    return Model.of(recall.labels, version, head_name, taught.networks, head, familiarity)
