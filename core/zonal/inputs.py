"""Opening the rasters of a zonal run, and the parameters that name them: by title, or by a mark like #2."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parameters import Options
from ..parsing import band_numbers, by_name, number
from ..rasters.cf.xarray_raster import is_dataset, maps_in
from ..rasters.opening import is_raster, open_raster
from ..rasters.source import ChosenBands, RasterSource
from ..tables.columns import distinct_names

WEIGHTS_MARK = "#weights"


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


def open_inputs(options: Options, feedback: Feedback) -> Inputs:
    values = _open_whole(options.values, options.fills_are_missing, feedback.advance)
    groupers = _open_whole(options.groupers, fills_are_missing=False, advance=feedback.advance)
    if options.fills_are_missing:  # The cells of a grouper with BINS are measurements, and no labels.
        binned = by_grouper("BINS", options.bins, [one.title for one in groupers])
        groupers = [one.without_fill_values() if place in binned else one for place, one in enumerate(groupers)]
    weights = _open_whole(options.weights, options.fills_are_missing, feedback.advance)
    if len(weights) > 1:
        raise TerraburnError(f"WEIGHTS is one raster, but {len(weights)} were given. Choose one of them.")
    single = [*groupers, *weights]  # Each of these gives one band.
    marks = marks_of(groupers) + [WEIGHTS_MARK] * len(weights)
    names = [one.title for one in [*values, *single]] + marks
    bands = _by_raster("BANDS", options.bands, names)
    nodata = _by_raster("NODATA", options.nodata, names)
    values = [one.with_nodata(nodata.get(one.title.lower())) for one in values]
    single = [one.with_nodata(nodata.get(mark, nodata.get(one.title.lower()))) for one, mark in zip(single, marks)]

    value_sources = [one.with_bands(_value_bands(one, bands)) for one in values]
    value_titles = {one.title.lower() for one in values}
    numbers = [
        _single_band(one, mark, bands, one.title.lower() in value_titles, feedback) for one, mark in zip(single, marks)
    ]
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
        source = _opened(self.advance, self.given, None, nodata, self.fills_are_missing)
        return self._replace(source=source, nodata=nodata)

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


def _value_bands(raster: _Whole, bands: Mapping[str, object]) -> list[int] | None:
    """The numbers that the entries of BANDS give a value raster. None for all of its bands."""
    entry = bands.get(raster.title.lower())
    return None if entry is None else band_numbers(f"BANDS of '{raster.title}'", entry, len(raster.source.bands))


def _single_band(
    raster: _Whole, mark: str, bands: Mapping[str, object], is_also_values: bool, feedback: Feedback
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
    if entry is None:
        has_alpha = bool(source.file and source.file.has_alpha)
        if len(source.bands) - has_alpha > 1:
            feedback.warn(
                f"'{title}' has {len(source.bands):,} bands, and the first is taken for {role}. Choose one with "
                f"BANDS, like {mark if is_also_values else title}=1."
            )
        return 1
    numbers = band_numbers(f"BANDS of '{title}'", entry, len(source.bands))
    if len(numbers) > 1:
        raise TerraburnError(
            f"BANDS gives '{title}' {len(numbers):,} bands, but {role} come from one. Choose one, like "
            f"{mark}={numbers[0]}."
        )
    return numbers[0]


def _is_given_one_band(raster: _Whole, bands: Mapping[str, object]) -> bool:
    try:
        return len(_value_bands(raster, bands) or ()) == 1
    except TerraburnError:  # If the entry does not suit the value raster either, that is reported there.
        return False


def titles_of(sources: Iterable[RasterSource]) -> list[str]:
    """Their names, with _2, _3, ... where one repeats."""
    return distinct_names(source.name for source in sources)


def titles_of_bands(sources: Sequence[RasterSource]) -> list[str]:
    """A raster's name, followed by the band's number if its file has several."""
    titles = []
    for name, source in zip(titles_of(sources), sources):
        if len(source.bands) == 1 and not isinstance(source, ChosenBands):
            titles.append(name)
        else:
            titles += [f"{name}_b{band.number}" for band in source.bands]
    return titles


def marks_of(groupers: Sequence[object]) -> list[str]:
    """What names each grouper by its place."""
    return [f"#{place}" for place in range(1, len(groupers) + 1)]


def place_of_grouper(parameter: str, name: object, titles: Sequence[str]) -> int:
    """Counted from 0. Case does not matter."""
    for keys in ([title.lower() for title in titles], marks_of(titles)):
        if str(name).lower() in keys:
            return keys.index(str(name).lower())
    known = ", ".join(titles) or "none"
    raise TerraburnError(
        f"{parameter} names '{name}', which is not a grouper. The groupers are: {known}. "
        "Name one of them, or add that raster to GROUPERS."
    )


def by_grouper(parameter: str, given: object, titles: list[str]) -> dict[int, object]:
    """The entries of a parameter like `year=1-22;#2=1,2`, by the grouper's place."""
    entries = {}
    for name, entry in by_name(parameter, given).items():
        place = place_of_grouper(parameter, name, titles)
        if place in entries:
            raise TerraburnError(f"{parameter} names '{titles[place]}' twice. Put its numbers in one list.")
        entries[place] = entry
    return entries


def _by_raster(parameter: str, given: object, names: Sequence[str]) -> dict[str, object]:
    """The entries of a parameter like `rain=1;#1=3`, by their names in lower case. Each must be among `names`."""
    known = list(dict.fromkeys(names))
    entries: dict[str, object] = {}
    for name, entry in by_name(parameter, given).items():
        key = str(name).lower()
        if key not in map(str.lower, known):
            raise TerraburnError(
                f"{parameter} names '{name}', which is not a value raster, a grouper or the weights. Choose from: "
                f"{', '.join(known) or 'none'}."
            )
        if key in entries:
            raise TerraburnError(f"{parameter} names '{name}' twice. Give it one entry.")
        entries[key] = entry
    return entries
