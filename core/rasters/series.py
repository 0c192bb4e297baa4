"""The files that match a pattern and cover the same area, as the bands of one raster in the order of their dates.

A file may hold many dates, and a date may have many tiles. Each file keeps its own type, scale and nodata value.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError, some_of
from ..geo.crs import Operation
from ..geo.grid import Window
from ..parallel import in_parallel
from .band import Band, Cells
from .dates import dates_in_names, written
from .mosaic import Mosaic
from .pattern import Match, Matches, two_on_the_same_area, two_overlap
from .source import Category, Diagnostics, RasterFile, RasterSource, layer_of

_MOST_OVERLAP_OF_DATES = 0.25  # Of scenes in a mosaic. With more, a later date would hide much of an earlier one.
_LEAST_OF_LARGEST = 0.9  # A date with fewer cells is reported.


class _Part(NamedTuple):
    """The file or the tiles that hold some dates."""

    matches: list[Match]
    times: Sequence[datetime | None]  # Of each band.
    date: str  # As the files' names write it; empty if it comes from their metadata.


class Series:
    operation: Operation | None = None
    file: RasterFile | None = None

    def __init__(self, matches: Matches) -> None:
        parts = _parts_of(matches)
        _refuse_shared_dates(parts, matches)
        _refuse_differences(parts, matches)
        self.name, self.grid = matches.name, matches.grid
        self._sources = [_as_source(part.matches, matches) for part in parts]
        # The number of each band's part, and its place there.
        self._origins = sorted(_origins(parts), key=lambda origin: origin[2])
        self.bands: Sequence[Band] = self._dated_bands(parts)
        self.block = max((source.block for source in self._sources), key=lambda block: block.bands)
        self.files: Collection[str] = matches.files
        dates = list(dict.fromkeys(band.date for band in self.bands if band.date))
        note = (
            f"It is a series of {len(matches.all):,} files, with {len(dates):,} dates from {dates[0]} to {dates[-1]}."
        )
        self.diagnostics = Diagnostics(_of_smaller_dates(parts), (note,)) + matches.diagnostics

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "files": ()}  # Only planning needs them.

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        by_part = groupby((self._origins[place] for place in places), key=lambda origin: origin[0])
        reads = [(self._sources[part], [own for _, own, _ in origins]) for part, origins in by_part]
        return [cells for some in in_parallel(lambda read: read[0].read(window, read[1]), reads) for cells in some]

    def is_empty(self, window: Window) -> bool:
        return all(source.is_empty(window) for source in self._sources)

    def categories(self, place: int = 0) -> list[Category]:
        part, own, _ = self._origins[place]
        return self._sources[part].categories(own)

    def signature(self) -> object:
        signatures = [source.signature() for source in self._sources]
        return None if None in signatures else signatures

    def check_unchanged(self) -> None:
        for source in self._sources:
            source.check_unchanged()

    def stop_reading(self) -> None:
        for source in self._sources:
            source.stop_reading()

    def close(self) -> None:
        for source in self._sources:
            source.close()

    def _dated_bands(self, parts: Sequence[_Part]) -> list[Band]:
        times = sorted({time for part in parts for time in part.times if time})
        dates = dict(zip(times, written(times)))
        layers: dict[tuple[int, int], int] = {}
        bands = []
        for number, (part, place, _) in enumerate(self._origins, 1):
            source, (_, own_times, named) = self._sources[part], parts[part]
            time = own_times[place]
            layer = layers.setdefault((part, layer_of(source, place)), len(layers))
            date = named or (dates[time] if time else "")
            bands.append(replace(source.bands[place], number=number, time=time, date=date, layer=layer))
        return bands


def series_or_mosaic(matches: Matches) -> Series | Mosaic:
    """A pattern that happens to match one date is still a series, unless that is only a year, as in dem_2019."""
    if two_on_the_same_area(matches.all):
        return Series(matches)
    try:
        parts = _parts_of(matches)
    except TerraburnError:
        return Mosaic(matches)
    is_one_date = len(matches.all) == 1 and len(parts[0].date) > len("2010")
    if is_one_date or (parts[1:] and two_overlap([part.matches for part in parts], _MOST_OVERLAP_OF_DATES)):
        return Series(matches)
    mosaic = Mosaic(matches)
    if parts[1:]:
        mosaic.diagnostics += Diagnostics(notes=("Its files lie side by side, so they are one mosaic, of all dates.",))
    return mosaic


def _parts_of(matches: Matches) -> list[_Part]:
    by_times: dict[tuple[datetime | None, ...], list[Match]] = defaultdict(list)
    undated: list[Match] = []
    for match in matches.all:
        times = tuple(band.time for band in match.raster.bands)
        (by_times[times] if any(times) else undated).append(match)
    # What follows a day may be the number of a tile, so it is a time only if that tells files of one area apart.
    try:
        named = _named_parts(undated, matches, with_time_of_day=False) if undated else []
        if any(two_on_the_same_area(part.matches) for part in named):
            named = _named_parts(undated, matches, with_time_of_day=True)
    except TerraburnError as error:
        pair = " and ".join(f"'{matches.name_of(match)}'" for match in two_on_the_same_area(matches.all) or ())
        raise TerraburnError(
            f"In '{matches.pattern}', {pair} cover the same area, so the files are a series. {error} Files that are no "
            "series can be given as a list."
        ) from None
    _refuse_tiles_as_dates(named, matches)
    return [*(_Part(own, times, "") for times, own in by_times.items()), *named]


def _named_parts(undated: Sequence[Match], matches: Matches, with_time_of_day: bool) -> list[_Part]:
    file_names = [os.path.splitext(matches.name_of(match))[0] for match in undated]
    dates = dates_in_names(file_names, with_time_of_day)
    by_date: dict[str, list[Match]] = defaultdict(list)
    for match, date in zip(undated, dates):
        by_date[str(date)].append(match)
    return [
        _Part(own, [np.datetime64(date, "ms").item()] * len(own[0].raster.bands), date) for date, own in by_date.items()
    ]


def _refuse_tiles_as_dates(parts: Sequence[_Part], matches: Matches) -> None:
    """As in cover_2010_01 and cover_2010_02, where the number after the year always goes with one place."""
    places = {(part.date[5:], match.window) for part in parts if part.date[5:] for match in part.matches}
    in_year, windows = ({place[side] for place in places} for side in (0, 1))
    if 1 < len(windows) == len(in_year) == len(places) < len(parts):
        raise TerraburnError(
            f"In '{matches.pattern}', the number after the year of '{matches.name_of(parts[0].matches[0])}' is "
            "ambiguous: it may be part of the date, or a tile. Rename the files, like cover_2010_tile01."
        )


def _refuse_shared_dates(parts: Sequence[_Part], matches: Matches) -> None:
    def refuse(first: Match, second: Match, time: datetime | None, date: str) -> None:
        raise TerraburnError(
            f"In the series '{matches.pattern}', '{matches.name_of(first)}' and '{matches.name_of(second)}' both "
            f"hold {date or time}, so it would count twice. Narrow the pattern, or remove one of them."
        )

    holders: dict[datetime, Match] = {}
    for own, times, date in parts:
        if pair := two_on_the_same_area(own):
            refuse(*pair, times[0], date)
        for time in filter(None, times):
            if holders.setdefault(time, own[0]) is not own[0]:
                refuse(holders[time], own[0], time, date)


def _refuse_differences(parts: Sequence[_Part], matches: Matches) -> None:
    """Those that would make the dates incomparable."""

    def of_one_date(part: _Part) -> list[Band]:
        time = next(filter(None, part.times))
        return [band for band, own in zip(part.matches[0].raster.bands, part.times) if own == time]

    expected = of_one_date(parts[0])
    for part in parts:
        if difference := _difference(of_one_date(part), expected):
            raise TerraburnError(
                f"In the series '{matches.pattern}', '{matches.name_of(part.matches[0])}' does not fit "
                f"'{matches.name_of(parts[0].matches[0])}': {difference}. Narrow the pattern, or convert the file to "
                "match."
            )


def _difference(found: Sequence[Band], expected: Sequence[Band]) -> str:
    """Descriptions count only if some are in common, since others may just name the file or the date."""
    if len(found) != len(expected):
        return f"its number of bands for a date is {len(found)}, not {len(expected)}"
    for one, other in zip(found, expected):
        if one.unit and other.unit and one.unit != other.unit:
            return f"its unit is {one.unit}, not {other.unit}"
    own, wanted = ([band.description for band in bands] for bands in (found, expected))
    if own != wanted and set(own) & set(wanted) - {""}:
        return f"its bands are {', '.join(own)}, not {', '.join(wanted)}"
    return ""


def _of_smaller_dates(parts: Sequence[_Part]) -> tuple[str, ...]:
    """A warning if some dates lack a tile or a part of the area."""
    files = np.array([len(part.matches) for part in parts])
    cells = np.array([sum(match.window.height * match.window.width for match in part.matches) for part in parts])
    lacks_a_tile = (files < files.max()) & (cells < cells.max())
    smaller = np.flatnonzero(lacks_a_tile | (cells < _LEAST_OF_LARGEST * cells.max()))
    dates = some_of([parts[place].date or str(parts[place].times[0]) for place in smaller.tolist()])
    warning = f"The files of {dates} cover less than those of other dates. The rest is missing on those dates."
    return (warning,) if len(smaller) else ()


def _as_source(own: list[Match], matches: Matches) -> RasterSource:
    """On the grid of the whole series."""
    is_whole = len(own) == 1 and own[0].window == matches.grid.window
    return own[0].raster if is_whole else Mosaic(matches._replace(all=own))


def _origins(parts: Sequence[_Part]) -> list[tuple[int, int, datetime]]:
    """For each band, its part, its place there and when it comes. A day such as 30 February follows the one before."""
    origins = []
    for number, part in enumerate(parts):
        last = next(filter(None, part.times))
        for place, time in enumerate(part.times):
            last = time or last
            origins.append((number, place, last))
    return origins
