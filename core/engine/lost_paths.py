"""Paths whose coordinates cannot be meant, and so lead nowhere on the grid."""

from __future__ import annotations

import numpy as np

from ..earth import crs
from ..earth.grid import Grid
from ..kernels.shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y, Shapes, X, Y

FURTHEST_METRES = 1e10  # No place on Earth has such a coordinate in a projection.
FURTHEST_CELLS = 1e12  # From further away, rounding would move an edge by a noticeable part of a cell.


def lost_in_the_grids_crs(own: Shapes, grid: Grid) -> np.ndarray:
    """For each path, whether a vertex is no number, or a slanting edge comes from too far to be placed exactly.

    An edge along a row or column is exact from any distance, so a huge box may stand for "everywhere".
    """
    boxes = own.boxes()
    is_lost = ~np.isfinite(boxes).all(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = _is_far(*grid.to_cells(boxes[:, [LOW_X, HIGH_X]], boxes[:, [LOW_Y, HIGH_Y]])).any(axis=1)
        for path in np.flatnonzero(is_far & ~is_lost).tolist():
            vertices = own.path(path)
            columns, rows = grid.to_cells(vertices[:, X], vertices[:, Y])
            is_far_vertex = _is_far(columns, rows)
            slants = (columns[1:] != columns[:-1]) & (rows[1:] != rows[:-1])
            is_lost[path] = (slants & (is_far_vertex[1:] | is_far_vertex[:-1])).any()
    return is_lost


def lost_in_another_crs(own: Shapes, own_crs: str) -> np.ndarray:
    """For each path, whether it is off the Earth, as when metres are said to be degrees."""
    boxes = own.boxes()
    turn = crs.full_turn(own_crs)
    limit = 2 * turn if turn else FURTHEST_METRES / crs.metres_per_unit(own_crs)
    is_lost = ~(np.abs(boxes) <= limit).all(axis=1)
    if turn:
        is_lost |= (boxes[:, LOW_Y] > turn / 4) | (boxes[:, HIGH_Y] < -turn / 4)  # Wholly beyond a pole.
    return is_lost


def oddest_vertex(vertices: np.ndarray) -> str:
    """In words, the first that is no number, or else the furthest from the origin."""
    x, y = vertices[np.abs(vertices[:, [X, Y]]).max(axis=1).argmax(), [X, Y]]  # NaN counts as the largest.
    return f"({x:.10g}, {y:.10g})".replace("nan", "NaN")


def _is_far(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(columns), np.abs(rows)) > FURTHEST_CELLS
