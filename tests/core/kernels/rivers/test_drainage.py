from itertools import product

import numpy as np
import pytest
from scipy import stats

from terraburn.core.kernels.flow.trees import in_sequence
from terraburn.core.kernels.rivers.drainage import cheapest_outflows, sums_downstream, trends
from terraburn.core.kernels.rivers.network import (
    ReachNodes,
)

from helpers import seeds


@pytest.mark.parametrize("seed", seeds(8, 40))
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
    found = trends(ReachNodes(nodes, np.array([0, 1, len(nodes)]), count + 1), np.arange(2), np.array([0, 2]), heights)
    inner, steps = heights[1:-2] if count >= 6 else heights[:-1], np.diff(heights[:-1])
    assert found.cell_counts[0] == count
    assert found.falling[0] == pytest.approx(-stats.kendalltau(np.arange(len(inner)), inner).statistic)
    assert found.roughness[0] == pytest.approx(min(steps[steps > 0].sum(), -steps[steps < 0].sum()))
