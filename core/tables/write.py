"""A table as a file. CSV and GeoPackage are written in bulk, and GDAL converts a GeoPackage to other formats."""

from __future__ import annotations

import re
import tempfile
import uuid
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..feedback import Advance, Feedback
from ..gdal_utils import collected_warnings, gdal_progress, guarded, without_exceptions, writing
from ..outputs.staging import Stage
from .columns import Contents, FieldType, Geometries, field_type, nulls, python_values
from .destination import TableDestination, layer_names, open_tables, refuse_losing_layers
from .geopackage import MOST_COLUMNS, create_geopackage, write_geopackage

## A table as CSV, formatted a column at a time.


_CSVT_TYPES = {
    FieldType.BOOLEAN: "Integer(Boolean)",
    FieldType.INTEGER: "Integer64",
    FieldType.REAL: "Real",
    FieldType.TEXT: "String",
    FieldType.BINARY: "String",
    FieldType.DATE: "Date",
    FieldType.DATE_TIME: "DateTime",
}


def write_csv(path: Path, columns: Mapping[str, np.ndarray], chunks: Iterable[slice]) -> None:
    """Also writes the .csvt from which GDAL and QGIS take the column types."""
    ends = [","] * (len(columns) - 1) + ["\n"]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_text, columns)) + "\n")
        for chunk in chunks:
            fields = [_formatted(column[chunk], end) for column, end in zip(columns.values(), ends)]
            file.write("".join(np.column_stack(fields).ravel().tolist()))
    types = [_CSVT_TYPES[field_type(column)] for column in columns.values()]
    path.with_suffix(".csvt").write_text(",".join(types) + "\n", encoding="utf-8")


def _formatted(column: np.ndarray, end: str) -> np.ndarray:
    """Each entry as text, followed by `end`."""
    if column.dtype.kind == "O":
        return np.array([_text(item) + end for item in column], object)
    # Labels and counts repeat, so each distinct value is formatted once.
    distinct, places = np.unique(np.ma.getdata(column), return_inverse=True)
    if distinct.dtype == bool:
        distinct = distinct.astype(np.uint8)
    formatted = np.array([f"{value}{end}" for value in python_values(distinct)], object)[places]
    formatted[nulls(column)] = end
    return formatted


def _text(item: str | bytes | datetime | None) -> str:
    if item is None:
        return ""
    text = item.hex() if isinstance(item, bytes) else str(item)
    looks_like_a_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]?[\d.]*", text)
    if looks_like_a_formula:  # A spreadsheet would run it.
        text = "'" + text
    needs_quotes = not text or re.search(r'[",;\r\n\t]', text)  # Empty text without them would be NULL.
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


## A table in any of GDAL's formats, converted from a GeoPackage.
##
## Many drivers do not notice a write that fails, and leave a file that is cut short. So GDAL writes to memory only, and
## Python, which notices, copies the files to the disk.


BYTES_PER_COPY = 2**24
DRAFT_LAYER = "draft"  # GDAL cannot convert a layer with a very long name, but can give it one.
# FlatGeobuf's index takes no row without a geometry, and would change the rows' order.
_ARGUMENTS_BY_DRIVER = {"ESRI Shapefile": ["-lco", "ENCODING=UTF-8"], "FlatGeobuf": ["-lco", "SPATIAL_INDEX=NO"]}
# These have Z and M for all geometries of a layer or for none, and would lose or garble those of a mixed one.
_DRIVERS_OF_ONE_DIMENSION = ("FlatGeobuf", "GML")
_DRIVERS_THAT_NEED_A_DISK = ("netCDF", "FITS")  # Their own libraries do the writing, and report what fails.


class DryRun(NamedTuple):
    """What became of a few rows that stand for a table."""

    files: dict[str, bytes]  # A folder has no bytes.
    layers: list[str]
    warnings: list[str]


def convert(package: Path, table: Contents, destination: TableDestination, folder: Path, advance: Advance) -> list[str]:
    """Write the files of the table, which `package` holds as DRAFT_LAYER, into `folder`. Returns GDAL's warnings."""
    with _folder_for(destination.driver) as written:
        with _holding(destination):
            warnings = _translate(str(package), table, destination, written, advance)
        for name in gdal.ReadDirRecursive(written) or []:
            if name.endswith("/"):
                (folder / name).mkdir()
            else:
                _copy_to_disk(f"{written}/{name}", folder / name)
    return warnings


def rehearse(table: Contents, destination: TableDestination) -> DryRun:
    """Convert a row for each kind of geometry and read it back. Raises if the format cannot do it."""
    geometries = table.geometries
    examples: list[bytes | None] = [None]
    if geometries:
        examples = [*geometries.examples, *sorted(geometries.empty)[:1]]
        if not examples or None in geometries.wkbs:
            examples.append(None)
    with _holding(destination), _memory_folder() as drafts, _folder_for(destination.driver) as written:
        package = f"{drafts}/table.gpkg"
        create_geopackage(package, DRAFT_LAYER, table, examples)
        _translate(package, table, destination, written, lambda _: None)
        names = [name for name in gdal.ReadDirRecursive(written) or [] if "/" not in name.rstrip("/")]
        files = {name.rstrip("/"): b"" if "/" in name else b"".join(_pieces_of(f"{written}/{name}")) for name in names}
        if not gdal.GetDriverByName(destination.driver).GetMetadataItem(gdal.DCAP_OPEN):
            return DryRun(files, [], [])
        with collected_warnings(), open_tables(f"{written}/{destination.path.name}", destination.driver) as dataset:
            layers = layer_names(dataset)
            rows = list(dataset.GetLayerByName(layers[0])) if layers else []
            if len(rows) != len(examples) or not _has_columns(rows[0], table):
                raise RuntimeError("it drops rows or columns")
            return DryRun(files, layers, _losses(examples, rows))


def _translate(
    package: str, table: Contents, destination: TableDestination, folder: str, advance: Advance
) -> list[str]:
    driver = destination.driver
    with (
        _memory_folder() as temporary,
        gdal.config_option("CPL_TMPDIR", temporary),  # For this thread only.
        gdal_progress(advance) as callback,
        # Without exceptions, the first failure is raised, which has the cause. The last only says that GDAL gave up.
        without_exceptions(gdal),
        collected_warnings() as warnings,
    ):
        options = gdal.VectorTranslateOptions(
            _arguments(table, driver), format=driver, layerName=destination.layer, callback=callback
        )
        converted = gdal.VectorTranslate(f"{folder}/{destination.path.name}", package, options=options)
        if converted is not None:
            converted.Close()
    if converted is None:
        raise RuntimeError(warnings[-1] if warnings else "GDAL gives no reason")
    return warnings


def _arguments(table: Contents, driver: str) -> list[str]:
    """Those of ogr2ogr."""
    arguments = ["-unsetFid", *_ARGUMENTS_BY_DRIVER.get(driver, [])]
    if "Binary" not in (gdal.GetDriverByName(driver).GetMetadataItem(gdal.DMD_CREATIONFIELDDATATYPES) or ""):
        arguments += ["-mapFieldType", "Binary=String"]
    if table.geometries and driver in _DRIVERS_OF_ONE_DIMENSION:
        kind = table.geometries.common_type()
        arguments += ["-dim", "XY" + "Z" * ogr.GT_HasZ(kind) + "M" * ogr.GT_HasM(kind)]
    if not table.geometries and driver == "SQLite":  # With a register of geometries, QGIS finds no table without any.
        arguments += ["-dsco", "METADATA=NO"]
    return arguments


def _has_columns(row: ogr.Feature, table: Contents) -> bool:
    """A format may shorten titles or add columns of its own, but must not merely number them."""
    keeps_a_title = any(row.GetFieldIndex(title) >= 0 for title in table.columns)
    return keeps_a_title and row.GetFieldCount() >= len(table.columns)


def _losses(examples: list[bytes | None], rows: list[ogr.Feature]) -> list[str]:
    """What a format that has geometries drops from them, of which GDAL says nothing."""
    losses = []
    for wkb, row in zip(examples, rows):
        written = row.GetGeometryRef()
        if not wkb or written is None or written.IsEmpty():
            continue
        given = ogr.CreateGeometryFromWkb(wkb)
        if given.Is3D() and not written.Is3D():
            losses.append("The format drops the Z of the geometries. A .gpkg keeps it.")
        if given.HasCurveGeometry(True) and not written.HasCurveGeometry(True):
            losses.append("The format has no curves, so they become short lines. A .gpkg keeps them.")
    return losses


@contextmanager
def _holding(destination: TableDestination) -> Iterator[None]:
    """For work in memory, where a failure is the format's and not the disk's."""
    action = f"write {destination.parameter} '{destination.path}', since {destination.driver} cannot hold this table"
    with guarded(action, "Write a .gpkg instead."):
        yield


def _folder_for(driver: str) -> AbstractContextManager[str]:
    """Where GDAL writes the format."""
    if driver in _DRIVERS_THAT_NEED_A_DISK:
        return tempfile.TemporaryDirectory(prefix="terraburn-")
    return _memory_folder()


@contextmanager
def _memory_folder() -> Iterator[str]:
    folder = f"/vsimem/terraburn-{uuid.uuid4().hex}"
    gdal.Mkdir(folder, 0o700)
    try:
        yield folder
    finally:
        gdal.RmdirRecursive(folder)


def _copy_to_disk(source: str, target: Path) -> None:
    with target.open("wb") as file, closing(_pieces_of(source)) as pieces:
        file.writelines(pieces)


def _pieces_of(source: str) -> Generator[bytes, None, None]:
    size = gdal.VSIStatL(source).size
    handle = gdal.VSIFOpenL(source, "rb")
    try:
        for start in range(0, size, BYTES_PER_COPY):
            yield gdal.VSIFReadL(1, min(BYTES_PER_COPY, size - start), handle)
    finally:
        gdal.VSIFCloseL(handle)


ROWS_PER_CHUNK = 32_768
GEOMETRY_BYTES_PER_CHUNK = 2**25
MANY_REPEATED_BYTES = 10**8  # Of geometries that several rows have.
MOST_REPEATED_BYTES = 10**9  # In a format that is converted, which happens in memory.
MOST_WARNINGS = 10
_ROW_LIMITS = {"XLSX": 1_048_575, "ODS": 1_048_575}
_LOWER_CASE_DRIVERS = ("ESRI Shapefile", "MapInfo File")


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
    rehearsal = rehearse(_with_uniform_geometries(table), destination)
    with writing(str(destination.path)):
        destination.refuse_replacing({name: partial(bytes, content) for name, content in rehearsal.files.items()})
    refuse_losing_layers(destination, destination.driver, rehearsal.layers)
    return rehearsal.warnings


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
            write_csv(stage.path, table.columns, chunks(rows, feedback))
        else:
            warnings += _write_through_geopackage(stage, destination, table, feedback)
    for warning in list(dict.fromkeys(warnings))[:MOST_WARNINGS]:
        feedback.warn(f"{stage.path.name}: {warning}")


def chunks(rows: int, feedback: Feedback, geometries: Geometries | None = None) -> Iterator[slice]:
    """The rows in slices, with the progress reported before each. Large geometries make the slices shorter."""
    starts = set(range(0, rows, ROWS_PER_CHUNK))
    if geometries:
        chunk_of_row = np.cumsum(geometries.byte_counts()) // GEOMETRY_BYTES_PER_CHUNK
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
    write_geopackage(draft, layer, table, chunks(table.row_count, feedback, table.geometries))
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
