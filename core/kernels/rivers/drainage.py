"""The cheapest way to let every junction of a network drain."""

from __future__ import annotations

import numpy as np

from ..integers import wide
from ..jit import kernel
from ..union_find import root_of

_NONE = -1
_LEFT, _RIGHT = range(2)
_UNSEEN, _ON_PATH, _DRAINS = range(3)


@kernel
def cheapest_outflows(uppers: np.ndarray, lowers: np.ndarray, costs: np.ndarray, sea: int) -> np.ndarray:
    """For each junction the way by which it drains, such that all reach the sea at the least total cost.

    Way `i` leads from the junction `uppers[i]` to `lowers[i]`. The junctions are the numbers below `sea`, and each must
    have a way straight to the sea. All arrays are int64. Of equally cheap ways, the earlier is taken.

    This is the minimum arborescence of Chu and Liu (1965) and Edmonds (1967), in the n log n form of Tarjan (1977).
    Each junction takes its cheapest way. If that closes a circle, the circle becomes one *basin*, which then takes the
    way out that adds the least. The ways of a basin are kept in a skew heap (Sleator and Tarjan, 1986).
    """
    most_basins = 2 * sea + 1  # The junctions and the sea come first. Each further basin takes in two or more.
    children = np.full((len(costs), 2), _NONE, np.int64)
    extras = costs.copy()  # What a way adds to the total.
    rebates = np.zeros(len(costs), np.int64)  # What is yet to be taken off the extras of the ways below it in its heap.

    def take_off(way: int, rebate: int) -> None:
        if way != _NONE:
            extras[way] -= rebate
            rebates[way] += rebate

    def hand_down(way: int) -> None:
        take_off(children[way, _LEFT], rebates[way])
        take_off(children[way, _RIGHT], rebates[way])
        rebates[way] = 0

    def merged(first: int, second: int) -> int:
        """The root of the heap that two become, given their roots."""
        if first == _NONE or second == _NONE:
            return max(first, second)
        if (extras[second], second) < (extras[first], first):
            first, second = second, first
        root = first
        while second != _NONE:
            hand_down(first)
            lower = children[first, _RIGHT]
            if lower == _NONE or (extras[second], second) < (extras[lower], lower):
                lower, second = second, lower
            children[first, _RIGHT] = children[first, _LEFT]
            children[first, _LEFT] = lower
            first = lower
        return root

    heaps = np.full(most_basins, _NONE, np.int64)
    for way in range(len(costs)):
        heaps[uppers[way]] = merged(heaps[uppers[way]], way)

    outermost = np.arange(most_basins, dtype=np.int32)  # As disjoint sets.
    enclosing = np.full(most_basins, _NONE, np.int64)  # For each basin, the one that took it in.
    taken = np.full(most_basins, _NONE, np.int64)
    states = np.full(most_basins, _UNSEEN, np.int8)
    states[sea] = _DRAINS
    path = np.empty(most_basins, np.int64)
    basin_count = sea + 1
    for origin in range(sea):
        length = 0
        basin = root_of(outermost, origin)
        while states[basin] != _DRAINS:
            if states[basin] == _ON_PATH:
                circle = basin_count
                basin_count += 1
                while enclosing[basin] == _NONE:
                    length -= 1
                    member = path[length]
                    outermost[member] = enclosing[member] = circle
                    heaps[circle] = merged(heaps[circle], heaps[member])
                basin = circle
            states[basin] = _ON_PATH
            path[length] = basin
            length += 1
            below = basin
            while below == basin:  # The way to the sea ends this, before the heap is empty.
                way = taken[basin] = heaps[basin]
                hand_down(way)
                heaps[basin] = merged(children[way, _LEFT], children[way, _RIGHT])
                below = root_of(outermost, wide(lowers[way]))
            take_off(heaps[basin], extras[taken[basin]])
            basin = below
        for place in range(length):
            states[path[place]] = _DRAINS

    # The way out of a basin replaces the ways that the basins within it took, down to the junction that it leaves.
    for basin in range(basin_count - 1, sea, -1):
        inner = uppers[taken[basin]]
        while inner != basin and taken[inner] != taken[basin]:
            taken[inner] = taken[basin]
            inner = enclosing[inner]
    return taken[:sea]


@kernel
def sums_downstream(next_junctions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each junction, the int64 `lengths` of itself and of all that follow it. The last one leads to the sea.

    The sea is the number after that of the last junction. No junction may lead back to itself, and no length is 0.
    """
    sea = len(next_junctions)
    sums = np.zeros(sea + 1, np.int64)
    path = np.empty(sea, np.int64)
    for origin in range(sea):
        length = 0
        junction = origin
        while junction != sea and sums[junction] == 0:
            path[length] = junction
            length += 1
            junction = next_junctions[junction]
        for junction in path[:length][::-1]:
            sums[junction] = sums[next_junctions[junction]] + lengths[junction]
    return sums[:sea]
