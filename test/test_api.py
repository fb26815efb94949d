"""`ObjectDetector`, as a user's program calls it. The real networks see the demo's props."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fewshot_detection_ros import FewshotError, ObjectDetector
from fewshot_detection_ros.core.boxes import iou
from fewshot_detection_ros.demo import photographs
from fewshot_detection_ros.demo.staging import Scene
from fewshot_detection_ros.sources.pictures import write_picture

PROPS = {prop.label: prop for prop in photographs.taught_props()}
PICTURE, BOX = np.zeros((60, 80, 3), np.uint8), [10, 10, 40, 40]
PICTURE[10:40, 10:40] = 200


def view(frame, *labels):
    scene = Scene("", photographs.backdrops()["brick path"], [PROPS[x] for x in labels], phase=1.0)
    return scene.view(frame)


def assert_finds(found, truth):
    assert sorted(found.labels) == sorted(truth.labels)
    same_label = found.labels[:, None] == truth.labels
    assert (iou(found.boxes_xyxy, truth.boxes_xyxy)[same_label] > 0.7).all()


@pytest.fixture
def tiny(tmp_path, tiny_settings):
    return ObjectDetector(tmp_path / "memory", **vars(tiny_settings))


def test_teach_detect_and_change_the_memory(networks, tmp_path):
    detector = ObjectDetector(memory=tmp_path / "memory")
    pictures, truths = zip(*(view(frame, "cup") for frame in (0, 40, 80)), strict=True)
    outcome = detector.teach(pictures, label="cup", boxes=[each.boxes_xyxy[0] for each in truths])
    assert (outcome.message, outcome.frames_used) == ('Learnt "cup" from 3 of 3 frames.', 3)
    both, truth = view(20, "cup", "patch")
    assert_finds(detector.detect(both), truth[:1])

    picture, boxed = view(60, "patch")
    write_picture(tmp_path / "patch.png", picture)
    ObjectDetector(tmp_path / "memory").teach(tmp_path / "patch.png", "patch", boxed.boxes_xyxy[0])
    assert_finds(detector.detect(Image.fromarray(both)), truth)  # it notices the other's lesson
    assert len(detector.detect(both, threshold=0)) > 2

    detector.correct(both, "cup", truth.boxes_xyxy[0])
    assert_finds(detector.detect(both), truth[1:])
    detector.undo()
    detector.rename("cup", "espresso")
    detector.forget("patch")
    assert detector.objects() == {"espresso": 3}
    assert list(detector.detect(both).labels) == ["espresso"]


def test_a_data_set_is_taught_by_its_path(tiny, tmp_path):
    write_picture(tmp_path / "a.png", PICTURE)
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": BOX}],
        "categories": [{"id": 1, "name": "mug"}],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(document))
    tiny.teach(tmp_path / "boxes.json")
    assert tiny.objects() == {"mug": 1}


@pytest.mark.parametrize(
    ("pictures", "boxes", "stored"),
    [
        (PICTURE, BOX, [BOX]),
        (PICTURE, [BOX], [BOX]),
        (PICTURE[..., 0], BOX, [BOX]),
        (PICTURE[..., ::-1], np.array(BOX), [BOX]),
        (np.dstack([PICTURE, PICTURE[..., 0]]), BOX, [BOX]),
        (np.stack([PICTURE, PICTURE + 9]), np.array([BOX] * 2), [BOX] * 2),
        ([PICTURE, Image.fromarray(PICTURE)], [[BOX, BOX], []], [BOX] * 2),
        ([PICTURE], None, [[0, 0, 80, 60]]),
    ],
)
def test_pictures_and_boxes_come_in_the_forms_that_programs_have(tiny, pictures, boxes, stored):
    tiny.teach(pictures, label="mug", boxes=boxes)
    (lesson,) = tiny._memory.history().lessons
    assert [list(box.xyxy) for frame in lesson.frames for box in frame.boxes] == stored


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: d.teach([PICTURE]), "give a label"),
        (lambda d: d.teach([PICTURE] * 2, "mug", [BOX]), r"pictures \(2\) and boxes \(1\) differ"),
        (lambda d: d.teach([PICTURE / 255], "mug"), "picture 0: .*uint8.* not float64"),
        (lambda d: d.teach([PICTURE.transpose(2, 0, 1)], "mug"), r"of \(3, 60, 80\)"),
        (lambda d: d.teach(PICTURE, "mug", [1, 2, 3]), "four numbers"),
        (lambda d: d.teach(PICTURE, "mug", [200, 0, 300, 50]), "outside the 80x60"),
        (lambda d: d.teach(None, "mug"), "not NoneType"),
        (lambda d: d.teach([], "mug"), "no frames"),
        (lambda d: d.teach(__file__, "mug", frames=0), "at least 1 frame"),
        (lambda d: d.teach("gone.json"), "No such file"),
        (lambda d: d.detect(PICTURE), "nothing has been taught"),
        (lambda d: d.detect(None), "a picture is a uint8 array"),
        (lambda d: d.detect(PICTURE, threshold=50), "between 0.0 and 1.0"),
        (lambda _: ObjectDetector(treshold=0.3), "no setting called 'treshold'"),
        (lambda _: ObjectDetector(threshold="high"), "threshold must be of type float"),
    ],
)
def test_a_mistake_names_its_cause_and_stores_nothing(tiny, call, cause):
    with pytest.raises(FewshotError, match=cause):
        call(tiny)
    assert tiny.objects() == {}


def test_importing_and_opening_bring_no_heavy_library(tmp_path):
    script = (
        "import sys, fewshot_detection_ros as package\n"
        "assert not {'numpy', 'cv2'} & sys.modules.keys()\n"
        "assert package.ObjectDetector('memory').objects() == {}\n"
        "assert not {'torch', 'rclpy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
