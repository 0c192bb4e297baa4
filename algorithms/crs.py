"""Coordinate systems between QGIS and `core`, and the project's datum transformations."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingContext,
)

from ..core.geo.crs import Operation, split_epoch, with_epoch


def has_chosen_operations(context: QgsProcessingContext) -> bool:
    return bool(context.transformContext().coordinateOperations())


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    return with_epoch(crs.toWkt(Qgis.CrsWktVariant.Preferred), crs.coordinateEpoch())


def qgis_crs(text: str) -> QgsCoordinateReferenceSystem:
    wkt, epoch = split_epoch(text)
    crs = QgsCoordinateReferenceSystem.fromWkt(wkt)
    if epoch:
        crs.setCoordinateEpoch(epoch)
    return crs


def chosen_operation(
    source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem, context: QgsProcessingContext
) -> Operation | None:
    """The project's datum transformation between two CRSs, if it has one."""
    choices = context.transformContext()
    pipeline = choices.calculateCoordinateOperation(source, target)
    return Operation(pipeline, choices.mustReverseCoordinateOperation(source, target)) if pipeline else None


def with_heights(layer: QgsMapLayer | None, crs: QgsCoordinateReferenceSystem) -> QgsCoordinateReferenceSystem:
    """A vertical CRS that was set under Layer Properties, Elevation, is not part of the layer's own."""
    if layer is not None and layer.verticalCrs().isValid() and layer.crs3D().isValid():
        return layer.crs3D()
    return crs
