"""The signs that a network has been given the wrong outlet."""

from __future__ import annotations

import numpy as np

from ..kernels.rivers.courses import FROM, rises_and_falls
from ..kernels.summaries import highest_by, lowest_by
from ..kernels.union_find import components
from .network import Network

UPS_PER_DOWN = 1.5  # Level ground that is merely rough has about as many steps up as down.
DEEPEST_SINK = 0.1  # How far a junction may lie below the outlet, as a share of the range of its network's junctions.


def doubtful_reaches(
    network: Network, terrain: np.ndarray, heights: np.ndarray, outlets: np.ndarray, is_reversed: np.ndarray
) -> np.ndarray:
    """For each network that shows such a sign, a reach that does. `heights` has an entry for each junction."""
    networks = components(network.junctions, network.junction_count)
    of_reaches = networks[network.junctions[:, FROM]]
    sinks = _deep_sinks(network, networks, heights, outlets)
    suspects = np.concatenate([sinks, _turned_to_climb(network, of_reaches, terrain, is_reversed)])
    _, firsts = np.unique(of_reaches[suspects], return_index=True)
    return suspects[np.sort(firsts)]


def _deep_sinks(network: Network, networks: np.ndarray, heights: np.ndarray, outlets: np.ndarray) -> np.ndarray:
    """The reaches at a junction that lies far below its outlet, the deepest first."""
    count = network.junction_count
    ranges = highest_by(networks, heights, count) - lowest_by(networks, heights, count)
    depths = lowest_by(networks[outlets], heights[outlets], count)[networks] - heights
    deep = np.where(depths > DEEPEST_SINK * ranges[networks], depths, 0.0)[network.junctions].max(axis=1)
    return np.argsort(-deep, kind="stable")[: np.count_nonzero(deep)]


def _turned_to_climb(
    network: Network, networks: np.ndarray, terrain: np.ndarray, is_reversed: np.ndarray
) -> np.ndarray:
    """The turned reaches of each network in which they go up at most of their steps, the worst first.

    Steps are counted and not measured, since one odd cell at a loose end may be the cause.
    `networks` has an entry per reach.
    """
    turned = np.flatnonzero(is_reversed)
    downs, ups = rises_and_falls(network.courses, turned, terrain).T
    is_climbing = np.bincount(networks[turned], ups) > UPS_PER_DOWN * np.bincount(networks[turned], downs) + 1
    worst_first = turned[np.argsort(downs - ups, kind="stable")]
    return worst_first[is_climbing[networks[worst_first]]]
