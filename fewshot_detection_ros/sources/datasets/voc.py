"""Reads PASCAL VOC: one XML file for each picture, in VOC's folders or beside the pictures."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.datasets import annotated
from fewshot_detection_ros.sources.files import (
    about,
    files_in,
    finite_number,
    numbered_lines,
    portable,
)
from fewshot_detection_ros.sources.pictures import pictures_in


def read_folder(folder: Path, part: annotated.Part) -> list[annotated.Stated]:
    """Reads one of the folder's own splits, or else every picture that has an XML file."""
    lists = [path for path in folder.glob("ImageSets/Main/*.txt") if annotated.split_of(path.stem)]
    lists = sorted(filter(numbered_lines, lists))  # an empty list is no split
    if splits := annotated.pick_splits(
        folder, lists, lambda path: annotated.split_of(path.stem), part
    ):
        return [stated for split in splits for stated in read_list(split)]
    annotations = folder / "Annotations"
    xml_files = files_in(annotations if annotations.is_dir() else folder, [".xml"])
    if not xml_files:
        raise FewshotError(f"{folder}: found no VOC annotations in it")
    return _read(folder, xml_files)


def read_list(path: Path) -> list[annotated.Stated]:
    """Reads the pictures named in one of ImageSets/Main/*.txt, or iCubWorld's ImageSets/*.txt."""
    roots = (above.parent for above in path.resolve().parents if above.name == "ImageSets")
    root = next(roots, None)
    if root is None:
        raise FewshotError(f"{path}: a list of pictures must lie in a VOC folder's ImageSets")
    folder = root / "Annotations"
    by_name = {xml.relative_to(folder).with_suffix(""): xml for xml in files_in(folder, [".xml"])}
    listed = []
    for number, line in numbered_lines(path):
        name, *flag = line.rsplit(maxsplit=1)
        if flag not in (["1"], ["0"], ["-1"]):  # a class's list says whether it is present
            name = line
        xml = by_name.get(Path(portable(name)))
        if xml is None:
            raise FewshotError(f"{path}: line {number}: {folder / name}.xml is missing")
        listed.append(xml)
    return _read(root, dict.fromkeys(listed))


def read_boxes(xml: Path, picture: Path) -> annotated.Stated:
    annotation = _parse(xml)
    with about(xml):
        width = finite_number(_text(annotation, "size/width") or 0, "<width>")
        height = finite_number(_text(annotation, "size/height") or 0, "<height>")
        boxes = [_annotation(element) for element in annotation.findall("object")]
        return annotated.Stated(xml, picture, boxes, (width, height))


def _parse(xml: Path) -> ElementTree.Element:
    with about(xml):
        try:
            annotation = ElementTree.fromstring(xml.read_bytes())
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise FewshotError(f"not valid XML: {error}") from None
        if annotation.tag.lower() != "annotation":
            raise FewshotError(f"not a VOC file: it holds <{annotation.tag}>, not <annotation>")
    for element in annotation.iter():
        element.tag = element.tag.lower()
    return annotation


def _read(root: Path, xml_files: Iterable[Path]) -> list[annotated.Stated]:
    by_stem = defaultdict(list)
    for picture in pictures_in(root / "JPEGImages" if (root / "JPEGImages").is_dir() else root):
        by_stem[picture.stem].append(picture)

    pictures = []
    for xml in xml_files:
        # Files get renamed without their <filename>, so the XML file's own name comes first.
        filename = Path(portable(_text(_parse(xml), "filename")))
        candidates = by_stem[xml.stem] or by_stem[filename.stem]
        pictures.append(read_boxes(xml, _closest_picture(xml, filename.name, candidates)))
    return pictures


def _closest_picture(xml: Path, stated_name: str, candidates: list[Path]) -> Path:
    """Picks among pictures with one stem: by the most similar folder, then the stated name."""
    if not candidates:
        return xml.parent / (stated_name or f"{xml.stem}.jpg")  # it is missing

    def closeness(picture: Path) -> tuple[int, bool]:
        return len(set(picture.parent.parts) & set(xml.parent.parts)), picture.name == stated_name

    best, *others = sorted(candidates, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(best):
        raise FewshotError(f"{xml}: its picture could be {best} or {others[0]}")
    return best


def _annotation(element: ElementTree.Element) -> annotated.Annotation:
    difficult = _text(element, "difficult").lower() in ("1", "true")
    return annotated.Annotation(_text(element, "name"), _corners(element), difficult)


def _corners(element: ElementTree.Element) -> Sequence[float]:
    def numbers(parent: str, names: Sequence[str]) -> list[float]:
        return [finite_number(_text(element, f"{parent}/{name}"), f"<{name}>") for name in names]

    if element.find("robndbox/cx") is not None:  # roLabelImg
        x, y, width, height, angle = numbers("robndbox", ("cx", "cy", "w", "h", "angle"))
        unrotated_xyxy = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return annotated.rotated_bounds(unrotated_xyxy, math.degrees(angle))
    x1, y1, x2, y2 = numbers("bndbox", ("xmin", "ymin", "xmax", "ymax"))
    rotation = _text(element, "attributes/attribute[name='rotation']/value")  # CVAT
    # VOC counts pixels from 1, and includes the last one.
    return annotated.rotated_bounds(
        (x1 - 1, y1 - 1, x2, y2), finite_number(rotation or 0, "the rotation")
    )


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, "").strip()
