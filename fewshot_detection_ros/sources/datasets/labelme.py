"""Reads labelme's own format: one JSON file for each picture, whose shapes become boxes."""

import logging
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets.annotated import Annotation, Stated, bounds_of_points
from fewshot_detection_ros.sources.files import about, finite_number, read_json, resolve_path
from fewshot_detection_ros.sources.pictures import SUFFIXES

_POINTS_AND_LINES = ("point", "points", "line", "linestrip")
_NON_OBJECTS = ("__ignore__", "_background_")

log = logging.getLogger(__name__)


def is_labelme(path: Path) -> bool:
    with about(path):
        content = path.read_bytes()
    return b'"shapes"' in content and b'"imagePath"' in content


def read_files(paths: list[Path]) -> list[Stated]:
    stated = []
    skipped = 0
    for path in paths:
        with about(path):
            document = read_json(path)
            try:
                listed = document["shapes"]
                shapes = [s for s in listed if s.get("shape_type") not in _POINTS_AND_LINES]
                skipped += len(listed) - len(shapes)
                stated.append(_read_document(path, document, shapes))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise FewshotError(f"not as labelme writes it ({error!r})") from None
    if skipped:
        log.warning("left out points and lines, which have no box: %d", skipped)
    return stated


def _read_document(path: Path, document: dict[str, Any], shapes: list[dict[str, Any]]) -> Stated:
    # Shapes of one label and group are the visible parts of one thing.
    objects = defaultdict[tuple[str, object], list[dict[str, Any]]](list)
    for number, shape in enumerate(shapes):
        group = shape.get("group_id")
        objects[str(shape["label"] or ""), (number,) if group is None else str(group)].append(shape)
    boxes = [
        _annotation(label, parts)
        for (label, _), parts in objects.items()
        if label not in _NON_OBJECTS
    ]
    # Files get renamed in pairs, without their imagePath.
    beside = (path.with_suffix(case) for each in SUFFIXES for case in (each, each.upper()))
    picture = resolve_path(str(document["imagePath"]), [path.parent])
    picture = picture if picture.is_file() else next(filter(Path.is_file, beside), picture)
    width = finite_number(document.get("imageWidth") or 0, "imageWidth")
    height = finite_number(document.get("imageHeight") or 0, "imageHeight")
    return Stated(path, picture, boxes, (width, height))


def _annotation(label: str, parts: list[dict[str, Any]]) -> Annotation:
    outlines = list(map(_outline, parts))
    are_polygons = all(part.get("shape_type") in ("polygon", None) for part in parts)
    xyxy = bounds_of_points([value for outline in outlines for value in outline])
    return Annotation(label, xyxy, segmentation=outlines if are_polygons else None)


def _outline(shape: dict[str, Any]) -> list[float]:
    points = [[finite_number(value, "each point") for value in (x, y)] for x, y in shape["points"]]
    if shape.get("shape_type") == "circle":
        x, y = points[0]
        radius = math.dist(*points)
        return [x - radius, y - radius, x + radius, y + radius]
    return [value for point in points for value in point]
