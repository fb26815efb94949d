"""How a memory is laid out in tables.

Pictures, lessons and the model are each stored once, under their digest. The history names the
lessons and the model, and the lessons name the pictures. SQLite does not notice a changed value,
so everything is checked against its digest as it is read.
"""

import sqlite3
from functools import cache, cached_property
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import named
from fewshot_detection_ros.memory.history import History
from fewshot_detection_ros.memory.lessons import StoredFrame, StoredLesson, digest_of

TABLES = ("history", "lessons", "pictures", "models")


class DamagedError(FewshotError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"the memory {path} is damaged: {' '.join(str(cause).split())}")


class Contents:
    """The memory, inside one transaction."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._run = database.execute
        self._path = path

    def create(self) -> None:
        for table in TABLES:
            self._run(f"CREATE TABLE {table} (digest TEXT PRIMARY KEY, data BLOB NOT NULL)")
        self.store(History())

    @cached_property
    def history(self) -> History:
        """As it was when it was first asked for."""

        @cache
        def lesson(digest: str) -> StoredLesson:
            return StoredLesson.from_bytes(self._get("lessons", digest, "a lesson"))

        try:
            return History.from_bytes(self._get("history", self.stamp(), "its history"), lesson)
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise DamagedError(self._path, f"its lessons are malformed: {error!r}") from error

    def stamp(self) -> str:
        """The history's, without reading it."""
        return str(self._run("SELECT max(digest) FROM history").fetchone()[0])

    def jpeg(self, frame: StoredFrame) -> bytes:
        shown = named(sorted({box.label for box in frame.boxes})) or "the background"
        return self._get("pictures", frame.picture, f"a picture of {shown} (frame {frame.number})")

    def picture(self, digest: str) -> bytes:
        """A JPEG by its name alone, which saves reading the history."""
        if not self._run("SELECT 1 FROM pictures WHERE digest = ?", [digest]).fetchone():
            raise FewshotError("that picture is no longer in the memory")
        return self._get("pictures", digest, "a picture")

    def model(self) -> bytes | None:
        model = self.history.model
        return self._get("models", model.digest, "its model") if model else None

    def add_picture(self, jpeg: bytes, digest: str | None = None) -> None:
        self._put("pictures", jpeg, digest)

    def store(self, history: History, model: bytes | None = None) -> None:
        """Erases whatever that history no longer names. Its new pictures are added first."""
        lessons = history.every_lesson()
        for digest in lessons.keys() - self._digests("lessons"):
            self._put("lessons", lessons[digest].to_bytes(), digest)
        self._put("history", history.to_bytes())
        if model is not None:
            self._put("models", model)
        for table, kept in (
            ("history", {history.stamp}),
            ("lessons", set(lessons)),
            ("pictures", history.every_picture()),
            ("models", {history.model.digest} if history.model else set()),
        ):
            for digest in self._digests(table) - kept:
                self._run(f"DELETE FROM {table} WHERE digest = ?", [digest])

    def _digests(self, table: str) -> set[str]:
        return {digest for (digest,) in self._run(f"SELECT digest FROM {table}")}

    def _put(self, table: str, data: bytes, digest: str | None = None) -> None:
        """What is there already is written again only if it is damaged."""
        self._run(
            f"INSERT INTO {table} VALUES (?, ?)"
            " ON CONFLICT (digest) DO UPDATE SET data = excluded.data WHERE data != excluded.data",
            [digest or digest_of(data), data],
        )

    def _get(self, table: str, digest: str, what: str) -> bytes:
        row = self._run(f"SELECT data FROM {table} WHERE digest = ?", [digest]).fetchone()
        if row is None or not isinstance(row[0], bytes) or digest_of(row[0]) != digest:
            raise DamagedError(self._path, f"{what} does not match its checksum")
        return row[0]
