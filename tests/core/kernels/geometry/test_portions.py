import numpy as np

from terraburn.core.kernels.geometry.shapes import portions


def test_a_portion_takes_all_that_fits_and_at_least_one_item():
    found = [(portion.start, portion.stop) for portion in portions(np.array([2, 3, 9, 1, 0, 4, 1]), 5)]
    assert found == [(0, 2), (2, 3), (3, 6), (6, 7)]
    assert list(portions(np.empty(0), 5)) == []
