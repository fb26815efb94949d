"""What a large picture's tiles cost as it changes, and how cameras share one process."""

import time
from itertools import islice
from statistics import median

import numpy as np
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from benchmarks.common import seconds, table
from benchmarks.handheld_camera import RATE_HZ, paced, to_and_fro
from benchmarks.rig import Client, command_line, ros_context, started
from benchmarks.suites import frames, lesson_of, scratch_learner, taught
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.demo.processes import keep_dds_on_loopback
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.nodes.conversions import image_message
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.streaming.frame_cache import FrameCache

PICTURES = 3
WARM_UP_S, STREAM_S = 4, 20


def tiled_passes_ms() -> list[list[object]]:
    networks = Networks.load(NetworkSettings())
    detector = Detector(networks, taught(frames(lesson_of("bolts_1080p"))))

    def passes_s(image_rgb: np.ndarray) -> list[float]:
        changed_rgb = image_rgb.copy()
        changed_rgb[100:200, 100:200] = 255 - image_rgb[100:200, 100:200]
        reuse, taken_s = None, []
        for each in (image_rgb, changed_rgb):
            reuse = FrameCache(networks, reuse)
            taken_s.append(seconds(detector.examine, each, None, reuse))
        return taken_s

    tests = islice(frames("bolts_1080p/test.json"), PICTURES)
    columns = zip(*(passes_s(frame.image_rgb) for frame in tests), strict=True)
    names = "All of it is new", "One corner has changed"
    return [[name, round(1000 * median(each))] for name, each in zip(names, columns, strict=True)]


def shared(memory: object, version: int, more_cameras: list[str]) -> list[object]:
    """Every camera shows `handheld` at 30 Hz."""
    given = {"more_cameras": ",".join(more_cameras)} if more_cameras else {}
    with (
        started(command_line("pipeline", "/cameras", memory=memory, **given)),
        ros_context() as context,
        Client(context, "/cameras") as client,
    ):
        client.wait_for_model(version)
        places = ["", *(f"{name}/" for name in more_cameras)]
        answers = [client.listen(Detection2DArray, f"{place}detections") for place in places]
        cameras = [client.advertise(Image, f"{place}image") for place in places]
        sent, shown = [], to_and_fro(list(frames("handheld/test.json")))
        for frame in paced(islice(shown, RATE_HZ * (WARM_UP_S + STREAM_S))):
            image = image_message(client.header(), frame.image_rgb)
            sent.append(messages.stamp_ns(image.header))
            for camera in cameras:
                camera.publish(image)
        time.sleep(2)
    counted = set(sent[RATE_HZ * WARM_UP_S :])

    def shares(keep) -> str:
        stamps = ({messages.stamp_ns(m.header) for m in each if keep(m)} for each in answers)
        return ", ".join(f"{len(each & counted) / len(counted):.0%}" for each in stamps)

    return [len(places), shares(lambda _: True), shares(lambda message: message.detections)]


def main() -> None:
    table("A pass over a tiled 1920×1080 picture", ["", "ms"], tiled_passes_ms())
    keep_dds_on_loopback()
    with scratch_learner() as learner:
        version = learner.apply(Teach(frames(lesson_of("handheld")))).model_version
        table(
            "Cameras on one `pipeline`",
            ["Cameras", "Frames answered", "With a box"],
            (shared(learner.memory.folder, version, each) for each in ([], ["rear"])),
        )


if __name__ == "__main__":
    main()
