"""River cells as *gauges*: points that give their level to the cells to which they are the nearest."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..earth.grid import Window
from ..earth.measures import Ruler
from ..kernels.nearest import nearest
from ..kernels.places import Places
from ..kernels.rivers.neighbours import narrow_by_neighbours
from ..kernels.rulers import MOST_DOUBT, step_at
from ..kernels.shapes import Point, Z
from ..kernels.spreading import boxes_of
from ..kernels.summaries import lowest_by
from .cells import RiverCells

_ANY_DISTANCE = 2**40  # As the margin of a point.
_SPARE_DOUBT = 0.01  # By which the ruler that thins the gauges may differ from the one that measures them.


class Gauges(NamedTuple):
    """A gauge serves only the cells of its owner."""

    points: np.ndarray  # A row (x, y, level) for each.
    owners: np.ndarray  # In rising order.

    @staticmethod
    def at(cells: RiverCells, levels: np.ndarray, owners: np.ndarray) -> Gauges:
        """Those of the cells that have a level."""
        points = np.column_stack([*cells.centres(), levels])
        return Gauges(points, owners.astype(np.int64)).where(~np.isnan(levels))

    def where(self, is_kept: np.ndarray) -> Gauges:
        return self if is_kept.all() else Gauges(self.points[is_kept], self.owners[is_kept])

    def may_serve(self, window: Window, ruler: Ruler) -> np.ndarray:
        """For each, whether it may be the nearest of its owner to some cell of a window."""
        doubt = ruler.drift * (window.height + window.width) + _SPARE_DOUBT
        if doubt >= MOST_DOUBT:
            return np.ones(len(self.owners), bool)
        centre = Point(window.left + window.width / 2, window.top + window.height / 2)
        to_metres = np.reshape(step_at(ruler, centre), (2, 2)).T
        metres = np.linalg.norm((self.points[:, :Z] - centre) @ to_metres, axis=1)
        corners = np.array([[window.width, window.height], [window.width, -window.height]]) / 2
        to_corner = np.linalg.norm(corners @ to_metres, axis=1).max()

        owners, numbers = np.unique(self.owners, return_inverse=True)
        # No cell is further than this from the gauge that is the nearest to the centre.
        furthest = lowest_by(numbers, metres, len(owners))[numbers] + to_corner
        return metres - to_corner <= furthest * (1 + doubt) / (1 - doubt)

    def finder(self, ruler: Ruler, window: Window, margin: float = _ANY_DISTANCE) -> Callable[[np.ndarray], Places]:
        """A function that finds the nearest gauge for each cell of some runs, and of equally near ones the lowest.

        The runs have the owner as id, and are sorted by it. A gauge that is more than `margin` rows or columns from a
        cell may be overlooked.
        """
        each = np.arange(len(self.owners))
        pieces = np.column_stack([each, each, self.owners, np.full(len(each), math.ceil(margin))])
        boxes = boxes_of(self.points, pieces, np.full(len(each), float(margin)))
        if _are_rectangles(ruler):
            narrow_by_neighbours(self.points, self.owners, boxes)
        return lambda runs: nearest(self.points, pieces, runs, ruler, window, boxes)


def _are_rectangles(ruler: Ruler) -> bool:
    """Whether rows and columns cross at right angles."""
    along_rows, along_columns = ruler.knots[..., 0], ruler.knots[..., 1]
    return not (along_rows * along_columns).sum(axis=-1).any()
