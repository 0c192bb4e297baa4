"""Joining the fragments of regions across the seams between tiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..errors import TerraburnError
from ..kernels import labels
from ..kernels.labels import FRAGMENT, FROM, TO
from ..kernels.runs import END, START, counting_up
from ..rasters.tiling import Tiling

NORTH, SOUTH, WEST, EAST = range(4)
# For each side: the tiles, as steps down and across, whose shore it may be.
_FACING = {NORTH: [(-1, -1), (-1, 0), (-1, 1)], SOUTH: [(1, -1), (1, 0), (1, 1)], WEST: [(0, -1)], EAST: [(0, 1)]}


class Perimeter(NamedTuple):
    """All that leaves a tile. A fragment is a region of the tile that touches its edge."""

    index: int  # type: ignore[assignment]
    sides: list[np.ndarray]
    classes: np.ndarray  # Of each fragment.


class Neighbour(NamedTuple):
    window: Window
    facing: int
    side: np.ndarray
    shared: np.ndarray

    def runs_around(self, window: Window) -> np.ndarray:
        """The side's cells that touch another window, as runs in that window with shared numbers as ids."""
        own, side = self.window.moved(-window.top, -window.left), self.side
        if self.facing in (NORTH, SOUTH):
            row = np.full(len(side), own.top if self.facing == NORTH else own.bottom - 1)
            start, end = (side[:, FROM : TO + 1] + own.left).clip(-1, window.width + 1).T
        else:
            lengths = side[:, TO] - side[:, FROM]
            side = side.repeat(lengths, axis=0)
            row = side[:, FROM] + counting_up(lengths)
            start = np.full(len(side), own.left if self.facing == WEST else own.right - 1)
            end = start + 1
        runs = np.column_stack([row, start, end, self.shared[side[:, FRAGMENT]]]).astype(np.int32)
        return runs[runs[:, START] < runs[:, END]]


class Joined(NamedTuple):
    """What a tile must know of the others."""

    shared: np.ndarray | None  # Each fragment's shared number, or -1. None if the tile selects nothing.
    neighbours: list[Neighbour]


class _Line(NamedTuple):
    """The same side of a whole row of tiles, laid end to end."""

    entries: np.ndarray
    classes: np.ndarray


def join(tiling: Tiling, perimeters: Iterable[Perimeter], reach: int, shoreline: bool) -> tuple[dict[int, Joined], int]:
    """Number the regions that other tiles have a part in, and return their count too.

    Perimeters come in row-major order. Each row of them is dropped once joined, unless shorelines need it.
    """
    spans: dict[int, tuple[int, int]] = {}
    kept, links = [], []
    count, above, row_above = 0, None, -1
    for row, tiles in groupby(perimeters, lambda perimeter: perimeter.index // tiling.columns):
        row_of_tiles = list(tiles)
        for perimeter in row_of_tiles:
            spans[perimeter.index] = count, count + len(perimeter.classes)
            count += len(perimeter.classes)
        if count >= 2**31:
            raise TerraburnError("More than 2^31 regions touch the edges of tiles. Choose a larger TILE_SIZE.")
        north, south, west, east = (_line(tiling, row_of_tiles, side, spans) for side in range(4))
        links.append(_links(east, west, reach))
        if above is not None and row_above == row - 1:
            links.append(_links(above, north, reach))  # Whole rows, so the corners of tiles need no care.
        above, row_above = south, row
        kept += row_of_tiles if shoreline else []

    regions = labels.connected(count, links)
    is_shared = np.bincount(regions) > (0 if shoreline else 1)
    shared = np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, -1)[regions]
    fragments = {index: shared[first:end] for index, (first, end) in spans.items()}
    neighbours = _neighbours(tiling, kept, fragments)
    joined = {index: Joined(fragments.get(index), neighbours[index]) for index in sorted({*fragments, *neighbours})}
    return joined, int(is_shared.sum())


def _line(tiling: Tiling, tiles: list[Perimeter], side: int, spans: dict[int, tuple[int, int]]) -> _Line:
    entries, classes = [], []
    for tile in tiles:
        column = tile.index % tiling.columns
        # An east side gets the place of the west side that it faces, clear of the next seam's.
        shift = column * tiling.width if side in (NORTH, SOUTH) else (column + (side == EAST)) * (tiling.height + 1)
        entries.append(tile.sides[side] + np.array([shift, shift, spans[tile.index][0]], np.int64))
        classes.append(tile.classes[tile.sides[side][:, FRAGMENT]])
    return _Line(np.concatenate(entries), np.concatenate(classes))


def _links(first: _Line, second: _Line, reach: int) -> np.ndarray:
    ours, theirs = labels.touching(first.entries, second.entries, reach)
    alike = first.classes[ours] == second.classes[theirs]
    pairs = [first.entries[ours[alike], FRAGMENT], second.entries[theirs[alike], FRAGMENT]]
    return np.column_stack(pairs).astype(np.int32)


def _neighbours(
    tiling: Tiling, perimeters: list[Perimeter], fragments: dict[int, np.ndarray]
) -> defaultdict[int, list[Neighbour]]:
    found = defaultdict(list)
    for index, sides, _ in perimeters:
        window, (row, column) = tiling.window(index), divmod(index, tiling.columns)
        for facing, side in enumerate(sides):
            for down, across in _FACING[facing] if len(side) else ():
                at_corner = side[0, FROM] == 0 if across < 0 else side[-1, TO] == window.width
                inside = 0 <= row + down < tiling.rows and 0 <= column + across < tiling.columns
                if inside and (at_corner or not down or not across):
                    found[index + down * tiling.columns + across].append(
                        Neighbour(window, facing, side, fragments[index])
                    )
    return found
