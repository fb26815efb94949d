"""Whether a live camera would serve the nodes, and the line that launches them on it.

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
from fewshot_detection_ros.sources.pairing import Pairer

if TYPE_CHECKING:  # it brings ROS
    from fewshot_detection_ros.nodes.survey import Survey

SLOW_HZ = 4.0  # a lesson takes two frames a second, and tracking needs more
STREAMS = ("image", "right/image", "depth", "disparity")
ARGUMENTS = {role: role.replace("/", "_") for role in (*STREAMS, *RecordedCamera.CALIBRATION[:3])}


def camera(survey: "Survey", topics: BagTopics, seconds: float) -> Iterator[Finding]:
    for topic in survey.silent:
        yield Finding("warning", "camera", f"{topic} is advertised, but nothing arrives on it")
    if not survey.has_pictures:
        text = "no pictures arrive; start its driver, with the same ROS_DOMAIN_ID"
        yield Finding("warning", "camera", text)
        return
    try:
        found = RecordedCamera(survey, TopicFinder(survey, topics))
        by_role = {role: topic for topic, role in found.roles.items()}
        streams = {role: by_role[role] for role in STREAMS if role in by_role}
        survey.listen(streams.values(), seconds)
        for role, topic in streams.items():
            yield from _stream(survey, role, topic, seconds)
        yield from _distance(survey, found, streams)
        yield Finding("ok", "launch", _launch_line(by_role))
    except FewshotError as error:
        yield Finding("fault", "camera", str(error))


def _stream(survey: "Survey", role: str, topic: str, seconds: float) -> Iterator[Finding]:
    message = survey.latest(topic)
    rate_hz = len(survey.stamps_ns[topic]) / seconds
    decoders = {"depth": encodings.depth_m, "disparity": encodings.disparity_depth_m}
    try:
        height, width = decoders.get(role, encodings.image_rgb)(message).shape[:2]
    except FewshotError as error:
        raise FewshotError(f"{topic}: {error}") from error
    qos = "best effort" if topic in survey.best_effort else "reliable"
    text = f"{topic}: {width}x{height} at {rate_hz:.0f} Hz, {qos}, in {message.header.frame_id!r}"
    yield Finding("ok", role, text)
    if rate_hz < SLOW_HZ:
        lossy = "; best effort loses large pictures, so make the camera reliable"
        yield Finding(
            "warning", role, f"that is slow{lossy if topic in survey.best_effort else ''}"
        )


def _distance(
    survey: "Survey", found: RecordedCamera, streams: dict[str, str]
) -> Iterator[Finding]:
    if found.colour_alone:
        yield Finding(
            "warning", "depth", "there is none, so lessons go by colour alone, with no 3D"
        )
        return
    (image_topic, other_topic) = streams.values()
    rig = found.rig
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
        known = np.isfinite(depth.read().depth_m).mean()
        how = "registered through TF" if rig.is_other_sensor(depth.header) else "aligned"
        level: Level = "ok" if known else "warning"
        yield Finding(level, "alignment", f"depth is {how}, and covers {known:.0%} of the picture")


def _launch_line(by_role: dict[str, str]) -> str:
    source = next((role for role in ("depth", "disparity") if role in by_role), "colour")
    given = {ARGUMENTS[role]: topic for role, topic in by_role.items() if role in ARGUMENTS}
    given["source"] = "stereo" if "right/image" in by_role else source
    words = (f"{name}:={value}" for name, value in given.items())
    return shlex.join(["ros2", "launch", "fewshot_detection_ros", "fewshot.launch.xml", *words])
