"""What removing depressions reports: the summary, the breaches as lines, and the depressions as polygons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from osgeo import ogr

from ..dem.edit import DemSummary
from ..dem.plan import sample_table_of_shapes
from ..engine.tiling import Tile
from ..feedback import stop_if_over
from ..geo.grid import Grid
from ..geo.measures import CellAreas, known_scale
from ..kernels import paint
from ..kernels.geometry.metric import SampledMetric, metres_along_paths
from ..kernels.geometry.polygonize import polygons_of
from ..kernels.geometry.shapes import OPEN, STOP, of_lengths
from ..kernels.labels import label_connected
from ..kernels.runs import END, ID, ROW, START, counting_up, moved, relabelled, runs_before, union
from ..kernels.split_runs import runs_where
from ..kernels.statistics.summaries import UNWEIGHTED, coverage, highest_by, occurring
from ..rasters.source import read_values
from ..spill import storable
from ..tables.columns import Contents, Geometries
from ..tables.table import Table
from .breach import Ways
from .fill import Filler, Ground

_BREACH_COLUMNS = ("length_m", "max_cut", "level_start", "level_end")
_DEPRESSION_COLUMNS = ("level", "max_depth", "area_m2", "volume_m3")


@dataclass(frozen=True)
class DepressionSummary(DemSummary):
    breaches: Table | None
    depressions: Table | None


def sample_tables(grid: Grid) -> list[Contents]:
    """Of the breaches and of the depressions, so that a file that cannot hold one is refused before the work."""
    kinds = (_BREACH_COLUMNS, ogr.wkbLineString), (_DEPRESSION_COLUMNS, ogr.wkbMultiPolygon)
    return [sample_table_of_shapes(dict.fromkeys(titles, np.empty(0)), grid, ogr_type) for titles, ogr_type in kinds]


def breach_table(
    breaches: Ways, before: np.ndarray, after: np.ndarray, least_depth: float, grid: Grid, metric: SampledMetric
) -> Contents:
    """`before` and `after` are the DEM's heights at their cells. Filling may have undone some of a cut, or all."""
    own = _own_cells(breaches)
    owners = breaches.way_of_cell[own]
    max_cuts = highest_by(owners, (before - after)[own], len(breaches.lengths))
    by_first_cell = owners[np.sort(np.unique(owners, return_index=True)[1])]
    kept = by_first_cell[((max_cuts >= least_depth) & (max_cuts > 0))[by_first_cell]]
    lengths = breaches.lengths[kept]
    firsts = breaches.firsts[kept]
    lasts = firsts + lengths - 1
    # Where the pit below has been filled, its water may leave backwards through the cut.
    runs_back = after[lasts] > after[firsts]
    starts, ends = np.where(runs_back, [lasts, firsts], [firsts, lasts])
    places = starts.repeat(lengths) + np.sign(ends - starts).repeat(lengths) * counting_up(lengths)
    rows, columns = np.divmod(breaches.cells[places], grid.width)
    lines = of_lengths(np.column_stack([columns, rows]) + 0.5, lengths, np.arange(len(kept)), OPEN)
    metres = metres_along_paths(lines.points, lines.paths, metric)[lines.paths[:, STOP] - 1]
    values = metres * known_scale(grid), max_cuts[kept], after[starts], after[ends]
    return Contents(dict(zip(_BREACH_COLUMNS, values)), geometries=Geometries.on_map(lines, grid, ogr.wkbLineString))


def _own_cells(breaches: Ways) -> np.ndarray:
    """The places of the cut cells, by rows. Many pits may leave through one, and it belongs to the lowest breach."""
    way_of_cell = breaches.way_of_cell
    cut = np.flatnonzero(breaches.heights > breaches.levels[way_of_cell])
    ways = way_of_cell[cut]
    cut = cut[np.lexsort((-breaches.lengths[ways], breaches.levels[ways], breaches.cells[cut]))]
    return cut[np.diff(breaches.cells[cut], prepend=-1) != 0]


@storable
class Pools(NamedTuple):
    """Sets of connected cells that filling floods, as far as they lie in one tile."""

    runs: np.ndarray  # On the grid. Their ids index the other arrays.
    levels: np.ndarray
    depths: np.ndarray  # NaN or 0 for one that is only a hole.
    areas: np.ndarray
    volumes: np.ndarray  # In square metres times the DEM's unit of height.


@dataclass(frozen=True)
class PoolFinder:
    """A task. It leaves out the pools that are too shallow, unless they may go on in another tile."""

    filler: Filler
    cell_areas: CellAreas
    rule: paint.PaintRule
    least_depth: float

    def __call__(self, tile: Tile[Ground]) -> Pools:
        window = self.filler.tiling.window(tile.index)
        heights = read_values(self.filler.dem, window)
        filled = self.filler.filled(window, heights, tile.payload)
        runs = runs_where(filled > np.fmax(heights, -np.inf))
        firsts = runs[label_connected(runs, 1)]
        count, pool_of_run = len(firsts), runs[:, ID].copy()
        levels = filled[firsts[:, ROW], firsts[:, START]].astype(np.float64)
        cell_areas = self.cell_areas(window)
        work = paint.earthworks(runs, pool_of_run, levels, heights, cell_areas, self.rule, count)
        _, areas = coverage(runs, UNWEIGHTED, cell_areas, count)
        is_at_edge = (
            np.isin(runs[:, ROW], [0, window.height - 1]) | (runs[:, START] == 0) | (runs[:, END] == window.width)
        )
        is_kept = occurring(pool_of_run[is_at_edge], count) | (work[paint.MAX_FILL] >= self.least_depth)
        values = paint.as_written(levels, self.rule), work[paint.MAX_FILL], areas, work[paint.FILL_VOLUME]
        return Pools(moved(_only(runs, is_kept), window.top, window.left), *(column[is_kept] for column in values))


def depression_table(of_tiles: Sequence[Pools], least_depth: float, metres_per_height: float, grid: Grid) -> Contents:
    """In the order of their first cells by rows. Pools that touch across a seam are one depression."""
    shape = grid.height, grid.width
    all_runs, levels, depths, areas, volumes = map(np.concatenate, zip(*of_tiles))
    first_runs = np.concatenate([pools.runs[np.unique(pools.runs[:, ID], return_index=True)[1]] for pools in of_tiles])
    all_runs[:, ID] = first_runs[:, ID] = 0
    runs = union(all_runs, shape)
    stop_if_over()
    holders = runs_before(runs, first_runs, shape)
    count = len(label_connected(runs, 1))
    whole = runs[holders, ID]
    deepest = highest_by(whole, depths, count)
    is_kept = (deepest >= least_depth) & (deepest > 0)
    area, volume = (np.bincount(whole, terms, count).astype(np.float64) for terms in (areas, volumes))
    values = highest_by(whole, levels, count), deepest, area, volume * metres_per_height
    columns = {title: column[is_kept] for title, column in zip(_DEPRESSION_COLUMNS, values)}
    stop_if_over()
    polygons = polygons_of(union(_only(runs, is_kept), shape))
    return Contents(
        columns,
        geometries=Geometries.on_map(polygons, grid, ogr.wkbMultiPolygon),
    )


def _only(runs: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """The runs of some ids, which are numbered anew from 0."""
    return relabelled(runs, np.where(is_kept, np.cumsum(is_kept) - 1, -1))
