import numpy as np
import pytest
from scipy import sparse

from terraburn.core.kernels import union_find


def test_the_way_to_a_root_is_halved():
    chain = np.array([0, 0, 1, 2, 3], np.int32)
    assert union_find.root_of(chain, 4) == 0
    assert chain.tolist() == [0, 0, 0, 2, 2]


def test_the_lower_root_stays():
    parent = np.arange(3, dtype=np.int32)
    assert union_find.join_roots(parent, 2, 1) == 1
    assert union_find.join_roots(parent, 1, 1) == 1
    assert parent.tolist() == [0, 1, 1]


def test_sets_are_numbered_in_order_of_appearance():
    parent = np.arange(7, dtype=np.int32)
    union_find.join_pairs(parent, np.array([[6, 4], [5, 2], [4, 1], [2, 0]], np.int32))
    assert union_find.number_sets(parent).tolist() == [0, 1, 3]
    assert parent.tolist() == [0, 1, 0, 2, 1, 0, 1]


@pytest.mark.parametrize("count", [0, 200, 1000])
def test_connected_sets_are_scipys(count):
    pairs = np.random.default_rng(count).integers(0, 500, (count, 2)).astype(np.int32)
    graph = sparse.coo_matrix((np.ones(count), (pairs[:, 0], pairs[:, 1])), shape=(500, 500))
    _, expected = sparse.csgraph.connected_components(graph, directed=False)
    numbers = {}
    in_order = [numbers.setdefault(name, len(numbers)) for name in expected]
    links = np.array_split(pairs, 3)
    assert union_find.components_of_all(links, 500).tolist() == in_order
    assert links == []
