"""Finds and reads users' files, with errors that say which file it was."""

import json
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from fewshot_detection_ros.core.errors import FewshotError


@contextmanager
def about(place: str | Path) -> Iterator[None]:
    """Prefixes any error that a user can fix with the file, line or entry that it concerns."""
    try:
        yield
    except FewshotError as error:
        raise FewshotError(f"{place}: {error}") from None
    except OSError as error:
        raise FewshotError(f"{place}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise FewshotError(f"{place}: the text is not UTF-8; save it again as UTF-8") from None


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Returns the lines that are not blank, stripped, each with its line number."""
    with about(path):
        lines = path.read_text("utf-8-sig").splitlines()
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except UnicodeDecodeError:
        raise
    except (RecursionError, ValueError) as error:  # also a number with thousands of digits
        raise FewshotError(f"not valid JSON: {str(error).partition(';')[0]}") from None


def finite_number(value: object, what: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise FewshotError(f"{what} must be a number such as 12.5, not {value!r:.40}")
    return number


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Lists the files in or below the folder that have one of these suffixes, in any case."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_raise_walk_error, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not _is_hidden(name) and os.path.realpath(Path(parent, name)) not in visited
        ]
        found += [Path(parent, name) for name in names if not _is_hidden(name)]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=_natural_key)


def list_folder(folder: Path) -> list[Path]:
    """Lists the files and folders directly inside, in natural order."""
    with about(folder):
        inside = [path for path in folder.iterdir() if not _is_hidden(path.name)]
    return sorted(inside, key=_natural_key)


def existing(given: str | Path) -> Path:
    path = Path(given).expanduser()
    with about(path):
        path.stat()
    return path


def portable(written_path: str) -> str:
    """Gives forward slashes to a path from an annotation, which may come from Windows."""
    return written_path.replace("\\", "/")


def resolve_path(written_path: str, roots: Sequence[Path]) -> Path:
    """Finds the file that an annotation names, or else returns where it should have been.

    Tools write paths from their own computer, or with a prefix such as data/ or ../, so the longest
    end of the path that exists under a root counts. On Windows, a.jpg also finds a.JPG.
    """
    parts = PurePosixPath(portable(written_path)).parts
    for start in range(len(parts)):
        for root in roots:
            path = root.joinpath(*parts[start:])
            for suffix in dict.fromkeys((path.suffix, path.suffix.lower(), path.suffix.upper())):
                if os.path.exists(found := path.parent / f"{path.stem}{suffix}"):  # noqa: PTH110 (never raises)
                    return found
    return roots[0].joinpath(*parts)


def _raise_walk_error(error: OSError) -> None:
    raise FewshotError(f"{error.filename}: {error.strerror}")


def _is_hidden(name: str) -> bool:
    """Whether a file manager or archiver left it, as with .DS_Store, ._mug.jpg or __MACOSX."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _natural_key(path: Path) -> list[str | int]:
    """Sorts frame9 before frame10."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
