"""The lines as reaches, which run from junction to junction over the river cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..earth.grid import Grid
from ..errors import TerraburnError
from ..kernels.rivers.cells import numbered_cells
from ..kernels.rivers.courses import Courses, courses
from ..kernels.rivers.visits import most_visits, visits
from .cells import RiverCells
from .junctions import Breaks
from .lines import Lines

MOST_VISITS = 2**30  # Leaves room for the nodes outside the grid, within what int32 holds.


@dataclass(frozen=True)
class Network:
    cells: RiverCells
    courses: Courses
    # A row per reach, in the order of the lines:
    junctions: np.ndarray  # Those that it was drawn FROM and TO.
    lines: np.ndarray
    cell_counts: np.ndarray  # How often it enters a cell.
    junction_count: int


class Track(NamedTuple):
    """The `Visits` of all lines in the order of their positions, with the cells numbered."""

    cells: RiverCells
    nodes: np.ndarray  # For each visit, or OUTSIDE.
    positions: np.ndarray


def network_of(lines: Lines, track: Track, breaks: Breaks) -> Network:
    line_of_break = lines.at(breaks.positions)
    first_breaks = np.flatnonzero(line_of_break[:-1] == line_of_break[1:])
    breaks_of_reaches = np.column_stack([first_breaks, first_breaks + 1])
    junctions = breaks.junctions[breaks_of_reaches]
    reach_lines = line_of_break[first_breaks]

    visit_of_break = track.positions.searchsorted(breaks.positions, side="right") - 1
    visits_of_reaches = visit_of_break[breaks_of_reaches]
    own_firsts = track.positions.searchsorted(lines.firsts)[reach_lines]
    cell_count = len(track.cells)
    reaches = courses(track.nodes, visits_of_reaches, own_firsts, junctions, cell_count, breaks.junction_count)
    outside = np.flatnonzero(reaches.nodes >= cell_count)
    cell_counts = np.diff(reaches.firsts - outside.searchsorted(reaches.firsts))
    return Network(track.cells, reaches, junctions, reach_lines, cell_counts, breaks.junction_count)


def track_of(lines: Lines, grid: Grid) -> Track:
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
    keys, nodes = numbered_cells(cells, grid.height, grid.width)
    return Track(RiverCells(keys, grid.window), nodes, positions)
