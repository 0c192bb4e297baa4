"""Densifying straight edges, which are curves on the grid.

OGR and GEOS densify by a fixed length, which would have to suit the worst place on the map. Here an edge is cut into
thirds only for as long as it strays, which also finds the exact place where it leaves the map. A polygon's edge is also
cut until no cell's centre lies between it and its curve. A bound on the curvature spares short edges the test.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.geometry.densify import doubtful_edges, too_curved
from ...kernels.geometry.shapes import FIRST, STOP, Shapes
from ..geometry import Bounds

MOST_CUTS = 30  # Narrows 500 km down to nanometres.
_EDGES_AT_ONCE = 2**16
# An edge that still has this many pieces to cut, after this many cuts, is following noise rather than a curve.
_NOISY_PIECES, _NOISY_CUTS = 500, 7


class Bend(NamedTuple):
    """The most cells by which an edge strays from a straight line, per square of its length."""

    by_source_length: float
    by_cells: float


UNKNOWN_BEND = Bend(np.inf, np.inf)


class _Pieces(NamedTuple):
    """Pieces of edges, an entry each."""

    edge: np.ndarray  # The index of the edge's first vertex.
    position: np.ndarray  # Where on the edge the piece starts, for sorting: in base 3, a digit for each cut.
    source: np.ndarray  # Its start and end in the source CRS, with Z if there is one.
    cells: np.ndarray  # Its start and end on the grid.


class _Vertices(NamedTuple):
    """Vertices to add to edges, an entry each."""

    edge: np.ndarray
    position: np.ndarray
    points: np.ndarray


@dataclass
class Densifier:
    """Adds vertices to edges until straight segments between them follow their curves on the grid."""

    to_cells: Callable[[np.ndarray], np.ndarray]  # From source points, with NaN for those that have no place.
    bounds: Bounds  # In cells. Elsewhere a curve is followed only roughly.
    finest: float  # In source units. A shorter piece is left as it is, unless it jumps.
    least_jump: float  # In cells. What stays longer however finely it is cut has jumped to another side of the map.
    minds_centres: bool  # See `too_curved`.
    may_be_noisy: bool  # Projections are, at the very edge of the Earth.
    bend: Bend = UNKNOWN_BEND

    def densify(self, shapes: Shapes) -> Shapes:
        """The same paths in cells, with their Z. A vertex of NaN marks a jump, or a stretch without a place.

        An edge gets the same vertices whichever path it is in, and whichever way it runs.
        """
        source = shapes.points
        cells = self.to_cells(source[:, :2])
        points = np.column_stack([cells, source[:, 2:]]) if source.shape[1] > 2 else cells
        edges = doubtful_edges(source, cells, shapes.paths, self.bend, self.bounds, self.minds_centres)
        added: list[_Vertices] = []
        for start in range(0, len(edges), _EDGES_AT_ONCE):
            some = edges[start : start + _EDGES_AT_ONCE]
            ends = np.column_stack([some, some + 1])
            added += self._refine(_Pieces(some, np.zeros(len(some), np.int64), source[ends], cells[ends]))
        return _with_vertices(Shapes(points, shapes.paths), added)

    def _refine(self, pieces: _Pieces) -> list[_Vertices]:
        """Cut into thirds the pieces that are too curved, and those thirds again, until none is."""
        added: list[_Vertices] = []
        for cut in range(MOST_CUTS):
            source, cells = self._thirds(pieces)
            is_long = np.linalg.norm(source[:, 3, :2] - source[:, 0, :2], axis=1) > self.finest
            is_cut = too_curved(cells, self.bounds, self.minds_centres) & (is_long | self._jumps(pieces))
            if self.may_be_noisy and cut >= _NOISY_CUTS:
                _, edge_numbers = np.unique(pieces.edge, return_inverse=True)
                cuts_per_edge = np.bincount(edge_numbers, is_cut)
                is_noise = is_cut & (cuts_per_edge[edge_numbers] > _NOISY_PIECES)
                added.append(_marks(pieces, is_noise & self._jumps(pieces)))
                is_cut &= ~is_noise
            if not is_cut.any():
                return added
            source, cells, edges = source[is_cut], cells[is_cut], pieces.edge[is_cut]
            positions = pieces.position[is_cut, None] + np.arange(3, dtype=np.int64) * 3 ** (MOST_CUTS - cut)
            inner_points = np.concatenate([cells[:, 1:3], source[:, 1:3, 2:]], axis=2)
            added.append(_Vertices(edges.repeat(2), positions[:, 1:].ravel(), np.concatenate(inner_points)))
            pieces = _Pieces(edges.repeat(3), positions.ravel(), _as_three(source), _as_three(cells))
        return [*added, _marks(pieces, self._jumps(pieces))]

    def _thirds(self, pieces: _Pieces) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's four points from start to end, in the source CRS and on the grid.

        A midpoint alone would miss an S-shaped curve, as a line makes that crosses the equator on Mercator's map.
        """
        start, end = pieces.source[:, 0], pieces.source[:, 1]
        with np.errstate(invalid="ignore"):  # Z may be infinite.
            third = (end - start) / 3
            source = np.stack([start, start + third, end - third, end], axis=1)
        inner = self.to_cells(source[:, 1:3, :2].reshape(-1, 2)).reshape(-1, 2, 2)
        return source, np.concatenate([pieces.cells[:, :1], inner, pieces.cells[:, 1:]], axis=1)

    def _jumps(self, pieces: _Pieces) -> np.ndarray:
        return np.linalg.norm(pieces.cells[:, 1] - pieces.cells[:, 0], axis=1) > self.least_jump


def _marks(pieces: _Pieces, is_marked: np.ndarray) -> _Vertices:
    """A vertex of NaN within each of the marked pieces."""
    points = np.full((np.count_nonzero(is_marked), pieces.source.shape[2]), np.nan)
    return _Vertices(pieces.edge[is_marked], pieces.position[is_marked] + 1, points)


def _as_three(points: np.ndarray) -> np.ndarray:
    """From four points for each piece, the start and end of each of its thirds."""
    return points[:, [[0, 1], [1, 2], [2, 3]]].reshape(-1, 2, points.shape[2])


def _with_vertices(shapes: Shapes, added: list[_Vertices]) -> Shapes:
    if not added:
        return shapes
    edges, positions, points = (np.concatenate(column) for column in zip(*added))
    order = np.lexsort((positions, edges))
    edges = edges[order]
    paths = shapes.paths.copy()
    paths[:, FIRST : STOP + 1] += np.searchsorted(edges, paths[:, FIRST : STOP + 1])
    return Shapes(np.insert(shapes.points, edges + 1, points[order], axis=0), paths)
