"""`SightingQueue`: the detections that are most worth a teacher's yes or no, with their pictures.

It is a file of its own beside the memory, so a detector that writes it never waits for a lesson,
and deleting it loses nothing that was taught.
"""

import logging
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, as_json
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory import jpeg
from fewshot_detection_ros.memory.database import is_damage

T = TypeVar("T")

log = logging.getLogger(__name__)

CONFIDENT = 0.9  # a score above this, or as far below the middle, leaves nothing to ask
SAME_SIGHT = 0.9  # the cosine between two regions for which one answer will do

SCHEMA = """
CREATE TABLE IF NOT EXISTS sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL,
    score REAL NOT NULL,
    time TEXT NOT NULL,
    x1 REAL NOT NULL, y1 REAL NOT NULL, x2 REAL NOT NULL, y2 REAL NOT NULL,
    feature BLOB NOT NULL,
    jpeg BLOB NOT NULL)
"""
_BY_DOUBT = "ORDER BY abs(score - 0.5), id"


@dataclass(frozen=True)
class Sighting:
    id: int
    label: str
    score: float
    time: str  # ISO 8601
    box_xyxy: tuple[float, float, float, float]

    def detections(self) -> Detections:
        return Detections.of(self.box_xyxy, [self.label], [self.score])

    def as_json(self) -> dict[str, Any]:
        return {"id": self.id, **as_json(self.label, self.score, self.box_xyxy), "time": self.time}


class SightingQueue:
    """Safe to share between threads and processes. A damaged file is deleted, with a warning."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser() / "sightings.sqlite3"

    def offer(self, image_rgb: Array, found: Detections, features: Array, most: int) -> None:
        """Keeps what is doubtful and new, and then only the `most` most doubtful of all."""
        doubtful = np.flatnonzero(np.abs(found.scores - 0.5) < CONFIDENT - 0.5)

        def insert(database: sqlite3.Connection) -> None:
            picture = b""
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            for row in doubtful:
                label = found.labels[row]
                score = float(found.scores[row])
                if _has_room(database, score, most) and _is_new(database, label, features[row]):
                    picture = picture or jpeg.encode(image_rgb)
                    feature = features[row].astype("<f2").tobytes()
                    database.execute(
                        "INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        (label, score, now, *found.boxes_xyxy[row].tolist(), feature, picture),
                    )
            kept = f"SELECT id FROM sightings {_BY_DOUBT} LIMIT ?"
            database.execute(f"DELETE FROM sightings WHERE id NOT IN ({kept})", [most])

        if most and len(doubtful):
            self._transaction(insert, create=True)

    def sightings(self) -> list[Sighting]:
        """The most doubtful first."""
        query = f"SELECT id, label, score, time, x1, y1, x2, y2 FROM sightings {_BY_DOUBT}"
        return self._transaction(lambda database: list(starmap(_sighting, database.execute(query))))

    def jpeg(self, sighting_id: int) -> bytes:
        rows = self._run("SELECT jpeg FROM sightings WHERE id = ?", sighting_id)
        if not rows:
            raise FewshotError(f"sighting {sighting_id} is no longer in the queue")
        return bytes(rows[0][0])

    def remove(self, sighting_id: int) -> None:
        self._run("DELETE FROM sightings WHERE id = ?", sighting_id)

    def rename(self, new_labels: Mapping[str, str]) -> None:
        def update(database: sqlite3.Connection) -> None:
            rows = database.execute("SELECT label, id FROM sightings").fetchall()
            renamed = [(new_labels[label], number) for label, number in rows if label in new_labels]
            database.executemany("UPDATE sightings SET label = ? WHERE id = ?", renamed)

        if new_labels:
            self._transaction(update)

    def keep_only(self, labels: Collection[str]) -> None:
        """Overwrites the sightings of every other label."""
        marks = ", ".join("?" * len(labels))
        self._run(f"DELETE FROM sightings WHERE label NOT IN ({marks})", *labels)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self._transaction(lambda database: database.execute(statement, values).fetchall())

    def _transaction(self, work: Callable[[sqlite3.Connection], T], create: bool = False) -> T:
        """A queue that does not exist is empty, and is made only if `create` is set."""
        try:
            if create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                return _in_database(self.path if create or self.path.exists() else ":memory:", work)
            except (sqlite3.Error, TypeError, ValueError) as error:
                if isinstance(error, sqlite3.Error) and not is_damage(error):
                    raise
                log.warning("deleting %s, which is damaged: %s", self.path, error)
                self.path.unlink(missing_ok=True)
                return _in_database(self.path if create else ":memory:", work)
        except (sqlite3.Error, OSError) as error:
            raise FewshotError(f"cannot use the queue {self.path}: {error}") from error


def _in_database(where: Path | str, work: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(where)) as database, database:
        database.execute("PRAGMA secure_delete = ON")
        database.execute(SCHEMA)
        return work(database)


def _sighting(number: int, label: str, score: float, time: str, *box_xyxy: float) -> Sighting:
    x1, y1, x2, y2 = map(float, box_xyxy)  # a damaged value fails here
    return Sighting(number, str(label), float(score), str(time), (x1, y1, x2, y2))


def _has_room(database: sqlite3.Connection, score: float, most: int) -> bool:
    query = "SELECT count(*) FROM sightings WHERE abs(score - 0.5) <= ?"
    return bool(database.execute(query, [abs(score - 0.5)]).fetchone()[0] < most)


def _is_new(database: sqlite3.Connection, label: str, feature: Array) -> bool:
    """A still camera would otherwise fill the queue with one thing."""
    rows = database.execute("SELECT feature FROM sightings WHERE label = ?", [label])
    queued = (np.frombuffer(data, "<f2") for (data,) in rows)
    return not any(len(each) == len(feature) and each @ feature > SAME_SIGHT for each in queued)
