"""The levels of each zone's curve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..kernels.runs import counting_up
from ..outputs.chart import round_steps
from ..rasters.band import Band

MOST_ROWS = 20_000_000
_MOST_USUAL_LEVELS = 80  # Rounding the step up then leaves from 32 to 80, and about 50 on average.
_STEP_DECIMALS = 9  # So that 3 times 0.1 is 0.3.
_ON_A_STEP = 1e-3  # As a share of it. A float32 cell of 0.7 lies on the seventh of 0.1.

# The columns of an array of *extremes*, which has a row for each zone. Those of several tiles merge by their minimum.
EXTREMES = 4
LOWEST, LESS_HIGHEST, LOWEST_ON_OUTLINE, LOWEST_ON_SHORE = range(EXTREMES)


class Levels(NamedTuple):
    """Those of zone `z` are `levels[firsts[z] : firsts[z + 1]]`, and they rise."""

    firsts: np.ndarray
    levels: np.ndarray

    def limits(self, band: Band) -> np.ndarray:
        """As the band's cells would be read, so that a level surface of 0.7 does not lie below the level 0.7."""
        if band.is_scaled:
            return self.levels - 1e-6 * abs(band.scale)
        return self.levels.astype(band.value_type).astype(np.float64)


@dataclass(frozen=True)
class LevelRule:
    """LEVELS, STEP and MAX_LEVEL."""

    levels: tuple[float, ...]
    step: float | None
    max_level: float | None

    def levels_of(self, extremes: np.ndarray) -> Levels:
        """A zone without a height has none."""
        has_cells = ~np.isnan(extremes[:, LOWEST])
        if self.levels:
            return Levels(_firsts(has_cells * len(self.levels)), np.tile(self.levels, int(has_cells.sum())))
        lowest = np.nan_to_num(extremes[:, LOWEST])
        tops = np.nan_to_num(spill_levels(extremes)) if self.max_level is None else np.full(len(lowest), self.max_level)
        steps = np.full(len(lowest), float(self.step or 1))
        if not self.step:
            steps[tops > lowest] = round_steps((tops - lowest)[tops > lowest] / _MOST_USUAL_LEVELS)
        firsts, lasts = np.ceil(lowest / steps - _ON_A_STEP), np.floor(tops / steps + _ON_A_STEP)
        multiples = np.maximum(lasts - firsts + 1, 0)
        adds_top = (multiples == 0) | ((tops / steps - lasts > _ON_A_STEP) & (not self.step))
        starts = _firsts((multiples + adds_top) * has_cells)
        counts = np.diff(starts)
        levels = np.round((firsts.repeat(counts) + counting_up(counts)) * steps.repeat(counts), _STEP_DECIMALS) + 0.0
        levels[starts[1:][adds_top & has_cells] - 1] = tops[adds_top & has_cells]
        return Levels(starts, levels)


def spill_levels(extremes: np.ndarray) -> np.ndarray:
    """The level at which each zone would overflow, or its highest cell if that leaves no room.

    Water that leaves must pass both a cell of the zone's outline and one of its shore, which lies just outside it.
    """
    spills = np.fmax(extremes[:, LOWEST_ON_OUTLINE], extremes[:, LOWEST_ON_SHORE])
    return np.where(spills > extremes[:, LOWEST], spills, -extremes[:, LESS_HIGHEST])


def check_rows(count: float) -> None:
    if not count <= MOST_ROWS:
        raise TerraburnError(
            f"The table would have over {MOST_ROWS:,} rows, which is the limit. Give a larger STEP or fewer LEVELS."
        )


def _firsts(counts: np.ndarray) -> np.ndarray:
    check_rows(counts.sum())
    return np.append(0, np.cumsum(counts.astype(np.int64)))
