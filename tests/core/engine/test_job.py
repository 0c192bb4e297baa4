"""Plans are checked without work, and can be kept and run later."""

import dataclasses
import inspect
import pickle
import subprocess
import sys

import pytest

from terraburn.core import (
    burn,
    burn_features,
    burn_rivers,
    burn_surface,
    flatten_lakes,
    open_culverts,
    raise_levees,
    remove_depressions,
    route_flow,
    storage_curves,
    zonal_statistics,
)
from terraburn.core.burning.plan import plan_feature_burn, plan_mask_burn
from terraburn.core.burning.run import run as run_burn
from terraburn.core.burning.short_tools import plan_culverts, plan_lakes, plan_levees
from terraburn.core.depressions.plan import plan_removal
from terraburn.core.engine.job import run_job
from terraburn.core.flow.plan import plan_flow
from terraburn.core.parameters import Options
from terraburn.core.rasters.gdal_file import GdalRaster
from terraburn.core.rivers.plan import plan_river_burn
from terraburn.core.rivers.run import run as run_rivers
from terraburn.core.storage.plan import plan_storage
from terraburn.core.surfaces.plan import plan_surface_burn
from terraburn.core.zonal.plan import plan_zonal_statistics
from terraburn.core.zonal.run import run as run_zonal

from helpers import box, raster, read, snapshot, vector

JOBS = {
    flatten_lakes: plan_lakes,
    open_culverts: plan_culverts,
    raise_levees: plan_levees,
    burn: plan_mask_burn,
    burn_features: plan_feature_burn,
    burn_rivers: plan_river_burn,
    remove_depressions: plan_removal,
    route_flow: plan_flow,
    burn_surface: plan_surface_burn,
    storage_curves: plan_storage,
    zonal_statistics: plan_zonal_statistics,
}


def plan(function):
    dem, mask = raster("dem.tif", [5, 4, 3, 9], "f4"), raster("mask.tif", [1, 1, 2, 0], "u1")
    polygons = vector("polygons.json", [box(0, 0, 2, 1)], name=["a"]) if function is not burn else None
    rivers = vector("rivers.json", ["LINESTRING (0.5 -0.5, 3.5 -0.5)"]) if function is burn_rivers else None
    keywords = {
        flatten_lakes: {"input": dem, "features": polygons, "output": "out.tif", "region_fields": "name"},
        open_culverts: {"input": dem, "features": polygons, "output": "out.tif"},
        raise_levees: {"input": dem, "features": polygons, "output": "out.tif", "level": 9},
        burn_rivers: {"input": dem, "rivers": rivers, "output": "out.tif", "water": polygons, "direction": "drawn"},
        remove_depressions: {"input": dem, "output": "out.tif", "sinks": polygons, "max_length": 9},
        route_flow: {"input": dem, "sinks": polygons, "weights": mask, "accumulation": "out.tif", "streams": "a.shp"},
        burn_surface: {"input": dem, "output": "out.tif", "surface": mask, "area": polygons, "blend": 2},
        storage_curves: {"input": dem, "zones": polygons, "output": "out.csv", "chart": "chart.html"},
        burn: {
            "input": dem,
            "mask": mask,
            "output": "out.tif",
            "statistic": "percentile",
            "percentile": 0,
            "burn_values": "1:1,2:1",
        },
        burn_features: {"input": dem, "features": polygons, "output": "out.tif", "burn_value": 1},
        zonal_statistics: {"values": dem, "groupers": mask, "zones": polygons, "percentiles": 25, "output": "out.csv"},
    }
    call = inspect.signature(function).bind(**keywords[function])
    call.apply_defaults()
    return lambda: JOBS[function](Options(function, call.arguments))


def run_pickled(function, run):
    kept = pickle.dumps(plan(function)())
    return run_job(Options(function, {"scheduler": None}), None, lambda *_: pickle.loads(kept), run)


@pytest.mark.parametrize("function", JOBS)
def test_planning_reads_no_cell_writes_nothing_and_is_repeatable(function, monkeypatch):
    monkeypatch.setattr(GdalRaster, "read", lambda *_: pytest.fail("a cell was read"))
    make, before = plan(function), snapshot()
    first, second = make(), make()
    assert snapshot() == before
    assert pickle.dumps(first) == pickle.dumps(second)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.threads = 7


@pytest.mark.parametrize("function", [burn, burn_features])
def test_a_pickled_burn_runs_with_its_warnings(function):
    summary = run_pickled(function, run_burn)
    assert read("out.tif").tolist() == [[4, 4, 3, 9]]
    assert "sets no level" in summary.warnings[0]


def test_pickled_rivers_run():
    run_pickled(burn_rivers, run_rivers)
    assert read("out.tif").tolist() == [[5, 4, 3, 3]]


def test_pickled_zonal_statistics_run():
    table = run_pickled(zonal_statistics, run_zonal)
    assert [table[name].tolist() for name in ("dem_sum", "dem_p25")] == [[9], [4]]


def test_the_dialogs_check_needs_no_numba(child_environment):
    raster("dem.tif", [5, 4], "f4", -1)
    vector("f.gpkg", [box(0, 0, 1, 1)])
    vector("r.gpkg", ["LINESTRING (0 0, 1 -1)"])
    code = """
import sys, terraburn
from qgis.core import QgsApplication, QgsProcessingContext
application = QgsApplication([], False); application.initQgis()
plugin = terraburn.classFactory(None); plugin.initGui()
given = {"INPUT": "dem.tif", "MASK": "dem.tif", "FEATURES": "f.gpkg", "GROUPERS": ["dem.tif"]}
given |= {"RIVERS": "r.gpkg", "SURFACE": "dem.tif", "OUTPUT": "TEMPORARY_OUTPUT", "STREAMS": "TEMPORARY_OUTPUT"}
checks = [one.create().checkParameterValues(given, QgsProcessingContext())[0] for one in plugin.provider.algorithms()]
print(*checks, "numba" in sys.modules); plugin.unload()
"""
    result = subprocess.run([sys.executable, "-c", code], env=child_environment, capture_output=True, text=True)
    assert result.stdout.split() == ["True"] * 12 + ["False"]
