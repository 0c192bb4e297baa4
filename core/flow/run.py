"""Routing flow from start to end, with only the passes that the wanted outputs need."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ..dem.run import DemRun, start_run
from ..depressions.outlets import Sinks
from ..engine.intermediate import IntermediateRaster
from ..engine.seams import EdgeNumbers
from ..engine.tiling import Tile
from ..feedback import Feedback
from ..geo.grid import Window
from ..geo.measures import SQUARE_METRES
from ..outputs.tiles import Encode, EncodedTile, TileCells
from ..rasters.band import Band
from ..spill import Spilled, SpilledLists, SpillFolder, storable
from ..tables.columns import Contents
from ..tables.table import Table
from .accumulation import Amounts, Outflows, inflows_of
from .catchments import Basins, Catchments, GaugeCatchments, ReachCatchments, Tracer, ids_at_edge, runs_by_batch
from .directions import Directions, given_directions, steepest_directions
from .drainage import Drainage, EdgeTrees, Known, Loop, moves_on
from .gauges import Candidate, Gauges, Search, best_cell
from .plan import FlowPlan
from .streams import Pieces, Streams, pieces_in
from .surface import CODES, read_surface

Payload = TypeVar("Payload")
Result = TypeVar("Result")
Written = dict[str, EncodedTile]  # A tile of some rasters, by their keywords.

USUAL_THRESHOLD_CELLS = 1000


@dataclass(frozen=True)
class FlowSummary:
    """What is not asked for is None."""

    direction: str | None
    accumulation: str | None
    basins: str | None
    hand: str | None
    streams: Table | None
    catchments: Table | None
    max_accumulation: float | None
    warnings: list[str]


def run(plan: FlowPlan, scheduler: object, feedback: Feedback) -> FlowSummary:
    with (
        start_run(plan, list(plan.rasters.values()), plan.squares.shape, scheduler, feedback) as started,
        started.runner.intermediate_folder(started.scratch) as folder,
    ):
        try:
            return _Run(plan, started, folder).route()
        except Loop as loop:
            raise loop.explained(plan.dem.name, plan.dem.grid) from None


class _Run:
    """Making one reads the vector layers, and then the rasters."""

    def __init__(self, plan: FlowPlan, run: DemRun, folder: SpillFolder) -> None:
        self._plan, self._run, self._feedback = plan, run, run.feedback
        self._raster_sinks = dict(zip(plan.rasters, run.sinks))
        self._numbers, self._moves = EdgeNumbers(plan.squares), moves_on(plan.dem.grid)
        lengths = plan.measures.lengths(run.feedback)
        self._metric = lengths.overview()
        self._sinks = Sinks.read(plan.sinks, run)
        self._gauges = Gauges(plan.gauges, plan.snap, self._metric, plan.squares, run) if plan.gauges else None
        self._surface = read_surface(plan, self._sinks, folder, run, share=0.25 if plan.needs_threshold else 0.4)
        self._ways = IntermediateRaster(plan.squares, np.dtype(np.uint8), folder, run.scratch_name)
        most_area = 4 * lengths.most_metres_to_corner() ** 2  # Twice that of the square with such a corner.
        highest_weight = self._surface.highest_weight if plan.weights else None
        cell_areas = plan.measures.areas(run.feedback)
        self._amounts = Amounts.on(plan.dem.grid, cell_areas, most_area, plan.unit, highest_weight)
        self._square_km = self._amounts.area_unit / SQUARE_METRES["km2"]

    def route(self) -> FlowSummary:
        plan, run = self._plan, self._run
        inflows = self._direct()
        found = self._accumulate(inflows) if plan.needs_accumulation else _Found()
        del inflows
        polygons = self._go_upstream(found) if found.catchments or found.stream_levels else None
        lines = None
        if plan.streams and found.streams is not None:
            self._feedback.phase("Drawing the streams", 0.3)
            lines = found.streams.table(self._square_km, self._metric, run)
            run.write(plan.streams, lines)
        if plan.catchments and polygons:
            run.write(plan.catchments, polygons)
        for sink in run.sinks:
            sink.finish(0.5)
        paths = {keyword: run.stage_of(raster.destination).name for keyword, raster in plan.rasters.items()}
        return FlowSummary(
            **(dict.fromkeys(("direction", "accumulation", "basins", "hand")) | paths),
            streams=run.table(lines),
            catchments=run.table(polygons),
            max_accumulation=found.max_accumulation,
            warnings=self._feedback.warnings,
        )

    def _direct(self) -> np.ndarray:
        """Find the ways of all cells. Returns what the edge cells get from other tiles, if that is needed."""
        plan, run, surface = self._plan, self._run, self._surface
        if plan.is_d8:
            directions_at = given_directions(surface.cells, self._sinks, plan.squares, run)
        else:
            directions_at = steepest_directions(
                surface, self._sinks, self._metric, self._moves, self._numbers, run, 0.15
            )
        follows = plan.needs_accumulation or plan.is_d8  # Only following given directions shows their loops.
        kept = self._ways.without_tiles()
        task = _Director(self._moves, kept, self._amounts if follows else None, plan.is_d8, self._writers("direction"))

        def outflows() -> Iterator[Outflows]:
            for index, tile in self._each_tile(task, lambda index: (directions_at(index), self._weights_at(index))):
                self._add(tile.written)
                if tile.ways and tile.outflows:
                    self._ways.tiles[index] = tile.ways
                    yield tile.outflows

        self._feedback.phase("Finding the directions", 0.25 if plan.needs_threshold else 0.5)
        return inflows_of(self._numbers, outflows(), self._amounts.kinds)

    def _accumulate(self, inflows: np.ndarray) -> _Found:
        plan, gauges = self._plan, self._gauges
        threshold = self._threshold() if plan.needs_threshold else 0
        needs_hand = "hand" in plan.rasters
        needs_heights = needs_hand or (bool(plan.streams) and not plan.is_d8)
        writers = self._writers("accumulation")
        task = _Accumulator(self._moves, self._amounts, threshold, plan.needs_streams, needs_hand, writers)

        def payload_at(index: int) -> _ToAccumulate:
            window = plan.squares.window(index)
            heights = self._surface.cells.part_for(window) if needs_heights else None
            searches = gauges.searches_of.get(index, ()) if gauges else ()
            own = inflows[:, self._numbers.own(index)]
            return _ToAccumulate(self._ways.part_for(window), heights, self._weights_at(index), own, searches)

        self._feedback.phase("Accumulating the flow", 0.25 if plan.needs_threshold else 0.9)
        pieces: list[Pieces] = []
        ends, largest, largest_area = [], [], 0
        for index, tile in self._each_tile(task, payload_at):
            self._add(tile.written)
            pieces += filter(None, [tile.pieces])
            ends.append(tile.ends)
            largest.append(tile.largest)
            largest_area = max(largest_area, tile.largest_area)
            if gauges:
                gauges.add(index, tile.candidates)
        streams = Streams(pieces) if plan.needs_streams else None
        if streams is not None and not len(streams):
            self._feedback.warn(
                f"There are no streams, since THRESHOLD is {threshold * self._square_km:.3g} km², and at most "
                f"{largest_area * self._square_km:.3g} km² drain to any cell. Give it a lower value."
            )
        levels = None
        if streams is not None and needs_hand:
            levels = EdgeTrees(self._numbers, ends).known(streams.in_tile, self._surface.cells.dtype.type(np.nan))
        catchments: Catchments | None = GaugeCatchments(gauges) if gauges else None
        if streams is not None and plan.needs_basins and not gauges:
            catchments = ReachCatchments(streams)
        return _Found(max(largest) if writers else None, streams, catchments, levels)

    def _threshold(self) -> int:
        """In the unit of the areas."""
        plan, amounts, grid = self._plan, self._amounts, self._plan.dem.grid
        if plan.threshold is not None:
            # 0.0009 km² are one cell of 30 m, however that rounds.
            return math.ceil(min(plan.threshold / self._square_km * (1 - 1e-12), 2**62))
        threshold = USUAL_THRESHOLD_CELLS * amounts.usual_area(grid)
        area = f"{threshold * self._square_km:.6g} km², which is " if grid.crs else ""
        self._feedback.note(f"A stream begins at {area}the area of {USUAL_THRESHOLD_CELLS:,} cells.")
        return threshold

    def _go_upstream(self, found: _Found) -> Contents | None:
        """Write BASINS and HAND, and return the catchments if they are wanted."""
        run, catchments, runs = self._run, found.catchments, self._run.new_lists()
        if catchments is None:
            self._paint(None, found.stream_levels, runs)
            return None
        self._feedback.phase("Finding the catchments", 0.15)
        tracer = Tracer(self._moves, self._metric)
        basins = Basins(catchments.stops, catchments.ids, tracer, self._ways, self._numbers, run)
        at_edge = self._paint(basins, found.stream_levels, runs)
        paths = basins.paths()
        catchments.warn_of_edge(at_edge, paths)
        if not self._plan.catchments:
            return None
        self._feedback.phase("Outlining the catchments", 0.3)
        return catchments.table(paths, runs, self._square_km, run)

    def _paint(
        self, basins: Basins | None, stream_levels: Callable[[int], Known] | None, runs: SpilledLists
    ) -> set[int]:
        """Returns the ids of the gauges whose basins reach the edge of the DEM."""
        plan = self._plan

        def payload_at(index: int) -> _ToPaint:
            window = plan.squares.window(index)
            ids = basins.ids_known_to(index) if basins else None
            hand = (self._surface.cells.part_for(window), stream_levels(index)) if stream_levels else None
            return _ToPaint(self._ways.part_for(window.grown(1)), ids, hand)

        self._feedback.phase("Following each cell's water", 0.4 if plan.catchments else 0.8)
        task = _Painter(self._moves, bool(plan.catchments), bool(plan.gauges), self._writers("basins", "hand"))
        at_edge = set()
        for _, tile in self._each_tile(task, payload_at):
            self._add(tile.written)
            at_edge.update(tile.ids_at_edge)
            for batch, some in tile.runs.items():
                runs.append(batch, some)
        return at_edge

    def _each_tile(
        self, task: Callable[[Tile[Payload]], Result], payload_at: Callable[[int], Payload]
    ) -> Iterator[tuple[int, Result]]:
        tiles = self._plan.squares.all_tiles(payload_at, reading=())
        return enumerate(self._run.runner.map(task, tiles))

    def _weights_at(self, index: int) -> IntermediateRaster | None:
        weights = self._surface.weights
        return weights.part_for(self._plan.squares.window(index)) if weights else None

    def _writers(self, *keywords: str) -> dict[str, _Writer]:
        """For those of the rasters that are wanted."""
        rasters, sinks = self._plan.rasters, self._raster_sinks
        return {key: _Writer(sinks[key].encode, rasters[key].format.band) for key in keywords if key in rasters}

    def _add(self, written: Written) -> None:
        for keyword, tile in written.items():
            self._raster_sinks[keyword].add(tile)


class _Found(NamedTuple):
    """By accumulating. What is not needed is None."""

    max_accumulation: float | None = None
    streams: Streams | None = None
    catchments: Catchments | None = None
    stream_levels: Callable[[int], Known] | None = None  # For HAND, by the index of a tile.


class _Writer(NamedTuple):
    encode: Encode
    band: Band

    def __call__(self, window: Window, cells: np.ndarray) -> EncodedTile:
        """Floats have NaN where they are missing, and other cells have the band's nodata."""
        if cells.dtype.kind == "f" and not math.isnan(nodata := self.band.nodata_tag or 0):
            cells = np.where(np.isnan(cells), cells.dtype.type(nodata), cells)
        return self.encode(window, TileCells(cells))


@storable
class DirectedTile(NamedTuple):
    written: Written
    ways: Spilled | None = None
    outflows: Outflows | None = None


@dataclass(frozen=True)
class _Director:
    moves: np.ndarray
    kept: IntermediateRaster
    amounts: Amounts | None  # None if the water need not be followed.
    may_loop: bool
    writers: Mapping[str, _Writer]

    def __call__(self, tile: Tile[tuple[Directions, IntermediateRaster | None]]) -> DirectedTile:
        directions, weights = tile.payload
        tiling = self.kept.tiling
        window = tiling.window(tile.index)
        ways = directions.ways(window, self.moves)
        written = {keyword: write(window, CODES.take(ways)) for keyword, write in self.writers.items()}
        if self.amounts is None:
            return DirectedTile(written)
        drainage = Drainage(window, tiling.extent.width, self.moves, ways)
        if self.may_loop and len(looped := drainage.trees.in_loops()):
            raise Loop(int(drainage.cells_at(looped[0])))
        amounts = np.array([sums[drainage.wall] for sums in self.amounts.accumulated(drainage, weights, None)])
        return DirectedTile(written, self.kept.put(ways), Outflows(drainage.ends()[drainage.edge], amounts))


class _ToAccumulate(NamedTuple):
    ways: IntermediateRaster
    heights: IntermediateRaster | None
    weights: IntermediateRaster | None
    inflows: np.ndarray
    searches: Sequence[Search]


@storable
class AccumulatedTile(NamedTuple):
    written: Written
    largest: float  # Of the cells that are written.
    largest_area: int
    pieces: Pieces | None
    ends: np.ndarray  # Of the edge cells, with the cells of the pieces as stops. Only for HAND.
    candidates: list[Candidate | None]


@dataclass(frozen=True)
class _Accumulator:
    moves: np.ndarray
    amounts: Amounts
    threshold: int
    finds_streams: bool
    finds_ends: bool
    writers: Mapping[str, _Writer]

    def __call__(self, tile: Tile[_ToAccumulate]) -> AccumulatedTile:
        ways, heights, weights, inflows, searches = tile.payload
        drainage = Drainage.read(ways, tile.index, self.moves)
        sums = self.amounts.accumulated(drainage, weights, inflows)
        written, largest, pieces, ends = {}, 0.0, None, np.empty(0, np.int32)
        for keyword, write in self.writers.items():
            cells = self.amounts.as_written(drainage, sums, write.band.dtype)
            largest = float(np.fmax.reduce(cells, axis=None, initial=0))
            written[keyword] = write(drainage.window, cells)
        if self.finds_streams:
            levels = heights.read(drainage.window, -np.inf) if heights else None
            pieces = pieces_in(drainage, sums[0], self.threshold, inflows[0], levels)
            if self.finds_ends:
                ends = drainage.ends(drainage.places_of(pieces.cells))[drainage.edge]
        candidates = [best_cell(search, drainage, sums[0], self.threshold) for search in searches]
        return AccumulatedTile(written, largest, int(sums[0].max()), pieces, ends, candidates)


class _ToPaint(NamedTuple):
    ways: IntermediateRaster
    ids: Known | None
    hand: tuple[IntermediateRaster, Known] | None  # The heights, and those of the streams.


@storable
class BasinTile(NamedTuple):
    written: Written
    runs: dict[int, np.ndarray]
    ids_at_edge: list[int]


@dataclass(frozen=True)
class _Painter:
    moves: np.ndarray
    finds_runs: bool
    finds_edge: bool
    writers: Mapping[str, _Writer]

    def __call__(self, tile: Tile[_ToPaint]) -> BasinTile:
        ways, ids, hand = tile.payload
        drainage = Drainage.read(ways, tile.index, self.moves)
        cells = {}
        if ids:
            cells["basins"] = ids.carried_up(drainage)
        if hand:
            heights, stream_levels = hand
            above = heights.read(drainage.window, -np.inf) - stream_levels.carried_up(drainage)
            cells["hand"] = above.astype(np.float32, copy=False)
        written = {keyword: write(drainage.window, cells[keyword]) for keyword, write in self.writers.items()}
        runs = runs_by_batch(cells["basins"], drainage.window) if self.finds_runs else {}
        at_edge = ids_at_edge(cells["basins"], ways, drainage.window) if self.finds_edge else []
        return BasinTile(written, runs, at_edge)
