"""Numbering the river cells, and finding them again. A cell's *key* is row * width + column."""

from __future__ import annotations

import numpy as np

from ..integers import unsigned, wide
from ..jit import inlined, kernel
from .visits import OUTSIDE


@kernel
def numbered_cells(cells: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """From the keys of visits, which are overwritten: the distinct keys in order, and each visit's place among them.

    A place is an int32, or OUTSIDE. The visits are sorted by column and then by row, each time by counting. They take
    along what the next step needs, so every step reads its input in order.
    """
    column_firsts = np.zeros(width + 1, np.int32)
    row_firsts = np.zeros(height + 1, np.int32)
    places = np.empty(len(cells), np.int32)  # At first, the rows.
    for visit in range(len(cells)):
        places[visit] = OUTSIDE
        if cells[visit] != OUTSIDE:
            row = unsigned(cells[visit]) // unsigned(width)
            column = unsigned(cells[visit]) - row * unsigned(width)
            places[visit], cells[visit] = row, column
            row_firsts[row + unsigned(1)] += 1
            column_firsts[column + unsigned(1)] += 1
    column_firsts[:] = np.cumsum(column_firsts)
    row_firsts[:] = np.cumsum(row_firsts)

    by_column = np.empty(column_firsts[width], np.int64)
    next_places = column_firsts.copy()
    for visit in range(len(cells)):
        if cells[visit] != OUTSIDE:
            by_column[unsigned(next_places[unsigned(cells[visit])])] = _pair(wide(places[visit]), visit)
            next_places[unsigned(cells[visit])] += 1

    by_row = cells
    next_places = row_firsts.copy()
    for column in range(width):
        for i in range(unsigned(column_firsts[column]), unsigned(column_firsts[column + 1])):
            row, visit = _parts(by_column[i])
            by_row[unsigned(next_places[row])] = _pair(column, wide(visit))
            next_places[row] += 1

    keys = cells  # There are never more of them than visits that have been read.
    count = 0
    for row in range(height):
        for i in range(unsigned(row_firsts[row]), unsigned(row_firsts[row + 1])):
            column, visit = _parts(by_row[i])
            key = row * width + wide(column)
            if count == 0 or key != keys[unsigned(count - 1)]:
                keys[unsigned(count)] = key
                count += 1
            places[visit] = count - 1
    return keys[:count], places


@inlined
def _pair(first: int, second: int) -> int:
    """Two numbers from 0 to 2**31 as one."""
    return (first << 32) | second


@inlined
def _parts(pair: int) -> tuple[int, int]:
    return unsigned(pair >> 32), unsigned(pair & 0xFFFFFFFF)


@kernel
def cells_in(keys: np.ndarray, width: int, top: int, left: int, bottom: int, right: int, most: int) -> np.ndarray:
    """The places among sorted keys of the cells in a window, in order. It stops at the row that brings it to `most`."""
    firsts = np.empty(bottom - top, np.int64)
    stops = np.empty(bottom - top, np.int64)
    place = count = rows = 0
    while rows < bottom - top and count < most:
        row_start = (top + rows) * width
        firsts[rows] = _first_from(keys, place, row_start + left)
        stops[rows] = place = _first_from(keys, firsts[rows], row_start + right)
        count += stops[rows] - firsts[rows]
        rows += 1

    found = np.empty(count, np.int64)
    count = 0
    for row in range(rows):
        for place in range(firsts[row], stops[row]):
            found[unsigned(count)] = place
            count += 1
    return found


@inlined
def _first_from(keys: np.ndarray, place: int, key: int) -> int:
    """The place of the first key that is not below `key`, which is not before `place`. The search widens from there."""
    stride = 1
    while place + stride < len(keys) and keys[unsigned(place + stride)] < key:
        place += stride
        stride *= 2
    stop = min(place + stride, len(keys))
    while place < stop:
        middle = (place + stop) // 2
        if keys[unsigned(middle)] < key:
            place = middle + 1
        else:
            stop = middle
    return place


@kernel
def rows_and_columns(keys: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each key. It is fastest for sorted ones, since it divides only where the row changes."""
    rows = np.empty(len(keys), np.int64)
    columns = np.empty(len(keys), np.int64)
    row = 0
    for i in range(len(keys)):
        if not 0 <= keys[i] - row * width < width:
            row = keys[i] // width
        rows[i] = row
        columns[i] = keys[i] - row * width
    return rows, columns
