"""Regions from features: each polygon, line or point is one, and they may overlap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..engine.geometry import Placer, Widths, locally_owned, near_owners, shapes_of, within
from ..engine.tiling import Tiling
from ..feedback import Feedback
from ..io.earth import Lengths
from ..io.features import FeatureSource
from ..io.grid import Window
from ..kernels import coverage, lines, polygons
from ..kernels.runs import ID, cut_to, move, relabelled, union
from ..kernels.shapes import MARGIN, OPEN, OWNER, PART, Shapes
from ..kernels.summaries import lowest_by
from .feature_heights import checked_heights
from .feature_values import FeatureValues
from .regions import Survey, Tile, TileRegions
from .report import feature_report
from .request import Request


@dataclass
class FeatureFinder:
    extent: Window
    lengths: Lengths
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
        seen = window.grown(self.halo).overlap(self.extent) or window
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
        runs = coverage.fractions(shapes, box)[0] if self.touched else polygons.centres(shapes, box)
        heights = None if self.polygon_heights is None else self.polygon_heights[features][runs[:, ID]]
        pieces = lines.segments(shapes)
        if not len(pieces):
            return runs, heights
        ruler = self.lengths.ruler(window, int(shapes.paths[:, MARGIN].max()))
        swept = lines.swept(shapes.points, pieces, self.radii[features], ruler, self.touched, box)
        if heights is None:
            return union(np.concatenate([runs, relabelled(swept, pieces[:, 2])]), window.shape), None
        cells, along = lines.heights(shapes.points, pieces, swept, ruler, box)
        return np.concatenate([runs, cells]), np.concatenate([heights, along])


@dataclass
class _Fates:
    """Why features may get no cell, with an entry per feature."""

    name: str
    touched: bool
    has_geometry: np.ndarray
    is_near: np.ndarray
    has_null: np.ndarray
    reported_count: int  # Of those that were skipped with a warning of their own. They do not count as near.
    feedback: Feedback

    def account(self, with_cells: int, unsampled: int) -> tuple[int, int]:
        """Tell of the skipped features, and return how many features there are and how many were skipped."""
        count = len(self.has_geometry)
        near_count = int(self.is_near.sum())
        null_count = int((self.has_null & self.is_near).sum())
        far_count = int(self.has_geometry.sum()) - near_count - self.reported_count
        hint = "" if self.touched else "; CELL_RULE 'touched' reaches polygons narrower than a cell"
        reasons = {
            "have no geometry": int((~self.has_geometry).sum()),
            "have a NULL value, offset, width or Z": null_count,
            f"got no cell: they lie outside the DEM or are too small{hint}": near_count - null_count - with_cells,
        }
        for reason, skipped in reasons.items():
            if skipped:
                self.feedback.warn(f"{skipped:,} of {count:,} feature(s) were skipped because they {reason}.")
        if not count:
            self.feedback.warn(f"'{self.name}' has no features, so the output is a copy of the DEM.")
        elif far_count and not near_count:
            self.feedback.warn(
                f"{far_count:,} of {count:,} feature(s) were skipped because they got no cell: they lie outside the "
                "DEM, so the output is a copy of it. Check the CRS of both layers."
            )
        elif far_count:
            self.feedback.note(f"{far_count:,} of {count:,} feature(s) were skipped because they are far from the DEM.")
        return count, count - with_cells + unsampled


def survey_features(request: Request, source: FeatureSource, values: FeatureValues, touched: bool) -> Survey:
    rule, tiling, feedback, grid = request.rule, request.tiling, request.feedback, request.dem.grid
    feedback.phase("Reading the features", 0.1)
    copied = source.attributes if request.reports else []
    features = source.read(list(dict.fromkeys([*copied, *values.fields])), feedback)
    count = len(features.geometries)
    amounts, widths = values.evaluate(features)
    own = shapes_of(features, with_z=rule.method == "z")

    owners = own.paths[:, OWNER]
    has_geometry = np.bincount(owners, minlength=count) > 0
    has_lines = np.bincount(owners[own.paths[:, PART] == OPEN], minlength=count) > 0
    has_null = np.isnan(amounts) | (np.isnan(widths) & has_lines)
    if has_geometry.any() and not has_lines.any() and (widths > 0).any():
        feedback.warn(f"WIDTH widens only lines and points, and '{source.name}' has none. Buffer polygons beforehand.")
    radii = np.nan_to_num(widths) / 2 * has_lines
    lengths = request.earth.lengths(matter=bool(radii.any()))

    placer = Placer(features, source.name, grid, feedback, Widths(radii, lengths) if radii.any() else None)
    # Placing may overwrite the vertices, and Z is judged on the original ones.
    given = Shapes(own.points.copy(), own.paths) if rule.method == "z" else own
    shapes, failed = placer.place(given)
    is_near = near_owners(shapes, grid, count)
    polygon_heights, has_void = None, np.zeros(count, bool)
    if rule.method == "z":
        polygon_heights, lacks_z, has_void = checked_heights(own, is_near, placer, source.name, request)
        has_null |= lacks_z
    is_near &= ~has_void
    shapes = shapes.select(np.flatnonzero((is_near & ~has_null)[shapes.paths[:, OWNER]]))
    request.warn_of_rounding(amounts[is_near])
    halo = int(rule.shoreline)
    is_shared = _spans_tiles(shapes, count, tiling)
    shared = np.where(is_shared, np.cumsum(is_shared) - 1, -1).astype(np.int32)

    feedback.phase("Finding the tiles of the features", 0.02)
    tiles: list[Tile] = tiling.search(shapes, lambda window, parent: within(window.grown(halo), parent), feedback)
    shared_tiles: list[Tile] = []
    for index, clipped in tiles if rule.method == "statistic" else ():
        paths = np.flatnonzero(is_shared[clipped.paths[:, OWNER]])
        if len(paths):  # A shoreline leaves out the cells of every feature, so it needs them all.
            shared_tiles.append((index, clipped if rule.shoreline else clipped.select(paths)))

    finder = FeatureFinder(grid.window, lengths, touched, halo, amounts, radii, shared, polygon_heights)
    reported_count = len(failed) + int(has_void.sum())
    fates = _Fates(source.name, touched, has_geometry, is_near, has_null, reported_count, feedback)
    report = partial(feature_report, request, features, copied)
    return Survey(finder, tiles, shared_tiles, int(is_shared.sum()), fates.account, report)


def _spans_tiles(shapes: Shapes, count: int, tiling: Tiling) -> np.ndarray:
    """Whether a feature's cells, with their shore, may lie in more than one tile."""
    owners, reach = shapes.paths[:, OWNER], shapes.paths[:, MARGIN] + 1.5
    boxes, spans = shapes.boxes(), np.zeros(count, bool)
    for axis, size in enumerate((tiling.width, tiling.height)):
        low, high = boxes[:, axis], boxes[:, 2 + axis]
        spans |= lowest_by(owners, low - reach, count) // size < -lowest_by(owners, -high - reach, count) // size
    return spans
