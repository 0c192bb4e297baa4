"""What both ways of finding the nearest place on some *pieces*, which are rows of `lines.segments`, have in common."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .integers import unsigned
from .jit import inlined, kernel
from .lines import FROM_VERTEX, TO_VERTEX
from .rulers import Ruler, blend, closest_place, step_towards
from .runs import END, ROW, START
from .shapes import Point, Segment, Z, vertex

NO_VERTEX = -1
NO_PIECE = -1


class Picks(NamedTuple):
    """For each cell, its nearest piece and the closest place on that, both by the cell's own step."""

    pieces: np.ndarray  # int64, or NO_PIECE.
    alongs: np.ndarray
    squared_metres: np.ndarray


class Places(NamedTuple):
    """An entry for each cell."""

    metres: np.ndarray  # From the cell's centre.
    levels: np.ndarray  # The Z there, interpolated along the segment.
    vertices: np.ndarray  # int64: the index of the point that the place is, or NO_VERTEX if it lies between two.


@inlined
def segment_of(points: np.ndarray, pieces: np.ndarray, piece: int) -> Segment:
    row = unsigned(piece)
    return Segment(vertex(points, pieces[row, FROM_VERTEX]), vertex(points, pieces[row, TO_VERTEX]))


@inlined
def level_along(from_z: float, to_z: float, along: float) -> float:
    """Blending all the way could miss the last vertex's Z by a rounding error."""
    return to_z if along == 1 else blend(from_z, to_z, along)


@kernel
def end_levels(points: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """A row for each piece, with the Z at its start and at its end."""
    levels = np.empty((len(pieces), 2))
    for piece in range(len(pieces)):
        levels[piece, 0] = points[pieces[piece, FROM_VERTEX], Z]
        levels[piece, 1] = points[pieces[piece, TO_VERTEX], Z]
    return levels


@kernel
def places_of(picks: Picks, points: np.ndarray, pieces: np.ndarray, runs: np.ndarray, ruler: Ruler) -> Places:
    """From the picks for the cells of some runs, which count in the grid's cells. Their arrays are reused."""
    picked, alongs, squares = picks
    cell = unsigned(0)
    for i in range(len(runs)):
        for column in range(runs[i, START], runs[i, END]):
            piece, along, squared_metres = picked[cell], alongs[cell], squares[cell]
            level = np.nan
            point = NO_VERTEX
            if piece != NO_PIECE:
                start, end = pieces[unsigned(piece), FROM_VERTEX], pieces[unsigned(piece), TO_VERTEX]
                if ruler.drift != 0:
                    segment = Segment(vertex(points, start), vertex(points, end))
                    centre = Point(column + 0.5, runs[i, ROW] + 0.5)
                    squared_metres, along, _, _ = closest_place(segment, centre, step_towards(segment, centre, ruler))
                level = level_along(points[unsigned(start), Z], points[unsigned(end), Z], along)
                nearer_end = start if along == 0 else end
                point = NO_VERTEX if 0 < along < 1 else nearer_end
            picked[cell], alongs[cell], squares[cell] = point, level, math.sqrt(squared_metres)
            cell += unsigned(1)
    return Places(squares, alongs, picked)
