"""The flow from node to node, and levels on it that never rise downstream.

A *step* leads from a node to the next. A *pool* is a set of nodes that flow round in a circle, or else a single node.
Between pools no step leads back, which puts the nodes in order. The kernels share these arguments:

    levels  a float64 for each node, in the DEM's real units, or NaN for a node without one; changed in place
    falls   for each step, the least by which it must fall; nothing falls within a pool
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned, wide
from ..geometry.metric import SampledMetric, jacobian_at, metres_between
from ..geometry.shapes import Point
from ..jit import inlined, kernel
from ..paint import PaintRule, read_back
from .network import ReachNodes

NO_POOL = -1
_UNSEEN = -1

_SMALLEST_LEVEL = 1e-30  # Keeps the search for the next value below 0 short.
_FINEST_SHARE = 2.0**-54  # Less than the share by which any two floats differ.

_EMPTY = -1  # In place of a heap.
_LEFT, _RIGHT = range(2)  # The children of a heap's entry.


class Flow(NamedTuple):
    """All arrays are int32. Pools are numbered upstream, so each step leads within its pool or to an earlier one."""

    first_steps: np.ndarray  # The steps from node `n` are those from `first_steps[n]` to before `first_steps[n + 1]`.
    targets: np.ndarray  # For each step, the node that it leads to.
    members: np.ndarray  # Pool `p` has the nodes `members[first_members[p] : first_members[p + 1]]`.
    first_members: np.ndarray
    pools: np.ndarray  # For each node.


class MainWays(NamedTuple):
    """For each pool, the longest way down from it. A short spur, as where a line overshoots, is thus never the way."""

    next_pools: np.ndarray  # int32, or NO_POOL at an outlet.
    metres: np.ndarray  # To the outlet. The way round a pool does not count.


def flow_of(reaches: ReachNodes, is_reversed: np.ndarray) -> Flow:
    """`is_reversed` tells for each reach whether it flows against the order in which it was drawn."""
    first_steps, targets = _steps(reaches, is_reversed)
    return Flow(first_steps, targets, *_pools(first_steps, targets))


@kernel
def _steps(reaches: ReachNodes, is_reversed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two arrays of a `Flow`. A step that several reaches take is there several times."""
    nodes, firsts, node_count = reaches

    def step_from(reach: int, place: int) -> tuple[int, int]:
        """The upper and the lower of the nodes at a place in a reach and at the next."""
        first, second = unsigned(nodes[unsigned(place)]), unsigned(nodes[unsigned(place + 1)])
        return (second, first) if is_reversed[reach] else (first, second)

    first_steps = np.zeros(node_count + 1, np.int32)
    for reach in range(len(is_reversed)):
        for place in range(firsts[reach], firsts[reach + 1] - 1):
            source, target = step_from(reach, place)
            first_steps[source] += source != target
    step_count = 0
    for node in range(node_count + 1):
        step_count += int(first_steps[node])
        first_steps[node] = step_count

    # Each entry now lies after its node's last step, and moves back to the first as the steps are filled in.
    targets = np.empty(step_count, np.int32)
    for reach in range(len(is_reversed)):
        for place in range(firsts[reach], firsts[reach + 1] - 1):
            source, target = step_from(reach, place)
            if source != target:
                first_steps[source] -= 1
                targets[unsigned(first_steps[source])] = target
    return first_steps, targets


@kernel
def _pools(first_steps: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last three arrays of a `Flow`: its strongly connected components, by Gabow's path-based search (2000).

    The search goes downstream. `waiting` holds the nodes that it has seen and not yet put into a pool, and `bounds` the
    places in that list where a pool may still begin. A step back to a waiting node closes a circle, and so removes the
    bounds after that node.
    """
    node_count = len(first_steps) - 1
    members = np.empty(node_count, np.int32)
    first_members = np.zeros(node_count + 1, np.int32)
    pools = np.full(node_count, NO_POOL, np.int32)
    places = np.full(node_count, _UNSEEN, np.int32)  # In `waiting`.
    waiting = np.empty(node_count, np.int32)
    bounds = np.empty(node_count, np.int32)
    path = np.empty(node_count, np.int32)
    next_steps = np.empty(node_count, np.int32)  # For each node of the path.
    pool_count = waiting_count = bound_count = 0

    for origin in range(node_count):
        if places[origin] != _UNSEEN:
            continue
        path[0] = origin
        depth = 0
        while depth >= 0:
            node = unsigned(path[depth])
            if places[node] == _UNSEEN:
                places[node] = bounds[bound_count] = waiting_count
                bound_count += 1
                waiting[waiting_count] = node
                waiting_count += 1
                next_steps[depth] = first_steps[node]

            if next_steps[depth] < first_steps[node + unsigned(1)]:
                target = unsigned(targets[unsigned(next_steps[depth])])
                next_steps[depth] += 1
                if places[target] == _UNSEEN:
                    depth += 1
                    path[depth] = target
                elif pools[target] == NO_POOL:
                    while bounds[bound_count - 1] > places[target]:
                        bound_count -= 1
                continue

            depth -= 1
            if bounds[bound_count - 1] == places[node]:
                bound_count -= 1
                member_count = first_members[pool_count]
                for place in range(places[node], waiting_count):
                    members[member_count] = waiting[place]
                    pools[waiting[place]] = pool_count
                    member_count += 1
                waiting_count = int(places[node])
                pool_count += 1
                first_members[pool_count] = member_count
    return members, first_members[: pool_count + 1], pools


@kernel
def step_metres(flow: Flow, cells: np.ndarray, width: int, metric: SampledMetric) -> np.ndarray:
    """The length of each step, from centre to centre. `cells` holds row * width + column for each node that is a cell.

    It is 0 for a step from or to a node outside the grid, and for a jump from one edge of a world map to the other.
    """
    metres = np.zeros(len(flow.targets))
    for node in range(len(cells)):
        start = _centre(cells[node], width)
        for step in range(flow.first_steps[node], flow.first_steps[node + 1]):
            if flow.targets[step] < len(cells):
                end = _centre(cells[flow.targets[step]], width)
                if abs(end.x - start.x) + abs(end.y - start.y) > 1:
                    continue
                halfway = Point((start.x + end.x) / 2, (start.y + end.y) / 2)
                east, north = metres_between(start, end, jacobian_at(metric, halfway))
                metres[step] = math.sqrt(east * east + north * north)
    return metres


@inlined
def _centre(cell: int, width: int) -> Point:
    row, column = divmod(cell, width)
    return Point(column + 0.5, row + 0.5)


@kernel
def main_ways(flow: Flow, metres: np.ndarray) -> MainWays:
    """`metres` holds the length of each step. Of two ways that are equally long, the one by the lower node counts."""
    first_steps, targets, members, first_members, pools = flow
    pool_count = len(first_members) - 1
    next_pools = np.full(pool_count, NO_POOL, np.int32)
    to_outlet = np.zeros(pool_count)
    for pool in range(pool_count):
        next_node = len(pools)
        for place in range(first_members[pool], first_members[pool + 1]):
            node = members[place]
            for step in range(first_steps[node], first_steps[node + 1]):
                target = targets[step]
                if pools[target] == pool:
                    continue
                length = metres[step] + to_outlet[pools[target]]
                if length > to_outlet[pool] or (length == to_outlet[pool] and target < next_node):
                    to_outlet[pool] = length
                    next_pools[pool] = pools[target]
                    next_node = int(target)
    return MainWays(next_pools, to_outlet)


@kernel
def nodes_down_from(flow: Flow, ways: MainWays, pool: int) -> np.ndarray:
    """The nodes of the pools on the main way from a pool to its outlet, in that order."""
    found = []
    while pool != NO_POOL:
        for place in range(flow.first_members[pool], flow.first_members[pool + 1]):
            found.append(flow.members[place])
        pool = int(ways.next_pools[pool])
    return np.array(found, np.int32)


@kernel
def descend(
    flow: Flow, levels: np.ndarray, falls: np.ndarray, floors: np.ndarray, rule: PaintRule, least: bool
) -> np.ndarray:
    """Give each node the lowest of its own level and those that flow into it, less the fall of their steps.

    A level below a node's entry in `floors` does not get in, and the node is then *blocked*. A floor of NaN keeps out
    none, and neither does an empty array. Returns a bool for each node that tells whether it is blocked.

    With `least`, the levels must be as the rule stores them. A step that is to fall then does so by the least that can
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
            nodes, before = _from_lowest(members[first:stop], levels)
            for i in range(len(nodes)):
                if levels[nodes[i]] == before[i]:  # If not, a lower level has spread over it already.
                    spread_in_pool(nodes[i])
        for place in range(first, stop):
            node = unsigned(members[place])
            for step in range(unsigned(first_steps[node]), unsigned(first_steps[node + unsigned(1)])):
                target = unsigned(targets[step])
                if not is_circle or pools[target] != pool:
                    must_fall_least = least and falls[step] > 0
                    level = _stored_below(levels[node], rule) if must_fall_least else levels[node] - falls[step]
                    offer(level, target)
    return is_blocked


@inlined
def _from_lowest(nodes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the nodes that have a level, in rising order of it, and those levels.

    This is the sort of Shell (1959), since circles are rare, and `np.argsort` takes longer to compile than `descend`.
    """
    found = np.empty(len(nodes), np.int32)
    found_levels = np.empty(len(nodes))
    count = 0
    for node in nodes:
        found[count], found_levels[count] = node, levels[node]
        count += wide(not math.isnan(levels[node]))
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, count):
            node, level = found[i], found_levels[i]
            place = i
            while place >= gap and found_levels[place - gap] > level:
                found[place], found_levels[place] = found[place - gap], found_levels[place - gap]
                place -= gap
            found[place], found_levels[place] = node, level
    return found[:count], found_levels[:count]


@inlined
def _stored_below(level: float, rule: PaintRule) -> float:
    """The highest real value below a level that the rule can store. The level must be one that it can store."""
    drop = max(abs(level), _SMALLEST_LEVEL) * _FINEST_SHARE
    while math.isfinite(drop) and read_back(level - drop, rule) >= level:
        drop *= 2
    return read_back(level - drop, rule)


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


@kernel
def fitted(flow: Flow, next_pools: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A level for each pool that is at least that of `next_pools[pool]`. Of equally good answers, it is the lowest.

    `wanted` has a float64 for each node, or NaN for one that costs nothing. A pool gets -infinity if nothing at or
    below it has a wanted level.

    The levels differ least in total from the wanted ones. This is isotonic regression under the L1 norm, which
    Schwanghart and Scherler (2017) call quantile carving. On a tree it takes a time of n log n. Take the least cost of
    all that lies upstream of a pool, as a function of the pool's level. It is 0 in slope for low levels, and its slope
    grows by 1 at each of some *kinks*. Where rivers join, their costs add up, so their kinks are merged. A wanted level
    adds two kinks and a slope of -1. The cost is then least at the lowest kink, and since a pool is free to lie above
    the next one, that kink is dropped.

    The kinks are kept in skew heaps (Sleator and Tarjan, 1986). A node has at most two, both at its wanted level, so
    the nodes themselves are the entries of the heaps.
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
