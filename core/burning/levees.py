"""The banks of levees: how wide their side slopes need them to be, and where each ends.

A side slope ends at its *toe*, where it first meets the ground on its way out from the crest. Lower ground beyond that,
such as a river's channel behind a berm, stays as it is. Designers call this daylighting.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dem.placeholders import HIGHEST, placeholders_for
from ..dem.sampling import LineSampler
from ..dem.z_unit import heights_per_z, likely_metres_per_height, metres_per_height_for
from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.geometry.shapes import FIRST, OPEN, OWNER, STOP, Shapes, X, Y, Z, as_lines, of_lengths, vertex_counts
from ..kernels.paint import before_the_toe
from ..kernels.runs import ID, ROW, START, counting_up, single_cells
from ..kernels.statistics.summaries import highest_by, occurring
from ..rasters.source import RasterSource, read_values
from .banks import TileSlopes
from .plan import BurnPlan

HIGH_CREST_METRES = 30  # Above its ground. A higher one is more likely a mistake than a dam.
# How far a bank may go down below the ground under its crest. On a hillside, it would else bury all down to the valley.
DEEPEST_TOE_METRES = 20
WIDEST_BANK = 1024  # In cells. A task reads so far around its tile.
STEP_CURE = "The ground there falls away more steeply than the bank. Give a smaller SIDE_SLOPE."
_SEGMENTS_PER_STRETCH = 8  # A crest is compared with the ground a stretch at a time, since both may fall along it.


def needed_bank_widths(plan: BurnPlan, sampler: LineSampler, own: Shapes, given: dict[str, np.ndarray]) -> np.ndarray:
    """For each feature, the metres in which its side slope comes down from its crest to the ground. NaN for NULL.

    That depends on the lowest ground within the bank, so the search widens until the bank ends inside it.
    """
    slopes, radii = given["side_slope"], np.nan_to_num(given["width"]) / 2
    has_slopes = (slopes > 0).any()
    metres_per_height = likely_metres_per_height(plan.z_unit, plan.dem)
    if has_slopes:
        metres_per_height = metres_per_height_for("SIDE_SLOPE", plan.z_unit, plan.dem)
    if plan.rule.method.is_relative:
        _warn_of_gaps(sampler, own, len(slopes))
        return given["amount"] * metres_per_height * slopes

    stretches, features = _stretches(own)
    crests = _highest_z(plan, sampler, stretches) if plan.rule.method.needs_z else given["amount"][features]

    def metres_above_ground(is_asked: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        asked = np.flatnonzero(is_asked[features])
        lowest = sampler.lowest(as_lines(stretches[asked, :, :Z]), reaches[features[asked]])
        heights = highest_by(features[asked], np.fmax(crests[asked] - lowest, 0), len(slopes))
        return np.fmax(heights, 0) * metres_per_height

    heights = metres_above_ground(~np.isnan(slopes), radii)
    needed, widest = heights * slopes, (heights + DEEPEST_TOE_METRES) * slopes
    lengths = plan.measures.lengths(sampler.feedback)
    cells_per_metre = lengths.most_cells_per_metre()
    _check_heights(sampler, heights, np.nan_to_num(needed) * cells_per_metre)
    widest = np.minimum(widest, WIDEST_BANK / cells_per_metre)
    searched = np.maximum(2 * needed, 2 * lengths.most_metres_to_corner())
    is_open = slopes > 0
    while is_open.any():
        found = np.minimum(metres_above_ground(is_open, radii + searched) * slopes, widest)
        needed = np.where(is_open, found, needed)
        is_open &= needed > searched
        searched = np.minimum(2 * needed, widest)
    return needed


def _check_heights(sampler: LineSampler, metres: np.ndarray, cells: np.ndarray) -> None:
    """For each feature, how high its crest is above the ground, and how wide its bank then is."""

    def told(feature: np.intp) -> str:
        crest = f"The crest of feature number {feature + 1} of '{sampler.name}'"
        return f"{crest} is {metres[feature]:,.0f} m above the ground"

    cure = "Check that its level is in the unit and the datum of the DEM."
    if (cells > WIDEST_BANK).any():
        raise TerraburnError(
            f"{told(cells.argmax())}, so its bank would span {cells.max():,.0f} cells, and the limit is "
            f"{WIDEST_BANK:,}. {cure} If so, give a smaller SIDE_SLOPE."
        )
    if (metres > HIGH_CREST_METRES).any():
        sampler.feedback.warn(f"{told(metres.argmax())}. {cure}")


def _warn_of_gaps(sampler: LineSampler, own: Shapes, count: int) -> None:
    """A height above the ground is none where the ground is missing."""
    path_count = len(own.paths)
    points = np.column_stack([own.points, np.zeros(len(own.points))])
    lines = of_lengths(points, vertex_counts(own.paths), np.arange(path_count), OPEN)
    has_gap = np.zeros(count, bool)
    for cells in sampler.cells(lines, np.zeros(path_count)):
        has_gap |= occurring(own.paths[cells.lines[np.isnan(cells.heights)], OWNER], count)
    if has_gap.any():
        sampler.feedback.warn(
            f"{has_gap.sum():,} feature(s) of '{sampler.name}' cross missing cells, and have a gap there, the first "
            f"being number {has_gap.argmax() + 1}. Give their crest as LEVEL, or fill those cells first."
        )


def _stretches(shapes: Shapes) -> tuple[np.ndarray, np.ndarray]:
    """An array of stretches by vertices by axes, and the owner of each. The last of a path repeats its last vertex."""
    counts = np.maximum(np.ceil((vertex_counts(shapes.paths) - 1) / _SEGMENTS_PER_STRETCH), 1).astype(np.int64)
    paths = shapes.paths.repeat(counts, axis=0)
    firsts = paths[:, FIRST] + _SEGMENTS_PER_STRETCH * counting_up(counts)
    vertices = np.minimum(firsts[:, None] + np.arange(_SEGMENTS_PER_STRETCH + 1), paths[:, STOP, None] - 1)
    return shapes.points[vertices], paths[:, OWNER]


def _highest_z(plan: BurnPlan, sampler: LineSampler, stretches: np.ndarray) -> np.ndarray:
    """Of each stretch, in the DEM's units. A placeholder would ask for a vast bank, before its feature is skipped."""
    z = stretches[:, :, Z]
    is_suspect = (np.abs(z) > HIGHEST) | ((z > 0) & np.isin(z, placeholders_for(plan.dem.bands[0])))
    per_z = heights_per_z(sampler.features.crs, sampler.name, plan.z_unit, plan.dem, sampler.feedback)
    return np.fmax.reduce(np.where(is_suspect, np.nan, z * per_z), axis=1)


def halo_for(plan: BurnPlan, widest_bank: float, feedback: Feedback) -> int:
    """The cells around a tile that its `Toes` must see. There are none if the banks follow the ground."""
    if plan.rule.method.is_relative or not widest_bank:
        return 0
    return math.ceil(widest_bank * plan.measures.lengths(feedback).most_cells_per_metre()) + 1


@dataclass
class Toes:
    """Tells which cells of a tile's banks lie before their toes."""

    dem: RasterSource
    halo: int
    slopes: TileSlopes
    window: Window  # The one that the runs count in.

    def are_reached(self, runs: np.ndarray, levels: np.ndarray, metres: np.ndarray) -> np.ndarray:
        """For the cells of `single_cells(runs)`, with the level of their crests and the distance from them."""
        cells, (seen, ground) = single_cells(runs), self._ground
        # Along a segment, the search interpolates the number of the vertex, from which the place follows.
        points = self.slopes.segments.points
        numbers = np.arange(len(points), dtype=np.float64)
        search = self.slopes.segments.search(np.ones(len(self.slopes.segments.buffers.radii), bool))
        found = search._replace(points=np.column_stack([points[:, :Z], numbers])).nearest(runs, self.window)
        origins = np.column_stack([np.interp(found.levels, numbers, points[:, axis]) for axis in (X, Y)])
        centres = cells[:, [START, ROW]] + (self.window.left + 0.5, self.window.top + 0.5)
        corner, rises = (seen.left, seen.top), self.slopes.rises[cells[:, ID]]
        return before_the_toe(centres - corner, origins - corner, found.metres, metres, levels, rises, ground)

    @cached_property
    def _ground(self) -> tuple[Window, np.ndarray]:
        seen = self.window.grown(self.halo).overlap(self.dem.grid.window) or self.window
        return seen, read_values(self.dem, seen)
