"""Lessons → examples → head."""

from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.learning.bystanders import sort_out
from fewshot_detection_ros.learning.familiarity import Familiarity
from fewshot_detection_ros.learning.model import Model, Recipe
from fewshot_detection_ros.learning.negatives import background, denied_objects
from fewshot_detection_ros.learning.positives import shown_objects
from fewshot_detection_ros.learning.recall import Recall
from fewshot_detection_ros.learning.rehearsal import confusions, rehearse


def gather(recall: Recall) -> Examples:
    networks, device = recall.networks, recall.networks.device
    views, refinements, supports = shown_objects(recall)
    denied = [negatives.to(device) for negatives in denied_objects(recall, views)]
    positives, negatives = sort_out(views.to(device), background(recall).to(device), denied)
    parts = positives, negatives, refinements.to(device), supports.to(device)
    return Examples(len(recall.labels), *parts, networks.layout, networks.identity)


def train(recall: Recall, recipe: Recipe, version: int) -> tuple[Model, list[tuple[str, str]]]:
    """The model, and the pairs of objects that it easily confuses."""
    labels, networks = recall.labels, recall.networks.identity
    if not labels:
        return Model(labels, version, recipe, networks, {}), []
    taught = gather(recall)
    head = HEADS[recipe.head].train(taught, recipe.settings)
    rehearsed = rehearse(taught, type(head), recipe.settings)
    familiarity = Familiarity.fit(taught, recall.shown, rehearsed, head.levels)
    confused = [(labels[a], labels[b]) for a, b in confusions(rehearsed, taught.views.classes)]
    return Model.of(labels, version, recipe, networks, head, familiarity), confused
