"""Finding taught objects that lie about, unboxed, in the lessons of others.

Taken as background they would become their own negatives. So a scout is trained only on what each
frame vouches for, and looks through the other frames. What it suspects is withheld from the
negatives, what it is sure of becomes a positive, and it looks again with what it has learnt.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.interface import Negatives, Positives
from fewshot_detection_ros.learning.negatives import OFF_OBJECT, Background

SCOUT = Classifier(centres=500, sigma=0.7, penalty=1e-5)
SCOUT_NEGATIVES = 2500
ROUNDS = 2
SUSPECTED = 0.1
SURE = 0.15
SAME_INSTANCE = 0.7  # cosine to a taught view; another of the same kind is further
LESSER = 0.3  # the weight of a positive that the teacher did not point at


def sort_out(
    positives: Positives, background: Background, denied: list[Negatives]
) -> tuple[Positives, Negatives]:
    found, against = positives, background.cleared
    scout = replace(SCOUT, centres=max(SCOUT.centres, 8 * against.shape[1]))
    for _ in range(0 if against.all() else ROUNDS):
        negatives = Negatives.join([*denied, background.negatives(against)[:SCOUT_NEGATIVES]])
        scores = scout.fit(found, negatives)(background.features)
        rows, classes = _sightings(scores, background)
        against = ~_around(rows, classes, background)
        cosines = background.features[rows] @ positives.features.T
        closest = (cosines * (classes[:, None] == positives.classes)).amax(dim=1)
        sure = (scores[rows, classes] > SURE) & (closest > SAME_INSTANCE)
        found = Positives.join([positives, _as_positives(background[rows[sure]], classes[sure])])
    return found, Negatives.join([*denied, background.negatives(against)])


def _sightings(scores: Tensor, background: Background) -> tuple[Tensor, Tensor]:
    """Rows and classes: in each picture, each unvouched class's best region, if it is suspect."""
    scores = scores * (scores == scores.amax(dim=1, keepdim=True)) * ~background.cleared
    scores *= background.apart[:, None]
    _, pictures = background.pictures.unique(return_inverse=True)
    index = pictures[:, None].expand_as(scores)
    best = torch.zeros_like(scores).scatter_reduce(0, index, scores, "amax")[pictures]
    rows, classes = torch.where((scores == best) & (scores > SUSPECTED))
    return rows, classes


def _around(rows: Tensor, classes: Tensor, background: Background) -> Tensor:
    """(N, classes) True for the regions that overlap a sighting of the class."""
    around = torch.zeros_like(background.cleared)
    for picture in background.pictures[rows].unique():
        mine = background.pictures[rows] == picture
        near = torch.where(background.pictures == picture)[0]
        overlaps = box_iou(background.boxes_xyxy[near], background.boxes_xyxy[rows[mine]])
        sighted, sighting = torch.where(overlaps >= OFF_OBJECT)
        around[near[sighted], classes[mine][sighting]] = True
    return around


def _as_positives(sighted: Background, classes: Tensor) -> Positives:
    weights = torch.full_like(sighted.objectness, LESSER)
    return Positives(sighted.features, sighted.objectness, classes, weights, sighted.pictures)
