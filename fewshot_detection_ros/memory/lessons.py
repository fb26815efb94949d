"""Lessons as values: what a teacher has shown and said, without the pixels."""

import hashlib
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_picture_size, named
from fewshot_detection_ros.core.masks import Mask

BoxKey = tuple[object, ...]  # names one box through renames and edits

_DIGEST = re.compile(r"[0-9a-f]{32}")


def digest_of(data: bytes) -> str:
    """The name under which data is stored, which is also its checksum."""
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class StoredBox:
    label: str
    xyxy: tuple[float, ...]
    ignored: bool = False  # a crowd: neither an example nor background
    mask: tuple[int, int, str] | None = None  # its picture's height and width, and COCO's counts
    size_m: tuple[float, float] | None = None  # its diagonal and relief, if it came with depth


@dataclass(frozen=True)
class StoredFrame:
    number: int  # within its lesson, from 0; it stays when other frames are removed
    picture: str  # the digest of its JPEG
    boxes: tuple[StoredBox, ...]

    @property
    def shown(self) -> list[StoredBox]:
        return [box for box in self.boxes if not box.ignored]

    @property
    def objects(self) -> Detections:
        return _as_detections(self.shown)

    def objects_in_full(self) -> Detections:
        """With their masks and sizes, which training does not need."""
        sizes_m = np.array([box.size_m or (np.nan, np.nan) for box in self.shown]).reshape(-1, 2)
        objects = replace(self.objects, sizes_m=sizes_m)
        if not (shapes := [box.mask[:2] for box in self.shown if box.mask]):
            return objects
        masks = (
            box.mask and Mask.from_coco({"size": box.mask[:2], "counts": box.mask[2]}, shapes[0])
            for box in self.shown
        )
        return objects.with_masks(masks, shapes[0])

    @property
    def ignored(self) -> Detections:
        return _as_detections([box for box in self.boxes if box.ignored])


@dataclass(frozen=True, kw_only=True)
class StoredLesson:
    id: int = 0
    frames: tuple[StoredFrame, ...] = ()
    correction: bool = False  # its boxes are not their labels
    time: str | None = None  # ISO 8601; format 1 kept none
    absent: tuple[str, ...] = ()  # the objects that its frames without boxes are known not to show
    not_stored: dict[str, int] = field(default_factory=dict)  # frames seen and dropped, by reason

    @property
    def kind(self) -> str:
        return "correction" if self.correction else "lesson"

    @property
    def labels(self) -> list[str]:
        return sorted({box.label for frame in self.frames for box in frame.shown})

    @property
    def title(self) -> str:
        return f"the {self.kind} on {named(self.labels)}" if self.labels else f"the {self.kind}"

    def keyed_boxes(self, frame: StoredFrame) -> Iterator[tuple[BoxKey, StoredBox]]:
        for index, box in enumerate(frame.boxes):
            yield (self.id, frame.number, frame.picture, len(frame.boxes), index), box

    def relabelled(self, new_labels: Mapping[str, str]) -> "StoredLesson":
        frames = []
        for frame in self.frames:
            boxes = (
                replace(box, label=new_labels.get(box.label, box.label)) for box in frame.boxes
            )
            frames.append(replace(frame, boxes=tuple(boxes)))
        absent = sorted({new_labels.get(label, label) for label in self.absent})
        return replace(self, frames=tuple(frames), absent=tuple(absent))

    def without(self, gone: Collection[BoxKey]) -> "StoredLesson":
        """Without those boxes, and without the frames that showed nothing else."""
        frames = []
        for frame in self.frames:
            boxes = tuple(box for key, box in self.keyed_boxes(frame) if key not in gone)
            if boxes == frame.boxes or any(not box.ignored for box in boxes):
                frames.append(replace(frame, boxes=boxes))
        return replace(self, frames=tuple(frames))

    def without_labels(self, labels: Collection[str]) -> "StoredLesson":
        gone = {key for key, label in labels_by_box([self]).items() if label in labels}
        absent = tuple(label for label in self.absent if label not in labels)
        return replace(self.without(gone), absent=absent)

    def frame(self, number: int) -> StoredFrame:
        for frame in self.frames:
            if frame.number == number:
                return frame
        raise FewshotError(f"{self.kind} {self.id} has no frame {number}; `show` numbers them")

    @cached_property
    def digest(self) -> str:
        return digest_of(self.to_bytes())

    def to_bytes(self) -> bytes:
        return json.dumps({name: vars(self)[name] for name in _FIELDS}, default=vars).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "StoredLesson":
        """Every field is checked, because a memory may have come from anyone."""
        stored = json.loads(data)
        return cls(
            id=int(stored["id"]),
            frames=tuple(map(_frame, stored["frames"])),
            correction=bool(stored["correction"]),
            time=stored["time"] and str(stored["time"]),
            absent=tuple(map(str, stored["absent"])),
            not_stored={reason: int(count) for reason, count in dict(stored["not_stored"]).items()},
        )


_FIELDS = tuple(StoredLesson.__dataclass_fields__)


def stored_boxes(objects: Detections, ignored: Detections) -> tuple[StoredBox, ...]:
    return tuple(
        _stored_box(boxes, row, is_ignored)
        for boxes, is_ignored in ((objects, False), (ignored, True))
        for row in range(len(boxes))
    )


def _stored_box(boxes: Detections, row: int, ignored: bool) -> StoredBox:
    box = StoredBox(boxes.labels[row], tuple(boxes.boxes_xyxy[row].tolist()), ignored)
    if (mask := boxes.mask(row)) is not None:
        box = replace(box, mask=(*boxes.picture_shape, mask.as_coco(boxes.picture_shape)["counts"]))
    if boxes.sizes_m is not None and np.isfinite(boxes.sizes_m[row]).all():
        box = replace(box, size_m=size_from(boxes.sizes_m[row].round(4)))
    return box


def size_from(values: Any) -> tuple[float, float] | None:
    if values is None:
        return None
    diagonal_m, relief_m = map(float, values)
    if not (0 <= diagonal_m < 1e4 and 0 <= relief_m < 1e4):
        raise ValueError("a size is not a length")
    return diagonal_m, relief_m


def objects_in(lessons: Iterable[StoredLesson]) -> dict[str, int]:
    """How many frames show each object, in the order of their labels."""
    frames = (frame for lesson in lessons if not lesson.correction for frame in lesson.frames)
    counts = Counter(label for frame in frames for label in {box.label for box in frame.shown})
    return dict(sorted(counts.items()))


def labels_by_box(lessons: Iterable[StoredLesson]) -> dict[BoxKey, str]:
    keyed = (pair for each in lessons for frame in each.frames for pair in each.keyed_boxes(frame))
    return {key: box.label for key, box in keyed}


def label_changes(
    before: Iterable[StoredLesson], after: Iterable[StoredLesson]
) -> dict[str, set[str]]:
    """For each earlier label, the labels that its remaining boxes have afterwards."""
    now = labels_by_box(after)
    changes = defaultdict(set)
    for key, label in labels_by_box(before).items():
        if key in now:
            changes[label].add(now[key])
    return dict(changes)


def renames(before: Sequence[StoredLesson], after: Sequence[StoredLesson]) -> dict[str, str]:
    """The new label of each object that has been renamed or merged between two states."""
    if after[: len(before)] == before:
        return {}
    changes = label_changes((each for each in before if not each.correction), after)
    return {old: min(new) for old, new in changes.items() if len(new) == 1 and old not in new}


def _as_detections(boxes: list[StoredBox]) -> Detections:
    return Detections.of([box.xyxy for box in boxes], [box.label for box in boxes])


def _frame(stored: dict[str, Any]) -> StoredFrame:
    if not _DIGEST.fullmatch(stored["picture"]):  # it also names files in the cache
        raise ValueError("a picture's name is not a digest")
    return StoredFrame(int(stored["number"]), stored["picture"], tuple(map(_box, stored["boxes"])))


def _box(stored: dict[str, Any]) -> StoredBox:
    x1, y1, x2, y2 = xyxy = tuple(map(float, stored["xyxy"]))
    if not (all(map(math.isfinite, xyxy)) and x1 <= x2 and y1 <= y2):
        raise ValueError("a box has no area")
    if mask := stored["mask"]:
        height, width, counts = mask
        mask = int(height), int(width), str(counts)
        check_picture_size(mask[1], mask[0])
    size_m = size_from(stored["size_m"])
    return StoredBox(str(stored["label"]), xyxy, bool(stored["ignored"]), mask or None, size_m)
