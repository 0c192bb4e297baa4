"""Telling whether the DEM under an overlay is still the one that was burned. If not, the overlay would mix the two.

The overlay notes two checksums. The first is of the content of the DEM's files, so that they may be copied and moved.
It takes only a sample of large files, which an edit in place can miss. So the second is of their times, and counts as
long as the overlay's own folder has not been copied, and so still has the time that it had then.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..address import Address, file_on_disk, is_remote
from ..errors import TerraburnError
from ..scratch import SCRATCH_PREFIX
from .stamps import stamp_of
from .vrt import file_in, files_behind, parts_of

TILES_SUFFIX = ".tiles"  # Of the folder beside an overlay.
_DOMAIN = "TERRABURN"
_CONTENT, _TIMES, _FOLDER_TIME = "DEM_CONTENT", "DEM_TIMES", "TILES_TIME"
SAMPLE_BYTES = 2**21  # Of all files together.
_PIECE_BYTES = 2**12
_DERIVED = (".aux.xml", ".ovr", ".rrd", ".aux", ".stx")  # Statistics and pyramids, which QGIS adds as it draws.


class _State(NamedTuple):
    content: str
    times: str  # Empty if the sample is all of the content.


def note_dem(overlay: gdal.Dataset, dem: Address, tiles_folder: Path) -> None:
    """Once the folder has all its tiles."""
    content, times = _state_of(dem)
    noted = {_CONTENT: content, _TIMES: times, _FOLDER_TIME: str(tiles_folder.stat().st_mtime_ns)}
    overlay.SetMetadata(noted if times else {_CONTENT: content}, _DOMAIN)


def refuse_changed_dem(dataset: gdal.Dataset) -> None:
    """Any raster passes that is no overlay, and so does one from before overlays noted their DEM."""
    noted = dataset.GetMetadata(_DOMAIN) if dataset.GetDriver().ShortName == "VRT" else {}
    if not noted or not (parts := parts_of(dataset)):
        return
    name, dem = dataset.GetDescription(), parts[0].address
    content, times = _state_of(dem)
    folder = Path(name + TILES_SUFFIX)
    is_original = folder.is_dir() and noted.get(_FOLDER_TIME) == str(folder.stat().st_mtime_ns)
    if content != noted.get(_CONTENT) or (is_original and times != noted.get(_TIMES)):
        raise TerraburnError(
            f"The overlay '{name}' lies on '{dem}', which has been changed or replaced since, so it would mix old "
            "cells with new ones. Burn it again. If you know that no cell has changed, export it as a GeoTIFF."
        )


def _state_of(dem: Address) -> _State:
    """No name counts, and neither does the order of the files."""
    if is_remote(dem.path):
        return _State(_checksum([repr(stamp_of(dem.path)).encode()]), "")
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
    return _State(content, _checksum(times) if times else "")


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
