"""QGIS raster layers as input for `core`, with what a layer adds to its file: its nodata, its times and its CRS."""

from __future__ import annotations

import math
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Union

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDateTimeRange,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingUtils,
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
from ..core.gdal_utils import writing
from ..core.geo.grid import Grid
from ..core.paths_and_urls import Address
from ..core.rasters.file_changes import FileSnapshot
from ..core.rasters.opening import open_raster
from ..core.rasters.source import LayerDescription, picture_service_error
from ..core.redaction import secrets_in, without_secrets
from ..core.remote import URL, is_file_on_a_server
from ..core.scratch import scratch_folder
from .crs import chosen_operation, crs_text, has_chosen_operations, qgis_crs, with_heights
from .parameters import Keywords, tr


def _raster_input(layer: QgsRasterLayer) -> LayerDescription | ProviderRaster:
    provider = layer.dataProvider()
    if not layer.isValid():
        raise QgsProcessingException(
            tr("The layer '{}' cannot be read. Repair its data source.").format(shown_name(layer))
        )
    if layer.providerType() != "gdal" and not provider.capabilities() & Qgis.RasterInterfaceCapability.Size:
        raise picture_service_error(shown_name(layer))
    nodata_ranges = []
    bands_ignoring_nodata = []
    for band in range(1, layer.bandCount() + 1):
        nodata_ranges += [(band, _interval(span, provider.dataType(band))) for span in provider.userNoDataValues(band)]
        if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band):
            bands_ignoring_nodata.append(band)
    crs = with_heights(layer, layer.crs())
    overrides_crs = crs.isValid() and crs != provider.crs()
    description = LayerDescription(
        layer.source(),
        layer.name(),
        crs=crs_text(crs) if overrides_crs else "",
        nodata_ranges=tuple(nodata_ranges),
        bands_ignoring_nodata=tuple(bands_ignoring_nodata),
        times=_band_times(layer),
    )
    return description if layer.providerType() == "gdal" else ProviderRaster(layer, description)


class ProviderRaster:
    """A layer that GDAL cannot open, such as a virtual raster. The run saves it to a temporary file first."""

    def __init__(self, layer: QgsRasterLayer, description: LayerDescription) -> None:
        recipe, _ = QgsRasterDataProvider.decodeVirtualRasterProviderUri(layer.source())
        self.description = replace(description, made_from=tuple(source.uri for source in recipe.rInputLayers))
        self._snapshots = [FileSnapshot(Address.parse(one).afresh()) for one in self.description.made_from]
        self._provider = layer.dataProvider().clone()
        self._provider.moveToThread(None)  # So that the thread of the run may use it.

    def save(self, context: QgsProcessingContext, feedback: Feedback, cleanup: ExitStack) -> LayerDescription:
        feedback.phase("Computing a virtual raster", 0.2)
        folder = Path(context.temporaryFolder() or tempfile.gettempdir())
        with writing(str(folder)):
            path = str(cleanup.enter_context(scratch_folder(folder)) / "layer")
        provider = self._provider
        pipe = QgsRasterPipe()
        pipe.set(provider)
        writer = QgsRasterFileWriter(path)
        watcher = QgsRasterBlockFeedback()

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
        for snapshot in self._snapshots:
            snapshot.check_unchanged()
        if outcome != Qgis.RasterFileWriterResult.Success or watcher.errors():
            raise QgsProcessingException(
                tr("Cannot compute the layer '{}'. Check its sources, and the room in the temporary folder.").format(
                    self.description.name
                )
            )
        return replace(self.description, path=path, is_temporary=True)


class ListedRaster:
    """All that a run needs of a raster layer. A list may have more of them than files can be open at once."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        self.name, self.shown_name, self.source, self.crs = layer.name(), shown_name(layer), layer.source(), layer.crs()
        self._input = _raster_input(layer)
        self._extent, self._height, self._width = layer.extent(), layer.height(), layer.width()

    def input_for(
        self, grid_crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext
    ) -> LayerDescription | ProviderRaster:
        operation = chosen_operation(self.crs, grid_crs, context)
        if isinstance(self._input, LayerDescription):
            return replace(self._input, operation=operation)
        self._input.description = replace(self._input.description, operation=operation)
        return self._input

    def grid(self) -> Grid:
        if isinstance(self._input, LayerDescription):
            with closing(open_raster(self._input, 1)) as source:
                return source.grid
        # It has no file yet, and will be saved on this grid.
        across, down = self._extent.width() / self._width, -self._extent.height() / self._height
        transform = (self._extent.xMinimum(), across, 0, self._extent.yMaximum(), 0, down)
        return Grid(self._height, self._width, transform, crs_text(self.crs))


class AddressedRaster:
    """As a `ListedRaster`, for the address of one on a server.

    QGIS is not asked to load it. It would download all of a bare URL, or else ask for some forty side files.
    """

    def __init__(self, address: str, context: QgsProcessingContext) -> None:
        self.source = address
        self.name = self.shown_name = Address.parse(address).stem
        # A CRS is needed only to look up the project's datum transformations.
        self.crs = qgis_crs(self.grid().crs if has_chosen_operations(context) else "")

    @staticmethod
    def accepts(given: object, context: QgsProcessingContext) -> bool:
        """Not the source of a loaded layer, which has settings of its own, nor one with a login that QGIS keeps."""
        is_address = isinstance(given, str) and bool(URL.match(given) or is_file_on_a_server(given))
        is_plain = is_address and "authcfg=" not in str(given)
        return is_plain and QgsProcessingUtils.mapLayerFromString(given, context, False) is None

    def input_for(self, grid_crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext) -> LayerDescription:
        return LayerDescription(self.source, operation=chosen_operation(self.crs, grid_crs, context))

    def grid(self) -> Grid:
        with closing(open_raster(self.source, 1)) as source:
            return source.grid


GivenRaster = Union[ListedRaster, AddressedRaster]


def shown_name(layer: QgsRasterLayer) -> str:
    """QGIS may name a layer after its source, with any password in that."""
    return without_secrets(layer.name(), secrets_in(layer.source()))


def has_provider_raster(keywords: Keywords) -> bool:
    lists = (value if isinstance(value, list) else [value] for value in keywords.values())
    return any(isinstance(item, ProviderRaster) for items in lists for item in items)


def with_files(keywords: Keywords, context: QgsProcessingContext, feedback: Feedback, cleanup: ExitStack) -> Keywords:
    """The keywords with each `ProviderRaster` saved to a file, which `cleanup` removes."""

    def saved(item: object) -> object:
        return item.save(context, feedback, cleanup) if isinstance(item, ProviderRaster) else item

    return {
        name: list(map(saved, value)) if isinstance(value, list) else saved(value) for name, value in keywords.items()
    }


def _band_times(layer: QgsRasterLayer) -> tuple[datetime | None, ...]:
    """From the layer's temporal settings. One range for a layer of several bands does not date any of them."""
    settings = layer.temporalProperties()
    if not settings.isActive():
        return ()
    mode = Qgis.RasterTemporalMode(settings.mode()).name  # By name, since QGIS 3.40 has no FixedDateTime.
    bands = range(1, layer.bandCount() + 1)
    if mode == "FixedRangePerBand":
        ranges = settings.fixedRangePerBand()
        return tuple(_start(ranges[band]) if band in ranges else None for band in bands)
    if mode in ("FixedTemporalRange", "FixedDateTime") and len(bands) == 1:
        return (_start(settings.fixedTemporalRange()),)
    return ()


def _start(span: QgsDateTimeRange) -> datetime | None:
    """In UTC. A time without a zone stays as it was typed, so that it does not depend on the computer."""
    start = span.begin()
    if start.timeSpec() != Qt.TimeSpec.LocalTime:
        start = start.toUTC()
    is_a_date = start.time().isValid() and datetime.min.year <= start.date().year() <= datetime.max.year
    return start.toPyDateTime() if is_a_date else None


def _interval(span: QgsRasterRange, data_type: Qgis.DataType) -> tuple[float, float]:
    """With both ends included. To QGIS, NaN is an open end."""
    low = -math.inf if math.isnan(span.min()) else span.min()
    high = math.inf if math.isnan(span.max()) else span.max()
    kinds = QgsRasterRange.BoundsType
    number = np.float32 if data_type == Qgis.DataType.Float32 else np.float64
    if span.bounds() in (kinds.IncludeMax, kinds.Exclusive):
        low = float(np.nextafter(number(low), number(math.inf)))
    if span.bounds() in (kinds.IncludeMin, kinds.Exclusive):
        high = float(np.nextafter(number(high), number(-math.inf)))
    return low, high
