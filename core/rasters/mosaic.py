"""The files that match a path with `*`, as one `RasterSource`.

`gdal.BuildVRT` would give other cells, without a word. It resamples a file that does not line up, lets a NaN or a fill
value hide the file below, and fills gaps with a valid 0 if there is no nodata value. It also refuses south-up files.
A VRT of a thousand small files is built and opened in half the time, but takes three to four times as long to read.
"""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Union

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Advance
from ..gdal_utils import without_exceptions
from ..geo import crs
from ..geo.crs import Operation
from ..geo.grid import NO_TRANSFORM, Grid, Window
from ..parsing import file_name
from ..paths_and_urls import Address, file_in, with_file
from ..remote import is_remote
from .align import Placement
from .band import Band, Cells, buffer_type
from .cf.netcdf_raster import CfRaster, open_file
from .gdal_file import GdalRaster, address_of
from .nodata import either
from .source import Category, Diagnostics, RasterFile

_MOST_KEPT_OPEN = 16  # A run passes over the files of a larger mosaic once, and so would keep them open for nothing.
_MOST_OVERLAP = 0.75  # Files that each have more of their cells in common are no tiles, but cover the same area.
# What GDAL and other programs keep beside a raster. Overviews and masks would even open as rasters.
_SIDE_FILE = re.compile(
    r"\.(xml|aux|ovr|rrd|msk|prj|hdr|stx|clr|wld|tfw|tifw|tiffw|jgw|pgw|j2w|qml|qmd|vat\.dbf|vat\.cpg|gpkg-(wal|shm))$"
    r"|\.vrt\.tiles([/\\]|$)",
    re.IGNORECASE,
)

_Member = Union[GdalRaster, CfRaster]


class Mosaic:
    """A cell comes from the last file that has a value there, and is missing if none has."""

    operation: Operation | None = None
    file: RasterFile | None = None

    @staticmethod
    def accepts(given: object) -> bool:
        return isinstance(given, (str, os.PathLike)) and _is_pattern(Address.parse(file_name("A raster", given)))

    def __init__(
        self, given: object, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
    ) -> None:
        pattern = address_of(given)
        members = _open_members(pattern, band, nodata, fills_are_missing, advance)
        windows = _windows_of(members, pattern, advance)
        self._members = list(members.values())
        edges = np.array([(window.top, window.left, window.bottom, window.right) for window in windows])
        extent = Window.around(edges[:, ::2] - [0, 1], edges[:, 1::2] - [0, 1])
        self._windows = [window.moved(-extent.top, -extent.left) for window in windows]
        self._edges = (edges - [extent.top, extent.left, extent.top, extent.left]).T

        first = self._members[0]
        self.name = _name_of_matches(pattern)
        self.grid = Grid(*extent.shape, first.grid.transform_of(extent), first.grid.crs)
        self.block = first.block
        self.files: Collection[str] = {path for member in self._members for path in member.files}
        self.diagnostics = sum(dict.fromkeys(member.diagnostics for member in self._members), Diagnostics())
        has_gaps = self._has_gaps()
        self.bands: Sequence[Band] = [self._band(place, has_gaps) for place in range(len(first.bands))]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        bands = [self.bands[place] for place in places]
        stored = [np.full(window.shape, _filling(band) or 0, buffer_type(band.dtype)) for band in bands]
        missing = [np.ones(window.shape, bool) for _ in bands]
        fills: dict[int, np.ndarray] = {}  # For the few bands that have any.
        for member, own, inside in self._members_in(window):
            part = inside.slices_in(window)
            for index, (cells, values, is_missing) in enumerate(zip(member.read(own, places), stored, missing)):
                has_value = True if cells.missing is None else ~cells.missing
                np.copyto(values[part], cells.stored, where=has_value)
                np.copyto(is_missing[part], False, where=has_value)
                if cells.missing is not None:  # A burn leaves a missing cell as it is stored.
                    np.copyto(values[part], cells.stored, where=is_missing[part])
                if cells.fills is not None:
                    np.copyto(
                        fills.setdefault(index, np.zeros(window.shape))[part], cells.fills, where=cells.fills != 0
                    )
        for index, own_fills in fills.items():
            own_fills[~missing[index]] = 0  # Another file has a value there.
        found = [either([is_missing]) for is_missing in missing]
        return [
            Cells(values, gone, gone.copy() if band.is_masked and gone is not None else None, fills.get(index))
            for index, (band, values, gone) in enumerate(zip(bands, stored, found))
        ]

    def is_empty(self, window: Window) -> bool:
        return all(member.is_empty(own) for member, own, _ in self._members_in(window))

    def categories(self) -> list[Category]:
        """A file may name only the classes that it holds."""
        by_values = {(one.low, one.high): one for member in self._members for one in member.categories()}
        return sorted(by_values.values())

    def signature(self) -> object:
        signatures = [member.signature() for member in self._members]
        return None if None in signatures else (signatures, self._windows)

    def check_unchanged(self) -> None:
        for member in self._members:
            member.check_unchanged()

    def stop_reading(self) -> None:
        for member in self._members:
            member.stop_reading()

    def close(self) -> None:
        for member in self._members:
            member.close()

    def _members_in(self, window: Window) -> Iterator[tuple[_Member, Window, Window]]:
        """Each member that reaches into the window, with that part in its own cells and in the mosaic's."""
        top, left, bottom, right = self._edges
        meets = (top < window.bottom) & (bottom > window.top) & (left < window.right) & (right > window.left)
        for index in np.flatnonzero(meets):
            whole = self._windows[index]
            if inside := whole.overlap(window):
                yield self._members[index], inside.moved(-whole.top, -whole.left), inside

    def _has_gaps(self) -> bool:
        """Whether a cell lies in no member. The topmost such cell is in the first row, or just below a member."""
        top, left, bottom, right = self._edges[:, np.argsort(self._edges[1])]
        for row in {0, *bottom.tolist()} - {self.grid.height}:
            in_row = (top <= row) & (bottom > row)
            covered_to = np.maximum.accumulate(np.append(0, right[in_row]))
            if (np.append(left[in_row], self.grid.width) > covered_to).any():
                return True
        return False

    def _band(self, place: int, has_gaps: bool) -> Band:
        """Gaps need a mask if no stored value can mark them."""
        band = self._members[0].bands[place]
        is_masked = any(member.bands[place].is_masked for member in self._members)
        return replace(band, is_masked=is_masked or (has_gaps and _filling(band) is None))


def _filling(band: Band) -> float | None:
    """A stored value that is missing; None if there is none."""
    return math.nan if band.nodata is None and band.dtype.kind == "f" else band.nodata


def _is_pattern(address: Address) -> bool:
    """A `*` is only itself in the name of a file that is there, in a URL and in the text of a VRT."""
    path = file_in(address.path)
    is_on_disk = not is_remote(path) and not path.startswith(("/vsi", "<"))
    return "*" in path and is_on_disk and not os.path.exists(path)


def _name_of_matches(pattern: Address) -> str:
    """`dem` for dem_*.tif. If the pattern leaves nothing of the files' names, that of their folder."""
    folders = PurePath(os.path.abspath(file_in(pattern.path))).parent.parts[1:]
    for name in (pattern.stem, *reversed(folders)):
        if fixed := re.sub(r"[-_. ]*\*[-_. *]*", "_", name).strip("_"):
            return fixed
    return "mosaic"


def _open_members(
    pattern: Address, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
) -> dict[Address, _Member]:
    """In the order of their paths."""
    addresses = _matching_files(pattern)
    keeps_open = len(addresses) <= _MOST_KEPT_OPEN
    members = {}
    failures = {}
    for done, address in enumerate(addresses):
        advance(done / len(addresses))
        try:
            members[address] = open_file(address, band, nodata, fills_are_missing, keeps_open)
        except TerraburnError as error:
            failures[address] = error
    side_files = {path for member in members.values() for path in member.files}
    for address, cause in failures.items():
        if address.path not in side_files:
            raise TerraburnError(f"{cause} If it is no part of the mosaic '{pattern}', narrow the pattern.") from cause
    return members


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


def _windows_of(members: dict[Address, _Member], pattern: Address, advance: Advance) -> list[Window]:
    """Where each member lies, in the cells of the first. Raises unless they fit together as they are."""
    first_address, first = next(iter(members.items()))
    windows = []
    for address, member in members.items():
        advance(1)
        if member.grid.transform == NO_TRANSFORM and len(members) > 1:
            raise TerraburnError(
                f"'{address}' is not georeferenced, so it has no place in the mosaic '{pattern}'. "
                "Georeference it, or narrow the pattern."
            )
        if member is not first and member.grid == first.grid:  # Before they are found to differ in their dates.
            raise _same_area(first_address, address, pattern)
        # Without a CRS, no file is taken for lying a whole turn of the earth further.
        placement = Placement(replace(member.grid, crs=""), replace(first.grid, crs=""))
        difference = next(_differences(member, first), None) or placement.difference()
        offset = placement.window_offset()
        if difference or offset is None:
            raise TerraburnError(
                f"In the mosaic '{pattern}', '{address}' does not fit '{first_address}': "
                f"{difference or 'its rows or columns run the other way'}. "
                "Narrow the pattern, or convert the file to match, as with gdalwarp."
            )
        windows.append(member.grid.window.moved(-offset[0], -offset[1]))
    if pair := _two_on_the_same_area(windows):
        addresses = list(members)
        raise _same_area(addresses[min(pair)], addresses[max(pair)], pattern)
    return windows


def _differences(member: _Member, first: _Member) -> Iterator[str]:
    """In words, apart from those of their cells' size and place."""
    if bool(member.grid.crs) != bool(first.grid.crs) or Placement(member.grid, first.grid).reprojects:
        own, wanted = (crs.describe(one.grid.crs) if one.grid.crs else "none" for one in (member, first))
        yield f"its CRS is {own}, not {wanted}"
    for (what, found), (_, expected) in zip(_traits(member), _traits(first)):
        if found != expected:
            yield f"its {what} is {found}, not {expected}"


def _traits(raster: _Member) -> Sequence[tuple[str, str]]:
    """What must be alike in all members. As text, NaN equals itself."""
    traits: list[tuple[str, object]] = [("number of bands", raster.band_count)]
    for band in raster.bands:
        traits += [("data type", band.dtype), ("scale", band.scale), ("offset", band.offset)]
        traits += [("nodata value", band.nodata), ("unit", band.unit or None), ("time", band.time)]
    return [(what, "none" if value is None else str(value)) for what, value in traits]


def _two_on_the_same_area(windows: Sequence[Window]) -> tuple[int, int] | None:
    """The places of a window that is mostly covered by others that lie mostly within it, and of one of those."""
    order = np.argsort([window.left for window in windows], kind="stable")
    top, left, height, width = np.array(windows, np.int64)[order].T
    cells = height * width
    # A window that begins any further to the left has too much outside this one.
    starts = np.searchsorted(left, left - (1 / _MOST_OVERLAP - 1) * width)
    ends = np.searchsorted(left, left + width)
    for one, others in enumerate(map(slice, starts, ends)):
        rows = np.minimum(top[one] + height[one], top[others] + height[others]) - np.maximum(top[one], top[others])
        columns = np.minimum(left[one] + width[one], left[others] + width[others]) - np.maximum(left[one], left[others])
        shared = rows.clip(0) * columns.clip(0)
        shared[one - others.start] = 0
        shared[shared <= _MOST_OVERLAP * cells[others]] = 0
        if shared.sum() > _MOST_OVERLAP * cells[one]:
            return int(order[one]), int(order[others.start + shared.argmax()])
    return None


def _same_area(first: Address, second: Address, pattern: Address) -> TerraburnError:
    return TerraburnError(
        f"'{pattern}' is no mosaic: '{first}' and '{second}' cover the same area, so one would hide the other. "
        "Narrow the pattern to the tiles of one date, or give the files to zonal statistics as a list of rasters. "
        "To lay them over each other on purpose, build a VRT of them."
    )
