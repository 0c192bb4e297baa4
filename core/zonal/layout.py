"""A zonal result as a table: a row per group and per zone without cells, and a column per band and statistic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..rasters.stack import BandStack
from ..statistics import Statistic
from ..tables.columns import distinct_names, with_nulls
from ..tables.contents import Contents
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table
from .arrangement import Arrangement
from .grouper import Grouper
from .result import BandResult, ZonalResult, Zones
from .zones_plan import ZonesPlan

NULL = math.nan


class _Column(NamedTuple):
    title: str  # It gets a number if another column has it too.
    values: np.ndarray
    is_dimension: bool = False
    is_total: bool = False


class _Rows:
    """Where the rows of zones without cells go among those of the groups."""

    def __init__(self, result: ZonalResult) -> None:
        zone_count = result.zones.count if result.zones else 0
        empty_zones = np.flatnonzero(np.bincount(result.zone_of_group, minlength=zone_count) == 0)
        self._places = np.searchsorted(result.zone_of_group, empty_zones)
        self.zone_of_row = np.insert(result.zone_of_group, self._places, empty_zones)

    def padded(self, per_group: np.ndarray, if_empty: float) -> np.ndarray:
        """An entry per row, with `if_empty` for the zones without cells."""
        if not len(self._places):
            return per_group
        is_null = math.isnan(if_empty)
        values = np.insert(np.ma.getdata(per_group), self._places, 0 if is_null else if_empty)
        return with_nulls(values, np.insert(np.ma.getmaskarray(per_group), self._places, is_null))


def as_table(result: ZonalResult, arrangement: Arrangement) -> Contents:
    rows = _Rows(result)
    # Measures keep their titles, since scripts know them in advance, and labels give way.
    measures = _retitled(_measures(result, rows), taken=[])
    labels = _retitled(_labels(result, rows), taken=[column.title for column in measures])
    columns = {column.title: column.values for column in labels + measures}

    dimensions = {}
    if result.zones and result.zones.are_features:  # Their attributes need not tell them apart.
        (title,) = distinct_names(["feature"], columns)
        dimensions[title] = rows.zone_of_row + 1
    dimensions.update({column.title: column.values for column in labels if column.is_dimension})
    totals = frozenset(column.title for column in measures if column.is_total)
    outlines = result.zones.geometries if result.zones else None
    return Contents(columns, dimensions, totals, outlines and outlines.take(rows.zone_of_row))


def check_output(
    destination: TableDestination,
    zones: ZonesPlan | None,
    groupers: Sequence[Grouper],
    values: BandStack,
    statistics: Sequence[Statistic],
    arrangement: Arrangement,
) -> None:
    """Try the table without rows, as far as it is known before the work. The zones' fields are taken for text."""
    zone_fields: Sequence[str] = ()
    if zones:
        zone_fields = zones.fields or zones.source.attributes or ["zone"]
    with ExitStack() as cleanup:
        for grouper in groupers:  # They are opened again, for the names of their classes.
            cleanup.callback(grouper.raster.source.close)
        labels = [grouper.labels(grouper.no_keys()) for grouper in groupers]
    nothing = np.empty(0)
    result = ZonalResult(
        zones=Zones(0, dict.fromkeys(zone_fields, np.empty(0, object)), are_features=False),
        zone_of_group=np.empty(0, int),
        labels=labels,
        cells=nothing,
        area_m2=nothing,
        statistics=statistics,
        bands=[BandResult(title, [nothing] * len(statistics)) for title in band_titles(values)],
        is_weighted=False,
        has_areas=True,
    )
    check_table(destination, as_table(result, arrangement))


def band_titles(values: BandStack) -> list[str]:
    """A raster's name, followed by the band's number if it has several."""
    sources = [raster.source for raster in values.rasters]
    titles = []
    for name, source in zip(distinct_names(source.name for source in sources), sources):
        if len(source.bands) == 1:
            titles.append(name)
        else:
            titles += [f"{name}_b{band.number}" for band in source.bands]
    return titles


def _labels(result: ZonalResult, rows: _Rows) -> list[_Column]:
    columns = []
    if zones := result.zones:
        for title, per_zone in zones.columns.items():
            columns.append(_Column(title, per_zone[rows.zone_of_row], is_dimension=not zones.are_features))
    for labels in result.labels:
        columns.append(_Column(labels.title, rows.padded(labels.values, NULL), is_dimension=True))
        if labels.names is not None:
            columns.append(_Column(f"{labels.title}_label", rows.padded(labels.names, NULL)))
    return columns


def _measures(result: ZonalResult, rows: _Rows) -> list[_Column]:
    count_type = np.float64 if result.is_weighted else np.int64
    columns = [
        _Column("cells", rows.padded(result.cells.astype(count_type), 0), is_total=True),
        _Column("area_m2", rows.padded(result.area_m2, 0 if result.has_areas else NULL), is_total=True),
    ]
    for band in result.bands:
        for statistic, values in zip(result.statistics, band.columns):
            if statistic.counts_cells:
                values = values.astype(count_type)
            title = f"{band.title}_{statistic.name}"
            columns.append(_Column(title, rows.padded(values, statistic.if_empty), is_total=statistic.adds_up))
    return columns


def _retitled(columns: list[_Column], taken: list[str]) -> list[_Column]:
    titles = distinct_names((column.title for column in columns), taken)
    return [column._replace(title=title) for column, title in zip(columns, titles)]
