"""Sorting int64 keys that are not negative, a digit at a time from the lowest (a radix sort).

Labels and values differ in few of their 63 bits, so two or three passes do. Equal keys keep their order. numpy's own
sort does not promise that, and is many times slower on some processors than on others.
"""

from __future__ import annotations

import numpy as np

from .integers import unsigned
from .jit import kernel

_DIGIT_BITS = 11  # The ends of so many buckets stay in the processor's cache.
_DIGITS = 2**_DIGIT_BITS


def sorted_keys(keys: np.ndarray) -> np.ndarray:
    """`keys` is used as scratch space, and may be the result."""
    spare = np.empty_like(keys)
    for shift in _shifts(keys):
        _distribute(keys, spare, None, None, shift)
        keys, spare = spare, keys
    return keys


def sorted_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `sorted_keys`, and the int32 index that each key had."""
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
        differing &= ~((_DIGITS - 1) << lowest_bit)
    return shifts


@kernel
def _distribute(
    keys: np.ndarray, new_keys: np.ndarray, order: np.ndarray | None, new_order: np.ndarray | None, shift: int
) -> None:
    """Write the keys to `new_keys` sorted by their digit at `shift`, and `order`, if any, to `new_order` alike."""
    places = np.zeros(_DIGITS, np.uint32)
    for i in range(len(keys)):
        places[unsigned((keys[i] >> shift) & (_DIGITS - 1))] += 1
    total = 0
    for bucket in range(_DIGITS):
        count = int(places[bucket])
        places[bucket] = total
        total += count

    for i in range(len(keys)):
        digit = unsigned((keys[i] >> shift) & (_DIGITS - 1))
        place = places[digit]
        places[digit] += 1
        new_keys[place] = keys[i]
        if order is not None and new_order is not None:
            new_order[place] = order[i]
