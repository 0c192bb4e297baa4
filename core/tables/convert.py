"""A table in any of GDAL's formats, converted from a GeoPackage, and the dry run that tells what a format can hold.

Many drivers do not notice a write that fails, and leave a file that is cut short. So GDAL writes to memory only, and
Python, which notices, copies the files to the disk.
"""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal, ogr

from ..feedback import Advance
from ..gdal_utils import VirtualFile, collected_warnings, gdal_progress, translating_errors, without_exceptions
from .columns import Contents
from .destination import TableDestination, layer_names, open_tables
from .geopackage import create_geopackage, new_key_of

DRAFT_LAYER = "draft"  # GDAL cannot convert a layer with a very long name, but can give it one.
# FlatGeobuf's index takes no row without a geometry, and would change the rows' order.
_ARGUMENTS_BY_DRIVER = {"ESRI Shapefile": ["-lco", "ENCODING=UTF-8"], "FlatGeobuf": ["-lco", "SPATIAL_INDEX=NO"]}
# These have Z and M for all geometries of a layer or for none, and would lose or garble those of a mixed one.
_DRIVERS_OF_ONE_DIMENSION = ("FlatGeobuf", "GML")
_DRIVERS_THAT_NEED_A_DISK = ("netCDF", "FITS")  # Their own libraries do the writing, and report what fails.
_BYTES_PER_COPY = 2**24


def convert(package: Path, table: Contents, destination: TableDestination, folder: Path, advance: Advance) -> list[str]:
    """Write the files of the table, which `package` holds as DRAFT_LAYER, into `folder`. Returns GDAL's warnings."""
    with _folder_for(destination.driver) as written:
        with _holding(destination):
            warnings = _translate(str(package), table, destination, written, advance)
        for name in gdal.ReadDirRecursive(written) or []:
            if name.endswith("/"):
                (folder / name).mkdir()
            else:
                with (folder / name).open("wb") as file, closing(_pieces_of(f"{written}/{name}")) as pieces:
                    file.writelines(pieces)
    return warnings


class DryRun(NamedTuple):
    """What became of a few rows that stand for a table."""

    files: dict[str, bytes]  # A folder has no bytes.
    layers: list[str]
    warnings: list[str]


def dry_run(table: Contents, destination: TableDestination) -> DryRun:
    """Convert a row for each kind of geometry and read it back. Raises if the format cannot do it."""
    geometries = table.geometries
    examples: list[bytes | None] = [None]
    if geometries:
        examples = [*geometries.examples, *sorted(geometries.empty)[:1]]
        if not examples or None in geometries.wkbs:
            examples.append(None)
    with _holding(destination), _memory_folder() as drafts, _folder_for(destination.driver) as written:
        package = f"{drafts}/table.gpkg"
        create_geopackage(package, DRAFT_LAYER, table, examples, new_key_of(table))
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


def _holding(destination: TableDestination) -> AbstractContextManager[None]:
    """For work in memory, where a failure is the format's and not the disk's."""
    action = f"write {destination.parameter} '{destination.path}', since {destination.driver} cannot hold this table"
    return translating_errors(action, "Write a .gpkg instead.")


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


def _pieces_of(source: str) -> Generator[bytes, None, None]:
    size = gdal.VSIStatL(source).size
    with VirtualFile(source) as file:
        for start in range(0, size, _BYTES_PER_COPY):
            yield file.read(min(_BYTES_PER_COPY, size - start))
