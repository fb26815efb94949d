"""Reads a folder per object: each folder's name is the label of the pictures in it."""

import logging
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import labelme, voc, yolo
from fewshot_detection_ros.sources.datasets.annotated import Annotation, Stated
from fewshot_detection_ros.sources.files import files_in, list_folder
from fewshot_detection_ros.sources.pictures import is_picture, picture_shape, pictures_in

_BOX_SUFFIXES = (".xml", ".txt", ".json")
# Folders with these names belong to another layout, and are not objects.
_FORMAT_FOLDERS = {"images", "jpegimages", "labels", "labeltxt", "annotations"}
_RESERVED_NAMES = _FORMAT_FOLDERS | {"train", "val", "valid", "validation", "test"}

log = logging.getLogger(__name__)


def holds_objects(root: Path) -> bool:
    inside = list_folder(root)
    return (
        any(path.is_dir() for path in inside)
        and not any(is_picture(path) or path.name.lower() in _RESERVED_NAMES for path in inside)
        and yolo.names_in(root) is None
    )


def read_objects(root: Path) -> list[Stated]:
    folders = [path for path in list_folder(root) if path.is_dir()]
    return [picture for folder in folders for picture in _read_object(folder)]


def own_boxes(folder: Path) -> Path | None:
    """Finds a file that gives boxes for one of the folder's pictures, if there is one."""
    stems = {picture.stem for picture in pictures_in(folder)}
    return next((path for path in files_in(folder, _BOX_SUFFIXES) if path.stem in stems), None)


def whole_picture(path: Path, label: str) -> Stated:
    """Annotates a picture with one box that fills it, for the learner to tighten."""
    width, height, _ = picture_shape(path)
    return Stated(path, path, [Annotation(label, (0, 0, width, height))])


def _read_object(folder: Path) -> list[Stated]:
    """Reads one object's pictures, each with the VOC, YOLO or labelme file beside it, if any."""
    box_files = {path.with_suffix(""): path for path in files_in(folder, _BOX_SUFFIXES)}
    names = yolo.names_in(folder) or folder.name
    pictures = []
    for path in pictures_in(folder):
        box_file = box_files.get(path.with_suffix(""))
        if box_file is None:
            pictures.append(whole_picture(path, folder.name))
        elif box_file.suffix.lower() == ".xml":
            pictures.append(voc.read_boxes(box_file, path))
        elif box_file.suffix.lower() == ".txt":
            pictures.append(yolo.read_boxes(box_file, path, names))
        elif labelme.is_labelme(box_file):
            pictures += labelme.read_files([box_file])
        else:
            raise FewshotError(f"{box_file}: boxes beside a picture must be VOC, YOLO or labelme")
    if not pictures:
        log.warning("%s: it has no pictures", folder)
    return pictures
