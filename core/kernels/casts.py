"""The casts that kernels use: between integers, and from floats to integers that keep their order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .jit import IS_COMPILED, inlined

## The two integer casts that kernels use. Neither changes a value, and uncompiled both give a Python int.
##
## `unsigned(index)` promises that an index is not negative. numba tests every signed index, in case it counts from the
## array's end, and that test slows a tight loop and keeps it from being vectorised. Combine an unsigned integer only with
## other unsigned ones, as in `count + unsigned(1)`: numba's result for a mixed pair is signed, or even a float.
##
## `wide(number)` makes a number from a narrow array 64 bits wide. numba does that by itself in arithmetic, but numpy's
## scalars do not, so an uncompiled kernel could overflow. It also spares numba from compiling a step once for each width.


unsigned = cast(Callable[[Any], int], np.uintp if IS_COMPILED else int)
wide = cast(Callable[[Any], int], np.int64 if IS_COMPILED else int)


## Floats as integers, which can be hashed, packed and cut into bins without rounding.
##
## A float's *ordinal* is its bit pattern read as a sign and a magnitude. Ordinals sort as the floats do, neighbouring
## floats have neighbouring ordinals, and both zeros have the ordinal 0.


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
