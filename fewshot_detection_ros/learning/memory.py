"""The memory: one SQLite file that keeps the lessons, and what was computed from them.

Frames and boxes are the record. Features, summaries and the model are safetensors that can be made
again from it, without the teacher. Every change is one transaction.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fewshot_detection_ros.boxes import Detections
from fewshot_detection_ros.errors import FewshotError

FORMAT_VERSION = 1
APPLICATION_ID = 0x46534452  # "FSDR"
WRITER_WAIT_S = 600

SCHEMA = f"""
CREATE TABLE lessons (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    correction INTEGER NOT NULL,
    undoable INTEGER NOT NULL DEFAULT 1);
CREATE TABLE frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    lesson INTEGER NOT NULL REFERENCES lessons ON DELETE CASCADE,
    jpeg BLOB NOT NULL);
CREATE TABLE boxes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    frame INTEGER NOT NULL REFERENCES frames ON DELETE CASCADE,
    label TEXT NOT NULL,
    ignored INTEGER NOT NULL,
    x1 REAL NOT NULL, y1 REAL NOT NULL, x2 REAL NOT NULL, y2 REAL NOT NULL);
CREATE TABLE regions (
    frame INTEGER NOT NULL REFERENCES frames ON DELETE CASCADE,
    networks TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (frame, networks));
CREATE TABLE summaries (
    lesson INTEGER NOT NULL REFERENCES lessons ON DELETE CASCADE,
    networks TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (lesson, networks));
CREATE TABLE model (version INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX frames_by_lesson ON frames (lesson);
CREATE INDEX boxes_by_frame ON boxes (frame);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION}
"""


@dataclass(frozen=True, eq=False)
class View:
    """A taught frame as the memory keeps it, with what the networks made of it."""

    jpeg: bytes
    objects: Detections
    ignored: Detections
    regions: bytes


@dataclass(frozen=True)
class Box:
    id: int
    frame: int
    label: str
    ignored: bool
    xyxy: tuple[float, float, float, float]


@dataclass(frozen=True)
class Lesson:
    id: int
    correction: bool  # its boxes are not their labels, and a frame without boxes shows no object
    frames: list[int]
    boxes: list[Box]

    @property
    def labels(self) -> list[str]:
        return sorted({box.label for box in self.boxes if not box.ignored})


class Memory:
    """Safe to share between threads and processes: writers take turns, and readers never wait."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.path = self.folder / "memory.sqlite3"

    def objects(self) -> dict[str, int]:
        with self.reading() as contents:
            return contents.objects()

    def model_version(self) -> int:
        with self.reading() as contents:
            return contents.model_version()

    @contextmanager
    def reading(self) -> Iterator["Contents"]:
        """One consistent view. A memory that does not exist is empty, and is not created."""
        with self._connect(self.path if self.path.exists() else ":memory:") as database:
            database.execute("BEGIN")
            if not self._is_new(database):
                yield Contents(database)
                return
        with self._connect(":memory:") as empty:
            empty.executescript(SCHEMA)
            yield Contents(empty)

    @contextmanager
    def changing(self) -> Iterator["Contents"]:
        """All that is done in the block is stored if it ends well, and none of it otherwise."""
        with self._connect(self.path, create=True) as database:
            self._is_new(database)  # refuses another program's file before anything touches it
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = FULL")
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("BEGIN IMMEDIATE")
            if self._is_new(database):
                for statement in SCHEMA.split(";"):
                    database.execute(statement)
            yield Contents(database)
            database.execute("COMMIT")

    @contextmanager
    def _connect(self, path: Path | str, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if create:
                self.folder.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path, WRITER_WAIT_S, isolation_level=None)) as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise FewshotError(f"cannot use the memory {self.path}: {error}") from error

    def _is_new(self, database: sqlite3.Connection) -> bool:
        application, version, tables = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (application, version, tables) == (0, 0, 0):
            return True
        if application != APPLICATION_ID:
            raise FewshotError(f"{self.path} is not a memory of this package")
        if version != FORMAT_VERSION:
            raise FewshotError(
                f"the memory {self.path} has format {version}, and this release reads format "
                f"{FORMAT_VERSION}: use a newer release"
            )
        return False


class Contents:
    """The memory, inside one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def objects(self) -> dict[str, int]:
        """How many frames show each object."""
        return dict(
            self._run(
                "SELECT label, count(DISTINCT frame) FROM boxes JOIN frames ON frames.id = frame"
                " JOIN lessons ON lessons.id = lesson WHERE NOT ignored AND NOT correction"
                " GROUP BY label ORDER BY label"
            )
        )

    def lessons(self) -> list[Lesson]:
        lessons = {
            number: Lesson(number, bool(correction), [], [])
            for number, correction in self._run("SELECT id, correction FROM lessons ORDER BY id")
        }
        for frame, lesson in self._run("SELECT id, lesson FROM frames ORDER BY lesson, id"):
            lessons[lesson].frames.append(frame)
        for lesson, box, frame, label, ignored, *xyxy in self._run(
            "SELECT lesson, boxes.* FROM boxes JOIN frames ON frames.id = frame ORDER BY boxes.id"
        ):
            lessons[lesson].boxes.append(Box(box, frame, label, bool(ignored), tuple(xyxy)))
        return list(lessons.values())

    def add_lesson(self, views: Iterable[View], networks: str, correction: bool) -> None:
        lesson = self._insert("INSERT INTO lessons (correction) VALUES (?)", correction)
        for view in views:
            frame = self._insert("INSERT INTO frames VALUES (NULL, ?, ?)", lesson, view.jpeg)
            self.store_regions(frame, networks, view.regions)
            for ignored, boxes in enumerate((view.objects, view.ignored)):
                for label, xyxy in zip(boxes.labels, boxes.boxes_xyxy.tolist(), strict=True):
                    row = frame, label, ignored, *xyxy
                    self._insert("INSERT INTO boxes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *row)

    def remove_last_lesson(self) -> Lesson:
        lessons = self.lessons()
        if not lessons:
            raise FewshotError("there is no lesson to undo")
        last = lessons[-1]
        if not self._run("DELETE FROM lessons WHERE id = ? AND undoable", [last.id]).rowcount:
            raise FewshotError("the last change was to forget an object, which cannot be undone")
        return last

    def forget(self, label: str) -> None:
        """Drops the label's boxes, and the frames that showed nothing else."""
        self._run(
            "DELETE FROM frames WHERE id IN (SELECT frame FROM boxes WHERE NOT ignored"
            " GROUP BY frame HAVING min(label = ?))",
            [label],
        )
        self._run("DELETE FROM boxes WHERE label = ?", [label])
        self._run("DELETE FROM lessons WHERE id NOT IN (SELECT lesson FROM frames)")
        self._run("UPDATE lessons SET undoable = 0")  # or an undo would take some earlier lesson

    def rename(self, old: str, new: str) -> None:
        self._run("UPDATE boxes SET label = ? WHERE label = ?", [new, old])

    def jpeg(self, frame: int) -> bytes:
        return self._blob("SELECT jpeg FROM frames WHERE id = ?", frame) or b""

    def regions(self, frame: int, networks: str) -> bytes | None:
        query = "SELECT data FROM regions WHERE frame = ? AND networks = ?"
        return self._blob(query, frame, networks)

    def store_regions(self, frame: int, networks: str, data: bytes) -> None:
        self._insert("INSERT INTO regions VALUES (?, ?, ?)", frame, networks, data)

    def summary(self, lesson: int, networks: str) -> bytes | None:
        query = "SELECT data FROM summaries WHERE lesson = ? AND networks = ?"
        return self._blob(query, lesson, networks)

    def store_summary(self, lesson: int, networks: str, data: bytes) -> None:
        self._insert("INSERT INTO summaries VALUES (?, ?, ?)", lesson, networks, data)

    def model_version(self) -> int:
        return int(self._run("SELECT coalesce(max(version), 0) FROM model").fetchone()[0])

    def model(self) -> bytes | None:
        return self._blob("SELECT data FROM model")

    def store_model(self, version: int, data: bytes) -> None:
        self._run("DELETE FROM model")
        self._insert("INSERT INTO model VALUES (?, ?)", version, data)

    def _insert(self, statement: str, *values: object) -> int:
        return self._run(statement, values).lastrowid or 0

    def _blob(self, query: str, *values: object) -> bytes | None:
        row = self._run(query, values).fetchone()
        return bytes(row[0]) if row else None
