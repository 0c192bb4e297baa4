"""Filling depressions through a graph of basins, with no heap (Cordonnier, Bovy and Braun, 2019).

A *pit* is a cell without a lower neighbour, and its *basin* is the cells that some fixed way downhill leads to it. A
*pass* joins two basins at a height. A basin's *level* is the lowest at which its water gets over passes to an outlet,
and filling raises each cell to the level of its basin. The node OUTLET stands for all outlets.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from ...spill import storable
from ..arithmetic import unsigned, wide
from ..jit import kernel
from ..union_find import components, join_roots, root_of
from .neighbours import DIRECTIONS, MOVES, lower_neighbours, steps_in

OUTLET = 0
NOT_KEPT = -1
_MOST_PASSES = 3  # Of one cell, whose lower neighbours lie in four groups at the most.


@storable
class Passes(NamedTuple):
    basins: np.ndarray  # int32, with the two of each pass in a row.
    heights: np.ndarray  # float64.

    @staticmethod
    def to_outlet(basins: np.ndarray, heights: np.ndarray) -> Passes:
        pairs = np.full((len(basins), 2), OUTLET, np.int32)
        pairs[:, 0] = basins
        return Passes(pairs, heights.astype(np.float64))

    @staticmethod
    def by_height(several: Iterable[Passes]) -> Passes:
        basins, heights = map(np.concatenate, zip(*several))
        order = np.argsort(heights)
        return Passes(basins.take(order, axis=0), heights.take(order))


class Basins(NamedTuple):
    of_cells: np.ndarray  # int32, in the shape of the terrain. It is undefined in the wall.
    pits: np.ndarray  # The cell of each basin. They are numbered from 1, after OUTLET.
    passes: Passes

    @property
    def node_count(self) -> int:
        return len(self.pits) + 1


def basins_of(terrain: np.ndarray) -> Basins:
    """With all the passes that can set a level. Those lie on *saddles*, whose lower neighbours do not all touch.

    Any other cell only adds to a pool that is there already, as in a merge tree (Carr, Snoeyink and Axen, 2003).
    """
    steps = steps_in(terrain)
    lower = lower_neighbours(terrain).ravel()
    downhill, branches = _ways_down()
    basins = np.empty(terrain.size, np.int32)
    pits, saddles = _descend(lower, terrain.shape[1], np.append(steps, 0)[downhill], branches, basins)
    _number_basins(basins, pits)
    pairs = np.empty((_MOST_PASSES * len(saddles), 2), np.int32)
    cells = _passes_at(saddles, branches[lower[saddles]], steps, basins, pairs)
    passes = Passes(pairs[: len(cells)], terrain.take(cells).astype(np.float64))
    return Basins(basins.reshape(terrain.shape), pits, passes)


@cache
def _ways_down() -> tuple[np.ndarray, np.ndarray]:
    """Two tables, by a byte of `lower_neighbours`. The lower neighbours fall into groups that touch.

    One has the first direction of the first group, or DIRECTIONS for a pit. The other has a bit for the first
    direction of each further group.
    """
    touching = np.argwhere(np.abs(MOVES[:, None] - MOVES).max(axis=2) == 1)
    downhill = np.full(2**DIRECTIONS, DIRECTIONS)
    branches = np.zeros(2**DIRECTIONS, np.uint8)
    for bits in range(1, 2**DIRECTIONS):
        is_lower = (bits >> np.arange(DIRECTIONS)) & 1 == 1
        groups = components(touching[is_lower[touching].all(axis=1)].astype(np.int32), DIRECTIONS)
        _, firsts = np.unique(groups, return_index=True)
        downhill[bits], *others = firsts[is_lower[firsts]].tolist()
        branches[bits] = sum(1 << direction for direction in others)
    return downhill, branches


@kernel
def _descend(
    lower: np.ndarray, width: int, downhill_steps: np.ndarray, branches: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write to `ends` a cell that lies downhill of each, or the cell itself for a pit. Returns the pits and saddles.

    A cell that drains to an earlier one takes that one's entry, which spares most of the way.
    """
    for cell in range(len(ends)):
        ends[cell] = cell
    pits = np.empty(len(ends), np.int32)
    saddles = np.empty(len(ends), np.int32)
    pit_count = saddle_count = 0
    for start in range(width + 1, len(ends) - width, width):
        for cell in range(start, start + width - 2):
            bits = lower[unsigned(cell)]
            ends[unsigned(cell)] = ends[unsigned(cell + downhill_steps[bits])]
            # Every cell is written but few are counted, which leaves no branch to mispredict.
            pits[unsigned(pit_count)] = saddles[unsigned(saddle_count)] = cell
            pit_count += wide(bits == 0)
            saddle_count += wide(branches[bits] != 0)
    return pits[:pit_count].copy(), saddles[:saddle_count].copy()


@kernel
def _number_basins(ends: np.ndarray, pits: np.ndarray) -> None:
    """Replace the entries of `_descend` in place by the numbers of their basins."""
    for cell in range(len(ends) - 1, -1, -1):
        below = ends[unsigned(cell)]
        pit = ends[unsigned(below)]
        if ends[unsigned(pit)] != pit:
            pit = root_of(ends, wide(below))
            ends[unsigned(below)] = pit
        ends[unsigned(cell)] = pit
    numbers = np.empty(len(ends), np.int32)
    for basin in range(len(pits)):
        numbers[pits[basin]] = basin + 1
    for cell in range(len(ends)):
        ends[cell] = numbers[unsigned(ends[cell])]


@kernel
def _passes_at(
    saddles: np.ndarray, branches: np.ndarray, steps: np.ndarray, basins: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Write the basins of each pass to `pairs`, and return the saddle of each. `branches` has a byte per saddle."""
    cells = np.empty(len(pairs), np.int32)
    count = 0
    for i in range(len(saddles)):
        saddle = saddles[i]
        for direction in range(DIRECTIONS):
            if (wide(branches[i]) >> direction) & 1:
                pairs[count, 0] = basins[saddle]
                pairs[count, 1] = basins[saddle + steps[direction]]
                cells[count] = saddle
                count += wide(pairs[count, 0] != pairs[count, 1])
    return cells[:count]


@kernel
def levels_of(passes: Passes, node_count: int) -> np.ndarray:
    """The float64 level of each node, or infinity if it is cut off. The passes must be sorted `by_height`.

    This is Kruskal's algorithm (1956). A set of basins gets its level from the pass that joins it to OUTLET.
    """
    levels = np.full(node_count, np.inf)
    levels[OUTLET] = -np.inf
    parent = np.arange(node_count, dtype=np.int32)
    following = parent.copy()  # The members of each set form a ring.
    for i in range(len(passes.heights)):
        first = root_of(parent, wide(passes.basins[i, 0]))
        second = root_of(parent, wide(passes.basins[i, 1]))
        if first == second:
            continue
        if join_roots(parent, first, second) != OUTLET:
            following[first], following[second] = following[second], following[first]
            continue
        member = last = max(first, second)
        while True:
            levels[member] = passes.heights[i]
            member = wide(following[member])
            if member == last:
                break
    return levels


@kernel
def among(passes: Passes, numbers: np.ndarray) -> Passes:
    """The fewest passes between some nodes by which water gets from each to each at the same level as before.

    `numbers` is int32, with a new number for each of those nodes and NOT_KEPT for the others. The passes must be sorted
    `by_height`, as the result is. It is the spillover graph of Barnes (2016), cut down to a spanning forest.
    """
    kept = numbers.copy()  # By the root of a set: one of its nodes that is kept.
    parent = np.arange(len(numbers), dtype=np.int32)
    pairs = np.empty((len(numbers), 2), np.int32)
    heights = np.empty(len(numbers))
    count = 0
    for i in range(len(passes.heights)):
        first = root_of(parent, wide(passes.basins[i, 0]))
        second = root_of(parent, wide(passes.basins[i, 1]))
        if first == second:
            continue
        if kept[first] != NOT_KEPT and kept[second] != NOT_KEPT:
            pairs[count, 0] = kept[first]
            pairs[count, 1] = kept[second]
            heights[count] = passes.heights[i]
            count += 1
        kept[join_roots(parent, first, second)] = max(kept[first], kept[second])
    return Passes(pairs[:count].copy(), heights[:count].copy())


@kernel
def raised(terrain: np.ndarray, basins: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The heights within the wall, with each raised to the level of its basin. `levels` has the terrain's type."""
    height, width = terrain.shape
    result = np.empty((height - 2, width - 2), terrain.dtype)
    for row in range(height - 2):
        heights = terrain[row + 1, 1:]
        own_basins = basins[row + 1, 1:]
        for column in range(unsigned(0), unsigned(width - 2)):
            result[row, column] = max(heights[column], levels[unsigned(own_basins[column])])
    return result
