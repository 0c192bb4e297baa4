"""Progress, warnings and cancelling: how a run reports to its host, and how a task learns that its run is over."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import Cancelled
from .redaction import without_secrets

Progress = Callable[[float, str], object]  # A script's callback, which is given the fraction done and the phase.
Advance = Callable[[float], None]  # Reports how much of the current phase is done.
POLL_SECONDS = 0.1  # How often a thread that waits looks whether the run is over.
LOG = logging.getLogger("terraburn")
_this_thread = threading.local()


class Feedback:
    """Used by the run's own thread only. A host overrides `show_warning` and `show_note`."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.warnings: list[str] = []
        self._progress = progress
        self._notes: set[str] = set()
        self._phase = "Opening the inputs"
        # As fractions of the whole run: where the current phase starts and ends, and how far the run has come.
        self._start = self._end = self._done = 0.0

    @staticmethod
    def of(progress: Progress | Feedback | None) -> Feedback:
        return progress if isinstance(progress, Feedback) else Feedback(progress)

    def phase(self, name: str, share: float) -> None:
        """Begin a phase that takes `share` of what remains, so the number of passes need not be known."""
        self._phase = name
        self._start = self._end
        self._end += (1 - self._end) * share
        self.advance(0)

    def advance(self, fraction: float = 0) -> None:
        """Report how much of the phase is done, and raise `Cancelled` if the host says so."""
        self._done = max(self._done, self._start + (self._end - self._start) * fraction)
        answer = self._progress(self._done, self._phase) if self._progress else None
        if answer is not None and not answer:  # A callback that returns nothing lets the run go on.
            raise Cancelled("The run was cancelled.")

    def finish(self) -> None:
        """The last chance to cancel: call it just before outputs are moved into place."""
        self._start = self._end = 1.0
        self.advance()

    def warn(self, text: str) -> None:
        text = without_secrets(text)
        if text not in self.warnings:
            self.warnings.append(text)
            self.show_warning(text)

    def note(self, text: str) -> None:
        text = without_secrets(text)
        if text not in self._notes:
            self._notes.add(text)
            self.show_note(text)

    def show_warning(self, text: str) -> None:
        LOG.warning(text)

    def show_note(self, text: str) -> None:
        LOG.info(text)


class QuietFeedback(Feedback):
    """Collects the warnings of planning, which the plan keeps for its run to show."""

    def show_warning(self, text: str) -> None:
        pass


def stop_this_thread_on(is_over: threading.Event) -> None:
    """For a thread that works for a run, and is not its own."""
    _this_thread.is_over = is_over


@contextmanager
def stopping_with(feedback: Feedback) -> Iterator[None]:
    """Within this, `stop_if_over` asks the host. It is for the run's own thread."""
    outer = getattr(_this_thread, "feedback", None)
    _this_thread.feedback = feedback
    try:
        yield
    finally:
        _this_thread.feedback = outer


def stop_if_over() -> None:
    """A long task calls this between its steps, so that cancelling need not wait for a whole tile.

    It does nothing outside the threads of a run.
    """
    is_over = getattr(_this_thread, "is_over", None)
    if is_over is not None and is_over.is_set():
        raise Cancelled("The run is over.")
    if feedback := getattr(_this_thread, "feedback", None):
        feedback.advance()
