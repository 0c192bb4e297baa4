import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from terraburn.core.setup.install import find_python, instructions

from helpers import sweep
from wheels import only_from, wheel

FOLDER = Path("my profile/ours")


def test_conda_is_told_which_environment():
    assert f'conda install --prefix "{sys.prefix}"' in instructions(FOLDER, None)


@pytest.mark.parametrize(
    ("platform", "flatpak", "start"),
    [
        ("win32", "", "OSGeo4W Shell, run: python -m pip install"),
        ("darwin", "", "Terminal, run: python3 -m pip install"),
        ("linux", "org.qgis.qgis", "flatpak run --devel --command=pip3 org.qgis.qgis install"),
    ],
)
def test_each_platform_has_its_command(platform, flatpak, start, without_conda, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("FLATPAK_ID", flatpak)
    text = instructions(FOLDER, None)
    assert start in text
    assert f'--target "{FOLDER}" "numba>=0.59" "numpy=={np.__version__}"' in text


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_only_who_lacks_pip_is_told_to_get_it(platform, without_conda, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr("shutil.which", lambda program: program == "apt")
    assert ["python3-pip" in instructions(FOLDER, None, lacks_pip) for lacks_pip in (True, False)] == [True, False]


@pytest.mark.parametrize("platform", ["linux", "darwin", sweep("win32")])
def test_the_command_runs_as_it_is_written(platform, without_conda, monkeypatch):
    wheel("wheels", "numba", "0.60", {"__init__.py": ""})
    wheel("wheels", "numpy", np.__version__, {"__init__.py": ""})
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        _, _, command = instructions(FOLDER, Path(sys.executable)).partition("run: ")
    subprocess.run(command, shell=True, env=os.environ | only_from("wheels"), check=True, capture_output=True)
    assert (FOLDER / "numba" / "__init__.py").exists()


REAL = sys.executable
VERSION = "{}.{}".format(*sys.version_info)


def program(path, command):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("qgis", "prefix", "python"),
    [
        ("bin/qgis-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
        ("Contents/MacOS/QGIS", "Contents/Frameworks", f"Contents/MacOS/python{VERSION}"),
        ("Contents/MacOS/QGIS", "Contents/MacOS", "Contents/MacOS/bin/python3"),
        ("app/bin/qgis", "usr", "usr/bin/python3"),
    ],
)
def test_it_is_found_when_the_executable_is_qgis(qgis, prefix, python, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(program(qgis, "touch started")))
    monkeypatch.setattr(sys, "prefix", str(Path(prefix).absolute()))
    assert find_python() is None
    expected = program(python, f'exec "{REAL}" "$@"')
    assert find_python() == expected
    assert not Path("started").exists()


def test_a_python_of_another_version_or_a_broken_one_is_passed_over(monkeypatch):
    monkeypatch.setattr(sys, "executable", str(program("python", "echo .cpython-38-darwin.so x86_64")))
    monkeypatch.setattr(sys, "prefix", str(Path("usr").absolute()))
    program(f"usr/bin/python{VERSION}", "").chmod(0o644)
    expected = program("usr/bin/python3", f'exec "{REAL}" "$@"')
    assert find_python() == expected
