"""`Detections`, and arithmetic on boxes given as rows of (x1, y1, x2, y2) in pixels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.masks import Mask

Array = NDArray[Any]

NO_TRACK = -1
SAME_TRACK_IOU = 0.5  # two boxes that overlap by more than this are on one object


@dataclass(frozen=True, eq=False)
class Detections:
    """Labelled boxes in one picture, as parallel arrays."""

    boxes_xyxy: Array  # (N, 4) float32
    labels: Array  # (N,) objects, each a str
    scores: Array  # (N,) float32, in [0, 1]
    track_ids: Array  # (N,) int64
    cutouts: Array | None = None  # (N,) objects, each a `Mask` or None
    picture_shape: tuple[int, int] = (0, 0)  # known where there are cutouts
    sizes_m: Array | None = None  # (N, 2) a taught box's diagonal and relief; NaN without depth

    def __post_init__(self) -> None:
        count = len(self.labels)
        shapes = self.boxes_xyxy.shape, self.scores.shape, self.track_ids.shape
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"{count} labels do not fit boxes, scores and tracks of {shapes}")

    @classmethod
    def of(
        cls,
        boxes_xyxy: ArrayLike,
        labels: Sequence[str] | Array,
        scores: ArrayLike | None = None,
        track_ids: ArrayLike | None = None,
    ) -> "Detections":
        """Builds them from array-likes. Boxes without scores are certain, as a teacher's are."""
        count = len(labels)
        return cls(
            np.asarray(boxes_xyxy, np.float32).reshape(-1, 4),
            np.array([str(label) for label in labels], object),
            np.asarray(np.ones(count) if scores is None else scores, np.float32),
            np.asarray(np.full(count, NO_TRACK) if track_ids is None else track_ids, np.int64),
        )

    @classmethod
    def empty(cls) -> "Detections":
        return cls.of([], [])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> "Detections":
        columns = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        selected: dict[str, Any] = {name: column[rows] for name, column in columns.items()}
        return replace(self, **selected)

    @property
    def masks(self) -> Array | None:
        """(N, height, width) bool masks, or None if masks were not asked for."""
        if self.cutouts is None:
            return None
        masks = np.zeros((len(self), *self.picture_shape), bool)
        for canvas, cutout in zip(masks, self.cutouts, strict=True):
            if cutout is not None:
                cutout.paint(canvas, True)
        return masks

    def mask(self, row: int) -> Mask | None:
        return None if self.cutouts is None else self.cutouts[row]

    def with_masks(self, masks: Iterable[Mask | None], shape: Sequence[int]) -> "Detections":
        cutouts = np.array(list(masks), object)
        return replace(self, cutouts=cutouts, picture_shape=(shape[0], shape[1]))

    def relabelled(self, labels: Sequence[str]) -> "Detections":
        return replace(self, labels=np.array(labels, object))

    def reaching(self, threshold_of: Callable[[str], float]) -> "Detections":
        """The detections whose score is at least their label's threshold."""
        return self[self.scores >= np.array([threshold_of(label) for label in self.labels])]


def areas(boxes_xyxy: Array) -> Array:
    return np.prod(np.maximum(boxes_xyxy[..., 2:] - boxes_xyxy[..., :2], 0), axis=-1)


def intersections(first_xyxy: Array, second_xyxy: Array) -> Array:
    """(N, M) areas of intersection between N boxes and M boxes."""
    top_left = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    bottom_right = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    sides = np.maximum(bottom_right - top_left, 0)
    return sides[..., 0] * sides[..., 1]


def iou(first_xyxy: Array, second_xyxy: Array) -> Array:
    """(N, M) intersection over union."""
    intersection = intersections(first_xyxy, second_xyxy)
    union = areas(first_xyxy)[:, None] + areas(second_xyxy) - intersection
    return intersection / np.maximum(union, 1e-9)


def same_tracks(found: Detections, tracked: Detections) -> Detections:
    """Gives each found box the id of the tracked box of its label that overlaps it most."""
    overlaps = iou(found.boxes_xyxy, tracked.boxes_xyxy) * (found.labels[:, None] == tracked.labels)
    choices = np.column_stack([np.full(len(found), SAME_TRACK_IOU), overlaps])
    return replace(found, track_ids=np.append(NO_TRACK, tracked.track_ids)[choices.argmax(axis=1)])


def share_inside(inner_xyxy: Array, outer_xyxy: Array) -> Array:
    """(N, M) share of each inner box's area that lies in each outer box."""
    return intersections(inner_xyxy, outer_xyxy) / np.maximum(areas(inner_xyxy), 1e-9)[:, None]


def centres(boxes_xyxy: Array) -> Array:
    return (boxes_xyxy[..., :2] + boxes_xyxy[..., 2:]) / 2


def rescaled(boxes_xyxy: Array, shape: Sequence[int], new_shape: Sequence[int]) -> Array:
    """Converts boxes from one picture's pixels to another's, given their arrays' shapes."""
    return boxes_xyxy * np.tile([new_shape[1] / shape[1], new_shape[0] / shape[0]], 2)


def scaled_size(shape: Sequence[int], scale: float) -> tuple[int, int]:
    """The (width, height) of a picture of this array shape after scaling, at least one pixel."""
    return max(round(shape[1] * scale), 1), max(round(shape[0] * scale), 1)


def clip(boxes_xyxy: Array, width: float, height: float) -> Array:
    return np.clip(boxes_xyxy, 0, np.array([width, height, width, height], np.float32))


def in_picture(boxes_xyxy: Array, width: int, height: int) -> Array:
    """Clips boxes that overhang the picture, as a half-seen object's does. Refuses empty ones."""
    inside = clip(boxes_xyxy, width, height)
    for box, clipped in zip(boxes_xyxy, inside, strict=True):
        corners = ", ".join(f"{value:g}" for value in box)
        if not np.isfinite(box).all() or (box[2:] <= box[:2]).any():
            raise FewshotError(f"the box ({corners}) has no area")
        if (clipped[2:] - clipped[:2] < 1).any():
            raise FewshotError(
                f"the box ({corners}) is outside the {width}x{height} picture, or under a pixel"
            )
    return inside


def as_json(label: str, score: float, box_xyxy: ArrayLike) -> dict[str, Any]:
    """One detection, as every command prints it."""
    box = [round(corner, 2) for corner in np.asarray(box_xyxy, float).tolist()]
    return {"label": label, "score": round(float(score), 6), "box": box}
