"""Prints results to standard output, and logs and progress to standard error, with no markup."""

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
    """Prints a table, with numbers aligned to the right and words to the left."""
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
    """Prints a picture in colour, with two pixels, one above the other, in each character."""
    text = Text()
    rows = image_rgb.tolist()
    for upper_row, lower_row in zip(rows[::2], rows[1::2], strict=False):
        for upper, lower in zip(upper_row, lower_row, strict=True):
            text.append("▀", Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)))
        text.append("\n")
    Console().print(text, no_wrap=True, overflow="crop")


def progress(items: Iterable[T], description: str) -> Iterator[T]:
    """Yields the items, showing a bar if standard error is a terminal."""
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


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, since a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = "warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a log on a full disk is no reason to stop
            print(f"{warning}{self.format(record)}", file=sys.stderr)


_HANDLER = _StderrHandler()


def start() -> None:
    """Sets up logging, and UTF-8 output so that any label or file name prints in any locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("fewshot_detection_ros")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
