"""A formula as a `RasterSource`: on the finest grid of its operands, and with a band for each of their dates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import TerraburnError
from ...feedback import Feedback
from ...geo.grid import Window
from ...parallel import in_parallel
from ..align import AlignedRaster
from ..band import Band, Cells, common_description, places_in_dates
from ..common_grid import NamedGrid, finest, is_finer, over_those_that_line_up
from ..dates import written
from ..derived import DerivedRaster, OnGrid, SharedRaster
from ..nodata import merged_fills
from ..resample import ResampledRaster
from ..source import Block, RasterSource
from .operations import Kind, evaluate, is_missing, kind_of, operands_as_numbers
from .syntax import Formula

_LABEL_TYPES = {Kind.CONDITION: np.uint8, Kind.WHOLE: np.int64, Kind.REAL: np.float64}


class Operand(NamedTuple):
    source: RasterSource  # A shared one.
    places: Sequence[int]  # A single band goes into every band of the formula.

    @property
    def bands(self) -> list[Band]:
        return [self.source.bands[place] for place in self.places]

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
        as_numbers = [sources[place] for place in sorted(operands_as_numbers(formula.steps))]
        on_grid = {
            source: _on_grid(source, grid, resampling if source in as_numbers else resampling and "nearest", feedback)
            for source in dict.fromkeys(sources)
        }
        self._steps = formula.steps
        self._operands = _matched(formula, [one._replace(source=on_grid[one.source]) for one in operands], feedback)
        # The names of the rasters whose values it takes as numbers, although they have larger cells than itself.
        self.coarser: list[str] = [source.name for source in as_numbers if is_finer(base.grid, source.grid)]
        self.coarser += [name for source in as_numbers for name in getattr(source, "coarser", ())]

        super().__init__(formula.name, grid.grid, Block(*base.block.shape), self._own_bands(is_labels), base.operation)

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
        leading = max(self._operands, key=lambda one: (len(one.places), any(band.time for band in one.bands))).bands
        inputs = [self._bands_for(place) for place in range(len(leading))]
        kind = max(kind_of(self._steps, own) for own in inputs) if is_labels else Kind.REAL
        dtype = np.dtype(_LABEL_TYPES[kind])
        if len(leading) == 1:
            times = {band.time for band in inputs[0]} - {None}
            return [Band(1, dtype, time=times.pop() if len(times) == 1 else None)]
        return [
            Band(number, dtype, description=common_description(own), time=first.time, date=first.date)
            for number, (first, own) in enumerate(zip(leading, inputs), 1)
        ]

    def _bands_for(self, place: int) -> list[Band]:
        return [operand.source.bands[operand.place_for(place)] for operand in self._operands]

    def _computed(self, place: int, operands: Sequence[Cells]) -> Cells:
        values, missing = evaluate(self._steps, self._bands_for(place), operands, self.bands[place].dtype)
        return Cells(values, missing, None, merged_fills(cells.fills for cells in operands))


def _on_grid(source: RasterSource, grid: NamedGrid, resampling: str | None, feedback: Feedback) -> RasterSource:
    if source.grid == grid.grid:
        return source
    aligned = AlignedRaster(source, grid, resampling is not None, feedback)
    if aligned.is_resampled and resampling not in (None, "nearest"):
        aligned = ResampledRaster(source, grid, str(resampling), feedback)
    return SharedRaster(OnGrid(aligned, grid.grid))


def _matched(formula: Formula, operands: list[Operand], feedback: Feedback) -> list[Operand]:
    """With equally many bands, or one. Those that all have dates keep only the dates that they have in common."""
    stacks = {place: one for place, one in enumerate(operands) if len(one.places) > 1}
    dated = {place: one for place, one in stacks.items() if len({band.time for band in one.bands}) > 1}
    times = {place: [band.time for band in one.bands] for place, one in dated.items()}
    if any(own != times[min(times)] for own in times.values()):
        stacks |= _on_common_dates(formula, dated, feedback)
    counts = {len(one.places): one.source.name for one in stacks.values()}
    if len(counts) > 1:
        listed = " and ".join(f"'{name}' has {count:,}" for count, name in counts.items())
        raise TerraburnError(
            f"{formula.parameter}: the rasters of the formula '{formula.name}' must have equally many bands, or one, "
            f"but {listed}. Choose a band, like {next(iter(counts.values()))}@1."
        )
    if dated and (undated := [one.source.name for place, one in stacks.items() if place not in dated]):
        feedback.warn(
            f"In the formula '{formula.name}', the bands of '{undated[0]}' are taken to have the dates of "
            f"'{dated[min(dated)].source.name}', in order."
        )
    return [stacks.get(place, one) for place, one in enumerate(operands)]


def _on_common_dates(formula: Formula, dated: dict[int, Operand], feedback: Feedback) -> dict[int, Operand]:
    all_times = [{band.time for band in one.bands if band.time} for one in dated.values()]
    common, names = (
        set.intersection(*all_times),
        " and ".join(dict.fromkeys(f"'{one.source.name}'" for one in dated.values())),
    )
    if not common:
        raise TerraburnError(
            f"{formula.parameter}: in the formula '{formula.name}', {names} have no date and time in common. "
            "Give rasters of the same dates."
        )
    if left_out := sorted(set.union(*all_times) - common):
        feedback.warn(
            f"The formula '{formula.name}' leaves out {len(left_out):,} date(s) that only some of {names} have, the "
            f"first being {written(left_out)[0]}."
        )
    matched = {}
    for key, one in dated.items():
        keyed = zip(one.bands, places_in_dates(one.bands), one.places)
        in_order = sorted((band.time, in_date, place) for band, in_date, place in keyed if band.time in common)
        matched[key] = one._replace(places=[place for *_, place in in_order])
    return matched
