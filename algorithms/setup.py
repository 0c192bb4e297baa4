"""terraburn:setup"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsNetworkAccessManager,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputBoolean,
)
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..core.parameters import Parameter, Switch
from ..core.setup.install import folder_in, set_up
from .feedback import QgisFeedback, reporting_errors
from .job import Algorithm
from .parameters import Parameters, tr


def folder_in_profile() -> Path:
    return folder_in(Path(QgsApplication.qgisSettingsDirPath()))


class Setup(Algorithm):
    declared: ClassVar[Mapping[str, Parameter]] = {
        "install": Switch(
            "Install numba", "Downloads numba and llvmlite into your QGIS profile, unless a numba that works is there."
        )
    }

    def name(self) -> str:
        return "setup"

    def displayName(self) -> str:
        return tr("Set up Terraburn")

    def tags(self) -> list[str]:
        return tr("install,numba,llvmlite,versions,requirements,compile").split(",")

    def shortDescription(self) -> str:
        return tr("Checks what Terraburn needs, installs numba if you ask, and compiles the engine.")

    def shortHelpString(self) -> str:
        return tr(
            "<p>Checks the versions of QGIS, Python, GDAL, numpy and numba, and compiles Terraburn's engine, so that "
            "your first run starts at once.</p>"
            "<p>Terraburn needs the Python package numba, which most installations of QGIS lack. Tick <i>Install "
            "numba</i> to download it into your QGIS profile. That takes about 60 MB of download and 200 MB of disk. "
            "It changes nothing in QGIS itself, and needs neither an administrator nor a restart.</p>"
        )

    def flags(self) -> Qgis.ProcessingAlgorithmFlags:
        """It is of no use in a batch, nor in a model. But `qgis_process` calls deprecated what is hidden from that."""
        return super().flags() & ~Qgis.ProcessingAlgorithmFlag.SupportsBatch

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputBoolean("READY", tr("Terraburn can run")))

    @reporting_errors
    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        folder = folder_in_profile() if self.parameterAsBoolean(parameters, "INSTALL", context) else None
        version, _, _ = Qgis.version().partition("-")  # The release's name follows.
        return {"READY": set_up(version, folder, _proxy(), QgisFeedback(feedback, self))}


def _proxy() -> str:
    """The one in QGIS's settings, if it is of a kind that pip can use. pip finds the system's by itself."""
    proxy = QgsNetworkAccessManager.instance().fallbackProxy()
    if proxy.type() not in (QNetworkProxy.ProxyType.HttpProxy, QNetworkProxy.ProxyType.HttpCachingProxy):
        return ""
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    return f"http://{login}{proxy.hostName()}:{proxy.port()}"
