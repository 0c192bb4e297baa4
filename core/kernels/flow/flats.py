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
    wall of 0, and is used up. `steps` lead to a cell's neighbours. A cell costs the same from all of them, so the first
    path that comes to it is the cheapest.
    """
    distances = np.full(len(costs), UNREACHED, np.int32)
    following = np.empty(len(costs), np.int32)  # Each bucket is a linked list.
    buckets = np.full(MOST_COST + 1, _NONE, np.int32)
    waiting = seed = distance = wide(0)
    while (waiting or seed < len(seeds)) and distance < furthest:
        if not waiting:
            distance = wide(given[seed])
        while seed < len(seeds) and given[seed] == distance:
            if costs[seeds[seed]]:
                _reach(wide(seeds[seed]), distance, costs, distances, following, buckets)
                waiting += 1
            seed += 1
        cell = wide(buckets[distance & MOST_COST])
        buckets[distance & MOST_COST] = _NONE
        while cell != _NONE:
            for way in range(NEIGHBOURS):
                if costs[unsigned(cell + steps[way])]:
                    _reach(cell + steps[way], distance, costs, distances, following, buckets)
                    waiting += 1
            waiting -= 1
            cell = wide(following[unsigned(cell)])
        distance += 1
    return distances


@inlined
def _reach(
    cell: int, before: int, costs: np.ndarray, distances: np.ndarray, following: np.ndarray, buckets: np.ndarray
) -> None:
    """Give a cell its distance, and put it into the bucket for that."""
    distance = before + wide(costs[unsigned(cell)])
    costs[unsigned(cell)] = 0
    distances[unsigned(cell)] = distance
    following[unsigned(cell)] = buckets[unsigned(distance & MOST_COST)]
    buckets[unsigned(distance & MOST_COST)] = cell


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
