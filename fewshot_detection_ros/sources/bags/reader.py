"""`Bag`: an open recording, whose every fault becomes one line that names the file."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags.convert.converter import migrate_message

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags import realsense
from fewshot_detection_ros.sources.bags.storage import SUFFIXES, Record, open_storage
from fewshot_detection_ros.sources.bags.types import (
    BOXES,
    new_boxes,
    new_header,
    ros2_types,
    types_of,
)
from fewshot_detection_ros.sources.files import entries, portable

INDEX = "metadata.yaml"


def is_bag(path: str | Path) -> bool:
    """A bag's file or folder, finished or not."""
    path = Path(path)
    if path.is_dir():
        index = path / INDEX
        return any(_storage_files(path)) or (index.is_file() and b"rosbag2" in index.read_bytes())
    return path.name.endswith(SUFFIXES)


class Bag:
    """A context manager. `types` gives the message type of each topic that has messages."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise FewshotError(f"{path}: there is no such bag")
        if not is_bag(path):
            raise FewshotError(f"{path}: a bag is a ROS 2 folder, or a .mcap, .db3 or .bag file")
        with ExitStack() as stack, self._reading():
            files = (open_storage(file, stack) for file in _files_of(self.path))
            self._files = [file for file in files if any(each.count for each in file.channels)]
            self._open = stack.pop_all()
        self._channels = [each for file in self._files for each in file.channels if each.count]
        self._by_topic = {each.topic: each for each in self._channels}
        self.types = {each.topic: each.type for each in self._channels}
        times_ns = [time_ns for file in self._files for time_ns in file.span_ns] or [0]
        self.duration_s = (max(times_ns) - min(times_ns)) / 1e9
        self._migrations: dict[str, object] = {}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def records(self, topics: Iterable[str]) -> Iterator[Record]:
        """The topics' messages in the order recorded, one at a time and still serialised."""
        wanted = self.types.keys() & set(topics)
        if not wanted:
            return
        found = 0
        listed = sum(each.count for each in self._channels if each.topic in wanted)
        with self._reading():
            streams = [file.records(wanted) for file in self._files]
            for record in heapq.merge(*streams, key=lambda each: each.time_ns):
                found += 1
                is_cdr = self._by_topic[record.topic].encoding == "cdr"
                if is_cdr and record.data.startswith(zstandard.FRAME_HEADER):  # each by itself
                    record = record._replace(data=zstandard.decompress(record.data))
                yield record
        if found < listed:
            raise FewshotError(
                f"{self.path}: the bag is truncated: it holds {found} of {listed} listed messages"
            )

    def message(self, record: Record) -> Any:
        channel = self._by_topic[record.topic]
        if channel.encoding not in ("cdr", "ros1"):
            raise FewshotError(
                f"{self.path}: {record.topic} is serialised as {channel.encoding!r}, not as CDR"
            )
        with self._reading():
            store = types_of(channel.type, channel.definition)
            if channel.encoding == "cdr":
                return store.deserialize_cdr(record.data, channel.type)
            deserialise = partial(store.deserialize_ros1, typename=channel.type)
            if realsense.is_stream(record.topic):
                is_placed = bool(realsense.placements(list(self.types)))
                return realsense.message(record.topic, record.data, deserialise, is_placed)
            return deserialise(record.data)

    def as_ros2(self, record: Record) -> bytes:
        """The message as ROS 2 sends it, on a topic that `has_ros2_form`."""
        channel = self._by_topic[record.topic]
        if channel.encoding == "cdr":
            return bytes(record.data)
        name = channel.type
        old = self.message(record)
        if name == BOXES:  # the one type read here whose fields moved
            header = new_header(messages.stamp_ns(old.header), old.header.frame_id)
            new = new_boxes(header, messages.detections(old))
        else:
            stores = types_of(name, channel.definition), ros2_types()
            new = migrate_message(*stores, name, name, self._migrations, old)
        return bytes(ros2_types().serialize_cdr(new, name))

    def has_ros2_form(self, topic: str) -> bool:
        channel = self._by_topic[topic]
        is_known = channel.type in ros2_types().types and not realsense.placements([topic])
        return channel.encoding == "cdr" or (channel.encoding == "ros1" and is_known)

    def is_latched(self, topic: str) -> bool:
        """Whether its publisher kept messages for subscribers that came later."""
        return any(each.latched for each in self._channels if each.topic == topic)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise FewshotError(f"{self.path}: {error.strerror}") from error
        except Exception as error:  # damage surfaces from struct, sqlite3, zstd, lz4 and asserts
            cause = " ".join(str(error).split()) or type(error).__name__
            raise FewshotError(f"{self.path}: the bag is truncated or damaged: {cause}") from error


def _files_of(path: Path) -> list[Path]:
    """The index only says which files there should be. A recorder that was killed wrote none."""
    if not path.is_dir():
        return [path]
    if not (path / INDEX).exists():
        return _storage_files(path)
    index = yaml.safe_load((path / INDEX).read_bytes())["rosbag2_bagfile_information"]
    files = [path / Path(portable(name)).name for name in index["relative_file_paths"]]
    for file in files:
        if not file.is_file():
            raise FileNotFoundError(f"its file {file.name} is missing")
    return files


def _storage_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.name.endswith(SUFFIXES[1:])]
