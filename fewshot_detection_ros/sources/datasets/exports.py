"""A memory as a COCO or YOLO data set, and back.

Neither format has a place for corrections, or for which pictures were one lesson. Those go in
`lessons.jsonl`, which other tools pass over, and without which the data set is one lesson.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.lessons import StoredBox, StoredFrame, StoredLesson, size_from
from fewshot_detection_ros.sources.datasets.annotated import (
    AnnotatedPicture,
    Annotation,
    Dataset,
    Stated,
    checked,
)
from fewshot_detection_ros.sources.files import about, finite_number, numbered_lines, portable
from fewshot_detection_ros.sources.pictures import picture_shape

LESSONS = "lessons.jsonl"

Segment = Callable[[Array, Detections], Detections]


class _Boxed(NamedTuple):
    boxes: tuple[StoredBox, ...]
    masks: list[Mask | None]  # of those that are no crowd, which come first


@dataclass(frozen=True)
class _Format:
    pictures: str
    has_crowds: bool
    write: Callable[[Path, dict[str, _Boxed], list[str]], None]  # by the pictures' paths


def export(contents: Contents, folder: Path, format_name: str, segment: Segment | None) -> int:
    """How many pictures it wrote. They are the stored files, named by lesson and frame alone."""
    if (form := FORMATS.get(format_name.lower())) is None:
        raise FewshotError(f"the format must be one of {', '.join(FORMATS)}, not {format_name!r}")
    boxed: dict[str, _Boxed] = {}
    lines = []
    with _filling(folder):
        for lesson in contents.history.lessons:
            beside = {}  # the boxes of each picture that the format cannot hold
            sizes_m = {}
            for frame in lesson.frames:
                place = "corrections" if lesson.correction else form.pictures
                name = f"{place}/{lesson.id:04}_{frame.number:05}.jpg"
                data = contents.jpeg(frame)
                (folder / place).mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
                held = frame.boxes if form.has_crowds else tuple(frame.shown)
                if lesson.correction:
                    held = ()
                else:
                    boxed[name] = _Boxed(held, _masks(frame, data, segment))
                beside[name] = [
                    {key: vars(box)[key] for key in ("label", "xyxy", "ignored")}
                    for box in frame.boxes
                    if box not in held
                ]
                if any(box.size_m for box in held):
                    sizes_m[name] = [box.size_m for box in frame.shown]
            about_it = {key: vars(lesson)[key] for key in ("correction", "time", "absent")}
            lines.append(json.dumps({**about_it, "pictures": beside, "sizes_m": sizes_m}))
        (folder / LESSONS).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        labels = {box.label for each in boxed.values() for box in each.boxes}
        form.write(folder, boxed, sorted(labels))
    return sum(len(lesson.frames) for lesson in contents.history.lessons)


def _masks(frame: StoredFrame, data: bytes, segment: Segment | None) -> list[Mask | None]:
    objects = frame.objects_in_full()
    masks = list(map(objects.mask, range(len(objects))))
    if segment is None or all(masks):
        return masks
    found = segment(jpeg.decode(data), objects)
    return [own or found.mask(row) for row, own in enumerate(masks)]


def exported_lessons(source: Path, dataset: Dataset) -> list[tuple[StoredLesson, Dataset]] | None:
    """An export's lessons, as its data set now has them. Pictures added since are a last lesson."""
    folder = source if source.is_dir() else source.parent
    if not (folder / LESSONS).is_file():
        return None
    left = {picture.path.resolve(): picture for picture in dataset.pictures}
    lessons = []
    for number, line in numbered_lines(folder / LESSONS):
        with about(f"{folder / LESSONS}: line {number}"):
            try:
                lessons.append(_lesson(json.loads(line), folder, left))
            except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
                raise FewshotError(f"it is not as `export` wrote it ({error!r})") from None
    labels = {label for picture in left.values() for label in picture.objects.labels}
    lessons.append((StoredLesson(absent=tuple(sorted(labels))), Dataset(left.values())))
    return [(lesson, pictures) for lesson, pictures in lessons if pictures]


def _lesson(
    line: dict[str, Any], folder: Path, left: dict[Path, AnnotatedPicture]
) -> tuple[StoredLesson, Dataset]:
    """It takes its pictures out of `left`."""
    lesson = StoredLesson(
        correction=bool(line["correction"]),
        time=line["time"] and str(line["time"]),
        absent=tuple(map(str, line["absent"])),
    )
    pictures = []
    corrected = []
    for name, stated in line["pictures"].items():
        path = folder / portable(name)
        boxes = list(map(_annotation, stated))
        if lesson.correction:
            corrected.append(Stated(folder / LESSONS, path, boxes))
        elif picture := left.pop(path.resolve(), None):
            crowds = _crowds(boxes) if boxes else picture.ignored
            objects = _sized(picture.objects, line.get("sizes_m", {}).get(name, []))
            pictures.append(replace(picture, objects=objects, ignored=crowds))
    return lesson, checked(corrected) if lesson.correction else Dataset(pictures)


def _sized(objects: Detections, stated: list[Any]) -> Detections:
    """Once boxes have been added or taken out, nothing says which size is whose."""
    if not stated or len(stated) != len(objects):
        return objects
    return replace(objects, sizes_m=np.array([size_from(s) or (np.nan, np.nan) for s in stated]))


def _crowds(boxes: list[Annotation]) -> Detections:
    return Detections.of([box.xyxy for box in boxes], [clean_label(box.label) for box in boxes])


def _annotation(stated: dict[str, Any]) -> Annotation:
    x1, y1, x2, y2 = (finite_number(value, "each corner") for value in stated["xyxy"])
    return Annotation(str(stated["label"] or ""), (x1, y1, x2, y2), bool(stated["ignored"]))


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """An empty folder, which is left empty if the block fails."""
    with about(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FewshotError("it is not empty; export into a new folder")
        try:
            yield
        except BaseException:
            for path in folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise


def _write_coco(folder: Path, boxed: dict[str, _Boxed], labels: list[str]) -> None:
    category_ids = {label: number for number, label in enumerate(labels, 1)}
    images = []
    annotations = list[dict[str, Any]]()
    for image_id, (name, (boxes, masks)) in enumerate(boxed.items(), 1):
        width, height, _ = picture_shape(folder / name)
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for box, mask in zip_longest(boxes, masks):
            x1, y1, x2, y2 = box.xyxy
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": category_ids[box.label],
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "iscrowd": int(box.ignored),
                }
            )
            if mask:
                annotations[-1] |= {
                    "segmentation": mask.as_coco((height, width)),
                    "area": mask.area,
                }
    document = {
        "info": {"description": "Taught to fewshot_detection_ros"},
        "licenses": [],
        "categories": [{"id": number, "name": label} for label, number in category_ids.items()],
        "images": images,
        "annotations": annotations,
    }
    (folder / "annotations.json").write_text(json.dumps(document), "utf-8")


def _write_yolo(folder: Path, boxed: dict[str, _Boxed], labels: list[str]) -> None:
    """Ultralytics insists on a `val`, and a memory has nothing held out, so it is `train` again.

    It also takes outlines only if every object has one.
    """
    (folder / "labels/train").mkdir(parents=True)
    outlined = all(all(each.masks) for each in boxed.values())
    for name, (boxes, masks) in boxed.items():
        width, height, _ = picture_shape(folder / name)
        lines = []
        for box, mask in zip(boxes, masks, strict=True):
            x1, y1, x2, y2 = box.xyxy
            points_xy = [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
            if outlined and mask:
                points_xy = mask.polygon() or [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
            shares = [f"{x / width:.12f} {y / height:.12f}" for x, y in points_xy]
            lines.append(f"{labels.index(box.label)} {' '.join(shares)}\n")
        (folder / "labels/train" / f"{Path(name).stem}.txt").write_text("".join(lines))
    description = {"train": "images/train", "val": "images/train", "names": dict(enumerate(labels))}
    text = yaml.safe_dump(description, allow_unicode=True, sort_keys=False, width=1000)
    (folder / "data.yaml").write_text(text, "utf-8")


FORMATS = {
    "coco": _Format("images", has_crowds=True, write=_write_coco),
    "yolo": _Format("images/train", has_crowds=False, write=_write_yolo),
}
