"""What a table holds: attribute columns as numpy arrays, and the geometries of its rows.

A column's dtype is the field's type, and NULL is NaN, NaT, None or masked. A column of objects holds text, blobs as
`bytes`, or `datetime` objects if any of its date-times has a time zone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from osgeo import ogr

from ..gdal_utils import translating_errors
from ..geo.grid import Grid
from ..kernels.geometry.shapes import Shapes, X, Y
from ..kernels.geometry.wkb import to_wkb

_HEADER_BYTES = 5  # WKB begins with its byte order and its type.
_POINTS_AT_ONCE = 2**16  # Making bytes holds the GIL, which the thread that reports progress must get in between.
_WKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])
# An empty geometry ends in a count of 0 or in a NaN, here little-endian. Few others do.
_EMPTY_ENDINGS = (b"\0\0\0\0", b"\xf8\x7f", b"\xf8\xff")
# Hardly any format has these types, so they become the ones that have the same rings.
_PLAIN_TYPES = {
    ogr.wkbTriangle: ogr.wkbPolygon,
    ogr.wkbTIN: ogr.wkbMultiPolygon,
    ogr.wkbPolyhedralSurface: ogr.wkbMultiPolygon,
}


class Theme(NamedTuple):
    """What a map is coloured by. Where a zone has several rows, they lie on each other, and only one of them shows."""

    title: str  # That of the column.
    caption: str = ""  # For the legend, if the title alone would not tell which row shows.
    # If the column holds labels: the names of those that cover most of some zone, and the column that measures that.
    names: Mapping[object, str] | None = None
    size_title: str = ""


@dataclass(frozen=True)
class Contents:
    """A table apart from how it was computed and where it is saved.

    It is plain data, so that rearranging a table is a function from contents to contents.
    """

    columns: Mapping[str, np.ndarray]  # Of one length.
    # The labels that tell rows apart, which need not be columns.
    dimensions: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The columns that add up, and so are 0 rather than unknown for a combination of labels that has no row.
    totals: frozenset[str] = frozenset()
    geometries: Geometries | None = None
    theme: Theme | None = None  # What its map shows.
    aliases: Mapping[str, str] = field(default_factory=dict)  # By a column's title, one that people read more easily.

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values())))

    def in_utc(self) -> Contents:
        """With numpy's date-times, in UTC, for those that have a time zone."""
        columns = {title: _in_utc(column) for title, column in self.columns.items()}
        dimensions = {title: _in_utc(labels) for title, labels in self.dimensions.items()}
        return replace(self, columns=columns, dimensions=dimensions)


class FieldType(Enum):
    """The types that table formats know."""

    BOOLEAN = auto()
    INTEGER = auto()
    REAL = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()
    DATE_TIME = auto()


_FIELD_TYPES = {
    "b": FieldType.BOOLEAN,
    "i": FieldType.INTEGER,
    "u": FieldType.INTEGER,
    "f": FieldType.REAL,
    "M": FieldType.DATE_TIME,
}


def field_type(column: np.ndarray) -> FieldType:
    if column.dtype.kind == "O":
        first = next((item for item in column if item is not None), "")
        if isinstance(first, datetime):
            return FieldType.DATE_TIME
        return FieldType.BINARY if isinstance(first, bytes) else FieldType.TEXT
    return FieldType.DATE if column.dtype == "M8[D]" else _FIELD_TYPES[column.dtype.kind]


def column_of(items: Sequence[object], dtype: DTypeLike) -> np.ndarray:
    """A column from Python values, with None for NULL."""
    kind = np.dtype(dtype).kind
    if kind == "O":
        texts = [item if item is None or isinstance(item, (str, bytes)) else str(item) for item in items]
        return np.array(texts, dtype)
    if kind == "M" and any(isinstance(item, datetime) and item.tzinfo for item in items):
        return np.array(items, object)  # numpy's own date-times have no zone.
    if kind in "fM":  # numpy turns None into NaN or NaT.
        return np.array(items, dtype)
    absent = np.array([item is None for item in items], bool)
    return with_nulls(np.array([item or 0 for item in items], dtype), absent)


def moments_of(texts: Iterable[str | None]) -> np.ndarray:
    """A column from date-times in ISO 8601. Empty text is NULL, as is a day that does not exist."""
    return column_of(list(map(_moment, texts)), "M8[ms]")


def _moment(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None
    except ValueError:
        return None


def _in_utc(column: np.ndarray) -> np.ndarray:
    """Date-times that have a zone as numpy's, in UTC. Any other column is returned as it is."""
    if column.dtype.kind != "O" or field_type(column) is not FieldType.DATE_TIME:
        return column
    naive = [item.astimezone(timezone.utc).replace(tzinfo=None) if item and item.tzinfo else item for item in column]
    return np.array(naive, "M8[ms]")


def with_nulls(column: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """The column with NULL where `absent` is true. The given one is not changed."""
    if not absent.any():
        return column
    if column.dtype.kind in "iub":
        return np.ma.masked_array(column, absent | nulls(column))
    column = column.copy()
    column[absent] = None
    return column


def nulls(column: np.ndarray) -> np.ndarray:
    """For each entry, whether it is NULL."""
    if column.dtype.kind == "O":
        return np.array([item is None for item in column], bool)
    return np.isnan(column) if column.dtype.kind in "fM" else np.ma.getmaskarray(column)


def python_values(column: np.ndarray) -> list[object]:
    """Python values, with None for NULL."""
    if column.dtype.kind == "f" and np.isnan(column).any():
        column = np.ma.masked_array(column, np.isnan(column))
    return list(column.tolist())


def ranks(column: np.ndarray) -> np.ndarray:
    """Each entry's place among the column's distinct values, with NULL last."""
    column = _in_utc(column)
    absent = nulls(column)
    distinct, places = np.unique(np.ma.getdata(column)[~absent], return_inverse=True)
    result = np.full(len(column), len(distinct), np.int64)
    result[~absent] = places
    return result


def distinct_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3, ... where one repeats. Case does not count, as in most table formats."""
    used = {name.lower() for name in taken}
    names = []
    for name in wanted:
        candidate = name
        number = 1
        while candidate.lower() in used:
            number += 1
            candidate = f"{name}_{number}"
        used.add(candidate.lower())
        names.append(candidate)
    return names


def side_by_side(copied: Mapping[str, np.ndarray], ours: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The user's columns and then ours. Where two have one name, ours keeps it."""
    renamed = dict(zip(distinct_names(copied, taken=ours), copied.values()))
    return {**renamed, **ours}


@dataclass(frozen=True)
class Geometries:
    """One for each row of a table, as WKB."""

    wkbs: Sequence[bytes | None]
    crs: str
    type_if_empty: int | None = None  # The OGR type of the layer, where no geometry tells it.

    @staticmethod
    def points(x: np.ndarray, y: np.ndarray, crs: str) -> Geometries:
        points = np.empty(len(x), _WKB_POINT)
        points["order"] = ogr.wkbNDR
        points["type"] = ogr.wkbPoint
        points["x"], points["y"] = x, y
        wkbs: list[bytes | None] = []
        for first in range(0, len(points), _POINTS_AT_ONCE):
            wkbs += points[first : first + _POINTS_AT_ONCE].view(f"V{points.itemsize}").tolist()
        return Geometries(wkbs, crs)

    @staticmethod
    def on_map(shapes: Shapes, grid: Grid, ogr_type: int) -> Geometries:
        return Geometries(wkbs_on_map(shapes, grid), grid.crs, ogr_type)

    def take(self, rows: np.ndarray) -> Geometries:
        return replace(self, wkbs=[self.wkbs[row] for row in rows.tolist()])

    @cached_property
    def examples(self) -> list[bytes]:
        """One geometry for each type, in each way in which it is encoded."""
        return list({wkb[:_HEADER_BYTES]: wkb for wkb in self.wkbs if wkb}.values())

    @cached_property
    def empty(self) -> set[bytes]:
        """The geometries that have no vertex. They must be little-endian, as `uniform` makes them."""
        suspects = {wkb for wkb in self.wkbs if wkb and wkb.endswith(_EMPTY_ENDINGS)}
        with translating_errors("read a geometry"):
            return {wkb for wkb in suspects if ogr.CreateGeometryFromWkb(wkb).IsEmpty()}

    def types(self) -> set[int]:
        """The OGR types that occur."""
        if not self.examples and self.type_if_empty:
            return {self.type_if_empty}
        with translating_errors("read a geometry"):
            return {ogr.CreateGeometryFromWkb(wkb).GetGeometryType() for wkb in self.examples}

    def common_type(self) -> int:
        """The narrowest OGR type that all can be given without a loss. It has Z or M if any geometry has."""
        types = self.types()
        has_z = any(map(ogr.GT_HasZ, types))
        has_m = any(map(ogr.GT_HasM, types))
        plain = set(map(_as_plain, types))
        collections = set(map(_as_collection, plain))
        candidates = [plain, set(map(ogr.GT_GetCurve, plain)), collections, set(map(ogr.GT_GetCurve, collections))]
        common = next((kinds.pop() for kinds in candidates if len(kinds) == 1), ogr.wkbUnknown)
        return int(ogr.GT_SetModifier(common, has_z, has_m))

    def uniform(self) -> Geometries:
        """As little-endian ISO WKB of the common type, if there is one. Each keeps its vertices, with or without Z."""
        common = ogr.GT_Flatten(self.common_type())
        with translating_errors("read a geometry"):
            headers = {wkb[:_HEADER_BYTES]: _as_type(wkb, common)[:_HEADER_BYTES] for wkb in self.examples}
            odd_headers = tuple(header for header, wanted in headers.items() if header != wanted)
            if not odd_headers:
                return self
            converted = {wkb: _as_type(wkb, common) for wkb in set(self.wkbs) if wkb and wkb.startswith(odd_headers)}
        return Geometries([wkb and converted.get(wkb, wkb) for wkb in self.wkbs], self.crs)

    @cached_property
    def byte_counts(self) -> np.ndarray:
        """The size of each row's geometry."""
        return np.array([len(wkb or b"") for wkb in self.wkbs], np.int64)

    def repeated_bytes(self) -> int:
        """What a file spends on geometries that an earlier row has too. In memory, such rows share one."""
        return int(self.byte_counts.sum()) - sum({hash(wkb): len(wkb) for wkb in self.wkbs if wkb}.values())


def wkbs_on_map(shapes: Shapes, grid: Grid) -> list[bytes]:
    """From lines or polygons in cells, as `to_wkb` takes them."""
    points = np.column_stack(grid.to_map(shapes.points[:, X], shapes.points[:, Y]))
    return to_wkb(Shapes(points, shapes.paths))


def _as_type(wkb: bytes, flat_type: int) -> bytes:
    geometry = ogr.CreateGeometryFromWkb(wkb)
    wanted = _as_plain(geometry.GetGeometryType()) if flat_type == ogr.wkbUnknown else flat_type
    converted = ogr.ForceTo(geometry, ogr.GT_SetModifier(wanted, geometry.Is3D(), geometry.IsMeasured()))
    return bytes(converted.ExportToIsoWkb(ogr.wkbNDR))


def _as_plain(kind: int) -> int:
    flat = ogr.GT_Flatten(kind)
    return int(_PLAIN_TYPES.get(flat, flat))


def _as_collection(kind: int) -> int:
    return kind if ogr.GT_IsSubClassOf(kind, ogr.wkbGeometryCollection) else int(ogr.GT_GetCollection(kind))
