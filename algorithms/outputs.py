"""Results on their way into Processing sinks and into the project."""

from __future__ import annotations

import os
import re
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsGeometryCollection,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
    QgsRasterLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType, QTime, QTimeZone

from ..core.feedback import Feedback
from ..core.outputs.staging import is_same_file
from ..core.parsing import LAYER_MARK, file_and_layer
from ..core.tables.columns import Contents, FieldType, Geometries, field_type, python_values
from ..core.tables.destination import TableDestination, same_name
from ..core.tables.table import Table, contents_of
from ..core.tables.write import chunks
from .crs import qgis_crs
from .features import QgisFeatures
from .parameters import Parameters, is_null, tr
from .styles import Styler, like

_waiting: list[QgsProcessingLayerPostProcessorInterface] = []  # QGIS does not keep the Python objects alive.
# The latest burned DEMs, each with the style that it would load in. A model's next step may burn one again.
_dem_styles: deque[tuple[str, Styler | None]] = deque(maxlen=64)
_QT_TYPES = {
    FieldType.BOOLEAN: QMetaType.Type.Bool,
    FieldType.INTEGER: QMetaType.Type.LongLong,
    FieldType.REAL: QMetaType.Type.Double,
    FieldType.TEXT: QMetaType.Type.QString,
    FieldType.BINARY: QMetaType.Type.QByteArray,
    FieldType.DATE: QMetaType.Type.QDate,
    FieldType.DATE_TIME: QMetaType.Type.QDateTime,
}


class TableSink:
    """A table on its way to a sink. `core` writes files and GeoPackage layers, and the rest goes through QGIS."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        name: str,
        context: QgsProcessingContext,
        sources: Sequence[QgisFeatures],
    ) -> None:
        """`sources` are the inputs that the table must not overwrite."""
        # The algorithm keeps its sinks, and a cycle would leave Qt's objects to be destroyed on any thread.
        self._algorithm = weakref.proxy(algorithm)
        self._parameters, self._name = parameters, name
        given = parameters.get(name)
        target = "" if is_null(given) else self._target(given, context)
        self.is_wanted = bool(target)  # The batch dialog wraps even an empty name in a definition.
        self.path: str | None = None  # Set if `core` writes it: a file, perhaps with the name of a layer.
        self._is_memory = target.startswith("memory:") or target in ("", "TEMPORARY_OUTPUT")
        self._known_as = ""  # The name under which QGIS is to load that file.
        if self._is_memory:
            return
        definition = given if isinstance(given, QgsProcessingOutputLayerDefinition) else None
        file, layer = _file_and_layer(target)
        if definition:
            layer = layer or str(definition.createOptions.get("layerName") or "")
        appends = definition is not None and definition.useRemapping()
        # QGIS can replace one table of a SQLite database, say, and `core` only that of a GeoPackage.
        is_database_table = target.startswith("ogr:") and layer and not file.lower().endswith(".gpkg")
        if file and not appends and not is_database_table:
            self._known_as = algorithm.parameterAsOutputLayer(parameters, name, context)
            self.path = self._with_extension(file) + (LAYER_MARK + layer if layer else "")
        elif file:
            for source in sources:
                if source.files:
                    self._refuse_input(file, layer, source)

    @property
    def keyword(self) -> str | bool:
        """What a job on a DEM takes: the file to write, or else whether to return the table."""
        return self.path or self.is_wanted

    def deliver(self, table: Table, context: QgsProcessingContext, feedback: Feedback) -> str:
        """The sink's identifier, after filling it unless `core` has written the file."""
        if self.path:
            return self._written(self.path, context)
        contents = contents_of(table)
        fields = QgsFields()
        for title, column in contents.columns.items():
            fields.append(QgsField(title, _QT_TYPES[field_type(column)]))
        geometries = contents.geometries
        kind = _layer_type(geometries) if geometries else Qgis.WkbType.NoGeometry
        crs = qgis_crs(geometries.crs if geometries else "")
        flags = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        # A sink that appends to a layer looks up the fields of its mapping in a copy of this context.
        expressions = QgsExpressionContext(context.expressionContext())
        context.expressionContext().setFields(fields)
        try:
            sink, identifier = self._algorithm.parameterAsSink(
                self._parameters, self._name, context, fields, kind, crs, flags
            )
        finally:
            context.setExpressionContext(expressions)
        if sink is None:
            raise QgsProcessingException(self._algorithm.invalidSinkError(self._parameters, self._name))
        if self._is_memory:  # QGIS makes a temporary layer without its CRS's epoch.
            context.getMapLayer(identifier).setCrs(crs)
        # A database table cannot be taken back, so it is finished rather than left half full.
        for rows in chunks(len(table), feedback if self._is_memory else Feedback()):
            if not sink.addFeatures(_features(contents, rows, fields, kind), QgsFeatureSink.Flag.FastInsert):
                raise self._write_error(sink)
        if not sink.flushBuffer():
            raise self._write_error(sink)
        return str(identifier)

    @staticmethod
    def _target(given: object, context: QgsProcessingContext) -> str:
        value = given.sink if isinstance(given, QgsProcessingOutputLayerDefinition) else given
        if isinstance(value, QgsProperty):
            value, _ = value.valueAsString(context.expressionContext())
        return str(value)

    def _with_extension(self, path: str) -> str:
        """With the default extension if it has none, which QGIS's own sinks add too."""
        _, extension = os.path.splitext(path)
        return path if extension else f"{path}.{self._algorithm.parameterDefinition(self._name).defaultFileExtension()}"

    def _written(self, path: str, context: QgsProcessingContext) -> str:
        """The source of the layer that `core` has written, which QGIS is told to load if the user asked for that."""
        file, _ = file_and_layer(path)
        _, layer = file_and_layer(TableDestination(self._name, path, []).source)
        source = os.path.expanduser(file) + (LAYER_MARK + layer if layer else "")
        to_load = context.layersToLoadOnCompletion()
        if self._known_as != source and self._known_as in to_load:
            to_load[source] = to_load.pop(self._known_as)
            context.setLayersToLoadOnCompletion(to_load)
        return source

    def _write_error(self, sink: QgsFeatureSink) -> QgsProcessingException:
        return QgsProcessingException(self._algorithm.writeFeatureError(sink, self._parameters, self._name))

    def _refuse_input(self, file: str, layer: str, source: QgisFeatures) -> None:
        same_file = is_same_file(Path(file), Path(source.files[0]))
        if same_file and layer.lower() in ("", (source.table or source.name).lower()):
            raise QgsProcessingException(
                tr("{} would overwrite the input layer '{}'. Choose another name.").format(self._name, source.name)
            )


class _PostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, styler: Styler) -> None:
        super().__init__()
        self._styler = styler
        self.is_done = False

    def postProcessLayer(self, layer: QgsMapLayer, _context: QgsProcessingContext, _: QgsProcessingFeedback) -> None:
        self._styler(layer)
        layer.triggerRepaint()
        self.is_done = True


def style_on_load(context: QgsProcessingContext, output: str, styler: Styler | None) -> None:
    if styler and context.willLoadLayerOnCompletion(output):
        processor = _PostProcessor(styler)
        _waiting[:] = [earlier for earlier in _waiting if not earlier.is_done]
        _waiting.append(processor)
        context.layerToLoadOnCompletionDetails(output).setPostProcessor(processor)


def name_on_load(context: QgsProcessingContext, output: str, given: object, name: str) -> None:
    """A name that the user gave, in the parameter's value `given`, stays. QGIS names a saved file after itself."""
    if context.willLoadLayerOnCompletion(output) and not getattr(given, "destinationName", ""):
        context.layerToLoadOnCompletionDetails(output).name = name


def stack_on_load(context: QgsProcessingContext, outputs: Sequence[str]) -> None:
    """From the bottom to the top."""
    for place, output in enumerate(outputs, 1):
        if context.willLoadLayerOnCompletion(output):
            context.layerToLoadOnCompletionDetails(output).layerSortKey = place


def load_no_unwanted(context: QgsProcessingContext) -> None:
    """The batch dialog asks to load even an output that was left empty, and would report it as a failure."""
    to_load = context.layersToLoadOnCompletion()
    if to_load.pop("", None) is not None:
        context.setLayersToLoadOnCompletion(to_load)


def pass_on_style(burned_dem: str, styler: Styler | None) -> None:
    _dem_styles.appendleft((burned_dem, styler))


def style_of_dem(dem: QgsRasterLayer, band: int, context: QgsProcessingContext) -> Styler | None:
    """Between the steps of a model, QGIS opens a DEM in its default style. It then counts as the DEM it came from."""
    if context.temporaryLayerStore().mapLayer(dem.id()):
        for path, styler in list(_dem_styles):  # A copy, since a run on another thread may add to it.
            if path == dem.source():
                return styler
    return like(dem, band)


def refuse_loaded(parameter: str, output: str, context: QgsProcessingContext) -> None:
    """On Windows, QGIS locks a raster that it shows, and the tiles of a .vrt whenever it draws them."""
    if sys.platform != "win32" or not output or context.project() is None:
        return
    for layer in context.project().mapLayers().values():
        if layer.providerType() == "gdal" and is_same_file(Path(output), Path(layer.source())):
            message = tr(
                "{} cannot replace '{}', since it is loaded as the layer '{}' and Windows locks it. Remove that layer, "
                "or choose another name."
            )
            raise QgsProcessingException(message.format(parameter, output, layer.name()))


def reload_layers(source: str, context: QgsProcessingContext) -> None:
    """Have the open layers of a table that was replaced show the new one. QGIS uses them rather than load it again."""
    stores = [store for store in (context.project(), context.temporaryLayerStore()) if store is not None]
    file, table = file_and_layer(source)
    for layer in (layer for store in stores for layer in store.mapLayers().values()):
        its_file, its_table = file_and_layer(layer.source())
        may_be_it = not table or not its_table or same_name(table, its_table)
        if layer.providerType() == "ogr" and may_be_it and is_same_file(Path(file), Path(its_file)):
            layer.reload()
            layer.triggerRepaint()


def _file_and_layer(target: str) -> tuple[str, str]:
    """Either may be empty. The file is, if the target is not on a disk."""
    if target.startswith("ogr:"):
        target = target.removeprefix("ogr:").removeprefix("//")  # The dialog's Append to Layer gives ogr://source.
        uri = QgsDataSourceUri(target)
        if uri.database():
            target = uri.database() + LAYER_MARK + uri.table()
    names_a_provider = re.match(r"\w\w+:|/vsi", target)  # One letter before a colon is a drive.
    return ("", "") if names_a_provider else file_and_layer(target)


def _features(table: Contents, rows: slice, fields: QgsFields, kind: Qgis.WkbType) -> list[QgsFeature]:
    features = []
    for attributes in zip(*(_attributes(column[rows]) for column in table.columns.values())):
        feature = QgsFeature(fields)
        feature.setAttributes(list(attributes))
        features.append(feature)
    if table.geometries:
        wkbs = table.geometries.wkbs[rows]
        geometries = {wkb: _geometry(wkb, kind) for wkb in set(wkbs)}  # In QGIS too, a zone's rows then share one.
        for feature, wkb in zip(features, wkbs):
            feature.setGeometry(geometries[wkb])
    return features


def _attributes(column: np.ndarray) -> list[object]:
    """The column's entries in the types that QGIS takes."""
    values = python_values(column)
    kind = field_type(column)
    if kind is FieldType.TEXT:
        return [value.hex() if isinstance(value, bytes) else value for value in values]
    if kind is FieldType.BINARY:
        return [QByteArray(value) if isinstance(value, bytes) else value for value in values]
    if kind is FieldType.DATE:
        return [None if value is None else QDate(value) for value in values]
    if kind is FieldType.DATE_TIME:
        return [_qt_moment(value) if isinstance(value, datetime) else None for value in values]
    return values


def _qt_moment(moment: datetime) -> QDateTime:
    offset = moment.utcoffset()
    if offset is None and QDateTime(moment).isValid():  # It is not in the hour that summer time skips.
        return QDateTime(moment)
    zone = QTimeZone(int(offset.total_seconds()) if offset else 0)
    return QDateTime(QDate(moment.date()), QTime(moment.time()), zone)


def _layer_type(geometries: Geometries) -> Qgis.WkbType:
    """A temporary layer must have one, even if its geometries are mixed or there are none."""
    kinds = {_wkb_type(kind) for kind in geometries.types()} or {Qgis.WkbType.Point}
    if len(kinds) == 1:
        return kinds.pop()
    flat = set(map(QgsWkbTypes.flatType, kinds))
    for widen in (QgsWkbTypes.multiType, QgsWkbTypes.curveType, lambda _: Qgis.WkbType.GeometryCollection):
        if len(flat) > 1:
            flat = set(map(widen, flat))
    has_z = any(map(QgsWkbTypes.hasZ, kinds))
    has_m = any(map(QgsWkbTypes.hasM, kinds))
    return QgsWkbTypes.zmType(flat.pop(), has_z, has_m)


def _wkb_type(ogr_type: int) -> Qgis.WkbType:
    """OGR marks Z with the highest of 32 bits, where ISO adds 1000."""
    has_z_bit = not 0 <= ogr_type < 2**31
    return Qgis.WkbType(ogr_type % 2**31 + (1000 if has_z_bit else 0))


def _geometry(wkb: bytes | None, kind: Qgis.WkbType) -> QgsGeometry:
    geometry = QgsGeometry()
    if wkb:
        geometry.fromWkb(QByteArray(wkb))
        if geometry.type() != QgsWkbTypes.geometryType(kind):
            collection = QgsGeometryCollection()
            collection.addGeometry(geometry.constGet().clone())
            return QgsGeometry(collection)
        if QgsWkbTypes.isMultiType(kind):
            geometry.convertToMultiType()
    return geometry
