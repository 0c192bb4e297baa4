import numpy as np
import pytest
import shapely
import shapely.affinity

from terraburn.core.kernels.geometry import lines
from terraburn.core.kernels.geometry.metric import SampledMetric
from terraburn.core.kernels.geometry.nearest import nearest
from terraburn.core.kernels.geometry.shapes import MARGIN
from terraburn.core.kernels.geometry.wkb import from_wkb
from terraburn.core.kernels.runs import ID, ROW, START, single_cells, whole_rows

from helpers import seeds

TOP, LEFT, HEIGHT, WIDTH = WINDOW = (3, 5, 18, 22)
SKEWED = np.array([[2.0, 0.5], [0.25, -3.0]])  # A metre spans less than a cell in any direction.

TRIES_PER_CELL = "terraburn.core.kernels.geometry.nearest._TRIES_PER_CELL"


@pytest.fixture(autouse=True, params=[-1, 10**9], ids=["searching", "spreading"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(TRIES_PER_CELL, request.param)


def even_metric(jacobian):
    return SampledMetric(jacobian.reshape(1, 1, 2, 2), 0.0, 0.0, 100.0, 0.0)


def search(geometries, radii, metric):
    """The cells within the radii, as their owners and centres, and what is nearest to each."""
    shapes = from_wkb([geometry.wkb for geometry in geometries], 3)
    shapes.paths[:, MARGIN] = np.array(radii) + 3
    pieces = lines.segments(shapes)
    runs = lines.rasterize_lines(shapes.points, pieces, np.array(radii, float), metric, False, WINDOW)
    cells = single_cells(runs)
    centres = np.column_stack([cells[:, START] + LEFT + 0.5, cells[:, ROW] + TOP + 0.5])
    return cells[:, ID], centres, nearest(shapes.points, pieces, runs, metric, WINDOW)


def winding(random, vertices):
    heading = random.normal(0, 0.5, vertices).cumsum()
    steps = np.column_stack([np.cos(heading), np.sin(heading)]) * 30 / vertices
    return shapely.LineString(np.column_stack([12 + steps.cumsum(axis=0), random.uniform(0, 100, vertices)]))


@pytest.mark.parametrize("drift", [0.0, 0.001, 0.01])
@pytest.mark.parametrize("seed", seeds(2, 4))
def test_distances_and_levels_are_those_that_shapely_finds(seed, drift):
    random = np.random.default_rng(seed)
    geometries = [winding(random, vertices) for vertices in (2, 5, 40)]
    owners, centres, found = search(geometries, [0, 5, 30], even_metric(SKEWED)._replace(drift=drift))
    stretched = np.array([shapely.affinity.affine_transform(line, [*SKEWED.ravel(), 0, 0]) for line in geometries])
    own_lines, places = stretched[owners], shapely.points(centres @ SKEWED.T)
    assert len(places) > 200
    np.testing.assert_allclose(found.metres, shapely.distance(own_lines, places))
    along = shapely.line_locate_point(own_lines, places)
    np.testing.assert_allclose(found.levels, shapely.get_z(shapely.line_interpolate_point(own_lines, along)))


def test_where_the_scale_changes_the_one_halfway_measures_the_distance():
    def scale(x, y):
        return 1 + 0.002 * (x + 2 * y)

    knot_rows, knot_columns = np.mgrid[-10:41:5, -10:51:5]
    metric = SampledMetric(scale(knot_columns, knot_rows)[..., None, None] * np.eye(2), -10.0, -10.0, 5.0, 0.008)
    line = winding(np.random.default_rng(0), 30)
    _, centres, found = search([line], [8], metric)
    ways = shapely.shortest_line(shapely.points(centres), line)
    halfway = shapely.get_coordinates(shapely.centroid(ways))
    np.testing.assert_allclose(found.metres, shapely.length(ways) * scale(*halfway.T))


def test_of_two_equally_close_places_the_lower_gives_the_level():
    there_and_back = shapely.LineString([(6.5, 4.5, 9), (10.5, 4.5, 5), (6.5, 4.5, 1)])
    _, _, found = search([there_and_back], [0], even_metric(np.eye(2)))
    assert found.levels.tolist() == [1, 2, 3, 4, 5]


def test_ties_survive_the_halving_of_boxes():
    there = [(x, 12.5, 100 + x) for x in np.arange(5.5, 27)]
    back = [(x, y, z - 100) for x, y, z in reversed(there)]
    _, centres, found = search([shapely.LineString(there + back)], [20], even_metric(np.eye(2)))
    assert found.levels.tolist() == centres[:, 0].tolist()


def test_cells_beyond_every_margin_have_no_nearest_place():
    shapes = from_wkb([shapely.Point(100, 100, 1).wkb], 3)
    found = nearest(shapes.points, lines.segments(shapes), whole_rows((2, 3)), even_metric(np.eye(2)), WINDOW)
    assert (found.metres.tolist(), np.isnan(found.levels).all()) == ([np.inf] * 6, True)


@pytest.mark.parametrize("seed", range(3))
def test_both_ways_give_the_same_bits_where_the_scale_changes_by_row(seed, monkeypatch):
    scales = 1 + 0.002 * np.arange(-10, 41, 5)
    metric = SampledMetric(scales[:, None, None, None] * np.diag([0.7, -1.1]), -10.0, 0.0, 5.0, 0.004)
    geometries = [winding(np.random.default_rng(seed), vertices) for vertices in (3, 30)]
    _, _, found = search(geometries, [2, 5], metric)
    monkeypatch.setattr(TRIES_PER_CELL, -1)
    assert np.array_equal(found, search(geometries, [2, 5], metric)[2])


def test_a_cell_may_lie_under_any_number_of_runs():
    around = shapely.LineString([(8.5, 4.5, 4), (12.5, 4.5, 3), (12.5, 8.5, 2), (8.5, 8.5, 1), (8.5, 4.5, 4)])
    shapes = from_wkb([around.wkb], 3)
    shapes.paths[:, MARGIN] = 5
    runs = np.tile(np.array([3, 5, 6, 0], np.int32), (100, 1))
    found = nearest(shapes.points, lines.segments(shapes), runs, even_metric(np.eye(2)), WINDOW)
    assert (found.metres.tolist(), found.levels.tolist()) == ([2] * 100, [1.5] * 100)
