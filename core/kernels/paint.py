"""Turning levels into the DEM's new cells."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .jit import kernel
from .runs import END, ID, ROW, START

INTEGER, FLOAT16, FLOAT32, FLOAT64 = range(4)


class Brush(NamedTuple):
    relative: bool  # A level is added to the cell, instead of replacing it.
    direction: int  # -1 only lowers, 1 only raises, 0 does both.
    fill_voids: bool
    scale: float
    offset: float
    storage: int  # One of the four above.


@kernel
def _target(value: float, level: float, brush: Brush) -> float:
    """What a cell becomes in real units; NaN if it stays."""
    if value != value:
        return level if brush.fill_voids and not brush.relative else np.nan
    target = value + level if brush.relative else level
    return target if brush.direction == 0 or (target - value) * brush.direction > 0 else np.nan


@kernel
def _stored(target: float, brush: Brush) -> float:
    """Rounded as the output will hold it, with integer halves away from zero, as in GDAL."""
    stored = target if brush.scale == 1 and brush.offset == 0 else (target - brush.offset) / brush.scale
    if brush.storage == INTEGER:
        return np.trunc(stored + math.copysign(0.49999999999999994, stored))
    if brush.storage == FLOAT32:
        return np.float64(np.float32(stored)) if abs(stored) < 3.4028235677973366e38 else stored
    if brush.storage == FLOAT16 and abs(stored) < 65520:
        step = 2.0 ** (np.floor(np.log2(max(abs(stored), 2.0**-14))) - 10)
        return np.rint(stored / step) * step
    return stored


@kernel
def paint(
    runs: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    brush: Brush,
    limits: tuple[float, float, float],
    output: np.ndarray,
    written: np.ndarray,
) -> tuple[int, float]:
    """Write `levels[id]` to the runs; a cell that is `written` already keeps what it has.

    `limits` are the lowest and highest value of the output's type, and its nodata. Returns how many cells were
    written, and the first value that breaks a limit or else NaN.
    """
    count = 0
    for i in range(len(runs)):
        row, level = np.uintp(runs[i, ROW]), levels[np.uintp(runs[i, ID])]
        for column in range(np.uintp(runs[i, START]), np.uintp(runs[i, END])):
            stored = _stored(_target(np.float64(values[row, column]), level, brush), brush)
            if stored == stored and not written[row, column]:
                if stored < limits[0] or stored > limits[1] or stored == limits[2]:
                    return count, stored
                output[row, column], written[row, column] = stored, True
                count += 1
    return count, np.nan


@kernel
def earthworks(
    runs: np.ndarray,
    owners: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    areas: np.ndarray,
    brush: Brush,
    n: int,
) -> np.ndarray:
    """For each of `n` owners of runs: deepest cut, highest fill, and their volumes."""
    found = np.zeros((4, n))
    for i in range(len(runs)):
        row, level, owner = runs[i, ROW], levels[runs[i, ID]], owners[i]
        for column in range(runs[i, START], runs[i, END]):
            value = np.float64(values[row, column])
            change = _stored(_target(value, level, brush), brush) * brush.scale + brush.offset - value
            if abs(change) > 0:
                kind = 1 if change > 0 else 0
                found[kind, owner] = max(found[kind, owner], abs(change))
                found[2 + kind, owner] += abs(change) * areas[row, min(column, areas.shape[1] - 1)]
    return found


@kernel
def as_written(levels: np.ndarray, brush: Brush) -> np.ndarray:
    result = np.empty(len(levels))
    for i in range(len(levels)):
        result[i] = _stored(levels[i], brush) * brush.scale + brush.offset
    return result
