"""What QGIS 4 asks of a plugin, imitated from its source."""

import pytest
from qgis.core import QgsProcessingProvider

from terraburn.algorithms.dem import BurnAlgorithm
from terraburn.provider import Provider

from helpers import info


def test_the_formats_of_the_file_dialog(qgis_app, monkeypatch):
    built_in = [("GTiff", "tif"), ("COG", "tif"), ("GPKG", "gpkg")]
    method = "supportedOutputRasterLayerFormatAndExtensions"
    monkeypatch.setattr(QgsProcessingProvider, method, lambda _: built_in, raising=False)
    offered = getattr(Provider(), method)()
    assert offered == [("GTiff", "tif"), ("VRT", "vrt"), ("AAIGrid", "asc"), ("COG", "tif"), ("GPKG", "gpkg")]


@pytest.mark.parametrize(
    ("ending", "answer", "layout"), [(".tif", "COG", "COG"), (".tif", "GTiff", None), (".cog.tif", "GTiff", "COG")]
)
def test_the_format_that_was_picked(ending, answer, layout, processing, dem, mask, monkeypatch):
    monkeypatch.setattr(BurnAlgorithm, "parameterAsOutputRasterFormat", lambda *_: answer, raising=False)
    outputs = {"OUTPUT": f"out{ending}", "CHANGE": f"change{ending}"}
    results = processing.run("terraburn:burn", {"INPUT": dem, "MASK": mask, **outputs})
    for name, path in outputs.items():
        assert results[name] == path
        assert info(path)["metadata"]["IMAGE_STRUCTURE"].get("LAYOUT") == layout
