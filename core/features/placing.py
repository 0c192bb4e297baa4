"""Placing features on a grid: from their CRS to cells, with the reach of their widths, wherever the map repeats.

In the grid's CRS that is an affine transform, and `geo.reprojection` takes shapes from any other. *Source* shapes are
those that are still in the CRS of their features.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo import crs
from ..geo.antimeridian import repeats_within
from ..geo.crs import period, warn_of_gaps
from ..geo.geometry import linear_wkbs
from ..geo.grid import Grid, Window
from ..geo.measures import Lengths
from ..geo.reprojection.reproject import reprojected
from ..kernels.geometry.clipping import clip, reaching
from ..kernels.geometry.shapes import (
    HIGH_X,
    HIGH_Y,
    LOW_X,
    LOW_Y,
    MARGIN,
    OPEN,
    OWNER,
    PART,
    Shapes,
    X,
    Y,
)
from ..kernels.geometry.wkb import from_simple_wkb, from_wkb
from ..kernels.statistics.summaries import occurring
from ..parallel import in_parallel
from .source import Features

NEAR_CELLS = 10  # A feature that misses the grid by more than this is far away, rather than misplaced.
_SNAP = 1e-8  # A vertex this near to a cell's border or centre line was meant to be on it.
_FURTHEST_METRES = 1e10  # No place on Earth has such a coordinate in a projection.
_FURTHEST_CELLS = 1e12  # From further away, rounding would move an edge by a noticeable part of a cell.
_FAR = 1e15  # Cells; keeps a stray vertex within what int64 holds.
_WIDEST = 2**30  # Cells; a width spans any number of them at a pole.
_VERTICES_PER_CHUNK = 2**15


class Widths(NamedTuple):
    radii: np.ndarray  # For each owner, how many metres its lines and points reach to either side.
    lengths: Lengths
    # The greatest radius in the layer, if these are a batch. It sets where shapes are cropped, which must not vary.
    widest: float = 0.0


class Placed(NamedTuple):
    shapes: Shapes  # In cells. What is far from the grid may be left out, or drawn only roughly.
    failed: np.ndarray  # The owners whose coordinates lead nowhere, of which the user is told.


@dataclass
class Failures:
    """The features of a layer that could not be placed, as far as its batches have come."""

    count: int = 0
    first_number: int = 0  # Counted from 1.
    example: str = ""  # A sentence about a vertex that leads nowhere, if there is one.
    any_placed: bool = False  # Whether a feature with a geometry has been placed.


def shapes_of(features: Features, with_z: bool) -> Shapes:
    """The features in their own CRS, each path owned by its feature's index."""
    dimensions = 3 if with_z else 2
    simple = from_simple_wkb(features.geometries, dimensions)
    return simple or from_wkb(linear_wkbs(features.geometries), dimensions, features.first)


class Placer:
    """Places shapes that are in the CRS of some features. Belongs to the run's own thread.

    To save memory, placing may overwrite the vertices that it is given.
    """

    def __init__(
        self, features: Features, name: str, grid: Grid, feedback: Feedback, widths: Widths | None = None
    ) -> None:
        self._crs, self._operation, self._first = features.crs, features.operation, features.first
        self._name, self._grid, self._feedback, self._widths = name, grid, feedback, widths
        self._reprojects = not crs.equivalent(features.crs, grid.crs)
        if bool(features.crs) != bool(grid.crs):
            feedback.warn(f"Only one of '{name}' and the raster has a CRS, so they are taken to be in the same one.")
        warn_of_gaps(features.operation, name, features.crs, grid, feedback)

    def place(self, source: Shapes) -> Placed:
        """A whole layer's shapes in cells, with the margins that their widths need."""
        failures = Failures()
        placed = self.place_batch(source, failures)
        self.report(failures)
        return placed

    def place_batch(self, source: Shapes, failures: Failures) -> Placed:
        """As `place`, but it only adds to the layer's failures. Report those after the last batch."""
        invalid_paths = self._invalid_paths(source)
        if len(invalid_paths) and not failures.example:
            number = self._first + source.paths[invalid_paths[0], OWNER] + 1
            failures.example = f"Number {number} has a vertex at {_oddest_vertex(source.path(invalid_paths[0]))}. "
        placed = self._place(source, invalid_paths, self._widths)
        if len(placed.failed) and not failures.count:
            failures.first_number = self._first + int(placed.failed[0]) + 1
        failures.count += len(placed.failed)
        failures.any_placed = failures.any_placed or not np.isin(source.paths[:, OWNER], placed.failed).all()
        return placed

    def place_pieces(self, pieces: Shapes, features: np.ndarray) -> Shapes:
        """As `place`, for pieces of features that were placed before. `features[owner]` is a piece's feature."""
        if not len(features):
            return pieces
        widths = self._widths._replace(radii=self._widths.radii[features]) if self._widths else None
        return self._place(pieces, self._invalid_paths(pieces), widths).shapes

    def report(self, failures: Failures) -> None:
        """Warn of them, or raise if no feature is left."""
        if not failures.count:
            return
        features = f"{failures.count:,} feature(s) of '{self._name}', the first being number {failures.first_number},"
        if self._reprojects:
            problem = f"{features} could not be transformed to the raster's CRS"
            cure = "Check that the layer's CRS is right, and that their vertices lie on the Earth in it."
        else:
            problem = f"{features} have a vertex that is no number or absurdly far away"
            cure = "Correct or delete such vertices."
        if not failures.any_placed:
            raise TerraburnError(f"{problem}. {failures.example}{cure}")
        self._feedback.warn(f"{problem}, and got no cells. {failures.example}{cure}")

    def _invalid_paths(self, source: Shapes) -> np.ndarray:
        """The indexes of the paths whose coordinates cannot be meant, and so lead nowhere on the grid."""
        if self._reprojects:
            return np.flatnonzero(_invalid_in_another_crs(source, self._crs))
        return np.flatnonzero(_invalid_in_the_grids_crs(source, self._grid))

    def _place(self, source: Shapes, invalid_paths: np.ndarray, widths: Widths | None) -> Placed:
        grid = self._grid
        failed = np.unique(source.paths[invalid_paths, OWNER])
        shapes = _without(source, failed)
        if self._reprojects and len(shapes.paths):
            window = self._surroundings(widths)
            shapes, misplaced = reprojected(shapes, self._crs, self._operation, grid, window)
            shapes = _without(shapes, misplaced)
            failed = np.union1d(failed, misplaced)
        else:
            in_parallel(partial(_move_to_cells, grid), _in_chunks(shapes))
        if widths:
            _set_margins(shapes, widths, grid)
        if repeats_after := period(grid.crs):
            near = grid.window.grown(NEAR_CELLS)
            in_cells = np.linalg.solve(grid.matrix, [repeats_after, 0])
            shapes = repeats_within(shapes, in_cells, (near.left, near.top, near.right, near.bottom))
        in_parallel(_snap, _in_chunks(shapes))
        return Placed(shapes, failed)

    def _surroundings(self, widths: Widths | None) -> Window:
        """The grid, and as much around it as a feature may lie in that is near it or reaches it with its width."""
        grid = self._grid
        reach = np.zeros(2)
        if widths:
            per_metre = widths.lengths.cells_per_metre(np.array([0, grid.height])).max(axis=0)
            reach = np.minimum(2 * max(widths.radii.max(), widths.widest) * per_metre, _WIDEST)
        columns, rows = (int(cells) + 2 * NEAR_CELLS for cells in reach)
        return Window(-rows, -columns, grid.height + 2 * rows, grid.width + 2 * columns)


def _invalid_in_the_grids_crs(source: Shapes, grid: Grid) -> np.ndarray:
    """For each path, whether a vertex is no number, or a slanting edge comes from too far to be placed exactly.

    An edge along a row or column is exact from any distance, so a huge box may stand for "everywhere".
    """
    boxes = source.boxes()
    is_invalid = ~np.isfinite(boxes).all(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = _is_far(*grid.to_cells(boxes[:, [LOW_X, HIGH_X]], boxes[:, [LOW_Y, HIGH_Y]])).any(axis=1)
        for path in np.flatnonzero(is_far & ~is_invalid).tolist():
            vertices = source.path(path)
            columns, rows = grid.to_cells(vertices[:, X], vertices[:, Y])
            is_far_vertex = _is_far(columns, rows)
            slants = (columns[1:] != columns[:-1]) & (rows[1:] != rows[:-1])
            is_invalid[path] = (slants & (is_far_vertex[1:] | is_far_vertex[:-1])).any()
    return is_invalid


def _is_far(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(columns), np.abs(rows)) > _FURTHEST_CELLS


def _invalid_in_another_crs(source: Shapes, source_crs: str) -> np.ndarray:
    """For each path, whether it is off the Earth, as when metres are said to be degrees."""
    boxes = source.boxes()
    turn = crs.full_turn(source_crs)
    limit = 2 * turn if turn else _FURTHEST_METRES / crs.metres_per_unit(source_crs)
    is_invalid = ~(np.abs(boxes) <= limit).all(axis=1)
    if turn:
        is_invalid |= (boxes[:, LOW_Y] > turn / 4) | (boxes[:, HIGH_Y] < -turn / 4)  # Wholly beyond a pole.
    return is_invalid


def _oddest_vertex(vertices: np.ndarray) -> str:
    """In words, the first that is no number, or else the furthest from the origin."""
    x, y = vertices[np.abs(vertices[:, [X, Y]]).max(axis=1).argmax(), [X, Y]]  # NaN counts as the largest.
    return f"({x:.10g}, {y:.10g})".replace("nan", "NaN")


def _without(shapes: Shapes, owners: np.ndarray) -> Shapes:
    if not len(owners):
        return shapes
    is_kept = ~np.isin(shapes.paths[:, OWNER], owners)
    return shapes.where(is_kept)


def _in_chunks(shapes: Shapes) -> list[np.ndarray]:
    """Views of the vertices that are small enough for the processor's cache, in which snapping is 2.5 times as fast."""
    starts = range(0, len(shapes.points), _VERTICES_PER_CHUNK)
    return [shapes.points[start : start + _VERTICES_PER_CHUNK] for start in starts]


def _move_to_cells(grid: Grid, points: np.ndarray) -> None:
    points[:, 0], points[:, 1] = grid.to_cells(points[:, 0], points[:, 1])


def _snap(points: np.ndarray) -> None:
    """Move vertices in place onto the borders and centre lines that they miss by rounding only."""
    cells = points[:, :2]
    nearest = np.rint(cells * 2) / 2
    cells[:] = np.where(np.abs(cells - nearest) < _SNAP, nearest, cells).clip(-_FAR, _FAR)


def _set_margins(shapes: Shapes, widths: Widths, grid: Grid) -> None:
    """Note on each line and point how many cells its width can reach. Changes `shapes`."""
    paths = shapes.paths
    wide = np.flatnonzero((paths[:, PART] == OPEN) & (widths.radii[paths[:, OWNER]] > 0))
    radii = widths.radii[paths[wide, OWNER]]
    boxes = shapes.boxes()[wide]
    outer_rows = np.stack([boxes[:, LOW_Y], boxes[:, HIGH_Y]]).clip(0, grid.height - 1)
    # Cells narrow towards the poles, so look again as far out as the first answer reaches.
    rows_reached = radii * widths.lengths.cells_per_metre(outer_rows)[..., 1] + 1
    outer_rows[0] -= rows_reached[0]
    outer_rows[1] += rows_reached[1]
    per_metre = widths.lengths.cells_per_metre(outer_rows)
    most_per_metre = np.maximum(per_metre[..., 0], per_metre[..., 1]).max(axis=0)
    paths[wide, MARGIN] = np.minimum(radii * most_per_metre + 1, _WIDEST)


def near_owners(shapes: Shapes, grid: Grid, count: int) -> np.ndarray:
    """For each of `count` owners of placed shapes, whether it lies on the grid or within NEAR_CELLS of it."""
    near = grid.window.grown(NEAR_CELLS)
    is_near = reaching(shapes.points, shapes.paths, near.top, near.left, near.bottom, near.right)
    return occurring(shapes.paths[is_near, OWNER], count)


def within(window: Window, shapes: Shapes) -> Shapes | None:
    """What matters of placed shapes to a window; None if nothing does."""
    if not len(shapes.paths):
        return None
    return clip(shapes, window.top, window.left, window.bottom, window.right)


def window_around(shapes: Shapes) -> Window:
    """The smallest that holds every vertex of some placed shapes, of which there must be one."""
    boxes = np.floor(shapes.boxes())
    return Window.around(boxes[:, [LOW_Y, HIGH_Y]], boxes[:, [LOW_X, HIGH_X]])
