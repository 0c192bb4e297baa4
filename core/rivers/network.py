"""The lines of the rivers as a network: reaches that run from junction to junction over the river cells.

The vertices of all lines are numbered in one sequence. A position is such a number, or lies between two. It travels as
the Z of the placed lines, so a place on the DEM can be traced back to its line however reprojecting has cut that up.

Junctions decide which way lines flow, and nothing else: levels pass wherever lines share a cell. Shared cells would be
a poor basis for directions, since two sources in one cell would join two catchments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.runner import Runner, run_here, run_one_here
from ..errors import TerraburnError
from ..features.placing import Placer, Widths, shapes_of
from ..features.source import Features
from ..feedback import Feedback
from ..geo.grid import Grid, Window
from ..geo.measures import cell_metres
from ..kernels.geometry.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, X, Y, Z, vertex_counts
from ..kernels.rivers.junctions import Touches, touches
from ..kernels.rivers.network import (
    ReachNodes,
    cells_in,
    most_visits,
    numbered_cells,
    reach_nodes,
    rows_and_columns,
    visits,
)
from ..kernels.runs import END, ID, ROW, START, ranges
from ..kernels.statistics.summaries import occurring
from ..kernels.union_find import bridges, components, join_pairs

ROUNDING_CELLS = 0.002  # An end this near to a line lies on it.
# A loose end may miss the line of another network by the smaller of these.
LOOSE_CELLS, LOOSE_METRES = 0.1, 1.0
MOST_VISITS = 2**30  # Leaves room for the nodes outside the grid, within what int32 holds.


@dataclass(frozen=True)
class Lines:
    """The rivers as they were drawn and as they lie on the DEM. Each part of a feature is a line."""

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


@dataclass(frozen=True)
class RiverCells:
    """They are few beside a DEM's cells, so all are held in memory. A cell's index here is its number as a node."""

    keys: np.ndarray  # For each cell, row * width + column, in rising order.
    extent: Window  # That of the grid.

    def __len__(self) -> int:
        return len(self.keys)

    def any_in(self, window: Window) -> bool:
        return len(self._within(window, most=1)) > 0

    def within(self, window: Window) -> np.ndarray:
        """The cells in a window of the grid, in order."""
        return self._within(window, most=len(self))

    def under(self, runs: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The cells under each run in turn, and the id of each one's run. The runs count from the window's corner."""
        row_starts = (runs[:, ROW].astype(np.int64) + window.top) * self.extent.width + window.left
        firsts = self.keys.searchsorted(row_starts + runs[:, START])
        counts = self.keys.searchsorted(row_starts + runs[:, END]) - firsts
        return ranges(firsts, counts), runs[:, ID].repeat(counts)

    def subset(self, cells: np.ndarray) -> RiverCells:
        """Cells can be looked up in it only if these are in order."""
        return RiverCells(self.keys[cells], self.extent)

    def rows_and_columns(self) -> tuple[np.ndarray, np.ndarray]:
        return rows_and_columns(self.keys, self.extent.width)

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of each, in cells."""
        rows, columns = self.rows_and_columns()
        return columns + 0.5, rows + 0.5

    def _within(self, window: Window, most: int) -> np.ndarray:
        return cells_in(self.keys, self.extent.width, window.top, window.left, window.bottom, window.right, most)


@dataclass(frozen=True)
class Network:
    cells: RiverCells
    reach_nodes: ReachNodes
    # A row per reach, in the order of the lines:
    junctions: np.ndarray  # Those that it was drawn FROM and TO.
    lines: np.ndarray
    cell_counts: np.ndarray  # How often it enters a cell.
    junction_count: int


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


def trace(lines: Lines, grid: Grid, runner: Runner, feedback: Feedback) -> Network:
    tasks: list[Callable[[], Any]] = [partial(_visits_of, lines, grid), partial(_splits_of, lines, grid)]
    visited, splits = run_here(tasks, runner, feedback)
    return run_one_here(partial(_network_of, lines, visited, splits), runner, feedback)


def _network_of(lines: Lines, visited: _Visits, splits: _Splits) -> Network:
    line_of_split = lines.at(splits.positions)
    first_splits = np.flatnonzero(line_of_split[:-1] == line_of_split[1:])
    splits_of_reaches = np.column_stack([first_splits, first_splits + 1])
    junctions = splits.junctions[splits_of_reaches]
    reach_lines = line_of_split[first_splits]

    visit_of_split = visited.positions.searchsorted(splits.positions, side="right") - 1
    visits_of_reaches = visit_of_split[splits_of_reaches]
    own_firsts = visited.positions.searchsorted(lines.firsts)[reach_lines]
    cell_count = len(visited.cells)
    reaches = reach_nodes(visited.nodes, visits_of_reaches, own_firsts, junctions, cell_count, splits.junction_count)
    outside = np.flatnonzero(reaches.nodes >= cell_count)
    cell_counts = np.diff(reaches.firsts - outside.searchsorted(reaches.firsts))
    return Network(visited.cells, reaches, junctions, reach_lines, cell_counts, splits.junction_count)


class _Visits(NamedTuple):
    """Those of all lines in the order of their positions, with the cells numbered."""

    cells: RiverCells
    nodes: np.ndarray  # For each visit, or OUTSIDE.
    positions: np.ndarray


def _visits_of(lines: Lines, grid: Grid) -> _Visits:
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
    return _Visits(RiverCells(keys, grid.window), nodes, positions)


class _Splits(NamedTuple):
    """The places at which lines are split into reaches, in order. The ends of every line are among them."""

    positions: np.ndarray
    junctions: np.ndarray  # Numbered in the order of their coordinates.
    junction_count: int


def _splits_of(lines: Lines, grid: Grid) -> _Splits:
    """A junction is the end of a line, a vertex that lines share, or a place where an end touches a line."""
    place_of = _places(lines.drawn)
    is_end = np.zeros(len(place_of), bool)
    is_end[lines.firsts] = is_end[lines.lasts] = True
    is_shared = np.bincount(place_of)[place_of] > 1
    vertices = np.flatnonzero(is_end | is_shared)
    found = _touches(lines, place_of, is_end, _is_loose(lines, place_of, vertices), grid)
    touching_ends, touched = _meant(found, lines, place_of, vertices)

    all_positions = np.concatenate([vertices, touched])
    positions, splits = np.unique(all_positions, return_inverse=True)
    places, place_numbers = np.unique(place_of[np.concatenate([vertices, touching_ends])], return_inverse=True)
    # The places come first among the members of the sets, so they give a set its number.
    sets = components(np.column_stack([place_numbers, len(places) + splits]), len(places) + len(positions))
    return _Splits(positions, sets[len(places) :].astype(np.int64), int(sets.max(initial=-1)) + 1)


def _places(points: np.ndarray) -> np.ndarray:
    """For each vertex its *place*: a number that follows the coordinates, and so not the order of the features.

    Few places share their x with another, so this sorts by x alone first. That is 2 to 3 times as fast as `np.unique`.
    """
    order = np.argsort(points[:, X])
    x, y = points[order, X], points[order, Y]
    has_new_x = _differs_from_previous(x)
    x_numbers = np.cumsum(has_new_x)
    mixed = x_numbers[~has_new_x & _differs_from_previous(y)]
    unsorted = np.flatnonzero(np.bincount(mixed, minlength=len(x) + 1)[x_numbers])
    in_order = unsorted[np.lexsort((y[unsorted], x[unsorted]))]
    order[unsorted], y[unsorted] = order[in_order], y[in_order]

    is_new = has_new_x | _differs_from_previous(y)
    places = np.empty(len(points), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return places


def _differs_from_previous(numbers: np.ndarray) -> np.ndarray:
    differs = np.ones(len(numbers), bool)
    differs[1:] = numbers[1:] != numbers[:-1]
    return differs


def _is_loose(lines: Lines, place_of: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """For each place of these vertices, whether its segments all lead to one other place, as those of duplicates do."""
    line_of_vertex = lines.at(vertices)
    before = np.maximum(vertices - 1, lines.firsts[line_of_vertex])
    after = np.minimum(vertices + 1, lines.lasts[line_of_vertex])
    here = np.tile(place_of[vertices], 2)
    there = place_of[np.concatenate([before, after])]
    here, there = here[here != there], there[here != there]

    one_neighbour = np.zeros(len(place_of), np.int64)
    one_neighbour[here] = there
    is_loose = np.ones(len(place_of), bool)
    is_loose[here[there != one_neighbour[here]]] = False
    return is_loose


def _touches(lines: Lines, place_of: np.ndarray, is_end: np.ndarray, is_loose: np.ndarray, grid: Grid) -> Touches:
    """The ends that touch a line or nearly do, by their vertex."""
    placed = lines.placed
    ends = placed.points[np.concatenate([placed.paths[:, FIRST], placed.paths[:, STOP] - 1])]
    vertices = ends[:, Z].astype(np.int64)
    # The others are where placing has cut a line.
    is_drawn_end = (vertices == ends[:, Z]) & is_end[vertices]
    ends, vertices = ends[is_drawn_end], vertices[is_drawn_end]
    paths = np.tile(np.arange(len(placed.paths)), 2)[is_drawn_end]
    places, one_per_place = np.unique(place_of[vertices], return_index=True)

    loose_cells = max(min(LOOSE_CELLS, LOOSE_METRES / float(cell_metres(grid).max())), ROUNDING_CELLS)
    tolerances = np.where(is_loose[places], loose_cells, ROUNDING_CELLS)
    found = touches(placed, ends[one_per_place], paths[one_per_place], tolerances, grid.height)
    return found._replace(ends=vertices[one_per_place[found.ends]])


def _meant(found: Touches, lines: Lines, place_of: np.ndarray, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends and positions of the touches that are junctions. `vertices` are those where lines may meet besides.

    Gaps are closed from the narrowest up, and only between networks that are still apart. Otherwise an end would join
    its own line wherever that bends or has close vertices.
    """
    line_of_vertex = lines.at(vertices)
    one_line_at = np.zeros(len(place_of), np.int64)
    one_line_at[place_of[vertices]] = line_of_vertex
    networks = np.arange(len(lines.firsts), dtype=np.int32)
    join_pairs(networks, np.column_stack([line_of_vertex, one_line_at[place_of[vertices]]]))

    order = np.argsort(found.gaps, kind="stable")
    ends, positions, gaps = (column[order] for column in found)
    is_bridge = bridges(networks, np.column_stack([lines.at(ends), lines.at(positions)]))
    is_meant = is_bridge | (gaps <= ROUNDING_CELLS)
    return ends[is_meant], positions[is_meant]
