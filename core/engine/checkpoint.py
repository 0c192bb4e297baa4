"""CHECKPOINT: keeping the finished work of a run, so that the same run can go on from there.

A job is a fixed series of passes, each over its tiles in a fixed order, and its tasks are pure. So a job knows nothing
of checkpoints: it simply runs again, and the runner hands it the kept results before it computes new ones. Three rules
keep this sound:

- All that a task's result depends on is in the plan, whose fingerprint names the checkpoint, or is given to
  `Checkpoint.depend_on` before the pass, as the features are.
- A task's result consists of numbers, arrays and classes that are marked `@storable`.
- The fingerprint includes the checksum of the source, so no other build uses a checkpoint.

Each run has a folder of its own within the one that the user names.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, NamedTuple

from ..errors import Cancelled, TerraburnError
from ..feedback import Feedback
from ..gdal_utils import translating_errors
from ..installation import checksum
from ..outputs.staging import Destination, Stage, staged
from ..parsing import file_name, is_empty
from ..scratch import discard_abandoned, remove_folder, share_like_parent, try_lock
from ..spill import FORMAT, CutShort, Spilled, SpillFolder, Unreadable, read_record, write_record
from .fingerprint import Fingerprint
from .merging import MergeState, OnStep, Part, Result

WORK_PER_SAVING = 100  # Before it saves again, a merge works at least so many times as long as it last saved.
LONGEST_WAIT_SECONDS = 10  # Unless that asks for more. The wait grows to this, as a twentieth of the time so far.
_PREFIX = "terraburn-"
_OWN_FOLDERS = _PREFIX + "[0-9a-f]" * 20
_ABOUT = "about.json"
_TILES = "tiles"


def checkpoint_folder(given: object, input_files: Iterable[str]) -> Path | None:
    """The user's CHECKPOINT, checked before any work. It need not exist yet."""
    if is_empty(given):
        return None
    name = file_name("CHECKPOINT", given)
    if name.startswith("/vsi") or "://" in name or "\0" in name:
        raise TerraburnError(f"CHECKPOINT is {name!r}, but must be a folder on a disk.")
    folder = Path(os.path.abspath(os.path.expanduser(name)))
    inputs = set(input_files)
    for place in (folder, *folder.parents):
        if os.path.isfile(place):
            raise TerraburnError(f"CHECKPOINT must be a folder, and '{place}' is a file. Name a folder.")
        if str(place) in inputs:
            raise TerraburnError(f"CHECKPOINT lies within the input '{place}'. Choose another folder.")
    return folder


class Workspace(NamedTuple):
    stages: list[Stage]
    checkpoint: Checkpoint
    shared_folders: list[str]  # Those of the checkpoint in which the workers of a job must be able to write.


@contextmanager
def open_workspace(
    plan: Any, destinations: Sequence[Destination], feedback: Feedback, attempt: int = 0
) -> Iterator[Workspace]:
    """As `staged`, with the checkpoint of any job's plan. That is removed once the outputs are in their place.

    A job that begins anew in another way counts its attempts, from 0 to 15 at the most. Each keeps its own work.
    """
    if plan.checkpoint is None:
        with staged(destinations, feedback) as stages:
            yield Workspace(stages, Checkpoint(None, feedback), [])
        return
    folder: Path = plan.checkpoint / f"{_PREFIX}{str(_fingerprint(plan, feedback))[:-1]}{attempt:x}"
    output = str(destinations[0].path) if destinations else ""
    with _alone_in(folder):
        with ExitStack() as unless_done:
            unless_done.callback(_remove_if_useless, folder)
            with staged(destinations, feedback) as stages:
                with _keeping_work_in(plan.checkpoint):
                    about = _About(f"{type(plan).__name__} {output}", [str(stage.scratch) for stage in stages])
                    _take_over(folder, about, feedback)
                yield Workspace(stages, Checkpoint(folder, feedback), [str(folder / _TILES)])
            unless_done.pop_all()
        _remove(folder)
    _remove_earlier_work(plan.checkpoint, output)


class Checkpoint:
    """The results of a run's passes. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None, feedback: Feedback) -> None:
        self.tile_folder = folder / _TILES if folder else None  # For the bytes that tasks spill.
        self._folder, self._feedback = folder, feedback
        self._dependencies = Fingerprint(feedback)
        self._passes_begun = 0

    def depend_on(self, value: object) -> None:
        """The passes that follow count as the same as an earlier run's only if this value was the same."""
        if self._folder:
            self._dependencies.add(value)

    def results(self, count: int, results_after: Callable[[int], Iterator[Result]]) -> Iterator[Result]:
        """The `count` results of the next pass. The function gives those that follow a number of known ones."""
        if not self._folder:
            return results_after(0)
        return self._next_pass(self._folder, count).results(results_after)

    def reduced(self, count: int, reduce: Callable[[MergeState[Part], OnStep], Part]) -> Part:
        """The result of the next pass, which merges those of `count` items. The function goes on from a state."""
        if not self._folder:
            return reduce(MergeState(), lambda _: None)
        return self._next_pass(self._folder, count).reduced(reduce)

    def _next_pass(self, folder: Path, count: int) -> _Pass:
        self._dependencies.add(count)
        number = self._passes_begun
        self._passes_begun += 1
        return _Pass(folder, number, count, str(self._dependencies), self._feedback)


class _Stale(Unreadable):
    """The record is whole, but belongs to other inputs."""


@dataclass
class _Pass:
    """Pass number N keeps its results in `N.log`, a record each.

    If it merges them, it keeps what it has merged so far in `N.state`, and at its end the whole result in `N.result`.
    """

    folder: Path
    number: int
    item_count: int
    key: str  # Stands in each record, and tells what the pass depends on beyond the plan.
    feedback: Feedback

    def results(self, results_after: Callable[[int], Iterator[Result]]) -> Iterator[Result]:
        with self._keeping():
            log = open(self._path("log"), "a+b")  # noqa: SIM115
        try:
            done = 0
            for done, result in enumerate(self._logged(log), 1):
                self.feedback.advance(done / self.item_count)
                yield result
            self._tell_of_kept(done)
            if done == self.item_count:
                return
            self._forget_later_passes()
            for place, result in enumerate(results_after(done), done):
                with self._keeping():
                    write_record(log, (self.key, place, result))
                yield result
        finally:
            with suppress(OSError):  # Only a write that has failed already leaves anything to flush.
                log.close()

    def reduced(self, reduce: Callable[[MergeState[Part], OnStep], Part]) -> Part:
        whole: list[Part] | None = self._load("result")
        if whole is not None:
            self._tell_of_kept(self.item_count)
            return whole[0]
        start: MergeState[Part] = self._load("state") or MergeState()
        self._forget_later_passes()
        self._tell_of_kept(start.items_done)
        with self._saving_states() as on_step:
            result = reduce(start, on_step)
        # However short the pass was: on a cluster of another size it could round otherwise than later passes assumed.
        self._save("result", [result], is_costly_to_lose=False)
        return result

    @contextmanager
    def _saving_states(self) -> Iterator[OnStep]:
        """Now and then, and when the run is cancelled."""
        begun = due = monotonic()
        latest_state = None

        def on_step(state: Callable[[], MergeState[Any]]) -> None:
            nonlocal due, latest_state
            latest_state = state
            if (now := monotonic()) >= due:
                self._save("state", state(), is_costly_to_lose=now - begun > LONGEST_WAIT_SECONDS)
                saved = monotonic()
                due = saved + max(WORK_PER_SAVING * (saved - now), min((saved - begun) / 20, LONGEST_WAIT_SECONDS))

        try:
            yield on_step
        except Cancelled:
            if latest_state:
                with suppress(Cancelled):  # A cluster gives up if its merges take long.
                    self._save("state", latest_state(), is_costly_to_lose=True)
            raise

    def _tell_of_kept(self, item_count: int) -> None:
        if item_count:
            self.feedback.note("Going on from the work that CHECKPOINT has kept.")

    def _forget_later_passes(self) -> None:
        """Later passes have built on this one's result, which is now made anew."""
        with self._keeping():
            for number, path in _pass_files(self.folder):
                if number > self.number:
                    path.unlink()

    def _logged(self, log: BinaryIO) -> Iterator[Any]:
        """The results in the log, up to the first that is of no use. The log is then cut off there."""
        end = log.seek(0)
        try:
            for place in range(self.item_count):
                with self._keeping():
                    result = self._read(log, place)
                end = log.tell()
                yield result
        except CutShort:
            pass
        except Unreadable as problem:
            self._warn_of(problem)
        with self._keeping():
            log.seek(end)
            log.truncate()

    def _load(self, ending: str) -> Any:
        """None if there is no such file, or it is of no use."""
        path = self._path(ending)
        with self._keeping():
            if not path.exists():
                return None
            try:
                with open(path, "rb") as file:
                    return self._read(file, 0)
            except Unreadable as problem:
                self._warn_of(problem)
                path.unlink()
                return None

    def _save(self, ending: str, value: object, is_costly_to_lose: bool) -> None:
        draft = self._path(f"draft-{os.getpid()}")
        with self._keeping():
            with open(draft, "wb") as file:
                write_record(file, (self.key, 0, value))
                if is_costly_to_lose:  # Or a cut of the power could leave neither the old file nor the new.
                    os.fsync(file.fileno())
            os.replace(draft, self._path(ending))

    def _read(self, file: BinaryIO, place: int) -> Any:
        key, found_place, value = read_record(file, self._check_spilled)
        if key != self.key:
            raise _Stale
        if found_place != place:  # Two runs have written at once, on a disk without locks.
            raise Unreadable
        return value

    def _check_spilled(self, value: object) -> None:
        if isinstance(value, Spilled):
            SpillFolder(self.folder / _TILES).get(value)

    def _warn_of(self, problem: Unreadable) -> None:
        place = f"CHECKPOINT '{self.folder.parent}'"
        if isinstance(problem, _Stale):
            self.feedback.warn(
                f"{place} holds the work of a run with other features or another SCHEDULER, so this run starts afresh."
            )
        else:
            self.feedback.warn(f"{place} holds work that is damaged or cannot be read, so that part starts afresh.")

    def _path(self, ending: str) -> Path:
        return self.folder / f"{self.number}.{ending}"

    def _keeping(self) -> AbstractContextManager[None]:
        return _keeping_work_in(self.folder.parent)


def _pass_files(folder: Path) -> list[tuple[int, Path]]:
    """Each with the number of its pass."""
    return [(int(path.stem), path) for path in folder.glob("*.*") if path.stem.isdecimal()]


def _keeping_work_in(folder: Path) -> AbstractContextManager[None]:
    return translating_errors(
        f"keep the work in CHECKPOINT '{folder}'", "Check that the folder is writable and the disk has room."
    )


def _fingerprint(plan: Any, feedback: Feedback) -> Fingerprint:
    feedback.phase("Looking for the checkpoint", 0.01)
    fingerprint = Fingerprint(feedback)
    fingerprint.add(checksum())  # Another release may compute other results from the same plan.
    # These change no result, or only repeat what the rasters and the features tell.
    fingerprint.add(replace(plan, checkpoint=None, threads=0, warnings=(), input_files=()))
    return fingerprint


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Only the lock tells the folder of a run under way from that of one that was killed."""
    with ExitStack() as held:
        with _keeping_work_in(folder.parent):
            folder.parent.mkdir(parents=True, exist_ok=True)
            is_free = held.enter_context(try_lock(_lock_of(folder)))
        if not is_free:
            raise TerraburnError(
                f"CHECKPOINT '{folder.parent}' is in use by another run with the same inputs and parameters. "
                "Wait until that has ended, or choose another folder."
            )
        yield


def _lock_of(folder: Path) -> Path:
    """One for all attempts. It lies beside their folders, since Windows cannot remove a folder with an open file."""
    return folder.with_name(f".{folder.name[:-1]}.lock")


class _About(NamedTuple):
    """What a run notes of itself, apart from the format."""

    job: str  # A word for its kind, which is only for people to read, and then its first output if it has any.
    stages: list[str]  # Which it leaves behind if it is killed.

    @property
    def output(self) -> str:
        """A later run that writes the same takes this one's place, whatever its build."""
        return self.job.partition(" ")[2]

    def discard_stages(self) -> None:
        for scratch in self.stages:
            discard_abandoned(Path(scratch))


def _take_over(folder: Path, about: _About, feedback: Feedback) -> None:
    """Make the run's folder ready, whatever an earlier run has left of it."""
    place = f"CHECKPOINT '{folder.parent}'"
    plans = {other.name[:-1] for other in folder.parent.glob(_OWN_FOLDERS)}  # Without their attempts.
    if earlier := _read_about(folder):
        earlier.discard_stages()
    elif (folder / _ABOUT).exists():
        feedback.warn(f"{place} is damaged or of a format that this version cannot read, so the run starts afresh.")
        _remove(folder)
    elif plans and folder.name[:-1] not in plans:
        feedback.warn(f"{place} holds only work with other inputs, parameters or version, so this run starts afresh.")
    for needed in (folder, folder / _TILES):
        needed.mkdir(exist_ok=True)
        share_like_parent(needed)
    draft = folder / f"{_ABOUT}-{os.getpid()}"
    draft.write_text(json.dumps({"format": FORMAT, **about._asdict()}), encoding="ascii")
    os.replace(draft, folder / _ABOUT)


def _read_about(folder: Path) -> _About | None:
    """None if it is not there, or cannot be read."""
    try:
        about = json.loads((folder / _ABOUT).read_bytes())
        return _About(about["job"], [*map(os.fspath, about["stages"])]) if about["format"] == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _remove_earlier_work(checkpoint: Path, output: str) -> None:
    for folder in list(checkpoint.glob(_OWN_FOLDERS)):
        about = _read_about(folder)
        if about and about.output == output:
            with suppress(OSError), try_lock(_lock_of(folder)) as is_free:
                if is_free:
                    _remove(folder)


def _remove_if_useless(folder: Path) -> None:
    with suppress(OSError):
        if not any(path.stat().st_size for _, path in _pass_files(folder)):
            _remove(folder)


def _remove(folder: Path) -> None:
    if about := _read_about(folder):
        about.discard_stages()
    remove_folder(folder)
