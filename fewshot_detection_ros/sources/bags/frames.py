"""Reads a bag's pictures as frames with their truth, and writes their detections as a bag."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Final

from rosbags.rosbag2 import StoragePlugin, Writer

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags.camera import RecordedDepth
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder
from fewshot_detection_ros.sources.bags.types import BOXES, new_boxes, new_header, ros2_types
from fewshot_detection_ros.sources.files import about
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pairing import Pairer

_log = logging.getLogger(__name__)
_FORMAT_VERSION: Final = 8  # the later one writes QoS in a way that Humble cannot read


@dataclass(frozen=True, eq=False)
class RecordedFrame(Frame):
    frame_id: str = ""  # the camera's TF frame


def read_frames(
    path: str | Path, topics: BagTopics | None = None, *, labelled: bool = False
) -> Iterator[Frame]:
    """Yields each picture in order, named "PATH#INDEX"; if `labelled`, only those with a truth.

    An empty array is a truth, which says that nothing is there. A missing message is not.
    """
    with Bag(path) as bag:
        finder = TopicFinder(bag, topics or BagTopics())
        image_topic = finder.image()
        truths = {}
        if labelled:
            truth_topic = finder.truth() or finder.refuse("labelled boxes")
            truths = _read_truths(bag, image_topic, truth_topic)
        white = _white_level(bag, image_topic)
        depths = RecordedDepth(path, finder.given)
        for index, record in enumerate(bag.records([image_topic])):
            if labelled and index not in truths:
                continue
            message = bag.message(record)
            with about(f"{bag.path}: message {index} on {image_topic}"):
                image_rgb = encodings.image_rgb(message, white)
            yield RecordedFrame(
                image_rgb,
                truths.get(index, Detections.empty()),
                name=f"{path}#{index}",
                stamp_ns=messages.stamp_ns(message.header),
                depth=partial(depths.at, messages.stamp_ns(message.header)),
                frame_id=message.header.frame_id,
            )


def _white_level(bag: Bag, topic: str) -> encodings.WhiteLevel:
    """Finds the white level of all 16-bit pictures, so that the first are as bright as the last."""
    white = encodings.WhiteLevel()
    for record in bag.records([topic]):
        with suppress(FewshotError):  # reported later, when it is read in order
            encodings.image_rgb(bag.message(record), white)
        if white.bits in (0, 16):
            break
    return white


def _read_truths(bag: Bag, image_topic: str, truth_topic: str) -> dict[int, Detections]:
    """Returns the true boxes by their picture's index, from a pass that keeps no picture."""
    events: list[tuple[int, int | Detections]] = []
    image_stamps_ns: list[int] = []
    for record in bag.records([image_topic, truth_topic]):
        message = bag.message(record)
        stamp_ns = messages.stamp_ns(message.header) or record.time_ns
        if record.topic == image_topic:
            events.append((stamp_ns, len(image_stamps_ns)))
            image_stamps_ns.append(stamp_ns)
            continue
        with about(f"{bag.path}: message {len(events) - len(image_stamps_ns)} on {truth_topic}"):
            boxes = messages.detections(message)
            if "" in boxes.labels:
                raise FewshotError("a box has no class_id")
        events.append((stamp_ns, boxes))
    if all(earlier < later for earlier, later in pairwise(image_stamps_ns)):
        events.sort(key=lambda event: event[0])  # labels may have been recorded long afterwards

    pairer = Pairer[int, Detections]()
    pairs = []
    for stamp_ns, item in events:
        if isinstance(item, int):
            pairs += pairer.add_first(stamp_ns, item)
        else:
            pairs += pairer.add_second(stamp_ns, item)
    truths = dict(pairs + pairer.finish())
    if not truths:
        raise FewshotError(f"{bag.path}: the stamps on {truth_topic} and {image_topic} differ")
    if left_out := len(image_stamps_ns) - len(truths):
        _log.warning("%s: left out %d pictures with nothing on %s", bag.path, left_out, truth_topic)
    return truths


class DetectionsWriter:
    """A context manager that writes /detections as an mcap bag, to play beside the original."""

    def __init__(self, path: str | Path) -> None:
        if Path(path).exists():
            raise FewshotError(f"{path} exists already, and a bag is never overwritten")
        self._writer = Writer(path, version=_FORMAT_VERSION, storage_plugin=StoragePlugin.MCAP)

    def __enter__(self) -> "DetectionsWriter":
        try:
            self._writer.open()
        except OSError as error:
            raise FewshotError(f"{self._writer.path}: {error.strerror}") from error
        self._topic = self._writer.add_connection("/detections", BOXES, typestore=ros2_types())
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()  # after an error too: what was written so far stays readable

    def write(self, frame: Frame, detections: Detections) -> None:
        """Records the detections at the picture's stamp, with the picture's header."""
        stamp_ns = frame.stamp_ns or 0
        frame_id = frame.frame_id if isinstance(frame, RecordedFrame) else ""
        message = new_boxes(new_header(stamp_ns, frame_id), detections)
        self._writer.write(self._topic, stamp_ns, ros2_types().serialize_cdr(message, BOXES))
