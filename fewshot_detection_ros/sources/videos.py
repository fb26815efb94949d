"""Video files, a frame at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.limits import check_picture_size
from fewshot_detection_ros.sources.files import about

CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
SUFFIXES = (*CODECS, ".webm", ".mpg", ".mpeg", ".wmv", ".ogv")
DEFAULT_RATE_HZ = 15.0

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our one line says what its many would


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


class Video:
    """Upright frames, stamped with their time from the start."""

    def __init__(self, path: Path) -> None:
        self.path = path
        capture = self._open()
        self.rate_hz = capture.get(cv2.CAP_PROP_FPS) or DEFAULT_RATE_HZ
        self._stated_frames = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        capture.release()

    def __length_hint__(self) -> int:
        """Some containers only estimate it, and some give 0."""
        return self._stated_frames

    def __iter__(self) -> Iterator[Frame]:
        capture = self._open()
        count, time_s = 0, 0.0
        try:
            while (read := capture.read())[0]:
                time_s = max(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, time_s)
                image_rgb = cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
                yield Frame(image_rgb, name=f"{self.path}#{count}", stamp_ns=round(time_s * 1e9))
                count += 1
        finally:
            capture.release()
        # A variable rate gives fewer frames than stated, but they still reach the stated time.
        if not count or max(count, time_s * self.rate_hz) < 0.9 * self._stated_frames - 2:
            raise FewshotError(
                f"{self.path}: the video is cut short or damaged: "
                f"{count} of its {self._stated_frames} frames can be read"
            )

    def _open(self) -> cv2.VideoCapture:
        with about(self.path):
            # FFmpeg would read a relative name with a colon as an address.
            capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
            if not capture.isOpened():
                raise FewshotError("not a video that can be read, or one that is cut short")
            sides = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            check_picture_size(*map(int, sides))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture


class VideoWriter:
    """Takes its size from the first frame, and fits later ones to it."""

    def __init__(self, path: Path, rate_hz: float = DEFAULT_RATE_HZ) -> None:
        if path.suffix.lower() not in CODECS:
            raise FewshotError(f"{path}: videos are written as {', '.join(CODECS)}")
        self._path, self._rate_hz = path, rate_hz
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)

    def write(self, image_rgb: Array) -> None:
        if self._writer is None:
            self._size = image_rgb.shape[1], image_rgb.shape[0]
            codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
            name = str(self._path.absolute())
            self._writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._rate_hz, self._size)
        if not self._writer.isOpened():
            raise FewshotError(f"{self._path}: the video cannot be written")
        self._writer.write(cv2.cvtColor(cv2.resize(image_rgb, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
