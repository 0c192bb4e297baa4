"""A zonal result as a table: its rows and columns in the layout that the user asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..engine import groups
from ..engine.tiling import BandStack
from ..errors import TerraburnError
from ..feedback import Feedback
from ..parameters import BAND_LAYOUTS, Options, choice, is_empty, switch
from ..rasters.band import Band
from ..statistics import Statistic
from ..tables.columns import Contents, distinct_names, python_values, ranks, with_nulls
from ..tables.destination import TableDestination
from ..tables.write import check_table
from .groupers import Grouper, Labels
from .inputs import place_of_grouper, titles_of
from .result import BandResult, ZonalResult, Zones

if TYPE_CHECKING:
    from .zones import ZonesPlan


## BAND_LAYOUT 'rows': which bands of the value rasters share a row, and the columns that say which they are.


@dataclass(frozen=True)
class BandRows:
    titles: Sequence[str]  # Of the value rasters.
    columns: Mapping[str, np.ndarray]  # With an entry for each row of a group.
    dimension: str  # The column that best tells those rows apart.

    @property
    def count(self) -> int:
        return len(self.columns["band"])


def plan_band_rows(values: BandStack, feedback: Feedback) -> BandRows:
    sources = [raster.source for raster in values.rasters]
    if not sources:
        raise TerraburnError("BAND_LAYOUT 'rows' lays out the bands of value rasters. Give VALUES, or use 'columns'.")
    bands = {title: source.bands for title, source in zip(titles_of(sources), sources)}
    if len({len(own) for own in bands.values()}) > 1:
        counts = ", ".join(f"'{title}' has {len(own):,}" for title, own in bands.items())
        raise TerraburnError(
            f"BAND_LAYOUT 'rows' needs equally many bands in each value raster, but {counts}. Choose them with BANDS, "
            "or use 'columns'."
        )
    times = _common_times(bands, feedback)
    columns = {"band": np.array([band.number for band in sources[0].bands], np.int64)}
    if any(times):
        columns["time"] = np.array(times, "M8[ms]")
    times_tell_apart = all(times) and len(np.unique(columns["time"])) == len(times)
    if not times_tell_apart:
        columns["band_name"] = np.array([_name(in_a_row) for in_a_row in zip(*bands.values())], object)
    return BandRows(list(bands), columns, "time" if times_tell_apart else "band")


def _common_times(bands: Mapping[str, Sequence[Band]], feedback: Feedback) -> list[datetime | None]:
    """The time of each row, on which all rasters that have times must agree."""
    dated = [title for title, own in bands.items() if any(band.time for band in own)]
    first = (dated or list(bands))[0]
    times = [band.time for band in bands[first]]
    if not dated:
        return times
    for title, own in bands.items():
        if title not in dated:
            feedback.warn(f"'{title}' has no dates, so its bands are taken to have those of '{first}', in order.")
            continue
        for ours, theirs in zip(bands[first], own):
            if ours.time != theirs.time:
                raise TerraburnError(
                    f"BAND_LAYOUT 'rows' would put different dates in one row: {_dated(first, ours)}, and "
                    f"{_dated(title, theirs)}. Choose bands of the same dates with BANDS, or use 'columns'."
                )
    if not all(times):
        feedback.warn(
            f"{times.count(None):,} band(s) of '{first}' have no date, or one that the usual calendar lacks, such as "
            "30 February. Their time is NULL, and band_name has what is known of them."
        )
    return times


def _dated(title: str, band: Band) -> str:
    return f"band {band.number} of '{title}' is of {band.time or band.description or 'no date'}"


def _name(in_a_row: Sequence[Band]) -> str | None:
    names = dict.fromkeys(band.description for band in in_a_row if band.description)
    return " / ".join(names) or None


## The shape that the user wants the table in, checked before any work.


@dataclass(frozen=True)
class Arrangement:
    band_rows: BandRows | None  # None if each band has its own columns.
    has_shares: bool
    pivot: int | None  # The place of the grouper whose labels become columns.


def plan_arrangement(
    options: Options, values: BandStack, groupers: Sequence[Grouper], feedback: Feedback
) -> Arrangement:
    bands_are_rows = choice("BAND_LAYOUT", options.band_layout, BAND_LAYOUTS) == "rows"
    has_shares = switch("SHARES", options.shares)
    if has_shares and not groupers:
        feedback.warn("SHARES divides each zone among its labels, and without GROUPERS every share is 1.")
    pivot = None
    if not is_empty(options.pivot):
        pivot = place_of_grouper("PIVOT", str(options.pivot).strip(), [grouper.title for grouper in groupers])
    return Arrangement(plan_band_rows(values, feedback) if bands_are_rows else None, has_shares, pivot)


## A zonal table while it is being shaped. Its rows refer to zones and bands by number, and its titles may repeat.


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


## From one draft of a table to another: bands become rows, and labels become columns.


MAX_ROWS = 60_000_000
MAX_PIVOT_COLUMNS = 16_000
MAX_PIVOT_NUMBERS = 250_000_000  # At 8 bytes each.


def check_band_rows(groups: int, bands: int) -> None:
    if groups * bands > MAX_ROWS:
        raise TerraburnError(
            f"At least {groups:,} groups with {bands:,} bands each would be more than {MAX_ROWS:,} rows, which is the "
            "limit. Choose fewer bands with BANDS, or set BAND_LAYOUT to 'columns'."
        )


def with_bands_as_rows(table: Draft, raster_titles: Sequence[str], statistics: Sequence[str], bands: int) -> Draft:
    """Each row becomes one per band. All rasters have that many `bands`, and each band has those `statistics`."""
    check_band_rows(len(table), bands)
    rows = np.repeat(np.arange(len(table)), bands)
    measures = [one._replace(values=one.values[rows]) for one in table.measures if one.kind is not Kind.STATISTIC]
    by_band = [one for one in table.measures if one.kind is Kind.STATISTIC]
    per_raster = bands * len(statistics)
    for raster, title in enumerate(raster_titles):
        of_raster = by_band[raster * per_raster : (raster + 1) * per_raster]
        for place, statistic in enumerate(statistics):
            alike = of_raster[place :: len(statistics)]
            values = np.array([one.values for one in alike]).T.ravel()
            measures.append(alike[0]._replace(title=f"{title}_{statistic}", values=values))
    return replace(table.take(rows, measures), band_of_row=np.tile(np.arange(bands), len(table)))


def pivoted(table: Draft, grouper: int) -> Draft:
    """Rows that differ only in the label of this grouper become one, with a column per measure and label."""
    title, labels, names = table.labels[grouper]
    table = replace(table, labels=[one for place, one in enumerate(table.labels) if place != grouper])
    if not table.has_cells.any():  # Without any label, the plain columns at least say that there are no cells.
        return table
    # The rows of zones without cells have a NULL that is no label.
    filled = slice(None) if table.has_cells.all() else table.has_cells
    label_of_row = ranks(labels[filled])
    new_rows = _merged_rows(table)
    label_count, row_count = int(label_of_row.max()) + 1, int(new_rows.max()) + 1
    _refuse_too_large(title, label_count, label_count * len(table.measures), row_count)

    examples = _one_of_each(label_of_row, label_count)
    distinct = labels[filled][examples]
    endings = _as_endings(distinct)
    label_names = [None] * label_count if names is None else python_values(names[filled][examples])
    largest = _largest_label(table, filled, label_of_row, distinct)
    places = label_of_row, new_rows[filled]
    is_absent = np.ones((label_count, row_count), bool)
    is_absent[places] = False
    measures = []
    for measure in table.measures:
        spread = np.zeros(is_absent.shape, measure.values.dtype)
        spread[places] = measure.values[filled]
        for label, (ending, name) in enumerate(zip(endings, label_names)):
            of_label = _of_label(measure, ending, spread[label], is_absent[label])
            alias = f"{measure.title} ({name})" if name else None
            measures.append(of_label._replace(is_of_minor_label=label != largest, alias=alias))
    return table.take(_one_of_each(new_rows, row_count), measures)


def _largest_label(table: Draft, filled: slice | np.ndarray, label_of_row: np.ndarray, labels: np.ndarray) -> int:
    """The place among the `labels` of the one with the largest area, or the most cells. NULL comes last."""
    cells, areas = (one.values[filled] for one in table.measures if one.kind in (Kind.CELLS, Kind.AREA))
    sizes = np.bincount(label_of_row, cells if np.isnan(areas).any() else areas)
    is_null = [label is None for label in python_values(labels)]
    return int(np.where(is_null, -1, sizes).argmax())


def _of_label(measure: Measure, ending: str, values: np.ndarray, is_absent: np.ndarray) -> Measure:
    """`values` are 0 where the label is absent."""
    if math.isnan(measure.if_absent):
        values = with_nulls(values, is_absent)
    return measure._replace(title=f"{measure.title}_{ending}", values=values)


def _merged_rows(table: Draft) -> np.ndarray:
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


def _refuse_too_large(title: str, labels: int, columns: int, rows: int) -> None:
    if columns > MAX_PIVOT_COLUMNS or columns * rows > MAX_PIVOT_NUMBERS:
        raise TerraburnError(
            f"PIVOT of '{title}' would turn {labels:,} label(s) into {columns:,} columns of {rows:,} row(s), and the "
            f"limit is {MAX_PIVOT_COLUMNS:,} columns and {MAX_PIVOT_NUMBERS:,} numbers. Classify it with BINS, keep "
            "fewer labels with GROUP_VALUES, ask for fewer bands or statistics, or clear PIVOT."
        )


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


## A zonal result as a table: its draft is shaped as the user asked, and the columns then get their titles.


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


## The limit on a table's rows, as a limit on its groups, so that a run can be refused long before it has the table.


MANY_BANDS = 100


class RowLimit:
    """Picklable. A group that has been found is sure to be in the table, so no check can refuse one that would fit."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._band_rows = arrangement.band_rows.count if arrangement.band_rows else 0

    @property
    def most_groups(self) -> int:
        return MAX_ROWS // self._band_rows if self._band_rows else groups.MAX_GROUPS

    @property
    def is_worth_a_pass(self) -> bool:
        """Whether to count the groups before any value is read. With many bands, few fit, and counting adds little."""
        return self._band_rows >= MANY_BANDS

    def check_zones(self, count: int) -> None:
        """Each zone has its rows, even if it has no cells."""
        check_band_rows(count, self._band_rows)

    def check(self, group_count: int) -> None:
        groups.check_count(group_count)
        check_band_rows(group_count, self._band_rows)
