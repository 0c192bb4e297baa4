import numpy as np
import pytest
import shapely

from terraburn.core.kernels.geometry.metric import SampledMetric
from terraburn.core.kernels.geometry.shapes import OPEN, Shapes
from terraburn.core.kernels.rivers.network import (
    OUTSIDE,
    cells_in,
    metres_on_grid,
    most_visits,
    numbered_cells,
    reach_nodes,
    rows_and_columns,
    visits,
)

from helpers import seeds
from networks import cells_along, line

SHAPE = HEIGHT, WIDTH = (7, 9)


def as_shapes(places):
    points = np.column_stack([places, np.arange(len(places))]).astype(float)
    return Shapes(points, np.array([[0, len(places), 0, OPEN, 0]]))


def visits_of(places):
    shapes = as_shapes(places)
    return visits(shapes, SHAPE, most_visits(*shapes, *SHAPE))


@pytest.mark.parametrize("seed", seeds(8, 40))
def test_the_cells_and_the_length_of_a_line_that_leaves_the_grid(seed):
    places = np.random.default_rng(seed).uniform(-4, 13, (6, 2))
    cells = visits_of(places).cells
    inside = cells[cells != OUTSIDE]
    distinct = inside[np.diff(inside, prepend=OUTSIDE) != 0]
    assert [divmod(cell, WIDTH) for cell in distinct.tolist()] == cells_along(line(*places), SHAPE)

    metric = SampledMetric(np.eye(2).reshape(1, 1, 2, 2) * 30, 0.0, 0.0, 1.0, 0.0)
    on_grid = shapely.clip_by_rect(shapely.LineString(places), 0, 0, WIDTH, HEIGHT)
    assert metres_on_grid(*as_shapes(places), *SHAPE, metric) == pytest.approx([30 * on_grid.length])


@pytest.mark.parametrize("seed", seeds(12, 60))
def test_a_line_through_corners_and_along_borders_goes_from_side_to_side_alike_both_ways(seed):
    places = np.random.default_rng(seed).integers(14, size=(5, 2)) / 2
    cells, positions = visits_of(places)
    rows, columns = np.divmod(cells, WIDTH)
    assert (np.abs(np.diff(rows)) + np.abs(np.diff(columns)) == 1).all()
    assert visits_of(places[::-1]).cells.tolist() == cells[::-1].tolist()
    at_vertices = positions.searchsorted(np.arange(5), side="right") - 1
    assert np.array_equal(np.column_stack([columns, rows])[at_vertices], np.floor(places))


def test_reaches_share_the_node_of_a_junction_outside_the_grid_and_no_other():
    keys, visited = numbered_cells(np.array([62, OUTSIDE, 30, OUTSIDE, 62]), HEIGHT, WIDTH)
    reaches = reach_nodes(
        visited, np.array([[0, 3], [3, 4]]), np.array([0, 4]), np.array([[0, 1], [1, 0]]), len(keys), 2
    )
    assert (keys.tolist(), reaches.nodes.tolist(), reaches.node_count) == ([30, 62], [1, 4, 0, 3, 3, 1], 5)


@pytest.mark.parametrize("seed", seeds(3, 10))
@pytest.mark.parametrize("shape", [(9, 14), (70_000, 70_001)], ids=["small", "beyond int32"])
def test_cells_are_numbered_as_numpy_does_it_and_found_again(seed, shape):
    random = np.random.default_rng(seed)
    height, width = shape
    visited = (height - 1 - random.integers(9, size=80)) * width + width - 1 - random.integers(14, size=80)
    visited[random.random(80) < 0.2] = OUTSIDE
    keys, places = numbered_cells(visited.copy(), height, width)
    assert np.array_equal(keys, np.unique(visited[visited != OUTSIDE]))
    assert np.array_equal(np.where(places == OUTSIDE, OUTSIDE, keys[places]), visited)

    assert np.array_equal(rows_and_columns(keys[places], width), np.divmod(keys[places], width))
    rows, columns = np.divmod(keys, width)
    is_inside = (rows >= height - 6) & (rows < height - 1) & (columns >= width - 9) & (columns < width - 2)
    found = cells_in(keys, width, height - 6, width - 9, height - 1, width - 2, len(keys))
    assert np.array_equal(found, np.flatnonzero(is_inside))
