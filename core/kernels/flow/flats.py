"""Draining flats, towards lower ground and away from higher ground (Barnes, Lehman and Mulla, 2014).

A *flat* is a set of LEVEL cells that touch, and so have one height. Its *low edge* is its cells beside one of the same
height that drains, and its *high edge* those beside a higher one. A *distance* counts the cells of the shortest walk
within the flat from such an edge, which itself has 1. Arrays of distances have a wall around them, and OFF_FLAT in all
cells of no flat.
"""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned, wide
from ..jit import kernel
from .directions import LEVEL, NEIGHBOURS

WAY_BITS, LOW_EDGE, HIGH_EDGE = 0x0F, 0x10, 0x20  # The parts of a *marked* way.
OFF_FLAT, UNREACHED = 0, 2**30
_NEAREST_LAST = np.array([7, 5, 3, 1, 6, 4, 2, 0])  # The ways, with the diagonal ones first.


@kernel
def marked_ways(heights: np.ndarray, ways: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """All but the outermost ways, with the edges of flats marked. A low edge gets the way to the cell that drains it.

    `heights` has one more cell on every side than `ways`.
    """
    height, width = ways.shape[0] - 2, ways.shape[1] - 2
    marked = np.empty((height, width), np.uint8)
    exits = np.empty(width, np.uint8)
    highs = np.empty(width, np.uint8)
    for row in range(height):
        here = heights[row + 2, 2:]
        for column in range(unsigned(0), unsigned(width)):
            exits[column] = LEVEL
            highs[column] = 0
        for way in _NEAREST_LAST:
            there = heights[row + 2 + moves[way, 0], 2 + moves[way, 1] :]
            their_ways = ways[row + 1 + moves[way, 0], 1 + moves[way, 1] :]
            as_exit = np.uint8(LOW_EDGE | way)
            for column in range(unsigned(0), unsigned(width)):
                drains_it = (there[column] == here[column]) & (their_ways[column] != LEVEL)
                exits[column] = as_exit if drains_it else exits[column]
                highs[column] = np.uint8(HIGH_EDGE) if there[column] > here[column] else highs[column]
        own, result = ways[row + 1, 1:], marked[row]
        for column in range(unsigned(0), unsigned(width)):
            result[column] = exits[column] | highs[column] if own[column] == LEVEL else own[column]
    return marked


@kernel
def unreached(marked: np.ndarray) -> np.ndarray:
    """The int32 distances of flat marked ways before any walk: UNREACHED in flats."""
    distances = np.empty(len(marked), np.int32)
    for cell in range(len(marked)):
        distances[cell] = UNREACHED if marked[cell] >= LEVEL else OFF_FLAT
    return distances


@kernel
def spread(distances: np.ndarray, steps: np.ndarray, seeds: np.ndarray, given: np.ndarray, furthest: int) -> None:
    """Fill in the UNREACHED distances up to `furthest`, by a breadth-first search from some cells of flats.

    Those `seeds` have the `given` distances at the most, which must be in rising order. `steps` lead to the neighbours.
    """
    queue = np.empty(len(distances), np.int32)
    head = tail = seed = 0
    distance = 0
    while head < tail or seed < len(seeds):
        if head == tail:
            distance = wide(given[seed])
        while seed < len(seeds) and given[seed] == distance:
            if distances[seeds[seed]] == UNREACHED:
                distances[seeds[seed]] = distance
                queue[tail] = seeds[seed]
                tail += 1
            seed += 1
        if distance >= furthest:
            return
        distance += 1
        front = head
        head = tail
        for place in range(front, head):
            cell = wide(queue[unsigned(place)])
            for way in range(NEIGHBOURS):
                neighbour = unsigned(cell + steps[way])
                if distances[neighbour] == UNREACHED:
                    distances[neighbour] = distance
                    queue[unsigned(tail)] = neighbour
                    tail += 1


@kernel
def across_flats(marked: np.ndarray, low: np.ndarray, high: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The ways without their marks, where each LEVEL cell drains to the neighbour that is lowest on a made-up slope.

    `low` and `high` are the distances from the two edges, which must be right in the wall too. The slope is twice the
    first less the second. So a neighbour that is nearer to the low edge is always lower, and no way leads in a circle.
    """
    height, width = marked.shape
    ways = np.empty((height, width), np.uint8)
    lowest = np.empty(width, np.int32)
    found = np.empty(width, np.int32)
    for row in range(height):
        for column in range(unsigned(0), unsigned(width)):
            lowest[column] = 2**31 - 1
        for way in _NEAREST_LAST:
            their_low = low[row + 1 + moves[way, 0], 1 + moves[way, 1] :]
            their_high = high[row + 1 + moves[way, 0], 1 + moves[way, 1] :]
            for column in range(unsigned(0), unsigned(width)):
                level = np.int32(np.int32(their_low[column] - their_high[column]) + their_low[column])
                is_lower = (their_low[column] != OFF_FLAT) & (level <= lowest[column])
                lowest[column] = level if is_lower else lowest[column]
                found[column] = np.int32(way) if is_lower else found[column]
        own, result = marked[row], ways[row]
        for column in range(unsigned(0), unsigned(width)):
            way = own[column] & WAY_BITS
            result[column] = found[column] if way == LEVEL else way
    return ways
