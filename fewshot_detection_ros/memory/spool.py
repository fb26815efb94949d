"""`Spool`: where a lesson's views wait until they can be stored together."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import check_lesson_length
from fewshot_detection_ros.memory.lessons import StoredFrame, digest_of, stored_boxes

SPOOLED_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class View:
    """A taught frame as the memory keeps it, with what the networks made of it, if they have."""

    jpeg: bytes
    objects: Detections
    ignored: Detections
    regions: bytes = b""


class Spool:
    """A long lesson waits on disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(SPOOLED_BYTES)  # noqa: SIM115 (see __exit__)
        self._index: list[tuple[View, int, int, int]] = []  # with its blobs' start and sizes
        self._picture_rows: dict[str, int] = {}
        self._frame_rows: dict[tuple[object, ...], int] = {}

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, row: int) -> View:
        view, start, jpeg_size, regions_size = self._index[row]
        self._file.seek(start)
        return replace(view, jpeg=self._file.read(jpeg_size), regions=self._file.read(regions_size))

    def append(self, view: View) -> str:
        """Its picture's digest."""
        try:
            start = self._file.seek(0, os.SEEK_END)
            sizes = self._file.write(view.jpeg), self._file.write(view.regions)
        except OSError as error:
            raise FewshotError(
                f"cannot hold the lesson in {tempfile.gettempdir()}: {error}"
            ) from error
        picture = digest_of(view.jpeg)
        self._picture_rows.setdefault(picture, len(self))
        self._index.append((replace(view, jpeg=b"", regions=b""), start, *sizes))
        return picture

    def gather(self, views: Iterable[View]) -> tuple[StoredFrame, ...]:
        """Takes in one whole lesson."""
        frames: list[StoredFrame] = []
        for view in views:
            picture = self.append(view)
            boxes = stored_boxes(view.objects, view.ignored)
            frames.append(StoredFrame(len(frames), picture, boxes))
            self._frame_rows.setdefault(_key(frames[-1]), len(self) - 1)
            check_lesson_length(len(frames))
        if not frames:
            raise FewshotError("the lesson has no frames")
        return tuple(frames)

    def view_of(self, frame: StoredFrame) -> View | None:
        row = self._frame_rows.get(_key(frame))
        return None if row is None else self[row]

    def pictures(self) -> Iterator[bytes]:
        return (self[row].jpeg for row in self._picture_rows.values())


def _key(frame: StoredFrame) -> tuple[object, ...]:
    """What a view's regions depend on. Its labels may change before it is stored."""
    return frame.picture, *(box.xyxy for box in frame.shown)
