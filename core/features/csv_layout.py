"""Which columns of a CSV hold its geometries, as open options for GDAL."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import PurePath

from osgeo import gdal, ogr

from ..address import Address
from ..earth.crs import as_reference, as_text
from ..errors import TerraburnError
from .text import LOSSLESS, opened_text

_LONGITUDES = ("lon", "long", "lng", "longitude", "decimallongitude")
_LATITUDES = ("lat", "latitude", "decimallatitude")
_USUAL_NAMES = {
    "X_POSSIBLE_NAMES": ("x", "easting", "point_x", "xcoord", "x_coord", *_LONGITUDES),
    "Y_POSSIBLE_NAMES": ("y", "northing", "point_y", "ycoord", "y_coord", *_LATITUDES),
    "Z_POSSIBLE_NAMES": ("z", "point_z"),  # A column such as "height" need not be an elevation.
    "GEOM_POSSIBLE_NAMES": ("geometry", "geom", "the_geom", "wkt_geom"),
}
_X, _Y, _Z, _SHAPE = _USUAL_NAMES
_SEPARATORS = {"COMMA": ",", "SEMICOLON": ";", "TAB": "\t", "PIPE": "|", "SPACE": " "}
_LONGEST_QUOTE = 80
_LONGEST_CELL = 2**31 - 1  # Python's own limit is too low for the WKT of a detailed polygon.


@dataclass(frozen=True)
class CsvLayout:
    """Columns are given by their places in a row."""

    name: str
    address: Address  # With the options that make GDAL read the geometries.
    file: str
    separator: str
    titles: list[str]  # Of all columns, as GDAL names them.
    coordinates: list[int]  # Those of x and y, and of z if there is one. None of them if there are `shapes`.
    shapes: list[int]  # That of the WKT, if there is one.
    assumed_crs: str  # For a file without a CRS of its own.

    @property
    def may_have_decimal_commas(self) -> bool:
        """Spreadsheets separate by semicolons where the comma is the decimal mark."""
        return self.separator == ";"

    @contextmanager
    def rows(self) -> Iterator[Iterator[tuple[int, list[str]]]]:
        """For each row of data, the line on which it ends, and its cells. Those have a character for each byte."""
        csv.field_size_limit(_LONGEST_CELL)
        merges = self.address.switch("MERGE_SEPARATOR")
        with self.address.reading(), opened_text(self.file) as file:
            reader = csv.reader(_without_nuls(file, self.name), delimiter=self.separator, skipinitialspace=merges)
            rows = islice(filter(None, reader), int(self.address.switch("HEADERS")), None)
            yield ((reader.line_num, [cell.strip(" \t") for cell in cells]) for cells in rows)


def csv_layout(address: Address, name: str, layer_name: str) -> CsvLayout:
    """What the user's own options state is kept."""
    # Without HEADERS, GDAL takes the first row for data if a column is named by a number, such as a year.
    address = address.with_options(ENCODING=None, HEADERS=address.option("HEADERS") or "YES")
    plain = address.with_options(KEEP_GEOM_COLUMNS=None, **dict.fromkeys(_USUAL_NAMES))
    with plain.reading(), plain.open(gdal.OF_VECTOR) as dataset:
        layer = dataset.GetLayerByName(layer_name)
        titles = [field.GetName() for field in layer.schema]
        has_geometries = layer.GetGeomType() != ogr.wkbNone  # By a column named WKT, or by a .csvt file.
        file = _file_of(layer_name, dataset.GetFileList() or [address.path])
        with opened_text(file) as text:
            first_line = next(_without_nuls(text, name), "").rstrip("\r\n")

    stated = [key for key in (_X, _Y, _SHAPE) if address.option(key)]
    found = {key: _columns(titles, address.option(key), usual) for key, usual in _USUAL_NAMES.items()}
    if found[_X] and found[_Y] and _SHAPE not in stated and (stated or not has_geometries):
        keys = [key for key in (_X, _Y, _Z) if found[key]]
    elif found[_SHAPE] and (_SHAPE in stated or not has_geometries):
        keys = [_SHAPE]
    elif has_geometries:
        keys = []
    else:
        raise _no_coordinates(name, first_line)
    places = [_only(found[key], key, titles, name) for key in keys]
    address = address.with_options(**{key: titles[place] for key, place in zip(keys, places)})
    coordinates, shapes = (places, []) if _X in keys else ([], places or _columns(titles, "wkt", ()))

    names = [titles[place].lower() for place in coordinates]
    is_lon_lat = bool(names) and names[0] in _LONGITUDES and names[1] in _LATITUDES
    crs = as_text(as_reference("EPSG:4326")) if is_lon_lat and not _has_crs(address, layer_name) else ""
    return CsvLayout(
        name, address, file, _separator(address, first_line, len(titles)), titles, coordinates, shapes, crs
    )


def _has_crs(address: Address, layer_name: str) -> bool:
    """GDAL looks for a .prj file only once it has been told of the coordinates."""
    with address.reading(), address.open(gdal.OF_VECTOR) as dataset:
        return dataset.GetLayerByName(layer_name).GetSpatialRef() is not None


def _without_nuls(lines: Iterable[str], name: str) -> Iterator[str]:
    """GDAL would drop the rest of the line."""
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise TerraburnError(
                f"Line {number} of '{name}' holds a NUL byte, as a file in UTF-16 does. Save it as CSV in UTF-8."
            )
        yield line


def _file_of(layer_name: str, files: Sequence[str]) -> str:
    """A folder or an archive has a file for each layer. Side files come after their own."""
    return next((file for file in files if PurePath(file).stem == layer_name), files[0])


def _columns(titles: Sequence[str], stated: str, usual: Sequence[str]) -> list[int]:
    """`stated` is the value of one of GDAL's options: names between commas, which may have `*`."""
    patterns = [text.strip().lower().replace("[", "[[]") for text in stated.split(",")] if stated else usual
    return [place for place, title in enumerate(titles) if any(fnmatchcase(title.lower(), one) for one in patterns)]


def _only(places: Sequence[int], key: str, titles: Sequence[str], name: str) -> int:
    if len(places) > 1:
        listed = " and ".join(f"'{titles[place]}'" for place in places)
        raise TerraburnError(
            f"'{name}' has the columns {listed}, and only one can be meant. Rename the others, or add the right ones "
            f"to the path, as in |option:{key}={titles[places[-1]]}{f'|option:{_Y}=...' if key == _X else ''}."
        )
    return places[0]


def _separator(address: Address, first_line: str, column_count: int) -> str:
    """The one that GDAL has taken, which it does not tell."""
    if stated := _SEPARATORS.get(address.option("SEPARATOR").upper()):
        return stated

    def surplus(separator: str) -> int:
        return abs(len(next(csv.reader([first_line], delimiter=separator), [])) - column_count)

    return min(_SEPARATORS.values(), key=surplus)


def _no_coordinates(name: str, first_line: str) -> TerraburnError:
    shown = first_line[:_LONGEST_QUOTE].encode(LOSSLESS).decode("utf-8-sig", "backslashreplace")
    in_utf_8 = " Names other than in ASCII work only if the file is in UTF-8." if "\\x" in shown else ""
    return TerraburnError(
        f"'{name}' holds no geometries, since its first line, '{shown}', names no columns of coordinates. Delete any "
        "lines above the names of the columns, such as a title or sep=. Name the columns x and y, lon and lat, or "
        f"WKT, or add their names to the path, as in |option:{_X}=east|option:{_Y}=north.{in_utf_8}"
    )
