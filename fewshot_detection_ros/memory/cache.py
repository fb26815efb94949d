"""`Cache`: what the networks made of a memory's pictures, as files that may be deleted at any time.

It lies beside the memory and not in it, so filling it needs no lock and changes nothing taught.
"""

import logging
import os
import uuid
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewshot_detection_ros.memory.lessons import digest_of

SPARE_BYTES = 64 << 20  # beyond what the present model was trained on

log = logging.getLogger(__name__)


class Cache:
    """For one piece of work. An entry belongs to a picture, named by its digest, or to none."""

    def __init__(self, memory_folder: Path) -> None:
        self.folder = memory_folder / "cache"
        self._unwritten: dict[Path, bytes] = {}  # on a full or read-only disk
        self._in_use: set[Path] = set()

    @staticmethod
    def name(*what: object, picture: str = "") -> str:
        return f"{picture}_{digest_of(repr(what).encode())}.features"

    def get(self, name: str) -> bytes | None:
        """None where it is missing or damaged: either way the caller computes it again."""
        path = self.folder / name
        self._in_use.add(path)
        try:
            stored = path.read_bytes()
        except OSError:
            return self._unwritten.get(path)
        data = stored[:-4]
        checksum = stored[-4:]
        if checksum != _checksum(data, name):
            log.warning("computing the damaged %s again", path)
            return self._unwritten.get(path)
        return data

    def put(self, name: str, data: bytes) -> None:
        path = self.folder / name
        partial = self.folder / f"{uuid.uuid4().hex}.features"
        self._in_use.add(path)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(data + _checksum(data, name))
            partial.replace(path)
        except OSError:
            self._unwritten[path] = data
            with suppress(OSError):
                partial.unlink()

    @contextmanager
    def in_passing(self) -> Iterator[None]:
        """What is asked for in this block does not count as in use."""
        in_use = set(self._in_use)
        yield
        self._in_use = in_use

    def prune(self, pictures: Collection[str]) -> None:
        """Keeps what is in use, and `SPARE_BYTES` of the rest that belongs to those pictures."""
        spare = []
        for path in self.folder.glob("*.features"):
            with suppress(OSError):  # another process may be pruning too
                if path in self._in_use:
                    os.utime(path)
                elif path.name.partition("_")[0] in pictures:
                    spare.append((path.stat().st_mtime_ns, path.stat().st_size, path))
                else:
                    path.unlink()
        room = SPARE_BYTES
        for _, size, path in sorted(spare, reverse=True):
            if (room := room - size) < 0:
                with suppress(OSError):
                    path.unlink()


def _checksum(data: bytes, name: str) -> bytes:
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4, "little")
