"""`SightingQueue`: the detections that are most worth a teacher's yes or no, with their pictures.

It is a file of its own beside the memory, so a detector that writes it never waits for a lesson,
and deleting it loses nothing that was taught.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from fewshot_detection_ros.core.boxes import Array, Detections, as_json
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory import jpeg

SURE = 0.9  # a score above this, or as far below the middle, leaves nothing to ask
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
_MOST_DOUBTFUL_FIRST = "ORDER BY abs(score - 0.5), id"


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
    """Safe to share between threads and processes."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser() / "sightings.sqlite3"

    def offer(self, image_rgb: Array, found: Detections, features: Array, most: int) -> None:
        """Keeps what is doubtful and new, and then only the `most` most doubtful of all."""
        doubtful = np.flatnonzero(np.abs(found.scores - 0.5) < SURE - 0.5)
        if not most or not len(doubtful):
            return
        with self._opened(create=True) as database:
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
            kept = f"SELECT id FROM sightings {_MOST_DOUBTFUL_FIRST} LIMIT ?"
            database.execute(f"DELETE FROM sightings WHERE id NOT IN ({kept})", [most])

    def sightings(self) -> list[Sighting]:
        """The most doubtful first."""
        columns = "id, label, score, time, x1, y1, x2, y2"
        with self._opened() as database:
            rows = database.execute(f"SELECT {columns} FROM sightings {_MOST_DOUBTFUL_FIRST}")
            return [Sighting(row[0], row[1], row[2], row[3], row[4:]) for row in rows]

    def jpeg(self, sighting_id: int) -> bytes:
        with self._opened() as database:
            query = "SELECT jpeg FROM sightings WHERE id = ?"
            row = database.execute(query, [sighting_id]).fetchone()
        if row is None:
            raise FewshotError(f"sighting {sighting_id} is no longer in the queue")
        return bytes(row[0])

    def remove(self, sighting_id: int) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM sightings WHERE id = ?", [sighting_id])

    def forget(self, label: str) -> None:
        with self._opened() as database:
            database.execute("DELETE FROM sightings WHERE label = ?", [label])

    def rename(self, old: str, new: str) -> None:
        with self._opened() as database:
            database.execute("UPDATE sightings SET label = ? WHERE label = ?", [new, old])

    @contextmanager
    def _opened(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. A queue that does not exist is empty."""
        try:
            if create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            where = self.path if create or self.path.exists() else ":memory:"
            with closing(sqlite3.connect(where)) as database, database:
                database.execute("PRAGMA secure_delete = ON")
                database.execute(SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            advice = "; delete it" if type(error) is sqlite3.DatabaseError else ""  # it is damaged
            raise FewshotError(f"cannot use the queue {self.path}: {error}{advice}") from error


def _has_room(database: sqlite3.Connection, score: float, most: int) -> bool:
    query = "SELECT count(*) FROM sightings WHERE abs(score - 0.5) <= ?"
    return bool(database.execute(query, [abs(score - 0.5)]).fetchone()[0] < most)


def _is_new(database: sqlite3.Connection, label: str, feature: Array) -> bool:
    """A still camera would otherwise fill the queue with one thing."""
    rows = database.execute("SELECT feature FROM sightings WHERE label = ?", [label])
    queued = (np.frombuffer(data, "<f2") for (data,) in rows)
    return not any(len(each) == len(feature) and each @ feature > SAME_SIGHT for each in queued)
