"""Telling whether an input raster has changed: during a run, between two runs, or under an overlay."""

from __future__ import annotations

import hashlib
import os
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..errors import Cancelled, TerraburnError
from ..gdal_utils import without_exceptions
from ..paths_and_urls import Address, file_in, file_on_disk
from ..remote import forget, is_remote
from ..scratch import SCRATCH_PREFIX
from ..waiting import side_by_side
from .remote_raster import is_on_a_server
from .source import RasterSource
from .vrt import files_behind, parts_of

TILES_SUFFIX = ".tiles"  # Of the folder beside an overlay.
_DOMAIN = "TERRABURN"
_CONTENT, _TIMES, _FOLDER_TIME = "DEM_CONTENT", "DEM_TIMES", "TILES_TIME"
SAMPLE_BYTES = 2**21  # Of all files together.
_PIECE_BYTES = 2**12
_DERIVED = (".aux.xml", ".ovr", ".rrd", ".aux", ".stx")  # Statistics and pyramids, which QGIS adds as it draws.
_STATISTICS_SUFFIX = ".aux.xml"  # QGIS rewrites these as it draws a layer. They hold no cells.
_WITH_CAUSE = gdal.VSI_STAT_EXISTS_FLAG | gdal.VSI_STAT_SIZE_FLAG | gdal.VSI_STAT_SET_ERROR_FLAG

_FileState = tuple[int, ...]  # Empty for a file that is not there.


@contextmanager
def refusing_changes(sources: Sequence[RasterSource]) -> Iterator[None]:
    """Fail if a source has changed by the end of the block, since a result could then mix old cells with new ones.

    Enter this inside the runner. A runner waits for its tasks, so their long reads must be stopped before it is left.
    """
    try:
        yield
    except BaseException as error:
        for source in sources:
            source.stop_reading()
        # A changed input can cause any error at all, and is then the cause to report.
        if isinstance(error, Exception) and not isinstance(error, Cancelled):
            _refuse_changed(sources)
        raise
    _refuse_changed(sources)


def _refuse_changed(sources: Sequence[RasterSource]) -> None:
    remote_checks = []
    for source in sources:
        if is_on_a_server(source):
            remote_checks.append(source.check_unchanged)
        else:
            source.check_unchanged()
    side_by_side(remote_checks)


class FileSnapshot:
    """The sizes and times of a raster's files when it was opened, which show a change without reading. Picklable."""

    def __init__(self, address: Address) -> None:
        """Make this of an address that is `afresh`, before opening it, so that what is read cannot be older."""
        self._address = address
        self._states = {address.path: self._state_of(address.path)}

    def add(self, names: Iterable[str]) -> None:
        """Further files of the raster. Those on a server are left out: each would cost two requests."""
        for name in sorted(names):
            if name not in self._states and not is_remote(name) and not name.endswith(_STATISTICS_SUFFIX):
                self._states[name] = self._state_of(name)

    def signature(self) -> object:
        """None if this would miss a change between two runs, as for a database or a file in memory."""
        are_telling = all(state and "/vsimem/" not in name for name, state in self._states.items())
        return (self._address.open_options, self._states) if are_telling else None

    def check_unchanged(self) -> None:
        if all(state and _state_on_disk(name) == state for name, state in self._states.items()):
            return  # Without GDAL, which counts for a mosaic of many thousand files.
        with self._address.reading():
            changed = next((name for name, state in self._states.items() if _has_changed(name, state)), None)
        if changed is None:
            return
        part = "" if changed == self._address.path else f"'{changed}', a part of "
        raise TerraburnError(
            f"{part}'{self._address}' was changed, replaced or deleted during the run, so the result could mix old "
            "cells with new ones. Run again once nothing is writing to it."
        )

    def _state_of(self, name: str) -> _FileState:
        if state := _state_on_disk(name):  # Without GDAL, as above.
            return state
        with self._address.reading():
            return file_state(name)


def _has_changed(name: str, earlier: _FileState) -> bool:
    """Raises if a server fails to tell. One that told nothing before is not asked."""
    if not is_remote(name):
        return file_state(name) != earlier
    forget(file_in(name))
    gdal.VSIErrorReset()
    state = earlier and file_state(name)
    answer = gdal.VSIGetLastErrorMsg()
    if earlier and not state and "404" not in answer:
        raise RuntimeError(f"the server does not tell if it has changed during the run: {answer or 'no answer'}")
    return state != earlier


def file_state(name: str) -> _FileState:
    """What the file system or the server tells of a file, of a folder, or of the file that holds a subdataset."""
    if state := _state_on_disk(name):
        return state
    file = file_in(name)
    if is_remote(file) or file.startswith("/vsimem/"):
        return _virtual_state(file)
    return _state_on_disk(file_on_disk(file))


def _state_on_disk(path: str) -> _FileState:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    if stat.S_ISDIR(status.st_mode):
        return _folder_state(path)
    # A program can set the time of modification back, but not the time of the last change of status.
    state = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return state + _journal_state(path) if path.lower().endswith(".gpkg") else state


def _journal_state(database: str) -> _FileState:
    """SQLite may keep changes in a file beside the database. A mere reader makes that file too, but leaves it empty."""
    try:
        status = os.stat(f"{database}-wal")
    except OSError:
        return ()
    return (status.st_size, status.st_mtime_ns) if status.st_size else ()


def _folder_state(folder: str) -> _FileState:
    """Of a raster that is a folder of files, such as a Zarr store."""
    checksum = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(SCRATCH_PREFIX))
        for name in sorted(files):
            if not name.endswith(_STATISTICS_SUFFIX):
                entry = (name, _state_on_disk(os.path.join(parent, name)))
                checksum = zlib.crc32(ascii(entry).encode(), checksum)
    return (checksum,)


def _virtual_state(name: str) -> _FileState:
    with without_exceptions(gdal), gdal.quiet_errors():
        status = gdal.VSIStatL(name, _WITH_CAUSE)
    return (status.size, status.mtime) if status else ()


def note_dem(overlay: gdal.Dataset, dem: Address, tiles_folder: Path) -> None:
    """Note two checksums of the DEM in an overlay, once its folder has all its tiles.

    The first is of the content of the DEM's files, so that they may be copied and moved. It takes only a sample of
    large files, which an edit in place can miss. So the second is of their times, and counts as long as the overlay's
    own folder has not been copied, and so still has the time that it had then.
    """
    content, times = _checksums_of(dem)
    noted = {_CONTENT: content, _TIMES: times, _FOLDER_TIME: str(tiles_folder.stat().st_mtime_ns)}
    overlay.SetMetadata(noted if times else {_CONTENT: content}, _DOMAIN)


def refuse_changed_dem(dataset: gdal.Dataset) -> None:
    """Raise if an overlay no longer lies on the DEM that was burned, since it would mix the two.

    Any raster passes that is no overlay, and so does one from a release that did not note its DEM.
    """
    noted = dataset.GetMetadata(_DOMAIN) if dataset.GetDriver().ShortName == "VRT" else {}
    if not noted or not (parts := parts_of(dataset)):
        return
    name, dem = dataset.GetDescription(), parts[0].address
    content, times = _checksums_of(dem)
    folder = Path(name + TILES_SUFFIX)
    is_original = folder.is_dir() and noted.get(_FOLDER_TIME) == str(folder.stat().st_mtime_ns)
    if content != noted.get(_CONTENT) or (is_original and times != noted.get(_TIMES)):
        raise TerraburnError(
            f"The overlay '{name}' lies on '{dem}', which has been changed or replaced since, so it would mix old "
            "cells with new ones. Burn it again. If you know that no cell has changed, export it as a GeoTIFF."
        )


class _Checksums(NamedTuple):
    content: str
    times: str  # Empty if the sample is all of the content.


def _checksums_of(dem: Address) -> _Checksums:
    """No name counts, and neither does the order of the files."""
    if is_remote(dem.path):
        forget(file_in(dem.path))
        return _Checksums(_checksum([repr(file_state(dem.path)).encode()]), "")
    with dem.reading(), dem.open(gdal.OF_RASTER) as dataset:
        parts = parts_of(dataset)
        names = {dem.path, *(dataset.GetFileList() or [])}
        vrts = {dem.path} if parts else set()

    # GDAL writes statistics into a VRT, so only what it shows counts, and not its bytes.
    def note_vrt(inner: gdal.Dataset) -> None:
        vrts.add(inner.GetDescription())
        parts.extend(parts_of(inner))

    names |= files_behind(list(parts), note_vrt)
    real_vrts = set(map(os.path.realpath, vrts))
    files = {file: file.stat() for name in names for file in _files_on_disk(name) if str(file) not in real_vrts}
    share = max(SAMPLE_BYTES // max(len(files), 1), _PIECE_BYTES)
    layout = [repr((part.kind, part.band, part.taken, part.shown)).encode() for part in parts]
    content = _checksum([*layout, *(_sample_of(file, status.st_size, share) for file, status in files.items())])
    times = [str(status.st_mtime_ns).encode() for status in files.values() if status.st_size > share]
    return _Checksums(content, _checksum(times) if times else "")


def _files_on_disk(name: str) -> list[Path]:
    """Those that hold the cells of a raster, which may be a folder, a subdataset or in an archive."""
    path = Path(os.path.realpath(name if os.path.exists(name) else file_on_disk(file_in(name))))
    inside = [file for file in path.rglob("*") if SCRATCH_PREFIX not in str(file)] if path.is_dir() else [path]
    return [file for file in inside if file.is_file() and not file.name.endswith(_DERIVED)]


def _sample_of(file: Path, size: int, most_bytes: int) -> bytes:
    """A digest of its size, and of all its bytes or of evenly spaced pieces from the first to the last."""
    digest = hashlib.sha256(str(size).encode())
    with file.open("rb") as opened:
        if size <= most_bytes:
            digest.update(opened.read())
        else:
            gaps = max(most_bytes // _PIECE_BYTES - 1, 1)
            for piece in range(gaps + 1):
                opened.seek((size - _PIECE_BYTES) * piece // gaps)
                digest.update(opened.read(_PIECE_BYTES))
    return digest.digest()


def _checksum(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\n".join(sorted(pieces))).hexdigest()[:32]
