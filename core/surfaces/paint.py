"""Painting a surface on a tile of the DEM, and blending it in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..dem.paint import PaintedTile, TilePainter
from ..engine.tiling import Tile, Tiling
from ..features.placing import window_around
from ..feedback import stop_if_over
from ..geo.grid import Window
from ..geo.measures import Lengths
from ..kernels.geometry import lines, polygons
from ..kernels.geometry.nearest import nearest
from ..kernels.geometry.polygonize import polygons_of
from ..kernels.geometry.shapes import MARGIN, OPEN, OWNER, PART, Shapes, Z
from ..kernels.geometry.triangles import interpolate
from ..kernels.paint import OverlappingLevels, level_runs
from ..kernels.runs import ROW, START, blank_out, move, places_by, single_cells, union, whole_rows, without
from ..kernels.split_runs import runs_where
from ..rasters.nodata import FillCounts, fill_counts, fill_counts_under
from ..spill import storable
from .raster import RasterSurface

EDGE_STEP = 0.01  # Differences along the edge are counted in such steps, so that memory does not grow with the edge.


class TileSurface(NamedTuple):
    """What a task is told of its tile. Owners are areas."""

    rings: Shapes | None  # Those of the areas, or of the survey's hull. A raster may have none.
    triangles: np.ndarray  # As `interpolate` takes them.
    owners: np.ndarray  # Of the triangles, in rising order.


@storable
@dataclass
class PaintedSurface(PaintedTile):
    areas: list[int] = field(default_factory=list)  # Those that have a surface here.
    # How many cells along the surface's edge lie so many EDGE_STEPs above the DEM.
    edge_differences: dict[float, int] = field(default_factory=dict)
    fill_values: FillCounts = field(default_factory=dict)  # Of the raster.
    roughest: float = 0.0  # Of its heights, less the output's offset, the furthest from a whole stored number.


@dataclass(frozen=True)
class SurfacePainter:
    """A task. Picklable."""

    tiling: Tiling
    tile_painter: TilePainter
    raster: RasterSurface | None
    # A raster's value times `sign`, plus the base of its area, is a height. A survey's heights are final.
    sign: int
    bases: np.ndarray
    is_clipped: bool  # Whether only the cells inside the rings count. Those on a hull count too.
    blend: float
    halo: int
    lengths: Lengths
    is_rounded: bool  # Whether the output stores whole numbers.

    def __call__(self, tile: Tile[TileSurface | None]) -> PaintedSurface:
        whole = self.tiling.window(tile.index)
        needed = tile.payload and self._reach_of(tile.payload.rings, whole)
        if not tile.payload or not needed:
            return PaintedSurface(**vars(self.tile_painter.untouched(whole)))
        window = self.tile_painter.window_for(needed, whole)
        before = self.tile_painter.read(window)
        result = PaintedSurface()
        winners, rule = OverlappingLevels(window.shape), self.tile_painter.paint_rule
        for part, heights in self._levels(tile.payload, needed, before.dem[needed.slices_in(window)], result):
            runs, levels = level_runs(np.isfinite(heights), np.ascontiguousarray(heights))
            move(runs, part.top - window.top, part.left - window.left)
            winners.add(runs, levels)
        winners.settle(before.dem, rule)
        runs, levels = winners.as_runs()
        if self.is_rounded and len(levels):
            stored = (levels - rule.offset) / rule.scale
            result.roughest = float(levels[np.abs(stored - np.rint(stored)).argmax()] - rule.offset)
        vars(result).update(vars(self.tile_painter.paint(whole, before, [(runs, levels)])))
        result.totals.fill_values = fill_counts_under([runs], before.fills)
        return result

    def count_signs(self, tile: Tile[TileSurface]) -> tuple[int, int]:
        """Another task: how many of the raster's values in the tile's areas are positive, and how many negative."""
        window = self._reach_of(tile.payload.rings, self.tiling.window(tile.index))
        if not window or not self.raster or not tile.payload.rings:
            return 0, 0
        values, _ = self.raster.read(window)
        _blank_outside(values, tile.payload.rings, window)
        return int(np.count_nonzero(values > 0)), int(np.count_nonzero(values < 0))

    def _reach_of(self, rings: Shapes | None, window: Window) -> Window | None:
        """The part of a window that may have a surface."""
        reach = window if self.raster is None else self.raster.extent and self.raster.extent.overlap(window)
        if reach is None or rings is None:
            return reach
        return window_around(rings).overlap(reach)

    def _levels(
        self, surface: TileSurface, window: Window, dem: np.ndarray, result: PaintedSurface
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """For each area, a part of the window and its levels there, with NaN for none. It adds to the result."""
        seen = window.grown(self.halo)
        values = shares = None
        if self.raster:
            values, fills = self.raster.read(seen)
            result.fill_values = {} if fills is None else fill_counts(fills[window.slices_in(seen)])
            shares = self._shares(_outlines_of(np.isfinite(values), seen), window) if self.blend else None
        differences: Counter[float] = Counter()
        for area, rings in _by_area(surface.rings):
            stop_if_over()
            if not (part := self._reach_of(rings, window)):
                continue
            rimmed = part.grown(1)
            if values is None:
                levels = np.full(rimmed.shape, np.nan)
                own = slice(*np.searchsorted(surface.owners, [area, area + 1]))
                interpolate(surface.triangles[own], rimmed.top, rimmed.left, levels)
            else:
                levels = self.bases[area] + self.sign * values[rimmed.slices_in(seen)]
            if rings and self.is_clipped:
                _blank_outside(levels, rings, rimmed)
            has_level = np.isfinite(levels)
            levels, ground = levels[1:-1, 1:-1], dem[part.slices_in(window)]
            if not has_level[1:-1, 1:-1].any():
                continue
            result.areas.append(area)
            differences.update(_along_edge(has_level, levels, ground))
            if self.blend:
                share = self._shares(rings, part)
                share = share if shares is None else np.minimum(share, shares[part.slices_in(window)])
                levels = np.where((share < 1) & np.isfinite(ground), ground + share * (levels - ground), levels)
            yield part, levels
        result.edge_differences = dict(differences)

    def _shares(self, rings: Shapes | None, window: Window) -> np.ndarray:
        """For each cell, its distance from the rings as a share of the blend, up to 1."""
        shares = np.ones(window.shape)
        if rings is None:
            return shares
        paths = rings.paths.copy()
        paths[:, OWNER], paths[:, PART], paths[:, MARGIN] = 0, OPEN, self.halo
        points, pieces = np.insert(rings.points, Z, 0, axis=1), lines.segments(Shapes(rings.points, paths))
        metric = self.lengths.metric(window, self.halo)
        near = lines.rasterize_lines(points, pieces, np.array([self.blend]), metric, False, window, rough=True)
        cells = single_cells(near)
        metres = nearest(points, pieces, near, metric, window).metres
        shares[cells[:, ROW], cells[:, START]] = np.minimum(metres / self.blend, 1)
        return shares


def _by_area(rings: Shapes | None) -> Iterator[tuple[int, Shapes | None]]:
    if rings is None:
        yield 0, None
        return
    for area, paths in places_by(rings.paths[:, OWNER]).items():
        yield area, rings.select(paths)


def _blank_outside(values: np.ndarray, rings: Shapes, window: Window) -> None:
    paths = rings.paths.copy()
    paths[:, OWNER] = 0
    inside = union(polygons.centres(Shapes(rings.points, paths), window), window.shape)
    blank_out(values, without(whole_rows(window.shape), inside))


def _outlines_of(flags: np.ndarray, window: Window) -> Shapes | None:
    """Of the cells that are True in an array of a window."""
    if not flags.any():
        return None
    outlines = polygons_of(runs_where(flags))
    return Shapes(outlines.points + np.array([window.left, window.top]), outlines.paths)


def _along_edge(has_level: np.ndarray, levels: np.ndarray, ground: np.ndarray) -> dict[float, int]:
    """The `edge_differences` of the cells that have a side without a level. The flags have a cell more all round."""
    is_inner = has_level[:-2, 1:-1] & has_level[2:, 1:-1] & has_level[1:-1, :-2] & has_level[1:-1, 2:]
    is_edge = has_level[1:-1, 1:-1] & ~is_inner
    return counted_in_steps(levels[is_edge] - ground[is_edge])


def counted_in_steps(differences: np.ndarray) -> dict[float, int]:
    """As `edge_differences`."""
    steps, counts = np.unique(np.rint(differences[np.isfinite(differences)] / EDGE_STEP), return_counts=True)
    return dict(zip(steps.tolist(), counts.tolist()))
