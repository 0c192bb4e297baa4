import configparser
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from terraburn.core.installation import VERSION
from terraburn.tools.package import build_wheel

from helpers import ROOT, raster, read, sweep

BOTH_JOBS = """
from terraburn import core
core.burn("dem.tif", "mask.tif", "out.tif")
print(core.__file__, *core.zonal_statistics("out.tif", "mask.tif")["out_sum"])
"""
# An installed copy has no compiled kernels, and compiling them all again only repeats what other tests do.
jit_modes = pytest.mark.parametrize("mode", [{"NUMBA_DISABLE_JIT": "1"}, sweep({})], ids=["plain", "compiled"])


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """The ZIP is built by a Python that can import only its standard library."""
    folder = tmp_path_factory.mktemp("dist")
    archive = run(sys.executable, "-I", "-S", str(ROOT / "tools" / "package.py"), str(folder)).strip()
    return Path(archive), build_wheel(folder)


@pytest.fixture(autouse=True)
def inputs(in_own_folder):
    raster("dem.tif", [5, 4, 3, 9], "f4", -1)
    raster("mask.tif", [1, 1, 2, 0], "u1")


def run(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_zip_meets_the_plugin_repositorys_rules(packages):
    with zipfile.ZipFile(packages[0]) as archive:
        archive.extractall()
        paths = [Path(name) for name in archive.namelist()]
    assert {path.parts[0] for path in paths} == {"terraburn"}
    assert {"LICENSE", "__init__.py", "burn.html"} <= {path.name for path in paths}
    assert {path.suffix for path in paths} <= {"", ".py", ".txt", ".md", ".html", ".svg", ".png", ".model3"}
    assert not [part for path in paths for part in path.parts if part in ("tests", "tools") or part.startswith(".")]
    metadata = configparser.ConfigParser()
    metadata.read("terraburn/metadata.txt")
    assert metadata["general"]["version"] == VERSION
    assert Path("terraburn", metadata["general"]["icon"]).exists()


@jit_modes
def test_the_zip_burns_in_an_empty_profile(packages, mode):
    shutil.unpack_archive(packages[0], "empty/profiles/default/python/plugins")
    profile = {"QGIS_CUSTOM_CONFIG_PATH": os.path.abspath("empty")} | mode
    run("qgis_process", "plugins", "enable", "terraburn", **profile)
    run("qgis_process", "run", "terraburn:burn", "--", "INPUT=dem.tif", "MASK=mask.tif", "OUTPUT=out.tif", **profile)
    assert read("out.tif").tolist() == [[4, 4, 3, 9]]


@jit_modes
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_an_engine_that_runs_both_jobs(source, packages, mode):
    requirement = str(packages[1])
    if source == "git":  # A repository of its own, so that changes not yet committed are tested too.
        shutil.copytree(ROOT, "clone", ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "dist"))
        identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for step in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "--message=test"]):
            run("git", "-C", "clone", *step)
        requirement = f"git+{Path('clone').absolute().as_uri()}"
    site = os.path.abspath("site")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, requirement)
    module, *sums = run(sys.executable, "-c", BOTH_JOBS, PYTHONPATH=site, **mode).split()
    assert (module.startswith(site), sums) == (True, ["9.0", "8.0", "3.0"])
    table = run(f"{site}/bin/terraburn", "zonal-statistics", "--groupers", "mask.tif", PYTHONPATH=site, **mode)
    assert table.splitlines() == ["mask,cells,area_m2", "0,1,1.0", "1,2,2.0", "2,1,1.0"]
