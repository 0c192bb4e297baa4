"""Opening the files of a mosaic, and making sure that they fit together as they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Union

import numpy as np

from ..address import Address
from ..earth import crs
from ..earth.grid import NO_TRANSFORM, Window
from ..errors import TerraburnError
from ..feedback import Advance
from .cf_raster import CfRaster, open_file
from .gdal_raster import GdalRaster
from .patterns import matches
from .placement import Placement

Member = Union[GdalRaster, CfRaster]

MOST_KEPT_OPEN = 16  # A run passes over the files of a larger mosaic once, and so would keep them open for nothing.
MOST_OVERLAP = 0.75  # Files that each have more of their cells in common are no tiles, but cover the same area.


def open_members(
    pattern: Address, band: int | None, nodata: float | None, fills_are_missing: bool, advance: Advance
) -> dict[Address, Member]:
    """In the order of their paths. They keep no file open."""
    addresses = matches(pattern)
    keeps_open = len(addresses) <= MOST_KEPT_OPEN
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


def windows_of(members: dict[Address, Member], pattern: Address, advance: Advance) -> list[Window]:
    """Where each member lies, in the cells of the first."""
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


def _two_on_the_same_area(windows: Sequence[Window]) -> tuple[int, int] | None:
    """The places of a window that is mostly covered by others that lie mostly within it, and of one of those."""
    order = np.argsort([window.left for window in windows], kind="stable")
    top, left, height, width = np.array(windows, np.int64)[order].T
    cells = height * width
    # A window that begins any further to the left has too much outside this one.
    starts = np.searchsorted(left, left - (1 / MOST_OVERLAP - 1) * width)
    ends = np.searchsorted(left, left + width)
    for one, others in enumerate(map(slice, starts, ends)):
        rows = np.minimum(top[one] + height[one], top[others] + height[others]) - np.maximum(top[one], top[others])
        columns = np.minimum(left[one] + width[one], left[others] + width[others]) - np.maximum(left[one], left[others])
        shared = rows.clip(0) * columns.clip(0)
        shared[one - others.start] = 0
        shared[shared <= MOST_OVERLAP * cells[others]] = 0
        if shared.sum() > MOST_OVERLAP * cells[one]:
            return int(order[one]), int(order[others.start + shared.argmax()])
    return None


def _same_area(first: Address, second: Address, pattern: Address) -> TerraburnError:
    return TerraburnError(
        f"'{pattern}' is no mosaic: '{first}' and '{second}' cover the same area, so one would hide the other. "
        "Narrow the pattern to the tiles of one date, or give the files to zonal statistics as a list of rasters. "
        "To lay them over each other on purpose, build a VRT of them."
    )


def _differences(member: Member, first: Member) -> Iterator[str]:
    """In words, apart from those of their cells' size and place."""
    if bool(member.grid.crs) != bool(first.grid.crs) or Placement(member.grid, first.grid).reprojects:
        own, wanted = (crs.describe(one.grid.crs) if one.grid.crs else "none" for one in (member, first))
        yield f"its CRS is {own}, not {wanted}"
    for (what, found), (_, expected) in zip(_traits(member), _traits(first)):
        if found != expected:
            yield f"its {what} is {found}, not {expected}"


def _traits(raster: Member) -> Sequence[tuple[str, str]]:
    """What must be alike in all members. As text, NaN equals itself."""
    traits: list[tuple[str, object]] = [("number of bands", raster.band_count)]
    for band in raster.bands:
        traits += [("data type", band.dtype), ("scale", band.scale), ("offset", band.offset)]
        traits += [("nodata value", band.nodata), ("unit", band.unit or None), ("time", band.time)]
    return [(what, "none" if value is None else str(value)) for what, value in traits]
