"""What a burn reports back."""

from __future__ import annotations

from dataclasses import dataclass

from ..table import Table


@dataclass(frozen=True)
class BurnSummary:
    output: str
    burned_cells: int
    region_count: int | None  # None if a mask was not labelled: in a constant or relative burn without a report.
    skipped_regions: int | None
    regions: Table | None
    warnings: list[str]
    # The totals of the whole run, with each cell once. None without a CRS, or a unit of the heights.
    cut_m3: float | None
    fill_m3: float | None
    # The most that a cell was lowered and raised, in the DEM's units.
    deepest_cut: float
    highest_fill: float
