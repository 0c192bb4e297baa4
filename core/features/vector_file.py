"""A file that OGR reads, as a `FeatureSource`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from osgeo import gdal, ogr

from ..address import Address
from ..earth.crs import as_text
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import reading
from ..sql import quoted
from ..tables.columns import column_of, moments_of, with_nulls
from .damage import damaged_geometry, read_failures
from .source import Features, with_layers

FEATURES_PER_BATCH = 8192


class VectorFile:
    """As in QGIS, `file.gpkg|layername=lakes` picks one of several layers."""

    def __init__(self, source: str) -> None:
        address = Address.parse(source)
        if re.search(r"\|\w+=", address.path):
            raise TerraburnError(
                f"Of QGIS's additions to '{address}', only |layername=, |option: and |credential: work here. "
                "Save the layer."
            )
        self._address, self._layer_name = address.by_ranges(), address.layer_name
        self.name = str(address)
        self.computed: list[str] = []
        with self._address.reading(), self._address.open(gdal.OF_VECTOR) as dataset:
            layer = self._layer(dataset)
            self._is_geopackage = dataset.GetDriver().ShortName == "GPKG"
            files = [address.path, *(dataset.GetFileList() or [])]
            self.files = with_layers(files, layer.GetName() if self._is_geopackage else "")
            fields = [field.GetName() for field in layer.schema]
            # QGIS shows a GeoPackage's key as an attribute, though OGR does not count it among the fields.
            self._key = "" if layer.GetFIDColumn() in fields else layer.GetFIDColumn()
            self.attributes = [self._key, *fields] if self._key else fields

    def read(self, fields: Sequence[str], feedback: Feedback) -> Features:
        try:
            with read_failures() as failures, self._opened(fields) as layer:
                features = self._read_in_bulk(layer, fields, feedback)
                moments = _fields_of_type(layer, ogr.OFTDateTime)
        except TerraburnError:
            self._refuse_damaged(feedback)
            raise
        # In bulk, some damaged geometries of a GeoPackage come as none at all.
        missing = features.geometries.count(None)
        if failures or (self._is_geopackage and missing and missing != self._count_nulls()):
            self._refuse_damaged(feedback)
        if failures:
            raise TerraburnError(f"Cannot read '{self.name}': {failures[0].rstrip('.')}. Check that the file is whole.")
        for name in moments & set(fields):
            column = features.columns[name]
            features.columns[name] = moments_of(
                column if column.dtype == object else self._read_as_text(name, feedback)
            )
        return features

    def _read_in_bulk(self, layer: ogr.Layer, fields: Sequence[str], feedback: Feedback) -> Features:
        geometries: list[bytes | None] = []
        parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}
        options = [
            f"MAX_FEATURES_IN_BATCH={FEATURES_PER_BATCH}",
            f"INCLUDE_FID={'YES' if self._key in fields else 'NO'}",
            "GEOMETRY_ENCODING=WKB",
        ]
        if _fields_of_type(layer, ogr.OFTDateTime) & set(fields):
            options.append("DATETIME_AS_STRING=YES")  # As numbers, they come without their time zones.
        total = max(layer.GetFeatureCount(), 1)
        geometry_name = layer.GetGeometryColumn() or "wkb_geometry"
        blobs = _fields_of_type(layer, ogr.OFTBinary)
        for batch in layer.GetArrowStreamAsNumPy(options):
            geometries += [None if wkb is None else bytes(wkb) or None for wkb in batch[geometry_name].tolist()]
            for name in fields:
                parts[name].append(_blob_column(batch[name]) if name in blobs else _column(batch[name]))
            feedback.advance(min(len(geometries) / total, 1))
        return Features(geometries, {name: _joined(parts[name]) for name in fields}, as_text(layer.GetSpatialRef()))

    def _read_as_text(self, field: str, feedback: Feedback) -> list[str]:
        """A date-time field feature by feature, since GDAL before 3.11 cannot give it as text in bulk."""
        texts = []
        with read_failures(), self._opened([field], with_geometry=False) as layer:
            place = layer.GetLayerDefn().GetFieldIndex(field)
            for done, feature in enumerate(layer):
                texts.append(feature.GetFieldAsISO8601DateTime(place))
                if done % FEATURES_PER_BATCH == 0:
                    feedback.advance()
        return texts

    def _count_nulls(self) -> int:
        """How many features of a GeoPackage truly have no geometry."""
        with self._opened([]) as layer:
            layer.SetAttributeFilter(f"{quoted(layer.GetGeometryColumn())} IS NULL")
            return int(layer.GetFeatureCount())

    def _refuse_damaged(self, feedback: Feedback) -> None:
        """Read feature by feature, which is slower but tells which one GDAL fails on."""
        with self._opened([]) as layer, ogr.ExceptionMgr(useExceptions=False), read_failures() as failures:
            for number, feature in enumerate(layer, 1):
                if failures:
                    raise damaged_geometry(self.name, number, feature.GetFID(), failures[0])
                feedback.advance()

    @contextmanager
    def _opened(self, fields: Sequence[str], with_geometry: bool = True) -> Iterator[ogr.Layer]:
        """The layer, which reads only these fields."""
        with self._address.reading(), self._address.open(gdal.OF_VECTOR) as dataset:
            layer = self._layer(dataset)
            ignored = [field.GetName() for field in layer.schema if field.GetName() not in fields]
            layer.SetIgnoredFields(ignored if with_geometry else [*ignored, "OGR_GEOMETRY"])
            yield layer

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


def layer_name(path: str, index: int) -> str:
    with reading(path), gdal.OpenEx(path, gdal.OF_VECTOR) as dataset:
        return str(dataset.GetLayer(index).GetName())


def _fields_of_type(layer: ogr.Layer, kind: int) -> set[str]:
    return {field.GetName() for field in layer.schema if field.GetType() == kind}


def _column(array: np.ndarray) -> np.ndarray:
    """A copy of an Arrow batch's column, whose memory GDAL reuses."""
    if array.dtype.kind in "iubfM" and array.ndim == 1:
        return with_nulls(np.array(np.ma.getdata(array)), np.ma.getmaskarray(array).copy())
    items = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.tolist()]
    return column_of(items, object)


def _blob_column(array: np.ndarray) -> np.ndarray:
    return column_of([None if item is None else bytes(item) for item in array.tolist()], object)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if not parts:
        return np.empty(0, object)
    has_nulls = any(np.ma.isMaskedArray(part) for part in parts)
    return np.ma.concatenate(parts) if has_nulls else np.concatenate(parts)
