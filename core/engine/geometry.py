"""Placing features on a grid: their CRS, the antimeridian, and map units to cells."""

from __future__ import annotations

import math

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..io import crs
from ..io.features import Features, linear_wkb
from ..io.grid import Grid, Window
from ..kernels.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, clip, from_wkb

SNAP = 1e-8  # A vertex this near to a cell's border or centre line was meant to be on it.
_FAR = 1e15  # Cells; keeps a stray vertex within what int64 holds.


def place(features: Features, name: str, grid: Grid, with_z: bool, feedback: Feedback) -> Shapes:
    """The features in cell coordinates, each path owned by its feature's index."""
    shapes = from_wkb([linear_wkb(wkb) if wkb else b"" for wkb in features.geometries], 3 if with_z else 2)
    if bool(features.crs) != bool(grid.crs):
        feedback.warn(f"Only one of '{name}' and the raster has a CRS, so they are taken to be in the same one.")
    turn = crs.full_turn(grid.crs)
    if not crs.equivalent(features.crs, grid.crs):
        shapes = _reprojected(shapes, features.crs, grid.crs, turn, feedback)
    shapes = _without_failures(shapes, name, feedback)
    if turn and len(shapes.paths):
        shapes = _repeated(shapes, grid, turn)
    for start in range(0, len(shapes.points), 2**15):
        points = shapes.points[start : start + 2**15]
        for axis, cells in enumerate(grid.to_cells(points[:, 0], points[:, 1])):
            nearest = np.rint(cells * 2) / 2
            points[:, axis] = np.where(np.abs(cells - nearest) < SNAP, nearest, cells).clip(-_FAR, _FAR)
    return shapes


def within(window: Window, shapes: Shapes) -> Shapes | None:
    return clip(shapes, window.top, window.left, window.bottom, window.right) if len(shapes.paths) else None


def locally_owned(shapes: Shapes) -> tuple[Shapes, np.ndarray]:
    """The shapes with owners numbered from 0, and the owner that each number stands for."""
    paths = shapes.paths.copy()
    owners, paths[:, OWNER] = np.unique(paths[:, OWNER], return_inverse=True)
    return Shapes(shapes.points, paths), owners


def _reprojected(shapes: Shapes, source: str, target: str, turn: float | None, feedback: Feedback) -> Shapes:
    before, points = shapes.points, shapes.points.copy()
    for start in range(0, len(points), 2**18):
        feedback.advance()
        chunk = points[start : start + 2**18]
        chunk[:, 0], chunk[:, 1] = crs.transform(source, target, chunk[:, 0], chunk[:, 1])
    if not turn or not len(points):
        return Shapes(points, shapes.paths)
    # A long edge crosses the antimeridian unless its own middle lands between its ends.
    x = points[:, 0]
    jumps = np.setdiff1d(np.flatnonzero(np.abs(np.diff(x)) > turn / 2) + 1, shapes.paths[:, FIRST])
    middles = crs.transform(source, target, *((before[jumps, :2] + before[jumps - 1, :2]) / 2).T)[0]
    jumps = jumps[~((middles - x[jumps]) * (middles - x[jumps - 1]) < -SNAP)]
    turns = np.zeros(len(x))
    turns[jumps] = np.sign(x[jumps - 1] - x[jumps])
    turns = np.cumsum(turns)
    x += turn * (turns - turns[shapes.paths[:, FIRST]].repeat(shapes.paths[:, STOP] - shapes.paths[:, FIRST]))
    return _closed_over_poles(Shapes(points, shapes.paths), turn)


def _closed_over_poles(shapes: Shapes, turn: float) -> Shapes:
    """A ring around a pole ends a whole turn from its start."""
    points, paths = shapes
    around = (paths[:, PART] != OPEN) & (np.abs(points[paths[:, FIRST], 0] - points[paths[:, STOP] - 1, 0]) > turn / 2)
    for path in np.flatnonzero(around):
        first, stop = paths[path, FIRST], paths[path, STOP]
        detour = points[[stop - 1, first, first]]
        detour[:2, 1] = math.copysign(turn / 4, points[first:stop, 1].mean())
        points = np.insert(points, stop, detour, axis=0)
        paths[path:, STOP] += 3
        paths[path + 1 :, FIRST] += 3
    return Shapes(points, paths)


def _without_failures(shapes: Shapes, name: str, feedback: Feedback) -> Shapes:
    finite = np.isfinite(shapes.points[:, 0] + shapes.points[:, 1])
    if finite.all():
        return shapes
    owners = shapes.paths[:, OWNER]
    failed = np.unique(owners[~np.logical_and.reduceat(finite, shapes.paths[:, FIRST])])
    kept = np.flatnonzero(~np.isin(owners, failed))
    problem = f"{len(failed):,} feature(s) of '{name}' could not be transformed to the raster's CRS"
    if not len(kept):
        raise TerraburnError(f"{problem}. Check that the layer's CRS is right, and that PROJ has the grids it needs.")
    feedback.warn(f"{problem}, and got no cells.")
    return shapes.select(kept)


def _repeated(shapes: Shapes, grid: Grid, turn: float) -> Shapes:
    """Add a copy of each path that meets the grid a whole turn further east or west."""
    sides = [grid.to_map(column, row)[0] for column in (0, grid.width) for row in (0, grid.height)]
    if shapes.points[:, 0].min() + turn >= max(sides) and shapes.points[:, 0].max() - turn <= min(sides):
        return shapes
    west, east = shapes.bounds(0)
    meets = [(west + turns * turn < max(sides)) & (east + turns * turn > min(sides)) for turns in (-1, 1)]
    paths, turns = np.nonzero(np.column_stack([meets[0], np.ones(len(west), bool), meets[1]]))
    copies = shapes.select(paths)
    copies.points[:, 0] += ((turns - 1) * turn).repeat(copies.paths[:, STOP] - copies.paths[:, FIRST])
    return copies
