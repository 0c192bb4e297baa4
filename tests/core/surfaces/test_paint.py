import numpy as np
import pytest
import shapely
from osgeo import gdal
from scipy.ndimage import binary_erosion
from shapely import Point
from surfaces import centres, surfaced

from terraburn.core import TerraburnError

from helpers import any_tiling, raster, read, seeds

GROUND = np.full((20, 24), 10.0)
X, Y = centres(GROUND.shape)


def patch(cells, left=0, top=0, size=1, **file):
    return raster("patch.tif", cells, "f8", -9999, (left, size, 0, -top, 0, -size), **file)


@any_tiling
def test_a_patch_blends_in_from_its_edge(tile_size, caplog):
    caplog.set_level("INFO")
    result, summary = surfaced(GROUND, surface=patch(np.full((6, 6), 4), 3, 2), blend=2, tile_size=tile_size)
    assert result[4, 2:10].tolist() == [10, 8.5, 5.5, 4, 4, 5.5, 8.5, 10]
    assert (summary.burned_cells, summary.deepest_cut, summary.warnings) == (36, 6, [])
    assert "Along its edge, the surface lies a median of 6.00 below the DEM." in caplog.messages


def test_the_edge_of_the_dem_is_none_of_the_surface():
    result, _ = surfaced(GROUND, surface=patch(np.full((40, 20), 4), -10, -10), blend=2)
    assert result[0, :11].tolist() == [4] * 8 + [5.5, 8.5, 10]


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_a_blend_goes_by_the_distance_from_the_cells_and_the_area(seed, caplog):
    caplog.set_level("INFO")
    random = np.random.default_rng(seed)
    ground, values = random.uniform(9, 11, GROUND.shape), random.uniform(2, 5, GROUND.shape)
    is_valid, area = random.random(GROUND.shape) > 0.02, Point(random.uniform(8, 14, 2)).buffer(9)
    cells = shapely.union_all(shapely.box(X - 0.5, Y - 0.5, X + 0.5, Y + 0.5)[is_valid])
    shares = np.minimum(shapely.distance((cells & area).boundary, shapely.points(X, Y)) / 2.7, 1)
    is_covered = is_valid & shapely.contains_xy(area, X, Y)
    keywords = {"surface": np.where(is_valid, values, -9999), "area": [area], "blend": 2.7}
    result, _ = surfaced(ground, **keywords)
    np.testing.assert_allclose(result, ground + is_covered * shares * (values - ground), atol=1e-12)
    np.testing.assert_array_equal(surfaced(ground, **keywords, tile_size=5)[0], result)
    told = [float(text.split()[9]) for text in caplog.messages if text.startswith("Along")]
    median = np.median((ground - values)[is_covered & ~binary_erosion(is_covered)])
    assert told[0] == told[1] == pytest.approx(median, abs=0.011)


def test_a_survey_blends_in_from_its_hull():
    hull = shapely.Polygon([(2, 3), (22, 1), (11, 19)])
    result, _ = surfaced(
        GROUND, survey=shapely.points([(*place, 4) for place in hull.exterior.coords]), blend=3, tile_size=4
    )
    shares = np.minimum(shapely.distance(hull.exterior, shapely.points(X, Y)) / 3, 1)
    np.testing.assert_allclose(result, 10 - 6 * shares * shapely.contains_xy(hull, X, Y), atol=1e-12)


def test_a_missing_cell_takes_all_of_the_surface():
    result, _ = surfaced(np.where(X < 4, -9999, GROUND), surface=patch(np.full((6, 6), 4), 3, 2), blend=2)
    assert result[4, 2:5].tolist() == [-9999, 4, 5.5]


@any_tiling
def test_a_finer_raster_is_averaged(tile_size):
    fine = np.random.default_rng(0).uniform(2, 8, (12, 16))
    result, summary = surfaced(GROUND, surface=patch(fine, 3, 2, 0.25), tile_size=tile_size)
    np.testing.assert_allclose(result[2:5, 3:7], fine.reshape(3, 4, 4, 4).mean(axis=(1, 3)))
    assert summary.burned_cells == 12


@any_tiling
def test_a_coarser_raster_is_interpolated(tile_size):
    x, y = (4 * places + 2 for places in centres((4, 5)))
    result, summary = surfaced(GROUND, surface=patch(x / 10 + y / 5, 2, 2, 4), tile_size=tile_size)
    np.testing.assert_allclose(result[4:16, 4:20], (X / 10 + Y / 5)[4:16, 4:20])
    assert summary.burned_cells == 16 * 20


def test_a_raster_in_another_crs_lands_where_gdal_puts_it():
    transform = (500_000, 1, 0, 4e6, 0, -1)
    plane = raster("plane.tif", X / 10 + Y / 5, transform=transform)
    gdal.Warp("lat_lon.tif", plane, dstSRS="EPSG:4326", resampleAlg="bilinear", xRes=2e-6, yRes=2e-6, dstNodata=-9999)
    result, _ = surfaced(GROUND, transform=transform, surface="lat_lon.tif")
    np.testing.assert_allclose(result[1:-1, 1:-1], read(plane)[1:-1, 1:-1], atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_each_area_has_its_own_water(sign):
    areas = [shapely.box(2, 2, 8, 8), shapely.box(14, 2, 20, 8)]
    result, _ = surfaced(GROUND + 5 * (X > 12), surface=GROUND * 0.3 * sign, area=areas, values="depths", offset=1)
    assert result[4, [1, 4, 13, 16]].tolist() == [10, 6, 15, 11]


@pytest.mark.parametrize(("apply", "expected"), [("always", [8, 14]), ("lower", [8, 10]), ("raise", [10, 14])])
def test_apply(apply, expected):
    assert surfaced([[10, 10]], surface=np.array([[8, 14]]), apply=apply)[0].tolist() == [expected]


@pytest.mark.parametrize(("heights", "expected"), [((4, 6), 4), ((14, 16), 16)])
def test_where_areas_overlap_the_greater_change_wins(heights, expected):
    ground = np.where(X < 12, heights[0], heights[1]) + np.zeros(GROUND.shape)
    ground[9, 11] = 10
    areas = [shapely.box(2, 8, 13, 12), shapely.box(10, 8, 22, 12)]
    result, _ = surfaced(ground, surface=GROUND * 0, area=areas, values="depths")
    assert result[9, 11] == expected


@pytest.mark.parametrize(("level", "dtype"), [(4, np.int16), (4.25, np.float32)])
def test_whole_numbers_do_not_round_a_surface(level, dtype):
    result, _ = surfaced(GROUND, dtype="i2", surface=patch([[level]]))
    assert (result[0, 0], result.dtype) == (level, dtype)


def test_fill_values_of_the_raster_are_missing():
    result, summary = surfaced(GROUND, surface=patch([[4, -32768]]))
    assert result[0, :2].tolist() == [4, 10] and "1 cell(s) of -32768 in" in summary.warnings[0]


@pytest.mark.parametrize(("unit", "crs"), [("ft", "EPSG:32617"), ("", "EPSG:32617+8228"), ("ft", "EPSG:32617+8228")])
def test_a_raster_in_feet_is_converted(unit, crs):
    with gdal.Open(patch([[20]], crs=crs), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetUnitType(unit)
    assert surfaced(GROUND, surface="patch.tif")[0][0, 0] == pytest.approx(6.096)
    assert surfaced(GROUND, surface="patch.tif", z_unit="ft")[0][0, 0] == 20


def test_a_raster_elsewhere_is_refused():
    with pytest.raises(TerraburnError, match="do not overlap"):
        surfaced(GROUND, surface=patch([[4]], 90))


def test_an_area_without_a_surface_is_named():
    _, summary = surfaced(GROUND, surface=patch([[4]]), area=[shapely.box(0, 0, 3, 3), shapely.box(9, 9, 12, 12)])
    assert summary.skipped_regions == 1 and "covers no cell of the DEM in feature number 2 of" in summary.warnings[0]
