"""A table as a layer of a GeoPackage: writing a new file, and replacing layers in one that holds others already."""

from __future__ import annotations

import errno
import os
import sqlite3
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..gdal_utils import closed, collected_warnings, quoted, translating_errors
from ..geo.crs import as_reference
from .columns import Contents, FieldType, Geometries, distinct_names, field_type, python_values

MOST_COLUMNS = 1998  # SQLite's 2,000, less the key and the geometry.
SECONDS_TO_WAIT = 10  # For another program that is reading or writing the file.
_SQL_VARIABLES = 999  # What every SQLite allows in one statement.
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
_SYSTEMS = "gpkg_spatial_ref_sys"
_WKT2 = "definition_12_063"  # The column that an extension adds to that table. Another adds `epoch`.
_UNDEFINED = "undefined"
_FIRST_OWN_SRS_ID = 100_000  # Lower numbers are taken for EPSG codes.
_OWN_TABLES = """
    SELECT name, CASE type WHEN 'view' THEN type ELSE coalesce(data_type, 'other') END
    FROM sqlite_master LEFT JOIN gpkg_contents ON name = table_name COLLATE NOCASE
    WHERE type IN ('table', 'view') AND name != 'ogr_empty_table'
    AND (data_type IS NOT NULL OR NOT (name GLOB 'gpkg_*' OR name GLOB 'rtree_*' OR name GLOB 'sqlite_*'))
"""

_Row = Mapping[str, object]


def geopackage_tables(path: Path) -> dict[str, str] | None:
    """The kind of each table that is not the format's own: a data type of the standard, "view" or "other".

    None if there is no database, and so nothing to keep.
    """
    if not path.is_file() or not path.stat().st_size:
        return None
    cure = "Close it in other programs. If it is damaged, delete it or choose another name."
    with (
        translating_errors(f"add to the GeoPackage '{path}'", cure),
        closing(sqlite3.connect(path, timeout=SECONDS_TO_WAIT)) as database,
    ):
        try:
            return dict(database.execute(_OWN_TABLES))
        except sqlite3.DatabaseError as error:
            if "not a database" in str(error):
                return None
            raise


def write_geopackage(path: Path, name: str, table: Contents, chunks: Iterable[slice], key_title: str) -> None:
    """A new file with one layer of this name. The table's geometries must be `uniform`.

    GDAL makes the empty layer, and the rows go in through SQLite. That is about 10 times as fast as OGR feature by
    feature. OGR's WriteArrowBatch is no faster, and needs pyarrow to make its batches.
    """
    geometries = table.geometries
    # From these, GDAL learns which of the format's extensions to declare.
    create_geopackage(str(path), name, table, geometries.examples if geometries else [], key_title)
    geometry_title = _geometry_title(table)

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


def create_geopackage(path: str, name: str, table: Contents, examples: Iterable[bytes | None], key_title: str) -> None:
    """A file with the table's columns, and in place of its rows one for each example, with 1 for every number."""
    geometries = table.geometries
    # The spatial index's triggers call functions that only GDAL's own connection has.
    options = [f"FID={key_title}", f"GEOMETRY_NAME={_geometry_title(table)}", "SPATIAL_INDEX=NO"]
    driver = gdal.GetDriverByName("GPKG")
    with collected_warnings(), closed(driver.Create(path, 0, 0, 0, gdal.GDT_Unknown)) as dataset:
        reference = as_reference(geometries.crs) if geometries and geometries.crs else None
        geometry_type = geometries.common_type() if geometries else ogr.wkbNone
        layer = dataset.CreateLayer(name, reference, geometry_type, options)
        kinds = {title: field_type(column) for title, column in table.columns.items() if title != key_title}
        for title, kind in kinds.items():
            field = ogr.FieldDefn(title, _OGR_TYPES[kind])
            if kind is FieldType.BOOLEAN:
                field.SetSubType(ogr.OFSTBoolean)
            layer.CreateField(field)
        for wkb in examples:
            feature = ogr.Feature(layer.GetLayerDefn())
            if wkb:
                feature.SetGeometry(_example(wkb))
            for place, kind in enumerate(kinds.values()):
                if kind in (FieldType.INTEGER, FieldType.REAL):
                    feature.SetField(place, 1)
            layer.CreateFeature(feature)


def _example(wkb: bytes) -> ogr.Geometry:
    """GDAL fails to note an extent that is not finite, so an empty geometry of its type stands in for such a one."""
    geometry = ogr.CreateGeometryFromWkb(wkb)
    if not np.isfinite(geometry.GetEnvelope()).all():
        geometry.Empty()
    return geometry


def key_of(table: Contents) -> str:
    """The title of a layer's key. The `fid` of the user's features stays the key, if it rises from row to row."""
    for title, column in table.columns.items():
        if title.lower() == "fid" and column.dtype.kind == "i" and not np.ma.is_masked(column):
            ids = np.ma.getdata(column)
            if (ids[:1] >= 0).all() and (ids[1:] > ids[:-1]).all():
                return title
    return new_key_of(table)


def new_key_of(table: Contents) -> str:
    """The title of a key that is none of the table's columns."""
    has_fid = any(title.lower() == "fid" for title in table.columns)
    (title,) = distinct_names(["row_id" if has_fid else "fid"], table.columns)
    return title


def _geometry_title(table: Contents) -> str:
    (title,) = distinct_names(["geom"], table.columns)
    return title


@contextmanager
def _without_triggers(database: sqlite3.Connection, table: str) -> Iterator[None]:
    query = "SELECT name, sql FROM sqlite_master WHERE type='trigger' AND tbl_name=?"
    triggers = database.execute(query, [table]).fetchall()
    for name, _ in triggers:
        database.execute(_sql("DROP TRIGGER {}", name))
    yield
    for _, definition in triggers:
        database.execute(definition)


def _remove_examples(database: sqlite3.Connection, table: str) -> None:
    database.execute(_sql("DELETE FROM {}", table))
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
    start = _sql("INSERT INTO {}", table) + f" ({titles}) VALUES"
    one_row = f"({','.join('?' * len(columns))})"
    values: list[object] = [None] * sum(map(len, columns.values()))
    for place, column in enumerate(columns.values()):
        values[place :: len(columns)] = column
    values_per_statement = max(_SQL_VARIABLES // len(columns), 1) * len(columns)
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


@contextmanager
def replacing_layers(path: Path, draft: Path) -> Iterator[None]:
    """Give the file the draft's layers in place of any with their names. Changes the draft.

    The work is done on entering, and is committed only if the block ends well. Otherwise the file stays as it was.

    The file is changed in place, in one SQLite transaction. A changed copy could not take its place, since a program
    that has the file open, as QGIS may, would go on reading and writing the old one.
    """
    _require_room_to_roll_back(path)
    with closing(sqlite3.connect(path, timeout=SECONDS_TO_WAIT, isolation_level=None)) as database:
        database.row_factory = sqlite3.Row
        database.execute("ATTACH ? AS draft", [str(draft)])
        database.execute("PRAGMA draft.synchronous=OFF")  # Which also keeps it out of the file's journal.
        database.execute("PRAGMA secure_delete=OFF")  # Wiping the earlier layer would take as long as writing it.
        try:
            database.execute("BEGIN EXCLUSIVE")  # With a weaker lock, a reader could still make the commit fail.
            for (name,) in database.execute("SELECT table_name FROM draft.gpkg_contents ORDER BY rowid").fetchall():
                _replace(database, name)
            yield
            database.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                database.rollback()
                # After a failed write, SQLite restores the file only when it is next read.
                database.execute("SELECT count(*) FROM main.sqlite_master").fetchall()
            raise


def _require_room_to_roll_back(path: Path) -> None:
    """A limit like `ulimit -f` forbids all writing beyond it, so a file that is already larger cannot be restored."""
    if sys.platform != "win32":
        import resource

        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if limit != resource.RLIM_INFINITY and path.stat().st_size > limit:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def _replace(database: sqlite3.Connection, name: str) -> None:
    earlier = database.execute("SELECT rowid FROM main.gpkg_contents WHERE table_name=? COLLATE NOCASE", [name])
    places = earlier.fetchall()
    _remove_layer(database, name)
    _share_crs(database, name)
    # Titles must differ, and another layer may have this name as its title.
    database.execute(
        "UPDATE draft.gpkg_contents SET identifier=NULL "
        "WHERE table_name=? AND identifier IN (SELECT identifier FROM main.gpkg_contents)",
        [name],
    )
    _copy_registrations(database, name)
    for (place,) in places:  # A reader that is given no layer name takes the first, so the order must stay.
        database.execute("UPDATE main.gpkg_contents SET rowid=? WHERE table_name=?", [place, name])

    database.execute(_definition(database, name))
    database.execute(_sql("INSERT INTO main.{0} SELECT * FROM draft.{0}", name))
    triggers = database.execute("SELECT sql FROM draft.sqlite_master WHERE type='trigger' AND tbl_name=?", [name])
    for (definition,) in triggers.fetchall():
        database.execute(definition)


def _remove_layer(database: sqlite3.Connection, name: str) -> None:
    for column in _columns(database, "main", name):
        if _is_spatial_index(database, name, column):
            database.execute(_sql("DROP TABLE IF EXISTS main.{}", f"rtree_{name}_{column}"))
    database.execute(_sql("DROP TABLE IF EXISTS main.{}", name))
    for register in _registers(database, "main"):
        database.execute(_sql("DELETE FROM main.{} WHERE table_name=? COLLATE NOCASE", register), [name])


def _is_spatial_index(database: sqlite3.Connection, table: str, column: str) -> bool:
    """Its name does not tell, since `rtree_a_b_geom` may belong to the table `a` or to `a_b`."""
    if not _columns(database, "main", "gpkg_extensions"):
        return False
    query = (
        "SELECT 1 FROM main.gpkg_extensions WHERE extension_name='gpkg_rtree_index' "
        "AND table_name=? COLLATE NOCASE AND column_name=? COLLATE NOCASE"
    )
    return bool(database.execute(query, [table, column]).fetchall())


def _copy_registrations(database: sqlite3.Connection, table: str) -> None:
    """Copy what the draft's own tables say of a table."""
    for register in _registers(database, "draft"):
        rows = database.execute(_sql("SELECT * FROM draft.{} WHERE table_name=?", register), [table]).fetchall()
        if rows and not _columns(database, "main", register):
            database.execute(_definition(database, register))
        for row in rows:
            _insert_from_draft(database, register, dict(row))


def _share_crs(database: sqlite3.Connection, name: str) -> None:
    """Have the file know the layer's CRS, and the draft call it by the number that it has there."""
    query = "SELECT column_name, srs_id FROM draft.gpkg_geometry_columns WHERE table_name=?"
    for column, draft_id in database.execute(query, [name]).fetchall():
        srs_id = _number_in_file(database, _systems(database, "draft")[draft_id])
        if srs_id == draft_id:
            continue
        database.execute("UPDATE draft.gpkg_contents SET srs_id=? WHERE table_name=?", [srs_id, name])
        database.execute("UPDATE draft.gpkg_geometry_columns SET srs_id=? WHERE table_name=?", [srs_id, name])
        # Each geometry has the number too, in its bytes 5 to 8.
        renumber = _sql("UPDATE draft.{0} SET {1}=CAST(substr({1}, 1, 4) || ? || substr({1}, 9) AS BLOB)", name, column)
        database.execute(renumber, [struct.pack("<i", srs_id)])


def _number_in_file(database: sqlite3.Connection, system: _Row) -> int:
    """The number of a CRS, which is added to the file if it is new there."""
    known = _systems(database, "main")
    for srs_id, other in known.items():
        if _meaning(other) == _meaning(system):
            return srs_id
    if system.keys() - set(_columns(database, "main", _SYSTEMS)):
        _extend_systems(database, known)
    srs_id = int(str(system["srs_id"]))
    if srs_id in known:
        srs_id = max(_FIRST_OWN_SRS_ID, max(known) + 1)
    _insert_from_draft(database, _SYSTEMS, {_WKT2: _UNDEFINED, **system, "srs_id": srs_id})
    return srs_id


def _meaning(system: _Row) -> tuple[object, ...]:
    """Equal for two entries of one CRS."""
    if str(system["organization"]).upper() == "EPSG":
        return system["organization_coordsys_id"], system.get("epoch")
    return system["definition"], system.get(_WKT2, _UNDEFINED), system.get("epoch")


def _extend_systems(database: sqlite3.Connection, known: Mapping[int, _Row]) -> None:
    """Give the file's table of CRSs the draft's columns, which a CRS with an epoch or without a WKT 1 needs."""
    wkt2_by_meaning = {_meaning(system): system[_WKT2] for system in _systems(database, "draft").values()}
    database.execute(_sql("DROP TABLE main.{}", _SYSTEMS))
    database.execute(_definition(database, _SYSTEMS))
    for system in known.values():
        _insert_from_draft(database, _SYSTEMS, {_WKT2: wkt2_by_meaning.get(_meaning(system), _UNDEFINED), **system})
    if _columns(database, "main", "gpkg_extensions"):
        database.execute("DELETE FROM main.gpkg_extensions WHERE table_name=?", [_SYSTEMS])
    _copy_registrations(database, _SYSTEMS)


def _systems(database: sqlite3.Connection, schema: str) -> dict[int, _Row]:
    return {row["srs_id"]: dict(row) for row in database.execute(_sql("SELECT * FROM {}.{}", schema, _SYSTEMS))}


def _registers(database: sqlite3.Connection, schema: str) -> list[str]:
    """The format's own tables that have rows about other tables."""
    query = _sql("SELECT name FROM {}.sqlite_master WHERE type='table' AND name GLOB 'gpkg_*'", schema)
    return [name for (name,) in database.execute(query).fetchall() if "table_name" in _columns(database, schema, name)]


def _columns(database: sqlite3.Connection, schema: str, table: str) -> list[str]:
    """There are none if there is no such table."""
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])]


def _definition(database: sqlite3.Connection, table: str) -> str:
    """The statement that creates a table of the draft in the file."""
    query = "SELECT sql FROM draft.sqlite_master WHERE type='table' AND name=?"
    ((definition,),) = database.execute(query, [table]).fetchall()
    return str(definition)


def _insert_from_draft(database: sqlite3.Connection, table: str, row: _Row) -> None:
    """Put into a table of the file those of the row's values for which it has a column."""
    titles = [title for title in _columns(database, "main", table) if title in row]
    start = _sql("INSERT INTO main.{}", table)
    statement = f"{start} ({','.join(map(quoted, titles))}) VALUES ({','.join('?' * len(titles))})"
    database.execute(statement, [row[title] for title in titles])


def _sql(template: str, *names: str) -> str:
    return template.format(*map(quoted, names))
