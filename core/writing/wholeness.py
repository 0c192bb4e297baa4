"""Knowing that written files are whole. Many of GDAL's drivers report success although a write has failed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal

from .tiff_blocks import check_extent

SPARE_BYTES = 2**16  # At least a block of any usual file system, so that it does not fit into the slack of a file.


def check_files(folder: Path) -> None:
    """Raise an `OSError` if any file in the folder may have been cut short. Call it within `writing`."""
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
            file.write(os.urandom(SPARE_BYTES))  # Zeros take no room on a file system that compresses.
    finally:
        os.truncate(largest, size)


def check_tiff(path: Path) -> None:
    """Much cheaper than decoding the file: all that its directories point to must lie within it."""
    with open(path, "rb") as file:
        check_extent(file)
