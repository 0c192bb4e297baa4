"""A CSV as features: which columns hold its geometries, and whether its rows are sound."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import PurePath

import numpy as np
from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..geo.crs import as_reference, as_text
from ..paths_and_urls import Address
from .encoding import LOSSLESS, opened_text
from .source import Features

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
_LONGEST_CELL = 2**31 - 1  # Python's own limit is too low for the WKT of a detailed polygon.

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")  # As R, pandas, databases and spreadsheets write it.
_LONGEST_QUOTE = 80
_LONGEST_QUOTED_ROW = 40
_ROWS_PER_REPORT = 8192  # Of the progress.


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
    """Find the columns of the geometries, and make open options of them. What the user's own options state is kept."""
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
    separator = _separator(address, first_line, len(titles))
    return CsvLayout(name, address, file, separator, titles, coordinates, shapes, crs)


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


class CsvRows:
    """Validates the rows. GDAL reads what it can of a faulty one, and so may put its point in the wrong place.

    Making one goes through the whole file. A row's id is GDAL's: its number among those with any character.
    """

    def __init__(self, layout: CsvLayout, feedback: Feedback) -> None:
        self._layout = layout
        self._blank: set[int] = set()  # These hold only separators and spaces, and so are no features.
        self._unplaced: set[int] = set()
        self._has_decimal_comma = False
        self._doubtful_point: TerraburnError | None = None
        self._dropped = 0
        first_unplaced = 0
        with layout.rows() as rows:
            for row_id, (line, cells) in enumerate(rows, 1):
                if not any(cells):
                    self._blank.add(row_id)
                elif not self._is_placed(line, cells):
                    self._unplaced.add(row_id)
                    first_unplaced = first_unplaced or line
                if row_id % _ROWS_PER_REPORT == 0:
                    feedback.advance()
        if self._has_decimal_comma and self._doubtful_point:
            raise self._doubtful_point
        if layout.assumed_crs:
            feedback.note(f"'{layout.name}' has no CRS, so its longitudes and latitudes are taken to be in WGS 84.")
        if self._unplaced:
            feedback.warn(
                f"{len(self._unplaced):,} row(s) of '{layout.name}' lack their coordinates and get no cells, the first "
                f"being line {first_unplaced}. Fill them in, or delete such rows."
            )

    def checked(self, batch: Features, ids: Sequence[int]) -> Features:
        """Each batch in turn, as GDAL has read it. Blank rows are dropped, and so are the spaces around text."""
        layout = self._layout
        for row_id, wkb in zip(ids, batch.geometries):
            is_unread = wkb is None and row_id not in self._blank and row_id not in self._unplaced
            if is_unread and (layout.coordinates or layout.shapes):
                raise self._unread(row_id)
        kept = [place for place, row_id in enumerate(ids) if row_id not in self._blank]
        first = batch.first - self._dropped
        self._dropped += len(ids) - len(kept)
        return replace(
            batch,
            geometries=[batch.geometries[place] for place in kept],
            columns={name: _stripped(column[kept]) for name, column in batch.columns.items()},
            first=first,
            ids=None if batch.ids is None else batch.ids[kept],
            may_have_decimal_commas=layout.may_have_decimal_commas,
        )

    def _is_placed(self, line: int, cells: list[str]) -> bool:
        """Whether the row has coordinates. It is an error if they may be misread."""
        layout = self._layout
        if any(cells[len(layout.titles) :]):
            raise TerraburnError(
                f"Line {line} of '{layout.name}' has {len(cells)} cells, but the first line names "
                f"{len(layout.titles)} columns. Write numbers with a decimal point, and put text that holds a "
                "separator in quotes, with no space before them."
            )
        cells += [""] * (len(layout.titles) - len(cells))
        for place in layout.coordinates:
            self._check_coordinate(line, place, cells[place])
        return not any(cells[place].lower() in _MISSING for place in layout.shapes or layout.coordinates[:2])

    def _check_coordinate(self, line: int, place: int, cell: str) -> None:
        if not _NUMBER.fullmatch(cell):
            if cell.lower() not in _MISSING:
                raise self._error(line, place, cell, "is not a number. Write one like 1234.5, and angles in degrees")
            return
        self._has_decimal_comma |= "," in cell
        if _THOUSANDS.fullmatch(cell):
            doubt = "may have a separator of thousands. Write all coordinates like 1234.5"
            if "." in cell:
                self._doubtful_point = self._doubtful_point or self._error(line, place, cell, doubt)
            elif not self._layout.may_have_decimal_commas:
                raise self._error(line, place, cell, doubt)

    def _unread(self, row_id: int) -> TerraburnError:
        layout = self._layout
        with layout.rows() as rows:
            line, cells = next(islice(rows, row_id - 1, None), (0, []))
        if len(cells) <= max(layout.shapes or layout.coordinates[:2]):
            return TerraburnError(f"Cannot tell the rows of '{layout.name}' apart. Check that its quotes are in pairs.")
        if layout.shapes:
            (place, *_) = layout.shapes
            return self._error(line, place, cells[place], "is no geometry. Write WKT like POINT (1 2), and all of it")
        x, y = (cells[place] for place in layout.coordinates[:2])
        return TerraburnError(
            f"Cannot read the coordinates '{x}' and '{y}' on line {line} of '{layout.name}'. Write them like 7.5, "
            "without leading zeros."
        )

    def _error(self, line: int, place: int, cell: str, fault: str) -> TerraburnError:
        shown = cell[:_LONGEST_QUOTED_ROW].encode(LOSSLESS).decode(errors="backslashreplace")
        column = self._layout.titles[place]
        return TerraburnError(f"On line {line} of '{self._layout.name}', '{shown}' in the column '{column}' {fault}.")


def _stripped(column: np.ndarray) -> np.ndarray:
    if column.dtype != object:
        return column
    return np.array([item.strip(" ") if isinstance(item, str) else item for item in column], object)
