"""The Z of features: which values cannot be meant, and the level that the others give each cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dem.placeholders import AGREEMENT, HIGHEST, RELATIVE_AGREEMENT, placeholders_for
from ..dem.plan import EditPlan
from ..dem.sampling import heights_of
from ..engine.runner import Runner
from ..errors import TerraburnError
from ..features.placing import Placer, near_owners
from ..feedback import Feedback
from ..geo.grid import Grid, Window
from ..kernels.geometry.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, Z, as_lines
from ..kernels.runs import ID, ROW, START, cut_to, holds, moved, portions_of_runs, single_cells, union, without
from ..kernels.statistics.summaries import highest_by, lowest_by, occurring
from .lines import NearestSearch, TileSegments
from .topology import Topology, end_vertices, place_numbers

LEVEL_TOLERANCE = 1e-6  # How much a polygon's Z may vary and still be one level.
NAMED_FEATURES = 3
MOST_CELLS = 2**17  # That get their Z at once, at about 100 bytes each.
CLEARLY_NEARER = 1 - 1e-9  # A share of a distance that rounding does not explain.

# From runs of one cell, and the lower Z that each has of its region's polygon and line: whether the higher one counts.
TakesHigher = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class TileHeights:
    """The Z of a tile's features. The runs count from the corner of `seen`, and have the region as id."""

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


class LineLevels:
    """The level of a tile's lines at any cell: the Z of the nearest place.

    That place may lie on any line of the region's chain. Beyond the chain's own ends, it may lie anywhere on its
    network. So the round end of a wide line follows the line that it meets, and cuts no shelf into it.
    """

    def __init__(self, segments: TileSegments, shapes: Shapes, topology: Topology | None) -> None:
        """`topology` has an entry for each of the tile's regions."""
        is_line = ~segments.buffers.is_outline
        self._on_chains = segments.search(is_line, topology.chains if topology else None)
        self._on_networks = None
        self._is_loose_end = np.zeros(len(shapes.points) + 1, bool)  # The last entry is for NO_VERTEX.
        if topology is not None:
            self._on_networks = _CachedSearch(segments.search(is_line, topology.networks), topology.networks)
            lines = shapes.paths[(shapes.paths[:, PART] == OPEN) & is_line[shapes.paths[:, OWNER]]]
            ends = end_vertices(lines)
            chains = topology.chains[segments.buffers.regions[lines[:, OWNER]]]
            places = place_numbers(shapes.points[ends], chains.repeat(2))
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


class _CachedSearch:
    """Keeps its latest answers. Where many lines end in one place, every portion asks for the same cells."""

    def __init__(self, search: NearestSearch, groups: np.ndarray) -> None:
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
            slots = np.searchsorted(self._codes, codes[is_new])
            self._codes = np.insert(self._codes, slots, codes[is_new])
            self._answers = np.insert(self._answers, slots, np.column_stack([found.metres, found.levels]), axis=0)
        return self._answers[np.searchsorted(self._codes, codes)[places]].T


class ValidatedZ(NamedTuple):
    """An entry per feature."""

    polygon_levels: np.ndarray  # The one Z of its polygons; NaN if it has none, or is unusable.
    lacks_z: np.ndarray
    has_void: np.ndarray  # It has a vertex without an elevation, which a warning has told of.


def validate_z(
    own: Shapes,
    is_near: np.ndarray,
    per_z: float,
    placer: Placer,
    plan: EditPlan,
    runner: Runner,
    method: str,
    alternative: str,
    layer: str,
    feedback: Feedback,
) -> ValidatedZ:
    """Of the features that are near the DEM, by their shapes in their own CRS.

    `method` and `alternative` are the words of a `Method` for messages, and `layer` is a name. Each Z has been
    multiplied by `per_z`. Placeholders and messages go by the Z as it is stored.
    """
    if len(own.points) and np.isnan(own.points[:, Z]).all():
        raise TerraburnError(f"{method} needs Z values, and '{layer}' has none. Set them, or {alternative}.")
    shapes = own.of_owners(is_near)
    z = shapes.points[:, Z]
    owners = shapes.per_vertex(shapes.paths[:, OWNER])

    def listed(is_such_a_vertex: np.ndarray) -> str:
        return f"In '{layer}', {_listed(owners[is_such_a_vertex], z[is_such_a_vertex] / per_z)}."

    lacks_z = is_near & ~occurring(owners[~np.isnan(z)], len(is_near))
    is_placeholder = _is_placeholder(shapes, owners, per_z, placer, plan, runner)
    is_no_elevation = ~np.isfinite(z) | (is_placeholder & (z != 0))
    is_void = is_no_elevation & ~lacks_z[owners]
    has_void = occurring(owners[is_void], len(is_near))

    lowest, highest = _z_of_polygons(shapes, is_usable=~lacks_z & ~has_void)
    sloping = np.flatnonzero(highest - lowest > LEVEL_TOLERANCE)
    if len(sloping):
        first = sloping[0]
        low, high = sorted([lowest[first] / per_z, highest[first] / per_z])
        raise TerraburnError(
            f"{method} takes one level per polygon, but the Z of feature number {first + 1} of '{layer}' "
            f"varies from {low:.10g} to {high:.10g}. Correct its Z, burn its outline as lines, or {alternative}. "
            "The expression z_max($geometry) gives its highest Z."
        )
    if (is_false_zero := is_placeholder & ~has_void[owners]).any():
        cause = "drawn in 2D" if not own.points[:, Z].any() else "draped beyond a DEM"
        raise TerraburnError(
            f"{listed(is_false_zero)} That is far from the terrain there, as when a feature was {cause}. Correct its "
            f"Z. If 0 is meant, write it as 0.001, or {alternative}."
        )
    if is_void.any():
        feedback.warn(f"{listed(is_void)} That is no elevation, so such features are skipped. Correct their Z.")
    return ValidatedZ(lowest, lacks_z, has_void)


def _is_placeholder(
    shapes: Shapes, owners: np.ndarray, per_z: float, placer: Placer, plan: EditPlan, runner: Runner
) -> np.ndarray:
    """For each vertex, whether its Z is a placeholder that neither the DEM nor, off the DEM, its path bears out."""
    z = shapes.points[:, Z]
    is_placeholder = np.zeros(len(z), bool)
    is_absurd = np.isfinite(z) & (np.abs(z) > HIGHEST)
    suspects = np.flatnonzero(np.isin(z, np.multiply(placeholders_for(plan.dem.bands[0]), per_z)) | is_absurd)
    if not len(suspects):
        return is_placeholder
    suspects = suspects[_is_used(shapes, suspects, owners[suspects], placer, plan.dem.grid)]
    suspect_z, suspect_owners = z[suspects], owners[suspects]

    placed = placer.place_pieces(as_lines(shapes.points[suspects, :Z][:, None]), suspect_owners)
    terrain = np.full(len(suspects), np.nan)
    terrain[placed.paths[:, OWNER]] = heights_of(np.floor(placed.points).astype(np.int64), plan, runner)
    references = np.where(np.isnan(terrain), _other_z_beside(shapes, suspects), terrain)
    agrees = np.abs(references - suspect_z) <= AGREEMENT + RELATIVE_AGREEMENT * np.abs(suspect_z)
    # A vertex that has nothing to be compared with goes by the others of its feature.
    feature_agrees = np.isin(suspect_owners, suspect_owners[agrees])
    is_borne_out = np.where(np.isnan(references), feature_agrees, agrees)
    is_placeholder[suspects] = ~is_borne_out | is_absurd[suspects]
    return is_placeholder


def _is_used(shapes: Shapes, vertices: np.ndarray, owners: np.ndarray, placer: Placer, grid: Grid) -> np.ndarray:
    """For each vertex, whether its Z bears on the DEM. On a line, one of its two edges must come near that."""
    before, after = _neighbours(shapes, vertices)
    edge_pairs = as_lines(shapes.points[np.column_stack([before, vertices, after]), :Z])
    is_near = near_owners(placer.place_pieces(edge_pairs, owners), grid, len(vertices))
    is_on_ring = shapes.per_vertex(shapes.paths[:, PART] != OPEN)[vertices]
    return is_on_ring | is_near


def _z_of_polygons(shapes: Shapes, is_usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, the lowest and the highest Z of its polygons; NaN if it has none, or is not usable."""
    rings = shapes.where((shapes.paths[:, PART] != OPEN) & is_usable[shapes.paths[:, OWNER]])
    lows, highs = rings.bounds(Z)
    owners = rings.paths[:, OWNER]
    return lowest_by(owners, lows, len(is_usable)), highest_by(owners, highs, len(is_usable))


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
