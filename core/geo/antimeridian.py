"""Shapes on a map that repeats, as longitudes do: -170 and 190 are one place."""

from __future__ import annotations

import numpy as np

from ..kernels.geometry.shapes import MARGIN, OPEN, OWNER, PART, Shapes
from .geometry import Bounds

_MOST_PERIODS = 3


def repeats_within(shapes: Shapes, period: np.ndarray, bounds: Bounds) -> Shapes:
    """Each repeat of a path whose box, with its margin, meets the bounds.

    `period` is the move in x and y from one repeat to the next, and zero if the map has none.
    """
    index, moves = _repeats_meeting(shapes, period, bounds)
    if not moves.any():
        return shapes.select(index)

    # Each repeat of a polygon is a part of its own, so that two which overlap do not cancel.
    parts = shapes.paths[index, PART]
    repeat_parts = parts * (2 * _MOST_PERIODS + 1) + (moves + _MOST_PERIODS)
    parts = np.where(parts == OPEN, OPEN, repeat_parts)
    order = np.lexsort((index, parts, shapes.paths[index, OWNER]))
    selected = shapes.select(index[order])
    copies = Shapes(selected.points.copy(), selected.paths.copy())
    copies.paths[:, PART] = parts[order]
    copies.points[:, :2] += copies.per_vertex(moves[order, None] * period)
    return copies


def _repeats_meeting(shapes: Shapes, period: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """For each such repeat, the index of its path, and by how many periods it is moved."""
    boxes = shapes.boxes()
    margins = shapes.paths[:, MARGIN, None]
    lows = boxes[:, :2] - margins
    highs = boxes[:, 2:] + margins
    lowest = lows.min(axis=0, initial=np.inf)
    highest = highs.max(axis=0, initial=-np.inf)
    most = _MOST_PERIODS if period.any() else 0
    indexes, moves = [], []
    for periods in range(-most, most + 1):
        # Moving the bounds back is cheaper than moving all boxes forward.
        start = bounds[:2] - periods * period
        end = bounds[2:] - periods * period
        if periods == 0:
            meets = (highs >= start) & (lows <= end)
        elif ((highest > start) & (lowest < end)).all():
            meets = (highs > start) & (lows < end)  # A further repeat that only touches the bounds adds nothing.
        else:
            continue
        indexes.append(np.flatnonzero(meets[:, 0] & meets[:, 1]))
        moves.append(np.full(len(indexes[-1]), periods))
    return np.concatenate(indexes), np.concatenate(moves)
