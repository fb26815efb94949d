import sqlite3
import tracemalloc
from contextlib import closing

import cv2
import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags import BagTopics, DetectionsWriter, is_bag, read_frames
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.types import BOXES, ros2_types


def storage(path):
    return path if path.is_file() else next(path.glob("lesson*"))


def test_every_picture_comes_in_order(recording, form):
    for our_own in ("/debug_image", "/teacher_image/compressed", "/robot/masks"):
        recording.images(range(5), our_own)
    path = recording.images(range(5)).depth(range(5)).save(form)
    frames = list(read_frames(path))
    assert [frame.name for frame in frames] == [f"{path}#{index}" for index in range(5)]
    assert [frame.stamp_ns for frame in frames] == list(map(recording.stamp_ns, range(5)))
    assert np.array_equal(frames[3].image_rgb, recording.picture(3))


def test_a_bag_is_never_loaded_whole(recording, form):
    path = recording.images(range(300)).boxes(range(300), "/truth", "mug").save(form)
    tracemalloc.start()
    count = sum(1 for _ in read_frames(path, labelled=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < storage(path).stat().st_size / 2


@pytest.mark.parametrize("late", [-0.5, 0.3, 1000])
def test_labelled_boxes_are_the_truth_whenever_they_were_recorded(recording, form, late, caplog):
    labelled = [0, 1, *range(3, 70)]
    recording.images(range(70)).boxes(labelled, "/truth", "mug", late)
    path = recording.boxes(range(5), "/detections", "cup").boxes(range(5)).save(form)
    frames = list(read_frames(path, labelled=True))
    assert [f.objects.boxes_xyxy.tolist() for f in frames] == [[recording.box(i)] for i in labelled]
    assert frames[0].objects.labels[0] == ("7" if form == "ros1" else "mug")
    assert "left out 1 pictures" in caplog.text


@pytest.mark.parametrize("form", ["mcap", "sqlite3"])
def test_a_bag_with_no_metadata_file(recording, form):
    path = recording.images(range(3)).save(form)
    (path / "metadata.yaml").unlink()
    assert is_bag(path)
    assert len(list(read_frames(path))) == len(list(read_frames(storage(path)))) == 3


def test_a_bag_from_humble_has_no_type_definitions(recording):
    path = recording.images(range(3)).boxes(range(3), "/truth", "mug").save("sqlite3")
    with closing(sqlite3.connect(storage(path))) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert [f.objects.labels[0] for f in read_frames(path, labelled=True)] == ["mug"] * 3


@pytest.mark.parametrize(
    ("topics", "cause"),
    [
        ({}, "give --image-topic, one of /back/image, /front/image"),
        ({"image": "/rgb"}, r"no messages on /rgb; it has /back/image \(Image\), /detections"),
        ({"image": "detections"}, "/detections holds vision_msgs/msg/Detection2DArray"),
        ({"image": "front/image"}, "no topic of labelled boxes; it has /back/image"),
        ({"image": "front/image", "truth": "detections"}, "stamps on /detections and /front/image"),
        (
            {"image": "front/image", "truth": "teacher_box"},
            "message 0 on /teacher_box: a box has no",
        ),
    ],
)
def test_topics_are_never_guessed(recording, topics, cause):
    recording.images([0], "/front/image").images([0], "/back/image").boxes([0])
    path = recording.boxes([50], "/detections", "mug").save()
    with pytest.raises(FewshotError, match=cause):
        list(read_frames(path, BagTopics(**topics), labelled=True))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_bag_names_the_file(recording, form, kept):
    path = recording.images(range(10)).save(form)
    data = storage(path).read_bytes()
    storage(path).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(FewshotError, match=f"^{path}: the bag is truncated[^\n]*$"):
        list(read_frames(path))


def test_a_malformed_picture_names_its_message(recording):
    recording.images(range(3)).messages[1][2].encoding = "hsv8"
    with pytest.raises(FewshotError, match=r"lesson: message 1 on /camera/image: .*'hsv8'"):
        list(read_frames(recording.save()))


def test_a_missing_bag(tmp_path):
    with pytest.raises(FewshotError, match=r"gone\.bag: there is no such bag"):
        list(read_frames(tmp_path / "gone.bag"))


def test_a_bag_of_detections(recording, tmp_path):
    frames = list(read_frames(recording.images(range(2)).save()))
    found = Detections.of([[1, 2, 30, 40], [5, 6, 7, 8]], ["茶碗", "<b>"], [0.75, 0.5], [3, -1])
    with DetectionsWriter(tmp_path / "out") as writer:
        writer.write(frames[0], found)
        writer.write(frames[1], Detections.empty())
    with Bag(tmp_path / "out") as bag:
        first, second = map(bag.message, bag.records(["/detections"]))
    assert (messages.stamp_ns(first.header), first.header.frame_id) == (
        frames[0].stamp_ns,
        "camera",
    )
    for name, values in vars(messages.detections(first)).items():
        assert np.array_equal(values, getattr(found, name))
    assert second.detections == []
    with pytest.raises(FewshotError, match="exists already"):
        DetectionsWriter(tmp_path / "out")


def test_our_boxes_are_those_of_vision_msgs():
    upstream = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    assert ros2_types().hash_rihs01(BOXES) == upstream


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("ait/images", [(2, 2, 3)] * 3), ("fiducials/aruco_images.bag", [(960, 1280, 3)])],
)
def test_bags_recorded_by_others(data, name, shapes):
    assert [frame.image_rgb.shape for frame in read_frames(data / "bags" / name)] == shapes


@pytest.mark.parametrize("camera", ["hand_color", "hand_mono", "frontleft"])
def test_a_real_robot_s_compressed_pictures_match_its_raw_ones(data, camera):
    folder, topic = data / "bags/ctu_vras", f"/spot/camera/{camera}/image"
    (raw,) = read_frames(folder / "raw.bag", BagTopics(image=topic))
    (jpeg,) = read_frames(folder / "compressed.bag", BagTopics(image=f"{topic}/compressed"))
    difference = raw.image_rgb.astype(np.float32) - jpeg.image_rgb
    assert np.abs(cv2.blur(difference, (8, 8))).mean() < 1


@pytest.mark.parametrize("transport", ["compressed", "compressedDepth"])
def test_a_real_robot_s_compressed_depth_matches_its_raw_one(data, transport):
    def depth(name, suffix):
        with Bag(data / f"bags/ctu_vras/{name}.bag") as bag:
            (record,) = bag.records([f"/spot/depth/frontleft/image{suffix}"])
            return encodings.depth_m(bag.message(record))

    raw = depth("raw", "")
    assert 1 < np.nanmedian(raw) < 3
    np.testing.assert_array_equal(depth(transport, f"/{transport}"), raw)
