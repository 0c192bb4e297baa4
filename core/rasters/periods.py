"""PERIOD: rasters with dates, as rasters with a band for each day, month or year, or for all their time.

Rasters that line up go through their dates together, a few at a time, so that those which they are computed from need
not be kept for a whole period.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from ..feedback import QuietFeedback, stop_if_over
from ..geo.grid import Window
from .align import AlignedRaster, Placement
from .band import Band, Cells, common_description, places_in_dates
from .common_grid import NamedGrid, over_those_that_line_up
from .derived import DerivedRaster, RenamedRaster, SharedRaster, shared
from .nodata import either, merged_fills
from .source import Block, RasterSource

UNITS = {"day": "M8[D]", "month": "M8[M]", "year": "M8[Y]"}
CELLS_AT_ONCE = 2**22  # Of all the bands that are read together.
_EXTREMES = {"min": np.fmin, "max": np.fmax}


def by_period(sources: Sequence[RasterSource], period: str, statistic: str) -> list[RasterSource]:
    """All their bands must have times. Where a date has several bands, each of them is reduced by itself."""
    first_time = min(band.time for source in sources for band in source.bands if band.time)
    sets: list[list[int]] = []
    for place, source in enumerate(sources):
        lined_up = (one for one in sets if Placement(source.grid, sources[one[0]].grid).window_offset() is not None)
        if own := next(lined_up, None):
            own.append(place)
        else:
            sets.append([place])
    results: dict[int, RasterSource] = {}
    for places in sets:
        periods = _Periods([shared(sources[place]) for place in places], period, statistic, first_time)
        all_bands = SharedRaster(periods)
        for raster, place in enumerate(places):
            results[place] = RenamedRaster(all_bands, sources[place].name, periods.places_of(raster))
    return [results[place] for place in range(len(sources))]


class _Members(NamedTuple):
    """The bands that are reduced to one."""

    raster: int
    places: list[int]


class _Step(NamedTuple):
    """One band of a raster on its way into a period. They sort by time."""

    time: datetime | None
    raster: int
    place: int
    target: int


class _Periods(DerivedRaster):
    """The periods of several rasters. The bands of one period are a layer, and so are computed together."""

    def __init__(self, sources: Sequence[RasterSource], period: str, statistic: str, first_time: datetime) -> None:
        first = sources[0]
        grid = NamedGrid(first.name, over_those_that_line_up(first.grid, [source.grid for source in sources]))
        self._rasters = [AlignedRaster(source, grid, False, QuietFeedback()) for source in sources]
        self._statistic = statistic
        places: dict[tuple[np.datetime64, int, int], list[int]] = defaultdict(list)
        for raster, source in enumerate(sources):
            times = np.array([band.time for band in source.bands], "M8[ms]")
            starts = times.astype(UNITS[period]) if period in UNITS else np.full_like(times, first_time)
            for place, (start, in_date) in enumerate(zip(starts, places_in_dates(source.bands))):
                places[start, raster, in_date].append(place)

        self._members = []
        bands: list[Band] = []
        layers: dict[np.datetime64, int] = {}
        for (start, raster, _), own in sorted(places.items()):
            self._members.append(_Members(raster, own))
            band = Band(
                len(bands) + 1,
                np.dtype(np.float64),
                description=common_description(sources[raster].bands[place] for place in own),
                time=start.astype("M8[ms]").item(),
                date=str(start) if period in UNITS else "",
                date_count=len(own),
                layer=layers.setdefault(start, len(layers)),
            )
            bands.append(band)
        deepest = int(np.bincount([band.layer or 0 for band in bands]).max())
        super().__init__(first.name, grid.grid, Block(*first.block.shape, deepest), bands, first.operation)

    def places_of(self, raster: int) -> list[int]:
        return [place for place, members in enumerate(self._members) if members.raster == raster]

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        raster, places = self._members[place]
        return [(self._rasters[raster].source, own) for own in places]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        reductions = {place: _Reduction(window.shape, self._statistic) for place in places}
        steps = sorted(step for place in reductions for step in self._steps_of(place))
        at_once = max(CELLS_AT_ONCE // (window.height * window.width), 1)
        for first in range(0, len(steps), at_once):
            stop_if_over()
            for number, raster in enumerate(self._rasters):
                own = [step for step in steps[first : first + at_once] if step.raster == number]
                for step, cells in zip(own, raster.read(window, [step.place for step in own]) if own else ()):
                    reductions[step.target].add(raster.source.bands[step.place], cells)
        return [reductions[place].result() for place in places]

    def is_empty(self, window: Window) -> bool:
        return all(raster.is_empty(window) for raster in self._rasters)

    def _steps_of(self, target: int) -> list[_Step]:
        raster, places = self._members[target]
        return [_Step(self._rasters[raster].source.bands[place].time, raster, place, target) for place in places]


class _Reduction:
    """Of the values that each cell has on some dates."""

    def __init__(self, shape: tuple[int, int], statistic: str) -> None:
        self._statistic = statistic
        self._reduced = np.full(shape, np.nan) if statistic in _EXTREMES else np.zeros(shape)
        self._dates = 0
        self._absences: np.ndarray | None = None  # On how many of the dates each cell is missing.
        self._fills: np.ndarray | None = None

    def add(self, band: Band, cells: Cells) -> None:
        self._dates += 1
        self._fills = merged_fills([self._fills, cells.fills])
        if cells.missing is not None:
            self._absences = np.zeros(cells.missing.shape, np.int32) if self._absences is None else self._absences
            self._absences += cells.missing
        if self._statistic in _EXTREMES:
            _EXTREMES[self._statistic](self._reduced, band.values(cells), out=self._reduced)
            return
        values = band.real(cells.stored)
        with np.errstate(invalid="ignore", over="ignore"):
            self._reduced += values if cells.missing is None else np.where(cells.missing, values.dtype.type(0), values)

    def result(self) -> Cells:
        counts = self._dates if self._absences is None else self._dates - self._absences
        values = self._reduced / np.maximum(counts, 1) if self._statistic == "mean" else self._reduced
        if self._absences is None:
            return Cells(values, None, None)
        missing = self._absences == self._dates
        incomplete = either([(self._absences > 0) & ~missing]) if self._statistic == "sum" else None
        return Cells(values, either([missing]), None, self._fills, incomplete)
