"""A table as a GeoPackage. GDAL makes the empty layer, and the rows go in through SQLite, which is much faster."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..earth.crs import as_reference
from ..errors import TerraburnError
from ..guard import closed, collected_warnings
from ..sql import quoted
from ..tables.columns import FieldType, distinct_names, field_type, python_values
from ..tables.contents import Contents
from ..tables.geometries import Geometries

SQL_VARIABLES = 999  # What every SQLite allows in one statement.
MOST_COLUMNS = 1998  # SQLite's 2,000, less the key and the geometry.
_LITTLE_ENDIAN_FLAG, _EMPTY_FLAG = 0x01, 0x10  # In the header of a geometry.
_OPTIONAL = 2  # What a GeoPackage says of Z or M if only some geometries have it.
_OGR_TYPES = {
    FieldType.BOOLEAN: ogr.OFTInteger,
    FieldType.INTEGER: ogr.OFTInteger64,
    FieldType.REAL: ogr.OFTReal,
    FieldType.TEXT: ogr.OFTString,
    FieldType.BINARY: ogr.OFTBinary,
    FieldType.DATE: ogr.OFTDate,
    FieldType.DATE_TIME: ogr.OFTDateTime,
}


def write_geopackage(path: Path, name: str, table: Contents, chunks: Iterable[slice]) -> None:
    """A new file with one layer of this name. The table's geometries must be `uniform`."""
    geometries = table.geometries
    # From these, GDAL learns which of the format's extensions to declare.
    create_geopackage(str(path), name, table, geometries.examples if geometries else [])
    _, geometry_title = _own_titles(table)

    with closing(sqlite3.connect(path)) as database, database:
        # The file is a draft, which is thrown away if anything fails.
        database.execute("PRAGMA journal_mode=OFF")
        database.execute("PRAGMA synchronous=OFF")
        with _without_triggers(database, name):  # Counting row by row in a trigger would double the time.
            _remove_examples(database, name)
            for chunk in chunks:
                values = {title: _sql_values(column[chunk]) for title, column in table.columns.items()}
                if geometries:
                    values[geometry_title] = _blobs(database, geometries, chunk)
                _insert(database, name, values)
            database.execute("UPDATE gpkg_ogr_contents SET feature_count=?", [table.row_count])
        if geometries:
            _declare_optional_coordinates(database, geometries)


def create_geopackage(path: str, name: str, table: Contents, examples: Iterable[bytes | None]) -> None:
    """A file with the table's columns, and in place of its rows one for each example, with 1 for every number."""
    geometries = table.geometries
    key_title, geometry_title = _own_titles(table)
    # The spatial index's triggers call functions that only GDAL's own connection has.
    options = [f"FID={key_title}", f"GEOMETRY_NAME={geometry_title}", "SPATIAL_INDEX=NO"]
    driver = gdal.GetDriverByName("GPKG")
    with collected_warnings(), closed(driver.Create(path, 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        reference = as_reference(geometries.crs) if geometries and geometries.crs else None
        geometry_type = geometries.common_type() if geometries else ogr.wkbNone
        layer = dataset.CreateLayer(name, reference, geometry_type, options)
        kinds = [field_type(column) for column in table.columns.values()]
        for title, kind in zip(table.columns, kinds):
            field = ogr.FieldDefn(title, _OGR_TYPES[kind])
            if kind is FieldType.BOOLEAN:
                field.SetSubType(ogr.OFSTBoolean)
            layer.CreateField(field)
        for wkb in examples:
            feature = ogr.Feature(layer.GetLayerDefn())
            if wkb:
                feature.SetGeometry(_example(wkb))
            for place, kind in enumerate(kinds):
                if kind in (FieldType.INTEGER, FieldType.REAL):
                    feature.SetField(place, 1)
            layer.CreateFeature(feature)


def _example(wkb: bytes) -> ogr.Geometry:
    """GDAL fails to note an extent that is not finite, so an empty geometry of its type stands in for such a one."""
    geometry = ogr.CreateGeometryFromWkb(wkb)
    if not np.isfinite(geometry.GetEnvelope()).all():
        geometry.Empty()
    return geometry


def _own_titles(table: Contents) -> list[str]:
    """Those of the key and of the geometry."""
    return distinct_names(["fid", "geom"], table.columns)


@contextmanager
def _without_triggers(database: sqlite3.Connection, table: str) -> Iterator[None]:
    query = "SELECT name, sql FROM sqlite_master WHERE type='trigger' AND tbl_name=?"
    triggers = database.execute(query, [table]).fetchall()
    for name, _ in triggers:
        database.execute(f"DROP TRIGGER {quoted(name)}")
    yield
    for _, definition in triggers:
        database.execute(definition)


def _remove_examples(database: sqlite3.Connection, table: str) -> None:
    database.execute(" ".join(["DELETE FROM", quoted(table)]))
    database.execute("DELETE FROM sqlite_sequence")
    database.execute("UPDATE gpkg_contents SET min_x=NULL, min_y=NULL, max_x=NULL, max_y=NULL")


def _declare_optional_coordinates(database: sqlite3.Connection, geometries: Geometries) -> None:
    types = geometries.types()
    if len(set(map(ogr.GT_HasZ, types))) > 1:
        database.execute("UPDATE gpkg_geometry_columns SET z=?", [_OPTIONAL])
    if len(set(map(ogr.GT_HasM, types))) > 1:
        database.execute("UPDATE gpkg_geometry_columns SET m=?", [_OPTIONAL])


def _insert(database: sqlite3.Connection, table: str, columns: dict[str, list[object]]) -> None:
    """Many rows to a statement, which is twice as fast."""
    titles = ",".join(map(quoted, columns))
    start = " ".join(["INSERT INTO", quoted(table), f"({titles}) VALUES"])
    one_row = f"({','.join('?' * len(columns))})"
    values = list(chain.from_iterable(zip(*columns.values())))
    values_per_statement = max(SQL_VARIABLES // len(columns), 1) * len(columns)
    for first in range(0, len(values), values_per_statement):
        some = values[first : first + values_per_statement]
        row_count = len(some) // len(columns)
        database.execute(start + ",".join([one_row] * row_count), some)


def _blobs(database: sqlite3.Connection, geometries: Geometries, rows: slice) -> list[object]:
    """A GeoPackage's geometry is WKB after a header, here of version 0, little-endian and without an envelope."""
    (srs_id,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
    header = struct.pack("<2sBBi", b"GP", 0, _LITTLE_ENDIAN_FLAG, srs_id)
    empty_header = struct.pack("<2sBBi", b"GP", 0, _LITTLE_ENDIAN_FLAG | _EMPTY_FLAG, srs_id)
    wkbs = geometries.wkbs[rows]
    blobs: list[object] = [header + wkb if wkb else None for wkb in wkbs]
    if geometries.empty:
        for place, wkb in enumerate(wkbs):
            if wkb in geometries.empty:
                blobs[place] = empty_header + wkb
    return blobs


def _sql_values(column: np.ndarray) -> list[object]:
    if column.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(column).tolist()]
    if field_type(column) is FieldType.DATE_TIME:
        return [moment and _moment_text(moment) for moment in column]
    if column.dtype == np.uint64 and column.max(initial=0) >= 2**63:
        raise TerraburnError(f"The label {column.max()} is too large for this format's integers. Write a .csv instead.")
    return python_values(column)


def _moment_text(moment: datetime) -> str:
    """The only time zone that a GeoPackage may have is UTC."""
    if moment.tzinfo:
        moment = moment.astimezone(timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
