"""`Bag`: an open recording, whose every fault becomes one line that names the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.convert.converter import migrate_message
from rosbags.highlevel import AnyReader
from rosbags.interfaces import QosDurability

from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.sources import messages
from fewshot_detection_ros.sources.bags.types import BOXES, new_boxes, new_header, ros2_types


def is_bag(path: str | Path) -> bool:
    """A bag's file or folder, finished or not."""
    path = Path(path)
    if path.is_dir():
        index = path / "metadata.yaml"
        return any(_storage_files(path)) or (index.is_file() and b"rosbag2" in index.read_bytes())
    return path.suffix in (".bag", ".mcap", ".db3")


class Record(NamedTuple):
    topic: str
    time_ns: int  # when it was recorded, which is not its header's stamp
    data: bytes


class Bag:
    """A context manager. `types` gives the message type of each topic that has messages."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise FewshotError(f"{path}: there is no such bag")
        if not is_bag(path):
            raise FewshotError(f"{path}: a bag is a ROS 2 folder, or a .mcap, .db3 or .bag file")
        parts = [self.path]
        if self.path.is_dir() and not (self.path / "metadata.yaml").exists():
            parts = _storage_files(self.path)  # the recorder was killed before it wrote that file
        with self._reading():
            self._reader = AnyReader(parts, default_typestore=ros2_types())
            self._reader.open()
        self.connections = [each for each in self._reader.connections if each.msgcount]
        self.types = {each.topic: each.msgtype for each in self.connections}
        self.duration_s = max(self._reader.duration, 0) / 1e9
        self._migrations: dict[str, object] = {}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def records(self, topics: Iterable[str]) -> Iterator[Record]:
        """The topics' messages in the order recorded, one at a time and still serialised."""
        wanted = set(topics)
        connections = [each for each in self.connections if each.topic in wanted]
        if not connections:  # to rosbags, none means all
            return
        found, listed = 0, sum(each.msgcount for each in connections)
        with self._reading():
            for connection, time_ns, data in self._reader.messages(connections):
                found += 1
                yield Record(connection.topic, time_ns, data)
        if found < listed:
            raise FewshotError(
                f"{self.path}: the bag is truncated: it holds {found} of {listed} listed messages"
            )

    def message(self, record: Record) -> Any:
        with self._reading():
            return self._reader.deserialize(record.data, self.types[record.topic])

    def as_ros2(self, record: Record) -> bytes:
        """The message as ROS 2 sends it. From ROS 1, its type must be one of `ros2_types()`."""
        if self._reader.is2:
            return bytes(record.data)
        name, old = self.types[record.topic], self.message(record)
        if name == BOXES:  # the one type read here whose fields moved
            header = new_header(messages.stamp_ns(old.header), old.header.frame_id)
            new = new_boxes(header, messages.detections(old))
        else:
            stores = self._reader.typestore, ros2_types()
            new = migrate_message(*stores, name, name, self._migrations, old)
        return bytes(ros2_types().serialize_cdr(new, name))

    def has_ros2_form(self, topic: str) -> bool:
        return self._reader.is2 or self.types[topic] in ros2_types().types

    def is_latched(self, topic: str) -> bool:
        """Whether its publisher kept messages for subscribers that came later."""
        recorded: list[Any] = [each.ext for each in self.connections if each.topic == topic]
        if not self._reader.is2:
            return any(each.latching for each in recorded)
        offered = [qos.durability for each in recorded for qos in each.offered_qos_profiles]
        return QosDurability.TRANSIENT_LOCAL in offered

    def listing(self) -> str:
        topics = [f"{topic} ({name.split('/')[-1]})" for topic, name in sorted(self.types.items())]
        return f"it has {', '.join(topics) or 'no messages'}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise FewshotError(f"{self.path}: {error.strerror}") from error
        except Exception as error:  # damage surfaces from struct, sqlite3, zstd, lz4 and asserts
            cause = " ".join(str(error).split()) or type(error).__name__
            raise FewshotError(f"{self.path}: the bag is truncated or damaged: {cause}") from error


def _storage_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("[!.]*.mcap"), *folder.glob("[!.]*.db3")])
