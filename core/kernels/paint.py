"""Turning levels into the DEM's new cells, where they overlap too, and the banks that join them to the terrain.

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

from .arithmetic import two_sum, unsigned, wide
from .jit import inlined, kernel
from .runs import END, ID, ROW, RUN_FIELDS, START, put_run

INTEGER, FLOAT16, FLOAT32, FLOAT64 = range(4)

# A direction is the sign of the changes that a rule may make.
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

# Widens the search for a bank's cells to those at just its width. A few too many do no harm, since each is measured.
AND_THE_RIM = 1 + 1e-6


class PaintRule(NamedTuple):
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


class LargestChange(NamedTuple):
    """The greatest of some differences of height, and the first cell by rows that has it. It starts as all zeros."""

    height: float
    row: int
    column: int


class Earthwork(NamedTuple):
    """What one call of `paint` did. A volume is a change of height times an area, and a filled void adds to none."""

    written_cells: int
    changed_cells: int  # Those of the written cells that had another value, or none.
    deepest_cut: LargestChange
    highest_fill: LargestChange
    # Each volume comes with the error of its rounding. The two add up to the same however the cells were tiled.
    cut: float
    cut_error: float
    fill: float
    fill_error: float
    misfit: float  # The stored value at which painting stopped, or NaN if all fit.


@kernel
def paint(
    runs: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    rule: PaintRule,
    limits: Limits,
    output: np.ndarray,
    written: np.ndarray,
    changes: np.ndarray,
) -> Earthwork:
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
    deepest = tallest = LargestChange(0.0, 0, 0)
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        for column in range(unsigned(runs[i, START]), unsigned(runs[i, END])):
            value = np.float64(values[row, column])
            stored = _stored(_target(value, level, rule), rule)
            is_unchanged = math.isnan(stored)
            if is_unchanged:
                continue
            if (stored < lowest) | (stored > highest) | (stored == nodata) | (stored == also_missing):
                return Earthwork(
                    written_cells, changed_cells, deepest, tallest, cut, cut_error, fill, fill_error, stored
                )
            output[row, column] = stored
            written[row, column] = True
            written_cells += 1

            change = (stored * rule.scale + rule.offset) - value
            changed_cells += change != 0  # It is NaN where a void was filled.
            if keeps_changes and abs(change) > 0:
                changes[row, column] = change
            volume = abs(change) * areas[row, min(column, last_area_column)]
            if change <= 0:  # A change of 0 adds nothing, and a branch for it would be mispredicted.
                cut, error = two_sum(cut, volume)
                cut_error += error
                deepest = larger_change(deepest, -change, wide(row), wide(column))
            elif change > 0:
                fill, error = two_sum(fill, volume)
                fill_error += error
                tallest = larger_change(tallest, change, wide(row), wide(column))
    return Earthwork(written_cells, changed_cells, deepest, tallest, cut, cut_error, fill, fill_error, _NO_MISFIT)


@inlined
def _stored(real: float, rule: PaintRule) -> float:
    """The stored value, rounded as the output will hold it. One too large for the type stays finite, to be reported."""
    is_unscaled = rule.scale == 1 and rule.offset == 0
    stored = real if is_unscaled else (real - rule.offset) / rule.scale
    if rule.storage == INTEGER:
        # Halves go away from zero, as in GDAL.
        return np.trunc(stored + math.copysign(_JUST_UNDER_HALF, stored))
    if rule.storage == FLOAT32:
        return np.float64(np.float32(stored)) if abs(stored) < _FLOAT32_OVERFLOW else stored
    if rule.storage == FLOAT16 and abs(stored) < _FLOAT16_OVERFLOW:
        return _nearest_float16(stored)
    return stored


@inlined
def _nearest_float16(number: float) -> float:
    """Round to half precision, for which numba has no type. Halves go to the even neighbour."""
    exponent = np.floor(np.log2(max(abs(number), _FLOAT16_SMALLEST_NORMAL)))
    spacing = 2.0 ** (exponent - _FLOAT16_FRACTION_BITS)
    return np.rint(number / spacing) * spacing


@inlined
def _target(value: float, level: float, rule: PaintRule) -> float:
    """The real value that a cell is to get, or _UNCHANGED."""
    if math.isnan(value):
        fills = rule.fill_voids and not rule.relative
        return level if fills else _UNCHANGED
    target = (value + level) if rule.relative else level
    is_allowed = rule.direction == BOTH_WAYS or (target - value) * rule.direction > 0
    return target if is_allowed else _UNCHANGED


@kernel
def earthworks(
    runs: np.ndarray,
    regions: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    rule: PaintRule,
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
            change = read_back(_target(value, level, rule), rule) - value
            depth = abs(change)
            if depth > 0:  # Not so for the NaN of a void or an unchanged cell.
                deepest = MAX_FILL if change > 0 else MAX_CUT
                volume = FILL_VOLUME if change > 0 else CUT_VOLUME
                found[deepest, region] = max(found[deepest, region], depth)
                found[volume, region] += depth * areas[row, min(column, last_area_column)]
    return found


@kernel
def as_written(levels: np.ndarray, rule: PaintRule) -> np.ndarray:
    """Each level as the real float64 value that the output would give back for it."""
    result = np.empty(len(levels))
    for i in range(len(levels)):
        result[i] = read_back(levels[i], rule)
    return result


@inlined
def read_back(real: float, rule: PaintRule) -> float:
    """What a real value becomes by being stored and read again."""
    return _stored(real, rule) * rule.scale + rule.offset


@inlined
def larger_change(so_far: LargestChange, height: float, row: int, column: int) -> LargestChange:
    """With one more cell taken in. The cells may come in any order. The row and the column must be `wide`."""
    if not height >= so_far.height:
        return so_far
    is_earlier = (row, column) < (so_far.row, so_far.column)
    return LargestChange(height, row, column) if height > so_far.height or is_earlier else so_far


class OverlappingLevels:
    """Settles which level a cell gets where runs with levels overlap, so that no cell is painted twice.

    It keeps the lowest and the highest level so far in each cell of a tile, so its memory is that of the tile.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._has_level = np.zeros(shape, bool)
        self._is_contested = np.zeros(shape, bool)  # Whether a cell was given different levels.
        # These are left unfilled, since most of a tile may never get a level. The second counts only where contested.
        self._levels = np.empty(shape)
        self._highest = np.empty(shape)

    def add(self, runs: np.ndarray, levels: np.ndarray) -> None:
        """Each run has the float64 `levels[id]`. NaN never wins."""
        _add_levels(runs, levels, self._has_level, self._is_contested, self._levels, self._highest)

    def remove(self, runs: np.ndarray) -> None:
        """Take the levels that they have so far from the cells of some runs."""
        _clear(runs, self._has_level)
        _clear(runs, self._is_contested)

    def settle(self, terrain: np.ndarray, rule: PaintRule) -> None:
        """After the last level, pick the winner in each cell. `terrain` has the tile's shape."""
        cells = np.flatnonzero(self._is_contested)
        levels = self._levels.ravel()
        ground = 0.0 if rule.relative else terrain.ravel()[cells]
        raised = cells[highest_wins(levels[cells], ground, rule.direction)]
        levels[raised] = self._highest.ravel()[raised]

    def as_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Runs that do not overlap, and the levels that their ids index."""
        return level_runs(self._has_level, self._levels)


def level_runs(has_level: np.ndarray, cell_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A run for each stretch of one level among some cells of a tile, and the levels that their ids index."""
    most_runs = np.count_nonzero(has_level)
    runs = np.empty((most_runs, RUN_FIELDS), np.int32)
    levels = np.empty(most_runs)
    rows = np.flatnonzero(has_level.any(axis=1))
    count = _as_runs(rows, has_level, cell_levels, runs, levels)
    return runs[:count], levels[:count]


@kernel
def _add_levels(
    runs: np.ndarray,
    levels: np.ndarray,
    has_level: np.ndarray,
    is_contested: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
) -> None:
    """Change the arrays of `OverlappingLevels` in place."""
    for i in range(len(runs)):
        row = unsigned(runs[i, ROW])
        level = levels[unsigned(runs[i, ID])]
        if math.isnan(level):
            continue
        start = unsigned(runs[i, START])
        end = unsigned(runs[i, END])
        overlaps = False
        for column in range(start, end):
            overlaps |= has_level[row, column]
        if not overlaps:  # Most runs do not, and this loop is much faster than the next.
            for column in range(start, end):
                lowest[row, column] = level
                has_level[row, column] = True
            continue
        for column in range(start, end):
            low = lowest[row, column] if has_level[row, column] else level
            has_level[row, column] = True
            lowest[row, column] = min(level, low)
            if level != low:
                high = highest[row, column] if is_contested[row, column] else low
                highest[row, column] = max(level, high)
                is_contested[row, column] = True


@kernel
def _clear(runs: np.ndarray, flags: np.ndarray) -> None:
    """Set the cells under the runs to False, in a bool array of the tile's shape."""
    for i in range(len(runs)):
        flags[runs[i, ROW], runs[i, START] : runs[i, END]] = False


@kernel
def _as_runs(rows: np.ndarray, has_level: np.ndarray, best: np.ndarray, runs: np.ndarray, levels: np.ndarray) -> int:
    """Write a run and its level for each stretch of one level in the `rows`, and return their number."""
    count = 0
    for row in rows:
        is_in_run = False
        for column in range(unsigned(0), unsigned(has_level.shape[1])):
            if not has_level[unsigned(row), column]:
                is_in_run = False
            elif is_in_run and best[row, column] == levels[count - 1]:
                runs[count - 1, END] += 1
            else:
                put_run(runs, count, row, column, column + unsigned(1), count)
                levels[count] = best[row, column]
                count += 1
                is_in_run = True
    return count


def highest_wins(lowest: np.ndarray, ground: np.ndarray | float, direction: int) -> np.ndarray:
    """For each of some cells with several levels, of which `lowest` is the least, whether it takes the highest.

    It does if every level raises it, as where levees cross. `direction` is that of the rule.
    """
    return np.asarray(lowest > ground) if direction == BOTH_WAYS else np.full(len(lowest), direction == ONLY_RAISE)


@kernel
def bank_levels(
    levels: np.ndarray, terrain: np.ndarray, metres: np.ndarray, widths: np.ndarray, rises: np.ndarray
) -> np.ndarray:
    """The `bank_level` of some cells. All arrays are float64, with an entry per cell."""
    heights = np.empty(len(levels))
    for cell in range(len(levels)):
        heights[cell] = bank_level(levels[cell], terrain[cell], metres[cell], widths[cell], rises[cell])
    return heights


@inlined
def bank_level(level: float, terrain: float, metres: float, width: float, rise: float) -> float:
    """The height of a cell whose centre lies `metres` outside a shape that has `level` at its nearest point.

    The bank is `width` metres wide, which is more than 0. `rise` is its steepest slope, in the DEM's units per metre,
    or NaN for a bank that blends evenly from the level into the terrain. The result is NaN where the bank leaves the
    cell as it is, which it does beyond its width and in a void.
    """
    if math.isnan(terrain) or metres > width:
        return math.nan
    if math.isnan(rise):
        height = level + (terrain - level) * metres / width
        return height if metres < width and height != terrain else math.nan
    leeway = metres * rise
    if terrain > level + leeway:
        return level + leeway
    return level - leeway if terrain < level - leeway else math.nan


@kernel
def before_the_toe(
    centres: np.ndarray,
    origins: np.ndarray,
    metres_to_origins: np.ndarray,
    metres: np.ndarray,
    levels: np.ndarray,
    rises: np.ndarray,
    ground: np.ndarray,
) -> np.ndarray:
    """For each cell of a bank that fills, whether the side slope stays above the ground all the way out to it.

    This is daylighting along a ray. `centres` and `origins` are rows (x, y) in the cells of `ground`: the cell, and the
    nearest place on the line or outline. `metres`, `levels` and `rises` are as for `bank_level`. Only ground that lies
    above the slope by its rise in half a cell stops it, since a ray does not pass through the centres of cells.
    """
    height, width = ground.shape
    is_reached = np.ones(len(centres), np.bool_)
    for cell in range(len(centres)):
        x, y = centres[cell, 0], centres[cell, 1]
        slope_level = levels[cell] - metres[cell] * rises[cell]
        across, down = origins[cell, 0] - x, origins[cell, 1] - y
        length = math.hypot(across, down)
        if not (length > 0 and slope_level > ground[int(y), int(x)]):
            continue
        metres_per_cell = metres_to_origins[cell] / length
        for step in range(1, math.ceil(length)):
            column, row = math.floor(x + across * step / length), math.floor(y + down * step / length)
            inwards = ((column + 0.5 - x) * across + (row + 0.5 - y) * down) / length * metres_per_cell
            if inwards >= metres[cell] or not (0 <= row < height and 0 <= column < width):
                break
            if ground[row, column] > slope_level + (inwards + metres_per_cell / 2) * rises[cell]:
                is_reached[cell] = False
                break
    return is_reached


@kernel
def highest_step(
    cells: np.ndarray,
    levels: np.ndarray,
    terrain: np.ndarray,
    metres: np.ndarray,
    widths: np.ndarray,
    rises: np.ndarray,
    rim: float,
    direction: int,
) -> tuple[LargestChange, int]:
    """The greatest `bank_step` that a rule of this direction leaves among some runs of one cell, and that run's id."""
    highest = LargestChange(0.0, 0, 0)
    owner = 0
    for cell in range(len(levels)):
        step = bank_step(levels[cell], terrain[cell], metres[cell], widths[cell], rises[cell], rim)
        if step != 0 and step * direction <= 0:
            before = highest
            highest = larger_change(highest, abs(step), wide(cells[cell, ROW]), wide(cells[cell, START]))
            owner = owner if highest == before else wide(cells[cell, ID])
    return highest, owner


@inlined
def bank_step(level: float, terrain: float, metres: float, width: float, rise: float, rim: float) -> float:
    """By how much the terrain lies above the end of a side slope, or below it if negative. See `bank_level`.

    It is 0 where the slope reaches the ground, and for a cell that is not in the outermost `rim` metres of its bank.
    """
    gap = abs(terrain - level) - width * rise
    return math.copysign(gap, terrain - level) if gap > 0 and width - rim < metres <= width else 0.0


def rim_metres(metres_to_corner: float) -> float:
    """The width of the band along a bank's outer edge that has a cell all the way round: the side of a cell."""
    return metres_to_corner * math.sqrt(2)
