"""Results go to standard output, logs and progress to standard error. Nothing is markup."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import length_hint
from typing import TypeVar

from rich import box
from rich.color import Color
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from fewshot_detection_ros.core.boxes import Array

T = TypeVar("T")


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stand to the right, and words to the left."""
    rows = list(rows)
    columns = [
        Column(heading, justify="left" if _has_words(cells) else "right", overflow="fold")
        for heading, *cells in zip(headings, *rows, strict=True)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 1000  # a pipe gets each row on one line
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _has_words(cells: Iterable[object]) -> bool:
    return any(character.isalpha() for cell in cells for character in str(cell))


def print_picture(image_rgb: Array) -> None:
    """Each character shows two pixels, one above the other."""
    text = Text()
    for upper_row, lower_row in zip(
        image_rgb[::2].tolist(), image_rgb[1::2].tolist(), strict=False
    ):
        for upper, lower in zip(upper_row, lower_row, strict=True):
            text.append("▀", Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)))
        text.append("\n")
    Console().print(text, no_wrap=True, overflow="crop")


def progress(items: Iterable[T], description: str) -> Iterator[T]:
    """The items, with a bar if standard error is a terminal."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
        transient=True,
    )
    with bar:
        yield from bar.track(items, total=length_hint(items) or None, description=description)


class _ToStandardError(logging.Handler):
    """Appearances the stream up each time, since a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = "warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a log on a full disk is no reason to stop
            print(f"{warning}{self.format(record)}", file=sys.stderr)


_HANDLER = _ToStandardError()


def start() -> None:
    """Any label or file name can then be printed, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("fewshot_detection_ros")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
