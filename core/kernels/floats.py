"""Floats as integers, which can be hashed, packed and cut into bins without rounding.

A float's *ordinal* is its bit pattern read as a sign and a magnitude. Ordinals sort as the floats do, neighbouring
floats have neighbouring ordinals, and both zeros have the ordinal 0.
"""

from __future__ import annotations

import numpy as np

from .jit import inlined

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
