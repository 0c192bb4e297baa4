"""The layout of a zonal table, as BAND_LAYOUT, SHARES and PIVOT ask for it, and the limit on its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from ..engine import groups
from ..engine.tiling import BandStack
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parameters import Options
from ..parsing import is_empty
from ..rasters.band import Band
from .names import place_of_grouper, titles_of

MAX_ROWS = 60_000_000
_MANY_BANDS = 100


@dataclass(frozen=True)
class Layout:
    """Picklable. It limits the rows by limiting the groups, so that a run is refused long before it has the table."""

    band_rows: BandRows | None  # None if each band has its own columns.
    has_shares: bool
    pivot: int | None  # The place of the grouper whose labels become columns.
    area_unit: str

    @property
    def most_groups(self) -> int:
        return MAX_ROWS // self.band_rows.count if self.band_rows else groups.MAX_GROUPS

    @property
    def counts_groups_first(self) -> bool:
        """Whether to count the groups before any value is read. With many bands, few fit, and counting adds little."""
        return self.band_rows is not None and self.band_rows.count >= _MANY_BANDS

    def check_groups(self, count: int) -> None:
        """A group that has been found is sure to be in the table, so this refuses none that would fit."""
        groups.check_count(count)
        self.check_band_rows(count)

    def check_band_rows(self, count: int) -> None:
        """For so many groups or zones, each of which has its rows even if it has no cells."""
        if self.band_rows and count * self.band_rows.count > MAX_ROWS:
            raise TerraburnError(
                f"At least {count:,} groups with {self.band_rows.count:,} bands each would be more than {MAX_ROWS:,} "
                "rows, which is the limit. Choose fewer bands with BANDS, or set BAND_LAYOUT to 'columns'."
            )


@dataclass(frozen=True)
class BandRows:
    """BAND_LAYOUT 'rows': the bands that share a row, and the columns that say which they are."""

    titles: Sequence[str]  # Of the value rasters.
    columns: Mapping[str, np.ndarray]  # With an entry for each row of a group.
    dimension: str  # The column that best tells those rows apart.

    @property
    def count(self) -> int:
        return len(self.columns["band"])


def plan_layout(options: Options, values: BandStack, groupers: Sequence[str], feedback: Feedback) -> Layout:
    """`groupers` are their titles."""
    are_series = [any(band.date or band.date_count for band in raster.source.bands) for raster in values.rasters]
    have_dates = all(any(band.time for band in raster.source.bands) for raster in values.rasters)
    bands_are_rows = any(are_series) and have_dates if options.band_layout == "auto" else options.band_layout == "rows"
    has_shares = options.shares
    if has_shares and not groupers:
        feedback.warn("SHARES divides each zone among its labels, and without GROUPERS every share is 1.")
    pivot = None
    if not is_empty(options.pivot):
        pivot = place_of_grouper("PIVOT", str(options.pivot).strip(), groupers)
    return Layout(_plan_band_rows(values, feedback) if bands_are_rows else None, has_shares, pivot, options.area_unit)


def _plan_band_rows(values: BandStack, feedback: Feedback) -> BandRows:
    sources = [raster.source for raster in values.rasters]
    if not sources:
        raise TerraburnError("BAND_LAYOUT 'rows' lays out the bands of value rasters. Give VALUES, or use 'columns'.")
    bands = {title: source.bands for title, source in zip(titles_of(sources), sources)}
    if len({len(own) for own in bands.values()}) > 1:
        counts = ", ".join(f"'{title}' has {len(own):,}" for title, own in bands.items())
        raise TerraburnError(
            f"BAND_LAYOUT 'rows' needs equally many bands in each value raster, but {counts}. Choose them with BANDS "
            "or DATES, or use 'columns'."
        )
    times = _common_times(bands, feedback)
    columns = {"band": np.array([band.number for band in sources[0].bands], np.int64)}
    if any(times):
        columns["time"] = np.array(times, "M8[ms]")
    held = {title: [band.date_count for band in own] for title, own in bands.items() if own[0].date_count}
    are_alike = len(set(map(tuple, held.values()))) == 1
    columns |= {"dates" if are_alike else f"{title}_dates": np.array(own, np.int64) for title, own in held.items()}
    times_tell_apart = all(times) and len(np.unique(columns["time"])) == len(times)
    if not times_tell_apart:
        columns["band_name"] = np.array([_name(in_a_row) for in_a_row in zip(*bands.values())], object)
    return BandRows(list(bands), columns, "time" if times_tell_apart else "band")


def _common_times(bands: Mapping[str, Sequence[Band]], feedback: Feedback) -> list[datetime | None]:
    """The time of each row, on which all rasters that have times must agree."""
    dated = [title for title, own in bands.items() if any(band.time for band in own)]
    first = (dated or list(bands))[0]
    times = [band.time for band in bands[first]]
    if not dated:
        return times
    for title, own in bands.items():
        if title not in dated:
            feedback.warn(f"'{title}' has no dates, so its bands are taken to have those of '{first}', in order.")
            continue
        for ours, theirs in zip(bands[first], own):
            if ours.time != theirs.time:
                raise TerraburnError(
                    f"BAND_LAYOUT 'rows' would put different dates in one row: {_dated(first, ours)}, and "
                    f"{_dated(title, theirs)}. Choose the same dates with BANDS, DATES or PERIOD, or use 'columns'."
                )
    if not all(times):
        feedback.warn(
            f"{times.count(None):,} band(s) of '{first}' have no date, or one that the usual calendar lacks, such as "
            "30 February. Their time is NULL, and band_name has what is known of them."
        )
    return times


def _dated(title: str, band: Band) -> str:
    return f"band {band.number} of '{title}' is of {band.time or band.description or 'no date'}"


def _name(in_a_row: Sequence[Band]) -> str | None:
    names = dict.fromkeys(band.description for band in in_a_row if band.description)
    return " / ".join(names) or None
