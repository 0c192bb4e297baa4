"""Turning levels into the DEM's new cells.

A *real* value is an elevation, and a *stored* value is the number in the file: real = stored * scale + offset.
The kernels here share these arguments:

    runs    the cells to paint, with ids that index `levels`
    levels  real float64 values; NaN leaves the cells as they are
    values  the DEM's real values, as a float array of the tile's shape, with NaN in its voids
    areas   each cell's float64 area, in the tile's shape, or as one column if a row's cells are all alike
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .integers import unsigned, wide
from .jit import inlined, kernel
from .runs import END, ID, ROW, START
from .summaries import two_sum

INTEGER, FLOAT16, FLOAT32, FLOAT64 = range(4)

# A direction is the sign of the changes that a brush may make.
ONLY_LOWER = -1
BOTH_WAYS = 0
ONLY_RAISE = 1

# The rows of the result of `earthworks`.
_EARTHWORKS = 4
MAX_CUT, MAX_FILL, CUT_VOLUME, FILL_VOLUME = range(_EARTHWORKS)

_UNCHANGED = np.nan  # The target of a cell that stays as it is. Scaling and rounding keep it NaN.
_NO_MISFIT = np.nan

# Adding 0.5 itself would carry the largest float below a half up to 1.
_JUST_UNDER_HALF = math.nextafter(0.5, 0.0)

# From halfway between a type's largest number and the next power of two, rounding gives infinity.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
_FLOAT16_OVERFLOW = 2.0**16 - 2.0**4
_FLOAT16_SMALLEST_NORMAL = 2.0**-14
_FLOAT16_FRACTION_BITS = 10


class Brush(NamedTuple):
    """How a level changes a cell, and how the output stores the result."""

    relative: bool  # A level is added to the cell, instead of replacing it.
    direction: int  # ONLY_LOWER, BOTH_WAYS or ONLY_RAISE.
    fill_voids: bool  # A void takes the level, unless that is relative.
    scale: float
    offset: float  # That of the band, and not the burn's OFFSET.
    storage: int  # INTEGER, FLOAT16, FLOAT32 or FLOAT64.


class Limits(NamedTuple):
    """The stored values that the output can hold: those from `lowest` to `highest`, except two that mean none."""

    lowest: float
    highest: float
    nodata: float  # Each of these two is NaN if there is none.
    also_missing: float


class Furthest(NamedTuple):
    """The greatest of some differences of height, and the first cell by rows that has it. It starts as all zeros."""

    height: float
    row: int
    column: int


class Work(NamedTuple):
    """What one call of `paint` did. A volume is a change of height times an area, and a filled void adds to none."""

    written_cells: int
    changed_cells: int  # Those of the written cells that had another value, or none.
    deepest_cut: Furthest
    highest_fill: Furthest
    # Each volume comes with the error of its rounding. The two add up to the same however the cells were tiled.
    cut: float
    cut_error: float
    fill: float
    fill_error: float
    misfit: float  # The stored value at which painting stopped, or NaN if all fit.


@inlined
def further(so_far: Furthest, height: float, row: int, column: int) -> Furthest:
    """With one more cell taken in. The cells may come in any order."""
    if not height >= so_far.height:
        return so_far
    is_earlier = (wide(row), wide(column)) < (so_far.row, so_far.column)
    return Furthest(height, wide(row), wide(column)) if height > so_far.height or is_earlier else so_far


@inlined
def _target(value: float, level: float, brush: Brush) -> float:
    """The real value that a cell is to get, or _UNCHANGED."""
    if math.isnan(value):
        fills = brush.fill_voids and not brush.relative
        return level if fills else _UNCHANGED
    target = (value + level) if brush.relative else level
    is_allowed = brush.direction == BOTH_WAYS or (target - value) * brush.direction > 0
    return target if is_allowed else _UNCHANGED


@inlined
def _stored(real: float, brush: Brush) -> float:
    """The stored value, rounded as the output will hold it. One too large for the type stays finite, to be reported."""
    is_unscaled = brush.scale == 1 and brush.offset == 0
    stored = real if is_unscaled else (real - brush.offset) / brush.scale
    if brush.storage == INTEGER:
        # Halves go away from zero, as in GDAL.
        return np.trunc(stored + math.copysign(_JUST_UNDER_HALF, stored))
    if brush.storage == FLOAT32:
        return np.float64(np.float32(stored)) if abs(stored) < _FLOAT32_OVERFLOW else stored
    if brush.storage == FLOAT16 and abs(stored) < _FLOAT16_OVERFLOW:
        return _nearest_float16(stored)
    return stored


@inlined
def _nearest_float16(number: float) -> float:
    """Round to half precision, for which numba has no type. Halves go to the even neighbour."""
    exponent = np.floor(np.log2(max(abs(number), _FLOAT16_SMALLEST_NORMAL)))
    spacing = 2.0 ** (exponent - _FLOAT16_FRACTION_BITS)
    return np.rint(number / spacing) * spacing


@inlined
def read_back(real: float, brush: Brush) -> float:
    """What a real value becomes by being stored and read again."""
    return _stored(real, brush) * brush.scale + brush.offset


@kernel
def paint(
    runs: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    brush: Brush,
    limits: Limits,
    output: np.ndarray,
    written: np.ndarray,
    changes: np.ndarray,
) -> Work:
    """Paint each run with `levels[id]`, in the order of the runs, and stop at a value that breaks the `Limits`.

    The runs must not overlap. `output` holds stored values, and may be `values` itself. `written` is a bool array that
    is set for each cell that gets a value. Both have the tile's shape and change in place.

    `changes` is a float32 array of the tile's shape, or an empty one if they are not wanted. A cell of it gets the new
    real value less the old one, if there was an old one and the two differ.
    """
    lowest, highest, nodata, also_missing = limits
    keeps_changes = changes.size > 0
    last_area_column = unsigned(areas.shape[1] - 1)
    written_cells = changed_cells = 0
    cut = cut_error = fill = fill_error = 0.0
    deepest = tallest = Furthest(0.0, 0, 0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            value = np.float64(values[row, column])
            stored = _stored(_target(value, level, brush), brush)
            is_unchanged = math.isnan(stored)
            if is_unchanged:
                continue
            if stored < lowest or stored > highest or stored in (nodata, also_missing):
                return Work(written_cells, changed_cells, deepest, tallest, cut, cut_error, fill, fill_error, stored)
            output[row, column] = stored
            written[row, column] = True
            written_cells += 1

            change = (stored * brush.scale + brush.offset) - value
            if change == 0:
                continue
            changed_cells += 1
            if math.isnan(change):  # A void was filled.
                continue
            if keeps_changes:
                changes[row, column] = change
            volume = abs(change) * areas[row, min(column, last_area_column)]
            if change < 0:
                cut, error = two_sum(cut, volume)
                cut_error += error
                deepest = further(deepest, -change, row, column)
            else:
                fill, error = two_sum(fill, volume)
                fill_error += error
                tallest = further(tallest, change, row, column)
    return Work(written_cells, changed_cells, deepest, tallest, cut, cut_error, fill, fill_error, _NO_MISFIT)


@kernel
def earthworks(
    runs: np.ndarray,
    regions: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    brush: Brush,
    n: int,
) -> np.ndarray:
    """What painting would cut and fill for each of `n` regions, where `regions[i]` is that of run `i`.

    Returns a float64 array of shape (4, n) with the rows MAX_CUT, MAX_FILL, CUT_VOLUME and FILL_VOLUME, none negative.
    Each run counts as if no other overlapped it, and a filled void counts for nothing.
    """
    found = np.zeros((_EARTHWORKS, n))
    last_area_column = areas.shape[1] - 1
    for i in range(len(runs)):
        row = runs[i, ROW]
        level = levels[runs[i, ID]]
        region = regions[i]
        for column in range(runs[i, START], runs[i, END]):
            value = np.float64(values[row, column])
            change = read_back(_target(value, level, brush), brush) - value
            depth = abs(change)
            if depth > 0:  # Not so for the NaN of a void or an unchanged cell.
                deepest = MAX_FILL if change > 0 else MAX_CUT
                volume = FILL_VOLUME if change > 0 else CUT_VOLUME
                found[deepest, region] = max(found[deepest, region], depth)
                found[volume, region] += depth * areas[row, min(column, last_area_column)]
    return found


@kernel
def as_written(levels: np.ndarray, brush: Brush) -> np.ndarray:
    """Each level as the real float64 value that the output would give back for it."""
    result = np.empty(len(levels))
    for i in range(len(levels)):
        result[i] = read_back(levels[i], brush)
    return result
