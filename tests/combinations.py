"""Cross products of a test's parameters, of which the quick run takes only enough to have each value once."""

from itertools import product

import pytest

from helpers import sweep


def crossed(indirect=False, **axes):
    """A mark like one `parametrize` for each keyword. A name like `a__b` takes tuples, as "a, b" does."""
    values = [list(axis) for axis in axes.values()]
    quick = {tuple(step % len(axis) for axis in values) for step in range(max(map(len, values)))}
    cases = []
    for indexes in product(*(range(len(axis)) for axis in values)):
        case = []
        for name, axis, index in zip(axes, values, indexes):
            case += axis[index] if "__" in name else [axis[index]]
        cases.append(pytest.param(*case) if indexes in quick else sweep(*case))
    return pytest.mark.parametrize([part for name in axes for part in name.split("__")], cases, indirect=indirect)
