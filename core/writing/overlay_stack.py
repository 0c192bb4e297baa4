"""Overlays that lie on overlays. GDAL opens VRTs only so deep, so a deep stack is folded into the next overlay."""

from __future__ import annotations

import os
from typing import NamedTuple

from osgeo import gdal

from ..address import Address
from ..earth.grid import Window
from ..errors import TerraburnError
from ..guard import reading
from ..rasters.vrt import Part, parts_of
from .staging import TILES_SUFFIX

# Each thread that reads a stack keeps a file open at each level, of the 100 that GDAL may allow for all of them.
MAX_DEPTH = 4


class Shown(NamedTuple):
    """A band of a file that a VRT shows in a window, cell for cell."""

    address: Address
    band: int
    window: Window


class Stack(NamedTuple):
    """A raster as the overlays that it is made of."""

    bottom: Shown | None  # What the lowest overlay lies on; None if its tiles cover all.
    tiles: list[Shown]  # Later ones hide earlier ones.
    depth: int


def stack_of(raster: Shown) -> Stack:
    """A raster that is no overlay is the bottom of a stack of depth 0."""
    stack = Stack(raster, [], 0)
    visited = set()
    while stack.bottom and (layer := _as_overlay(stack.bottom)):
        path = os.path.realpath(stack.bottom.address.path)
        if path in visited:
            raise TerraburnError(f"The overlay '{path}' lies on itself. Burn it again from its DEM.")
        visited.add(path)
        stack = Stack(layer.bottom, layer.tiles + stack.tiles, stack.depth + 1)
    last_in_window = {tile.window: tile for tile in stack.tiles}
    return stack._replace(tiles=[tile for tile in stack.tiles if last_in_window[tile.window] is tile])


def _as_overlay(raster: Shown) -> Stack | None:
    """None unless it is an overlay just as it was written."""
    path = raster.address.path
    if raster.address.open_options or not os.path.isdir(path + TILES_SUFFIX):
        return None
    with reading(path), gdal.Open(path) as dataset:
        is_alike = dataset.RasterCount == 1 and (dataset.RasterYSize, dataset.RasterXSize) == raster.window.shape
        is_plain_band = is_alike and "subClass" not in "".join(dataset.GetMetadata("xml:VRT") or ())
        parts = [part for part in parts_of(dataset) if not part.band.startswith("mask,")]
    sources = [source for source in map(_as_shown, parts) if source]
    if not is_plain_band or not sources or len(sources) < len(parts):
        return None
    bottom = None if _is_tile(sources[0]) else sources.pop(0)
    if not all(map(_is_tile, sources)) or (bottom and bottom.window != raster.window):
        return None
    return Stack(bottom, sources, 1)


def _as_shown(part: Part) -> Shown | None:
    if part.kind != "SimpleSource" or not part.band.isdigit() or part.shown is None:
        return None
    left, top, width, height = map(int, part.shown)
    is_cell_for_cell = part.shown == (left, top, width, height) and part.taken == (0, 0, width, height)
    return Shown(part.address, int(part.band), Window(top, left, height, width)) if is_cell_for_cell else None


def _is_tile(source: Shown) -> bool:
    return os.path.dirname(source.address.path).endswith(TILES_SUFFIX)
