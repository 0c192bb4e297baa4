"""Vector input: geometries as WKB, attributes as columns."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Union, runtime_checkable

import numpy as np
from osgeo import gdal, ogr

from ..earth.crs import as_text
from ..earth.transformation import Operation
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import guarded, reading
from ..parsing import absolute, file_name
from ..tables.columns import column_of, with_nulls


@dataclass
class Features:
    geometries: list[bytes | None]
    columns: dict[str, np.ndarray]
    crs: str
    operation: Operation | None = None  # From that CRS to the one of the job's grid.


@runtime_checkable
class FeatureSource(Protocol):
    """A vector layer that can be checked before it is read. QGIS brings its own."""

    name: str
    files: list[str]
    attributes: list[str]
    computed: list[str]  # Can be read like attributes, but are not copied to outputs.

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features: ...


FeatureInput = Union[str, "os.PathLike[str]", FeatureSource]


def open_features(given: FeatureInput) -> FeatureSource:
    return given if isinstance(given, FeatureSource) else VectorFile(file_name("A vector layer", given))


def find_field(source: FeatureSource, parameter: str, name: str) -> str:
    fields = [*source.attributes, *source.computed]
    matches = [name] if name in fields else [field for field in fields if field.lower() == name.strip().lower()]
    if not matches:
        known = ", ".join(source.attributes) or "none"
        raise TerraburnError(f"{parameter}: '{source.name}' has no field '{name}'. Its fields are: {known}.")
    return matches[0]


class VectorFile:
    """A file that OGR reads. As in QGIS, `file.gpkg|layername=lakes` picks one of several layers."""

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
            self._key = layer.GetFIDColumn() if layer.GetFIDColumn() not in fields else ""
            self.attributes = [self._key, *fields] if self._key else fields

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features:
        with reading(self.name), gdal.OpenEx(self.name, gdal.OF_VECTOR) as dataset:
            layer = self._layer(dataset)
            total = max(layer.GetFeatureCount(), 1)
            layer.SetIgnoredFields([field.GetName() for field in layer.schema if field.GetName() not in fields])
            geometry_name = layer.GetGeometryColumn() or "wkb_geometry"
            options = ["MAX_FEATURES_IN_BATCH=8192", f"INCLUDE_FID={'YES' if self._key in fields else 'NO'}"]
            geometries: list[bytes | None] = []
            parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}
            for batch in layer.GetArrowStreamAsNumPy([*options, "GEOMETRY_ENCODING=WKB"]):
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
        name = self._layer_name or (next(iter(spatial)) if len(spatial) == 1 else "")
        if name not in spatial:
            raise TerraburnError(
                f"'{self.name}' has the layers {', '.join(spatial)}. Pick one by adding |layername=... to the path."
            )
        return spatial[name]


def linear_wkb(wkb: bytes) -> bytes:
    """Little-endian WKB of points, lines and polygons, with curves replaced by short segments."""
    if wkb[0] == 1 and int.from_bytes(wkb[1:5], "little") % 2**31 % 1000 <= ogr.wkbMultiPolygon:
        return wkb
    with guarded("read a geometry", "Repair the layer with Fix geometries."):
        geometry = ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry(1)
        if ogr.GT_Flatten(geometry.GetGeometryType()) > ogr.wkbGeometryCollection:
            geometry = ogr.ForceToMultiPolygon(geometry)
        return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))


def _column(array: np.ndarray) -> np.ndarray:
    """A copy of an Arrow batch's column, whose memory GDAL reuses."""
    if array.dtype.kind in "iubfM" and array.ndim == 1:
        return with_nulls(np.array(np.ma.getdata(array)), np.ma.getmaskarray(array).copy())
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.tolist()]
    return column_of(items, object)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if not parts:
        return np.empty(0, object)
    return np.ma.concatenate(parts) if any(np.ma.isMaskedArray(part) for part in parts) else np.concatenate(parts)
