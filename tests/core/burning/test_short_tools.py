import re

import numpy as np
import pytest
import shapely
from scipy import ndimage

from terraburn.core import TerraburnError, flatten_lakes, open_culverts, raise_levees

import oracles
from geography import moved
from helpers import UTM, box, drawing, info, polyline, raster, read, seeds, snapshot, vector

VOID = -9999


def done(tool, dem, geometries, fields=None, dtype="f8", **keywords):
    features = vector("features.json", geometries, **(fields or {}))
    summary = tool(raster("dem.tif", dem, dtype, VOID), features, "out.tif", **keywords)
    return read("out.tif"), summary


def line(*columns, row=0):
    return shapely.LineString([(column + 0.5, -row - 0.5) for column in columns])


def centres_of(shape):
    rows, columns = np.indices(shape)
    return shapely.points(columns + 0.5, -rows - 0.5)


def lake(water, shore=105):
    dem = np.full((9, 9), float(shore))
    dem[2:7, 2:7] = water
    return dem


@pytest.mark.parametrize("stray", [40, 160, VOID])
@pytest.mark.parametrize(("water", "level"), [(100, 100), (VOID, 105)])
@pytest.mark.parametrize("place", [(4, 4), (1, 4)], ids=["in the lake", "on its shore"])
def test_no_stray_cell_moves_a_lake(water, level, stray, place):
    dem = lake(water)
    dem[place] = stray
    result, _ = done(flatten_lakes, dem, [box(2, 2, 7, 7)], tile_size=4)
    dem[2:7, 2:7] = level
    assert result.tolist() == dem.tolist()


def test_a_lake_without_returns_does_not_take_the_water_below_its_weir():
    dem = lake(VOID)
    dem[7:, 2:7] = 90
    result, _ = done(flatten_lakes, dem, [box(2, 2, 7, 7), box(2, 7, 7, 9)])
    assert (result[4, 4], result[8, 4]) == (105, 90)


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_lakes_equal_numpy(seed):
    random = np.random.default_rng(seed)
    dem = np.where(random.random((23, 29)) < 0.5, np.nan, random.uniform(0, 50, (23, 29)))
    polygons, names = [oracles.random_polygon(random, dem.shape) for _ in range(4)], ["a", "b", "a", "c"]
    cells = [oracles.coverage(polygon, dem.shape, "center") > 0 for polygon in polygons]
    levels = []
    for inside in (cells[0] | cells[2], cells[1], cells[3]):
        shore = ndimage.binary_dilation(inside, np.ones((3, 3))) & ~np.any(cells, axis=0)
        returns = dem[inside & ~np.isnan(dem)]
        if inside.any():
            has_enough = len(returns) > max(2, inside.sum() / 2)
            level = np.median(returns) if has_enough else np.nanpercentile(dem[inside | shore], 10)
            levels.append(np.where(inside, level - 0.5, np.nan))
    winners = oracles.winning(levels, dem)
    options = {"region_fields": "name", "offset": 0.5, "tile_size": int(random.choice([2, 7, 64]))}
    result, _ = done(flatten_lakes, np.nan_to_num(dem, nan=VOID), polygons, {"name": names}, **options)
    np.testing.assert_allclose(result, np.nan_to_num(np.where(np.isnan(winners), dem, winners), nan=VOID))


def test_a_level_pond_on_the_brink_of_a_slope_keeps_its_level():
    dem = lake(100)
    dem[:, 7:] = 80
    assert done(flatten_lakes, dem, [box(2, 2, 7, 7)])[0].tolist() == dem.tolist()


def test_a_lake_amid_voids_is_reported():
    _, summary = done(flatten_lakes, [VOID] * 4 + [1], [box(1, 0, 2, 1)])
    assert summary.warnings == [
        "1 region(s) were left untouched because the DEM has no value under them or on their shore."
    ]


def test_the_outline_of_a_lake_is_refused_unless_it_comes_from_cad():
    with pytest.raises(TerraburnError, match=r"takes polygons.*Lines to polygons"):
        done(flatten_lakes, lake(100), [box(2, 2, 7, 7).boundary])
    outline = polyline([(2, -2), (7, -2), (7, -7), (2, -7)], is_closed=True)
    flatten_lakes(raster("bare.tif", lake(VOID), "f4", VOID, crs=None), drawing("lake.dxf", outline), "out.tif")
    assert (read("out.tif") == 105).all()


@pytest.mark.parametrize("tile_size", [2, 64])
@pytest.mark.parametrize("parts", [[line(0, 6)], [line(6, 3, 0)], [line(3, 0), line(3, 6)]])
@pytest.mark.parametrize(
    ("dem", "opened"),
    [
        ([12, 12, 15, 15, 15, 10, 9], [12, 11.5, 11, 10.5, 10, 9.5, 9]),
        ([12, 10.2, 15, 15, 15, 10, 9], [12, 10.2, 10.2, 10.2, 10, 9.5, 9]),
        ([9, 10, 15, 15, 15, 8, 12], [8, 8, 8, 8, 8, 8, 12]),
        ([12, 12, 15, VOID, 15, 10, 9], [12, 11.5, 11, VOID, 10, 9.5, 9]),
    ],
)
def test_a_culvert_stays_as_low_as_the_ditch_that_it_crosses(dem, opened, parts, tile_size):
    result, _ = done(open_culverts, dem, [shapely.MultiLineString(parts)], end_radius=0, tile_size=tile_size)
    np.testing.assert_allclose(result, [opened])


@pytest.mark.parametrize("seed", seeds(6, 24))
def test_a_culvert_is_the_running_minimum_of_its_ramp_and_its_cells(seed):
    random = np.random.default_rng(seed)
    dem, ends = random.uniform(0, 50, (19, 23)), random.uniform(0, 1, (2, 2)) * (23, -19)
    at_ends = [dem[int(-y), int(x)] for x, y in ends]
    downhill, width = shapely.LineString(ends[np.argsort(at_ends)[::-1]]), random.choice([0, 3.3])
    centres = centres_of(dem.shape)
    is_taken = shapely.intersects(downhill, oracles.cell_boxes(dem.shape)) | (downhill.distance(centres) < width / 2)
    shares = shapely.line_locate_point(downhill, centres[is_taken], normalized=True)
    lowered = np.minimum(dem[is_taken], np.interp(shares, [0, 1], sorted(at_ends, reverse=True)))
    expected = dem.copy()
    expected[is_taken] = [lowered[shares <= share].min() for share in shares]

    crs = UTM if seed % 2 else "EPSG:4326"
    culverts = vector("culverts.gpkg", [shapely.LineString(np.transpose(moved(*ends.T, UTM, crs)))], crs)
    options = {"width": width, "end_radius": 0, "tile_size": int(random.choice([3, 64]))}
    open_culverts(raster("dem.tif", dem, "f8"), culverts, "out.tif", **options)
    np.testing.assert_allclose(read("out.tif"), expected, atol=1e-4)


ROAD = [10] * 12 + [14] * 8 + [9] * 12


@pytest.mark.parametrize(("ends", "warns"), [((15, 25), True), ((25, 15), True), ((5, 17), True), ((25, 5), False)])
def test_a_culvert_that_ends_on_the_road_is_named_whichever_way_it_is_drawn(ends, warns):
    _, summary = done(open_culverts, ROAD, [line(*ends)])
    assert ["may end on the road" in warning for warning in summary.warnings] == [True] * warns


def test_features_that_meet_on_the_road_are_one_culvert():
    result, summary = done(open_culverts, ROAD, [line(8, 15), line(24, 15)])
    assert (result.max(), summary.warnings) == (10, [])


@pytest.mark.parametrize("column", [10, 26])
def test_a_false_pit_at_a_culvert_is_named(column):
    _, summary = done(open_culverts, [*ROAD[:column], 0, *ROAD[column + 1 :]], [line(8, 24)])
    assert "are cut far below the ground at both their ends: by 9 m for feature number 1" in summary.warnings[0]


def test_culverts_as_points_are_refused_with_a_cure_that_the_tool_has():
    with pytest.raises(TerraburnError, match=r"Open culverts needs lines.*Remove depressions") as error:
        done(open_culverts, [1, 2], ["POINT (0.5 -0.5)"])
    assert "METHOD" not in str(error.value)


@pytest.mark.parametrize(
    ("crest", "z"), [({"level": 12}, None), ({"height": 2}, None), ({"level": "top"}, None), ({}, 12)]
)
def test_a_levee_on_level_ground(crest, z):
    levee = shapely.LineString([(0.5, 5), (0.5, -5)])
    levee = shapely.force_3d(levee, z) if z else levee
    result, summary = done(raise_levees, [10] * 10, [levee], {"top": [12.0]}, dtype="i2", **crest)
    np.testing.assert_allclose(result, [np.interp(range(10), [1.5, 7.5], [12, 10])], rtol=1e-6)
    assert (info("out.tif")["bands"][0]["type"], summary.warnings) == ("Float32", [])


@pytest.mark.parametrize("seed", seeds(4, 16))
def test_a_bank_goes_down_to_the_ground_however_far_that_falls(seed):
    random = np.random.default_rng(seed)
    dem = random.uniform(-0.28, 0.28) * np.arange(90) + random.uniform(0, 0.1, (40, 90))
    vertices = np.linspace((45 + random.uniform(-9, 9), -5), (45 + random.uniform(-9, 9), -35), 20)
    crests = dem[20, 45] + np.linspace(*random.uniform(1, 4, 2), 20)
    levee, centres = shapely.LineString(np.column_stack([vertices, crests])), centres_of(dem.shape)
    levels = np.interp(shapely.line_locate_point(levee, centres, normalized=True), [0, 1], crests[[0, -1]])
    expected = np.maximum(dem, levels - np.maximum(levee.distance(centres) - 1.5, 0) / 3)
    result, summary = done(raise_levees, dem, [levee], tile_size=int(random.choice([16, 128])))
    np.testing.assert_allclose(result, expected, atol=1e-6)
    assert summary.warnings == []


@pytest.mark.parametrize("tile_size", [4, 64])
@pytest.mark.parametrize("turns", range(4))
def test_a_channel_beyond_the_toe_is_not_filled(turns, tile_size):
    """In the upper rows there is no berm, so there the bank does go down into the channel."""
    dem = np.full((41, 41), 100.0)
    dem[:, 33:] = dem[:5, 24:] = 90
    levee = shapely.affinity.rotate(shapely.LineString([(20.5, 9), (20.5, -50)]), 90 * turns, (20.5, -20.5))
    result, _ = done(raise_levees, np.rot90(dem, turns), [levee], level=103, tile_size=tile_size)
    result, slope = np.rot90(result, -turns), 103 - np.maximum(abs(np.arange(41) - 20) - 1.5, 0) / 3
    np.testing.assert_allclose(result[:5], np.maximum(dem[:5], slope))
    np.testing.assert_allclose(result[5:], np.where(dem[5:] == 90, 90, np.maximum(dem[5:], slope)))


def test_a_small_tile_sees_the_toe_where_the_map_has_more_cells_to_a_metre():
    """Web Mercator has two to a metre at 60 degrees north."""
    north, dem = 8_400_000, [100] * 25 + [90] * 75
    levees = vector("levees.gpkg", [f"LINESTRING (0.5 {north + 5}, 0.5 {north - 5})"], "EPSG:3857")
    path = raster("dem.tif", dem, "f8", transform=(0, 1, 0, north, 0, -1), crs="EPSG:3857")
    raise_levees(path, levees, "out.tif", level=103, tile_size=4)
    assert read("out.tif")[0, [0, *range(25, 100)]].tolist() == [103] + [90] * 75


def test_a_bank_does_not_bury_a_hillside():
    dem = 500 - 0.5 * np.arange(400)
    result, summary = done(raise_levees, dem, ["LINESTRING (10.5 5, 10.5 -5)"], level=497, width=0)
    assert np.flatnonzero(result[0] > dem).max() == 10 + (2 + 20) * 3
    (warning,) = summary.warnings
    assert re.search("ends in a step.*feature number 1.*smaller SIDE_SLOPE", warning)


def test_a_crest_far_above_the_ground_is_named_or_refused():
    _, summary = done(raise_levees, [100, 100], [line(0, 1)], level=328)
    assert "feature number 1 of" in summary.warnings[0] and "228 m above the ground" in summary.warnings[0]
    with pytest.raises(TerraburnError, match=r"9,900 m above the ground.*the limit is 1,024"):
        raise_levees("dem.tif", "features.json", "out.tif", level=10_000)


def test_a_height_above_missing_ground_is_named():
    result, summary = done(raise_levees, [1, VOID, 1], [line(0, 2)], height=2)
    assert (result.tolist(), "have a gap there" in summary.warnings[0]) == ([[3, VOID, 3]], True)


def test_a_crest_as_a_polygon_in_feet():
    result, summary = done(raise_levees, [0] * 5, [box(0, -9, 1, 9)], level=10, side_slope=1, z_unit="ft")
    np.testing.assert_allclose(result, [np.maximum(10 - np.array([0, 0.5, 1.5, 2.5, 3.5]) / 0.3048, 0)])
    assert summary.warnings == []


def test_a_wall_crosses_voids_and_lowers_nothing():
    result, summary = done(raise_levees, [[1, VOID, 9], [1, 1, 1]], [line(0, 2)], level=5, width=0, side_slope=0)
    assert (result.tolist(), summary.warnings) == ([[5, 5, 9], [1, 1, 1]], [])


def test_levees_with_a_null_or_a_placeholder_are_skipped():
    levees = [shapely.force_3d(line(column, column + 0.1), z) for column, z in ((0, 2), (3, 2), (6, 3e38))]
    result, summary = done(raise_levees, [1] * 7, levees, {"slope": [1.0, None, 1.0]}, width=0, side_slope="slope")
    np.testing.assert_allclose(result, [[2, 1.1, 1, 1, 1, 1, 1]])
    assert summary.skipped_regions == 2
    assert "in the field 'slope'" in summary.warnings[-1]


def test_a_crest_below_the_ground_is_reported():
    _, summary = done(raise_levees, [7, 7], [line(0, 1)], level=2)
    assert summary.warnings == ["The burn changed no cell. No new height lies above the DEM."]


@pytest.mark.parametrize(
    ("crest", "message"),
    [
        ({}, "without LEVEL or HEIGHT needs Z values.*Set them, or give LEVEL or HEIGHT"),
        ({"level": 3, "height": 1}, "Give only one"),
        ({"height": -1}, "HEIGHT is -1, but must be 0 or more"),
        ({"level": "top"}, "LEVEL: .* has no field 'top'"),
    ],
)
def test_a_crest_that_is_unclear_is_refused(crest, message):
    files = raster("dem.tif", [1, 1]), vector("levees.json", [line(0, 1)])
    before = snapshot()
    with pytest.raises(TerraburnError, match=message):
        raise_levees(*files, "out.tif", **crest)
    assert snapshot() == before
