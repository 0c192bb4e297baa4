import numpy as np
import pyproj
import pytest
import shapely

from terraburn.core import TerraburnError, burn_features

import oracles
from helpers import SMALL_TILES, box, burned_under, each_value_once, raster, read, seeds, snapshot, vector

ROAD = [10, 10, 14, 14, 9, 9]
OPENED = [[10, 9.8, 9.6, 9.4, 9, 9]]


def line(*columns, row=0):
    return shapely.LineString([(column + 0.5, -row - 0.5) for column in columns])


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("culvert", [line(0, 2, 5), line(5, 2, 0), shapely.force_3d(line(0, 0, 5, 5), -9999)])
def test_a_culvert_passes_under_the_road(culvert, tile_size):
    result, summary = burned_under(ROAD, [culvert], method="ends", apply="lower", regions=True, tile_size=tile_size)
    np.testing.assert_allclose(result, OPENED)
    assert summary.regions["cut_m3"][0] == pytest.approx(9.2)
    assert not summary.warnings


def test_a_bridge_with_an_offset_over_a_void():
    result, _ = burned_under([8, -9999, 1, 5], [line(0, 3)], method="ends", offset=-1, fill_voids=True)
    np.testing.assert_allclose(result, [[9, 8, 7, 6]])


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("radius", "start", "end"), [(0.9, 10, 9), (1, 7, 8), (1.5, 6, 8)])
def test_each_end_takes_the_lowest_cell_within_the_radius(radius, start, end, tile_size):
    dem = [[6, 11, 14, 14, 11, 11], [7, 10, 14, 14, 9, -9999], [11, 11, 14, 14, 8, 11]]
    options = {"method": "ends", "end_radius": "reach", "tile_size": tile_size}
    result, _ = burned_under(dem, [line(1, 4, row=1)], {"reach": [float(radius)]}, **options)
    np.testing.assert_allclose(result[1, 1:5], np.linspace(start, end, 4))


def test_a_line_may_end_on_the_edge_of_the_dem():
    result, _ = burned_under([8, 20, 20, 0], ["LINESTRING (0 -0.5, 4 -0.5)"], method="ends")
    np.testing.assert_allclose(result, [[7, 5, 3, 1]])


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_equals_the_shapely_oracle(seed):
    random = np.random.default_rng(seed)
    dem, size = random.uniform(0, 50, (14, 17)), np.array([2, -3])
    rows, columns = np.indices(dem.shape)
    centres = shapely.points(np.stack([columns + 0.5, rows + 0.5], axis=-1) * size)
    boxes = shapely.box(2 * columns, -3 * rows - 3, 2 * columns + 2, -3 * rows)
    vertices = random.uniform(0, 1, (3, 4, 2)) * (17, 14) * size
    vertices[0, 1] *= 40  # This line strays far from the DEM.
    lines, radius, width = shapely.linestrings(vertices), random.choice([0, 4.5]), random.choice([0, 7])
    own = []
    for one in lines:
        start, end = (
            dem[shapely.intersects(boxes, point) | (shapely.distance(centres, point) <= radius)].min()
            for point in shapely.get_point(one, [0, -1])
        )
        levels = start + (end - start) * shapely.line_locate_point(one, centres, normalized=True)
        is_taken = shapely.intersects(one, boxes) | (shapely.distance(one, centres) < width / 2)
        own.append(np.where(is_taken, levels - 1, np.nan))
    winners = oracles.winning(own, dem)
    options = {"end_radius": radius, "width": width, "offset": 1, "tile_size": int(random.choice([1, 3, 64]))}
    result, _ = burned_under(dem, lines, transform=(0, 2, 0, 0, 0, -3), method="ends", **options)
    np.testing.assert_allclose(result, np.where(np.isnan(winners), dem, winners), atol=1e-9)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:4087"])
def test_the_length_is_that_on_the_ground(crs):
    """At 60 degrees north, a degree to the east is half as long as one to the south, in both of these.

    The second line is broken, which must not affect the first.
    """
    dem = np.full((11, 11), 50.0)
    dem[0, 0], dem[10, 10] = 30, 0
    longitudes, latitudes = 10 + np.array([0.5, 10.5, 10.5]) * 1e-4, 60 - np.array([0.5, 0.5, 10.5]) * 1e-4
    east, south = pyproj.Geod(ellps="WGS84").line_lengths(longitudes, latitudes)
    vertices = np.transpose(pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitudes, latitudes))
    files = (
        raster("dem.tif", dem, nodata=-1, transform=(10, 1e-4, 0, 60, 0, -1e-4), crs="EPSG:4326"),
        vector(
            "f.gpkg", [shapely.LineString(vertices), shapely.LineString([vertices[0], (1e300, 0), vertices[2]])], crs
        ),
    )
    burn_features(*files, "out.tif", method="ends")
    assert read("out.tif")[0, 10] == pytest.approx(30 * south / (east + south), abs=1e-4)


def test_the_pieces_of_one_feature_or_region_are_one_line():
    pieces = [line(2, 3), line(5, 3), line(2, 0)]
    options = {"method": "ends", "apply": "lower", "tile_size": 2}
    np.testing.assert_allclose(burned_under(ROAD, [shapely.MultiLineString(pieces)], **options)[0], OPENED)
    result, _ = burned_under(ROAD, pieces, {"name": ["mill"] * 3}, region_fields="name", **options)
    np.testing.assert_allclose(result, OPENED)
    assert burned_under(ROAD, pieces, **options)[0][0, 2] == 14


def test_parts_that_do_not_meet_have_their_own_ends():
    result, _ = burned_under([4, 9, 2, 8, 9, 6], [shapely.MultiLineString([line(0, 2), line(3, 5)])], method="ends")
    np.testing.assert_allclose(result, [[4, 3, 2, 8, 7, 6]])


def test_a_line_with_an_end_without_an_elevation_is_skipped():
    dem = [[5, 9, 3], [5, 9, -9999], [5, 9, 3]]
    lines = [line(0, 2), line(0, 2, row=1), line(0, 3, row=2), line(0, 2, row=99)]
    result, summary = burned_under(dem, lines, method="ends")
    assert (result.tolist(), summary.skipped_regions) == ([[5, 4, 3], *dem[1:]], 3)
    (warning,) = summary.warnings
    assert warning.startswith("2 of 4 feature(s) were skipped because the DEM has no value at an end")
    assert "number 2" in warning and "END_RADIUS" in warning
    assert burned_under(dem, lines, method="ends", end_radius=1)[1].skipped_regions == 1


def test_an_undeclared_void_at_an_end_sets_no_level():
    result, summary = burned_under([5, 9, -3.4e38], [line(0, 2)], method="ends")
    assert (result.tolist(), summary.skipped_regions) == ([[5, 9, -3.4e38]], 1)
    assert "the DEM has no value at an end" in summary.warnings[0]


@pytest.mark.parametrize(("apply", "is_warned_of"), [("lower", True), ("always", True), ("raise", False)])
def test_a_culvert_that_climbs_onto_the_road_is_named(apply, is_warned_of):
    dem = [ROAD, [10, 10, 9, 14, 14, 9]]
    _, summary = burned_under(dem, [line(0, 5), line(0, 3, row=1)], method="ends", apply=apply)
    assert ["Feature number 2 climbs the most, by 4 m" in text for text in summary.warnings] == [True] * is_warned_of


def test_polygons_and_points_have_no_ends():
    others = [box(0, 0, 2, 1), shapely.Point(1.5, -0.5)]
    files = raster("dem.tif", ROAD, "f4", -1), vector("f.gpkg", others)
    before = snapshot()
    with pytest.raises(TerraburnError, match="'ends' needs lines"):
        burn_features(*files, "out.tif", method="ends")
    assert snapshot() == before
    result, summary = burned_under(ROAD, [*others, line(0, 5)], method="ends", apply="lower")
    np.testing.assert_allclose(result, OPENED)
    (warning,) = summary.warnings
    assert warning.startswith("2 of 3 feature(s) were skipped because METHOD 'ends' needs lines")
