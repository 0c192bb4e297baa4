"""Leaving most of a test's cross product of parameters to `.ci/run`."""

from itertools import product

import pytest

from helpers import SMALL_TILES, sweep

# For a test that has no other parameter. The tests with `each_value_once` run the other sizes quickly too.
any_tiling = pytest.mark.parametrize("tile_size", [size if size == 2 else sweep(size) for size in SMALL_TILES])


def each_value_once(test):
    """Goes above several `parametrize`. The quick run gets the fewest combinations that have every value of each."""
    marks = [mark for mark in test.pytestmark if mark.name == "parametrize"]
    names, axes = [], []
    for mark in marks:
        own_names, values = mark.args
        is_single = isinstance(own_names, str)
        names += [own_names] if is_single else own_names
        axes.append([(value,) if is_single else value for value in values])
    quick = {tuple(turn % len(axis) for axis in axes) for turn in range(max(map(len, axes)))}
    cases = []
    for places in product(*(range(len(axis)) for axis in axes)):
        values = [value for axis, place in zip(axes, places) for value in axis[place]]
        cases.append(pytest.param(*values) if places in quick else sweep(*values))
    test.pytestmark = [mark for mark in test.pytestmark if mark.name != "parametrize"]
    return pytest.mark.parametrize(names, cases)(test)
