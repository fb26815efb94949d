import json
from contextlib import closing
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from rosbags import rosbag2

from fewshot_detection_ros.cli import main
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.sources.bags.types import new, new_boxes, new_header, ros2_types
from fewshot_detection_ros.sources.pictures import write_picture
from fewshot_detection_ros.sources.videos import VideoWriter


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one line with which a mistake ends."""
        assert self.status != 0
        assert "Traceback" not in self.err
        *_, last = self.err.splitlines()
        assert last.startswith("error: ")
        return last


@pytest.fixture
def fewshot(tmp_path, tiny_settings, capsys, monkeypatch):
    """Runs a command in `tmp_path`, with the memory `memory` and the tiny networks."""
    monkeypatch.chdir(tmp_path)
    tiny = [f"--{name.replace('_', '-')}={value}" for name, value in vars(tiny_settings).items()]

    def fewshot(command, *arguments):
        networks = [] if command in ("list", "export", "backup", "restore") else tiny
        status = main([command, "--memory=memory", *networks, *map(str, arguments)])
        return Run(status, *capsys.readouterr())

    return fewshot


class Stage:
    """Writes scenes in which a patterned square, one for each label, drifts before a wall."""

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def box(index):
        return [30 + 3 * index, 40, 78 + 3 * index, 88]

    def picture(self, label, index):
        wall = np.random.default_rng(0).integers(90, 140, (30, 40, 3), np.uint8)
        pattern = np.random.default_rng(list(label.encode())).integers(0, 256, (8, 8, 3), np.uint8)
        picture, (x1, y1, x2, y2) = cv2.resize(wall, (160, 120)), self.box(index)
        picture[y1:y2, x1:x2] = pattern.repeat(6, axis=0).repeat(6, axis=1)
        return picture

    def frames(self, name, label="mug", indices=range(2)):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        for index in indices:
            write_picture(self.folder / name / f"{index}.png", self.picture(label, index))
        return name

    def coco(self, name, labels=("mug", "can"), indices=range(2)):
        images, annotations = [], []
        for category, label in enumerate(labels):
            folder = self.frames(f"{name}/{category}", label, indices)
            for index in indices:
                image_id, bbox = len(images), [*self.box(index)[:2], 48, 48]
                images.append({"id": image_id, "file_name": f"{folder}/{index}.png"})
                annotations.append({"image_id": image_id, "category_id": category, "bbox": bbox})
        categories = [{"id": index, "name": label} for index, label in enumerate(labels)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (self.folder / f"{name}.json").write_text(json.dumps(document))
        return f"{name}.json"

    def video(self, name="clip.avi", count=6):
        with closing(VideoWriter(self.folder / name)) as writer:
            for index in range(count):
                writer.write(self.picture("mug", index))
        return name

    def bag(self, name="bag", count=3, said=None):
        """A frame a second, with the truth or, after something `said`, the teacher's box."""
        messages = [("/command", 0, new("std_msgs/String", said))] if said else []
        for index in range(count):
            time_ns = (index + 1) * 10**9
            header, pixels = new_header(time_ns, "camera"), self.picture("mug", index).ravel()
            image = new("sensor_msgs/Image", header, 120, 160, "rgb8", 0, 480, pixels)
            boxes = new_boxes(header, Detections.of(self.box(index), ["" if said else "mug"]))
            topic = "/teacher_box" if said else "/truth"
            messages += [("/image", time_ns, image), (topic, time_ns + 1, boxes)]
        store, connections = ros2_types(), {}
        with rosbag2.Writer(self.folder / name, version=8) as writer:
            for topic, time_ns, message in messages:
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                writer.write(connections[topic], time_ns, store.serialize_cdr(message, kind))
        return name


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture
def taught(fewshot, stage):
    """A memory that knows a mug and a can."""
    run = fewshot("teach", stage.coco("lesson"))
    assert run.status == 0, run.err


@pytest.fixture
def objects(fewshot):
    """What `list` says, as {label: frames}."""
    return lambda: {each["label"]: each["frames"] for each in fewshot("list", "--json").json[0]}


@pytest.fixture
def files(tmp_path):
    """The bytes of every file in a folder."""
    return lambda folder: {p: p.read_bytes() for p in (tmp_path / folder).rglob("*") if p.is_file()}
