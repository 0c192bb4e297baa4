"""What is installed: this package's own identity, and the libraries it cannot bring along."""

from __future__ import annotations

import hashlib
import importlib
import os
import sys
from functools import cache
from pathlib import Path

from .errors import TerraburnError

VERSION = "0.1.0"
PACKAGE = __name__.rsplit(".", 2)[0]
GDAL_HINT = (
    "Terraburn needs GDAL's Python bindings (osgeo), 3.8 or later, which must match the GDAL library and so do not "
    "come from pip. Install them with 'conda install -c conda-forge gdal', 'apt install python3-gdal' or OSGeo4W."
)


@cache
def checksum(folder: str = "") -> str:
    """Identifies the import name, and the source of the engine or of one of its folders."""
    sources = [path.read_text(encoding="utf-8") for path in (Path(__file__).parent / folder).rglob("*.py")]
    return hashlib.sha256("".join([PACKAGE, *sorted(sources)]).encode()).hexdigest()[:12]


def require_numba() -> None:
    try:
        importlib.import_module("numba")
    except Exception as error:  # A broken numba raises more than ImportError.
        raise TerraburnError(
            f"Terraburn needs the Python package numba, which could not be loaded ({error}). "
            f"{_numba_hint()} Then restart QGIS."
        ) from error


def _numba_hint() -> str:
    # Unpinned, pip may replace numpy with one that GDAL was not built for.
    pip = f'-m pip install numba "numpy=={importlib.import_module("numpy").__version__}"'
    if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        return f"In this conda environment, run 'conda install -c conda-forge numba' (or: python {pip})."
    return {
        "win32": f"Install python3-numba with the OSGeo4W setup, or in the OSGeo4W Shell run: python {pip}.",
        "darwin": f"In Terminal, with the python3 inside QGIS.app/Contents/MacOS, run: python3 {pip}.",
    }.get(sys.platform, f"Install your distribution's package (apt install python3-numba), or run: python3 {pip}.")
