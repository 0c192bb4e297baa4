from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import osr
from scipy import ndimage

from terraburn.core import TerraburnError, burn_features

import oracles
from helpers import SMALL_TILES, any_tiling, box, each_value_once, raster, read, reference, seeds, vector


def burned(dem, geometries, **keywords):
    summary = burn_features(raster("dem.tif", dem, "f8", -9999), vector("f.gpkg", geometries), "out.tif", **keywords)
    return read("out.tif"), summary


def cells_of(geometry, width, shape, cell_rule):
    if geometry.area:
        return oracles.coverage(geometry, shape, cell_rule) > 0
    boxes = oracles.cell_boxes(shape)
    near = shapely.distance(geometry, boxes if cell_rule == "touched" else shapely.centroid(boxes)) < width / 2
    return shapely.intersects(geometry, boxes) | near


@pytest.mark.parametrize("seed", seeds(10, 120))
def test_equals_the_shapely_oracle(seed):
    random = np.random.default_rng(seed)
    tile_size = int(random.choice([1, 2, 3, 5, 8, 64]))
    shape = tuple(random.integers(2, min(8 * tile_size + 3, 30), 2))
    dem = np.where(random.random(shape) < 0.15, np.nan, random.uniform(20, 100, shape))

    def vertices(count):
        return random.uniform(-0.2, 1.2, (count, 2)) * (shape[1], -shape[0])

    makers = [
        lambda: oracles.random_polygon(random, shape),
        lambda: shapely.LineString(vertices(random.integers(2, 6))),
        lambda: shapely.MultiPoint(vertices(2)),
    ]
    geometries = [makers[kind]() for kind in random.choice([0, 0, 1, 2], random.integers(1, 6))]
    amounts = random.uniform(30, 60, len(geometries))
    widths = random.uniform(0, 6, len(geometries)) * (random.random(len(geometries)) < 0.6)
    options = {
        "method": random.choice(["statistic"] * 3 + ["constant", "relative"]),
        "statistic": random.choice(["min", "max", "mean", "median", "percentile"]),
        "sample": random.choice(["interior", "shoreline"]),
        "apply": random.choice(["always", "lower", "raise"]),
        "fill_voids": random.random() < 0.3,
        "cell_rule": random.choice(["center", "touched"]),
    }
    amounts /= 10 if options["method"] == "statistic" else 1
    regions = [cells_of(*pair, shape, options["cell_rule"]) for pair in zip(geometries, widths)]
    new, own = oracles.burn(dem, regions, amounts, **options)

    raster("dem.tif", dem, nodata=np.nan)
    for name, step in (("forward.gpkg", 1), ("backward.gpkg", -1)):
        vector(name, geometries[::step], amount=amounts[::step].tolist(), width=widths[::step].tolist())
        fields = {"burn_value": "amount", "offset": "amount", "width": "width"}
        summary = burn_features("dem.tif", name, "out.tif", tile_size=tile_size, regions=True, **fields, **options)
        np.testing.assert_allclose(read("out.tif"), np.where(np.isnan(new), dem, new), rtol=1e-13)
        assert summary.burned_cells == (~np.isnan(new)).sum()
        assert summary.regions["cells"][::step].tolist() == [region.sum() for region in regions]
        np.testing.assert_allclose(summary.regions["fill_m3"][::step], [np.fmax(one - dem, 0).sum() for one in own])


@any_tiling
def test_a_corner_and_a_crossing_are_lowered_once(tile_size):
    lines = ["LINESTRING (0.5 -0.5, 0.5 -2.5, 3.5 -2.5)", "LINESTRING (2.5 -0.5, 2.5 -3.5)"]
    result, _ = burned(np.ones((4, 4)), lines, method="relative", burn_value=1, tile_size=tile_size)
    assert result.tolist() == [[0, 1, 0, 1], [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1]]


@any_tiling
def test_a_narrow_ditch(tile_size):
    ditch = shapely.LineString([(0, -0.7), (12, -1.3)]).buffer(0.15, cap_style="flat")
    options = {"method": "constant", "burn_value": 0, "tile_size": tile_size}
    result, summary = burned(np.ones((3, 12)), [ditch], cell_rule="touched", **options)
    assert ndimage.label(result == 0)[1] == 1
    assert (result == 0).any(axis=0).all()
    summary = burn_features("dem.tif", "f.gpkg", "out.tif", **options)
    assert (summary.burned_cells, summary.skipped_regions) == (0, 1)
    assert "1 of 1 feature(s) were skipped because they got no cell" in summary.warnings[0]


@any_tiling
def test_a_footprint_is_raised(tile_size):
    result, _ = burned([10, 11, 12], [box(0, 0, 3, 1)], statistic="max", offset=-6, tile_size=tile_size)
    assert result.tolist() == [[18, 18, 18]]


def test_islands_are_kept():
    result, _ = burned(np.ones((3, 3)), [box(0, 0, 3, 3) - box(1, 1, 2, 2)], offset=1)
    assert result.tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


@any_tiling
def test_z_is_that_of_the_nearest_place_on_the_line(tile_size):
    line = "LINESTRING Z (0.5 -1.5 10, 2.5 -1.5 8, 4.5 -1.5 2)"
    result, summary = burned(
        np.full((3, 5), 20), [line], method="z", offset=1, width=2.2, regions=True, tile_size=tile_size
    )
    assert result.tolist() == [[9, 8, 7, 4, 1]] * 3
    assert (summary.regions["max_cut"][0], np.isnan(summary.regions["level"][0])) == (19, True)


def test_z_of_polygons_and_points():
    result, _ = burned([9, 9, 9, 9], [shapely.force_3d(box(0, 0, 2, 1), 5), "POINT Z (3.5 -0.5 7)"], method="z")
    assert result.tolist() == [[5, 5, 9, 7]]


@pytest.mark.parametrize(
    ("geometry", "message"), [(box(0, 0, 1, 1), "has none"), ("POLYGON Z ((0 0 1, 1 0 2, 1 -1 3, 0 0 1))", "varies")]
)
def test_unusable_z(geometry, message):
    with pytest.raises(TerraburnError, match=message):
        burned([1], [geometry], method="z")


@pytest.mark.parametrize("tile_size", [7, None])
def test_width_is_in_metres_on_lat_lon(tile_size):
    dem = raster("dem.tif", np.ones((61, 61)), transform=(-81.00305, 1e-4, 0, 60.00305, 0, -1e-4), crs="EPSG:4326")
    x, y, _ = osr.CoordinateTransformation(reference("EPSG:4326"), reference("EPSG:32617")).TransformPoint(-81, 60)
    point = vector("point.gpkg", [shapely.Point(x, y)])
    burn_features(dem, point, "out.tif", method="constant", burn_value=0, width=205, tile_size=tile_size)
    disc = read("out.tif") == 0
    # Cells are 5.58 m wide and 11.14 m high here.
    assert (disc[30].sum(), disc[:, 30].sum()) == (37, 19)


def test_skipped_features_are_counted_by_reason():
    features = vector(
        "f.gpkg", [box(0, 0, 1, 1), box(1, 0, 2, 1), None, "POLYGON EMPTY", box(9, 9, 10, 10)], d=[1, None, 1, 1, 1]
    )
    summary = burn_features(raster("dem.tif", [5.0, 5], nodata=0), features, "o.tif", method="relative", burn_value="d")
    assert read("o.tif").tolist() == [[4, 5]]
    assert (summary.region_count, summary.skipped_regions) == (5, 4)
    assert [warning[:6] + warning.split("they")[1][:12] for warning in summary.warnings] == [
        "2 of 5 have no geo",
        "1 of 5 have a NULL",
        "1 of 5 got no cell",
    ]


def test_no_features_copy_the_dem():
    result, summary = burned([1, 2], [], regions=True)
    assert (result.tolist(), len(summary.regions)) == ([[1, 2]], 0)
    assert "has no features" in summary.warnings[0]


@pytest.mark.parametrize(("others", "is_unused"), [([], True), (["POINT (2.5 -0.5)"], False)])
def test_a_width_that_widens_nothing_is_a_warning(others, is_unused):
    result, summary = burned([5, 5, 5], [box(0, 0, 1, 1), *others], method="constant", burn_value=1, width=1.5)
    assert result[0, :2].tolist() == [1, 5]
    assert any("WIDTH widens only" in warning for warning in summary.warnings) == is_unused


def taken(geometries, shape, cell=1, **keywords):
    """Which cells they take, also where they meet corners and centres exactly. They are in columns and rows."""
    Path("f.gpkg").unlink(missing_ok=True)
    dem = raster("dem.tif", np.zeros(shape), nodata=-1, transform=(500_000, cell, 0, 4_000_000, 0, -cell))
    placed = shapely.transform(geometries, lambda points: points * (cell, -cell) + (500_000, 4_000_000))
    burn_features(dem, vector("f.gpkg", placed), "out.tif", method="constant", burn_value=1, **keywords)
    return read("out.tif") == 1


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("step", [1, -1])
def test_a_levee_through_corners_goes_by_the_right_hand_column(step, tile_size):
    falling = shapely.LineString([(0.5, 0.5), (7.5, 7.5)][::step])
    assert np.array_equal(taken([falling], (8, 8), tile_size=tile_size), np.eye(8) + np.eye(8, k=1))
    rising = shapely.LineString([(0.5, 7.5), (7.5, 0.5)][::step])
    assert np.array_equal(taken([rising], (8, 8), tile_size=tile_size), (np.eye(8) + np.eye(8, k=1))[::-1])


@pytest.mark.parametrize("seed", seeds(2, 20))
def test_no_water_passes_a_levee_whether_it_is_whole_or_in_pieces(seed):
    random = np.random.default_rng(seed)
    vertices = random.integers(1, 24, (4, 2)) / 2 if seed % 2 else random.integers(1, 12, (4, 2))
    options = {"shape": (13, 13), "cell": random.choice([1, 0.1, 30])}
    whole = taken([shapely.LineString(vertices)], **options)
    assert ndimage.label(whole)[1] == 1
    pieces = [shapely.LineString([end, start]) for start, end in zip(vertices, vertices[1:])]
    assert np.array_equal(taken(pieces, tile_size=int(random.choice([1, 2, 3])), **options), whole)


def test_a_ring_of_levees_along_the_borders_of_cells_is_closed():
    corners = [(2, 2), (6, 2), (6, 6), (2, 6), (2, 2)]
    levee = taken([shapely.LineString(side) for side in zip(corners, corners[1:])], (9, 9))
    assert ndimage.label(~levee, np.ones((3, 3)))[1] == 2


@each_value_once
@pytest.mark.parametrize("cell", [1, 0.1, 0.3, 30])
@pytest.mark.parametrize("cells_across", [2, 3, 4])
@pytest.mark.parametrize("ends", [[(-9, 4.5), (19, 4.5)], [(4.5, 19), (4.5, -9)]])
def test_a_width_takes_as_many_cells_as_the_same_polygon(ends, cells_across, cell):
    line = shapely.LineString(ends)
    of_line = taken([line], (9, 9), cell, width=cells_across * cell, tile_size=3)
    assert of_line.sum() == 9 * cells_across
    assert np.array_equal(of_line, taken([line.buffer(cells_across / 2, cap_style="flat")], (9, 9)))
