import numpy as np
import pytest

from terraburn.core.kernels.statistics import keys
from terraburn.core.kernels.statistics.keys import sorted_keys, sorted_with_order

from helpers import sweep


@pytest.mark.parametrize("rows", [1, 1000, 40_000, sweep(200_000)])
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


EXTREMES = {
    "bool": [False, True],
    "i1": [-128, -1, 127],
    "u2": [0, 1, 65535],
    "i4": [-(2**31), 0, 2**31 - 1],
    "u4": [0, 1, 2**32 - 1],
    "i8": [-(2**63), -1, 0, 2**63 - 1],
    "u8": [0, 2**63 - 1, 2**63, 2**64 - 1],
    "f4": [-np.inf, -1.5, -0.0, 0.0, 1e-45, np.inf],
    "f8": [-np.inf, -5e-324, -0.0, 0.0, 0.1, np.inf],
}


@pytest.mark.parametrize("rows", [50, sweep(51)])
@pytest.mark.parametrize("dtype", EXTREMES)
def test_codes_and_comparable_rows_sort_as_tuples_do(dtype, rows):
    random = np.random.default_rng(0)
    columns = [random.choice(np.array(EXTREMES[dtype], dtype), rows) for _ in range(2)]
    tuples = list(zip(*(column.tolist() for column in columns)))
    distinct = sorted(set(tuples))
    expected = [distinct.index(row) for row in tuples]

    codes = keys.pack(columns)
    assert codes.min() >= 0
    assert np.unique(codes, return_inverse=True)[1].tolist() == expected
    table, places = np.unique(keys.comparable_rows(columns), axis=0, return_inverse=True)
    assert places.ravel().tolist() == expected
    assert keys.find_rows(table, [column[:5] for column in columns]).tolist() == expected[:5]


@pytest.mark.parametrize("distinct", [1, 100, 40_000])  # The last are too many for the first hash table.
def test_groups_come_in_order_of_appearance(distinct):
    random = np.random.default_rng(distinct)
    codes = random.permutation(random.integers(-(2**63), 2**63, distinct).repeat(2))
    numbers = {}
    expected = [numbers.setdefault(code, len(numbers)) for code in codes.tolist()]
    ids, firsts = keys.number(codes)
    assert ids.tolist() == expected
    assert np.array_equal(firsts, np.unique(expected, return_index=True)[1])


def test_sorting_finds_where_each_code_begins():
    codes = np.random.default_rng(0).integers(0, 30, 100)
    order, starts = keys.sort(codes)
    assert np.array_equal(codes[order], np.sort(codes))
    assert starts.tolist() == [0, *np.cumsum(np.unique(codes, return_counts=True)[1])]


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_gathering_equals_indexing(dtype):
    values = np.arange(10, 30).astype(dtype)
    index = np.array([19, 0, 3, 3], np.int32)
    gathered = keys.gather(values, index)
    assert gathered.dtype == dtype
    assert np.array_equal(gathered, values[index])


def test_no_rows_give_no_groups():
    codes = keys.pack([np.empty(0, "u1"), np.empty(0, "f4")])
    assert [len(part) for part in keys.number(codes, sort_by=codes)] == [0, 0]
    assert [part.tolist() for part in keys.sort(codes)] == [[], [0]]


@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("bits", [0, 1, 0x7FF, 0xFFF, 1 << 62, 0xF0000000FF00, 2**63 - 1])
def test_agrees_with_a_stable_sort(count, bits):
    random = np.random.default_rng([count, bits])
    keys = (random.integers(0, 2**63 - 1, count) & bits) | (random.integers(0, 2**63 - 1) & ~bits)
    in_order, order = sorted_with_order(keys.copy())
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert in_order.tolist() == sorted_keys(keys.copy()).tolist() == sorted(keys.tolist())
