import numpy as np
import pytest

from terraburn.core.kernels.paint import BOTH_WAYS, INTEGER, PaintRule
from terraburn.core.kernels.rivers.channels import changed_cells, changed_surface, narrow_by_neighbours
from terraburn.core.kernels.rivers.network import OUTSIDE, cells_in, numbered_cells, rows_and_columns


@pytest.mark.parametrize("seed", range(10))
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


@pytest.mark.parametrize("seed", range(10))
def test_a_narrowed_box_keeps_every_cell_that_its_river_cell_is_nearest_to(seed):
    random = np.random.default_rng(seed)
    rows, columns = np.nonzero(random.random((8, 8)) < 0.4)
    boxes = np.tile([0, 0, 8, 8], (len(rows), 1))
    narrow_by_neighbours(np.column_stack([columns, rows]) + 0.5, np.zeros(len(rows), np.int64), boxes)
    assert (boxes != [0, 0, 8, 8]).any()
    for row, column in np.ndindex(8, 8):
        squares = (3 * (rows - row)) ** 2 + (columns - column) ** 2
        for top, left, bottom, right in boxes[squares == squares.min()]:
            assert top <= row < bottom and left <= column < right


def test_a_cell_changes_only_if_the_output_would_differ():
    dem, surface = np.array([[5, 5, np.nan, 5]]), np.array([[4.6, 4.4, 5, np.nan]])
    brush = PaintRule(False, BOTH_WAYS, True, 1.0, 0.0, INTEGER)
    expected = [[0, 1, 2, 1], [0, 2, 3, 2]]
    assert changed_surface(surface, dem, brush).tolist() == expected
    assert changed_cells(np.zeros(4, np.int64), np.arange(4), surface[0], dem, brush).tolist() == expected
