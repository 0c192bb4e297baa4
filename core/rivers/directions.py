"""Which way each reach flows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..feedback import Feedback
from ..kernels.rivers.courses import FROM, TO, values_at_ends
from ..kernels.rivers.drainage import UNREACHED, lower_ends
from .doubts import doubtful_reaches
from .lines import Lines
from .network import Network
from .outlets import Links, junction_heights, links_of, outlets_of

# Of all the height that reaches gain or lose. It is under a half, so that lines drawn at random are noticed too.
MOST_CLIMBING = 0.4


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
        rises = np.nan_to_num(end_heights[:, TO] - end_heights[:, FROM])
        if rises[rises > 0].sum() > MOST_CLIMBING * np.abs(rises).sum():
            feedback.warn(
                f"Many lines of '{name}' climb from their first vertex to their last, so they are cut down to the "
                "level of their lower end. If they were drawn upstream, choose DIRECTION 'auto'."
            )
        is_reversed = np.zeros(len(rises), bool)
        return Directions(is_reversed, _by_most_cells(network, is_reversed, ~is_reversed))

    links = links_of(network)
    heights = junction_heights(network, end_heights)
    outlets = outlets_of(network, links, heights, terrain)
    lower = _lower_junctions(links, heights, outlets)
    is_decided = lower != UNREACHED
    is_reversed = lower == network.junctions[:, FROM]
    of_lines = _by_most_cells(network, is_reversed, is_decided)
    is_reversed = np.where(is_decided, is_reversed, of_lines[network.lines])
    if len(doubtful := doubtful_reaches(network, terrain, heights, outlets, is_reversed)):
        feature = lines.features[network.lines[doubtful[0]]]
        feedback.warn(
            f"In {len(doubtful):,} network(s) of '{name}', the way to the lowest loose end climbs and is cut deep, as "
            f"from feature number {feature + 1}. Such a network may have several mouths, or end in a confluence or on "
            "a road. If the lines were drawn downstream, choose DIRECTION 'drawn'."
        )
    return Directions(is_reversed, of_lines)


def _by_most_cells(network: Network, is_reversed: np.ndarray, is_decided: np.ndarray) -> np.ndarray:
    """For each line, whether its decided reaches have more cells that are reversed than cells that are not."""
    votes = np.where(is_reversed, 1, -1) * is_decided * network.cell_counts
    return np.bincount(network.lines, votes) > 0


def _lower_junctions(links: Links, heights: np.ndarray, outlets: np.ndarray) -> np.ndarray:
    """For each reach, the junction that it drains to. It is UNREACHED for a ring, or if there is no outlet."""
    lower = np.full(len(links.is_link), UNREACHED)
    lower[links.is_link] = lower_ends(links.pairs, np.nan_to_num(heights), outlets)[links.of_reaches]
    return lower
