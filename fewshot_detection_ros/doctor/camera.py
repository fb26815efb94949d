"""Checks whether a live camera would serve the nodes, and gives the line that launches them.

Its topics are chosen, and its depth is aligned, by the code that does so for a bag.
"""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.doctor import Finding, Level
from fewshot_detection_ros.sources import encodings
from fewshot_detection_ros.sources.bags.camera import RecordedCamera
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder
from fewshot_detection_ros.sources.depth import DepthRig
from fewshot_detection_ros.sources.files import about
from fewshot_detection_ros.sources.pairing import Pairer

if TYPE_CHECKING:  # importing it loads ROS
    from fewshot_detection_ros.nodes.survey import Survey

SLOW_HZ = 4.0  # a lesson takes two frames a second, and tracking needs more
STREAMS = ("image", "right/image", "depth", "disparity")
LAUNCH_ROLES = (*STREAMS, "camera_info", "depth/camera_info", "right/camera_info")


def camera(survey: "Survey", topics: BagTopics, seconds: float) -> Iterator[Finding]:
    for topic in survey.silent:
        yield Finding("warning", "camera", f"{topic} is advertised, but nothing arrives on it")
    if not survey.has_pictures:
        text = "no pictures arrive; start its driver, with the same ROS_DOMAIN_ID"
        yield Finding("warning", "camera", text)
        return
    try:
        recorded = RecordedCamera(survey, TopicFinder(survey, topics))
        by_role = {role: topic for topic, role in recorded.roles.items()}
        streams = {role: by_role[role] for role in STREAMS if role in by_role}
        survey.listen(streams.values(), seconds)
        for role, topic in streams.items():
            yield from _check_stream(survey, role, topic, seconds)
        if recorded.colour_alone:
            text = "there is none, so lessons go by colour alone, with no 3D"
            yield Finding("warning", "depth", text)
        else:
            yield from _check_depth(survey, recorded.rig, streams)
        yield Finding("ok", "launch", _launch_line(by_role))
    except FewshotError as error:
        yield Finding("fault", "camera", str(error))


def _check_stream(survey: "Survey", role: str, topic: str, seconds: float) -> Iterator[Finding]:
    message = survey.latest(topic)
    rate_hz = len(survey.stamps_ns[topic]) / seconds
    decoders = {"depth": encodings.depth_m, "disparity": encodings.disparity_depth_m}
    with about(topic):
        height, width = decoders.get(role, encodings.image_rgb)(message).shape[:2]
    qos = "best effort" if topic in survey.best_effort else "reliable"
    text = f"{topic}: {width}x{height} at {rate_hz:.0f} Hz, {qos}, in {message.header.frame_id!r}"
    yield Finding("ok", role, text)
    if rate_hz < SLOW_HZ:
        lossy = "; best effort loses large pictures, so make the camera reliable"
        advice = lossy if topic in survey.best_effort else ""
        yield Finding("warning", role, f"that is slow{advice}")


def _check_depth(survey: "Survey", rig: DepthRig, streams: dict[str, str]) -> Iterator[Finding]:
    image_topic, other_topic = streams.values()
    if rig.camera is None:
        yield Finding("warning", "camera_info", "there is no calibration, which 3D needs")

    pairer = Pairer[int, int]()
    pairs = 0
    arrivals = sorted((s, topic) for topic in streams.values() for s in survey.stamps_ns[topic])
    for stamp_ns, topic in arrivals:
        add = pairer.add_first if topic == image_topic else pairer.add_second
        pairs += len(add(stamp_ns, 0))
    if not pairs + len(pairer.finish()):
        text = f"no stamp on {other_topic} is within 20 ms of one on {image_topic}"
        yield Finding("fault", "stamps", f"{text}; turn the driver's synchronisation on")

    pending = [each for role, t in streams.items() for each in rig.add(role, survey.latest(t))]
    for depth in pending[-1:]:
        coverage = np.isfinite(depth.read().depth_m).mean()
        how = "registered through TF" if rig.is_other_sensor(depth.header) else "aligned"
        level: Level = "ok" if coverage else "warning"
        text = f"depth is {how}, and covers {coverage:.0%} of the picture"
        yield Finding(level, "alignment", text)


def _launch_line(by_role: dict[str, str]) -> str:
    source = next((role for role in ("depth", "disparity") if role in by_role), "colour")
    given = {role.replace("/", "_"): by_role[role] for role in by_role if role in LAUNCH_ROLES}
    given["source"] = "stereo" if "right/image" in by_role else source
    words = (f"{name}:={value}" for name, value in given.items())
    return shlex.join(["ros2", "launch", "fewshot_detection_ros", "fewshot.launch.xml", *words])
