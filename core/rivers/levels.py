"""The level of every river cell, from the DEM under it and the way that the water flows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from ..engine.runner import Runner, run_one_here
from ..engine.tiling import LazyTiles
from ..feedback import Feedback, stop_if_over
from ..geo.grid import Window
from ..kernels.geometry.metric import SampledMetric
from ..kernels.paint import PaintRule, as_written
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
from ..kernels.rivers.network import highest_by_node
from ..kernels.statistics.summaries import highest_by, occurring
from ..kernels.union_find import components
from ..rasters.nodata import FillCounts, added_counts, fill_counts
from ..rasters.source import RasterSource
from .directions import directions_of
from .network import Lines, Network, RiverCells, trace
from .plan import RiverPlan

# A river descends to 0 if its last step is no higher than this, plus a share of its fall in so many cells before.
SHORE_STEP, SHORE_SHARE, SHORE_CELLS = 2.0, 0.75, 2


@dataclass
class FlowGraph:
    """The steps between the nodes with their lengths, which are measured only if they are needed.

    The `pools` of the kernels' `Flow` are its strongly connected components: nodes that flow round in a circle, or else
    a single node.
    """

    flow: Flow
    cells: RiverCells
    metric: SampledMetric

    def step_metres(self) -> np.ndarray:
        return step_metres(self.flow, self.cells.keys, self.cells.extent.width, self.metric)

    @cached_property
    def main_ways(self) -> MainWays:
        return main_ways(self.flow, self.step_metres())

    def metres_to_outlet(self) -> np.ndarray:
        """For each node."""
        return self.main_ways.metres[self.flow.pools]


@dataclass(frozen=True)
class LevelledRivers:
    network: Network
    graph: FlowGraph
    tiles: list[int]  # Those that have river cells.
    is_turned: np.ndarray  # For each line.
    # An entry per node:
    before: np.ndarray  # The DEM as a float64, with NaN in voids and outside the grid.
    levels: np.ndarray  # As the output stores them; NaN where none has come. A void may have one, which it passes on.
    is_blocked: np.ndarray

    fills_voids: bool
    false_zeros: np.ndarray  # The nodes that are voids although the DEM has a 0 there, in order.
    fill_values: FillCounts

    @cached_property
    def after(self) -> np.ndarray:
        """For each node, what the output holds there, or NaN."""
        is_written = ~np.isnan(self.before)
        is_written[: len(self.network.cells)] |= self.fills_voids
        return np.where(is_written, self.levels, np.nan)


def level_rivers(
    plan: RiverPlan,
    lines: Lines,
    depths: np.ndarray,
    rule: PaintRule,
    metric: SampledMetric,
    runner: Runner,
    feedback: Feedback,
) -> LevelledRivers:
    """`depths` has an entry per feature, and the metric spans the grid."""
    feedback.phase("Tracing the rivers", 0.1)
    network = trace(lines, plan.dem.grid, runner, feedback)
    tiles = plan.tiling.indexes_without(lambda window: not network.cells.any_in(window), feedback)

    feedback.phase("Reading the DEM under the rivers", 0.2)
    terrain, fill_values = _terrain_under(network, plan, tiles, runner)
    false_zeros = run_one_here(partial(_false_zeros, network, terrain), runner, feedback)
    terrain[false_zeros] = np.nan

    feedback.phase("Finding the levels", 0.15)
    directions = directions_of(network, lines, terrain, plan.direction, plan.rivers.name, runner, feedback)

    def levelled() -> tuple[FlowGraph, np.ndarray, np.ndarray]:
        graph = FlowGraph(flow_of(network.reach_nodes, directions.of_reaches), network.cells, metric)
        beds = terrain
        if depths.any():  # Where lines share a cell, the deepest counts.
            beds = terrain - highest_by_node(network.reach_nodes, depths[lines.features[network.lines]])
        return graph, *_levels(graph, beds, plan, rule)

    graph, levels, is_blocked = run_one_here(levelled, runner, feedback)
    # A river that arrives below 0 must cut through the false zeros all the same, or the output would have a step up.
    is_cut = levels[false_zeros] < 0
    terrain[false_zeros[is_cut]] = 0
    return LevelledRivers(
        network,
        graph,
        tiles,
        directions.of_lines,
        terrain,
        levels,
        is_blocked,
        plan.fill_voids,
        false_zeros[~is_cut],
        fill_values,
    )


def _terrain_under(
    network: Network, plan: RiverPlan, tiles: list[int], runner: Runner
) -> tuple[np.ndarray, FillCounts]:
    """The first pass: the DEM at each node, and the fill values among those. The `tiles` have the river cells."""
    cells = network.cells

    @lru_cache(maxsize=16)  # A tile's result comes soon after its task.
    def cells_at(index: int) -> np.ndarray:
        return cells.within(plan.tiling.window(index))

    items = LazyTiles(plan.tiling, tiles, lambda index: cells.subset(cells_at(index)))
    heights = np.full(network.reach_nodes.node_count, np.nan)
    fill_values: FillCounts = {}
    for index, (values, counts) in zip(tiles, runner.map(partial(_read_cells, plan.dem), items)):
        heights[cells_at(index)] = values
        fill_values = added_counts([fill_values, counts])
    return heights, fill_values


def _read_cells(dem: RasterSource, cells: RiverCells) -> tuple[np.ndarray, FillCounts]:
    rows, columns = cells.rows_and_columns()
    window = Window.around(rows, columns)
    (read,) = dem.read(window, [0])
    places = rows - window.top, columns - window.left
    return dem.bands[0].values(read)[places], {} if read.fills is None else fill_counts(read.fills[places])


def _false_zeros(network: Network, heights: np.ndarray) -> np.ndarray:
    """The nodes of the stretches of zeros that meet the rivers' terrain only in cliffs.

    Those are the collar that reprojecting leaves around a DEM, or a hole in it. A stretch goes on through voids.
    """
    is_zero = heights == 0
    if not is_zero.any():
        return np.empty(0, np.int64)
    nodes, firsts, count = network.reach_nodes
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


def _levels(graph: FlowGraph, beds: np.ndarray, plan: RiverPlan, rule: PaintRule) -> tuple[np.ndarray, np.ndarray]:
    """For each node its level, and whether MAX_CUT blocks it. `beds` holds the DEM less the depth, or NaN."""
    flow, fall_per_metre = graph.flow, plan.fall_per_metre
    wanted = as_written(beds, rule)
    floors = wanted - plan.max_cut if math.isfinite(plan.max_cut) else np.empty(0)
    falls = graph.step_metres() * fall_per_metre if fall_per_metre else np.zeros(len(flow.targets))
    heights = _fitted(graph, wanted, floors, fall_per_metre) if plan.method == "fit" else wanted
    stop_if_over()

    # After a fit, this mends the steps that lie off the main ways, and carries the levels across voids.
    is_blocked = descend(flow, heights, falls, floors, rule, False)
    if rule.fill_voids:
        extend_upstream(flow, heights, falls)
    if fall_per_metre:
        # Rounding may have made a step level.
        heights = as_written(heights, rule)
        descend(flow, heights, falls, np.where(is_blocked, heights, np.nan), rule, True)
    return heights, is_blocked


def _fitted(graph: FlowGraph, wanted: np.ndarray, floors: np.ndarray, fall_per_metre: float) -> np.ndarray:
    """The levels of least change along the main ways. Where one would lie below its floor, the river starts anew."""
    flow, successors = graph.flow, graph.main_ways.next_pools
    # Above a ramp of the least slope, the levels only have to keep from rising.
    ramp = graph.metres_to_outlet() * fall_per_metre if fall_per_metre else 0.0
    above_ramp = wanted - ramp if fall_per_metre else wanted

    def fitted_along(successors: np.ndarray) -> np.ndarray:
        found = fitted(flow, successors, above_ramp)[flow.pools]
        is_as_wanted = (found == above_ramp) | np.isnan(wanted)  # Adding the ramp again would round these.
        found += ramp
        np.copyto(found, wanted, where=is_as_wanted)
        return found

    heights = fitted_along(successors)
    if not len(floors) or not (heights < floors).any():
        return heights
    is_dam = occurring(flow.pools[heights < floors], len(successors))
    heights = fitted_along(np.where(is_dam[successors], NO_POOL, successors))
    return np.where(heights < floors, wanted, heights)
