"""QGIS raster layers as input for `core`, with what the layer adds to its file."""

from __future__ import annotations

import math
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsRasterBlockFeedback,
    QgsRasterDataProvider,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRasterRange,
)
from qgis.PyQt.QtCore import Qt

from ..core import Cancelled
from ..core.feedback import Feedback
from ..core.rasters.gdal_raster import Layer, picture_service_error
from .parameters import tr
from .systems import chosen_operation, crs_text


class ProviderRaster:
    """A layer that GDAL cannot open, such as a virtual raster. The run saves it to a temporary file first."""

    def __init__(self, layer: QgsRasterLayer, description: Layer) -> None:
        recipe = QgsRasterDataProvider.decodeVirtualRasterProviderUri(layer.source())[0]
        self._description = replace(description, made_from=tuple(source.uri for source in recipe.rInputLayers))
        self._provider = layer.dataProvider().clone()
        self._provider.moveToThread(None)

    def save(self, context: QgsProcessingContext, feedback: Feedback, cleanup: ExitStack) -> Layer:
        feedback.phase("Computing a virtual raster", 0.2)
        folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="terraburn-", dir=context.temporaryFolder() or None)
        )
        path, provider, pipe = os.path.join(folder, "layer"), self._provider, QgsRasterPipe()
        pipe.set(provider)
        writer, watcher = QgsRasterFileWriter(path), QgsRasterBlockFeedback()

        def report(percent: float) -> None:
            try:
                feedback.advance(percent / 100)
            except Cancelled:
                watcher.cancel()

        watcher.progressChanged.connect(report, Qt.ConnectionType.DirectConnection)
        size = provider.xSize(), provider.ySize()
        outcome = writer.writeRaster(
            pipe, *size, provider.extent(), provider.crs(), context.transformContext(), watcher
        )
        feedback.advance(1)
        if outcome != Qgis.RasterFileWriterResult.Success or watcher.errors():
            raise QgsProcessingException(
                tr("Cannot compute the layer '{}'. Check its sources, and the room in the temporary folder.").format(
                    self._description.name
                )
            )
        return replace(self._description, path=path, is_temporary=True)


def raster_input(
    layer: QgsRasterLayer, grid_crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext
) -> Layer | ProviderRaster:
    """`grid_crs` is the CRS of the grid that the job works on."""
    provider = layer.dataProvider()
    if not layer.isValid():
        raise QgsProcessingException(tr("The layer '{}' cannot be read. Repair its data source.").format(layer.name()))
    if layer.providerType() != "gdal" and not provider.capabilities() & Qgis.RasterInterfaceCapability.Size:
        raise picture_service_error(layer.name())
    bands = range(1, layer.bandCount() + 1)
    overridden = layer.crs().isValid() and layer.crs() != provider.crs()
    description = Layer(
        layer.source(),
        layer.name(),
        crs_text(layer.crs()) if overridden else "",
        tuple(
            (band, _interval(span, provider.dataType(band)))
            for band in bands
            for span in provider.userNoDataValues(band)
        ),
        tuple(
            band for band in bands if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band)
        ),
        operation=chosen_operation(layer.crs(), grid_crs, context),
    )
    return description if layer.providerType() == "gdal" else ProviderRaster(layer, description)


def has_provider_raster(keywords: dict[str, Any]) -> bool:
    items = (item for value in keywords.values() for item in (value if isinstance(value, list) else [value]))
    return any(isinstance(item, ProviderRaster) for item in items)


def with_files(
    keywords: dict[str, Any], context: QgsProcessingContext, feedback: Feedback, cleanup: ExitStack
) -> dict[str, Any]:
    """The keywords with each `ProviderRaster` saved to a file, which `cleanup` removes."""

    def saved(value: Any) -> Any:
        if isinstance(value, list):
            return [saved(item) for item in value]
        return value.save(context, feedback, cleanup) if isinstance(value, ProviderRaster) else value

    return {name: saved(value) for name, value in keywords.items()}


def _interval(span: QgsRasterRange, data_type: Qgis.DataType) -> tuple[float, float]:
    """NaN is an open end."""
    low, high = (
        (-math.inf if math.isnan(span.min()) else span.min()),
        (math.inf if math.isnan(span.max()) else span.max()),
    )
    kinds, number = QgsRasterRange.BoundsType, np.float32 if data_type == Qgis.DataType.Float32 else np.float64
    if span.bounds() in (kinds.IncludeMax, kinds.Exclusive):
        low = float(np.nextafter(number(low), number(math.inf)))
    if span.bounds() in (kinds.IncludeMin, kinds.Exclusive):
        high = float(np.nextafter(number(high), number(-math.inf)))
    return low, high
