import numpy as np
import pytest
from osgeo import gdal, ogr

from terraburn.core import burn, burn_features
from terraburn.core.burning.plan import REGIONS_COLUMNS
from terraburn.core.dem.plan import sample_report_on_grid
from terraburn.core.geo.grid import Grid

from helpers import any_tiling, box, raster, rows, vector

TEN_METRES = (100, 10, 0, 500, 0, -10)


@any_tiling
def test_worked_by_hand(tile_size):
    dem = raster("dem.tif", [[9, 9, 10, -1], [-1, 9, 11, 15]], "f4", -1, TEN_METRES)
    mask = raster("mask.tif", [[0, 0, 7, 7], [3, 0, 7, 7]], "u1", None, TEN_METRES)
    burn(dem, mask, "out.tif", statistic="median", regions="regions.gpkg", tile_size=tile_size)
    titles = "region mask_value cells area_m2 dem_min dem_max dem_mean level max_cut max_fill cut_m3 fill_m3"
    assert list(rows("regions.gpkg")[0]) == titles.split()
    assert [list(row.values()) for row in rows("regions.gpkg")] == [
        [1, 7, 4, 400, 10, 15, 12, 11, 4, 1, 400, 100],
        [2, 3, 1, 100, None, None, None, None, 0, 0, 0, 0],
    ]
    dataset = ogr.Open("regions.gpkg")
    assert [feature.geometry().GetPoint_2D() for feature in dataset.GetLayer()] == [(125, 495), (105, 485)]
    assert dataset.GetLayer().GetSpatialRef().GetAuthorityCode(None) == "32617"


def test_no_region_gives_an_empty_layer():
    burn(raster("dem.tif", [1.0]), raster("mask.tif", [0]), "out.tif", regions="regions.gpkg")
    assert rows("regions.gpkg") == []


def test_volumes_are_cubic_metres_for_a_dem_in_feet():
    with gdal.Open(raster("dem.tif", [10.0], crs="EPSG:2264"), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetUnitType("ft")
    table = burn("dem.tif", raster("mask.tif", [1], crs="EPSG:2264"), "out.tif", offset=1, regions=True).regions
    assert (table["max_cut"][0], table["cut_m3"][0]) == pytest.approx((1, 0.3048 * (1200 / 3937) ** 2))


@pytest.mark.parametrize("report", ["regions.gpkg", "regions.shp", "regions.geojson"])
def test_features_keep_their_geometry_and_attributes(report):
    shapes = [box(0, 0, 2, 1), None, box(50, 0, 51, 1)]
    features = vector("f.gpkg", shapes, name=["São", None, "far"], level=[1, 2, None])
    summary = burn_features(raster("dem.tif", [4.0, 6, 8]), features, "out.tif", regions=report, tile_size=1)
    assert [(row["name"], row["level_2"], row["cells"], row["level"]) for row in rows(report)] == [
        ("São", 1, 2, 4),
        (None, 2, 0, None),
        ("far", None, 0, None),
    ]
    dataset = ogr.Open(report)
    assert [feature.geometry() and feature.geometry().Area() for feature in dataset.GetLayer()] == [2, None, 1]
    assert np.array_equal(summary.regions["max_cut"], [2, 0, 0])


def test_the_sample_has_the_columns_of_the_report():
    dem, grid = raster("dem.tif", [4.0]), Grid(1, 1, TEN_METRES, "")
    features = vector("f.gpkg", [box(0, 0, 1, 1)], level=[1])
    of_mask = burn(dem, dem, "out.tif", regions=True).regions
    of_features = burn_features(dem, features, "out.tif", regions=True).regions
    assert set(sample_report_on_grid(["mask_value"], grid, REGIONS_COLUMNS).columns) == set(of_mask.columns)
    assert set(sample_report_on_grid(["fid", "level"], grid, REGIONS_COLUMNS).columns) == set(of_features.columns)
