"""A table as a file. CSV and GeoPackage are written in bulk, and GDAL converts a GeoPackage to other formats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import collected_warnings, gdal_progress, writing
from ..tables.columns import nulls
from ..tables.contents import Contents
from .csv_file import write_csv
from .drivers import writable_driver
from .geopackage import write_geopackage
from .staging import Destination, Stage

ROWS_PER_CHUNK = 32_768
MOST_WARNINGS = 10
_ROW_LIMITS = {"XLSX": 1_048_575, "ODS": 1_048_575}
_LOWER_CASE_DRIVERS = ("ESRI Shapefile", "MapInfo File")
# FlatGeobuf's index takes no row without a geometry, and would change the rows' order.
_LAYER_OPTIONS = {"ESRI Shapefile": ["ENCODING=UTF-8"], "FlatGeobuf": ["SPATIAL_INDEX=NO"]}


def table_destination(parameter: str, path: object, inputs: Iterable[str], spatial: bool) -> Destination:
    destination = Destination(parameter, path, inputs)
    suffix = destination.path.suffix
    if _driver(destination) in _LOWER_CASE_DRIVERS and not suffix.islower():
        raise TerraburnError(f"{parameter}: GDAL names such files in lower case. End the name in {suffix.lower()}.")
    if not spatial and suffix == ".shp":
        raise TerraburnError(f"{parameter}: a shapefile needs geometries, and this table has none. Use .gpkg or .dbf.")
    return destination


def write_table(stage: Stage, table: Contents, feedback: Feedback) -> None:
    driver = _driver(stage.destination)
    rows = table.row_count
    if rows > _ROW_LIMITS.get(driver, rows):
        raise TerraburnError(
            f"'{stage.name}' would have {rows:,} rows, more than a spreadsheet holds. Write a .gpkg or .csv instead."
        )
    if driver == "MapInfo File" and any(nulls(column).any() for column in table.columns.values()):
        feedback.warn(f"{stage.path.name}: MapInfo has no NULL, so it holds 0 or empty text there. A .gpkg keeps them.")
    if driver == "ODS":
        table = replace(table, columns={name: _without_formulas(column) for name, column in table.columns.items()})

    feedback.phase("Writing the table", 0.9 if driver in ("CSV", "GPKG") else 0.45)
    with writing(stage.name):
        if driver == "CSV":
            write_csv(stage.path, table.columns, chunks(rows, feedback))
            return
        draft = stage.scratch / "table"  # No extension until it is whole.
        write_geopackage(draft, stage.path.stem, table, chunks(rows, feedback))
        if driver == "GPKG":
            draft.rename(stage.path)
        else:
            _convert(draft.rename(draft.with_suffix(".gpkg")), stage.path, driver, feedback)


def chunks(rows: int, feedback: Feedback) -> Iterator[slice]:
    """The rows in slices, with the progress reported before each."""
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


def _convert(package: Path, target: Path, driver: str, feedback: Feedback) -> None:
    feedback.phase("Converting the table", 0.9)
    with gdal_progress(feedback.advance) as callback, collected_warnings() as warnings:
        options = gdal.VectorTranslateOptions(
            ["-unsetFid"], format=driver, layerCreationOptions=_LAYER_OPTIONS.get(driver, []), callback=callback
        )
        gdal.VectorTranslate(str(target), str(package), options=options)
    for warning in warnings[:MOST_WARNINGS]:
        feedback.warn(f"{target.name}: {warning}")


def _without_formulas(column: np.ndarray) -> np.ndarray:
    """GDAL's ODS driver takes text that begins like this for a formula."""
    if column.dtype.kind != "O":
        return column
    return np.array([f"'{item}" if str(item).startswith("of:=") else item for item in column], object)
