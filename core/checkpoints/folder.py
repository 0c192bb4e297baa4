"""The folder that the user names as CHECKPOINT. Each run has a folder of its own in it, named after its plan."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..engine.journal import Journal
from ..errors import TerraburnError
from ..feedback import Feedback
from ..installation import checksum
from ..locks import try_lock
from ..parsing import file_name, is_empty
from ..scratch import discard_abandoned, remove_folder, share_like_parent
from ..writing.staging import Destination, Stage, staged
from .fingerprint import Fingerprint
from .passes import SHELF_FOLDER, PassFiles, keeping_work_in
from .records import FORMAT

_PREFIX = "terraburn-"
_OWN_FOLDERS = _PREFIX + "[0-9a-f]" * 20
_ABOUT = "about.json"


class Workplace(NamedTuple):
    stages: list[Stage]
    journal: Journal
    shared_folders: list[str]  # Those of the checkpoint in which the workers of a burn must be able to write.


class _About(NamedTuple):
    """What a run notes of itself, apart from the format."""

    job: str  # Its kind and its first output. A later run of the same job takes its place.
    stages: list[str]  # Which it leaves behind if it is killed.

    def discard_stages(self) -> None:
        for scratch in self.stages:
            discard_abandoned(Path(scratch))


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


@contextmanager
def workplace(
    plan: Any, destinations: Sequence[Destination], feedback: Feedback, attempt: int = 0
) -> Iterator[Workplace]:
    """As `staged`, with the checkpoint of any job's plan. That is removed once the outputs are in their place.

    A job that begins anew in another way counts its attempts, from 0 to 15 at the most. Each keeps its own work.
    """
    if plan.checkpoint is None:
        with staged(destinations, feedback) as stages:
            yield Workplace(stages, Journal(), [])
        return
    folder: Path = plan.checkpoint / f"{_PREFIX}{str(_fingerprint(plan, feedback))[:-1]}{attempt:x}"
    job = " ".join([type(plan).__name__, *(str(destination.path) for destination in destinations[:1])])
    journal = PassFiles(folder, feedback)
    with _alone_in(folder):
        with ExitStack() as unless_done:
            unless_done.callback(_remove_if_useless, folder, journal)
            with staged(destinations, feedback) as stages:
                with keeping_work_in(plan.checkpoint):
                    _take_over(folder, _About(job, [str(stage.scratch) for stage in stages]), feedback)
                yield Workplace(stages, journal, [str(folder / SHELF_FOLDER)])
            unless_done.pop_all()
        _remove(folder)
    _remove_earlier_work(plan.checkpoint, job)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Only the lock tells the folder of a run under way from that of one that was killed."""
    with ExitStack() as held:
        with keeping_work_in(folder.parent):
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


def _remove_earlier_work(checkpoint: Path, job: str) -> None:
    for folder in list(checkpoint.glob(_OWN_FOLDERS)):
        about = _read_about(folder)
        if about and about.job == job:
            with suppress(OSError), try_lock(_lock_of(folder)) as is_free:
                if is_free:
                    _remove(folder)


def _fingerprint(plan: Any, feedback: Feedback) -> Fingerprint:
    feedback.phase("Looking for the checkpoint", 0.01)
    fingerprint = Fingerprint(feedback)
    fingerprint.add(checksum())  # Another release may compute other results from the same plan.
    # These change no result, or only repeat what the rasters and the features tell.
    fingerprint.add(replace(plan, checkpoint=None, threads=0, warnings=(), input_files=()))
    return fingerprint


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
    for needed in (folder, folder / SHELF_FOLDER):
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


def _remove_if_useless(folder: Path, journal: PassFiles) -> None:
    with suppress(OSError):
        if not journal.has_work:
            _remove(folder)


def _remove(folder: Path) -> None:
    if about := _read_about(folder):
        about.discard_stages()
    remove_folder(folder)
