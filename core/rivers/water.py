"""The polygons of wide rivers: which river cells each has, and which of those matter to each tile."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.grid import Grid, Window
from ..earth.measures import Ruler
from ..engine.geometry import Placer, near_owners, shapes_of, within
from ..errors import TerraburnError
from ..features.closed_lines import with_areas
from ..features.source import Features
from ..feedback import Feedback
from ..kernels import polygons
from ..kernels.shapes import OPEN, OWNER, PART, Shapes
from ..kernels.summaries import occurring
from ..rasters.tiling import Tile, Tiling
from .cells import RiverCells
from .gauges import Gauges


class TileWater(NamedTuple):
    """Both are owned by features."""

    shapes: Shapes
    gauges: Gauges


class Water:
    def __init__(self, features: Features, name: str, grid: Grid, feedback: Feedback) -> None:
        self._name, self._feedback = name, feedback
        own = shapes_of(with_areas(features, None, name, feedback), with_z=False)
        others = own.paths[own.paths[:, PART] == OPEN, OWNER]
        if len(others):
            raise TerraburnError(
                f"WATER must be polygons, and feature number {others[0] + 1} of '{name}' is none. "
                "Give lines as RIVERS, with a WIDTH if they are wide."
            )
        self._shapes = Placer(features, name, grid, feedback).place(own).shapes
        self._is_near = near_owners(self._shapes, grid, len(features.geometries))

    def tiles(self, cells: RiverCells, levels: np.ndarray, tiling: Tiling, ruler: Ruler) -> list[Tile[TileWater]]:
        """`levels` has an entry for each river cell, and the ruler spans the grid."""
        gauges = self._gauges(cells, levels, tiling)
        has_river = occurring(gauges.owners, len(self._is_near))
        self._warn(has_river)

        def narrow(window: Window, parent: TileWater) -> TileWater | None:
            shapes = within(window, parent.shapes)
            if shapes is None:
                return None
            gauges = parent.gauges.where(np.isin(parent.gauges.owners, shapes.paths[:, OWNER]))
            return TileWater(shapes, gauges.where(gauges.may_serve(window, ruler)))

        with_rivers = self._shapes.of_owners(has_river)
        return tiling.search(TileWater(with_rivers, gauges), narrow, self._feedback)

    def _gauges(self, cells: RiverCells, levels: np.ndarray, tiling: Tiling) -> Gauges:
        """A gauge for each river cell in each polygon."""

        def narrow(window: Window, shapes: Shapes) -> Shapes | None:
            return within(window, shapes) if cells.any_in(window) else None

        found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        for tile in tiling.search(self._shapes, narrow, self._feedback):
            self._feedback.advance()
            window = tiling.window(tile.index)
            found.append(cells.under(polygons.centres(tile.payload, window), window))
        inside, owners = map(np.concatenate, zip(*found))
        by_owner = np.argsort(owners, kind="stable")
        return Gauges.at(cells.subset(inside[by_owner]), levels[inside[by_owner]], owners[by_owner])

    def _warn(self, has_river: np.ndarray) -> None:
        dry = np.flatnonzero(self._is_near & ~has_river)
        if len(dry):
            self._feedback.warn(
                f"{len(dry):,} polygon(s) of '{self._name}', the first being number {dry[0] + 1}, hold no river cell "
                "with a level, and were left alone. Draw a river through them, or flatten them with Burn features."
            )
        if not self._is_near.any():
            self._feedback.warn(f"No polygon of '{self._name}' lies on the DEM. Check the CRS of both layers.")
