"""What burning rivers reports back."""

from __future__ import annotations

from dataclasses import dataclass

from ..burning.summary import BurnSummary
from ..table import Table


@dataclass(frozen=True)
class RiverSummary(BurnSummary):
    reversed_lines: int
    blocked_places: int
    profile: Table | None
    chart: str | None  # The path of the page.
