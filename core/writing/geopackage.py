"""A table as a GeoPackage. GDAL makes the empty layer, and the rows go in through SQLite, which is much faster."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..earth.crs import as_reference
from ..errors import TerraburnError
from ..guard import closed, collected_warnings
from ..tables.columns import FieldType, distinct_names, field_type, python_values
from ..tables.contents import Contents

SQL_VARIABLES = 999  # What every SQLite allows in one statement.
_RESERVED_PREFIXES = ("gpkg", "sqlite_", "rtree_")
_OGR_TYPES = {
    FieldType.BOOLEAN: ogr.OFTInteger,
    FieldType.INTEGER: ogr.OFTInteger64,
    FieldType.REAL: ogr.OFTReal,
    FieldType.TEXT: ogr.OFTString,
    FieldType.DATE: ogr.OFTDate,
    FieldType.DATE_TIME: ogr.OFTDateTime,
}


def write_geopackage(path: Path, name: str, table: Contents, chunks: Iterable[slice]) -> None:
    """A new file with one layer of this name."""
    if name.lower().startswith(_RESERVED_PREFIXES):
        name = "_" + name
    key_title, geometry_title = distinct_names(["fid", "geom"], table.columns)
    _create_layer(path, name, table, key_title, geometry_title)

    with closing(sqlite3.connect(path)) as database, database:
        # The file is a draft, which is thrown away if anything fails.
        database.execute("PRAGMA journal_mode=OFF")
        database.execute("PRAGMA synchronous=OFF")
        with _without_triggers(database, name):  # Counting row by row in a trigger would double the time.
            for chunk in chunks:
                values = {title: _sql_values(column[chunk]) for title, column in table.columns.items()}
                if table.geometries:
                    values[geometry_title] = _blobs(database, table.geometries.wkbs[chunk])
                _insert(database, name, values)
            database.execute("UPDATE gpkg_ogr_contents SET feature_count=?", [table.row_count])


def _create_layer(path: Path, name: str, table: Contents, key_title: str, geometry_title: str) -> None:
    geometries = table.geometries
    # The spatial index's triggers call functions that only GDAL's own connection has.
    options = [f"FID={key_title}", f"GEOMETRY_NAME={geometry_title}", "SPATIAL_INDEX=NO"]
    driver = gdal.GetDriverByName("GPKG")
    with collected_warnings(), closed(driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        reference = as_reference(geometries.crs) if geometries and geometries.crs else None
        geometry_type = geometries.common_type() if geometries else ogr.wkbNone
        layer = dataset.CreateLayer(name, reference, geometry_type, options)
        for title, column in table.columns.items():
            field = ogr.FieldDefn(title, _OGR_TYPES[field_type(column)])
            if field_type(column) is FieldType.BOOLEAN:
                field.SetSubType(ogr.OFSTBoolean)
            layer.CreateField(field)


@contextmanager
def _without_triggers(database: sqlite3.Connection, table: str) -> Iterator[None]:
    query = "SELECT name, sql FROM sqlite_master WHERE type='trigger' AND tbl_name=?"
    triggers = database.execute(query, [table]).fetchall()
    for name, _ in triggers:
        database.execute(f"DROP TRIGGER {_quoted(name)}")
    yield
    for _, definition in triggers:
        database.execute(definition)


def _insert(database: sqlite3.Connection, table: str, columns: dict[str, list[object]]) -> None:
    """Many rows to a statement, which is twice as fast."""
    titles = ",".join(map(_quoted, columns))
    start = " ".join(["INSERT INTO", _quoted(table), f"({titles}) VALUES"])
    one_row = f"({','.join('?' * len(columns))})"
    values = list(chain.from_iterable(zip(*columns.values())))
    values_per_statement = max(SQL_VARIABLES // len(columns), 1) * len(columns)
    for first in range(0, len(values), values_per_statement):
        some = values[first : first + values_per_statement]
        row_count = len(some) // len(columns)
        database.execute(start + ",".join([one_row] * row_count), some)


def _blobs(database: sqlite3.Connection, wkbs: Sequence[bytes | None]) -> list[object]:
    """A GeoPackage's geometry is WKB after a header, here of version 0, little-endian and without an envelope."""
    (srs_id,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
    header = struct.pack("<2sBBi", b"GP", 0, 1, srs_id)
    return [header + wkb if wkb else None for wkb in wkbs]


def _sql_values(column: np.ndarray) -> list[object]:
    if column.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(column).tolist()]
    if column.dtype == np.uint64 and column.max(initial=0) >= 2**63:
        raise TerraburnError(f"The label {column.max()} is too large for this format's integers. Write a .csv instead.")
    return python_values(column)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
