"""Writing a table to a file. CSV and GeoPackage are written in bulk, and GDAL converts the latter to other formats.

A job gets a `table_destination` while it plans, may `check_table` before it has the numbers, and ends by `write_table`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import writing
from ..outputs.staging import Stage
from .columns import Contents, FieldType, Geometries, field_type, nulls, python_values
from .convert import DRAFT_LAYER, convert, dry_run
from .destination import TableDestination, refuse_losing_layers
from .geopackage import MOST_COLUMNS, key_of, new_key_of, write_geopackage

ROWS_PER_CHUNK = 32_768
GEOMETRY_BYTES_PER_CHUNK = 2**25
MANY_REPEATED_BYTES = 10**8  # Of geometries that several rows have.
MOST_REPEATED_BYTES = 10**9  # In a format that is converted, which happens in memory.
MOST_WARNINGS = 10
_ROW_LIMITS = {"XLSX": 1_048_575, "ODS": 1_048_575}
_LOWER_CASE_DRIVERS = ("ESRI Shapefile", "MapInfo File")
_CSVT_TYPES = {
    FieldType.BOOLEAN: "Integer(Boolean)",
    FieldType.INTEGER: "Integer64",
    FieldType.REAL: "Real",
    FieldType.TEXT: "String",
    FieldType.BINARY: "String",
    FieldType.DATE: "Date",
    FieldType.DATE_TIME: "DateTime",
}


def table_destination(parameter: str, path: object, inputs: Iterable[str], spatial: bool) -> TableDestination:
    destination = TableDestination(parameter, path, inputs)
    suffix = destination.path.suffix
    if destination.driver in _LOWER_CASE_DRIVERS and not suffix.islower():
        raise TerraburnError(f"{parameter}: GDAL names such files in lower case. End the name in {suffix.lower()}.")
    if not spatial and suffix == ".shp":
        raise TerraburnError(f"{parameter}: a shapefile needs geometries, and this table has none. Use .gpkg or .dbf.")
    return destination


def check_table(destination: TableDestination, table: Contents) -> list[str]:
    """Refuse a table that cannot be written there, and return warnings of what the format loses.

    Only its titles, the types of its columns and its geometries count, so a job can ask before it has the numbers.
    """
    if destination.driver == "CSV":
        destination.refuse_input(destination.path.with_suffix(".csvt"))
        return []
    if len(table.columns) > MOST_COLUMNS:
        raise TerraburnError(
            f"{destination.parameter} would have {len(table.columns):,} columns, but only a .csv can have more than "
            f"{MOST_COLUMNS:,}. Write one, or ask for fewer bands, statistics, fields or labels of PIVOT."
        )
    if destination.is_geopackage:
        return []
    if destination.path.suffix == ".shp" and not table.geometries:  # It will have some, which are not known yet.
        table = replace(table, geometries=Geometries([], ""))
    sample = dry_run(_with_uniform_geometries(table), destination)
    with writing(str(destination.path)):
        destination.refuse_replacing({name: partial(bytes, content) for name, content in sample.files.items()})
    refuse_losing_layers(destination, destination.driver, sample.layers)
    return sample.warnings


def write_table(stage: Stage, table: Contents, feedback: Feedback) -> None:
    destination = stage.destination
    if not isinstance(destination, TableDestination):
        raise TypeError("The stage of a table is made from a `table_destination`.")
    driver = destination.driver
    rows = table.row_count
    if rows > _ROW_LIMITS.get(driver, rows):
        raise TerraburnError(
            f"'{stage.name}' would have {rows:,} rows, more than a spreadsheet holds. Write a .gpkg or .csv instead."
        )
    if driver != "CSV":
        table = _with_uniform_geometries(table)
    warnings = check_table(destination, table)
    if table.geometries and driver != "CSV":
        _check_repeats(table.geometries, stage.name, destination.is_converted, feedback)
    if driver == "MapInfo File" and any(nulls(column).any() for column in table.columns.values()):
        warnings.append("MapInfo has no NULL, so it holds 0 or empty text there. A .gpkg keeps them.")
    if driver == "ODS":
        table = replace(table, columns={name: _without_formulas(column) for name, column in table.columns.items()})
    if destination.is_hidden_by_others:
        warnings.append(f"It keeps its other layers, so open this table as '{destination.source}'.")

    feedback.phase("Writing the table", 0.45 if destination.is_converted else 0.9)
    with writing(stage.name):
        if driver == "CSV":
            _write_csv_with_types(stage.path, table, feedback)
        else:
            warnings += _write_through_geopackage(stage, destination, table, feedback)
    for warning in list(dict.fromkeys(warnings))[:MOST_WARNINGS]:
        feedback.warn(f"{stage.path.name}: {warning}")


def chunks(rows: int, feedback: Feedback, geometries: Geometries | None = None) -> Iterator[slice]:
    """The rows in slices, with the progress reported before each. Large geometries make the slices shorter."""
    starts = set(range(0, rows, ROWS_PER_CHUNK))
    if geometries:
        chunk_of_row = np.cumsum(geometries.byte_counts) // GEOMETRY_BYTES_PER_CHUNK
        starts.update((np.flatnonzero(np.diff(chunk_of_row)) + 1).tolist())
    edges = [*sorted(starts), rows]
    for start, stop in zip(edges, edges[1:]):
        feedback.advance(start / rows)
        yield slice(start, stop)


def _check_repeats(geometries: Geometries, name: str, is_converted: bool, feedback: Feedback) -> None:
    repeated = geometries.repeated_bytes()
    problem = f"'{name}' repeats each geometry in all of its rows, which takes {repeated / 1e6:,.0f} MB"
    cure = "Give each zone one row with PIVOT, or turn KEEP_GEOMETRY off and join the table to the zones."
    if is_converted and repeated > MOST_REPEATED_BYTES:
        raise TerraburnError(f"{problem}. Only a .gpkg can take that much. {cure}")
    if repeated > MANY_REPEATED_BYTES:
        feedback.warn(f"{problem}. {cure}")


def _write_through_geopackage(
    stage: Stage, destination: TableDestination, table: Contents, feedback: Feedback
) -> list[str]:
    """Returns GDAL's warnings."""
    draft = stage.scratch / "table"  # No extension until it is whole.
    layer = destination.layer if destination.is_geopackage else DRAFT_LAYER
    key = key_of(table) if destination.is_geopackage else new_key_of(table)  # Converting drops the key.
    write_geopackage(draft, layer, table, chunks(table.row_count, feedback, table.geometries), key)
    if destination.is_geopackage:
        draft.rename(stage.path)
        return []
    feedback.phase("Converting the table", 0.9)
    return convert(draft.rename(draft.with_suffix(".gpkg")), table, destination, stage.finished, feedback.advance)


def _with_uniform_geometries(table: Contents) -> Contents:
    return replace(table, geometries=table.geometries and table.geometries.uniform())


def _without_formulas(column: np.ndarray) -> np.ndarray:
    """GDAL's ODS driver takes text that begins like this for a formula."""
    if column.dtype.kind != "O":
        return column
    return np.array([f"'{item}" if str(item).startswith("of:=") else item for item in column], object)


def _write_csv_with_types(path: Path, table: Contents, feedback: Feedback) -> None:
    """GDAL and QGIS take the column types from the .csvt."""
    with path.open("wb") as file:
        write_csv(file, table, feedback)
    types = [_CSVT_TYPES[field_type(column)] for column in table.columns.values()]
    path.with_suffix(".csvt").write_text(",".join(types) + "\n", encoding="utf-8")


def write_csv(file: BinaryIO, table: Contents, feedback: Feedback) -> None:
    """In UTF-8, and without geometries.

    Formatting a column at a time is about 5 times as fast as OGR feature by feature, and 1.6 times as fast as its
    WriteArrowBatch. It also keeps every float exactly, where OGR rounds to 15 digits.
    """
    ends = [","] * (len(table.columns) - 1) + ["\n"]
    file.write((",".join(map(_csv_text, table.columns)) + "\n").encode())
    for chunk in chunks(table.row_count, feedback):
        fields = [_csv_fields(column[chunk], end) for column, end in zip(table.columns.values(), ends)]
        file.write("".join(np.column_stack(fields).ravel().tolist()).encode())


def _csv_fields(column: np.ndarray, end: str) -> np.ndarray:
    """Each entry as text, followed by `end`."""
    if column.dtype.kind == "O":
        return np.array([_csv_text(item) + end for item in column], object)
    # Labels and counts repeat, so each distinct value is formatted once.
    distinct, places = np.unique(np.ma.getdata(column), return_inverse=True)
    if distinct.dtype == bool:
        distinct = distinct.astype(np.uint8)
    formatted = np.array([f"{value}{end}" for value in python_values(distinct)], object)[places]
    formatted[nulls(column)] = end
    return formatted


def _csv_text(item: str | bytes | datetime | None) -> str:
    if item is None:
        return ""
    text = item.hex() if isinstance(item, bytes) else str(item)
    looks_like_a_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]?[\d.]*", text)
    if looks_like_a_formula:  # A spreadsheet would run it.
        text = "'" + text
    needs_quotes = not text or re.search(r'[",;\r\n\t]', text)  # Empty text without them would be NULL.
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text
