"""The Z values of features under METHOD 'z', and those among them that cannot be meant.

Tools write a placeholder where they have no height: 0 for a layer that was drawn in 2D, and 0 or a nodata value for a
vertex that was draped beyond a DEM. But 0 is also the sea, so a placeholder counts as meant if the terrain agrees.
Where it does not, a 0 may still be a design, and only the user can tell.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.geometry import Placer, near_owners
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, Z, as_lines
from ..kernels.summaries import highest_by, lowest_by, occurring
from ..rasters.band import FILL_VALUES
from ..rasters.source import read_values_at
from .plan import BurnPlan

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
