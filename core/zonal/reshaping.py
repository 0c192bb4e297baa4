"""From one draft of a table to another: bands become rows, and labels become columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import TerraburnError
from ..tables.columns import python_values, ranks, with_nulls
from .draft import Draft, Kind, Measure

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
