import pickle

import numpy as np
import pytest
from qgis.core import QgsApplication

from terraburn.core import zonal_statistics
from terraburn.core.parameters import parameters_of
from terraburn.core.statistics import MAX, MIN, STATISTICS, Percentile, Statistic, percentile
from terraburn.core.zonal import api

from helpers import box, imported_anew, raster, vector


@pytest.mark.parametrize("name", STATISTICS)
def test_a_zone_without_cells_and_a_band_without_values_give_the_same_empty_value(name):
    values = raster("v.tif", [[[1, 2]], [[3, -1]]], "f4", -1)
    zones = vector("z.gpkg", [box(0, 0, 1, 1), box(1, 0, 2, 1), box(5, 0, 6, 1)])
    column = zonal_statistics(values, zones=zones, statistics=name)[f"v_b2_{name}"]
    assert not np.isnan(column[0])
    np.testing.assert_array_equal(column[1:], [0, 0] if name in ("count", "variety", "coverage") else [np.nan, np.nan])


def test_one_new_entry_is_computed_across_tiles_and_offered_in_the_dialog(processing, monkeypatch):
    lower, upper = Percentile(25), Percentile(75)
    entry = Statistic("iqr", (lower, upper), lambda found: found[upper] - found[lower], help="iqr is p75 less p25.")
    monkeypatch.setitem(STATISTICS, "iqr", entry)
    with_iqr = parameters_of(imported_anew(api).zonal_statistics)
    monkeypatch.setitem(parameters_of(api.zonal_statistics), "statistics", with_iqr["statistics"])
    cells = np.random.default_rng(0).random((9, 9))
    parameters = {"VALUES": [raster("v.tif", cells)], "GROUPERS": [raster("g.tif", np.ones((9, 9)))], "TILE_SIZE": 4}
    layer = processing.run("terraburn:zonalstatistics", parameters | {"STATISTICS": ["iqr"], "OUTPUT": "memory:"})
    (row,) = layer["OUTPUT"].getFeatures()
    assert row["v_iqr"] == np.percentile(cells, 75) - np.percentile(cells, 25)

    algorithm = QgsApplication.processingRegistry().createAlgorithmById("terraburn:zonalstatistics")
    assert algorithm.parameterDefinition("STATISTICS").options()[-1] == "iqr"
    assert algorithm.parameterDefinition("STATISTICS").help().endswith("iqr is p75 less p25.")


def test_statistics_reach_a_cluster_as_they_are():
    assert pickle.loads(pickle.dumps(list(STATISTICS.values()))) == list(STATISTICS.values())
    copy = pickle.loads(pickle.dumps(percentile(97.5)))
    assert (copy.name, copy.needs) == ("p97_5", (Percentile(97.5),))
    not_in_the_table = Statistic("own", (MIN, MAX), len, if_empty=0)
    assert pickle.loads(pickle.dumps(not_in_the_table)) == not_in_the_table


def test_what_adds_up_does_not_depend_on_the_name_of_a_column():
    rasters = [raster("v.tif", [1.0, 2]), raster("V.tiff", [3.0, 4])]
    zones = vector("z.gpkg", [box(0, 0, 1, 1), box(1, 0, 2, 1)], old_sum=[7.5, 8.5])
    dataset = zonal_statistics(rasters, raster("g.tif", [1, 2]), zones=zones).to_xarray()
    absent = {name: dataset[name].data.todense()[0, 1] for name in ("v_sum", "V_2_sum", "v_mean", "old_sum")}
    np.testing.assert_equal(absent, {"v_sum": 0, "V_2_sum": 0, "v_mean": np.nan, "old_sum": np.nan})


@pytest.mark.parametrize(
    ("degrees", "mean"), [([350, 10], 0), ([-10, 330, 340], 340), ([0, 90, np.nan], 45), ([0, 180], np.nan)]
)
def test_the_circular_mean_goes_round(degrees, mean):
    inputs = raster("v.tif", degrees, "f4"), raster("g.tif", [1] * len(degrees), "u1")
    np.testing.assert_array_equal(zonal_statistics(*inputs, statistics="circular_mean")["v_circular_mean"], [mean])


def test_the_minority_is_the_lowest_of_the_rarest():
    inputs = raster("v.tif", [1, 1, 7, 3, 2, 2], "u1"), raster("g.tif", [1] * 6, "u1")
    assert zonal_statistics(*inputs, statistics="minority", tile_size=2)["v_minority"].tolist() == [3]
