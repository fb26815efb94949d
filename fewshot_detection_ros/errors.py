"""The one error that users are meant to see."""


class FewshotError(Exception):
    """Bad input, or a state that the user can mend. Its one line names the cause."""
