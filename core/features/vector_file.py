"""A file that OGR reads, as a `FeatureSource`."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from osgeo import gdal, ogr

from ..earth.crs import as_text
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import reading
from ..parsing import absolute
from ..tables.columns import column_of, with_nulls
from .source import Features

FEATURES_PER_BATCH = 8192


class VectorFile:
    """As in QGIS, `file.gpkg|layername=lakes` picks one of several layers."""

    def __init__(self, path: str) -> None:
        path, _, self._layer_name = path.partition("|layername=")
        if re.search(r"\|\w+=", path + self._layer_name):
            raise TerraburnError(f"Of QGIS's options after '{path}', only |layername= works here. Save the layer.")
        self.name = absolute(path)
        self.computed: list[str] = []
        with reading(self.name), gdal.OpenEx(self.name, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR) as dataset:
            layer = self._layer(dataset)
            self.files = [self.name, *(dataset.GetFileList() or [])]
            fields = [field.GetName() for field in layer.schema]
            # QGIS shows a GeoPackage's key as an attribute, though OGR does not count it among the fields.
            self._key = "" if layer.GetFIDColumn() in fields else layer.GetFIDColumn()
            self.attributes = [self._key, *fields] if self._key else fields

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features:
        geometries: list[bytes | None] = []
        parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}
        options = [
            f"MAX_FEATURES_IN_BATCH={FEATURES_PER_BATCH}",
            f"INCLUDE_FID={'YES' if self._key in fields else 'NO'}",
            "GEOMETRY_ENCODING=WKB",
        ]
        with reading(self.name), gdal.OpenEx(self.name, gdal.OF_VECTOR) as dataset:
            layer = self._layer(dataset)
            total = max(layer.GetFeatureCount(), 1)
            layer.SetIgnoredFields([field.GetName() for field in layer.schema if field.GetName() not in fields])
            geometry_name = layer.GetGeometryColumn() or "wkb_geometry"
            for batch in layer.GetArrowStreamAsNumPy(options):
                geometries += [None if wkb is None else bytes(wkb) for wkb in batch[geometry_name].tolist()]
                for name in fields:
                    parts[name].append(_column(batch[name]))
                feedback.advance(min(len(geometries) / total, 1))
            crs = as_text(layer.GetSpatialRef())
        return Features(geometries, {name: _joined(parts[name]) for name in fields}, crs)

    def _layer(self, dataset: gdal.Dataset) -> ogr.Layer:
        layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
        spatial = {layer.GetName(): layer for layer in layers if layer.GetGeomType() != ogr.wkbNone}
        if not spatial:
            raise TerraburnError(f"'{self.name}' holds no geometries. Choose a layer that does.")
        if not self._layer_name and len(spatial) == 1:
            return next(iter(spatial.values()))
        if self._layer_name not in spatial:
            raise TerraburnError(
                f"'{self.name}' has the layers {', '.join(spatial)}. Pick one by adding |layername=... to the path."
            )
        return spatial[self._layer_name]


def _column(array: np.ndarray) -> np.ndarray:
    """A copy of an Arrow batch's column, whose memory GDAL reuses."""
    if array.dtype.kind in "iubfM" and array.ndim == 1:
        return with_nulls(np.array(np.ma.getdata(array)), np.ma.getmaskarray(array).copy())
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.tolist()]
    return column_of(items, object)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if not parts:
        return np.empty(0, object)
    has_nulls = any(np.ma.isMaskedArray(part) for part in parts)
    return np.ma.concatenate(parts) if has_nulls else np.concatenate(parts)
