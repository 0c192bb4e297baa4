"""Which way rivers flow: the trend of the terrain along chains of reaches, and the cheapest way to drain a network."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import unsigned, wide
from ..flow.trees import add_up, upstream_first
from ..jit import inlined, kernel
from ..union_find import root_of
from .network import OUTSIDE, ReachNodes

_MOST_SAMPLES = 32  # Of the cells of a chain, for its trend.
_CELLS_TO_SPARE_THE_ENDS = 6  # Lines often end on a road or in a pit, so the trend of a longer one leaves them out.

_NONE = -1
_LEFT, _RIGHT = range(2)
_UNSEEN, _ON_PATH, _DRAINS = range(3)


class Trends(NamedTuple):
    """How the terrain runs along some chains of reaches, as they were drawn. Only cells with a height count."""

    cell_counts: np.ndarray
    falling: np.ndarray  # From 1 if every cell is lower than all before it, to -1 if every cell is higher.
    differences: np.ndarray  # Between the medians of the two halves, or 0 if the `falling` does not back that.
    roughness: np.ndarray  # The sum of all rises from cell to cell, or that of all falls if it is less.


@kernel
def trends(reaches: ReachNodes, order: np.ndarray, firsts: np.ndarray, heights: np.ndarray) -> Trends:
    """Of the chains that consist of the reaches `order[firsts[i] : firsts[i + 1]]`. `heights` has an entry per node.

    Nodes of NaN are passed over. The `falling` is the tau of Mann (1945) and Kendall, among evenly spaced cells.
    """
    nodes, first_nodes, _ = reaches
    count = len(firsts) - 1
    found = Trends(np.zeros(count, np.int64), np.zeros(count), np.zeros(count), np.zeros(count))
    profile = np.empty(len(nodes))  # The pages that are not written take no memory.
    samples = np.empty(_MOST_SAMPLES)
    for chain in range(count):
        length = 0
        previous = OUTSIDE
        for reach in order[firsts[chain] : firsts[chain + 1]]:
            for place in range(unsigned(first_nodes[reach]), unsigned(first_nodes[reach + 1])):
                node = wide(nodes[place])
                profile[unsigned(length)] = heights[unsigned(node)]
                length += wide(node != previous and not math.isnan(heights[unsigned(node)]))
                previous = node
        found.cell_counts[chain] = length
        if length < 2:
            continue

        rises = falls = 0.0
        for cell in range(unsigned(1), unsigned(length)):
            rise = profile[cell] - profile[cell - unsigned(1)]
            rises += max(0.0, rise)
            falls += max(0.0, -rise)
        found.roughness[chain] = min(rises, falls)

        left_out = 1 if length >= _CELLS_TO_SPARE_THE_ENDS else 0
        size = min(length - 2 * left_out, _MOST_SAMPLES)
        spacing = (length - 2 * left_out - 1) / (size - 1)
        for sample in range(size):
            samples[sample] = profile[unsigned(left_out + int(sample * spacing + 0.5))]
        balance = 0
        for upper in range(size):
            for lower in range(unsigned(upper + 1), unsigned(size)):
                balance += wide(samples[upper] > samples[lower]) - wide(samples[upper] < samples[lower])
        found.falling[chain] = balance / (size * (size - 1) / 2)

        # Of two middle heights, each half takes the one that makes the difference less.
        half = size // 2
        low_rank, high_rank = (half - 1) // 2, half // 2
        higher, lower = (0, size - half) if balance > 0 else (size - half, 0)
        difference = _ranked(samples, higher, half, low_rank) - _ranked(samples, lower, half, high_rank)
        is_by_an_end = half == 1 and abs(found.falling[chain]) < 1
        found.differences[chain] = 0.0 if is_by_an_end else max(0.0, difference)
    return found


@inlined
def _ranked(samples: np.ndarray, first: int, count: int, rank: int) -> float:
    """Among `count` samples from `first` on, the one with that place in rising order. Counting has no branches."""
    ranked = -np.inf
    for candidate in range(unsigned(first), unsigned(first + count)):
        below = 0
        for other in range(unsigned(first), unsigned(first + count)):
            below += wide(samples[other] < samples[candidate])
        ranked = max(ranked, samples[candidate] if below <= rank else -np.inf)
    return ranked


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

    # These are nested for speed. As `inlined` steps that are given the arrays, the whole takes 1.4 times as long.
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

    outermost = np.empty(most_basins, np.int32)  # As disjoint sets.
    for basin in range(most_basins):
        outermost[basin] = basin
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


def sums_downstream(next_junctions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each junction, the int64 `lengths` of itself and of all that follow it. The last one leads to the sea.

    The sea is the number after that of the last junction. No junction may lead back to itself.
    """
    sea = len(next_junctions)
    downstream = np.append(next_junctions, sea).astype(np.int32)
    sums = np.append(lengths, 0).astype(np.int64)
    add_up(upstream_first(downstream), downstream, sums)
    return sums[:sea]
