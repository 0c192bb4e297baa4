"""Cells that stand for "no value" although the raster does not declare them missing, and would be taken as numbers.

Many programs write the lowest float32, infinity, netCDF's 9.97e36 or 1e20 there, and lose the nodata tag on the way.
"""

from __future__ import annotations

import numpy as np

from ..kernels.runs import ID
from ..kernels.slabs import NOISE
from ..kernels.summaries import extremes
from ..statistics import SUM, WEIGHT
from .groups import Summaries

SMALLEST_STRAY = 1e20


def is_stray(values: np.ndarray) -> np.ndarray:
    return np.abs(values) >= SMALLEST_STRAY


def are_sums_ordinary(found: Summaries) -> bool:
    """Whether there are sums, and they show that no stray went into them, even with a tiny part of the weight."""
    if SUM not in found:
        return False
    least_weights = NOISE * np.minimum(found[WEIGHT], 1)
    return bool((np.abs(found[SUM]) <= SMALLEST_STRAY * least_weights).all())


def stray_in(values: np.ndarray) -> float | None:
    """One of the strays in a tile's real values, if it has any."""
    return _stray_among(np.array([extreme.reduce(values, None, initial=np.nan) for extreme in (np.fmin, np.fmax)]))


def stray_under(runs: np.ndarray, values: np.ndarray) -> float | None:
    """One of the strays under some runs, if they have any."""
    return _stray_among(span_under(runs, values))


def _stray_among(lowest_and_highest: np.ndarray) -> float | None:
    strays = lowest_and_highest[is_stray(lowest_and_highest)]
    return float(strays[0]) if len(strays) else None


def span_under(runs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The lowest and the highest value under some runs, whatever their ids; NaN if there is none."""
    as_one = runs.copy()
    as_one[:, ID] = 0
    return np.concatenate(extremes(as_one, values, 1))


def spelled(stray: float) -> str:
    """With just enough digits to be given as a nodata value."""
    with np.errstate(over="ignore"):
        narrow = np.float32(stray)
    return str(narrow if float(narrow) == stray else stray)
