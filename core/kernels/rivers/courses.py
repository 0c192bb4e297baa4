"""The course of each reach, as a sequence of nodes.

The *nodes* are numbered from 0. The river cells come first, row by row. The others stand for places outside the grid,
which have no elevation and only carry a level on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..integers import unsigned, wide
from ..jit import inlined, kernel
from .visits import OUTSIDE

FROM, TO = range(2)  # The columns of an array that has a row for each reach, with its two ends as they were drawn.
_MOST_SAMPLES = 32  # Of the cells of a chain, for its trend.
_CELLS_TO_SPARE_THE_ENDS = 6  # Lines often end on a road or in a pit, so the trend of a longer one leaves them out.


class Courses(NamedTuple):
    """Reach `i` passes `nodes[firsts[i] : firsts[i + 1]]`, in the order in which it was drawn. A node may repeat."""

    nodes: np.ndarray  # int32.
    firsts: np.ndarray  # int64.
    node_count: int


class Trends(NamedTuple):
    """How the terrain runs along some chains of reaches, as they were drawn. Only cells with a height count."""

    cell_counts: np.ndarray
    falling: np.ndarray  # From 1 if every cell is lower than all before it, to -1 if every cell is higher.
    differences: np.ndarray  # Between the medians of the two halves, or 0 if the `falling` does not back that.
    roughness: np.ndarray  # The sum of all rises from cell to cell, or that of all falls if it is less.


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


def highest_along(reaches: Courses, values: np.ndarray) -> np.ndarray:
    """From a float64 for each node: for each reach the highest among its nodes, or NaN if all are."""
    return np.fmax.reduceat(values[reaches.nodes], reaches.firsts[:-1])


@kernel
def in_sequence(successors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each item's int64 successor, or a negative number: the items sequence by sequence, and where each begins.

    No two items have the same successor. A ring begins at its lowest item. The last place is the number of items.
    """
    count = len(successors)
    follows = np.zeros(count, np.bool_)
    for successor in successors:
        if successor >= 0:
            follows[successor] = True
    order = np.empty(count, np.int64)
    firsts = np.zeros(count + 1, np.int64)
    is_placed = np.zeros(count, np.bool_)
    place = sequence_count = 0
    for is_ring in (False, True):
        for first in range(count):
            if follows[first] == is_ring and not is_placed[first]:
                item = first
                while item >= 0 and not is_placed[item]:
                    is_placed[item] = True
                    order[place] = item
                    place += 1
                    item = successors[item]
                sequence_count += 1
                firsts[sequence_count] = place
    return order, firsts[: sequence_count + 1]


@kernel
def trends(reaches: Courses, order: np.ndarray, firsts: np.ndarray, heights: np.ndarray) -> Trends:
    """Of the chains that consist of the reaches `order[firsts[i] : firsts[i + 1]]`. `heights` has an entry per node.

    Nodes of NaN are passed over. The `falling` is the tau of Mann (1945) and Kendall, among evenly spaced cells.
    """
    nodes, first_nodes, _ = reaches
    count = len(firsts) - 1
    found = Trends(np.zeros(count, np.int64), np.zeros(count), np.zeros(count), np.zeros(count))
    profile = np.empty(len(nodes))  # The pages that are not written take no memory.
    samples = np.empty(_MOST_SAMPLES)
    for chain in range(count):
        length = 0
        previous = OUTSIDE
        for reach in order[firsts[chain] : firsts[chain + 1]]:
            for place in range(unsigned(first_nodes[reach]), unsigned(first_nodes[reach + 1])):
                node = wide(nodes[place])
                profile[unsigned(length)] = heights[unsigned(node)]
                length += wide(node != previous and not math.isnan(heights[unsigned(node)]))
                previous = node
        found.cell_counts[chain] = length
        if length < 2:
            continue

        rises = falls = 0.0
        for cell in range(unsigned(1), unsigned(length)):
            step = profile[cell] - profile[cell - unsigned(1)]
            rises += max(0.0, step)
            falls += max(0.0, -step)
        found.roughness[chain] = min(rises, falls)

        left_out = 1 if length >= _CELLS_TO_SPARE_THE_ENDS else 0
        size = min(length - 2 * left_out, _MOST_SAMPLES)
        spacing = (length - 2 * left_out - 1) / (size - 1)
        for sample in range(size):
            samples[sample] = profile[unsigned(left_out + int(sample * spacing + 0.5))]
        balance = 0
        for upper in range(size):
            for lower in range(unsigned(upper + 1), unsigned(size)):
                balance += wide(samples[upper] > samples[lower]) - wide(samples[upper] < samples[lower])
        found.falling[chain] = balance / (size * (size - 1) / 2)

        # Of two middle heights, each half takes the one that makes the difference less.
        half = size // 2
        low_rank, high_rank = (half - 1) // 2, half // 2
        higher, lower = (0, size - half) if balance > 0 else (size - half, 0)
        difference = _ranked(samples, higher, half, low_rank) - _ranked(samples, lower, half, high_rank)
        is_by_an_end = half == 1 and abs(found.falling[chain]) < 1
        found.differences[chain] = 0.0 if is_by_an_end else max(0.0, difference)
    return found


@inlined
def _ranked(samples: np.ndarray, first: int, count: int, rank: int) -> float:
    """Among `count` samples from `first` on, the one with that place in rising order. Counting has no branches."""
    ranked = -np.inf
    for candidate in range(unsigned(first), unsigned(first + count)):
        below = 0
        for other in range(unsigned(first), unsigned(first + count)):
            below += wide(samples[other] < samples[candidate])
        ranked = max(ranked, samples[candidate] if below <= rank else -np.inf)
    return ranked
