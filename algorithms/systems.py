"""QGIS's coordinate systems and datum transformations as `core` has them."""

from __future__ import annotations

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsProcessingContext

from ..core.earth.crs import split_epoch, with_epoch
from ..core.earth.transformation import Operation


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
