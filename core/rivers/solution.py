"""From the lines to the level of every river cell."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..earth.grid import Grid
from ..earth.measures import Ruler
from ..engine.fill_values import FillCounts
from ..engine.runner import Runner
from ..engine.threads import run_here, run_one_here
from ..feedback import Feedback
from ..kernels.paint import Brush
from ..kernels.rivers.courses import highest_by_node
from ..kernels.rivers.flow import flow_of
from .chains import chains_of
from .directions import directions_of
from .junctions import breaks_of
from .levels import Grading, Levels, Streams, levels_of
from .lines import Lines
from .network import Network, network_of, track_of
from .plan import RiverPlan
from .terrain import terrain_under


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
    plan: RiverPlan, lines: Lines, depths: np.ndarray, brush: Brush, ruler: Ruler, runner: Runner, feedback: Feedback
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
