"""The errors that users are meant to see."""

import traceback
from collections.abc import Callable


class FewshotError(Exception):
    """Bad input, or a state that the user can mend. Its one line names the cause."""


class LessonError(FewshotError):
    """What the teacher said or showed came to nothing. The next command may well succeed."""


class OutOfMemoryError(FewshotError):
    """The device had no room for it. The same may well succeed later."""


def first_line(error: BaseException) -> str:
    """Libraries go on for pages, after the line that names the cause."""
    return str(error).strip().partition("\n")[0]


def explained(error: BaseException, log: Callable[[str], object]) -> str:
    """One line about an error. One that is not the user's doing is also logged in full."""
    if isinstance(error, FewshotError):
        return str(error)
    log("".join(traceback.format_exception(error)))
    return f"{type(error).__name__}: {first_line(error)}"


def is_out_of_memory(error: BaseException) -> bool:
    """torch's own class for it covers only its CUDA allocator, and not the CPU's or cuBLAS's."""
    words = f"{type(error).__name__} {error}".lower()
    signs = "memoryerror", "out of memory", "can't allocate memory", "alloc_failed"
    return any(sign in words for sign in signs)
