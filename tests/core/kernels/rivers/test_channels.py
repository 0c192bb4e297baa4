import numpy as np
import pytest

from terraburn.core.kernels.paint import BOTH_WAYS, INTEGER, PaintRule
from terraburn.core.kernels.rivers.channels import changed_cells, changed_surface, narrow_by_neighbours

from helpers import seeds


@pytest.mark.parametrize("seed", seeds(3, 10))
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
    dem, surface = np.array([[5, 5, np.nan, 5]], "f4"), np.array([[4.6, 4.4, 5, np.nan]])
    rule = PaintRule(False, BOTH_WAYS, True, 1.0, 0.0, INTEGER)
    expected = [[0, 1, 2, 1], [0, 2, 3, 2]]
    assert changed_surface(surface, dem, rule).tolist() == expected
    assert changed_cells(np.zeros(4, np.int64), np.arange(4), surface[0], dem, rule).tolist() == expected
