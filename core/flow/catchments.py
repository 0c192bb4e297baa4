"""Catchments: the cells whose water comes to a reach or a gauge, their longest path, and their polygons.

A *stop* is a cell where a catchment ends. A *basin* is the cells whose water comes to one catchment before any other.
A reach's polygon is its basin, and that of a gauge is its basin with those of all gauges upstream.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from osgeo import ogr

from ..dem.run import DemRun
from ..engine.intermediate import IntermediateRaster
from ..engine.runner import local_threads
from ..engine.seams import EdgeNumbers
from ..engine.tiling import LazySequence, LazyTiles, Tile
from ..geo.grid import Grid, Window
from ..geo.measures import known_scale
from ..kernels.flow.directions import MISSING, StepLengths, lengths_of
from ..kernels.geometry.metric import SampledMetric
from ..kernels.geometry.polygonize import polygons_of
from ..kernels.runs import ID, move, places_by, portions, union, whole_rows
from ..kernels.split_runs import Splitter
from ..kernels.statistics.summaries import highest_by
from ..spill import SpilledBytes, SpilledLists, storable
from ..tables.columns import Contents, Geometries, side_by_side, wkbs_on_map
from .drainage import NO_CELLS, NOWHERE, Drainage, EdgeTrees, Known, Trees, eroded
from .gauges import Gauges
from .streams import Streams, id_columns, trees_of

NO_BASIN = 0
_IDS_AT_ONCE = 1024
_RUNS_AT_ONCE = 2**17
_LENGTH_BITS = 24  # Of the longest step. Then a float64 holds the sum of half a billion steps exactly.


class Paths(NamedTuple):
    """For each stop, in metres."""

    longest: np.ndarray  # To it, from within its basin.
    steps: np.ndarray  # To the cell that it drains to.
    onward: np.ndarray  # To the next stop.
    next_stops: np.ndarray  # The index of that, or NOWHERE.


@storable
class TilePaths(NamedTuple):
    """The *starts* are the tile's edge cells, and then the cells that its stops drain to."""

    ends: np.ndarray  # Of each start.
    metres: np.ndarray  # From each start to its end.
    longest: np.ndarray  # To each end.
    steps: np.ndarray


class Basins:
    """Making one follows the water of all edge cells. Belongs to the run's own thread."""

    def __init__(
        self,
        stops: np.ndarray,
        ids: np.ndarray,
        tracer: Tracer,
        ways: IntermediateRaster,
        numbers: EdgeNumbers,
        run: DemRun,
    ) -> None:
        """There is an id for each stop. No cell may be a stop twice."""
        tiling = numbers.tiling
        by_tile = tiling.by_tile(stops)
        self._stops_of = [by_tile.get(index, NO_CELLS) for index in range(len(tiling))]
        self._numbers, self._count = numbers, len(stops)
        self._metres = np.zeros(numbers.count)
        self._longest = np.zeros(numbers.count)  # To each edge cell, through the tile before.
        self._below_stops: list[TilePaths] = []

        def tile_at(index: int) -> Tile[tuple[IntermediateRaster, np.ndarray]]:
            return Tile(index, (ways.part_for(tiling.window(index)), stops[self._stops_of[index]]))

        tiles = run.runner.map(tracer, LazyTiles(tiling, range(len(tiling)), tile_at, reading=()))
        self._trees = EdgeTrees(numbers, (self._add(index, tile) for index, tile in enumerate(tiles)))
        self.ids_known_to: Callable[[int], Known] = self._trees.known(
            lambda index: (stops[self._stops_of[index]], ids[self._stops_of[index]].astype(np.int32)),
            np.int32(NO_BASIN),
        )

    def paths(self) -> Paths:
        first_stops = self._trees.carried_up(self._stops_of, np.int64(NOWHERE))
        metres = self._trees.to_roots(self._metres)
        from_afar = highest_by(first_stops + 1, self._longest + metres, self._count + 1)[1:]
        paths = Paths(from_afar, np.empty(self._count), np.empty(self._count), np.empty(self._count, np.int64))
        for index, (own, tile) in enumerate(zip(self._stops_of, self._below_stops)):
            if len(own):
                around = self._numbers.around(index)
                paths.longest[own] = np.fmax(from_afar[own], tile.longest)
                paths.steps[own] = tile.steps
                paths.onward[own] = tile.steps + tile.metres + np.pad(metres[around], (0, len(own) + 1))[tile.ends]
                paths.next_stops[own] = np.concatenate([first_stops[around], own, [NOWHERE]])[tile.ends]
        return paths

    def _add(self, index: int, tile: TilePaths) -> np.ndarray:
        """Returns the ends of its edge cells."""
        own, around = self._numbers.own(index), self._numbers.around(index)
        count = own.stop - own.start
        self._metres[own] = tile.metres[:count]
        self._longest[around] = np.maximum(self._longest[around], tile.longest[: len(around)])
        below = tile.ends[count:], tile.metres[count:], tile.longest[len(around) :], tile.steps
        self._below_stops.append(TilePaths(*(values.copy() for values in below)))
        return tile.ends[:count]


@dataclass(frozen=True)
class Tracer:
    """A task, which follows the water of a tile to its stops."""

    moves: np.ndarray
    metric: SampledMetric

    def __call__(self, tile: Tile[tuple[IntermediateRaster, np.ndarray]]) -> TilePaths:
        ways, cells = tile.payload
        drainage = Drainage.read(ways, tile.index, self.moves)
        stops = drainage.places_of(cells)
        below = drainage.trees.downstream[stops]
        starts = np.append(drainage.edge, below)
        ends = drainage.ends(stops)
        lengths = StepLengths.of(self.metric, self.moves, drainage.outer)
        unit = 2.0 ** (math.frexp(np.abs(self.metric.knots).max())[1] - _LENGTH_BITS)
        rounded = lengths._replace(metres=np.rint(lengths.metres / unit) * unit)
        metres = lengths_of(drainage.ways.reshape(drainage.outer.shape), rounded).ravel()
        steps = metres[stops]
        metres = drainage.trees.to_roots(metres, stops)
        longest = highest_by(ends, metres, len(drainage.wall) + len(stops) + 1)[:-1]  # The last is that of NOWHERE.
        is_outlet = np.append(np.zeros(len(drainage.edge), bool), below == stops)
        return TilePaths(np.where(is_outlet, NOWHERE, ends[starts]), metres[starts], longest, steps)


def runs_by_batch(ids: np.ndarray, window: Window) -> dict[int, np.ndarray]:
    """The basins in a tile, as runs on the grid, by the number of the batch that they are outlined in."""
    runs, firsts = Splitter([ids], ids != NO_BASIN).split(whole_rows(ids.shape))
    runs[:, ID] = ids.take(firsts)
    move(runs, window.top, window.left)
    return _grouped(runs, runs[:, ID] // _IDS_AT_ONCE)


def ids_at_edge(ids: np.ndarray, ways: IntermediateRaster, window: Window) -> list[int]:
    """Those of a tile's cells that lie beside missing ones, or at the edge of the grid."""
    is_inner = eroded(ways.read(window.grown(1), MISSING) != MISSING)
    return np.unique(ids[~is_inner]).tolist()


def _grouped(runs: np.ndarray, keys: np.ndarray) -> dict[int, np.ndarray]:
    return {key: runs.take(places, axis=0) for key, places in places_by(keys).items()}


class Catchments(Protocol):
    """Those of the reaches, or of the gauges."""

    stops: np.ndarray
    ids: np.ndarray  # Of each stop.

    def warn_of_edge(self, ids: set[int], paths: Paths) -> None:
        """Of what `ids_at_edge` has given."""

    def table(self, paths: Paths, runs: SpilledLists, square_km: float, run: DemRun) -> Contents:
        """`runs` has what `runs_by_batch` has given, and `square_km` is the unit of the areas."""


class ReachCatchments:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self.stops, self.ids = streams.stops, streams.reaches_of_stops + 1

    def warn_of_edge(self, ids: set[int], paths: Paths) -> None:
        """Some reaches of every DEM lie at its edge."""

    def table(self, paths: Paths, runs: SpilledLists, square_km: float, run: DemRun) -> Contents:
        streams, scale = self._streams, known_scale(run.plan.dem.grid)
        columns = {
            **id_columns(np.arange(len(streams)), streams.next_reaches),
            "area_km2": streams.own_areas() * square_km * scale,
            "longest_path_m": highest_by(streams.reaches_of_stops, paths.longest + paths.steps, len(streams)) * scale,
        }
        return Contents(columns, geometries=_polygons(LazySequence(runs.numbers, runs.__getitem__), run))


class GaugeCatchments:
    """Gauges that have moved to one cell share a stop, which has the id of the first."""

    def __init__(self, gauges: Gauges) -> None:
        self._gauges, self._snapped = gauges, gauges.snapped()
        self.stops, self._first_gauges, self._stops_of_gauges = np.unique(
            self._snapped.cells, return_index=True, return_inverse=True
        )
        self.ids = self._snapped.numbers[self._first_gauges] + 1

    def warn_of_edge(self, ids: set[int], paths: Paths) -> None:
        upstream_at_edge = trees_of(paths.next_stops).accumulated(np.isin(self.ids, list(ids)).astype(np.int64))
        self._gauges.warn_of(
            self._snapped.numbers[upstream_at_edge[self._stops_of_gauges] > 0].tolist(),
            "have a catchment that reaches the edge of the DEM, and may go on beyond it",
            "To be sure of their areas, use a larger DEM.",
        )

    def table(self, paths: Paths, runs: SpilledLists, square_km: float, run: DemRun) -> Contents:
        grid, snapped, stops = run.plan.dem.grid, self._snapped, self._stops_of_gauges
        trees = trees_of(paths.next_stops)
        longest = paths.longest.copy()
        for stop in trees.order.tolist():
            below = paths.next_stops[stop]
            longest[below] = max(longest[below], longest[stop] + paths.onward[stop])
        next_gauges = np.append(self._first_gauges, NOWHERE)[paths.next_stops]
        ours = {
            **id_columns(snapped.numbers, next_gauges[stops]),
            "area_km2": snapped.areas * square_km * known_scale(grid),
            "longest_path_m": longest[stops] * known_scale(grid),
            "moved_m": snapped.metres * known_scale(grid),
        }
        copied = {name: column[snapped.numbers] for name, column in self._gauges.attributes.items()}
        return Contents(side_by_side(copied, ours), geometries=self._whole_polygons(runs, trees, run))

    def _whole_polygons(self, runs: SpilledLists, trees: Trees, run: DemRun) -> Geometries:
        """Many gauges along one river repeat its runs as often, so those are kept on disk."""
        runs_of_id: dict[int, np.ndarray] = {}
        for batch in runs.numbers:
            some = np.concatenate(runs[batch])
            runs_of_id.update(_grouped(some, some[:, ID]))
        parts = {stop: [runs_of_id.pop(number)] for stop, number in enumerate(self.ids.tolist())}
        whole, counts = run.new_lists(), np.empty(len(parts), np.int64)
        lowest = np.flatnonzero(trees.downstream == np.arange(len(parts)))
        for stop in np.append(trees.order, lowest).tolist():
            run.feedback.advance()
            own = union(_with_id(np.concatenate(parts.pop(stop)), 0), run.plan.dem.grid.window.shape)
            whole.append(stop, own)
            counts[stop] = len(own)
            parts.get(trees.downstream[stop], []).append(own)
        stops = self._stops_of_gauges
        batches = list(portions(counts[stops], _RUNS_AT_ONCE))

        def batch_at(number: int) -> list[np.ndarray]:
            return [_with_id(whole[stop][0], row) for row, stop in enumerate(stops[batches[number]].tolist())]

        return _polygons(LazySequence(range(len(batches)), batch_at), run)


def _with_id(runs: np.ndarray, number: int) -> np.ndarray:
    return np.column_stack([runs[:, :ID], np.full(len(runs), number, np.int32)])


def _polygons(batches: Sequence[list[np.ndarray]], run: DemRun) -> Geometries:
    """One for each id in each batch of runs, in order."""
    grid = run.plan.dem.grid
    with local_threads(run.plan.threads, run.feedback) as here:
        return Geometries(SpilledBytes(here.map(partial(_outlined, grid), batches)), grid.crs, ogr.wkbMultiPolygon)


def _outlined(grid: Grid, runs: list[np.ndarray]) -> list[bytes]:
    polygons = polygons_of(union(np.concatenate(runs), grid.window.shape))
    return wkbs_on_map(polygons, grid)
