"""Bags as rosbag2, image_transport and the RealSense Viewer write them."""

import gzip
import shutil
import sqlite3
import struct
from contextlib import closing

import cv2
import numpy as np
import pytest
import zstandard
from mcap.writer import IndexType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import encodings
from fewshot_detection_ros.sources.bags import BagTopics, read_frames
from fewshot_detection_ros.sources.bags.camera import RecordedCamera
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.bags.types import new, new_header, ros2_types

IMAGE = "sensor_msgs/msg/Image"
STRANGERS = [  # a type, the encoding and text of its definition, and its messages' encoding
    ("robot/msg/Secret", "unknown", "", "cdr"),
    ("robot/msg/Odd", "ros2msg", "this is = no definition", "cdr"),
    ("robot/srv/Add_Event", "ros2msg", "int64 a\n---\nint64 sum", "cdr"),
    ("foxglove.Log", "protobuf", "\x08", "protobuf"),
]


def assert_holds(path, recording, count=3):
    pictures = [frame.image_rgb for frame in read_frames(path)]
    np.testing.assert_array_equal(pictures, [recording.picture(index) for index in range(count)])


def edit(bag, *statements):
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
        database.create_function("zstd", 1, zstandard.compress)
        for statement in statements:
            database.execute(*statement)


@pytest.mark.parametrize(("name", "language", "text", "encoding"), STRANGERS)
def test_an_unrelated_topic_in_sqlite(recording, name, language, text, encoding):
    bag = recording.images(range(3)).save("sqlite3")
    edit(
        bag,
        ("INSERT INTO topics VALUES (9, '/other', ?, ?, '', '')", (name, encoding)),
        ("INSERT INTO message_definitions VALUES (9, ?, ?, ?, '')", (name, language, text)),
        ("INSERT INTO messages VALUES (NULL, 9, 1, x'00')",),
    )
    assert_holds(bag, recording)


@pytest.mark.parametrize(
    "options",
    [{}, {"use_chunking": False}, {"use_statistics": False, "index_types": IndexType.NONE}],
    ids=["usual", "fastwrite", "no index"],
)
def test_unrelated_topics_in_mcap(recording, tmp_path, options):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, **options)
        writer.start()
        for name, language, text, encoding in STRANGERS:
            schema = writer.register_schema(name, language, text.encode())
            writer.add_message(writer.register_channel(name, encoding, schema), 1, b"\0", 1)
        schema = writer.register_schema(IMAGE, "unknown", b"")
        channel = writer.register_channel("/image", "cdr", schema)
        for time_ns, _, image in recording.images(range(3)).messages:
            writer.add_message(channel, time_ns, bytes(ros2_types().serialize_cdr(image, IMAGE)), 0)
        writer.finish()
    assert_holds(tmp_path / "a.mcap", recording)


@pytest.mark.parametrize("mode", ["file", "message"])
def test_a_compressed_bag_whose_recorder_was_killed(recording, mode):
    bag = recording.images(range(3)).save("sqlite3")
    (bag / "metadata.yaml").unlink()
    if mode == "message":
        edit(bag, ("UPDATE messages SET data = zstd(data)",))
    else:
        (file,) = bag.iterdir()
        file.with_suffix(".db3.zstd").write_bytes(zstandard.compress(file.read_bytes()))
        file.unlink()
    assert_holds(bag, recording)


def test_a_folder_s_name_may_hold_anything_and_its_files_must_all_be_there(recording, tmp_path):
    bag = shutil.move(recording.images(range(3)).save("sqlite3"), tmp_path / "run #1? 100%")
    assert_holds(bag, recording)
    next(bag.glob("*.db3")).unlink()
    with pytest.raises(FewshotError, match=r"its file lesson.*\.db3 is missing"):
        Bag(bag)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
@pytest.mark.parametrize("raw_too", [False, True])
def test_zstd_topics(recording, compress, raw_too):
    for time_ns, topic, raw in list(recording.images(range(3)).depth(range(3)).messages):
        fields = struct.pack("<IIBII", raw.height, raw.width, 0, raw.step, len(raw.encoding))
        data = np.frombuffer(fields + raw.encoding.encode() + compress(raw.data.tobytes()), "u1")
        zipped = new("sensor_msgs/CompressedImage", raw.header, "zstd", data)
        recording.messages.append((time_ns, f"{topic}/zstd", zipped))
    recording.messages = recording.messages[0 if raw_too else 6 :]
    assert_holds(path := recording.save(), recording)
    with Bag(path) as bag:
        depth = bag.message(next(bag.records([TopicFinder(bag, BagTopics()).depth()])))
    assert encodings.depth_m(depth)[60, 90] == pytest.approx(0.6)
    with pytest.raises(FewshotError, match=r"truncated|damaged"):
        encodings.depth_m(new("sensor_msgs/CompressedImage", raw.header, "zstd", data[:-30]))


def test_a_dark_16_bit_stream_keeps_one_brightness(recording):
    def make(header, index):
        samples = np.full((4, 4), 800, "<u2")
        samples[0, 0] = (1000, 1100, 900, 5000)[index]
        return new("sensor_msgs/Image", header, 4, 4, "mono16", 0, 8, samples.view("u1").ravel())

    frames = read_frames(recording.add("/image", range(4), make).save())
    assert [frame.image_rgb[3, 3, 0] for frame in frames] == [12] * 4
    white = encodings.WhiteLevel()
    live = [encodings.image_rgb(make(new_header(0, ""), n), white)[3, 3, 0] for n in (1, 0, 1, 2)]
    assert live == [50] * 4


@pytest.mark.parametrize("units_m", [None, 0.001, 0.0001])
def test_the_realsense_viewer_s_depth_is_found_scaled_and_registered(tmp_path, units_m):
    """The colour camera stands 5 cm to the left of the depth camera, which is the reference."""
    store = get_typestore(Stores.ROS1_NOETIC)

    def made(name, *fields):
        return store.types[name.replace("/", "/msg/")](*fields)

    header = made("std_msgs/Header", 0, made("builtin_interfaces/Time", 1, 0), "1")
    k, whole = (
        np.array([100.0, 0, 50, 0, 100, 40, 0, 0, 1]),
        made("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
    info = made(
        "sensor_msgs/CameraInfo",
        header,
        80,
        100,
        "",
        np.zeros(5),
        k,
        0 * k,
        np.zeros(12),
        0,
        0,
        whole,
    )
    depth = np.full((80, 100), 3 / (units_m or 0.001), "<u2")
    depth[30:50, 40:60] //= 6
    streams = {
        "sensor_0/Depth_0": ("mono16", depth, 0.0),
        "sensor_0/Infrared_1": ("8UC1", np.zeros((80, 100), "u1"), 0.0),
        "sensor_1/Color_0": ("rgb8", np.zeros((80, 100, 3), "u1"), 0.05),
    }
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        for stream, (encoding, pixels, x_m) in streams.items():
            image = made(
                "sensor_msgs/Image",
                header,
                80,
                100,
                encoding,
                0,
                pixels[0].nbytes,
                pixels.view("u1").ravel(),
            )
            move, turn = (
                made("geometry_msgs/Vector3", x_m, 0, 0),
                made("geometry_msgs/Quaternion", 0, 0, 0, 1),
            )
            place = made("geometry_msgs/Transform", move, turn)
            for topic, message in (
                ("image/data", image),
                ("info/camera_info", info),
                ("tf/0", place),
            ):
                kind = message.__msgtype__
                connection = writer.add_connection(
                    f"/device_0/{stream}/{topic}", kind, typestore=store
                )
                units = struct.pack("<f", units_m) if units_m and message is image else b""
                writer.write(connection, 1, bytes(store.serialize_ros1(message, kind)) + units)

    assert next(read_frames(tmp_path / "a.bag")).frame_id == "/device_0/Color_0"
    with Bag(tmp_path / "a.bag") as bag:
        camera = RecordedCamera(bag, TopicFinder(bag, BagTopics()))
        (record,) = bag.records(["/device_0/sensor_0/Depth_0/image/data"])
        (pending,) = camera.rig.add(camera.roles[record.topic], bag.message(record))
    depth_m = cv2.resize(pending.read().depth_m, (100, 80), interpolation=cv2.INTER_NEAREST)
    near = np.flatnonzero(np.isclose(depth_m[40], 0.5, atol=0.001))
    assert (near.min(), near.max()) == pytest.approx((50, 69), abs=1.5)


def test_the_reported_viewer_recording(data):
    with Bag(path := data / "reports/realsense-viewer-bag/viewer.bag") as bag:
        assert "Depth_0" in TopicFinder(bag, BagTopics()).depth()
    assert [frame.image_rgb.shape for frame in read_frames(path)] == [(120, 160, 3)] * 2
