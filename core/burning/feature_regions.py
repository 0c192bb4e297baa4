"""Regions from features: each polygon, line or point is one, and they may overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Lengths
from ..engine.geometry import locally_owned
from ..kernels import coverage, lines, polygons
from ..kernels.runs import cut_to, move, relabelled, union
from ..kernels.shapes import MARGIN, Shapes
from .regions import TileRegions
from .tile_heights import TileHeights, TileLines


@dataclass
class FeatureFinder:
    """A `Finder`, whose payload is the shapes that matter to a tile, each owned by the index of its feature."""

    extent: Window
    lengths: Lengths
    takes_touched: bool
    halo: int  # 1 to see the cells just outside a tile, as shorelines must, and else 0.
    # An entry per feature:
    amounts: np.ndarray
    radii: np.ndarray  # Half the width, in metres.
    shared: np.ndarray
    polygon_heights: np.ndarray | None  # Given if the method needs Z. Lines carry theirs in their vertices.
    highest_wins: bool
    regions_overlap = True

    def find(self, window: Window, payload: Shapes, shared_only: bool) -> TileRegions | None:
        shapes, features = locally_owned(payload)
        seen = window.grown(self.halo).overlap(self.extent) or window
        polygon_runs = self._polygon_runs(shapes, seen)
        regions = TileRegions(polygon_runs, self.amounts[features], self.shared[features], keys=[features])

        segments = lines.segments(shapes)
        tile_lines = None
        if len(segments):
            ruler = self.lengths.ruler(seen, int(shapes.paths[:, MARGIN].max()))
            line_runs = lines.swept(shapes.points, segments, self.radii[features], ruler, self.takes_touched, seen)
            regions.runs = union(np.concatenate([polygon_runs, line_runs]), seen.shape)
            tile_lines = TileLines(line_runs, shapes.points, segments, ruler)
        if not len(regions.runs):
            return None
        if self.polygon_heights is not None:
            levels = self.polygon_heights[features]
            regions.z = TileHeights(seen, polygon_runs.copy(), levels, tile_lines, self.highest_wins)
        if self.halo:
            self._move_halo_beyond(regions, seen, window)
        return regions

    def _polygon_runs(self, shapes: Shapes, window: Window) -> np.ndarray:
        if self.takes_touched:
            return coverage.touched(shapes, window)
        return polygons.centres(shapes, window)

    @staticmethod
    def _move_halo_beyond(regions: TileRegions, seen: Window, window: Window) -> None:
        """Keep the runs that were found in `seen` to the tile itself. What lay around it counts only for shores."""
        runs = regions.runs
        move(runs, seen.top - window.top, seen.left - window.left)
        regions.runs = cut_to(runs, window.shape)
        regions.beyond = relabelled(runs, regions.shared)
