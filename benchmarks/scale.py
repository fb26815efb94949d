"""How teaching and detecting slow down as the memory grows. The taught features are synthetic."""

import resource
from collections.abc import Iterator
from statistics import median

import cv2
import numpy as np
import torch
from torch.nn.functional import normalize

from benchmarks.common import seconds, table, until
from benchmarks.rig import Client, command_line, ros_context, started
from benchmarks.suites import scratch_learner
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.realtime import freeze_garbage_collection
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.lessons import StoredLesson
from fewshot_detection_ros.memory.spool import View
from fewshot_detection_ros.perception.networks import REGIONS, Networks
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.service.edits import Remove, Undo
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.sharing import Merge
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.teaching.sampling import DEFAULT_FRAMES

PICTURE_RGB = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
SIZES = (10, 50, 100, 500)  # objects, each from one lesson


def lesson(number: int, length: int, channels: int) -> Iterator[View]:
    """One object before a room that all lessons share, with noise on both."""
    room = torch.randn(REGIONS, channels, generator=torch.Generator().manual_seed(0))
    chance = torch.Generator().manual_seed(1 + number)
    room[0] = torch.randn(channels, generator=chance) + room[1]  # it has a look-alike
    corners = torch.rand(REGIONS, 2, generator=chance) * 48
    boxes_xyxy = torch.cat([corners, corners + 8], dim=1)
    objects = Detections.of(boxes_xyxy[0], [f"object {number}"])
    noise = 0.6 * torch.randn(REGIONS + length, channels, generator=chance)
    for frame in range(length):
        features = normalize(room + noise[frame : frame + REGIONS])
        regions = Regions(boxes_xyxy, torch.linspace(0, -4, REGIONS), features)
        pixels = np.roll(PICTURE_RGB, (number, frame), axis=(0, 1))[:64, :64]
        yield View(
            cv2.imencode(".jpg", pixels)[1].tobytes(),
            objects,
            Detections.empty(),
            regions.to_bytes(),
        )


def adding_s(learner: Learner, views: Iterator[View]) -> float:
    taken = seconds(learner.apply, Teach(list(views)))
    learner.apply(Undo())
    return taken


def delivery_s(learner: Learner) -> float:
    """From the start of a `learner` process until a `detector` process uses its model."""
    keep_dds_on_loopback()
    with (
        started(command_line("detector", "/scale")),
        ros_context() as context,
        Client(context, "/scale") as client,
    ):
        until(lambda: client.count_subscribers("/scale/model"))
        with started(command_line("learner", "/scale", memory=learner.memory.folder)):
            return seconds(client.wait_for_model, learner.model().version)


def filled(learner: Learner, objects: int) -> None:
    channels = learner.networks.layout.channels
    lessons = (lesson(n, DEFAULT_FRAMES, channels) for n in range(objects))
    learner.apply(Merge((StoredLesson(), views) for views in lessons))


def measure(networks: Networks, objects: int) -> list[object]:
    channels = networks.layout.channels
    with scratch_learner(on=networks) as learner:
        teaching = seconds(filled, learner, objects)
        learner.apply(Remove(1))  # to make room for one
        lessons = (
            lesson(objects + n, DEFAULT_FRAMES, channels) for n in range(3 if objects <= 100 else 1)
        )
        adding = median(adding_s(learner, views) for views in lessons)
        model, delivering = learner.model(), delivery_s(learner)
    detector = Detector(networks, model)
    detecting = median(seconds(detector.detect, PICTURE_RGB) for _ in range(5))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    size_mb = len(model.to_bytes()) / 1e6
    return [objects, teaching, adding, size_mb, delivering, peak_gb, round(1000 * detecting)]


def main() -> None:
    networks = Networks.load(NetworkSettings())
    freeze_garbage_collection()  # as the learner node does
    table(
        "A growing memory",
        [
            "Objects",
            "Teaching them all (s)",
            "Last frame to new model (s)",
            "Model (MB)",
            "Learner's start to detector, over DDS (s)",
            "Peak (GB)",
            "Detect (ms)",
        ],
        (measure(networks, objects) for objects in SIZES),
    )


if __name__ == "__main__":
    main()
