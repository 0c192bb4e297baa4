"""Regions from features: each polygon, line or point is one, and they may overlap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..engine.geometry import locally_owned, place, within
from ..engine.tiling import Tiling
from ..errors import TerraburnError
from ..io.earth import Earth
from ..io.features import FeatureSource
from ..io.grid import Window
from ..kernels import lines, polygons
from ..kernels.runs import ID, cut_to, move, relabelled, union
from ..kernels.shapes import MARGIN, OPEN, OWNER, PART, Shapes
from ..kernels.summaries import lowest_by
from .feature_values import FeatureValues
from .regions import Survey, Tile, TileRegions
from .report import feature_report
from .request import Request

LEVEL_TOLERANCE = 1e-6  # How much a polygon's Z may vary and still be one level.


@dataclass
class FeatureFinder:
    earth: Earth
    touched: bool
    halo: int  # 1 to see the cells just outside a tile, as shorelines must.
    # An entry per feature:
    amounts: np.ndarray
    radii: np.ndarray
    shared: np.ndarray
    polygon_heights: np.ndarray | None  # Given when burning Z.
    regions_overlap = True

    def find(self, window: Window, payload: Shapes, shared_only: bool) -> TileRegions | None:
        shapes, features = locally_owned(payload)
        seen = window.grown(self.halo).overlap(self.earth.grid.window) or window
        runs, heights = self._runs(shapes, features, seen)
        if not len(runs):
            return None
        regions = TileRegions(runs, self.amounts[features], self.shared[features], keys=[features], heights=heights)
        if self.halo:
            move(runs, seen.top - window.top, seen.left - window.left)
            regions.runs = cut_to(runs, window.shape)
            regions.beyond = relabelled(runs, regions.shared)
        return regions

    def _runs(self, shapes: Shapes, features: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        box = window.top, window.left, window.height, window.width
        runs = polygons.fractions(shapes, box)[0] if self.touched else polygons.centres(shapes, box)
        heights = None if self.polygon_heights is None else self.polygon_heights[features][runs[:, ID]]
        pieces = lines.segments(shapes)
        if not len(pieces):
            return runs, heights
        steps = self.earth.steps(np.arange(window.top, window.bottom) + 0.5)
        swept = lines.swept(shapes.points, pieces, self.radii[features], steps, self.touched, box)
        if heights is None:
            return union(np.concatenate([runs, relabelled(swept, pieces[:, 2])]), window.shape), None
        cells, along = lines.heights(shapes.points, pieces, swept, steps, box)
        return np.concatenate([runs, cells]), np.concatenate([heights, along])


def survey_features(request: Request, source: FeatureSource, values: FeatureValues, touched: bool) -> Survey:
    rule, tiling, feedback, earth = request.rule, request.tiling, request.feedback, Earth(request.dem.grid)
    feedback.phase("Reading the features", 0.1)
    copied = source.attributes if request.reports else []
    features = source.read(list(dict.fromkeys([*copied, *values.fields])), feedback)
    count = len(features.geometries)
    amounts, widths = values.evaluate(features)
    shapes = place(features, source.name, request.dem.grid, rule.method == "z", feedback)

    owners, is_open = shapes.paths[:, OWNER], shapes.paths[:, PART] == OPEN
    has_geometry = np.bincount(owners, minlength=count) > 0
    has_null = np.isnan(amounts) | (np.isnan(widths) & (np.bincount(owners[is_open], minlength=count) > 0))
    if has_geometry.any() and not is_open.any() and (widths > 0).any():
        feedback.warn(f"WIDTH widens only lines and points, and '{source.name}' has none. Buffer polygons beforehand.")
    polygon_heights = None
    if rule.method == "z":
        polygon_heights, lacks_z = _heights(shapes, count, source.name)
        has_null |= lacks_z
    shapes = shapes.select(np.flatnonzero(~has_null[owners]))
    request.warn_of_rounding(amounts)
    radii, halo = np.nan_to_num(widths) / 2, int(rule.shoreline)
    _set_margins(shapes, radii, earth)
    is_shared = _spans_tiles(shapes, count, tiling)
    shared = np.where(is_shared, np.cumsum(is_shared) - 1, -1).astype(np.int32)

    feedback.phase("Finding the tiles of the features", 0.02)
    tiles: list[Tile] = tiling.search(shapes, lambda window, parent: within(window.grown(halo), parent), feedback)
    shared_tiles: list[Tile] = []
    for index, clipped in tiles if rule.method == "statistic" else ():
        paths = np.flatnonzero(is_shared[clipped.paths[:, OWNER]])
        if len(paths):  # A shoreline leaves out the cells of every feature, so it needs them all.
            shared_tiles.append((index, clipped if rule.shoreline else clipped.select(paths)))

    def account(with_cells: int, unsampled: int) -> tuple[int, int]:
        hint = "" if touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
        reasons = {
            "have no geometry": int((~has_geometry).sum()),
            "have a NULL value, offset, width or Z": int((has_null & has_geometry).sum()),
            f"got no cell: they lie outside the DEM or are too small{hint}": int((has_geometry & ~has_null).sum())
            - with_cells,
        }
        for reason, skipped in reasons.items():
            if skipped:
                feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}.")
        if not count:
            feedback.warn(f"'{source.name}' has no features, so the output is a copy of the DEM.")
        return count, sum(reasons.values()) + unsampled

    finder = FeatureFinder(earth, touched, halo, amounts, radii, shared, polygon_heights)
    report = partial(feature_report, request, features, copied)
    return Survey(finder, tiles, shared_tiles, int(is_shared.sum()), account, report)


def _heights(shapes: Shapes, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's polygon level, and whether it lacks Z."""
    (low, high), owners = shapes.bounds(2), shapes.paths[:, OWNER]
    if len(low) and np.isnan(low).all():
        raise TerraburnError(f"METHOD 'z' needs Z values, and '{name}' has none. Set them, or choose another METHOD.")
    rings = shapes.paths[:, PART] != OPEN
    levels = lowest_by(owners[rings], low[rings], count)
    sloping = owners[rings & (high - levels[owners] > LEVEL_TOLERANCE)]
    if len(sloping):
        raise TerraburnError(
            f"METHOD 'z' takes one level per polygon, but the Z of feature number {sloping[0] + 1} of '{name}' varies. "
            "Burn its outline as lines, or use METHOD 'constant' with the expression z_min($geometry)."
        )
    return levels, np.bincount(owners[np.isnan(low)], minlength=count) > 0


def _set_margins(shapes: Shapes, radii: np.ndarray, earth: Earth) -> None:
    """Note on each line and point how many cells its width can reach."""
    paths = shapes.paths
    wide = np.flatnonzero((paths[:, PART] == OPEN) & (radii[paths[:, OWNER]] > 0))
    if not len(wide):
        return
    (top, bottom), radius = shapes.select(wide).bounds(1), radii[paths[wide, OWNER]]
    reach = np.zeros(len(wide))
    for _ in range(2):  # Cells narrow towards the poles, so look again as far out as the first answer reaches.
        ends = [rows.clip(0.5, earth.grid.height - 0.5) for rows in (top - reach - 1, bottom + reach + 1)]
        per_metre = [np.linalg.norm(np.linalg.inv(earth.steps(rows)), axis=2).max(axis=1) for rows in ends]
        reach = radius * np.maximum(*per_metre)
    paths[wide, MARGIN] = np.minimum(reach + 2, 2**31)


def _spans_tiles(shapes: Shapes, count: int, tiling: Tiling) -> np.ndarray:
    """Whether a feature's cells, with their shore, may lie in more than one tile."""
    owners, reach = shapes.paths[:, OWNER], shapes.paths[:, MARGIN] + 1.5
    spans = np.zeros(count, bool)
    for axis, size in enumerate((tiling.width, tiling.height)):
        low, high = shapes.bounds(axis)
        spans |= lowest_by(owners, low - reach, count) // size < -lowest_by(owners, -high - reach, count) // size
    return spans
