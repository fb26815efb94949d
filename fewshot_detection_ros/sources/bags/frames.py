"""A bag's pictures as frames, with a topic of labelled boxes as their truth."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags.camera import RecordedDepth
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import BagTopics, TopicFinder
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pairing import Pairer

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RecordedFrame(Frame):
    frame_id: str = ""  # the camera's TF frame


def read_frames(
    path: str | Path, topics: BagTopics | None = None, *, labelled: bool = False
) -> Iterator[Frame]:
    """Every picture in order, named "PATH#INDEX"; or, if `labelled`, those that have a truth.

    An empty array is a truth, which says that nothing is there. No message at all says nothing.
    """
    with Bag(path) as bag:
        finder = TopicFinder(bag, topics or BagTopics())
        image_topic = finder.image()
        truths = {}
        if labelled:
            truths = _truths(bag, image_topic, finder.truth() or finder.refuse("labelled boxes"))
        white = _white_level(bag, image_topic)
        depths = RecordedDepth(path, finder.given)
        for index, record in enumerate(bag.records([image_topic])):
            if labelled and index not in truths:
                continue
            message = bag.message(record)
            with _naming(bag, image_topic, index):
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
    """Of all its 16-bit pictures, so that the first are as bright as the last."""
    white = encodings.WhiteLevel()
    for record in bag.records([topic]):
        with suppress(FewshotError):  # it is named when its turn comes
            encodings.image_rgb(bag.message(record), white)
        if white.bits in (0, 16):
            break
    return white


def _truths(bag: Bag, image_topic: str, truth_topic: str) -> dict[int, Detections]:
    """The boxes by their picture's index, from a pass that keeps no picture."""
    events: list[tuple[int, int | Detections]] = []
    image_stamps: list[int] = []
    for record in bag.records([image_topic, truth_topic]):
        message = bag.message(record)
        stamp_ns = messages.stamp_ns(message.header) or record.time_ns
        if record.topic == image_topic:
            events.append((stamp_ns, len(image_stamps)))
            image_stamps.append(stamp_ns)
            continue
        with _naming(bag, truth_topic, len(events) - len(image_stamps)):
            boxes = messages.detections(message)
            if "" in boxes.labels:
                raise FewshotError("a box has no class_id")
        events.append((stamp_ns, boxes))
    if all(earlier < later for earlier, later in pairwise(image_stamps)):
        events.sort(key=lambda event: event[0])  # labels may have been recorded long afterwards

    pairer = Pairer[int, Detections]()
    pairs = []
    for stamp_ns, item in events:
        pairs += (
            pairer.add_first(stamp_ns, item)
            if isinstance(item, int)
            else pairer.add_second(stamp_ns, item)
        )
    truths = dict(pairs + pairer.finish())
    if not truths:
        raise FewshotError(f"{bag.path}: the stamps on {truth_topic} and {image_topic} differ")
    if left_out := len(image_stamps) - len(truths):
        _log.warning("%s: left out %d pictures with nothing on %s", bag.path, left_out, truth_topic)
    return truths


@contextmanager
def _naming(bag: Bag, topic: str, index: int) -> Iterator[None]:
    try:
        yield
    except FewshotError as error:
        raise FewshotError(f"{bag.path}: message {index} on {topic}: {error}") from error
