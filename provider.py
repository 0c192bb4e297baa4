"""The Processing provider, and the plugin object that registers it."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.base import ROOT
from .algorithms.burn import Burn
from .algorithms.burn_features import BurnFeatures
from .algorithms.burn_rivers import BurnRivers
from .algorithms.zonal_statistics import ZonalStatistics
from .core.installation import VERSION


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
        return list(dict.fromkeys(["tif", "vrt", "asc", *super().supportedOutputRasterLayerExtensions()]))

    def loadAlgorithms(self) -> None:
        for algorithm in (Burn, BurnFeatures, BurnRivers, ZonalStatistics):
            self.addAlgorithm(algorithm())


class Plugin:
    def __init__(self) -> None:
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider("terraburn")
            self.provider = None
