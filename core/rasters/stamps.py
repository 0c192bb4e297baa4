"""Telling whether the files of a raster have changed, without reading them."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterable

from osgeo import gdal

from ..address import Address, file_on_disk, is_remote
from ..errors import TerraburnError
from ..guard import without_exceptions
from ..scratch import SCRATCH_PREFIX
from .vrt import file_in

Stamp = tuple[int, ...]  # Empty for a file that is not there.

_WITH_CAUSE = gdal.VSI_STAT_EXISTS_FLAG | gdal.VSI_STAT_SIZE_FLAG | gdal.VSI_STAT_SET_ERROR_FLAG
_STATISTICS_SUFFIX = ".aux.xml"  # QGIS rewrites these as it draws a layer. They hold no cells.


class Stamps:
    """The state of a raster's files when it was opened. Picklable."""

    def __init__(self, address: Address) -> None:
        """Make this before opening the raster, so that what is then read cannot be older than the stamp."""
        self._address = address
        with address.reading():
            self._stamps = {address.path: stamp_of(address.path)}

    def add(self, names: Iterable[str]) -> None:
        """Further files of the raster. Those on a server are left out: each would cost two requests."""
        with self._address.reading():
            for name in sorted(names):
                if name not in self._stamps and not is_remote(name) and not name.endswith(_STATISTICS_SUFFIX):
                    self._stamps[name] = stamp_of(name)

    def signature(self) -> object:
        """None if the stamps would miss a change between two runs, as for a database or a file in memory."""
        are_telling = all(stamp and "/vsimem/" not in name for name, stamp in self._stamps.items())
        return (self._address.open_options, self._stamps) if are_telling else None

    def check_unchanged(self) -> None:
        if all(stamp and _stamp_on_disk(name) == stamp for name, stamp in self._stamps.items()):
            return  # Without GDAL, which counts for a mosaic of many thousand files.
        with self._address.reading():
            changed = next((name for name, stamp in self._stamps.items() if _has_changed(name, stamp)), None)
        if changed is None:
            return
        part = "" if changed == self._address.path else f"'{changed}', a part of "
        raise TerraburnError(
            f"{part}'{self._address}' was changed, replaced or deleted during the run, so the result could mix old "
            "cells with new ones. Run again once nothing is writing to it."
        )


def stamp_of(name: str) -> Stamp:
    if stamp := _stamp_on_disk(name):
        return stamp
    file = file_in(name)
    if is_remote(file) or file.startswith("/vsimem/"):
        return _virtual_stamp(file)
    return _stamp_on_disk(file_on_disk(file))


def _has_changed(name: str, earlier: Stamp) -> bool:
    """Raises if a server fails to tell. One that told nothing before is not asked."""
    if not is_remote(name):
        return stamp_of(name) != earlier
    gdal.VSIErrorReset()
    stamp = earlier and stamp_of(name)
    answer = gdal.VSIGetLastErrorMsg()
    if earlier and not stamp and "404" not in answer:
        raise RuntimeError(f"the server does not tell if it has changed during the run: {answer or 'no answer'}")
    return stamp != earlier


def _stamp_on_disk(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    if stat.S_ISDIR(status.st_mode):
        return _folder_stamp(path)
    # A program can set the time of modification back, but not the time of the last change of status.
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return stamp + _journal_stamp(path) if path.lower().endswith(".gpkg") else stamp


def _journal_stamp(database: str) -> Stamp:
    """SQLite may keep changes in a file beside the database. A mere reader makes that file too, but leaves it empty."""
    try:
        status = os.stat(f"{database}-wal")
    except OSError:
        return ()
    return (status.st_size, status.st_mtime_ns) if status.st_size else ()


def _folder_stamp(folder: str) -> Stamp:
    """Of a raster that is a folder of files, such as a Zarr store."""
    checksum = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(SCRATCH_PREFIX))
        for name in sorted(files):
            if not name.endswith(_STATISTICS_SUFFIX):
                entry = (name, _stamp_on_disk(os.path.join(parent, name)))
                checksum = zlib.crc32(ascii(entry).encode(), checksum)
    return (checksum,)


def _virtual_stamp(name: str) -> Stamp:
    with without_exceptions(gdal), gdal.quiet_errors():
        if is_remote(name) and name.startswith("/vsi"):
            gdal.VSICurlPartialClearCache(name)  # Or GDAL would answer from memory.
        status = gdal.VSIStatL(name, _WITH_CAUSE)
    return (status.size, status.mtime) if status else ()
