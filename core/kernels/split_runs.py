"""Cutting runs into pieces within which some rasters do not change.

The cells that begin a new piece are kept as a bit set, so that a search passes 64 unchanged cells at once. The flag of
cell `c` is bit `c % 64` of the uint64 word `c // 64`, where bit 0 is the lowest.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .arithmetic import unsigned, wide
from .jit import IS_COMPILED, inlined, intrinsic, kernel
from .runs import ID, ROW, RUN_FIELDS, flat_span, portions, put_run, whole_rows

_WORD_BITS = 64
_WORD_SHIFT = 6  # Shifting right by this divides by _WORD_BITS.
_ALL_BITS = np.uint64(2**64 - 1)


class Splitter:
    """Cuts runs wherever a raster's value changes, and drops the cells where `keep` is False.

    The rasters and the bool array `keep` have the tile's shape. NaN differs even from itself.
    """

    def __init__(self, rasters: Sequence[np.ndarray], keep: np.ndarray) -> None:
        words = (keep.size + _WORD_BITS - 1) // _WORD_BITS
        changes = np.zeros(words * _WORD_BITS, bool)
        for raster in (keep, *rasters):
            _mark_changes(raster.ravel(), changes)
        self._changes = np.packbits(changes, bitorder="little").view("<u8")
        self._keep = keep.ravel()
        self._width = keep.shape[1]

    def split(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pieces, with the order and the ids of their runs, and the int32 flat index of each piece's first cell."""
        counts = _piece_counts(runs, self._changes, self._width)
        return _split(runs, self._changes, self._keep, self._width, int(counts.sum()))

    def split_in_portions(self, runs: np.ndarray, most_pieces: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `split`, for a few of the runs at a time."""
        counts = _piece_counts(runs, self._changes, self._width)
        for portion in portions(counts, most_pieces):
            yield _split(runs[portion], self._changes, self._keep, self._width, int(counts[portion].sum()))


def runs_where(flags: np.ndarray) -> np.ndarray:
    """Runs of id 0 for the cells that are True in a bool array, sorted by row and column."""
    runs, _ = Splitter([], flags).split(whole_rows(flags.shape))
    return runs


@kernel
def _mark_changes(cells: np.ndarray, changes: np.ndarray) -> None:
    """Set `changes[i]` in place wherever the flat array `cells` differs from the cell before.

    For bytes, this is twice as fast as numpy.
    """
    for cell in range(unsigned(1), unsigned(len(cells))):
        changes[cell] |= cells[cell] != cells[cell - unsigned(1)]


@kernel
def _piece_counts(runs: np.ndarray, changes: np.ndarray, width: int) -> np.ndarray:
    """The int64 number of each run's pieces, kept or not: one, and one for each change after its first cell."""
    counts = np.empty(len(runs), np.int64)
    for i in range(len(runs)):
        start, end = flat_span(runs, i, width)
        count = 1
        for word in _words_between(start + 1, end):
            cuts = _bits_between(changes, word, start + 1, end)
            while cuts:
                count += 1
                cuts = _without_lowest(cuts)
        counts[i] = count
    return counts


@kernel
def _split(
    runs: np.ndarray, changes: np.ndarray, keep: np.ndarray, width: int, capacity: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `Splitter.split`, where `capacity` is the sum of the `_piece_counts`.

    `changes` are the packed flags of the cells that begin a new piece, and `keep` is flat.
    """
    pieces = np.empty((capacity, RUN_FIELDS), np.int32)
    firsts = np.empty(capacity, np.int32)

    def add_if_kept(count: int, row: int, start: int, end: int, owner: int) -> int:
        """Add the piece between two flat indexes, and return the new count.

        A dropped piece is written too, but not counted, so the next one overwrites it. That leaves no branch for
        noisy data to mispredict.
        """
        row_offset = row * width
        put_run(pieces, count, row, start - row_offset, end - row_offset, owner)
        firsts[count] = start
        return count + unsigned(keep[unsigned(start)])

    count = unsigned(0)
    for i in range(len(runs)):
        row = wide(runs[i, ROW])
        owner = runs[i, ID]
        start, end = flat_span(runs, i, width)
        piece_start = start
        for word in _words_between(start + 1, end):
            cuts = _bits_between(changes, word, start + 1, end)
            while cuts:
                cut = _lowest_cell(word, cuts)
                count = add_if_kept(count, row, piece_start, cut, owner)
                piece_start = cut
                cuts = _without_lowest(cuts)
        count = add_if_kept(count, row, piece_start, end, owner)
    return pieces[:count], firsts[:count]


@inlined
def _words_between(first: int, end: int) -> range:
    """The indexes of the words that hold the cells from `first` to before `end`."""
    return range(first >> _WORD_SHIFT, (end + _WORD_BITS - 1) >> _WORD_SHIFT)


@inlined
def _bits_between(words: np.ndarray, word: int, first: int, end: int) -> np.uint64:
    """`words[word]` with only the bits of the cells from `first` to before `end`. `word` is one of `_words_between`."""
    word_start = word * _WORD_BITS
    bits_before = np.uint64(max(first - word_start, 0))
    bits_after = np.uint64(max(word_start + _WORD_BITS - end, 0))
    return words[unsigned(word)] & (_ALL_BITS << bits_before) & (_ALL_BITS >> bits_after)


@inlined
def _without_lowest(bits: np.uint64) -> np.uint64:
    """Clear the lowest set bit. Subtracting 1 flips that bit and the zeros below it, and no others."""
    return bits & (bits - np.uint64(1))


@inlined
def _lowest_cell(word: int, bits: np.uint64) -> int:
    """The cell of the lowest set bit, where `bits` come from the word of index `word` and are not all zero."""
    return word * _WORD_BITS + wide(_trailing_zeros(bits))


def _plain_trailing_zeros(word: np.uint64) -> int:
    """Count the zeros below the lowest set bit."""
    lowest_bit = int(word) & -int(word)
    return lowest_bit.bit_length() - 1


@intrinsic
def _native_trailing_zeros(_typing: Any, word: Any) -> Any:
    """As `_plain_trailing_zeros`, in one instruction of the processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from llvmlite import ir

        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return word(word), generate


_trailing_zeros = _native_trailing_zeros if IS_COMPILED else _plain_trailing_zeros
