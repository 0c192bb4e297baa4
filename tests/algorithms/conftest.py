import pytest
from qgis.core import QgsProcessingFeedback, QgsProject

from helpers import box, raster, vector


@pytest.fixture(autouse=True)
def without_statistics_files(monkeypatch):
    """QGIS writes one beside each raster that it loads."""
    monkeypatch.setenv("GDAL_PAM_ENABLED", "NO")


class Log(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.warnings, self.infos, self.phases, self.percents = [], [], [], []
        self.progressChanged.connect(self.percents.append)

    def pushWarning(self, text):
        self.warnings.append(text)

    def pushInfo(self, text):
        self.infos.append(text)

    def setProgressText(self, text):
        self.phases.append(text)


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def project(processing, monkeypatch):
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None)
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture
def dem():
    return raster("dem.tif", [5, 4, 3, 9], "f4", -1)


@pytest.fixture
def mask():
    return raster("mask.tif", [1, 1, 2, 0], "u1")


@pytest.fixture
def polygons():
    return vector("polygons.gpkg", [box(0, 0, 2, 1), box(2, 0, 4, 1)], name=["west", "east"], depth=[1.0, None])
