import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.segments import SegmentIndex, cut, places_on, segments_of

from helpers import seeds


@pytest.mark.parametrize("seed", seeds(3, 20))
def test_an_index_answers_as_shapely_does(seed):
    random = np.random.default_rng(seed)
    segments, others = random.random(([1, 2, 77][seed % 3], 2, 2)), random.random((50, 2, 2))
    index, lines = SegmentIndex(segments), shapely.linestrings(segments)
    closest = index.closest(others[:, 0])
    distances = shapely.distance(shapely.points(others[:, :1]), lines)
    np.testing.assert_allclose(closest.distances, distances.min(axis=1))
    feet = places_on(segments[closest.segments], closest.shares)
    np.testing.assert_allclose(np.hypot(*(feet - others[:, 0]).T), closest.distances)
    found = index.crossings(others)
    expected = np.argwhere(shapely.intersects(shapely.linestrings(others)[:, None], lines))
    assert sorted(np.column_stack([found.others, found.segments]).tolist()) == expected.tolist()
    on_others = places_on(others[found.others], found.other_shares)
    np.testing.assert_allclose(on_others, places_on(segments[found.segments], found.shares))


def test_rings_enclose_points_that_are_level_with_their_vertices():
    polygon = shapely.Polygon([(0, 3), (3, 0), (6, 3), (4, 3), (3, 6)], [[(2, 2), (4, 2), (3, 3)]])
    index = SegmentIndex(np.concatenate([segments_of(np.array(ring.coords)) for ring in shapely.get_rings(polygon)]))
    points = np.indices((7, 7)).reshape(2, -1).T - [0.5, 0]
    points = points[~shapely.intersects_xy(polygon.boundary, points)]
    assert index.encloses(points).tolist() == shapely.contains_xy(polygon, points).tolist()


def test_cutting_ignores_ends_and_repeats():
    segments = segments_of(np.array([(0, 0, 0), (4, 0, 8), (4, 4, 8)], float))
    pieces, origins = cut(segments, np.array([0, 1, 0, 0, 1]), np.array([0.75, 0, 0.25, 0.75, 1]))
    assert pieces[:, 1].tolist() == [[1, 0, 2], [3, 0, 6], [4, 0, 8], [4, 4, 8]] and origins.tolist() == [0, 0, 0, 1]
