"""Runs: the rows (row, first column, end column, id) of an int32 array. Masks, groupers and shapes all become these."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .jit import kernel

ROW, START, END, ID = range(4)


def whole_rows(shape: tuple[int, int]) -> np.ndarray:
    runs = np.zeros((shape[0], 4), np.int32)
    runs[:, ROW], runs[:, END] = np.arange(shape[0]), shape[1]
    return runs


def split(runs: np.ndarray, rasters: Sequence[np.ndarray], keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kept parts of runs, cut wherever a raster's value changes, and the flat index of each one's first cell."""
    breaks = np.zeros(keep.size, bool)
    for raster in (keep, *rasters):
        flat = raster.ravel()
        breaks[1:] |= flat[1:] != flat[:-1]
    return _split(runs, breaks, keep.ravel(), keep.shape[1])


@kernel
def _split(runs: np.ndarray, breaks: np.ndarray, keep: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    total = 0
    for i in range(len(runs)):
        first, end = runs[i, ROW] * width + runs[i, START], runs[i, ROW] * width + runs[i, END]
        total += keep[first]
        for cell in range(np.uintp(first + 1), np.uintp(end)):
            total += breaks[cell] & keep[cell]
    pieces, firsts = np.empty((total + 1, 4), np.int32), np.empty(total + 1, np.int32)
    edges = np.empty(width + 1, np.int32)
    count = np.uintp(0)
    # Writing always and counting conditionally leaves no branch for noisy data to mispredict.
    for i in range(len(runs)):
        row, owner, origin = runs[i, ROW], runs[i, ID], runs[i, ROW] * width
        edges[0], found = origin + runs[i, START], np.uintp(1)
        for cell in range(np.uintp(origin + runs[i, START] + 1), np.uintp(origin + runs[i, END])):
            edges[found] = cell
            found += np.uintp(breaks[cell])
        edges[found] = origin + runs[i, END]
        for k in range(found):
            first = edges[k]
            pieces[count, ROW], pieces[count, START] = row, first - origin
            pieces[count, END], pieces[count, ID] = edges[k + np.uintp(1)] - origin, owner
            firsts[count] = first
            count += np.uintp(keep[np.uintp(first)])
    return pieces[:total], firsts[:total]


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
