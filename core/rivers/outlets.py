"""Where each network drains to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..kernels.rivers.courses import FROM, TO
from ..kernels.summaries import lowest_by, occurring
from ..kernels.union_find import components
from .network import Network


class Links(NamedTuple):
    """The pairs of junctions that reaches connect. Duplicates and the arms of a braid are one link, and flow alike."""

    pairs: np.ndarray
    is_link: np.ndarray  # For each reach. If not, it returns to the junction that it left.
    of_reaches: np.ndarray  # The link of each reach that is one.


def links_of(network: Network) -> Links:
    junctions, count = network.junctions, network.junction_count
    is_link = junctions[:, FROM] != junctions[:, TO]
    pairs = np.sort(junctions[is_link], axis=1)
    keys, of_reaches = np.unique(pairs[:, 0] * count + pairs[:, 1], return_inverse=True)
    return Links(np.column_stack(np.divmod(keys, count)), is_link, of_reaches)


def junction_heights(network: Network, end_heights: np.ndarray) -> np.ndarray:
    """The DEM at each junction. One in a void or off the DEM gets the lowest height at which its lines come out."""
    is_blind = np.isnan(end_heights[:, FROM])
    blind_areas = components(network.junctions[is_blind], network.junction_count)
    lowest = lowest_by(blind_areas[network.junctions.ravel()], end_heights.ravel(), network.junction_count)
    return lowest[blind_areas]


def outlets_of(network: Network, links: Links, heights: np.ndarray, terrain: np.ndarray) -> np.ndarray:
    """The lowest loose end of each network. Among equals, it is one that a line was drawn towards.

    A layer that was cut to the DEM may lack the river below its last confluence. So a junction at the edge of the known
    ground counts as a loose end if the whole network was drawn towards it, or away from it.
    """
    count = network.junction_count
    is_drawn_from, is_drawn_to = (occurring(ends, count) for ends in network.junctions[links.is_link].T)
    is_loose = np.bincount(links.pairs.ravel(), minlength=count) == 1
    networks = components(links.pairs, count)

    def is_the_only(is_such: np.ndarray) -> np.ndarray:
        return is_such & (np.bincount(networks, is_such)[networks] == 1)

    is_way_out = (is_the_only(~is_drawn_from) | is_the_only(~is_drawn_to)) & _is_at_the_edge(network, terrain)
    ends = np.flatnonzero((is_loose | is_way_out) & ~np.isnan(heights))
    best_first = ends[np.lexsort((~is_drawn_to[ends], ~is_loose[ends], heights[ends]))]
    _, firsts = np.unique(networks[best_first], return_index=True)
    return best_first[firsts]


def _is_at_the_edge(network: Network, terrain: np.ndarray) -> np.ndarray:
    """For each junction, whether it lies in a void, in one of the grid's outermost cells, or beyond those."""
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
