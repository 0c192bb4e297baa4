"""The graph of the steps from node to node, and an order in which to go through it.

A *pool* is a set of nodes that flow round in a circle, or else a single node. Between pools, no step leads back.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..integers import unsigned
from ..jit import inlined, kernel
from ..rulers import Ruler, metres_between, step_at
from ..shapes import Point
from .courses import Courses

NO_POOL = -1
_UNSEEN = -1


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


def flow_of(reaches: Courses, is_reversed: np.ndarray) -> Flow:
    """`is_reversed` tells for each reach whether it flows against the order in which it was drawn."""
    first_steps, targets = _steps(reaches, is_reversed)
    return Flow(first_steps, targets, *_pools(first_steps, targets))


@kernel
def _steps(reaches: Courses, is_reversed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two arrays of a `Flow`. A step that several reaches take is there several times."""
    nodes, firsts, node_count = reaches

    def step_from(reach: int, place: int) -> tuple[int, int]:
        """The upper and the lower of the nodes at a place in a course and at the next."""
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
def step_metres(flow: Flow, cells: np.ndarray, width: int, ruler: Ruler) -> np.ndarray:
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
                east, north = metres_between(start, end, step_at(ruler, halfway))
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
