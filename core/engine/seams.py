"""Joining what tiles have found across the seams between them: the fragments of regions, or cell by cell in `Seams`.

A *fragment* is a region of one tile that touches the tile's edge. A *side* lists which fragment lies where along one
edge, in the form that `kernels.labels` describes. Only the sides leave a tile, so no raster of labels is stored, and
memory grows only with the fragments on seams. Facing sides are laid next to each other, and union-find makes one region
of the fragments that touch. A region is *shared* if its cells, or its shore, may lie in more than one tile.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..geo.grid import Window
from ..kernels import labels
from ..kernels.geometry.shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, MARGIN, OWNER, Shapes
from ..kernels.labels import EAST, FRAGMENT, FROM, NORTH, SIDES, SOUTH, TO, WEST
from ..kernels.runs import END, START, counting_up
from ..kernels.statistics.summaries import highest_by, lowest_by
from ..kernels.union_find import components_of_all
from ..spill import Spilled, storable
from .tiling import Tile, Tiling

NOT_SHARED = -1
_SHORE_REACH = 1.5  # In cells: one for the shore, and a half to spare for a vertex on a cell's border.
_NO_FRAGMENTS = np.empty(0, np.int32)


@storable
class TileEdges(NamedTuple):
    """All that the others must know of a tile."""

    tile: int
    sides: list[np.ndarray]  # North, south, west and east.
    classes: np.ndarray  # Of each fragment. Only those of one class are joined.


class Neighbour(NamedTuple):
    """One side of another tile, whose fragments may have some of their shore in this one."""

    window: Window
    edge: int  # Which of that tile's sides it is.
    side: np.ndarray
    shared: np.ndarray  # The shared number of each of that tile's fragments.

    def runs_around(self, window: Window) -> np.ndarray:
        """The side's cells that touch another window, as runs in that window with shared numbers as ids."""
        theirs = self.window.moved(-window.top, -window.left)
        entries = self.side
        if self.edge in (NORTH, SOUTH):
            rows = np.full(len(entries), theirs.top if self.edge == NORTH else theirs.bottom - 1)
            # A diagonal neighbour touches the window with one cell only.
            starts = (entries[:, FROM] + theirs.left).clip(-1, window.width + 1)
            ends = (entries[:, TO] + theirs.left).clip(-1, window.width + 1)
        else:
            lengths = entries[:, TO] - entries[:, FROM]
            entries = entries.repeat(lengths, axis=0)  # Down a column, each cell is a run.
            rows = entries[:, FROM] + counting_up(lengths)
            starts = np.full(len(entries), theirs.left if self.edge == WEST else theirs.right - 1)
            ends = starts + 1
        runs = np.column_stack([rows, starts, ends, self.shared[entries[:, FRAGMENT]]]).astype(np.int32)
        return runs[runs[:, START] < runs[:, END]]


class Joined(NamedTuple):
    """What a tile must know of the others."""

    may_have_cells: bool  # If not, the tile is only the shore of its neighbours.
    shared: np.ndarray  # Each fragment's shared number, or NOT_SHARED.
    neighbours: Sequence[Neighbour]  # Only for shorelines.
    fragments: Spilled | None = None  # Their runs, with their numbers as ids, if those were kept.

    @property
    def has_shared_sample(self) -> bool:
        return bool(self.neighbours) or bool((self.shared != NOT_SHARED).any())


UNJOINED = Joined(True, _NO_FRAGMENTS, ())


class _Line(NamedTuple):
    """The same side of a whole row of tiles, laid end to end. Its fragments are numbered across all tiles."""

    entries: np.ndarray
    classes: np.ndarray  # Of each entry.


def join(
    tiling: Tiling, all_edges: Iterable[TileEdges], reach: int, for_shores: bool
) -> tuple[list[Tile[Joined]], int]:
    """Number the shared regions. Returns the tiles that have a part in any region, and the count of shared ones.

    The edges come in row-major order. Each row of them is dropped once joined, unless shores need it.
    """
    fragments_of: dict[int, slice] = {}  # By tile: the numbers that its fragments have among all.
    fragment_count = 0
    links: list[np.ndarray] = []
    kept: list[TileEdges] = []
    south_of_row: dict[int, _Line] = {}  # Of the last row only.
    for row, grouped in groupby(all_edges, lambda edges: edges.tile // tiling.columns):
        row_of_tiles = list(grouped)
        for edges in row_of_tiles:
            fragments_of[edges.tile] = slice(fragment_count, fragment_count + len(edges.classes))
            fragment_count += len(edges.classes)
        if fragment_count >= 2**31:
            raise TerraburnError("More than 2^31 regions touch the edges of tiles. Choose a larger TILE_SIZE.")
        north, south, west, east = (_line(tiling, row_of_tiles, edge, fragments_of) for edge in range(SIDES))
        links.append(_links(east, west, reach))
        if row - 1 in south_of_row:
            links.append(_links(south_of_row[row - 1], north, reach))  # Whole rows, so tiles' corners need no care.
        south_of_row = {row: south}
        if for_shores:
            kept += row_of_tiles

    region_of_fragment = components_of_all(links, fragment_count)
    # A single fragment is a region within its tile, but its shore may still lie in the next one.
    is_shared = np.bincount(region_of_fragment) >= (1 if for_shores else 2)
    shared_of_fragment = shared_numbers(is_shared)[region_of_fragment]
    shared = {tile: shared_of_fragment[fragments] for tile, fragments in fragments_of.items()}
    neighbours = _neighbours(tiling, kept, shared)
    tiles = [
        Tile(index, Joined(index in shared, shared.get(index, _NO_FRAGMENTS), neighbours.get(index, ())), tiling)
        for index in sorted({*shared, *neighbours})
    ]
    return tiles, int(is_shared.sum())


def spans_tiles(shapes: Shapes, region_of_owner: np.ndarray, count: int, tiling: Tiling) -> np.ndarray:
    """For each of `count` regions, whether its cells, with their shore and bank, may lie in more than one tile."""
    regions = region_of_owner[shapes.paths[:, OWNER]]
    reach = shapes.paths[:, MARGIN] + _SHORE_REACH
    boxes = shapes.boxes()
    spans = np.zeros(count, bool)
    for low, high, tile_side in ((LOW_X, HIGH_X, tiling.width), (LOW_Y, HIGH_Y, tiling.height)):
        lowest = lowest_by(regions, boxes[:, low] - reach, count)
        highest = highest_by(regions, boxes[:, high] + reach, count)
        spans |= np.floor(lowest / tile_side) < np.floor(highest / tile_side)  # 10 times as fast as `//`.
    return spans


def shared_numbers(is_shared: np.ndarray, first: int = 0) -> np.ndarray:
    """For each region its number among the shared ones, counted from `first`, or NOT_SHARED."""
    return np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) + np.int32(first - 1), NOT_SHARED)


def _line(tiling: Tiling, row_of_tiles: list[TileEdges], edge: int, fragments_of: Mapping[int, slice]) -> _Line:
    entries, classes = [], []
    for edges in row_of_tiles:
        column = edges.tile % tiling.columns
        if edge in (NORTH, SOUTH):
            start = column * tiling.width
        else:
            # An east side gets the place of the west side that it faces. A gap keeps each seam clear of the next.
            seam = column + 1 if edge == EAST else column
            start = seam * (tiling.height + 1)
        side = edges.sides[edge]
        entries.append(side + np.array([start, start, fragments_of[edges.tile].start], np.int64))
        classes.append(edges.classes[side[:, FRAGMENT]])
    return _Line(np.concatenate(entries), np.concatenate(classes))


def _links(first: _Line, second: _Line, reach: int) -> np.ndarray:
    """The pairs of fragments of one class that touch across two facing lines."""
    ours, theirs = labels.touching(first.entries, second.entries, reach)
    are_alike = first.classes[ours] == second.classes[theirs]
    pairs = [first.entries[ours[are_alike], FRAGMENT], second.entries[theirs[are_alike], FRAGMENT]]
    return np.column_stack(pairs).astype(np.int32)


def _neighbours(
    tiling: Tiling, all_edges: list[TileEdges], shared: Mapping[int, np.ndarray]
) -> dict[int, list[Neighbour]]:
    """By tile, the sides of others whose shore it may hold."""
    found = defaultdict(list)
    for tile, sides, _ in all_edges:
        window = tiling.window(tile)
        row, column = divmod(tile, tiling.columns)
        for edge, side in enumerate(sides):
            for down, across in _steps_to_shore(edge, side, window):
                if 0 <= row + down < tiling.rows and 0 <= column + across < tiling.columns:
                    found[tile + down * tiling.columns + across].append(Neighbour(window, edge, side, shared[tile]))
    return found


def _steps_to_shore(edge: int, side: np.ndarray, window: Window) -> Iterator[tuple[int, int]]:
    """The tiles that touch a side's fragments, as steps down and across."""
    if not len(side):
        return
    if edge in (WEST, EAST):
        yield 0, -1 if edge == WEST else 1
        return
    down = -1 if edge == NORTH else 1
    if side[0, FROM] == 0:
        yield down, -1
    yield down, 0
    if side[-1, TO] == window.width:
        yield down, 1


def along_edge(cells: np.ndarray) -> np.ndarray:
    """The entries of a tile's array along its north, south, west and east side, one after the other."""
    return np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])


class EdgeNumbers:
    """Numbers the cells along the edges of all tiles, so that one flat array holds a value for each.

    A tile's own go by rows, as in `edge_of`. The last number stands for all that is beyond the grid.
    """

    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        rows, columns = np.divmod(np.arange(len(tiling)), tiling.columns)
        self._heights = np.minimum(tiling.extent.height - rows * tiling.height, tiling.height)
        self._widths = np.minimum(tiling.extent.width - columns * tiling.width, tiling.width)
        inner_cells = (self._heights - 2).clip(0) * (self._widths - 2).clip(0)
        self._firsts = np.append(0, np.cumsum(self._heights * self._widths - inner_cells, dtype=np.int64))
        self.count = int(self._firsts[-1]) + 1
        if self.count >= 2**31:
            raise TerraburnError("More than 2^31 cells lie along the edges of tiles. Choose a larger TILE_SIZE.")

    def own(self, index: int) -> slice:
        return slice(*self._firsts[index : index + 2].tolist())

    def around(self, index: int) -> np.ndarray:
        """Those of the cells that touch a tile from outside: the `edge_of` its window when that is grown by one."""
        tiling = self.tiling
        window = tiling.window(index).grown(1)
        rows, columns = np.divmod(edge_of(window.shape), window.width)
        rows, columns = rows + window.top, columns + window.left
        is_inside = tiling.extent.holds(rows, columns)
        tile_rows, down = np.divmod(rows[is_inside], tiling.height)
        tile_columns, across = np.divmod(columns[is_inside], tiling.width)
        tiles = tile_rows * tiling.columns + tile_columns
        widths = self._widths[tiles]
        before_row = np.where(down > 0, widths + (down - 1) * widths.clip(max=2), 0)
        is_whole_row = (down == 0) | (down == self._heights[tiles] - 1)
        numbers = np.full(len(rows), self.count - 1, np.int32)
        numbers[is_inside] = self._firsts[tiles] + before_row + np.where(is_whole_row, across, across > 0)
        return numbers

    def cell(self, number: int) -> int:
        """The one with that number, as `row * width + column`."""
        (index,) = self.tiles_with(np.array([number]))
        window = self.tiling.window(index)
        return int(window.cells_at(edge_of(window.shape)[number - self._firsts[index]], self.tiling.extent.width))

    def tiles_with(self, numbers: np.ndarray) -> list[int]:
        """The indexes of the tiles that have any of them."""
        return np.unique(self._firsts.searchsorted(numbers, "right") - 1).tolist()


@lru_cache(maxsize=16)
def edge_of(shape: tuple[int, int]) -> np.ndarray:
    """The flat indexes of the cells along the edge of an array, each once and in order. They must not be changed."""
    height, width = shape
    first_row = np.arange(width)
    sides = np.arange(1, height - 1)[:, None] * width + np.unique([0, width - 1])
    return np.concatenate([first_row, sides.ravel(), first_row[: width * (height > 1)] + (height - 1) * width])


@storable
class EdgeCells(NamedTuple):
    """What a tile shows of its cells `along_edge`. Each belongs to a *node*, such as a basin or a flat."""

    nodes: np.ndarray  # The tile's own count from 1. The node 0 is common to all tiles.
    heights: np.ndarray
    node_count: int  # Of its own.


class SeamCells(NamedTuple):
    """Cells beside a seam. In *contacts*, each row holds two that touch across it, at a side or a corner."""

    nodes: np.ndarray  # As they are numbered among all tiles.
    heights: np.ndarray

    def links(self, is_linked: np.ndarray) -> np.ndarray:
        """The nodes of some contacts, less those that repeat the ones before, as most along a seam do."""
        pairs = self.nodes[is_linked]
        return pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)]


class Seams:
    """Is given every tile in order, and numbers their nodes in that order. It keeps one row and one column of cells."""

    def __init__(self, tiling: Tiling) -> None:
        self._tiling = tiling
        self.firsts = [1]  # The number of each tile's first node, and then the count of all nodes so far.
        width = tiling.extent.width
        self._above, self._below = (SeamCells(np.zeros(width, np.int64), np.zeros(width)) for _ in range(2))
        self._before = self._above

    def numbers(self, index: int, nodes: np.ndarray) -> np.ndarray:
        """Those that some of a tile's nodes have among all."""
        return np.where(nodes > 0, nodes + np.int64(self.firsts[index] - 1), 0)

    def own(self, index: int) -> slice:
        """The numbers of a tile's own nodes."""
        return slice(*self.firsts[index : index + 2])

    def add(self, edge: EdgeCells) -> SeamCells:
        """Returns the contacts of the next tile with the earlier ones."""
        index = len(self.firsts) - 1
        self.firsts.append(self.firsts[-1] + edge.node_count)
        window = self._tiling.window(index)
        ends = np.cumsum([window.width, window.width, window.height])
        sides = zip(np.split(self.numbers(index, edge.nodes), ends), np.split(edge.heights, ends))
        north, south, west, east = (SeamCells(*side) for side in sides)
        if not window.left:
            self._above, self._below = self._below, self._above
        found = [SeamCells(np.empty((0, 2), np.int64), np.empty((0, 2)))]
        if window.top:
            found += _contacts(north, self._above, window.left)
        if window.left:
            found += _contacts(west, self._before, 0)
        self._before = east
        for line, side in zip(self._below, south):
            line[window.left : window.right] = side
        return SeamCells(*map(np.concatenate, zip(*found)))


def _contacts(side: SeamCells, facing: SeamCells, start: int) -> Iterator[SeamCells]:
    """Between two lines of cells. The first cell of `side` lies opposite the cell `start` of the other."""
    for shift in (start - 1, start, start + 1):
        first = max(-shift, 0)
        stop = min(len(side.nodes), len(facing.nodes) - shift)
        ours, theirs = slice(first, stop), slice(first + shift, stop + shift)
        yield SeamCells(*(np.column_stack([own[ours], other[theirs]]) for own, other in zip(side, facing)))
