"""The table that zonal statistics and the regions report return."""

from __future__ import annotations

import importlib
import os
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from .feedback import Feedback
from .tables.columns import ranks
from .writing.staging import Stage, staged
from .writing.table_file import Geometries, table_destination, write_table


class Table:
    """Named numpy columns of one length. NULL is NaN in floats, None in text and masked in integers."""

    def __init__(
        self,
        columns: dict[str, np.ndarray],
        inputs: Collection[str],
        warnings: list[str],
        dimensions: Mapping[str, np.ndarray] | None = None,
        geometries: Geometries | None = None,
    ) -> None:
        self.warnings = warnings
        self._columns, self._inputs, self._geometries = columns, inputs, geometries
        self._dimensions = dimensions or {"row": np.arange(len(self))}

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise KeyError(f"No column '{name}'. The columns are: {', '.join(self._columns)}.")
        return self._columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self._columns)}>"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as CSV, GeoPackage, Parquet or another table format of GDAL's, chosen by the extension."""
        with staged([table_destination("The path", path, self._inputs, self._geometries is not None)]) as (stage,):
            self._write(stage, Feedback())

    def to_pandas(self) -> Any:
        """A DataFrame. Integer columns that hold NULL get pandas' nullable types."""
        pandas = _optional("pandas")

        def converted(column: np.ndarray) -> Any:
            if not isinstance(column, np.ma.MaskedArray):
                return column
            nullable = pandas.arrays.BooleanArray if column.dtype == bool else pandas.arrays.IntegerArray
            return nullable(column.data, np.ma.getmaskarray(column))

        return pandas.DataFrame({name: converted(column) for name, column in self._columns.items()})

    def to_xarray(self) -> Any:
        """A Dataset with a dimension per zone field and grouper, and a sparse.COO variable per numeric column."""
        xarray, sparse = _optional("xarray"), _optional("sparse")
        places, coordinates = [], {}
        for name, column in self._dimensions.items():
            places.append(ranks(column))
            labels = column[np.unique(places[-1], return_index=True)[1]]
            coordinates[name] = _with_nan(labels)
        shape = tuple(map(len, coordinates.values()))
        variables = {}
        for name, column in self._columns.items():
            if name not in coordinates and column.dtype.kind in "iuf":
                values = _with_nan(column)
                # A combination that does not occur has no cells, area, count or sum, and no mean at all.
                adds_up = values.dtype.kind != "f" or name in ("cells", "area_m2") or name.endswith(("_count", "_sum"))
                fill = 0 if adds_up else np.nan
                array = sparse.COO(np.array(places), values, shape, has_duplicates=False, sorted=True, fill_value=fill)
                variables[name] = (list(coordinates), array)
        return xarray.Dataset(variables, coordinates)

    def _write(self, stage: Stage, feedback: Feedback) -> None:
        write_table(stage, self._columns, self._geometries, feedback)


def _with_nan(column: np.ndarray) -> np.ndarray:
    return np.ma.filled(column.astype(float), np.nan) if np.ma.is_masked(column) else np.ma.getdata(column)


def _optional(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"This conversion needs the Python package {name}. Install it with pip or conda.") from error
