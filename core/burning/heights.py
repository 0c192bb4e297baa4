"""Levels that change along a line: the Z values of features, and the joints at which their lines meet."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..engine.tiling import Lazy
from ..errors import TerraburnError
from ..features.placing import Placer, near_owners
from ..feedback import Feedback
from ..geo.grid import Window
from ..kernels.geometry.shapes import (
    FIRST,
    OPEN,
    OWNER,
    PART,
    STOP,
    Shapes,
    X,
    Y,
    Z,
    as_lines,
    portions_of_runs,
    vertex_counts,
)
from ..kernels.runs import ID, ROW, START, counting_up, cut_to, holds, moved, single_cells, union, without
from ..kernels.statistics import keys
from ..kernels.statistics.summaries import highest_by, lowest_by, occurring
from ..kernels.union_find import components
from ..rasters.band import FILL_VALUES
from ..rasters.source import read_values_at
from .banks import Search, TileSegments

if TYPE_CHECKING:
    from .plan import BurnPlan


## Where lines meet, so that a river or a road that is stored in pieces gets the levels that it would get as one line.
##
## Lines meet where an end of one has exactly the coordinates of a vertex of another. A *network* is all that hangs
## together in this way. A *chain* is a series of lines that continue each other from end to end.


SHARPEST_BEND = np.cos(np.radians(30))  # Two lines that leave a place at a smaller angle run side by side.
FEW_ENDS = 32  # Where no more meet, every pair of them is compared.


class Joints(NamedTuple):
    """An entry per region, in which equal numbers stand for the same chain or network."""

    chains: np.ndarray
    networks: np.ndarray


def lines_among(shapes: Shapes) -> Shapes:
    """Without the polygons and the points."""
    return shapes.where((shapes.paths[:, PART] == OPEN) & (vertex_counts(shapes.paths) > 1))


def end_vertices(paths: np.ndarray) -> np.ndarray:
    """The first and the last vertex of each path in turn. So the *ends* 2i and 2i + 1 are those of path i."""
    return np.column_stack([paths[:, FIRST], paths[:, STOP] - 1]).ravel()


def place_numbers(points: np.ndarray, *labels: np.ndarray) -> np.ndarray:
    """For each point a number from 0, which it shares with those that have the same x, y and labels."""
    numbers, _ = keys.number(keys.pack([points[:, X], points[:, Y], *labels]))
    return numbers


def find_joints(lines: Shapes, region_of_feature: np.ndarray, radii: np.ndarray) -> Joints | None:
    """None if no two regions meet. `radii` has an entry per feature."""
    ends = end_vertices(lines.paths)
    places = place_numbers(lines.points)
    regions = lines.per_vertex(region_of_feature[lines.paths[:, OWNER]])
    region_ending_at = np.full(len(places), -1)
    region_ending_at[places[ends]] = regions[ends]
    meetings = np.column_stack([regions, region_ending_at[places]])
    meetings = meetings[(meetings[:, 1] >= 0) & (meetings[:, 0] != meetings[:, 1])]
    if not len(meetings):
        return None
    pairs = _continuing(places[ends], _headings(lines), radii[lines.paths[:, OWNER]].repeat(2))
    count = int(region_of_feature.max()) + 1
    return Joints(chains=components(regions[ends][pairs], count), networks=components(meetings, count))


def _headings(lines: Shapes) -> np.ndarray:
    """For each end, the unit vector in which its line leaves it. That is zero for a line without a length."""
    points = lines.points[:, :2]
    ends = end_vertices(lines.paths)
    # A vertex may be repeated, so each end looks for the nearest segment that has a length.
    long_segments = np.append(np.flatnonzero((np.diff(points, axis=0) != 0).any(axis=1)), len(points))
    firsts, lasts = ends[0::2], ends[1::2]
    after_firsts = long_segments[np.searchsorted(long_segments, firsts)] + 1
    before_lasts = long_segments[np.searchsorted(long_segments, lasts) - 1]
    neighbours = np.column_stack([after_firsts.clip(firsts, lasts), before_lasts.clip(firsts, lasts)]).ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        moves = points[neighbours] - points[ends]
        return np.nan_to_num(moves / np.hypot(*moves.T)[:, None])


def _continuing(places: np.ndarray, headings: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """For each place, a row with the two ends that continue each other there, if any do.

    At a junction they are the widest, and among those the straightest, so that a chain follows the main stream.
    """
    order = np.argsort(places, kind="stable")
    is_crowded = np.bincount(places)[places[order]] > FEW_ENDS
    pairs = [_all_pairs(order[~is_crowded], places)]
    if is_crowded.any():
        crowded = order[is_crowded]
        crowds = np.split(crowded, np.flatnonzero(np.diff(places[crowded])) + 1)
        pairs += [_likely_pairs(ends, headings, radii) for ends in crowds]
    first, second = np.concatenate(pairs).T

    cosines = (headings[first] * headings[second]).sum(axis=1)
    is_open_enough = cosines < SHARPEST_BEND
    first, second, cosines = first[is_open_enough], second[is_open_enough], cosines[is_open_enough]
    narrower = np.minimum(radii[first], radii[second])
    # These settle a tie whatever the order of the features. The last two tell the straight ways of a crossing apart.
    bend_x, bend_y = (headings[first] + headings[second]).T
    way_x, way_y = (headings[first] - headings[second]).T
    best_first = np.lexsort((way_x * way_y, np.abs(way_x), bend_y, bend_x, cosines, -narrower, places[first]))
    _, bests = np.unique(places[first][best_first], return_index=True)
    return np.column_stack([first, second])[best_first[bests]]


def _all_pairs(ends: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A row for each two of the ends that share a place. They are sorted by it."""
    ranks = np.arange(len(ends))
    later_counts = np.searchsorted(places[ends], places[ends], side="right") - ranks - 1
    earlier = ranks.repeat(later_counts)
    return np.column_stack([ends[earlier], ends[earlier + 1 + counting_up(later_counts)]])


def _likely_pairs(ends: np.ndarray, headings: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """About as many pairs as there are ends at a place, among which is the one that continues each other, if any.

    It lies among the fewest of the widest ends that have a pair which is open enough. Those are found by bisection.
    """
    least_radii = np.unique(radii[ends])[::-1]

    def pairs_down_to(rank: int) -> np.ndarray:
        return _opposite_pairs(ends[radii[ends] >= least_radii[rank]], headings)

    def has_open_pair(rank: int) -> bool:
        first, second = pairs_down_to(rank).T
        return bool(((headings[first] * headings[second]).sum(axis=1) < SHARPEST_BEND).any())

    return pairs_down_to(bisect_left(Lazy(range(len(least_radii) - 1), has_open_pair), True))


def _opposite_pairs(ends: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Each end with the two that lie on either side of straight ahead. Of equal headings, the first stands for all."""
    has_heading = headings[ends].any(axis=1)
    _, firsts = np.unique(headings[ends[has_heading]], axis=0, return_index=True)
    distinct = ends[has_heading][firsts]
    angles = np.arctan2(headings[distinct, Y], headings[distinct, X])
    around = np.argsort(angles)
    ahead = np.searchsorted(angles[around], angles - np.copysign(np.pi, angles))
    pairs = [np.column_stack([distinct, distinct[around.take(side, mode="wrap")]]) for side in (ahead - 1, ahead)]
    # A line without a length is equally straight with any other.
    pairs += [np.column_stack([ends, np.full(len(ends), end)]) for end in ends[~has_heading][:1]]
    first, second = np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0).T
    return np.column_stack([first, second])[first != second]


## The Z values of features under METHOD 'z', and those among them that cannot be meant.
##
## Tools write a placeholder where they have no height: 0 for a layer that was drawn in 2D, and 0 or a nodata value for a
## vertex that was draped beyond a DEM. But 0 is also the sea, so a placeholder counts as meant if the terrain agrees.
## Where it does not, a 0 may still be a design, and only the user can tell.


X_AND_Y = slice(0, 2)  # Columns of a vertex.
LEVEL_TOLERANCE = 1e-6  # How much a polygon's Z may vary and still be one level.
PLACEHOLDERS = (0, -999, *FILL_VALUES)
HIGHEST = 1e8  # No terrain reaches this, even in millimetres.
# A placeholder agrees with a height that differs by no more than these: in the DEM's units, and as a share of itself.
AGREEMENT, RELATIVE_AGREEMENT = 2, 0.1
NAMED_FEATURES = 3


class Heights(NamedTuple):
    """An entry per feature."""

    polygon_levels: np.ndarray
    lacks_z: np.ndarray
    has_void: np.ndarray  # It has a vertex without an elevation, which a warning has told of.


@dataclass
class HeightJudge:
    plan: BurnPlan
    placer: Placer
    layer_name: str
    per_z: float  # What each Z has been multiplied by. Placeholders and messages go by the Z as it is stored.
    feedback: Feedback

    def judge(self, own: Shapes, is_near: np.ndarray) -> Heights:
        """Judge the features that are near the DEM, by their shapes in their own CRS."""
        if len(own.points) and np.isnan(own.points[:, Z]).all():
            raise TerraburnError(
                f"METHOD '{self.plan.rule.method.name}' needs Z values, and '{self.layer_name}' has none. "
                "Set them, or choose another METHOD."
            )
        shapes = own.of_owners(is_near)
        z = shapes.points[:, Z]
        owners = shapes.per_vertex(shapes.paths[:, OWNER])

        def features_with(is_such_a_vertex: np.ndarray) -> np.ndarray:
            return occurring(owners[is_such_a_vertex], len(is_near))

        def listed(is_such_a_vertex: np.ndarray) -> str:
            return f"In '{self.layer_name}', {_listed(owners[is_such_a_vertex], z[is_such_a_vertex] / self.per_z)}."

        lacks_z = is_near & ~features_with(~np.isnan(z))
        is_stray = self._stray_placeholders(shapes, owners)
        is_no_elevation = ~np.isfinite(z) | (is_stray & (z != 0))
        is_void = is_no_elevation & ~lacks_z[owners]
        has_void = features_with(is_void)
        levels = self._polygon_levels(shapes, is_unusable=lacks_z | has_void)

        if (is_doubtful := is_stray & ~has_void[owners]).any():
            cause = "drawn in 2D" if not own.points[:, Z].any() else "draped beyond a DEM"
            raise TerraburnError(
                f"{listed(is_doubtful)} That is far from the terrain there, as when a feature was {cause}. Correct its "
                "Z. If 0 is meant, write it as 0.001, or use METHOD 'constant'."
            )
        if is_void.any():
            self.feedback.warn(
                f"{listed(is_void)} That is no elevation, so such features are skipped. Correct their Z."
            )
        return Heights(levels, lacks_z, has_void)

    def _stray_placeholders(self, shapes: Shapes, owners: np.ndarray) -> np.ndarray:
        """For each vertex, whether its Z is a placeholder that neither the DEM nor, off the DEM, its path bears out."""
        z = shapes.points[:, Z]
        is_stray = np.zeros(len(z), bool)
        is_absurd = np.isfinite(z) & (np.abs(z) > HIGHEST)
        suspects = np.flatnonzero(np.isin(z, np.multiply(self._placeholders(), self.per_z)) | is_absurd)
        if not len(suspects):
            return is_stray
        suspects = suspects[self._is_used(shapes, suspects, owners[suspects])]
        suspect_z, suspect_owners = z[suspects], owners[suspects]

        terrain = self._terrain_at(shapes.points[suspects, X_AND_Y], suspect_owners)
        witnesses = np.where(np.isnan(terrain), _other_z_beside(shapes, suspects), terrain)
        agrees = np.abs(witnesses - suspect_z) <= AGREEMENT + RELATIVE_AGREEMENT * np.abs(suspect_z)
        # A vertex without a witness goes by the others of its feature.
        feature_agrees = np.isin(suspect_owners, suspect_owners[agrees])
        is_borne_out = np.where(np.isnan(witnesses), feature_agrees, agrees)
        is_stray[suspects] = ~is_borne_out | is_absurd[suspects]
        return is_stray

    def _placeholders(self) -> list[float]:
        """The usual ones, and the DEM's own nodata."""
        band = self.plan.dem.bands[0]
        if band.nodata is None:
            return list(PLACEHOLDERS)
        return [*PLACEHOLDERS, band.nodata * band.scale + band.offset]

    def _is_used(self, shapes: Shapes, vertices: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """For each vertex, whether its Z bears on the DEM. On a line, one of its two edges must come near that."""
        before, after = _neighbours(shapes, vertices)
        edge_pairs = as_lines(shapes.points[np.column_stack([before, vertices, after]), X_AND_Y])
        is_near = near_owners(self.placer.place_pieces(edge_pairs, owners), self.plan.dem.grid, len(vertices))
        is_on_ring = shapes.per_vertex(shapes.paths[:, PART] != OPEN)[vertices]
        return is_on_ring | is_near

    def _terrain_at(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The DEM under points in the features' CRS; NaN where it has no value. Each tile is read at most once."""
        dem, tiling = self.plan.dem, self.plan.tiling
        terrain = np.full(len(points), np.nan)
        placed = self.placer.place_pieces(as_lines(points[:, None]), owners)
        columns, rows = np.floor(placed.points).astype(np.int64).T
        on_dem = np.flatnonzero(dem.grid.window.holds(rows, columns))
        if not len(on_dem):
            return terrain

        tiles = (rows[on_dem] // tiling.height) * tiling.columns + columns[on_dem] // tiling.width
        order = np.argsort(tiles)
        tile_starts = np.flatnonzero(np.diff(tiles[order])) + 1
        for in_tile in np.split(on_dem[order], tile_starts):
            self.feedback.advance()
            terrain[placed.paths[in_tile, OWNER]] = read_values_at(dem, rows[in_tile], columns[in_tile])
        return terrain

    def _polygon_levels(self, shapes: Shapes, is_unusable: np.ndarray) -> np.ndarray:
        """The one Z of each feature's polygons; NaN for a feature that has none, or is unusable."""
        is_usable_ring = (shapes.paths[:, PART] != OPEN) & ~is_unusable[shapes.paths[:, OWNER]]
        rings = shapes.where(is_usable_ring)
        lows, highs = rings.bounds(Z)
        lowest = lowest_by(rings.paths[:, OWNER], lows, len(is_unusable))
        highest = highest_by(rings.paths[:, OWNER], highs, len(is_unusable))
        sloping = np.flatnonzero(highest - lowest > LEVEL_TOLERANCE)
        if len(sloping):
            first = sloping[0]
            low, high = sorted([lowest[first] / self.per_z, highest[first] / self.per_z])
            raise TerraburnError(
                f"METHOD '{self.plan.rule.method.name}' takes one level per polygon, but the Z of feature number "
                f"{first + 1} of '{self.layer_name}' varies from {low:.10g} to {high:.10g}. "
                "Correct its Z, burn its outline as lines, or use METHOD 'constant' with an expression such as "
                "z_max($geometry)."
            )
        return lowest


def _neighbours(shapes: Shapes, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertex before and after each on its path, or itself at an end."""
    paths = shapes.paths[np.searchsorted(shapes.paths[:, STOP], vertices, side="right")]
    return np.maximum(vertices - 1, paths[:, FIRST]), np.minimum(vertices + 1, paths[:, STOP] - 1)


def _other_z_beside(shapes: Shapes, vertices: np.ndarray) -> np.ndarray:
    """For each vertex, the Z of a neighbour that differs from its own, the earlier by preference; NaN if none does."""
    z = shapes.points[:, Z]
    before, after = _neighbours(shapes, vertices)
    other = np.where(z[before] != z[vertices], z[before], z[after])
    return np.where(other != z[vertices], other, np.nan)


def _listed(owners: np.ndarray, z: np.ndarray) -> str:
    """The first few features of some vertices, each with the Z of its first such vertex."""
    features, firsts = np.unique(owners, return_index=True)
    clauses = []
    for feature, height in zip(features[:NAMED_FEATURES], z[firsts]):
        spelled = "NaN" if np.isnan(height) else f"{height:g}"
        clauses.append(f"feature number {feature + 1} has a Z of {spelled}")
    if len(features) > NAMED_FEATURES:
        clauses.append(f"and {len(features) - NAMED_FEATURES:,} more are like them")
    return ", ".join(clauses)


## The Z of a tile's features, cell by cell where it changes along a line.


MOST_CELLS = 2**17  # That get their Z at once, at about 100 bytes each.
CLEARLY_NEARER = 1 - 1e-9  # A share of a distance that rounding does not explain.

# From runs of one cell, and the lower Z that each has of its region's polygon and line: whether the higher one counts.
TakesHigher = Callable[[np.ndarray, np.ndarray], np.ndarray]


class LineLevels:
    """The level of a tile's lines at any cell: the Z of the nearest place.

    That place may lie on any line of the region's chain. Beyond the chain's own ends, it may lie anywhere on its
    network. So the round end of a wide line follows the line that it meets, and cuts no shelf into it.
    """

    def __init__(self, segments: TileSegments, shapes: Shapes, joints: Joints | None) -> None:
        """`joints` has an entry for each of the tile's regions."""
        is_line = ~segments.owners.is_outline
        self._on_chains = segments.search(is_line, joints.chains if joints else None)
        self._on_networks = None
        self._is_loose_end = np.zeros(len(shapes.points) + 1, bool)  # The last entry is for NO_VERTEX.
        if joints is not None:
            self._on_networks = _KeptSearch(segments.search(is_line, joints.networks), joints.networks)
            lines = shapes.paths[(shapes.paths[:, PART] == OPEN) & is_line[shapes.paths[:, OWNER]]]
            ends = end_vertices(lines)
            places = place_numbers(
                shapes.points[ends], joints.chains[segments.owners.regions[lines[:, OWNER]]].repeat(2)
            )
            self._is_loose_end[ends[np.bincount(places)[places] == 1]] = True

    def at(self, runs: np.ndarray, window: Window) -> np.ndarray:
        """For the cells of `single_cells(runs)`."""
        found = self._on_chains.nearest(runs, window)
        if self._on_networks is None:
            return found.levels
        beyond_ends = np.flatnonzero(self._is_loose_end[found.vertices])
        if len(beyond_ends):
            metres, levels = self._on_networks.nearest(single_cells(runs)[beyond_ends], window)
            is_nearer = metres < CLEARLY_NEARER * found.metres[beyond_ends]
            found.levels[beyond_ends[is_nearer]] = levels[is_nearer]
        return found.levels


class _KeptSearch:
    """Keeps its latest answers. Where many lines end in one place, every portion asks for the same cells."""

    def __init__(self, search: Search, groups: np.ndarray) -> None:
        self._search, self._groups = search, groups
        self._window: Window | None = None
        self._codes = np.empty(0, np.int64)  # Of a group and a cell of that window, in rising order.
        self._answers = np.empty((0, 2))

    def nearest(self, cells: np.ndarray, window: Window) -> np.ndarray:
        """The metres and the levels as two rows, for runs of one cell."""
        if window != self._window or len(self._codes) > MOST_CELLS:
            self._window, self._codes, self._answers = window, self._codes[:0], self._answers[:0]
        lines = self._groups[cells[:, ID]].astype(np.int64) * window.height + cells[:, ROW]
        codes, examples, places = np.unique(
            lines * window.width + cells[:, START], return_index=True, return_inverse=True
        )
        is_new = np.searchsorted(self._codes, codes) == np.searchsorted(self._codes, codes, side="right")
        if is_new.any():
            found = self._search.nearest(cells[examples[is_new]], window)
            gaps = np.searchsorted(self._codes, codes[is_new])
            self._codes = np.insert(self._codes, gaps, codes[is_new])
            self._answers = np.insert(self._answers, gaps, np.column_stack([found.metres, found.levels]), axis=0)
        return self._answers[np.searchsorted(self._codes, codes)[places]].T


@dataclass
class TileHeights:
    """The runs count from the corner of `seen`, and have the region as id."""

    seen: Window
    polygon_runs: np.ndarray
    polygon_levels: np.ndarray  # An entry per region.
    line_runs: np.ndarray  # A `union`.
    line_levels: LineLevels | None  # None if the tile has no segments.

    def in_portions(
        self, window: Window, left_out: np.ndarray, takes_higher: TakesHigher
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The regions' cells in a window, each once for its region, as runs and the Z of each run.

        `left_out` is a `union` of cells that only polygons have, and counts from the window's corner.
        """
        polygon_runs = self._within(self.polygon_runs, window)
        if len(left_out):
            polygon_runs = without(union(polygon_runs, window.shape), left_out)
        line_runs = self._within(self.line_runs, window)
        has_lines = occurring(line_runs[:, ID], len(self.polygon_levels))
        is_beside_lines = has_lines[polygon_runs[:, ID]]
        for runs in portions_of_runs(polygon_runs[~is_beside_lines], MOST_CELLS):
            yield runs, self.polygon_levels[runs[:, ID]]
        if self.line_levels is None:
            return

        beside_lines = union(polygon_runs[is_beside_lines], window.shape)
        for runs in portions_of_runs(union(np.concatenate([line_runs, beside_lines]), window.shape), MOST_CELLS):
            cells = single_cells(runs)
            levels = self.line_levels.at(runs, window)
            if len(beside_lines):
                of_lines = np.where(holds(line_runs, cells, window.shape), levels, np.nan)
                is_in_polygon = holds(beside_lines, cells, window.shape)
                of_polygons = np.where(is_in_polygon, self.polygon_levels[cells[:, ID]], np.nan)
                lower = np.fmin(of_lines, of_polygons)
                levels = np.where(takes_higher(cells, lower), np.fmax(of_lines, of_polygons), lower)
            yield cells, levels

    def outside(self, runs: np.ndarray, window: Window, is_by_polygon: np.ndarray) -> np.ndarray:
        """For the cells of `single_cells(runs)`, the Z of their region's polygons, or else of its lines."""
        of_polygons = self.polygon_levels[single_cells(runs)[:, ID]]
        if self.line_levels is None or is_by_polygon.all():
            return of_polygons
        return np.where(is_by_polygon, of_polygons, self.line_levels.at(runs, window))

    def _within(self, runs: np.ndarray, window: Window) -> np.ndarray:
        return cut_to(moved(runs, self.seen.top - window.top, self.seen.left - window.left), window.shape)
