from itertools import pairwise

import numpy as np
import pytest
import shapely

from helpers import SMALL_TILES, any_tiling, each_value_once, seeds, sweep
from networks import VOID, along_row, burned, line, lowland

ROW = [10, 9, 14, 8, 7]


@any_tiling
def test_a_line_that_was_drawn_upstream_is_turned(tile_size):
    cells, summary = burned(ROW, [along_row(4, 0)], tile_size=tile_size)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == ([[10, 9, 9, 8, 7]], 1, [])


def test_taken_as_drawn_it_is_cut_to_its_mouth_with_a_warning():
    cells, summary = burned(ROW, [along_row(4, 0)], direction="drawn")
    assert (cells.tolist(), summary.reversed_lines) == ([[7] * 5], 0)
    assert "feature number 1. If they were drawn upstream, choose DIRECTION 'auto'" in summary.warnings[0]


def test_the_network_decides_and_not_the_ends_of_a_line():
    lines = [along_row(0, 1), along_row(1, 2), along_row(3, 2), along_row(3, 4)]
    cells, summary = burned(ROW, lines, regions=True)
    assert cells.tolist() == [[10, 9, 9, 8, 7]]
    assert summary.regions["reversed"].tolist() == [False, False, True, False]


def test_on_level_ground_the_lines_stay_as_drawn():
    for first, last in ((0, 3), (3, 0)):
        assert burned([5] * 4, [along_row(first, last)])[1].reversed_lines == 0


@pytest.mark.parametrize(
    "lines",
    [
        [along_row(0, 4), along_row(4, 0), along_row(0, 4)],
        [shapely.MultiLineString([along_row(4, 2), along_row(0, 2)])],
        [line((x + 0.1, 0.5), (x, 0.5)) for x in np.arange(5, 45) / 10],
        [
            line((0.5, 0.5), (0.5, 0.5), (2.5, 0.5), (2.5, 0.5)),
            line((4.5, 0.5), (2.5, 0.5)),
            line((1.2, 0.2), (1.2, 0.2)),
        ],
        [along_row(0, 3), along_row(4, 1)],
        [line((0.5, 0.5), (2.47, 0.5)), line((4.5, 0.5), (2.5, 0.5))],
        [None, along_row(4, 0), shapely.LineString(), shapely.Point(2.5, -0.5)],
    ],
    ids=["duplicated", "multi-part", "short", "repeated vertices", "overlapping", "small gap", "no lines"],
)
def test_messy_lines_give_what_a_clean_one_does(lines):
    assert burned(ROW, lines)[0].tolist() == [[10, 9, 9, 8, 7]]


def test_a_tributary_that_climbs_to_a_line_between_its_vertices_flows_into_it():
    dem = [[20, 20, 6, 20, 20], [20, 20, 8, 20, 20], [9, 8, 7, 6, 5]]
    cells, summary = burned(dem, [along_row(0, 4, row=2), line((2.5, 2.5), (2.5, 0.5))])
    assert (cells[:, 2].tolist(), summary.reversed_lines) == ([6, 6, 6], 1)


def test_two_sources_in_one_cell_do_not_join_their_catchments():
    cells, summary = burned([1, 5, 9, 6, 3], [line((2.2, 0.5), (0.5, 0.5)), line((2.8, 0.5), (4.5, 0.5))])
    assert (cells.tolist(), summary.reversed_lines) == ([[1, 5, 9, 6, 3]], 0)


@pytest.mark.parametrize("turns", [turns if turns in (0, 6, 9, 15) else sweep(turns) for turns in range(16)])
def test_both_arms_of_a_braid_flow_to_the_mouth(turns):
    dem = [[20, 9, 12, 7, 20], [10, 9, 20, 6, 5], [20, 8, 8, 11, 20]]
    arms = [line((1.5, 1.5), (1.5, row), (3.5, row), (3.5, 1.5)) for row in (0.5, 2.5)]
    lines = [along_row(0, 1, row=1), *arms, along_row(3, 4, row=1)]
    lines = [one.reverse() if turns >> place & 1 else one for place, one in enumerate(lines)]
    cells, summary = burned(dem, lines)
    assert cells.tolist() == [[20, 9, 9, 7, 20], [10, 9, 20, 6, 5], [20, 8, 8, 8, 20]]
    assert summary.reversed_lines == turns.bit_count()


@pytest.mark.parametrize("mouth", [5.5, 900])
def test_a_mouth_in_a_void_or_off_the_dem_goes_by_the_last_height_before_it(mouth):
    lines = [along_row(3, 0), line((5.2, 0.5), (3.5, 0.5)), line((mouth, 0.5), (5.2, 0.5))]
    assert burned([*ROW, VOID], lines)[0].tolist() == [[10, 9, 9, 8, 7, VOID]]


@each_value_once
@pytest.mark.parametrize("tile_size", SMALL_TILES)
@pytest.mark.parametrize("row", [[10, 20, 30, 40, 30, 20, 12], [0, 2, 3, 4, 3, 2, 0], [1, 5, 9, 6, 3]])
def test_lines_that_part_keep_their_own_mouths(row, tile_size):
    """At a divide, in a delta, and at a spring."""
    middle = len(row) // 2
    cells, summary = burned(row, [along_row(middle, 0), along_row(middle, len(row) - 1)], tile_size=tile_size)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == ([row], 0, [])


def test_a_stream_that_was_drawn_up_to_a_divide_is_turned():
    row = [10, 20, 30, 40, 30, 20, 12]
    cells, summary = burned(row, [along_row(0, 3), along_row(3, 6)], regions=True)
    assert (cells.tolist(), summary.regions["reversed"].tolist()) == ([row], [True, False])


@pytest.mark.parametrize(
    ("row", "expected"),
    [([10, 9, 8, 7, 6, 12], [10, 9, 8, 7, 6, 6]), ([1, 9, 8, 7, 6, 5], [1] * 6)],
    ids=["mouth on a road", "source in a pit"],
)
@pytest.mark.parametrize("is_upstream", [False, True])
def test_one_odd_cell_at_an_end_decides_nothing(row, expected, is_upstream):
    odd = along_row(5, 0, row=1) if is_upstream else along_row(0, 5, row=1)
    cells, summary = burned([[9, 8, 7, 6, 5, 4], row], [along_row(5, 0), odd], regions=True)
    assert (cells[1].tolist(), summary.regions["reversed"].tolist()) == (expected, [True, is_upstream])
    assert summary.warnings == []


@pytest.mark.parametrize("seed", seeds(1, 10))
@pytest.mark.parametrize("direction", ["auto", "drawn"])
def test_a_gentle_noisy_river_that_ends_on_a_road_stays_as_drawn(seed, direction):
    row = 20 - 0.01 * np.arange(185) + np.random.default_rng(seed).normal(0, 0.05, 185)
    row[-3:] += 3
    cells, summary = burned(row, [along_row(0, 184)], direction=direction)
    assert (cells[0].tolist(), summary.warnings) == (np.minimum.accumulate(row).tolist(), [])


@pytest.mark.parametrize("fall", [0.002, 1])
def test_a_canal_between_two_rivers_turns_neither(fall):
    dem = 99 - fall * np.arange(60) + np.random.default_rng(0).normal(0, 0.05, (30, 60))
    dem[15:, 30:] -= 5 * fall
    lines = [along_row(0, 59, row=3), along_row(0, 59, row=26), line((10.5, 3.5), (10.5, 26.5))]
    cells, summary = burned(dem, lines)
    assert summary.reversed_lines == 0
    assert np.array_equal(cells, burned(dem, lines, direction="drawn")[0])


def test_a_line_that_contradicts_its_neighbours_on_level_ground_is_turned():
    trunk = [along_row(first, first + 5, row=5) for first in range(0, 25, 5)]
    trunk[2] = trunk[2].reverse()
    tributaries = [line((column + 0.5, 0.5), (column + 0.5, 5.5)) for column in range(5, 25, 5)]
    _, summary = burned(np.full((11, 26), 7), trunk + tributaries, regions=True)
    assert np.flatnonzero(summary.regions["reversed"]).tolist() == [2]


def test_a_river_that_passes_through_a_hill_in_lines_of_its_own_is_cut():
    row = np.array([20, 19, 18, 17, 16, 19, 22, 25, 28, 24, 20, 16, 12, 11, 10, 9, 8])
    cells, summary = burned(row, [along_row(first, first + 4) for first in range(0, 16, 4)])
    assert (cells[0].tolist(), summary.reversed_lines) == (np.minimum.accumulate(row).tolist(), 0)


def test_a_shore_that_closes_on_itself_flows_as_it_was_drawn():
    dem = np.hypot(*np.mgrid[-6:7, -6:7]).clip(0, 5) * -1 + 9
    corners = [(6.5, 0.5), (12.5, 0.5), (12.5, 12.5), (6.5, 12.5), (0.5, 12.5), (0.5, 0.5), (6.5, 0.5)]
    lines = [line(*corners[:4]), line(*corners[3:]), line((6.5, 5.5), corners[0]), line((6.5, 7.5), corners[3])]
    assert burned(dem, lines)[1].reversed_lines == 0


def test_as_drawn_one_river_that_was_drawn_backwards_among_many_is_named():
    dem = np.tile(np.linspace(900, 70, 50), (40, 1))
    lines = [along_row(0, 49, row) for row in range(40)]
    lines[17] = lines[17].reverse()
    climbing, deep = burned(dem, lines, direction="drawn")[1].warnings
    assert "1 line(s) of" in climbing and "feature number 18." in climbing
    assert "Feature number 18 " in deep and "by 830 m" in deep
    cells, summary = burned(dem, lines)
    assert (np.array_equal(cells, dem), summary.reversed_lines, summary.warnings) == (True, 1, [])


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_a_lowland_that_was_drawn_downstream_comes_out_as_drawn_although_noise_hides_its_fall(seed):
    dem, lines, _ = lowland(np.random.default_rng(seed), fall=0.003, noise=0.05)
    if seed % 4 == 0:
        lines = [shapely.LineString(ends) for one in lines for ends in pairwise(one.segmentize(3).coords)]
    expected, as_drawn = burned(dem, lines, direction="drawn")
    cells, summary = burned(dem, lines)
    assert np.array_equal(cells, expected)
    assert (summary.reversed_lines, summary.warnings, as_drawn.warnings) == (0, [], [])


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_where_the_terrain_clearly_falls_lines_that_were_drawn_backwards_change_no_cell(seed):
    random = np.random.default_rng(seed)
    dem, lines, river_count = lowland(random, fall=1, noise=0.2)
    is_backwards = random.random(river_count) < [0.05, 0.2, 0.5, 1][seed % 4]
    mixed = [*np.where(is_backwards, shapely.reverse(lines[:river_count]), lines[:river_count]), *lines[river_count:]]
    cells, summary = burned(dem, mixed, regions=True)
    assert summary.regions["reversed"][:river_count].tolist() == is_backwards.tolist()
    assert np.array_equal(cells, burned(dem, lines, direction="drawn")[0])


SLOPES = [[30] * 7, [20, 16, 12, 10, 13, 19, 25], [30, 30, 30, 9, 30, 30, 30]]


@pytest.mark.parametrize("is_upstream", [False, True])
@pytest.mark.parametrize("confluence", [2.5, 40], ids=["in the last row", "off the DEM"])
def test_streams_that_end_in_a_confluence_at_the_edge_drain_to_it(confluence, is_upstream):
    lines = [line((source, 1.5), (turn, 1.5), (3.5, confluence)) for source, turn in ((0.5, 3.3), (6.5, 3.7))]
    cells, summary = burned(SLOPES, shapely.reverse(lines) if is_upstream else lines)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == (SLOPES, 2 * is_upstream, [])


@pytest.mark.parametrize("is_upstream", [False, True])
def test_streams_that_end_in_a_confluence_inland_drain_to_it(is_upstream):
    lines = [along_row(0, 3, row=1), along_row(6, 3, row=1)]
    cells, summary = burned(SLOPES, shapely.reverse(lines) if is_upstream else lines)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == (SLOPES, 2 * is_upstream, [])


def test_a_river_that_was_drawn_through_a_junction_off_the_dem_flows_on():
    lines = [line((0.5, 0.5), (1.5, 0.5), (2, -9)), line((2, -9), (2.5, 0.5), (3.5, 0.5))]
    assert burned([10, 5, 9, 8], lines)[0].tolist() == [[10, 5, 5, 5]]
