import numpy as np
import pytest
from osgeo import gdal

from terraburn.core.kernels import paint
from terraburn.core.kernels.paint import (
    BOTH_WAYS,
    FLOAT64,
    ONLY_LOWER,
    ONLY_RAISE,
    Limits,
    OverlappingLevels,
    PaintRule,
)

import oracles
from helpers import raster

PLAIN = PaintRule(relative=False, direction=BOTH_WAYS, fill_voids=False, scale=1.0, offset=0.0, storage=paint.FLOAT64)
NO_LIMITS = Limits(-np.inf, np.inf, np.nan, np.nan)
SHAPE = (6, 20)


def sample():
    """Overlapping runs with a level each, over a DEM with voids. Whole numbers make some levels equal their cells."""
    random = np.random.default_rng(0)
    starts = random.integers(0, 12, 25)
    fields = [random.integers(0, SHAPE[0], 25), starts, starts + random.integers(1, 9, 25), random.permutation(25)]
    levels = random.choice([np.nan, *range(-3, 4)], 25)
    values = random.choice([np.nan, *range(-3, 4)], SHAPE).astype("f4")
    return np.column_stack(fields).astype(np.int32), levels, values


def targets(values, level, rule):
    """What each cell of the tile would become under one level; NaN where it would stay."""
    target = values + level if rule.relative else np.full(values.shape, level)
    is_allowed = {ONLY_LOWER: target < values, BOTH_WAYS: ~np.isnan(values), ONLY_RAISE: target > values}
    return np.where(is_allowed[rule.direction] | (np.isnan(values) & rule.fill_voids), target, np.nan)


@pytest.mark.parametrize("fill_voids", [False, True])
@pytest.mark.parametrize("direction", [ONLY_LOWER, BOTH_WAYS, ONLY_RAISE])
@pytest.mark.parametrize("relative", [False, True])
def test_each_run_is_painted_with_its_level(relative, direction, fill_voids):
    _, levels, values = sample()
    places = [(row, start, end) for row in range(SHAPE[0]) for start, end in ((0, 1), (1, 8), (10, 15), (15, 20))]
    runs = np.array([(*place, number) for number, place in enumerate(reversed(places))], np.int32)
    rule = PLAIN._replace(relative=relative, direction=direction, fill_voids=fill_voids, scale=0.5, offset=10.0)
    expected = np.full(SHAPE, np.nan)
    for row, start, end, number in runs:
        expected[row, start:end] = (targets(values[row, start:end], levels[number], rule) - 10) / 0.5

    output = np.full(SHAPE, np.nan, "f4")
    written = np.zeros(SHAPE, bool)
    changes = np.full(SHAPE, np.nan, "f4")
    areas = np.random.default_rng(1).integers(1, 9, SHAPE).astype(float)
    work = paint.paint(runs, levels, values, areas, rule, NO_LIMITS, output, written, changes)
    np.testing.assert_array_equal(output, expected)
    assert np.array_equal(written, ~np.isnan(expected))
    assert work.written_cells == written.sum() > 0
    assert np.isnan(work.misfit)

    difference = (expected * 0.5 + 10) - values
    np.testing.assert_array_equal(changes, np.where(difference == 0, np.nan, difference))
    assert work.changed_cells == (written & (difference != 0)).sum()
    for furthest, sign in ((work.deepest_cut, -1), (work.highest_fill, 1)):
        heights = np.fmax(sign * difference, 0)
        assert tuple(furthest) == (heights.max(), *np.unravel_index(heights.argmax(), SHAPE))
    assert work.cut == -(difference * areas)[difference < 0].sum()
    assert work.fill == (difference * areas)[difference > 0].sum()


@pytest.mark.parametrize(("level", "expected"), [(-0.5, -1), (255.5, 256), (99.2, 99), (50, 50), (np.inf, np.inf)])
def test_painting_stops_at_a_value_that_does_not_fit(level, expected):
    runs = np.array([[0, column, column + 1, column] for column in range(4)], np.int32)
    levels = np.array([-0.4, 255.4, level, 1])
    output = np.full((1, 4), 7, "u1")
    rule = PLAIN._replace(storage=paint.INTEGER)
    limits = Limits(0.0, 255.0, nodata=99.0, also_missing=50.0)
    written, no_changes = np.zeros((1, 4), bool), np.empty((0, 0), "f4")
    work = paint.paint(runs, levels, np.zeros((1, 4), "f4"), np.ones((1, 1)), rule, limits, output, written, no_changes)
    assert (work.written_cells, work.misfit) == (2, expected)
    assert output.tolist() == [[0, 255, 7, 7]]


def test_integers_round_as_in_gdal():
    levels = np.r_[np.arange(-5, 5, 0.25), np.random.default_rng(0).normal(0, 1e4, 100)]
    with gdal.ExceptionMgr(), gdal.Open(raster("levels.tif", levels)) as dataset:
        expected = dataset.ReadAsArray(buf_type=gdal.GDT_Int32).ravel()
    assert np.array_equal(paint.as_written(levels, PLAIN._replace(storage=paint.INTEGER)), expected)


def test_adding_a_half_does_not_round_up_by_itself():
    levels = np.array([np.nextafter(0.5, 0), -np.nextafter(0.5, 0), 2.0**52 + 1])
    assert paint.as_written(levels, PLAIN._replace(storage=paint.INTEGER)).tolist() == [0, 0, 2**52 + 1]


@pytest.mark.parametrize(("storage", "dtype"), [(paint.FLOAT16, "f2"), (paint.FLOAT32, "f4"), (paint.FLOAT64, "f8")])
def test_floats_round_as_in_numpy_but_never_overflow(storage, dtype):
    random = np.random.default_rng(0)
    overflows = np.array([65520, 3.4028235677973366e38])
    ties = [2049, 2051, 2**24 + 1, 2**24 + 3, 2.0**-25, 3 * 2.0**-25]
    magnitudes = np.r_[10 ** random.uniform(-9, 6, 300), overflows, np.nextafter(overflows, 0), ties, 0, np.nan, np.inf]
    levels = np.r_[magnitudes, -magnitudes]
    with np.errstate(over="ignore"):
        rounded = levels.astype(dtype)
    expected = np.where(np.isinf(rounded), levels, rounded)
    np.testing.assert_array_equal(paint.as_written(levels, PLAIN._replace(storage=storage)), expected)


def test_levels_are_rounded_in_stored_units():
    rule = PLAIN._replace(scale=0.25, offset=100.1, storage=paint.INTEGER)
    assert paint.as_written(np.array([100.2, 100.3, 99.0]), rule) == pytest.approx([100.1, 100.35, 99.1])


@pytest.mark.parametrize("columns", [1, SHAPE[1]])
@pytest.mark.parametrize("direction", [ONLY_LOWER, BOTH_WAYS, ONLY_RAISE])
def test_earthworks_measure_the_change_as_it_is_stored(direction, columns):
    runs, levels, values = sample()
    owners = np.arange(len(runs), dtype=np.int32) % 3
    areas = np.random.default_rng(1).uniform(1, 2, (SHAPE[0], columns))
    rule = PLAIN._replace(direction=direction, fill_voids=True, storage=paint.INTEGER)
    levels += 0.25

    expected = np.zeros((4, 4))
    for (row, start, end, number), owner in zip(runs, owners):
        cells = values[row, start:end]
        change = np.nan_to_num(np.round(targets(cells, levels[number], rule)) - cells)
        cut, fill = (-change).clip(0), change.clip(0)
        cell_areas = np.broadcast_to(areas, SHAPE)[row, start:end]
        expected[paint.MAX_CUT, owner] = cut.max(initial=expected[paint.MAX_CUT, owner])
        expected[paint.MAX_FILL, owner] = fill.max(initial=expected[paint.MAX_FILL, owner])
        expected[paint.CUT_VOLUME, owner] += cut @ cell_areas
        expected[paint.FILL_VOLUME, owner] += fill @ cell_areas
    np.testing.assert_allclose(paint.earthworks(runs, owners, levels, values, areas, rule, 4), expected, rtol=1e-13)


@pytest.mark.parametrize(("apply", "direction"), [("always", BOTH_WAYS), ("lower", ONLY_LOWER), ("raise", ONLY_RAISE)])
@pytest.mark.parametrize("seed", range(3))
def test_each_cell_gets_its_winning_level_once(seed, apply, direction):
    random = np.random.default_rng(seed)
    winners, given, terrain = OverlappingLevels((6, 20)), [], random.choice([np.nan, -2, 0, 1], (6, 20))
    for _ in range(3):
        levels = random.choice([np.nan, -1, 0, 2.5, 7], 4)
        starts = random.integers(0, 15, 8)
        runs = np.column_stack([random.integers(0, 5, 8), starts, starts + random.integers(1, 7, 8), range(8)])
        runs[:, 3] %= 4
        winners.add(runs.astype(np.int32), levels)
        for row, start, end, owner in runs:
            given.append(np.full((6, 20), np.nan))
            given[-1][row, start:end] = levels[owner]
    winners.settle(terrain, PaintRule(False, direction, False, 1.0, 0.0, FLOAT64))

    found = np.full((6, 20), np.nan)
    runs, levels = winners.as_runs()
    for row, start, end, owner in runs:
        assert np.isnan(found[row, start:end]).all()
        found[row, start:end] = levels[owner]
    np.testing.assert_array_equal(found, oracles.winning(given, terrain, apply))


@pytest.mark.parametrize(("are_relative", "expected"), [(False, [2, 7, 2, 2]), (True, [2, 7, 2])])
def test_a_cell_takes_the_highest_level_if_all_raise_it(are_relative, expected):
    terrain = np.array([[0, 0, 5, np.nan, 0, 0]])
    winners = OverlappingLevels(terrain.shape)
    winners.add(np.array([[0, 0, 6, 0], [0, 1, 5, 1], [0, 5, 6, 0]], np.int32), np.array([2.0, 7.0]))
    winners.remove(np.array([[0, 4, 5, 0]], np.int32))
    winners.settle(terrain, PaintRule(are_relative, BOTH_WAYS, False, 1.0, 0.0, FLOAT64))
    runs, levels = winners.as_runs()
    assert (levels.tolist(), runs[-2:, 1:3].tolist()) == (expected, [[1 if are_relative else 2, 4], [5, 6]])
