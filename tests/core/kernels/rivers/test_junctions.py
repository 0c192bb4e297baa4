import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.shapes import OPEN, Shapes, as_lines
from terraburn.core.kernels.rivers.junctions import _CROWD, touches
from terraburn.core.kernels.union_find import components

from helpers import seeds

HEIGHT = 7


def as_shapes(places):
    points = np.column_stack([places, np.arange(len(places))]).astype(float)
    return Shapes(points, np.array([[0, len(places), 0, OPEN, 0]]))


@pytest.mark.parametrize("seed", seeds(4, 20))
def test_the_ends_that_touch_a_line_are_those_that_shapely_finds(seed):
    random = np.random.default_rng(seed)
    places, ends = random.uniform(-4, 13, (5, 2)), random.uniform(0, HEIGHT, (60, 2))
    tolerances = random.uniform(0, 0.9, 60)
    found = touches(as_shapes(places), ends, np.zeros(60, np.int64), tolerances, HEIGHT)
    distances = shapely.distance(shapely.LineString(places), shapely.points(ends))
    assert set(found.ends) == set(np.flatnonzero(distances <= tolerances))
    touched = np.column_stack([np.interp(found.positions, range(5), axis) for axis in places.T])
    assert np.hypot(*(touched - ends[found.ends]).T) == pytest.approx(found.gaps)


def touches_among(lines):
    """For straight lines, the pairs of one whose first end is within 0.1 of another, and that other."""
    count = len(lines)
    flat = as_lines(lines)
    shapes = flat._replace(points=np.column_stack([flat.points, np.arange(2 * count)]))
    found = touches(shapes, lines[:, 0], np.arange(count), np.full(count, 0.1), HEIGHT)
    return np.column_stack([found.ends, found.positions.astype(int) // 2])


def test_ends_in_a_crowd_touch_few_lines_but_join_the_same_networks_in_any_order():
    random = np.random.default_rng(0)
    starts = random.uniform(0, 0.3, (900, 2)) + random.choice([2.0, 2.5, 4.0], (900, 1))
    lines = np.stack([starts, starts + random.uniform(-0.2, 0.2, starts.shape)], axis=1)
    every_pair = np.argwhere(shapely.distance(shapely.points(starts)[:, None], shapely.linestrings(lines)) <= 0.1)
    pairs = touches_among(lines)
    assert len(pairs) <= (2 * _CROWD + 1) * len(lines) < len(every_pair) / 3
    assert set(map(tuple, pairs)) <= set(map(tuple, every_pair))
    assert components(pairs, 900).tolist() == components(every_pair, 900).tolist()
    order = random.permutation(900)
    assert set(map(tuple, order[touches_among(lines[order])])) == set(map(tuple, pairs))


def test_lines_that_lie_apart_touch_nowhere():
    assert touches_among(np.array([[(0, 3), (5, 3)], [(0, 5), (5, 5)]], float)).shape == (0, 2)


def test_one_line_keeps_all_its_tributaries_and_one_end_all_the_lines_that_it_lies_on():
    tributaries = [[(x, 3), (x, 6)] for x in np.arange(1, 100)]
    assert len(touches_among(np.array([[(0, 3), (100, 3)], *tributaries], float))) == 99
    crossing = [[(3 - x, 1), (3 + x, 5)] for x in np.arange(1, 100)]
    assert np.count_nonzero(touches_among(np.array([[(3, 3), (3, 6)], *crossing], float))[:, 0] == 0) == 99
