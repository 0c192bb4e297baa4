"""The kernels that work on steps between nodes, on graphs with circles and forks."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse import csgraph

from terraburn.core.kernels.paint import BOTH_WAYS, FLOAT64, PaintRule
from terraburn.core.kernels.rivers.directions import Courses, cheapest_outflows, in_sequence, sums_downstream, trends
from terraburn.core.kernels.rivers.levels import descend, extend_upstream, fitted, flow_of, main_ways, nodes_down_from

BRUSH = PaintRule(False, BOTH_WAYS, False, 1.0, 0.0, FLOAT64)


def flow_along(steps, count):
    steps = np.array(steps, np.int32)
    return flow_of(Courses(steps.ravel(), np.arange(len(steps) + 1) * 2, count), np.zeros(len(steps), bool))


@pytest.mark.parametrize("seed", range(30))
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
    is_blocked = descend(flow, levels, np.zeros(len(flow.targets)), np.full(count, -np.inf), BRUSH, False)
    np.testing.assert_array_equal(levels, expected)
    assert not is_blocked.any()


def test_the_main_way_is_the_longest_and_a_void_source_is_high_enough_for_both_ways():
    flow = flow_along([(0, 1), (0, 2), (2, 3)], 4)
    ways = main_ways(flow, np.ones(3))
    assert nodes_down_from(flow, ways, int(flow.pools[0])).tolist() == [0, 2, 3]
    levels = np.array([np.nan, 7, 5, 4])
    extend_upstream(flow, levels, np.ones(3))
    assert levels[0] == 8


@pytest.mark.parametrize("seed", range(30))
def test_the_fit_of_a_chain_is_the_min_max_of_its_lower_medians(seed):
    wanted = np.random.default_rng(seed).integers(8, size=12).astype(float)
    flow = flow_along([(node, node + 1) for node in range(11)], 12)
    levels = fitted(flow, main_ways(flow, np.ones(11)).next_pools, wanted)[flow.pools]

    def median(first, last):
        return np.quantile(wanted[first : last + 1], 0.5, method="lower")

    expected = [min(max(median(i, j) for j in range(k, 12)) for i in range(k + 1)) for k in range(12)]
    assert levels.tolist() == expected


@pytest.mark.parametrize("seed", range(40))
def test_no_other_outflows_that_reach_the_sea_are_cheaper(seed):
    random, sea = np.random.default_rng(seed), 6
    uppers = np.append(random.integers(sea, size=14), np.arange(sea))
    lowers = np.append(random.integers(sea, size=14), np.full(sea, sea))
    costs = np.append(random.integers(9, size=14), random.integers(5, 40, sea))

    def drains(ways):
        junctions = np.arange(sea)
        for _ in range(sea):
            junctions = np.append(lowers[list(ways)], sea)[junctions]
        return (junctions == sea).all()

    outflows = cheapest_outflows(uppers, lowers, costs, sea)
    assert uppers[outflows].tolist() == list(range(sea))
    assert drains(outflows)
    choices = product(*(np.flatnonzero(uppers == junction) for junction in range(sea)))
    assert costs[outflows].sum() == min(costs[list(ways)].sum() for ways in choices if drains(ways))


def test_lengths_add_up_on_the_way_to_the_sea():
    assert sums_downstream(np.array([2, 2, 3, 4]), np.array([1, 2, 10, 100])).tolist() == [111, 112, 110, 100]


def test_sequences_come_before_rings():
    order, firsts = in_sequence(np.array([2, -1, 0, 1, -1]))
    assert (order.tolist(), firsts.tolist()) == ([3, 1, 4, 0, 2], [0, 2, 3, 5])


@pytest.mark.parametrize("count", [2, 5, 6, 21, 34])
def test_the_trend_of_a_chain_is_kendalls_tau_without_voids_and_end_cells(count):
    heights = np.append(np.random.default_rng(count).normal(-np.arange(count), 3), np.nan)
    nodes = np.array([*range(count // 2), count // 2 - 1, count, *range(count // 2, count)], np.int32)
    found = trends(Courses(nodes, np.array([0, 1, len(nodes)]), count + 1), np.arange(2), np.array([0, 2]), heights)
    inner, steps = heights[1:-2] if count >= 6 else heights[:-1], np.diff(heights[:-1])
    assert found.cell_counts[0] == count
    assert found.falling[0] == pytest.approx(-stats.kendalltau(np.arange(len(inner)), inner).statistic)
    assert found.roughness[0] == pytest.approx(min(steps[steps > 0].sum(), -steps[steps < 0].sum()))
