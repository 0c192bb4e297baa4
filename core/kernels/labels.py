"""Connected-component labelling of runs: within a tile, and across the seams between tiles.

The runs here are sorted by row and column and do not overlap. Two runs *touch* if they lie in neighbouring rows and
share a column, or with `reach` 1 also if they meet at a corner. Runs in one row never touch, since a `Splitter` cuts
them only where the class changes. A *region* is a set of runs of one class that touching connects.

A *fragment* is a region that reaches its tile's edge. A *side* is what a tile shows of its fragments along one edge.
It is an int32 array of shape (n, _SIDE_FIELDS), sorted by position:

    FROM      the first column along the north or south edge, or the first row along the west or east edge
    TO        the column or row after the last
    FRAGMENT  the number of the fragment that lies there
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .arithmetic import unsigned, wide, without_negative_zero
from .jit import inlined, kernel
from .runs import END, ID, ROW, START, counting_up
from .union_find import join_roots, number_sets, root_of

_SIDE_FIELDS = 3
FROM, TO, FRAGMENT = range(_SIDE_FIELDS)
SIDES = 4
NORTH, SOUTH, WEST, EAST = range(SIDES)

_UNREACHED = 0  # The id of a run that no flood has come to.
_FLOOD_COST = 6  # A flood gives up after one in so many runs, as it costs more per run than `label` does.
_NO_FRAGMENT = -1
_UP_LEFT, _UP, _UP_RIGHT, _STARTS_ALONE = range(1, 5)


class TileSides(NamedTuple):
    """The fragments along the four edges of a tile."""

    sides: np.ndarray  # `sides[NORTH, : lengths[NORTH]]` is the north side, and so on. The rest is undefined.
    lengths: np.ndarray
    ids: np.ndarray  # The id of each fragment's runs.


def comparable(values: np.ndarray) -> np.ndarray:
    """Unsigned integers that are equal where the values are, so that four compilations of a kernel serve all types."""
    if values.dtype.kind == "f":
        values = without_negative_zero(values)
    return values.view(f"u{values.itemsize}")


@kernel
def label(runs: np.ndarray, classes: np.ndarray, reach: int) -> np.ndarray:
    """Set each run's id in place to the number of its region, and return the int32 index of each region's first run.

    `classes` has an entry for each run, from `comparable`. Regions are numbered from 0 in order of appearance. This is
    the usual labelling in two passes, with union-find.
    """
    parent = np.empty(len(runs), np.int32)
    row_start = 0  # The first run of the current row.
    above = 0  # The runs from here to before `row_start` are in the row above, and may still touch a run of this one.
    for i in range(len(runs)):
        rows_down = runs[i, ROW] - runs[unsigned(row_start), ROW]
        if rows_down != 0:
            above = row_start if rows_down == 1 else i
            row_start = i
        start = runs[i, START] - reach
        end = runs[i, END] + reach
        while above < row_start and runs[unsigned(above), END] <= start:
            above += 1

        parent[i] = i
        root = i
        other = above
        while other < row_start and runs[unsigned(other), START] < end:
            if classes[unsigned(other)] == classes[i]:
                other_root = root_of(parent, wide(parent[unsigned(other)]))
                root = join_roots(parent, root, other_root)
            other += 1

    return _numbered(runs, parent)


def label_by_cells(
    runs: np.ndarray, first_cells: np.ndarray, cells: np.ndarray, is_selected: np.ndarray, reach: int
) -> np.ndarray:
    """As `label`, for all the runs of a tile's selected cells, whose flat indexes `first_cells` has.

    It is quicker where runs are only a few cells long, since it compares whole rows of cells at once. Each run is
    hung below one that it touches at its start, and only the few other contacts need a union. Those are the cases of
    the decision tree of Wu, Otoo and Suzuki (2009).
    """
    steps = np.empty(cells.shape, np.int8)
    has_further = np.empty(cells.shape, bool)
    _find_contacts(np.pad(comparable(cells), 1), np.pad(is_selected, 1), reach, steps, has_further)
    return _label_contacts(runs, first_cells, steps.ravel(), has_further.ravel(), cells.shape[1], reach)


@kernel
def _find_contacts(
    classes: np.ndarray, is_selected: np.ndarray, reach: int, steps: np.ndarray, has_further: np.ndarray
) -> None:
    """Fill the last two arrays, which have the tile's shape. The first two have a rim of cells that are not selected.

    A run's first cell gets the step to the first like cell that it touches in the row above, or _STARTS_ALONE. Any
    other cell gets 0. A cell `has_further` contact if `reach` columns on, a run above begins that its own run touches,
    and that is not the one that the step leads to.
    """
    takes_corners = reach > 0
    for row in range(len(steps)):
        above, here, is_in_above, is_in = classes[row], classes[row + 1], is_selected[row], is_selected[row + 1]
        for left in range(unsigned(steps.shape[1])):
            middle, right = left + unsigned(1), left + unsigned(2)
            like_left = is_in_above[left] & (above[left] == here[middle])
            like_middle = is_in_above[middle] & (above[middle] == here[middle])
            like_right = is_in_above[right] & (above[right] == here[middle])
            goes_on = is_in[left] & (here[left] == here[middle])
            step = np.int8(_UP_RIGHT if takes_corners & like_right else _STARTS_ALONE)
            step = np.int8(_UP) if like_middle else step
            step = np.int8(_UP_LEFT) if takes_corners & like_left else step
            steps[row, left] = step if is_in[middle] & (not goes_on) else np.int8(0)
            by_corner = like_right & (not like_middle) & (goes_on | like_left)
            by_side = like_middle & (not like_left) & goes_on
            has_further[row, left] = is_in[middle] & (by_corner if takes_corners else by_side)


@kernel
def _label_contacts(
    runs: np.ndarray, first_cells: np.ndarray, steps: np.ndarray, has_further: np.ndarray, width: int, reach: int
) -> np.ndarray:
    """As `label`, from the flattened arrays of `_find_contacts`.

    Its loops have arithmetic in place of branches, which noise would make the processor mispredict.
    """
    run_at = np.empty(len(steps), np.int32)  # Of the selected cells.
    further = np.empty(len(steps), np.int32)
    run, further_count = -1, unsigned(0)
    for cell in range(len(steps)):
        run += steps[cell] != 0
        run_at[cell] = run
        further[further_count] = cell
        further_count += unsigned(has_further[cell])

    parent = np.empty(len(runs), np.int32)
    for i in range(len(runs)):
        cell = wide(first_cells[i])
        step = wide(steps[unsigned(cell)])
        parent[i] = run_at[unsigned(cell + (step != _STARTS_ALONE) * (step - _UP - width))]
    for cell in further[:further_count]:
        own, other = run_at[unsigned(cell)], run_at[unsigned(cell - width + reach)]
        join_roots(parent, root_of(parent, wide(own)), root_of(parent, wide(other)))
    return _numbered(runs, parent)


@inlined
def _numbered(runs: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Give each run the number of its set as id, and return each set's first run."""
    firsts = number_sets(parent)
    for i in range(len(runs)):
        runs[i, ID] = parent[i]
    return firsts


def label_fragments(runs: np.ndarray, classes: np.ndarray, reach: int, shape: tuple[int, int]) -> np.ndarray:
    """As `label`, for runs of id 0, but quicker if only the fragments matter.

    Each fragment gets an id of its own, and the result names one of its runs, though not always the first.
    The other regions may all keep the id 0, whose entry in the result then means nothing.
    """
    height, width = shape
    firsts = np.zeros(1 + _most_fragments(height, width), np.int32)
    count, is_complete = _flood_from_edge(runs, classes, reach, height, width, firsts)
    return firsts[:count] if is_complete else label(runs, classes, reach)


def _most_fragments(height: int, width: int) -> int:
    """Each fragment has a cell of its own on the tile's edge."""
    return 2 * (height + width)


@kernel
def _flood_from_edge(
    runs: np.ndarray, classes: np.ndarray, reach: int, height: int, width: int, firsts: np.ndarray
) -> tuple[int, bool]:
    """Give the fragments' runs ids from 1 up, and write the index of each one's first run on the edge to `firsts[id]`.

    Returns the number of ids, including 0, and whether all fragments have one. It gives up on reaching so many runs
    that labelling them all is quicker.
    """
    row_starts = _row_starts(runs, height, width)
    queue = np.empty(len(runs), np.int32)
    budget = len(runs) // _FLOOD_COST
    count = 1
    for seed in _on_edge(runs, row_starts, height, width):
        if runs[seed, ID] == _UNREACHED:
            runs[seed, ID] = count
            firsts[count] = seed
            count += 1
            budget -= _flood(runs, classes, reach, row_starts, seed, queue, budget)
            if budget < 0:
                return count, False
    return count, True


@inlined
def _on_edge(runs: np.ndarray, row_starts: np.ndarray, height: int, width: int) -> np.ndarray:
    """The indexes of the runs that reach the tile's edge, in order."""
    found = np.empty(2 * (height + width), np.int64)
    count = 0
    for row in range(height):
        first, stop = _runs_of_row(row_starts, row)
        is_edge_row = row == 0 or row == height - 1
        # In other rows, only the first and the last run can reach the edge.
        step = 1 if is_edge_row else max(stop - 1 - first, 1)
        for i in range(first, stop, step):
            if is_edge_row or runs[i, START] == 0 or runs[i, END] == width:
                found[count] = i
                count += 1
    return found[:count]


@inlined
def _row_starts(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    """Where the runs of each row from -1 to `height + 1` begin. The empty rows outside spare tests at the edges."""
    row_starts = np.zeros(height + 3, np.int64)
    for row in range(height + 1):
        start = row_starts[row + 1]
        row_starts[row + 2] = _first_beyond(runs, start, min(start + width, len(runs)), ROW, row)
    return row_starts


@inlined
def _first_beyond(runs: np.ndarray, low: int, high: int, field: int, value: int) -> int:
    """Bisect `runs[low:high]`, sorted by `field`, for the first whose `field` exceeds `value`; `high` if none does."""
    while low < high:
        middle = (low + high) >> 1
        if runs[unsigned(middle), field] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _runs_of_row(row_starts: np.ndarray, row: int) -> tuple[int, int]:
    """The index of the first run in a row from -1 to `height`, and the index after its last."""
    return row_starts[row + 1], row_starts[row + 2]


@inlined
def _flood(
    runs: np.ndarray, classes: np.ndarray, reach: int, row_starts: np.ndarray, seed: int, queue: np.ndarray, budget: int
) -> int:
    """Spread the id of the run `seed` over its region, breadth first, and return how many runs were reached.

    Stops early once those are more than `budget`. `queue` is scratch space with an entry for each run.
    """
    queue[0] = seed
    reached = 1
    done = 0
    while done < reached <= budget:
        i = unsigned(queue[done])
        done += 1
        start = runs[i, START] - reach
        end = runs[i, END] + reach
        for row in (runs[i, ROW] - 1, runs[i, ROW] + 1):
            first, stop = _runs_of_row(row_starts, row)
            other = _first_beyond(runs, first, stop, END, start)
            while other < stop and runs[other, START] < end:
                if runs[other, ID] == _UNREACHED and classes[other] == classes[i]:
                    runs[other, ID] = runs[i, ID]
                    queue[reached] = other
                    reached += 1
                other += 1
    return reached


def perimeter(runs: np.ndarray, count: int, height: int, width: int) -> TileSides:
    """The four sides of a tile whose runs have `count` ids. Fragments are numbered in order of appearance on them."""
    sides = np.empty((SIDES, max(height, width), _SIDE_FIELDS), np.int32)
    lengths = np.zeros(SIDES, np.int64)
    ids = np.empty(_most_fragments(height, width), np.int32)
    fragment_of = np.full(count, _NO_FRAGMENT, np.int32)
    fragments = _trace_sides(runs, height, width, fragment_of, sides, lengths, ids)
    return TileSides(sides, lengths, ids[:fragments])


@kernel
def _trace_sides(
    runs: np.ndarray,
    height: int,
    width: int,
    fragment_of: np.ndarray,
    sides: np.ndarray,
    lengths: np.ndarray,
    ids: np.ndarray,
) -> int:
    """Fill in place `fragment_of[id]` and the arrays of an empty `TileSides`, and return the number of fragments."""
    fragments = 0
    for i in _on_edge(runs, _row_starts(runs, height, width), height, width):
        region = runs[i, ID]
        if fragment_of[region] == _NO_FRAGMENT:
            fragment_of[region] = fragments
            ids[fragments] = region
            fragments += 1
        fragment = fragment_of[region]
        row = wide(runs[i, ROW])
        start = wide(runs[i, START])
        end = wide(runs[i, END])
        if row == 0:
            _extend_side(sides, lengths, NORTH, start, end, fragment)
        if row == height - 1:
            _extend_side(sides, lengths, SOUTH, start, end, fragment)
        if start == 0:
            _extend_side(sides, lengths, WEST, row, row + 1, fragment)
        if end == width:
            _extend_side(sides, lengths, EAST, row, row + 1, fragment)
    return fragments


@inlined
def _extend_side(sides: np.ndarray, lengths: np.ndarray, side: int, low: int, high: int, fragment: int) -> None:
    """Add a stretch to the end of a side in place, as part of the last entry if it continues that."""
    length = lengths[side]
    last = length - 1
    if length > 0 and sides[side, last, TO] == low and sides[side, last, FRAGMENT] == fragment:
        sides[side, last, TO] = high
    else:
        sides[side, length, FROM] = low
        sides[side, length, TO] = high
        sides[side, length, FRAGMENT] = fragment
        lengths[side] += 1


def touching(first: np.ndarray, second: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of entries of two facing sides that touch, as an index into each side."""
    # The entries of `second` that touch one of `first` follow one another.
    lows = np.searchsorted(second[:, TO], first[:, FROM] - reach, side="right")
    highs = np.searchsorted(second[:, FROM], first[:, TO] + reach, side="left")
    counts = highs - lows
    in_first = np.arange(len(first)).repeat(counts)
    in_second = lows.repeat(counts) + counting_up(counts)
    return in_first, in_second


def label_connected(runs: np.ndarray, reach: int) -> np.ndarray:
    """As `label`, for runs that are all of one class."""
    return label(runs, np.zeros(len(runs), np.uint8), reach)
