"""The geometries of a table's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from osgeo import ogr

from ..guard import guarded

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


@dataclass(frozen=True)
class Geometries:
    wkbs: Sequence[bytes | None]
    crs: str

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

    def take(self, rows: np.ndarray) -> Geometries:
        return Geometries([self.wkbs[row] for row in rows.tolist()], self.crs)

    @cached_property
    def examples(self) -> list[bytes]:
        """One geometry for each type, in each way in which it is encoded."""
        return list({wkb[:_HEADER_BYTES]: wkb for wkb in self.wkbs if wkb}.values())

    @cached_property
    def empty(self) -> set[bytes]:
        """The geometries that have no vertex. They must be little-endian, as `uniform` makes them."""
        suspects = {wkb for wkb in self.wkbs if wkb and wkb.endswith(_EMPTY_ENDINGS)}
        with guarded("read a geometry"):
            return {wkb for wkb in suspects if ogr.CreateGeometryFromWkb(wkb).IsEmpty()}

    def types(self) -> set[int]:
        """The OGR types that occur."""
        with guarded("read a geometry"):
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
        with guarded("read a geometry"):
            headers = {wkb[:_HEADER_BYTES]: _as_type(wkb, common)[:_HEADER_BYTES] for wkb in self.examples}
            odd_headers = tuple(header for header, wanted in headers.items() if header != wanted)
            if not odd_headers:
                return self
            converted = {wkb: _as_type(wkb, common) for wkb in set(self.wkbs) if wkb and wkb.startswith(odd_headers)}
        return Geometries([wkb and converted.get(wkb, wkb) for wkb in self.wkbs], self.crs)

    def byte_counts(self) -> np.ndarray:
        """The size of each row's geometry."""
        return np.array([len(wkb or b"") for wkb in self.wkbs], np.int64)

    def repeated_bytes(self) -> int:
        """What a file spends on geometries that an earlier row has too. In memory, such rows share one."""
        return int(self.byte_counts().sum()) - sum(len(wkb) for wkb in set(self.wkbs) if wkb)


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
