"""The names that a GDAL raster gives to its classes: category names, attribute tables and ArcGIS's .vat.dbf."""

from __future__ import annotations

import os

from osgeo import gdal

from ..errors import TerraburnError
from ..gdal_utils import dbf_encoding, reading
from ..paths_and_urls import Address
from ..remote import is_file_on_a_server, is_remote
from .source import Category

_ARCGIS_TABLE = ".vat.dbf"


def read_categories(band: gdal.Band, path: str) -> list[Category]:
    """From the band's category names, else its attribute table, else an ArcGIS table beside the file."""
    table = path + _ARCGIS_TABLE
    with gdal.config_option("SHAPE_ENCODING", _encoding_of(table)):  # QGIS turns the decoding off for the process.
        categories = _from_names(band) or _from_table(band.GetDefaultRAT()) or _from_dbf(table)
    named = [category for category in categories if category.name]
    try:
        "".join(category.name for category in named).encode()
    except (TypeError, UnicodeError):  # GDAL hands over bytes, or escapes them, where it cannot decode them.
        raise TerraburnError(
            f"The names of the classes of '{os.path.basename(path.partition('?')[0])}' are not UTF-8. If they are in a "
            ".vat.dbf file, write its encoding, such as CP1251, in a .vat.cpg file beside it. If they are in an "
            ".aux.xml file, save that as UTF-8."
        ) from None
    return sorted(named)


def may_have_categories(band: gdal.Band, path: str) -> bool:
    """A server is asked for a table only once the names are needed."""
    may_have_table = is_remote(path) or os.path.exists(path + _ARCGIS_TABLE)
    return bool(may_have_table or band.GetCategoryNames() or band.GetDefaultRAT())


def _exists(table: str) -> bool:
    return Address(table).exists(table) if is_file_on_a_server(table) else os.path.exists(table)


def _encoding_of(table: str) -> str:
    """As its .cpg file or its header states it."""
    if not _exists(table):
        return ""
    with reading(table), gdal.OpenEx(table, gdal.OF_VECTOR) as dataset:
        return dbf_encoding(dataset.GetLayer())


def _from_names(band: gdal.Band) -> list[Category]:
    return [Category(value, value, name) for value, name in enumerate(band.GetCategoryNames() or [])]


def _from_table(table: gdal.RasterAttributeTable | None) -> list[Category]:
    if table is None:
        return []
    columns = range(table.GetColumnCount())
    text_columns = [column for column in columns if table.GetTypeOfCol(column) == gdal.GFT_String]
    if not text_columns:
        return []
    by_usage = {table.GetUsageOfCol(column): column for column in reversed(columns)}  # The first of a usage counts.
    by_title = {table.GetNameOfCol(column).lower(): column for column in columns}

    name_column = by_usage.get(gdal.GFU_Name)
    if name_column not in text_columns:
        name_column = text_columns[0]
    value_column = by_usage.get(gdal.GFU_MinMax, by_title.get("value"))
    low_column = by_usage.get(gdal.GFU_Min, value_column)
    high_column = by_usage.get(gdal.GFU_Max, value_column)
    return [
        Category(
            _value(table, row, low_column), _value(table, row, high_column), table.GetValueAsString(row, name_column)
        )
        for row in range(table.GetRowCount())
    ]


def _value(table: gdal.RasterAttributeTable, row: int, column: int | None) -> float:
    """Without a column for it, a row's value follows from its position."""
    if column is not None:
        return float(table.GetValueAsDouble(row, column))
    is_binned, first, step = table.GetLinearBinning()
    return float(first + row * step) if is_binned else float(row)


def _from_dbf(path: str) -> list[Category]:
    """GDAL reads these as attribute tables itself only from 3.11 on."""
    if not _exists(path):
        return []
    categories = []
    with reading(path):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR)
        for row in dataset.GetLayer():
            fields = {title.lower(): item for title, item in row.items().items()}
            texts = [item for item in fields.values() if isinstance(item, str)]
            if texts and fields.get("value") is not None:
                categories.append(Category(fields["value"], fields["value"], texts[0]))
    return categories
