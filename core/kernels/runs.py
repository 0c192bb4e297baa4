"""Runs: the rows (row, first column, end column, id) of an int32 array. Masks, groupers and shapes all become these."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import kernel

ROW, START, END, ID = range(4)


def whole_rows(shape: tuple[int, int]) -> np.ndarray:
    runs = np.zeros((shape[0], 4), np.int32)
    runs[:, ROW], runs[:, END] = np.arange(shape[0]), shape[1]
    return runs


def split(runs: np.ndarray, rasters: Sequence[np.ndarray], keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kept parts of runs, cut wherever a raster's value changes, and the flat index of each one's first cell."""
    changes = np.zeros(-(-keep.size // 64) * 64, bool)
    for raster in (keep, *rasters):
        _mark_changes(raster.ravel(), changes)
    # As bits, 64 cells without a change take one step.
    return _split(runs, np.packbits(changes, bitorder="little").view("<u8"), keep.ravel(), keep.shape[1])


@kernel
def _mark_changes(cells: np.ndarray, changes: np.ndarray) -> None:
    for cell in range(np.uintp(1), np.uintp(len(cells))):
        changes[cell] |= cells[cell] != cells[cell - np.uintp(1)]


@kernel
def _bits_between(word: int, base: int, first: int, end: int) -> np.uint64:
    """Of a word whose bit 0 stands for the cell `base`, the bits of the cells from `first` to before `end`."""
    every = ~np.uint64(0)
    return word & every << np.uint64(max(first - base, 0)) & every >> np.uint64(max(base + 64 - end, 0))


@kernel
def _split(runs: np.ndarray, changes: np.ndarray, keep: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    total = len(runs)
    for i in range(len(runs)):
        first, end = runs[i, ROW] * width + runs[i, START], runs[i, ROW] * width + runs[i, END]
        for word in range(first + 1 >> 6, end + 63 >> 6):
            bits = _bits_between(changes[np.uintp(word)], 64 * word, first + 1, end)
            while bits:
                bits, total = bits & bits - np.uint64(1), total + 1
    pieces, firsts = np.empty((total, 4), np.int32), np.empty(total, np.int32)
    count = np.uintp(0)

    def add(row: int, start: int, end: int, owner: int, count: np.uintp) -> np.uintp:
        # Writing always and counting conditionally leaves no branch for noisy data to mispredict.
        pieces[count, ROW], pieces[count, START], pieces[count, END] = row, start - row * width, end - row * width
        pieces[count, ID], firsts[count] = owner, start
        return count + np.uintp(keep[np.uintp(start)])

    for i in range(len(runs)):
        row, owner = runs[i, ROW], runs[i, ID]
        start = first = row * width + runs[i, START]
        end = row * width + runs[i, END]
        for word in range(first + 1 >> 6, end + 63 >> 6):
            bits = _bits_between(changes[np.uintp(word)], 64 * word, first + 1, end)
            while bits:
                cell = 64 * word + int(np.int64(trailing_zeros(bits)))
                count = add(row, start, cell, owner, count)
                bits, start = bits & bits - np.uint64(1), cell
        count = add(row, start, end, owner, count)
    return pieces[:count], firsts[:count]


def relabelled(runs: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The runs with `ids[id]` as their id, without those for which that is negative."""
    return _relabelled(runs, ids.astype(np.int32, copy=False))


@kernel
def _relabelled(runs: np.ndarray, ids: np.ndarray) -> np.ndarray:
    result = np.empty((len(runs), 4), np.int32)
    count = 0
    for i in range(len(runs)):
        new = ids[np.uintp(runs[i, ID])]
        if new >= 0:
            result[count, ROW], result[count, START], result[count, END] = runs[i, ROW], runs[i, START], runs[i, END]
            result[count, ID] = new
            count += 1
    return result[:count]


def union(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Runs in which no cell appears twice for one id, sorted by id, row and column."""
    return grown(runs, shape, 0, 0)


def grown(runs: np.ndarray, shape: tuple[int, int], down: int, diagonal: int) -> np.ndarray:
    """The union per id of the runs and their neighbours (`down` 1), with corners or not, cut to the shape.

    The runs may lie up to one cell outside it.
    """
    keys = _sort_keys(runs, shape[0] + 2, shape[1] + 3)
    if (keys[1:] < keys[:-1]).any():
        runs = runs.take(np.argsort(keys), axis=0)
    return _grown(runs, shape[0], shape[1], down, diagonal)


@kernel
def _sort_keys(runs: np.ndarray, height: int, width: int) -> np.ndarray:
    keys = np.empty(len(runs), np.int64)
    for i in range(len(runs)):
        keys[i] = (runs[i, ID] * height + runs[i, ROW] + 1) * width + runs[i, START] + 1
    return keys


@kernel
def _grown(runs: np.ndarray, height: int, width: int, down: int, diagonal: int) -> np.ndarray:
    """Merge three sorted streams: each run moved up, widened in its own row, and moved down."""
    size, done = len(runs), 1 << 62
    result = np.empty((size * (1 + 2 * down), 4), np.int32)
    heads, keys = np.zeros(3, np.int64), np.empty(3, np.int64)
    count, last_line, stream = 0, -1, 0
    for waiting in range(3):
        keys[waiting] = -1 if size and (down or waiting == 1) else done
    while True:
        stream = 0 if keys[0] <= keys[1] and keys[0] <= keys[2] else 1 if keys[1] <= keys[2] else 2
        if keys[stream] == done:
            return result[:count]
        reach = down if stream == 1 else diagonal
        i = heads[stream]
        if keys[stream] >= 0:
            row, start, end = (
                runs[i, ROW] + stream - 1,
                max(runs[i, START] - reach, 0),
                min(runs[i, END] + reach, width),
            )
            if 0 <= row < height and start < end:
                line = runs[i, ID] * height + row
                if line == last_line and start <= result[count - 1, END]:
                    result[count - 1, END] = max(end, result[count - 1, END])
                else:
                    result[count, ROW], result[count, START], result[count, END] = row, start, end
                    result[count, ID] = runs[i, ID]
                    count, last_line = count + 1, line
            i += 1
        heads[stream], keys[stream] = i, done
        if i < size:
            line = runs[i, ID] * (height + 4) + runs[i, ROW] + stream + 1
            keys[stream] = line * (width + 4) + runs[i, START] - reach + 2


@kernel
def bounds(runs: np.ndarray) -> tuple[int, int, int, int]:
    """Top, left, bottom and right; without runs, a box that widens no other."""
    top = left = 2**31
    bottom = right = -(2**31)
    for i in range(len(runs)):
        top, bottom = min(top, runs[i, ROW]), max(bottom, runs[i, ROW] + 1)
        left, right = min(left, runs[i, START]), max(right, runs[i, END])
    return top, left, bottom, right


def move(runs: np.ndarray, down: int, across: int) -> None:
    if down or across:
        runs += np.array([down, across, across, 0], np.int32)


def cut_to(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The parts of runs that lie inside the shape."""
    runs = runs.compress((runs[:, ROW] >= 0) & (runs[:, ROW] < shape[0]), axis=0)
    runs[:, START : END + 1] = runs[:, START : END + 1].clip(0, shape[1])
    return runs.compress(runs[:, START] < runs[:, END], axis=0)


def single_cells(runs: np.ndarray) -> np.ndarray:
    """Each run as runs of one cell."""
    lengths = runs[:, END] - runs[:, START]
    cells = runs.repeat(lengths, axis=0)
    cells[:, START] += counting_up(lengths)
    cells[:, END] = cells[:, START] + 1
    return cells


def counting_up(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ..., length - 1 for each length in turn."""
    return np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)


@kernel
def blank_out(values: np.ndarray, runs: np.ndarray) -> None:
    for i in range(len(runs)):
        row = np.uintp(runs[i, ROW])
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END])):
            values[row, column] = np.nan
