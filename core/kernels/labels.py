"""Connected regions by union-find: over the runs of a tile, and over fragments across seams."""

from __future__ import annotations

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, START, counting_up

# A side is what a tile shows of itself along one edge: int32 rows of these, sorted by position.
FROM, TO, FRAGMENT = range(3)


@kernel
def _root(parent: np.ndarray, node: int) -> int:
    while parent[np.uintp(node)] != node:
        parent[np.uintp(node)] = parent[np.uintp(parent[np.uintp(node)])]
        node = parent[np.uintp(node)]
    return node


@kernel
def _join(parent: np.ndarray, first: int, second: int) -> None:
    """The lowest node stays the root, so that sets can be numbered in order of appearance."""
    first, second = _root(parent, first), _root(parent, second)
    parent[np.uintp(max(first, second))] = min(first, second)


@kernel
def _number_sets(parent: np.ndarray) -> np.ndarray:
    """Replace each parent by its set's number, and return the sets' first nodes."""
    firsts = np.empty(len(parent) + 1, parent.dtype)
    count = 0
    for node in range(len(parent)):
        above = parent[node]
        firsts[count] = node
        parent[node] = count if above == node else parent[np.uintp(above)]
        count += above == node
    return firsts[:count]


def comparable(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that are equal where the values are, so that four kernels serve all types."""
    return (values + 0 if values.dtype.kind == "f" else values).view(f"u{values.itemsize}")  # -0.0 + 0 is 0.0


@kernel
def label(runs: np.ndarray, classes: np.ndarray, reach: int) -> np.ndarray:
    """Give touching runs of one class the same id, and return each id's first run. `reach` is 1 for corners."""
    parent = np.empty(len(runs), np.int32)
    above = row_start = 0
    for i in range(len(runs)):
        parent[i] = i
        if runs[i, ROW] != runs[np.uintp(row_start), ROW]:
            above = row_start if runs[i, ROW] == runs[np.uintp(row_start), ROW] + 1 else i
            row_start = i
        start, end = runs[i, START] - reach, runs[i, END] + reach
        while above < row_start and runs[np.uintp(above), END] <= start:
            above += 1
        other, root = above, i
        while other < row_start and runs[np.uintp(other), START] < end:
            if classes[np.uintp(other)] == classes[i]:
                theirs = _root(parent, parent[np.uintp(other)] + 0)
                root, later = min(root, theirs), max(root, theirs)
                parent[np.uintp(later)] = root
            other += 1
    firsts = _number_sets(parent)
    for i in range(len(runs)):
        runs[i, ID] = parent[i]
    return firsts


def label_rim(runs: np.ndarray, classes: np.ndarray, reach: int, shape: tuple[int, int]) -> np.ndarray:
    """As `label`, for runs of id 0, but the regions that do not touch the tile's edge may all keep that id."""
    firsts = _flood_from_rim(runs, classes, reach, *shape)
    return firsts if len(firsts) else label(runs, classes, reach)


@kernel
def _flood_from_rim(runs: np.ndarray, classes: np.ndarray, reach: int, height: int, width: int) -> np.ndarray:
    """Gives up, and returns no id, on reaching so many runs that labelling them all is quicker."""
    # The runs of a row begin at `starts[row + 1]`.
    starts = np.empty(height + 3, np.int64)
    for row in range(-1, height + 2):
        starts[row + 1] = _first_beyond(runs, 0, len(runs), ROW, row - 1)
    queue, firsts = np.empty(len(runs), np.int32), np.zeros(2 * (height + width) + 1, np.int32)
    count = done = reached = 0
    for row in range(height):
        is_edge, first, stop = row == 0 or row == height - 1, starts[row + 1], starts[row + 2]
        for seed in range(first, stop, 1 if is_edge else max(stop - first - 1, 1)):
            if not runs[seed, ID] and (is_edge or runs[seed, START] == 0 or runs[seed, END] == width):
                count += 1
                runs[seed, ID], firsts[count], queue[reached], reached = count, seed, seed, reached + 1
            while done < reached:
                if reached > len(runs) // 6:
                    return firsts[:0]
                i, done = queue[done], done + 1
                for near in (runs[i, ROW] + 0, runs[i, ROW] + 2):
                    other = _first_beyond(runs, starts[near], starts[near + 1], END, runs[i, START] - reach)
                    while other < starts[near + 1] and runs[other, START] < runs[i, END] + reach:
                        if not runs[other, ID] and classes[other] == classes[i]:
                            runs[other, ID], queue[reached], reached = count, other, reached + 1
                        other += 1
    return firsts[: count + 1]


@kernel
def _first_beyond(runs: np.ndarray, low: int, high: int, field: int, value: int) -> int:
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if runs[np.uintp(middle), field] <= value else (low, middle)
    return low


@kernel
def perimeter(runs: np.ndarray, count: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The north, south, west and east sides, their lengths, and the id of each fragment that they name."""
    sides = np.empty((4, max(height, width), 3), np.int32)
    lengths = np.zeros(4, np.int64)
    fragment_of = np.zeros(count, np.int32)
    ids = np.empty(2 * (height + width), np.int32)
    found = 0
    for i in range(len(runs)):
        row, start, end, region = runs[i, ROW], runs[i, START], runs[i, END], runs[i, ID]
        touches = (row == 0) | (row == height - 1) << 1 | (start == 0) << 2 | (end == width) << 3
        if not touches:
            continue
        if not fragment_of[region]:
            ids[found] = region
            found += 1
            fragment_of[region] = found
        fragment = fragment_of[region] - 1
        for side in range(4):
            if touches >> side & 1:
                low, high, n = start if side < 2 else row, end if side < 2 else row + 1, lengths[side]
                if n and sides[side, n - 1, TO] == low and sides[side, n - 1, FRAGMENT] == fragment:
                    sides[side, n - 1, TO] = high
                else:
                    sides[side, n, FROM], sides[side, n, TO], sides[side, n, FRAGMENT] = low, high, fragment
                    lengths[side] += 1
    return sides, lengths, ids[:found]


def touching(first: np.ndarray, second: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The index pairs of the entries of two facing sides that touch."""
    low = np.searchsorted(second[:, TO], first[:, FROM] - reach, side="right")
    counts = np.searchsorted(second[:, FROM], first[:, TO] + reach, side="left") - low
    return np.arange(len(first)).repeat(counts), low.repeat(counts) + counting_up(counts)


def connected(count: int, links: list[np.ndarray]) -> np.ndarray:
    """Number the sets that pairs of nodes form. Empties `links`, which may be large."""
    parent = np.arange(count, dtype=np.int32)
    while links:
        _join_pairs(parent, links.pop())
    _number_sets(parent)
    return parent


@kernel
def _join_pairs(parent: np.ndarray, pairs: np.ndarray) -> None:
    for i in range(len(pairs)):
        _join(parent, pairs[i, 0] + 0, pairs[i, 1] + 0)
