"""Reads and writes video files, a frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_picture_size
from fewshot_detection_ros.sources.files import about
from fewshot_detection_ros.sources.frames import Frame

CODECS = {".mp4": "mpeg4", ".m4v": "mpeg4", ".mov": "mpeg4", ".mkv": "mpeg4", ".avi": "mjpeg"}
SUFFIXES = (*CODECS, ".webm", ".mpg", ".mpeg", ".wmv", ".ogv")
DEFAULT_RATE_HZ = 15.0

# FFmpeg goes by content, and would follow a playlist under a video's name to wherever it points.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,m4v,h264,hevc,asf,ogg,flv"
# Cameras write tags in any encoding. Before its release 19, PyAV has to be told not to mind.
AV_KWARGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_DURATION_TOLERANCE_S = 0.05  # an intact file may end this much, and a frame, before it says


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


class Video:
    """Yields upright frames, stamped from the start. A truncated file is refused at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as (container, stream):
            check_picture_size(stream.codec_context.width, stream.codec_context.height)
            self.rate_hz = float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE_HZ)
            self._frame_count = _count_frames(container, stream, self.rate_hz)

    def __length_hint__(self) -> int:
        return self._frame_count

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        time_s = 0.0
        start_s = None
        with self._opened() as (container, stream):
            for frame in _decode_frames(container, stream):
                stated_s = count / self.rate_hz if frame.time is None else frame.time
                start_s = stated_s if start_s is None else start_s
                time_s = max(stated_s - start_s, time_s)
                stored_rgb = frame.to_ndarray(format="rgb24")
                image_rgb = np.ascontiguousarray(np.rot90(stored_rgb, round(frame.rotation / 90)))
                yield Frame(image_rgb, name=f"{self.path}#{count}", stamp_ns=round(time_s * 1e9))
                count += 1
            if not count:
                raise FewshotError("the video is damaged: none of its frames can be read")

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        options = {"format_whitelist": _CONTAINERS}
        url = f"file:{self.path}"
        with about(self.path):
            try:
                with av.open(url, container_options=options, **AV_KWARGS) as container:
                    if not container.streams.video:
                        raise FewshotError("it holds no video")
                    yield container, container.streams.best("video")
            except PermissionError:
                raise
            except av.FFmpegError as error:
                raise FewshotError(
                    f"not a video that can be read, or one that is cut short: {error.strerror}"
                ) from error


def _count_frames(container: Any, stream: Any, rate_hz: float) -> int:
    """Counts the frames without decoding them, and checks that none is missing.

    A count alone cannot tell: trimming hides frames, and a variable rate leaves some out. So the
    packets must also fall short of the time that the container states.
    """
    stored = shown = 0
    ends_s: dict[int, float] = {}  # by stream
    for packet in container.demux():
        if packet.is_corrupt:
            raise FewshotError(f"the video is cut short or damaged, after {shown} frames")
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None:
            end_s = float((time + (packet.duration or 0)) * packet.time_base)
            ends_s[packet.stream.index] = max(ends_s.get(packet.stream.index, 0), end_s)
        if packet.stream.index == stream.index and packet.size:
            stored += 1
            shown += not packet.is_discard

    family = container.format.name.partition(",")[0]
    reached_s = ends_s.get(stream.index, 0)
    stated_s = 0.0
    if family == "matroska":  # it states one length, that of its longest stream
        reached_s = max(ends_s.values(), default=0)
        stated_s = (container.duration or 0) / 1e6
    elif family in ("avi", "mov") and stored < stream.frames:
        length = stream.frames if family == "avi" else stream.duration or 0
        stated_s = float(length * stream.time_base)
    if reached_s < stated_s - 1 / rate_hz - _DURATION_TOLERANCE_S:
        raise FewshotError(
            f"the video is cut short: it ends at {reached_s:.1f} of {stated_s:.1f} s"
        )
    return shown


def _decode_frames(container: Any, stream: Any) -> Iterator[Any]:
    """Yields frames, skipping the undecodable start of a video cut between key frames."""
    count = 0
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if count:
                raise FewshotError(f"the video is damaged, after {count} frames") from error
            continue
        count += len(frames)
        yield from frames


class VideoWriter:
    """Writes a video of the first frame's size, and scales later frames to fit."""

    def __init__(self, path: Path, rate_hz: float = DEFAULT_RATE_HZ) -> None:
        if path.suffix.lower() not in CODECS:
            raise FewshotError(f"{path}: videos are written as {', '.join(CODECS)}")
        self._path = path
        self._rate = Fraction(rate_hz).limit_denominator(500)
        self._stream: Any = None

    def write(self, image_rgb: Array) -> None:
        with self._writing():
            if self._stream is None:
                self._open(*image_rgb.shape[1::-1])
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image_rgb), format="rgb24")
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._stream is not None:
            with self._writing(), self._container:
                self._container.mux(self._stream.encode())

    def _open(self, width: int, height: int) -> None:
        codec = CODECS[self._path.suffix.lower()]
        self._container: Any = av.open(f"file:{self._path}", "w")
        self._stream = self._container.add_stream(codec, self._rate, {"qmin": "3", "qmax": "3"})
        encoder = self._stream.codec_context
        encoder.width = width
        encoder.height = height
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise FewshotError(f"{self._path}: cannot write the video: {error.strerror}") from error
