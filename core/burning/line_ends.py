"""The Z of lines under a `LineMethod`, such as culverts: from the DEM at their two ends, and the length between.

The DEM is read in a pass over just the tiles of the ends.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.sampling import LineSampler
from ..dem.z_unit import likely_metres_per_height
from ..errors import TerraburnError
from ..feedback import Feedback, QuietFeedback
from ..geo import crs
from ..geo.grid import Grid
from ..geo.measures import Measures
from ..kernels.geometry.metric import metres_along_paths
from ..kernels.geometry.shapes import OPEN, OWNER, PART, STOP, Shapes, Z, as_lines, vertex_counts
from ..kernels.statistics.summaries import occurring
from .culverts import Culverts, Ramps
from .methods import AlongLines, LineMethod
from .plan import BurnPlan, FeaturePlan
from .topology import end_vertices, place_numbers
from .widths_and_depths import Dimensions

_CELLS_PER_SIDE = 1000  # Of the grid on which lines are measured in their own CRS.
_FURTHEST_METRES = 500_000  # That grid reaches no further from the DEM, so that one far vertex cannot coarsen it.
_ABSURD = 1e30
_NO_END = -1
# A culvert climbs if its end lies above its start by more than both of these.
CLIMB_METRES, CLIMB_PER_METRE = 0.5, 0.02


def only_lines(own: Shapes, count: int, method: LineMethod, layer: str, feedback: Feedback) -> tuple[Shapes, int]:
    """Without those of `count` features that have a polygon or a point, and their number, of which the user is told."""
    is_no_line = (own.paths[:, PART] != OPEN) | (vertex_counts(own.paths) == 1)
    is_other = occurring(own.paths[is_no_line, OWNER], count)
    lines = own.of_owners(~is_other)
    if is_other.any() and not len(lines.paths):
        raise TerraburnError(
            f"{method.title} needs lines, and '{layer}' has polygons or points. Draw each culvert or bridge as "
            f"a line with a WIDTH, or {method.alternative}."
        )
    if is_other.any():
        feedback.warn(
            f"{is_other.sum():,} of {count:,} feature(s) were skipped because {method.title} needs lines, "
            f"and they have polygons or points. Draw those as lines, or {method.alternative}."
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
    sampler: LineSampler

    def with_heights(
        self, lines: Shapes, method: LineMethod, region_of_feature: np.ndarray, dimensions: Dimensions
    ) -> Shapes:
        """For lines in their own CRS, whose Z it overwrites."""
        owners = lines.paths[:, OWNER]
        end_points = lines.points[end_vertices(lines.paths), :2]
        elevations = self._lowest_around(end_points, dimensions.end_radii[owners].repeat(2))

        system = self.sampler.features.crs or self.plan.dem.grid.crs
        metres_along = _metres_along(lines, end_points[~np.isnan(elevations)], system, self.layer.measure)
        lengths = metres_along[lines.paths[:, STOP] - 1]
        # The pieces of a culvert would meet on the road, so they are joined even if they are features of their own.
        regions = np.zeros(len(owners), np.int64) if method.is_culvert else region_of_feature[owners]
        chains = _chains(place_numbers(end_points, regions.repeat(2)), lengths)

        from_last_vertex = lines.per_vertex(lengths) - metres_along
        metres_in_path = np.where(lines.per_vertex(chains.is_reversed), from_last_vertex, metres_along)
        metres = lines.per_vertex(chains.metres_before) + metres_in_path
        totals = lines.per_vertex(chains.metres)
        shares = np.divide(metres, totals, out=np.zeros(len(metres)), where=totals > 0)
        at_start, at_end = (lines.per_vertex(elevations[ends]) for ends in (chains.starts, chains.stops))
        lines.points[:, Z] = method.vertex_heights(AlongLines(at_start, at_end, shares))
        if not method.is_culvert:
            if self.plan.rule.apply != "raise":  # A bridge may climb.
                self._warn_of_climbing(owners, chains, end_points, elevations)
            return lines

        is_downhill = elevations[chains.starts] >= elevations[chains.stops]
        inlets, outlets = np.where(is_downhill, [chains.starts, chains.stops], [chains.stops, chains.starts])
        ramps = Ramps(chains.starts, chains.metres, end_points[inlets], end_points[outlets], elevations[inlets])
        culverts = Culverts(self.sampler, ramps, likely_metres_per_height(self.plan.z_unit, self.plan.dem))
        from_inlets = np.where(lines.per_vertex(is_downhill), metres, totals - metres)
        lines = culverts.kept_from_climbing(lines, from_inlets, dimensions.radii[owners])
        culverts.warn(lines)
        return lines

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
            self.sampler.feedback.warn(
                f"{len(np.unique(features[climbing])):,} line(s) of '{self.layer.source.name}' climb from their start "
                f"to their end. Feature number {features[worst] + 1} climbs the most, by {metres[worst]:.3g} m. If a "
                "culvert ends on the road, draw it longer, or let END_RADIUS reach the stream."
            )

    def _lowest_around(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return self.sampler.lowest(as_lines(points[:, None]), radii)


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
