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

from ..engine.intermediate import IntermediateRaster
from ..engine.runner import Runner
from ..engine.seams import EdgeNumbers
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.flow.directions import LEVEL, MISSING
from ..kernels.flow.flats import MOST_COST, UNREACHED, across_flats, distances_from, with_low_edges
from ..spill import storable
from .drainage import WalledTile

SHORE_COSTS = (MOST_COST, 12, 10, 8, 6, 4)  # The least of a flat's outermost cells, of the next ones, and so on.
HALO = len(SHORE_COSTS)
_COST_UNIT = 16  # A cell's *code* is its cost times this, plus its way.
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
        in_columns = is_off_shore[:-2] & is_off_shore[1:-1] & is_off_shore[2:]
        is_off_shore = in_columns[:, :-2] & in_columns[:, 1:-1] & in_columns[:, 2:]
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


@storable
class EdgeDistances(NamedTuple):
    """Of a tile's edge cells."""

    distances: np.ndarray
    costs: np.ndarray


class KnownDistances(NamedTuple):
    own: np.ndarray  # Of a tile's edge cells.
    around: np.ndarray  # Of its wall.


class Flats:
    """Those of one tile."""

    def __init__(self, tile: WalledTile, codes: np.ndarray) -> None:
        self._tile = tile
        self._ways = codes & np.uint8(_COST_UNIT - 1)
        self._costs = tile.walled(codes // np.uint8(_COST_UNIT), 0, np.uint8)

    def along_edge(self) -> EdgeDistances:
        """As far as the tile can tell them by itself."""
        costs = self._costs[self._tile.edge]
        distances = np.full(len(costs), UNREACHED, np.int32)
        if costs.any():
            distances = self._distances(self._low_edges(), distances, UNREACHED)[self._tile.edge]
        return EdgeDistances(distances, costs)

    def spreading(self, news: np.ndarray, furthest: int) -> np.ndarray:
        """The distances of the edge cells up to `furthest`, by way of those whose `news` is not UNREACHED."""
        return self._distances(np.empty(0, np.int64), news, furthest)[self._tile.edge]

    def crossed(self, known: KnownDistances, moves: np.ndarray) -> np.ndarray:
        """The ways of all cells."""
        if self._ways.max() < LEVEL:
            return self._ways
        distances = self._distances(self._low_edges(), known.own, UNREACHED)
        distances[self._tile.wall] = known.around
        return across_flats(self._ways, distances.reshape(self._tile.outer.shape), moves)

    def _low_edges(self) -> np.ndarray:
        return np.flatnonzero(self._tile.walled(self._ways != LEVEL, False, np.bool_) & (self._costs > 0))

    def _distances(self, low_edges: np.ndarray, of_edge: np.ndarray, furthest: int) -> np.ndarray:
        """Of all places, from some of a low edge, and from the tile's edge cells whose distances are known."""
        is_known = of_edge != UNREACHED
        places = self._tile.edge[is_known]
        before = of_edge[is_known] - self._costs[places]
        order = np.argsort(before)
        seeds = np.append(low_edges, places[order])
        given = np.append(np.zeros(len(low_edges), np.int32), before[order])
        return distances_from(self._costs.copy(), self._tile.steps, seeds, given, furthest)


class FlatDistances:
    """Of the edge cells of all tiles. Belongs to the run's own thread."""

    def __init__(self, numbers: EdgeNumbers, codes: IntermediateRaster, moves: np.ndarray) -> None:
        self._numbers, self._codes, self._moves = numbers, codes, moves
        self._distances = np.full(numbers.count, UNREACHED, np.int32)
        self._costs = np.zeros(numbers.count, np.uint8)
        self._is_news = np.zeros(numbers.count, bool)  # Whether the cell's own tile has yet to spread its distance.
        self._with_news: set[int] = set()

    def add(self, index: int, edge: EdgeDistances) -> None:
        own = self._numbers.own(index)
        self._distances[own], self._costs[own] = edge

    def settle(self, runner: Runner, feedback: Feedback) -> None:
        """Once all tiles have been added."""
        tiling = self._codes.tiling
        for index in range(len(tiling)):
            feedback.advance()
            self._tell_neighbours(index)
        task = _Spreader(self._moves)
        while self._with_news:
            tiles = [Tile(index, self._take_news(index)) for index in sorted(self._with_news)]
            self._with_news.clear()
            feedback.phase("Crossing the flats", _SHARE_OF_A_ROUND * len(tiles) / len(tiling))
            for found, tile in zip(runner.map(task, tiles), tiles):
                own = self._numbers.own(tile.index)
                self._is_news[own] &= found > self._distances[own]
                self._distances[own] = np.minimum(self._distances[own], found)
                self._tell_neighbours(tile.index)

    def known_to(self, index: int) -> KnownDistances:
        return KnownDistances(self._distances[self._numbers.own(index)], self._distances[self._numbers.around(index)])

    def _tell_neighbours(self, index: int) -> None:
        own = self._distances[self._numbers.own(index)]
        if own.min() == UNREACHED:
            return
        around = self._numbers.around(index)
        costs = self._costs[around]
        offers = own[_edge_beside_wall(self._codes.tiling.window(index).shape)].min(axis=0) + costs
        is_nearer = (costs > 0) & (offers < self._distances[around])
        nearer = around[is_nearer]
        self._distances[nearer] = offers[is_nearer]
        self._is_news[nearer] = True
        self._with_news.update(self._numbers.tiles_with(nearer))

    def _take_news(self, index: int) -> _News:
        own = self._numbers.own(index)
        distances = self._distances[own]
        news = np.where(self._is_news[own], distances, np.int32(UNREACHED))
        self._is_news[own] = False
        codes = self._codes.part_for(self._codes.tiling.window(index))
        return _News(codes, news, int(distances[self._costs[own] > 0].max()))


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
    distances: np.ndarray  # Of the edge cells that have been found nearer, and UNREACHED for the others.
    furthest: int  # Among all edge cells of flats. To spread further than that would change none.


@dataclass(frozen=True)
class _Spreader:
    moves: np.ndarray

    def __call__(self, tile: Tile[_News]) -> np.ndarray:
        codes, distances, furthest = tile.payload
        window = codes.tiling.window(tile.index)
        flats = Flats(WalledTile(window, codes.tiling.extent.width, self.moves), codes.read(window, MISSING))
        return flats.spreading(distances, furthest)
