"""Runs, the form that masks, groupers and shapes all take.

A *run* is a stretch of one or more cells in one row of a tile. "Runs" are an int32 array of shape (n, RUN_FIELDS):

    ROW    the row, counted from the top of the tile
    START  the first column
    END    the column after the last
    ID     what the cells belong to, such as a region or a group; not negative

Runs may overlap and come in any order, and they lie inside their tile, unless a function says otherwise.
A cell's *flat index* is `row * width + column`.

Where shapes overlap, a tile may cover a thousand times the cells that it has. A task therefore takes its shapes and
runs in *portions* of bounded size.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..feedback import stop_if_over
from .arithmetic import unsigned, wide
from .jit import inlined, kernel

RUN_FIELDS = 4
ROW, START, END, ID = range(RUN_FIELDS)

_BEYOND_ANY_TILE = 2**31

# `_grown` reads the runs as three streams: moved up a row, left in their own row, and moved down a row.
_STREAMS = 3
_MOVED_UP, _IN_OWN_ROW, _MOVED_DOWN = range(_STREAMS)
_EXHAUSTED = 2**62  # The sort key of a stream without further runs, which is above every other.
_KEY_MARGIN = 2  # A run may lie one cell outside the tile, and then grow by another.
_WORD_BITS = 64


def no_runs() -> np.ndarray:
    return np.empty((0, RUN_FIELDS), np.int32)


def whole_rows(shape: tuple[int, int]) -> np.ndarray:
    """One run of id 0 for each row of a tile."""
    height, width = shape
    runs = np.zeros((height, RUN_FIELDS), np.int32)
    runs[:, ROW] = np.arange(height)
    runs[:, END] = width
    return runs


@inlined
def flat_span(runs: np.ndarray, i: int, width: int) -> tuple[int, int]:
    """The flat indexes of the START and the END of run `i`."""
    row_offset = wide(runs[i, ROW]) * width
    return row_offset + wide(runs[i, START]), row_offset + wide(runs[i, END])


@inlined
def put_run(runs: np.ndarray, place: int, row: int, start: int, end: int, owner: int) -> None:
    """Write a run to `runs[place]`."""
    runs[place, ROW] = row
    runs[place, START] = start
    runs[place, END] = end
    runs[place, ID] = owner


def union(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The same cells, in runs that neither overlap nor abut within an id, sorted by id, row and column.

    The runs may lie up to one cell outside the shape, and are cut to it.
    """
    height, width = shape
    return _union(_sorted(runs, height, width), height, width)


@kernel
def _union(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    """As `union`, for `_sorted` runs, each of which can meet only the last one written."""
    result = np.empty((len(runs), RUN_FIELDS), np.int32)
    count = 0
    for i in range(len(runs)):
        row = wide(runs[i, ROW])
        start = max(wide(runs[i, START]), 0)
        end = min(wide(runs[i, END]), width)
        if 0 <= row < height and start < end:
            count = _extend_or_add(result, count, row, start, end, wide(runs[i, ID]))
    return result[:count]


@inlined
def _extend_or_add(runs: np.ndarray, count: int, row: int, start: int, end: int, owner: int) -> int:
    """Add a run that sorts after `runs[:count]`, as part of the last one if they meet. Returns the new count."""
    last = unsigned(count - 1)
    if count > 0 and runs[last, ROW] == row and runs[last, ID] == owner and start <= runs[last, END]:
        runs[last, END] = max(end, runs[last, END])
        return count
    put_run(runs, unsigned(count), row, start, end, owner)
    return count + 1


def _sorted(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    """The runs by id, row and start. They often come in that order already, and are then not copied."""
    keys = _sort_keys(runs, height, width)
    is_sorted = not (keys[1:] < keys[:-1]).any()
    return runs if is_sorted else runs.take(np.argsort(keys), axis=0)


@kernel
def _sort_keys(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    """The int64 `_sort_key` of each run."""
    keys = np.empty(len(runs), np.int64)
    for i in range(len(runs)):
        keys[i] = _sort_key(wide(runs[i, ID]), wide(runs[i, ROW]), wide(runs[i, START]), height, width)
    return keys


@inlined
def _sort_key(owner: int, row: int, start: int, height: int, width: int) -> int:
    """One number that sorts by id, row and start, for a run at most _KEY_MARGIN cells outside the tile."""
    line = owner * (height + 2 * _KEY_MARGIN) + (row + _KEY_MARGIN)
    return line * (width + 2 * _KEY_MARGIN) + (start + _KEY_MARGIN)


def grown(runs: np.ndarray, shape: tuple[int, int], diagonal: int) -> np.ndarray:
    """The `union` of the runs and each cell's four neighbours, or with `diagonal` 1 all eight."""
    height, width = shape
    return _grown(_sorted(runs, height, width), height, width, diagonal)


@kernel
def _grown(runs: np.ndarray, height: int, width: int, diagonal: int) -> np.ndarray:
    """As `grown`, for `_sorted` runs.

    Moving and widening all runs alike keeps them sorted. So merging the three streams yields the grown runs in order,
    and they join as in `_union`.
    """

    def in_stream(stream: int, i: int) -> tuple[int, int, int, int]:
        """The row, start, end and id of run `i`, moved and widened as the stream has it."""
        reach = 1 if stream == _IN_OWN_ROW else diagonal
        row = wide(runs[i, ROW]) + (stream - _IN_OWN_ROW)
        return row, wide(runs[i, START]) - reach, wide(runs[i, END]) + reach, wide(runs[i, ID])

    def key_of(stream: int, i: int) -> int:
        """The sort key of run `i` in a stream, or _EXHAUSTED after the last."""
        if i == len(runs):
            return _EXHAUSTED
        row, start, _, owner = in_stream(stream, unsigned(i))
        return _sort_key(owner, row, start, height, width)

    heads = np.zeros(_STREAMS, np.int64)  # The next run of each stream.
    keys = np.empty(_STREAMS, np.int64)  # The sort key of that run.
    for stream in range(_STREAMS):
        keys[stream] = key_of(stream, 0)

    result = np.empty((_STREAMS * len(runs), RUN_FIELDS), np.int32)
    count = 0
    for _ in range(len(result)):
        stream = _earliest_stream(keys)
        i = heads[stream]
        row, start, end, owner = in_stream(stream, unsigned(i))
        heads[stream] = i + 1
        keys[stream] = key_of(stream, i + 1)
        start = max(start, 0)
        end = min(end, width)
        if 0 <= row < height and start < end:
            count = _extend_or_add(result, count, row, start, end, owner)
    return result[:count]


@inlined
def _earliest_stream(keys: np.ndarray) -> int:
    """The stream with the lowest key."""
    if keys[_MOVED_UP] <= keys[_IN_OWN_ROW] and keys[_MOVED_UP] <= keys[_MOVED_DOWN]:
        return _MOVED_UP
    return _IN_OWN_ROW if keys[_IN_OWN_ROW] <= keys[_MOVED_DOWN] else _MOVED_DOWN


@kernel
def without(runs: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """The cells of `runs` that no run of the same id has in `removed`. Both are a `union`, and so is the new array.

    Those of `runs` may also abut, and are then not joined.
    """
    result = np.empty((len(runs) + len(removed), RUN_FIELDS), np.int32)  # Each removed run splits at most one.
    count = 0
    gap = 0  # The first removed run that may still matter.
    for i in range(len(runs)):
        owner = wide(runs[i, ID])
        row = wide(runs[i, ROW])
        start = wide(runs[i, START])
        end = wide(runs[i, END])
        while gap < len(removed) and start < end:
            gap_owner = wide(removed[gap, ID])
            gap_row = wide(removed[gap, ROW])
            gap_start = wide(removed[gap, START])
            gap_end = wide(removed[gap, END])
            if (gap_owner, gap_row, gap_end) <= (owner, row, start):
                gap += 1
                continue
            if (gap_owner, gap_row, gap_start) >= (owner, row, end):
                break
            if start < gap_start:
                put_run(result, count, row, start, gap_start, owner)
                count += 1
            start = gap_end
        if start < end:
            put_run(result, count, row, start, end, owner)
            count += 1
    return result[:count]


def relabelled(runs: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """A copy of the runs with `ids[id]` as their id, without those for which that is negative."""
    return _relabelled(runs, ids.astype(np.int32, copy=False))


@kernel
def _relabelled(runs: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """As `relabelled`, for int32 ids. It is 4 times as fast as indexing with numpy."""
    result = np.empty((len(runs), RUN_FIELDS), np.int32)
    count = 0
    for i in range(len(runs)):
        new_id = ids[unsigned(runs[i, ID])]
        if new_id >= 0:
            put_run(result, count, wide(runs[i, ROW]), wide(runs[i, START]), wide(runs[i, END]), wide(new_id))
            count += 1
    return result[:count]


def sorting_order(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The indexes that sort the runs by id, row and start."""
    height, width = shape
    return np.argsort(_sort_keys(runs, height, width))


@kernel
def bounds(runs: np.ndarray) -> tuple[int, int, int, int]:
    """The top, left, bottom and right of the box around the runs. Bottom and right lie just outside it.

    Without runs, the box is inside out, so that it widens no other. The runs may lie outside their tile.
    """
    top = left = _BEYOND_ANY_TILE
    bottom = right = -_BEYOND_ANY_TILE
    for i in range(len(runs)):
        row = wide(runs[i, ROW])
        top = min(top, row)
        bottom = max(bottom, row + 1)
        left = min(left, wide(runs[i, START]))
        right = max(right, wide(runs[i, END]))
    return top, left, bottom, right


def move(runs: np.ndarray, down: int, across: int) -> None:
    """Shift the runs in place, by so many rows and columns."""
    if down or across:
        shift = np.zeros(RUN_FIELDS, np.int32)
        shift[ROW] = down
        shift[START] = shift[END] = across
        runs += shift


def moved(runs: np.ndarray, down: int, across: int) -> np.ndarray:
    """As `move`, on a copy."""
    result = runs.copy()
    move(result, down, across)
    return result


def cut_to(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A copy of the parts of runs that lie inside the shape."""
    height, width = shape
    return _cut_to(runs, height, width)


@kernel
def _cut_to(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    """As `cut_to`. It is several times as fast as numpy."""
    result = np.empty((len(runs), RUN_FIELDS), np.int32)
    count = 0
    for i in range(len(runs)):
        row, start, end = wide(runs[i, ROW]), max(wide(runs[i, START]), 0), min(wide(runs[i, END]), width)
        if 0 <= row < height and start < end:
            put_run(result, count, row, start, end, wide(runs[i, ID]))
            count += 1
    return result[:count]


def single_cells(runs: np.ndarray) -> np.ndarray:
    """Each run in turn as runs of one cell, from left to right."""
    lengths = runs[:, END] - runs[:, START]
    cells = runs.repeat(lengths, axis=0)
    cells[:, START] += counting_up(lengths)
    cells[:, END] = cells[:, START] + 1
    return cells


def counting_up(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ..., length - 1 for each length in turn."""
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) - offsets.repeat(lengths)


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many numbers from each of the firsts on."""
    return firsts.repeat(counts) + counting_up(counts)


def places_by(keys: np.ndarray) -> dict[int, np.ndarray]:
    """For each distinct whole number in rising order, the places that have it, in order."""
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[places[0]]): places for places in groups if len(places)}


def first_cells_among(runs: np.ndarray, holders: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Where in `single_cells(runs)` each of some other runs begins. `runs[holders[i]]` holds `parts[i]`."""
    lengths = runs[:, END] - runs[:, START]
    return (np.cumsum(lengths) - lengths - runs[:, START])[holders] + parts[:, START]


def runs_before(runs: np.ndarray, others: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """For each of the others, the index of the last of the sorted `runs` that starts no later, or -1."""
    height, width = shape
    return np.searchsorted(_sort_keys(runs, height, width), _sort_keys(others, height, width), side="right") - 1


def holds(runs: np.ndarray, cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """For each of some runs of one cell, whether it lies in a run of its id. `runs` must be a `union`."""
    before = runs_before(runs, cells, shape)
    is_held = before >= 0
    run, cell = runs[before[is_held]], cells[is_held]
    is_held[is_held] = (run[:, ID] == cell[:, ID]) & (run[:, ROW] == cell[:, ROW]) & (run[:, END] > cell[:, START])
    return is_held


@kernel
def count_under(runs: np.ndarray, flags: np.ndarray) -> int:
    """How many cells of the runs are True in a bool array of the tile's shape. A cell counts once for each run."""
    count = 0
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            count += wide(flags[row, column])
    return count


@kernel
def blank_out(values: np.ndarray, runs: np.ndarray) -> None:
    """Set the cells under the runs to NaN, in place. `values` is a float array of the tile's shape."""
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            values[row, column] = np.nan


@kernel
def lower_to_ids(cells: np.ndarray, runs: np.ndarray) -> None:
    """Lower each cell in place to the lowest id of the runs over it. `cells` is an int32 array of the tile's shape."""
    for i in range(len(runs)):
        row, owner = unsigned(runs[i, ROW]), runs[i, ID]
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            cells[row, column] = min(cells[row, column], owner)


def overlap(runs: np.ndarray, shape: tuple[int, int]) -> bool:
    """Whether any cell lies in several runs, whatever their ids."""
    height, width = shape
    return _overlap(runs, np.zeros((height, width // _WORD_BITS + 1), np.uint64))


@kernel
def _overlap(runs: np.ndarray, taken: np.ndarray) -> bool:
    """`taken` has a bit for each cell, which starts as 0."""
    for i in range(len(runs)):
        row, start, end = unsigned(runs[i, ROW]), wide(runs[i, START]), wide(runs[i, END])
        while start < end:
            word, first_bit = divmod(start, _WORD_BITS)
            count = min(end - start, _WORD_BITS - first_bit)
            bits = (~np.uint64(0) >> np.uint64(_WORD_BITS - count)) << np.uint64(first_bit)
            if taken[row, word] & bits:
                return True
            taken[row, word] |= bits
            start += count
    return False


def portions(costs: np.ndarray, most: float) -> Iterator[slice]:
    """Consecutive slices that each cost at most `most`, or hold a single item. A cancelled task stops between them."""
    totals = np.cumsum(costs)
    first = 0
    while first < len(totals):
        stop_if_over()
        spent = totals[first - 1] if first else 0
        stop = max(int(np.searchsorted(totals, spent + most, side="right")), first + 1)
        yield slice(first, stop)
        first = stop


def portions_of_runs(runs: np.ndarray, most_cells: int) -> Iterator[np.ndarray]:
    """The runs in order, as views of at most so many cells."""
    if 0 < cell_count(runs) <= most_cells:
        yield runs
        return
    for portion in portions(runs[:, END] - runs[:, START], most_cells):
        yield runs[portion]


@kernel
def cell_count(runs: np.ndarray) -> int:
    """How many cells the runs have. A cell counts once for each run."""
    count = 0
    for i in range(len(runs)):
        count += runs[i, END] - runs[i, START]
    return count
