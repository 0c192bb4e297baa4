"""The lines as reaches, which run from junction to junction over the river cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..earth.grid import Grid
from ..errors import TerraburnError
from ..feedback import Feedback
from ..kernels.rivers.courses import START, Courses, courses, numbered_cells
from ..kernels.rivers.visits import OUTSIDE, Visits, most_visits, visits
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

    def for_nodes(self, of_cells: np.ndarray) -> np.ndarray:
        """From a number for each river cell: one for each node, with NaN for those outside the grid."""
        outside = np.full(self.courses.node_count - len(of_cells), np.nan)
        return np.concatenate([of_cells, outside])


def network_of(lines: Lines, grid: Grid, feedback: Feedback) -> Network:
    visited = _visits(lines, grid)
    feedback.advance(0.2)
    breaks = breaks_of(lines, grid)
    feedback.advance(0.5)

    line_of_break = lines.at(breaks.positions)
    first_breaks = np.flatnonzero(line_of_break[:-1] == line_of_break[1:])
    breaks_of_reaches = np.column_stack([first_breaks, first_breaks + 1])
    visit_of_break = np.searchsorted(visited.positions, breaks.positions, side="right") - 1
    junctions = breaks.junctions[breaks_of_reaches]

    keys, nodes = numbered_cells(visited.cells)
    feedback.advance(0.8)
    reaches = courses(nodes, visit_of_break[breaks_of_reaches], junctions, len(keys), breaks.junction_count)
    cell_counts = np.add.reduceat(reaches.nodes < len(keys), reaches.firsts[:-1], dtype=np.int64)
    reach_lines = line_of_break[breaks_of_reaches[:, START]]
    return Network(RiverCells(keys, grid.width), reaches, junctions, reach_lines, cell_counts, breaks.junction_count)


def _visits(lines: Lines, grid: Grid) -> Visits:
    """In the order of their positions. Each line is outside the grid just before it starts."""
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
    before_lines = lines.firsts - 0.5
    places = np.searchsorted(positions, before_lines)
    return Visits(np.insert(cells, places, OUTSIDE), np.insert(positions, places, before_lines))
