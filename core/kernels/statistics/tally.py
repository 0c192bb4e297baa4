"""Histograms of many groups as one sorted array, which coarsens rather than grow past a limit.

Values are counted by their ordinals (see `arithmetic`). A *range* is the 2**width ordinals from `low` on, in one group.
A value's *offset* is its ordinal minus the `low` of its range. A tally's *key* is an int64 made of

    | 0 0 | the range's number | the value's place, in `place_bits` bits |

The *place* is the offset, shifted so that the range just fills those bits: padded with zeros if the range is narrow,
and without its lowest bits if it is wide. Clearing a key's low bits thus merges the bins of every range alike, and
while only zeros were cleared, each key still stands for one exact value.

For example, take a range with a `width` of 4 bits from the ordinal 100, and values at the offsets 1, 5, 6, 6 and 13.
With room for four keys, the tally is exact. With room for three, it drops the two lowest bits of each offset, which
leaves the bins from 0, 4 and 12 with 1, 3 and 1 values. The median is the third value, so it lies in the second bin.
`settle` returns that bin as a range of width 2 from 104, with one value below it. `engine.quantiles` then scans again
for that range alone, finds 105 once and 106 twice, and so has the median 106.

In a weighted tally, a value counts for its weight in whole *units*. Integers add up alike in any order, so no tiling
can tip a tie.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...spill import storable
from ..arithmetic import ordinal_of, ordinals, unsigned, wide
from ..jit import inlined, kernel
from ..runs import END, ID, ROW, START, cell_count
from .keys import sorted_keys, sorted_with_order
from .summaries import cell_weight

# The columns of `modes`: a group's number of distinct values, and the count and the ordinal of the most frequent one
# and of the rarest.
MODE_FIELDS = 5
VARIETY, MODE_COUNT, MODE_ORDINAL, RAREST_COUNT, RAREST_ORDINAL = range(MODE_FIELDS)

_ORDINAL_BITS = 64
_KEY_BITS = 62
_NO_KEY = -1
_NO_RANGE = -1


@dataclass
class Ranges:
    """Four int64 arrays with an entry for each range, sorted by group and then by `low`, without overlap."""

    group: np.ndarray
    low: np.ndarray  # The first ordinal.
    width: np.ndarray  # In bits, from 0 to 64.
    below: np.ndarray  # How many of the group's values lie below the range.

    @staticmethod
    def spanning(lows: np.ndarray, highs: np.ndarray) -> Ranges:
        """One range for each group that has values, given each group's float64 extremes, or NaN if it has none."""
        group = np.flatnonzero(lows <= highs)
        low = ordinals(lows[group])
        high = ordinals(highs[group])
        highest_offset = (high - low).view(np.uint64)  # It may be too large for an int64.
        # A float's exponent is the integer's length in bits. Rounding may add one, which only widens the range.
        _, exponent = np.frexp(highest_offset.astype(np.float64))
        width = exponent.astype(np.int64).clip(0, _ORDINAL_BITS)
        return Ranges(group, low, width, below=np.zeros(len(group), np.int64))

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, part: slice) -> Ranges:
        return Ranges(self.group[part], self.low[part], self.width[part], self.below[part])

    @property
    def place_bits(self) -> int:
        """The bits of a key that the range's number leaves free."""
        return _KEY_BITS - len(self).bit_length()


@storable
@dataclass
class Tally:
    """The bins that hold a value. Its keys mean something only with the `Ranges` that it was made for."""

    keys: np.ndarray  # Distinct and ascending.
    counts: np.ndarray  # The int64 number of values with each key, or of their units.
    cleared_bits: int = 0  # So many low bits of each key have been set to zero.
    exact: bool = True  # Whether each key stands for one value.

    def __len__(self) -> int:
        return len(self.keys)


class _RangeArrays(NamedTuple):
    """`Ranges` in a form that a kernel can take."""

    group: np.ndarray
    low: np.ndarray
    width: np.ndarray
    below: np.ndarray


class _Weighing(NamedTuple):
    run_units: np.ndarray  # What a cell of each run counts for, before its own weight.
    key_units: np.ndarray  # int64, beside the keys.


def tally(
    runs: np.ndarray,
    groups: np.ndarray,
    values: np.ndarray,
    ranges: Ranges,
    run_units: np.ndarray | None = None,
    cell_weights: np.ndarray | None = None,
) -> Tally:
    """Count the values under the runs that lie in a range of their group, which is `groups[id]`.

    `values` is a float array of the tile's shape, in which NaN is a missing value. With `run_units`, a float64 for each
    run, a value counts for that many units, times its entry in `cell_weights` if there are any.
    """
    first_range = np.searchsorted(ranges.group, groups, side="left")
    end_range = np.searchsorted(ranges.group, groups, side="right")
    cells = cell_count(runs)
    keys = np.empty(cells, np.int64)
    weighing = None if run_units is None else _Weighing(run_units, np.empty(cells, np.int64))
    count, exact = _write_keys(
        runs, first_range, end_range, values, ranges.low, ranges.width, ranges.place_bits, keys, weighing, cell_weights
    )
    keys = keys[:count]
    if weighing is None:
        distinct, counts = _count_equal(sorted_keys(keys))
    else:
        keys, order = sorted_with_order(keys)
        distinct, repeats = _count_equal(keys)
        counts = np.add.reduceat(weighing.key_units[order], np.cumsum(repeats) - repeats)
    return Tally(distinct, counts, exact=exact)


@kernel
def _write_keys(
    runs: np.ndarray,
    first_range: np.ndarray,
    end_range: np.ndarray,
    values: np.ndarray,
    lows: np.ndarray,
    widths: np.ndarray,
    place_bits: int,
    keys: np.ndarray,
    weighing: _Weighing | None,
    cell_weights: np.ndarray | None,
) -> tuple[int, bool]:
    """Write to `keys` the key of each value in a range. Returns how many there are, and whether all are exact.

    The ranges of a run are those from `first_range[id]` to before `end_range[id]` in `lows` and `widths`.
    With a `weighing`, each key's units are written too. Equal values in a row then share a key, which spares sorting.
    """
    count = unsigned(0)
    lost_bits = np.uint64(0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        first = first_range[unsigned(runs[i, ID])]
        end = end_range[unsigned(runs[i, ID])]
        if first == end:
            continue
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            value = values[row, column]
            ordinal = ordinal_of(value)
            number = _nearest_range(lows, first, end, ordinal)
            low = lows[unsigned(number)]
            width = widths[unsigned(number)]
            offset = np.uint64(ordinal - low)  # The difference may wrap around, and the cast undoes that.
            weight = cell_weight(cell_weights, row, column)
            if math.isnan(value) or math.isnan(weight) or ordinal < low or _is_beyond(offset, width):
                continue
            dropped, padding = _place_shifts(width, place_bits)
            kept = offset >> np.uint64(dropped)
            lost_bits |= offset ^ (kept << np.uint64(dropped))
            place = np.int64(kept << np.uint64(padding))
            key = (number << place_bits) | place
            if weighing is not None:
                units = np.int64(np.rint(weighing.run_units[i] * weight))
                if count > 0 and keys[count - unsigned(1)] == key:
                    weighing.key_units[count - unsigned(1)] += units
                    continue
                weighing.key_units[count] = units
            keys[count] = key
            count += unsigned(1)
    return wide(count), bool(lost_bits == 0)


@inlined
def _nearest_range(lows: np.ndarray, first: int, end: int, ordinal: np.int64) -> int:
    """Bisect `lows[first:end]` for the last range that begins at or below an ordinal; `first` if none does."""
    while end - first > 1:
        middle = (first + end) >> 1
        if lows[middle] <= ordinal:
            first = middle
        else:
            end = middle
    return first


@inlined
def _is_beyond(offset: np.uint64, width: int) -> bool:
    """Whether an offset is 2**width or more. The full width is tested apart, as shifting by it is undefined."""
    return width < _ORDINAL_BITS and (offset >> np.uint64(width)) != 0


@inlined
def _place_shifts(width: int, place_bits: int) -> tuple[int, int]:
    """How many low bits an offset loses to become a place, and how many zeros it gains. One of the two is 0."""
    return max(width - place_bits, 0), max(place_bits - width, 0)


@kernel
def _count_equal(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones of sorted keys, and how often each occurs, both as int64."""
    bins = _count_bins(keys, 0)
    distinct = np.empty(bins, np.int64)
    counts = np.zeros(bins, np.int64)
    current = -1
    previous = _NO_KEY
    for i in range(len(keys)):
        # Adding the comparison leaves no branch to mispredict.
        current += wide(keys[i] != previous)
        previous = keys[i]
        distinct[unsigned(current)] = keys[i]
        counts[unsigned(current)] += 1
    return distinct, counts


@inlined
def _count_bins(keys: np.ndarray, cleared_bits: int) -> int:
    """How many of the sorted keys would be distinct with so many low bits cleared."""
    bins = min(len(keys), 1)
    for i in range(1, len(keys)):
        differing_bits = keys[i] ^ keys[i - 1]
        bins += wide((differing_bits >> cleared_bits) != 0)
    return bins


def merge(limit: int, parts: Sequence[Tally]) -> Tally:
    """Add up tallies of the same ranges, in at most `limit` keys, which must be more than there are ranges.

    A single part is returned as it is, however many keys it has.
    """
    if not parts:
        return Tally(np.empty(0, np.int64), np.empty(0, np.int64))
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    first = merge(limit, parts[:half])
    second = merge(limit, parts[half:])
    cleared_bits = max(first.cleared_bits, second.cleared_bits)
    return coarsened(_sum_of(first, second, cleared_bits), limit)


def _sum_of(first: Tally, second: Tally, cleared_bits: int) -> Tally:
    """Two tallies as one, with so many low bits of each key cleared."""
    keys, counts, only_zeros_cleared = _merge(first.keys, first.counts, second.keys, second.counts, cleared_bits)
    return Tally(keys, counts, cleared_bits, exact=only_zeros_cleared and first.exact and second.exact)


@kernel
def _merge(
    keys_a: np.ndarray, counts_a: np.ndarray, keys_b: np.ndarray, counts_b: np.ndarray, cleared_bits: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Merge two sorted lists of keys, clear their low bits, and add up the counts of those that are then equal.

    Returns the keys, the counts, and whether all the cleared bits were zeros.
    """
    total = len(keys_a) + len(keys_b)
    keys = np.empty(total, np.int64)
    counts = np.empty(total, np.int64)
    a = b = bins = unsigned(0)
    lost_bits = 0
    previous = _NO_KEY
    for _ in range(total):
        if b == unsigned(len(keys_b)) or (a < unsigned(len(keys_a)) and keys_a[a] <= keys_b[b]):
            key = keys_a[a]
            cells = counts_a[a]
            a += unsigned(1)
        else:
            key = keys_b[b]
            cells = counts_b[b]
            b += unsigned(1)
        coarse_key = (key >> cleared_bits) << cleared_bits
        lost_bits |= key ^ coarse_key
        if coarse_key == previous:
            counts[bins - unsigned(1)] += cells
        else:
            keys[bins] = coarse_key
            counts[bins] = cells
            bins += unsigned(1)
            previous = coarse_key
    return keys[:bins], counts[:bins], bool(lost_bits == 0)


def coarsened(found: Tally, limit: int) -> Tally:
    """The tally with at most `limit` keys, which must be more than there are ranges."""
    if len(found) <= limit:
        return found
    nothing = Tally(found.keys[:0], found.counts[:0])
    return _sum_of(found, nothing, _bits_to_clear(found.keys, limit))


@kernel
def _bits_to_clear(keys: np.ndarray, limit: int) -> int:
    """Bisect for the fewest low bits to clear so that at most `limit` of the sorted keys differ. Now more do."""
    too_few = 0
    enough = _KEY_BITS
    while enough - too_few > 1:
        bits = (too_few + enough) // 2
        if _count_bins(keys, bits) <= limit:
            enough = bits
        else:
            too_few = bits
    return enough


def totals(found: Tally, ranges: Ranges, group_count: int) -> np.ndarray:
    """The int64 sum of each group's counts."""
    sums = np.zeros(group_count, np.int64)
    np.add.at(sums, ranges.group[found.keys >> ranges.place_bits], found.counts)
    return sums


def settle(
    found: Tally, ranges: Ranges, ranks: np.ndarray, at_ranks: np.ndarray, modes: np.ndarray, slack: int = 0
) -> Ranges:
    """Take what a tally answers, and return as ranges the bins that need a closer look. All arrays are int64.

    `ranks` has a row for each group, with the wanted places among its sorted values, counted from 0. `at_ranks` has the
    same shape, and gets in place the first ordinal of the bin that holds each rank. That is the answer once no range
    is left to look into.

    `modes` has the shape (groups, MODE_FIELDS), starts as zeros, and takes in each bin of a single value in place.
    Give it no rows if it is not wanted, since it makes every bin of several values need a closer look. Counts that
    differ by no more than `slack` are a tie.
    """
    known_bits = _ORDINAL_BITS if found.exact else ranges.place_bits - found.cleared_bits
    most_unsettled = 0 if found.exact else len(found)
    unsettled = _RangeArrays(*(np.empty(most_unsettled, np.int64) for _ in _RangeArrays._fields))
    arrays = _RangeArrays(ranges.group, ranges.low, ranges.width, ranges.below)
    count = _settle(
        found.keys, found.counts, arrays, ranges.place_bits, known_bits, ranks, at_ranks, modes, slack, unsettled
    )
    return Ranges(*(array[:count].copy() for array in unsettled))  # Copies, so that the unused room is freed.


@kernel
def _settle(
    keys: np.ndarray,
    counts: np.ndarray,
    ranges: _RangeArrays,
    place_bits: int,
    known_bits: int,
    ranks: np.ndarray,
    at_ranks: np.ndarray,
    modes: np.ndarray,
    slack: int,
    unsettled: _RangeArrays,
) -> int:
    """As `settle`, where a key tells the highest `known_bits` of an offset.

    Writes the bins that need a closer look to `unsettled`, and returns how many there are.
    """
    wants_modes = len(modes) > 0
    place_mask = (1 << place_bits) - 1
    count = 0
    number = _NO_RANGE
    below = 0  # How many of the group's values lie below the current bin.
    for i in range(len(keys)):
        if (keys[i] >> place_bits) != number:
            number = keys[i] >> place_bits
            below = ranges.below[number]
        group = ranges.group[number]
        dropped, padding = _place_shifts(ranges.width[number], place_bits)
        offset = ((keys[i] & place_mask) << dropped) >> padding
        ordinal = ranges.low[number] + offset
        bin_width = ranges.width[number] - known_bits

        holds_rank = _answer_ranks(ranks, at_ranks, group, below, counts[i], ordinal)
        if bin_width > 0 and (holds_rank or wants_modes):
            unsettled.group[count] = group
            unsettled.low[count] = ordinal
            unsettled.width[count] = bin_width
            unsettled.below[count] = below
            count += 1
        elif wants_modes:
            _count_value(modes, group, counts[i], ordinal, slack)
        below += counts[i]
    return count


@inlined
def _answer_ranks(ranks: np.ndarray, at_ranks: np.ndarray, group: int, below: int, cells: int, ordinal: int) -> bool:
    """Write a bin's ordinal to `at_ranks` for the group's ranks among its `cells` values. Returns whether any is."""
    holds_rank = False
    for k in range(ranks.shape[1]):
        if below <= ranks[group, k] < below + cells:
            at_ranks[group, k] = ordinal
            holds_rank = True
    return holds_rank


@inlined
def _count_value(modes: np.ndarray, group: int, cells: int, ordinal: int, slack: int) -> None:
    """Take a distinct value that occurs in so many cells into `modes`. Of equally frequent values, the lowest wins."""
    modes[group, VARIETY] += 1
    most = modes[group, MODE_COUNT]
    is_tie = abs(cells - most) <= slack
    is_better = ordinal < modes[group, MODE_ORDINAL] if is_tie else cells > most
    if is_better or modes[group, VARIETY] == 1:
        modes[group, MODE_COUNT] = cells
        modes[group, MODE_ORDINAL] = ordinal
    fewest = modes[group, RAREST_COUNT]
    is_tie = abs(cells - fewest) <= slack
    is_rarer = ordinal < modes[group, RAREST_ORDINAL] if is_tie else cells < fewest
    if is_rarer or modes[group, VARIETY] == 1:
        modes[group, RAREST_COUNT] = cells
        modes[group, RAREST_ORDINAL] = ordinal
