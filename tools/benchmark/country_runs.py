"""Terraburn's contenders on the inputs of `country.py`. Each prepares, and returns the call to time."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from ... import core
from .measure import THREADS
from .ours import Timed


def in_python(layer: str = "footprints", **options: Any) -> Timed:
    options["threads"] = THREADS
    return lambda: core.burn_features("dem.tif", f"{layer}.gpkg", "out/dem.tif", **options).region_count


def in_qgis(layer: str = "footprints") -> Timed:
    processing, *_ = _started_qgis()

    def run() -> object:
        files = {"INPUT": "dem.tif", "FEATURES": f"{layer}.gpkg", "OUTPUT": "out/dem.tif"}
        parameters = {name: os.path.abspath(file) for name, file in files.items()}
        return processing.run("terraburn:burnfeatures", {**parameters, "THREADS": THREADS})["REGION_COUNT"]

    return run


@cache
def _started_qgis() -> tuple[Any, object, object]:
    """The module `processing`, and the application and the plugin, which the cache keeps alive."""
    from qgis.core import QgsApplication

    from ...provider import Plugin

    application, plugin = QgsApplication([], False), Plugin()
    application.initQgis()
    plugin.initProcessing()
    sys.path.append(os.path.join(QgsApplication.pkgDataPath(), "python", "plugins"))
    import processing

    return processing, application, plugin
