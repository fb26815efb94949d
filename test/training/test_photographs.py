"""The real networks, on real pictures."""

from dataclasses import replace

import cv2
import numpy as np
from skimage.data import astronaut

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.tally import Tally
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import read_picture


def detector_of(frames, networks, folder):
    learner = Learner(Memory(folder), networks)
    learner.apply(Teach(frames))
    return Detector(networks, learner.model())


def test_a_white_ball_is_not_the_blue_one_in_any_light(data, networks, tmp_path):
    toys = {}
    for frame in read_dataset(data / "icub" / "teach.json"):
        toys.setdefault(frame.objects.labels[0], []).append(frame)
    detector = detector_of(toys["bball"][:6], networks, tmp_path)
    for gains in ((1, 1, 1), (0.6, 0.6, 0.6), (1, 0.87, 0.65)):
        blue, white = (
            (toys[toy][8].image_rgb * gains).astype(np.uint8) for toy in ("bball", "wball")
        )
        assert (list(detector.detect(blue).labels), len(detector.detect(white))) == (["bball"], 0)


def test_boxes_that_take_in_the_forearm_teach_the_can(data, networks, tmp_path):
    frames = read_dataset(data / "handheld" / "teach.json")
    loose = (
        replace(
            f, objects=Detections.of(f.objects.boxes_xyxy + np.array([-5, -50, 130, 0]), ["can"])
        )
        for f in frames[20:44:4]
    )
    found = detector_of(loose, networks, tmp_path).detect(frames[44].image_rgb)
    assert iou(found.boxes_xyxy[:1], frames[44].objects.boxes_xyxy).item() > 0.5


def test_a_close_up_needs_no_box(data, networks, tmp_path):
    cards = [f for f in read_dataset(data / "cards" / "teach.json")[:12] if len(f.objects) == 1][:3]
    whole = (Detections.of([0, 0, *f.image_rgb.shape[1::-1]], ["card"]) for f in cards)
    unboxed = (replace(f, objects=box) for f, box in zip(cards, whole, strict=True))
    found = detector_of(unboxed, networks, tmp_path).detect(cards[0].image_rgb)
    assert iou(found.boxes_xyxy[:1], cards[0].objects.boxes_xyxy).item() > 0.8


def test_one_object_in_clutter_gets_one_box(data, networks, tmp_path):
    folder = data / "reports" / "one-object-clutter"
    detector = detector_of(read_dataset(folder / "teach.json"), networks, tmp_path)
    found = detector.detect(read_picture(folder / "scene.jpg"))
    assert iou(found.boxes_xyxy, np.array([[378, 126, 512, 262]])).item() > 0.5


def test_a_box_on_a_face_teaches_the_face(networks, tmp_path):
    def seen(scale, shift):
        picture = cv2.warpAffine(astronaut(), np.c_[scale * np.eye(2), [shift, 0]], (640, 480))
        box_xyxy = scale * np.array([175, 65, 275, 175]) + (shift, 0, shift, 0)
        return Frame(picture, Detections.of(box_xyxy, ["face"]))

    detector, test = detector_of([seen(0.8, 0), seen(0.9, 20)], networks, tmp_path), seen(0.7, 90)
    assert iou(detector.detect(test.image_rgb).boxes_xyxy, test.objects.boxes_xyxy).item() > 0.6


def test_small_bolts_are_found_in_tiles(data, networks, tmp_path):
    lesson = read_dataset(data / "bolts_1080p" / "teach_all_boxes.json")[0]
    test, tally = read_dataset(data / "bolts_1080p" / "test.json")[0], Tally()
    tally.add(test, detector_of([lesson], networks, tmp_path).detect(test.image_rgb))
    assert tally.decisions("bolt", "washer").f1 > 0.6
