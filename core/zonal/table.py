"""The groups that a zonal run has found, as a table in the layout that the user has asked for.

It begins with a row for each group and for each zone without cells. The layout may then turn bands into rows, and
labels into columns. Titles are made distinct last. Files, QGIS layers and the public `Table` are made from the result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import TerraburnError
from ..geo.measures import SQUARE_METRES
from ..statistics import Statistic
from ..tables.columns import Contents, Theme, distinct_names, python_values, ranks, with_nulls
from ..tables.destination import TableDestination
from ..tables.write import check_table
from .groupers import Grouper, Labels
from .layout import BandRows, Layout
from .zones import Zones, ZonesPlan

_NULL = math.nan
MAX_PIVOT_COLUMNS = 16_000
MAX_PIVOT_NUMBERS = 250_000_000  # At 8 bytes each.


@dataclass(frozen=True)
class ZonalResult:
    """What a run has found. Arrays have an entry per group, sorted by zone and labels."""

    zones: Zones | None
    zone_of_group: np.ndarray  # Empty without zones.
    labels: Sequence[Labels]
    cells: np.ndarray
    area_m2: np.ndarray
    # For each zone, or for the whole grid, what SHARES divides: its area, or its cells if there are no areas.
    zone_sizes: np.ndarray
    cell_count: float  # Of all groups, without what subtotals and overlapping classes repeat.
    statistics: Sequence[Statistic]
    band_titles: Sequence[str]
    of_bands: Sequence[Sequence[np.ndarray]]  # For each band, an array for each of the statistics.
    is_weighted: bool  # Whether WEIGHTS, AREA_WEIGHT or resampling multiply what a cell adds to `count`.
    has_areas: bool  # Without a CRS, they are all NaN.


def as_table(result: ZonalResult, layout: Layout) -> Contents:
    table = _rows_of_groups(result, layout)
    if layout.band_rows:
        layout.check_band_rows(len(table))
        table = _with_bands_as_rows(table, layout.band_rows, result.statistics)
    if layout.pivot is not None:
        table = _pivoted(table, layout.pivot)
    return _as_contents(table, result, layout.band_rows)


def check_output(
    destination: TableDestination,
    zones: ZonesPlan | None,
    groupers: Sequence[Grouper],
    further_labels: Sequence[str],
    band_titles: Sequence[str],
    statistics: Sequence[Statistic],
    layout: Layout,
) -> None:
    """A dry run of the table without rows, as far as it is known. Fields are taken for text.

    `further_labels` are the titles of the columns of labels that follow those of the groupers.
    """
    zone_fields: Sequence[str] = ()
    if zones:
        zone_fields = zones.fields or zones.source.attributes or ["zone"]
    with ExitStack() as cleanup:
        for grouper in groupers:  # They are opened again, for the names of their classes.
            cleanup.callback(grouper.raster.source.close)
        labels = [grouper.labels(grouper.keys_of_missing(0)) for grouper in groupers]
    labels += [Labels(title, np.empty(0, object), None) for title in further_labels]
    nothing = np.empty(0)
    levels = np.empty(0, np.int64) if zones and zones.has_subtotals else None
    zone_columns = dict.fromkeys(zone_fields, np.empty(0, object))
    result = ZonalResult(
        zones=Zones(0, zone_columns, are_features=False, reach_beyond=nothing, cell_rule="center", levels=levels),
        zone_of_group=np.empty(0, int),
        labels=labels,
        cells=nothing,
        area_m2=nothing,
        zone_sizes=nothing,
        cell_count=0,
        statistics=statistics,
        band_titles=band_titles,
        of_bands=[[nothing] * len(statistics)] * len(band_titles),
        is_weighted=False,
        has_areas=True,
    )
    check_table(destination, as_table(result, layout))


class _Quantity(Enum):
    CELLS = auto()
    AREA = auto()
    SHARE = auto()
    STATISTIC = auto()


class _Column(NamedTuple):
    """A column of numbers that the run has found."""

    title: str
    values: np.ndarray
    quantity: _Quantity
    is_total: bool  # As in `Contents.totals`.
    if_absent: float  # What a pivot holds for a label that a zone lacks: 0 or NULL.
    is_mean: bool = False
    is_of_minor_label: bool = False  # Whether a pivot made it for another label than the one with the largest area.
    alias: str | None = None  # Its title with the name of its label, if a pivot made it for a label that has one.


class _Key(NamedTuple):
    """A column that says what a row is about."""

    title: str  # It gets a number if another column has it too.
    values: np.ndarray
    is_dimension: bool


@dataclass(frozen=True)
class _Rows:
    """A table while it is being laid out. It refers to zones and bands by number, and its titles may repeat.

    Every array has an entry per row. The rows are sorted by zone, labels and band.
    """

    zone_of_row: np.ndarray  # All 0 without zones.
    labels: Sequence[Labels]
    band_of_row: np.ndarray | None  # The place among the `BandRows`, or None if bands have their own columns.
    has_cells: np.ndarray  # False in the rows that only stand for a zone without cells.
    columns: Sequence[_Column]  # Those of numbers. The statistics come last, band by band.

    def __len__(self) -> int:
        return len(self.zone_of_row)

    def take(self, rows: np.ndarray, columns: Sequence[_Column]) -> _Rows:
        """The zones, labels and bands of these rows, with other columns."""
        labels = [
            Labels(title, values[rows], None if names is None else names[rows]) for title, values, names in self.labels
        ]
        band_of_row = None if self.band_of_row is None else self.band_of_row[rows]
        return _Rows(self.zone_of_row[rows], labels, band_of_row, self.has_cells[rows], columns)


def _check_pivot(title: str, labels: int, columns: int, rows: int) -> None:
    if columns > MAX_PIVOT_COLUMNS or columns * rows > MAX_PIVOT_NUMBERS:
        raise TerraburnError(
            f"PIVOT of '{title}' would turn {labels:,} label(s) into {columns:,} columns of {rows:,} row(s), and the "
            f"limit is {MAX_PIVOT_COLUMNS:,} columns and {MAX_PIVOT_NUMBERS:,} numbers. Classify it with BINS, keep "
            "fewer labels with GROUP_VALUES, ask for fewer bands or statistics, or clear PIVOT."
        )


def _rows_of_groups(result: ZonalResult, layout: Layout) -> _Rows:
    """A row per group and per zone without cells, and a column per band and statistic."""
    zone_count = result.zones.count if result.zones else 0
    empty_zones = np.flatnonzero(np.bincount(result.zone_of_group, minlength=zone_count) == 0)
    places = np.searchsorted(result.zone_of_group, empty_zones)
    zone_of_group = result.zone_of_group if result.zones else np.zeros(len(result.cells), np.int32)
    zone_of_row = np.insert(zone_of_group, places, empty_zones)
    padded = partial(_padded, places)

    labels = [
        Labels(title, padded(values, _NULL), None if names is None else padded(names, _NULL))
        for title, values, names in result.labels
    ]
    cells_type = np.float64 if result.zones and result.zones.cell_rule == "fraction" else np.int64
    count_type = np.float64 if result.is_weighted else cells_type
    no_area = 0 if result.has_areas else _NULL
    areas = padded(result.area_m2 / SQUARE_METRES[layout.area_unit], no_area)
    columns = [
        _Column("cells", padded(result.cells.astype(cells_type), 0), _Quantity.CELLS, is_total=True, if_absent=0),
        _Column(f"area_{layout.area_unit}", areas, _Quantity.AREA, is_total=True, if_absent=no_area),
    ]
    if layout.has_shares:
        sizes = padded(result.area_m2 if result.has_areas else result.cells, 0)
        with np.errstate(invalid="ignore"):  # A zone without any cell has NULL. One off the globe has no area either.
            shares = sizes / result.zone_sizes[zone_of_row]
        columns.append(_Column("share", shares, _Quantity.SHARE, is_total=True, if_absent=0))
    for band_title, of_band in zip(result.band_titles, result.of_bands):
        for statistic, values in zip(result.statistics, of_band):
            if statistic.counts_cells:
                values = values.astype(count_type)
            values = padded(values, statistic.if_empty)
            title = f"{band_title}_{statistic.name}"
            columns.append(
                _Column(title, values, _Quantity.STATISTIC, statistic.adds_up, _NULL, statistic.name == "mean")
            )
    has_cells = padded(np.ones(len(result.cells), bool), False)
    return _Rows(zone_of_row, labels, None, has_cells, columns)


def _padded(places: np.ndarray, per_group: np.ndarray, if_empty: float) -> np.ndarray:
    """An entry per row, with `if_empty` at the places of the zones without cells."""
    if not len(places):
        return per_group
    is_null = math.isnan(if_empty)
    values = np.insert(np.ma.getdata(per_group), places, 0 if is_null else if_empty)
    return with_nulls(values, np.insert(np.ma.getmaskarray(per_group), places, is_null))


def _with_bands_as_rows(table: _Rows, band_rows: BandRows, statistics: Sequence[Statistic]) -> _Rows:
    """Each row becomes one per band. Each band has those `statistics`."""
    bands = band_rows.count
    rows = np.repeat(np.arange(len(table)), bands)
    columns = [
        one._replace(values=one.values[rows]) for one in table.columns if one.quantity is not _Quantity.STATISTIC
    ]
    by_band = [one for one in table.columns if one.quantity is _Quantity.STATISTIC]
    per_raster = bands * len(statistics)
    for raster, title in enumerate(band_rows.titles):
        of_raster = by_band[raster * per_raster : (raster + 1) * per_raster]
        for place, statistic in enumerate(statistics):
            alike = of_raster[place :: len(statistics)]
            values = np.array([one.values for one in alike]).T.ravel()
            columns.append(alike[0]._replace(title=f"{title}_{statistic.name}", values=values))
    return replace(table.take(rows, columns), band_of_row=np.tile(np.arange(bands), len(table)))


def _pivoted(table: _Rows, grouper: int) -> _Rows:
    """Rows that differ only in the label of this grouper become one, with each column once for each label."""
    title, labels, names = table.labels[grouper]
    table = replace(table, labels=[one for place, one in enumerate(table.labels) if place != grouper])
    if not table.has_cells.any():  # Without any label, the plain columns at least say that there are no cells.
        return table
    # The rows of zones without cells have a NULL that is no label.
    filled = slice(None) if table.has_cells.all() else table.has_cells
    label_of_row = ranks(labels[filled])
    new_rows = _merged_rows(table)
    label_count, row_count = int(label_of_row.max()) + 1, int(new_rows.max()) + 1
    _check_pivot(title, label_count, label_count * len(table.columns), row_count)

    examples = _one_of_each(label_of_row, label_count)
    distinct = labels[filled][examples]
    endings = _as_endings(distinct)
    label_names = [None] * label_count if names is None else python_values(names[filled][examples])
    largest = _largest_label(table, filled, label_of_row, distinct)
    places = label_of_row, new_rows[filled]
    is_absent = np.ones((label_count, row_count), bool)
    is_absent[places] = False
    columns = []
    for column in table.columns:
        spread = np.zeros(is_absent.shape, column.values.dtype)
        spread[places] = column.values[filled]
        for label, (ending, name) in enumerate(zip(endings, label_names)):
            values = with_nulls(spread[label], is_absent[label]) if math.isnan(column.if_absent) else spread[label]
            of_label = column._replace(
                title=f"{column.title}_{ending}",
                values=values,
                is_of_minor_label=label != largest,
                alias=f"{column.title} ({name})" if name else None,
            )
            columns.append(of_label)
    return table.take(_one_of_each(new_rows, row_count), columns)


def _merged_rows(table: _Rows) -> np.ndarray:
    """For each row, the place of its zone, labels and band among the distinct such combinations."""
    numbers = table.zone_of_row.astype(np.int64)  # Every zone has a row, so these have no gaps.
    for labels in table.labels:
        places = ranks(labels.values)
        numbers = ranks(numbers * (places.max() + 1) + places)
    if table.band_of_row is not None:  # Every group has every band.
        numbers = numbers * (table.band_of_row.max() + 1) + table.band_of_row
    return numbers


def _one_of_each(numbers: np.ndarray, count: int) -> np.ndarray:
    """For each number below `count`, an index at which it stands."""
    indexes = np.empty(count, np.int64)
    indexes[numbers] = np.arange(len(numbers))
    return indexes


def _largest_label(table: _Rows, filled: slice | np.ndarray, label_of_row: np.ndarray, labels: np.ndarray) -> int:
    """The place among the `labels` of the one with the largest area, or the most cells. NULL comes last."""
    cells, areas = (one.values[filled] for one in table.columns if one.quantity in (_Quantity.CELLS, _Quantity.AREA))
    sizes = np.bincount(label_of_row, cells if np.isnan(areas).any() else areas)
    is_null = [label is None for label in python_values(labels)]
    return int(np.where(is_null, -1, sizes).argmax())


def _as_endings(labels: np.ndarray) -> list[str]:
    """Distinct labels as people write them, or with all their digits if only that tells them apart."""
    values = python_values(labels)
    short = [_short(value) for value in values]
    if len(set(short)) == len(short):
        return short
    return [repr(value).removesuffix(".0") if isinstance(value, float) else text for value, text in zip(values, short)]


def _short(label: object) -> str:
    if not isinstance(label, float):
        return "null" if label is None else str(label)
    is_float32_fraction = math.isfinite(label) and not label.is_integer() and float(np.float32(label)) == label
    if is_float32_fraction:  # So that it is 0.1, and not 0.100000001490116.
        return str(np.float32(label))
    return f"{label + 0.0:.15g}"  # Adding 0 drops the sign of -0.


def _as_contents(table: _Rows, result: ZonalResult, band_rows: BandRows | None) -> Contents:
    zones = result.zones
    # Scripts know the titles of numbers and bands in advance, so those of zones and labels give way.
    columns = dict(zip(distinct_names(column.title for column in table.columns), table.columns))
    band_keys = _band_keys(table, band_rows)
    level_keys = [] if not zones or zones.levels is None else [_Key("level", zones.levels[table.zone_of_row], True)]
    taken = [*columns, *(key.title for key in level_keys + band_keys)]
    keys = _retitled(_group_keys(table, zones), taken) + band_keys
    after_fields = len(zones.columns) if zones else 0
    keys[after_fields:after_fields] = level_keys
    contents = {key.title: key.values for key in keys} | {title: one.values for title, one in columns.items()}

    dimensions = {}
    if zones and zones.are_features:  # Their attributes need not tell them apart.
        (title,) = distinct_names(["feature"], contents)
        dimensions[title] = table.zone_of_row + 1
    dimensions.update({key.title: key.values for key in keys if key.is_dimension})
    totals = frozenset(title for title, column in columns.items() if column.is_total)
    geometries = zones.geometries.take(table.zone_of_row) if zones and zones.geometries else None

    theme = None
    if zones and geometries:
        theme = Theme(_headline(columns, result.has_areas))
        if zones.count < len(table) and table.labels:
            theme = _theme_of_labels(table, keys[after_fields + len(level_keys)].title, columns, result.has_areas)
        elif zones.count < len(table):
            theme = theme._replace(caption=f"{theme.title} of the last band")
    aliases = {title: column.alias for title, column in columns.items() if column.alias}
    return Contents(contents, dimensions, totals, geometries, theme, aliases)


def _group_keys(table: _Rows, zones: Zones | None) -> list[_Key]:
    keys = []
    if zones:
        for title, per_zone in zones.columns.items():
            keys.append(_Key(title, per_zone[table.zone_of_row], is_dimension=not zones.are_features))
    for labels in table.labels:
        keys.append(_Key(labels.title, labels.values, is_dimension=True))
        if labels.names is not None:
            keys.append(_Key(f"{labels.title}_label", labels.names, is_dimension=False))
    return keys


def _band_keys(table: _Rows, band_rows: BandRows | None) -> list[_Key]:
    if band_rows is None:
        return []
    return [
        _Key(title, per_band[table.band_of_row], is_dimension=title == band_rows.dimension)
        for title, per_band in band_rows.columns.items()
    ]


def _retitled(keys: list[_Key], taken: list[str]) -> list[_Key]:
    titles = distinct_names((key.title for key in keys), taken)
    return [key._replace(title=title) for key, title in zip(keys, titles)]


def _headline(columns: dict[str, _Column], has_areas: bool) -> str:
    """A mean comes first, since a map of sums mostly shows which zones are large."""
    quantities = [_Quantity.STATISTIC, _Quantity.SHARE, _Quantity.AREA if has_areas else _Quantity.CELLS]
    suitable = [
        title for title, column in columns.items() if column.quantity in quantities and not column.is_of_minor_label
    ]
    return min(suitable, key=lambda title: (not columns[title].is_mean, quantities.index(columns[title].quantity)))


def _theme_of_labels(table: _Rows, title: str, columns: dict[str, _Column], has_areas: bool) -> Theme:
    """By the first grouper, whose column has this title. Each zone shows its largest row."""
    quantity = _Quantity.AREA if has_areas else _Quantity.CELLS
    size_title = next(title for title, column in columns.items() if column.quantity is quantity)
    sizes, labels = columns[size_title].values, table.labels[0]
    largest = np.zeros(table.zone_of_row.max() + 1)
    np.maximum.at(largest, table.zone_of_row, sizes)
    rows = np.flatnonzero(sizes == largest[table.zone_of_row])
    _, examples = np.unique(ranks(labels.values[rows]), return_index=True)
    values = python_values(labels.values[rows[examples]])
    names = [None] * len(values) if labels.names is None else labels.names[rows[examples]].tolist()
    named = {value: name or _short(value) for value, name in zip(values, names)}
    return Theme(title, f"largest {title}", named, size_title)
