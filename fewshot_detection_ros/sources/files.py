"""Finding and reading users' files, with errors that say which file it was."""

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
    """Starts any error that a user can mend with the file, line or entry that it concerns."""
    try:
        yield
    except FewshotError as error:
        raise FewshotError(f"{place}: {error}") from None
    except OSError as error:
        raise FewshotError(f"{place}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise FewshotError(f"{place}: the text is not UTF-8; save it again as UTF-8") from None


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    with about(path):
        lines = path.read_text("utf-8-sig").splitlines()
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except UnicodeDecodeError:
        raise
    except (RecursionError, ValueError) as error:  # the second for thousands of digits too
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
    """Files in the folder or below it with one of these suffixes, in either case."""
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not _is_stray(name) and os.path.realpath(Path(parent, name)) not in seen
        ]
        found += [Path(parent, name) for name in names if not _is_stray(name)]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=_counting_order)


def entries(folder: Path) -> list[Path]:
    """The files and folders directly inside."""
    with about(folder):
        inside = [path for path in folder.iterdir() if not _is_stray(path.name)]
    return sorted(inside, key=_counting_order)


def existing(given: str | Path) -> Path:
    path = Path(given).expanduser()
    with about(path):
        path.stat()
    return path


def portable(written_path: str) -> str:
    """A path from an annotation, which may have been written on Windows."""
    return written_path.replace("\\", "/")


def located(written_path: str, roots: Sequence[Path]) -> Path:
    """What an annotation names, or else where it should have been.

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


def _refuse(error: OSError) -> None:
    raise FewshotError(f"{error.filename}: {error.strerror}")


def _is_stray(name: str) -> bool:
    """Whether a file manager left it: .DS_Store, ._mug.jpg, an archive's __MACOSX."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _counting_order(path: Path) -> list[str | int]:
    """Puts frame9 before frame10."""
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
