"""A Processing feature source as input for `core`, so that a file gives the same features as it does in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone
from functools import partial
from typing import NamedTuple

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, Qt, QTime

from ..core.errors import TerraburnError
from ..core.features.csv_layer import CsvLayout, CsvRows, csv_layout
from ..core.features.dxf import closed_lines_in
from ..core.features.encoding import REPLACEMENT, check_encoding, place_of_name, place_of_value, undecodable
from ..core.features.ogr_layer import layer_name, no_geometries, refuse_further_layers
from ..core.features.source import (
    Batches,
    BatchLimit,
    ClosedLines,
    Extent,
    Features,
    FeatureSource,
    each_within,
    with_layers,
)
from ..core.features.validation import damaged_geometry, damaged_in_geopackage, read_failures, refuse_mistyped_features
from ..core.feedback import Feedback
from ..core.paths_and_urls import Address
from ..core.redaction import without_secrets
from ..core.tables.columns import column_of
from .crs import chosen_operation, crs_text, qgis_crs, with_heights
from .file_layers import FileLayer
from .parameters import Parameters, is_null, tr

_TEXT_TYPES = (QMetaType.Type.QString, QMetaType.Type.QStringList)
FEATURES_PER_REPORT = 256  # Of the progress.
_TYPE = QMetaType.Type
_DTYPES = {
    **dict.fromkeys((_TYPE.Int, _TYPE.UInt, _TYPE.LongLong), "i8"),
    _TYPE.ULongLong: "u8",
    _TYPE.Double: "f8",
    _TYPE.Bool: "?",
    _TYPE.QDate: "M8[D]",
    _TYPE.QDateTime: "M8[ms]",
}


class QgisFeatures(FeatureSource):
    """A `FeatureSource`. Made on the layers' thread and read on the algorithm's. Filters are the source's."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        name: str,
        context: QgsProcessingContext,
        grid_crs: QgsCoordinateReferenceSystem,
        expressions: Mapping[str, str],
        checks_validity: bool,
    ) -> None:
        """`expressions` become computed fields."""
        given, layer, self._csv, self._closed_lines, self._geojson = _vector_input(algorithm, parameters, name, context)
        source = algorithm.parameterAsSource({**parameters, name: given}, name, context)
        if source is None:
            raise QgsProcessingException(algorithm.invalidSourceError(parameters, name))
        if source.wkbType() == Qgis.WkbType.NoGeometry and source.featureCount():
            raise QgsProcessingException(f"{name}: {no_geometries(source.sourceName())}")
        # QGIS aborts with a C++ exception, which would pass through Python's frames without cleaning up.
        aborts = source.invalidGeometryCheck() == Qgis.InvalidGeometryCheck.AbortOnInvalid
        self._refuses_invalid = checks_validity and aborts
        if aborts or not checks_validity:
            source.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
        self._source = source
        skips_invalid = checks_validity and source.invalidGeometryCheck() == Qgis.InvalidGeometryCheck.SkipInvalid
        self._file = None if skips_invalid else FileLayer.of(layer, given)
        self.name = self.title = without_secrets(source.sourceName())  # QGIS may name a layer after its source.
        self.attributes = source.fields().names()
        self.computed = list(expressions)
        self._storage = _storage(layer)
        self._encoding = _file_encoding(layer)
        self.table = self._storage.table
        self.files = with_layers(self._storage.files, self.table if self._storage.is_geopackage_table else "")
        self._scope = algorithm.createExpressionContext(parameters, context, source)
        self._expressions = {title: self._prepared(title, text) for title, text in expressions.items()}
        self._crs = crs_text(with_heights(layer, source.sourceCrs()))
        self._operation = chosen_operation(source.sourceCrs(), grid_crs, context)
        self._box = source.sourceExtent()  # Here, since it asks the layer.

    def extent(self) -> Extent | None:
        box = self._box
        bounds = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
        return None if box.isNull() else Extent.of(bounds, self._crs, self._operation)

    def batches(self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit) -> Batches:
        """From the layer's file as far as that gives the same. QGIS reads the rest, and has the last word on errors."""
        given = 0
        if self._file:
            from_file = self._file.batches(fields, feedback, limit, self._refuses_invalid)
            with suppress(TerraburnError), closing(from_file):
                for batch in from_file:
                    given = batch.places.stop
                    yield replace(batch, crs=self._crs, operation=self._operation)
                return
        failures: list[str] = []
        by_qgis = each_within(partial(read_failures, failures), self._batches(fields, feedback, limit, failures, given))
        with closing(by_qgis):
            yield from (batch for batch in by_qgis if batch.first >= given)

    def _batches(
        self, fields: Sequence[str], feedback: Feedback, limit: BatchLimit, failures: list[str], cut: int
    ) -> Batches:
        """Each batch must be asked for while GDAL adds to `failures`. One of them begins after `cut` features."""
        request = QgsFeatureRequest()
        if not self._expressions:
            request.setSubsetOfAttributes(list(fields), self._source.fields())
        readers = [self._reader(name) for name in fields]
        total = max(self._source.featureCount(), 1)
        lost_text = _LostText(self._source.fields(), self._used(fields), self.name, self._encoding, feedback)
        csv_rows = CsvRows(self._csv, feedback) if self._csv else None
        if self._geojson:
            refuse_mistyped_features(self._geojson, self.name, feedback)
        rows = _Rows(first=0)
        damage = None  # It waits for the end, so that a layer's error does not depend on where its batches end.
        for done, feature in enumerate(self._whole_features(request, failures)):
            if limit.is_reached(len(rows.ids), rows.wkb_bytes) or 0 < done == cut:
                damage = damage or self._damage_in(rows)
                yield self._as_features(rows, fields, csv_rows)
                rows = _Rows(first=done)
            geometry = feature.geometry()
            wkb = bytes(geometry.asWkb())
            rows.ids.append(feature.id())
            rows.geometries.append(wkb or None)
            rows.wkb_bytes += len(wkb)
            if self._refuses_invalid and not geometry.isEmpty() and not geometry.isGeosValid():
                raise damage or self._damage_in(rows) or self._invalid(feature)  # Damage may be the cause.
            lost_text.check(feature, done + 1)
            for read in readers:
                rows.values.append(read(feature, done + 1))
            if done % FEATURES_PER_REPORT == 0:
                feedback.advance(min(done / total, 1))
        if damage := damage or self._damage_in(rows):
            raise damage
        yield self._as_features(rows, fields, csv_rows)

    def _used(self, fields: Sequence[str]) -> list[str]:
        """These fields, and those that their expressions read."""
        expressions = [self._expressions[name] for name in fields if name in self._expressions]
        return [*fields, *(name for expression in expressions for name in sorted(expression.referencedColumns()))]

    def _as_features(self, rows: _Rows, fields: Sequence[str], csv_rows: CsvRows | None) -> Features:
        definitions = self._source.fields()
        columns = {}
        for place, name in enumerate(fields):
            field_type = definitions.field(name).type() if name in self.attributes else None
            values = rows.values[place :: len(fields)]
            columns[name] = column_of(list(map(_plain, values)), _DTYPES.get(field_type, "O"))
        ids = np.array(rows.ids, np.int64)
        batch = Features(rows.geometries, columns, self._crs, self._operation, rows.first, ids, self._closed_lines)
        return csv_rows.checked(batch, rows.ids) if csv_rows else batch

    def _invalid(self, feature: QgsFeature) -> QgsProcessingException:
        message = tr(
            "Feature {} of '{}' has an invalid geometry. Repair it with Fix geometries, or change "
            "'Invalid features filtering' for this input or in the Processing settings."
        )
        return QgsProcessingException(message.format(feature.id(), self.name))

    def _whole_features(self, request: QgsFeatureRequest, failures: list[str]) -> Iterator[QgsFeature]:
        """Where GDAL adds to `failures`, QGIS gives a feature without its geometry or ends early, and says nothing."""
        features = self._source.getFeatures(request)
        failures.clear()
        for number, feature in enumerate(features, 1):
            if failures and not feature.hasGeometry():
                raise damaged_geometry(self.name, number, feature.id(), failures[0])
            yield feature
            failures.clear()
        if failures:
            message = tr("Cannot read all of '{}': {}. Check that its file is whole.")
            raise QgsProcessingException(message.format(self.name, failures[0].rstrip(".")))

    def _damage_in(self, rows: _Rows) -> TerraburnError | None:
        """Where a count in a GeoPackage's geometry is too low, QGIS gives a part of it, and GDAL has no complaint."""
        if not self._storage.is_geopackage_table:
            return None
        sizes = {feature_id: len(wkb or b"") for feature_id, wkb in zip(rows.ids, rows.geometries)}
        damaged = damaged_in_geopackage(self._storage.files[0], self.table, sizes)
        if damaged is None:
            return None
        return damaged_geometry(self.name, rows.first + rows.ids.index(damaged) + 1, damaged)

    def _reader(self, name: str) -> Callable[[QgsFeature, int], object]:
        """It is given a feature and its number."""
        if name in self.attributes:
            index = self.attributes.index(name)
            return lambda feature, _: feature.attribute(index)
        expression = self._expressions[name]

        def evaluate(feature: QgsFeature, number: int) -> object:
            self._scope.setFeature(feature)
            value = expression.evaluate(self._scope)
            if expression.hasEvalError():
                place = tr(" for feature number {} (id {}) of '{}'").format(number, feature.id(), self.name)
                raise QgsProcessingException(_expression_error(name, expression, place))
            return value

        return evaluate

    def _prepared(self, title: str, text: str) -> QgsExpression:
        expression = QgsExpression(text)
        expression.prepare(self._scope)
        if expression.hasParserError() or expression.hasEvalError():
            raise QgsProcessingException(_expression_error(title, expression))
        return expression


class _LostText:
    """Notices text that QGIS could not decode. It puts U+FFFD for such bytes, so two names may have become one."""

    def __init__(self, fields: QgsFields, used: Sequence[str], source: str, encoding: str, feedback: Feedback) -> None:
        self._source, self._encoding, self._feedback = source, encoding, feedback
        indexes = [index for index in dict.fromkeys(map(fields.lookupField, used)) if index >= 0]
        if encoding and any(REPLACEMENT in fields[index].name() for index in indexes):
            raise undecodable(place_of_name(source), encoding)
        self._watched = {index: fields[index].name() for index in indexes if fields[index].type() in _TEXT_TYPES}

    def check(self, feature: QgsFeature, number: int) -> None:
        for index, name in self._watched.items():
            if REPLACEMENT not in str(feature.attribute(index)):
                continue
            place = place_of_value(name, number, self._source)
            if self._encoding:
                raise undecodable(place, self._encoding)
            message = tr(
                "{} has lost letters, as when a file was read in the wrong encoding. Names that differed may now be "
                "the same. If so, make the layer again from that file, with the right encoding."
            )
            self._feedback.warn(message.format(place))
            self._watched = {}  # Once is enough.
            return


class _VectorInput(NamedTuple):
    """The layer that a parameter stands for, opened as Python would open its file."""

    given: object  # The parameter's value, or one like it for a copy of its layer.
    layer: QgsVectorLayer | None
    csv: CsvLayout | None = None
    closed_lines: ClosedLines = ClosedLines.LINES
    geojson: Address | None = None


class _Storage(NamedTuple):
    """Where a layer is kept."""

    files: list[str]
    table: str  # Its name in the files, if they may hold several.
    is_geopackage_table: bool = False  # And not a query, so the features' ids are the table's.


@dataclass
class _Rows:
    """The features of a batch, as far as they have been read. An entry per feature in each list."""

    first: int  # How many features of the layer come before these.
    ids: list[int] = field(default_factory=list)
    geometries: list[bytes | None] = field(default_factory=list)
    values: list[object] = field(default_factory=list)  # Here each feature has an entry per field.
    wkb_bytes: int = 0


def _file_encoding(layer: QgsVectorLayer | None) -> str:
    """That in which QGIS reads the layer's file. Empty for a layer that is stored as Unicode, and so has no choice."""
    if layer is None or layer.providerType() not in ("ogr", "delimitedtext") or layer.storageType() == "GPKG":
        return ""
    return str(layer.dataProvider().encoding() or "UTF-8")


def _vector_input(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, name: str, context: QgsProcessingContext
) -> _VectorInput:
    given = parameters.get(name)
    is_definition = isinstance(given, QgsProcessingFeatureSourceDefinition)
    source = parameters[name].source if is_definition else given
    layer = algorithm.parameterAsVectorLayer({name: source}, name, context)
    if layer is None or layer.providerType() != "ogr" or not layer.isValid():
        return _VectorInput(given, layer)
    registry = QgsProviderRegistry.instance()
    parts = {key: part for key, part in registry.decodeUri("ogr", layer.source()).items() if not is_null(part)}
    located = {
        key: parts[key]
        for key in ("path", "vsiPrefix", "vsiSuffix", "openOptions", "credentialOptions")
        if key in parts
    }
    address = Address.parse(registry.encodeUri("ogr", located))
    encoding = address.option("ENCODING")
    driver = layer.storageType()
    shown = without_secrets(layer.name())

    names_no_layer = not {"layerName", "layerId", "subset"} & set(parts)
    if names_no_layer and _is_path(source, layer, context) and layer.dataProvider().subLayerCount() > 1:
        refuse_further_layers(address.with_options(ENCODING=None))
    csv = None
    if driver == "CSV" and not layer.isModified():  # Unsaved edits are not in the file.
        table = parts.get("layerName") or layer_name(address.path, int(parts.get("layerId", 0)))
        csv = csv_layout(address, shown, table)
    decodes = bool(encoding) and driver != "DXF"
    if decodes:
        check_encoding(shown, encoding)
    if csv or decodes:
        opened = csv.address if csv else address.with_options(ENCODING=None)
        uri = registry.encodeUri("ogr", parts | {"openOptions": list(opened.open_options)})
        layer = _copy(layer, uri, encoding, csv.assumed_crs if csv else "", context)
        if is_definition:
            given = QgsProcessingFeatureSourceDefinition(given)
            given.source = QgsProperty.fromValue(layer.id())
        else:
            given = layer
    return _VectorInput(given, layer, csv, closed_lines_in(driver, address), address if driver == "GeoJSON" else None)


def _is_path(source: object, layer: QgsVectorLayer, context: QgsProcessingContext) -> bool:
    """And not a layer that the user has loaded, and so has seen."""
    text = source.staticValue() if isinstance(source, QgsProperty) else source
    is_in_project = context.project() is not None and context.project().mapLayer(layer.id()) is not None
    return isinstance(text, str) and text != layer.id() and not is_in_project


def _copy(layer: QgsVectorLayer, uri: str, encoding: str, crs: str, context: QgsProcessingContext) -> QgsVectorLayer:
    """With another source, and all else of the layer. What the user has set on the layer wins over `crs`."""
    copy = layer.clone()
    copy.setDataSource(uri, layer.name(), "ogr")
    copy.setProviderEncoding(encoding or layer.dataProvider().encoding())
    if layer.crs().isValid() or crs:
        copy.setCrs(layer.crs() if layer.crs().isValid() else qgis_crs(crs))
    copy.selectByIds(layer.selectedFeatureIds())
    context.temporaryLayerStore().addMapLayer(copy)
    return copy


def _expression_error(title: str, expression: QgsExpression, place: str = "") -> str:
    cause = expression.parserErrorString() or expression.evalErrorString()
    return tr("{}: cannot evaluate this{} ({}). Correct the expression or its fields.").format(
        title, place, cause.strip()
    )


def _plain(value: object) -> object:
    """An attribute without Qt's types, and with None for NULL."""
    if isinstance(value, (int, float, str)):
        return value
    if is_null(value) or (isinstance(value, (QDate, QDateTime, QTime, QByteArray)) and value.isNull()):
        return None
    if isinstance(value, QDate):
        return value.toPyDate()
    if isinstance(value, QDateTime):
        has_zone = value.timeSpec() != Qt.TimeSpec.LocalTime
        zone = timezone(timedelta(seconds=value.offsetFromUtc())) if has_zone else None
        return value.toPyDateTime().replace(tzinfo=zone)
    if isinstance(value, QTime):
        return value.toString(Qt.DateFormat.ISODate)
    return bytes(value) if isinstance(value, QByteArray) else value


def _storage(layer: QgsVectorLayer | None) -> _Storage:
    if layer is None:
        return _Storage([], "")
    metadata = QgsProviderRegistry.instance().providerMetadata(layer.providerType())
    parts = metadata.decodeUri(layer.source()) if metadata else {}
    if not parts.get("path"):
        return _Storage([], "")
    files = [parts["path"], *metadata.sidecarFilesForUri(layer.source())]
    table = str(_plain(parts.get("layerName")) or "")
    if layer.storageType() != "GPKG" or layer.providerType() != "ogr":
        return _Storage(files, table)
    is_query = layer.subsetString().lstrip().lower().startswith("select ")
    if is_query or _plain(parts.get("vsiPrefix")):
        return _Storage(files, table)
    # A source may give the layer by its number, or not at all, which means the first.
    table = table or layer_name(parts["path"], int(parts.get("layerId") or 0))
    return _Storage(files, table, is_geopackage_table=True)
