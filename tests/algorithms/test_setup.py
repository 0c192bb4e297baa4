"""terraburn:setup. Installing is tested in a QGIS of its own, from which the numba of this environment is hidden."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from osgeo import gdal
from qgis.core import QgsNetworkAccessManager, QgsProcessingException
from qgis.PyQt.QtNetwork import QNetworkProxy

from terraburn.algorithms import setup

from helpers import read, sweep
from wheels import only_from, point_to, repack, wheel

QGIS_WITHOUT_NUMBA = """
import json, os, sys
from importlib.machinery import PathFinder

class Hider:
    def find_spec(self, name, *_):
        if name in ("numba", "llvmlite") and PathFinder.find_spec(name).origin.startswith(sys.prefix):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Hider())
sys.executable = "/nowhere/qgis"
from qgis.core import *
import terraburn
application = QgsApplication([], False)
application.initQgis()
plugin = terraburn.classFactory(None)
plugin.initProcessing()
outcomes = []
for name, parameters in json.loads(sys.argv[1]):
    feedback = QgsProcessingFeedback()
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"terraburn:{name}")
    results, succeeded = algorithm.run(parameters, QgsProcessingContext(), feedback)
    outcomes.append({"results": results if succeeded else None, "log": feedback.textLog()})
print(json.dumps(outcomes), flush=True)
os._exit(0)
"""
BURN = ("burn", {"INPUT": "dem.tif", "MASK": "mask.tif", "OUTPUT": "out.tif"})
CHECK, INSTALL = ("setup", {}), ("setup", {"INSTALL": True})


@pytest.fixture
def in_bare_qgis(child_environment, dem, mask):
    def run(*steps, before_path=()):
        environment = child_environment | only_from("wheels") | {"QGIS_CUSTOM_CONFIG_PATH": os.path.abspath("config")}
        environment["PYTHONPATH"] = os.pathsep.join([*before_path, environment["PYTHONPATH"]])
        command = [sys.executable, "-c", QGIS_WITHOUT_NUMBA, json.dumps(steps)]
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    return run


def in_profile():
    return list(Path("config").rglob("*terraburn*"))


@pytest.mark.parametrize("pack", [point_to, sweep(repack)])
def test_from_no_numba_to_a_burned_dem_without_a_restart(pack, in_bare_qgis):
    pack("wheels", "numba")
    pack("wheels", "llvmlite")
    refused, checked, installed, burned = in_bare_qgis(BURN, CHECK, INSTALL, BURN)
    assert (refused["results"], "terraburn:setup" in refused["log"]) == (None, True)
    assert (checked["results"], "it is not installed" in checked["log"]) == ({"READY": False}, True)
    assert installed["results"] == {"READY": True}, installed["log"]
    assert burned["results"]["BURNED_CELLS"] == 3
    assert read("out.tif").tolist() == [[4, 4, 3, 9]]
    (folder,) = in_profile()
    assert {path.name.partition("-")[0] for path in folder.iterdir()} == {"numba", "llvmlite"}

    (after_a_restart,) = in_bare_qgis(BURN)
    assert after_a_restart["results"]["BURNED_CELLS"] == 3


def test_an_old_numba_is_left_alone_and_passed_over(in_bare_qgis):
    point_to("wheels", "numba")
    point_to("wheels", "llvmlite")
    old = Path("old/numba.py")
    old.parent.mkdir()
    old.write_text("__version__ = '0.56.4'")
    refused, installed, burned = in_bare_qgis(BURN, INSTALL, BURN, before_path=[os.path.abspath("old")])
    assert "this is numba 0.56.4" in refused["log"]
    assert (installed["results"], burned["results"]["BURNED_CELLS"]) == ({"READY": True}, 3)
    assert old.read_text() == "__version__ = '0.56.4'"


def test_a_numba_that_does_not_load_is_removed_again(in_bare_qgis):
    wheel("wheels", "numba", "0.60", {"__init__.py": "raise OSError('not signed')"})
    (failed,) = in_bare_qgis(INSTALL)
    assert (failed["results"], "does not load (not signed)" in failed["log"]) == (None, True)
    assert in_profile() == []


def test_nothing_is_installed_unless_the_user_asks(in_bare_qgis):
    wheel("wheels", "numba", "0.60", {"__init__.py": ""})
    in_bare_qgis(BURN, CHECK)
    assert in_profile() == []


def test_with_a_numba_that_works_it_reports_and_compiles(processing, log, monkeypatch):
    for name, value in only_from("nowhere").items():
        monkeypatch.setenv(name, value)
    assert processing.run("terraburn:setup", {"INSTALL": True}, feedback=log) == {"READY": True}
    reported = [line.split()[0] for line in log.infos if "or later is needed" in line]
    assert reported == ["QGIS", "Python", "GDAL", "numpy", "numba"]
    assert "Compiling the burn of rivers" in log.phases
    assert (log.warnings, log.percents == sorted(log.percents), log.percents[-1]) == ([], True, 100)
    assert not setup.folder_in_profile().exists()


def test_an_old_gdal_is_reported_and_refused(processing, log, dem, mask, monkeypatch):
    monkeypatch.setattr(gdal, "__version__", "3.3.2")
    monkeypatch.delattr(gdal, "ExceptionMgr")
    assert processing.run("terraburn:setup", {}, feedback=log) == {"READY": False}
    assert "GDAL 3.3.2 is too old: 3.8 or later is needed." in log.infos
    for name, parameters in (INSTALL, BURN):
        with pytest.raises(QgsProcessingException, match=r"needs GDAL 3\.8 or later, but this is GDAL 3\.3\.2"):
            processing.run(f"terraburn:{name}", parameters)


def test_the_proxy_of_qgis_is_passed_on(qgis_app):
    manager = QgsNetworkAccessManager.instance()
    assert setup._proxy() == ""
    earlier = QNetworkProxy(manager.fallbackProxy())
    proxy = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, "127.0.0.1", 3128, "a b", "p@ss/")
    manager.setFallbackProxyAndExcludes(proxy, [], [])
    try:
        assert setup._proxy() == "http://a%20b:p%40ss%2F@127.0.0.1:3128"
    finally:
        manager.setFallbackProxyAndExcludes(earlier, [], [])
