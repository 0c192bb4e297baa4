"""What a table holds, apart from how it was computed and from where it is saved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .columns import without_zones
from .geometries import Geometries


@dataclass(frozen=True)
class Contents:
    """Plain data, so that rearranging a table is a function from contents to contents."""

    columns: Mapping[str, np.ndarray]  # Of one length, with NULL as described in `columns`.
    # The labels that tell rows apart, which need not be columns.
    dimensions: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The columns that add up, and so are 0 rather than unknown for a combination of labels that has no row.
    totals: frozenset[str] = frozenset()
    geometries: Geometries | None = None
    headline: str | None = None  # The column to colour a map by. Only a table with one row for each zone has one.
    aliases: Mapping[str, str] = field(default_factory=dict)  # By a column's title, one that people read more easily.

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())))

    def without_zones(self) -> Contents:
        """With numpy's date-times, in UTC, for those that have a time zone."""
        columns = {title: without_zones(column) for title, column in self.columns.items()}
        dimensions = {title: without_zones(labels) for title, labels in self.dimensions.items()}
        return replace(self, columns=columns, dimensions=dimensions)
