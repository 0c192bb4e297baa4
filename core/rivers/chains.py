"""Chains: the reaches that follow each other, as they were drawn, from one fork, confluence or end to the next.

A chain also ends on a summit or in a hollow where two lines meet, since one of them may have been drawn backwards.
Otherwise it is the same however it is cut into lines, and however often those are duplicated.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.runner import Runner
from ..engine.threads import run_here
from ..feedback import Feedback
from ..kernels import keys
from ..kernels.rivers.courses import FROM, TO, Trends, in_sequence, trends, values_at_ends
from ..kernels.summaries import lowest_by, occurring
from ..kernels.union_find import components
from .network import Network

STEADY = 0.7  # The `falling` of a reach that falls all the way, but for noise.
FEWEST_CELLS = 4  # With fewer, the cell at one end decides the trend.
_NO_REACH = -1


class Chains(NamedTuple):
    """They are numbered by the coordinates of their junctions, and so not by the order of the features."""

    # An entry per chain:
    junctions: np.ndarray  # Those that it was drawn FROM and TO, numbered among the ends of chains.
    trends: Trends
    # An entry per junction:
    heights: np.ndarray  # In a void or off the DEM, the lowest at which its reaches come out; NaN if none does.
    is_at_the_edge: np.ndarray  # In a void, in one of the grid's outermost cells, or beyond those.
    # An entry per reach that leads to another junction than it left:
    reaches: np.ndarray
    of_reaches: np.ndarray
    is_opposed: np.ndarray  # It is a duplicate that was drawn against its chain.

    def counts_at_junctions(self, end: int) -> np.ndarray:
        """For each junction, how many chains were drawn FROM it or TO it."""
        return np.bincount(self.junctions[:, end], minlength=len(self.heights))


def chains_of(network: Network, terrain: np.ndarray, runner: Runner, feedback: Feedback) -> Chains:
    """`terrain` holds the DEM's value for each node."""

    def trends_of(reaches: np.ndarray, firsts: np.ndarray) -> Trends:
        middle = len(firsts) // 2
        halves = firsts[: middle + 1], firsts[middle:]
        found = run_here(
            [partial(trends, network.courses, reaches, half, terrain) for half in halves], runner, feedback
        )
        return Trends(*map(np.concatenate, zip(*found)))

    reaches = np.flatnonzero(network.junctions[:, FROM] != network.junctions[:, TO])
    originals, original_of_reach = _without_duplicates(network, reaches)
    ends = network.junctions[originals]
    order, firsts = in_sequence(_successors(ends, network.junction_count))
    turning_points = _turning_points(originals[order], firsts, trends_of)
    firsts = np.insert(firsts, firsts.searchsorted(turning_points), turning_points)
    chain_of_original = np.empty(len(originals), np.int64)
    chain_of_original[order] = np.arange(len(firsts) - 1).repeat(np.diff(firsts))

    junctions = np.column_stack([ends[order[firsts[:-1]], FROM], ends[order[firsts[1:] - 1], TO]])
    is_end = occurring(junctions.ravel(), network.junction_count)
    return Chains(
        junctions=(np.cumsum(is_end) - 1)[junctions],
        trends=trends_of(originals[order], firsts),
        heights=_heights_of_junctions(network, terrain)[is_end],
        is_at_the_edge=_is_at_the_edge(network, terrain)[is_end],
        reaches=reaches,
        of_reaches=chain_of_original[original_of_reach],
        is_opposed=network.junctions[reaches, FROM] != ends[original_of_reach, FROM],
    )


def _without_duplicates(network: Network, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the reaches that stand for all with the same course, and for each reach its place among those.

    Each is drawn the way that most of its duplicates are.
    """
    nodes, firsts, _ = network.courses
    starts, stops = network.junctions[reaches].T
    # It tells apart the arms of a braid, and may wrap around.
    checksums = np.add.reduceat(nodes, firsts[:-1], dtype=nodes.dtype)[reaches]
    codes = keys.pack([np.minimum(starts, stops), np.maximum(starts, stops), checksums])
    numbers, examples = keys.number(codes, sort_by=codes)
    is_ascending = starts < stops
    are_most_ascending = np.bincount(numbers, np.where(is_ascending, 1, -1)) > 0
    with_the_most = np.flatnonzero(is_ascending == are_most_ascending[numbers])
    examples[numbers[with_the_most]] = with_the_most
    return reaches[examples], numbers


def _successors(ends: np.ndarray, junction_count: int) -> np.ndarray:
    """For each reach, the one that was drawn on from its end, if no other ends or begins there."""
    leaving, arriving = (np.bincount(ends[:, end], minlength=junction_count) for end in (FROM, TO))
    drawn_from = np.full(junction_count, _NO_REACH, np.int64)
    drawn_from[ends[:, FROM]] = np.arange(len(ends))
    return np.where((leaving == 1) & (arriving == 1), drawn_from, _NO_REACH)[ends[:, TO]]


def _turning_points(
    reaches: np.ndarray, firsts: np.ndarray, trends_of: Callable[[np.ndarray, np.ndarray], Trends]
) -> np.ndarray:
    """The places of the reaches that climb all the way after one that falls, or the other way round.

    Only those count that follow each other, which are `reaches[firsts[i] : firsts[i + 1]]`.
    """
    counts = np.diff(firsts)
    sequences = np.arange(len(counts)).repeat(counts)
    places = np.flatnonzero(counts[sequences] > 1)
    own = trends_of(reaches[places], np.arange(len(places) + 1))
    is_steady = (own.cell_counts >= FEWEST_CELLS) & (np.abs(own.falling) > STEADY)
    places, falls = places[is_steady], own.falling[is_steady] > 0
    return places[1:][(falls[1:] != falls[:-1]) & (np.diff(sequences[places]) == 0)]


def _is_at_the_edge(network: Network, terrain: np.ndarray) -> np.ndarray:
    nodes, firsts, _ = network.courses
    node_of_junction = np.zeros(network.junction_count, np.int64)
    node_of_junction[network.junctions[:, FROM]] = nodes[firsts[:-1]]
    node_of_junction[network.junctions[:, TO]] = nodes[firsts[1:] - 1]
    is_at_the_edge = np.isnan(terrain[node_of_junction])
    rows, columns = network.cells.subset(node_of_junction[~is_at_the_edge]).rows_and_columns()
    height, width = network.cells.extent.shape
    # A grid of a single row or column has no edge along its length.
    is_outer_row = np.isin(rows, [0, height - 1]) & (height > 1)
    is_outer_column = np.isin(columns, [0, width - 1]) & (width > 1)
    is_at_the_edge[~is_at_the_edge] = is_outer_row | is_outer_column
    return is_at_the_edge


def _heights_of_junctions(network: Network, terrain: np.ndarray) -> np.ndarray:
    end_heights = values_at_ends(network.courses, terrain)
    is_blind = np.isnan(end_heights[:, FROM])
    blind_areas = components(network.junctions[is_blind], network.junction_count)
    lowest = lowest_by(blind_areas[network.junctions.ravel()], end_heights.ravel(), network.junction_count)
    return lowest[blind_areas]
