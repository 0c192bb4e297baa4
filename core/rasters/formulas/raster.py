"""A formula as a `RasterSource`: on the finest grid of its operands, and with a band for each of their dates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...feedback import Feedback
from ...geo.grid import Grid, Window
from ...parallel import in_parallel
from ..align import AlignedRaster
from ..band import Band, Cells, common_description, places_in_dates
from ..common_grid import NamedGrid, finest, is_finer, over_those_that_line_up
from ..dates import written
from ..derived import DerivedRaster, OnGrid, SharedRaster
from ..nodata import merged_fills
from ..resample import ResampledRaster
from ..source import Block, RasterSource
from .operations import RASTER, Kind, Step, evaluate, is_missing, kind_of, multiplies, rasters_as_numbers, rounding_of
from .syntax import Formula

_LABEL_TYPES = {Kind.CONDITION: np.uint8, Kind.WHOLE: np.int64, Kind.REAL: np.float64}


class Operand(NamedTuple):
    source: RasterSource  # A shared one.
    places: Sequence[int]  # A single band goes into every band of the formula.
    is_series: bool = False  # Whether it holds only for its dates, even if it has just one.
    is_condition: bool = False  # Whether it is a formula that gives 1 or 0.
    coarser: tuple[str, ...] = ()  # The names of the rasters with larger cells whose values go into it.

    @property
    def bands(self) -> list[Band]:
        return [self.source.bands[place] for place in self.places]

    @property
    def has_dates(self) -> bool:
        return self.is_series or len({band.time for band in self.bands}) > 1

    def place_for(self, place: int) -> int:
        return self.places[place if len(self.places) > 1 else 0]


class FormulaRaster(DerivedRaster):
    def __init__(
        self, formula: Formula, operands: Sequence[Operand], is_labels: bool, resampling: str | None, feedback: Feedback
    ) -> None:
        """`resampling` is the method for operands that count as numbers, or None if no other grid is allowed.

        Labels are integers if they are sure to be whole. All other cells are float64.
        """
        sources = [operand.source for operand in operands]
        base = sources[finest([[source.grid for source in sources]])]
        grid = NamedGrid(base.name, over_those_that_line_up(base.grid, [source.grid for source in sources]))
        steps, uses = _by_use(formula.steps, operands, resampling)
        ways = dict.fromkeys((sources[place], method) for place, method in uses)
        on_grid = {(source, method): _on_grid(source, grid, method, feedback) for source, method in ways}
        placed = [operands[place]._replace(source=on_grid[sources[place], method]) for place, method in uses]
        self._steps, self._operands = steps, _matched(formula, placed, feedback)
        super().__init__(formula.name, grid.grid, Block(*base.block.shape), self._own_bands(is_labels), base.operation)

        as_numbers = sorted({steps[place].argument for place in rasters_as_numbers(steps)})
        coarser = {use: _coarser_in(operands[uses[use][0]], base.grid) for use in as_numbers}
        if resampling == "sum" and multiplies(steps, [use for use in coarser if coarser[use]]):
            raise TerraburnError(
                f"RESAMPLING 'sum' would divide both factors of a product in the formula '{formula.name}' among its "
                "smaller cells. Multiply the coarser rasters in a formula of their own, like _both=people*share."
            )
        self._coarser = tuple(name for names in coarser.values() for name in names)

    def as_operand(self) -> Operand:
        is_condition = all(kind is Kind.CONDITION for kind in self._kinds(len(self.bands)))
        return Operand(
            SharedRaster(self), range(len(self.bands)), bool(self.bands[0].date), is_condition, self._coarser
        )

    def inputs_of(self, place: int) -> Iterable[tuple[RasterSource, int]]:
        return [(operand.source, operand.place_for(place)) for operand in self._operands]

    def read(self, window: Window, places: Sequence[int]) -> list[Cells]:
        read = [one.source.read(window, [one.place_for(place) for place in places]) for one in self._operands]
        return in_parallel(lambda inputs: self._computed(*inputs), list(zip(places, zip(*read))))

    def is_empty(self, window: Window) -> bool:
        empty = [place for place, operand in enumerate(self._operands) if operand.source.is_empty(window)]
        return is_missing(self._steps, empty)

    def _own_bands(self, is_labels: bool) -> list[Band]:
        """They have the dates of the operands that have several bands, or else any date that all agree on."""
        most = max(len(set(one.places)) for one in self._operands)
        widest = [one for one in self._operands if len(set(one.places)) == most]
        leading = max(widest, key=lambda one: (one.is_series, any(band.time for band in one.bands)))
        dtype = np.dtype(_LABEL_TYPES[max(self._kinds(len(leading.places))) if is_labels else Kind.REAL])
        bands = []
        for place, own in enumerate(zip(leading.bands, *(one.bands for one in widest))):
            times = {band.time for band in own} - {None}
            band = Band(
                place + 1,
                dtype,
                description=common_description(own) if most > 1 else "",
                time=own[0].time if leading.has_dates or len(times) == 1 else None,
                date=own[0].date if leading.is_series else "",
                held_as=rounding_of(self._steps, self._bands_for(place)),
            )
            bands.append(band)
        return bands

    def _kinds(self, band_count: int) -> Iterable[Kind]:
        return (kind_of(self._steps, self._bands_for(place)) for place in range(band_count))

    def _bands_for(self, place: int) -> list[Band]:
        return [operand.source.bands[operand.place_for(place)] for operand in self._operands]

    def _computed(self, place: int, operands: Sequence[Cells]) -> Cells:
        values, missing = evaluate(self._steps, self._bands_for(place), operands, self.bands[place].dtype)
        return Cells(values, missing, None, merged_fills(cells.fills for cells in operands))


def _by_use(
    steps: Sequence[Step], operands: Sequence[Operand], resampling: str | None
) -> tuple[list[Step], list[tuple[int, str | None]]]:
    """The steps, renumbered for the pairs of an operand and a method that follow. Conditions take the nearest cell."""
    as_numbers = rasters_as_numbers(steps)
    uses: dict[tuple[int, str | None], int] = {}

    def renumbered(place: int, operand: int) -> Step:
        is_number = place in as_numbers and not operands[operand].is_condition
        method = resampling if is_number else resampling and "nearest"
        return Step(RASTER, uses.setdefault((operand, method), len(uses)))

    own = [renumbered(place, step.argument) if step.name == RASTER else step for place, step in enumerate(steps)]
    return own, list(uses)


def _coarser_in(operand: Operand, grid: Grid) -> tuple[str, ...]:
    if operand.is_condition:
        return ()
    return (operand.source.name,) * is_finer(grid, operand.source.grid) + operand.coarser


def _on_grid(source: RasterSource, grid: NamedGrid, resampling: str | None, feedback: Feedback) -> RasterSource:
    if source.grid == grid.grid:
        return source
    aligned = AlignedRaster(source, grid, resampling is not None, feedback)
    if aligned.is_resampled and resampling not in (None, "nearest"):
        aligned = ResampledRaster(source, grid, str(resampling), feedback)
    return SharedRaster(OnGrid(aligned, grid.grid))


def _matched(formula: Formula, operands: list[Operand], feedback: Feedback) -> list[Operand]:
    """With equally many bands, or one. Those that all have dates keep only the dates that they have in common."""
    dated = {place: one for place, one in enumerate(operands) if one.has_dates}
    times = {place: [band.time for band in one.bands] for place, one in dated.items()}
    if any(own != times[min(times)] for own in times.values()):
        dated = _on_common_dates(formula, dated, feedback)
    operands = [dated.get(place, one) for place, one in enumerate(operands)]
    stacks = {place: one for place, one in enumerate(operands) if len(one.places) > 1}
    counts = {len(one.places): one.source.name for one in stacks.values()}
    if len(counts) > 1:
        listed = " and ".join(f"'{name}' has {count:,}" for count, name in counts.items())
        raise TerraburnError(
            f"{formula.parameter}: the rasters of the formula '{formula.name}' must have equally many bands, or one, "
            f"but {listed}. Choose a band, like {next(iter(counts.values()))}@1."
        )
    undated = [one.source.name for place, one in stacks.items() if place not in dated]
    if undated and len(undated) < len(stacks):
        feedback.warn(
            f"In the formula '{formula.name}', the bands of '{undated[0]}' are taken to have the dates of "
            f"'{dated[min(dated)].source.name}', in order."
        )
    return operands


def _on_common_dates(formula: Formula, dated: dict[int, Operand], feedback: Feedback) -> dict[int, Operand]:
    """A single band for a date goes into each band that the others have for it."""
    all_times = [{band.time for band in one.bands if band.time} for one in dated.values()]
    common = set.intersection(*all_times)
    names = " and ".join(dict.fromkeys(f"'{one.source.name}'" for one in dated.values()))
    if not common:
        raise TerraburnError(
            f"{formula.parameter}: in the formula '{formula.name}', {names} have no date and time in common. "
            'Give rasters of the same dates, or choose one date for all, like mask."2010-05-17".'
        )
    if left_out := sorted(set.union(*all_times) - common):
        feedback.warn(
            f"The formula '{formula.name}' leaves out {len(left_out):,} date(s) that only some of {names} have, the "
            f"first being {written(left_out)[0]}."
        )
    per_date = {key: max(places_in_dates(one.bands)) + 1 for key, one in dated.items()}
    matched = {}
    for key, one in dated.items():
        keyed = zip(one.bands, places_in_dates(one.bands), one.places)
        in_order = sorted((band.time, in_date, place) for band, in_date, place in keyed if band.time in common)
        repeats = max(per_date.values()) if per_date[key] == 1 else 1
        matched[key] = one._replace(places=[place for *_, place in in_order for _ in range(repeats)])
    return matched
