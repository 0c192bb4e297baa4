"""Union-find: disjoint sets of the nodes 0, 1, ..., n - 1, as a forest.

`parent` is an int32 array with each node's parent. A set's *root* is its own parent. No parent is higher than its
child, so the root is the set's lowest node, and sets can be numbered in order of appearance in one pass.
"""

from __future__ import annotations

import numpy as np

from .arithmetic import unsigned, wide
from .jit import inlined, kernel


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` nodes, the number of the set that the pairs put it in. Sets are numbered by their roots."""
    return components_of_all([pairs], count)


def components_of_all(links: list[np.ndarray], count: int) -> np.ndarray:
    """As `components`, for several arrays of pairs. The list is emptied on the way, since it may be large."""
    sets = np.arange(count, dtype=np.int32)
    while links:
        join_pairs(sets, links.pop())
    number_sets(sets)
    return sets


@kernel
def join_pairs(parent: np.ndarray, pairs: np.ndarray) -> None:
    """Join in place the sets of the two nodes in each row of `pairs`, an integer array of shape (n, 2)."""
    for i in range(len(pairs)):
        first = root_of(parent, wide(pairs[i, 0]))
        second = root_of(parent, wide(pairs[i, 1]))
        join_roots(parent, first, second)


@kernel
def bridges(parent: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """As `join_pairs`, and return a bool for each pair in turn that tells whether its sets were still apart."""
    is_bridge = np.empty(len(pairs), np.bool_)
    for i in range(len(pairs)):
        first = root_of(parent, wide(pairs[i, 0]))
        second = root_of(parent, wide(pairs[i, 1]))
        is_bridge[i] = first != second
        join_roots(parent, first, second)
    return is_bridge


@kernel
def number_sets(parent: np.ndarray) -> np.ndarray:
    """Replace each node's parent in place by its set's number, and return the int32 root of each set.

    Sets are numbered from 0, in the order of their roots.
    """
    roots = np.empty(len(parent), np.int32)
    count = 0
    for node in range(len(parent)):
        above = parent[node]
        is_root = above == node
        # A parent comes before its child, so its entry is its set's number by now.
        parent[node] = count if is_root else parent[unsigned(above)]
        # Every node is written but only a root is counted, which leaves no branch to mispredict.
        roots[count] = node
        count += wide(is_root)
    return roots[:count]


@inlined
def root_of(parent: np.ndarray, node: int) -> int:
    """The root of a node's set. Shortens the way there in place, by path halving (Tarjan and van Leeuwen, 1984)."""
    while parent[unsigned(node)] != node:
        above = parent[unsigned(node)]
        grandparent = parent[unsigned(above)]
        parent[unsigned(node)] = grandparent
        node = wide(grandparent)
    return node


@inlined
def join_roots(parent: np.ndarray, first: int, second: int) -> int:
    """Make one set of those of two roots, which may be the same, and return its root."""
    root = min(first, second)
    parent[unsigned(max(first, second))] = root
    return root
