"""Opening the files of a mosaic, and making sure that they fit together as they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..address import Address
from ..earth import crs
from ..earth.grid import NO_TRANSFORM, Window
from ..errors import TerraburnError
from .gdal_raster import GdalRaster
from .patterns import matches
from .placement import Placement

MOST_KEPT_OPEN = 16  # Each thread has its own handles, and a process may open only some hundred files.


def open_members(pattern: Address, band: int | None, nodata: float | None) -> dict[Address, GdalRaster]:
    """In the order of their paths. They keep no file open."""
    addresses = matches(pattern)
    members = {}
    failures = {}
    for address in addresses:
        try:
            members[address] = GdalRaster(address, band, nodata, keeps_open=len(addresses) <= MOST_KEPT_OPEN)
            members[address].close()
        except TerraburnError as error:
            failures[address] = error
    side_files = {path for member in members.values() for path in member.files}
    for address, cause in failures.items():
        if address.path not in side_files:
            raise TerraburnError(f"{cause} If it is no part of the mosaic '{pattern}', narrow the pattern.") from cause
    return members


def windows_of(members: dict[Address, GdalRaster], pattern: Address) -> list[Window]:
    """Where each member lies, in the cells of the first."""
    first_address, first = next(iter(members.items()))
    windows = []
    for address, member in members.items():
        if member.grid.transform == NO_TRANSFORM and len(members) > 1:
            raise TerraburnError(
                f"'{address}' is not georeferenced, so it has no place in the mosaic '{pattern}'. "
                "Georeference it, or narrow the pattern."
            )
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
    return windows


def _differences(member: GdalRaster, first: GdalRaster) -> Iterator[str]:
    """In words, apart from those of their cells' size and place."""
    if bool(member.grid.crs) != bool(first.grid.crs) or Placement(member.grid, first.grid).reprojects:
        own, wanted = (crs.describe(one.grid.crs) if one.grid.crs else "none" for one in (member, first))
        yield f"its CRS is {own}, not {wanted}"
    for (what, found), (_, expected) in zip(_traits(member), _traits(first)):
        if found != expected:
            yield f"its {what} is {found}, not {expected}"


def _traits(raster: GdalRaster) -> Sequence[tuple[str, str]]:
    """What must be alike in all members. As text, NaN equals itself."""
    traits: list[tuple[str, object]] = [("number of bands", raster.band_count)]
    for band in raster.bands:
        traits += [("data type", band.dtype), ("scale", band.scale), ("offset", band.offset)]
        traits += [("nodata value", band.nodata), ("unit", band.unit or None), ("time", band.time)]
    return [(what, "none" if value is None else str(value)) for what, value in traits]
