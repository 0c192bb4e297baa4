"""The Processing provider, and the plugin object that registers it."""

from __future__ import annotations

from contextlib import ExitStack

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.burn import Burn
from .algorithms.burn_features import BurnFeatures
from .algorithms.burn_rivers import BurnRivers
from .algorithms.burn_surface import BurnSurface
from .algorithms.job import ROOT
from .algorithms.remove_depressions import RemoveDepressions
from .algorithms.route_flow import RouteFlow
from .algorithms.setup import Setup, folder_in_profile
from .algorithms.short_tools import FlattenLakes, OpenCulverts, RaiseLevees
from .algorithms.storage_curves import StorageCurves
from .algorithms.zonal_statistics import ZonalStatistics
from .core.installation import VERSION
from .core.setup.install import put_on_path, take_off_path
from .core.waiting import let_requests_end

# GDAL's drivers and their extensions, in the order of the file dialog. QGIS's own list lacks the last two.
_FIRST_RASTER_FORMATS = (("GTiff", "tif"), ("VRT", "vrt"), ("AAIGrid", "asc"))


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "terraburn"

    def name(self) -> str:
        return "Terraburn"

    def versionInfo(self) -> str:
        return VERSION

    def svgIconPath(self) -> str:
        return str(ROOT / "icons" / "terraburn.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        """QGIS 3 asks for this."""
        first = [extension for _, extension in _FIRST_RASTER_FORMATS]
        return list(dict.fromkeys([*first, *super().supportedOutputRasterLayerExtensions()]))

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """QGIS 4 asks for this instead."""
        others = super().supportedOutputRasterLayerFormatAndExtensions()
        return [*_FIRST_RASTER_FORMATS, *(pair for pair in others if pair not in _FIRST_RASTER_FORMATS)]

    def loadAlgorithms(self) -> None:
        burns = FlattenLakes, OpenCulverts, RaiseLevees, Burn, BurnFeatures, BurnRivers, BurnSurface
        for algorithm in (*burns, RemoveDepressions, RouteFlow, StorageCurves, ZonalStatistics, Setup):
            self.addAlgorithm(algorithm())


class Plugin:
    def __init__(self, interface: object = None) -> None:
        self.provider: Provider | None = None
        self._interface = interface
        self._unloading = ExitStack()

    def initProcessing(self) -> None:
        if self.provider is None:
            numba_folder = folder_in_profile()
            put_on_path(numba_folder)
            self._unloading.callback(take_off_path, numba_folder)
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)
            self._unloading.callback(QgsApplication.processingRegistry().removeProvider, "terraburn")

    def initGui(self) -> None:
        from .algorithms.desktop.widgets import add_to_desktop

        add_to_desktop(self._interface, self._unloading)  # First, since the algorithms ask for its widgets.
        self.initProcessing()

    def unload(self) -> None:
        self._unloading.close()
        let_requests_end()
        self.provider = None
