"""The course of each reach, as a sequence of nodes.

The *nodes* are numbered from 0. The river cells come first, row by row. The others stand for places outside the grid,
which have no elevation and only carry a level on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import kernel
from .visits import OUTSIDE

START, END = range(2)  # The columns of an array that has a row for each reach, in the order in which it was drawn.


class Courses(NamedTuple):
    """Reach `i` passes `nodes[firsts[i] : firsts[i + 1]]`, in the order in which it was drawn. A node may repeat."""

    nodes: np.ndarray  # int32.
    firsts: np.ndarray  # int64.
    node_count: int


def numbered_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the cells of visits: the distinct ones in order, and each visit's int32 place among them, or OUTSIDE."""
    return _numbered_cells(cells, np.argsort(cells))


@kernel
def _numbered_cells(cells: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numbered_cells`. `order` sorts the cells, and is overwritten with the distinct ones, to save memory."""
    places = np.empty(len(cells), np.int32)
    count = 0
    latest = OUTSIDE
    for i in range(len(order)):
        visit = order[i]
        if cells[visit] != latest:
            latest = cells[visit]
            order[count] = latest
            count += 1
        places[visit] = count - 1 if latest != OUTSIDE else OUTSIDE
    return order[:count], places


@kernel
def courses(
    visited: np.ndarray, visits_of_reaches: np.ndarray, junctions: np.ndarray, cell_count: int, junction_count: int
) -> Courses:
    """From each visit's node or OUTSIDE, and the visit and the junction at the START and END of each reach.

    Each junction has a node, which the reaches that end there share if that is outside the grid.
    """
    reach_count = len(junctions)
    firsts = np.zeros(reach_count + 1, np.int64)
    for reach in range(reach_count):
        visit_count = visits_of_reaches[reach, END] - visits_of_reaches[reach, START] + 1
        firsts[reach + 1] = firsts[reach] + max(visit_count, 2)  # One visit outside may lead to another junction.

    nodes = np.empty(firsts[reach_count], np.int32)
    node_count = cell_count + junction_count
    for reach in range(reach_count):
        first = firsts[reach]
        last = firsts[reach + 1] - 1
        for place in range(first, last + 1):
            node = visited[min(visits_of_reaches[reach, START] + place - first, visits_of_reaches[reach, END])]
            if node != OUTSIDE:
                nodes[place] = node
            elif place in (first, last):
                nodes[place] = cell_count + junctions[reach, START if place == first else END]
            else:
                nodes[place] = node_count
                node_count += 1
    return Courses(nodes, firsts, node_count)


@kernel
def values_at_ends(reaches: Courses, values: np.ndarray) -> np.ndarray:
    """For each reach, the value of the node nearest its START and its END that has one. NaN stands for none."""
    nodes, firsts, _ = reaches
    found = np.full((len(firsts) - 1, 2), np.nan)
    for reach in range(len(found)):
        for place in range(firsts[reach], firsts[reach + 1]):
            if not math.isnan(values[nodes[place]]):
                found[reach, START] = values[nodes[place]]
                break
        for place in range(firsts[reach + 1] - 1, firsts[reach] - 1, -1):
            if not math.isnan(values[nodes[place]]):
                found[reach, END] = values[nodes[place]]
                break
    return found


@kernel
def highest_by_node(reaches: Courses, values: np.ndarray) -> np.ndarray:
    """From a float64 for each reach: for each node the highest among the reaches that pass it, or -infinity."""
    nodes, firsts, node_count = reaches
    highest = np.full(node_count, -np.inf)
    for reach in range(len(values)):
        for place in range(firsts[reach], firsts[reach + 1]):
            highest[nodes[place]] = max(highest[nodes[place]], values[reach])
    return highest
