"""On graphs with circles and forks."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

from terraburn.core.kernels.paint import BOTH_WAYS, FLOAT64, PaintRule
from terraburn.core.kernels.rivers.levels import descend, extend_upstream, fitted, flow_of, main_ways, nodes_down_from
from terraburn.core.kernels.rivers.network import (
    ReachNodes,
)

from helpers import seeds

RULE = PaintRule(False, BOTH_WAYS, False, 1.0, 0.0, FLOAT64)


def flow_along(steps, count):
    steps = np.array(steps, np.int32)
    return flow_of(ReachNodes(steps.ravel(), np.arange(len(steps) + 1) * 2, count), np.zeros(len(steps), bool))


@pytest.mark.parametrize("seed", seeds(8, 30))
def test_pools_are_the_strong_components_and_each_node_gets_the_lowest_that_reaches_it(seed):
    random = np.random.default_rng(seed)
    count = 30
    steps = random.integers(count, size=(random.integers(10, 60), 2))
    flow = flow_along(steps, count)
    graph = sparse.coo_array((np.ones(len(steps)), steps.T), (count, count)).toarray()
    _, components = csgraph.connected_components(graph, connection="strong")
    assert np.array_equal(np.equal.outer(flow.pools, flow.pools), np.equal.outer(components, components))
    assert (flow.pools[steps[:, 0]] >= flow.pools[steps[:, 1]]).all()

    levels = np.where(random.random(count) < 0.3, np.nan, random.random(count))
    reaches = np.isfinite(csgraph.shortest_path(graph))
    expected = np.fmin.reduce(np.where(reaches, levels[:, None], np.nan))
    is_blocked = descend(flow, levels, np.zeros(len(flow.targets)), np.full(count, -np.inf), RULE, False)
    np.testing.assert_array_equal(levels, expected)
    assert not is_blocked.any()


def test_the_main_way_is_the_longest_and_a_void_source_is_high_enough_for_both_ways():
    flow = flow_along([(0, 1), (0, 2), (2, 3)], 4)
    ways = main_ways(flow, np.ones(3))
    assert nodes_down_from(flow, ways, int(flow.pools[0])).tolist() == [0, 2, 3]
    levels = np.array([np.nan, 7, 5, 4])
    extend_upstream(flow, levels, np.ones(3))
    assert levels[0] == 8


@pytest.mark.parametrize("seed", seeds(8, 30))
def test_the_fit_of_a_chain_is_the_min_max_of_its_lower_medians(seed):
    wanted = np.random.default_rng(seed).integers(8, size=12).astype(float)
    flow = flow_along([(node, node + 1) for node in range(11)], 12)
    levels = fitted(flow, main_ways(flow, np.ones(11)).next_pools, wanted)[flow.pools]

    def median(first, last):
        return np.quantile(wanted[first : last + 1], 0.5, method="lower")

    expected = [min(max(median(i, j) for j in range(k, 12)) for i in range(k + 1)) for k in range(12)]
    assert levels.tolist() == expected


def test_a_long_circle_falls_to_its_lowest_level_only_as_far_as_a_floor_lets_it():
    count = 200
    random = np.random.default_rng(0)
    levels = np.where(random.random(count) < 0.1, np.nan, random.integers(10, 60, count))
    levels[0] = 0
    floors = np.where(np.arange(count) == 120, 5, np.nan)
    expected = np.append(np.zeros(120), np.fmin.accumulate(levels[120:]))
    flow = flow_along([(node, (node + 1) % count) for node in range(count)], count)
    is_blocked = descend(flow, levels, np.zeros(count), floors, RULE, False)
    np.testing.assert_array_equal(levels, expected)
    assert np.flatnonzero(is_blocked).tolist() == [120]
