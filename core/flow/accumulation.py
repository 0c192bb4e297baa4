"""The area that drains through each cell. Sums are of whole numbers, so their order changes no cell and no stream."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ..engine.intermediate import IntermediateRaster
from ..engine.seams import EdgeNumbers
from ..geo.grid import Grid, Window
from ..geo.measures import SQUARE_METRES, CellAreas
from ..kernels.flow.directions import MISSING
from ..spill import storable
from .drainage import Drainage, EdgeTrees, Loop

_SUM_BITS = 62
_SAMPLES_PER_SIDE = 5


@storable
class Outflows(NamedTuple):
    """What a tile reports, without regard to the water that it gets from others."""

    ends: np.ndarray  # Of its edge cells.
    amounts: np.ndarray  # What each cell of its wall gets.


@dataclass(frozen=True)
class Amounts:
    """What each cell adds. Picklable. An array of *amounts* has a row of int64 for each kind.

    The first kind is the area, in units of `area_unit`. If ACCUMULATION sums something else, two more hold the higher
    and the lower bits of that. Then the slightest weight still counts beside the largest.
    """

    cell_areas: CellAreas
    area_unit: float  # In square metres, or in the square of the grid's own unit if it has no CRS.
    bits: int  # Of one cell's amount, such that all cells together cannot overflow.
    unit: str  # Of ACCUMULATION.
    part_unit: float | None  # That of the second kind.

    @staticmethod
    def on(grid: Grid, cell_areas: CellAreas, most_area: float, unit: str, highest_weight: float | None) -> Amounts:
        """No cell may be larger than `most_area`. Without weights, the highest is None."""
        bits = _SUM_BITS - (grid.height * grid.width).bit_length()

        def unit_for(most: float) -> float:
            return 2.0 ** (math.frexp(most)[1] - bits)

        one_cell = float(cell_areas(Window(0, 0, 1, 1))[0, 0]) if grid.crs else float(abs(grid.determinant))
        area_unit = unit_for(most_area) if cell_areas.differ else one_cell
        sums_area = highest_weight is None and not (unit == "cells" and cell_areas.differ)
        part_unit = unit_for((highest_weight or 1) * (1 if unit == "cells" else most_area))
        return Amounts(cell_areas, area_unit, bits, unit, None if sums_area else part_unit)

    @property
    def kinds(self) -> int:
        return 1 if self.part_unit is None else 3

    def usual_area(self, grid: Grid) -> int:
        """That of the middle one in size among some cells all over the grid, of which some may be off the Earth."""
        if not self.cell_areas.differ:
            return 1
        rows, columns = (np.linspace(0, side - 1, _SAMPLES_PER_SIDE).astype(int).tolist() for side in grid.window.shape)
        areas = [self.cell_areas(Window(row, column, 1, 1))[0, 0] for row in rows for column in columns]
        return round(median_low([area for area in areas if area] or [self.area_unit]) / self.area_unit)

    def accumulated(
        self, drainage: Drainage, weights: IntermediateRaster | None, inflows: np.ndarray | None
    ) -> list[np.ndarray]:
        """For each kind, a flat array over the tile and its wall. `inflows` are the amounts that its edge cells get."""
        sums = [drainage.walled(own, 0, np.int64) for own in self._of_cells(drainage.window, weights)]
        for kind, amounts in enumerate(sums):
            if inflows is not None:
                amounts[drainage.edge] += inflows[kind]
            drainage.trees.accumulated(amounts)
        return sums

    def as_written(self, drainage: Drainage, sums: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
        """The cells of ACCUMULATION. Missing ones are NaN, or 0 among whole numbers."""
        areas, *parts = map(drainage.inner, sums)
        if self.part_unit is None:
            totals, worth = areas, 1.0 if self.unit == "cells" else self.area_unit
        else:
            totals, worth = parts[0] + parts[1] * 2.0**-self.bits, self.part_unit
        cells = np.empty(areas.shape, dtype)
        np.multiply(totals, worth / SQUARE_METRES.get(self.unit, 1), out=cells, casting="unsafe")
        cells[drainage.inner(drainage.ways) == MISSING] = np.nan if dtype.kind == "f" else 0
        return cells

    def _of_cells(self, window: Window, weights: IntermediateRaster | None) -> list[np.ndarray]:
        """For each kind, whole numbers that broadcast to the window."""
        square_metres = self.cell_areas(window)
        areas = np.rint(square_metres / self.area_unit) if self.cell_areas.differ else np.ones((1, 1))
        if self.part_unit is None:
            return [areas.astype(np.int64)]
        parts = np.ones((1, 1)) if self.unit == "cells" else square_metres
        parts = parts / self.part_unit * (weights.read(window, 0) if weights else 1)
        higher = np.floor(parts)
        return [areas, higher, np.rint((parts - higher) * 2.0**self.bits)]


def inflows_of(numbers: EdgeNumbers, tiles: Iterable[Outflows], kinds: int) -> np.ndarray:
    """The amounts that each edge cell gets from other tiles. Those must all be given, in order."""
    inflows = np.zeros((kinds, numbers.count), np.int64)

    def ends_of(index: int, tile: Outflows) -> np.ndarray:
        inflows[:, numbers.around(index)] += tile.amounts
        return tile.ends

    trees = EdgeTrees(numbers, (ends_of(index, tile) for index, tile in enumerate(tiles)))
    if len(looped := trees.in_loops()):
        raise Loop(numbers.cell(looped[0]))
    for amounts in inflows:
        trees.accumulated(amounts)
    return inflows
