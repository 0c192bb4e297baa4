"""Finding the boxes that meet another, among many. A box is a row (LOW_X, LOW_Y, HIGH_X, HIGH_Y)."""

from __future__ import annotations

import numpy as np

from ..arithmetic import unsigned
from ..jit import kernel
from .shapes import HIGH_X, HIGH_Y, LOW_X, LOW_Y

_MORTON_BITS = 16  # Of each coordinate in `z_order`.


def z_order(boxes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The indexes that sort some finite boxes by group, and then along the curve of Morton (1966)."""
    codes = np.zeros(len(boxes), np.int64)
    for axis in (LOW_X, LOW_Y):
        order = np.argsort(boxes[:, axis])
        rising = boxes[order, axis]
        scaled = (np.searchsorted(rising, rising).astype(np.int64) << _MORTON_BITS) // max(len(boxes), 1)
        codes[order] |= _spread(scaled) << axis
    return np.lexsort((codes, groups))


def _spread(numbers: np.ndarray) -> np.ndarray:
    """Numbers of 16 bits with a 0 before each bit."""
    for shift, kept in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        numbers = (numbers | numbers << shift) & kept
    return numbers


def tree_of(boxes: np.ndarray) -> np.ndarray:
    """A packed R-tree (Roussopoulos and Leifker, 1985) with two children a node, in which the boxes keep their order.

    For n boxes it is a float64 array of 2n rows (LOW_X, LOW_Y, HIGH_X, HIGH_Y). The last n are those boxes, and row `i`
    before them holds the rows `2i` and `2i + 1`. A search is fast if boxes that follow each other lie near each other.
    """
    tree = np.concatenate((boxes, boxes))
    _fill_branches(tree)
    return tree


@kernel
def _fill_branches(tree: np.ndarray) -> None:
    """Fill the first half of a tree in place, from its second half."""
    for node in range(len(tree) // 2 - 1, 0, -1):
        for low, high in ((LOW_X, HIGH_X), (LOW_Y, HIGH_Y)):
            tree[node, low] = min(tree[2 * node, low], tree[2 * node + 1, low])
            tree[node, high] = max(tree[2 * node, high], tree[2 * node + 1, high])


@kernel
def boxes_meeting(
    tree: np.ndarray, first: int, stop: int, box: tuple[float, float, float, float], found: np.ndarray
) -> int:
    """Write to `found` the indexes from `first` to before `stop` whose boxes meet `box`, and return their number."""
    low_x, low_y, high_x, high_y = box
    first_leaf = len(tree) // 2

    def meets(node: int) -> bool:
        row = unsigned(node)
        meets_in_x = (tree[row, LOW_X] <= high_x) & (tree[row, HIGH_X] >= low_x)
        return bool(meets_in_x & (tree[row, LOW_Y] <= high_y) & (tree[row, HIGH_Y] >= low_y))

    def search_below(root: int, count: int) -> int:
        """Depth first, which needs no stack here. Returns the new count."""
        node = root
        while True:
            if meets(node):
                if node < first_leaf:
                    node *= 2
                    continue
                found[count] = node - first_leaf
                count += 1
            while node != root and node % 2:
                node //= 2
            if node == root:
                return count
            node += 1

    # Going up, the range sheds each node whose parent also holds boxes outside it.
    count = 0
    left, right = first + first_leaf, stop + first_leaf
    while left < right:
        if left % 2:
            count = search_below(left, count)
        if right % 2:
            count = search_below(right - 1, count)
        left, right = (left + 1) // 2, right // 2
    return count
