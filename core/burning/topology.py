"""Where lines meet, and which of them continue each other.

A river or a road that is stored in pieces is to get the levels that it would get as one line. Lines meet where an end
of one has exactly the coordinates of a vertex of another. A *network* is all that hangs together in this way. A *chain*
is a series of lines that continue each other from end to end.
"""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from ..engine.tiling import LazySequence
from ..kernels.geometry.shapes import FIRST, OPEN, OWNER, PART, STOP, Shapes, X, Y, vertex_counts
from ..kernels.runs import counting_up
from ..kernels.statistics import keys
from ..kernels.union_find import components

SHARPEST_BEND = np.cos(np.radians(30))  # Two lines that leave a place at a smaller angle run side by side.
FEW_ENDS = 32  # Where no more meet, every pair of them is compared.


class Topology(NamedTuple):
    """An entry per region, in which equal numbers stand for the same chain or network."""

    chains: np.ndarray
    networks: np.ndarray


def topology_of(shapes: Shapes, region_of_feature: np.ndarray, radii: np.ndarray) -> Topology | None:
    """Of the lines among some shapes; None if no two regions meet. `radii` has an entry per feature."""
    lines = shapes.where((shapes.paths[:, PART] == OPEN) & (vertex_counts(shapes.paths) > 1))
    ends = end_vertices(lines.paths)
    places = place_numbers(lines.points)
    regions = lines.per_vertex(region_of_feature[lines.paths[:, OWNER]])
    region_ending_at = np.full(len(places), -1)
    region_ending_at[places[ends]] = regions[ends]
    meetings = np.column_stack([regions, region_ending_at[places]])
    meetings = meetings[(meetings[:, 1] >= 0) & (meetings[:, 0] != meetings[:, 1])]
    if not len(meetings):
        return None
    pairs = _continuing(places[ends], _headings(lines), radii[lines.paths[:, OWNER]].repeat(2))
    count = int(region_of_feature.max()) + 1
    return Topology(chains=components(regions[ends][pairs], count), networks=components(meetings, count))


def joined_lines(shapes: Shapes) -> list[np.ndarray]:
    """The vertices of each chain among the lines of some shapes, from one of its ends to the other."""
    lines = shapes.where((shapes.paths[:, PART] == OPEN) & (vertex_counts(shapes.paths) > 1))
    if not len(lines.paths):
        return []
    ends = end_vertices(lines.paths)
    pairs = _continuing(place_numbers(lines.points[ends]), _headings(lines), np.zeros(len(ends)))
    next_end = dict([*pairs.tolist(), *pairs[:, ::-1].tolist()])
    remaining = set(range(len(lines.paths)))
    chains = []
    for first_end in sorted(range(len(ends)), key=next_end.__contains__):  # Only a loop has no loose end to begin at.
        end, pieces = first_end, []
        while end // 2 in remaining:
            remaining.remove(end // 2)
            pieces.append(lines.path(end // 2)[:: -1 if end % 2 else 1])
            end = next_end.get(end ^ 1, first_end)
        if pieces:
            chains.append(np.concatenate(pieces))
    return chains


def end_vertices(paths: np.ndarray) -> np.ndarray:
    """The first and the last vertex of each path in turn. So the *ends* 2i and 2i + 1 are those of path i."""
    return np.column_stack([paths[:, FIRST], paths[:, STOP] - 1]).ravel()


def place_numbers(points: np.ndarray, *labels: np.ndarray) -> np.ndarray:
    """For each point a number from 0, which it shares with those that have the same x, y and labels."""
    numbers, _ = keys.number(keys.pack([points[:, X], points[:, Y], *labels]))
    return numbers


def _headings(lines: Shapes) -> np.ndarray:
    """For each end, the unit vector in which its line leaves it. That is zero for a line without a length."""
    points = lines.points[:, :2]
    ends = end_vertices(lines.paths)
    # A vertex may be repeated, so each end looks for the nearest segment that has a length.
    long_segments = np.append(np.flatnonzero((np.diff(points, axis=0) != 0).any(axis=1)), len(points))
    firsts, lasts = ends[0::2], ends[1::2]
    after_firsts = long_segments[np.searchsorted(long_segments, firsts)] + 1
    before_lasts = long_segments[np.searchsorted(long_segments, lasts) - 1]
    neighbours = np.column_stack([after_firsts.clip(firsts, lasts), before_lasts.clip(firsts, lasts)]).ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        moves = points[neighbours] - points[ends]
        return np.nan_to_num(moves / np.hypot(*moves.T)[:, None])


def _continuing(places: np.ndarray, headings: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """For each place, a row with the two ends that continue each other there, if any do.

    At a junction they are the widest, and among those the straightest, so that a chain follows the main stream.
    """
    order = np.argsort(places, kind="stable")
    is_crowded = np.bincount(places)[places[order]] > FEW_ENDS
    pairs = [_all_pairs(order[~is_crowded], places)]
    if is_crowded.any():
        crowded = order[is_crowded]
        crowds = np.split(crowded, np.flatnonzero(np.diff(places[crowded])) + 1)
        pairs += [_likely_pairs(ends, headings, radii) for ends in crowds]
    first, second = np.concatenate(pairs).T

    cosines = (headings[first] * headings[second]).sum(axis=1)
    is_open_enough = cosines < SHARPEST_BEND
    first, second, cosines = first[is_open_enough], second[is_open_enough], cosines[is_open_enough]
    narrower = np.minimum(radii[first], radii[second])
    # These settle a tie whatever the order of the features. The last two tell the straight ways of a crossing apart.
    bend_x, bend_y = (headings[first] + headings[second]).T
    way_x, way_y = (headings[first] - headings[second]).T
    best_first = np.lexsort((way_x * way_y, np.abs(way_x), bend_y, bend_x, cosines, -narrower, places[first]))
    _, bests = np.unique(places[first][best_first], return_index=True)
    return np.column_stack([first, second])[best_first[bests]]


def _all_pairs(ends: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A row for each two of the ends that share a place. They are sorted by it."""
    ranks = np.arange(len(ends))
    later_counts = np.searchsorted(places[ends], places[ends], side="right") - ranks - 1
    earlier = ranks.repeat(later_counts)
    return np.column_stack([ends[earlier], ends[earlier + 1 + counting_up(later_counts)]])


def _likely_pairs(ends: np.ndarray, headings: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """About as many pairs as there are ends at a place, among which is the one that continues each other, if any.

    It lies among the fewest of the widest ends that have a pair which is open enough. Those are found by bisection.
    """
    least_radii = np.unique(radii[ends])[::-1]

    def pairs_down_to(rank: int) -> np.ndarray:
        return _opposite_pairs(ends[radii[ends] >= least_radii[rank]], headings)

    def has_open_pair(rank: int) -> bool:
        first, second = pairs_down_to(rank).T
        return bool(((headings[first] * headings[second]).sum(axis=1) < SHARPEST_BEND).any())

    return pairs_down_to(bisect_left(LazySequence(range(len(least_radii) - 1), has_open_pair), True))


def _opposite_pairs(ends: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Each end with the two that lie on either side of straight ahead. Of equal headings, the first stands for all."""
    has_heading = headings[ends].any(axis=1)
    _, firsts = np.unique(headings[ends[has_heading]], axis=0, return_index=True)
    distinct = ends[has_heading][firsts]
    angles = np.arctan2(headings[distinct, Y], headings[distinct, X])
    around = np.argsort(angles)
    ahead = np.searchsorted(angles[around], angles - np.copysign(np.pi, angles))
    pairs = [np.column_stack([distinct, distinct[around.take(side, mode="wrap")]]) for side in (ahead - 1, ahead)]
    # A line without a length is equally straight with any other.
    pairs += [np.column_stack([ends, np.full(len(ends), end)]) for end in ends[~has_heading][:1]]
    first, second = np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0).T
    return np.column_stack([first, second])[first != second]
