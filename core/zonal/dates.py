"""DATES and PERIOD: which dates of the value rasters are summarised, and the gaps among them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import TerraburnError, some_of
from ..feedback import Feedback
from ..parameters import Options
from ..rasters.dates import ALL_TIME, Span, gaps_in, partial_periods, spans_of, written
from ..rasters.periods import UNITS, by_period
from ..rasters.source import ChosenBands, RasterSource


def dated_values(
    chosen: Sequence[RasterSource], wholes: Sequence[RasterSource], options: Options, feedback: Feedback
) -> list[RasterSource]:
    """The value rasters with the bands that BANDS has `chosen` of the `wholes`, after DATES and PERIOD."""
    spans, period = spans_of("DATES", options.dates), options.period
    has_periods = period != "none"
    if not has_periods and options.period_statistic != "mean":
        raise TerraburnError("PERIOD_STATISTIC needs a PERIOD. Choose one, such as 'month', or set it to 'mean'.")
    dated = _with_dates(wholes)
    if not dated and (spans or has_periods):
        raise TerraburnError(
            f"{'DATES' if spans else 'PERIOD'} needs a value raster with dates, and none has any. Give files with "
            'dates in their names as one series, by a pattern in VALUE_FORMULAS like rain="chirps/*.tif".'
        )
    values = list(chosen)
    for place in dated:
        if spans or has_periods:
            _refuse_undated_bands(values[place])
        if spans:
            values[place] = _within(spans, values[place])
        if spans or has_periods or wholes[place].bands[0].date:
            _warn_of_gaps(wholes[place], spans or [ALL_TIME], feedback)
        if period in UNITS and options.period_statistic == "sum":
            _warn_of_partial_sums(values[place], wholes[place], period, feedback)
    if has_periods:
        for place, reduced in zip(
            dated, by_period([values[place] for place in dated], period, options.period_statistic)
        ):
            values[place] = reduced
    return values


def _with_dates(rasters: Sequence[RasterSource]) -> list[int]:
    """Their places. Beside many dates, a raster that is no series and has one holds for all, as a DEM does."""
    counts = [len({band.time for band in raster.bands} - {None}) for raster in rasters]
    least = 2 if max(counts, default=0) > 1 else 1
    return [place for place, count in enumerate(counts) if count >= least or rasters[place].bands[0].date]


def _times_of(raster: RasterSource) -> np.ndarray:
    return np.array([band.time for band in raster.bands], "M8[ms]")


def _refuse_undated_bands(raster: RasterSource) -> None:
    if undated := [band for band in raster.bands if not band.time]:
        raise TerraburnError(
            f"Band {undated[0].number} of '{raster.name}' has no date, or one that the usual calendar lacks, such as "
            "30 February. So DATES and PERIOD cannot place it. Leave such bands out with BANDS, or convert the "
            "calendar."
        )


def _within(spans: Sequence[Span], raster: RasterSource) -> RasterSource:
    times = _times_of(raster)
    places = np.flatnonzero(np.any([span.holds(times) for span in spans], axis=0))
    if not len(places):
        first, last = written([times.min().item(), times.max().item()])
        raise TerraburnError(f"DATES has none of the dates of '{raster.name}'. Choose some from {first} to {last}.")
    return ChosenBands(raster, [raster.bands[place].number for place in places.tolist()])


def _distinct_times(raster: RasterSource) -> np.ndarray:
    times = _times_of(raster)
    return np.unique(times[~np.isnat(times)])


def _warn_of_partial_sums(chosen: RasterSource, whole: RasterSource, period: str, feedback: Feedback) -> None:
    partial = partial_periods(_distinct_times(chosen), _distinct_times(whole), UNITS[period])
    if len(partial):
        feedback.warn(
            f"The dates of '{whole.name}' cover only a part of {len(partial):,} {period}(s): "
            f"{some_of(partial.astype(str).tolist())}. The sums are those of that part."
        )


def _warn_of_gaps(raster: RasterSource, spans: Sequence[Span], feedback: Feedback) -> None:
    times = _distinct_times(raster)
    gaps = [gap for span in spans for gap in gaps_in(times, span)]
    if gaps:
        feedback.warn(
            f"The dates of '{raster.name}' have {len(gaps):,} gap(s): {some_of(gaps)}. The figures are those of the "
            "dates that it has."
        )
