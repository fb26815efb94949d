"""A contact sheet: each lesson's frames side by side, and why any of them is not used."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewshot_detection_ros.core import drawing
from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.memory import catalogue, jpeg
from fewshot_detection_ros.memory.contents import Contents
from fewshot_detection_ros.memory.history import Usage
from fewshot_detection_ros.memory.lessons import StoredFrame, StoredLesson

COLUMNS = 8
SIDE = 160  # pixels, as are the next two
LINE = 22
GAP = 6
WIDTH = COLUMNS * (SIDE + GAP) + GAP
MOST_FRAMES = 800  # on one sheet
MOST_LESSONS = 100
FAINT: drawing.Colour = (150, 150, 150)
ALARM: drawing.Colour = (255, 120, 110)


def contact_sheet(
    contents: Contents, lessons: Sequence[StoredLesson], label: str | None, usage: Usage
) -> Array:
    """RGB. With a `label`, only that object's frames and boxes."""
    latest = lessons[-MOST_LESSONS:]
    strips = [_line("In colour: the teacher's box. In white: what was learnt from it.", FAINT)]
    if len(latest) < len(lessons):
        strips.append(_line(f"{len(lessons) - len(latest)} earlier lessons are left out", FAINT))
    for lesson in latest:
        frames = [f for f in lesson.frames if label in (None, *(box.label for box in f.shown))]
        reasons = [catalogue.why_dropped(lesson, frame, usage, label) for frame in frames]
        step = -(-len(frames) * len(latest) // MOST_FRAMES)
        strips += [
            _line("", drawing.INK),
            _line(_heading(lesson, label, reasons, step), drawing.PAPER),
        ]
        if lesson.not_stored:
            strips.append(_line(f"Not stored: {catalogue.in_words(lesson.not_stored)}", FAINT))
        tiles = [
            _tile(jpeg.decode(contents.jpeg(frame)), lesson, frame, label, usage)
            for frame in frames[::step]
        ]
        strips += [_row(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    return np.vstack(strips)


def _heading(lesson: StoredLesson, label: str | None, reasons: list[str], step: int) -> str:
    subject = label or ", ".join(lesson.labels)
    if lesson.correction:
        subject = f"not {subject}" if subject else "none of these"
    parts = [
        f"{lesson.kind.capitalize()} {lesson.id}: {subject}",
        f"{reasons.count('')} of {len(reasons)} frames used",
        f"one in {step} shown" if step > 1 else "",
        (lesson.time or "")[:16].replace("T", " "),
    ]
    return "   |   ".join(filter(None, parts))


def _tile(
    image_rgb: Array, lesson: StoredLesson, frame: StoredFrame, label: str | None, usage: Usage
) -> Array:
    """The teacher's boxes in their object's colour, and in white what was learnt from them."""
    outlines: list[drawing.Outline] = []
    for number, box in enumerate(frame.shown):
        if label in (None, box.label):
            outlines.append((box.xyxy, drawing.colour_of(box.label)))
            if learnt_xyxy := usage.regions.get((lesson.id, frame.number, number)):
                outlines.insert(0, (learnt_xyxy, drawing.PAPER))
    height, width = image_rgb.shape[:2]
    square = drawing.close_up(image_rgb, outlines or [((0, 0, width, height), FAINT)], SIDE)
    reason = catalogue.why_dropped(lesson, frame, usage, label)
    caption = _line(
        f"{frame.number}  {reason}", ALARM if reason else drawing.PAPER, SIDE, size=0.42
    )
    return np.vstack([square // 2 if reason else square, caption])


def _row(tiles: list[Array]) -> Array:
    row = np.full((SIDE + LINE + GAP, WIDTH, 3), drawing.INK, np.uint8)
    for column, tile in enumerate(tiles):
        left = GAP + column * (SIDE + GAP)
        row[GAP:, left : left + SIDE] = tile
    return row


def _line(text: str, colour: drawing.Colour, width: int = WIDTH, size: float = 0.55) -> Array:
    line = np.full((LINE, width, 3), drawing.INK, np.uint8)
    cv2.putText(line, text, (GAP, LINE - GAP), drawing.FONT, size, colour, 1, cv2.LINE_AA)
    return line
