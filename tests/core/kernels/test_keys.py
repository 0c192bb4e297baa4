import numpy as np
import pytest

from terraburn.core.kernels import keys


@pytest.mark.parametrize("rows", [1, 1000, 200_000])
def test_numbering_equals_numpys_unique(rows):
    random = np.random.default_rng(rows)
    types = [("i1", 100), ("i8", 2**62), ("f4", 1000), ("i4", 2**30), ("i4", 2**30), ("i4", 2**30)]
    columns = [random.choice(random.integers(-size, size, 8), rows).astype(dtype) for dtype, size in types]
    codes = keys.pack(columns)
    ids, firsts = keys.number(codes, sort_by=codes)
    matrix = np.column_stack([column.astype("i8") for column in columns])
    _, expected_firsts, expected_ids = np.unique(matrix, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(ids, expected_ids.ravel())
    assert np.array_equal(firsts, expected_firsts)
    comparable = keys.comparable_rows(columns)
    assert np.array_equal(keys.find_rows(comparable[firsts], columns), ids)
