"""Opening the rasters of a zonal run, and the parameters that call them by name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parsing import by_name, number, switch
from ..rasters.aligned import AlignedRaster
from ..rasters.chosen_bands import ChosenBands
from ..rasters.opening import is_raster, open_raster
from ..rasters.source import RasterSource
from ..rasters.xarray_raster import is_dataset, maps_in
from .band_choice import BandChoice
from .grouper import Grouper
from .naming import WEIGHTS_MARK, by_raster, marks_of, place_of_grouper, titles_of
from .options import ZonalOptions


@dataclass(frozen=True)
class Inputs:
    """The rasters, each on its own grid and with only the bands that are read. They keep no file open."""

    values: list[RasterSource]
    groupers: list[RasterSource]
    weights: RasterSource | None
    reference: RasterSource | None

    @property
    def all(self) -> list[RasterSource]:
        return [source for source in (self.reference, *self.values, *self.groupers, self.weights) if source]


class _Whole(NamedTuple):
    """A raster with all its bands."""

    given: object
    title: str
    source: RasterSource
    advance: Advance
    nodata: float | None = None

    @property
    def fills_are_missing(self) -> bool:
        return self.source.bands[0].fills_are_missing

    def with_nodata(self, entry: object) -> _Whole:
        """`entry` is this raster's in NODATA, or None. NaN adds nothing, since it is always missing."""
        if entry is None or str(entry).strip().lower() == "nan":
            return self
        nodata = number(f"NODATA of '{self.title}'", entry)
        return self._replace(
            source=_opened(self.advance, self.given, None, nodata, self.fills_are_missing), nodata=nodata
        )

    def without_fill_values(self) -> _Whole:
        return self._replace(source=_opened(self.advance, self.given, None, self.nodata, fills_are_missing=True))

    def with_band(self, number: int) -> RasterSource:
        """Opened anew, since a source of one band knows that band's blocks, gaps and classes."""
        if len(self.source.bands) == 1:
            return self.source
        return _opened(self.advance, self.given, number, self.nodata, self.fills_are_missing)

    def with_bands(self, numbers: Sequence[int] | None) -> RasterSource:
        if numbers is None or len(self.source.bands) == 1:
            return self.source
        return ChosenBands(self.with_band(numbers[0]) if len(numbers) == 1 else self.source, numbers)


def open_inputs(options: ZonalOptions, feedback: Feedback) -> Inputs:
    values = _open_whole(options.values, options.fills_are_missing, feedback.advance)
    groupers = _open_whole(options.groupers, fills_are_missing=False, advance=feedback.advance)
    if options.fills_are_missing:  # The cells of a grouper with BINS are measurements, and no labels.
        binned = _by_grouper("BINS", options.bins, [one.title for one in groupers])
        groupers = [one.without_fill_values() if place in binned else one for place, one in enumerate(groupers)]
    weights = _open_whole(options.weights, options.fills_are_missing, feedback.advance)
    if len(weights) > 1:
        raise TerraburnError(f"WEIGHTS is one raster, but {len(weights)} were given. Choose one of them.")
    single = [*groupers, *weights]  # Each of these gives one band.
    marks = marks_of(groupers) + [WEIGHTS_MARK] * len(weights)
    value_titles, other_names = [one.title for one in values], [*(one.title for one in single), *marks]
    choice = BandChoice(options.bands, value_titles, other_names)
    nodata = by_raster("NODATA", options.nodata, [*value_titles, *other_names])
    values = [one.with_nodata(nodata.get(one.title.lower())) for one in values]
    single = [one.with_nodata(nodata.get(mark, nodata.get(one.title.lower()))) for one, mark in zip(single, marks)]

    value_sources = [one.with_bands(choice.of_values(one.title, one.source)) for one in values]
    numbers = [choice.only_one(one.title, mark, one.source, feedback) for one, mark in zip(single, marks)]
    single_sources = [one.with_band(number) for one, number in zip(single, numbers)]
    grouper_sources = single_sources[: len(groupers)]
    reference = next((_opened(feedback.advance, one, 1) for one in _listed(options.reference)), None)
    if not (reference or values or groupers):
        raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")
    return Inputs(value_sources, grouper_sources, single_sources[-1] if weights else None, reference)


def _open_whole(given: object, fills_are_missing: bool, advance: Advance) -> list[_Whole]:
    rasters = _listed(given)
    sources = [_opened(advance, one, None, None, fills_are_missing) for one in rasters]
    return [_Whole(*parts, advance) for parts in zip(rasters, titles_of(sources), sources)]


def _opened(
    advance: Advance, given: object, band: int | None, nodata: float | None = None, fills_are_missing: bool = False
) -> RasterSource:
    with closing(open_raster(given, band, nodata, fills_are_missing, advance)) as source:
        return source


def _listed(given: object) -> list[object]:
    """From no raster, one, or several."""
    if given is None:
        return []
    several = given if isinstance(given, Iterable) and not is_raster(given) and not is_dataset(given) else [given]
    return [raster for one in several for raster in (maps_in(one) if is_dataset(one) else [one])]


def plan_groupers(rasters: Sequence[AlignedRaster], options: ZonalOptions) -> tuple[Grouper, ...]:
    keep_missing = switch("KEEP_MISSING", options.keep_missing)
    has_shares = switch("SHARES", options.shares)
    titles = titles_of(raster.source for raster in rasters)
    filters = _by_grouper("GROUP_VALUES", options.group_values, titles)
    bins = _by_grouper("BINS", options.bins, titles)
    return tuple(
        Grouper(title, raster, filters.get(place), bins.get(place), keep_missing, has_shares)
        for place, (title, raster) in enumerate(zip(titles, rasters))
    )


def _by_grouper(parameter: str, given: object, titles: list[str]) -> dict[int, object]:
    """The entries of a parameter like `year=1-22;#2=1,2`, by the grouper's place."""
    entries = {}
    for name, entry in by_name(parameter, given).items():
        place = place_of_grouper(parameter, name, titles)
        if place in entries:
            raise TerraburnError(f"{parameter} names '{titles[place]}' twice. Put its numbers in one list.")
        entries[place] = entry
    return entries
