"""The exceptions that a run raises."""

from .redaction import without_secrets


class TerraburnError(ValueError):
    """Bad input, or a file that cannot be read or written. The message names the cause and the cure."""

    def __init__(self, *messages: object) -> None:
        super().__init__(*(without_secrets(str(message)) for message in messages))


class Cancelled(Exception):
    """The progress callback stopped the run."""
