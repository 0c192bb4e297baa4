"""The levels that never rise downstream, and differ least in total from the wanted ones.

This is isotonic regression under the L1 norm, which Schwanghart and Scherler (2017) call quantile carving. On a tree it
takes n log n steps. Take the least cost of all that lies upstream of a pool, as a function of the pool's level. It is 0
in slope for low levels, and its slope grows by 1 at each of some *kinks*. Where rivers join, their costs add up, so
their kinks are merged. A wanted level adds two kinks and a slope of -1. The cost is then least at the lowest kink, and
since a pool is free to lie above the next one, that kink is dropped.

The kinks are kept in skew heaps (Sleator and Tarjan, 1986). A node has at most two, both at its wanted level, so the
nodes themselves are the entries of the heaps.
"""

from __future__ import annotations

import math

import numpy as np

from ..jit import kernel
from .flow import NO_POOL, Flow

_EMPTY = -1
_LEFT, _RIGHT = range(2)


@kernel
def fitted(flow: Flow, next_pools: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A level for each pool that is at least that of `next_pools[pool]`. Of equally good answers, it is the lowest.

    `wanted` has a float64 for each node, or NaN for one that costs nothing. A pool gets -infinity if nothing at or
    below it has a wanted level.
    """
    members, first_members = flow.members, flow.first_members
    children = np.empty((len(wanted), 2), np.int32)
    kink_counts = np.empty(len(wanted), np.int8)

    def merged(first: int, second: int) -> int:
        """The root of the heap that two become, given their roots."""
        if first == _EMPTY or second == _EMPTY:
            return max(first, second)
        if wanted[second] < wanted[first]:
            first, second = second, first
        root = first
        while second != _EMPTY:
            lower = children[first, _RIGHT]
            if lower == _EMPTY or wanted[second] < wanted[lower]:
                lower, second = second, lower
            children[first, _RIGHT] = children[first, _LEFT]
            children[first, _LEFT] = lower
            first = lower
        return root

    heaps = np.full(len(next_pools), _EMPTY, np.int32)  # The root of the kinks that each pool has been handed.
    levels = np.full(len(next_pools), -np.inf)
    for pool in range(len(next_pools) - 1, -1, -1):
        heap = heaps[pool]
        added = 0
        for place in range(first_members[pool], first_members[pool + 1]):
            node = members[place]
            if not math.isnan(wanted[node]):
                children[node, _LEFT] = children[node, _RIGHT] = _EMPTY
                kink_counts[node] = 2
                heap = merged(node, heap)
                added += 1
        for _ in range(added):
            levels[pool] = wanted[heap]
            kink_counts[heap] -= 1
            if kink_counts[heap] == 0:
                heap = merged(children[heap, _LEFT], children[heap, _RIGHT])
        if next_pools[pool] != NO_POOL:
            heaps[next_pools[pool]] = merged(heap, heaps[next_pools[pool]])

    for pool in range(len(next_pools)):
        if next_pools[pool] != NO_POOL:
            levels[pool] = max(levels[pool], levels[next_pools[pool]])
    return levels
