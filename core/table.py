"""The table that zonal statistics and the regions report return to a script."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from .feedback import Feedback
from .geo_data_frame import as_geo_data_frame
from .tables.contents import Contents
from .tables.conversions import as_data_frame, as_dataset
from .writing.staging import staged
from .writing.table_file import table_destination, write_table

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
        self._in_numpy = contents.without_zones()  # What a script gets, while files keep the zones.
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
        return as_data_frame(self._in_numpy)

    def to_geopandas(self) -> GeoDataFrame:
        """As `to_pandas`, with the geometries of a burn's report or of KEEP_GEOMETRY. Curves become short lines."""
        return as_geo_data_frame(self._in_numpy)

    def to_xarray(self) -> Dataset:
        """A Dataset with a dimension per zone field and grouper, and a sparse.COO variable per numeric column."""
        return as_dataset(self._in_numpy)


def contents_of(table: Table) -> Contents:
    """For the plugin's own sinks. It is no method, since those of `Table` are all public."""
    return table._contents
