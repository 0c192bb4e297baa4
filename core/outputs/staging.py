"""Outputs are built in a hidden folder beside their place, and moved there only when whole.

A `Destination` is checked while a job is planned. `staged` gives each a `Stage` to write in, and then publishes all of
them or none.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Union

from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import writing
from ..parsing import file_name
from ..paths_and_urls import file_on_disk
from ..rasters.file_changes import TILES_SUFFIX
from ..scratch import EARLIER_PREFIX, scratch_folder
from .side_files import SideFiles, is_added_to

_LONGEST_ENDING = ".aux.xml"  # That GDAL or SQLite adds to an output's name while writing it.
_ERRORS_OF_NAMES = (errno.EINVAL, errno.EILSEQ)
_SPARE_BYTES = 2**16  # At least a block of any usual file system, so that it does not fit into the slack of a file.

_Identity = Union[tuple[int, int], str]  # Equal for two names of one file.


@contextmanager
def staged(destinations: Sequence[Destination], feedback: Feedback | None = None) -> Iterator[list[Stage]]:
    """If the block ends well, all outputs are moved into place; otherwise none is.

    Destinations may name one file if they can share it. Merges into files that exist cannot be taken back, so they are
    committed last, when all else has been done.
    """
    with ExitStack() as cleanup:
        stages = [Stage(destination, cleanup) for destination in destinations]
        yield stages
        hosts = _joined_by_file(stages)
        warnings = []
        with ExitStack() as undo:
            with ExitStack() as commits:
                for stage in hosts:
                    with writing(stage.name):
                        warnings += stage.publish(undo, commits)
            undo.pop_all()
    for warning in warnings:
        Feedback.of(feedback).warn(warning)


class Destination:
    """A place for an output, checked before any work."""

    def __init__(self, parameter: str, path: object, inputs: Iterable[str]) -> None:
        self.parameter = parameter
        given = file_name(parameter, path)
        if not given.strip() or given.startswith("/vsi"):
            raise TerraburnError(f"{parameter} is '{given}', but must be a file on a disk.")
        self.path = Path(os.path.abspath(os.path.expanduser(given)))
        self._refuse_impossible_name()
        self._inputs = frozenset(identity for name in inputs for identity in _containers(name))
        if self.path.is_dir() and not _is_zarr(self.path):
            raise TerraburnError(f"{parameter} '{self.path}' is a folder. Name a file.")
        self.refuse_harm()
        if not self.path.parent.is_dir():
            raise TerraburnError(f"The folder of {parameter} '{self.path}' does not exist. Create it first.")
        if not self.keeps_its_file():
            self._refuse_locked()

    def keeps_its_file(self) -> bool:
        """Whether the output can be merged into the file that is there."""
        return False

    def refuse_harm(self) -> None:
        """Raise if writing the output would destroy what must stay."""
        self.refuse_input(self.path)

    def can_share_file_with(self, other: Destination) -> bool:
        """Whether both outputs fit into one file. If so, `add_to` must be able to put them there."""
        return False

    def add_to(self, shared: Path, finished: Path) -> None:
        """Put a finished output into the finished file of another, with which it can share that."""
        raise NotImplementedError

    def merge(self, finished: Path, commits: ExitStack) -> bool:
        """Put a finished output into the file that is there, if it is to be kept. Returns whether that was done.

        The change becomes final when `commits` is left without an error.
        """
        return False

    def refuse_replacing(self, new_files: Mapping[str, Callable[[], bytes]]) -> None:
        """Raise unless the output's files may take their places. Each is given by its name, with what reads it."""
        taken = [place for place in map(self.path.with_name, new_files) if os.path.lexists(place)]
        for place in taken:
            self._refuse_removing(place)
        side_files = SideFiles(self.path)
        for place in filter(Path.is_file, taken):
            owner = side_files.other_owner(place)
            # Two datasets in one CRS can share a .prj.
            if owner and owner.name not in new_files and place.read_bytes() != new_files[place.name]():
                raise TerraburnError(
                    f"{self.parameter} would overwrite '{place}', which belongs to '{owner.name}'. "
                    "Let their names differ before the dot."
                )

    def earlier_side_files(self) -> list[Path]:
        """Those that go with an earlier output, since they would be read as a part of the new one."""
        own = SideFiles(self.path).own()
        # An input with the same stem keeps its files. Under the output's whole name, it would spoil the output.
        earlier = [file for file in own if is_added_to(file, self.path) or _identity(file) not in self._inputs]
        for file in earlier:
            self._refuse_removing(file)
        return earlier

    def try_name_in(self, folder: Path) -> None:
        """Only making a file shows what the disk takes, such as a stick from Windows. The folder must be empty."""
        probe = folder / f"{self.path.name}{_LONGEST_ENDING}"
        try:
            probe.touch()
        except FileNotFoundError:  # How Windows refuses a path that is too long.
            raise self._forbidden_name() from None
        except OSError as error:
            self._refuse_name_for(error)
            raise
        if not any(name.lower().endswith(_LONGEST_ENDING) for name in os.listdir(folder)):
            raise self._forbidden_name()  # Windows has taken it for a device, or for a stream in another file.
        probe.unlink()

    def refuse_input(self, path: Path) -> None:
        if _identity(path) in self._inputs:
            raise TerraburnError(
                f"{self.parameter} would overwrite '{path}', which is an input or part of one. Choose another name."
            )

    def _refuse_removing(self, path: Path) -> None:
        self.refuse_input(path)
        if path.is_dir() and not _is_zarr(path) and not path.name.endswith(TILES_SUFFIX):
            raise TerraburnError(f"{self.parameter} would replace the folder '{path}'. Choose another name.")

    def _refuse_locked(self) -> None:
        """Windows cannot replace a file that is open. It cannot rename one either, even to its own name."""
        for earlier in filter(os.path.lexists, (self.path, *self.earlier_side_files())):
            try:
                os.rename(earlier, earlier)
            except OSError as error:
                if isinstance(error, PermissionError):
                    raise TerraburnError(
                        f"{self.parameter} cannot replace '{earlier}', which is in use or protected. If it is loaded "
                        "in QGIS, remove its layer. Otherwise close the program that has it, or choose another name."
                    ) from None

    def _refuse_impossible_name(self) -> None:
        try:
            os.lstat(f"{self.path}{_LONGEST_ENDING}".encode())  # GDAL takes names as UTF-8.
        except ValueError:
            message = f"{self.parameter} {str(self.path)!r} holds a character that no name can have. Remove it."
            raise TerraburnError(message) from None
        except OSError as error:
            self._refuse_name_for(error)

    def _refuse_name_for(self, error: OSError) -> None:
        """Raise if the error is the name's fault."""
        if error.errno == errno.ENAMETOOLONG:
            raise TerraburnError(
                f"{self.parameter} '{self.path}' has a name that is too long for the disk. Shorten it."
            ) from None
        if error.errno in _ERRORS_OF_NAMES:
            raise self._forbidden_name() from None

    def _forbidden_name(self) -> TerraburnError:
        return TerraburnError(
            f"{self.parameter} '{self.path}' has a name that the disk cannot hold. Choose a shorter or plainer one, "
            'without any of < > : " | ? *'
        )


class Stage:
    """`finished` holds what will be moved into place; `scratch` is thrown away."""

    def __init__(self, destination: Destination, cleanup: ExitStack) -> None:
        self.destination = destination
        self.name = str(destination.path)
        with writing(self.name):
            self.scratch = cleanup.enter_context(scratch_folder(destination.path.parent))
            self.finished = self.scratch / "finished"
            self.finished.mkdir()
            destination.try_name_in(self.finished)
        self.path = self.finished / destination.path.name

    def join(self, host: Stage) -> None:
        """Hand the output to the stage of another in the same file, which will then publish both."""
        self.destination.refuse_harm()  # The file may have changed during the run.
        self.destination.add_to(host.path, self.path)

    def publish(self, undo: ExitStack, commits: ExitStack) -> list[str]:
        """Move the files into place, the main one last, and return warnings. `undo` learns how to take that back."""
        if not self.path.exists():
            raise TerraburnError(f"GDAL wrote no file for '{self.name}'. Choose another format.")
        if self.destination.merge(self.path, commits):
            return []
        target = self.destination.path
        new_files = sorted(self.finished.iterdir(), key=lambda path: path == self.path)
        places = [target.with_name(path.name) for path in new_files]
        self.destination.refuse_replacing({path.name: path.read_bytes for path in new_files})
        for number, earlier in enumerate(self.destination.earlier_side_files() + places):
            if os.path.lexists(earlier):
                _move(earlier, self.scratch / f"{EARLIER_PREFIX}{number}", undo)
        for path, place in zip(new_files, places):
            _move(path, place, undo)
        return [
            f"GDAL reads '{file.name}' as a part of '{target}', though it was made for another file, so QGIS may show "
            "that one's overviews or CRS. Give the output a name that differs before the dot."
            for file in SideFiles(target).read_by_gdal()
            if file not in places
        ]


def is_same_file(first: Path, second: Path) -> bool:
    """Also through links, and for files that are yet to be written."""
    if _identity(first) is None:
        return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))
    return _identity(first) == _identity(second)


def check_files(folder: Path) -> None:
    """Raise an `OSError` if any file in the folder may have been cut short. Call it within `writing`.

    Many of GDAL's drivers report success although a write has failed.
    """
    files = [path for path in folder.rglob("*") if path.is_file()]
    _check_room(files)
    for path in files:
        if path.name.endswith(".aux.xml"):  # GDAL would pass over a broken one, and the nodata or CRS in it.
            gdal.ParseXMLString(path.read_bytes().decode(errors="replace"))


def _check_room(files: Sequence[Path]) -> None:
    """A full disk, a quota or a limit on size that has cut one of these files short still keeps them from growing."""
    if not files:
        return
    largest = max(files, key=os.path.getsize)
    size = largest.stat().st_size
    try:
        with open(largest, "ab") as file:
            file.write(os.urandom(_SPARE_BYTES))  # Zeros take no room on a file system that compresses.
    finally:
        os.truncate(largest, size)


def _joined_by_file(stages: Sequence[Stage]) -> list[Stage]:
    """The first stage of each file, after the others of that file have joined it."""
    hosts: list[Stage] = []
    for stage in stages:
        host = next((one for one in hosts if is_same_file(one.destination.path, stage.destination.path)), None)
        if host is None:
            hosts.append(stage)
        else:
            with writing(stage.name):
                stage.join(host)
    return hosts


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    os.replace(source, target)
    undo.callback(os.replace, target, source)


def _is_zarr(folder: Path) -> bool:
    """A Zarr store is a folder that may be replaced like a file."""
    return any((folder / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))


def _identity(path: Path) -> _Identity | None:
    """None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if not status.st_ino:  # Some network drives number no files.
        return os.path.normcase(path.resolve())
    return status.st_dev, status.st_ino


def _containers(name: str) -> Iterator[_Identity]:
    """An input's file, and the archives and folders that hold it."""
    path = Path(name if os.path.exists(name) else file_on_disk(name))
    yield from filter(None, map(_identity, (path, *path.parents)))
