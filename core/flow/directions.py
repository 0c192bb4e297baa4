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
from ..kernels.flow.directions import LEVEL, MISSING, NEIGHBOURS, OUTLET, StepLengths, downstream_cells, steepest
from ..kernels.flow.flats import marked_ways
from ..kernels.geometry.metric import SampledMetric
from ..kernels.geometry.shapes import Shapes
from ..spill import Spilled
from .drainage import WalledTile
from .flats import FlatDistances, Flats, KnownDistances

_HALO = 2  # Whether a cell is on a flat's low edge depends on the neighbours of its neighbours.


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
    heights: IntermediateRaster,
    sinks: Sinks,
    metric: SampledMetric,
    moves: np.ndarray,
    numbers: EdgeNumbers,
    run: DemRun,
    share: float,
) -> Callable[[int], Directions]:
    """By the index of a tile. The heights must be filled."""
    tiling = numbers.tiling
    sinks_of = sinks.by_tile(tiling, 1, run.feedback)
    marked = IntermediateRaster(tiling, np.dtype(np.uint8), heights.folder, heights.output_name)
    task = _Descender(metric, moves, marked.part_for(Window(0, 0, 0, 0)))  # It only writes, so it needs no tile.

    def tile_at(index: int) -> Tile[_Terrain]:
        return Tile(index, _Terrain(heights.part_for(tiling.window(index).grown(_HALO)), sinks_of.get(index)))

    run.feedback.phase("Finding the steepest slopes", share)
    distances = FlatDistances(numbers, marked, moves)
    for index, (ways, along_edge) in enumerate(run.runner.map(task, LazyTiles(tiling, range(len(tiling)), tile_at))):
        marked.tiles[index] = ways
        distances.add(index, along_edge)
    distances.settle(run.runner, run.feedback)
    return lambda index: _Steepest(marked.part_for(tiling.window(index)), distances.known_to(index))


class _Given(NamedTuple):
    given: IntermediateRaster
    sinks: Shapes | None

    def ways(self, window: Window, moves: np.ndarray) -> np.ndarray:
        tile = WalledTile(window, self.given.tiling.extent.width, moves)
        with_halo = self.given.read(tile.outer, MISSING).ravel()
        ways = tile.inner(with_halo)
        steps = np.pad(tile.steps, (0, LEVEL + 1 - NEIGHBOURS))
        below = with_halo.take(tile.inner(downstream_cells(with_halo, steps)))
        is_outlet = ((below == MISSING) | sink_cells(self.sinks, window)) & (ways != MISSING)
        return np.where(is_outlet, np.uint8(OUTLET), ways)


class _Steepest(NamedTuple):
    marked: IntermediateRaster
    distances: KnownDistances

    def ways(self, window: Window, moves: np.ndarray) -> np.ndarray:
        tile = WalledTile(window, self.marked.tiling.extent.width, moves)
        return Flats(tile, self.marked.read(window, MISSING)).crossed(self.distances, moves)


class _Terrain(NamedTuple):
    heights: IntermediateRaster
    sinks: Shapes | None


@dataclass(frozen=True)
class _Descender:
    """Keeps a tile's marked ways, and returns them with the distances of its edge cells within their flats."""

    metric: SampledMetric
    moves: np.ndarray
    marked: IntermediateRaster

    def __call__(self, tile: Tile[_Terrain]) -> tuple[Spilled, np.ndarray]:
        tiling = self.marked.tiling
        walled = WalledTile(tiling.window(tile.index), tiling.extent.width, self.moves)
        heights = tile.payload.heights.read(walled.window.grown(_HALO), -np.inf)
        ways = steepest(heights, self.moves, StepLengths.of(self.metric, self.moves, walled.outer))
        if tile.payload.sinks is not None:
            ways[sink_cells(tile.payload.sinks, walled.outer) & (ways != MISSING)] = OUTLET
        marked = marked_ways(heights, ways, self.moves)
        return self.marked.put(marked), Flats(walled, marked).along_edge()
