import configparser
import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from osgeo import gdal

from terraburn.core import TerraburnError, burn, burn_features, burn_rivers, installation, zonal_statistics
from terraburn.core.feedback import Feedback
from terraburn.core.installation import OLDEST, Library, SetupNeeded, require_numba
from terraburn.core.setup.install import set_up

from helpers import ROOT, raster, snapshot, vector


def test_the_plugin_has_the_engines_version():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt")
    assert metadata["general"]["version"] == installation.VERSION


def test_the_plugin_says_that_it_runs_on_qgis_4():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt")
    assert metadata["general"]["qgisMaximumVersion"] == "4.99"
    assert "supportsQt6" not in metadata["general"]  # The plugin repository goes by the version alone.


@pytest.fixture
def files():
    return raster("dem.tif", [1]), raster("mask.tif", [1]), "out.tif"


@pytest.mark.parametrize(
    ("numba", "cause"), [(None, "it is not installed"), (SimpleNamespace(__version__="0.56.4"), "this is numba 0.56.4")]
)
def test_a_missing_or_old_numba_is_refused_with_the_cure(numba, cause, files, without_conda, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", numba)
    before = snapshot()
    with pytest.raises(TerraburnError, match=f"numba 0.59 or later, but {cause}.*terraburn:setup.*=={np.__version__}"):
        burn(*files)
    assert snapshot() == before


def test_a_broken_numba_is_refused_with_its_own_complaint(files, tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise OSError('llvmlite.dll is damaged')")
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TerraburnError, match=r"llvmlite.dll is damaged.*terraburn:setup.*conda install"):
        burn(*files)


@pytest.mark.parametrize("job", [burn, burn_features, burn_rivers, lambda dem, mask, _: zonal_statistics(dem, mask)])
def test_an_old_gdal_is_refused_before_it_is_used(job, files, without_conda, monkeypatch):
    monkeypatch.setattr(gdal, "__version__", "3.3.2")
    monkeypatch.delattr(gdal, "ExceptionMgr")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(TerraburnError, match=r"GDAL 3.8 or later, but this is GDAL 3.3.2.*macOS.*current QGIS"):
        job(*files)


def test_an_old_numpy_is_refused(files, monkeypatch):
    monkeypatch.setattr(np, "__version__", "1.20.1")
    with pytest.raises(TerraburnError, match=r"numpy 1.22 or later, but this is numpy 1.20.1.*conda install"):
        burn(*files)


@pytest.mark.parametrize(
    ("version", "is_too_old"), [("3.7.9", True), ("3.8.0", False), ("3.10.2", False), ("4.0.0dev-1a2b", False)]
)
def test_versions_are_compared_as_numbers(version, is_too_old):
    assert Library("GDAL", version).is_too_old == is_too_old


def test_the_same_minimums_are_stated_everywhere():
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert [name for name, version in OLDEST.items() if f"{name} {version}" not in readme] == []
    project = (ROOT / "pyproject.toml").read_text()
    assert all(f'>={OLDEST[name]}"' in project for name in ("Python", "numpy", "numba"))
    assert f"qgisMinimumVersion={OLDEST['QGIS']}\n" in (ROOT / "metadata.txt").read_text()


def test_without_gdal_the_import_says_how_to_get_it(child_environment):
    code = "import sys; sys.modules['osgeo'] = None; import terraburn.core"
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    assert "apt install python3-gdal" in result.stderr


# The flags of code signing, as the crash reports of macOS give them.
HARDENED, HARDENED_AND_ENTITLED, SIGNED_BY_THE_LINKER, UNSIGNED = 0x23013311, 0x22010301, 0x22020201, 0


@pytest.fixture
def macos(monkeypatch):
    """Makes this process look as if macOS ran it with some flags."""

    def with_flags(flags):
        def csops(process, operation, answer, size):
            assert (process, operation, size.value) == (os.getpid(), 0, 4)
            answer.contents.value = flags

        library = SimpleNamespace(csops=csops)
        theirs = SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: library})
        monkeypatch.setattr("terraburn.core.installation.ctypes", theirs)
        monkeypatch.setattr(sys, "platform", "darwin")

    return with_flags


@pytest.fixture
def fatal_numba(tmp_path, monkeypatch):
    (tmp_path / "fatal").mkdir()
    (tmp_path / "fatal/numba.py").write_text("import pytest; pytest.fail('numba was imported')")
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.syspath_prepend(tmp_path / "fatal")


def test_where_macos_would_kill_for_compiled_code_every_job_is_refused_before_numba(files, macos, fatal_numba):
    dem, mask, output = files
    lines = vector("lines.gpkg", ["LINESTRING (0 0, 1 -1)"])
    macos(HARDENED)
    before = snapshot()
    for job in (
        lambda: burn(dem, mask, output),
        lambda: burn_features(dem, lines, output),
        lambda: burn_rivers(dem, lines, output),
        lambda: zonal_statistics(dem, mask),
    ):
        with pytest.raises(TerraburnError, match=r"macOS would end the program.*conda-forge qgis numba") as refusal:
            job()
        assert not isinstance(refusal.value, SetupNeeded)
    assert snapshot() == before


def test_where_macos_would_kill_for_compiled_code_the_setup_neither_installs_nor_compiles(macos, fatal_numba):
    macos(HARDENED)
    feedback = Feedback()
    assert set_up("3.44.7", None, "", feedback) is False
    assert "macOS would end the program" in feedback.warnings[0]
    with pytest.raises(TerraburnError, match="macOS would end the program"):
        set_up("3.44.7", Path("ours"), "", feedback)
    assert os.listdir() == ["fatal"]


@pytest.mark.parametrize("flags", [HARDENED_AND_ENTITLED, SIGNED_BY_THE_LINKER, UNSIGNED])
def test_other_programs_of_macos_may_compile(flags, macos):
    numba = require_numba()
    macos(flags)
    assert require_numba() == numba


def test_a_policy_against_executable_memory_is_named_and_no_setup_is_offered(files, child_environment):
    code = (
        "import ctypes, sys\n"
        "PR_SET_MDWE = 65\n"
        "if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))): sys.exit(77)\n"
        f"from terraburn.core import burn; burn(*{files})"
    )
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    if result.returncode == 77:
        pytest.skip("Linux can deny executable memory to a process only since 6.3.")
    assert "TerraburnError: Terraburn cannot run in this program" in result.stderr
    assert "terraburn:setup" not in result.stderr


@pytest.mark.parametrize(
    ("machine", "python", "numpy", "has_wheels"),
    [
        ("x86_64", (3, 12), "2.4.0", False),
        ("x86_64", (3, 14), "2.3.5", False),
        ("x86_64", (3, 13), "2.3.5", True),
        ("arm64", (3, 14), "2.4.0", True),
    ],
)
def test_a_mac_is_sent_to_pip_only_if_that_has_a_numba(
    machine, python, numpy, has_wheels, macos, without_conda, monkeypatch
):
    macos(UNSIGNED)
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(np, "__version__", numpy)
    with monkeypatch.context() as patch, pytest.raises(TerraburnError) as refusal:
        patch.setattr(sys, "version_info", python)
        require_numba()
    assert isinstance(refusal.value, SetupNeeded) == ("pip install" in str(refusal.value)) == has_wheels
    assert ("conda-forge qgis numba" in str(refusal.value)) != has_wheels


def test_the_setup_does_not_tell_an_intel_mac_to_wait(macos, without_conda, monkeypatch):
    macos(UNSIGNED)
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(np, "__version__", "2.4.1")
    with pytest.raises(TerraburnError, match=r"numpy 2\.4\.1 on an Intel Mac.*ended with 0\.62.*conda-forge"):
        set_up("4.0.0", Path("ours"), "", Feedback())
