"""What users wrote or stored with a release keeps working. `released/` holds what each release made, never edited."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingModelAlgorithm, QgsRasterLayer

from terraburn.core import (
    burn,
    burn_features,
    burn_rivers,
    flatten_lakes,
    open_culverts,
    raise_levees,
    remove_depressions,
    route_flow,
    storage_curves,
    zonal_statistics,
)

import public_interface
from helpers import ROOT, box, raster, read, rows, vector

RELEASES = sorted((ROOT / "tests" / "released").iterdir())
# The defaults that gave wrong results and are now 'auto', each with its released value, which remains a choice.
NOW_AUTOMATIC = {
    "zonal_statistics": {
        "cell_rule": "center",
        "area_weight": "none",
        "resampling": "nearest",
        "band_layout": "columns",
    },
    **{function: {"data_type": "same"} for function in ("burn", "burn_features", "burn_rivers")},
}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def without_statistics_files(monkeypatch):
    monkeypatch.setenv("GDAL_PAM_ENABLED", "NO")


def record(release):
    return json.loads((release / "interface.json").read_text())


def breaks(released, current, path=""):
    """Where the current interface departs from the released one. Dicts may gain entries, and lists may grow."""
    if isinstance(released, dict):
        return [found for key in released for found in breaks(released[key], (current or {}).get(key), f"{path}/{key}")]
    if isinstance(released, list) and isinstance(current, list) and not path.endswith("/default"):
        is_kept = set(released) <= set(current) if path.startswith("/names") else current[: len(released)] == released
        return [] if is_kept else [path]
    return [] if released == current else [path]


def test_names_defaults_and_choices_are_unchanged(release, processing):
    released, current = record(release), public_interface.describe()
    del released["columns"]
    now_automatic = NOW_AUTOMATIC if release.name in ("0.1.0", "0.2.0") else {}
    for function, released_defaults in released["functions"].items():
        keywords, earlier = released_defaults["defaults"], now_automatic.get(function, {})
        parameters = released["algorithms"][f"terraburn:{function.replace('_', '')}"]["parameters"]
        for name in earlier.keys() & keywords.keys():
            assert (keywords[name], parameters[name.upper()]["default"]) == (repr(earlier[name]), earlier[name])
            keywords[name], parameters[name.upper()]["default"] = repr("auto"), "auto"
    released["names"] = {kind: [one for one in names if one[0] != "_"] for kind, names in released["names"].items()}
    assert breaks(released, current) == []


def test_what_has_been_added_is_optional(release, processing):
    released, current = record(release), public_interface.describe()
    for name, algorithm in released["algorithms"].items():
        for title, parameter in current["algorithms"][name]["parameters"].items():
            assert title in algorithm["parameters"] or parameter["is_optional"] or parameter["default"] is not None
    for name, function in released["functions"].items():
        for keyword, default in current["functions"][name]["defaults"].items():
            assert keyword in function["defaults"] or default != "required"


def test_a_change_would_be_noticed(release):
    changed = record(release)
    parameters = changed["algorithms"]["terraburn:burn"]["parameters"]
    parameters["PERCENTILE"]["default"] = 50
    parameters["APPLY"]["choices"].remove("lower")
    changed["functions"]["burn"]["positional"].reverse()
    del changed["algorithms"]["terraburn:burn"]["outputs"]["BURNED_CELLS"]
    noticed = ["/".join(path.split("/")[-2:]) for path in breaks(record(release), changed)]
    assert noticed == ["PERCENTILE/default", "APPLY/choices", "outputs/BURNED_CELLS", "burn/positional"]


def columns_of_tables(statistics):
    dem, mask = raster("dem.tif", [5, 4], "f4", -1), raster("mask.tif", [1, 1], "u1")
    polygons = vector("p.gpkg", [box(0, 0, 2, 1)], name=["a"])
    lines = vector("r.gpkg", ["LINESTRING (0.5 -0.5, 1.5 -0.5)"])
    rivers = burn_rivers(dem, lines, "out.tif", regions=True, profile=True)
    drained = remove_depressions(dem, "out.tif", breaches=True, depressions=True)
    flow = route_flow(dem, streams=True, catchments=True)
    tables = {
        "flatten_lakes": flatten_lakes(dem, polygons, "out.tif", regions=True).regions,
        "open_culverts": open_culverts(dem, lines, "out.tif", regions=True).regions,
        "raise_levees": raise_levees(dem, lines, "out.tif", level=9, regions=True).regions,
        "breaches": drained.breaches,
        "depressions": drained.depressions,
        "streams": flow.streams,
        "catchments": flow.catchments,
        "gauges": route_flow(dem, outlets=vector("g.gpkg", ["POINT (1.5 -0.5)"]), catchments=True).catchments,
        "storage_curves": storage_curves(dem, polygons),
        "burn": burn(dem, mask, "out.tif", regions=True).regions,
        "burn_features": burn_features(dem, polygons, "out.tif", regions=True).regions,
        "burn_rivers": rivers.regions,
        "profile": rivers.profile,
        "zonal_statistics": zonal_statistics(dem, mask, zones=polygons, statistics=statistics, percentiles=[5, 97.5]),
        "layout": zonal_statistics(dem, mask, zones=polygons, band_layout="rows", shares=True),
        "pivot": zonal_statistics(dem, mask, zones=polygons, pivot="mask"),
    }
    return {name: table.columns for name, table in tables.items()}


def test_columns_are_unchanged(release):
    released = record(release)
    statistics = released["algorithms"]["terraburn:zonalstatistics"]["parameters"]["STATISTICS"]["choices"]
    current = columns_of_tables(statistics)
    assert {name: current[name] for name in released["columns"]} == released["columns"]


def test_an_overlay_opens_and_can_be_burned_again(release, processing):
    """It holds a constant 200 in a square across four tiles."""
    shutil.copytree(release, "moved")
    expected = np.arange(48 * 48).reshape(48, 48) % 97
    expected[10:20, 12:22] = 200
    assert (read("moved/overlay.vrt") == expected).all()
    assert QgsRasterLayer("moved/overlay.vrt").dataProvider().bandStatistics(1).sum == expected.sum()

    everywhere = raster("mask.tif", np.ones((48, 48)), "u1")
    assert zonal_statistics("moved/overlay.vrt", everywhere)["overlay_sum"].tolist() == [expected.sum()]
    burn("moved/overlay.vrt", everywhere, "again.vrt", method="relative", burn_values=-1)
    assert (read("again.vrt") == expected + 1).all()


def test_an_overlay_is_replaced_with_all_its_tiles(release):
    shutil.copytree(release, "moved")
    burn("moved/dem.tif", raster("mask.tif", [1], "u1"), "moved/overlay.vrt", method="constant", burn_values=7)
    assert len(list(Path("moved/overlay.vrt.tiles").iterdir())) == 1
    assert np.argwhere(read("moved/overlay.vrt") != read("moved/dem.tif")).tolist() == [[0, 0]]


@pytest.mark.parametrize("release", [one for one in RELEASES if (one / "conditioning.model3").exists()])
def test_a_saved_model_that_conditions_runs(release, processing):
    """It flattens the lake, and cuts the road that dams it."""
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(release / "conditioning.model3"))
    inputs = {
        "DEM": raster("dem.tif", [12, 3, 12, 12, 12, 12, 19, 19, 9, 9, 9], "f4", -1),
        "LAKES": vector("lakes.gpkg", [box(0, 0, 3, 1)]),
        "CULVERTS": vector("culverts.gpkg", ["LINESTRING (5.5 -0.5, 8.5 -0.5)"]),
    }
    processing.run(model, inputs | {"conditioned_dem": "out.tif"})
    assert read("out.tif").tolist() == [[12, 12, 12, 12, 12, 12, 11, 10, 9, 9, 9]]


def test_a_saved_model_runs(release, processing):
    """It flattens the water, cuts the streams by DEPTH, and summarises the result by the zones."""
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(release / "model.model3"))
    inputs = {
        "DEM": raster("dem.tif", [15, 14, 19, 18], "f4", -1),
        "WATER": raster("water.tif", [1, 1, 0, 0], "u1"),
        "STREAMS": vector("streams.gpkg", ["LINESTRING (1.2 -0.5, 2.8 -0.5)"]),
        "ZONES": vector("zones.gpkg", [box(0, 0, 2, 1), box(2, 0, 4, 1)]),
        "DEPTH": 3,
    }
    processing.run(model, inputs | {"burned_dem": "burned.tif", "summary": "summary.gpkg"})
    assert read("burned.tif").tolist() == [[14, 11, 16, 18]]
    assert [row["burned_min"] for row in rows("summary.gpkg")] == [11, 16]
