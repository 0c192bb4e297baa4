import os
import subprocess
import sys

import numpy as np
import pytest

from terraburn.core import TerraburnError, zonal_statistics

from helpers import SMALL_TILES, raster

COARSE = (0, 2, 0, 0, 0, -2)


@pytest.fixture
def people():
    """One cell of 100 people, over four cells of a grouper."""
    grouper = raster("g.tif", [[1, 1], [1, 2]], "u1")
    values = raster("v.tif", [[100]], "i2", transform=COARSE)
    return {"values": values, "groupers": grouper, "reference": grouper, "align": True}


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_people_are_shared_out(people, tile_size):
    table = zonal_statistics(**people, resampling="sum", statistics="sum,median", tile_size=tile_size)
    assert (table["v_sum"].tolist(), table["v_median"].tolist(), table.warnings) == ([75, 25], [25, 25], [])


def test_in_qgis(people, processing):
    parameters = {"VALUES": ["v.tif"], "GROUPERS": ["g.tif"], "REFERENCE": "g.tif", "ALIGN": True, "RESAMPLING": "sum"}
    result = processing.run("terraburn:zonalstatistics", {**parameters, "OUTPUT": "TEMPORARY_OUTPUT"})
    assert [feature["v_sum"] for feature in result["OUTPUT"].getFeatures()] == [75, 25]


def test_on_a_cluster(people, cluster):
    assert zonal_statistics(**people, resampling="sum", scheduler=cluster.client)["v_sum"].tolist() == [75, 25]


@pytest.mark.parametrize("method", ["nearest", "bilinear", "average"])
def test_other_sums_get_a_warning_unless_they_are_of_a_density(people, method):
    table = zonal_statistics(**people, resampling=method)
    assert table["v_sum"].tolist() == [300, 100]
    assert "RESAMPLING='sum'" in table.warnings[0]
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
    table = zonal_statistics(**people | {"reference": None}, resampling="average")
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
api.run_zonal_statistics = lambda *_: print("numba" in sys.modules)
api.zonal_statistics(**{people!r}, resampling="sum")
"""
    assert subprocess.check_output([sys.executable, "-c", script], env=child_environment).strip() == b"False"


def test_a_raster_on_the_grid_is_left_as_it_is(people):
    exact = raster("w.tif", [[1, 2], [3, 4]], "i2")
    table = zonal_statistics(**people | {"values": [people["values"], exact]}, resampling="sum")
    np.testing.assert_array_equal([table["v_sum"], table["w_sum"]], [[75, 25], [6, 4]])
