"""`--masks`, with the real mask network on boxes that are given."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.detection.scored_boxes import ScoredBoxes
from fewshot_detection_ros.sources.pictures import read_picture, write_picture

BOX = [40, 30, 100, 90]
DISC = np.hypot(*(np.indices((120, 160)) - [[[59.5]], [[69.5]]])) < 30


def write_set(name, pixels=None):
    encoded = None if pixels is None else coco.encode(np.asfortranarray(pixels, np.uint8))
    box = {"image_id": 1, "category_id": 1, "bbox": [40, 30, 60, 60]}
    if encoded:
        box["segmentation"] = encoded | {"counts": encoded["counts"].decode()}
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": "ball"}]
    Path(name).write_text(
        json.dumps({"images": images, "categories": categories, "annotations": [box]})
    )
    return name


def overlap(encoded):
    pixels = coco.decode(encoded) > 0
    return (pixels & DISC).sum() / (pixels | DISC).sum()


@pytest.fixture(autouse=True)
def ball(fewshot, segmenter, monkeypatch):
    write_picture(Path("a.png"), np.where(DISC[..., None], (200, 30, 30), 120).astype(np.uint8))
    assert fewshot("teach", write_set("boxes.json")).status == 0
    found = Detections.of(BOX, ["ball"], [0.9])
    monkeypatch.setattr(Detector, "examine", lambda *_: ScoredBoxes(found, None, {}, {}))


def test_detect_prints_and_draws_them_only_if_asked(fewshot):
    assert "mask" not in fewshot("detect", "a.png", "--json").json[0]["detections"][0]
    (result,) = fewshot("detect", "a.png", "--json", "--masks", "--out=b.png").json
    assert overlap(result["detections"][0]["mask"]) > 0.9
    changed = (read_picture(Path("b.png")) != read_picture(Path("a.png"))).any(axis=2)
    assert (changed[60, 70], changed[85, 95]) == (True, False)


def test_export_fills_in_those_that_were_not_taught(fewshot):
    assert fewshot("export", "out", "--masks").status == 0
    (box,) = json.loads(Path("out/annotations.json").read_text())["annotations"]
    assert overlap(box["segmentation"]) > 0.9


def test_evaluate_scores_pixels_and_not_boxes(fewshot):
    def figures(pixels):
        test = write_set("test.json", pixels)
        return fewshot("evaluate", "--test", test, "--masks", "--json").json[0]["masks"]

    right, third = figures(DISC), figures(DISC & (np.arange(160) < 62))
    assert (right["ap50"], third["ap50"]) == (pytest.approx(1), 0)
    assert right["iou_of_found"] > 0.9 > 0.4 > third["iou_of_found"]
    assert figures(None) == {"pictures": 0, "ap": None, "ap50": None, "iou_of_found": None}
