"""`read_dataset`: tells the formats apart, and hands each to its reader."""

import logging
from pathlib import Path

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.sources.datasets import coco, folders, icubworld, voc, yolo
from fewshot_detection_ros.sources.datasets.annotated import Dataset, Part
from fewshot_detection_ros.sources.files import existing, files_in

log = logging.getLogger(__name__)


def read_dataset(path: str | Path, part: Part = "all") -> Dataset:
    """Checks every annotation now, and reads each picture when it is asked for.

    `part` chooses from a data set that divides its own pictures; any other is read whole.
    """
    path = existing(path)
    dataset = _read_folder(path, part) if path.is_dir() else _read_file(path, part)
    if not dataset:
        raise FewshotError(f"{path}: it has no pictures")
    return dataset


def _read_file(path: Path, part: Part) -> Dataset:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return coco.read_coco(path)
    if suffix in yolo.YAML_SUFFIXES:
        return yolo.read_yaml(path, part)
    if suffix == ".txt":
        return voc.read_list(path)
    raise FewshotError(
        f"{path}: not a data set, which is a folder, a COCO .json, a YOLO .yaml or a VOC .txt list"
    )


def _read_folder(folder: Path, part: Part) -> Dataset:
    if icubworld.holds_sequences(folder):
        return icubworld.read_sequences(folder, part)
    if (folder / "JPEGImages").is_dir():
        return voc.read_folder(folder, part)
    if description := yolo.yaml_in(folder):
        return yolo.read_yaml(description, part)
    if part != "all" and (split := _split_folder(folder, part)):
        log.info("%s: reading its %s folder", folder, split.name)
        return _read_folder(split, "all")
    if coco_files := [path for path in files_in(folder, [".json"]) if coco.is_coco(path)]:
        if len(coco_files) > 1:
            names = ", ".join(str(path.relative_to(folder)) for path in coco_files)
            raise FewshotError(f"{folder}: it has several COCO files, so name one: {names}")
        return coco.read_coco(coco_files[0])
    if folders.holds_objects(folder):
        return folders.read_objects(folder)
    if files_in(folder, [".xml"]):
        return voc.read_folder(folder, part)
    if yolo.has_labels(folder):
        return yolo.read_folder(folder)
    raise FewshotError(
        f"{folder}: found no COCO, VOC or YOLO annotations in it, and it is not a folder per object"
    )


def _split_folder(folder: Path, part: Part) -> Path | None:
    """Exports that divide their pictures keep them in train/ and val/, or in images/train/."""
    for parent in folder, folder / "images":
        held_out = [parent / name for name in ("val", "valid", "test") if (parent / name).is_dir()]
        if held_out and (parent / "train").is_dir():
            split = parent / "train" if part == "teach" else held_out[0]
            annotated = yolo.has_labels(split) or files_in(split, [".json", ".xml"])
            return split if annotated or folders.holds_objects(split) else None
    return None
