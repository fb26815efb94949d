"""The cameras of a console that has no robot: a browser's own, or a recording."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.realtime import NewestWorker
from fewshot_detection_ros.sources import encodings, messages
from fewshot_detection_ros.sources.bags import BagTopics, is_bag
from fewshot_detection_ros.sources.bags.camera import RecordedCamera
from fewshot_detection_ros.sources.bags.reader import Bag
from fewshot_detection_ros.sources.bags.topics import TopicFinder
from fewshot_detection_ros.sources.depth import RecentDepths
from fewshot_detection_ros.sources.files import existing
from fewshot_detection_ros.sources.videos import DEFAULT_RATE_HZ, Video, is_video
from fewshot_detection_ros.streaming.scheduler import CameraFrame
from fewshot_detection_ros.teaching.lesson import Event
from fewshot_detection_ros.teaching.session import Session

LONGEST_GAP_S = 1.0  # a pause in a recording is cut to this


@dataclass(frozen=True)
class FrameSink:
    """Where a camera's frames go. A frame's header is its own JPEG, if it has one."""

    session: Session
    on_frame: Callable[[CameraFrame], None]
    on_error: Callable[[Exception], None]

    def add(self, stamp_ns: int, image_rgb: Array, jpeg: bytes = b"") -> None:
        self.session.add_picture(stamp_ns, image_rgb)
        self.on_frame(CameraFrame(jpeg, image_rgb, time.monotonic()))


class BrowserCamera:
    colour_alone = True

    def start(self, sink: FrameSink) -> None:
        def add(jpeg: bytes) -> None:
            if self._wanted:
                image_rgb = encodings.image_rgb(SimpleNamespace(format="jpeg", data=jpeg))
                sink.add(time.monotonic_ns(), image_rgb, jpeg)

        self._wanted = False
        self._worker = NewestWorker(add, sink.on_error)

    def run(self, wanted: bool) -> None:
        self._wanted = wanted

    def upload(self, jpeg: bytes) -> None:
        self._worker.offer(jpeg)

    def close(self) -> None:
        self._worker.close()


class RecordingCamera:
    """Plays a video or a bag over and over, at its own pace, and only while it is wanted."""

    upload = None

    def __init__(self, given: str, topics: BagTopics) -> None:
        path = existing(given)
        if is_bag(path):
            with Bag(path) as bag:
                camera = RecordedCamera(bag, TopicFinder(bag, topics))
            self.colour_alone = camera.colour_alone
            self._events = partial(_bag, path, camera)
        elif is_video(path):
            self.colour_alone = True
            self._events = partial(_video, Video(path))
        else:
            raise FewshotError(f"{given} is neither a video nor a bag")
        self._wanted = threading.Event()
        self._closed = False

    def start(self, sink: FrameSink) -> None:
        self._thread = threading.Thread(target=self._play, args=(sink,), name="recording")
        self._thread.start()

    def run(self, wanted: bool) -> None:
        if wanted or self._closed:
            self._wanted.set()
        else:
            self._wanted.clear()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._thread.join()

    def _play(self, sink: FrameSink) -> None:
        while not self._closed:
            try:
                self._play_once(sink)
            except Exception as error:
                sink.on_error(error)
                time.sleep(LONGEST_GAP_S)

    def _play_once(self, sink: FrameSink) -> None:
        due = time.monotonic() + 1 / DEFAULT_RATE_HZ
        last_s = float("inf")
        for time_s, happen in self._events(sink):
            if self._wanted.wait() and self._closed:
                return
            gap_s = min(max(time_s - last_s, 0), LONGEST_GAP_S)
            last_s = time_s
            due = max(due + gap_s, time.monotonic() - gap_s)  # what it is late by is not made up
            time.sleep(max(due - time.monotonic(), 0))
            try:
                happen()
            except FewshotError as error:
                sink.on_error(error)


CameraSource = BrowserCamera | RecordingCamera


def _video(video: Video, sink: FrameSink) -> Iterator[Event]:
    for frame in video:
        stamp_ns = frame.stamp_ns or 0
        yield stamp_ns / 1e9, partial(sink.add, stamp_ns, frame.image_rgb)


def _bag(path: Path, camera: RecordedCamera, sink: FrameSink) -> Iterator[Event]:
    """Its depth and its boxes count, as on a robot. What was said in it does not."""
    depths = RecentDepths()
    white = encodings.WhiteLevel()

    def add(role: str, message: Any) -> None:
        for depth in sink.session.add_recorded(camera.rig, role, message):
            depths.add(depth)
        if role == "image":
            image_rgb = encodings.image_rgb(message, white)
            read_depth = partial(depths.at, messages.stamp_ns(message.header))
            sink.on_frame(CameraFrame(b"", image_rgb, time.monotonic(), read_depth))

    with Bag(path) as bag:
        for record in bag.records(camera.roles):
            role = camera.roles[record.topic]
            yield record.time_ns / 1e9, partial(add, role, bag.message(record))
