"""The floating-point predictor of TIFF Technical Note 3, which libtiff applies several times more slowly."""

from __future__ import annotations

import numpy as np

from .arithmetic import unsigned
from .jit import kernel


def float_differences(block: np.ndarray) -> np.ndarray:
    """The bytes that are compressed in place of a block of floats.

    A row holds the highest byte of each of its cells, then their second bytes, and so on. Each byte is then replaced
    by its difference from the one before, and the first stays as it is.
    """
    return _byte_differences(np.require(block, requirements=["C_CONTIGUOUS", "WRITEABLE"]).view(f"u{block.itemsize}"))


@kernel
def _byte_differences(bits: np.ndarray) -> np.ndarray:
    """As `float_differences`, for the floats' bits as unsigned integers."""
    height, width = bits.shape
    differences = np.empty((height, bits.itemsize * width), np.uint8)
    planes = np.zeros(1 + bits.itemsize * width, np.uint8)  # Those of one row, after a zero.
    for row in range(height):
        for plane in range(bits.itemsize):
            shift = bits.dtype.type(8 * (bits.itemsize - 1 - plane))
            first = unsigned(1 + plane * width)
            for column in range(unsigned(width)):
                planes[first + column] = np.uint8((bits[row, column] >> shift) & bits.dtype.type(0xFF))
        for place in range(unsigned(bits.itemsize * width)):
            differences[row, place] = planes[place + unsigned(1)] - planes[place]
    return differences
