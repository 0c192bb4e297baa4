import configparser
import subprocess
import sys

import numpy as np
import pytest

from terraburn.core import TerraburnError, burn, installation

from helpers import ROOT, raster


def test_the_plugin_has_the_engines_version():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt")
    assert metadata["general"]["version"] == installation.VERSION


@pytest.mark.parametrize(("platform", "hint"), [("win32", "OSGeo4W"), ("darwin", "QGIS.app"), ("linux", "apt install")])
def test_without_numba_a_run_says_how_to_get_it(platform, hint, monkeypatch):
    files = raster("dem.tif", [1]), raster("mask.tif", [1]), "out.tif"
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(sys, "prefix", "elsewhere")
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(TerraburnError, match=f"{hint}.*numpy=={np.__version__}"):
        burn(*files)


def test_without_gdal_the_import_says_how_to_get_it(child_environment):
    code = "import sys; sys.modules['osgeo'] = None; import terraburn.core"
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    assert "apt install python3-gdal" in result.stderr
