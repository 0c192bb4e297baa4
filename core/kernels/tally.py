"""Histograms of many groups as one sorted array, which coarsens rather than grow past a limit.

A float's *ordinal* is its bit pattern as a sign and a magnitude, which sorts as the float does. A *range* is the
2**width ordinals from `low` on, in one group. A tally's key holds a range's number in its high bits, and in the
others the value's place in that range, left-aligned. Clearing low bits thus halves the bins of every range alike,
and while only zeros were cleared, each key still stands for one exact value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, START

_MAGNITUDE = 2**63 - 1


@dataclass
class Ranges:
    """Sorted by group and then by `low`, without overlap."""

    group: np.ndarray
    low: np.ndarray
    width: np.ndarray
    below: np.ndarray  # How many of the group's values lie below the range.

    @staticmethod
    def spanning(lows: np.ndarray, highs: np.ndarray) -> Ranges:
        """One range for each group that has values."""
        group = np.flatnonzero(lows <= highs)
        low, high = ordinals(lows[group]), ordinals(highs[group])
        width = np.frexp((high - low).view(np.uint64).astype(np.float64))[1].astype(np.int64).clip(0, 64)
        return Ranges(group, low, width, np.zeros(len(group), np.int64))

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, part: slice) -> Ranges:
        return Ranges(self.group[part], self.low[part], self.width[part], self.below[part])

    @property
    def place_bits(self) -> int:
        return 62 - len(self).bit_length()


@dataclass
class Tally:
    keys: np.ndarray
    counts: np.ndarray
    cleared_bits: int = 0
    exact: bool = True

    def __len__(self) -> int:
        return len(self.keys)


def ordinals(values: np.ndarray) -> np.ndarray:
    return np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)


def from_ordinals(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers).view(np.float64) * np.where(numbers < 0, -1, 1)


def tally(runs: np.ndarray, groups: np.ndarray, values: np.ndarray, ranges: Ranges) -> Tally:
    """Count the values that lie in a range. `groups[id]` is the group of a run."""
    first, end = np.searchsorted(ranges.group, groups), np.searchsorted(ranges.group, groups, side="right")
    keys = np.empty(int((runs[:, END] - runs[:, START]).sum()), np.int64)
    count, exact = _keys(runs, first, end, values, ranges.low, ranges.width, ranges.place_bits, keys)
    keys[:count].sort()
    return Tally(*_count_equal(keys[:count]), exact=exact)


@kernel
def _keys(
    runs: np.ndarray,
    first: np.ndarray,
    end: np.ndarray,
    values: np.ndarray,
    lows: np.ndarray,
    widths: np.ndarray,
    bits: int,
    keys: np.ndarray,
) -> tuple[int, bool]:
    count, lost = np.uintp(0), np.uint64(0)
    for i in range(len(runs)):
        row, start, stop = np.uintp(runs[i, ROW]), first[np.uintp(runs[i, ID])], end[np.uintp(runs[i, ID])]
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END] if start < stop else 0)):
            value = np.float64(values[row, column])
            ordinal = value.view(np.int64) & _MAGNITUDE
            ordinal = -ordinal if value < 0 else ordinal
            found, beyond = start, stop
            while beyond - found > 1:
                middle = (found + beyond) >> 1
                found, beyond = (middle, beyond) if lows[middle] <= ordinal else (found, middle)
            low, width = lows[np.uintp(found)], widths[np.uintp(found)]
            place = np.uint64(ordinal - low)
            if value != value or ordinal < low or (width < 64 and place >> np.uint64(width)):
                continue
            dropped, raised = np.uint64(max(width - bits, 0)), np.uint64(max(bits - width, 0))
            lost |= place ^ (place >> dropped << dropped)
            keys[count] = found << bits | np.int64(place >> dropped << raised)
            count += np.uintp(1)
    return int(count), lost == 0


@kernel
def _count_equal(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = min(len(keys), 1)
    for i in range(1, len(keys)):
        total += keys[i] != keys[i - 1]
    distinct, counts = np.empty(total, np.int64), np.zeros(total, np.int64)
    place = -1
    for i in range(len(keys)):
        place += i == 0 or keys[i] != keys[i - 1]
        distinct[place] = keys[i]
        counts[place] += 1
    return distinct, counts


def merge(limit: int, parts: Sequence[Tally]) -> Tally:
    """One tally of at most `limit` keys, which must be more than there are ranges."""
    if len(parts) == 1:
        return parts[0]
    first, second = merge(limit, parts[: len(parts) // 2]), merge(limit, parts[len(parts) // 2 :])
    cleared = max(first.cleared_bits, second.cleared_bits)
    keys, counts, exact = _merge(first.keys, first.counts, second.keys, second.counts, cleared)
    return coarsened(Tally(keys, counts, cleared, exact and first.exact and second.exact), limit)


def coarsened(found: Tally, limit: int) -> Tally:
    """The tally with at most `limit` keys, which must be more than there are ranges."""
    if len(found) <= limit:
        return found
    cleared = _bits_to_clear(found.keys, limit)
    keys, counts, exact = _merge(found.keys, found.counts, found.keys[:0], found.counts[:0], cleared)
    return Tally(keys, counts, cleared, exact and found.exact)


@kernel
def _merge(
    keys_a: np.ndarray, counts_a: np.ndarray, keys_b: np.ndarray, counts_b: np.ndarray, cleared: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    keys, counts = np.empty(len(keys_a) + len(keys_b), np.int64), np.empty(len(keys_a) + len(keys_b), np.int64)
    a = b = count = np.uintp(0)
    lost, last, one = 0, -1, np.uintp(1)
    for _ in range(len(keys)):
        if b == np.uintp(len(keys_b)) or (a < np.uintp(len(keys_a)) and keys_a[a] <= keys_b[b]):
            key, cells, a = keys_a[a], counts_a[a], a + one
        else:
            key, cells, b = keys_b[b], counts_b[b], b + one
        coarse = key >> cleared << cleared
        lost |= key ^ coarse
        if coarse == last:
            counts[count - one] += cells
        else:
            keys[count], counts[count], last, count = coarse, cells, coarse, count + one
    return keys[:count], counts[:count], lost == 0


@kernel
def _bits_to_clear(keys: np.ndarray, limit: int) -> int:
    too_few, enough = 0, 62
    while enough - too_few > 1:
        bits, bins = (too_few + enough) // 2, 1
        for i in range(1, len(keys)):
            bins += (keys[i] ^ keys[i - 1]) >> bits != 0
        too_few, enough = (too_few, bits) if bins <= limit else (bits, enough)
    return enough


def settle(found: Tally, ranges: Ranges, ranks: np.ndarray, at_ranks: np.ndarray, modes: np.ndarray) -> Ranges:
    """Take what a tally answers, and return the bins that need a closer look.

    `at_ranks[group, k]` gets the ordinal of rank `ranks[group, k]`. Unless `modes` is empty, its rows get each
    group's number of distinct values, and the count and ordinal of the most frequent one.
    """
    open_bins = np.empty((4, 0 if found.exact else len(found)), np.int64)
    known_bits = ranges.place_bits - found.cleared_bits
    sizes = (ranges.place_bits, 64 if found.exact else known_bits)
    arrays = (ranges.group, ranges.low, ranges.width, ranges.below)
    count = _settle(found.keys, found.counts, arrays, sizes, ranks, at_ranks, modes, open_bins)
    return Ranges(*open_bins[:, :count].copy())


@kernel
def _settle(
    keys: np.ndarray,
    counts: np.ndarray,
    ranges: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    sizes: tuple[int, int],
    ranks: np.ndarray,
    at_ranks: np.ndarray,
    modes: np.ndarray,
    open_bins: np.ndarray,
) -> int:
    (groups, lows, widths, belows), (bits, known_bits) = ranges, sizes
    count, current, below = 0, -1, 0
    for i in range(len(keys)):
        if keys[i] >> bits != current:
            current = keys[i] >> bits
            below = belows[current]
        group, width, place = groups[current], widths[current], keys[i] & (1 << bits) - 1
        ordinal = lows[current] + (place << max(width - bits, 0) >> max(bits - width, 0))
        wanted = len(modes) > 0
        for k in range(ranks.shape[1]):
            if below <= ranks[group, k] < below + counts[i]:
                at_ranks[group, k], wanted = ordinal, True
        if width > known_bits and wanted:
            open_bins[0, count], open_bins[1, count] = group, ordinal
            open_bins[2, count], open_bins[3, count] = width - known_bits, below
            count += 1
        elif len(modes):
            modes[group, 0] += 1
            if counts[i] > modes[group, 1] or (counts[i] == modes[group, 1] and ordinal < modes[group, 2]):
                modes[group, 1], modes[group, 2] = counts[i], ordinal
        below += counts[i]
    return count
