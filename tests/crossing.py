"""Leaving most of a cross product of parameters to `.ci/run`."""

from itertools import product

import pytest

from helpers import sweep

# For a test that has no other parameter.
small_tiles = pytest.mark.parametrize("tile_size", [1, None, sweep(2), sweep(3)])


def each_value_once(test):
    """Put above several `parametrize` marks. Each of their values runs once, and other combinations are sweeps."""
    axes = [mark.args for mark in test.pytestmark if mark.name == "parametrize"]
    test.pytestmark = [mark for mark in test.pytestmark if mark.name != "parametrize"]
    names = [name for some, _ in axes for name in ([some] if isinstance(some, str) else some)]
    rows = [[(value,) if isinstance(some, str) else tuple(value) for value in values] for some, values in axes]
    quick = {tuple(step % len(axis) for axis in rows) for step in range(max(map(len, rows)))}
    cases = []
    for places in product(*(range(len(axis)) for axis in rows)):
        values = [value for axis, place in zip(rows, places) for value in axis[place]]
        cases.append(pytest.param(*values) if places in quick else sweep(*values))
    return pytest.mark.parametrize(names, cases)(test)
