"""BANDS: which bands of each raster a zonal run reads, and what their columns are called."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

from ..errors import TerraburnError
from ..feedback import Feedback
from ..parsing import band_numbers, intervals, names
from ..rasters.band import Band, numbers_in_dates, places_described, places_in_dates
from ..rasters.source import ChosenBands, RasterSource
from .names import WEIGHTS_MARK, titles_of


class TitledRaster(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def source(self) -> RasterSource: ...

    @property
    def is_formula(self) -> bool: ...


def value_bands(raster: TitledRaster, bands: Mapping[str, object]) -> list[int] | None:
    """The numbers that the entries of BANDS give a value raster. None for all of its bands."""
    entry = bands.get(raster.title.lower())
    return None if entry is None else _band_numbers(raster, entry)


def _band_numbers(raster: TitledRaster, entry: object) -> list[int]:
    """From numbers or from descriptions. A description that looks like a band's number must be quoted."""
    bands, parameter = raster.source.bands, f"BANDS of '{raster.title}'"
    try:
        numbers = _numbered(parameter, entry, bands)
    except TerraburnError:
        described = {text for band in bands for text in (band.description, band.date)}
        items = [] if isinstance(entry, range) else names(entry)
        if all(re.fullmatch(r"[-+\d\s.,e\u2013]*", item) and item not in described for item in items):
            raise
    else:
        _refuse_years(parameter, entry, bands)
        return numbers
    numbers = []
    for item in items:
        if item not in described and re.fullmatch(r"[-\d\s]+", item):
            numbers += _numbered(parameter, item, bands)
            continue
        try:
            numbers += [place + 1 for place in places_described(raster.title, bands, item.strip("\"'"))]
        except TerraburnError as error:
            raise TerraburnError(f"BANDS: {error}") from None
    return list(dict.fromkeys(numbers))


def _numbered(parameter: str, entry: object, bands: Sequence[Band]) -> list[int]:
    """In a series whose dates have several bands, a number stands for that band of each date."""
    own = numbers_in_dates(bands) if bands[0].date else range(1, len(bands) + 1)
    if max(own) == len(bands):
        return band_numbers(parameter, entry, len(bands))
    wanted = band_numbers(parameter, entry, max(own))
    return [place + 1 for place, number in enumerate(own) if number in wanted]


def _refuse_years(parameter: str, entry: object, bands: Sequence[Band]) -> None:
    years = {band.time.year for band in bands if band.date and band.time}
    if both := [low for low, high in intervals(parameter, entry) if {low, high} <= years]:
        raise TerraburnError(
            f"{parameter}: {both[0]} is ambiguous, since it is both a year of the series and the number of a band. "
            f"Choose years with DATES, and a band by its date, like {bands[0].date}."
        )


def single_band(
    raster: TitledRaster, mark: str, bands: Mapping[str, object], is_also_values: bool, feedback: Feedback
) -> int:
    """The band of a grouper or of the weights. A title stands for every raster that has it, but a mark wins."""
    title, source = raster.title, raster.source
    by_mark, by_title = bands.get(mark), bands.get(title.lower())
    if by_mark is not None and by_title is not None and not is_also_values:
        raise TerraburnError(f"BANDS names '{title}' twice, also as {mark}. Keep one of them.")
    if by_mark is None and is_also_values and not _is_given_one_band(raster, bands):
        by_title = None  # It is meant for the value raster alone.
    entry = by_title if by_mark is None else by_mark
    role = "the weights" if mark == WEIGHTS_MARK else "the labels"
    has_bands_and_dates = source.bands[0].date and max(numbers_in_dates(source.bands)) < len(source.bands)
    if has_bands_and_dates and (entry is None or len(_band_numbers(raster, entry)) > 1):
        raise TerraburnError(
            f"'{title}' has several bands for each date, but {role} come from one. Choose it with two formulas, like "
            f'_day={title}."{source.bands[0].date}"; cover=_day@1.'
        )
    if entry is None:
        has_alpha = bool(source.file and source.file.has_alpha)
        if len(source.bands) > 1 and (source.bands[0].date or raster.is_formula):
            raise TerraburnError(
                f"'{title}' has {len(source.bands):,} bands, but {role} come from one. Choose it with BANDS, like "
                f"{mark if is_also_values else title}=1. To mask each date by its own cells, use a formula like "
                "ndvi=if(cloud, null, ndvi_raw)."
            )
        if len(source.bands) - has_alpha > 1:
            feedback.warn(
                f"'{title}' has {len(source.bands):,} bands, and the first is taken for {role}. Choose one with "
                f"BANDS, like {mark if is_also_values else title}=1."
            )
        return 1
    numbers = _band_numbers(raster, entry)
    if len(numbers) > 1:
        raise TerraburnError(
            f"BANDS gives '{title}' {len(numbers):,} bands, but {role} come from one. Choose one, like "
            f"{mark}={numbers[0]}."
        )
    return numbers[0]


def _is_given_one_band(raster: TitledRaster, bands: Mapping[str, object]) -> bool:
    try:
        return len(value_bands(raster, bands) or ()) == 1
    except TerraburnError:  # If the entry does not suit the value raster either, that is reported there.
        return False


def titles_of_bands(sources: Sequence[RasterSource]) -> list[str]:
    """A raster's name, followed by the band's number if its file has several, or in a series by its date."""
    titles = []
    for name, source in zip(titles_of(sources), sources):
        is_alone = len(source.bands) == 1 and not isinstance(source, ChosenBands)
        bands_per_date = Counter(band.date for band in source.bands)
        for band, in_date in zip(source.bands, places_in_dates(source.bands)):
            dated = f"{name}_{re.sub('[-:]', '_', band.date)}"
            if not band.date:
                titles.append(name if is_alone else f"{name}_b{band.number}")
            elif bands_per_date[band.date] == 1:
                titles.append(dated)
            else:
                titles.append(f"{dated}_{band.description or f'b{in_date + 1}'}")
    return titles
