"""A layer that OGR reads, as a `FeatureSource`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np
from osgeo import gdal, ogr

from ..errors import TerraburnError
from ..feedback import Feedback
from ..gdal_utils import quoted, reading, without_exceptions
from ..geo.crs import as_text
from ..geo.geometry import bytes_in
from ..paths_and_urls import Address
from ..tables.columns import column_of, distinct_names, moments_of, with_nulls
from .csv_layer import CsvLayout, CsvRows, csv_layout
from .dxf import closed_lines_in
from .encoding import LOSSLESS, Decoder, check_encoding, encoding_of_shapefile
from .source import Batches, BatchLimit, Extent, Features, FeatureSource, each_within, with_layers
from .validation import damaged_geometry, read_failures, refuse_mistyped_features

_FEATURES_PER_CALL = 8192  # That GDAL hands over at once.


class OgrLayer(FeatureSource):
    """As in QGIS, `file.gpkg|layername=lakes` picks one of several layers."""

    def __init__(self, source: str, with_ids: bool = False) -> None:
        address = Address.parse(source)
        if re.search(r"\|\w+=", address.path):
            raise TerraburnError(
                f"Of QGIS's additions to '{address}', only |layername=, |option: and |credential: work here. "
                "Save the layer."
            )
        self._address = address.afresh().with_options(ENCODING=None)  # Few drivers know that option.
        self._layer_name = address.layer_name
        self.name, self.title = str(address), address.layer_name or address.stem
        self.computed: list[str] = []
        self._with_ids = with_ids
        self._csv: CsvLayout | None = None
        encoding = address.option("ENCODING")
        if encoding:
            check_encoding(self.name, encoding)
        self._decoder = Decoder(self.name, encoding or "UTF-8")
        with self._address.opening() as self._warnings, self._first_opened() as dataset:
            self._driver = dataset.GetDriver().ShortName
            layer = self._layer(dataset)
            files = [address.path, *(dataset.GetFileList() or [])]
            self.files = with_layers(files, layer.GetName() if self._driver == "GPKG" else "")
            self._key = layer.GetFIDColumn()
            stored_names = self._prepare_for_driver(layer, encoding)
        names = [self._decoder.field_name(name) for name in stored_names]
        if self._csv:
            names = stored_names = distinct_names(names)
        elif names != stored_names and not self._decoder.is_recoded:
            raise TerraburnError(f"The names of the fields of '{self.name}' are not in UTF-8. Save the file in that.")
        self._stored_names = dict(zip(names, stored_names))  # What GDAL calls each field.
        # QGIS shows a GeoPackage's key as an attribute, though OGR does not count it among the fields.
        self._key = "" if self._key in names else self._key
        self.attributes = [self._key, *names] if self._key else names

    def _first_opened(self) -> gdal.Dataset:
        try:
            return self._address.open(gdal.OF_VECTOR)
        except RuntimeError as error:
            if "not recognized as" not in str(error):
                raise
        raise TerraburnError(
            f"Cannot read '{self.name}': it is empty, damaged, or in no format of features that GDAL knows. The name "
            "of a table must end in .csv, and a GeoJSON must be in UTF-8, with nothing before its first brace."
        )

    def _prepare_for_driver(self, layer: ogr.Layer, encoding: str) -> list[str]:
        """Set the open options that the format needs. Returns the names of the fields as GDAL then gives them."""
        if self._driver == "ESRI Shapefile":
            self._decoder = Decoder(self.name, encoding or encoding_of_shapefile(layer), is_recoded=True)
            self._address = self._address.with_options(ENCODING=LOSSLESS)
        elif self._driver == "DXF":  # Its text has escapes, which only GDAL decodes.
            self._decoder = Decoder(self.name)
            self._address = self._address.with_options(ENCODING=encoding or None)
        elif self._driver == "CSV":
            self._csv = csv_layout(self._address, self.name, layer.GetName())
            self._address = self._csv.address
        else:
            return [field.GetName() for field in layer.schema]
        with self._address.open(gdal.OF_VECTOR) as dataset:
            return [field.GetName() for field in self._layer(dataset).schema]

    def extent(self) -> Extent | None:
        with self._opened([]) as layer, without_exceptions(ogr):
            west, east, south, north = layer.GetExtent(can_return_null=True) or [np.nan] * 4
            return Extent.of((west, south, east, north), self._crs_of(layer))

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        for warning in self._warnings:
            feedback.warn(f"'{self.name}': GDAL warns: {warning}")
        failures: list[str] = []
        missing = 0
        rows = CsvRows(self._csv, feedback) if self._csv else None
        if self._driver == "GeoJSON":
            refuse_mistyped_features(self._address, self.name, feedback)
        batches = each_within(partial(self._reading, failures), self._read_in_bulk(fields, feedback, limit))
        try:
            with closing(batches):
                for batch in batches:
                    missing += batch.geometries.count(None)
                    yield rows.checked(batch, range(batch.places.start + 1, batch.places.stop + 1)) if rows else batch
        except TerraburnError:
            self._refuse_damaged(feedback)
            raise
        # In bulk, some damaged geometries of a GeoPackage come as none at all.
        if failures or (self._driver == "GPKG" and missing and missing != self._count_nulls()):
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
            if self._driver == "GPKG":
                self._refuse_overflow(layer)
            moments = self._fields_of_type(layer, ogr.OFTDateTime) & set(fields)
            options = [
                f"MAX_FEATURES_IN_BATCH={min(_FEATURES_PER_CALL, limit.features)}",
                f"INCLUDE_FID={'YES' if self._with_ids or self._key in fields else 'NO'}",
                "GEOMETRY_ENCODING=WKB",
            ]
            if moments:
                options.append("DATETIME_AS_STRING=YES")  # As numbers, they come without their time zones.
            for batch in self._arrow_batches(layer, options, fields, feedback, limit):
                for name in moments:
                    column = batch.columns[name]
                    batch.columns[name] = moments_of(column if column.dtype == object else texts_of(name)[batch.places])
                yield batch

    def _refuse_overflow(self, layer: ogr.Layer) -> None:
        """SQLite lets a SMALLINT hold any number, which would wrap around in bulk."""
        for field in layer.schema:
            if field.GetSubType() == ogr.OFSTInt16 and not field.IsIgnored():
                layer.SetAttributeFilter(f"{quoted(field.GetName())} NOT BETWEEN -32768 AND 32767")
                if layer.GetFeatureCount():
                    raise TerraburnError(
                        f"The field '{field.GetName()}' of '{self.name}' is a SMALLINT, but holds values beyond "
                        "±32,767. Copy them to a field of a wider type."
                    )
                layer.SetAttributeFilter(None)

    def _read_as_text(self, field: str, feedback: Feedback) -> list[str]:
        """A date-time field feature by feature, since GDAL before 3.11 cannot give it as text in bulk."""
        texts = []
        with read_failures([]), self._opened([field], with_geometry=False) as layer:
            place = layer.GetLayerDefn().GetFieldIndex(self._stored_names[field])
            for done, feature in enumerate(layer):
                texts.append(feature.GetFieldAsISO8601DateTime(place))
                if done % _FEATURES_PER_CALL == 0:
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
        if self._csv:  # Its names may repeat, and GDAL's bindings crash on one that is not UTF-8.
            for field, name in zip(layer.schema, self._stored_names):
                field.SetName(name)
            if layer.GetGeometryColumn() in self._stored_names:  # The geometries would hide that field.
                layer.GetLayerDefn().GetGeomFieldDefn(0).SetName(*distinct_names(["geometry"], self._stored_names))
        ignored = [stored for name, stored in self._stored_names.items() if name not in fields]
        layer.SetIgnoredFields(ignored if with_geometry else [*ignored, "OGR_GEOMETRY"])
        return layer

    def _layer(self, dataset: gdal.Dataset) -> ogr.Layer:
        layers = _spatial_layers(dataset)
        names = [layer.GetName() for layer in layers]
        if not layers:
            raise no_geometries(self.name)
        if not self._layer_name and len(layers) == 1:
            return layers[0]
        if self._layer_name not in names:
            raise _several_layers(self.name, names)
        return layers[names.index(self._layer_name)]

    def _crs_of(self, layer: ogr.Layer) -> str:
        return as_text(layer.GetSpatialRef()) or (self._csv.assumed_crs if self._csv else "")

    def _fields_of_type(self, layer: ogr.Layer, kind: int) -> set[str]:
        stored = {field.GetName() for field in layer.schema if field.GetType() == kind}
        return {name for name in self._stored_names if self._stored_names[name] in stored}

    def _arrow_batches(
        self, layer: ogr.Layer, options: list[str], fields: Sequence[str], feedback: Feedback, limit: BatchLimit
    ) -> Batches:
        """A batch is gathered from whole arrays of GDAL's Arrow stream, so it may pass the limit by one of those."""
        total = max(layer.GetFeatureCount(), 1)
        empty = Features([], {}, self._crs_of(layer), closed_lines=closed_lines_in(self._driver, self._address))
        geometry_name = layer.GetGeometryColumn() or "wkb_geometry"
        blobs = self._fields_of_type(layer, ogr.OFTBinary)
        first = wkb_bytes = 0
        geometries: list[bytes | None] = []
        parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}
        ids: list[np.ndarray] = []

        def gathered() -> Features:
            columns = {name: _joined(parts[name]) for name in fields}
            all_ids = _joined(ids).astype(np.int64) if self._with_ids else None
            return replace(empty, geometries=geometries, columns=columns, first=first, ids=all_ids)

        for arrays in layer.GetArrowStreamAsNumPy(options):
            for name in fields:
                array = arrays[self._stored_names.get(name, name)]
                before = first + len(geometries)
                parts[name].append(_blob_column(array) if name in blobs else self._column(array, name, before))
            if self._with_ids:
                ids.append(np.array(arrays[layer.GetFIDColumn() or "OGC_FID"]))
            wkbs, size = _wkbs_in(arrays[geometry_name])
            geometries += wkbs
            wkb_bytes += size
            feedback.advance(min((first + len(geometries)) / total, 1))
            if limit.is_reached(len(geometries), wkb_bytes):
                yield gathered()
                first += len(geometries)
                wkb_bytes = 0
                geometries = []
                parts = {name: [] for name in fields}
                ids = []
        if geometries or not first:
            yield gathered()

    def _column(self, array: np.ndarray, field: str, before: int) -> np.ndarray:
        """A copy of an Arrow batch's column, whose memory GDAL reuses. `before` counts the earlier features."""
        if array.dtype.kind in "iubfM" and array.ndim == 1:
            return with_nulls(np.array(np.ma.getdata(array)), np.ma.getmaskarray(array).copy())

        def decoded(item: object, number: int) -> object:
            if isinstance(item, bytes):
                return self._decoder.value(item, field, number)
            return [decoded(one, number) for one in item.tolist()] if isinstance(item, np.ndarray) else item

        return column_of([decoded(item, number) for number, item in enumerate(array.tolist(), before + 1)], object)


def _wkbs_in(array: np.ndarray) -> tuple[list[bytes | None], int]:
    """And their bytes. GDAL gives an array for each geometry, unless all have one size."""
    if array.dtype.kind == "V" and not np.ma.isMaskedArray(array):
        return array.tolist(), array.nbytes
    wkbs = [None if wkb is None else bytes(wkb) or None for wkb in array.tolist()]
    return wkbs, bytes_in(wkbs)


def _blob_column(array: np.ndarray) -> np.ndarray:
    return column_of([None if item is None else bytes(item) for item in array.tolist()], object)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if not parts:
        return np.empty(0, object)
    has_nulls = any(np.ma.isMaskedArray(part) for part in parts)
    return np.ma.concatenate(parts) if has_nulls else np.concatenate(parts)


def layer_name(path: str, index: int) -> str:
    with reading(path), gdal.OpenEx(path, gdal.OF_VECTOR) as dataset:
        return str(dataset.GetLayer(index).GetName())


def refuse_further_layers(address: Address) -> None:
    """Of a path that names no layer, QGIS reads the first. That must be the only one with anything to read."""
    with address.reading(), address.open(gdal.OF_VECTOR) as dataset:
        layers = _spatial_layers(dataset)
        further = [layer for layer in layers if layer.this != dataset.GetLayer(0).this]
        if any(layer.GetNextFeature() is not None for layer in further):
            raise _several_layers(str(address), [layer.GetName() for layer in layers])


def no_geometries(source: str) -> TerraburnError:
    return TerraburnError(
        f"'{source}' holds no geometries that can be read. Choose a layer that does. Save a spreadsheet of points as "
        "CSV, with columns named x and y, or lon and lat."
    )


def _several_layers(source: str, names: Sequence[str]) -> TerraburnError:
    return TerraburnError(
        f"'{source}' has the layers {', '.join(names)}. Pick one by adding |layername=... to the path. To use them "
        "all, merge them first."
    )


def _spatial_layers(dataset: gdal.Dataset) -> list[ogr.Layer]:
    """Any CSV counts, since GDAL finds its points only once it is told of their columns."""
    layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
    spatial = [layer for layer in layers if layer.GetGeomType() != ogr.wkbNone]
    return layers if dataset.GetDriver().ShortName == "CSV" and not spatial else spatial
