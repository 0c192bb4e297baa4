"""The way of every cell: down the steepest slope and across the flats, or as it was given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..dem.run import DemRun
from ..depressions.outlets import Sinks, sink_cells
from ..engine.intermediate import IntermediateRaster
from ..engine.seams import EdgeNumbers
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..geo.grid import Window
from ..kernels.flow.directions import MISSING, OUTLET, StepLengths, steepest
from ..kernels.geometry.metric import SampledMetric
from ..kernels.geometry.shapes import Shapes
from ..spill import Spilled
from .drainage import WalledTile, eroded
from .flats import HALO, FlatDistances, Flats, costs_along_edge, flat_codes
from .surface import Surface

_INSHORE_CELLS = 3  # So a river at sea level flows on to its mouth, if it is at most twice as wide.


class Directions(Protocol):
    """What a task needs to find the ways of a tile. Picklable."""

    def ways(self, window: Window, moves: np.ndarray) -> np.ndarray:
        """None of them leads off the grid or into a missing cell."""


def given_directions(
    ways: IntermediateRaster, sinks: Sinks, tiling: Tiling, run: DemRun
) -> Callable[[int], Directions]:
    """By the index of a tile."""
    sinks_of = sinks.by_tile(tiling, 0, run.feedback)
    return lambda index: _Given(ways.part_for(tiling.window(index).grown(1)), sinks_of.get(index))


def steepest_directions(
    surface: Surface,
    sinks: Sinks,
    metric: SampledMetric,
    moves: np.ndarray,
    numbers: EdgeNumbers,
    run: DemRun,
    share: float,
) -> Callable[[int], Directions]:
    """By the index of a tile."""
    tiling, heights = numbers.tiling, surface.cells
    sinks_of = sinks.by_tile(tiling, HALO, run.feedback)
    codes = IntermediateRaster(tiling, np.dtype(np.uint8), heights.folder, heights.output_name)
    task = _Descender(metric, moves, surface.has_sea, codes.without_tiles())

    def tile_at(index: int) -> Tile[_Terrain]:
        with_halo = tiling.window(index).grown(HALO + _INSHORE_CELLS)
        return Tile(index, _Terrain(heights.part_for(with_halo), sinks_of.get(index)))

    run.feedback.phase("Finding the steepest slopes", share)
    costs = np.zeros(numbers.count, np.uint8)
    for index, (spilled, along_edge) in enumerate(run.runner.map(task, LazyTiles(tiling, range(len(tiling)), tile_at))):
        codes.tiles[index] = spilled
        costs[numbers.own(index)] = along_edge
    distances = FlatDistances(codes, costs, numbers, moves, run)
    return lambda index: _Steepest(codes.part_for(tiling.window(index).grown(1)), distances.of_edge_and_wall(index))


class _Given(NamedTuple):
    given: IntermediateRaster
    sinks: Shapes | None

    def ways(self, window: Window, moves: np.ndarray) -> np.ndarray:
        tile = WalledTile(window, self.given.tiling.extent.width, moves)
        with_halo = self.given.read(tile.outer, MISSING).ravel()
        ways = tile.inner(with_halo)
        below = with_halo.take(tile.inner(tile.downstream(with_halo)))
        is_outlet = ((below == MISSING) | sink_cells(self.sinks, window)) & (ways != MISSING)
        return np.where(is_outlet, np.uint8(OUTLET), ways)


class _Steepest(NamedTuple):
    codes: IntermediateRaster
    distances: tuple[np.ndarray, np.ndarray]

    def ways(self, window: Window, moves: np.ndarray) -> np.ndarray:
        return Flats(self.codes, window, 0, moves).crossed(*self.distances)


class _Terrain(NamedTuple):
    heights: IntermediateRaster
    sinks: Shapes | None


@dataclass(frozen=True)
class _Descender:
    """Keeps a tile's `flat_codes`, and returns them with the costs of its edge cells."""

    metric: SampledMetric
    moves: np.ndarray
    has_sea: bool
    codes: IntermediateRaster

    def __call__(self, tile: Tile[_Terrain]) -> tuple[Spilled, np.ndarray]:
        tiling, moves = self.codes.tiling, self.moves
        window = tiling.window(tile.index)
        with_halo = window.grown(HALO)
        heights = tile.payload.heights.read(with_halo.grown(1), -np.inf)
        ways = steepest(heights, moves, StepLengths.of(self.metric, moves, with_halo))
        if tile.payload.sinks is not None:
            ways[sink_cells(tile.payload.sinks, with_halo) & (ways != MISSING)] = OUTLET
        if self.has_sea:
            ways[_is_open_sea(tile.payload.heights, with_halo) & (ways != MISSING)] = OUTLET
        codes = flat_codes(heights, ways, window, tiling.extent, moves)
        return self.codes.put(codes), costs_along_edge(codes)


def _is_open_sea(heights: IntermediateRaster, window: Window) -> np.ndarray:
    is_sea = heights.read(window.grown(_INSHORE_CELLS), -np.inf) <= 0
    for _ in range(_INSHORE_CELLS):
        is_sea = eroded(is_sea)
    return is_sea
