"""The arithmetic that kernels share: two integer casts, floats as ordered integers, and sums that lose no digits.

Neither cast changes a value, and uncompiled both give a Python int.

`unsigned(index)` promises that an index is not negative. numba tests every signed index, in case it counts from the
array's end, and that test slows a tight loop and keeps it from being vectorised. Combine an unsigned integer only with
other unsigned ones, as in `count + unsigned(1)`: numba's result for a mixed pair is signed, or even a float.

`wide(number)` makes a number from a narrow array 64 bits wide. numba does that by itself in arithmetic, but numpy's
scalars do not, so an uncompiled kernel could overflow. It also spares numba from compiling a step once for each width.

A float's *ordinal* is its bit pattern read as a sign and a magnitude. It can be hashed, packed and cut into bins
without rounding. Ordinals sort as the floats do, neighbouring floats have neighbouring ordinals, and both zeros have
the ordinal 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .jit import IS_COMPILED, inlined

unsigned = cast(Callable[[Any], int], np.uintp if IS_COMPILED else int)
wide = cast(Callable[[Any], int], np.int64 if IS_COMPILED else int)

_ALL_BUT_THE_SIGN = 2**63 - 1


def ordinals(values: np.ndarray) -> np.ndarray:
    """The int64 ordinal of each float64."""
    magnitudes = np.abs(values).view(np.int64)
    return magnitudes * np.where(values < 0, -1, 1)


def from_ordinals(numbers: np.ndarray) -> np.ndarray:
    """The float64 of each int64 ordinal."""
    magnitudes = np.abs(numbers).view(np.float64)
    return magnitudes * np.where(numbers < 0, -1, 1)


@inlined
def ordinal_of(value: float) -> np.int64:
    """The ordinal of one float, for use in a kernel."""
    magnitude = np.float64(value).view(np.int64) & _ALL_BUT_THE_SIGN
    return -magnitude if value < 0 else magnitude


def without_negative_zero(values: np.ndarray) -> np.ndarray:
    """A copy of the floats with 0.0 for -0.0, so that equal values have equal bits."""
    return values + 0  # IEEE 754 defines -0.0 + 0.0 as 0.0.


@inlined
def two_sum(total: float, term: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding lost (Knuth, The Art of Computer Programming, 4.2.2)."""
    rounded = total + term
    kept_of_term = rounded - total
    kept_of_total = rounded - kept_of_term
    return rounded, (total - kept_of_total) + (term - kept_of_term)
