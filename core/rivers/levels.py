"""The level of every river cell, from the DEM under it and the way that the water flows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..earth.measures import Ruler
from ..kernels.paint import Brush, as_written
from ..kernels.rivers.descent import descend, extend_upstream
from ..kernels.rivers.fitting import fitted
from ..kernels.rivers.flow import NO_POOL, Flow, MainWays, main_ways, step_metres
from ..kernels.summaries import occurring
from ..stopping import stop_if_over
from .cells import RiverCells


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
    brush: Brush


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
