"""Crossing flats: water takes the cheapest path to a flat's low edge, however many tiles the flat winds through.

As in the method of Barnes, Lehman and Mulla (2014), it goes towards lower ground and keeps away from the shore. But
their two even slopes turn a wide flat into combs of parallel streams. Here cells cost most near the shore, and further
out their costs vary by a fixed pattern without any order. The cheapest paths over such cells join like branches.

Each tile first measures from the low edges that it has itself. In rounds, an edge cell that is nearer by way of another
tile is then told so, and its tile spreads that. Distances only fall, so the rounds end. Only those of the tiles' edge
cells are kept, from which a tile can find all others.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun
from ..engine.intermediate import IntermediateRaster
from ..engine.seams import EdgeNumbers, edge_of
from ..engine.tiling import Tile
from ..geo.grid import Window
from ..kernels.flow.directions import LEVEL, MISSING
from ..kernels.flow.flats import MOST_COST, UNREACHED, across_flats, distances_from, with_low_edges
from .drainage import WalledTile, eroded

SHORE_COSTS = (MOST_COST, 12, 10, 8, 6, 4)  # The least of a flat's outermost cells, of the next ones, and so on.
HALO = len(SHORE_COSTS)
_COST_UNIT = 16  # A cell's *code* is its cost times this, plus its way.
_SIDE_PER_OVERLAP = 24
_SHARE_OF_A_ROUND = 0.01  # Of the progress that remains, if all tiles take part.


def flat_codes(heights: np.ndarray, ways: np.ndarray, window: Window, extent: Window, moves: np.ndarray) -> np.ndarray:
    """Those of a tile. The ways have a halo of HALO cells, and the heights of one more."""

    def own(cells: np.ndarray) -> np.ndarray:
        halo = (len(cells) - window.height) // 2
        return cells[window.slices_in(window.grown(halo))]

    is_flat = is_off_shore = ways == LEVEL
    if not own(is_flat).any():
        return own(ways)
    costs = pattern(window, extent, moves)
    for cost in SHORE_COSTS:
        is_off_shore = eroded(is_off_shore)
        np.maximum(costs, ~own(is_off_shore) * np.uint8(cost), out=costs)
    return own(with_low_edges(heights, ways, moves)) + costs * own(is_flat) * np.uint8(_COST_UNIT)


def pattern(window: Window, extent: Window, moves: np.ndarray) -> np.ndarray:
    """The costs far from a shore: 1, 2 and 4 for an eighth of the cells each, and 8 for the others.

    They go by a cell's place from the north-west corner, however the grid is stored.
    """
    east, _, south, *_ = moves
    keys = []
    for axis, (first, stop) in enumerate([(window.top, window.bottom), (window.left, window.right)]):
        places = np.arange(first, stop)
        if east[axis] + south[axis] < 0:
            places = extent.shape[axis] - 1 - places
        keys.append(_scrambled((2 * places + abs(east[axis])).astype(np.uint32)))
    mixed = keys[0][:, None] ^ keys[1]
    mixed *= np.uint32(0x9E3779B1)
    mixed >>= 29
    return np.minimum(np.uint8(1) << mixed.astype(np.uint8), np.uint8(8))


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """A multiplicative hash (Knuth, The Art of Computer Programming, 6.4), applied to its own folded result."""
    for _ in range(3):
        numbers = (numbers ^ (numbers >> 15)) * np.uint32(0x9E3779B1)
    return numbers


def costs_along_edge(codes: np.ndarray) -> np.ndarray:
    return codes.take(edge_of(codes.shape)) // np.uint8(_COST_UNIT)


class Flats:
    """Those of one tile, and of an overlap with the tiles around it."""

    def __init__(self, codes: IntermediateRaster, window: Window, overlap: int, moves: np.ndarray) -> None:
        self._moves = moves
        self._tile = WalledTile(window, codes.tiling.extent.width, moves, thickness=overlap + 1)
        self._codes = codes.read(self._tile.outer, MISSING).ravel()
        self._codes[self._tile.wall] = MISSING
        self._costs = self._codes // np.uint8(_COST_UNIT)

    def along_edge(self, known: np.ndarray | None, furthest: int) -> np.ndarray:
        """The distances of the tile's edge cells up to `furthest`, from those that are known, or else the low edges."""
        seeds = self._low_edges() if known is None else self._reached(known)
        return distances_from(self._costs, self._tile.steps, *seeds, furthest)[self._tile.edge]

    def crossed(self, of_edge: np.ndarray, of_wall: np.ndarray) -> np.ndarray:
        """The ways of the tile's cells, from the final distances. There must be no overlap."""
        ways = self._tile.inner(self._codes) & np.uint8(_COST_UNIT - 1)
        if ways.max() < LEVEL:
            return ways
        seeds, sums = map(np.concatenate, zip(self._low_edges(), self._reached(of_edge)))
        distances = distances_from(self._costs, self._tile.steps, seeds, sums, UNREACHED)
        distances[self._tile.wall] = of_wall
        return across_flats(ways, distances.reshape(self._tile.outer.shape), self._moves)

    def _low_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """As seeds, with their sums."""
        places = np.flatnonzero((self._costs > 0) & (self._codes & np.uint8(_COST_UNIT - 1) != LEVEL))
        return places, np.zeros(len(places), np.int32)

    def _reached(self, of_edge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edge cells that have a distance as seeds, with their sums."""
        is_known = of_edge != UNREACHED
        places = self._tile.edge[is_known]
        sums = of_edge[is_known] - self._costs[places]
        order = np.argsort(sums)
        return places[order], sums[order]


class FlatDistances:
    """Of the edge cells of all tiles. Making one finds them. Belongs to the run's own thread."""

    def __init__(
        self, codes: IntermediateRaster, costs: np.ndarray, numbers: EdgeNumbers, moves: np.ndarray, run: DemRun
    ) -> None:
        """There is a cost for each of the numbers."""
        self._codes, self._costs, self._numbers = codes, costs, numbers
        self._distances = np.full(numbers.count, UNREACHED, np.int32)
        tiling, task = codes.tiling, _Spreader(moves)
        with_flats = [index for index in range(len(tiling)) if costs[numbers.own(index)].any()]
        tiles = [self._told(index, None) for index in with_flats]
        while tiles:
            run.feedback.phase("Crossing the flats", _SHARE_OF_A_ROUND * len(tiles) / len(tiling))
            for found, tile in zip(run.runner.map(task, tiles), tiles):
                own = self._distances[numbers.own(tile.index)]
                np.minimum(own, found, out=own)
            is_news = np.zeros(numbers.count, bool)
            with_news: set[int] = set()
            for tile in tiles:
                run.feedback.advance()
                nearer = self._offer_to_neighbours(tile.index)
                is_news[nearer] = True
                with_news.update(numbers.tiles_with(nearer))
            tiles = [self._told(index, is_news[numbers.own(index)]) for index in sorted(with_news)]

    def of_edge_and_wall(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self._distances[self._numbers.own(index)], self._distances[self._numbers.around(index)]

    def _offer_to_neighbours(self, index: int) -> np.ndarray:
        """Returns the numbers of the cells around a tile that it has brought nearer."""
        own, around = self._distances[self._numbers.own(index)], self._numbers.around(index)
        costs = self._costs[around]
        offers = own[_edge_beside_wall(self._codes.tiling.window(index).shape)].min(axis=0) + costs
        is_nearer = (costs > 0) & (offers < self._distances[around])
        self._distances[around[is_nearer]] = offers[is_nearer]
        return around[is_nearer]

    def _told(self, index: int, is_news: np.ndarray | None) -> Tile[_News]:
        own = self._numbers.own(index)
        distances = self._distances[own]
        news = None if is_news is None else np.where(is_news, distances, np.int32(UNREACHED))
        window = self._codes.tiling.window(index)
        codes = self._codes.part_for(window.grown(_overlap(window) + 1))
        return Tile(index, _News(codes, news, int(distances[self._costs[own] > 0].max())))


def _overlap(window: Window) -> int:
    """A path that runs along a seam crosses it again and again, and without an overlap each time takes a round."""
    return min(window.shape) // _SIDE_PER_OVERLAP


@lru_cache(maxsize=4)
def _edge_beside_wall(shape: tuple[int, int]) -> np.ndarray:
    """Three rows, which give for each cell of a tile's wall the edge cells that touch it. Some repeat."""
    tile = WalledTile(Window(0, 0, *shape), shape[1], np.zeros((0, 2), np.int64))
    rows, columns = np.divmod(tile.wall, tile.outer.width)
    shifts = np.array([[-1], [0], [1]])
    beside = (rows + shifts).clip(1, shape[0]) * tile.outer.width + (columns + shifts).clip(1, shape[1])
    return tile.edge.searchsorted(beside)


class _News(NamedTuple):
    codes: IntermediateRaster
    # Of the edge cells that have come nearer, with UNREACHED for the others. None in the first round.
    distances: np.ndarray | None
    furthest: int  # Among all edge cells of flats. To spread further than that would change none.


@dataclass(frozen=True)
class _Spreader:
    moves: np.ndarray

    def __call__(self, tile: Tile[_News]) -> np.ndarray:
        codes, distances, furthest = tile.payload
        window = codes.tiling.window(tile.index)
        return Flats(codes, window, _overlap(window), self.moves).along_edge(distances, furthest)
