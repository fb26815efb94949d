"""Pseudo-labels: taught objects that lie about, unboxed, in the lessons of others.

Taken as background they would become their own negatives. So a small classifier is trained only on
what each frame vouches for, and looks through the other frames. What it suspects is withheld from
the negatives, what it is sure of becomes a positive, and it looks again with what it has learnt.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.core.tensors import box_iou, dots
from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.interface import Examples, Positives
from fewshot_detection_ros.training.examples import OFF_OBJECT, Background

LABELLER = Classifier(centres=500, sigma=0.7, penalty=1e-5)
CENTRES_A_CLASS = 8
NEGATIVES = 2500
ROUNDS = 2
SUSPECTED_SCORE = 0.1  # from the labeller
CONFIRMED_SCORE = 0.15
SAME_INSTANCE = 0.7  # cosine to an exemplar; another of the same kind is further
WEIGHT = 0.3  # of a pseudo-label, against 1 for a taught box


class _Suspects(NamedTuple):
    """Regions of the background that may be taught objects."""

    rows: Tensor
    classes: Tensor
    scores: Tensor


def pseudo_label(examples: Examples, background: Background) -> Examples:
    """With the pseudo-labelled positives, and all the negatives that remain."""
    exemplars = examples.exemplars
    nearest_cosines = _nearest_cosines(background, examples)
    copies = _copies(background, nearest_cosines)
    labelled = exemplars[:0]
    against = background.vouched & ~copies
    centres = max(LABELLER.centres, min(CENTRES_A_CLASS * against.shape[1], len(exemplars)))
    labeller = replace(LABELLER, centres=centres)
    rounds = 0 if background.vouched.all() else ROUNDS
    for _ in range(rounds):
        negatives = background.negatives(against).top(NEGATIVES)
        model = labeller.fit(Positives.join([exemplars, labelled]), negatives)
        suspects = _suspects(model(background.features), background)
        against = ~_overlapped(suspects, background) & ~copies
        labelled = _confirmed(suspects, background, nearest_cosines, first_rank=len(exemplars))
    return replace(examples, pseudo_labelled=labelled, negatives=background.negatives(against))


def _nearest_cosines(background: Background, examples: Examples) -> Tensor:
    """(N, classes) each region's cosine to the nearest exemplar of each class, if above zero."""
    cosines = dots(background.features, examples.exemplars.features)
    nearest_cosines = cosines.new_zeros(len(cosines), examples.classes)
    classes = examples.exemplars.classes.expand_as(cosines)
    return nearest_cosines.scatter_reduce_(1, classes, cosines, "amax")


def _copies(background: Background, nearest_cosines: Tensor) -> Tensor:
    """(N, classes) True for what may be one more of a class, as when one bolt of many is boxed."""
    cosines, nearest = nearest_cosines.max(dim=1)
    members = functional.one_hot(nearest, nearest_cosines.shape[1]).bool()
    return members & (background.apart & (cosines > SAME_INSTANCE))[:, None]


def _suspects(scores: Tensor, background: Background) -> _Suspects:
    """In each frame, the best region of each class that the frame does not vouch for."""
    is_best_class = scores == scores.amax(dim=1, keepdim=True)
    scores = scores * (is_best_class & ~background.vouched & background.outside_boxes[:, None])

    _, frames = background.frames.unique(return_inverse=True)
    index = frames[:, None].expand_as(scores)
    best_by_frame = torch.zeros_like(scores).scatter_reduce(0, index, scores, "amax")
    rows, classes = torch.where((scores == best_by_frame[frames]) & (scores > SUSPECTED_SCORE))
    return _Suspects(rows, classes, scores[rows, classes])


def _overlapped(suspects: _Suspects, background: Background) -> Tensor:
    """(N, classes) True for the regions that overlap a suspect of the class."""
    overlapped = torch.zeros_like(background.vouched)
    suspect_frames = background.frames[suspects.rows]
    for frame in suspect_frames.unique():
        rows = torch.where(background.frames == frame)[0]
        here = suspect_frames == frame
        overlaps = box_iou(background.boxes_xyxy[rows], background.boxes_xyxy[suspects.rows[here]])
        region, suspect = torch.where(overlaps >= OFF_OBJECT)
        overlapped[rows[region], suspects.classes[here][suspect]] = True
    return overlapped


def _confirmed(
    suspects: _Suspects, background: Background, nearest_cosines: Tensor, first_rank: int
) -> Positives:
    """The suspects that score well, and are close to an exemplar of their class."""
    closest = nearest_cosines[suspects.rows, suspects.classes]
    sure = (suspects.scores > CONFIRMED_SCORE) & (closest > SAME_INSTANCE)

    regions = background[suspects.rows[sure]]
    after_exemplars = first_rank + torch.arange(len(regions), device=sure.device)
    return Positives(
        features=regions.features,
        objectness=regions.objectness,
        classes=suspects.classes[sure],
        weights=torch.full_like(regions.objectness, WEIGHT),
        frames=regions.frames,
        ranks=after_exemplars,
    )
