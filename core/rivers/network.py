"""The lines as reaches, which run from junction to junction over the river cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Grid
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels.rivers.courses import Courses, courses, numbered_cells
from ..kernels.rivers.visits import Visits, most_visits, visits
from .cells import RiverCells
from .junctions import breaks_of
from .lines import Lines

MOST_VISITS = 2**30  # Leaves room for the nodes outside the grid, within what int32 holds.


@dataclass(frozen=True)
class Network:
    cells: RiverCells
    courses: Courses
    # A row per reach, in the order of the lines:
    junctions: np.ndarray  # At its START and its END.
    lines: np.ndarray
    cell_counts: np.ndarray  # How often it enters a cell.
    junction_count: int


def network_of(lines: Lines, grid: Grid, feedback: Feedback) -> Network:
    breaks = breaks_of(lines, grid)
    line_of_break = lines.at(breaks.positions)
    first_breaks = np.flatnonzero(line_of_break[:-1] == line_of_break[1:])
    breaks_of_reaches = np.column_stack([first_breaks, first_breaks + 1])
    junctions = breaks.junctions[breaks_of_reaches]
    reach_lines = line_of_break[first_breaks]
    feedback.advance(0.3)

    cells, positions = _visits(lines, grid)
    visit_of_break = positions.searchsorted(breaks.positions, side="right") - 1
    own_firsts = positions.searchsorted(lines.firsts)[reach_lines]
    del positions  # For the sake of memory.
    feedback.advance(0.6)

    keys, nodes = numbered_cells(cells, grid.height, grid.width)
    feedback.advance(0.9)
    visits_of_reaches = visit_of_break[breaks_of_reaches]
    reaches = courses(nodes, visits_of_reaches, own_firsts, junctions, len(keys), breaks.junction_count)
    cell_counts = np.add.reduceat(reaches.nodes < len(keys), reaches.firsts[:-1], dtype=np.int64)
    return Network(RiverCells(keys, grid.window), reaches, junctions, reach_lines, cell_counts, breaks.junction_count)


def _visits(lines: Lines, grid: Grid) -> Visits:
    """In the order of their positions."""
    placed = lines.placed
    room = most_visits(placed.points, placed.paths, grid.height, grid.width)
    if room > MOST_VISITS:
        raise TerraburnError(
            f"The rivers pass through up to {room:,} cells, and the limit is {MOST_VISITS:,}. "
            "Burn one group of basins at a time."
        )
    cells, positions = visits(placed, grid.window.shape, room)
    if (positions[1:] < positions[:-1]).any():  # On a map that repeats, the pieces of a line come in any order.
        order = np.argsort(positions, kind="stable")
        cells, positions = cells[order], positions[order]
    return Visits(cells, positions)
