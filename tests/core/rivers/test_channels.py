import re
from itertools import pairwise

import numpy as np
import pytest
import shapely
from shapely import ops
from shapely.affinity import affine_transform

from terraburn.core import TerraburnError, burn_rivers
from terraburn.core.kernels.runs import END, START
from terraburn.core.rivers import channels

import oracles
from helpers import SMALL_TILES, any_tiling, box, each_value_once, raster, read, seeds, vector
from networks import VOID, along_row, burned, cells_along, hillside, line, tangle

every_tiling = pytest.mark.parametrize("tile_size", SMALL_TILES)


@each_value_once
@every_tiling
@pytest.mark.parametrize(
    ("keywords", "outwards"),
    [
        ({}, [7, 7, 10, 10, 10, 10]),
        ({"bank_width": 2}, [7, 7, 7.75, 9.25, 10, 10]),
        ({"bank_width": 5, "side_slope": 1}, [7, 7, 7.5, 8.5, 9.5, 10]),
        ({"bank_width": 1.5, "side_slope": 1}, [7, 7, 7.5, 8.5, 10, 10]),
        ({"bank_width": 5, "side_slope": 2, "z_unit": "cm"}, [7, 7, 10, 10, 10, 10]),
    ],
)
def test_a_cross_section(keywords, outwards, tile_size):
    cells, _ = burned(np.full((11, 3), 10), [along_row(0, 2, row=5)], depth=3, width=3, tile_size=tile_size, **keywords)
    assert cells[5:, 1].tolist() == cells[5::-1, 1].tolist() == outwards


def test_a_channel_only_lowers_and_fills_voids_only_inside_its_width():
    dem = [[VOID, VOID], [3, VOID], [9, 8], [20, 20], [3, 20]]
    cells, _ = burned(dem, [along_row(0, 1, row=2)], width=3, bank_width=1, fill_voids=True)
    assert cells.tolist() == [[VOID, VOID], [3, 8], [9, 8], [9, 8], [3, 14]]


def test_a_line_beside_the_dem_takes_no_level_from_a_far_river():
    dem = np.full((9, 2), 10.0)
    cells, _ = burned(dem, [along_row(0, 1, row=8), along_row(0, 1, row=-1)], depth=1, width=3)
    assert cells[:, 0].tolist() == [10] * 7 + [9, 9]


@any_tiling
def test_water_is_level_from_bank_to_bank_and_falls_downstream(tile_size):
    water = vector("water.gpkg", [box(0, 0, 4, 3)])
    cells, _ = burned([[20] * 4, [9, 8, 8.5, 7], [20] * 4], [along_row(0, 3, row=1)], water=water, tile_size=tile_size)
    assert cells.tolist() == [[9, 8, 8, 7]] * 3


def test_water_takes_only_the_rivers_in_its_own_polygon_and_is_left_alone_without_one():
    water = vector("water.gpkg", [box(0, 0, 1, 4), box(1, 1, 2, 4), box(500, 0, 501, 1)])
    dem = [[9, 8], [1, 20], [20, 20], [20, 20], [5, 4]]
    cells, summary = burned(dem, [along_row(0, 1), along_row(0, 1, row=4)], water=water)
    assert cells.tolist() == [[9, 8], [9, 20], [9, 20], [9, 20], [5, 4]]
    assert re.match("1 polygon.*, the first being number 2, hold no river cell", summary.warnings[0])


def test_lines_as_water_are_refused():
    with pytest.raises(TerraburnError, match=r"WATER must be polygons, and feature number 1 of .* is none"):
        burned([9, 8], [along_row(0, 1)], water=vector("water.gpkg", [along_row(0, 1)]))


def level_of_nearest(river_cells, levels):
    """For each cell of the grid: the lowest level among the river cells that are nearest to it."""
    rows, columns = np.indices(levels.shape)
    squares = np.stack([(rows - row) ** 2 + (columns - column) ** 2 for row, column in river_cells])
    of_cells = np.array([levels[cell] for cell in river_cells])[:, None, None]
    return np.where(squares == squares.min(axis=0), of_cells, np.inf).min(axis=0)


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_banks_and_water_equal_the_shapely_oracle(seed):
    random = np.random.default_rng(seed)
    shape = (30, 44)
    dem, lines = hillside(random, shape), tangle(random, shape, count=8, beyond=-0.5)
    widths = random.choice([0, 1.7, 4.2, 25 * (seed % 4 == 0)], len(lines))
    banks = random.choice([0.9, 2.6, 7], len(lines))
    slopes = random.choice([np.nan, 0.5, 3], len(lines))
    lakes = [shapely.Point(*random.uniform((0, -25), (25, -5))).buffer(random.uniform(3, 20)) for _ in range(seed % 3)]
    plain, _ = burned(dem, lines, depth=2)
    water = vector("water.gpkg", lakes) if lakes else None
    tile_size = random.choice([3, 8, 64])
    cells, _ = burned(
        dem, lines, depth=2, width=widths, bank_width=banks, side_slope=slopes, water=water, tile_size=tile_size
    )

    river = sorted({cell for one in lines for cell in cells_along(one, shape)})
    centres = shapely.centroid(oracles.cell_boxes(shape))
    level = level_of_nearest(river, plain)
    expected = dem.copy()
    for geometry, width, bank, slope in zip(lines, widths, banks, slopes):
        outside = np.maximum(shapely.distance(geometry, centres) - width / 2, 0)
        height = level + (dem - level) * outside / bank if np.isnan(slope) else level + outside / slope
        expected = np.where(outside <= bank, np.minimum(expected, height), expected)
    water_levels = np.full(shape, np.inf)
    for lake in lakes:
        is_inside = shapely.contains(lake, centres)
        if own := [cell for cell in river if is_inside[cell]]:
            water_levels[is_inside] = np.minimum(water_levels, level_of_nearest(own, plain))[is_inside]
    expected = np.where(np.isfinite(water_levels), water_levels, expected)
    expected[tuple(np.array(river).T)] = plain[tuple(np.array(river).T)]
    assert cells == pytest.approx(expected, abs=1e-9)


def test_a_diagonal_river_has_no_gap_and_the_same_cells_either_way():
    dem = 20.0 - np.add.outer(np.arange(4), np.arange(4))
    diagonal = line((0.5, 0.5), (3.5, 3.5))
    for geometry in (diagonal, diagonal.reverse()):
        assert np.array_equal(dem - burned(dem, [geometry], depth=1)[0], np.eye(4) + np.eye(4, k=1))


@pytest.mark.parametrize(
    ("crs", "transform", "width"),
    [
        ("EPSG:4326", (10, 0.01, 0, 70, 0, -0.01), 5000),
        ("EPSG:6933", (0, 1000, 0, 6e6, 0, -1000), 7000),
        ("EPSG:3413", (0, 1000, 300, -4e6, 200, -1000), 7000),
    ],
)
def test_tiles_change_no_cell_on_any_ground(crs, transform, width):
    random, shape = np.random.default_rng(3), (40, 50)
    left, a, b, top, c, d = transform

    def on_map(geometry):
        return affine_transform(geometry, [a, -b, c, -d, left, top])

    dem = raster("dem.tif", hillside(random, shape), "f8", VOID, transform, crs)
    rivers = vector("rivers.gpkg", map(on_map, tangle(random, shape, 20)), crs)
    options = {"width": width, "bank_width": width, "water": vector("water.gpkg", [on_map(box(9, 2, 45, 25))], crs)}
    for tile_size in (4, 64):
        burn_rivers(dem, rivers, f"{tile_size}.tif", tile_size=tile_size, measure="ground", **options)
    assert np.array_equal(read("4.tif"), read("64.tif"))
    assert (read("4.tif") != read(dem)).sum() > 1000


def test_a_width_on_latitude_and_longitude_is_in_metres():
    dem = raster("dem.tif", np.full((21, 21), 10), "f8", VOID, (10, 0.001, 0, 60.0105, 0, -0.001), "EPSG:4326")
    rivers = vector("rivers.gpkg", ["LINESTRING (10.0105 60, 10.0105 60.00001)"], "EPSG:4326")
    burn_rivers(dem, rivers, "out.tif", width=700, depth=1)
    is_lowered = read("out.tif") == 9
    # A cell is 55.8 m wide and 111.4 m high.
    assert (is_lowered[10].sum(), is_lowered[:, 10].sum()) == (13, 7)


@each_value_once
@every_tiling
@pytest.mark.parametrize(("fill_voids", "hole"), [(False, 0), (True, 99)])
def test_water_takes_a_hole_of_zeros_for_a_void(fill_voids, hole, tile_size):
    keywords = {"water": vector("water.gpkg", [box(0, 0, 4, 3)]), "fill_voids": fill_voids, "tile_size": tile_size}
    cells, _ = burned([[99, 0, 0, 98]] * 3, [along_row(0, 3, row=1)], **keywords)
    assert cells.tolist() == [[99, hole, hole, 98]] * 3


def test_an_undeclared_void_in_the_water_stays_and_is_told_of():
    water = vector("water.gpkg", [box(0, 0, 3, 2)])
    cells, summary = burned([[10, 9, 8], [-3.4e38, 9, 9]], [along_row(0, 2)], "f4", water=water)
    assert (cells[1].tolist(), summary.fill_m3) == ([np.float32(-3.4e38), 9, 8], 0)
    assert summary.warnings[0].startswith("1 cell(s) of -3.4e+38 in 'dem' count as missing")


@each_value_once
@every_tiling
@pytest.mark.parametrize(("bank_widths", "named"), [([3, 3], []), ([3, 1.5], ["2"]), ([1, 1.5], ["1"])])
def test_a_side_slope_that_does_not_reach_the_ground_is_named(bank_widths, named, tile_size):
    lines = [along_row(0, 2, row=4), along_row(0, 2, row=14)]
    _, summary = burned(np.full((20, 3), 10), lines, depth=3, bank_width=bank_widths, side_slope=1, tile_size=tile_size)
    assert re.findall(r"beside feature number (\d)", " ".join(summary.warnings)) == named


@pytest.mark.parametrize("crs", ["EPSG:3413", "EPSG:32617"])
def test_dozens_of_widths_may_reach_one_cell(crs):
    corners = np.array([(28.5, 30.5), (33.5, 30.5), (33.5, 32.5), (28.5, 32.5)])
    bend = shapely.LineString(corners * (30, -30) + (500_000, 1_000_000))
    pieces = [ops.substring(bend, *shares, normalized=True) for shares in pairwise(np.linspace(0, 1, 34))]
    dem = raster("dem.tif", np.full((64, 64), 10), "f4", VOID, (500_000, 30, 0, 1_000_000, 0, -30), crs)
    widths = 400 + np.arange(33)
    burn_rivers(dem, vector("rivers.gpkg", pieces, crs), "out.tif", width=widths, depth=1, measure="map")
    rows, columns = np.indices((64, 64)) + 0.5
    centres = shapely.points(500_000 + 30 * columns, 1_000_000 - 30 * rows)
    beyond = np.min([shapely.distance(centres, piece) - width / 2 for piece, width in zip(pieces, widths)], axis=0)
    assert np.array_equal(read("out.tif")[beyond != 0], np.where(beyond < 0, 9, 10)[beyond != 0])
    burn_rivers(dem, "rivers.gpkg", "out.tif", width=widths, depth=1)
    assert np.array_equal(read("out.tif")[abs(beyond) > 15], np.where(beyond < 0, 9, 10)[abs(beyond) > 15])


def test_a_cell_looks_for_its_river_cell_once_however_many_cross_sections_reach_it(monkeypatch):
    asked = []
    search = channels.LevelPoints.search

    def counting(*arguments):
        nearest = search(*arguments)
        return lambda runs: asked.append((runs[:, END] - runs[:, START]).sum()) or nearest(runs)

    monkeypatch.setattr(channels.LevelPoints, "search", counting)
    lines = [along_row(0, 19, row) for row in range(20)]
    result, _ = burned(np.full((30, 20), 10), lines, depth=2, width=np.linspace(9, 11, 20), bank_width=4)
    assert result[24:, 0].tolist() == [8, 8.25, 8.75, 9.25, 9.75, 10]
    assert 0 < sum(asked) <= result.size
