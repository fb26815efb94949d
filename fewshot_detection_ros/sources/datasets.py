"""`read_dataset`: tells the formats apart, and hands each to its reader."""

from pathlib import Path

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.sources import coco, voc
from fewshot_detection_ros.sources.annotated import Dataset


def read_dataset(path: str | Path) -> Dataset:
    path = Path(path).expanduser()
    if not path.exists():
        raise FewshotError(f"{path}: no such file or folder")
    if path.is_dir():
        return voc.read_voc_folder(path)
    if path.suffix.lower() == ".txt":
        return voc.read_voc_list(path)
    return coco.read_coco(path)
