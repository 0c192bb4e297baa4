"""The cells of polygons, lines and points as zones."""

import tracemalloc

import numpy as np
import pytest
import shapely
from pyproj import Geod

from terraburn.core import zonal_statistics
from terraburn.core.statistics import STATISTICS
from terraburn.core.zonal import rasterize

import oracles
from helpers import SMALL_TILES, any_tiling, box, burned_under, each_value_once, raster, seeds, sweep, vector

every_tiling = pytest.mark.parametrize("tile_size", SMALL_TILES)
every_rule = pytest.mark.parametrize("cell_rule", oracles.CELL_RULES)


def weights_of(zones, shape, transform=(0, 1, 0, 0, 0, -1), crs="EPSG:32617", **keywords):
    """For each zone, the weight that it gives to each cell."""
    cells = raster("cell.tif", np.arange(np.prod(shape)).reshape(shape), "i4", transform=transform, crs=crs)
    table = zonal_statistics(None, cells, zones=zones, **keywords).to_pandas().dropna(subset="cell")
    found = {}
    for name, own in table.groupby("name"):
        found[name] = np.bincount(own.cell.astype(int), own.cells.astype(float), np.prod(shape)).reshape(shape)
    return found


def random_shape(random, shape):
    vertices = random.uniform(-0.2, 1.2, (random.integers(2, 6), 2)) * (shape[1], -shape[0])
    point, line = shapely.Point(vertices[0]), shapely.LineString(vertices.repeat(random.integers(1, 3), axis=0))
    polygon = oracles.random_polygon(random, shape)
    kinds = [point, line, shapely.MultiPoint(vertices), polygon, shapely.GeometryCollection([line, polygon])]
    return kinds[random.integers(len(kinds))]


def expected_weights(geometries, widths, shape, cell_rule):
    areas, passed = [], np.zeros(shape, bool)
    for geometry, width in zip(geometries, widths):
        for part in shapely.get_parts(shapely.get_parts(geometry)):
            if part.area:
                areas.append(part)
                continue
            if not width or cell_rule != "fraction":
                passed |= shapely.intersects(oracles.cell_boxes(shape), part)
            vertices = shapely.get_coordinates(part)  # GEOS would simplify a whole line before it buffers it.
            pieces = [shapely.LineString(pair) for pair in zip(vertices, vertices[1:])] or [part]
            areas += [piece.buffer(width / 2, quad_segs=256) for piece in pieces]
    return np.maximum(oracles.coverage(shapely.union_all(areas), shape, cell_rule), passed)


@pytest.mark.parametrize("seed", seeds(3, 45))
def test_polygons_equal_shapely_and_pandas(seed):
    random = np.random.default_rng(seed)
    tile_size, cell_rule = int(random.choice([1, 2, 3, 7, 64])), oracles.CELL_RULES[seed % 3]
    shape = tuple(random.integers(3, min(8 * tile_size + 3, 25), 2))
    values = np.where(random.random(shape) < 0.1, np.nan, random.integers(0, 20, shape))
    labels = random.integers(0, 2, shape)
    polygons = [oracles.random_polygon(random, shape) for _ in range(6)]
    names = random.choice(["b", "a", "c"], 6)
    table = zonal_statistics(
        raster("v.tif", values),
        raster("g.tif", labels),
        zones=vector("z.gpkg", polygons, name=names.tolist()),
        zone_fields=["name"],
        cell_rule=cell_rule,
        statistics=list(STATISTICS),
        percentiles="5,97.5",
        tile_size=tile_size,
    ).to_pandas()
    assert list(dict.fromkeys(table.name)) == sorted(set(names))
    for name, found in table.groupby("name"):
        weights = oracles.coverage(shapely.union_all(np.array(polygons)[names == name]), shape, cell_rule)
        if not weights.any():
            assert found.cells.tolist() == [0]
            continue
        expected = oracles.zonal(values, {"g": labels}, weights)
        np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-9, atol=1e-9)


@any_tiling
def test_boxes_smaller_than_a_cell(tile_size):
    values = raster("v.tif", np.ones((2, 2)), transform=(0, 10, 0, 20, 0, -10))
    zones = vector("z.gpkg", [shapely.box(1, 1, 3, 3), shapely.box(4, 4, 16, 6)])
    assert zonal_statistics(values, zones=zones, cell_rule="center", tile_size=tile_size)["cells"].tolist() == [0, 2]
    table = zonal_statistics(values, zones=zones, cell_rule="fraction", tile_size=tile_size)
    assert table["cells"] == pytest.approx([0.04, 0.24])
    assert table["area_m2"] == pytest.approx([4, 24])


@each_value_once
@every_tiling
@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_zones_each_get_the_cell(tile_size, step):
    zones = vector("z.gpkg", [box(0, 0, 3, 1), box(1, 0, 4, 1)][::step])
    table = zonal_statistics(raster("v.tif", [1, 2, 3, 4]), zones=zones, tile_size=tile_size)
    assert table["v_sum"].tolist() == [6, 9][::step]


@any_tiling
def test_edges_through_centres_share_no_cell_and_lose_none(tile_size):
    first, second = box(0.5, 0.5, 2.5, 2.5), box(2.5, 0.5, 4.5, 2.5)
    zones = vector("z.gpkg", [first, first.reverse(), second, first | second])
    sums = zonal_statistics(raster("v.tif", 2.0 ** np.arange(24).reshape(4, 6)), zones=zones, tile_size=tile_size)[
        "v_sum"
    ]
    first, reversed_first, second, both = sums.astype(int).tolist()
    assert (first, first & second, first | second, bin(both).count("1")) == (reversed_first, 0, both, 8)


@pytest.mark.parametrize("seed", seeds(3, 24))
def test_mixed_zones_equal_shapely_at_any_tile_size(seed):
    random = np.random.default_rng(seed)
    shape, cell_rule = tuple(random.integers(4, 12, 2)), oracles.CELL_RULES[seed % 3]
    geometries = np.array([shapely.Point(1.3, -1.2), *(random_shape(random, shape) for _ in range(5))])
    widths = random.choice([0, 0.3, 1.7, 4.3], 6)
    names = random.choice(["b", "a", "c"], 6)
    zones = vector("z.gpkg", geometries, name=names.tolist(), wide=widths.tolist())
    keywords = {"zone_fields": "name", "width": "wide", "cell_rule": cell_rule}
    whole = weights_of(zones, shape, **keywords)
    tiled = weights_of(zones, shape, tile_size=(seed + seed // 3) % 3 + 1, **keywords)
    for name in set(names):
        expected = expected_weights(geometries[names == name], widths[names == name], shape, cell_rule)
        np.testing.assert_allclose(whole.get(name, 0), expected, atol=1e-3)
        np.testing.assert_allclose(tiled.get(name, 0), whole.get(name, 0), atol=1e-9)


@each_value_once
@every_rule
@every_tiling
def test_a_point_takes_its_cell_and_one_outside_keeps_a_row(cell_rule, tile_size):
    zones = vector("z.gpkg", ["POINT (1.2 -0.9)", "POINT (9 9)", None, "MULTIPOINT (2.1 -0.5, 2.9 -0.5)"])
    table = zonal_statistics(raster("v.tif", [5, 7, 9]), zones=zones, cell_rule=cell_rule, tile_size=tile_size)
    assert (table["cells"].tolist(), table["v_sum"][[0, 3]].tolist()) == ([1, 0, 0, 1], [7, 9])
    beyond, without_geometry = table.warnings
    assert beyond.startswith("1 zone(s) of 4 reach beyond") and without_geometry.startswith(
        "1 zone(s) of 4 have no cell"
    )


@each_value_once
@pytest.mark.parametrize("cell_rule", ["center", "touched"])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [("EPSG:4326", (179.9, 0.01, 0, 70, 0, -0.01)), ("EPSG:3857", (0, 1000, 0, 9e6, 0, -1000))],
)
def test_takes_the_cells_that_a_burn_takes(crs, transform, cell_rule):
    left, size, _, top, _, _ = transform
    line = shapely.LineString(np.array([(-2, -3.3), (12.2, -9), (17, -2.4)]) * size + (left, top))
    keywords = {"width": 2500, "cell_rule": cell_rule, "transform": transform, "crs": crs}
    burned, _ = burned_under(np.zeros((14, 20)), [line], method="constant", burn_value=1, **keywords)
    found = weights_of(vector("z.gpkg", [line], crs, name=["a"]), (14, 20), tile_size=3, **keywords)
    assert 0.2 < burned.mean() < 0.8
    assert (found["a"] == burned).all()


@pytest.mark.parametrize("tile_size", [3, None])
def test_shares_on_latitude_and_longitude_add_up_to_the_area_on_the_ground(tile_size):
    cells = raster("v.tif", np.ones((30, 720)), transform=(-180, 0.5, 0, 70, 0, -0.5), crs="EPSG:4326")
    zones = vector("z.gpkg", ["POINT (179.9 62)", "LINESTRING (10.1 57, 10.1 68)"], "EPSG:4326")
    table = zonal_statistics(cells, zones=zones, width=200_000, cell_rule="fraction", tile_size=tile_size)
    disc = np.pi * 100_000**2
    _, _, length = Geod(ellps="WGS84").inv(10.1, 57, 10.1, 68)
    assert table["area_m2"] == pytest.approx([disc, disc + 200_000 * length], rel=5e-4)


@pytest.mark.parametrize(("measure", "scale"), [("map", 1), ("ground", 2)])
def test_widths_follow_measure(measure, scale):
    cells = raster("v.tif", np.ones((40, 40)), transform=(0, 100, 0, 8_401_738, 0, -100), crs="EPSG:3857")
    zones = vector("z.gpkg", ["POINT (2000 8399738)"], "EPSG:3857")  # At 60 degrees north.
    table = zonal_statistics(cells, zones=zones, width=1000, cell_rule="fraction", measure=measure)
    assert table["cells"] == pytest.approx([np.pi * (5 * scale) ** 2], rel=1e-9 if scale == 1 else 5e-3)
    assert table["area_m2"] == pytest.approx([np.pi * 500**2], rel=1e-5)


@pytest.mark.parametrize("count", [80, sweep(400)])
def test_crowded_zones_keep_their_exact_shares(count, monkeypatch):
    monkeypatch.setattr(rasterize, "MOST_EXTENT", 500)
    monkeypatch.setattr(rasterize, "_SMALLEST_SIDE", 5)
    random = np.random.default_rng(1)
    walk = np.cumsum(random.normal(0.08, 0.3, (count, 2)), axis=0) * (1, -1) + (4, -4)
    sites = shapely.multipoints(random.uniform(8, 30, (count * 3 // 4, 2)) * (1, -1))
    geometries = [shapely.LineString(walk), sites, shapely.Point(3, -3)]
    found = weights_of(vector("z.gpkg", geometries, name=list("abc")), (40, 40), width=12, cell_rule="fraction")
    for name, geometry in zip("abc", geometries):
        np.testing.assert_allclose(found[name], expected_weights([geometry], [12], (40, 40), "fraction"), atol=1e-3)


@pytest.mark.parametrize("cell_rule", ["center", "fraction"])
def test_many_overlapping_sites_take_little_memory(cell_rule):
    sites = shapely.points(np.random.default_rng(0).uniform(100, 150, (4000, 2)) * (1, -1))
    values, zones = raster("v.tif", np.ones((250, 250), "u1")), vector("z.shp", sites)
    keywords = {"zones": zones, "cell_rule": cell_rule, "threads": 1}
    zonal_statistics(values, width=1, **keywords)  # Compiles.
    tracemalloc.start()
    table = zonal_statistics(values, width=200, **keywords)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table["cells"] == pytest.approx(np.full(4000, np.pi * 100**2), rel=2e-3)
    assert peak < 150e6


@every_rule
def test_a_site_in_another_crs_reaches_a_turned_grid_from_outside(cell_rule):
    cells = raster("v.tif", np.ones((40, 40)), transform=(500_000, 8, 6, 1000, 6, -8))
    zones = vector("z.gpkg", ["POINT (-81 0)"], "EPSG:4326")  # 1,000 m south of the grid's corner.
    outline = shapely.Polygon([(0, 1000), (320, 1240), (560, 920), (240, 680)])
    table = zonal_statistics(cells, zones=zones, width=2000, cell_rule=cell_rule, tile_size=16)
    expected = (outline & shapely.Point(0, 0).buffer(1000, quad_segs=1024)).area
    assert table["area_m2"] == pytest.approx([expected], rel=1e-5 if cell_rule == "fraction" else 0.08)


@every_rule
def test_a_width_far_beyond_the_grid_takes_all_of_it(cell_rule):
    zones = vector("z.gpkg", ["POINT (1 -1)", "LINESTRING (-5 0, 1 1, 7 0)"])
    table = zonal_statistics(raster("v.tif", np.ones((3, 3))), zones=zones, width=1e12, cell_rule=cell_rule)
    assert table["cells"].tolist() == [9, 9]


def test_weights_multiply_the_shares_of_a_disc():
    values, weights = raster("v.tif", [[1, 2], [3, 4]]), raster("w.tif", [[1, 0], [0, 3]])
    zones = vector("z.gpkg", ["POINT (1 -1)"])
    table = zonal_statistics(values, zones=zones, width=2, cell_rule="fraction", weights=weights)
    assert table["v_sum"] == pytest.approx([13 * np.pi / 4], rel=1e-4)
