"""Where lines meet. This decides which way they flow, and nothing else: levels pass wherever lines share a cell.

Shared cells would be a poor basis for directions, since two sources in one cell would join two catchments.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..earth.grid import Grid
from ..earth.surfaces import cell_metres
from ..kernels.rivers.touches import Touches, touches
from ..kernels.shapes import FIRST, STOP, X, Y, Z
from ..kernels.union_find import bridges, components, join_pairs
from .lines import Lines

ROUNDING_CELLS = 0.002  # An end this near to a line lies on it.
# A loose end may miss the line of another network by the smaller of these.
LOOSE_CELLS, LOOSE_METRES = 0.1, 1.0


class Breaks(NamedTuple):
    """The places on lines that lie in a junction, in order. The ends of every line are among them."""

    positions: np.ndarray
    junctions: np.ndarray  # Numbered in the order of their coordinates.
    junction_count: int


def breaks_of(lines: Lines, grid: Grid) -> Breaks:
    """A junction is the end of a line, a vertex that lines share, or a place where an end touches a line."""
    place_of = _places(lines.drawn)
    is_end = np.zeros(len(place_of), bool)
    is_end[lines.firsts] = is_end[lines.lasts] = True
    is_shared = np.bincount(place_of)[place_of] > 1
    vertices = np.flatnonzero(is_end | is_shared)
    found = _touches(lines, place_of, is_end, _is_loose(lines, place_of, vertices), grid)
    touching_ends, touched = _meant(found, lines, place_of, vertices)

    all_positions = np.concatenate([vertices, touched])
    positions, breaks = np.unique(all_positions, return_inverse=True)
    places, place_numbers = np.unique(place_of[np.concatenate([vertices, touching_ends])], return_inverse=True)
    # The places come first among the members of the sets, so they give a set its number.
    sets = components(np.column_stack([place_numbers, len(places) + breaks]), len(places) + len(positions))
    return Breaks(positions, sets[len(places) :].astype(np.int64), int(sets.max(initial=-1)) + 1)


def _places(points: np.ndarray) -> np.ndarray:
    """For each vertex its *place*: a number that follows the coordinates, and so not the order of the features."""
    # Sorting by one number is many times faster than by two, and few places share their x with another.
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
