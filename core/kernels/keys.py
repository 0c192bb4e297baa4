"""Rows of labels, of any number and type, as dense group numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .jit import kernel

_WIDE = 2**31
_FIRST_TRY_BITS = 16  # A hash table of this size stays in the processor's cache.


def pack(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One int64 per row that sorts as the rows do. Where 63 bits are too few, ranks replace values."""
    codes, room = np.zeros(len(columns[0]), np.int64), 1
    for column in columns if len(codes) else ():
        low, high = (int(column.min()), int(column.max())) if column.dtype.kind != "f" else (0, _WIDE)
        if high - low >= _WIDE or high >= 2**63:
            column, low, high = _ranks(column)
        if room * (high - low + 1) >= 2**63:
            codes, _, last = _ranks(codes)
            room = last + 1
        if high > low:
            _append(codes, column, low, high - low + 1)
            room *= high - low + 1
    return codes


def _ranks(column: np.ndarray) -> tuple[np.ndarray, int, int]:
    if column.dtype.kind == "f":
        column = column.astype(np.float64) + 0  # -0.0 + 0 is 0.0
    ids, firsts = number(column.view(np.int64), column)
    return ids.astype(np.int64), 0, len(firsts) - 1


@kernel
def _append(codes: np.ndarray, column: np.ndarray, low: int, span: int) -> None:
    for i in range(len(codes)):
        codes[i] = codes[i] * span + (np.int64(column[i]) - low)


def sort(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and the places in that order where a code begins, and last where it ends."""
    order = np.argsort(codes)
    return order, _starts(codes, order)


@kernel
def _starts(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    starts, count, last = np.empty(len(order) + 1, np.int32), 0, -1
    for i in range(len(order)):
        starts[count], code = i, codes[np.uintp(order[i])]
        count, last = count + (code != last), code
    starts[count] = len(order)
    return starts[: count + 1]


def number(codes: np.ndarray, sort_by: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group and each group's first row. Groups come in order of appearance, or as `sort_by` has them."""
    ids = np.empty(len(codes), np.int32)
    enough = (2 * len(codes)).bit_length()
    firsts = _number(codes, ids, min(enough, _FIRST_TRY_BITS))
    if len(codes) and not len(firsts):
        firsts = _number(codes, ids, enough)
    if sort_by is None:
        return ids, firsts
    order = np.argsort(sort_by.take(firsts))
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return gather(places, ids), firsts.take(order)


@kernel
def _number(codes: np.ndarray, ids: np.ndarray, bits: int) -> np.ndarray:
    """Open addressing with Fibonacci hashing. Returns no group at all if the table gets half full."""
    slots = np.zeros(1 << bits, np.uint32)
    capacity = min(len(codes), len(slots) // 2)
    seen, firsts = np.empty(capacity + 1, np.int64), np.empty(capacity + 1, np.int32)
    count, wrap = 0, np.uint64(len(slots) - 1)
    for i in range(len(codes)):
        code = np.uint64(codes[i])
        slot = (code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
        while slots[slot] and seen[slots[slot]] != codes[i]:
            slot = (slot + np.uint64(1)) & wrap
        if not slots[slot]:
            if count == capacity:
                return firsts[:0]
            count += 1
            slots[slot], seen[count], firsts[count] = count, codes[i], i
        ids[i] = slots[slot] - 1
    return firsts[1 : count + 1]


@kernel
def gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]`, without numpy's copy of the index to 64 bits."""
    result = np.empty(len(index), values.dtype)
    for i in range(len(index)):
        result[i] = values[np.uintp(index[i])]
    return result


def comparable_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    """The rows as an int64 matrix that sorts as they do."""
    matrix = np.empty((len(columns[0]), len(columns)), np.int64)
    for place, column in enumerate(columns):
        if column.dtype.kind == "f":
            column = np.abs(column.astype(np.float64)).view(np.int64) * np.where(column < 0, -1, 1)
        matrix[:, place] = column ^ np.uint64(2**63) if column.dtype == np.uint64 else column
    return matrix


def find_rows(table: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Where each row of the columns stands in a sorted table of `comparable_rows`."""
    return _find_rows(table, comparable_rows(columns), np.argsort(pack(columns)))


@kernel
def _find_rows(table: np.ndarray, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """In order, galloping on from the row found last, which is usually near."""
    places, low = np.empty(len(rows), np.int64), 0
    for i in order:
        high, step = len(table) - 1, 1
        while low < high:
            probe, column = min(low + step - 1, (low + high) // 2), 0
            while column < table.shape[1] - 1 and table[probe, column] == rows[i, column]:
                column += 1
            if table[probe, column] < rows[i, column]:
                low, step = probe + 1, min(2 * step, len(table))
            else:
                high = probe
        places[i] = low
    return places
