"""Reads COCO detection files."""

from pathlib import Path
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets.annotated import (
    Annotation,
    Part,
    Stated,
    pick_splits,
    rotated_bounds,
    split_in,
)
from fewshot_detection_ros.sources.files import about, finite_number, read_json, resolve_path

Entry = dict[str, Any]


def is_coco(path: Path) -> bool:
    """Tells a COCO file, even a damaged one, from other JSON without parsing it."""
    with about(path):
        content = path.read_bytes()
    return b'"file_name"' in content or b'"category_id"' in content


def read_files(folder: Path, paths: list[Path], part: Part) -> list[Stated]:
    """Reads a folder's only COCO file, or those of `part` where each is named for a split."""
    paths = [path for path in paths if path.name.startswith("instances_")] or paths
    splits = {path: split_in(str(path.relative_to(folder))) for path in paths}
    if len(paths) > 1 and (None in splits.values() or len(set(splits.values())) < len(paths)):
        names = ", ".join(str(path.relative_to(folder)) for path in paths)
        raise FewshotError(f"{folder}: it has several COCO files, so name one: {names}")
    wanted = pick_splits(folder, paths, splits.get, part) or paths
    return [stated for path in wanted for stated in read_coco(path)]


def read_coco(path: Path) -> list[Stated]:
    with about(path):
        document = read_json(path)
        images = _by_id(_entries(document, "images", "id", "file_name"), "images")
        categories = _by_id(_entries(document, "categories", "id", "name"), "categories")
        annotations = _entries(document, "annotations", "image_id", "category_id", "bbox")

        boxes: dict[str, list[Annotation]] = {image_id: [] for image_id in images}
        for index, annotation in enumerate(annotations):
            with about(f"annotations[{index}]"):
                image_id = str(annotation["image_id"])
                if image_id not in images:
                    raise FewshotError(f"no image has the id {image_id}")
                boxes[image_id].append(_annotation(annotation, categories))
        roots = _picture_folders(path)
        # Label Studio states the size as stored, and its boxes are on the picture as it is shown.
        upright = "Label Studio" in str(document.get("info"))
        pictures = []
        for image_id, image in images.items():
            picture = resolve_path(str(image["file_name"]), roots)
            width, height = (finite_number(image.get(key) or 0, key) for key in ("width", "height"))
            pictures.append(Stated(path, picture, boxes[image_id], (width, height), upright))
        return pictures


def _entries(document: Any, section: str, *required: str) -> list[Entry]:
    entries = document.get(section) if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise FewshotError(f'not a COCO file: it has no list of "{section}"')
    for index, entry in enumerate(entries):
        for key in required:
            if not isinstance(entry, dict) or entry.get(key) is None:
                raise FewshotError(f'{section}[{index}] has no "{key}"')
    return entries


def _by_id(entries: list[Entry], section: str) -> dict[str, Entry]:
    by_id: dict[str, Entry] = {}
    for entry in entries:
        if by_id.setdefault(str(entry["id"]), entry) != entry:
            raise FewshotError(f"two {section} have the id {entry['id']}")
    return by_id


def _annotation(annotation: Entry, categories: dict[str, Entry]) -> Annotation:
    category = categories.get(str(annotation["category_id"]))
    if category is None:
        raise FewshotError(f"no category has the id {annotation['category_id']}")
    bbox = annotation["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise FewshotError(f"bbox must be [x, y, width, height], not {bbox!r}")
    x, y, width, height = (finite_number(value, "each value of bbox") for value in bbox)
    crowd = annotation.get("iscrowd") or 0
    if crowd not in (0, 1, "0", "1"):
        raise FewshotError(f"iscrowd must be 0 or 1, not {crowd!r}")
    attributes = annotation.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    # CVAT, known by `occluded`, marks every mask as a crowd, since COCO has RLE only for crowds.
    is_mask = "occluded" in attributes and isinstance(annotation.get("segmentation"), dict)
    rotation = attributes.get("rotation") or annotation.get("rotation") or 0
    xyxy = rotated_bounds((x, y, x + width, y + height), finite_number(rotation, "rotation"))
    ignored = bool(int(crowd)) and not is_mask
    return Annotation(str(category["name"]), xyxy, ignored, annotation.get("segmentation"))


def _picture_folders(coco_file: Path) -> list[Path]:
    """Lists the file's own folder, and those where the usual exports keep their pictures."""
    beside = coco_file.parent
    above = beside.resolve().parent
    split = coco_file.stem.removeprefix("instances_")
    folders = [beside, beside / "images"]
    if beside.resolve().name.lower() == "annotations":
        folders += [above / split, above / "images" / split, above / "images", above]
    return folders
