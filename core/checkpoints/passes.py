"""Keeping the results of a run's passes in files, and giving them back to a later run.

Pass number N keeps its results in `N.log`, a record each. If it is a reduction, it keeps what it has merged so far in
`N.state`, and at its end the whole result in `N.result`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count as count_from
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ..engine.journal import Folded, Folding, Journal, Result
from ..errors import Cancelled
from ..feedback import Feedback
from ..guard import guarded
from ..shelf import Shelf, Shelved
from .fingerprint import Fingerprint
from .records import CutShort, Unreadable, read_record, write_record

WORK_PER_SAVING = 100  # Before it saves again, a reduction works at least so many times as long as it last saved.
LONGEST_WAIT_SECONDS = 10  # Unless that asks for more. The wait grows to this, as a twentieth of the time so far.
SHELF_FOLDER = "tiles"


class _Pass(NamedTuple):
    number: int
    item_count: int
    key: str  # Stands in each record, and tells what the pass depends on beyond the plan.


class _Stale(Unreadable):
    """The record is whole, but belongs to other inputs."""


class PassFiles(Journal):
    def __init__(self, folder: Path, feedback: Feedback) -> None:
        self._folder, self._feedback = folder, feedback
        self._shelf = Shelf(folder / SHELF_FOLDER)
        self._dependencies = Fingerprint(feedback)
        self._numbers = count_from()

    @property
    def has_work(self) -> bool:
        return any(path.stat().st_size for _, path in self._files())

    def shelf(self, is_local: bool) -> Shelf:
        return Shelf() if is_local else self._shelf  # On threads, the bytes go into the log.

    def depend_on(self, value: object) -> None:
        self._dependencies.add(value)

    def results(self, count: int, results_after: Callable[[int], Iterator[Result]]) -> Iterator[Result]:
        this = self._next_pass(count)
        with self._keeping():
            log = open(self._path(this, "log"), "a+b")  # noqa: SIM115
        try:
            done = 0
            for done, result in enumerate(self._logged(this, log), 1):
                self._feedback.advance(done / count)
                yield result
            self._tell_of_kept(done)
            if done == count:
                return
            self._forget_after(this)
            for place, result in enumerate(results_after(done), done):
                with self._keeping():
                    write_record(log, (this.key, place, result))
                yield result
        finally:
            with suppress(OSError):  # Only a write that has failed already leaves anything to flush.
                log.close()

    def reduced(self, count: int, folding_from: Callable[[Folded[Result] | None], Folding[Result]]) -> Result:
        this = self._next_pass(count)
        whole: list[Result] | None = self._load(this, "result")
        if whole is not None:
            self._tell_of_kept(count)
            return whole[0]
        state: Folded[Result] | None = self._load(this, "state")
        self._forget_after(this)
        self._tell_of_kept(state.done if state else 0)
        folding = folding_from(state)
        del state  # Its parts are freed as they are merged.
        self._fold(this, folding)
        result = folding.result()
        # However short the pass was: on a cluster of another size it could round otherwise than later passes assumed.
        self._save(this, "result", [result], is_costly_to_lose=False)
        return result

    def _fold(self, this: _Pass, folding: Folding[Result]) -> None:
        start = due = time.monotonic()
        try:
            for _ in folding.steps():
                if (now := time.monotonic()) >= due:
                    self._save(this, "state", folding.state(), is_costly_to_lose=now - start > LONGEST_WAIT_SECONDS)
                    saved = time.monotonic()
                    due = saved + max(WORK_PER_SAVING * (saved - now), min((saved - start) / 20, LONGEST_WAIT_SECONDS))
        except Cancelled:
            with suppress(Cancelled):  # A cluster gives up if its merges take long.
                self._save(this, "state", folding.state(), is_costly_to_lose=True)
            raise

    def _next_pass(self, count: int) -> _Pass:
        self._dependencies.add(count)
        return _Pass(next(self._numbers), count, str(self._dependencies))

    def _tell_of_kept(self, item_count: int) -> None:
        if item_count:
            self._feedback.note("Going on from the work that CHECKPOINT has kept.")

    def _forget_after(self, this: _Pass) -> None:
        """Later passes have built on this one's result, which is now made anew."""
        with self._keeping():
            for number, path in self._files():
                if number > this.number:
                    path.unlink()

    def _logged(self, this: _Pass, log: BinaryIO) -> Iterator[Any]:
        """The results in the log, up to the first that is of no use. The log is then cut off there."""
        end = log.seek(0)
        try:
            for place in range(this.item_count):
                with self._keeping():
                    result = self._read(this, log, place)
                end = log.tell()
                yield result
        except CutShort:
            pass
        except Unreadable as problem:
            self._warn_of(problem)
        with self._keeping():
            log.seek(end)
            log.truncate()

    def _load(self, this: _Pass, ending: str) -> Any:
        """None if there is no such file, or it is of no use."""
        path = self._path(this, ending)
        with self._keeping():
            if not path.exists():
                return None
            try:
                with open(path, "rb") as file:
                    return self._read(this, file, 0)
            except Unreadable as problem:
                self._warn_of(problem)
                path.unlink()
                return None

    def _save(self, this: _Pass, ending: str, value: object, is_costly_to_lose: bool) -> None:
        draft = self._path(this, f"draft-{os.getpid()}")
        with self._keeping():
            with open(draft, "wb") as file:
                write_record(file, (this.key, 0, value))
                if is_costly_to_lose:  # Or a cut of the power could leave neither the old file nor the new.
                    os.fsync(file.fileno())
            os.replace(draft, self._path(this, ending))

    def _read(self, this: _Pass, file: BinaryIO, place: int) -> Any:
        key, found_place, value = read_record(file, self._check_shelved)
        if key != this.key:
            raise _Stale
        if found_place != place:  # Two runs have written at once, on a disk without locks.
            raise Unreadable
        return value

    def _check_shelved(self, value: object) -> None:
        if isinstance(value, Shelved):
            self._shelf.get(value)

    def _warn_of(self, problem: Unreadable) -> None:
        place = f"CHECKPOINT '{self._folder.parent}'"
        if isinstance(problem, _Stale):
            self._feedback.warn(
                f"{place} holds the work of a run with other features or another SCHEDULER, so this run starts afresh."
            )
        else:
            self._feedback.warn(f"{place} holds work that is damaged or cannot be read, so that part starts afresh.")

    def _files(self) -> list[tuple[int, Path]]:
        """Each with the number of its pass."""
        return [(int(path.stem), path) for path in self._folder.glob("*.*") if path.stem.isdecimal()]

    def _path(self, this: _Pass, ending: str) -> Path:
        return self._folder / f"{this.number}.{ending}"

    def _keeping(self) -> AbstractContextManager[None]:
        return keeping_work_in(self._folder.parent)


def keeping_work_in(folder: Path) -> AbstractContextManager[None]:
    return guarded(
        f"keep the work in CHECKPOINT '{folder}'", "Check that the folder is writable and the disk has room."
    )
