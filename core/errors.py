"""The exceptions that a run raises."""


class TerraburnError(ValueError):
    """Bad input, or a file that cannot be read or written. The message names the cause and the cure."""


class Cancelled(Exception):
    """The progress callback stopped the run."""
