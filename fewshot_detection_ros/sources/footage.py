"""Opens unlabelled frames from a picture, a folder, a video or a bag."""

import os
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.bags import BagTopics, is_bag, read_frames
from fewshot_detection_ros.sources.files import existing
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.sources.pictures import picture_shape, pictures_in, read_picture
from fewshot_detection_ros.sources.videos import DEFAULT_RATE_HZ, Video, is_video


class Pictures:
    """One picture, or a folder's in natural order. Frames are named by the path as given."""

    def __init__(self, given: str) -> None:
        self.path = existing(given)
        if self.path.is_dir():
            self.names = {
                path: os.path.join(given, path.relative_to(self.path))  # noqa: PTH118 (keeps ./)
                for path in pictures_in(self.path)
            }
            if not self.names:
                raise FewshotError(f"{given}: the folder has no pictures")
        else:
            picture_shape(self.path)
            self.names = {self.path: given}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Frame]:
        return (Frame(read_picture(path), name=name) for path, name in self.names.items())


class Recording:
    """A bag's pictures, and their frame rate as estimated from the first few."""

    def __init__(self, path: Path, topics: BagTopics) -> None:
        self.path = path
        self._topics = topics
        # Reading the start also refuses a damaged bag or a missing topic at once.
        stamps_ns = [frame.stamp_ns or 0 for frame in islice(self, 6)]
        periods_ns = [later - earlier for earlier, later in pairwise(stamps_ns) if later > earlier]
        rate_hz = 1e9 / median(periods_ns) if periods_ns else DEFAULT_RATE_HZ
        self.rate_hz = min(max(round(rate_hz), 1), 120)

    def __iter__(self) -> Iterator[Frame]:
        return read_frames(self.path, self._topics)


Footage = Pictures | Video | Recording


def open_footage(given: str, topics: BagTopics) -> Footage:
    """Returns frames that are read one at a time, and can be iterated more than once."""
    path = existing(given)
    if is_bag(path):
        return Recording(path, topics)
    return Video(path) if is_video(path) else Pictures(given)
