"""A file that OGR reads, as a `FeatureSource`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial

import numpy as np
from osgeo import gdal, ogr

from ..address import Address
from ..earth.crs import as_text
from ..errors import TerraburnError
from ..feedback import Feedback
from ..guard import reading, without_exceptions
from ..sql import quoted
from ..tables.columns import column_of, moments_of, with_nulls
from .batches import NO_LIMIT, Batches, BatchLimit, each_within
from .damage import damaged_geometry, read_failures
from .source import Extent, Features, with_layers
from .wkb import bytes_in

FEATURES_PER_CALL = 8192  # That GDAL hands over at once.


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
        (features,) = self.batches(fields, feedback, NO_LIMIT)
        return features

    def extent(self) -> Extent | None:
        with self._opened([]) as layer, without_exceptions(ogr):
            west, east, south, north = layer.GetExtent(can_return_null=True) or [np.nan] * 4
            return Extent.of((west, south, east, north), as_text(layer.GetSpatialRef()))

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        failures: list[str] = []
        missing = 0
        batches = each_within(partial(self._reading, failures), self._read_in_bulk(fields, feedback, limit))
        try:
            with closing(batches):
                for batch in batches:
                    missing += batch.geometries.count(None)
                    yield batch
        except TerraburnError:
            self._refuse_damaged(feedback)
            raise
        # In bulk, some damaged geometries of a GeoPackage come as none at all.
        if failures or (self._is_geopackage and missing and missing != self._count_nulls()):
            self._refuse_damaged(feedback)
        if failures:
            raise TerraburnError(f"Cannot read '{self.name}': {failures[0].rstrip('.')}. Check that the file is whole.")

    @contextmanager
    def _reading(self, failures: list[str]) -> Iterator[None]:
        with read_failures(failures), self._address.reading():
            yield

    def _read_in_bulk(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        """Each batch must be asked for within `_reading`."""
        texts_of = cache(partial(self._read_as_text, feedback=feedback))
        with self._address.open(gdal.OF_VECTOR) as dataset:
            layer = self._layer_with(dataset, fields)
            moments = _fields_of_type(layer, ogr.OFTDateTime) & set(fields)
            options = [
                f"MAX_FEATURES_IN_BATCH={min(FEATURES_PER_CALL, limit.features)}",
                f"INCLUDE_FID={'YES' if self._key in fields else 'NO'}",
                "GEOMETRY_ENCODING=WKB",
            ]
            if moments:
                options.append("DATETIME_AS_STRING=YES")  # As numbers, they come without their time zones.
            for batch in _arrow_batches(layer, options, fields, feedback, limit):
                for name in moments:
                    column = batch.columns[name]
                    batch.columns[name] = moments_of(column if column.dtype == object else texts_of(name)[batch.places])
                yield batch

    def _read_as_text(self, field: str, feedback: Feedback) -> list[str]:
        """A date-time field feature by feature, since GDAL before 3.11 cannot give it as text in bulk."""
        texts = []
        with read_failures([]), self._opened([field], with_geometry=False) as layer:
            place = layer.GetLayerDefn().GetFieldIndex(field)
            for done, feature in enumerate(layer):
                texts.append(feature.GetFieldAsISO8601DateTime(place))
                if done % FEATURES_PER_CALL == 0:
                    feedback.advance()
        return texts

    def _count_nulls(self) -> int:
        """How many features of a GeoPackage truly have no geometry."""
        with self._opened([]) as layer:
            layer.SetAttributeFilter(f"{quoted(layer.GetGeometryColumn())} IS NULL")
            return int(layer.GetFeatureCount())

    def _refuse_damaged(self, feedback: Feedback) -> None:
        """Read feature by feature, which is slower but tells which one GDAL fails on."""
        failures: list[str] = []
        with self._opened([]) as layer, without_exceptions(ogr), read_failures(failures):
            for number, feature in enumerate(layer, 1):
                if failures:
                    raise damaged_geometry(self.name, number, feature.GetFID(), failures[0])
                feedback.advance()

    @contextmanager
    def _opened(self, fields: Sequence[str], with_geometry: bool = True) -> Iterator[ogr.Layer]:
        with self._address.reading(), self._address.open(gdal.OF_VECTOR) as dataset:
            yield self._layer_with(dataset, fields, with_geometry)

    def _layer_with(self, dataset: gdal.Dataset, fields: Sequence[str], with_geometry: bool = True) -> ogr.Layer:
        """The layer, which reads only these fields."""
        layer = self._layer(dataset)
        ignored = [field.GetName() for field in layer.schema if field.GetName() not in fields]
        layer.SetIgnoredFields(ignored if with_geometry else [*ignored, "OGR_GEOMETRY"])
        return layer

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


def _arrow_batches(
    layer: ogr.Layer, options: list[str], fields: Sequence[str], feedback: Feedback, limit: BatchLimit
) -> Batches:
    """A batch is gathered from whole arrays of GDAL's Arrow stream, so it may pass the limit by one of those."""
    total = max(layer.GetFeatureCount(), 1)
    crs = as_text(layer.GetSpatialRef())
    geometry_name = layer.GetGeometryColumn() or "wkb_geometry"
    blobs = _fields_of_type(layer, ogr.OFTBinary)
    first = wkb_bytes = 0
    geometries: list[bytes | None] = []
    parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}

    def gathered() -> Features:
        return Features(geometries, {name: _joined(parts[name]) for name in fields}, crs, first=first)

    for arrays in layer.GetArrowStreamAsNumPy(options):
        wkbs = [None if wkb is None else bytes(wkb) or None for wkb in arrays[geometry_name].tolist()]
        geometries += wkbs
        wkb_bytes += bytes_in(wkbs)
        for name in fields:
            parts[name].append(_blob_column(arrays[name]) if name in blobs else _column(arrays[name]))
        feedback.advance(min((first + len(geometries)) / total, 1))
        if limit.is_reached(len(geometries), wkb_bytes):
            yield gathered()
            first += len(geometries)
            wkb_bytes = 0
            geometries = []
            parts = {name: [] for name in fields}
    if geometries or not first:
        yield gathered()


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
