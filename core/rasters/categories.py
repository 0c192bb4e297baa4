"""The names that a raster gives to its classes."""

from __future__ import annotations

import os

from osgeo import gdal

from ..guard import reading
from .gdal_raster import Raster

Category = tuple[float, float, str]  # Lowest and highest stored value, and the name.


def read_categories(raster: Raster) -> list[Category]:
    """From the band's category names, else its attribute table, else an ArcGIS table beside the file."""
    with raster.handle() as dataset:
        band = dataset.GetRasterBand(raster.bands[0].number)
        named: list[Category] = [(value, value, name) for value, name in enumerate(band.GetCategoryNames() or [])]
        categories = named or _from_table(band.GetDefaultRAT()) or _from_dbf(raster.path + ".vat.dbf")
    return sorted(category for category in categories if category[2])


def _from_table(table: gdal.RasterAttributeTable | None) -> list[Category]:
    if table is None:
        return []
    columns = range(table.GetColumnCount())
    usage = {table.GetUsageOfCol(column): column for column in reversed(columns)}
    titles = {table.GetNameOfCol(column).lower(): column for column in columns}
    texts = [column for column in columns if table.GetTypeOfCol(column) == gdal.GFT_String]
    if not texts:
        return []
    name = usage[gdal.GFU_Name] if usage.get(gdal.GFU_Name) in texts else texts[0]
    value = usage.get(gdal.GFU_MinMax, titles.get("value"))
    binned, first, step = table.GetLinearBinning()

    def end(row: int, column: int | None) -> float:
        if column is not None:
            return float(table.GetValueAsDouble(row, column))
        return float(first + row * step if binned else row)

    low, high = usage.get(gdal.GFU_Min, value), usage.get(gdal.GFU_Max, value)
    return [(end(row, low), end(row, high), table.GetValueAsString(row, name)) for row in range(table.GetRowCount())]


def _from_dbf(path: str) -> list[Category]:
    """GDAL reads these as attribute tables itself only from 3.11 on."""
    if not os.path.exists(path):
        return []
    with reading(path):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR)
        rows = [{key.lower(): item for key, item in row.items().items()} for row in dataset.GetLayer()]
    return [
        (row["value"], row["value"], next((item for item in row.values() if isinstance(item, str)), ""))
        for row in rows
        if row.get("value") is not None
    ]
