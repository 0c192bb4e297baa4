"""Opening the rasters of a zonal run, with their NODATA, their formulas, and the bands and dates that are wanted."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..parameters import Options
from ..parsing import number
from ..rasters.cf.xarray_raster import is_dataset, maps_in
from ..rasters.derived import is_shared, stored_rasters
from ..rasters.formulas.raster import Operand
from ..rasters.formulas.syntax import Formula, parse_formulas
from ..rasters.opening import is_raster, names_a_remote_file, open_raster
from ..rasters.series import Series
from ..rasters.source import ChosenBands, RasterSource
from ..waiting import side_by_side
from .bands import single_band, value_bands
from .dates import dated_values
from .formulas import FormulaRasters, is_helper, path_in
from .names import WEIGHTS_MARK, bins_by_grouper, by_raster, marks_of, titles_of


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


class _Roles(NamedTuple):
    values: list[_Whole]
    groupers: list[_Whole]
    operands: list[_Whole]  # FORMULA_INPUTS.
    weights: list[_Whole]

    @property
    def all(self) -> list[_Whole]:
        return [raster for role in self for raster in role]


def open_inputs(options: Options, feedback: Feedback) -> Inputs:
    value_formulas = parse_formulas("VALUE_FORMULAS", options.value_formulas)
    grouper_formulas = parse_formulas("GROUPER_FORMULAS", options.grouper_formulas)
    formulas = [*value_formulas, *grouper_formulas]
    given = _open_roles(options, feedback.advance)
    value_titles = _titles_with(given.values, value_formulas)
    grouper_titles = _titles_with(given.groupers, grouper_formulas)
    marks = marks_of(grouper_titles) + [WEIGHTS_MARK] * len(given.weights)
    titles = [*value_titles, *grouper_titles, *(one.title for one in given.weights), *marks]
    bands = by_raster("BANDS", options.bands, titles)
    only_for_formulas = [*(one.title for one in given.operands), *(one.name for one in formulas)]
    nodata = by_raster("NODATA", options.nodata, titles + only_for_formulas)
    given = _with_missing_values(given, nodata, grouper_titles, options)

    marks_of_formulas = list(zip(marks, grouper_titles))[len(given.groupers) :]
    nodata |= {title.lower(): nodata[mark] for mark, title in marks_of_formulas if mark in nodata}
    made, shared = _formula_rasters(formulas, given, nodata, options, feedback)
    values, groupers, _, weights = (
        [one._replace(source=shared.get(one.source, one.source)) for one in role] for role in given
    )
    coarser = {title: name for title in value_titles[len(values) :] for name in made[title].coarser}
    for role, own_titles in ((values, value_titles), (groupers, grouper_titles)):
        role += [_Whole(None, title, made[title].source, feedback.advance) for title in own_titles[len(role) :]]

    chosen = [one.with_bands(value_bands(one, bands)) for one in values]
    also_values = {title.lower() for title in value_titles}
    single = [
        one.with_band(single_band(one, mark, bands, one.title.lower() in also_values, feedback))
        for one, mark in zip(groupers + weights, marks)
    ]
    reference = next((_opened(feedback.advance, one, 1) for one in _listed(options.reference)), None)
    if not (reference or values or groupers):
        raise TerraburnError("There is no raster to take cells from. Give VALUES, GROUPERS or REFERENCE.")
    opened = [*(one.source for one in given.all), *shared, *filter(None, [reference])]
    return Inputs(
        values=dated_values(chosen, [one.source for one in values], options, feedback),
        groupers=single[: len(groupers)],
        weights=single[-1] if weights else None,
        reference=reference,
        files={path for source in opened for path in source.files},
        coarser_operands=coarser,
    )


def resampling_method(options: Options) -> str:
    method = options.resampling
    if method not in ("auto", "nearest") and not options.align:
        raise TerraburnError(
            f"RESAMPLING '{method}' needs ALIGN, without which nothing is resampled. "
            "Turn on ALIGN, or set RESAMPLING to 'auto'."
        )
    return method


def _open_roles(options: Options, advance: Advance) -> _Roles:
    given = [_listed(one) for one in (options.values, options.groupers, options.formula_inputs, options.weights)]
    fills_are_missing = [options.fills_are_missing, False, options.fills_are_missing, options.fills_are_missing]
    sources = _all_opened([(one, fills) for role, fills in zip(given, fills_are_missing) for one in role], advance)

    def wholes(rasters: list[object]) -> list[_Whole]:
        own = list(islice(sources, len(rasters)))
        return [_Whole(*parts, advance) for parts in zip(rasters, titles_of(own), own)]

    roles = _Roles(*map(wholes, given))
    if len(roles.weights) > 1:
        raise TerraburnError(f"WEIGHTS is one raster, but {len(roles.weights)} were given. Choose one of them.")
    return roles


def _with_missing_values(
    given: _Roles, nodata: Mapping[str, object], grouper_titles: Sequence[str], options: Options
) -> _Roles:
    def with_nodata(raster: _Whole, mark: str | None = None) -> _Whole:
        return raster.with_nodata(nodata[mark] if mark and mark in nodata else nodata.get(raster.title.lower()))

    groupers = given.groupers
    if options.fills_are_missing:  # The cells of a grouper with BINS are measurements, and no labels.
        binned = bins_by_grouper(options.bins, grouper_titles)
        groupers = [one.without_fill_values() if place in binned else one for place, one in enumerate(groupers)]
    return _Roles(
        values=list(map(with_nodata, given.values)),
        groupers=list(map(with_nodata, groupers, marks_of(groupers))),
        operands=list(map(with_nodata, given.operands)),
        weights=[with_nodata(one, WEIGHTS_MARK) for one in given.weights],
    )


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
    formulas: Sequence[Formula], given: _Roles, nodata: Mapping[str, object], options: Options, feedback: Feedback
) -> tuple[dict[str, Operand], Mapping[RasterSource, RasterSource]]:
    """By its name the raster of each formula, and `FormulaRasters.shared`."""
    own_nodata = _nodata_of_formulas(formulas, [one.title for one in given.all], nodata)
    opened: dict[tuple[str, float | None], RasterSource] = {}

    def open_path(path: str, formula: Formula) -> RasterSource:
        key = os.path.abspath(path), own_nodata.get(formula.name)
        if key not in opened:
            opened[key] = _opened(feedback.advance, path, None, own_nodata.get(formula.name), options.fills_are_missing)
        return opened[key]

    method = resampling_method(options).replace("auto", "nearest") if options.align else None
    inputs, lettered = [(one.title, one.source) for one in given.all], [one.source for one in given.operands]
    rasters = FormulaRasters(formulas, inputs, lettered, open_path, method, options.fills_are_missing, feedback)
    made = {one.name: rasters.made(one) for one in formulas}
    if unused := [one.title for one in given.operands if one.source not in rasters.shared]:
        feedback.warn(f"No formula uses '{unused[0]}' of FORMULA_INPUTS, so it plays no part.")
    return made, rasters.shared


def _nodata_of_formulas(
    formulas: Sequence[Formula], titles: Sequence[str], nodata: Mapping[str, object]
) -> dict[str, float]:
    """Of the formulas that only give a name to a path. `titles` are those of the inputs."""
    found = {}
    for formula in formulas:
        value, path = _nodata(formula.name, nodata.get(formula.name.lower())), path_in(formula, titles)
        if value is not None and path:
            found[formula.name] = value
        elif value is not None and formula.name.lower() not in map(str.lower, titles):
            raise TerraburnError(
                f"NODATA names '{formula.name}', which is not just a path. Name a raster that it uses, or write it "
                "like if(rain=-99, null, rain)."
            )
    return found


def _nodata(title: str, entry: object) -> float | None:
    """`entry` is a raster's in NODATA, or None. NaN adds nothing, since it is always missing."""
    return None if entry is None or str(entry).strip().lower() == "nan" else number(f"NODATA of '{title}'", entry)


def _all_opened(rasters: Sequence[tuple[object, bool]], advance: Advance) -> Iterator[RasterSource]:
    """Each comes with whether its fill values are missing. Those on a server are opened first, and side by side."""
    calls = {
        place: partial(_opened, lambda _: None, one, None, None, fills)
        for place, (one, fills) in enumerate(rasters)
        if names_a_remote_file(one)
    }
    remote = dict(zip(calls, side_by_side(calls.values(), lambda done: advance(done / len(calls)))))
    for place, (one, fills) in enumerate(rasters):
        yield remote[place] if place in remote else _opened(advance, one, None, None, fills)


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

    given: object  # None for a formula.
    title: str
    source: RasterSource
    advance: Advance
    nodata: float | None = None

    @property
    def fills_are_missing(self) -> bool:
        return self.source.bands[0].fills_are_missing

    @property
    def is_formula(self) -> bool:
        return self.given is None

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
        if is_shared(self.source) or isinstance(self.source, Series):  # They would be read or opened twice.
            return ChosenBands(self.source, [number])
        return _opened(self.advance, self.given, number, self.nodata, self.fills_are_missing)

    def with_bands(self, numbers: Sequence[int] | None) -> RasterSource:
        if numbers is None or len(self.source.bands) == 1:
            return self.source
        return ChosenBands(self.with_band(numbers[0]) if len(numbers) == 1 else self.source, numbers)
