"""CHECKPOINT: keeping the finished work of a run, so that the same run can go on from there."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import marshal
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import date, time
from enum import Enum
from functools import cached_property
from itertools import count as count_from
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..errors import Cancelled, TerraburnError
from ..features.source import FeatureSource
from ..feedback import Feedback
from ..gdal_utils import guarded
from ..geo.crs import as_reference, split_epoch
from ..installation import PACKAGE, checksum
from ..outputs.staging import Destination, Stage, staged
from ..parameters import file_name, is_empty
from ..rasters.source import RasterFile, RasterSource
from ..scratch import discard_abandoned, remove_folder, share_like_parent, try_lock
from ..spill import FORMAT, CutShort, Spilled, SpillFolder, Unreadable, read_record, write_record
from ..statistics import Statistic
from .runner import Folded, Folding, Journal, Result
from .tiling import BATCH_BYTES, Tiling, bytes_per_cell

## Telling whether two runs are the same, by a hash of all that their plans consist of.


_PLAIN = (type(None), bool, int, float, str, bytes)
_SPELLED = (np.generic, np.dtype, date, time, range, Enum)
_WKT = re.compile(r"[A-Z]+CRS\[")
_MARSHAL_VERSION = 2  # The last that writes equal values alike, whether or not they are one object.


class Fingerprint:
    """It goes through every attribute of this package's objects, so that a new parameter cannot be forgotten."""

    def __init__(self, feedback: Feedback) -> None:
        self._hash = hashlib.sha256()
        self._feedback = feedback
        self._rasters: dict[int, int] = {}  # By its id, the number of each raster that has been added.

    def __str__(self) -> str:
        return self._hash.hexdigest()[:20]

    def add(self, value: Any) -> None:
        if type(value) is str and _WKT.match(value):
            value = _without_ensembles(value)
        if type(value) in _PLAIN or _is_plain_list(value):
            self._hash.update(marshal.dumps(value, _MARSHAL_VERSION))
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif isinstance(value, _SPELLED):
            self.add(str(value))
        elif hasattr(value, "signature"):
            self._add_raster(value)
        else:
            name, parts = _taken_apart(value)
            self.add([name, len(parts)])
            for part in parts:
                self.add(part)

    def _add_array(self, array: np.ndarray) -> None:
        self.add([array.dtype.str, *array.shape])
        if np.ma.isMaskedArray(array):
            self.add(np.ma.getmaskarray(array))
            self.add(np.ma.compressed(array))
        elif array.dtype == object:
            items = array.ravel().tolist()
            self.add(items if _is_plain_list(items) else [repr(item) for item in items])
        else:
            self._hash.update(array.ravel().view(np.uint8).data)

    def _add_raster(self, raster: RasterSource) -> None:
        is_new = id(raster) not in self._rasters
        self.add(self._rasters.setdefault(id(raster), len(self._rasters)))
        if not is_new:
            return
        signature = raster.signature()
        self.add((raster.grid, raster.block, list(raster.bands), raster.operation, signature))
        if signature is None:
            self._feedback.note(f"CHECKPOINT reads all of '{raster.name}', since no file tells if it has changed.")
            with closing(raster):
                for cells in self._cells_of(raster):
                    self.add(cells)

    def _cells_of(self, raster: RasterSource) -> Iterator[object]:
        tiling = Tiling.choose(raster.grid, None, held=[], batched=[raster])
        band_bytes = tiling.height * tiling.width * bytes_per_cell(raster.bands[:1])
        at_once = max(BATCH_BYTES // band_bytes, raster.block.bands)
        places = range(len(raster.bands))
        for index in range(len(tiling)):
            for first in places[::at_once]:
                self._feedback.advance()
                for cells in raster.read(tiling.window(index), places[first : first + at_once]):
                    yield cells.stored, cells.masked


def _without_ensembles(crs: str) -> str:
    """PROJ gives the datum of one file as an ensemble or not, by what the thread has looked up before."""
    try:
        with guarded("write a CRS in the WKT of 2015, which has no ensembles"):
            return f"{as_reference(crs).ExportToWkt(['FORMAT=WKT2_2015'])}@{split_epoch(crs)[1]}"
    except TerraburnError:
        return crs


def _is_plain_list(value: object) -> bool:
    """Such a list is hashed in one call, which matters for the geometries of a million features."""
    return type(value) is list and set(map(type, value)) <= set(_PLAIN)


def _taken_apart(value: Any) -> tuple[str, list[Any]]:
    """A name for the kind of the value, and the parts that can change a task's result."""
    kind = type(value)
    if isinstance(value, Destination):  # QGIS names a temporary output anew for every run.
        return "output", []
    if isinstance(value, FeatureSource):  # The features count once they have been read.
        return "features", []
    if isinstance(value, RasterFile):  # Its raster tells of its address and its content.
        return "file", [value.driver, value.is_temporary, value.address.has_secrets, value.structure, value.metadata]
    if isinstance(value, Statistic):
        return "statistic", [value.name]
    if isinstance(value, Mapping):
        return "mapping", list(value.items())
    if isinstance(value, (set, frozenset)):
        return "set", sorted(value, key=str)
    if isinstance(value, (list, tuple)):
        return "sequence", list(value)
    if not kind.__module__.startswith(f"{PACKAGE}."):
        raise TypeError(f"A plan cannot hold a {kind.__name__}, since a checkpoint would not notice if it changed.")
    if dataclasses.is_dataclass(value):
        return kind.__name__, [getattr(value, field.name) for field in dataclasses.fields(value)]
    attributes = vars(value).items()
    return kind.__name__, [part for name, part in attributes if not isinstance(getattr(kind, name, 0), cached_property)]


## Keeping the results of a run's passes in files, and giving them back to a later run.
##
## Pass number N keeps its results in `N.log`, a record each. If it is a reduction, it keeps what it has merged so far in
## `N.state`, and at its end the whole result in `N.result`.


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
        self._shelf = SpillFolder(folder / SHELF_FOLDER)
        self._dependencies = Fingerprint(feedback)
        self._numbers = count_from()

    @property
    def has_work(self) -> bool:
        return any(path.stat().st_size for _, path in self._files())

    def shelf(self, is_local: bool) -> SpillFolder:
        return SpillFolder() if is_local else self._shelf  # On threads, the bytes go into the log.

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
        start = due = monotonic()
        try:
            for _ in folding.steps():
                if (now := monotonic()) >= due:
                    self._save(this, "state", folding.state(), is_costly_to_lose=now - start > LONGEST_WAIT_SECONDS)
                    saved = monotonic()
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
        if isinstance(value, Spilled):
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


## The folder that the user names as CHECKPOINT. Each run has a folder of its own in it, named after its plan.


_PREFIX = "terraburn-"
_OWN_FOLDERS = _PREFIX + "[0-9a-f]" * 20
_ABOUT = "about.json"


class Workspace(NamedTuple):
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
) -> Iterator[Workspace]:
    """As `staged`, with the checkpoint of any job's plan. That is removed once the outputs are in their place.

    A job that begins anew in another way counts its attempts, from 0 to 15 at the most. Each keeps its own work.
    """
    if plan.checkpoint is None:
        with staged(destinations, feedback) as stages:
            yield Workspace(stages, Journal(), [])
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
                yield Workspace(stages, journal, [str(folder / SHELF_FOLDER)])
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
