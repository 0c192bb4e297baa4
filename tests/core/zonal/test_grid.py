"""The choice of the grid, and value rasters that are resampled to it."""

import os
import subprocess
import sys

import geopandas
import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics

from helpers import any_tiling, box, each_value_once, raster, vector

COARSE = (0, 2, 0, 0, 0, -2)


@pytest.fixture
def people():
    """One cell of 100 people, over four cells of a grouper."""
    grouper = raster("g.tif", [[1, 1], [1, 2]], "u1")
    values = raster("v.tif", [[100]], "i2", transform=COARSE)
    return {"values": values, "groupers": grouper, "reference": grouper, "align": True}


@any_tiling
def test_people_are_shared_out(people, tile_size):
    table = zonal_statistics(**people, resampling="sum", statistics="sum,median", tile_size=tile_size)
    assert (table["v_sum"].tolist(), table["v_median"].tolist(), table.warnings) == ([75, 25], [25, 25], [])


@any_tiling
def test_a_coarse_raster_keeps_its_values_and_its_total(people, tile_size):
    statistics = "sum,count,mean,min,median,coverage"
    table = zonal_statistics("v.tif", "g.tif", align=True, statistics=statistics, tile_size=tile_size)
    assert table.to_pandas().to_dict("list") == {
        "g": [1, 2],
        "cells": [3, 1],
        "area_m2": [3, 1],
        "v_sum": [75, 25],
        "v_count": [0.75, 0.25],
        "v_mean": [100, 100],
        "v_min": [100, 100],
        "v_median": [100, 100],
        "v_coverage": [1, 1],
    }
    assert table.warnings == []


@each_value_once
@pytest.mark.parametrize("tile_size", [7, None])
@pytest.mark.parametrize(
    "place",
    [
        {"transform": (500_003.3, 2.7, 0, -1.9, 0, -3.1)},
        {"transform": (-80.99995, 3e-5, 0, -2e-5, 0, -3e-5), "crs": "EPSG:4326"},
    ],
)
def test_totals_are_kept_on_grids_that_do_not_nest(place, tile_size):
    random = np.random.default_rng(0)
    amounts = np.where(random.random((5, 6)) < 0.2, np.nan, random.integers(1, 99, (5, 6)))
    labels = raster("g.tif", random.integers(0, 3, (30, 30)), transform=(500_000, 1, 0, 0, 0, -1))
    keywords = {"align": True, "statistics": "sum,count,min,max", "tile_size": tile_size}
    table = zonal_statistics(raster("v.tif", amounts, **place), labels, **keywords)
    assert table["v_sum"].sum() == pytest.approx(np.nansum(amounts), rel=1e-9)
    assert table["v_count"].sum() == pytest.approx(np.isfinite(amounts).sum(), rel=1e-9)
    assert (table["v_min"].min(), table["v_max"].max()) == (np.nanmin(amounts), np.nanmax(amounts))


def test_a_value_that_is_multiplied_by_an_area_or_a_weight_is_not_shared_out(people):
    assert zonal_statistics(**people, area_weight="m2")["v_sum"].tolist() == [300, 100]
    table = zonal_statistics(**people, weights=raster("w.tif", [[1, 2], [3, 4]]), statistics="sum,count")
    assert (table["v_sum"].tolist(), table["v_count"].tolist()) == ([600, 400], [6, 4])


def test_a_raster_that_is_finer_than_the_reference_gives_all_its_cells_to_sum_and_mean(people):
    keywords = {"values": raster("fine.tif", [[1, 2], [3, 10]]), "groupers": "v.tif", "reference": "v.tif"}
    table = zonal_statistics(**keywords, align=True, statistics="sum,count,mean")
    assert [table[f"fine_{name}"][0] for name in ("sum", "count", "mean")] == [16, 4, 4] and not table.warnings
    assert zonal_statistics(**keywords, align=True, area_weight="m2")["fine_sum"].tolist() == [16]
    (warning,) = zonal_statistics(**keywords, align=True, statistics="mean,max").warnings
    assert "its max can use only one" in warning and "Clear REFERENCE" in warning


@each_value_once
@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(("metres", "cells"), [(30_000, 100), (50_000, 720 * 360)])
def test_cells_in_two_systems_are_compared_where_the_rasters_meet(metres, cells, west):
    """Half a degree is 56 km at the equator, but at 60 degrees north a cell has the area of a square of 39 km."""
    world = raster("world.tif", np.ones((360, 720), "u1"), transform=(west, 0.5, 0, 90, 0, -0.5), crs="EPSG:4326")
    transform = (500_000 - 5 * metres, metres, 0, 6_650_000 + 5 * metres, 0, -metres)
    local = raster("local.tif", np.ones((10, 10), "u1"), transform=transform, crs="EPSG:32631")
    assert zonal_statistics(groupers=[world, local], align=True, keep_missing=True)["cells"].sum() == cells


def test_fine_weights_are_not_sampled(people):
    zones = vector("z.gpkg", [box(0, 0, 2, 2)])
    table = zonal_statistics("v.tif", zones=zones, weights=raster("w.tif", [[1, 2], [3, 4]]), align=True)
    assert (table["cells"].tolist(), table["v_sum"].tolist()) == ([4], [1000])


@any_tiling
def test_a_smaller_value_raster_cuts_off_nothing(tile_size):
    small, large = raster("small.tif", [5], transform=(1, 1, 0, 0, 0, -1)), raster("large.tif", [1, 2, 4, 8])
    table = zonal_statistics(small, raster("g.tif", [1, 1, 2]), statistics="coverage", tile_size=tile_size)
    assert (table["cells"].tolist(), table["small_coverage"].tolist()) == ([2, 1], [0.5, 0])
    zones = vector("z.gpkg", [box(0, 0, 4, 1)])
    assert zonal_statistics([small, large], zones=zones, tile_size=tile_size)["large_sum"].tolist() == [15]
    assert zonal_statistics(large, "g.tif", keep_missing=True, tile_size=tile_size)["large_sum"].tolist() == [3, 4, 8]
    assert zonal_statistics(large, "g.tif", reference=small, tile_size=tile_size)["large_sum"].tolist() == [2]


@pytest.mark.parametrize("tile_size", [3, None])
def test_a_small_fine_raster_cuts_nothing_off_a_coarse_one(tile_size):
    people = raster("people.tif", np.full((4, 4), 100), transform=COARSE)
    classes = raster("g.tif", [[1, 1, 2, 2]] * 4, transform=COARSE)
    survey = raster("survey.tif", np.ones((2, 2)), transform=(2, 1, 0, -2, 0, -1))
    keywords = {"align": True, "shares": True, "statistics": "sum", "tile_size": tile_size}
    for zones in (None, vector("z.gpkg", [box(0, 0, 8, 8)])):
        table = zonal_statistics([people, survey], classes, zones=zones, **keywords)
        assert (table["people_sum"].tolist(), table["share"].tolist(), table.warnings) == ([800, 800], [0.5, 0.5], [])
    assert zonal_statistics(survey, classes, zones="z.gpkg", **keywords)["area_m2"].tolist() == [32, 32]
    assert zonal_statistics([people, survey], zones="z.gpkg", **keywords)["people_sum"].tolist() == [1600]


@pytest.fixture
def world_and_survey(west):
    """Ones in every degree of the world, and a survey of 2 km near 10.5° N, 81.5° W."""
    world = raster("world.tif", np.ones((180, 360)), transform=(west, 1, 0, 90, 0, -1), crs="EPSG:4326")
    return [world, raster("survey.tif", np.ones((2, 2)), transform=(445_000, 1000, 0, 1_161_000, 0, -1000))]


@each_value_once
@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("kind", ["file", "frame", "layer"])
def test_a_grid_is_extended_over_the_world_only_as_far_as_the_zones_go(world_and_survey, kind, processing):
    zones = vector("z.gpkg", [box(-83, -12, -80, -10)], "EPSG:4326")
    if kind == "layer":
        parameters = {"VALUES": world_and_survey, "ZONES": zones, "ALIGN": True, "OUTPUT": "TEMPORARY_OUTPUT"}
        (row,) = processing.run("terraburn:zonalstatistics", parameters)["OUTPUT"].getFeatures()
    else:
        frame = geopandas.GeoDataFrame(geometry=[box(-83, -12, -80, -10)], crs="EPSG:4326")
        table = zonal_statistics(world_and_survey, zones=zones if kind == "file" else frame, align=True)
        row = table.to_pandas().iloc[0]
    assert row["world_sum"] == pytest.approx(6, rel=1 / 220)  # The zone is 220 cells high, and takes whole cells.
    assert row["survey_sum"] == 4


@pytest.mark.parametrize("west", [-180, 0])
def test_a_survey_that_would_have_to_span_the_world_is_refused(world_and_survey):
    world, survey = world_and_survey
    with pytest.raises(TerraburnError, match=r"'survey' has the finest cells.*'world'.*REFERENCE"):
        zonal_statistics(world_and_survey, world, align=True)
    assert zonal_statistics(world_and_survey, world, align=True, reference=survey)["cells"].tolist() == [4]
    everywhere = vector("z.gpkg", [box(-180, -80, 180, 80)], "EPSG:4326")
    for zones in (None, everywhere):
        assert zonal_statistics(survey, world, zones=zones, align=True)["survey_sum"].tolist() == [4]


@pytest.mark.parametrize(("west", "width"), [(-180, 4), (-90, 2), (90, 2), (-180, 1)])
def test_the_grid_goes_round_the_earth_only_once(west, width):
    values = raster("v.tif", [1, 2, 4, 8], transform=(0, 90, 0, 45, 0, -45), crs="EPSG:4326")
    labels = raster("g.tif", np.ones(width, "u1"), transform=(west, 90, 0, 45, 0, -45), crs="EPSG:4326")
    table = zonal_statistics(values, labels, keep_missing=True)
    assert (table["cells"].sum(), table["cells"][0], table["v_sum"].sum()) == (4, width, 15)


def test_in_qgis(people, processing):
    parameters = {"VALUES": ["v.tif"], "GROUPERS": ["g.tif"], "REFERENCE": "g.tif", "ALIGN": True, "RESAMPLING": "sum"}
    result = processing.run("terraburn:zonalstatistics", {**parameters, "OUTPUT": "TEMPORARY_OUTPUT"})
    assert [feature["v_sum"] for feature in result["OUTPUT"].getFeatures()] == [75, 25]


@pytest.mark.parametrize("method", ["nearest", "bilinear", "average"])
def test_other_sums_get_a_warning_unless_they_are_of_a_density(people, method):
    table = zonal_statistics(**people, resampling=method)
    assert table["v_sum"].tolist() == [300, 100]
    assert "set RESAMPLING to 'auto'" in table.warnings[0]
    assert not zonal_statistics(**people, resampling=method, area_weight="ha").warnings
    assert not zonal_statistics(**people, resampling=method, statistics="mean").warnings


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"resampling": "sum", "align": False}, "Turn on ALIGN"),
        ({"resampling": "sum", "area_weight": "km2"}, "set RESAMPLING to 'average'"),
        ({"resampling": "cubic"}, "Choose from: nearest, bilinear"),
    ],
)
def test_what_has_no_meaning_is_refused(people, keywords, message):
    with pytest.raises(TerraburnError, match=message):
        zonal_statistics(**people | keywords)


def test_resampling_nothing_gets_a_warning(people):
    table = zonal_statistics(**people | {"reference": people["values"]}, resampling="average")
    assert "does nothing" in table.warnings[0]


def test_the_original_is_watched_and_not_overwritten(people):
    with pytest.raises(TerraburnError, match="was changed"):
        zonal_statistics(**people, resampling="sum", progress=lambda *_: os.utime("v.tif"))
    os.link("v.tif", "v.csv")
    with pytest.raises(TerraburnError, match="would overwrite"):
        zonal_statistics(**people, resampling="sum", output="v.csv")


def test_planning_needs_no_numba(people, child_environment):
    script = f"""
import sys
from terraburn.core.zonal import api
api.job.require_numba = lambda: sys.exit(print("numba" in sys.modules))
api.zonal_statistics(**{people!r}, resampling="sum")
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=child_environment).strip() == b"False"


def test_a_raster_on_the_grid_is_left_as_it_is(people):
    exact = raster("w.tif", [[1, 2], [3, 4]], "i2")
    table = zonal_statistics(**people | {"values": [people["values"], exact]}, resampling="sum")
    np.testing.assert_array_equal([table["v_sum"], table["w_sum"]], [[75, 25], [6, 4]])
