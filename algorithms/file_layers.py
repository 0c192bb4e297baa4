"""A QGIS layer that shows just what its file holds. The engine reads that in bulk, several times as fast as QGIS."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from osgeo import ogr
from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType

from ..core.errors import TerraburnError
from ..core.features.encoding import REPLACEMENT
from ..core.features.ogr_layer import OgrLayer, layer_name
from ..core.features.source import Batches, BatchLimit
from ..core.features.validation import doubtful_geometries
from ..core.feedback import Feedback, QuietFeedback, stop_if_over
from ..core.parallel import in_parallel
from ..core.parsing import LAYER_MARK
from .parameters import is_null

_TYPE = QMetaType.Type
_NUMBERS = {_TYPE.Int: "i8", _TYPE.LongLong: "i8", _TYPE.Double: "f8", _TYPE.Bool: "?"}
# By driver, the types of field that both read alike. Only QGIS knows in which encoding it reads a shapefile.
_DTYPES = {"GPKG": {**_NUMBERS, _TYPE.QString: "O"}, "ESRI Shapefile": _NUMBERS}
_CHECKED_AT_ONCE = 2**14
_BYTE_ORDER_MARK = "\ufeff"
_LOCATING = {"path", "layerName", "layerId"}
_SIMPLE_TYPES = range(ogr.wkbPoint, ogr.wkbMultiPolygon + 1)


class NotAsInQgis(TerraburnError):
    """QGIS may read the next features differently, or has something to say of them."""


@dataclass(frozen=True)
class FileLayer:
    path: str
    table: str | int  # Its name or its index.
    attributes: list[str]
    dtypes: dict[str, str]  # Of the fields that can be read.
    is_multipart: bool
    has_points: bool

    @staticmethod
    def of(layer: QgsVectorLayer | None, given: object) -> FileLayer | None:
        """On the layer's thread. `given` is the parameter's value, which may choose some of the features."""
        if layer is None or layer.providerType() != "ogr" or layer.storageType() not in _DTYPES:
            return None
        uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        parts = {key: part for key, part in uri.items() if not is_null(part)}
        chooses = isinstance(given, QgsProcessingFeatureSourceDefinition) and (
            given.selectedFeaturesOnly or given.featureLimit != -1 or given.filterExpression
        )
        is_whole_file = parts.keys() <= _LOCATING and os.path.isfile(parts["path"]) and not layer.subsetString()
        is_simple = int(QgsWkbTypes.flatType(layer.wkbType())) in _SIMPLE_TYPES
        if chooses or layer.isEditable() or not is_whole_file or not is_simple:
            return None
        dtypes, stored = _DTYPES[layer.storageType()], layer.dataProvider().fields()
        return FileLayer(
            parts["path"],
            parts.get("layerName") or int(parts.get("layerId", 0)),
            stored.names(),
            {field.name(): dtypes[field.type()] for field in stored if field.type() in dtypes},
            is_multipart=QgsWkbTypes.isMultiType(layer.wkbType()),
            has_points=layer.geometryType() == Qgis.GeometryType.Point,
        )

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit, must_be_valid: bool) -> Batches:
        """Raises a `TerraburnError` instead of any batch that QGIS would not give just so."""
        table = self.table if isinstance(self.table, str) else layer_name(self.path, self.table)
        file = OgrLayer(f"{self.path}{LAYER_MARK}{table}", with_ids=True)
        if file.attributes != self.attributes or not self.dtypes.keys() >= set(fields):
            raise NotAsInQgis
        only_progress = QuietFeedback(lambda fraction, _: feedback.advance(fraction))
        only_progress.phase("", 1)
        with closing(file.batches(fields, only_progress, limit)) as batches:
            for batch in batches:
                firsts = range(0, len(batch.geometries), _CHECKED_AT_ONCE)
                portions = [batch.geometries[first : first + _CHECKED_AT_ONCE] for first in firsts]
                in_parallel(partial(self._check, must_be_valid), portions)
                columns = {name: _as_type(column, self.dtypes[name]) for name, column in batch.columns.items()}
                geometries = _as_multipart(batch.geometries) if self.is_multipart else batch.geometries
                yield replace(batch, geometries=geometries, columns=columns)

    def _check(self, must_be_valid: bool, wkbs: Sequence[bytes | None]) -> None:
        doubtful = doubtful_geometries(wkbs, self.has_points)
        if doubtful is None:
            raise NotAsInQgis
        for feature in doubtful if must_be_valid else ():
            stop_if_over()
            geometry = QgsGeometry()
            geometry.fromWkb(wkbs[feature])
            if not geometry.isGeosValid():
                raise NotAsInQgis


def _as_type(column: np.ndarray, dtype: str) -> np.ndarray:
    """QGIS warns of lost letters, drops a byte order mark, and gives all the 64 bits in which a float32 is stored."""
    text = "".join(filter(None, column)) if column.dtype == object else ""
    if REPLACEMENT in text or _BYTE_ORDER_MARK in text or column.dtype == np.float32:
        raise NotAsInQgis
    return column.astype(dtype, copy=False)


def _as_multipart(wkbs: list[bytes | None]) -> list[bytes | None]:
    """As QGIS gives them for a layer of that type, which any shapefile of lines or polygons is."""
    prefixes = _Prefixes()
    return [wkb and prefixes[wkb[:5]] + wkb for wkb in wkbs]


class _Prefixes(dict[bytes, bytes]):
    """By the byte order and the type with which WKB begins, what makes a multipart geometry of it."""

    def __missing__(self, start: bytes) -> bytes:
        order = "<" if start[0] == ogr.wkbNDR else ">"
        (code,) = struct.unpack_from(f"{order}I", start, 1)
        is_single = code % 2**31 % 1000 <= ogr.wkbPolygon
        multipart_code = code + ogr.wkbMultiPoint - ogr.wkbPoint
        self[start] = struct.pack(f"{order}BII", start[0], multipart_code, 1) if is_single else b""
        return self[start]
