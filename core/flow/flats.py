"""The distances within flats from their low and their high edges, exactly, however many tiles a flat winds through.

Each tile first measures from the edges that it has itself. In rounds, an edge cell that is nearer by way of a neighbour
in another tile is then told so, and its tile spreads that. Distances only fall, so the rounds end. Only those of the
tiles' edge cells are kept, from which a tile can find all others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.intermediate import IntermediateRaster
from ..engine.runner import Runner
from ..engine.seams import EdgeNumbers
from ..engine.tiling import Tile
from ..feedback import Feedback, stop_if_over
from ..geo.grid import Window
from ..kernels.flow.directions import LEVEL, MISSING
from ..kernels.flow.flats import HIGH_EDGE, LOW_EDGE, OFF_FLAT, UNREACHED, across_flats, spread, unreached
from .drainage import WalledTile

_EDGES = (LOW_EDGE, HIGH_EDGE)  # An array of distances has a row for each.
_SHARE_OF_A_ROUND = 0.01  # Of the progress that remains, if all tiles take part.


class Flats:
    """Those of one tile."""

    def __init__(self, tile: WalledTile, marked: np.ndarray) -> None:
        self._tile, self._marked = tile, marked
        self._walled = tile.walled(marked, MISSING, np.uint8)

    def along_edge(self) -> np.ndarray:
        """The distances of the tile's edge cells, as far as it can tell them by itself."""
        at_edge = unreached(self._walled[self._tile.edge])
        if not at_edge.any():
            return np.array([at_edge, at_edge])
        return np.array([self._from(edge, at_edge)[self._tile.edge] for edge in _EDGES])

    def spreading(self, news: np.ndarray, furthest: int) -> np.ndarray:
        """The distances of the edge cells up to `furthest`, by way of those whose `news` is not UNREACHED."""
        distances = unreached(self._walled)
        spread(distances, self._tile.steps, *self._seeds(news), furthest)
        return distances[self._tile.edge]

    def crossed(self, known: KnownDistances, moves: np.ndarray) -> np.ndarray:
        """The ways of all cells."""
        if self._marked.max() < LEVEL:
            return self._marked
        low, high = (self._from(edge, own) for edge, own in zip(_EDGES, known.own))
        low[self._tile.wall], high[self._tile.wall] = known.around
        shape = self._tile.outer.shape
        return across_flats(self._marked, low.reshape(shape), high.reshape(shape), moves)

    def _from(self, edge: int, at_tile_edge: np.ndarray) -> np.ndarray:
        stop_if_over()
        first = np.flatnonzero((self._walled & edge) != 0)
        seeds, given = self._seeds(at_tile_edge)
        distances = unreached(self._walled)
        given = np.append(np.ones(len(first), np.int32), given)
        spread(distances, self._tile.steps, np.append(first, seeds), given, UNREACHED)
        return distances

    def _seeds(self, at_tile_edge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places that have a distance, and those distances, in rising order."""
        known = np.flatnonzero((at_tile_edge != OFF_FLAT) & (at_tile_edge != UNREACHED))
        known = known[np.argsort(at_tile_edge[known])]
        return self._tile.edge[known], at_tile_edge[known]


class KnownDistances(NamedTuple):
    own: np.ndarray  # Of a tile's edge cells.
    around: np.ndarray  # Of its wall.


class FlatDistances:
    """Of the edge cells of all tiles. Belongs to the run's own thread."""

    def __init__(self, numbers: EdgeNumbers, marked: IntermediateRaster, moves: np.ndarray) -> None:
        self._numbers, self._marked, self._moves = numbers, marked, moves
        self._distances = np.full((len(_EDGES), numbers.count), OFF_FLAT, np.int32)
        self._is_news = np.zeros(self._distances.shape, bool)  # Whether the cell's own tile has yet to spread it.
        self._with_news: set[int] = set()

    def add(self, index: int, distances: np.ndarray) -> None:
        """What `Flats.along_edge` has given."""
        self._distances[:, self._numbers.own(index)] = distances

    def settle(self, runner: Runner, feedback: Feedback) -> None:
        """Once all tiles have been added."""
        tiling = self._marked.tiling
        for index in range(len(tiling)):
            feedback.advance()
            self._tell_neighbours(index)
        task = _Spreader(self._moves)
        while self._with_news:
            tiles = [Tile(index, self._take_news(index)) for index in sorted(self._with_news)]
            self._with_news.clear()
            feedback.phase("Crossing the flats", _SHARE_OF_A_ROUND * len(tiles) / len(tiling))
            for found, tile in zip(runner.map(task, tiles), tiles):
                own = self._distances[:, self._numbers.own(tile.index)]
                self._is_news[:, self._numbers.own(tile.index)] &= found > own
                np.minimum(own, found, out=own)
                self._tell_neighbours(tile.index)

    def known_to(self, index: int) -> KnownDistances:
        numbers = self._numbers
        return KnownDistances(self._distances[:, numbers.own(index)], self._distances[:, numbers.around(index)])

    def _tell_neighbours(self, index: int) -> None:
        own = self._distances[:, self._numbers.own(index)]
        if not own.any():
            return
        around = self._numbers.around(index)
        touching = _edge_beside_wall(self._marked.tiling.window(index).shape)
        offers = np.where(own == OFF_FLAT, UNREACHED, own)[:, touching].min(axis=1) + 1
        edges, places = np.nonzero(offers < self._distances[:, around])
        self._distances[edges, around[places]] = offers[edges, places]
        self._is_news[edges, around[places]] = True
        self._with_news.update(self._numbers.tiles_with(around[places]))

    def _take_news(self, index: int) -> _News:
        own = self._numbers.own(index)
        distances, is_news = self._distances[:, own], self._is_news[:, own]
        marked = self._marked.part_for(self._marked.tiling.window(index))
        news = _News(marked, np.where(is_news, distances, np.int32(UNREACHED)), distances.max(axis=1).tolist())
        is_news[:] = False
        return news


@lru_cache(maxsize=4)
def _edge_beside_wall(shape: tuple[int, int]) -> np.ndarray:
    """Three rows, which give for each cell of a tile's wall the edge cells that touch it. Some repeat."""
    tile = WalledTile(Window(0, 0, *shape), shape[1], np.zeros((0, 2), np.int64))
    rows, columns = np.divmod(tile.wall, tile.outer.width)
    shifts = np.array([[-1], [0], [1]])
    beside = (rows + shifts).clip(1, shape[0]) * tile.outer.width + (columns + shifts).clip(1, shape[1])
    return tile.edge.searchsorted(beside)


class _News(NamedTuple):
    marked: IntermediateRaster
    distances: np.ndarray  # Of the edge cells that have been found nearer, and UNREACHED for the others.
    furthest: Sequence[int]  # Among all edge cells. To spread further than that would change none.


@dataclass(frozen=True)
class _Spreader:
    moves: np.ndarray

    def __call__(self, tile: Tile[_News]) -> np.ndarray:
        marked, distances, furthest = tile.payload
        window = marked.tiling.window(tile.index)
        flats = Flats(WalledTile(window, marked.tiling.extent.width, self.moves), marked.read(window, MISSING))
        return np.array(
            [
                flats.spreading(news, most) if news.min() != UNREACHED else news
                for news, most in zip(distances, furthest)
            ]
        )
