import math

import numpy as np
import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.camera import Camera
from fewshot_detection_ros.sources import messages

sensor = pytest.importorskip("sensor_msgs.msg")
vision = pytest.importorskip("vision_msgs.msg")

K = [520.0, 0.0, 322.0, 0.0, 521.0, 242.0, 0.0, 0.0, 1.0]
P = [500.0, 0.0, 320.0, -60.0, 0.0, 501.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0]
CROP = sensor.RegionOfInterest(x_offset=100, y_offset=40, width=400, height=300)


def info(**fields):
    return sensor.CameraInfo(width=640, height=480, **fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"k": [math.nan] * 9}, None),
        ({"k": K}, Camera(520, 521, 322, 242, 640, 480)),
        ({"k": K, "p": P}, Camera(500, 501, 320, 240, 640, 480)),
        (
            {"k": K, "p": P, "roi": CROP, "binning_x": 2, "binning_y": 2},
            Camera(250, 250.5, 110, 100, 200, 150),
        ),
    ],
)
def test_camera(fields, expected):
    assert messages.camera(info(**fields)) == expected


def test_baseline():
    assert messages.baseline_m(info(p=P)) == pytest.approx(0.12)
    with pytest.raises(FewshotError, match="no baseline"):
        messages.baseline_m(info(k=K))


def detection(x=50.0, width=20.0, angle=0.0, hypotheses=(), track=""):
    box = vision.BoundingBox2D(size_x=width, size_y=10.0)
    box.center.position.x, box.center.position.y, box.center.theta = x, 30.0, angle
    named = [vision.ObjectHypothesis(class_id=label, score=score) for label, score in hypotheses]
    results = [vision.ObjectHypothesisWithPose(hypothesis=each) for each in named]
    return vision.Detection2D(bbox=box, results=results, id=track)


def read(*detections):
    return messages.detections(vision.Detection2DArray(detections=list(detections)))


def test_detections():
    assert len(read()) == 0
    found = read(
        detection(track="hand"),
        detection(angle=math.pi / 2, hypotheses=[("cup", 0.25), ("茶碗 ", 0.5)], track="7"),
    )
    np.testing.assert_allclose(found.boxes_xyxy, [[40, 25, 60, 35], [45, 20, 55, 40]])
    assert list(found.labels) == ["", "茶碗"]
    assert list(found.scores) == [1.0, 0.5]
    assert list(found.track_ids) == [-1, 7]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"width": 0.0}, "0x10 pixels"),
        ({"width": -5.0}, "-5x10 pixels"),
        ({"x": math.nan}, "nan"),
        ({"x": 1e300}, "not valid"),
        ({"angle": math.inf}, "not valid"),
        ({"hypotheses": [("cup", math.nan)]}, "score nan"),
        ({"hypotheses": [("x" * 201, 1.0)]}, "201 characters"),
    ],
)
def test_a_malformed_box_is_refused(fields, cause):
    with pytest.raises(FewshotError, match=cause):
        read(detection(**fields))
