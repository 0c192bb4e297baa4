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

FROM, TO = range(2)  # The columns of an array that has a row for each reach, with its two ends as they were drawn.


class Courses(NamedTuple):
    """Reach `i` passes `nodes[firsts[i] : firsts[i + 1]]`, in the order in which it was drawn. A node may repeat."""

    nodes: np.ndarray  # int32.
    firsts: np.ndarray  # int64.
    node_count: int


@kernel
def courses(
    visited: np.ndarray,
    visits_of_reaches: np.ndarray,
    own_firsts: np.ndarray,
    junctions: np.ndarray,
    cell_count: int,
    junction_count: int,
) -> Courses:
    """From each visit's node or OUTSIDE, and the visit and the junction that each reach was drawn FROM and TO.

    `own_firsts` holds the first visit of each reach's line. The one before that stands for the line's start outside the
    grid. Each junction has a node, which the reaches that end there share if that is outside the grid.
    """
    reach_count = len(junctions)
    firsts = np.zeros(reach_count + 1, np.int64)
    for reach in range(reach_count):
        visit_count = visits_of_reaches[reach, TO] - visits_of_reaches[reach, FROM] + 1
        firsts[reach + 1] = firsts[reach] + max(visit_count, 2)  # One visit outside may lead to another junction.

    nodes = np.empty(firsts[reach_count], np.int32)
    node_count = cell_count + junction_count
    for reach in range(reach_count):
        first = firsts[reach]
        last = firsts[reach + 1] - 1
        for place in range(first, last + 1):
            visit = min(visits_of_reaches[reach, FROM] + place - first, visits_of_reaches[reach, TO])
            node = visited[visit] if visit >= own_firsts[reach] else OUTSIDE
            if node != OUTSIDE:
                nodes[place] = node
            elif place in (first, last):
                nodes[place] = cell_count + junctions[reach, FROM if place == first else TO]
            else:
                nodes[place] = node_count
                node_count += 1
    return Courses(nodes, firsts, node_count)


@kernel
def values_at_ends(reaches: Courses, values: np.ndarray) -> np.ndarray:
    """For each reach, the value of the node nearest each of its ends that has one. NaN stands for none."""
    nodes, firsts, _ = reaches
    found = np.full((len(firsts) - 1, 2), np.nan)
    for reach in range(len(found)):
        for place in range(firsts[reach], firsts[reach + 1]):
            if not math.isnan(values[nodes[place]]):
                found[reach, FROM] = values[nodes[place]]
                break
        for place in range(firsts[reach + 1] - 1, firsts[reach] - 1, -1):
            if not math.isnan(values[nodes[place]]):
                found[reach, TO] = values[nodes[place]]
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


@kernel
def rises_and_falls(reaches: Courses, chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A row for each of the chosen reaches: how many of its steps, as drawn, lead to a higher value and to a lower."""
    nodes, firsts, _ = reaches
    counts = np.zeros((len(chosen), 2), np.int64)
    for i, reach in enumerate(chosen):
        for place in range(firsts[reach], firsts[reach + 1] - 1):
            counts[i, 0] += values[nodes[place + 1]] > values[nodes[place]]
            counts[i, 1] += values[nodes[place + 1]] < values[nodes[place]]
    return counts
