"""Features in another CRS than the raster's, at the places where that goes wrong."""

import os

import numpy as np
import pytest
import shapely
from qgis.core import QgsApplication

from terraburn.core import TerraburnError, burn_features, zonal_statistics
from terraburn.core.geo import crs as transformation
from terraburn.core.geo.reprojection import bounds, reproject

from geography import LAT_LON, MERCATOR_PERIOD, WGS84, MapGrid, differing_cells, found_cells, moved
from helpers import each_value_once, read, vector

CHINA = MapGrid("EPSG:32650", (450_000, 1000, 0, 3_950_000, 0, -1000), (100, 100))
AMERICA = CHINA._replace(crs="EPSG:32617")
ARCTIC = MapGrid("EPSG:3413", (-100_000, 1000, 0, 100_000, 0, -1000), (200, 200))
COLORADO = MapGrid.around("EPSG:5070", -105.5, 39, 2000, (260, 340))
WORLD = MapGrid(LAT_LON, (-180, 4, 0, 90, 0, -4), (45, 90))
EVERYWHERE = shapely.box(-180, -90, 180, 90)


@pytest.fixture
def countries(qgis_app):
    return os.path.join(QgsApplication.pkgDataPath(), "resources", "data", "world_map.gpkg|layername=countries")


def assert_as_oracle(map_grid, polygons, crs=LAT_LON):
    found, warnings = found_cells(map_grid, polygons, crs)
    assert [differing_cells(cells, map_grid, one, crs) for cells, one in zip(found, polygons)] == [0] * len(polygons)
    assert warnings == []
    return found


def test_of_all_countries_only_china_lies_in_china(countries):
    table = zonal_statistics(CHINA.write("v.tif", 1.0), zones=countries, zone_fields="NAME")
    has_cells = table["cells"] > 0
    assert (table["NAME"][has_cells].tolist(), table["cells"].sum()) == (["China"], 10_000)
    (warning,) = table.warnings
    assert warning.startswith("239 zone(s) of 239 reach beyond") and warning.endswith("238 of them have no cell.")


def test_far_countries_are_skipped_without_a_warning(countries, caplog):
    caplog.set_level("INFO", "terraburn")
    summary = burn_features(CHINA.write("dem.tif", 5.0), countries, "out.tif", method="relative", burn_value=1)
    assert (summary.burned_cells, summary.region_count - summary.skipped_regions, summary.warnings) == (10_000, 1, [])
    assert "far from the DEM" in caplog.text


def test_far_features_are_never_transformed(monkeypatch):
    counts = []
    apply = transformation._apply
    monkeypatch.setattr(transformation, "_apply", lambda *given: counts.append(given[1].size) or apply(*given))
    totals = []
    for name, far in (("few.gpkg", []), ("many.gpkg", [shapely.Point(-50, -10).buffer(5, 10_000)])):
        found_cells(CHINA, [shapely.box(117, 35, 118, 36), *far], LAT_LON, name)
        totals.append(sum(counts))
        counts.clear()
    assert totals[1] <= totals[0]


@pytest.mark.parametrize("cell_rule", ["center", "touched", "fraction"])
def test_the_far_side_gets_nothing_and_the_whole_earth_everything(cell_rule):
    boxes = [shapely.box(60, -10, 140, 55), EVERYWHERE, shapely.box(-200, -100, 200, 100)]
    found, warnings = found_cells(AMERICA, boxes, LAT_LON, cell_rule=cell_rule)
    assert (found.sum(axis=(1, 2)).tolist(), warnings) == ([0, 10_000, 10_000], [])


@pytest.mark.parametrize("cell_rule", ["center", "touched", "fraction"])
def test_a_polar_cap_and_half_of_one(cell_rule):
    boxes = [shapely.box(-180, 80, 180, 90), shapely.box(-135, 89.5, 45, 90)]
    (cap, half), _ = found_cells(ARCTIC, boxes, LAT_LON, cell_rule=cell_rule)
    assert cap.sum() == 40_000
    assert not half[:100].any()
    radius = np.hypot(*moved(0, 89.5, LAT_LON, ARCTIC.crs)) / 1000
    assert half.sum() == pytest.approx(
        np.pi * radius**2 / 2, {"center": 0.01, "touched": 0.03, "fraction": 1e-4}[cell_rule]
    )


def test_sectors_whose_sides_run_through_centres_share_no_cell_and_lose_none():
    sectors = [shapely.box(west, south, west + 90, 90) for west, south in [(-180, 80), (-90, 85), (0, 70), (90, 88)]]
    assert (found_cells(ARCTIC, sectors, LAT_LON)[0].sum(axis=0) == 1).all()


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_edges_follow_parallels_and_neighbours_fit_without_sharing_vertices(cell_rule):
    cuts = [-120, *np.sort(np.random.default_rng(0).uniform(-109, -102, 9)), -90]
    northern = [shapely.box(west, 41, east, 50) for west, east in zip(cuts, cuts[1:])]
    others = [shapely.box(-120, 30, -109, 41), shapely.box(-102, 30, -90, 41), shapely.box(-109, 30, -102, 37)]
    states = [shapely.box(-109, 37, -102, 41), *northern, *others]
    if cell_rule == "center":
        assert (assert_as_oracle(COLORADO, states).sum(axis=0) == 1).all()
    else:
        found, _ = found_cells(COLORADO, states, LAT_LON, cell_rule=cell_rule)
        np.testing.assert_allclose(found.sum(axis=0), 1, atol=2e-3)


def test_no_centre_falls_between_a_long_edge_and_many_short_ones():
    """The border passes a ten-thousandth of a cell from some centres, which is within the tolerance of a curve."""
    map_grid = MapGrid.around("EPSG:5070", -100, 41, 100, (60, 3000))
    _, latitudes = map_grid.in_crs(LAT_LON)
    for number, border in enumerate(latitudes[30, [7, 1500, 2711]] + [1e-7, -1e-7, 1e-7]):
        pair = [shapely.box(-110, 30, -90, border), shapely.segmentize(shapely.box(-110, border, -90, 50), 0.013)]
        south, north = found_cells(map_grid, pair, LAT_LON, f"{number}.gpkg")[0]
        assert np.array_equal(south, latitudes < border)
        assert np.array_equal(north, latitudes > border)


def test_an_s_shaped_edge():
    map_grid = MapGrid("EPSG:3857", (-250_000, 2000, 0, 250_000, 0, -2000), (250, 250))
    assert_as_oracle(map_grid, [shapely.Polygon([(-1.5, -1.5), (1.5, 1.5), (1.5, -1.5)])])


@pytest.mark.parametrize(
    ("map_grid", "box"),
    [
        (COLORADO, (-109, 37, -102, 41)),
        (ARCTIC, (-180, 89.3, 180, 90)),
        (MapGrid.around("EPSG:3857", 180, 65, 5000, (150, 150)), (178, 64, 182.5, 66)),
        (MapGrid.around("EPSG:32760", 180, -17, 1000, (150, 150)), (179.5, -17.5, 180.5, -16.6)),
    ],
)
def test_areas_are_geodesic(map_grid, box):
    zones = vector("z.gpkg", [shapely.box(*box)], LAT_LON)
    table = zonal_statistics(map_grid.write("v.tif", 1.0), zones=zones, cell_rule="fraction", measure="ground")
    geodesic, _ = WGS84.geometry_area_perimeter(shapely.segmentize(shapely.box(*box), 0.01))
    assert table["area_m2"][0] == pytest.approx(geodesic, 1e-4)


@each_value_once
@pytest.mark.parametrize("west", [-180, 0, -182])
@pytest.mark.parametrize(
    ("crs", "polygon"),
    [
        ("EPSG:3413", shapely.box(-3e6, -2e6, 1e6, 4e6) - shapely.box(-1e6, -1e6, 5e5, 5e5)),
        ("EPSG:3413", shapely.box(0, 0, 3e6, 4e6)),  # A vertex on the pole.
        ("EPSG:3031", shapely.box(-9e7, -9e7, 9e7, 9e7)),  # Nearly the whole Earth.
        ("EPSG:3035", shapely.box(-5e6, -6e6, 1.3e7, 1.25e7)),  # Both poles, with corners off the Earth.
        ("EPSG:3035", shapely.box(-5e7, -5e7, 5e7, 5e7)),
        ("EPSG:5070", shapely.box(-7e6, -3e6, 7e6, 7e6)),  # Into the hole that a conic map has at the pole.
        ("ESRI:54009", shapely.box(1e7, -1e7, 2e7, 1e7)),
        ("ESRI:54008", shapely.box(-2.1e7, 1e6, 2.1e7, 8e6)),
        ("EPSG:3857", shapely.box(-3e7, -1e6, 3e7, 5e6)),  # More than once around.
        ("EPSG:4269", shapely.box(-200, -31, 200, 33)),
        ("EPSG:4284", EVERYWHERE),  # Its poles and its antimeridian lie beside those of the raster.
    ],
)
def test_huge_polygons_on_the_whole_earth(crs, polygon, west):
    map_grid = MapGrid(LAT_LON, (west, 4, 0, 90, 0, -4), (45, 90 + (west == -182)))
    (found,), warnings = found_cells(map_grid, [polygon], crs)
    is_first_turn = np.arange(map_grid.shape[1]) < 90  # A further column repeats the first, and does not count again.
    assert differing_cells(found, map_grid, polygon, crs, among=is_first_turn) == 0
    assert (found.any(), found[:, ~is_first_turn].any(), warnings) == (True, False, [])


def test_a_polygon_that_overlaps_itself_around_the_earth_does_not_cancel():
    assert assert_as_oracle(WORLD, [shapely.box(-250, -10, 250, 10)]).sum() == 5 * 90


def test_mercator_repeats_too():
    map_grid = MapGrid.around("EPSG:3857", 180, 0, 1000, (4, 10))
    polygon = shapely.box(-MERCATOR_PERIOD / 2 - 2000, -1000, -MERCATOR_PERIOD / 2 + 3000, 1000)
    assert assert_as_oracle(map_grid, [polygon], map_grid.crs).sum() == 10


def world_map(crs, half_width, half_height):
    return MapGrid(crs, (-half_width, half_width / 40, 0, half_height, 0, -half_height / 25), (50, 80))


@each_value_once
@pytest.mark.parametrize(
    "map_grid",
    [
        world_map("ESRI:54009", 1.81e7, 9.1e6),
        world_map("ESRI:54008", 2.01e7, 1.01e7),
        world_map("+proj=eqearth +lon_0=150 +datum=WGS84", 1.73e7, 8.4e6),
        world_map("+proj=igh +datum=WGS84", 2.01e7, 8.7e6),
        world_map("EPSG:6933", 17367530.45, 7314540.83),
        world_map("+proj=geos +h=35786023 +lon_0=-137 +sweep=x +datum=WGS84", 5.44e6, 5.44e6),
        world_map("+proj=laea +lat_0=40 +lon_0=20 +datum=WGS84", 1.28e7, 1.28e7),
        MapGrid("EPSG:3857", (-3e7, 5e5, 3e5, 0, 3e5, -5e5), (40, 80)),
    ],
)
@pytest.mark.parametrize(
    ("crs", "polygons"),
    [
        (LAT_LON, [shapely.box(*box) for box in [(150, -20, 215, 43), (-170, 50, -10, 80), (-180, -90, 180, -30)]]),
        ("EPSG:3031", [shapely.box(-5e6, -6e6, 7e6, 8e6), shapely.box(-3e6, -9e6, 2e6, -4e6)]),
    ],
)
def test_world_maps_with_edges(map_grid, crs, polygons):
    found, warnings = found_cells(map_grid, polygons, crs)
    is_on_earth = map_grid.is_on_earth()
    for cells, polygon in zip(found, polygons):
        assert differing_cells(cells, map_grid, polygon, crs, among=is_on_earth) == 0
        if "igh" not in map_grid.crs:  # A polygon that spans a gap between its lobes takes the cells in the gap.
            assert not cells[~is_on_earth].any()
    assert (found.any(), warnings) == (True, [])


def test_an_invalid_polygon_is_cropped_by_the_even_odd_rule():
    star = shapely.Polygon([(117 + 3 * np.sin(k * 0.8 * np.pi), 35.9 + 3 * np.cos(k * 0.8 * np.pi)) for k in range(5)])
    map_grid = MapGrid.around(CHINA.crs, 117, 35.2, 2000, (100, 100))
    (cells,), _ = found_cells(map_grid, [star], LAT_LON)
    assert 0.1 < cells.mean() < 0.9
    assert differing_cells(cells, map_grid, shapely.make_valid(star), LAT_LON) == 0


def test_cropping_changes_no_cell_of_rings_that_retrace_their_edges():
    random = np.random.default_rng(0)
    rings = [shapely.Polygon(random.integers(-3, 4, (9, 2)) / 16 + (15.001, 50.001)) for _ in range(60)]
    small, large = (MapGrid.around("EPSG:32633", 15, 50, 500, (side, side)) for side in (16, 116))
    cropped, whole = (
        found_cells(map_grid, rings, LAT_LON, f"{map_grid.shape[0]}.gpkg")[0] for map_grid in (small, large)
    )
    assert np.array_equal(cropped, whole[:, 50:-50, 50:-50])
    assert 0.1 < cropped.mean() < 0.9


def test_z_runs_evenly_along_the_edge_in_its_own_crs():
    map_grid = MapGrid("EPSG:3857", (-50_000, 100_000, 0, 1.5e7, 0, -100_000), (150, 1))
    line = vector("line.gpkg", ["LINESTRING Z (0 -5 995, 0 85 1085)"], LAT_LON)
    burn_features(map_grid.write("dem.tif", 1.0), line, "out.tif", method="z")
    np.testing.assert_allclose(read("out.tif"), 1000 + map_grid.in_crs(LAT_LON)[1], atol=0.002)


def test_a_line_does_not_cross_the_map_at_the_antimeridian():
    ends = np.column_stack(moved([171, -171], [1, 1], LAT_LON, "EPSG:3832"))
    line = vector("line.gpkg", [shapely.LineString(ends)], "EPSG:3832")
    burn_features(WORLD.write("dem.tif", 1.0), line, "out.tif", method="constant", burn_value=0)
    assert np.argwhere(read("out.tif") == 0).tolist() == [[22, column] for column in (0, 1, 2, 87, 88, 89)]


@pytest.mark.parametrize("crs", [LAT_LON, "EPSG:3857"])
def test_a_width_reaches_in_from_afar_and_across_the_antimeridian(crs):
    map_grid = MapGrid(LAT_LON, (-180, 0.01, 0, 0.005, 0, -0.01), (1, 100))
    point = vector("point.gpkg", [shapely.Point(moved(179, 0, LAT_LON, crs))], crs)
    summary = burn_features(map_grid.write("dem.tif", 1.0), point, "out.tif", offset=1, width=2 * 1.5 * 111_319.5)
    assert (summary.burned_cells, summary.warnings) == (50, [])


@pytest.mark.parametrize(
    "wrong",
    [shapely.box(450_000, 3_900_000, 460_000, 3_910_000), shapely.box(35, 117, 36, 118)],
    ids=["metres", "swapped axes"],
)
def test_coordinates_that_are_no_degrees_are_reported(wrong):
    with pytest.raises(TerraburnError, match="could not be transformed"):
        found_cells(CHINA, [wrong], LAT_LON)
    _, warnings = found_cells(CHINA, [EVERYWHERE, wrong], LAT_LON, "mixed.gpkg")
    assert "1 feature(s)" in warnings[0]
    assert "number 2" in warnings[0]


@each_value_once
@pytest.mark.parametrize(
    "map_grid", [WORLD, MapGrid.around("EPSG:3413", 0, 90, 100_000, (40, 40))], ids=["world", "pole"]
)
@pytest.mark.parametrize("crs", ["EPSG:5070", "EPSG:3347"])
def test_polygons_that_reach_into_the_empty_wedge_of_a_conic_map(map_grid, crs):
    x, y = moved(-96, 89.9, LAT_LON, crs)
    boxes = [(x - 9e6, y - 1e6, x + 3e6, y + 1.2e7), (x + 3e5, y - 1e6, x + 2e7, y + 3e7), (-4e7, -4e7, 4e7, 4e7)]
    assert assert_as_oracle(map_grid, [shapely.box(*box) for box in boxes], crs).any(axis=(1, 2)).all()


@pytest.mark.parametrize("cell", [300, 1335])
def test_a_polygon_in_albers_keeps_the_last_kilometres_before_the_pole(cell):
    """PROJ takes all points there back to the pole itself."""
    map_grid = MapGrid.around("EPSG:3413", 0, 90, cell, (24, 36))
    assert assert_as_oracle(map_grid, [shapely.box(-3.9e6, 5e6, -1.5e6, 9e6)], "EPSG:5070")[0, 11, 17] == 1


def test_a_raster_that_albers_cannot_tell_from_the_pole_is_refused():
    with pytest.raises(TerraburnError, match="could not be transformed"):
        found_cells(
            MapGrid.around("EPSG:3413", 0, 90, 30, (24, 36)), [shapely.box(-3.9e6, 5e6, -1.5e6, 9e6)], "EPSG:5070"
        )


def test_mercator_reaches_the_tip_of_a_world_map():
    map_grid = world_map("ESRI:54009", 1.81e7, 9.1e6)
    assert assert_as_oracle(map_grid, [shapely.box(-1.9e7, 0, 6e6, 2.9e7)], "EPSG:3857")[0, 0].any()


def test_a_polygon_whose_inside_cannot_be_told_is_reported_and_not_guessed(monkeypatch):
    """Without the help for conic maps, corners in the empty wedge are drawn in to the wrong places."""
    monkeypatch.setattr(bounds, "cone_of", lambda _: None)
    polygons = [shapely.box(0, 0, 1e6, 1e6), shapely.box(-9e6, 5e6, 3e6, 1.8e7)]
    found, (warning,) = found_cells(WORLD, polygons, "EPSG:5070")
    assert (found.any(axis=(1, 2)).tolist(), "number 2, could not be transformed" in warning) == ([True, False], True)


def test_the_portions_that_threads_take_do_not_show(countries, monkeypatch):
    def sums():
        table = zonal_statistics(values, zones=countries, zone_fields="NAME", cell_rule="fraction")
        return table["cells"].tolist()

    values = ARCTIC._replace(transform=(-4e6, 4e4, 0, 4e6, 0, -4e4)).write("v.tif", 1.0)
    monkeypatch.setattr(reproject, "VERTICES_AT_ONCE", 2**40)
    at_once = sums()
    monkeypatch.setattr(reproject, "VERTICES_AT_ONCE", 5000)
    assert sums() == at_once
    assert np.count_nonzero(at_once) > 1
