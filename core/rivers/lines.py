"""The lines of the rivers, as they were drawn and as they lie on the DEM.

The vertices of all lines are numbered in one sequence. A *position* is such a number, or lies between two for a place
between vertices. It travels as the Z of the placed lines, so a place on the DEM can be traced back to its line however
reprojecting has cut that up.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Grid
from ..engine.geometry import Placer, Widths, shapes_of
from ..errors import TerraburnError
from ..features.source import Features
from ..feedback import Feedback
from ..kernels.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, Z, vertex_counts
from ..kernels.summaries import occurring


@dataclass(frozen=True)
class Lines:
    """Each part of a feature is a line."""

    # An entry per line:
    features: np.ndarray
    firsts: np.ndarray  # The position of its first vertex.
    lasts: np.ndarray
    # An entry per part of a feature:
    is_line: np.ndarray  # If not, it is a point.
    features_of_parts: np.ndarray

    drawn: np.ndarray  # The x and y of each vertex, in the CRS of the features.
    placed: Shapes  # In cells, owned by features.
    # An entry per feature:
    has_line: np.ndarray
    has_failed: np.ndarray  # It could not be placed, which a warning has told of.

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The line that each position lies on."""
        return np.searchsorted(self.firsts, positions, side="right") - 1

    def features_with(self, is_such_a_line: np.ndarray) -> np.ndarray:
        """For each feature, whether it has such a line."""
        return occurring(self.features[is_such_a_line], len(self.has_line))


def lines_of(features: Features, name: str, grid: Grid, widths: Widths | None, feedback: Feedback) -> Lines:
    parts = shapes_of(features, with_z=True)
    is_line = vertex_counts(parts.paths) > 1
    _refuse_other_shapes(parts, is_line, name)
    own = parts.where(is_line)
    own.points[:, Z] = np.arange(len(own.points))
    owners, firsts, lasts = own.paths[:, OWNER].copy(), own.paths[:, FIRST].copy(), own.paths[:, STOP] - 1
    drawn = own.points[:, :Z].copy()  # Placing overwrites them.

    count = len(features.geometries)
    feedback.advance()
    placed, failed = Placer(features, name, grid, feedback, widths).place(own)
    has_line = occurring(owners, count)
    has_failed = occurring(failed, count)
    return Lines(owners, firsts, lasts, is_line, parts.paths[:, OWNER].copy(), drawn, placed, has_line, has_failed)


def _refuse_other_shapes(parts: Shapes, is_line: np.ndarray, name: str) -> None:
    polygons = parts.paths[parts.paths[:, PART] != OPEN, OWNER]
    if len(polygons):
        raise TerraburnError(
            f"RIVERS must be lines, and feature number {polygons[0] + 1} of '{name}' is a polygon. "
            "Give the centre lines as RIVERS, and the polygons of wide rivers as WATER."
        )
    if len(is_line) and not is_line.any():
        raise TerraburnError(f"RIVERS must be lines, and '{name}' has only points. Join them with Points to path.")
