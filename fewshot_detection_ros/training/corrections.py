"""What a teacher said is not a taught object.

A correction refuses what looks more like it than like any taught view, and changes nothing else.
As a classifier's negative it would also count against all that shares its room and its light, the
object itself included.
"""

import torch
from torch import Tensor

from fewshot_detection_ros.heads.interface import Positives
from fewshot_detection_ros.tensor_boxes import box_iou, nms
from fewshot_detection_ros.training.crop_cache import Crop, CropCache
from fewshot_detection_ros.training.training_set import Exemplar, TrainingSet

ON_OBJECT = 0.6  # IoU
ON_A_THING, IN_A_ROOM = 4, 8  # regions
SAME_VIEW = 0.97  # the cosine between two crops


def corrected_crops(
    training_set: TrainingSet, exemplars: Positives, taught_crops: Tensor, cache: CropCache
) -> tuple[Tensor, Tensor]:
    """Their features, and the class that each is not.

    The teacher's last word holds: to teach the same view afterwards takes a correction back.
    """
    refused = [
        (crop, training_set.labels.index(each.box.label))
        for each in training_set.counterexamples
        for crop in _on_the_same_thing(each, training_set)
    ]
    for frame in training_set.empty_frames:
        refused += _most_alike(frame, exemplars, training_set)
    features = cache.describe([crop for crop, _ in refused]).features
    classes = exemplars.classes.new_tensor([label for _, label in refused])
    frames = exemplars.frames.new_tensor([crop.frame for crop, _ in refused])

    later = (exemplars.frames > frames[:, None]) & (exemplars.classes == classes[:, None])
    taught_since = (later & (features @ taught_crops.T > SAME_VIEW)).any(dim=1)
    return features[~taught_since], classes[~taught_since]


def _on_the_same_thing(counterexample: Exemplar, training_set: TrainingSet) -> list[Crop]:
    """Its own region, and the likeliest others that would take its place if it alone went."""
    frame, own_xyxy = counterexample.frame, counterexample.region_xyxy
    regions_xyxy = training_set.regions(frame).boxes_xyxy
    others_xyxy = regions_xyxy[box_iou(regions_xyxy, own_xyxy[None])[:, 0] >= ON_OBJECT]
    return list(dict.fromkeys(Crop.of(frame, box) for box in [own_xyxy, *others_xyxy[:ON_A_THING]]))


def _most_alike(
    frame: int, exemplars: Positives, training_set: TrainingSet
) -> list[tuple[Crop, int]]:
    """In a frame that shows "none of mine", what looks most like the objects known by then."""
    absent = torch.tensor(training_set.absent_from(frame), device=exemplars.classes.device)
    known = exemplars[absent[exemplars.classes]]
    if not len(known):
        return []
    regions = training_set.regions(frame).unpacked().to(absent.device)
    cosines, nearest = (regions.features @ known.features.T).max(dim=1)
    rows = nms(regions.boxes_xyxy, cosines, ON_OBJECT)[:IN_A_ROOM]
    return [(Crop.of(frame, regions.boxes_xyxy[r]), int(known.classes[nearest[r]])) for r in rows]
