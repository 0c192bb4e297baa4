"""Which way each reach flows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..feedback import Feedback
from ..kernels.rivers.courses import END, START, rises_and_falls, values_at_ends
from ..kernels.rivers.drainage import UNREACHED, lower_ends
from ..kernels.summaries import lowest_by
from ..kernels.union_find import join_pairs, number_sets
from .lines import Lines
from .network import Network

# Of all the height that reaches gain or lose. It is under a half, so that lines drawn at random are noticed too.
MOST_CLIMBING = 0.4
UPS_PER_DOWN = 1.5  # Level ground that is merely rough has about as many steps up as down.


class Directions(NamedTuple):
    """Whether the water runs against the order of the vertices."""

    of_reaches: np.ndarray
    of_lines: np.ndarray  # By most of their cells, since a junction in mid-line may take water from both sides.


def directions_of(
    network: Network, lines: Lines, terrain: np.ndarray, direction: str, name: str, feedback: Feedback
) -> Directions:
    """`terrain` holds the DEM's value for each node."""
    end_heights = values_at_ends(network.courses, terrain)
    if direction == "drawn":
        rises = np.nan_to_num(end_heights[:, END] - end_heights[:, START])
        if rises[rises > 0].sum() > MOST_CLIMBING * np.abs(rises).sum():
            feedback.warn(
                f"Many lines of '{name}' climb from their first vertex to their last, so they are cut down to the "
                "level of their lower end. If they were drawn upstream, choose DIRECTION 'auto'."
            )
        is_reversed = np.zeros(len(rises), bool)
        return Directions(is_reversed, _by_most_cells(network, is_reversed, ~is_reversed))

    lower = _lower_junctions(network, end_heights)
    is_decided = lower != UNREACHED
    is_reversed = lower == network.junctions[:, START]
    of_lines = _by_most_cells(network, is_reversed, is_decided)
    is_reversed = np.where(is_decided, is_reversed, of_lines[network.lines])
    if len(doubtful := _wrongly_turned(network, terrain, is_reversed)):
        feedback.warn(
            f"In {len(doubtful):,} network(s) of '{name}', the lines that were turned now mostly climb, like feature "
            f"number {lines.features[network.lines[doubtful[0]]] + 1}. Such a network may have several mouths, or a "
            "source that lies lower than its mouth. If the lines were drawn downstream, choose DIRECTION 'drawn'."
        )
    return Directions(is_reversed, of_lines)


def _wrongly_turned(network: Network, terrain: np.ndarray, is_reversed: np.ndarray) -> np.ndarray:
    """For each network whose turned reaches go up at most of their steps, the reach that does so most.

    Steps are counted and not measured, since one odd cell at a loose end is the usual cause.
    """
    turned = np.flatnonzero(is_reversed)
    downs, ups = rises_and_falls(network.courses, turned, terrain).T
    networks = _components(network.junctions, network.junction_count)[network.junctions[turned, START]]
    is_climbing = np.bincount(networks, ups) > UPS_PER_DOWN * np.bincount(networks, downs) + 1
    worst_first = np.argsort(downs - ups, kind="stable")
    worst_first = worst_first[is_climbing[networks[worst_first]]]
    _, firsts = np.unique(networks[worst_first], return_index=True)
    return turned[worst_first[np.sort(firsts)]]


def _by_most_cells(network: Network, is_reversed: np.ndarray, is_decided: np.ndarray) -> np.ndarray:
    """For each line, whether its decided reaches have more cells that are reversed than cells that are not."""
    votes = np.where(is_reversed, 1, -1) * is_decided * network.cell_counts
    return np.bincount(network.lines, votes) > 0


def _lower_junctions(network: Network, end_heights: np.ndarray) -> np.ndarray:
    """For each reach, the junction that it drains to. It is UNREACHED for a ring, or if there is no outlet."""
    junctions, count = network.junctions, network.junction_count
    is_link = junctions[:, START] != junctions[:, END]
    # Duplicates and the arms of a braid are one link, so they flow the same way.
    pairs = np.sort(junctions[is_link], axis=1)
    keys, link_of_reach = np.unique(pairs[:, 0] * count + pairs[:, 1], return_inverse=True)
    links = np.column_stack(np.divmod(keys, count))

    heights = _junction_heights(network, end_heights)
    is_drawn_mouth = np.bincount(junctions[is_link, END], minlength=count) > 0
    outlets = _outlets(links, heights, is_drawn_mouth)
    lower = np.full(len(junctions), UNREACHED)
    lower[is_link] = lower_ends(links, np.nan_to_num(heights), outlets)[link_of_reach]
    return lower


def _junction_heights(network: Network, end_heights: np.ndarray) -> np.ndarray:
    """The DEM at each junction. One in a void or off the DEM gets the lowest height at which its lines come out."""
    is_blind = np.isnan(end_heights[:, START])
    blind_areas = _components(network.junctions[is_blind], network.junction_count)
    lowest = lowest_by(blind_areas[network.junctions.ravel()], end_heights.ravel(), network.junction_count)
    return lowest[blind_areas]


def _outlets(links: np.ndarray, heights: np.ndarray, is_drawn_mouth: np.ndarray) -> np.ndarray:
    """The lowest loose end of each network. Among equals, it is one that a line was drawn towards."""
    is_loose = np.bincount(links.ravel(), minlength=len(heights)) == 1
    ends = np.flatnonzero(is_loose & ~np.isnan(heights))
    best_first = ends[np.lexsort((~is_drawn_mouth[ends], heights[ends]))]
    _, firsts = np.unique(_components(links, len(heights))[best_first], return_index=True)
    return best_first[firsts]


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` junctions, a number that it shares with all those that the pairs connect it to."""
    sets = np.arange(count, dtype=np.int32)
    join_pairs(sets, pairs)
    number_sets(sets)
    return sets
