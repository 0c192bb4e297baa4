"""What a burn reports back."""

from __future__ import annotations

from dataclasses import dataclass

from ..table import Table


@dataclass(frozen=True)
class BurnSummary:
    output: str
    burned_cells: int
    region_count: int | None  # None where regions were not labelled: a constant or relative burn without a report.
    skipped_regions: int | None
    regions: Table | None
    warnings: list[str]
