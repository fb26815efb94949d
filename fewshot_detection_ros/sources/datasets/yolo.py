"""Reads YOLO: a text file for each picture, with a class number and a normalised box a line."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import clean_label
from fewshot_detection_ros.sources import files
from fewshot_detection_ros.sources.datasets.annotated import (
    Annotation,
    Part,
    Stated,
    bounds_of_points,
    pick_splits,
    split_in,
    split_of,
)
from fewshot_detection_ros.sources.pictures import picture_shape, pictures_in

YAML_SUFFIXES = (".yaml", ".yml")

log = logging.getLogger(__name__)


def read_yaml(path: Path, part: Part) -> list[Stated]:
    """Reads Ultralytics' YAML file: `train` is taught, and `val`, or else `test`, is tested.

    Exports name splits that they do not hold, so one whose path is missing does not count.
    """
    description = _load_yaml(path)
    names = _listed_names(path, description)
    roots = [path.parent / files.portable(str(description.get("path", ""))), path.parent]
    locations = [
        (key, _resolve_split(str(name), roots))
        for key, value in description.items()
        if value and (split_of(key) or str(value).endswith(".txt"))  # CVAT's, under any name
        for name in (value if isinstance(value, list) else [value])
    ]
    present = [(key, location) for key, location in locations if location.exists()]
    for key, location in locations:
        if not location.exists():
            if not present or (split_of(key) == "train" and part != "test"):
                raise FewshotError(f"{path}: {location} is missing")
            log.warning("%s: left out `%s`, since %s is missing", path, key, location)
    splits = pick_splits(path, present, lambda split: split_of(split[0]), part) or present
    pictures = [picture for _, location in splits for picture in _split_pictures(location, roots)]
    if not locations:
        pictures = pictures_in(path.parent)
    stated = _read(pictures, lambda _: names, keypoints="kpt_shape" in description)
    if stated and not any(each.boxes for each in stated) and not has_labels(path.parent):
        raise FewshotError(
            f"{path}: found no label files for its pictures, in labels/ or beside them"
        )
    return [replace(each, source=path) if each.source == each.picture else each for each in stated]


def read_folder(folder: Path) -> list[Stated]:
    """Reads every picture in the folder, which may be one split of a data set above it."""
    return _read(pictures_in(folder), cache(lambda labels: _nearest_names(labels, folder)))


def yaml_in(folder: Path) -> Path | None:
    found = [
        path
        for path in files.list_folder(folder)
        if path.suffix.lower() in YAML_SUFFIXES
        and (path.stem.lower() in ("data", "dataset") or b"names" in path.read_bytes())
    ]
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise FewshotError(f"{folder}: it has several YOLO files, so name one: {names}")
    return found[0] if found else None


def names_in(folder: Path) -> dict[int, str] | None:
    """Returns the classes' names, if a file directly in this folder lists them."""
    if description := yaml_in(folder):
        return _listed_names(description, _load_yaml(description))
    for path in filter(_is_names_file, files.list_folder(folder)):
        return _checked_names(path, dict(enumerate(line for _, line in files.numbered_lines(path))))
    return None


def has_labels(folder: Path) -> bool:
    parents = {picture.parent for picture in pictures_in(folder)}
    return any(_label_files(_labels_folder(parent)) for parent in parents)


def read_boxes(
    label_file: Path, picture: Path, names: Mapping[int, str] | str | None, keypoints: bool = False
) -> Stated:
    """Reads a label file. `names` may be one label for all classes; if None, numbers are used."""
    if not picture.is_file():
        return Stated(label_file, picture)
    width, height, _ = picture_shape(picture)
    boxes = []
    for number, line in files.numbered_lines(label_file):
        with files.about(f"{label_file}: line {number}"):
            index, *values = (files.finite_number(word, "each value") for word in line.split())
            xyxy = _unit_xyxy(values[:4] if keypoints else values) * np.tile((width, height), 2)
            is_outline = len(values) > 4 and not keypoints
            polygons = [np.reshape(values, (-1, 2)) * (width, height)] if is_outline else None
            label = _class_name(index, names)
            boxes.append(Annotation(label, xyxy.tolist(), segmentation=polygons))
    return Stated(label_file, picture, boxes)


def _read_oriented(label_file: Path, picture: Path) -> Stated:
    """Reads DOTA's and Roboflow's labelTxt: four corners in pixels, a name, and 1 if difficult."""
    boxes = []
    for number, line in files.numbered_lines(label_file):
        if line.startswith(("imagesource:", "gsd:")):
            continue
        with files.about(f"{label_file}: line {number}"):
            words = line.split()
            if len(words) < 9:
                raise FewshotError(f"expected four corners and a name, not {len(words)} values")
            difficult = words.pop() if len(words) > 9 and words[-1] in ("0", "1", "2") else "0"
            corners = [files.finite_number(word, "each corner") for word in words[:8]]
            label = " ".join(words[8:])
            boxes.append(Annotation(label, bounds_of_points(corners), difficult != "0"))
    return Stated(label_file, picture, boxes)


def _read(
    pictures: list[Path],
    names_for: Callable[[Path], Mapping[int, str] | None],
    keypoints: bool = False,
) -> list[Stated]:
    labels_folders = {parent: _labels_folder(parent) for parent in {p.parent for p in pictures}}
    label_files = {parent: _label_files(folder) for parent, folder in labels_folders.items()}
    stated = []
    for picture in dict.fromkeys(pictures):
        folder = labels_folders[picture.parent]
        label_file = label_files[picture.parent].get(picture.stem)
        if label_file is None:
            stated.append(Stated(picture, picture))
        elif "labeltxt" in (name.lower() for name in folder.parts):
            stated.append(_read_oriented(label_file, picture))
        else:
            stated.append(read_boxes(label_file, picture, names_for(folder), keypoints))
    for parent, folder in labels_folders.items():
        if folder != parent:  # beside the pictures, a text file without one may be a README
            present = pictures_in(parent) if parent.is_dir() else []
            stems = {each.stem for each in (*present, *pictures) if each.parent == parent}
            orphans = sorted(label_files[parent].keys() - stems)
            stated += [
                Stated(label_files[parent][stem], parent / f"{stem}.jpg") for stem in orphans
            ]
    return stated


def _unit_xyxy(values: list[float]) -> Array:
    """Returns a box in shares of the picture, from a centre and size or an outline's points."""
    if len(values) < 4 or len(values) % 2:
        raise FewshotError(
            f"expected a class, centre x, centre y, width and height, not {len(values) + 1} values"
        )
    if max(values) > 1.5:  # boxes may overhang a little
        raise FewshotError(f"values are shares of the picture, from 0 to 1, not {max(values):g}")
    points = np.reshape(values, (-1, 2))
    if len(points) == 2:
        centre, size = points
        return np.concatenate([centre - size / 2, centre + size / 2])
    return np.array(bounds_of_points(points))


def _class_name(index: float, names: Mapping[int, str] | str | None) -> str:
    if index < 0 or not index.is_integer():
        raise FewshotError(f"the class must be a whole number from 0, not {index:g}")
    if names is None or isinstance(names, str):
        return names or str(int(index))
    if int(index) not in names:
        raise FewshotError(f"class {index:g} has no name; {len(names)} are listed, from 0")
    return names[int(index)]


def _labels_folder(pictures_folder: Path) -> Path:
    """Returns the path with its last `images` changed to `labels`, or else the folder itself."""
    absolute = pictures_folder.absolute()
    for folder in (absolute, *absolute.parents):
        if folder.name.lower() == "images" and folder.parent.is_dir():
            for sibling in files.list_folder(folder.parent):
                labels = sibling / absolute.relative_to(folder)
                if sibling.name.lower() in ("labels", "labeltxt") and labels.is_dir():
                    return labels
    return pictures_folder


def _label_files(folder: Path) -> dict[str, Path]:
    found = files.files_in(folder, [".txt"]) if folder.is_dir() else []
    return {path.stem: path for path in found if path.parent == folder and not _is_names_file(path)}


def _is_names_file(path: Path) -> bool:
    return path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".labels")


def _nearest_names(labels_folder: Path, given: Path) -> dict[int, str] | None:
    """Looks upwards for class names, as far as the root of which `given` is images/train."""
    start = labels_folder.absolute()
    stop = given.absolute()
    while split_in(stop.name) or "images" in (stop.name.lower(), stop.parent.name.lower()):
        stop = stop.parent
    for folder in (start, *start.parents):
        if folder.is_relative_to(stop) and (names := names_in(folder)):
            return names
    log.warning("%s: no classes.txt or data.yaml names the classes, so numbers do", given)
    return None


def _load_yaml(path: Path) -> dict[str, Any]:
    with files.about(path):
        try:
            # This loader leaves every value as text, so a class called "no" or "007" survives.
            description = yaml.load(path.read_bytes(), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise FewshotError(f"not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(description, dict):
            raise FewshotError("not a YOLO file: it has no `names`")
    return {key: value for key, value in description.items() if value not in ("null", "~")}


def _listed_names(path: Path, description: dict[str, Any]) -> dict[int, str]:
    names = description.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        index.isdecimal() and len(index) < 10 and isinstance(name, str)
        for index, name in names.items()
    ):
        raise FewshotError(f"{path}: `names` must list the classes, or map numbers to them")
    return _checked_names(path, {int(index): name for index, name in names.items()})


def _checked_names(path: Path, names: dict[int, str]) -> dict[int, str]:
    with files.about(path):
        if not names:
            raise FewshotError("it names no classes")
        return {index: clean_label(name) for index, name in names.items()}


def _resolve_split(name: str, roots: list[Path]) -> Path:
    """Finds a split's path. Roboflow writes ../train/images for a folder beside the file."""
    relatives = files.portable(name).removeprefix("../"), files.portable(name)
    candidates = [root / relative for relative in relatives for root in roots]
    found = next(filter(Path.exists, candidates), None) or files.resolve_path(name, roots[::-1])
    # Of another computer's /data/test/images, the folder images/ alone is some other split.
    is_same = set(filter(split_of, Path(relatives[0]).parts)) <= set(found.parts[-3:])
    return found if is_same else candidates[0]


def _split_pictures(split_path: Path, roots: list[Path]) -> list[Path]:
    """Lists a split's pictures. It is a folder of them, or a text file that names them."""
    if split_path.is_dir():
        return pictures_in(split_path)
    roots = [split_path.parent, *roots]
    return [files.resolve_path(line, roots) for _, line in files.numbered_lines(split_path)]
