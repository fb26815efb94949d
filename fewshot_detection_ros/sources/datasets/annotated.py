"""What every data set reader shares: its result, the choice of a split, and the check of boxes."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, overload

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, areas, clip
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label, named
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.core.settings import Settings, setting
from fewshot_detection_ros.sources.files import about
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import picture_shape, plain_jpeg, read_picture

MAX_OVERHANG = 0.02  # a box may stick out by this share of the picture's side and still fit
MISSING_PICTURES = "pictures that are missing"
EMPTY_BOXES = "boxes that are empty or outside their pictures"

log = logging.getLogger(__name__)

T = TypeVar("T")
Part = Literal["teach", "test", "all"]

_SPLIT_BY_NAME = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_TEACH_TEST_PAIRS = (("trainval", "test"), ("train", "val"), ("train", "test"))  # best first


@dataclass(frozen=True)
class DatasetSettings(Settings):
    exif_boxes: str = setting(
        "ask",
        "How the boxes lie on a photograph that EXIF turns, if its size is stated as stored.",
        choices=("ask", "upright", "stored"),
    )


class Annotation(NamedTuple):
    label: str
    xyxy: Sequence[float]
    ignored: bool = False
    segmentation: Any = None  # in COCO's form


@dataclass(frozen=True)
class Stated:
    """One picture's annotations as a file states them, unchecked. The picture may be missing."""

    source: Path  # the annotation file
    picture: Path
    boxes: Sequence[Annotation] = ()
    size: tuple[float, float] = (0, 0)  # width and height, if the file gives them
    upright: bool = False  # its tool is known to show pictures upright, whatever size it states


@dataclass(frozen=True, eq=False)
class AnnotatedPicture:
    path: Path
    objects: Detections
    ignored: Detections
    segmentations: Sequence[Any] = ()  # of the objects, if any has one; decoded with the picture


class Dataset(Sequence[Frame]):
    """A sequence of frames, whose pixels are read at each access and not kept."""

    def __init__(self, pictures: Iterable[AnnotatedPicture]) -> None:
        self.pictures = list(pictures)

    def __len__(self) -> int:
        return len(self.pictures)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Frame | Dataset":
        if isinstance(index, slice):
            return Dataset(self.pictures[index])
        picture = self.pictures[index]
        path = picture.path
        objects = picture.objects
        image_rgb = read_picture(path)
        if any(picture.segmentations):
            masks = (_decode_mask(each, image_rgb.shape, path) for each in picture.segmentations)
            objects = objects.with_masks(masks, image_rgb.shape)
        return Frame(image_rgb, objects, picture.ignored, str(path), jpeg=plain_jpeg(path))


def _decode_mask(segmentation: Any, shape: tuple[int, ...], path: Path) -> Mask | None:
    """Decodes a mask. A bad one only gets a warning, since its box is still useful."""
    try:
        mask = Mask.from_coco(segmentation or [], shape)
    except FewshotError as error:
        log.warning("%s: left out a mask: %s", path, error)
        return None
    return mask if mask.area else None


def checked(stated: Iterable[Stated], settings: DatasetSettings = DatasetSettings()) -> Dataset:
    """Makes a data set, warning of missing pictures and empty boxes; raises if nothing is left."""
    pictures = []
    faults = defaultdict[str, list[str]](list)
    for each in stated:
        if not each.picture.is_file():
            faults[MISSING_PICTURES].append(f"{each.source}: its picture {each.picture} is missing")
            continue
        with about(each.source):
            picture, empty = _checked_picture(each, settings.exif_boxes)
        pictures.append(picture)
        if empty:
            faults[EMPTY_BOXES] += [f"{each.source}: {fault}" for fault in empty]

    object_labels = {label for picture in pictures for label in picture.objects.labels}
    ignored_labels = {label for picture in pictures for label in picture.ignored.labels}
    for kind, causes in faults.items():
        if not (pictures if kind == MISSING_PICTURES else object_labels or ignored_labels):
            raise FewshotError(causes[0])
        log.warning("left out %s: %d, such as in %s", kind, len(causes), causes[0])
    if only_ignored := sorted(ignored_labels - object_labels):
        log.warning(
            "every box of %s is marked iscrowd or difficult, so none is taught or tested",
            named(only_ignored),
        )
    return Dataset(pictures)


def rotated_bounds(xyxy: Sequence[float], degrees: float) -> Sequence[float]:
    """Returns the axis-aligned bounds of a box that is rotated about its centre."""
    if not degrees:
        return xyxy
    start, end = np.reshape(xyxy, (2, 2))
    cos = abs(np.cos(np.radians(degrees)))
    sin = abs(np.sin(np.radians(degrees)))
    size = (end - start) * cos + (end - start)[::-1] * sin
    return [*(start + end - size) / 2, *(start + end + size) / 2]


def bounds_of_points(points: Sequence[float] | Array) -> list[float]:
    """Returns the axis-aligned bounds of points, given as x, y, x, y and so on."""
    points_xy = np.reshape(points, (-1, 2))
    return [*points_xy.min(axis=0).tolist(), *points_xy.max(axis=0).tolist()]


def _checked_picture(stated: Stated, exif_boxes: str) -> tuple[AnnotatedPicture, list[str]]:
    """Clips the boxes to their picture. Also returns a message for each box that is left out."""
    path = stated.picture
    boxes = stated.boxes
    width, height, orientation = picture_shape(path)
    drawn_xyxy = np.array([box.xyxy for box in boxes], float).reshape(-1, 4)
    if all(stated.size) and stated.size != (width, height):
        if stated.size != (height, width) or orientation not in (5, 6, 7, 8):
            raise FewshotError(
                f"the boxes are for a picture of {stated.size[0]:g}x{stated.size[1]:g} "
                f"pixels, but {path} has {width}x{height}"
            )
        if boxes and _drawn_before_exif_rotation(stated, drawn_xyxy, exif_boxes):
            drawn_xyxy = _apply_exif_rotation(drawn_xyxy, orientation, width, height)
            boxes = [box._replace(segmentation=None) for box in boxes]  # masks are not rotated

    boxes_xyxy = clip(drawn_xyxy, width, height)
    empty = areas(boxes_xyxy) < 1
    faults = [
        f"the box of {box.label!r} with corners ({', '.join(f'{v:g}' for v in box.xyxy)}) in "
        f"pixels is empty or outside {path}, which is {width}x{height}"
        for box, is_empty in zip(boxes, empty, strict=True)
        if is_empty
    ]
    all_boxes = Detections.of(boxes_xyxy, [clean_label(box.label) for box in boxes])
    ignored = np.array([box.ignored for box in boxes], bool)
    is_object = ~ignored & ~empty
    outlines = [box.segmentation for box in compress(boxes, is_object)]
    picture = AnnotatedPicture(path, all_boxes[is_object], all_boxes[ignored & ~empty], outlines)
    return picture, faults


def _drawn_before_exif_rotation(stated: Stated, drawn_xyxy: Array, exif_boxes: str) -> bool:
    """Whether the boxes were drawn on the pixels as stored, and not as a viewer shows them."""
    # That the size is stated as stored proves nothing: some tools still show the picture upright.
    if exif_boxes != "ask" or stated.upright:
        return exif_boxes == "stored"
    far_corner = drawn_xyxy[:, 2:].max(axis=0) / (1 + MAX_OVERHANG)
    fits_stored = (far_corner <= stated.size).all()
    fits_upright = (far_corner <= stated.size[::-1]).all()
    if fits_stored == fits_upright:
        raise FewshotError(
            f"EXIF turns {stated.picture.name}, and its boxes can be read both ways: give "
            "--exif-boxes upright if they were drawn on the picture as a viewer shows it, as in "
            "Label Studio, or --exif-boxes stored if on the picture lying on its side"
        )
    return bool(fits_stored)


def _apply_exif_rotation(stored_xyxy: Array, orientation: int, width: int, height: int) -> Array:
    """Moves boxes from the stored pixels to the upright picture, after EXIF's quarter turn."""
    y1, x1, y2, x2 = stored_xyxy.T
    if orientation in (6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (7, 8):
        y1, y2 = height - y2, height - y1
    return np.stack([x1, y1, x2, y2], axis=1)


def split_of(name: str) -> str | None:
    """Returns the standard split for a name such as Train, valid or val2017."""
    return _SPLIT_BY_NAME.get(name.lower().rstrip("0123456789"))


def split_in(name: str) -> str | None:
    """Returns the first split named in one such as instances_Validation or obj_train_data."""
    return next(filter(None, map(split_of, re.findall(r"[a-zA-Z]+", name))), None)


def pick_splits(
    source: Path, options: Iterable[T], get_split: Callable[[T], str | None], part: Part
) -> list[T]:
    """Returns the options that make up `part`; none if it is "all" or nothing is held out."""
    by_split = [(get_split(option), option) for option in options]
    for pair in _TEACH_TEST_PAIRS:
        if part != "all" and set(pair) <= {split for split, _ in by_split}:
            wanted = pair[part == "test"]
            log.info("%s: reading its %s pictures", source, wanted)
            return [option for split, option in by_split if split == wanted]
    return []
