import numpy as np
import pytest
import shapely

from helpers import SMALL_TILES
from networks import VOID, along_row, burned, line

ROW = [10, 9, 14, 8, 7]


@pytest.mark.parametrize("tile_size", SMALL_TILES)
def test_a_line_that_was_drawn_upstream_is_turned(tile_size):
    cells, summary = burned(ROW, [along_row(4, 0)], tile_size=tile_size)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == ([[10, 9, 9, 8, 7]], 1, [])


def test_taken_as_drawn_it_is_cut_to_its_mouth_with_a_warning():
    cells, summary = burned(ROW, [along_row(4, 0)], direction="drawn")
    assert (cells.tolist(), summary.reversed_lines) == ([[7] * 5], 0)
    assert "choose DIRECTION 'auto'" in summary.warnings[0]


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


@pytest.mark.parametrize("turns", range(16))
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


def test_turned_lines_that_climb_are_told_of():
    # Two rivers part at a spring, which is no loose end.
    _, summary = burned([1, 5, 9, 6, 3], [along_row(2, 0), along_row(2, 4)])
    assert "choose DIRECTION 'drawn'" in summary.warnings[0]


@pytest.mark.parametrize("row", [[10, 9, 8, 7, 6, 12], [1, 9, 8, 7, 6, 5]], ids=["mouth on a road", "source in a pit"])
def test_a_river_that_one_odd_cell_turns_is_named_among_others_that_are_right(row):
    _, summary = burned([[9, 8, 7, 6, 5, 4], row], [along_row(5, 0), along_row(0, 5, row=1)])
    (warning,) = summary.warnings
    assert warning.startswith("In 1 network(s)")
    assert "feature number 2." in warning


SLOPES = [[30] * 7, [20, 16, 12, 10, 13, 19, 25], [30, 30, 30, 9, 30, 30, 30]]


@pytest.mark.parametrize("is_upstream", [False, True])
@pytest.mark.parametrize("confluence", [2.5, 40], ids=["in the last row", "off the DEM"])
def test_streams_that_end_in_a_confluence_at_the_edge_drain_to_it(confluence, is_upstream):
    lines = [line((source, 1.5), (turn, 1.5), (3.5, confluence)) for source, turn in ((0.5, 3.3), (6.5, 3.7))]
    cells, summary = burned(SLOPES, shapely.reverse(lines) if is_upstream else lines)
    assert (cells.tolist(), summary.reversed_lines, summary.warnings) == (SLOPES, 2 * is_upstream, [])


@pytest.mark.parametrize("is_upstream", [False, True])
def test_a_confluence_inland_that_lies_far_below_the_outlet_is_told_of(is_upstream):
    lines = [along_row(0, 3, row=1), along_row(6, 3, row=1)]
    _, summary = burned(SLOPES, shapely.reverse(lines) if is_upstream else lines)
    assert "end in a confluence" in summary.warnings[0]


def test_a_river_that_was_drawn_through_a_junction_off_the_dem_flows_on():
    lines = [line((0.5, 0.5), (1.5, 0.5), (2, -9)), line((2, -9), (2.5, 0.5), (3.5, 0.5))]
    assert burned([10, 5, 9, 8], lines)[0].tolist() == [[10, 5, 5, 5]]
