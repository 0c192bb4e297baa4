"""Rows of labels, of any number and type, as dense group numbers.

A table of labels is a sequence of *columns*: one-dimensional arrays of one length, each of any numeric type. `pack`
turns each row into a *code*, a single int64 that is not negative. `number` and `sort` then group equal codes, by
hashing and by a radix sort.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arithmetic import ordinals, unsigned, wide, without_negative_zero
from ..jit import inlined, kernel

_DIGIT_BITS = 11  # Of the radix sort. The ends of so many buckets stay in the processor's cache.
_BUCKETS = 2**_DIGIT_BITS

_INT64_END = 2**63  # The first number that an int64 cannot hold.
_MOST_DIGITS = 2**31  # Ranks are int32, so ranking a column that spans more than this always narrows it.
_MOST_WHOLE = np.float32(2**24)  # Up to here, a float32 holds every whole number.
_NO_CODE = -1

_FIRST_TRY_BITS = 16  # A hash table of this size stays in the processor's cache.
_EMPTY_SLOT = 0
_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio.


class _Digits(NamedTuple):
    """A column as integers from `low` to before `low + span`, which sort as the column does."""

    values: np.ndarray
    low: int
    span: int


def pack(columns: Sequence[np.ndarray]) -> np.ndarray:
    """The code of each row. Codes sort as the rows do, but those from different calls cannot be compared.

    A code is a number with one digit for each column, whose base is that column's span. Where 63 bits are too few,
    ranks replace values.
    """
    codes = np.zeros(len(columns[0]), np.int64)
    if not len(codes):
        return codes
    code_span = 1
    for column in columns:
        digits = _digits(column)
        if code_span * digits.span >= _INT64_END:
            codes, _, code_span = _ranks(codes)
        if digits.span > 1:
            _append_digit(codes, digits.values, digits.low, digits.span)
            code_span *= digits.span
    return codes


def _digits(column: np.ndarray) -> _Digits:
    """The column itself if it holds whole numbers that lie close together, and otherwise its ranks."""
    if column.dtype.kind == "f":
        # Labels often come as floats, only so that NaN can mark the missing ones.
        whole = np.empty(len(column), np.int32)
        if not _copy_if_whole(column, whole):
            return _ranks(without_negative_zero(column.astype(np.float64)))
        column = whole
    low = int(column.min())
    high = int(column.max())
    span = high - low + 1
    if span > _MOST_DIGITS or high >= _INT64_END:
        return _ranks(column)
    return _Digits(column, low, span)


@kernel
def _copy_if_whole(floats: np.ndarray, whole: np.ndarray) -> bool:
    """Write the floats to the int32 `whole`, and return whether each was a whole number within `_MOST_WHOLE` of 0.

    This is 4 times as fast as numpy.
    """
    are_whole = True
    for i in range(len(floats)):
        # Converting NaN or a huge float is undefined. The loop has no early exit, so that it is vectorised.
        value = floats[i] if abs(floats[i]) <= _MOST_WHOLE else np.float32(0.5)
        whole[i] = np.int32(value)
        are_whole &= np.float32(whole[i]) == value
    return are_whole


def _ranks(column: np.ndarray) -> _Digits:
    """For each value of an integer or float64 column, how many distinct values are lower."""
    patterns = column.view(np.int64) if column.itemsize == 8 else column.astype(np.int64)
    ranks, firsts = number(patterns, sort_by=column)
    return _Digits(ranks.astype(np.int64), 0, len(firsts))


@kernel
def _append_digit(codes: np.ndarray, values: np.ndarray, low: int, span: int) -> None:
    """Give each code, in place, the further digit `value - low` in base `span`. numpy takes 3 times as long."""
    for i in range(len(codes)):
        digit = wide(values[i]) - low
        codes[i] = codes[i] * span + digit


def number(codes: np.ndarray, sort_by: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Group equal int64 values. Returns each row's group and each group's first row, both as int32.

    Groups are numbered from 0 in order of appearance, or else in the order of `sort_by`, which has an entry per row.
    Hashing does this 30 times as fast as `np.unique`.
    """
    ids = np.empty(len(codes), np.int32)
    enough_bits = (2 * len(codes)).bit_length()  # Even if all codes differ.
    firsts, is_complete = _number(codes, ids, min(enough_bits, _FIRST_TRY_BITS))
    if not is_complete:
        firsts, _ = _number(codes, ids, enough_bits)
    if sort_by is None:
        return ids, firsts
    order = np.argsort(sort_by.take(firsts))
    sorted_id_of = np.empty(len(order), np.int32)
    sorted_id_of[order] = np.arange(len(order), dtype=np.int32)
    return gather(sorted_id_of, ids), firsts.take(order)


@kernel
def _number(codes: np.ndarray, ids: np.ndarray, bits: int) -> tuple[np.ndarray, bool]:
    """Write each row's group to `ids`, using a hash table of 2**bits slots with linear probing.

    Returns each group's first row, and whether all rows have a group. It gives up when the table is half full.
    """
    # A slot holds an *entry*, which is a group's number plus 1, so that a table of zeros is empty.
    slots = np.zeros(1 << bits, np.uint32)
    slot_mask = unsigned(len(slots) - 1)
    capacity = min(len(codes), len(slots) // 2)
    code_of_entry = np.empty(capacity + 1, np.int64)
    first_of_entry = np.empty(capacity + 1, np.int32)
    count = 0
    for i in range(len(codes)):
        slot = _hash(codes[i], bits)
        while slots[slot] != _EMPTY_SLOT and code_of_entry[slots[slot]] != codes[i]:
            slot = (slot + unsigned(1)) & slot_mask
        if slots[slot] == _EMPTY_SLOT:
            if count == capacity:
                return first_of_entry[1 : count + 1], False
            count += 1
            slots[slot] = count
            code_of_entry[count] = codes[i]
            first_of_entry[count] = i
        ids[i] = slots[slot] - 1
    return first_of_entry[1 : count + 1], True


@inlined
def _hash(code: np.int64, bits: int) -> int:
    """An unsigned number below 2**bits, by Fibonacci hashing (Knuth, The Art of Computer Programming, 6.4)."""
    pattern = np.uint64(code)
    # A product carries bits only upwards, so the high half is first mixed into the low half.
    mixed = pattern ^ (pattern >> np.uint64(32))
    product = mixed * _GOLDEN_MULTIPLIER  # It wraps around on purpose.
    return unsigned(product >> np.uint64(64 - bits))


def sort(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`order` and `starts`, such that `order[starts[k] : starts[k + 1]]` are the rows with the k-th lowest code."""
    in_order, order = sorted_with_order(codes.copy())
    return order, _starts(in_order)


@kernel
def _starts(codes: np.ndarray) -> np.ndarray:
    """The int32 places in the sorted `codes` where a new code begins, and lastly their length.

    This is 2.7 times as fast as `np.flatnonzero` of the differences.
    """
    starts = np.empty(len(codes) + 1, np.int32)
    count = 0
    previous = _NO_CODE
    for i in range(len(codes)):
        code = codes[i]
        # Every place is written but only a start is counted, which leaves no branch to mispredict.
        starts[count] = i
        count += wide(code != previous)
        previous = code
    starts[count] = len(codes)
    return starts[: count + 1]


def sorted_keys(keys: np.ndarray) -> np.ndarray:
    """Sort int64 keys that are not negative. `keys` is used as scratch space, and may be the result.

    This is a radix sort, a digit at a time from the lowest. Labels and float32 values differ in few of their 63 bits,
    so two or three passes do. It is then as fast as numpy's sort with AVX2, and 3.5 times as fast as that without.
    For keys that differ in all their bits, numpy's sort with AVX2 is 2.5 times as fast.
    """
    spare = np.empty_like(keys)
    for shift in _shifts(keys):
        _distribute(keys, spare, None, None, shift)
        keys, spare = spare, keys
    return keys


def sorted_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `sorted_keys`, and the int32 index that each key had. Equal keys keep their order.

    This is 2 to 8 times as fast as numpy's stable `argsort`, and about as fast if the keys are a few sorted stretches.
    """
    order = np.arange(len(keys), dtype=np.int32)
    spare, spare_order = np.empty_like(keys), np.empty_like(order)
    for shift in _shifts(keys):
        _distribute(keys, spare, order, spare_order, shift)
        keys, spare = spare, keys
        order, spare_order = spare_order, order
    return keys, order


def _shifts(keys: np.ndarray) -> list[int]:
    """Where the digits begin that together hold all bits in which the keys differ."""
    differing = int(np.bitwise_or.reduce(keys) & ~np.bitwise_and.reduce(keys))
    shifts = []
    while differing:
        lowest_bit = (differing & -differing).bit_length() - 1
        shifts.append(lowest_bit)
        differing &= ~((_BUCKETS - 1) << lowest_bit)
    return shifts


@kernel
def _distribute(
    keys: np.ndarray, new_keys: np.ndarray, order: np.ndarray | None, new_order: np.ndarray | None, shift: int
) -> None:
    """Write the keys to `new_keys` sorted by their digit at `shift`, and `order`, if any, to `new_order` alike."""
    places = np.zeros(_BUCKETS, np.uint32)
    for i in range(len(keys)):
        places[unsigned((keys[i] >> shift) & (_BUCKETS - 1))] += 1
    total = 0
    for bucket in range(_BUCKETS):
        count = int(places[bucket])
        places[bucket] = total
        total += count

    for i in range(len(keys)):
        digit = unsigned((keys[i] >> shift) & (_BUCKETS - 1))
        place = places[digit]
        places[digit] += 1
        new_keys[place] = keys[i]
        if order is not None and new_order is not None:
            new_order[place] = order[i]


@kernel
def gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`values[index]` for flat arrays and an index that is not negative.

    It is twice as fast as `take`, which first copies an int32 index to 64 bits.
    """
    result = np.empty(len(index), values.dtype)
    for i in range(len(index)):
        result[i] = values[unsigned(index[i])]
    return result


def comparable_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    """The rows as an int64 matrix that sorts as they do. Unlike codes, those from different calls can be compared."""
    matrix = np.empty((len(columns[0]), len(columns)), np.int64)
    for place, column in enumerate(columns):
        if column.dtype.kind == "f":
            matrix[:, place] = ordinals(column.astype(np.float64))
        elif column.dtype == np.uint64:
            matrix[:, place] = column ^ np.uint64(_INT64_END)  # Flipping the top bit subtracts 2**63.
        else:
            matrix[:, place] = column
    return matrix


def find_rows(table: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
    """The int64 index of each row of the columns in `table`, a sorted matrix of `comparable_rows` that has them all."""
    return _find_rows(table, comparable_rows(columns), np.argsort(pack(columns)))


@kernel
def _find_rows(table: np.ndarray, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """As `find_rows`, where `rows[order]` is sorted.

    Each row is usually near the one before. So the search goes on from there in steps that double, and bisects once it
    has gone too far (exponential search: Bentley and Yao, 1976).
    """
    places = np.empty(len(rows), np.int64)
    low = 0
    for i in order:
        high = len(table) - 1
        step = 1
        while low < high:
            probe = min(low + step - 1, (low + high) // 2)
            if _sorts_before(table, probe, rows, i):
                low = probe + 1
                step = min(2 * step, len(table))
            else:
                high = probe
        places[i] = low
    return places


@inlined
def _sorts_before(first: np.ndarray, i: int, second: np.ndarray, j: int) -> bool:
    """Whether the row `first[i]` is lower than the row `second[j]` in the first column where they differ."""
    last_column = first.shape[1] - 1
    column = 0
    while column < last_column and first[i, column] == second[j, column]:
        column += 1
    return first[i, column] < second[j, column]
