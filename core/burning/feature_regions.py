"""Regions from features: polygons, lines and points, which may overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Lengths
from ..kernels import coverage, lines, polygons
from ..kernels.banks import rim_metres
from ..kernels.runs import cut_to, moved, no_runs, relabelled, union, without
from ..kernels.shapes import Shapes
from .feature_joints import Joints
from .feature_records import TileFeatures
from .regions import TileRegions
from .tile_heights import LineLevels, TileHeights
from .tile_segments import Owners, TileSegments, by_region
from .tile_slopes import Slopes, TileSlopes


@dataclass
class FeatureFinder:
    """A `Finder`, whose payload holds all that it must know of the features in a tile."""

    extent: Window
    lengths: Lengths
    takes_touched: bool
    halo: int  # 1 to see the cells just outside a tile, as shorelines must, and else 0.
    regions_overlap = True

    def find(self, window: Window, payload: TileFeatures, shared_only: bool) -> TileRegions | None:
        shapes, owners, of_regions = payload.numbered_locally()
        seen = window.grown(self.halo).overlap(self.extent) or window

        polygon_runs = by_region(self._polygon_runs(shapes, seen), owners, seen)
        regions = TileRegions(polygon_runs, of_regions["amount"], of_regions["shared"], keys=[of_regions["region"]])
        has_slopes, has_heights = "taper" in of_regions, "height" in of_regions
        segments = self._segments(shapes, owners, seen, lacks_z=has_slopes and not has_heights)
        line_runs = no_runs()
        if segments is not None:
            radii = np.where(owners.is_outline, np.nan, owners.radii)
            line_runs = segments.cells_within(radii, seen, self.takes_touched)
            regions.runs = union(np.concatenate([polygon_runs, line_runs]), seen.shape)

        joints = None
        if "chain" in of_regions:
            joints = Joints(_renumbered(of_regions["chain"]), _renumbered(of_regions["network"]))
        if has_slopes and segments is not None and not shared_only:
            sizes = Slopes(of_regions["bank_width"], of_regions["rise"], of_regions["taper"])
            centres = self._centres(shapes, owners, seen) if self.takes_touched and sizes.tapers.any() else None
            rim = rim_metres(self.lengths.most_metres_to_corner())
            regions.slopes = TileSlopes(seen, segments, sizes, joints.chains if joints else None, centres, rim)
            regions.bank_runs = regions.slopes.bank_runs(regions.runs)
            regions.taper_runs = regions.slopes.taper_runs(without(regions.runs, line_runs))
        if regions.is_empty:
            return None
        if has_heights:
            line_levels = LineLevels(segments, shapes, joints) if segments else None
            levels = of_regions["height"]
            regions.z = TileHeights(seen, polygon_runs.copy(), levels, line_runs, line_levels)
        if self.halo:
            self._move_halo_beyond(regions, seen, window)
        return regions

    def _polygon_runs(self, shapes: Shapes, window: Window) -> np.ndarray:
        if self.takes_touched:
            return coverage.touched(shapes, window)
        return polygons.centres(shapes, window)

    @staticmethod
    def _centres(shapes: Shapes, owners: Owners, window: Window) -> np.ndarray:
        return union(relabelled(polygons.centres(shapes, window), owners.regions), window.shape)

    def _segments(self, shapes: Shapes, owners: Owners, window: Window, lacks_z: bool) -> TileSegments | None:
        pieces = lines.segments(shapes)
        if not len(pieces):
            return None
        points = shapes.points
        if lacks_z:  # The search for the nearest place needs some Z.
            points = np.column_stack([points, np.zeros(len(points))])
        return TileSegments(points, pieces, self.lengths.ruler(window, shapes.widest_margin()), owners)

    @staticmethod
    def _move_halo_beyond(regions: TileRegions, seen: Window, window: Window) -> None:
        """Keep the runs that were found in `seen` to the tile itself. What lay around it counts only for shores."""
        shift = seen.top - window.top, seen.left - window.left
        shape_runs = moved(regions.runs, *shift)
        regions.beyond = relabelled(shape_runs, regions.shared)
        regions.runs = cut_to(shape_runs, window.shape)
        regions.bank_runs = cut_to(moved(regions.bank_runs, *shift), window.shape)
        regions.taper_runs = cut_to(moved(regions.taper_runs, *shift), window.shape)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    """From 0 without gaps, with equal numbers where they were equal."""
    _, dense = np.unique(numbers, return_inverse=True)
    return dense
