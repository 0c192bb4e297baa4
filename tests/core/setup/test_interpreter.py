import sys
from pathlib import Path

import pytest

from terraburn.core.setup.install import find_python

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
