"""The plane sweep that finds the exact share of each cell that polygons cover. `polygons` says what is inside.

A level line sweeps down over one owner at a time, and cuts it into *slabs*. A slab is a level strip within one row of
cells, in which no edge begins, ends or crosses another. The edges that pass through it are the *active* ones. They have
one order from left to right, so the owner's inside is a row of trapezoids there:

    ceiling  -----+--------+---------+---------+---
                 /  inside |        /  inside /
    floor    ---+----------+-------+---------+-----
              enter      leave   enter     leave

A trapezoid is all that lies right of the edge that enters it, less all that lies right of the edge that leaves it. So
each of those edges adds or takes away the area to its right, without regard to the other.

That area is the same in every cell beyond the edge. A row's coverage is therefore kept as *deltas*, the differences
from each cell to the next, of which an edge changes only those that it passes. Their running sum is the coverage. Font
rasterisers accumulate signed areas in this way; the slabs are what keeps it exact where rings cross or overlap.

Each slab costs as much as it has edges. Where many edges lie side by side and many of them end or cross, that is far
more than the edges and rows would suggest. The sweep then gives up on the owner, and `coverage` finds another way.

The kernels measure in cells from the window's corner, with y pointing down, so a floor has a higher y than its ceiling.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...feedback import stop_if_over
from ..arithmetic import unsigned
from ..jit import inlined, kernel
from ..runs import END, ID, ROW, RUN_FIELDS, START
from .polygons import LOWER_X, LOWER_Y, SLOPE, UPPER_X, UPPER_Y, EdgeTable, edge_table
from .shapes import Shapes, Window

_NOISE = 1e-11  # Coverage this near to 0 or 1 is rounding.
_NEARBY = 1e-10  # In cells. Edges that cross by less than this, or this near to a slab's end, do not cut the slab.
_GUESSED_RUNS = 8  # For each edge and for each row. If there are more, the sweep is done again.
_SPARE_DELTAS = 2  # An edge right of the window counts as in the column after the last, and changes the next one too.
_AT_CEILING, _AT_FLOOR = range(2)  # The columns of `spans`.
# The work that an owner may take, where one edge in one slab counts as 1: at first, for each edge, and for each row
# that an edge passes. Each is a few times what another way would cost.
_FIRST_ALLOWANCE, _ALLOWANCE_PER_EDGE, _ALLOWANCE_PER_ROW = 50_000, 64, 4

_PARTS_AT_ONCE = 6  # That `simplified` unites.
_GAVE_UP = -1


class SweepResult(NamedTuple):
    runs: np.ndarray  # They count from the window's corner, have the owner as id, and are sorted by it, row and column.
    shares: np.ndarray  # For each run, the float64 share of each of its cells.
    given_up: np.ndarray  # The owners that were too much work, and have no runs.


class _Changed(NamedTuple):
    """The first and the last of a row's deltas that have been added to."""

    first: int
    last: int


def sweep(table: EdgeTable, height: int, width: int, may_give_up: bool) -> SweepResult:
    """The cells that share some area with an owner, as runs of equal coverage. The table is `ready_to_sweep`."""
    edges, parts, owners = table
    allowance = float(_FIRST_ALLOWANCE) if may_give_up else np.inf
    capacity = _GUESSED_RUNS * (len(edges) + height)
    while True:
        runs = np.empty((capacity, RUN_FIELDS), np.int32)
        shares = np.empty(capacity)
        count, given_up = _sweep(edges, parts, owners, height, width, allowance, runs, shares)
        if count <= capacity:
            return SweepResult(runs[:count], shares[:count], given_up)
        capacity = count


@kernel
def _sweep(
    edges: np.ndarray,
    parts: np.ndarray,
    owners: np.ndarray,
    height: int,
    width: int,
    first_allowance: float,
    runs: np.ndarray,
    shares: np.ndarray,
) -> tuple[int, np.ndarray]:
    """Sweep each owner of a table that is `ready_to_sweep` over a window of `height` by `width` cells.

    Fills `runs`, and `shares` with a float64 for each, as far as they have room. Returns the number of runs, which may
    be more than fitted, and the owners whose work went beyond their allowance.

    The loops stay in one kernel for speed: a helper that handed the arrays on would count references on every call.
    """
    active = np.empty(len(edges), np.int64)  # The first `size` entries are the indices of the active edges.
    spans = np.empty((len(edges), 2))  # The x of each active edge at the slab's ceiling and at its floor.
    is_in_part = np.zeros(len(owners), np.bool_)
    deltas = np.zeros(width + _SPARE_DELTAS)
    given_up = np.empty(len(owners), np.int64)
    given_up_count = 0
    count = 0
    stop = 0
    while stop < len(edges):  # Once for each owner.
        # The edges from `waiting` to before `stop` are those of this owner that the sweep has yet to reach.
        waiting = stop
        owner = owners[parts[waiting]]
        while stop < len(edges) and owners[parts[stop]] == owner:
            stop += 1
        count_before_owner = count
        allowance = first_allowance
        size = 0
        ceiling = max(edges[waiting, UPPER_Y], 0.0)
        while ceiling < height and allowance >= 0:  # Once for each row.
            row = int(ceiling)
            allowance += _ALLOWANCE_PER_ROW * size
            changed = _Changed(width, 0)  # No delta yet, since the first lies beyond the last.
            while ceiling < row + 1 and allowance >= 0:  # Once for each slab.
                # The edges that have begun become active.
                while waiting < stop and edges[waiting, UPPER_Y] <= ceiling:
                    active[size] = waiting
                    size += 1
                    waiting += 1
                    allowance += _ALLOWANCE_PER_EDGE
                allowance -= size

                # The slab ends with its row, or sooner where an edge begins, ends or crosses another.
                next_start = edges[waiting, UPPER_Y] if waiting < stop else float(height)
                floor = min(row + 1.0, next_start)
                floor = _first_end(edges, active, size, floor)
                floor = _untangle(edges, active, spans, size, ceiling, floor)

                # The sides of its trapezoids enter and leave by turns, so they add and take away by turns.
                side_count = _keep_sides(parts, active, spans, size, is_in_part)
                signed_thickness = floor - ceiling
                for side in range(side_count):
                    at_ceiling, at_floor = spans[side, _AT_CEILING], spans[side, _AT_FLOOR]
                    changed = _add_area_right_of(at_ceiling, at_floor, signed_thickness, deltas, changed)
                    signed_thickness = -signed_thickness

                # If no edge goes on below the floor, there is nothing to add until the next one begins.
                size = _drop_ended(edges, active, size, floor)
                ceiling = floor if size else next_start
            count = _emit_row(deltas, changed, row, owner, runs, shares, count)
        if allowance < 0:
            count = count_before_owner
            given_up[given_up_count] = owner
            given_up_count += 1
    return count, given_up[:given_up_count]


@inlined
def _first_end(edges: np.ndarray, active: np.ndarray, size: int, limit: float) -> float:
    """The y at which the first of the edges `active[:size]` ends, or `limit` if that comes before."""
    earliest = limit
    for k in range(size):
        earliest = min(earliest, edges[active[k], LOWER_Y])
    return earliest


@kernel
def _untangle(
    edges: np.ndarray, active: np.ndarray, spans: np.ndarray, size: int, ceiling: float, floor: float
) -> float:
    """Raise a slab's floor until none of the edges `active[:size]` crosses another in it, and return that floor.

    Leaves `active` and `spans` as `_sort_active` does for the slab that remains.
    """
    is_tangled = True
    while is_tangled:
        _sort_active(edges, active, spans, size, ceiling, floor)
        crossing = _first_crossing(spans, size, ceiling, floor)
        is_tangled = crossing < floor
        floor = crossing
    return floor


@inlined
def _sort_active(
    edges: np.ndarray, active: np.ndarray, spans: np.ndarray, size: int, ceiling: float, floor: float
) -> None:
    """Sort `active[:size]` in place from left to right, halfway down a slab, and fill `spans[:size]` to match.

    The order barely changes from one slab to the next, which makes an insertion sort the fastest.
    """
    for k in range(size):
        edge = active[k]
        at_ceiling = edges[edge, UPPER_X] + (ceiling - edges[edge, UPPER_Y]) * edges[edge, SLOPE]
        at_floor = edges[edge, UPPER_X] + (floor - edges[edge, UPPER_Y]) * edges[edge, SLOPE]
        if floor == edges[edge, LOWER_Y]:
            at_floor = edges[edge, LOWER_X]  # The vertex itself has no rounding error.
        twice_middle = at_ceiling + at_floor
        place = k
        while place > 0 and spans[place - 1, _AT_CEILING] + spans[place - 1, _AT_FLOOR] > twice_middle:
            active[place] = active[place - 1]
            spans[place, _AT_CEILING] = spans[place - 1, _AT_CEILING]
            spans[place, _AT_FLOOR] = spans[place - 1, _AT_FLOOR]
            place -= 1
        active[place] = edge
        spans[place, _AT_CEILING] = at_ceiling
        spans[place, _AT_FLOOR] = at_floor


@inlined
def _first_crossing(spans: np.ndarray, size: int, ceiling: float, floor: float) -> float:
    """The least y at which two neighbours of the sorted `spans[:size]` cross within a slab, or else its floor.

    If any two edges cross, some two neighbours are in the wrong order at the ceiling or at the floor.
    """
    first_crossing = floor
    for k in range(size - 1):
        # A lead is how far an edge lies to the right of the one that should be on its right.
        ceiling_lead = spans[k, _AT_CEILING] - spans[k + 1, _AT_CEILING]
        floor_lead = spans[k, _AT_FLOOR] - spans[k + 1, _AT_FLOOR]
        if max(ceiling_lead, floor_lead) > _NEARBY and ceiling_lead != floor_lead:
            crossing = ceiling + (floor - ceiling) * ceiling_lead / (ceiling_lead - floor_lead)
            if ceiling + _NEARBY < crossing < floor - _NEARBY:
                first_crossing = min(first_crossing, crossing)
    return first_crossing


@inlined
def _keep_sides(parts: np.ndarray, active: np.ndarray, spans: np.ndarray, size: int, is_in_part: np.ndarray) -> int:
    """Move the spans of the trapezoids' sides to the front of `spans`, in order, and return their number.

    It walks from left to right over the sorted edges `active[:size]`. An edge is a side unless it lies within another
    part. `is_in_part` has a bool for each part, which is False before the walk and, as rings are closed, after it.
    """
    side_count = 0
    depth = 0  # How many parts the walk is in.
    for k in range(size):
        part = parts[active[k]]
        was_inside = depth > 0
        is_in_part[part] = not is_in_part[part]
        depth += 1 if is_in_part[part] else -1
        is_inside = depth > 0
        if is_inside != was_inside:
            spans[side_count, _AT_CEILING] = spans[k, _AT_CEILING]
            spans[side_count, _AT_FLOOR] = spans[k, _AT_FLOOR]
            side_count += 1
    return side_count


@inlined
def _add_area_right_of(
    at_ceiling: float, at_floor: float, thickness: float, deltas: np.ndarray, changed: _Changed
) -> _Changed:
    """Add to `deltas` in place the area of a slab that lies right of an edge. A negative thickness takes it away.

    The edge is given by its x at the slab's two ends. Each piece of it within one column covers that cell from the
    piece's middle on, and later cells wholly. So its rise is shared between the deltas of that column and the next.
    Returns `changed`, widened by the deltas that it added to.
    """
    width = len(deltas) - _SPARE_DELTAS
    left = min(at_ceiling, at_floor)
    right = max(at_ceiling, at_floor)
    first_column = int(min(max(0.0, left), width))  # In this order, even NaN gives a column of the window.
    last_column = int(min(max(0.0, right), width))
    is_in_one_column = first_column == last_column and left >= 0
    if right <= 0 or is_in_one_column:
        middle = min(max((left + right) / 2 - first_column, 0.0), 1.0)
        deltas[first_column] += thickness * (1 - middle)
        deltas[first_column + 1] += thickness * middle
    else:
        rise_per_column = thickness / (right - left)
        deltas[0] += rise_per_column * max(-left, 0.0)  # What lies left of the window covers all of its cells.
        for column in range(first_column, min(last_column + 1, width)):
            start = max(left, column)
            end = min(right, column + 1)
            rise = rise_per_column * (end - start)
            middle = (start + end) / 2 - column
            deltas[column] += rise * (1 - middle)
            deltas[column + 1] += rise * middle
    return _Changed(min(changed.first, first_column), max(changed.last, last_column + 1))


@inlined
def _drop_ended(edges: np.ndarray, active: np.ndarray, size: int, floor: float) -> int:
    """Move those of the edges `active[:size]` that go on below `floor` to the front, in order. Returns their number."""
    remaining = 0
    for k in range(size):
        # Writing always and counting conditionally leaves no branch to mispredict.
        active[remaining] = active[k]
        remaining += int(edges[active[k], LOWER_Y] > floor)
    return remaining


@inlined
def _emit_row(
    deltas: np.ndarray, changed: _Changed, row: int, owner: int, runs: np.ndarray, shares: np.ndarray, count: int
) -> int:
    """Turn a row's deltas into runs of equal coverage, and set the deltas back to 0.

    The runs and their shares are written from the index `count` on, as far as there is room. Returns the new count.
    """
    width = len(deltas) - _SPARE_DELTAS
    closing_column = min(changed.last, width)
    total = 0.0
    run_start = 0
    run_share = 0.0
    for column in range(changed.first, changed.last + 1):
        if deltas[unsigned(column)] == 0 and column < closing_column:
            continue
        total += deltas[column]
        deltas[column] = 0
        share = _without_noise(total) if column < width else 0.0
        if share == run_share and column != changed.last:
            continue
        if run_share != 0:
            if count < len(runs):
                runs[count, ROW] = row
                runs[count, START] = run_start
                runs[count, END] = column
                runs[count, ID] = owner
                shares[count] = run_share
            count += 1
        run_start = column
        run_share = share
    return count


@inlined
def _without_noise(share: float) -> float:
    """A cell's coverage, made exactly 0 or 1 where only rounding keeps it from that."""
    if share < _NOISE:
        return 0.0
    if share > 1 - _NOISE:
        return 1.0
    return share


def ready_to_sweep(shapes: Shapes, window: Window) -> EdgeTable:
    """The edges of the rings, measured from the window's corner, and `_in_sweeping_order`."""
    top, left, _, _ = window
    table = edge_table(shapes, window)
    table.edges[:, UPPER_X : LOWER_Y + 1] -= (left, top, left, top)
    return _in_sweeping_order(table)


def _in_sweeping_order(table: EdgeTable) -> EdgeTable:
    """With the edges sorted by owner, and then by the y of their upper ends."""
    edges, parts, owners = table
    by_height = np.argsort(edges[:, UPPER_Y])
    # numpy sorts integers of up to 16 bits by radix, which is much faster.
    narrowest_type = np.min_scalar_type(owners.max(initial=0))
    edge_owners = owners[parts[by_height]].astype(narrowest_type)
    order = by_height[np.argsort(edge_owners, kind="stable")]
    return EdgeTable(edges.take(order, axis=0), parts.take(order), owners)


def simplified(table: EdgeTable, height: int) -> EdgeTable | None:
    """One owner's edges, ready for a sweep of `height` rows, as a few parts with the same inside in those rows.

    Among thousands of overlapping polygons nearly all crossings are hidden, and one sweep would stop at each. So a few
    polygons are united at a time, then a few of those unions, and so on (a cascaded union). What one round hides costs
    the next ones nothing.

    The outline of a union is loose pieces of the original edges: those that are the side of a trapezoid. Any level line
    meets an even number of them, so they count as one part, although they are not joined into rings.

    Returns None if the unions are no simpler than their polygons, as when thin ones cross.
    """
    edges, parts, owners = table
    part_count = len(owners)
    while part_count > _PARTS_AT_ONCE:
        stop_if_over()
        unions = np.arange(part_count) // _PARTS_AT_ONCE
        edges, parts, _ = _in_sweeping_order(EdgeTable(edges, parts, unions))
        kept_edges = np.empty((2 * len(edges), edges.shape[1]))
        kept_parts = np.empty(len(kept_edges), np.int64)
        count = _unite(edges, parts, unions, height, kept_edges, kept_parts)
        if count == _GAVE_UP:
            return None
        edges, parts = kept_edges[:count], kept_parts[:count]
        part_count = unions[-1] + 1
    return _in_sweeping_order(EdgeTable(edges, parts, owners[:part_count]))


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

    `unions[part]` is the union that a part goes into. The edges are `_in_sweeping_order` with the unions as owners.
    Returns _GAVE_UP if the new edges do not fit, or if they take more work than a sweep may.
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

    allowance = _FIRST_ALLOWANCE + _ALLOWANCE_PER_EDGE * len(edges)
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
            floor = _untangle(edges, active, spans, size, ceiling, _first_end(edges, active, size, next_start))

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
                is_last_slab = floor >= min(edges[edge, LOWER_Y], height)
                if (is_side and is_last_slab) or (was_side and not is_side):
                    count = keep(count, edge, floor if is_side else ceiling)

            allowance -= size
            if allowance < 0 or count > len(kept_edges):
                return _GAVE_UP
            size = _drop_ended(edges, active, size, floor)
            ceiling = floor if size else next_start
    return count
