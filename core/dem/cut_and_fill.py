"""The cut and the fill of an edit, added up over its tiles: their volumes, and where each is the deepest."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ..geo.grid import Grid, Window
from ..kernels.paint import Earthwork, LargestChange
from ..rasters.nodata import FillCounts, added_counts
from ..spill import storable


@storable
class Volume(NamedTuple):
    """A sum with the error of its rounding, so that its total does not depend on how its terms were grouped."""

    rounded: float = 0.0
    error: float = 0.0

    def plus(self, other: Volume) -> Volume:
        rounded = self.rounded + other.rounded
        if not math.isfinite(rounded):  # From an infinite cell, or from the NaN areas of a DEM without a CRS.
            return Volume(rounded)
        return Volume(rounded, math.fsum([*self, *other, -rounded]))

    @property
    def total(self) -> float:
        return self.rounded + self.error


@storable
class Extreme(NamedTuple):
    """The greatest of some differences of height, and its cell of the grid. Of equal ones, it is the first by rows."""

    height: float = 0.0
    row: int = 0
    column: int = 0
    region: int = 0  # Where that is known.

    @staticmethod
    def of(largest: LargestChange, window: Window, region: int = 0) -> Extreme:
        """From a cell that counts in a window."""
        height, row, column = largest
        return Extreme(float(height), window.top + int(row), window.left + int(column), region) if height else Extreme()

    def or_greater(self, other: Extreme) -> Extreme:
        return min(self, other, key=lambda one: (-one.height, one.row, one.column, one.region))

    def place_on(self, grid: Grid) -> str:
        return grid.place_in_words(self.row * grid.width + self.column)


@storable
@dataclass
class Totals:
    """What painting did, with each cell once. Volumes are in square metres times the DEM's unit of height."""

    written_cells: int = 0
    changed_cells: int = 0
    cut: Volume = field(default_factory=Volume)
    fill: Volume = field(default_factory=Volume)
    deepest_cut: Extreme = field(default_factory=Extreme)
    highest_fill: Extreme = field(default_factory=Extreme)
    bank_step: Extreme = field(default_factory=Extreme)  # By which a side slope misses the ground.
    fill_values: FillCounts = field(default_factory=dict)  # Among the cells that the burn has looked at.

    @staticmethod
    def of(earthwork: Earthwork, window: Window) -> Totals:
        return Totals(
            earthwork.written_cells,
            earthwork.changed_cells,
            cut=Volume(float(earthwork.cut), float(earthwork.cut_error)),
            fill=Volume(float(earthwork.fill), float(earthwork.fill_error)),
            deepest_cut=Extreme.of(earthwork.deepest_cut, window),
            highest_fill=Extreme.of(earthwork.highest_fill, window),
        )

    def add(self, other: Totals) -> None:
        self.written_cells += other.written_cells
        self.changed_cells += other.changed_cells
        self.cut = self.cut.plus(other.cut)
        self.fill = self.fill.plus(other.fill)
        self.deepest_cut = self.deepest_cut.or_greater(other.deepest_cut)
        self.highest_fill = self.highest_fill.or_greater(other.highest_fill)
        self.bank_step = self.bank_step.or_greater(other.bank_step)
        if other.fill_values:
            self.fill_values = added_counts([self.fill_values, other.fill_values])
