"""The limit on a table's rows, as a limit on its groups, so that a run can be refused long before it has the table."""

from __future__ import annotations

from ..engine import groups
from . import reshaping
from .arrangement import Arrangement

MANY_BANDS = 100


class RowLimit:
    """Picklable. A group that has been found is sure to be in the table, so no check can refuse one that would fit."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._band_rows = arrangement.band_rows.count if arrangement.band_rows else 0

    @property
    def most_groups(self) -> int:
        return reshaping.MAX_ROWS // self._band_rows if self._band_rows else groups.MAX_GROUPS

    @property
    def is_worth_a_pass(self) -> bool:
        """Whether to count the groups before any value is read. With many bands, few fit, and counting adds little."""
        return self._band_rows >= MANY_BANDS

    def check_zones(self, count: int) -> None:
        """Each zone has its rows, even if it has no cells."""
        reshaping.check_band_rows(count, self._band_rows)

    def check(self, group_count: int) -> None:
        groups.check_count(group_count)
        reshaping.check_band_rows(group_count, self._band_rows)
