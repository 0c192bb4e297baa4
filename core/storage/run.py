"""Measuring storage curves from start to end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.run import DemRun, start_run
from ..engine.seams import spans_tiles
from ..engine.tiling import LazyTiles, Tile, Tiling
from ..errors import TerraburnError
from ..features.placing import window_around, within
from ..feedback import Feedback
from ..geo.geometry import corners
from ..geo.grid import Window
from ..geo.measures import CellAreas
from ..kernels.geometry import polygons
from ..kernels.geometry.shapes import MARGIN, OPEN, PART, Shapes, locally_owned, of_lengths
from ..kernels.runs import END, ID, START, cell_count, cut_to, move, portions_of_runs, ranges, relabelled, union
from ..kernels.statistics import summaries
from ..kernels.statistics.storage import AREA, VOLUME, accumulate, lowest_at_edges, packed, slices_of
from ..outputs.chart import write_page
from ..rasters.nodata import FillCounts, added_counts, fill_counts_under, warn_of_fill_values
from ..rasters.source import RasterSource, read_values
from ..spill import storable
from ..tables.columns import Contents, python_values, side_by_side
from ..tables.table import Table
from ..tables.write import write_table
from ..zonal.rasterize import PolygonZones
from ..zonal.zones import Zones, read_zones
from .chart import chart_page
from .levels import EXTREMES, LOWEST, LevelRule, Levels, check_rows, spill_levels
from .plan import COLUMNS, StoragePlan

# If the shared zones have at most this share of a tile's cells, those are kept for the second pass. That is faster
# than to read the tile again, and little room.
MOST_KEPT_SHARE = 0.25
_MOST_CELLS = 2**22  # That are packed at once.


def run(plan: StoragePlan, scheduler: object, feedback: Feedback) -> Table:
    with start_run(plan, [], plan.tiling.shape, scheduler, feedback) as job:
        zones, shapes = _zones(plan, job)
        curves = _Curves(plan, job, shapes, zones.count)
        levels, slices = curves.measured()
        zone_of_row = np.arange(zones.count).repeat(np.diff(levels.firsts))
        depths = np.maximum(levels.levels - curves.extremes[zone_of_row, LOWEST], 0)
        values = levels.levels, depths, slices[:, AREA].copy(), slices[:, VOLUME] * plan.metres_per_height
        copied = {title: column[zone_of_row] for title, column in zones.columns.items()}
        contents = Contents(side_by_side(copied, dict(zip(COLUMNS, values))))
        _tell_of(curves, zones, plan, feedback)
        if plan.output:
            write_table(job.stage_of(plan.output), contents, feedback)
        if plan.chart:
            page = chart_page(plan, contents.columns, levels.firsts, lambda zone: _name_of(zones, zone, plan))
            write_page(job.stage_of(plan.chart), page)
    return Table(contents, plan.input_files, feedback.warnings)


def _zones(plan: StoragePlan, job: DemRun) -> tuple[Zones, Shapes]:
    """And their rings in cells, owned by them."""
    grid = plan.dem.grid
    if plan.zones is None:
        ring = corners((0, 0, grid.width, grid.height))
        whole = Zones(1, {}, True, np.zeros(1, bool), "center")
        return whole, of_lengths(ring, np.array([len(ring)]), np.array([0]), 0)
    zones, placed = read_zones(plan.zones, grid, plan.measures, plan.tiling, [], job.runner.checkpoint, job.feedback)
    if not isinstance(placed, PolygonZones):
        raise TerraburnError(
            f"ZONES takes polygons, but '{plan.zones.source.name}' has lines or points. Convert closed lines with "
            "Lines to polygons."
        )
    return zones, placed.shapes


class _TileZones(NamedTuple):
    shapes: Shapes  # Their owners count from 0.
    zones: np.ndarray  # The zone of each owner.
    is_shared: np.ndarray


@storable
class _Cells(NamedTuple):
    """Of some zones in a tile."""

    window: Window
    runs: np.ndarray  # They count from the window's corner, and have the owner as id.
    heights: np.ndarray  # `packed`.


@storable
class _Surveyed(NamedTuple):
    """What the first pass finds in a tile."""

    tile: int
    zones: np.ndarray
    extremes: np.ndarray  # A row for each of those, as are the next.
    missing_cells: np.ndarray
    slices: np.ndarray  # Of those that are not shared, in turn.
    kept: _Cells | None  # Of the shared ones, unless they are too many.
    fill_values: FillCounts


class _Waiting(NamedTuple):
    """The shared zones of a tile."""

    zones: _TileZones | _Cells
    levels: Levels  # For each owner.


@dataclass(frozen=True)
class _Tasks:
    """Those of both passes. Picklable."""

    dem: RasterSource
    tiling: Tiling
    cell_areas: CellAreas
    rule: LevelRule

    def survey(self, tile: Tile[_TileZones]) -> _Surveyed:
        shapes, zones, is_shared = tile.payload
        window, count = self._window_of(tile.index, shapes), len(zones)
        (cells,) = self.dem.read(window, [0])
        heights = self.dem.bands[0].values(cells)
        around = _runs_around(shapes, window, self.dem.grid.window)
        runs = cut_to(around, window.shape)
        is_outer = np.diff(shapes.paths[:, PART], prepend=OPEN) != 0
        if not is_outer.all():  # No water leaves by an island.
            around = _runs_around(shapes.where(is_outer), window, self.dem.grid.window)
        lowest, highest = summaries.extremes(runs, heights, count)
        extremes = np.column_stack([lowest, -highest, lowest_at_edges(around, heights, count)])
        missing_cells = np.zeros(count)
        if cells.missing is not None:
            missing_cells = _cell_counts(runs, count) - summaries.sums(runs, summaries.UNWEIGHTED, heights, count)[0]
        levels = self.rule.levels_of(np.where(is_shared[:, None], np.nan, extremes))
        own_runs, shared_runs = (relabelled(runs, np.where(some, -1, range(count))) for some in (is_shared, ~is_shared))
        slices = self._slices_of(window, own_runs, heights, levels)
        is_kept = _cell_counts(shared_runs, count).sum() <= MOST_KEPT_SHARE * self.tiling.height * self.tiling.width
        kept = _cells_of(window, shared_runs, heights) if is_kept else None
        return _Surveyed(
            tile.index, zones, extremes, missing_cells, slices, kept, fill_counts_under([runs], cells.fills)
        )

    def measure(self, tile: Tile[_Waiting]) -> tuple[int, np.ndarray]:
        """The tile's index, and the slices for its levels."""
        zones, levels = tile.payload
        if isinstance(zones, _Cells):
            return tile.index, self._slices_in(zones, levels)
        shapes = zones.shapes.of_owners(zones.is_shared)
        window = self._window_of(tile.index, shapes)
        runs = polygons.centres(shapes, window)
        return tile.index, self._slices_of(window, runs, read_values(self.dem, window), levels)

    def _window_of(self, index: int, shapes: Shapes) -> Window:
        needed, tile = window_around(shapes).grown(1), self.tiling.window(index)
        return needed.snapped(self.dem.block.shape).overlap(tile) or tile  # Whole blocks are read the fastest.

    def _slices_of(self, window: Window, runs: np.ndarray, heights: np.ndarray, levels: Levels) -> np.ndarray:
        slices = np.zeros((len(levels.levels), 2))
        for some in portions_of_runs(runs, _MOST_CELLS):
            slices += self._slices_in(_cells_of(window, some, heights), levels)
        return slices

    def _slices_in(self, cells: _Cells, levels: Levels) -> np.ndarray:
        limits = levels.limits(self.dem.bands[0])
        return slices_of(cells.runs, cells.heights, self.cell_areas(cells.window), *levels, limits)


def _runs_around(shapes: Shapes, window: Window, grid: Window) -> np.ndarray:
    """The `union` of each zone's cells in a window and on the grid within one cell of it, from the window's corner."""
    seen = window.grown(1).overlap(grid) or window
    runs = union(polygons.centres(shapes, seen), seen.shape)
    move(runs, seen.top - window.top, seen.left - window.left)
    return runs


def _cell_counts(runs: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(runs[:, ID], runs[:, END] - runs[:, START], count)


def _cells_of(window: Window, runs: np.ndarray, heights: np.ndarray) -> _Cells:
    return _Cells(window, runs, packed(runs, heights, cell_count(runs)))


class _Curves:
    """Making one does the first pass."""

    def __init__(self, plan: StoragePlan, job: DemRun, shapes: Shapes, count: int) -> None:
        self._plan, self._job, feedback = plan, job, job.feedback
        self._tasks = _Tasks(plan.dem, plan.tiling, plan.measures.areas(feedback), plan.rule)
        check_rows(count * len(plan.rule.levels))
        self._is_shared = spans_tiles(shapes, np.arange(count), count, plan.tiling)
        shapes.paths[:, MARGIN] = 1  # For the shores.

        def narrow(window: Window, parent: Shapes) -> Shapes | None:
            return None if plan.zones is None and plan.dem.is_empty(window) else within(window, parent)

        feedback.phase("Finding the tiles of the zones", 0.02)
        self._shapes = {tile.index: tile.payload for tile in plan.tiling.search(shapes, narrow, feedback)}
        self.extremes, self.missing_cells = np.full((count, EXTREMES), np.nan), np.zeros(count)
        self._finished: list[tuple[np.ndarray, np.ndarray]] = []  # Zones, and their slices.
        self._kept = job.new_lists()
        fill_values, rows = [], 0
        feedback.phase("Measuring the zones", 0.55)
        tiles = LazyTiles(plan.tiling, list(self._shapes), lambda index: Tile(index, self._zones_in(index)))
        for found in job.runner.map_in_any_order(self._tasks.survey, tiles):
            self.extremes[found.zones] = np.fmin(self.extremes[found.zones], found.extremes)
            self.missing_cells[found.zones] += found.missing_cells
            self._finished.append((found.zones[~self._is_shared[found.zones]], found.slices))
            if self._is_shared[found.zones].any():
                self._kept.append(found.tile, found.kept)
            fill_values.append(found.fill_values)
            rows += len(found.slices)
            check_rows(rows)
        warn_of_fill_values({plan.dem.name: added_counts(fill_values)}, feedback)

    def measured(self) -> tuple[Levels, np.ndarray]:
        """The second pass. Returns the levels of all zones, with a row (AREA, VOLUME) for each."""
        levels = self._plan.rule.levels_of(self.extremes)
        counts = np.diff(levels.firsts)
        slices = np.zeros((len(levels.levels), 2))
        for zones, own in self._finished:
            slices[ranges(levels.firsts[zones], counts[zones])] = own

        def rows_of(zones: _TileZones) -> np.ndarray:
            return ranges(levels.firsts[zones.zones], counts[zones.zones] * zones.is_shared)

        def waiting_at(index: int) -> Tile[_Waiting]:
            zones, (kept,) = self._zones_in(index), self._kept[index]
            firsts = np.append(0, np.cumsum(counts[zones.zones] * zones.is_shared))
            return Tile(index, _Waiting(kept or zones, Levels(firsts, levels.levels[rows_of(zones)])))

        self._job.feedback.phase("Measuring the zones across tiles", 0.8)
        tiles = LazyTiles(self._plan.tiling, self._kept.numbers, waiting_at)
        for index, own in self._job.runner.map_in_any_order(self._tasks.measure, tiles):
            slices[rows_of(self._zones_in(index))] += own
        accumulate(slices, *levels)
        return levels, slices

    def _zones_in(self, index: int) -> _TileZones:
        shapes, zones = locally_owned(self._shapes[index])
        return _TileZones(shapes, zones, self._is_shared[zones])


def _name_of(zones: Zones, zone: int, plan: StoragePlan) -> str:
    if plan.zones is None:
        return "The whole DEM"
    if zones.are_features:
        return f"Feature number {zone + 1}"
    return ", ".join(f"{title} {python_values(column[zone : zone + 1])[0]}" for title, column in zones.columns.items())


def _tell_of(curves: _Curves, zones: Zones, plan: StoragePlan, feedback: Feedback) -> None:
    lowest = curves.extremes[:, LOWEST]
    has_cells = ~np.isnan(lowest)
    if not has_cells.any():
        feedback.warn(
            "The table is empty, since no zone has a cell with a height. Check the extent and the CRS of both."
        )
        return
    ends_at_spill = plan.rule.max_level is None and not plan.rule.levels
    if ends_at_spill:
        feedback.note("Each curve ends where its zone would spill, or else at its top. MAX_LEVEL sets another end.")
    if plan.zones is None and curves.missing_cells.any():
        feedback.note("The DEM has missing cells, which hold nothing here. If they are a lake, give it its bed first.")
    is_level = (spill_levels(curves.extremes) == lowest) & ends_at_spill
    problems = {
        "have no cell with a height, and so no rows": ~has_cells,
        "reach beyond the DEM, and what lies there is not counted": zones.reach_beyond & has_cells,
        "have missing cells, which hold nothing here": (curves.missing_cells > 0) & has_cells & bool(plan.zones),
        "are level, as water is in lidar, and hold nothing until Burn surface gives them a bed": is_level,
    }
    for problem, has_it in problems.items():
        if len(found := np.flatnonzero(has_it)):
            feedback.warn(f"{len(found):,} zone(s) {problem}. The first is: {_name_of(zones, found[0], plan)}.")
