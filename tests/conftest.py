import gc
import importlib.util
import os
import sys
from pathlib import Path

import pytest
from qgis.core import QgsMapLayer, QgsProcessingContext
from qgis.PyQt import sip

pytest_plugins = ["clusters"]
ROOT = Path(__file__).parents[1]
os.environ["PROJ_NETWORK"] = "OFF"
os.environ["OGR_SQLITE_SYNCHRONOUS"] = "OFF"  # No test's GeoPackage need survive a power cut.
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

# The checkout's folder can have any name.
spec = importlib.util.spec_from_file_location("terraburn", ROOT / "__init__.py", submodule_search_locations=[str(ROOT)])
sys.modules["terraburn"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["terraburn"])


def pytest_collection_finish():
    """Going through the libraries' objects again and again would take a tenth of the time of compiling."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def plugin_path(tmp_path_factory):
    """A folder in which other processes find the checkout as `terraburn`."""
    folder = tmp_path_factory.mktemp("plugins")
    (folder / "terraburn").symlink_to(ROOT)
    return folder


@pytest.fixture(scope="session")
def child_environment(plugin_path, tmp_path_factory):
    """For other processes. In its QGIS profile, the plugin is enabled."""
    profile = tmp_path_factory.mktemp("profile")
    settings = profile / "profiles" / "default" / "QGIS"
    settings.mkdir(parents=True)
    (settings / "QGIS3.ini").write_text("[PythonPlugins]\nterraburn=true\n")
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(plugin_path), os.environ.get("PYTHONPATH", "")]),
        "QGIS_PLUGINPATH": str(plugin_path),
        "QGIS_CUSTOM_CONFIG_PATH": str(profile),
    }


@pytest.fixture(scope="session")
def processing(qgis_app, qgis_processing):
    import processing

    from terraburn import classFactory

    plugin = classFactory(None)
    plugin.initGui()
    yield processing
    plugin.unload()
    # Layers must go before QGIS does, and it keeps alive the frames of every caller that saw an error.
    for left in gc.get_objects():
        if (
            issubclass(type(left), (QgsMapLayer, QgsProcessingContext))
            and not sip.isdeleted(left)
            and sip.ispyowned(left)
        ):
            sip.delete(left)


@pytest.fixture
def without_conda(monkeypatch):
    monkeypatch.setattr(sys, "prefix", "elsewhere")
