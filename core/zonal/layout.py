"""A zonal result as a table: its draft is shaped as the user asked, and the columns then get their titles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..statistics import Statistic
from ..tables.columns import distinct_names
from ..tables.contents import Contents
from ..writing.table_destination import TableDestination
from ..writing.table_file import check_table
from .arrangement import Arrangement
from .band_rows import BandRows
from .draft import Draft, Kind, Measure, first_draft
from .grouper import Grouper
from .reshaping import pivoted, with_bands_as_rows
from .result import BandResult, ZonalResult, Zones
from .zones_plan import ZonesPlan


class _Key(NamedTuple):
    """A column that says what a row is about."""

    title: str  # It gets a number if another column has it too.
    values: np.ndarray
    is_dimension: bool


def as_table(result: ZonalResult, arrangement: Arrangement) -> Contents:
    table = first_draft(result, arrangement.has_shares)
    if band_rows := arrangement.band_rows:
        statistics = [statistic.name for statistic in result.statistics]
        table = with_bands_as_rows(table, band_rows.titles, statistics, band_rows.count)
    if arrangement.pivot is not None:
        table = pivoted(table, arrangement.pivot)
    return _as_contents(table, result, band_rows)


def check_output(
    destination: TableDestination,
    zones: ZonesPlan | None,
    groupers: Sequence[Grouper],
    band_titles: Sequence[str],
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
        labels = [grouper.labels(grouper.keys_of_missing(0)) for grouper in groupers]
    nothing = np.empty(0)
    result = ZonalResult(
        zones=Zones(0, dict.fromkeys(zone_fields, np.empty(0, object)), are_features=False, reach_beyond=nothing),
        zone_of_group=np.empty(0, int),
        labels=labels,
        cells=nothing,
        area_m2=nothing,
        excluded=nothing,
        statistics=statistics,
        bands=[BandResult(title, [nothing] * len(statistics)) for title in band_titles],
        has_partial_cells=False,
        is_weighted=False,
        has_areas=True,
    )
    check_table(destination, as_table(result, arrangement))


def _as_contents(table: Draft, result: ZonalResult, band_rows: BandRows | None) -> Contents:
    zones = result.zones
    # Scripts know the titles of measures and bands in advance, so those of zones and labels give way.
    measures = dict(zip(distinct_names(measure.title for measure in table.measures), table.measures))
    band_keys = _band_keys(table, band_rows)
    keys = _retitled(_group_keys(table, zones), taken=[*measures, *(key.title for key in band_keys)]) + band_keys
    columns = {key.title: key.values for key in keys} | {title: measure.values for title, measure in measures.items()}

    dimensions = {}
    if zones and zones.are_features:  # Their attributes need not tell them apart.
        (title,) = distinct_names(["feature"], columns)
        dimensions[title] = table.zone_of_row + 1
    dimensions.update({key.title: key.values for key in keys if key.is_dimension})
    totals = frozenset(title for title, measure in measures.items() if measure.is_total)
    geometries = zones.geometries.take(table.zone_of_row) if zones and zones.geometries else None

    headline = _headline(measures, result.has_areas) if zones and zones.count == len(table) else None
    aliases = {title: measure.alias for title, measure in measures.items() if measure.alias}
    return Contents(columns, dimensions, totals, geometries, headline, aliases)


def _headline(measures: dict[str, Measure], has_areas: bool) -> str:
    """A mean comes first, since a map of sums mostly shows which zones are large."""
    kinds = [Kind.STATISTIC, Kind.SHARE, Kind.AREA if has_areas else Kind.CELLS]
    suitable = [title for title, measure in measures.items() if measure.kind in kinds and not measure.is_of_minor_label]
    return min(suitable, key=lambda title: (not measures[title].is_mean, kinds.index(measures[title].kind)))


def _group_keys(table: Draft, zones: Zones | None) -> list[_Key]:
    keys = []
    if zones:
        for title, per_zone in zones.columns.items():
            keys.append(_Key(title, per_zone[table.zone_of_row], is_dimension=not zones.are_features))
    for labels in table.labels:
        keys.append(_Key(labels.title, labels.values, is_dimension=True))
        if labels.names is not None:
            keys.append(_Key(f"{labels.title}_label", labels.names, is_dimension=False))
    return keys


def _band_keys(table: Draft, band_rows: BandRows | None) -> list[_Key]:
    if band_rows is None:
        return []
    return [
        _Key(title, per_band[table.band_of_row], is_dimension=title == band_rows.dimension)
        for title, per_band in band_rows.columns.items()
    ]


def _retitled(keys: list[_Key], taken: list[str]) -> list[_Key]:
    titles = distinct_names((key.title for key in keys), taken)
    return [key._replace(title=title) for key, title in zip(keys, titles)]
