"""This package's own identity, and the libraries that it needs but cannot bring along."""

from __future__ import annotations

import ctypes
import hashlib
import importlib
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .errors import TerraburnError

VERSION = "0.3.0"
PACKAGE = __name__.rsplit(".", 2)[0]
OLDEST = {"QGIS": "3.40", "Python": "3.9", "GDAL": "3.8", "numpy": "1.22", "numba": "0.59"}
GDAL_HINT = (
    f"Terraburn needs GDAL's Python bindings (osgeo), {OLDEST['GDAL']} or later, which must match the GDAL library and "
    "so do not come from pip. Install them with 'conda install -c conda-forge gdal', 'apt install python3-gdal' or "
    "OSGeo4W."
)
_CONDA_QGIS = (
    "Use the QGIS of conda-forge instead. Install Miniforge, and in Terminal run 'conda create -n qgis -c conda-forge "
    "qgis numba', 'conda activate qgis' and 'qgis'. Terraburn's Python functions also run there without QGIS."
)
# From `codesign.h` and `cs_blobs.h` of Apple's kernel, XNU.
_CS_OPS_STATUS = 0
_CS_ENFORCEMENT = 0x1000  # Only signed pages may be executed.
_CS_RUNTIME = 0x10000  # The hardened runtime.


class SetupNeeded(TerraburnError):
    """numba is missing, broken or too old, which `terraburn:setup` can mend."""


class Library(NamedTuple):
    name: str  # A key of OLDEST.
    version: str

    @property
    def is_too_old(self) -> bool:
        return major_and_minor(self.version) < major_and_minor(OLDEST[self.name])


@cache
def checksum(folder: str = "") -> str:
    """Identifies the import name, and the source of the engine or of one of its folders."""
    sources = [path.read_text(encoding="utf-8") for path in (Path(__file__).parent / folder).rglob("*.py")]
    return hashlib.sha256("".join([PACKAGE, *sorted(sources)]).encode()).hexdigest()[:12]


def major_and_minor(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:2]]


def gdal_and_numpy() -> list[Library]:
    modules = {"GDAL": "osgeo.gdal", "numpy": "numpy"}
    return [Library(name, importlib.import_module(module).__version__) for name, module in modules.items()]


def require_gdal_and_numpy() -> None:
    """Both come with QGIS, so only another build of QGIS brings newer ones."""
    for library in gdal_and_numpy():
        if library.is_too_old:
            oldest = OLDEST[library.name]
            raise TerraburnError(
                f"Terraburn needs {library.name} {oldest} or later, but this is {library.name} {library.version}. "
                + _newer_build(f"{library.name.lower()}>={oldest}")
            )


def require_numba() -> Library:
    """Import it, unless what it compiles could not run. No set-up can mend that, so it is no `SetupNeeded`."""
    if _compiled_code_is_fatal():
        raise TerraburnError(
            "Terraburn cannot run in this program. It compiles its engine with numba, and macOS would end the program "
            "for that, since it is signed without the entitlement com.apple.security.cs.allow-unsigned-executable-"
            f"memory. {_CONDA_QGIS}"
        )
    if "numba" not in sys.modules:
        importlib.invalidate_caches()  # It may have been installed since the last try.
    try:
        library = Library("numba", importlib.import_module("numba").__version__)
    except Exception as error:  # A broken numba raises more than ImportError.
        if _was_denied_executable_memory(error):
            raise TerraburnError(
                "Terraburn cannot run in this program. It compiles its engine with numba, and a security policy of "
                "this computer, such as SELinux, denies it executable memory. Ask your administrator to allow that."
            ) from error
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "numba"
        raise _lack_of_numba("it is not installed" if is_absent else f"it could not be loaded ({error})") from error
    if library.is_too_old:
        raise _lack_of_numba(f"this is numba {library.version}")
    return library


def is_conda() -> bool:
    return os.path.isdir(os.path.join(sys.prefix, "conda-meta"))


def conda_command(requirement: str = f"numba>={OLDEST['numba']}") -> str:
    return f'conda install --prefix "{sys.prefix}" -c conda-forge "{requirement}"'


def pip_requirements() -> str:
    """Unless numpy is pinned, pip may replace it with one that GDAL was not built for."""
    return f'"numba>={OLDEST["numba"]}" "numpy=={importlib.import_module("numpy").__version__}"'


def _compiled_code_is_fatal() -> bool:
    """Whether macOS would kill the process for running numba's code, as it does a hardened program not entitled to.

    llvmlite's own check passes there, since it is given the memory, and only running it is punished. A trial in a
    child process would tell nothing either, since each program has its own entitlements. So the kernel is asked.
    """
    if sys.platform != "darwin":
        return False
    flags = ctypes.c_uint32()  # They stay 0 for a program without a signature.
    size = ctypes.c_size_t(ctypes.sizeof(flags))
    ctypes.CDLL(None).csops(os.getpid(), _CS_OPS_STATUS, ctypes.pointer(flags), size)
    return bool(flags.value & _CS_RUNTIME and flags.value & _CS_ENFORCEMENT)


def _was_denied_executable_memory(error: BaseException) -> bool:
    """Whether importing numba failed at llvmlite's check, as it does under SELinux."""
    return isinstance(error, OSError) and "executable memory" in str(error)


def _lack_of_numba(cause: str) -> TerraburnError:
    lack = f"Terraburn needs the Python package numba {OLDEST['numba']} or later, but {cause}."
    numpy = importlib.import_module("numpy").__version__
    is_intel_mac = sys.platform == "darwin" and platform.machine() == "x86_64"
    if is_intel_mac and not is_conda() and (major_and_minor(numpy) > [2, 3] or sys.version_info[:2] > (3, 13)):
        return TerraburnError(
            f"{lack} pip has none for Python {platform.python_version()} with numpy {numpy} on an Intel Mac, since "
            f"numba's wheels for those ended with 0.62, Python 3.13 and numpy 2.3. {_CONDA_QGIS}"
        )
    command = conda_command() if is_conda() else f"python -m pip install {pip_requirements()}"
    return SetupNeeded(
        f"{lack} To get it, tick 'Install numba' (INSTALL) in 'Set up Terraburn' (terraburn:setup) in the Processing "
        f"Toolbox, and run that. For Python without QGIS, run: {command}"
    )


def _newer_build(requirement: str) -> str:
    if is_conda():
        return f"Update it, and then restart Python or QGIS: {conda_command(requirement)}"
    if sys.platform == "darwin":
        return f"The macOS builds of QGIS 3.40 come with an old one, and the current QGIS may bar numba. {_CONDA_QGIS}"
    if sys.platform == "win32":
        return "It comes with QGIS, so install the current QGIS from qgis.org, or update with the OSGeo4W Setup."
    return "It comes with the system, so upgrade that, or install QGIS from Flathub or conda-forge."
