"""The one error that users are meant to see."""


class FewshotError(Exception):
    """Bad input, or a state that the user can mend. The message is one line that names the cause."""
