"""The files that match a path with `*`: finding them, opening them, and placing them on one grid.

They are the tiles of a `mosaic`, or the dates of a `series` if some of them cover the same area.
"""

from __future__ import annotations

import glob
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Advance
from ..gdal_utils import without_exceptions
from ..geo import crs
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..parsing import file_name
from ..paths_and_urls import Address, file_in, with_file
from ..remote import is_remote
from .align import Placement
from .file_changes import FileSnapshot
from .files import FileRaster, open_file
from .gdal_file import GdalRaster, address_of
from .source import Diagnostics
from .tiff_tags import tags_of

_MOST_KEPT_OPEN = 16  # A run passes over the files of a larger mosaic once, and so would keep them open for nothing.
_MOST_KINDS = 1000  # Of files whose tags are kept. The tiles of a mosaic all differ.
_MOST_OVERLAP = 0.75  # Files that each have more of their cells in common are no tiles, but cover the same area.
# What GDAL and other programs keep beside a raster. Overviews and masks would even open as rasters.
_SIDE_FILE = re.compile(
    r"\.(xml|aux|ovr|rrd|msk|prj|hdr|stx|clr|wld|tfw|tifw|tiffw|jgw|pgw|j2w|qml|qmd|vat\.dbf|vat\.cpg|gpkg-(wal|shm))$"
    r"|\.vrt\.tiles([/\\]|$)",
    re.IGNORECASE,
)


class Match(NamedTuple):
    address: Address
    raster: FileRaster
    window: Window  # On the grid of all matches.


class Matches(NamedTuple):
    pattern: Address
    grid: Grid
    all: Sequence[Match]  # In the order of their paths.
    folder: str  # The deepest one that the pattern spells out.

    @property
    def name(self) -> str:
        return _name_of_matches(self.pattern)

    @property
    def files(self) -> set[str]:
        return {path for match in self.all for path in match.raster.files}

    @property
    def diagnostics(self) -> Diagnostics:
        return sum(dict.fromkeys(match.raster.diagnostics for match in self.all), Diagnostics())

    def name_of(self, match: Match) -> str:
        """Its path from the folder on."""
        return file_in(match.address.path)[len(self.folder) :].lstrip(os.sep)


def is_pattern(given: object) -> bool:
    """A `*` is only itself in the name of a file that is there, in a URL and in the text of a VRT."""
    if not isinstance(given, (str, os.PathLike)):
        return False
    path = file_in(Address.parse(file_name("A raster", given)).path)
    is_on_disk = not is_remote(path) and not path.startswith(("/vsi", "<"))
    return "*" in path and is_on_disk and not os.path.exists(path)


def open_matches(
    given: object, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
) -> Matches:
    """Raises unless their cells line up."""
    pattern = address_of(given)
    rasters = _opened(pattern, band, nodata, fills_are_missing, advance)
    windows = _windows_of(rasters, pattern, advance)
    edges = np.array([(window.top, window.left, window.bottom, window.right) for window in windows])
    extent = Window.around(edges[:, ::2] - [0, 1], edges[:, 1::2] - [0, 1])
    first = next(iter(rasters.values())).grid
    grid = Grid(*extent.shape, first.transform_of(extent), first.crs)
    matches = [
        Match(*entry, window.moved(-extent.top, -extent.left)) for entry, window in zip(rasters.items(), windows)
    ]
    folder = os.path.dirname(os.path.abspath(os.path.expanduser(file_in(pattern.path))).partition("*")[0])
    return Matches(pattern, grid, matches, folder)


def does_not_fit(pattern: Address, address: Address, first: Address, difference: str) -> TerraburnError:
    return TerraburnError(
        f"In '{pattern}', '{address}' does not fit '{first}': {difference}. Narrow the pattern, or convert the file to "
        "match, as with gdalwarp."
    )


def two_on_the_same_area(matches: Sequence[Match]) -> tuple[Match, Match] | None:
    """A file that is mostly covered by others that lie mostly within it, and one of those."""
    if len(matches) < 2:
        return None
    windows = [match.window for match in matches]
    order = np.argsort([window.left for window in windows], kind="stable")
    top, left, height, width = np.array(windows, np.int64)[order].T
    cells = height * width
    # A window that begins any further to the left has too much outside this one.
    starts = np.searchsorted(left, left - (1 / _MOST_OVERLAP - 1) * width)
    ends = np.searchsorted(left, left + width)
    for one, others in enumerate(map(slice, starts, ends)):
        shared = _shared_cells(top, left, height, width, one, others)
        shared[one - others.start] = 0
        shared[shared <= _MOST_OVERLAP * cells[others]] = 0
        if shared.sum() > _MOST_OVERLAP * cells[one]:
            first, second = sorted(order[[one, others.start + shared.argmax()]])
            return matches[first], matches[second]
    return None


def two_overlap(sets: Sequence[Sequence[Match]], share: float) -> bool:
    """Whether two files of different sets have more in common than this share of the smaller one."""
    rows = sorted((match.window.left, number, *match.window) for number, own in enumerate(sets) for match in own)
    _, numbers, top, left, height, width = np.array(rows, np.int64).T
    cells = height * width
    for one, end in enumerate(np.searchsorted(left, left + width)):
        others = slice(one + 1, end)
        is_much = _shared_cells(top, left, height, width, one, others) > share * np.minimum(cells[one], cells[others])
        if (is_much & (numbers[others] != numbers[one])).any():
            return True
    return False


def _shared_cells(
    top: np.ndarray, left: np.ndarray, height: np.ndarray, width: np.ndarray, one: int, others: slice
) -> np.ndarray:
    """Of one window with each of some others."""
    rows = np.minimum(top[one] + height[one], top[others] + height[others]) - np.maximum(top[one], top[others])
    columns = np.minimum(left[one] + width[one], left[others] + width[others]) - np.maximum(left[one], left[others])
    return rows.clip(0) * columns.clip(0)


def _name_of_matches(pattern: Address) -> str:
    """`dem` for dem_*.tif. If the pattern leaves nothing of the files' names, that of their folder."""
    folders = PurePath(os.path.abspath(file_in(pattern.path))).parent.parts[1:]
    for name in (pattern.stem, *reversed(folders)):
        if fixed := re.sub(r"[-_. ]*\*[-_. *]*", "_", name).strip("_"):
            return fixed
    return "mosaic"


def _opened(
    pattern: Address, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
) -> dict[Address, FileRaster]:
    addresses = _matching_files(pattern)
    keeps_open = len(addresses) <= _MOST_KEPT_OPEN
    by_tags: dict[object, GdalRaster] = {}

    def opened(address: Address) -> FileRaster:
        if len(address.siblings) != 1 or address.open_options:
            return open_file(address, band, nodata, fills_are_missing, keeps_open)
        snapshot, tags = FileSnapshot(address), tags_of(address.path)
        if tags in by_tags:
            return by_tags[tags].for_file(address, snapshot)
        raster = open_file(address, band, nodata, fills_are_missing, keeps_open)
        if tags and isinstance(raster, GdalRaster) and len(by_tags) < _MOST_KINDS:
            by_tags[tags] = raster
        return raster

    rasters = {}
    failures = {}
    for done, address in enumerate(_with_siblings(addresses)):
        advance(done / len(addresses))
        try:
            rasters[address] = opened(address)
        except TerraburnError as error:
            failures[address] = error
    side_files = {path for raster in rasters.values() for path in raster.files}
    for address, cause in failures.items():
        if address.path not in side_files:
            raise TerraburnError(f"{cause} If it is no part of '{pattern}', narrow the pattern.") from cause
    return rasters


def _with_siblings(addresses: Sequence[Address]) -> Iterator[Address]:
    """Each GeoTIFF with the files that may be its side files. GDAL would list the folder again for each."""

    @cache
    def listed(folder: str) -> tuple[list[str], list[str]]:
        names = sorted(os.listdir(folder), key=str.lower)
        return names, [name.lower() for name in names]

    for address in addresses:
        folder, name = os.path.split(address.path)
        stem, ending = os.path.splitext(name.lower())
        if ending in (".tif", ".tiff") and os.access(folder, os.R_OK):
            names, in_lower_case = listed(folder)
            # A slash sorts just after a dot.
            first, stop = (bisect_left(in_lower_case, stem + mark) for mark in "./")
            address = replace(address, siblings=tuple(names[first:stop]))
        yield address


def _matching_files(pattern: Address) -> list[Address]:
    """Sorted by their paths. `**` is any depth of folders, and `?` and `[` are only themselves."""
    path = os.path.expanduser(file_in(pattern.path))
    found = glob.glob("*".join(map(glob.escape, path.split("*"))), recursive=True)
    rasters = sorted({os.path.abspath(one) for one in found if _may_be_a_raster(one)})
    if not rasters:
        raise TerraburnError(f"No raster matches '{pattern}'. Check the folder and the ending.")
    return [replace(pattern, path=with_file(pattern.path, one)) for one in rasters]


def _may_be_a_raster(path: str) -> bool:
    if _SIDE_FILE.search(path):
        return False
    if not os.path.isdir(path) or path.lower().endswith(".zarr"):
        return True
    with without_exceptions(gdal), gdal.quiet_errors():
        return gdal.IdentifyDriverEx(path, gdal.OF_RASTER) is not None


def _windows_of(rasters: dict[Address, FileRaster], pattern: Address, advance: Advance) -> list[Window]:
    """Where each lies, in the cells of the first."""
    first_address, first = next(iter(rasters.items()))
    by_grid: dict[Grid, Window] = {}
    for address, raster in rasters.items():
        grid = raster.grid
        if grid in by_grid:
            continue
        advance(1)
        if grid.transform == NO_TRANSFORM and len(rasters) > 1:
            raise TerraburnError(
                f"'{address}' is not georeferenced, so it has no place in '{pattern}'. "
                "Georeference it, or narrow the pattern."
            )
        if bool(grid.crs) != bool(first.grid.crs) or Placement(grid, first.grid).reprojects:
            own, wanted = (crs.describe(one.crs) if one.crs else "none" for one in (grid, first.grid))
            raise does_not_fit(pattern, address, first_address, f"its CRS is {own}, not {wanted}")
        # Without a CRS, no file is taken for lying a whole turn of the earth further.
        placement = Placement(replace(grid, crs=""), replace(first.grid, crs=""))
        offset = placement.window_offset()
        if offset is None:
            difference = placement.difference() or "its rows or columns run the other way"
            raise does_not_fit(pattern, address, first_address, difference)
        by_grid[grid] = grid.window.moved(-offset[0], -offset[1])
    return [by_grid[raster.grid] for raster in rasters.values()]
