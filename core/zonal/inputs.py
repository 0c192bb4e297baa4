"""Opening the rasters of a zonal run, and the parameters that name them: by title, or by a mark like #2."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parameters import Options
from ..parsing import band_numbers, by_name, names, number
from ..rasters.band import places_described, places_in_dates
from ..rasters.cf.xarray_raster import is_dataset, maps_in
from ..rasters.derived import is_shared, stored_rasters
from ..rasters.formulas.syntax import Formula, parse_formulas
from ..rasters.opening import is_raster, open_raster
from ..rasters.series import Series
from ..rasters.source import ChosenBands, RasterSource
from ..tables.columns import distinct_names
from .dates import dated_values
from .formulas import FormulaRasters, is_helper, path_in

THRESHOLDS = ">="  # In BINS, before the edges of classes that overlap.
WEIGHTS_MARK = "#weights"


@dataclass(frozen=True)
class Inputs:
    """The rasters, each on its own grid and with only the bands that are read. They keep no file open."""

    values: list[RasterSource]
    groupers: list[RasterSource]
    weights: RasterSource | None
    reference: RasterSource | None
    files: set[str]  # Also of those that no formula uses.
    coarser_operands: Mapping[str, str]  # By a value formula, one of its `coarser` rasters.

    @property
    def all(self) -> list[RasterSource]:
        """Those that hold cells, and so in place of a formula its operands."""
        return stored_rasters(filter(None, (self.reference, *self.values, *self.groupers, self.weights)))


def open_inputs(options: Options, feedback: Feedback) -> Inputs:
    value_formulas = parse_formulas("VALUE_FORMULAS", options.value_formulas)
    grouper_formulas = parse_formulas("GROUPER_FORMULAS", options.grouper_formulas)
    values = _open_whole(options.values, options.fills_are_missing, feedback.advance)
    groupers = _open_whole(options.groupers, fills_are_missing=False, advance=feedback.advance)
    operands = _open_whole(options.formula_inputs, options.fills_are_missing, feedback.advance)
    weights = _open_whole(options.weights, options.fills_are_missing, feedback.advance)
    if len(weights) > 1:
        raise TerraburnError(f"WEIGHTS is one raster, but {len(weights)} were given. Choose one of them.")
    value_titles = _titles_with(values, value_formulas)
    grouper_titles = _titles_with(groupers, grouper_formulas)
    if options.fills_are_missing:  # The cells of a grouper with BINS are measurements, and no labels.
        binned = bins_by_grouper(options.bins, grouper_titles)
        groupers = [one.without_fill_values() if place in binned else one for place, one in enumerate(groupers)]
    marks = marks_of(grouper_titles) + [WEIGHTS_MARK] * len(weights)
    known = [*value_titles, *grouper_titles, *(one.title for one in weights), *marks]
    bands = _by_raster("BANDS", options.bands, known)
    formulas = [*value_formulas, *grouper_formulas]
    nodata = _by_raster(
        "NODATA", options.nodata, [*known, *(one.title for one in operands), *(one.name for one in formulas)]
    )
    for mark, title in zip(marks[len(groupers) :], grouper_titles[len(groupers) :]):
        nodata.update({title.lower(): nodata[mark]} if mark in nodata else {})
    values, operands = ([one.with_nodata(nodata.get(one.title.lower())) for one in role] for role in (values, operands))
    groupers = [one.with_nodata(nodata.get(mark, nodata.get(one.title.lower()))) for one, mark in zip(groupers, marks)]
    weights = [one.with_nodata(nodata.get(WEIGHTS_MARK, nodata.get(one.title.lower()))) for one in weights]

    given = [*values, *groupers, *operands, *weights]
    made, shared = _formula_rasters(formulas, given, operands, nodata, options, feedback)
    values, groupers, weights = (
        [one._replace(source=shared.get(one.source, one.source)) for one in role]
        for role in (values, groupers, weights)
    )
    values += [made[title] for title in value_titles[len(values) :]]
    groupers += [made[title] for title in grouper_titles[len(groupers) :]]

    chosen = [one.with_bands(_value_bands(one, bands)) for one in values]
    value_sources = dated_values(chosen, [one.source for one in values], options, feedback)
    single = [*groupers, *weights]  # Each of these gives one band.
    are_also_values = [one.title.lower() in map(str.lower, value_titles) for one in single]
    single_sources = [
        one.with_band(_single_band(one, mark, bands, is_also_values, feedback))
        for one, mark, is_also_values in zip(single, marks, are_also_values)
    ]
    reference = next((_opened(feedback.advance, one, 1) for one in _listed(options.reference)), None)
    if not (reference or values or groupers):
        raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")
    opened = [*(one.source for one in given), *shared, *filter(None, [reference])]
    return Inputs(
        value_sources,
        single_sources[: len(groupers)],
        single_sources[-1] if weights else None,
        reference,
        files={path for source in opened for path in source.files},
        coarser_operands={one.title: name for one in values for name in getattr(one.source, "coarser", ())},
    )


def resampling_method(options: Options) -> str:
    method = options.resampling
    if method not in ("auto", "nearest") and not options.align:
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'auto'."
        )
    return method


def _titles_with(rasters: Sequence[_Whole], formulas: Sequence[Formula]) -> list[str]:
    """Those of the rasters of one role, and then of its formulas."""
    titles = [one.title for one in rasters]
    for formula in formulas:
        if formula.name.lower() in map(str.lower, titles):
            raise TerraburnError(
                f"{formula.parameter}: a raster beside it is called '{formula.name}' too. Rename the formula, or move "
                "that raster to FORMULA_INPUTS."
            )
    return titles + [formula.name for formula in formulas if not is_helper(formula)]


def _formula_rasters(
    formulas: Sequence[Formula],
    given: Sequence[_Whole],
    operands: Sequence[_Whole],
    nodata: Mapping[str, object],
    options: Options,
    feedback: Feedback,
) -> tuple[dict[str, _Whole], Mapping[RasterSource, RasterSource]]:
    """By its name the raster of each formula, and `FormulaRasters.shared`. The `operands` are among those `given`."""
    titles = [one.title for one in given]
    nodata_by_path = {}
    for formula in formulas:
        entry, path = nodata.get(formula.name.lower()), path_in(formula, titles)
        if path:
            nodata_by_path.update({} if entry is None else {path: _nodata(formula.name, entry)})
        elif _nodata(formula.name, entry) is not None and formula.name.lower() not in map(str.lower, titles):
            raise TerraburnError(
                f"NODATA names '{formula.name}', which is computed. Name a raster that it uses, or write it like "
                "if(rain=-99, null, rain)."
            )

    def open_path(path: str) -> RasterSource:
        return _opened(feedback.advance, path, None, nodata_by_path.get(path), options.fills_are_missing)

    method = resampling_method(options).replace("auto", "nearest") if options.align else None
    inputs, lettered = [(one.title, one.source) for one in given], [one.source for one in operands]
    rasters = FormulaRasters(formulas, inputs, lettered, open_path, method, options.fills_are_missing, feedback)
    made = {one.name: _Whole(None, one.name, rasters.raster_of(one), feedback.advance) for one in formulas}
    if unused := [one.title for one in operands if one.source not in rasters.shared]:
        feedback.warn(f"No formula uses '{unused[0]}' of FORMULA_INPUTS, so it plays no part.")
    return made, rasters.shared


def _nodata(title: str, entry: object) -> float | None:
    """`entry` is a raster's in NODATA, or None. NaN adds nothing, since it is always missing."""
    return None if entry is None or str(entry).strip().lower() == "nan" else number(f"NODATA of '{title}'", entry)


def _open_whole(given: object, fills_are_missing: bool, advance: Advance) -> list[_Whole]:
    rasters = _listed(given)
    sources = [_opened(advance, one, None, None, fills_are_missing) for one in rasters]
    return [_Whole(*parts, advance) for parts in zip(rasters, titles_of(sources), sources)]


def _opened(
    advance: Advance, given: object, band: int | None, nodata: float | None = None, fills_are_missing: bool = False
) -> RasterSource:
    with closing(open_raster(given, band, nodata, fills_are_missing, advance, may_be_series=True)) as source:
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

    @property
    def is_one_file_or_mosaic(self) -> bool:
        return not is_shared(self.source) and not isinstance(self.source, Series)

    def with_nodata(self, entry: object) -> _Whole:
        nodata = _nodata(self.title, entry)
        if nodata is None:
            return self
        source = _opened(self.advance, self.given, None, nodata, self.fills_are_missing)
        return self._replace(source=source, nodata=nodata)

    def without_fill_values(self) -> _Whole:
        return self._replace(source=_opened(self.advance, self.given, None, self.nodata, fills_are_missing=True))

    def with_band(self, number: int) -> RasterSource:
        """Opened anew, since a source of one band knows that band's blocks, gaps and classes."""
        if len(self.source.bands) == 1:
            return self.source
        if not self.is_one_file_or_mosaic:
            return ChosenBands(self.source, [number])
        return _opened(self.advance, self.given, number, self.nodata, self.fills_are_missing)

    def with_bands(self, numbers: Sequence[int] | None) -> RasterSource:
        if numbers is None or len(self.source.bands) == 1:
            return self.source
        return ChosenBands(self.with_band(numbers[0]) if len(numbers) == 1 else self.source, numbers)


def _value_bands(raster: _Whole, bands: Mapping[str, object]) -> list[int] | None:
    """The numbers that the entries of BANDS give a value raster. None for all of its bands."""
    entry = bands.get(raster.title.lower())
    return None if entry is None else _band_numbers(raster, entry)


def _band_numbers(raster: _Whole, entry: object) -> list[int]:
    """From numbers or from descriptions. A description that looks like a band's number must be quoted."""
    bands, parameter = raster.source.bands, f"BANDS of '{raster.title}'"
    try:
        return band_numbers(parameter, entry, len(bands))
    except TerraburnError:
        described = {text for band in bands for text in (band.description, band.date)}
        items = [] if isinstance(entry, range) else names(entry)
        if all(re.fullmatch(r"[-+\d\s.,e\u2013]*", item) and item not in described for item in items):
            raise
    numbers: list[int] = []
    for item in items:
        if item not in described and re.fullmatch(r"[-\d\s]+", item):
            numbers += band_numbers(parameter, item, len(bands))
            continue
        try:
            numbers += [place + 1 for place in places_described(raster.title, bands, item.strip("\"'"))]
        except TerraburnError as error:
            raise TerraburnError(f"BANDS: {error}") from None
    return list(dict.fromkeys(numbers))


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
        if len(source.bands) > 1 and (source.bands[0].date or raster.given is None):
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


def _is_given_one_band(raster: _Whole, bands: Mapping[str, object]) -> bool:
    try:
        return len(_value_bands(raster, bands) or ()) == 1
    except TerraburnError:  # If the entry does not suit the value raster either, that is reported there.
        return False


def titles_of(sources: Iterable[RasterSource]) -> list[str]:
    """Their names, with _2, _3, ... where one repeats."""
    return distinct_names(source.name for source in sources)


def titles_of_bands(sources: Sequence[RasterSource]) -> list[str]:
    """A raster's name, followed by the band's number if its file has several, or in a series by its date."""
    titles = []
    for name, source in zip(titles_of(sources), sources):
        if len(source.bands) == 1 and not isinstance(source, ChosenBands) and not source.bands[0].date:
            titles.append(name)
            continue
        bands_per_date = Counter(band.date for band in source.bands)
        for band, in_date in zip(source.bands, places_in_dates(source.bands)):
            dated = f"{name}_{re.sub('[-:]', '_', band.date)}"
            if not band.date:
                titles.append(f"{name}_b{band.number}")
            else:
                titles.append(
                    dated if bands_per_date[band.date] == 1 else f"{dated}_{band.description or f'b{in_date + 1}'}"
                )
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


def bins_by_grouper(given: object, titles: Sequence[str]) -> dict[int, object]:
    """As `by_grouper`, for BINS. The entry of `cover>=10,30` is the text `>=10,30`."""
    entries = {}
    for name, entry in by_name("BINS", given).items():
        if title := re.fullmatch(r"(.*?)\s*>=?", str(name)):
            name, entry = title[1], THRESHOLDS + (entry if isinstance(entry, str) else ",".join(names(entry)))
        if name in entries:
            raise TerraburnError(f"BINS names '{name}' twice. Put its numbers in one list.")
        entries[name] = entry
    return by_grouper("BINS", entries, titles)


def by_grouper(parameter: str, given: object, titles: Sequence[str]) -> dict[int, object]:
    """The entries of a parameter like `year=1-22;#2=1,2`, by the grouper's place."""
    entries = {}
    for name, entry in by_name(parameter, given).items():
        place = place_of_grouper(parameter, name, titles)
        if place in entries:
            raise TerraburnError(f"{parameter} names '{titles[place]}' twice. Put its numbers in one list.")
        entries[place] = entry
    return entries


def _by_raster(parameter: str, given: object, titles: Sequence[str]) -> dict[str, object]:
    """The entries of a parameter like `rain=1;#1=3`, by their names in lower case. Each must be among `titles`."""
    known = list(dict.fromkeys(titles))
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
