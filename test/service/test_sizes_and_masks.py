"""What a lesson keeps besides boxes, and what depth then says."""

import json

import numpy as np
import pytest
from painted import cell, picture

from benchmarks.recordings import Recording, Shot
from fewshot_detection_ros import FewshotError
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.camera import Camera, DepthMap
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.bags import read_frames
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import write_picture

CAMERA = Camera.typical(192, 128)
SEEN = picture(99, mug=8)


def depth_m(index, distance_m, flat=False):
    """A rounded thing in that cell, before a wall."""
    x1, y1, x2, y2 = cell(index)
    depth = np.full((128, 192), distance_m if flat else 3.0, np.float32)
    depth[y1:y2, x1:x2] = distance_m * (1 + (not flat) * 0.2 * np.linspace(-1, 1, 32) ** 2)
    return depth


def reader(depth):
    return lambda: DepthMap(depth, CAMERA)


def teach(detector, label, distance_m, seeds=range(4)):
    boxes, depth = Detections.of(cell(7), [label]), reader(depth_m(7, distance_m))
    frames = [Frame(picture(seed, mug=7), boxes, depth=depth) for seed in seeds]
    detector._apply(Teach(frames))


def names(detector, depth):
    return list(detector.detect(SEEN, depth=reader(depth)).labels)


def test_a_copy_of_another_size_and_a_poster_are_refused(detector):
    teach(detector, "mug", 0.5)
    assert names(detector, depth_m(8, 0.5)) == names(detector, depth_m(8, 0.54)) == ["mug"]
    for depth in (depth_m(8, 0.72), depth_m(8, 0.35), depth_m(8, 0.5, flat=True)):
        assert names(detector, depth) == []
    (best, *_) = detector.explain(SEEN, reader(depth_m(8, 0.72)))
    assert next(iter(best["signals"])) == "size"


def test_what_is_half_hidden_may_look_small(detector):
    teach(detector, "mug", 0.5)
    depth = depth_m(8, 0.35)
    depth[:, : cell(8)[0]] = 0.2
    assert names(detector, depth) == ["mug"]


def test_missing_or_bad_depth_says_nothing(detector):
    def broken():
        raise FewshotError("it cannot be registered")

    teach(detector, "mug", 0.5)
    for depth in (None, broken, reader(np.zeros((9, 9))), lambda: DepthMap(depth_m(8, 2), None)):
        assert list(detector.detect(SEEN, depth=depth).labels) == ["mug"]


@pytest.mark.parametrize("way", ["itself", "merge", "coco", "yolo"])
def test_size_tells_twins_apart_however_they_were_shared(detector, open_memory, tmp_path, way):
    teach(detector, "small", 0.5)
    teach(detector, "large", 0.7, range(4, 8))
    other = detector if way == "itself" else open_memory("other")
    if way == "merge":
        other.merge(tmp_path / "memory")
    elif way != "itself":
        detector.export(tmp_path / "out", way)
        other.teach(tmp_path / "out")
    assert (names(other, depth_m(8, 0.5)), names(other, depth_m(8, 0.7))) == (["small"], ["large"])


def test_a_bag_s_pictures_come_with_their_own_depth(tmp_path):
    shots = [Shot(SEEN, depth_m(8, each), Detections.empty()) for each in (0.5, 0.6, 0.7)]
    frames = read_frames(Recording(shots, CAMERA).write_bag(tmp_path / "bag"))
    assert [frame.depth().depth_m.min() for frame in frames] == pytest.approx([0.5, 0.6, 0.7])


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_a_data_set_s_masks_outlive_merging_and_are_exported(detector, open_memory, tmp_path, form):
    x1, y1, x2, y2 = cell(7)
    outline = [x1, y1, x2, y1, x2, y1 + 10, x1 + 10, y1 + 10, x1 + 10, y2, x1, y2]
    box = {"image_id": 1, "category_id": 1, "bbox": [x1, y1, 32, 32], "segmentation": [outline]}
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "mug"}],
        "annotations": [box],
    }
    write_picture(tmp_path / "a.png", picture(0, mug=7))
    (tmp_path / "boxes.json").write_text(json.dumps(document))
    detector.teach(tmp_path / "boxes.json")
    other = open_memory("other")
    other.merge(tmp_path / "memory")
    other.export(tmp_path / "out", form)
    (frame,) = read_dataset(tmp_path / "out", "teach")
    true = Mask.from_coco([outline], SEEN.shape).whole(SEEN.shape)
    assert (frame.objects.masks[0] ^ true).sum() < 0.03 * true.sum()
    np.testing.assert_allclose(frame.objects.boxes_xyxy, [cell(7)], atol=0.01)
