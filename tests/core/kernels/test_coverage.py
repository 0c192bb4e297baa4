"""Several owners in one window. `test_polygons` tests tangled rings and tiles."""

import numpy as np
import pytest
import shapely

from terraburn.core.kernels import coverage, slabs
from terraburn.core.kernels.clipping import is_inside_a_part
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
    unions = [shapely.union_all(shapely.get_parts(each)) for each in geometries]
    expected = np.array([oracles.coverage(each, (top + height, left + width), "fraction") for each in unions])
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


@pytest.fixture
def divided(monkeypatch):
    """The windows that are divided, by a sweep that gives up early enough for small inputs."""
    windows, divide = [], coverage._divided
    monkeypatch.setattr(slabs, "_FIRST_ALLOWANCE", 0)
    monkeypatch.setattr(coverage, "_divided", lambda *given, **more: windows.append(given[1]) or divide(*given, **more))
    return windows


def overlapping_rings(random, count, spread, radius):
    centres = shapely.points(random.uniform(0, spread, (count, 2)) * (1, -1))
    return shapely.difference(
        shapely.buffer(centres, radius, quad_segs=2), shapely.buffer(centres, radius / 4, quad_segs=1)
    )


@pytest.mark.parametrize(("spread", "radius", "side"), [(12, 4, 12), (1, 0.4, 1)])
def test_an_owner_of_many_overlapping_parts_is_divided_and_stays_exact(spread, radius, side, divided):
    parts = overlapping_rings(np.random.default_rng(0), 45, spread, radius)
    small = shapely.box(0.25, -0.5, 0.5, -0.25)
    assert_equals_shapely([small, shapely.MultiPolygon(list(parts)), small], 0, 0, side, side)
    assert divided


def test_a_window_in_a_hole_is_not_inside_its_polygon():
    ring = shapely.box(0, 0, 30, 30).difference(shapely.box(5, 5, 15, 15))
    shapes = from_wkb([shapely.MultiPolygon([ring, shapely.box(40, 0, 50, 9)]).wkb], 2)
    windows = [(8, 8, 12, 12), (20, 20, 25, 25), (12, 12, 25, 25), (2, 2, 20, 20), (3, 43, 6, 46), (40, 40, 45, 45)]
    assert [is_inside_a_part(*shapes, *window) for window in windows] == [False, True, False, False, True, False]
