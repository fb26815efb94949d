"""The regions of one frame that might be the shown object, and what that frame says of each."""

from dataclasses import dataclass

import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, areas, centres, intersections, iou, share_inside
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.core.tensors import nms
from fewshot_detection_ros.perception.camera import Camera, DepthMap
from fewshot_detection_ros.perception.depth.location import locate
from fewshot_detection_ros.perception.regions import Kinds, Regions

MAX_HYPOTHESES = 40
NMS_IOU = 0.7
MIN_WORD_COSINE = 0.38  # real hands and people lie above it, and most look-alikes below
MIN_WORD_MARGIN = 0.08  # over the cosine to any word for an object
MIN_INSIDE_SHARE = 0.8  # of a box that lies in another, for it to be part of that
EDGE_MARGIN = 0.01  # of the picture: a box this near to its edge is cut off there
MAX_OBJECT_SIZE_M = 1.0  # nobody holds up more
FULL_GRIP_OVERLAP = 0.4  # the share of a hand that is on a thing, or of a thing under a hand
MAX_HAND_GAP_M = 0.15  # a hand further before or behind a thing only passes it in the picture


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """N regions that might be the shown object, as parallel arrays."""

    boxes_xyxy: Array  # (N, 4)
    features: Array  # (N, channels) unit vectors
    objectness: Array  # logits
    non_object_margin: Array  # how much more it is like a body part or furniture than an object
    relative_size: Array  # the root of its share of the picture
    off_centre: Array  # 0 in the picture's middle, and 1 in the middle of an edge
    edges_cut: Array  # how many of the picture's edges cut it off
    grip: Array  # 1 where a hand is on it
    on_person: Array  # True inside the box of someone whose head is in view
    distance_m: Array  # NaN where unknown
    closest_iou: Array  # IoU with the box that depth alone gives

    def __len__(self) -> int:
        return len(self.boxes_xyxy)

    def __getitem__(self, rows: Array | list[int]) -> "Hypotheses":
        return Hypotheses(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: list["Hypotheses"]) -> "Hypotheses":
        names = vars(parts[0])
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in names})


def people(regions: Regions, kinds: Kinds) -> Array:
    """(N, 4) the boxes of the people in view, the likeliest first."""
    return _boxes_of_kind(regions, kinds.person, kinds)


def find_hypotheses(
    regions: Regions,
    kinds: Kinds,
    image_size: tuple[int, int],
    depth: DepthMap | None,
    closest_xyxy: Array | None,
    settings: ReachSettings,
) -> Hypotheses:
    """The most object-like regions that are within reach. `closest_xyxy` is depth's own choice."""
    rows = nms(regions.boxes_xyxy, regions.objectness, NMS_IOU)[:MAX_HYPOTHESES].numpy()
    boxes_xyxy = regions.boxes_xyxy.numpy()[rows]
    closest_iou = np.zeros(len(rows))
    if closest_xyxy is not None:
        closest_iou = iou(boxes_xyxy, closest_xyxy[None])[:, 0]
        if closest_iou.max() < 0.5:  # depth sees a thing that the networks think little of
            rows = np.append(rows, iou(regions.boxes_xyxy.numpy(), closest_xyxy[None]).argmax())
            boxes_xyxy = np.vstack([boxes_xyxy, closest_xyxy])
            closest_iou = np.append(closest_iou, 1)

    hands_xyxy = _boxes_of_kind(regions, kinds.hand, kinds)
    bodies_xyxy = _people_with_heads(regions, kinds)
    distance_m, sizes_m = _distances_and_sizes_m(boxes_xyxy, depth, image_size)
    hands_m, _ = _distances_and_sizes_m(hands_xyxy, depth, image_size)
    not_object = [kinds.limb, kinds.hand, kinds.person, kinds.head, kinds.garment, kinds.furniture]
    shares = boxes_xyxy / np.tile(image_size, 2)
    found = Hypotheses(
        boxes_xyxy=boxes_xyxy,
        features=regions.features.numpy()[rows],
        objectness=regions.objectness.numpy()[rows],
        non_object_margin=(torch.stack(not_object).amax(dim=0) - kinds.object).numpy()[rows],
        relative_size=np.sqrt(areas(shares)),
        off_centre=2 * np.linalg.norm(centres(shares) - 0.5, axis=1),
        edges_cut=((shares < EDGE_MARGIN) | (shares > 1 - EDGE_MARGIN)).sum(axis=1),
        grip=_grip(boxes_xyxy, distance_m, hands_xyxy, hands_m),
        on_person=share_inside(boxes_xyxy, bodies_xyxy).max(axis=1, initial=0) > MIN_INSIDE_SHARE,
        distance_m=distance_m,
        closest_iou=closest_iou,
    )
    out_of_range = (distance_m < settings.min_distance) | (distance_m > settings.max_distance)
    too_large = (sizes_m > MAX_OBJECT_SIZE_M).any(axis=1)
    return found[(areas(boxes_xyxy) >= 1) & ~out_of_range & ~too_large]


def _people_with_heads(regions: Regions, kinds: Kinds) -> Array:
    """(N, 4) people with a head in view. Nothing worn on a lone arm could pass for the object."""
    people_xyxy = people(regions, kinds)
    heads_xyxy = _boxes_of_kind(regions, kinds.head, kinds)
    return people_xyxy[(share_inside(heads_xyxy, people_xyxy) > MIN_INSIDE_SHARE).any(axis=0)]


def _boxes_of_kind(regions: Regions, cosines: torch.Tensor, kinds: Kinds) -> Array:
    """(N, 4) the distinct regions that are surely of one kind."""
    rows = torch.where((cosines > MIN_WORD_COSINE) & (cosines > kinds.object + MIN_WORD_MARGIN))[0]
    return regions.boxes_xyxy[rows[nms(regions.boxes_xyxy[rows], cosines[rows], 0.5)]].numpy()


def _distances_and_sizes_m(
    boxes_xyxy: Array, depth: DepthMap | None, image_size: tuple[int, int]
) -> tuple[Array, Array]:
    """(N,) distances and (N, 3) sizes in metres; NaN where there is no depth."""
    if depth is None:
        return np.full(len(boxes_xyxy), np.nan), np.full((len(boxes_xyxy), 3), np.nan)
    camera = depth.camera or Camera.typical(*image_size)
    centres_m, sizes_m = locate(boxes_xyxy, depth.depth_m, camera, image_size)
    return centres_m[:, 2], sizes_m


def _grip(boxes_xyxy: Array, distance_m: Array, hands_xyxy: Array, hands_m: Array) -> Array:
    """(N,) from 0 to 1: a hand that holds a thing covers much of it, or lies largely on it."""
    smaller = np.minimum(areas(boxes_xyxy)[:, None], areas(hands_xyxy))
    overlap = intersections(boxes_xyxy, hands_xyxy) / np.maximum(smaller, 1)
    overlap[np.abs(distance_m[:, None] - hands_m) > MAX_HAND_GAP_M] = 0
    return np.minimum(overlap.max(axis=1, initial=0) / FULL_GRIP_OVERLAP, 1)
