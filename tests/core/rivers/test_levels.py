import numpy as np
import pytest

from terraburn.core import burn_rivers

from helpers import SMALL_TILES, any_tiling, each_value_once, raster, read, vector
from networks import VOID, along_row, burned, line

every_tiling = pytest.mark.parametrize("tile_size", SMALL_TILES)
every_method = pytest.mark.parametrize("method", ["cut", "fit"])


def burned_row(row, **keywords):
    cells, summary = burned(row, [along_row(0, len(row) - 1)], **keywords)
    return cells.ravel().tolist(), summary


@each_value_once
@every_tiling
@pytest.mark.parametrize(
    ("row", "keywords", "expected"),
    [
        ([10, 9, 14, 8, 7], {}, [10, 9, 9, 8, 7]),
        ([10, 9, 14, 8, 7], {"depth": 1}, [9, 8, 8, 7, 6]),
        ([10, 10, 10, 10], {"direction": "drawn", "min_slope": 0.1}, [10, 9.9, 9.8, 9.7]),
        ([10, 9, 9, 14, 9, 8, 2, 8, 8, 7], {}, [10, 9, 9, 9, 9, 8, 2, 2, 2, 2]),
        ([10, 9, 9, 14, 9, 8, 2, 8, 8, 7], {"method": "fit"}, [10, 9, 9, 9, 9, 8, 8, 8, 8, 7]),
        ([10, VOID, VOID, 11, 8], {}, [10, VOID, VOID, 10, 8]),
        ([10, VOID, VOID, 11, 8], {"fill_voids": True}, [10, 10, 10, 10, 8]),
        ([10, VOID, VOID, 11, 8], {"fill_voids": True, "method": "fit"}, [10, 10, 10, 10, 8]),
        ([VOID, 9, 8, VOID], {"fill_voids": True, "min_slope": 0.5}, [9.5, 9, 8, 7.5]),
        ([VOID, 9, 8, VOID], {}, [VOID, 9, 8, VOID]),
    ],
)
def test_a_river_along_a_row(row, keywords, expected, tile_size):
    assert burned_row(row, tile_size=tile_size, **keywords)[0] == pytest.approx(expected, abs=1e-12)


@each_value_once
@every_method
@every_tiling
def test_a_river_starts_anew_behind_a_dam(method, tile_size):
    cells, summary = burned_row([10, 9, 20, 8, 7], max_cut=5, method=method, tile_size=tile_size)
    assert (cells, summary.blocked_places, summary.burned_cells) == ([10, 9, 20, 8, 7], 1, 0)
    assert "MAX_CUT" in summary.warnings[0]


def test_the_limit_on_cuts_counts_from_the_depth_and_may_be_reached():
    cells, summary = burned_row([10, 9, 14, 8], max_cut=5, depth=2)
    assert (cells, summary.blocked_places) == ([8, 7, 7, 6], 0)


@any_tiling
def test_a_tributary_that_ends_in_mid_line_lowers_the_river_below_it(tile_size):
    dem = [[20, 20, 12, 20, 20], [20, 20, 4, 20, 20], [9, 8, 7, 6, 5]]
    cells, summary = burned(dem, [along_row(0, 4, row=2), line((2.5, 0.5), (2.5, 2.5))], tile_size=tile_size)
    assert (cells[2].tolist(), summary.reversed_lines) == ([9, 8, 4, 4, 4], 0)


def test_the_level_carries_on_where_a_line_leaves_the_dem_and_returns():
    out_and_back = line((0.5, 0.5), (1.5, 0.5), (1.5, -40), (3.5, -40), (3.5, 0.5), (4.5, 0.5))
    assert burned([10, 6, 20, 9, 5], [out_and_back])[0].tolist() == [[10, 6, 20, 6, 5]]


def test_the_level_carries_on_through_lines_that_lie_wholly_outside():
    lines = [
        line((0.5, 0.5), (1.5, 0.5), (1.5, -400)),
        line((3.5, -400), (1.5, -400)),
        line((3.5, -400), (3.5, 0.5), (4.5, 0.5)),
    ]
    cells, summary = burned([10, 6, 20, 9, 5], lines)
    assert (cells.tolist(), summary.skipped_regions, summary.warnings) == ([[10, 6, 20, 6, 5]], 1, [])


def test_cells_that_flow_round_in_a_circle_share_one_level():
    ring = line((0.5, 0.5), (1.5, 0.5), (1.5, 1.5), (0.5, 1.5), (0.5, 0.5))
    assert burned([[4, 3], [9, 5]], [ring], min_slope=0.1)[0].tolist() == [[3, 3], [3, 3]]


def test_the_deepest_line_counts_in_a_shared_cell_and_null_is_no_depth():
    lines = [along_row(0, 1), along_row(1, 2), along_row(2, 3)]
    cells, summary = burned([20, 15, 10, 5], lines, fields={"deep": [1.0, 3.0, None]}, depth="deep")
    assert cells.tolist() == [[19, 12, 7, 5]]
    assert summary.warnings[0].startswith("1 feature(s) have NULL as their DEPTH, which counts as 0. The first is in")


@each_value_once
@every_method
@pytest.mark.parametrize(("dtype", "height"), [("f4", 3000), ("f4", 0), ("f4", -80), ("f8", 3000)])
def test_every_step_falls_however_small_the_slope(method, dtype, height):
    cells, _ = burned_row([height] * 50, dtype=dtype, min_slope=1e-30, direction="drawn", method=method)
    assert (np.diff(cells) < 0).all()
    assert cells[-1] == pytest.approx(height, abs=0.02)


def test_a_slope_is_measured_on_the_ground_and_in_the_unit_of_heights():
    dem = raster("dem.tif", [100, 100, 100], "f8", VOID, (10, 0.001, 0, 60.0005, 0, -0.001), "EPSG:4326")
    rivers = vector("rivers.gpkg", ["LINESTRING (10.0005 60, 10.0025 60)"], "EPSG:4326")
    burn_rivers(dem, rivers, "out.tif", min_slope=0.01, z_unit="ft")
    metres = 55.8000  # Of a thousandth of a degree along the 60th parallel.
    assert -np.diff(read("out.tif")[0]) == pytest.approx([metres * 0.01 / 0.3048] * 2, rel=1e-5)


def test_an_integer_output_takes_a_slope_of_whole_steps():
    assert burned_row([10] * 5, dtype="i2", min_slope=1.5)[0] == [10, 9, 7, 6, 4]


def test_a_scaled_dem_changes_only_where_it_is_cut():
    dem = raster("dem.tif", [103, 97, 141, 83], "i2", VOID, scale=(0.1, 7))
    summary = burn_rivers(dem, vector("rivers.gpkg", [along_row(0, 3)]), "out.tif", method="fit")
    assert (read("out.tif").tolist(), summary.burned_cells) == ([[103, 97, 97, 83]], 1)


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize(("fill", "spelled"), [(-9999, "-9999"), (-32768, "-32768"), (-3.4e38, "-3.4e+38")])
def test_an_undeclared_void_under_a_river_sets_no_level(fill, spelled, tile_size):
    dem, rivers = raster("dem.tif", [120, 110, fill, 100, 90], "f4"), vector("r.gpkg", [along_row(0, 4)])
    (warning,) = burn_rivers(dem, rivers, "out.tif", tile_size=tile_size).warnings
    assert np.array_equal(read("out.tif"), read(dem))
    assert warning.startswith(f"1 cell(s) of {spelled} in 'dem' count as missing")
    burn_rivers(dem, rivers, "out.tif", keep_fill_values=True, direction="drawn")
    assert read("out.tif").tolist() == [[120, 110, *[np.float32(fill)] * 3]]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("is_in_pieces", [False, True])
@pytest.mark.parametrize(
    ("row", "keywords", "expected"),
    [
        ([0, 0, 110, 108, 109, 100], {}, [0, 0, 110, 108, 108, 100]),
        ([0, 0, 110, 108, 109, 100], {"method": "fit", "depth": 1}, [0, 0, 109, 107, 107, 99]),
        ([0, VOID, 0, 9, 8, 8.5], {}, [0, VOID, 0, 9, 8, 8]),
        ([0, 0, 110, 70, 40, 45], {}, [0, 0, 110, 70, 40, 40]),
        ([112, 110, 0, 0, 111, 100], {}, [112, 110, 0, 0, 110, 100]),
        ([112, 110, 0, 0, 111, 100], {"fill_voids": True}, [112, 110, 110, 110, 110, 100]),
        ([60, 45, 30, 0, 28, 27], {}, [60, 45, 30, 0, 28, 27]),
        ([3, 1, 0, 1, 0], {}, [3, 1, 0, 0, 0]),
        ([30, 20, 10, 0, 12, 0], {}, [30, 20, 10, 0, 0, 0]),
        ([4, 4, 4, 0, 0], {"depth": 5}, [-1, -1, -1, -1, -1]),
    ],
)
def test_zeros_below_a_cliff_are_missing_and_others_are_the_sea(row, keywords, expected, is_in_pieces, tile_size):
    last = len(row) - 1
    lines = [along_row(first, first + 1) for first in range(last)] if is_in_pieces else [along_row(0, last)]
    cells, summary = burned(row, lines, tile_size=tile_size, **keywords)
    assert (cells.tolist(), summary.warnings, summary.fill_m3) == ([expected], [], 0)


@pytest.mark.parametrize(
    ("keywords", "is_warned_of"),
    [({}, True), ({"depth": 99}, True), ({"z_unit": "ft"}, False), ({"max_cut": 9}, False)],
)
def test_a_river_that_is_cut_by_over_fifty_metres_is_named(keywords, is_warned_of):
    dem = [[90, 80, 85, 70, 60], [90, 80, 140, 70, 60]]
    _, summary = burned(dem, [along_row(0, 4), along_row(0, 4, row=1)], **keywords)
    found = [text for text in summary.warnings if "Feature number 2 is cut the most, by 60 m at (2.5, -1.5)" in text]
    assert len(found) == is_warned_of
