"""Lines with levels of their own that are stored in pieces."""

import numpy as np
import pytest
import shapely

from terraburn.core.burning import z_values
from terraburn.core.burning.lines import NearestSearch
from terraburn.core.burning.topology import _continuing, _likely_pairs

from helpers import burned_under, each_value_once, seeds

UPPER, LOWER = "LINESTRING Z (0 -10.5 20, 20 -10.5 18)", "LINESTRING Z (20 -10.5 18, 41 -10.5 15.9)"
BED = 20 - (np.arange(41) + 0.5) / 10
GROUND = np.full((21, 41), 30)


@each_value_once
@pytest.mark.parametrize("tile_size", [7, None, 2])
@pytest.mark.parametrize("widths", [[15, 15], [3, 15], [0, 15], [15, 3]])
def test_a_wide_line_cuts_no_shelf_into_the_one_before(widths, tile_size):
    result, _ = burned_under(GROUND, [UPPER, LOWER], method="z", width=widths, tile_size=tile_size)
    assert (result[10] < 30).all() and (result < 30).sum(axis=0).max() == 15
    np.testing.assert_allclose(result, np.where(result < 30, BED, 30))


@pytest.mark.parametrize("seed", seeds(3, 16))
def test_a_line_in_pieces_is_burned_as_the_whole_one(seed):
    random = np.random.default_rng(seed)
    headings = random.uniform(-1.1, 1.1, 12)
    steps = np.column_stack([np.cos(headings), np.sin(headings)]) * random.uniform(0.3, 7, (12, 1))
    vertices = np.column_stack([np.array([2, -12]) + steps.cumsum(axis=0), random.uniform(15, 35, 12)])
    cuts = [0, *np.sort(random.choice(range(1, 11), 5, replace=False)), 11]
    pieces = [shapely.LineString(vertices[a : b + 1][:: random.choice([1, -1])]) for a, b in zip(cuts, cuts[1:])]
    dem = random.uniform(20, 30, (24, 40))
    options = {"method": "z", "width": random.uniform(0.1, 12), "apply": random.choice(["always", "lower", "raise"])}
    options |= [{}, {"bank_width": 5}, {"bank_width": 6, "side_slope": 1}][seed % 3]
    whole, _ = burned_under(dem, [shapely.LineString(vertices)], **options)
    in_pieces, summary = burned_under(dem, random.permutation(pieces), tile_size=int(random.choice([3, 8])), **options)
    np.testing.assert_allclose(in_pieces, whole, rtol=1e-12)
    assert (whole != dem).sum() > 20
    assert all("side_slope" in options and "does not reach the ground" in text for text in summary.warnings)


@each_value_once
@pytest.mark.parametrize("tile_size", [3, None])
@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("tributary_width", [1, 15])
def test_a_steep_tributary_leaves_neither_a_shelf_nor_a_ridge_in_the_main_stream(tributary_width, is_split, tile_size):
    vertices = [(-9, -10.5, 20.9), (20.5, -10.5, 17.95), (50, -10.5, 15)]
    main = [vertices[:2], vertices[1:]] if is_split else [vertices]
    lines = [shapely.LineString(one) for one in [[(20.5, 0, 28.45), vertices[1]], *main]]
    widths = [tributary_width] + [15] * len(main)
    for step in (1, -1):
        result, _ = burned_under(GROUND, lines[::step], method="z", width=widths[::step], tile_size=tile_size)
        np.testing.assert_allclose(result[11:18], np.tile(BED, (7, 1)))
        np.testing.assert_allclose(result[3:10], np.tile(BED, (7, 1)))


def test_the_order_of_the_lines_does_not_decide_an_even_fork():
    lines = [shapely.LineString([(20, -10, 18), end]) for end in [(5, 0, 25), (5, -20, 19), (41, -10, 12)]]
    results = [burned_under(GROUND, np.roll(lines, turn), method="z", width=9)[0] for turn in range(3)]
    assert (results[0] < 30).any()
    np.testing.assert_array_equal(results[1:], results[:2])


def test_the_order_of_the_lines_does_not_decide_a_crossroads():
    ends = [(0.5, -10.5, 20), (20.5, -10.5, 20), (10.5, -0.5, 10), (10.5, -20.5, 10)]
    lines = [shapely.LineString([end, (10.5, -10.5, 10)]) for end in ends]
    results = [burned_under(np.full((21, 21), 30), np.roll(lines, turn), method="z", width=7)[0] for turn in range(4)]
    assert (results[0] < 30).any()
    np.testing.assert_array_equal(results[1:], results[:3])


def test_lines_that_lie_on_each_other_follow_the_rule_for_overlaps():
    lines = [f"LINESTRING Z (5 -10.5 {z}, 30 -10.5 {z})" for z in (33, 35)]
    result, _ = burned_under(GROUND, lines, method="z", width=5, apply="raise")
    assert set(result.ravel()) == {30, 35}


@pytest.mark.parametrize("seed", seeds(12, 40))
def test_a_crowd_of_ends_is_continued_as_if_every_pair_were_compared(seed, monkeypatch):
    random = np.random.default_rng(seed)
    places = random.integers(0, 3, 150)
    angles = random.uniform(0, 7) + random.uniform(0, random.choice([0.4, 0.6, 2, 7]), 150).round(1 + seed % 2 * 9)
    headings = np.column_stack([np.cos(angles), np.sin(angles)]) * (random.random((150, 1)) > seed % 3 // 2 * 0.05)
    radii = random.integers(0, random.choice([1, 4, 100]), 150).astype(float)
    monkeypatch.setattr("terraburn.core.burning.topology.FEW_ENDS", 150)
    expected = _continuing(places, headings, radii)
    monkeypatch.setattr("terraburn.core.burning.topology.FEW_ENDS", 1)
    assert _continuing(places, headings, radii).tolist() == expected.tolist()


def test_of_many_ends_in_one_place_few_pairs_are_compared():
    angles = np.random.default_rng(0).uniform(0, 7, 2000)
    headings = np.column_stack([np.cos(angles), np.sin(angles)])
    assert 0 < len(_likely_pairs(np.arange(2000), headings, np.ones(2000))) <= 4000


def test_a_cell_beyond_the_ends_of_many_lines_is_looked_up_on_their_network_once(monkeypatch):
    angles = np.linspace(0, 6.2, 200)
    tips = np.column_stack([20.3 + 8 * np.cos(angles), -10.4 + 8 * np.sin(angles), 20 + angles])
    lines = [shapely.LineString([tip, (20.3, -10.4, 15)]) for tip in tips]
    whole, _ = burned_under(GROUND, lines, method="z", width=4)
    looked_up = []
    nearest = NearestSearch.nearest

    def counting(search, runs, window):
        found = nearest(search, runs, window)
        if not search.groups.any():
            looked_up.append(len(found.metres))
        return found

    monkeypatch.setattr(NearestSearch, "nearest", counting)
    monkeypatch.setattr(z_values, "MOST_CELLS", 500)
    np.testing.assert_array_equal(burned_under(GROUND, lines, method="z", width=4)[0], whole)
    assert 0 < sum(looked_up) <= np.count_nonzero(whole != GROUND)
