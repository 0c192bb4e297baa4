"""An overlay as the DEM of another. The new one takes over its tiles, and so stays whole if it is burned again."""

from __future__ import annotations

import os
from typing import NamedTuple

from osgeo import gdal

from ..address import Address
from ..earth.grid import Window
from ..errors import TerraburnError
from ..guard import reading
from ..rasters.overlay_dem import TILES_SUFFIX
from ..rasters.vrt import Part, parts_of, xml_of


class Shown(NamedTuple):
    """A band of a file that a VRT shows in a window, cell for cell."""

    address: Address
    band: int
    window: Window


class Stack(NamedTuple):
    """A raster as the overlays that it is made of."""

    bottom: Shown | None  # What the lowest overlay lies on; None if its tiles cover all.
    tiles: list[Shown]  # Later ones hide earlier ones.


def stack_of(raster: Shown) -> Stack:
    """A raster that is no overlay is the bottom of a stack without tiles."""
    stack = Stack(raster, [])
    visited = set()
    while stack.bottom and (layer := _as_overlay(stack.bottom)):
        path = os.path.realpath(stack.bottom.address.path)
        if path in visited:
            raise TerraburnError(f"The overlay '{path}' lies on itself. Burn it again from its DEM.")
        visited.add(path)
        stack = Stack(layer.bottom, layer.tiles + stack.tiles)
    last_in_window = {tile.window: tile for tile in stack.tiles}
    return stack._replace(tiles=[tile for tile in stack.tiles if last_in_window[tile.window] is tile])


def _as_overlay(raster: Shown) -> Stack | None:
    """None unless it is an overlay just as it was written."""
    path = raster.address.path
    if raster.address.open_options or not os.path.isdir(path + TILES_SUFFIX):
        return None
    with reading(path), gdal.Open(path) as dataset:
        is_alike = dataset.RasterCount == 1 and (dataset.RasterYSize, dataset.RasterXSize) == raster.window.shape
        is_plain_band = is_alike and "subClass" not in xml_of(dataset)
        all_parts = parts_of(dataset)
    parts = [part for part in all_parts if not part.band.startswith("mask,")]
    of_the_mask = [part._replace(band=f"mask,{part.band}") for part in parts]
    if not is_plain_band or all_parts not in (parts, parts + of_the_mask):
        return None
    sources = [source for source in map(_as_shown, parts) if source]
    if not sources or len(sources) < len(parts):
        return None
    bottom = None if _is_tile(sources[0]) else sources.pop(0)
    if not all(_is_tile(source) and source.band == 1 for source in sources):
        return None
    if bottom and bottom.window != raster.window:
        return None
    # A type that was narrowed by hand would change the cells on their way through.
    data_type = _data_type(raster)
    below = [bottom, *sources[:1]] if bottom else sources[:1]
    is_wide_enough = all(gdal.DataTypeUnion(_data_type(source), data_type) == data_type for source in below)
    return Stack(bottom, sources) if is_wide_enough else None


def _data_type(raster: Shown) -> int:
    with raster.address.reading(), raster.address.open(gdal.OF_RASTER) as dataset:
        band = dataset.GetRasterBand(raster.band)
        if band is None:
            raise RuntimeError(f"it has no band {raster.band}")
        return int(band.DataType)


def _as_shown(part: Part) -> Shown | None:
    if part.kind != "SimpleSource" or not part.band.isdecimal() or part.shown is None:
        return None
    left, top, width, height = map(int, part.shown)
    is_cell_for_cell = part.shown == (left, top, width, height) and part.taken == (0, 0, width, height)
    return Shown(part.address, int(part.band), Window(top, left, height, width)) if is_cell_for_cell else None


def _is_tile(source: Shown) -> bool:
    return os.path.dirname(source.address.path).endswith(TILES_SUFFIX)
