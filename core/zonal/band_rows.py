"""BAND_LAYOUT 'rows': which bands of the value rasters share a row, and the columns that say which they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..rasters.band import Band
from ..rasters.stack import BandStack
from .naming import titles_of


@dataclass(frozen=True)
class BandRows:
    titles: Sequence[str]  # Of the value rasters.
    columns: Mapping[str, np.ndarray]  # With an entry for each row of a group.
    dimension: str  # The column that best tells those rows apart.

    @property
    def count(self) -> int:
        return len(self.columns["band"])


def plan_band_rows(values: BandStack, feedback: Feedback) -> BandRows:
    sources = [raster.source for raster in values.rasters]
    if not sources:
        raise TerraburnError("BAND_LAYOUT 'rows' lays out the bands of value rasters. Give VALUES, or use 'columns'.")
    bands = {title: source.bands for title, source in zip(titles_of(sources), sources)}
    if len({len(own) for own in bands.values()}) > 1:
        counts = ", ".join(f"'{title}' has {len(own):,}" for title, own in bands.items())
        raise TerraburnError(
            f"BAND_LAYOUT 'rows' needs equally many bands in each value raster, but {counts}. Choose them with BANDS, "
            "or use 'columns'."
        )
    times = _common_times(bands, feedback)
    columns = {"band": np.array([band.number for band in sources[0].bands], np.int64)}
    if any(times):
        columns["time"] = np.array(times, "M8[ms]")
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
                    f"{_dated(title, theirs)}. Choose bands of the same dates with BANDS, or use 'columns'."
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
