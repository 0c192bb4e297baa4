"""What a file holds that an output is to be written to, so that nothing but the earlier output is lost."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ..errors import TerraburnError
from ..guard import guarded, without_exceptions
from .geopackage_update import SECONDS_TO_WAIT
from .staging import Destination

TABLE_KINDS = ("features", "attributes", "aspatial")
_RASTER_KINDS = ("tiles", "2d-gridded-coverage")
_MOST_NAMES = 5  # In a message.
# Have GDAL list the plain tables of a database too, and leave no file beside a GML. With @, other drivers ignore them.
_OPEN_OPTIONS = ["@LIST_ALL_TABLES=YES", "@WRITE_GFS=NO"]
_OWN_TABLES = """
    SELECT name, CASE type WHEN 'view' THEN type ELSE coalesce(data_type, 'other') END
    FROM sqlite_master LEFT JOIN gpkg_contents ON name = table_name COLLATE NOCASE
    WHERE type IN ('table', 'view') AND name != 'ogr_empty_table'
    AND (data_type IS NOT NULL OR NOT (name GLOB 'gpkg_*' OR name GLOB 'rtree_*' OR name GLOB 'sqlite_*'))
"""


class _Held(NamedTuple):
    layers: list[str]
    rasters: list[str]  # If the file is a collection of them.
    is_raster: bool


def geopackage_tables(path: Path) -> dict[str, str] | None:
    """The kind of each table that is not the format's own: a data type of the standard, "view" or "other".

    None if there is no database, and so nothing to keep.
    """
    if not path.is_file() or not path.stat().st_size:
        return None
    cure = "Close it in other programs. If it is damaged, delete it or choose another name."
    with (
        guarded(f"add to the GeoPackage '{path}'", cure),
        closing(sqlite3.connect(path, timeout=SECONDS_TO_WAIT)) as database,
    ):
        try:
            return dict(database.execute(_OWN_TABLES))
        except sqlite3.DatabaseError as error:
            if "not a database" in str(error):
                return None
            raise


def same_name(first: str, second: str) -> bool:
    """SQLite and GDAL ignore the case of ASCII letters only."""
    return first.encode(errors="replace").lower() == second.encode(errors="replace").lower()


def open_tables(path: str, driver: str) -> gdal.Dataset:
    return gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, [driver], _OPEN_OPTIONS)


def layer_names(dataset: gdal.Dataset) -> list[str]:
    """Without the tables that the format keeps for itself."""
    indexes = [index for index in range(dataset.GetLayerCount()) if not dataset.IsLayerPrivate(index)]
    return [dataset.GetLayer(index).GetName() for index in indexes]


def refuse_losing_layers(destination: Destination, driver: str, new_layers: Collection[str]) -> None:
    """For a table that replaces a whole file."""
    capabilities = gdal.GetDriverByName(driver).GetMetadata()
    if gdal.DCAP_MULTIPLE_VECTOR_LAYERS in capabilities or gdal.DCAP_RASTER in capabilities:
        held = _held(destination.path, driver)
        others = [name for name in held.layers if name not in new_layers]
        _refuse_losing(destination, others + held.rasters + (["a raster"] if held.is_raster else []))


def refuse_losing_rasters(destination: Destination, driver: str, table_name: str | None) -> None:
    """For a raster, which always replaces a whole file. `table_name` is the creation option RASTER_TABLE."""
    path = destination.path
    if path.suffix.lower() == ".gpkg":
        own_name = table_name or path.stem
        tables = geopackage_tables(path) or {}
        others = [name for name, kind in tables.items() if kind not in _RASTER_KINDS or not same_name(name, own_name)]
        _refuse_losing(destination, others)
    else:
        held = _held(path, driver)
        # Where nobody can add a layer, one that is there belongs to the raster, like the tracking list of a BAG.
        takes_layers = gdal.DCAP_CREATE_LAYER in gdal.GetDriverByName(driver).GetMetadata()
        _refuse_losing(destination, held.rasters + (held.layers if takes_layers else []))


def _held(path: Path, driver: str) -> _Held:
    """A file that is missing, or that the driver cannot read, holds nothing."""
    with without_exceptions(gdal), gdal.quiet_errors():
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_RASTER, [driver], _OPEN_OPTIONS)
        if dataset is None:
            return _Held([], [], is_raster=False)
        with dataset:
            is_raster = dataset.RasterCount > 0
            rasters = [] if is_raster else [name.rpartition(":")[2] for name, _ in dataset.GetSubDatasets()]
            return _Held(layer_names(dataset), rasters, is_raster)


def _refuse_losing(destination: Destination, names: list[str]) -> None:
    if names:
        listed = ", ".join(names[:_MOST_NAMES]) + (" and more" if len(names) > _MOST_NAMES else "")
        raise TerraburnError(
            f"{destination.parameter} would replace all of '{destination.path}', which also holds {listed}. "
            "Choose another file, or delete this one first."
        )
