"""What painting did, added up over the tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ..kernels.paint import Work
from ..storable import storable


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
@dataclass
class Totals:
    """Each cell counts once. Volumes are in square metres times the DEM's unit of height."""

    written_cells: int = 0
    changed_cells: int = 0
    largest_change: float = 0.0
    cut: Volume = field(default_factory=Volume)
    fill: Volume = field(default_factory=Volume)

    @staticmethod
    def of(work: Work) -> Totals:
        cut = Volume(float(work.cut), float(work.cut_error))
        fill = Volume(float(work.fill), float(work.fill_error))
        return Totals(work.written_cells, work.changed_cells, float(work.largest_change), cut, fill)

    def add(self, other: Totals) -> None:
        self.written_cells += other.written_cells
        self.changed_cells += other.changed_cells
        self.largest_change = max(self.largest_change, other.largest_change)
        self.cut = self.cut.plus(other.cut)
        self.fill = self.fill.plus(other.fill)
