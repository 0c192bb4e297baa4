"""The level of every river cell, from the DEM under it and the way that the water flows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.runner import Runner, run_here, run_one_here
from ..engine.tiling import LazyTiles, Tiling
from ..feedback import Feedback, stop_if_over
from ..geo.grid import Grid, Window
from ..geo.measures import Ruler
from ..kernels.paint import PaintRule, as_written
from ..kernels.rivers.directions import highest_by_node
from ..kernels.rivers.levels import (
    NO_POOL,
    Flow,
    MainWays,
    descend,
    extend_upstream,
    fitted,
    flow_of,
    main_ways,
    step_metres,
)
from ..kernels.statistics.summaries import highest_by, occurring
from ..kernels.union_find import components
from ..rasters.band import FillCounts, added, fill_counts
from ..rasters.source import RasterSource
from .directions import chains_of, directions_of
from .network import Lines, Network, RiverCells, breaks_of, network_of, track_of
from .plan import RiverPlan

## The first pass: reading the DEM under the river cells.


# A river descends to 0 if its last step is no higher than this, plus a share of its fall in so many cells before.
SHORE_STEP, SHORE_SHARE, SHORE_CELLS = 2.0, 0.75, 2


class Terrain(NamedTuple):
    heights: np.ndarray  # A float64 for each node, with NaN in voids and outside the grid.
    false_zeros: np.ndarray  # The nodes that are voids although the DEM has a 0 there, in order.
    fill_values: FillCounts


def terrain_under(
    network: Network, dem: RasterSource, tiling: Tiling, tiles: list[int], runner: Runner, feedback: Feedback
) -> Terrain:
    """The `tiles` are those that have river cells."""
    cells = network.cells

    @lru_cache(maxsize=16)  # A tile's result comes soon after its task.
    def cells_at(index: int) -> np.ndarray:
        return cells.within(tiling.window(index))

    items = LazyTiles(tiling, tiles, lambda index: cells.subset(cells_at(index)))
    heights = np.full(network.courses.node_count, np.nan)
    fill_values: FillCounts = {}
    for index, (values, counts) in zip(tiles, runner.map(_Reader(dem), items)):
        heights[cells_at(index)] = values
        fill_values = added([fill_values, counts])
    false_zeros = run_one_here(partial(_false_zeros, network, heights), runner, feedback)
    heights[false_zeros] = np.nan
    return Terrain(heights, false_zeros, fill_values)


def _false_zeros(network: Network, heights: np.ndarray) -> np.ndarray:
    """The nodes of the stretches of zeros that meet the rivers' terrain only in cliffs.

    Those are the collar that reprojecting leaves around a DEM, or a hole in it. A stretch goes on through voids.
    """
    is_zero = heights == 0
    if not is_zero.any():
        return np.empty(0, np.int64)
    nodes, firsts, count = network.courses
    steps = np.delete(np.column_stack([nodes[:-1], nodes[1:]]), firsts[1:-1] - 1, axis=0)
    is_terrain = ~is_zero & ~np.isnan(heights)
    stretches = components(steps[~is_terrain[steps].any(axis=1)], count)

    here, there = np.concatenate([steps, steps[:, ::-1]]).T
    highest = heights  # Within ever more steps over the terrain.
    for _ in range(SHORE_CELLS):
        highest = np.fmax(highest, highest_by(here.copy(), np.where(is_terrain, highest, np.nan)[there], count))
    is_shore = is_terrain[here] & ~is_terrain[there]
    shores, beside = here[is_shore], stretches[there[is_shore]]
    descends = np.abs(heights[shores]) <= SHORE_STEP + SHORE_SHARE * (highest[shores] - heights[shores])
    is_false = occurring(beside, count) & ~occurring(beside[descends], count)
    return np.flatnonzero(is_zero & is_false[stretches])


@dataclass
class _Reader:
    """A task. Picklable."""

    dem: RasterSource

    def __call__(self, cells: RiverCells) -> tuple[np.ndarray, FillCounts]:
        rows, columns = cells.rows_and_columns()
        window = Window.around(rows, columns)
        (read,) = self.dem.read(window, [0])
        places = rows - window.top, columns - window.left
        return self.dem.bands[0].values(read)[places], {} if read.fills is None else fill_counts(read.fills[places])


@dataclass
class Streams:
    """The flow with its lengths, which are measured only if they are needed."""

    flow: Flow
    cells: RiverCells
    ruler: Ruler

    def step_metres(self) -> np.ndarray:
        return step_metres(self.flow, self.cells.keys, self.cells.extent.width, self.ruler)

    @cached_property
    def main_ways(self) -> MainWays:
        return main_ways(self.flow, self.step_metres())

    def metres_to_outlet(self) -> np.ndarray:
        """For each node."""
        return self.main_ways.metres[self.flow.pools]


class Grading(NamedTuple):
    """What the levels must obey. Heights are in the DEM's units."""

    method: str
    fall_per_metre: float
    max_cut: float  # Infinite if there is no limit.
    brush: PaintRule


class Levels(NamedTuple):
    """An entry per node."""

    heights: np.ndarray  # As the output stores them. NaN where no level has come, as in a void at a source.
    is_blocked: np.ndarray


def levels_of(streams: Streams, beds: np.ndarray, grading: Grading) -> Levels:
    """`beds` holds the DEM less the depth for each node, or NaN."""
    flow, brush = streams.flow, grading.brush
    wanted = as_written(beds, brush)
    floors = wanted - grading.max_cut if math.isfinite(grading.max_cut) else np.empty(0)
    falls = streams.step_metres() * grading.fall_per_metre if grading.fall_per_metre else np.zeros(len(flow.targets))
    heights = _fitted(streams, wanted, floors, grading) if grading.method == "fit" else wanted
    stop_if_over()

    # After a fit, this mends the steps that lie off the main ways, and carries the levels across voids.
    is_blocked = descend(flow, heights, falls, floors, brush, False)
    if brush.fill_voids:
        extend_upstream(flow, heights, falls)
    if grading.fall_per_metre:
        # Rounding may have made a step level.
        heights = as_written(heights, brush)
        descend(flow, heights, falls, np.where(is_blocked, heights, np.nan), brush, True)
    return Levels(heights, is_blocked)


def _fitted(streams: Streams, wanted: np.ndarray, floors: np.ndarray, grading: Grading) -> np.ndarray:
    """The levels of least change along the main ways. Where one would lie below its floor, the river starts anew."""
    flow, next_pools = streams.flow, streams.main_ways.next_pools
    # Above a ramp of the least slope, the levels only have to keep from rising.
    ramp = streams.metres_to_outlet() * grading.fall_per_metre if grading.fall_per_metre else 0.0
    above_ramp = wanted - ramp if grading.fall_per_metre else wanted

    def fitted_along(next_pools: np.ndarray) -> np.ndarray:
        found = fitted(flow, next_pools, above_ramp)[flow.pools]
        is_as_wanted = (found == above_ramp) | np.isnan(wanted)  # Adding the ramp again would round these.
        found += ramp
        np.copyto(found, wanted, where=is_as_wanted)
        return found

    heights = fitted_along(next_pools)
    if not len(floors) or not (heights < floors).any():
        return heights
    is_dam = occurring(flow.pools[heights < floors], len(next_pools))
    heights = fitted_along(np.where(is_dam[next_pools], NO_POOL, next_pools))
    return np.where(heights < floors, wanted, heights)


## From the lines to the level of every river cell.


@dataclass(frozen=True)
class Solution:
    network: Network
    streams: Streams
    tiles: list[int]  # Those that have river cells.
    is_turned: np.ndarray  # For each line.
    # An entry per node:
    before: np.ndarray
    levels: np.ndarray  # A void may have one too, which it passes on.
    is_blocked: np.ndarray
    fills_voids: bool
    false_zeros: np.ndarray  # As in `Terrain`.
    fill_values: FillCounts

    @cached_property
    def after(self) -> np.ndarray:
        """For each node, what the output holds there, or NaN."""
        is_written = ~np.isnan(self.before)
        is_written[: len(self.network.cells)] |= self.fills_voids
        return np.where(is_written, self.levels, np.nan)


def solve(
    plan: RiverPlan,
    lines: Lines,
    depths: np.ndarray,
    brush: PaintRule,
    ruler: Ruler,
    runner: Runner,
    feedback: Feedback,
) -> Solution:
    """`depths` has an entry per feature, and the ruler spans the grid."""
    feedback.phase("Tracing the rivers", 0.1)
    network = _traced(lines, plan.dem.grid, runner, feedback)
    tiles = plan.tiling.indexes_without(lambda window: not network.cells.any_in(window), feedback)

    feedback.phase("Reading the DEM under the rivers", 0.2)
    terrain, false_zeros, fill_values = terrain_under(network, plan.dem, plan.tiling, tiles, runner, feedback)

    feedback.phase("Finding the levels", 0.15)
    chains = chains_of(network, terrain, runner, feedback)
    directions = directions_of(network, lines, chains, plan.direction, plan.rivers.name, runner, feedback)
    grading = Grading(plan.method, plan.fall_per_metre, plan.max_cut, brush)

    def levelled() -> tuple[Streams, Levels]:
        streams = Streams(flow_of(network.courses, directions.of_reaches), network.cells, ruler)
        beds = terrain
        if depths.any():  # Where lines share a cell, the deepest counts.
            beds = terrain - highest_by_node(network.courses, depths[lines.features[network.lines]])
        return streams, levels_of(streams, beds, grading)

    streams, (levels, is_blocked) = run_one_here(levelled, runner, feedback)
    # A river that arrives below 0 must cut through them all the same, or the output would have a step up.
    is_cut = levels[false_zeros] < 0
    terrain[false_zeros[is_cut]] = 0
    return Solution(
        network,
        streams,
        tiles,
        directions.of_lines,
        terrain,
        levels,
        is_blocked,
        plan.fill_voids,
        false_zeros[~is_cut],
        fill_values,
    )


def _traced(lines: Lines, grid: Grid, runner: Runner, feedback: Feedback) -> Network:
    tasks: list[Callable[[], Any]] = [partial(track_of, lines, grid), partial(breaks_of, lines, grid)]
    track, breaks = run_here(tasks, runner, feedback)
    return run_one_here(partial(network_of, lines, track, breaks), runner, feedback)
