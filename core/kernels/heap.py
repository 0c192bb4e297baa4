"""A binary heap of cells by float32 keys, in an int64 array. An *entry* packs both, so one comparison orders two."""

from __future__ import annotations

import numpy as np

from .arithmetic import unsigned, wide
from .jit import inlined

_CELL_BITS = 32


@inlined
def entry_of(key: np.float32, cell: int) -> int:
    """Entries sort by their keys, which must not be negative, and then by their cells."""
    return (wide(np.float32(key).view(np.int32)) << _CELL_BITS) | cell


@inlined
def cell_of(entry: int) -> int:
    return wide(entry) & (2**_CELL_BITS - 1)


@inlined
def push(heap: np.ndarray, count: int, entry: int) -> int:
    """Add to a binary heap of `count` entries, and return its new count."""
    _sift_up(heap, count, entry)
    return count + 1


@inlined
def _sift_up(heap: np.ndarray, place: int, entry: int) -> None:
    while place > 0 and heap[unsigned((place - 1) >> 1)] > entry:
        heap[unsigned(place)] = heap[unsigned((place - 1) >> 1)]
        place = (place - 1) >> 1
    heap[unsigned(place)] = entry


@inlined
def pop(heap: np.ndarray, count: int) -> int:
    """Remove the least entry, `heap[0]`, and return the new count.

    The gap sinks to the bottom before the last entry fills it (Wegener, 1993), so the way down has no branch.
    """
    count -= 1
    place = 0
    child = 1
    while child < count:
        child += wide(heap[unsigned(child + 1)] < heap[unsigned(child)])
        heap[unsigned(place)] = heap[unsigned(child)]
        place = child
        child = 2 * place + 1
    _sift_up(heap, place, heap[unsigned(count)])
    return count
