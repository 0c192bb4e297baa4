"""The outline of many overlapping polygons, without the edges that lie inside others.

Among thousands of overlapping polygons nearly all crossings are hidden, and one sweep would stop at each. So a few
polygons are united at a time, then a few of those unions, and so on. What one round hides costs the next ones nothing.

An outline here is loose pieces of the original edges: those that are the side of a trapezoid in `slabs`. Any level line
meets an even number of them, so they count as one part, although they are not joined into rings.
"""

from __future__ import annotations

import math

import numpy as np

from ..stopping import stop_if_over
from .jit import kernel
from .polygons import LOWER_X, LOWER_Y, SLOPE, UPPER_X, UPPER_Y, Outlines
from .slabs import ALLOWANCE_PER_EDGE, FIRST_ALLOWANCE, drop_ended, first_end, in_sweeping_order, untangle

PARTS_AT_ONCE = 6
_GAVE_UP = -1


def simplified(outlines: Outlines, height: int) -> Outlines | None:
    """One owner's outlines, ready for a sweep of `height` rows, as a few parts with the same inside in those rows.

    None if the unions are no simpler than their polygons, as when thin ones cross.
    """
    edges, parts, owners = outlines
    part_count = len(owners)
    while part_count > PARTS_AT_ONCE:
        stop_if_over()
        unions = np.arange(part_count) // PARTS_AT_ONCE
        edges, parts, _ = in_sweeping_order(Outlines(edges, parts, unions))
        kept_edges = np.empty((2 * len(edges), edges.shape[1]))
        kept_parts = np.empty(len(kept_edges), np.int64)
        count = _unite(edges, parts, unions, height, kept_edges, kept_parts)
        if count == _GAVE_UP:
            return None
        edges, parts = kept_edges[:count], kept_parts[:count]
        part_count = unions[-1] + 1
    return in_sweeping_order(Outlines(edges, parts, owners[:part_count]))


@kernel
def _unite(
    edges: np.ndarray,
    parts: np.ndarray,
    unions: np.ndarray,
    height: int,
    kept_edges: np.ndarray,
    kept_parts: np.ndarray,
) -> int:
    """Write the outline of each union to `kept_edges`, with the union as its part, and return the number of edges.

    `unions[part]` is the union that a part goes into. The edges are `in_sweeping_order` with the unions as owners.
    Returns _GAVE_UP if the outlines do not fit, or if they take more work than a sweep may.
    """
    active = np.empty(len(edges), np.int64)
    spans = np.empty((len(edges), 2))
    is_in_part = np.zeros(len(unions), np.bool_)
    side_since = np.full(len(edges), np.nan)  # The y from which an edge has been a side, if it is one now.

    def keep(count: int, edge: int, until: float) -> int:
        """Write the piece of an edge that was a side until this y, if there is room. Returns the new count."""
        if count < len(kept_edges):
            upper_x, upper_y, slope = edges[edge, UPPER_X], edges[edge, UPPER_Y], edges[edge, SLOPE]
            kept_edges[count, UPPER_X] = upper_x + (side_since[edge] - upper_y) * slope
            kept_edges[count, UPPER_Y] = side_since[edge]
            is_whole = until == edges[edge, LOWER_Y]
            kept_edges[count, LOWER_X] = edges[edge, LOWER_X] if is_whole else upper_x + (until - upper_y) * slope
            kept_edges[count, LOWER_Y] = until
            kept_edges[count, SLOPE] = slope
            kept_parts[count] = unions[parts[edge]]
        side_since[edge] = np.nan
        return count + 1

    allowance = FIRST_ALLOWANCE + ALLOWANCE_PER_EDGE * len(edges)
    count = 0
    stop = 0
    while stop < len(edges):  # Once for each union.
        waiting = stop
        while stop < len(edges) and unions[parts[stop]] == unions[parts[waiting]]:
            stop += 1
        size = 0
        ceiling = max(edges[waiting, UPPER_Y], 0.0)
        while ceiling < height:  # Once for each slab, which here may span many rows.
            while waiting < stop and edges[waiting, UPPER_Y] <= ceiling:
                active[size] = waiting
                size += 1
                waiting += 1
            next_start = edges[waiting, UPPER_Y] if waiting < stop else float(height)
            floor = untangle(edges, active, spans, size, ceiling, first_end(edges, active, size, next_start))

            depth = 0  # How many parts the walk from left to right is in.
            for k in range(size):
                edge = active[k]
                was_inside = depth > 0
                is_in_part[parts[edge]] = not is_in_part[parts[edge]]
                depth += 1 if is_in_part[parts[edge]] else -1
                is_side = (depth > 0) != was_inside
                was_side = not math.isnan(side_since[edge])
                if is_side and not was_side:
                    side_since[edge] = ceiling
                if was_side and not is_side:
                    count = keep(count, edge, ceiling)
                if is_side and floor >= min(edges[edge, LOWER_Y], height):
                    count = keep(count, edge, floor)

            allowance -= size
            if allowance < 0 or count > len(kept_edges):
                return _GAVE_UP
            size = drop_ended(edges, active, size, floor)
            ceiling = floor if size else next_start
    return count
