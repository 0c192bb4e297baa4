"""VALUE_FORMULAS and GROUPER_FORMULAS: finding the rasters and the bands that a formula names."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from string import ascii_lowercase

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.grid import Window
from ..rasters.band import Band, Cells, numbers_in_dates, places_described
from ..rasters.derived import RenamedRaster, SharedRaster
from ..rasters.formulas.raster import FormulaRaster, Operand
from ..rasters.formulas.syntax import Formula, Reference
from ..rasters.source import RasterSource, RasterView

MAX_CHAIN = 10  # Of formulas that each use the next.


def is_helper(formula: Formula) -> bool:
    """Whether it only serves other formulas, and gets no column."""
    return formula.name.startswith("_")


def is_path(reference: Reference, input_titles: Sequence[str]) -> bool:
    """Quotes may also hold the name of an input that has spaces or signs."""
    looks_like_one = reference.is_quoted and re.search(r"[./\\:*]", reference.name) is not None
    return looks_like_one and reference.name.lower() not in map(str.lower, input_titles)


def path_in(formula: Formula, input_titles: Sequence[str]) -> str | None:
    """The path that a formula only gives a name to, if it does."""
    reference = next(iter(formula.operands))
    return reference.name if formula.is_only_a_name and is_path(reference, input_titles) else None


class FormulaRasters:
    """Makes the rasters of some formulas. Each input that they use is opened once, and is shared."""

    def __init__(
        self,
        formulas: Sequence[Formula],
        inputs: Sequence[tuple[str, RasterSource]],
        lettered: Sequence[RasterSource],
        open_path: Callable[[str, Formula], RasterSource],
        resampling: str | None,
        fills_are_missing: bool,
        feedback: Feedback,
    ) -> None:
        """`inputs` come with their titles. The `lettered` ones among them are also called A, B, C and so on."""
        self._formulas: dict[str, Formula] = {}
        for formula in formulas:
            if self._formulas.setdefault(formula.name.lower(), formula) is not formula:
                raise TerraburnError(f"{formula.parameter}: two formulas are called '{formula.name}'. Rename one.")
        self._inputs, self._by_letter = inputs, dict(zip(ascii_lowercase, lettered))
        self._open_path, self._resampling, self._feedback = open_path, resampling, feedback
        self._fills_are_missing = fills_are_missing
        self._made: dict[tuple[str, str | None], Operand] = {}  # By name and method of resampling.
        self._chain_lengths: dict[str, int] = {}
        self._shared: dict[RasterSource, RasterSource] = {}
        self._as_operands: dict[RasterSource, RasterSource] = {}

    @property
    def shared(self) -> Mapping[RasterSource, RasterSource]:
        """By each input that a formula uses, the source through which all must read it."""
        return self._shared

    def made(self, formula: Formula, users: tuple[Formula, ...] = ()) -> Operand:
        """`users` are the formulas that wait for it. Labels, and all that they come from, take the nearest cell."""
        users = (*users, formula)
        method = self._resampling and ("nearest" if any(map(_is_labels, users)) else self._resampling)
        if (formula.name, method) not in self._made:
            self._chain_lengths[formula.name] = 1
            operands = [self._operand(formula, one, users) for one in formula.operands]
            if formula.is_only_a_name:
                made = _renamed(formula.name, operands[0])
            else:
                made = FormulaRaster(formula, operands, _is_labels(formula), method, self._feedback).as_operand()
            self._made[formula.name, method] = made
        return self._made[formula.name, method]

    def _operand(self, formula: Formula, reference: Reference, users: tuple[Formula, ...]) -> Operand:
        whole = self._named(formula, reference, users)
        bands = whole.bands
        if reference.band is None:
            return whole
        if isinstance(reference.band, str):
            try:
                places = places_described(reference.name, bands, reference.band)
            except TerraburnError as error:
                raise formula.error(formula.operands[reference], str(error)) from None
            is_a_date = reference.band.strip().lower() == bands[places[0]].date.lower()
        else:
            numbers = numbers_in_dates(bands)
            places = [place for place, number in enumerate(numbers) if number == reference.band]
            if not places:
                problem = f"'{reference.name}' has no band {reference.band}. Choose from 1 to {max(numbers)}."
                raise formula.error(formula.operands[reference], problem)
            is_a_date = len({band.time for band in bands}) == len(bands)
        return whole._replace(places=places, is_series=whole.is_series and not is_a_date)

    def _named(self, formula: Formula, reference: Reference, users: tuple[Formula, ...]) -> Operand:
        """Within a formula, its own name is that of an input."""
        key, place = reference.name.lower(), formula.operands[reference]
        other = self._formulas.get(key) if key != formula.name.lower() else None
        inputs = [source for title, source in self._inputs if title.lower() == key]
        if (other and inputs) or any(not one.files or one.files != inputs[0].files for one in inputs[1:]):
            raise formula.error(
                place, f"'{reference.name}' is ambiguous, since two rasters have that name. Rename one."
            )
        if other:
            return self._of_formula(other, formula, place, users)
        if inputs or key in self._by_letter:
            return self._as_operand(inputs[0] if inputs else self._by_letter[key])
        if is_path(reference, []):
            try:
                return self._as_operand(self._open_path(reference.name, formula))
            except TerraburnError as error:
                raise formula.error(place, str(error)) from error
        titles = [
            *(title for title, _ in self._inputs),
            *(one.name for one in self._formulas.values() if one is not formula),
        ]
        known = ", ".join(dict.fromkeys(title if title.isidentifier() else f'"{title}"' for title in titles))
        raise formula.error(
            place,
            f"there is no raster '{reference.name}'. The names are: {known or 'none'}. Add the raster to "
            "FORMULA_INPUTS, or write its path in quotes.",
        )

    def _of_formula(self, other: Formula, user: Formula, place: int, users: tuple[Formula, ...]) -> Operand:
        if other in users:
            raise user.error(place, f"'{other.name}' is itself computed from '{user.name}'. Break the circle.")
        if len(users) < MAX_CHAIN:
            raster = self.made(other, users)
            self._chain_lengths[user.name] = max(self._chain_lengths[user.name], self._chain_lengths[other.name] + 1)
            if self._chain_lengths[user.name] <= MAX_CHAIN:
                return raster
        raise user.error(
            place, f"more than {MAX_CHAIN} formulas use each other in a chain, which is the limit. Join some."
        )

    def _as_operand(self, source: RasterSource) -> Operand:
        if source not in self._shared:
            self._shared[source] = SharedRaster(source)
            keeps_fills = self._fills_are_missing and not source.bands[0].fills_are_missing
            self._as_operands[source] = _WithoutFills(self._shared[source]) if keeps_fills else self._shared[source]
        return Operand(self._as_operands[source], range(len(source.bands)), is_series=bool(source.bands[0].date))


def _is_labels(formula: Formula) -> bool:
    return formula.parameter == "GROUPER_FORMULAS"


def _renamed(name: str, operand: Operand) -> Operand:
    renamed = RenamedRaster(operand.source, name, operand.places)
    if not operand.is_series:
        renamed.bands = [replace(band, date="") for band in renamed.bands]
    return operand._replace(source=renamed, places=range(len(operand.places)))


class _WithoutFills(RasterView):
    """A grouper as an operand. Its fill values are labels, but are no numbers to compute with."""

    def __init__(self, source: RasterSource) -> None:
        super().__init__(source)
        self.bands: Sequence[Band] = [replace(band, fills_are_missing=True, invalid=()) for band in source.bands]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        read = zip(places, self._source.read(window, places))
        return [self.bands[place].cells(cells.stored, cells.missing) for place, cells in read]
