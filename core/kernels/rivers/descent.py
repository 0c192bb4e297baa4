"""Lowering the levels of a river's nodes until no step goes up.

The kernels share these arguments:

    levels  a float64 for each node, in the DEM's real units, or NaN for a node without one; changed in place
    falls   for each step, the least by which it must fall; nothing falls within a pool
"""

from __future__ import annotations

import math

import numpy as np

from ..integers import unsigned
from ..jit import inlined, kernel
from ..paint import Brush, read_back
from .flow import Flow

_SMALLEST_LEVEL = 1e-30  # Keeps the search for the next value below 0 short.
_FINEST_SHARE = 2.0**-54  # Less than the share by which any two floats differ.


@kernel
def descend(
    flow: Flow, levels: np.ndarray, falls: np.ndarray, floors: np.ndarray, brush: Brush, least: bool
) -> np.ndarray:
    """Give each node the lowest of its own level and those that flow into it, less the fall of their steps.

    A level below a node's entry in `floors` does not get in, and the node is then *blocked*. A floor of NaN keeps out
    none, and neither does an empty array. Returns a bool for each node that tells whether it is blocked.

    With `least`, the levels must be as the brush stores them. A step that is to fall then does so by the least that can
    be stored.
    """
    first_steps, targets, members, first_members, pools = flow
    is_blocked = np.zeros(len(levels), np.bool_)
    pending = np.empty(len(levels), np.int32)

    def offer(level: float, node: int) -> bool:
        """Let a level flow into a node, and tell whether that lowered the node."""
        if len(floors) and level < floors[node]:
            is_blocked[node] = True
            return False
        if math.isnan(level) or level >= levels[node]:
            return False
        levels[node] = level
        return True

    def spread_in_pool(origin: int) -> None:
        """Lower all of a pool that a node's level can get to."""
        pending[0] = origin
        count = 1
        while count:
            count -= 1
            node = pending[count]
            for step in range(first_steps[node], first_steps[node + 1]):
                if pools[targets[step]] == pools[origin] and offer(levels[origin], targets[step]):
                    pending[count] = targets[step]
                    count += 1

    for pool in range(len(first_members) - 2, -1, -1):
        first = unsigned(first_members[pool])
        stop = unsigned(first_members[pool + 1])
        is_circle = stop - first > 1
        if is_circle:
            nodes = members[first:stop]
            before = levels[nodes]
            for i in np.argsort(before):
                if levels[nodes[i]] == before[i]:  # If not, a lower level has spread over it already.
                    spread_in_pool(nodes[i])
        for place in range(first, stop):
            node = unsigned(members[place])
            for step in range(unsigned(first_steps[node]), unsigned(first_steps[node + unsigned(1)])):
                target = unsigned(targets[step])
                if not is_circle or pools[target] != pool:
                    must_fall_least = least and falls[step] > 0
                    level = _stored_below(levels[node], brush) if must_fall_least else levels[node] - falls[step]
                    offer(level, target)
    return is_blocked


@inlined
def _stored_below(level: float, brush: Brush) -> float:
    """The highest real value below a level that the brush can store. The level must be one that it can store."""
    drop = max(abs(level), _SMALLEST_LEVEL) * _FINEST_SHARE
    while math.isfinite(drop) and read_back(level - drop, brush) >= level:
        drop *= 2
    return read_back(level - drop, brush)


@kernel
def extend_upstream(flow: Flow, levels: np.ndarray, falls: np.ndarray) -> None:
    """Give each node that `descend` has left without a level the lowest one from which all its steps fall."""
    first_steps, targets, members, first_members, pools = flow
    for pool in range(len(first_members) - 1):
        nodes = members[first_members[pool] : first_members[pool + 1]]
        if not math.isnan(levels[nodes[0]]):
            continue
        level = np.nan
        for node in nodes:
            for step in range(first_steps[node], first_steps[node + 1]):
                if pools[targets[step]] != pool:
                    level = np.fmax(level, levels[targets[step]] + falls[step])
        for node in nodes:
            levels[node] = level
