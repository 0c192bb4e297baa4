"""Shapes on a map that repeats, as longitudes do: -170 and 190 are one place."""

from __future__ import annotations

import numpy as np

from ..earth.ogr_paths import Bounds
from ..kernels.shapes import MARGIN, OPEN, OWNER, PART, Shapes

MOST_PERIODS = 3


def repeats_within(shapes: Shapes, period: np.ndarray, bounds: Bounds) -> Shapes:
    """Each repeat of a path whose box, with its margin, meets the bounds.

    `period` is the move in x and y from one repeat to the next, and zero if the map has none.
    """
    boxes = shapes.boxes()
    margins = shapes.paths[:, MARGIN, None]
    lows, highs = boxes[:, :2] - margins, boxes[:, 2:] + margins
    lowest, highest = lows.min(axis=0, initial=np.inf), highs.max(axis=0, initial=-np.inf)
    found = []
    for periods in range(-MOST_PERIODS, MOST_PERIODS + 1) if period.any() else [0]:
        start, end = bounds[:2] - periods * period, bounds[2:] - periods * period
        if periods == 0 or ((highest > start) & (lowest < end)).all():
            # A repeat that only touches the bounds adds nothing.
            meets = (highs > start) & (lows < end) if periods else (highs >= start) & (lows <= end)
            paths = np.flatnonzero(meets[:, 0] & meets[:, 1])
            found.append((paths, np.full(len(paths), periods)))
    index, moves = (np.concatenate(column) for column in zip(*found))
    if not moves.any():
        return shapes.select(index)

    # Each repeat of a polygon is a part of its own, so that two which overlap do not cancel.
    parts = shapes.paths[index, PART]
    parts = np.where(parts == OPEN, OPEN, parts * (2 * MOST_PERIODS + 1) + moves + MOST_PERIODS)
    order = np.lexsort((index, parts, shapes.paths[index, OWNER]))
    selected = shapes.select(index[order])
    copies = Shapes(selected.points.copy(), selected.paths.copy())
    copies.paths[:, PART] = parts[order]
    copies.points[:, :2] += copies.per_vertex(moves[order, None] * period)
    return copies
