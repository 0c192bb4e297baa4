"""A zonal table while it is being shaped. Its rows refer to zones and bands by number, and its titles may repeat."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..tables.columns import with_nulls
from .grouper import Labels
from .result import ZonalResult

NULL = math.nan


class Kind(Enum):
    CELLS = auto()
    AREA = auto()
    SHARE = auto()
    STATISTIC = auto()


class Measure(NamedTuple):
    """A column of numbers that the run has found."""

    title: str
    values: np.ndarray
    kind: Kind
    is_total: bool  # As in `Contents.totals`.
    if_absent: float  # What a pivot holds for a label that a zone lacks: 0 or NULL.
    is_mean: bool = False
    is_of_minor_label: bool = False  # Whether a pivot made it for another label than the one with the largest area.
    alias: str | None = None  # Its title with the name of its label, if a pivot made it for a label that has one.


@dataclass(frozen=True)
class Draft:
    """Every array has an entry per row. The rows are sorted by zone, labels and band."""

    zone_of_row: np.ndarray  # All 0 without zones.
    labels: Sequence[Labels]
    band_of_row: np.ndarray | None  # The place among the `BandRows`, or None if bands have their own columns.
    has_cells: np.ndarray  # False in the rows that only stand for a zone without cells.
    measures: Sequence[Measure]  # The statistics come last, band by band.

    def __len__(self) -> int:
        return len(self.zone_of_row)

    def take(self, rows: np.ndarray, measures: Sequence[Measure]) -> Draft:
        """The zones, labels and bands of these rows, with other measures."""
        labels = [
            Labels(title, values[rows], None if names is None else names[rows]) for title, values, names in self.labels
        ]
        band_of_row = None if self.band_of_row is None else self.band_of_row[rows]
        return Draft(self.zone_of_row[rows], labels, band_of_row, self.has_cells[rows], measures)


def first_draft(result: ZonalResult, with_shares: bool) -> Draft:
    """A row per group and per zone without cells, and a column per band and statistic."""
    rows = _Rows(result)
    labels = [
        Labels(title, rows.padded(values, NULL), None if names is None else rows.padded(names, NULL))
        for title, values, names in result.labels
    ]
    cells_type = np.float64 if result.has_partial_cells else np.int64
    count_type = np.float64 if result.is_weighted else cells_type
    no_area = 0 if result.has_areas else NULL
    measures = [
        Measure("cells", rows.padded(result.cells.astype(cells_type), 0), Kind.CELLS, True, 0),
        Measure("area_m2", rows.padded(result.area_m2, no_area), Kind.AREA, True, no_area),
    ]
    if with_shares:
        measures.append(Measure("share", _shares(result, rows), Kind.SHARE, True, 0))
    for band in result.bands:
        for statistic, values in zip(result.statistics, band.columns):
            if statistic.counts_cells:
                values = values.astype(count_type)
            padded = rows.padded(values, statistic.if_empty)
            title = f"{band.title}_{statistic.name}"
            measures.append(Measure(title, padded, Kind.STATISTIC, statistic.adds_up, NULL, statistic.name == "mean"))
    has_cells = rows.padded(np.ones(len(result.cells), bool), False)
    return Draft(rows.zone_of_row, labels, None, has_cells, measures)


def _shares(result: ZonalResult, rows: _Rows) -> np.ndarray:
    """For each row. That of a zone without cells is 0 if its cells were excluded, and else NULL."""
    sizes = rows.padded(result.area_m2 if result.has_areas else result.cells, 0)
    totals = np.bincount(rows.zone_of_row, sizes, len(result.excluded)) + result.excluded
    with np.errstate(invalid="ignore"):  # Also a zone that lies off the globe has no area.
        return sizes / totals[rows.zone_of_row]


class _Rows:
    """Where the rows of zones without cells go among those of the groups."""

    def __init__(self, result: ZonalResult) -> None:
        zone_of_group = result.zone_of_group if result.zones else np.zeros(len(result.cells), np.int32)
        zone_count = result.zones.count if result.zones else 0
        empty_zones = np.flatnonzero(np.bincount(result.zone_of_group, minlength=zone_count) == 0)
        self._places = np.searchsorted(result.zone_of_group, empty_zones)
        self.zone_of_row = np.insert(zone_of_group, self._places, empty_zones)

    def padded(self, per_group: np.ndarray, if_empty: float) -> np.ndarray:
        """An entry per row, with `if_empty` for the zones without cells."""
        if not len(self._places):
            return per_group
        is_null = math.isnan(if_empty)
        values = np.insert(np.ma.getdata(per_group), self._places, 0 if is_null else if_empty)
        return with_nulls(values, np.insert(np.ma.getmaskarray(per_group), self._places, is_null))
