"""Draining flats along their cheapest paths.

A *flat* is a set of LEVEL cells that touch, and so have one height. Its *low edge* is its cells beside one of the same
height that drains. Each of its cells has a *cost* from 1 to MOST_COST, and all other cells have 0. A cell's *distance*
is the least sum of the costs along a path from the low edge, with its own.
"""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned, wide
from ..jit import inlined, kernel
from .directions import LEVEL, NEIGHBOURS

MOST_COST = 15
UNREACHED = 2**31 - 1 - MOST_COST  # As a distance. All cells of no flat have it too.
_NEAREST_LAST = np.array([7, 5, 3, 1, 6, 4, 2, 0])  # The ways, with the diagonal ones first.
_NONE = -1


@kernel
def with_low_edges(heights: np.ndarray, ways: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """All but the outermost ways, where each cell of a low edge drains to the nearest cell that makes it one.

    `heights` has one more cell on every side than `ways`.
    """
    height, width = ways.shape[0] - 2, ways.shape[1] - 2
    result = np.empty((height, width), np.uint8)
    for row in range(height):
        here, own, found = heights[row + 2, 2:], ways[row + 1, 1:], result[row]
        for column in range(unsigned(0), unsigned(width)):
            found[column] = own[column]
        for way in _NEAREST_LAST:
            there = heights[row + 2 + moves[way, 0], 2 + moves[way, 1] :]
            their_ways = ways[row + 1 + moves[way, 0], 1 + moves[way, 1] :]
            for column in range(unsigned(0), unsigned(width)):
                drains_it = (own[column] == LEVEL) & (there[column] == here[column]) & (their_ways[column] != LEVEL)
                found[column] = np.uint8(way) if drains_it else found[column]
    return result


@kernel
def distances_from(
    costs: np.ndarray, steps: np.ndarray, seeds: np.ndarray, given: np.ndarray, furthest: int
) -> np.ndarray:
    """The int32 distances up to `furthest`, by Dijkstra's algorithm with a ring of buckets (Dial, 1969).

    Paths come to the `seeds` with the `given` sums, which must be in rising order. The flat array `costs` must have a
    wall of 0. `steps` lead to a cell's neighbours. A cell costs the same from all of them, so the first path that comes
    to it is the cheapest.
    """
    distances = np.full(len(costs), UNREACHED, np.int32)
    is_open = np.empty(len(costs), np.bool_)
    for cell in range(len(costs)):
        is_open[cell] = costs[cell] != 0
    reached = np.empty(len(costs), np.int32)  # The cells in the order in which paths come to them.
    following = np.empty(len(costs), np.int32)  # Each bucket is a linked list of places in that order.
    buckets = np.full(MOST_COST + 1, _NONE, np.int32)
    count = left = seed = distance = wide(0)  # So many cells have been reached, and so many left again.
    while (left < count or seed < len(seeds)) and distance < furthest:
        if left == count:
            distance = wide(given[seed])
        first = count
        while seed < len(seeds) and given[seed] == distance:
            count = _reach(wide(seeds[seed]), is_open, reached, count)
            seed += 1
        place = wide(buckets[distance & MOST_COST])
        buckets[distance & MOST_COST] = _NONE
        while place != _NONE:
            cell = wide(reached[unsigned(place)])
            for way in range(NEIGHBOURS):
                count = _reach(cell + steps[way], is_open, reached, count)
            left += 1
            place = wide(following[unsigned(place)])
        for new in range(unsigned(first), unsigned(count)):
            own = distance + wide(costs[unsigned(reached[new])])
            distances[unsigned(reached[new])] = own
            following[new] = buckets[unsigned(own & MOST_COST)]
            buckets[unsigned(own & MOST_COST)] = new
        distance += 1
    return distances


@inlined
def _reach(cell: int, is_open: np.ndarray, reached: np.ndarray, count: int) -> int:
    """Every cell is written but only an open one is counted, which leaves no branch to mispredict."""
    reached[unsigned(count)] = cell
    count += wide(is_open[unsigned(cell)])
    is_open[unsigned(cell)] = False
    return count


@kernel
def across_flats(ways: np.ndarray, distances: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The ways, where each LEVEL cell drains to the neighbour with the least distance, and of those to the nearest.

    `distances` has one more cell on every side.
    """
    height, width = ways.shape
    result = np.empty((height, width), np.uint8)
    least = np.empty(width, np.int32)
    found = np.empty(width, np.int32)  # As wide as a distance, so that the loop is vectorised.
    for row in range(height):
        for column in range(unsigned(0), unsigned(width)):
            least[column] = UNREACHED
        for way in _NEAREST_LAST:
            theirs = distances[row + 1 + moves[way, 0], 1 + moves[way, 1] :]
            for column in range(unsigned(0), unsigned(width)):
                found[column] = np.int32(way) if theirs[column] <= least[column] else found[column]
                least[column] = min(least[column], theirs[column])
        own, crossed = ways[row], result[row]
        for column in range(unsigned(0), unsigned(width)):
            crossed[column] = found[column] if own[column] == LEVEL else own[column]
    return result
