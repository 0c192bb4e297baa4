"""A table on its way to a Processing sink. `core` writes plain files in bulk; the rest goes through QGIS."""

from __future__ import annotations

import os
import re

from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsGeometryCollection,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QByteArray, QDate, QDateTime, QMetaType

from ..core import Table
from ..core.feedback import Feedback
from ..core.tables.columns import python_values
from ..core.writing.table_file import Geometries, chunks
from .features import QgisFeatures
from .parameters import Parameters, is_null, tr
from .systems import qgis_crs

_TYPE = QMetaType.Type
_FIELD_TYPES = {"b": _TYPE.Bool, "i": _TYPE.LongLong, "u": _TYPE.LongLong, "f": _TYPE.Double, "O": _TYPE.QString}


class TableSink:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        name: str,
        context: QgsProcessingContext,
        source: QgisFeatures | None,
    ) -> None:
        self._algorithm, self._parameters, self._name = algorithm, parameters, name
        given = parameters.get(name)
        target = "" if is_null(given) else self._target(given, context)
        self.is_wanted = bool(target)  # The batch dialog wraps even an empty name in a definition.
        self.path: str | None = None  # Set if it is a plain file.
        self._is_memory = target.startswith("memory:") or target in ("", "TEMPORARY_OUTPUT")
        remaps = isinstance(given, QgsProcessingOutputLayerDefinition) and given.useRemapping()
        if not self._is_memory and not remaps and not re.match(r"\w\w+:|/vsi", target):
            self.path = algorithm.parameterAsOutputLayer(parameters, name, context)
            if not os.path.splitext(self.path)[1]:  # QGIS's own sinks add the default extension too.
                extended = f"{self.path}.{algorithm.parameterDefinition(name).defaultFileExtension()}"
                loaded = context.layersToLoadOnCompletion()
                context.setLayersToLoadOnCompletion({extended if k == self.path else k: v for k, v in loaded.items()})
                self.path = extended
        elif source and source.files and target.startswith("ogr:"):
            self._refuse_input(QgsDataSourceUri(target.removeprefix("ogr:")), source)

    def deliver(self, table: Table, context: QgsProcessingContext, feedback: Feedback) -> str:
        """The sink's identifier, after filling it unless `core` has written the file."""
        if self.path:
            return os.path.expanduser(self.path)
        fields = QgsFields()
        for title in table.columns:
            dtype = table[title].dtype
            fields.append(
                QgsField(title, _FIELD_TYPES.get(dtype.kind, _TYPE.QDate if dtype == "M8[D]" else _TYPE.QDateTime))
            )
        shapes = table._geometries
        kind = _layer_type(shapes) if shapes else Qgis.WkbType.NoGeometry
        crs = qgis_crs(shapes.crs if shapes else "")
        flags = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
        sink, identifier = self._algorithm.parameterAsSink(
            self._parameters, self._name, context, fields, kind, crs, flags
        )
        if sink is None:
            raise QgsProcessingException(self._algorithm.invalidSinkError(self._parameters, self._name))
        if self._is_memory:  # QGIS makes a temporary layer without its CRS's epoch.
            context.getMapLayer(identifier).setCrs(crs)
        # A database table cannot be taken back, so it is finished rather than left half full.
        for part in chunks(len(table), feedback if self._is_memory else Feedback()):
            features = []
            for row in zip(*(_attributes(table, title, part) for title in table.columns)):
                features.append(QgsFeature(fields))
                features[-1].setAttributes(list(row))
            for feature, wkb in zip(features, shapes.wkbs[part] if shapes else ()):
                feature.setGeometry(_geometry(wkb, kind))
            if not sink.addFeatures(features, QgsFeatureSink.Flag.FastInsert):
                raise QgsProcessingException(self._algorithm.writeFeatureError(sink, self._parameters, self._name))
        if not sink.flushBuffer():
            raise QgsProcessingException(self._algorithm.writeFeatureError(sink, self._parameters, self._name))
        return str(identifier)

    @staticmethod
    def _target(given: object, context: QgsProcessingContext) -> str:
        value = given.sink if isinstance(given, QgsProcessingOutputLayerDefinition) else given
        return str(value.valueAsString(context.expressionContext())[0] if hasattr(value, "valueAsString") else value)

    def _refuse_input(self, target: QgsDataSourceUri, source: QgisFeatures) -> None:
        same_file = os.path.realpath(target.database()) == os.path.realpath(source.files[0])
        if same_file and target.table().lower() == (source.table or source.name).lower():
            raise QgsProcessingException(
                tr("{} would overwrite the input layer '{}'. Choose another name.").format(self._name, source.name)
            )


def _attributes(table: Table, title: str, part: slice) -> list[object]:
    column = table[title][part]
    values = python_values(column)
    if column.dtype.kind == "M":
        return [value and (QDate(value) if column.dtype == "M8[D]" else QDateTime(value)) for value in values]
    return (
        [value.hex() if isinstance(value, bytes) else value for value in values] if column.dtype.kind == "O" else values
    )


def _layer_type(shapes: Geometries) -> Qgis.WkbType:
    """A temporary layer must have one, even if its geometries are mixed or there are none."""
    kinds = {_wkb_type(kind) for kind in shapes.types()} or {Qgis.WkbType.Point}
    if len(kinds) == 1:
        return kinds.pop()
    flat = set(map(QgsWkbTypes.flatType, kinds))
    for widen in (QgsWkbTypes.multiType, QgsWkbTypes.curveType, lambda _: Qgis.WkbType.GeometryCollection):
        flat = flat if len(flat) == 1 else set(map(widen, flat))
    return QgsWkbTypes.zmType(flat.pop(), any(map(QgsWkbTypes.hasZ, kinds)), any(map(QgsWkbTypes.hasM, kinds)))


def _wkb_type(ogr_type: int) -> Qgis.WkbType:
    """OGR marks Z with the highest bit, where ISO adds 1000."""
    return Qgis.WkbType(ogr_type % 2**31 + (0 if 0 <= ogr_type < 2**31 else 1000))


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
