import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.validity import doubtful_owners
from terraburn.core.kernels.geometry.wkb import from_wkb

from helpers import seeds


def are_doubtful(geometries, are_points=False):
    doubtful = doubtful_owners(from_wkb(shapely.to_wkb(geometries).tolist(), 2), are_points)
    return np.isin(np.arange(len(geometries)), doubtful)


@pytest.mark.parametrize("seed", seeds(2, 20))
@pytest.mark.parametrize(("step", "origin"), [(1, 0), (0.1, 500_000.3), (1e-7, 47.1)])
def test_no_ring_passes_that_geos_refuses(seed, step, origin):
    """On a small lattice, edges often touch, overlap and turn back."""
    random = np.random.default_rng(seed)
    for corners in (3, 4, 5, 7):
        polygons = shapely.polygons(origin + step * random.integers(0, 5, (3000, corners, 2)))
        is_valid, is_doubtful = shapely.is_valid(polygons), are_doubtful(polygons)
        assert is_valid[~is_doubtful].all()
        assert not is_doubtful[is_valid].all()


def test_usual_shapes_need_no_second_look():
    square = shapely.box(0, 0, 3, 3)
    usual = [square, square.segmentize(0.3), shapely.MultiPolygon([square]), shapely.LineString([(0, 0), (1, 1)]), None]
    assert not are_doubtful(usual).any()
    assert not are_doubtful([shapely.Point(1, 2)], are_points=True).any()


@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING (1 1, 1 1)",
        "LINESTRING (0 0, 1 1, inf 2)",
        "MULTILINESTRING ((0 0, 1 1), (2 2, 2 2))",
        "POLYGON ((0 0, 1 0, 1 1, 0 0), (5 5, 6 5, 6 6, 5 5))",
        "MULTIPOLYGON (((0 0, 2 0, 2 2, 0 0)), ((1 0, 3 0, 3 2, 1 0)))",
    ],
)
def test_other_invalid_shapes_are_doubtful(wkt):
    geometry = shapely.from_wkt(wkt)
    assert (geometry.is_valid, are_doubtful([geometry])[0]) == (False, True)
