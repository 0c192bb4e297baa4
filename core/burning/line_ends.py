"""The Z of lines under a `LineMethod`, such as culverts: from the DEM at their two ends, and the length between.

The DEM is read in a pass over just the tiles of the ends.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..dem.z_unit import likely_metres_per_height
from ..engine.runner import Runner
from ..engine.tiling import Tile, Tiling
from ..errors import TerraburnError
from ..features.placing import Placer, Widths, locally_owned, within
from ..features.source import Features
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.grid import Grid, Window
from ..geo.measures import Measures
from ..kernels.geometry.lines import rasterize_lines, segments
from ..kernels.geometry.metric import metres_along_paths
from ..kernels.geometry.shapes import OPEN, OWNER, PART, STOP, Shapes, Z, as_lines, vertex_counts
from ..kernels.runs import bounds, move
from ..kernels.statistics.summaries import extremes, occurring
from ..rasters.source import RasterSource, read_values
from .lines import end_vertices, place_numbers
from .methods import AlongLines
from .plan import BurnPlan, FeaturePlan

_ROUNDING = 1 + 1e-8  # Widens a radius, so that it takes the centres that lie exactly on its rim.
_CELLS_PER_SIDE = 1000  # Of the grid on which lines are measured in their own CRS.
_FURTHEST_METRES = 500_000  # That grid reaches no further from the DEM, so that one far vertex cannot coarsen it.
_ABSURD = 1e30
_NO_END = -1
# A culvert climbs if its end lies above its start by more than both of these.
CLIMB_METRES, CLIMB_PER_METRE = 0.5, 0.02


def only_lines(own: Shapes, count: int, method: str, layer: str, feedback: Feedback) -> tuple[Shapes, int]:
    """Without those of `count` features that have a polygon or a point, and their number, of which the user is told."""
    is_no_line = (own.paths[:, PART] != OPEN) | (vertex_counts(own.paths) == 1)
    is_other = occurring(own.paths[is_no_line, OWNER], count)
    lines = own.of_owners(~is_other)
    if is_other.any() and not len(lines.paths):
        raise TerraburnError(
            f"METHOD '{method}' needs lines, and '{layer}' has polygons or points. Draw each culvert or bridge as "
            "a line with a WIDTH, or choose another METHOD."
        )
    if is_other.any():
        feedback.warn(
            f"{is_other.sum():,} of {count:,} feature(s) were skipped because METHOD '{method}' needs lines, "
            "and they have polygons or points. Burn those with another METHOD."
        )
    return lines, int(is_other.sum())


def lacks_an_end(lines: Shapes, is_burned: np.ndarray, feedback: Feedback) -> np.ndarray:
    """For each feature, whether it would be burned but has a vertex without a Z, of which the user is told."""
    owners = lines.per_vertex(lines.paths[:, OWNER])
    is_lacking = is_burned & occurring(owners[np.isnan(lines.points[:, Z])], len(is_burned))
    if is_lacking.any():
        feedback.warn(
            f"{is_lacking.sum():,} of {len(is_burned):,} feature(s) were skipped because the DEM has no value at an "
            f"end of theirs, the first being number {is_lacking.argmax() + 1}. Move such ends onto the DEM, or let "
            "END_RADIUS reach a cell that has a value."
        )
    return is_lacking


@dataclass
class LineEnds:
    """Reads the DEM at the ends of a whole layer's lines. It stays with the run's own thread."""

    plan: BurnPlan
    layer: FeaturePlan
    features: Features
    runner: Runner
    feedback: Feedback

    def along(self, lines: Shapes, region_of_feature: np.ndarray, radii: np.ndarray) -> AlongLines:
        """For lines in their own CRS. `radii` holds each feature's END_RADIUS."""
        owners = lines.paths[:, OWNER]
        end_points = lines.points[end_vertices(lines.paths), :2]
        elevations = self._lowest_around(end_points, radii[owners].repeat(2))

        system = self.features.crs or self.plan.dem.grid.crs
        metres_along = _metres_along(lines, end_points[~np.isnan(elevations)], system, self.layer.measure)
        lengths = metres_along[lines.paths[:, STOP] - 1]
        chains = _chains(place_numbers(end_points, region_of_feature[owners].repeat(2)), lengths)

        from_last_vertex = lines.per_vertex(lengths) - metres_along
        metres_in_path = np.where(lines.per_vertex(chains.is_reversed), from_last_vertex, metres_along)
        metres = lines.per_vertex(chains.metres_before) + metres_in_path
        totals = lines.per_vertex(chains.metres)
        shares = np.divide(metres, totals, out=np.zeros(len(metres)), where=totals > 0)
        at_start, at_end = (lines.per_vertex(elevations[ends]) for ends in (chains.starts, chains.stops))
        if self.plan.rule.apply != "raise":  # A bridge may climb.
            self._warn_of_climbing(owners, chains, end_points, elevations)
        return AlongLines(at_start, at_end, shares)

    def _warn_of_climbing(self, features: np.ndarray, chains: _Chains, ends: np.ndarray, heights: np.ndarray) -> None:
        """`features` has an entry per path, and the last two have one per end.

        A culvert that was merely drawn upstream climbs too, but far less than the road over its middle.
        """
        at_start, at_stop = heights[chains.starts], heights[chains.stops]
        metres = (at_stop - at_start) * likely_metres_per_height(self.plan.z_unit, self.plan.dem)
        climbing = np.flatnonzero(metres > np.maximum(CLIMB_METRES, CLIMB_PER_METRE * chains.metres))
        if len(climbing):
            middles = (ends[chains.starts[climbing]] + ends[chains.stops[climbing]]) / 2
            road = self._lowest_around(middles, np.zeros(len(climbing)))
            climbing = climbing[~(at_stop[climbing] < (at_start[climbing] + road) / 2)]
        if len(climbing):
            worst = climbing[metres[climbing].argmax()]
            self.feedback.warn(
                f"{len(np.unique(features[climbing])):,} line(s) of '{self.layer.source.name}' climb from their start "
                f"to their end. Feature number {features[worst] + 1} climbs the most, by {metres[worst]:.3g} m. If a "
                "culvert ends on the road, draw it longer, or let END_RADIUS reach the stream."
            )

    def _lowest_around(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """For each point, the lowest value among its own cell and those within its radius; NaN if all are missing."""
        plan, feedback = self.plan, self.feedback
        grid = plan.dem.grid
        lengths = plan.measures.lengths(feedback) if radii.any() else plan.measures.rough_lengths()
        widths = Widths(radii * _ROUNDING, lengths)
        placer = Placer(self.features, self.layer.source.name, grid, feedback, widths)
        dots = as_lines(points[:, None].copy())  # Placing overwrites them.
        placed = placer.place_pieces(dots, np.arange(len(points)))
        # No cell lies beyond the DEM's right and lower edge, so a point on them goes to the one before.
        far_corner = np.array([grid.width, grid.height], np.float64)
        placed.points[:] = np.where(placed.points == far_corner, np.nextafter(far_corner, 0), placed.points)

        feedback.phase("Finding the tiles of the ends of lines", 0.01)
        tiles = plan.tiling.search(placed, within, feedback)
        feedback.phase("Reading the DEM at the ends of lines", 0.15)
        lowest = np.full(len(points), np.nan)
        for owners, found in self.runner.map(partial(_lowest_in_tile, plan.dem, plan.tiling, widths), tiles):
            lowest[owners] = np.fmin(lowest[owners], found)
        return lowest


def _lowest_in_tile(
    dem: RasterSource, tiling: Tiling, widths: Widths, tile: Tile[Shapes]
) -> tuple[np.ndarray, np.ndarray]:
    """A task. The owners of a tile's points, and the lowest value that each has around it in this tile."""
    window = tiling.window(tile.index)
    points, owners = locally_owned(tile.payload)
    metric = widths.lengths.metric(window, points.widest_margin())
    runs = rasterize_lines(points.points, segments(points), widths.radii[owners], metric, False, window)
    if not len(runs):
        return owners, np.full(len(owners), np.nan)
    top, left, bottom, right = bounds(runs)
    move(runs, -top, -left)
    values = read_values(dem, Window(window.top + top, window.left + left, bottom - top, right - left))
    lowest, _ = extremes(runs, values, len(owners))
    return owners, lowest


def _metres_along(lines: Shapes, ends_on_dem: np.ndarray, system: str, measure: str) -> np.ndarray:
    """For each vertex, the metres from the first of its path. `ends_on_dem` are the points that have an elevation.

    Placing drops what lies far from the DEM. So lines are measured in their own CRS, on a grid laid over them.
    """
    points = lines.points[:, :2]
    if not len(ends_on_dem):
        return np.zeros(len(points))
    leeway = _FURTHEST_METRES / crs.metres_per_unit(system)
    is_sensible = (points >= ends_on_dem.min(axis=0) - leeway) & (points <= ends_on_dem.max(axis=0) + leeway)
    covered = points[is_sensible.all(axis=1)]
    low, high = covered.min(axis=0), covered.max(axis=0)
    size = float((high - low).max()) / _CELLS_PER_SIDE or 1.0
    columns, rows = (int(extent / size) + 1 for extent in high - low)
    grid = Grid(rows, columns, (low[0], size, 0.0, low[1], 0.0, size), system)
    quiet = QuietFeedback()
    metric = Measures(grid, measure, quiet).lengths(quiet).metric(grid.window, 0)
    # A vertex that is no number or absurdly far must only do no harm here, since placing reports its feature.
    in_cells = np.nan_to_num(points - low).clip(-_ABSURD, _ABSURD) / size
    return metres_along_paths(in_cells, lines.paths, metric)


class _Chains(NamedTuple):
    """Here a chain is a line, or several that continue each other within a region. An entry per path in each array."""

    starts: np.ndarray  # The end at which the path's chain starts, and the one at which it stops.
    stops: np.ndarray
    metres: np.ndarray  # The chain's length.
    metres_before: np.ndarray  # From the chain's start to where it enters the path.
    is_reversed: np.ndarray  # Whether it enters at the path's last vertex.


def _chains(places: np.ndarray, lengths: np.ndarray) -> _Chains:
    """From the number of each end's place, and each path's length. Two ends that are alone in a place are joined."""
    paths = np.arange(len(lengths))
    found = _Chains(2 * paths, 2 * paths + 1, lengths.copy(), np.zeros(len(paths)), np.zeros(len(paths), bool))
    paired = np.flatnonzero(np.bincount(places)[places] == 2)
    pairs = paired[np.argsort(places[paired])].reshape(-1, 2)
    partners = np.full(len(places), _NO_END)
    partners[pairs] = pairs[:, ::-1]

    # An end's number with its last bit flipped is the other end of the same path.
    loose_ends = np.flatnonzero((partners == _NO_END) & (partners[np.arange(len(places)) ^ 1] != _NO_END))
    stops = set()
    for start in loose_ends.tolist():
        if start in stops:
            continue
        entries = [start]
        while partners[entries[-1] ^ 1] != _NO_END:
            entries.append(int(partners[entries[-1] ^ 1]))
        stops.add(entries[-1] ^ 1)
        members, are_last = np.divmod(entries, 2)
        metres = np.cumsum(lengths[members])
        found.starts[members] = start
        found.stops[members] = entries[-1] ^ 1
        found.metres[members] = metres[-1]
        found.metres_before[members] = np.append(0, metres[:-1])
        found.is_reversed[members] = are_last
    return found
