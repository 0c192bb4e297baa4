"""The Z values of features under METHOD 'z', and those among them that cannot be meant.

Tools write a placeholder where they have no height: 0 for a layer that was drawn in 2D, and 0 or a nodata value for a
vertex that was draped beyond a DEM. But 0 is also the sea, so a placeholder counts as meant if the terrain agrees.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..engine.geometry import Placer, near_owners
from ..errors import TerraburnError
from ..kernels.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes
from ..kernels.summaries import lowest_by
from .request import Request

LEVEL_TOLERANCE = 1e-6  # How much a polygon's Z may vary and still be one level.
PLACEHOLDERS = (0, -999, -9999, -32767, -32768, -99999, -999999)
HIGHEST = 1e8  # No terrain reaches this, even in millimetres.
# A placeholder agrees with a height that differs by no more than these: in the DEM's units, and as a share of itself.
AGREEMENT, RELATIVE_AGREEMENT = 2, 0.1
NAMED_FEATURES = 3


class Heights(NamedTuple):
    """An entry per feature."""

    polygon_levels: np.ndarray
    lacks_z: np.ndarray
    has_void: np.ndarray  # It has a vertex without an elevation, which a warning has told of.


def checked_heights(own: Shapes, is_near: np.ndarray, placer: Placer, name: str, request: Request) -> Heights:
    """Judge the features that are near the DEM, by their shapes in their own CRS."""
    if len(own.points) and np.isnan(own.points[:, 2]).all():
        raise TerraburnError(f"METHOD 'z' needs Z values, and '{name}' has none. Set them, or choose another METHOD.")
    count = len(is_near)
    shapes = own.select(np.flatnonzero(is_near[own.paths[:, OWNER]]))
    z, owners = shapes.points[:, 2], shapes.per_vertex(shapes.paths[:, OWNER])

    def features_with(vertices: np.ndarray) -> np.ndarray:
        return np.bincount(owners[vertices], minlength=count) > 0

    lacks_z = is_near & ~features_with(~np.isnan(z))
    is_stray = _stray_placeholders(shapes, owners, placer, request)
    is_void = (~np.isfinite(z) | (is_stray & (z != 0))) & ~lacks_z[owners]
    has_void = features_with(is_void)
    levels = _polygon_levels(shapes, lacks_z | has_void, name)

    def warn(vertices: np.ndarray, problem: str) -> None:
        if vertices.any():
            request.feedback.warn(f"In '{name}', {_listed(owners[vertices], z[vertices])}. {problem}")

    warn(is_void, "That is no elevation, so such features are skipped. Correct their Z.")
    if not own.points[:, 2].any():
        warn(z == 0, "So has every vertex of the layer. Set its Z, or use METHOD 'constant' if 0 is meant.")
    else:
        warn(
            is_stray & ~has_void[owners],
            "That is far from the terrain there, as when a feature was draped beyond a DEM, but it is burned as "
            "given. Correct it unless it is meant.",
        )
    return Heights(levels, lacks_z, has_void)


def _stray_placeholders(shapes: Shapes, owners: np.ndarray, placer: Placer, request: Request) -> np.ndarray:
    """For each vertex, whether its Z is a placeholder that neither the DEM nor, off the DEM, its path bears out."""
    z, band = shapes.points[:, 2], request.dem.bands[0]
    nodata = [] if band.nodata is None else [band.nodata * band.scale + band.offset]
    is_absurd = np.abs(z) > HIGHEST
    suspects = np.flatnonzero(np.isin(z, [*PLACEHOLDERS, *nodata]) | (is_absurd & np.isfinite(z)))
    is_stray = np.zeros(len(z), bool)
    if not len(suspects):
        return is_stray
    before, after = _neighbours(shapes, suspects)
    matters = _bear_on_the_dem(shapes, np.column_stack([before, suspects, after]), owners[suspects], placer, request)
    suspects, before, after = suspects[matters], before[matters], after[matters]

    other_z = np.where(z[before] != z[suspects], z[before], z[after])
    other_z[other_z == z[suspects]] = np.nan
    witnesses = _terrain_at(shapes.points[suspects, :2], owners[suspects], placer, request)
    witnesses = np.where(np.isnan(witnesses), other_z, witnesses)
    agrees = np.abs(witnesses - z[suspects]) <= AGREEMENT + RELATIVE_AGREEMENT * np.abs(z[suspects])
    # A vertex without a witness goes by the others of its feature.
    is_borne_out = np.isin(owners[suspects], owners[suspects[agrees]])
    is_stray[suspects] = np.where(np.isnan(witnesses), ~is_borne_out, ~agrees) | is_absurd[suspects]
    return is_stray


def _neighbours(shapes: Shapes, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertex before and after each on its path, or itself at an end."""
    paths = shapes.paths[np.searchsorted(shapes.paths[:, STOP], vertices, side="right")]
    return np.maximum(vertices - 1, paths[:, FIRST]), np.minimum(vertices + 1, paths[:, STOP] - 1)


def _bear_on_the_dem(
    shapes: Shapes, triples: np.ndarray, owners: np.ndarray, placer: Placer, request: Request
) -> np.ndarray:
    """For each vertex between its neighbours, whether its Z is used: on a line, only where it nears the DEM."""
    placed = placer.place_pieces(_as_lines(shapes.points[triples, :2]), owners)
    is_on_ring = shapes.per_vertex(shapes.paths[:, PART] != OPEN)[triples[:, 1]]
    return is_on_ring | near_owners(placed, request.dem.grid, len(triples))


def _as_lines(points: np.ndarray) -> Shapes:
    """From an array of lines by vertices by x and y. Each line is its own owner."""
    count, length, _ = points.shape
    paths = np.zeros((count, 5), np.int64)
    paths[:, OWNER], paths[:, PART] = np.arange(count), OPEN
    paths[:, FIRST] = paths[:, OWNER] * length
    paths[:, STOP] = paths[:, FIRST] + length
    return Shapes(points.reshape(-1, 2), paths)


def _terrain_at(points: np.ndarray, owners: np.ndarray, placer: Placer, request: Request) -> np.ndarray:
    """The DEM under points in the features' CRS; NaN where it has no value."""
    dem, tiling = request.dem, request.tiling
    placed = placer.place_pieces(_as_lines(points[:, None]), owners)
    columns, rows = np.floor(placed.points).astype(np.int64).T
    on_dem = np.flatnonzero((rows >= 0) & (rows < dem.grid.height) & (columns >= 0) & (columns < dem.grid.width))

    tiles = rows[on_dem] // tiling.height * tiling.columns + columns[on_dem] // tiling.width
    order = np.argsort(tiles)
    groups = np.split(on_dem[order], np.flatnonzero(np.diff(tiles[order])) + 1) if len(on_dem) else []
    terrain = np.full(len(points), np.nan)
    for group in groups:
        request.feedback.advance()
        top, left = int(rows[group].min()), int(columns[group].min())
        window = Window(top, left, int(rows[group].max()) + 1 - top, int(columns[group].max()) + 1 - left)
        values = dem.bands[0].values(dem.read(window)[0])
        terrain[placed.paths[group, OWNER]] = values[rows[group] - top, columns[group] - left]
    return terrain


def _polygon_levels(shapes: Shapes, is_unusable: np.ndarray, name: str) -> np.ndarray:
    rings = shapes.select(np.flatnonzero((shapes.paths[:, PART] != OPEN) & ~is_unusable[shapes.paths[:, OWNER]]))
    (low, high), owners = rings.bounds(2), rings.paths[:, OWNER]
    lowest = lowest_by(owners, low, len(is_unusable))
    highest = -lowest_by(owners, -high, len(is_unusable))
    for sloping in np.flatnonzero(highest - lowest > LEVEL_TOLERANCE)[:1]:
        raise TerraburnError(
            f"METHOD 'z' takes one level per polygon, but the Z of feature number {sloping + 1} of '{name}' varies "
            f"from {lowest[sloping]:.10g} to {highest[sloping]:.10g}. Correct its Z, burn its outline as lines, or use "
            "METHOD 'constant' with an expression such as z_max($geometry)."
        )
    return lowest


def _listed(owners: np.ndarray, z: np.ndarray) -> str:
    """The first few features of some vertices, each with the Z of its first such vertex."""
    features, firsts = np.unique(owners, return_index=True)
    named = [
        f"feature number {feature + 1} has a Z of {f'{height:g}'.replace('nan', 'NaN')}"
        for feature, height in zip(features[:NAMED_FEATURES], z[firsts])
    ]
    others = len(features) - len(named)
    return ", ".join(named) + (f", and {others:,} more are like them" if others else "")
