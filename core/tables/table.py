"""The table that a script gets, and how it becomes an object of pandas, geopandas or xarray.

Those packages are optional, and are imported only when they are needed.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Collection
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from osgeo import ogr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import translating_errors
from ..geo.geometry import linear_wkb
from ..outputs.staging import staged
from .columns import Contents, distinct_names, ranks
from .write import table_destination, write_table

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame
    from xarray import Dataset


class Table:
    """Named numpy columns of one length. NULL is NaN in floats, None in text and masked in integers."""

    def __init__(self, contents: Contents, inputs: Collection[str], warnings: list[str]) -> None:
        """`inputs` are the files that `write` must not overwrite."""
        self.warnings = warnings
        self._contents = contents
        self._in_numpy = contents.in_utc()  # What a script gets, while files keep the time zones.
        self._inputs = inputs

    @property
    def columns(self) -> list[str]:
        return list(self._contents.columns)

    def __len__(self) -> int:
        return self._contents.row_count

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(f"No column '{name}'. The columns are: {', '.join(self.columns)}.")
        return self._in_numpy.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self._contents.columns

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self.columns)}>"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as CSV, GeoPackage, Parquet or another table format of GDAL's, chosen by the extension.

        In a GeoPackage it replaces one layer, named as in `file.gpkg|layername=name`, or else as the file.
        """
        destination = table_destination("The path", path, self._inputs, spatial=self._contents.geometries is not None)
        with staged([destination]) as (stage,):
            write_table(stage, self._contents, Feedback())

    def to_pandas(self) -> DataFrame:
        """A DataFrame. Integer columns that hold NULL get pandas' nullable types."""
        return _as_data_frame(self._in_numpy)

    def to_geopandas(self) -> GeoDataFrame:
        """As `to_pandas`, with the table's geometries. Curves become short lines."""
        return _as_geo_data_frame(self._in_numpy)

    def to_xarray(self) -> Dataset:
        """A Dataset with a dimension per zone field and grouper, and a sparse.COO variable per numeric column."""
        return _as_dataset(self._in_numpy)


def contents_of(table: Table) -> Contents:
    """For the plugin's own sinks. It is no method, since those of `Table` are all public."""
    return table._contents


def _as_data_frame(table: Contents) -> DataFrame:
    pandas = _optional_package("pandas")

    def converted(column: np.ndarray) -> object:
        if not isinstance(column, np.ma.MaskedArray):
            return column
        nullable = pandas.arrays.BooleanArray if column.dtype == bool else pandas.arrays.IntegerArray
        return nullable(column.data, np.ma.getmaskarray(column))

    return pandas.DataFrame({name: converted(column) for name, column in table.columns.items()})


def _as_geo_data_frame(table: Contents) -> GeoDataFrame:
    if table.geometries is None:
        raise TerraburnError(
            "This table has no geometries. Run zonal statistics with ZONES and KEEP_GEOMETRY (keep_geometry=True), "
            "or use to_pandas()."
        )
    geopandas = _optional_package("geopandas")
    # The rows of a zone share one object, which is read once.
    places = {wkb: place for place, wkb in enumerate(dict.fromkeys(table.geometries.wkbs))}
    readable = np.array([_for_geos(wkb) if wkb else None for wkb in places], object)
    distinct = geopandas.GeoSeries.from_wkb(readable, crs=table.geometries.crs or None, on_invalid="warn")
    frame = _as_data_frame(table)
    (title,) = distinct_names(["geometry"], table.columns)
    frame[title] = distinct.array.take([places[wkb] for wkb in table.geometries.wkbs])
    return geopandas.GeoDataFrame(frame, geometry=title)


def _for_geos(wkb: bytes) -> bytes:
    """shapely has no curves, and no rings that are left open."""
    with translating_errors("read a geometry"):
        geometry = ogr.CreateGeometryFromWkb(linear_wkb(wkb))
        geometry.CloseRings()
        return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))


def _as_dataset(table: Contents) -> Dataset:
    xarray = _optional_package("xarray")
    sparse = _optional_package("sparse")
    dimensions = table.dimensions or {"row": np.arange(table.row_count)}
    positions = np.array([ranks(labels) for labels in dimensions.values()])  # Of each row, along each dimension.
    coordinates = {}
    for (name, labels), along in zip(dimensions.items(), positions):
        _, first_rows = np.unique(along, return_index=True)
        coordinates[name] = _with_nan(labels[first_rows])
    shape = tuple(len(labels) for labels in coordinates.values())

    order = np.lexsort(positions[::-1])  # Bands need not be in the order of their times.
    positions = positions[:, order]

    variables = {}
    for name, column in table.columns.items():
        if name not in coordinates and column.dtype.kind in "iuf":
            values = _with_nan(column)[order]
            can_be_unknown = values.dtype.kind == "f" and name not in table.totals
            fill = np.nan if can_be_unknown else 0
            array = sparse.COO(positions, values, shape, has_duplicates=False, sorted=True, fill_value=fill)
            variables[name] = (list(coordinates), array)
    return xarray.Dataset(variables, coordinates)


def _with_nan(column: np.ndarray) -> np.ndarray:
    """xarray has no masks, so integers that hold NULL become floats."""
    if np.ma.is_masked(column):
        return np.ma.filled(column.astype(float), np.nan)
    return np.ma.getdata(column)


def _optional_package(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"This conversion needs the Python package {name}. Install it with pip or conda.") from error
