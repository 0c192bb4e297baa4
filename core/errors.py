"""The exceptions that a run raises."""

from collections.abc import Sequence

from .redaction import without_secrets


class TerraburnError(ValueError):
    """Bad input, or a file that cannot be read or written. The message names the cause and the cure."""

    def __init__(self, *messages: object) -> None:
        super().__init__(*(without_secrets(str(message)) for message in messages))


class Cancelled(Exception):
    """The progress callback stopped the run."""


def some_of(names: Sequence[str], most: int = 3) -> str:
    """For a message."""
    further = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + further
