"""A flag for each cell, packed into uint64 words, so that a search passes 64 unset flags in one step.

The flag of cell `c` is bit `c % 64` of word `c // 64`, where bit 0 is the lowest.
"""

from __future__ import annotations

import numpy as np

from .integers import unsigned, wide
from .jit import IS_COMPILED, inlined

WORD_BITS = 64
_WORD_SHIFT = 6  # Shifting right by this divides by WORD_BITS.
_ALL_BITS = np.uint64(2**64 - 1)

if IS_COMPILED:
    from numba.cpython.unsafe.numbers import trailing_zeros
else:

    def trailing_zeros(word: np.uint64) -> int:
        """What the processor's instruction does: count the zeros below the lowest set bit."""
        lowest_bit = int(word) & -int(word)
        return lowest_bit.bit_length() - 1


def unset_flags(cells: int) -> np.ndarray:
    """A bool array for so many cells, all False, and padded to fill whole words."""
    words = (cells + WORD_BITS - 1) // WORD_BITS
    return np.zeros(words * WORD_BITS, bool)


def packed(flags: np.ndarray) -> np.ndarray:
    """The words of an array from `unset_flags`."""
    return np.packbits(flags, bitorder="little").view("<u8")


@inlined
def words_between(first: int, end: int) -> range:
    """The indexes of the words that hold the cells from `first` to before `end`."""
    return range(first >> _WORD_SHIFT, (end + WORD_BITS - 1) >> _WORD_SHIFT)


@inlined
def bits_between(words: np.ndarray, word: int, first: int, end: int) -> np.uint64:
    """`words[word]` with only the bits of the cells from `first` to before `end`. `word` is one of `words_between`."""
    word_start = word * WORD_BITS
    bits_before = np.uint64(max(first - word_start, 0))
    bits_after = np.uint64(max(word_start + WORD_BITS - end, 0))
    return words[unsigned(word)] & (_ALL_BITS << bits_before) & (_ALL_BITS >> bits_after)


@inlined
def lowest_cell(word: int, bits: np.uint64) -> int:
    """The cell of the lowest set bit, where `bits` come from the word of index `word` and are not all zero."""
    return word * WORD_BITS + wide(trailing_zeros(bits))


@inlined
def without_lowest(bits: np.uint64) -> np.uint64:
    """Clear the lowest set bit. Subtracting 1 flips that bit and the zeros below it, and no others."""
    return bits & (bits - np.uint64(1))
