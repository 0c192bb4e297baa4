import numpy as np
import pytest

from terraburn.core.kernels.flow.trees import add_down, add_up, copy_up, strahler_orders, upstream_first

from helpers import seeds


@pytest.mark.parametrize("seed", seeds(2, 10))
def test_values_are_carried_as_by_walking(seed):
    random = np.random.default_rng(seed)
    count = random.choice([1, 50, 5000])
    shuffled = random.permutation(count)
    downstream = np.empty(count, np.int32)
    downstream[shuffled] = shuffled[random.integers(0, np.arange(count) + 1)]
    order = upstream_first(downstream)
    amounts, roots, steps = np.ones(count, np.int64), np.arange(count, dtype=np.int32), np.ones(count)
    add_down(order, downstream, amounts)
    copy_up(order, downstream, roots)
    add_up(order, downstream, steps)
    visits = np.zeros(count, int)
    for node in range(count):
        walk = [node]
        while downstream[walk[-1]] != walk[-1]:
            walk.append(downstream[walk[-1]])
        visits[walk] += 1
        assert (roots[node], steps[node]) == (walk[-1], len(walk))
    assert amounts.tolist() == visits.tolist()


def test_an_order_lacks_roots_and_loops():
    assert sorted(upstream_first(np.array([1, 2, 1, 4, 4], np.int32))) == [0, 3]


def test_the_strahler_order_rises_only_where_two_of_the_highest_meet():
    downstream = np.array([3, 3, 3, 5, 5, 9, 8, 8, 9, 9], np.int32)
    assert strahler_orders(upstream_first(downstream), downstream).tolist() == [1, 1, 1, 2, 1, 2, 1, 1, 2, 3]
