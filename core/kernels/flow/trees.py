"""Carrying values down and up trees: those of a tile's cells, of the cells along all tiles' edges, or of reaches.

`downstream` is an int32 array with the node that each one drains to. A *root* drains to itself. An `order` lists the
other nodes, each before the one that it drains to. All kernels change their values in place.
"""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned, wide
from ..jit import kernel

_NODES_AT_ONCE = 4096  # So that the nodes which follow each other in an order lie near each other in memory.


@kernel
def upstream_first(downstream: np.ndarray) -> np.ndarray:
    """An int32 order, by topological sorting (Kahn, 1962). It lacks the nodes of loops too."""
    count = len(downstream)
    waiting = np.ones(count, np.int32)  # For its inflows, and for its own turn. A root waits for itself in vain.
    for node in range(count):
        waiting[unsigned(downstream[node])] += 1
    order = np.empty(count + 1, np.int32)
    head = tail = 0
    for first in range(0, count, _NODES_AT_ONCE):
        # Every node is written but only a ready one is counted, which leaves no branch to mispredict.
        for node in range(first, min(first + _NODES_AT_ONCE, count)):
            waiting[unsigned(node)] -= 1
            order[unsigned(tail)] = node
            tail += wide(waiting[unsigned(node)] == 0)
        while head < tail:
            below = unsigned(downstream[unsigned(order[unsigned(head)])])
            head += 1
            waiting[below] -= 1
            order[unsigned(tail)] = below
            tail += wide(waiting[below] == 0)
    return order[:tail]


@kernel
def add_down(order: np.ndarray, downstream: np.ndarray, amounts: np.ndarray) -> None:
    """Add to each node's amount those of all nodes that drain through it."""
    for place in range(len(order)):
        node = unsigned(order[place])
        amounts[unsigned(downstream[node])] += amounts[node]


@kernel
def copy_up(order: np.ndarray, downstream: np.ndarray, values: np.ndarray) -> None:
    """Give each node the value of its root. The order may be from before some nodes were made roots."""
    for place in range(len(order) - 1, -1, -1):
        node = unsigned(order[unsigned(place)])
        values[node] = values[unsigned(downstream[node])]


@kernel
def add_up(order: np.ndarray, downstream: np.ndarray, lengths: np.ndarray) -> None:
    """Add to each node's length those of all nodes down to its root. A new root, as in `copy_up`, must have 0."""
    for place in range(len(order) - 1, -1, -1):
        node = unsigned(order[unsigned(place)])
        lengths[node] += lengths[unsigned(downstream[node])]


@kernel
def strahler_orders(order: np.ndarray, downstream: np.ndarray) -> np.ndarray:
    """For each reach 1 at a source, else the highest among its tributaries, plus 1 if two have it (Strahler, 1957)."""
    orders = np.ones(len(downstream), np.int64)
    highest = np.zeros(len(downstream), np.int64)
    for reach in order:
        below = downstream[reach]
        own = orders[reach]
        if own >= highest[below]:
            orders[below] = own + wide(own == highest[below])
            highest[below] = own
    return orders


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
