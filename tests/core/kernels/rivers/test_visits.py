import numpy as np
import pytest
import shapely

from terraburn.core.earth.measures import Ruler
from terraburn.core.kernels.rivers.cells import numbered_cells
from terraburn.core.kernels.rivers.courses import courses
from terraburn.core.kernels.rivers.touches import touches
from terraburn.core.kernels.rivers.visits import OUTSIDE, metres_on_grid, most_visits, visits
from terraburn.core.kernels.shapes import OPEN, Shapes

from networks import cells_along, line

SHAPE = HEIGHT, WIDTH = (7, 9)


def as_shapes(places):
    points = np.column_stack([places, np.arange(len(places))]).astype(float)
    return Shapes(points, np.array([[0, len(places), 0, OPEN, 0]]))


def visits_of(places):
    shapes = as_shapes(places)
    return visits(shapes, SHAPE, most_visits(*shapes, *SHAPE))


@pytest.mark.parametrize("seed", range(40))
def test_the_cells_and_the_length_of_a_line_that_leaves_the_grid(seed):
    places = np.random.default_rng(seed).uniform(-4, 13, (6, 2))
    cells = visits_of(places).cells
    inside = cells[cells != OUTSIDE]
    distinct = inside[np.diff(inside, prepend=OUTSIDE) != 0]
    assert [divmod(cell, WIDTH) for cell in distinct.tolist()] == cells_along(line(*places), SHAPE)

    ruler = Ruler(np.eye(2).reshape(1, 1, 2, 2) * 30, 0.0, 0.0, 1.0, 0.0)
    on_grid = shapely.clip_by_rect(shapely.LineString(places), 0, 0, WIDTH, HEIGHT)
    assert metres_on_grid(*as_shapes(places), *SHAPE, ruler) == pytest.approx([30 * on_grid.length])


@pytest.mark.parametrize("seed", range(60))
def test_a_line_through_corners_and_along_borders_goes_from_side_to_side_alike_both_ways(seed):
    places = np.random.default_rng(seed).integers(14, size=(5, 2)) / 2
    cells, positions = visits_of(places)
    rows, columns = np.divmod(cells, WIDTH)
    assert (np.abs(np.diff(rows)) + np.abs(np.diff(columns)) == 1).all()
    assert visits_of(places[::-1]).cells.tolist() == cells[::-1].tolist()
    at_vertices = positions.searchsorted(np.arange(5), side="right") - 1
    assert np.array_equal(np.column_stack([columns, rows])[at_vertices], np.floor(places))


@pytest.mark.parametrize("seed", range(20))
def test_the_ends_that_touch_a_line_are_those_that_shapely_finds(seed):
    random = np.random.default_rng(seed)
    places, ends = random.uniform(-4, 13, (5, 2)), random.uniform(0, HEIGHT, (60, 2))
    tolerances = random.uniform(0, 0.9, 60)
    found = touches(as_shapes(places), ends, tolerances, HEIGHT)
    distances = shapely.distance(shapely.LineString(places), shapely.points(ends))
    assert set(found.ends) == set(np.flatnonzero(distances <= tolerances))
    touched = np.column_stack([np.interp(found.positions, range(5), axis) for axis in places.T])
    assert np.hypot(*(touched - ends[found.ends]).T) == pytest.approx(found.gaps)


def test_reaches_share_the_node_of_a_junction_outside_the_grid_and_no_other():
    keys, visited = numbered_cells(np.array([62, OUTSIDE, 30, OUTSIDE, 62]), HEIGHT, WIDTH)
    reaches = courses(visited, np.array([[0, 3], [3, 4]]), np.array([0, 4]), np.array([[0, 1], [1, 0]]), len(keys), 2)
    assert (keys.tolist(), reaches.nodes.tolist(), reaches.node_count) == ([30, 62], [1, 4, 0, 3, 3, 1], 5)
