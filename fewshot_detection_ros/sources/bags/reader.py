"""`Bag`: reads a recording, and turns any fault in it into a one-line error that names the file."""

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
from fewshot_detection_ros.sources.bags import realsense, types
from fewshot_detection_ros.sources.bags.storage import ROS2_SUFFIXES, Record, open_storage
from fewshot_detection_ros.sources.files import list_folder, portable

METADATA_FILE = "metadata.yaml"


def is_bag(path: str | Path) -> bool:
    """Whether the path is a bag's file or folder, even one whose recording was not finished."""
    path = Path(path)
    if not path.is_dir():
        return path.name.endswith((".bag", *ROS2_SUFFIXES))
    metadata = path / METADATA_FILE
    return any(_storage_files(path)) or (metadata.is_file() and b"rosbag2" in metadata.read_bytes())


class Bag:
    """An open bag, as a context manager. `types` maps each topic with messages to their type."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise FewshotError(f"{path}: there is no such bag")
        if not is_bag(path):
            raise FewshotError(f"{path}: a bag is a ROS 2 folder, or a .mcap, .db3 or .bag file")
        with ExitStack() as stack, self._translating_errors():
            files = (open_storage(file, stack) for file in _expected_files(self.path))
            self._files = [file for file in files if any(each.count for each in file.channels)]
            self._exit_stack = stack.pop_all()
        self._channels = [each for file in self._files for each in file.channels if each.count]
        self._by_topic = {each.topic: each for each in self._channels}
        self.types = {each.topic: each.type for each in self._channels}
        times_ns = [time_ns for file in self._files for time_ns in file.span_ns] or [0]
        self.duration_s = (max(times_ns) - min(times_ns)) / 1e9
        self._migrations: dict[str, object] = {}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def records(self, topics: Iterable[str]) -> Iterator[Record]:
        """Yields the topics' messages in the order recorded, still serialised."""
        wanted = self.types.keys() & set(topics)
        if not wanted:
            return
        found = 0
        listed = sum(each.count for each in self._channels if each.topic in wanted)
        with self._translating_errors():
            streams = [file.records(wanted) for file in self._files]
            for record in heapq.merge(*streams, key=lambda each: each.time_ns):
                found += 1
                is_cdr = self._by_topic[record.topic].encoding == "cdr"
                if is_cdr and record.data.startswith(zstandard.FRAME_HEADER):  # per-message zstd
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
        with self._translating_errors():
            store = types.typestore_for(channel.type, channel.definition)
            if channel.encoding == "cdr":
                return store.deserialize_cdr(record.data, channel.type)
            deserialise = partial(store.deserialize_ros1, typename=channel.type)
            if realsense.is_stream(record.topic):
                has_transforms = bool(realsense.transform_topics(self.types))
                return realsense.message(record.topic, record.data, deserialise, has_transforms)
            return deserialise(record.data)

    def as_ros2(self, record: Record) -> bytes:
        """Serialises the message as ROS 2 sends it. Its topic must pass `has_ros2_form`."""
        channel = self._by_topic[record.topic]
        if channel.encoding == "cdr":
            return bytes(record.data)
        name = channel.type
        ros1 = self.message(record)
        if name == types.BOXES:  # the one type read here whose fields moved
            header = types.new_header(messages.stamp_ns(ros1.header), ros1.header.frame_id)
            ros2 = types.new_boxes(header, messages.detections(ros1))
        else:
            stores = types.typestore_for(name, channel.definition), types.ros2_types()
            ros2 = migrate_message(*stores, name, name, self._migrations, ros1)
        return bytes(types.ros2_types().serialize_cdr(ros2, name))

    def has_ros2_form(self, topic: str) -> bool:
        channel = self._by_topic[topic]
        if channel.encoding != "ros1":
            return channel.encoding == "cdr"
        return channel.type in types.ros2_types().types and not realsense.transform_topics([topic])

    def is_latched(self, topic: str) -> bool:
        """Whether its publisher kept messages for subscribers that came later."""
        return any(each.latched for each in self._channels if each.topic == topic)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise FewshotError(f"{self.path}: {error.strerror}") from error
        except Exception as error:  # damage surfaces from struct, sqlite3, zstd, lz4 and asserts
            cause = " ".join(str(error).split()) or type(error).__name__
            raise FewshotError(f"{self.path}: the bag is truncated or damaged: {cause}") from error


def _expected_files(path: Path) -> list[Path]:
    """Lists a bag's files from its metadata, or from the folder if a killed recorder wrote none."""
    if not path.is_dir():
        return [path]
    if not (path / METADATA_FILE).exists():
        return _storage_files(path)
    metadata = yaml.safe_load((path / METADATA_FILE).read_bytes())["rosbag2_bagfile_information"]
    files = [path / Path(portable(name)).name for name in metadata["relative_file_paths"]]
    for file in files:
        if not file.is_file():
            raise FileNotFoundError(f"its file {file.name} is missing")
    return files


def _storage_files(folder: Path) -> list[Path]:
    return [path for path in list_folder(folder) if path.name.endswith(ROS2_SUFFIXES)]
