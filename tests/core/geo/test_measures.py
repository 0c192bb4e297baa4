import numpy as np
import pytest
import shapely

from terraburn.core import TerraburnError, burn, burn_features, zonal_statistics

from geography import LAT_LON, WGS84, MapGrid, geodesic_areas, moved
from helpers import each_value_once, raster, read, vector


def areas(labels, transform, crs):
    return zonal_statistics(groupers=raster("g.tif", labels, "i4", None, transform, crs), tile_size=7)["area_m2"]


def test_degree_cells_on_the_ellipsoid():
    found = areas(np.arange(61)[::-1, None], (0, 1, 0, 61, 0, -1), "EPSG:4326") / 1e6
    assert (found[0], found[60]) == pytest.approx((12_308.464, 6_123.141), abs=5e-4)


@pytest.mark.parametrize(("rows", "top", "step"), [(2, 90, -90), (180, -90, 1), (181, 90.5, -1)])
def test_the_whole_earth(rows, top, step):
    assert areas(np.ones((rows, 1)), (-180, 360, 0, top, 0, step), "EPSG:4326")[0] == pytest.approx(
        5.10065621724e14, 1e-11
    )


def test_a_rotated_lat_lon_grid():
    upright = areas(np.arange(20)[:, None], (0, 0.01, 0, 60, 0, -0.01), "EPSG:4326")
    assert areas(np.arange(20), (0, 0, 0.01, 60, -0.01, 0), "EPSG:4326") == pytest.approx(upright, 1e-8)


def test_oblong_cells():
    assert areas([1] * 11 + [2] * 7, (0, 10, 0, 0, 0, -5), "EPSG:32617").tolist() == [550, 350]


@pytest.mark.parametrize("crs", ["EPSG:2264", "EPSG:2264+5703"])
def test_feet(crs):
    assert areas([1], (0, 10, 0, 0, 0, -10), crs)[0] == pytest.approx(100 * (1200 / 3937) ** 2)


def test_no_crs_no_area():
    assert np.isnan(areas([1], (0, 10, 0, 0, 0, -10), None)[0])


SIXTY_NORTH = MapGrid("EPSG:3857", (0, 100, 0, 8_400_738, 0, -100), (10, 10))  # Its southern edge is at 60 degrees.


def cell_areas(map_grid, tile_size=7, **keywords):
    numbers = np.arange(np.prod(map_grid.shape)).reshape(map_grid.shape)
    labels = raster("g.tif", numbers, "i4", None, map_grid.transform, map_grid.crs)
    return zonal_statistics(groupers=labels, tile_size=tile_size, **keywords)["area_m2"].reshape(map_grid.shape)


@pytest.mark.parametrize(("measure", "expected"), [("auto", 250_805), ("ground", 250_805), ("map", 1_000_000)])
def test_areas_and_volumes_on_web_mercator(measure, expected, caplog):
    caplog.set_level("INFO", "terraburn")
    assert geodesic_areas(SIXTY_NORTH).sum() == pytest.approx(250_805, abs=1)
    dem = SIXTY_NORTH.write("dem.tif", 5.0)
    assert zonal_statistics(groupers=dem, measure=measure)["area_m2"][0] == pytest.approx(expected, abs=1)
    report = burn(dem, dem, "out.tif", offset=2, regions=True, measure=measure).regions
    assert (report["area_m2"][0], report["cut_m3"][0] / 2) == pytest.approx((expected, expected), abs=1)
    assert ("Areas are measured on the ground" in caplog.text) == (measure == "auto")


@pytest.mark.parametrize(("measure", "across"), [("auto", 20), ("map", 10)])
def test_a_width_on_web_mercator(measure, across, caplog):
    caplog.set_level("INFO", "terraburn")
    dem = MapGrid("EPSG:3857", (0, 1, 0, 8_399_738, 0, -1), (40, 3)).write("dem.tif", 5.0)
    line = vector("line.gpkg", ["LINESTRING (-9 8399718, 9 8399718)"], "EPSG:3857")
    assert burn_features(dem, line, "out.tif", offset=1, width=10, measure=measure).burned_cells == 3 * across
    assert ("Lengths are measured on the ground" in caplog.text) == (measure == "auto")
    assert ("Areas are measured on the ground" in caplog.text) == (measure == "auto")  # For the cut and the fill.


@pytest.mark.parametrize(
    "map_grid",
    [
        MapGrid.around("EPSG:3857", 10, 70, 30, (9, 12)),
        MapGrid.around("EPSG:3857", 180, -50, 400_000, (9, 12)),
        MapGrid("EPSG:3857", (1e6, 800, 600, 9e6, 600, -800), (40, 50)),
        MapGrid.around("EPSG:3413", 0, 90, 1000, (45, 44)),
        MapGrid.around("EPSG:3413", 20, 50, 25_000, (9, 12)),
        MapGrid.around("EPSG:3031", 20, -80, 700_000, (9, 12)),
        MapGrid.around("EPSG:32617", -70, 30, 3000, (30, 30)),
        MapGrid.around("EPSG:2264", -79, 35, 100, (9, 12)),
        MapGrid.around("ESRI:54009", 120, 60, 1000, (30, 30)),
        MapGrid("EPSG:4326", (10, 0.8, 0.6, 60, 0.6, -0.8), (9, 12)),
    ],
    ids=lambda map_grid: f"{map_grid.crs}, {map_grid.transform[1]}",
)
def test_the_area_of_every_cell_is_geodesic_and_the_same_in_every_tiling(map_grid):
    found = cell_areas(map_grid, max(map_grid.shape) // 2 + 1, measure="ground")
    np.testing.assert_allclose(found, geodesic_areas(map_grid), rtol=2e-5)
    np.testing.assert_allclose(cell_areas(map_grid, None, measure="ground"), found, rtol=1e-14)


@pytest.mark.parametrize(
    "map_grid",
    [
        MapGrid.around("EPSG:32617", -78, 5, 30, (2, 2)),
        MapGrid.around("EPSG:27700", -6, 57, 30, (2, 2)),
        MapGrid.around("EPSG:5070", -96, 38, 300_000, (10, 16)),
        MapGrid.around("EPSG:3035", 10, 52, 300_000, (14, 14)),
        MapGrid("ESRI:54009", (-18_041_000, 1_002_000, 0, 9e6, 0, -1_002_000), (18, 36)),
        MapGrid("+proj=sinu +R=6371007.181", (-20_015_109, 1_111_950, 0, 10_007_554, 0, -1_111_950), (18, 36)),
        MapGrid("EPSG:6933", (-17_367_530, 1_000_000, 0, 7_314_540, 0, -1_000_000), (14, 34)),
    ],
    ids=lambda map_grid: map_grid.crs,
)
def test_true_and_equal_area_grids_keep_their_round_cells(map_grid):
    assert (cell_areas(map_grid, None) == map_grid.transform[1] ** 2).all()


@pytest.mark.parametrize(("latitude", "is_plane"), [(5, True), (6, False)])
def test_the_plane_holds_until_it_is_off_by_one_percent_anywhere(latitude, is_plane):
    top = moved(0, latitude, LAT_LON, "EPSG:3395")[1]
    assert (cell_areas(MapGrid("EPSG:3395", (0, 1, 0, top, 0, -top / 2), (2, 1))) == top / 2).all() == is_plane


def test_cells_off_the_earth_have_no_ground():
    map_grid = MapGrid("+proj=ortho +R=6371000", (-6.5e6, 1e4, 0, 5e3, 0, -1e4), (1, 650))
    (found,) = cell_areas(map_grid, None)
    x = map_grid.to_map(np.arange(650) + 0.5, 0)[0]
    assert not found[x < -6.38e6].any()
    inner = x > -6.2e6
    np.testing.assert_allclose(found[inner], 1e8 / np.sqrt(1 - (x[inner] / 6_371_000) ** 2), rtol=1e-4)


@each_value_once
@pytest.mark.parametrize("tile_size", [50, None])
@pytest.mark.parametrize(
    ("map_grid", "radius"),
    [
        (MapGrid.around("EPSG:3857", 10, 70, 500, (200, 200)), 16_000),
        (MapGrid.around("EPSG:3413", 20, 40, 500, (200, 200)), 40_000),
        (MapGrid.around("ESRI:54008", 100, 45, 500, (200, 300)), 40_000),
        (MapGrid.around("ESRI:54009", 10, 45, 20_000, (60, 60)), 200_000),
        (MapGrid.around(LAT_LON, 10, -70, 0.01, (100, 260)), 45_000),
    ],
)
def test_a_wide_point_is_a_geodesic_circle(map_grid, radius, tile_size):
    centre = map_grid.to_map(map_grid.shape[1] / 2, map_grid.shape[0] / 2)
    point = vector("point.gpkg", [shapely.Point(centre)], map_grid.crs)
    burn_features(map_grid.write("dem.tif", 1.0), point, "out.tif", offset=1, width=2 * radius, tile_size=tile_size)
    origin = (np.full(map_grid.shape, axis) for axis in moved(*centre, map_grid.crs, LAT_LON))
    _, _, distances = WGS84.inv(*origin, *map_grid.in_crs(LAT_LON))
    is_clear = np.abs(distances / radius - 1) > 1e-4
    assert np.array_equal((read("out.tif") == 0)[is_clear], (distances < radius)[is_clear])


def test_lat_lon_has_no_plane():
    labels = raster("g.tif", [1], transform=(0, 1, 0, 1, 0, -1), crs=LAT_LON)
    table = zonal_statistics(groupers=labels, measure="map")
    assert table["area_m2"][0] == pytest.approx(12_308.464e6)
    assert "MEASURE 'map' does nothing" in table.warnings[0]


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_the_ground_needs_a_place_on_earth(crs):
    with pytest.raises(TerraburnError, match="MEASURE 'ground' needs to know where"):
        zonal_statistics(groupers=raster("g.tif", [1], crs=crs), measure="ground")


def test_a_site_grid_is_measured_in_its_plane():
    assert areas([1], (0, 10, 0, 0, 0, -10), 'LOCAL_CS["site",UNIT["metre",1]]')[0] == 100


def test_an_unknown_measure():
    with pytest.raises(TerraburnError, match="MEASURE cannot be 'sphere'"):
        zonal_statistics(groupers=raster("g.tif", [1]), measure="sphere")
