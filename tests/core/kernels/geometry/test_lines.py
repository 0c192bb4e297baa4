import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry import lines
from terraburn.core.kernels.geometry.metric import SampledMetric
from terraburn.core.kernels.geometry.shapes import MARGIN
from terraburn.core.kernels.geometry.wkb import from_wkb

from helpers import seeds

TOP, LEFT, HEIGHT, WIDTH = WINDOW = (3, 5, 18, 22)
ROWS, COLUMNS = np.mgrid[TOP : TOP + HEIGHT, LEFT : LEFT + WIDTH]
CELLS = shapely.box(COLUMNS, ROWS, COLUMNS + 1, ROWS + 1)
CENTRES = shapely.points(COLUMNS + 0.5, ROWS + 0.5)
SKEWED = np.array([[2.0, 0.5], [0.25, -3.0]])  # A metre spans less than a cell in any direction.


def even_metric(jacobian):
    return SampledMetric(jacobian.reshape(1, 1, 2, 2), 0.0, 0.0, 100.0, 0.0)


def in_metres(geometry, jacobian):
    return shapely.transform(geometry, lambda points: points @ jacobian.T)


def random_geometries(random):
    """A point and two lines, with Z, that may leave the window."""
    vertices = random.uniform((0, 0, 0), (32, 24, 100), (7, 3))
    return [shapely.Point(vertices[0]), shapely.LineString(vertices[1:3]), shapely.LineString(vertices[3:])]


def rasterized(geometries, radii, metric, touched=False):
    """The vertices, the segments and their runs."""
    shapes = from_wkb([geometry.wkb for geometry in geometries], 3)
    shapes.paths[:, MARGIN] = np.where(radii > 0, radii + 1, 0)
    pieces = lines.segments(shapes)
    return shapes.points, pieces, lines.rasterize_lines(shapes.points, pieces, radii, metric, touched, WINDOW)


def cells_of(geometries, radii, metric, touched=False):
    """A mask for each geometry."""
    _, _, runs = rasterized(geometries, radii, metric, touched)
    masks = np.zeros((len(geometries), HEIGHT, WIDTH), bool)
    for row, start, end, owner in runs:
        assert 0 <= row < HEIGHT and 0 <= start < end <= WIDTH
        assert not masks[owner, row, start:end].any()
        masks[owner, row, start:end] = True
    return masks


def test_lines_and_points_have_segments_and_rings_have_none():
    geometries = [shapely.LineString([(0, 0), (1, 1), (2, 0)]), shapely.box(0, 0, 1, 1), shapely.Point(5, 5)]
    shapes = from_wkb([geometry.wkb for geometry in geometries], 2)
    shapes.paths[:, MARGIN] = [7, 0, 9]
    columns = [lines.FROM_VERTEX, lines.TO_VERTEX, lines.SEGMENT_OWNER, lines.SEGMENT_MARGIN]
    assert lines.segments(shapes)[:, columns].tolist() == [[0, 1, 0, 7], [1, 2, 0, 7], [8, 8, 2, 9]]


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("seed", seeds(3, 8))
def test_cells_are_those_that_shapely_finds_crossed_or_near(seed, touched):
    random = np.random.default_rng(seed)
    geometries = random_geometries(random)
    radii = random.permutation([0, random.uniform(0, 2), random.uniform(2, 9)])
    targets = in_metres(CELLS if touched else CENTRES, SKEWED)
    for geometry, radius, found in zip(geometries, radii, cells_of(geometries, radii, even_metric(SKEWED), touched)):
        is_near = shapely.distance(in_metres(geometry, SKEWED), targets) <= radius
        assert (found == (is_near | shapely.intersects(geometry, CELLS))).all()


@pytest.mark.parametrize(
    ("wkt", "cells"),
    [
        ("POINT (7 4)", [[1, 2]]),
        ("LINESTRING (7 4.5, 9 4.5)", [[1, 2], [1, 3]]),
        ("LINESTRING (7 4, 8.5 4)", [[1, 2], [1, 3]]),
        ("LINESTRING (7 4, 9 4)", [[1, 2], [1, 3], [1, 4]]),
        ("LINESTRING (9 4, 7 4)", [[1, 2], [1, 3], [1, 4]]),
        ("LINESTRING (7 6, 7 4)", [[1, 2], [2, 2]]),
        ("LINESTRING (7 4, 9 6)", [[1, 2], [1, 3], [2, 3], [2, 4]]),
    ],
)
def test_what_lies_on_a_border_goes_to_the_next_cell(wkt, cells):
    assert np.argwhere(cells_of([shapely.from_wkt(wkt)], np.zeros(1), even_metric(SKEWED))[0]).tolist() == cells


@pytest.mark.parametrize(("touched", "radius", "count"), [(False, 1.0, 3), (True, 0.5, 1)])
def test_a_centre_at_just_the_radius_is_near_on_one_side_and_an_outline_on_none(touched, radius, count):
    assert cells_of([shapely.Point(9.5, 9.5)], np.array([radius]), even_metric(np.eye(2)), touched).sum() == count


@pytest.mark.parametrize("growth", [0.001, 0.03])
@pytest.mark.parametrize("seed", seeds(2, 4))
def test_where_the_scale_changes_the_one_halfway_to_the_line_counts(seed, growth):
    def scale(x, y):
        return 1 + growth * (x + 2 * y)

    knot_rows, knot_columns = np.mgrid[-2:33:5, -4:41:5]
    metric = SampledMetric(scale(knot_columns, knot_rows)[..., None, None] * np.eye(2), -2.0, -4.0, 5.0, 3 * growth)
    geometries = random_geometries(np.random.default_rng(seed))[:2]
    for geometry, found in zip(geometries, cells_of(geometries, np.full(2, 6.0), metric)):
        ways = shapely.shortest_line(CENTRES, geometry)
        halfway = shapely.centroid(ways)
        metres = shapely.length(ways) * scale(shapely.get_x(halfway), shapely.get_y(halfway))
        assert (found == ((metres <= 6) | shapely.intersects(geometry, CELLS))).all()


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("seed", seeds(2, 4))
def test_a_winding_line_of_short_segments_in_several_portions(seed, touched, monkeypatch):
    monkeypatch.setattr(lines, "_MOST_ROWS", 100)
    random = np.random.default_rng(seed)
    steps = random.normal(0, 1.5, (40, 2)) * (random.random((40, 2)) < 0.8)  # Some are level, upright or no jacobian.
    line, radius = shapely.LineString(np.array([16.01, 12.02]) + steps.cumsum(axis=0)), random.uniform(1, 12)
    (found,) = cells_of([line], np.array([radius]), even_metric(SKEWED), touched)
    is_near = shapely.distance(in_metres(line, SKEWED), in_metres(CELLS if touched else CENTRES, SKEWED)) <= radius
    assert (found == (is_near | shapely.intersects(line, CELLS))).all()
