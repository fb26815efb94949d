"""Opens the files that a bag is made of, to list their topics and read serialised messages.

Nothing here parses a message type, so a topic that nobody reads cannot get a bag refused.
"""

import re
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import zstandard
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel as McapChannel
from mcap.records import Schema
from rosbags import rosbag1

ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_TRANSIENT_LOCAL = re.compile(r"durability: (1|transient_local)\b")  # before Jazzy, and since


class Record(NamedTuple):
    topic: str
    time_ns: int  # when it was recorded, which is not its header's stamp
    data: bytes


@dataclass(frozen=True)
class Channel:
    topic: str
    type: str
    encoding: str  # of its messages: "cdr" or "ros1", unless they cannot be read
    definition: str  # as .msg or IDL text; empty if none was recorded
    count: int
    latched: bool


@dataclass(frozen=True)
class Storage:
    channels: list[Channel]
    span_ns: tuple[int, int]  # of its first and last message
    records: Callable[[Collection[str]], Iterator[Record]]  # of those topics, in order of time


def open_storage(path: Path, stack: ExitStack) -> Storage:
    """Opens one file of a bag, which stays open until the stack closes."""
    if path.suffix == ".zstd":
        decompressed = Path(stack.enter_context(TemporaryDirectory(prefix="fewshot_")), path.stem)
        with zstandard.open(path) as source, decompressed.open("wb") as target:
            shutil.copyfileobj(source, target)
        path = decompressed
    openers = {".bag": _open_ros1, ".mcap": _open_mcap, ".db3": _open_sqlite}
    return openers[path.suffix](path, stack)


def _open_ros1(path: Path, stack: ExitStack) -> Storage:
    reader = stack.enter_context(rosbag1.Reader(path))

    def records(topics: Collection[str]) -> Iterator[Record]:
        if wanted := [each for each in reader.connections if each.topic in topics]:
            for connection, time_ns, data in reader.messages(wanted):
                yield Record(connection.topic, time_ns, data)

    channels = [
        Channel(c.topic, c.msgtype, "ros1", c.msgdef.data, c.msgcount, bool(c.ext[1]))  # latching
        for c in reader.connections
    ]
    return Storage(channels, (reader.start_time, reader.end_time - 1), records)


def _open_mcap(path: Path, _: ExitStack) -> Storage:
    with path.open("rb") as file:
        summary = SeekingReader(file).get_summary()
        if summary and summary.statistics and summary.channels:
            totals = summary.statistics
            counts = Counter(totals.channel_message_counts)
            span_ns = totals.message_start_time, totals.message_end_time
            listed = {n: (summary.schemas.get(c.schema_id), c) for n, c in summary.channels.items()}
        else:  # a summary is optional
            file.seek(0)
            counts = Counter()
            listed = {}
            times_ns = []
            unsorted = NonSeekingReader(file).iter_messages(log_time_order=False)
            for schema, channel, message in unsorted:
                counts[channel.id] += 1
                listed[channel.id] = schema, channel
                times_ns.append(message.log_time)
            span_ns = min(times_ns, default=0), max(times_ns, default=0)
    is_indexed = bool(summary and summary.chunk_indexes)  # or else sorting would load it whole

    def records(topics: Collection[str]) -> Iterator[Record]:
        with path.open("rb") as file:
            reader = SeekingReader(file, validate_crcs=True)
            for _, channel, message in reader.iter_messages(topics, log_time_order=is_indexed):
                yield Record(channel.topic, message.log_time, message.data)

    return Storage([_mcap_channel(*listed[n], counts[n]) for n in listed], span_ns, records)


def _mcap_channel(schema: Schema | None, channel: McapChannel, count: int) -> Channel:
    name, definition = (schema.name, schema.data) if schema else ("", b"")
    return Channel(
        channel.topic,
        name.replace("/", "/msg/") if name.count("/") == 1 else name,
        channel.message_encoding,
        definition.decode(errors="replace"),
        count,
        bool(_TRANSIENT_LOCAL.search(channel.metadata.get("offered_qos_profiles", ""))),
    )


def _open_sqlite(path: Path, stack: ExitStack) -> Storage:
    wal_file = Path(f"{path}-wal")  # holds the last messages of a recorder that was killed
    mode = "mode=ro" if wal_file.exists() and wal_file.stat().st_size else "immutable=1"
    uri = f"{path.absolute().as_uri()}?{mode}"
    database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
    database.row_factory = sqlite3.Row
    execute = database.execute
    counts = dict(execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id").fetchall())
    first_ns, last_ns = execute("SELECT min(timestamp), max(timestamp) FROM messages").fetchone()
    definitions = {}
    if execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(execute(query).fetchall())
    rows = {row["id"]: dict(row) for row in execute("SELECT * FROM topics")}

    def records(topics: Collection[str]) -> Iterator[Record]:
        ids = [topic_id for topic_id, row in rows.items() if row["name"] in topics]
        placeholders = ", ".join("?" * len(ids))
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({placeholders})"
        for topic_id, time_ns, data in execute(f"{query} ORDER BY timestamp", ids):
            yield Record(rows[topic_id]["name"], time_ns, data)

    channels = [
        Channel(
            row["name"],
            row["type"],
            row["serialization_format"],
            definitions.get(row["type"], ""),
            counts.get(topic_id, 0),
            bool(_TRANSIENT_LOCAL.search(row.get("offered_qos_profiles", ""))),
        )
        for topic_id, row in rows.items()
    ]
    return Storage(channels, (first_ns or 0, last_ns or 0), records)
