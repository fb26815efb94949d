"""`read_dataset`: recognises a data set's format, and hands it to that format's reader."""

from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import coco, folders, icubworld, labelme, voc, yolo
from fewshot_detection_ros.sources.datasets.annotated import (
    Dataset,
    DatasetSettings,
    Part,
    Stated,
    checked,
    pick_splits,
    split_in,
    split_of,
)
from fewshot_detection_ros.sources.files import existing, files_in, list_folder


def read_dataset(
    path: str | Path, part: Part = "all", settings: DatasetSettings = DatasetSettings()
) -> Dataset:
    """Opens a data set. Annotations are checked now, and pictures read when they are asked for.

    `part` chooses from a data set that divides its own pictures; any other is read whole.
    """
    path = existing(path)
    stated = _read_folder(path, part) if path.is_dir() else _read_file(path, part)
    dataset = checked(stated, settings)
    if not dataset:
        raise FewshotError(f"{path}: it has no pictures")
    return dataset


def _read_file(path: Path, part: Part) -> list[Stated]:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return labelme.read_files([path]) if labelme.is_labelme(path) else coco.read_coco(path)
    if suffix in yolo.YAML_SUFFIXES:
        return yolo.read_yaml(path, part)
    if suffix == ".txt":
        return voc.read_list(path)
    raise FewshotError(
        f"{path}: not a data set, which is a folder, a COCO .json, a YOLO .yaml or a VOC .txt list"
    )


def _read_folder(folder: Path, part: Part) -> list[Stated]:
    if icubworld.holds_sequences(folder):
        return icubworld.read_sequences(folder, part)
    if (folder / "JPEGImages").is_dir() and files_in(folder, [".xml"]):
        return voc.read_folder(folder, part)
    if description := yolo.yaml_in(folder):
        return yolo.read_yaml(description, part)
    if splits := _split_folders(folder, part):
        return [stated for split in splits for stated in _read_folder(split, "all")]
    json_files = files_in(folder, [".json"])
    if coco_files := list(filter(coco.is_coco, json_files)):
        return coco.read_files(folder, coco_files, part)
    if folders.holds_objects(folder):
        return folders.read_objects(folder)
    if labelme_files := list(filter(labelme.is_labelme, json_files)):
        return labelme.read_files(labelme_files)
    if files_in(folder, [".xml"]):
        return voc.read_folder(folder, part)
    if yolo.has_labels(folder):
        return yolo.read_folder(folder)
    raise FewshotError(
        f"{folder}: found no COCO, VOC, YOLO or labelme annotations in it, and it is not a folder "
        "per object"
    )


def _split_folders(folder: Path, part: Part) -> list[Path]:
    """Finds a part's folders among train/ and val/, images/train/ or Darknet's obj_train_data/."""

    def annotated_split(path: Path) -> str | None:
        name = split_in(path.name) if path.name.startswith("obj_") else split_of(path.name)
        return name if name and _is_annotated(path) else None

    for parent in filter(Path.is_dir, (folder, folder / "images")):
        subfolders = filter(Path.is_dir, list_folder(parent))
        if splits := pick_splits(folder, subfolders, annotated_split, part):
            return splits
    return []


def _is_annotated(folder: Path) -> bool:
    annotated = yolo.has_labels(folder) or bool(files_in(folder, [".json", ".xml"]))
    return annotated or folders.holds_objects(folder)
