"""Several owners in one window. `test_polygons` tests tangled rings and tiles."""

import numpy as np
import pytest
import shapely

from terraburn.core.kernels.coverage import fractions
from terraburn.core.kernels.runs import ID, ROW, START
from terraburn.core.kernels.wkb import from_wkb

import oracles


def assert_equals_shapely(geometries, top, left, height, width):
    shapes = from_wkb([geometry.wkb for geometry in geometries], 2)
    shapes.points[:, 1] *= -1
    runs, shares = fractions(shapes, (top, left, height, width))
    found = np.zeros((len(geometries), height, width))
    for (row, start, end, owner), share in zip(runs, shares):
        found[owner, row, start:end] += share
    expected = np.array([oracles.coverage(each, (top + height, left + width), "fraction") for each in geometries])
    np.testing.assert_allclose(found, expected[:, top:, left:], atol=1e-10)
    assert ((shares > 0) & (shares <= 1)).all()
    order = runs[:, [ID, ROW, START]].tolist()
    assert order == sorted(order)


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_owners_each_get_their_own_shares(seed):
    random = np.random.default_rng(seed)
    assert_equals_shapely([oracles.random_polygon(random, (23, 29)) for _ in range(4)], 3, 5, 15, 20)


def test_a_sliver_has_far_more_runs_than_edges_and_rows():
    assert_equals_shapely([shapely.Polygon([(0, 0), (500, -1), (0, -2)])], 0, 0, 2, 500)


def test_lines_and_polygons_in_other_rows_cover_nothing():
    assert_equals_shapely([shapely.LineString([(0, 0), (4, -4)]), shapely.box(0, 1, 4, 2)], 0, 0, 4, 4)
