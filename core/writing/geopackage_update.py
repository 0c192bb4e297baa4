"""Replacing layers of a GeoPackage that exists with those of a draft.

The file is changed in place, in one SQLite transaction. A changed copy could not take its place, since a program that
has the file open, as QGIS may, would go on reading and writing the old one.
"""

from __future__ import annotations

import errno
import os
import sqlite3
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..sql import quoted

SECONDS_TO_WAIT = 10  # For another program that is reading or writing the file.
_SYSTEMS = "gpkg_spatial_ref_sys"
_WKT2 = "definition_12_063"  # The column that an extension adds to that table. Another adds `epoch`.
_UNDEFINED = "undefined"
_FIRST_OWN_SRS_ID = 100_000  # Lower numbers are taken for EPSG codes.
_Row = Mapping[str, object]


@contextmanager
def replacing_layers(path: Path, draft: Path) -> Iterator[None]:
    """Give the file the draft's layers in place of any with their names. Changes the draft.

    The work is done on entering, and is committed only if the block ends well. Otherwise the file stays as it was.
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
        index = f"rtree_{name}_{column}"
        if _is_spatial_index(database, name, column):
            database.execute(_sql("DROP TABLE IF EXISTS main.{}", index))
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
            _insert(database, register, dict(row))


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
    _insert(database, _SYSTEMS, {_WKT2: _UNDEFINED, **system, "srs_id": srs_id})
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
        _insert(database, _SYSTEMS, {_WKT2: wkt2_by_meaning.get(_meaning(system), _UNDEFINED), **system})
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


def _insert(database: sqlite3.Connection, table: str, row: _Row) -> None:
    """Put into a table of the file those of the row's values for which it has a column."""
    titles = [title for title in _columns(database, "main", table) if title in row]
    start = _sql("INSERT INTO main.{}", table)
    statement = f"{start} ({','.join(map(quoted, titles))}) VALUES ({','.join('?' * len(titles))})"
    database.execute(statement, [row[title] for title in titles])


def _sql(template: str, *names: str) -> str:
    return template.format(*map(quoted, names))
