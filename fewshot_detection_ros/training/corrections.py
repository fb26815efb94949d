"""What a teacher said is not a taught object.

A correction refuses what looks more like it than like any taught view, and lowers no other score.
As a classifier's negative it would also count against all that shares its room and its light, the
object itself included.
"""

import torch
from torch import Tensor

from fewshot_detection_ros.core.tensor_boxes import box_iou, nms
from fewshot_detection_ros.core.tensors import dots
from fewshot_detection_ros.heads.interface import Positives
from fewshot_detection_ros.perception.features import unpack
from fewshot_detection_ros.training.crop_cache import Crop, CropCache
from fewshot_detection_ros.training.last_word import Statement, overruled
from fewshot_detection_ros.training.training_set import Exemplar, TrainingSet

ON_OBJECT = 0.6  # IoU
ON_A_THING = 4  # regions
IN_A_ROOM = 8


def corrected_crops(
    training_set: TrainingSet, exemplars: Positives, cache: CropCache
) -> tuple[Tensor, Tensor]:
    """Their features, and the class that each is not. Views taught again since are left out."""
    refused = [
        (crop, each.statement)
        for each in training_set.counterexamples
        for crop in _on_the_same_thing(each, training_set)
    ]
    for frame in training_set.empty_frames:
        refused += _most_alike(frame, exemplars, training_set)
    taught = [each.statement for each in training_set.exemplars]
    taken_back = overruled([statement for _, statement in refused], taught)
    refused = [each for each, gone in zip(refused, taken_back, strict=True) if not gone]
    classes = [training_set.labels.index(statement.labels[0]) for _, statement in refused]
    features = cache.describe([crop for crop, _ in refused]).features
    return features, exemplars.classes.new_tensor(classes)


def _on_the_same_thing(counterexample: Exemplar, training_set: TrainingSet) -> list[Crop]:
    """Its own region, and the likeliest others that would take its place if it alone went."""
    frame = counterexample.frame
    own_xyxy = counterexample.region_xyxy
    regions_xyxy = training_set.regions(frame).boxes_xyxy
    others_xyxy = regions_xyxy[box_iou(regions_xyxy, own_xyxy[None])[:, 0] >= ON_OBJECT]
    return list(dict.fromkeys(Crop.of(frame, box) for box in [own_xyxy, *others_xyxy[:ON_A_THING]]))


def _most_alike(
    frame: int, exemplars: Positives, training_set: TrainingSet
) -> list[tuple[Crop, Statement]]:
    """In a frame that shows "none of mine", what looks most like the objects known by then."""
    absent = torch.tensor(training_set.absent_from(frame), device=exemplars.classes.device)
    known = exemplars[absent[exemplars.classes]]
    if not len(known):
        return []
    regions = training_set.regions(frame)
    cosines, nearest = dots(unpack(regions.features).to(absent.device), known.features).max(dim=1)
    labels = [training_set.labels[index] for index in known.classes[nearest].tolist()]
    return [
        (
            Crop.of(frame, regions.boxes_xyxy[row]),
            Statement(frame, [labels[row]], regions.features[row, None]),
        )
        for row in nms(regions.boxes_xyxy, cosines.cpu(), ON_OBJECT)[:IN_A_ROOM].tolist()
    ]
