"""Reads iCubWorld Transformations, laid out as its authors' tools expect:

    Images/mug/mug1/ROT2D/day5/left/00001234.jpg
    Images/mug/mug1/ROT2D/day5/left/img_info.txt         the robot's own boxes
    Annotations/mug/mug1/ROT2D/day5/left/00001234.xml    refined boxes, in VOC's form

See tools/annotations_tools in github.com/robotology/iCubWorld.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewshot_detection_ros.core.boxes import areas
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import voc
from fewshot_detection_ros.sources.datasets.annotated import Annotation, Part, Stated
from fewshot_detection_ros.sources.files import about, files_in, finite_number, numbered_lines
from fewshot_detection_ros.sources.pictures import pictures_in

_TEACHING_SEQUENCES = ("ROT2D", "ROT3D", "SCALE", "TRANSL")
_SEQUENCES = {"teach": _TEACHING_SEQUENCES, "test": ("MIX",), "all": (*_TEACHING_SEQUENCES, "MIX")}
_PICTURE_SIZE = (640, 480)  # the cropped edition does not fit the boxes

log = logging.getLogger(__name__)


def holds_sequences(folder: Path) -> bool:
    return any(_left_camera_folders(folder, _SEQUENCES["all"]))


def read_sequences(folder: Path, part: Part) -> list[Stated]:
    """Reads the left camera's frames of every object below `folder`."""
    log.info("%s: reading its %s sequences", folder, ", ".join(_SEQUENCES[part]))
    pictures: list[Stated] = []
    for camera in sorted(_left_camera_folders(folder, _SEQUENCES[part])):
        images = {picture.stem: picture for picture in pictures_in(camera)}
        refined = _annotations_folder(camera)
        pictures += _read_refined(refined, images) if refined else _read_img_info(camera, images)
    return pictures


def _left_camera_folders(folder: Path, sequences: tuple[str, ...]) -> Iterator[Path]:
    """Finds the sequences below `folder`: the root, Images, a category or one object."""
    top = folder / "Images" if (folder / "Images").is_dir() else folder
    for levels in range(4):
        for sequence in sequences:
            yield from top.glob(f"{'*/' * levels}{sequence}/day*/left")


def _annotations_folder(camera: Path) -> Path | None:
    absolute = camera.absolute()
    from_category = Path(*absolute.parts[-5:])
    for root in list(absolute.parents)[5:7]:
        for name in "Annotations", "Annotations_refined", "Annotations_xml":
            if (root / name / from_category).is_dir():
                return root / name / from_category
    return None


def _without_empty_boxes(stated: Stated) -> Stated:
    """Drops the boxes with no area, which the robot wrote where it saw nothing."""
    boxes = [
        box for box in stated.boxes if min(box.xyxy[2:]) > 0 and areas(np.array(box.xyxy)) >= 1
    ]
    return replace(stated, boxes=boxes)


def _read_refined(folder: Path, by_stem: dict[str, Path]) -> Iterator[Stated]:
    for xml in files_in(folder, [".xml"]):
        if xml.stem not in by_stem:
            raise FewshotError(f"{xml}: its picture is missing")
        yield _without_empty_boxes(voc.read_boxes(xml, by_stem[xml.stem]))


def _read_img_info(camera: Path, by_stem: dict[str, Path]) -> Iterator[Stated]:
    """Reads lines of a name, two stamps, the blob's centre and area, then x, y, width, height."""
    info = camera / "img_info.txt"
    label = camera.absolute().parts[-4]
    for number, line in numbered_lines(info):
        with about(f"{info}: line {number}"):
            name, *values = line.split()
            if len(values) < 9:
                raise FewshotError(f"expected 10 values, not {len(values) + 1}")
            x, y, width, height = (finite_number(value, "each value") for value in values[5:9])
            picture = by_stem.get(Path(name).stem)  # the name's suffix may differ from the file's
            if picture is None:
                raise FewshotError(f"the picture {name} is missing")
            box = Annotation(label, (x, y, x + width, y + height))
            yield _without_empty_boxes(Stated(info, picture, [box], _PICTURE_SIZE))
