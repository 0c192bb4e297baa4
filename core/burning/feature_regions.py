"""Regions from features: each polygon, line or point is one, and they may overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Lengths
from ..engine.geometry import locally_owned
from ..kernels import coverage, lines, polygons
from ..kernels.runs import END, ID, ROW, START, cut_to, move, relabelled, union
from ..kernels.shapes import MARGIN, Shapes
from .regions import TileRegions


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
    regions_overlap = True

    def find(self, window: Window, payload: Shapes, shared_only: bool) -> TileRegions | None:
        shapes, features = locally_owned(payload)
        seen = window.grown(self.halo).overlap(self.extent) or window
        regions = TileRegions(
            self._polygon_runs(shapes, seen), self.amounts[features], self.shared[features], keys=[features]
        )
        if self.polygon_heights is not None:
            regions.heights = self.polygon_heights[features][regions.runs[:, ID]]
        self._add_lines(regions, shapes, self.radii[features], seen)
        if not len(regions.runs):
            return None
        if self.halo:
            self._move_halo_beyond(regions, seen, window)
        return regions

    def _polygon_runs(self, shapes: Shapes, window: Window) -> np.ndarray:
        if self.takes_touched:
            runs, _ = coverage.fractions(shapes, window)
            return runs
        return polygons.centres(shapes, window)

    def _add_lines(self, regions: TileRegions, shapes: Shapes, radii: np.ndarray, window: Window) -> None:
        """Add the cells of lines and points to those of the polygons."""
        segments = lines.segments(shapes)
        if not len(segments):
            return
        ruler = self.lengths.ruler(window, int(shapes.paths[:, MARGIN].max()))
        swept = lines.swept(shapes.points, segments, radii, ruler, self.takes_touched, window)
        if self.polygon_heights is None:
            by_owner = relabelled(swept, segments[:, lines.SEGMENT_OWNER])
            regions.runs = union(np.concatenate([regions.runs, by_owner]), window.shape)
        else:  # Z changes along a line, so each of its cells is a run of its own.
            cells, heights = lines.heights(shapes.points, segments, swept, ruler, window)
            regions.runs = np.concatenate([regions.runs, cells])
            regions.heights = np.concatenate([regions.heights, heights])

    @staticmethod
    def _move_halo_beyond(regions: TileRegions, seen: Window, window: Window) -> None:
        """Keep the runs that were found in `seen` to the tile itself. What lay around it counts only for shores."""
        runs = regions.runs
        move(runs, seen.top - window.top, seen.left - window.left)
        regions.runs = cut_to(runs, window.shape)
        regions.beyond = relabelled(runs, regions.shared)
        if len(regions.heights):
            is_inside = (runs[:, ROW] >= 0) & (runs[:, ROW] < window.height)
            is_inside &= (runs[:, END] > 0) & (runs[:, START] < window.width)
            regions.heights = regions.heights[is_inside]
