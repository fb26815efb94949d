"""`FrameCache`: reuses the networks' results for the parts of a camera's picture that are still."""

from collections.abc import Callable, Iterable, Sequence
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array, Detections, iou
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.crops import BoxedPicture
from fewshot_detection_ros.perception.networks.interface import Describer
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.streaming.thumbnail import Thumbnail

SAME_BOX = 0.9  # IoU; a still thing's region moves a little when anything else in the picture does


class _Picture(NamedTuple):
    thumbnail: Thumbnail
    regions: Regions
    described_at: float


class _Box(NamedTuple):
    thumbnail: Thumbnail  # of the picture that it was described in, so that slow changes add up
    box_xyxy: Array
    description: Any


class FrameCache:
    """Stands in for the networks in one pass, reusing what is unchanged since the `last` pass."""

    def __init__(self, networks: Describer, last: "FrameCache | None") -> None:
        self._networks = networks
        self._old_pictures: list[_Picture] = last._pictures if last else []
        self._old_boxes: dict[str, list[_Box]] = last._boxes if last else {}
        self._pictures: list[_Picture] = []
        self._boxes: dict[str, list[_Box]] = {}
        self._thumbnails: list[tuple[Array, Thumbnail]] = []

    def invalidate(self) -> None:
        """Forgets the boxes, the whole picture and the oldest tile.

        Describing all the tiles again at once would delay a new object by seconds.
        """
        tiles = sorted(self._old_pictures[1:], key=lambda tile: tile.described_at)
        self._old_pictures = tiles[1:]
        self._old_boxes = {}

    def __call__(self, image_rgb: Array) -> Regions:
        thumbnail = self._thumbnail_of(image_rgb)
        known = next(
            (each for each in self._old_pictures if thumbnail.is_like(each.thumbnail)), None
        )
        self._pictures.append(known or _Picture(thumbnail, self._networks(image_rgb), monotonic()))
        return self._pictures[-1].regions

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        """The boxes must all be in one picture."""

        def describe(rows: list[int]) -> Tensor:
            return self._networks.describe_crops([boxed[row] for row in rows])

        if not boxed:
            return describe([])
        return torch.stack(self._each("crops", boxed[0][0], [box for _, box in boxed], describe))

    def masked(
        self,
        image_rgb: Array,
        found: Detections,
        segment: Callable[[Array, Detections], Detections],
    ) -> Detections:
        def describe(rows: list[int]) -> list[Mask | None]:
            masked = segment(image_rgb, found[np.array(rows, int)])
            return [masked.mask(row) for row in range(len(rows))]

        masks = self._each("masks", image_rgb, list(found.boxes_xyxy), describe)
        return found.with_masks(masks, image_rgb.shape) if all(masks) else found

    def _each(
        self,
        kind: str,
        image_rgb: Array,
        boxes_xyxy: list[Array],
        describe: Callable[[list[int]], Iterable[Any]],
    ) -> list[Any]:
        """A description for each box. `describe` is given the rows of those that need one."""
        thumbnail = self._thumbnail_of(image_rgb)
        known = [_unchanged(self._old_boxes.get(kind, []), thumbnail, box) for box in boxes_xyxy]
        fresh = iter(describe([row for row, each in enumerate(known) if each is None]))
        self._boxes[kind] = [
            each or _Box(thumbnail, box_xyxy, next(fresh))
            for each, box_xyxy in zip(known, boxes_xyxy, strict=True)
        ]
        return [each.description for each in self._boxes[kind]]

    def _thumbnail_of(self, image_rgb: Array) -> Thumbnail:
        """Regions, crops and masks all ask about the one whole picture."""
        for seen_rgb, thumbnail in self._thumbnails:
            if seen_rgb is image_rgb:
                return thumbnail
        self._thumbnails.append((image_rgb, Thumbnail(image_rgb)))
        return self._thumbnails[-1][1]


def _unchanged(old: list[_Box], thumbnail: Thumbnail, box_xyxy: Array) -> _Box | None:
    if not old:
        return None
    overlaps = iou(box_xyxy[None], np.array([each.box_xyxy for each in old]))[0]
    nearest = old[overlaps.argmax()]
    is_same = overlaps.max() > SAME_BOX and thumbnail.is_like(nearest.thumbnail, nearest.box_xyxy)
    return nearest if is_same and nearest.description is not None else None
