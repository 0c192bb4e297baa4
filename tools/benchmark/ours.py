"""Terraburn's contenders. Each prepares, and returns the call to time. They run in the folder of the inputs."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

from ... import core
from ...core.features.opening import open_features
from ...core.feedback import Feedback
from . import server
from .dataset import read_dataset
from .inputs import GROUPERS
from .measure import THREADS

Timed = Callable[[], object]


def burn(mask: str, dem: str = "dem", output: str = "tif", dask: bool = False, **options: Any) -> Timed:
    options |= {"threads": THREADS, "scheduler": _scheduler(dask)}
    return lambda: core.burn(f"{dem}.tif", f"{mask}.tif", f"out/dem.{output}", **options).region_count


def footprints(layer: str = "footprints", **options: Any) -> Timed:
    options["threads"] = THREADS
    return lambda: core.burn_features("dem.tif", f"{layer}.gpkg", "out/dem.tif", **options).region_count


def lakes() -> Timed:
    return lambda: core.flatten_lakes("dem.tif", "footprints.gpkg", "out/dem.tif", threads=THREADS).region_count


def culverts() -> Timed:
    return lambda: core.open_culverts("dem.tif", "rivers.gpkg", "out/dem.tif", threads=THREADS).region_count


def levees() -> Timed:
    """Each is level, a metre above the highest ground under it."""
    levels = core.zonal_statistics("dem.tif", zones="rivers.gpkg", statistics="max")["dem_max"] + 1
    options: dict[str, Any] = {"level": levels, "threads": THREADS}
    return lambda: core.raise_levees("dem.tif", "rivers.gpkg", "out/dem.tif", **options).region_count


def river(method: str, width: float) -> Timed:
    options: dict[str, Any] = {"method": method, "width": width, "threads": THREADS}
    if method == "relative":
        options["burn_value"] = 2
    return lambda: core.burn_features("dem.tif", "river.gpkg", "out/dem.tif", **options).burned_cells


def rivers(layer: str = "rivers", output: str = "tif", **options: Any) -> Timed:
    options["threads"] = THREADS
    return lambda: core.burn_rivers("dem.tif", f"{layer}.gpkg", f"out/dem.{output}", **options).region_count


def rivers_of_many_widths() -> Timed:
    """Their means are a WIDTH of 3 and a BANK_WIDTH of 5."""
    count = len(open_features("rivers.gpkg").read([], Feedback()).geometries)
    spreads = np.random.default_rng(0).choice(np.linspace(-2, 2, 101), count)
    return rivers(width=3 + spreads, bank_width=5 + spreads)


def depressions(dem: str, **options: Any) -> Timed:
    options["threads"] = THREADS

    def run() -> int:
        summary = core.remove_depressions(f"{dem}.tif", "out/dem.tif", **options)
        return round((summary.cut_m3 or 0) + (summary.fill_m3 or 0))

    return run


def flow(dem: str, all_outputs: bool = False) -> Timed:
    """Directions and accumulation, or else all six outputs."""
    outputs: dict[str, Any] = {name: f"out/{name}.tif" for name in ("direction", "accumulation")}
    if all_outputs:
        outputs |= {name: f"out/{name}.tif" for name in ("basins", "hand")}
        outputs |= {name: f"out/{name}.gpkg" for name in ("streams", "catchments")}
    return lambda: len(core.route_flow(f"{dem}.tif", threads=THREADS, **outputs).streams or ()) or None


def surface(**options: Any) -> Timed:
    return lambda: core.burn_surface("dem.tif", "out/dem.tif", threads=THREADS, **options).burned_cells


def storage(**options: Any) -> Timed:
    return lambda: len(core.storage_curves("dem.tif", threads=THREADS, **options))


def buffers(count: int, **options: Any) -> Timed:
    options |= {"zones": f"buffers{count}.gpkg", "threads": THREADS}
    return lambda: len(core.zonal_statistics(groupers="cover.tif", **options))


def read_features(path: str, fields: list[str]) -> Timed:
    return lambda: len(open_features(path).read(fields, Feedback()).geometries)


def zonal(
    values: str = "areas", groupers: list[str] = GROUPERS, pattern: str = "{}.tif", dask: bool = False, **options: Any
) -> Timed:
    options = {"statistics": "sum", "threads": THREADS, "scheduler": _scheduler(dask), **options}
    return lambda: len(core.zonal_statistics(pattern.format(values), map(pattern.format, groupers), **options))


def report(**options: Any) -> Timed:
    """Rasters are given by their names."""
    for role in options.keys() & {"values", "groupers", "formula_inputs"}:
        options[role] = [f"{name}.tif" for name in options[role]]
    return lambda: len(core.zonal_statistics(**{"statistics": "sum", "threads": THREADS, **options}))


def series(folder: str, **options: Any) -> Timed:
    options |= {"zones": "admin.gpkg", "zone_fields": "adm0", "statistics": "mean", "threads": THREADS}
    return lambda: len(core.zonal_statistics(f"{folder}/rain_*.tif", **options))


def served(job: str, rasters: dict[str, Any], is_remote: bool, **options: Any) -> Timed:
    """`rasters` has one name or a list of them by each keyword. From the server, the answer is the traffic."""
    path_of = server.url_of if is_remote else str
    for keyword, names in rasters.items():
        options[keyword] = (
            path_of(f"{names}.tif") if isinstance(names, str) else [path_of(f"{one}.tif") for one in names]
        )

    def run() -> str | None:
        getattr(core, job)(**options, threads=THREADS)
        return server.traffic() if is_remote else None

    return run


def zonal_dataset(dtype: str | None = None) -> Timed:
    dataset = read_dataset(dtype)
    groupers = [dataset[name] for name in GROUPERS]
    return lambda: len(core.zonal_statistics(dataset["areas"], groupers, statistics="sum", threads=THREADS))


def zonal_in_qgis(output: str) -> Timed:
    rasters = {"VALUES": ["areas.tif"], "GROUPERS": [f"{name}.tif" for name in GROUPERS]}
    return _in_qgis("zonalstatistics", rasters | {"STATISTICS": ["sum"]}, f"out/table.{output}", "GROUP_COUNT")


def footprints_in_qgis() -> Timed:
    inputs = {"INPUT": os.path.abspath("dem.tif"), "FEATURES": os.path.abspath("footprints.gpkg")}
    return _in_qgis("burnfeatures", inputs, "out/dem.tif", "REGION_COUNT")


def _in_qgis(algorithm: str, given: Mapping[str, object], output: str, answer: str) -> Timed:
    processing, *_ = _started_qgis()
    parameters = {**given, "THREADS": THREADS, "OUTPUT": os.path.abspath(output)}
    return lambda: processing.run(f"terraburn:{algorithm}", parameters)[answer]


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


@cache
def _scheduler(wanted: bool) -> str | None:
    if not wanted:
        return None
    from .cluster import local_cluster

    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(local_cluster(THREADS))
