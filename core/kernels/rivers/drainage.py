"""Which way each link of a network drains."""

from __future__ import annotations

import heapq

import numpy as np

from ..jit import kernel

UNREACHED = -1


def lower_ends(links: np.ndarray, heights: np.ndarray, outlets: np.ndarray) -> np.ndarray:
    """For each link, the junction that it drains to, or UNREACHED in a network that has no outlet.

    `links` has an int64 row with two different junctions, and no pair occurs twice. `heights` has no NaN.

    Water rises from the outlets, and always goes on from the lowest fork that it has reached. A link drains to the side
    from which the water came. That is the only way to the outlet except in loops, where the heights decide. Junctions
    of just two links are no forks, so cutting a link in two changes nothing.
    """
    link_ends = links.ravel()
    by_junction = np.argsort(link_ends, kind="stable")
    firsts = np.searchsorted(link_ends[by_junction], np.arange(len(heights) + 1))
    return _lower_ends(links, by_junction // 2, firsts, heights, outlets)


@kernel
def _lower_ends(
    links: np.ndarray, incident: np.ndarray, firsts: np.ndarray, heights: np.ndarray, outlets: np.ndarray
) -> np.ndarray:
    """As `lower_ends`. The links at junction `j` are `incident[firsts[j] : firsts[j + 1]]`."""
    lower = np.full(len(links), UNREACHED, np.int64)
    for outlet in outlets:
        reached = [(heights[outlet], outlet)]
        while reached:
            _, fork = heapq.heappop(reached)
            for place in range(firsts[fork], firsts[fork + 1]):
                link = incident[place]
                junction = fork
                while lower[link] == UNREACHED:
                    lower[link] = junction
                    junction = links[link, 0] + links[link, 1] - junction
                    first = firsts[junction]
                    if firsts[junction + 1] - first == 2:
                        link = incident[first] + incident[first + 1] - link
                    else:
                        heapq.heappush(reached, (heights[junction], junction))
    return lower
