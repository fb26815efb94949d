"""The regions of one frame that might be the shown object, and what that frame says of each."""

from dataclasses import dataclass

import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, areas, centres, intersections, iou, share_inside
from fewshot_detection_ros.core.settings import ReachSettings
from fewshot_detection_ros.core.tensor_boxes import nms
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.perception.depth.location import locate
from fewshot_detection_ros.perception.depth.maps import DepthMap
from fewshot_detection_ros.perception.regions import Kinds, Regions

MOST = 40
SAME_REGION = 0.7  # IoU
SURELY = 0.38  # a cosine to a word: real hands and people lie above it, and most look-alikes below
CLEARLY = 0.08  # and by this much more than any word for an object
WITHIN = 0.8  # the share of a box that lies in another, if it is part of that
EDGE = 0.01  # of the picture: a box this near to its edge is cut off there
LARGEST_M = 1.0  # nobody holds up more
FULL_GRIP = 0.4  # the share of a hand that lies on a thing, or of a thing that lies under a hand
REACH_M = 0.15  # a hand further than this before or behind a thing only passes it in the picture


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Parallel arrays."""

    boxes_xyxy: Array  # (N, 4)
    features: Array  # (N, channels) unit vectors
    objectness: Array  # logits
    bodily: Array  # how much more it is like a part of a person, or furniture, than an object
    size: Array  # the root of its share of the picture
    off_centre: Array  # 0 in the picture's middle, and 1 in the middle of an edge
    edges: Array  # how many of the picture's edges cut it off
    grip: Array  # 1 where a hand is on it
    on_person: Array  # True inside the box of someone whose head is in view
    distance_m: Array  # NaN where unknown
    closest: Array  # IoU with the box that depth alone gives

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
    return _found(regions, kinds.person, kinds)


def candidates(
    regions: Regions,
    kinds: Kinds,
    image_size: tuple[int, int],
    depth: DepthMap | None,
    closest_xyxy: Array | None,
    settings: ReachSettings,
) -> Hypotheses:
    """The most object-like regions that are within reach. `closest_xyxy` is depth's own choice."""
    rows = nms(regions.boxes_xyxy, regions.objectness, SAME_REGION)[:MOST].numpy()
    boxes_xyxy = regions.boxes_xyxy.numpy()[rows]
    closest = np.zeros(len(rows))
    if closest_xyxy is not None:
        closest = iou(boxes_xyxy, closest_xyxy[None])[:, 0]
        if closest.max() < 0.5:  # depth sees a thing that the networks think little of
            rows = np.append(rows, iou(regions.boxes_xyxy.numpy(), closest_xyxy[None]).argmax())
            boxes_xyxy = np.vstack([boxes_xyxy, closest_xyxy])
            closest = np.append(closest, 1)

    hands_xyxy = _found(regions, kinds.hand, kinds)
    distance_m, sizes_m = _measured(boxes_xyxy, depth, image_size)
    hands_m, _ = _measured(hands_xyxy, depth, image_size)
    not_object = [kinds.limb, kinds.hand, kinds.person, kinds.head, kinds.garment, kinds.furniture]
    shares = boxes_xyxy / np.tile(image_size, 2)
    found = Hypotheses(
        boxes_xyxy=boxes_xyxy,
        features=regions.features.numpy()[rows],
        objectness=regions.objectness.numpy()[rows],
        bodily=(torch.stack(not_object).amax(dim=0) - kinds.object).numpy()[rows],
        size=np.sqrt(areas(shares)),
        off_centre=2 * np.linalg.norm(centres(shares) - 0.5, axis=1),
        edges=((shares < EDGE) | (shares > 1 - EDGE)).sum(axis=1),
        grip=_grip(boxes_xyxy, distance_m, hands_xyxy, hands_m),
        on_person=share_inside(boxes_xyxy, _bodies(regions, kinds)).max(axis=1, initial=0) > WITHIN,
        distance_m=distance_m,
        closest=closest,
    )
    out_of_range = (distance_m < settings.min_distance) | (distance_m > settings.max_distance)
    too_large = (sizes_m > LARGEST_M).any(axis=1)
    return found[(areas(boxes_xyxy) >= 1) & ~out_of_range & ~too_large]


def _bodies(regions: Regions, kinds: Kinds) -> Array:
    """A lone arm is a "person" too, but nothing is worn on it that could pass for the object."""
    people_xyxy = people(regions, kinds)
    heads_xyxy = _found(regions, kinds.head, kinds)
    return people_xyxy[(share_inside(heads_xyxy, people_xyxy) > WITHIN).any(axis=0)]


def _found(regions: Regions, cosines: torch.Tensor, kinds: Kinds) -> Array:
    """(N, 4) the distinct regions that are surely of one kind."""
    rows = torch.where((cosines > SURELY) & (cosines > kinds.object + CLEARLY))[0]
    return regions.boxes_xyxy[rows[nms(regions.boxes_xyxy[rows], cosines[rows], 0.5)]].numpy()


def _measured(
    boxes_xyxy: Array, depth: DepthMap | None, image_size: tuple[int, int]
) -> tuple[Array, Array]:
    """(N,) distances and (N, 3) sizes in metres; NaN where there is no depth."""
    if depth is None:
        return np.full(len(boxes_xyxy), np.nan), np.full((len(boxes_xyxy), 3), np.nan)
    camera = depth.camera or Camera.typical(*image_size)
    centres_m, sizes_m = locate(boxes_xyxy, depth.depth_m, camera, image_size)
    return centres_m[:, 2], sizes_m


def _grip(boxes_xyxy: Array, distance_m: Array, hands_xyxy: Array, hands_m: Array) -> Array:
    """A hand that holds a thing covers a good part of it, or lies largely on it."""
    smaller = np.minimum(areas(boxes_xyxy)[:, None], areas(hands_xyxy))
    overlap = intersections(boxes_xyxy, hands_xyxy) / np.maximum(smaller, 1)
    overlap[np.abs(distance_m[:, None] - hands_m) > REACH_M] = 0
    return np.minimum(overlap.max(axis=1, initial=0) / FULL_GRIP, 1)
