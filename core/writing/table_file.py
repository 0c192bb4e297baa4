"""A table as a file. Rows go into a GeoPackage in bulk, and GDAL converts that to other formats."""

from __future__ import annotations

import os
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal, ogr

from ..earth.crs import as_reference
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import closed, collected_warnings, gdal_progress, writing
from ..tables.columns import distinct_names, nulls, python_values
from .csv_file import write_csv
from .raster_format import writable_driver
from .staging import Destination, Stage

ROWS_PER_CHUNK = 32_768
SQL_VARIABLES = 999  # What every SQLite allows in one statement.
_ROW_LIMITS = {"XLSX": 1_048_575, "ODS": 1_048_575}
_LOWER_CASE_DRIVERS = ("ESRI Shapefile", "MapInfo File")
# FlatGeobuf's index takes no row without a geometry, and would change the rows' order.
_LAYER_OPTIONS = {"ESRI Shapefile": ["ENCODING=UTF-8"], "FlatGeobuf": ["SPATIAL_INDEX=NO"]}
_FIELD_TYPES = {"b": ogr.OFTInteger, "i": ogr.OFTInteger64, "u": ogr.OFTInteger64, "f": ogr.OFTReal, "O": ogr.OFTString}


class Geometries(NamedTuple):
    wkbs: Sequence[bytes | None] | np.ndarray
    crs: str

    def types(self) -> set[int]:
        with gdal.ExceptionMgr(), ogr.ExceptionMgr():
            examples = {wkb[:5]: wkb for wkb in self.wkbs if wkb}
            return {ogr.CreateGeometryFromWkb(wkb).GetGeometryType() for wkb in examples.values()}

    def common_type(self) -> int:
        """The OGR type that covers all of them."""
        types = self.types()
        collections = {kind if ogr.GT_IsSubClassOf(kind, 7) else ogr.GT_GetCollection(kind) for kind in types}
        return int(types.pop() if len(types) == 1 else collections.pop() if len(collections) == 1 else ogr.wkbUnknown)


def table_destination(
    parameter: str, path: str | os.PathLike[str], inputs: Iterable[str], spatial: bool
) -> Destination:
    destination = Destination(parameter, path, inputs)
    suffix = destination.path.suffix
    if _driver(destination) in _LOWER_CASE_DRIVERS and not suffix.islower():
        raise TerraburnError(f"{parameter}: GDAL names such files in lower case. End the name in {suffix.lower()}.")
    if not spatial and suffix == ".shp":
        raise TerraburnError(f"{parameter}: a shapefile needs geometries, and this table has none. Use .gpkg or .dbf.")
    return destination


def write_table(stage: Stage, columns: Mapping[str, np.ndarray], shapes: Geometries | None, feedback: Feedback) -> None:
    driver, rows = _driver(stage.destination), len(next(iter(columns.values())))
    if rows > _ROW_LIMITS.get(driver, rows):
        raise TerraburnError(
            f"'{stage.name}' would have {rows:,} rows, more than a spreadsheet holds. Write a .gpkg or .csv instead."
        )
    if driver == "MapInfo File" and any(nulls(column).any() for column in columns.values()):
        feedback.warn(f"{stage.path.name}: MapInfo has no NULL, so it holds 0 or empty text there. A .gpkg keeps them.")
    feedback.phase("Writing the table", 0.9 if driver in ("CSV", "GPKG") else 0.45)
    with writing(stage.name):
        if driver == "CSV":
            write_csv(stage.path, columns, chunks(rows, feedback))
            return
        if driver == "ODS":
            columns = {name: _without_formulas(column) for name, column in columns.items()}
        package = stage.scratch / "table"  # No extension until it is whole.
        _write_geopackage(package, stage.path.stem, columns, shapes, chunks(rows, feedback))
        package = package.rename(stage.path if driver == "GPKG" else package.with_suffix(".gpkg"))
        if driver != "GPKG":
            feedback.phase("Converting the table", 0.9)
            options = _LAYER_OPTIONS.get(driver, [])
            with gdal_progress(feedback.advance) as callback, collected_warnings() as warnings:
                gdal.VectorTranslate(
                    str(stage.path),
                    str(package),
                    options=gdal.VectorTranslateOptions(
                        ["-unsetFid"], format=driver, layerCreationOptions=options, callback=callback
                    ),
                )
            for warning in warnings[:10]:
                feedback.warn(f"{stage.path.name}: {warning}")


def chunks(rows: int, feedback: Feedback) -> Iterator[slice]:
    for start in range(0, rows, ROWS_PER_CHUNK):
        feedback.advance(start / rows)
        yield slice(start, start + ROWS_PER_CHUNK)


def _driver(destination: Destination) -> str:
    driver = writable_driver(destination.path, gdal.DCAP_VECTOR)
    if driver is None:
        raise TerraburnError(
            f"{destination.parameter}: GDAL cannot write tables that end in '{destination.path.suffix}'. "
            "Use .gpkg or .csv, for example."
        )
    return driver


def _write_geopackage(
    path: Path, name: str, columns: Mapping[str, np.ndarray], shapes: Geometries | None, parts: Iterable[slice]
) -> None:
    name = "_" + name if name.lower().startswith(("gpkg", "sqlite_", "rtree_")) else name  # Reserved prefixes.
    key, geometry = distinct_names(["fid", "geom"], columns)
    driver = gdal.GetDriverByName("GPKG")
    with collected_warnings(), closed(driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        reference = as_reference(shapes.crs) if shapes and shapes.crs else None
        # The spatial index's triggers call functions that only GDAL's own connection has.
        options = [f"FID={key}", f"GEOMETRY_NAME={geometry}", "SPATIAL_INDEX=NO"]
        layer = dataset.CreateLayer(name, reference, shapes.common_type() if shapes else ogr.wkbNone, options)
        for title, column in columns.items():
            date_type = ogr.OFTDate if column.dtype == "M8[D]" else ogr.OFTDateTime
            field = ogr.FieldDefn(title, _FIELD_TYPES.get(column.dtype.kind, date_type))
            field.SetSubType(ogr.OFSTBoolean if column.dtype == bool else ogr.OFSTNone)
            layer.CreateField(field)

    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode=OFF")
        database.execute("PRAGMA synchronous=OFF")
        # Counting row by row in a trigger would double the time.
        triggers = database.execute("SELECT name, sql FROM sqlite_master WHERE type='trigger' AND tbl_name=?", [name])
        counters = triggers.fetchall()
        for trigger, _ in counters:
            database.execute(f"DROP TRIGGER {_quoted(trigger)}")
        titles = [*columns, *([geometry] if shapes else [])]
        if shapes:
            (srs,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
            header = struct.pack("<2sBBi", b"GP", 0, 1, srs)
        for part in parts:
            values = [_sql_values(column[part]) for column in columns.values()]
            values += [[header + wkb if wkb else None for wkb in shapes.wkbs[part]]] if shapes else []
            _insert(database, name, titles, values)
        database.execute("UPDATE gpkg_ogr_contents SET feature_count=?", [len(next(iter(columns.values())))])
        for _, definition in counters:
            database.execute(definition)


def _insert(database: sqlite3.Connection, table: str, titles: list[str], columns: list[list[Any]]) -> None:
    """Many rows to a statement, which is twice as fast."""
    start = " ".join(["INSERT INTO", _quoted(table), f"({','.join(map(_quoted, titles))}) VALUES"])
    row, step = f"({','.join('?' * len(titles))})", max(SQL_VARIABLES // len(titles), 1) * len(titles)
    values = list(chain.from_iterable(zip(*columns)))
    for first in range(0, len(values), step):
        some = values[first : first + step]
        database.execute(start + ",".join([row] * (len(some) // len(titles))), some)


def _without_formulas(column: np.ndarray) -> np.ndarray:
    """GDAL's ODS driver takes text that begins like this for a formula."""
    if column.dtype.kind != "O":
        return column
    return np.array([f"'{item}" if str(item).startswith("of:=") else item for item in column], object)


def _sql_values(column: np.ndarray) -> list[Any]:
    if column.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(column).tolist()]
    if column.dtype == np.uint64 and column.max(initial=0) >= 2**63:
        raise TerraburnError(f"The label {column.max()} is too large for this format's integers. Write a .csv instead.")
    return python_values(column)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
