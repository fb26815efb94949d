"""How much the package accepts, and the checks that refuse more before any work is done."""

import unicodedata
from collections.abc import Collection

from fewshot_detection_ros.core.errors import FewshotError

MAX_PIXELS = 50_000_000
MAX_SIDE = 65_000  # frames are stored as JPEG
MAX_LESSON_FRAMES = 20_000
MAX_LABEL_LENGTH = 200
MAX_OBJECTS = 500

_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul's fillers, and Braille's empty cell


def check_picture_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise FewshotError(f"the picture is empty ({width}x{height} pixels)")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise FewshotError(
            f"the picture has {width}x{height} pixels; the limit is {MAX_PIXELS:,} in all"
            f" and {MAX_SIDE:,} a side"
        )


def check_lesson_length(frames: int) -> None:
    if frames > MAX_LESSON_FRAMES:
        raise FewshotError(f"a lesson may have {MAX_LESSON_FRAMES:,} frames, not {frames:,}")


def clean_label(text: str) -> str:
    """A new object's label, which people must be able to see."""
    label = normal_label(text)
    if all(unicodedata.category(c) in ("Cf", "Mn", "Zs") or c in _BLANK_LETTERS for c in label):
        raise FewshotError(f"the label {label!a} has no visible character")
    return label


def normal_label(text: str) -> str:
    """The label as it is stored: NFC, with runs of white space as one space. Case is kept."""
    label = " ".join(unicodedata.normalize("NFC", text).split())
    if not label:
        raise FewshotError("the label is empty")
    if len(label) > MAX_LABEL_LENGTH:
        raise FewshotError(
            f"the label has {len(label):,} characters; the limit is {MAX_LABEL_LENGTH}"
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise FewshotError(f"the label {label!r} holds a character that is not text")
    return label


def named(labels: Collection[str], most: int = 12) -> str:
    """Labels as a message lists them."""
    rest = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(f'"{label}"' for label in list(labels)[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
