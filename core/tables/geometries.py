"""The geometries of a table's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from osgeo import gdal, ogr

_HEADER_BYTES = 5  # WKB begins with its byte order and its type.
_WKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


class Geometries(NamedTuple):
    wkbs: Sequence[bytes | None]
    crs: str

    @staticmethod
    def points(x: np.ndarray, y: np.ndarray, crs: str) -> Geometries:
        points = np.empty(len(x), _WKB_POINT)
        points["order"] = ogr.wkbNDR
        points["type"] = ogr.wkbPoint
        points["x"], points["y"] = x, y
        return Geometries(points.view(f"V{points.itemsize}").tolist(), crs)

    def types(self) -> set[int]:
        """The OGR types that occur."""
        examples = {wkb[:_HEADER_BYTES]: wkb for wkb in self.wkbs if wkb}
        with gdal.ExceptionMgr(), ogr.ExceptionMgr():
            return {ogr.CreateGeometryFromWkb(wkb).GetGeometryType() for wkb in examples.values()}

    def common_type(self) -> int:
        """The OGR type that covers all of them."""
        types = self.types()
        if len(types) > 1:
            types = {_as_collection(kind) for kind in types}
        return types.pop() if len(types) == 1 else int(ogr.wkbUnknown)


def _as_collection(kind: int) -> int:
    return kind if ogr.GT_IsSubClassOf(kind, ogr.wkbGeometryCollection) else int(ogr.GT_GetCollection(kind))
