"""Several owners in one window. `test_polygons` tests tangled rings and tiles."""

import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry import coverage, plane_sweep, polygons
from terraburn.core.kernels.geometry.coverage import fractions
from terraburn.core.kernels.geometry.wkb import from_wkb
from terraburn.core.kernels.runs import ID, ROW, START

import oracles
from helpers import seeds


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


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_overlapping_owners_each_get_their_own_shares(seed):
    random = np.random.default_rng(seed)
    assert_equals_shapely([oracles.random_polygon(random, (23, 29)) for _ in range(4)], 3, 5, 15, 20)


def test_a_sliver_has_far_more_runs_than_edges_and_rows():
    assert_equals_shapely([shapely.Polygon([(0, 0), (500, -1), (0, -2)])], 0, 0, 2, 500)


def test_lines_and_polygons_in_other_rows_cover_nothing():
    assert_equals_shapely([shapely.LineString([(0, 0), (4, -4)]), shapely.box(0, 1, 4, 2)], 0, 0, 4, 4)


@pytest.fixture
def remedies(monkeypatch):
    """The names of the remedies that are used, for a sweep that gives up early enough for small inputs."""
    used = set()
    monkeypatch.setattr(plane_sweep, "_FIRST_ALLOWANCE", 0)
    for name in ("simplified", "_halves"):
        remedy = getattr(coverage, name)
        monkeypatch.setattr(coverage, name, lambda *given, name=name, remedy=remedy: used.add(name) or remedy(*given))
    return used


def rings(random, count, spread, radius):
    centres = shapely.points(random.uniform(0, spread, (count, 2)) * (1, -1))
    return shapely.buffer(centres, radius, quad_segs=2) - shapely.buffer(centres, radius / 4, quad_segs=1)


@pytest.mark.parametrize(("spread", "radius", "side"), [(12, 4, 12), (1, 0.4, 1)])
def test_an_owner_of_many_layers_is_united_and_stays_exact(spread, radius, side, remedies):
    parts = rings(np.random.default_rng(0), 45, spread, radius)
    small = shapely.box(0.25, -0.5, 0.5, -0.25)
    assert_equals_shapely([small, shapely.MultiPolygon([*parts, *parts[:5]]), small], 0, 0, side, side)
    assert "simplified" in remedies


def test_a_ragged_owner_is_done_in_halves_and_stays_exact(remedies):
    teeth = np.column_stack([np.linspace(0.3, 8, 180), -np.random.default_rng(0).uniform(0, 1, 180)])
    teeth[::2, 1] -= 3
    assert_equals_shapely([shapely.Polygon([*teeth, (8, -5), (0, -5)])], 0, 1, 5, 8)
    assert "_halves" in remedies


def test_thin_polygons_that_cross_stay_exact_although_uniting_does_not_help(remedies):
    ends = np.random.default_rng(0).uniform(0, 3, (45, 2))
    sticks = shapely.buffer([shapely.LineString([(a, 0), (b, -3)]) for a, b in ends], 0.002, cap_style="flat")
    assert_equals_shapely([shapely.MultiPolygon(list(sticks))], 0, 0, 3, 3)
    assert remedies == {"simplified", "_halves"}


@pytest.mark.parametrize(("rule", "scan"), [("center", polygons.centres), ("touched", coverage.touched)])
def test_scanning_in_portions_gives_each_cell_once(rule, scan, monkeypatch):
    monkeypatch.setattr("terraburn.core.kernels.geometry.shapes.MOST_EXTENT", 20)
    owners = [shapely.MultiPolygon(list(rings(np.random.default_rng(seed), 5, 12, 4))) for seed in range(3)]
    shapes = from_wkb([owner.wkb for owner in owners], 2)
    shapes.points[:, 1] *= -1
    found = np.zeros((3, 12, 12))
    for row, start, end, owner in scan(shapes, (0, 0, 12, 12)):
        found[owner, row, start:end] += 1
    assert (found == [oracles.coverage(shapely.union_all(owner.geoms), (12, 12), rule) for owner in owners]).all()


def test_ring_sizes_equal_shapelys():
    random = np.random.default_rng(0)
    polygons = [oracles.random_polygon(random, (9, 9)) for _ in range(20)]
    far_away = shapely.transform([*polygons, shapely.box(0, 0, 0.01, 0.01)], lambda points: points + 1e6)
    rings = shapely.get_rings(shapely.get_parts(far_away))
    areas, lengths = coverage.ring_sizes(*from_wkb(shapely.to_wkb(far_away).tolist(), 2))
    np.testing.assert_allclose(areas, shapely.area(shapely.polygons(rings)), rtol=1e-9)
    np.testing.assert_allclose(lengths, shapely.length(rings), rtol=1e-9)
