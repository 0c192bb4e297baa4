"""From the lines to the level of every river cell."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..earth.measures import Ruler
from ..engine.runner import Runner
from ..feedback import Feedback
from ..kernels.paint import Brush
from ..kernels.rivers.courses import highest_by_node
from ..kernels.rivers.flow import flow_of
from .directions import directions_of
from .levels import Grading, Streams, levels_of
from .lines import Lines
from .network import Network, network_of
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
    network = network_of(lines, plan.dem.grid, feedback)
    cells = network.cells
    tiles = plan.tiling.indexes_without(lambda window: not cells.any_in(window), feedback)

    feedback.phase("Reading the DEM under the rivers", 0.2)
    terrain = terrain_under(network, plan.dem, plan.tiling, tiles, runner)

    feedback.phase("Finding the levels", 0.15)
    directions = directions_of(network, lines, terrain, plan.direction, plan.rivers.name, feedback)
    feedback.advance(0.2)
    streams = Streams(flow_of(network.courses, directions.of_reaches), cells, ruler)
    feedback.advance(0.5)
    beds = terrain
    if depths.any():  # Where lines share a cell, the deepest counts.
        beds = terrain - highest_by_node(network.courses, depths[lines.features[network.lines]])
    grading = Grading(plan.method, plan.fall_per_metre, plan.max_cut, brush)
    levels, is_blocked = levels_of(streams, beds, grading, feedback)
    return Solution(network, streams, tiles, directions.of_lines, terrain, levels, is_blocked, plan.fill_voids)
