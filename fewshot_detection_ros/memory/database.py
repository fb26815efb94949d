"""The memory: one SQLite file that keeps the lessons. Every change is one transaction."""

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.memory.contents import Contents, DamagedError
from fewshot_detection_ros.memory.history import History
from fewshot_detection_ros.memory.migrations import FORMAT_VERSION, migrate

FILE_NAME = "memory.sqlite3"
APPLICATION_ID = 0x46534452  # "FSDR"
NEW = 0  # the format of a file with nothing in it
WRITER_WAIT_S = 600
READER_WAIT_MS = 1000  # for readers to let go of the write-ahead log, before it is emptied
WAL_ATTEMPTS = 50

_BAD_SCHEMA = re.compile(
    "no such (table|column)|ON CONFLICT|values were supplied|file format|UTF-8"
)


class Memory:
    """Safe to share between threads and processes: writers take turns, and readers never wait."""

    def __init__(self, folder: str | Path, file_name: str = FILE_NAME) -> None:
        self.folder = Path(folder).expanduser()
        self.path = self.folder / file_name
        self._pages_checked = False
        self._migrated: tuple[object, sqlite3.Connection] | None = None
        if self.folder.is_file():
            raise FewshotError(f"a memory is a folder, and {self.folder} is a file")

    @classmethod
    def at(cls, place: str | Path) -> "Memory":
        """One that exists, as a memory's folder or a backup's file."""
        place = Path(place).expanduser()
        memory = cls(place) if place.is_dir() else cls(place.parent, place.name)
        if not memory.path.is_file():
            raise FewshotError(f"there is no memory or backup at {place}")
        return memory

    def history(self) -> History:
        with self.reading() as contents:
            return contents.history

    def objects(self) -> dict[str, int]:
        return self.history().objects

    def stamp(self) -> str:
        """It changes whenever the memory does, and is cheap enough to poll."""
        with self.reading() as contents:
            return contents.stamp()

    def copy_to(self, folder: str | Path) -> "Memory":
        """One consistent state of it, with its cache, in an empty folder."""
        copy = Memory(folder)
        if self.path.exists():
            with (
                self._explained(),
                self._connect(self._readable()) as source,
                self._connect(copy.path) as target,
            ):
                source.backup(target)
        with suppress(OSError):
            shutil.copytree(
                self.folder / "cache", copy.folder / "cache", copy_function=shutil.copyfile
            )
        return copy

    def replace_with(self, other: "Memory") -> Path:
        """Takes a finished file in place of this one, which moves with its log to a new folder."""
        with self._explained():
            folder = Path(tempfile.mkdtemp(prefix="damaged_", dir=self.folder))
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{self.path}{suffix}").rename(folder / f"{self.path.name}{suffix}")
            other.path.rename(self.path)
        return folder

    @contextmanager
    def reading(self) -> Iterator[Contents]:
        """One consistent view. A memory that does not exist is empty, and is not created."""
        with self._explained():
            if self.path.exists():
                with self._connect(self._readable()) as database:
                    database.execute("BEGIN")
                    if (version := self._format(database)) == FORMAT_VERSION:
                        yield Contents(database, self.path)
                        return
                    if version != NEW:
                        yield Contents(self._migrated_copy(database, version), self.path)
                        return
            with self._connect(":memory:") as empty:
                self._create(empty)
                yield Contents(empty, self.path)

    @contextmanager
    def changing(self) -> Iterator[Contents]:
        """One transaction, which also migrates an earlier format. An error stores nothing."""
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._connect(self.path) as database:
                version = self._format(database)  # refuses another program's file, untouched
                self._check_pages(database)
                if version == NEW:
                    database.execute("PRAGMA auto_vacuum = FULL")
                if self.path.name == FILE_NAME:  # a backup is one file, with no log
                    _use_write_ahead_log(database)
                _begin_writing(database)
                if (version := self._format(database)) == NEW:
                    self._create(database)
                elif version < FORMAT_VERSION:
                    migrate(database, self.path, version)
                yield Contents(database, self.path)
                database.execute("COMMIT")
                _return_space(database)

    def _migrated_copy(self, database: sqlite3.Connection, version: int) -> sqlite3.Connection:
        """Reading leaves an earlier format as it is. SQLite's own temporary file has no name."""
        files = [Path(f"{self.path}{suffix}") for suffix in ("", "-wal")]
        written = [s.st_mtime_ns for f in files if f.exists() and (s := f.stat()).st_size]
        if self._migrated is None or self._migrated[0] != written:
            copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            database.backup(copy)
            copy.execute("BEGIN")
            migrate(copy, self.path, version)
            self._migrated = written, copy
        return self._migrated[1]

    def _readable(self) -> str:
        """A reader makes two small files beside the memory, which a full or read-only disk refuses.

        No writer is at work then, and if none left a log, the file can be read just as it lies.
        """
        uri = self.path.absolute().as_uri()
        with self._connect(uri) as database:
            try:
                database.execute("PRAGMA user_version")
            except sqlite3.OperationalError:
                write_ahead_log = Path(f"{self.path}-wal")
                if write_ahead_log.exists() and write_ahead_log.stat().st_size:
                    raise
                return f"{uri}?immutable=1"
        return uri

    def _connect(self, where: Path | str) -> "closing[sqlite3.Connection]":
        is_uri = isinstance(where, str)
        database = sqlite3.connect(where, timeout=WRITER_WAIT_S, isolation_level=None, uri=is_uri)
        return closing(database)

    def _create(self, database: sqlite3.Connection) -> None:
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        Contents(database, self.path).create()

    def _format(self, database: sqlite3.Connection) -> int:
        application, version, tables = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (application, version, tables) == (0, 0, 0):
            return NEW
        if application != APPLICATION_ID or version < 1:
            raise FewshotError(f"{self.path} is not a memory of this package")
        if version > FORMAT_VERSION:
            raise FewshotError(
                f"the memory {self.path} has format {version}, and this release reads format "
                f"{FORMAT_VERSION}: use a newer release"
            )
        return int(version)

    def _check_pages(self, database: sqlite3.Connection) -> None:
        """Writing to a file with broken pages spreads the damage. It reads them all, so once."""
        if not self._pages_checked:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise DamagedError(self.path, verdict.splitlines()[-1])
            self._pages_checked = True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # from an error of SQLite's that quotes the damage
            raise DamagedError(self.path, "its tables cannot be read") from error
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                raise DamagedError(self.path, error) from error
            full = self.folder.is_dir() and shutil.disk_usage(self.folder).free < 2**20
            cause = "the disk is full" if full else error  # SQLite may only say "disk I/O error"
            raise FewshotError(f"cannot use the memory {self.path}: {cause}") from error


def is_damage(error: Exception) -> bool:
    """SQLite has a class for broken pages, but words a broken schema as a mistake in the query."""
    return type(error) is sqlite3.DatabaseError or bool(_BAD_SCHEMA.search(str(error)))


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock when it changes mode, so an empty transaction waits."""
    for _ in range(WAL_ATTEMPTS - 1):
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError:
            database.execute("BEGIN IMMEDIATE")
            database.execute("ROLLBACK")
    database.execute("PRAGMA journal_mode = WAL")


def _begin_writing(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA secure_delete = ON")  # what is forgotten leaves no picture behind
    database.execute("BEGIN IMMEDIATE")


def _return_space(database: sqlite3.Connection) -> None:
    """Shrinks the files. If a full disk or a reader prevents it, the next change tries again."""
    with suppress(sqlite3.OperationalError):
        database.execute(f"PRAGMA busy_timeout = {READER_WAIT_MS}")
        if database.execute("PRAGMA auto_vacuum").fetchone() == (0,):  # format 1 never shrank
            database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
